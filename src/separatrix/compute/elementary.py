"""exp and log1p in float64 as plain arithmetic. Numba's own are calls, which stop vectorisation."""

from math import factorial
from typing import Any

import numpy as np
from numba import types

from separatrix.compute.instructions import intrinsic
from separatrix.compute.jit import inlined

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / factorial(power) for power in range(14))
_ATANH_SERIES = tuple(2 / power for power in range(1, 35, 2))


@intrinsic
def _from_bits(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


@intrinsic
def _polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """From the lowest power up, by Estrin's scheme, whose steps needn't wait for each other."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, series = arguments
        terms = [builder.extract_value(series, index) for index in range(len(coefficients))]
        while len(terms) > 1:
            for index in range(len(terms) // 2):
                higher = builder.fmul(terms.pop(index + 1), power, flags=["contract"])
                terms[index] = builder.fadd(terms[index], higher, flags=["contract"])
            power = builder.fmul(power, power)
        return terms[0]

    return types.float64(types.float64, coefficients), generate


@inlined
def exp_of_negative(x: float) -> float:
    """e^x for x ≤ 0. Below e^-300 it stays there, so that no product of two is ever denormal."""
    x = x if x > -300.0 else -300.0
    exponent = np.rint(x * (1 / _LN2_HIGH))
    remainder = (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    power_of_two = _from_bits((np.int64(np.int32(exponent)) + 1023) << 52)
    return _polynomial(remainder, _EXP_SERIES) * power_of_two


@inlined
def log1p_of_fraction(x: float) -> float:
    """log(1 + x) for 0 ≤ x ≤ 1, as 2 atanh(x / (2 + x))."""
    ratio = x / (2.0 + x)
    # The addend is below rounding, and keeps the powers from turning denormal, which is slow.
    return ratio * _polynomial(ratio * ratio + 1e-18, _ATANH_SERIES)
