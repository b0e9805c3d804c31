"""A sum of products as if in twice the precision (Ogita, Rump and Oishi, 2005), on any machine."""

from typing import Any

import numpy as np
from numba import types

from separatrix.compute.instructions import call, intrinsic
from separatrix.compute.jit import brief


@intrinsic
def _rounded_once(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""
    return types.float64(a, b, c), lambda _, builder, __, values: call(
        builder, "llvm.fma.f64", values[0].type, *values
    )


@brief
def precise_dot(start: float, sign: float, left: np.ndarray, right: np.ndarray) -> float:
    """start + sign × left·right, over the length of `left`. The sign is 1 or -1."""
    total, lost = start, 0.0
    for index in range(len(left)):
        if left[index] != 0.0:
            product = sign * left[index] * right[index]
            earlier, total = total, total + product
            added = total - earlier
            lost += (earlier - (total - added)) + (product - added)
            lost += _rounded_once(sign * left[index], right[index], -product)
    return total + lost
