"""exp and log1p in float64 as plain arithmetic. Numba's own are calls, which stop vectorisation."""

from math import factorial
from typing import Any

import numpy as np
from numba import types

from separatrix.compute.jit import inlined
from separatrix.compute.lanes import intrinsic

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(33, 0, -2))


@intrinsic
def _from_bits(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


@intrinsic
def _polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule, unrolled, from the highest power down."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, series = arguments
        value = builder.extract_value(series, 0)
        for index in range(1, len(coefficients)):
            product = builder.fmul(value, x, flags=["contract"])
            value = builder.fadd(product, builder.extract_value(series, index), flags=["contract"])
        return value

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
    return ratio * _polynomial(ratio * ratio, _ATANH_SERIES)
