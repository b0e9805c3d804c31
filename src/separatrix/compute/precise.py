"""Rounding errors: bounded (Higham, 2002), or recovered exactly (Ogita, Rump and Oishi, 2005)."""

from typing import Any

import numpy as np
from numba import types

from separatrix.compute.instructions import call, intrinsic
from separatrix.compute.jit import compiled, inlined, portable


@intrinsic
def _rounded_once(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""
    return types.float64(a, b, c), lambda _, builder, __, values: call(
        builder, "llvm.fma.f64", values[0].type, *values
    )


@portable
def gamma(roundings: Any) -> Any:
    """The most that so many roundings can change a product, relatively. For up to 1e13 of them."""
    return 1.01 * 2.0**-53 * roundings


@inlined
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what it lacks."""
    total = a + b
    added = total - a
    return total, (a - (total - added)) + (b - added)


@inlined
def two_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product, and exactly what it lacks."""
    return a * b, _rounded_once(a, b, -(a * b))


@compiled(keep_gil=True)
def precise_dot(start: float, sign: float, left: np.ndarray, right: np.ndarray) -> float:
    """start ± left·right over the length of `left`, as if in twice the precision."""
    total, lost = start, 0.0
    for index in range(len(left)):
        if left[index] != 0.0:
            product, of_product = two_product(sign * left[index], right[index])
            total, of_sum = two_sum(total, product)
            lost += of_sum + of_product
    return total + lost
