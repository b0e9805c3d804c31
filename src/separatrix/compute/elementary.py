"""exp, log1p and a dot product as plain arithmetic, in the precision of their argument.

Numba's own are calls, which stop vectorisation.
"""

from math import factorial
from typing import Any

import numpy as np
from llvmlite import ir

from separatrix.compute.instructions import intrinsic
from separatrix.compute.jit import compiled, inlined

_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_EXP_SERIES = tuple(1 / factorial(power) for power in range(14))
_ATANH_SERIES = tuple(2 / power for power in range(1, 35, 2))


@intrinsic
def like(typing: Any, x: Any, number: Any) -> Any:
    """`number` in the precision of `x`. A bare constant would widen float32 to float64."""
    return x(x, number), lambda context, builder, _, v: context.cast(builder, v[1], number, x)


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """Its place, in a word that is not zero."""
    return word(word), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))


@intrinsic
def _by_precision(typing: Any, x: Any, single: Any, double: Any) -> Any:
    place, kind = (1, single) if x.bitwidth == 32 else (2, double)
    return x(x, single, double), lambda context, builder, _, v: context.cast(
        builder, v[place], kind, x
    )


@intrinsic
def _power_of_two(typing: Any, exponent: Any) -> Any:
    bias, mantissa = (127, 23) if exponent.bitwidth == 32 else (1023, 52)
    bits = ir.IntType(exponent.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = builder.sext(builder.fptosi(arguments[0], ir.IntType(32)), bits)
        shifted = builder.shl(builder.add(whole, bits(bias)), bits(mantissa))
        return builder.bitcast(shifted, arguments[0].type)

    return exponent(exponent), generate


@intrinsic
def exponent_of(typing: Any, x: Any) -> Any:
    """floor(log2(x)) for a positive, normal x."""
    bias, mantissa = (127, 23) if x.bitwidth == 32 else (1023, 52)
    bits, short = ir.IntType(x.bitwidth), ir.IntType(32)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        biased = builder.trunc(
            builder.lshr(builder.bitcast(arguments[0], bits), bits(mantissa)), short
        )
        return builder.sitofp(builder.sub(biased, short(bias)), arguments[0].type)

    return x(x), generate


@intrinsic
def _polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """From the lowest power up, by Estrin's scheme, whose steps needn't wait for each other."""
    length = 8 if x.bitwidth == 32 else len(coefficients)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, series = arguments
        terms = [builder.extract_value(series, index) for index in range(length)]
        terms = [context.cast(builder, term, coefficients.dtype, x) for term in terms]
        while len(terms) > 1:
            for index in range(len(terms) // 2):
                higher = builder.fmul(terms.pop(index + 1), power, flags=["contract"])
                terms[index] = builder.fadd(terms[index], higher, flags=["contract"])
            power = builder.fmul(power, power)
        return terms[0]

    return x(x, coefficients), generate


@inlined(fuse=True)
def exp_of_negative(x: float) -> float:
    """e^x for x ≤ 0. It levels off far down, so that no product of two is ever denormal."""
    floor = _by_precision(x, -35.0, -300.0)
    x = x if x > floor else floor
    exponent = np.rint(x * like(x, 1 / (_LN2_HIGH + _LN2_LOW)))
    remainder = (x - exponent * like(x, _LN2_HIGH)) - exponent * like(x, _LN2_LOW)
    return _polynomial(remainder, _EXP_SERIES) * _power_of_two(exponent)


@inlined(fuse=True)
def log1p_of_fraction(x: float) -> float:
    """log(1 + x) for 0 ≤ x ≤ 1, as 2 atanh(x / (2 + x))."""
    ratio = x / (like(x, 2) + x)
    # The addend is below rounding, and keeps the powers from turning denormal, which is slow.
    return ratio * _polynomial(ratio * ratio + _by_precision(x, 1e-8, 1e-18), _ATANH_SERIES)


@inlined(fuse=True)
def log_of(x: float) -> float:
    """For a positive, normal x. Its error is absolute: just below 1, it has few digits."""
    exponent = exponent_of(x)
    fraction = x * _power_of_two(-exponent) - like(x, 1)
    return exponent * like(x, _LN2_HIGH + _LN2_LOW) + log1p_of_fraction(fraction)


@inlined(fuse=True)
def log1p_of_any(x: float) -> float:
    """log(1 + x) for x ≥ 0."""
    exponent = exponent_of(max(x, like(x, 0)) + like(x, 1))
    scale = _power_of_two(-exponent)
    fraction = x * scale + (scale - like(x, 1))
    return exponent * like(x, _LN2_HIGH + _LN2_LOW) + log1p_of_fraction(fraction)


@compiled(reorder=True, allocates=False, from_python=False)
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total
