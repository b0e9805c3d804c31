"""Sequential minimal optimisation of the SVM dual on a block of the kernel matrix.

With β = λy, the dual maximises y·β - ½ βᵀKβ over lower ≤ β ≤ upper with Σβ fixed. Its gradient is
the residual y - Kβ. Each step raises the coefficient with the largest residual, and lowers the one
that then gains most (Fan, Chen and Lin, JMLR 6, 2005).
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import borrowing, compiled, inlined
from separatrix.compute.registers import (
    fma,
    lane_count,
    largest,
    load,
    maximum,
    spread,
    store,
    tag_of_largest,
    tagged,
)
from separatrix.compute.scratch import aligned

_BARRED = -1e30


@inlined
def _bar(is_allowed: bool) -> float:
    return 0.0 if is_allowed else _BARRED


@borrowing
def fetch_row(block: np.ndarray, source: Any, j: int) -> None:
    gram, rows, is_missing = source
    if len(is_missing) and is_missing[j]:
        row, is_missing[j] = np.uintp(rows[j]), False
        for k in range(len(rows)):
            block[j, k] = gram[row, np.uintp(rows[k])]
        for k in range(len(rows), block.shape[1]):
            block[j, k] = 0.0


@compiled
def smo(
    block: np.ndarray,
    residuals: np.ndarray,
    coef: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    tolerance: float,
    max_steps: int,
    source: Any,
) -> bool:
    """Improve `coef` and `residuals` in place. True if no pair violates by over `tolerance`.

    The search runs at the block's precision, so give residuals that are measured from the
    intercept. The coefficients stay in float64, and reach their bounds exactly.

    `source` is (gram, rows, is_missing). Unless that is empty, the block starts with only its
    diagonal, and takes each other row from gram[rows, rows] when it is first needed.
    """
    size, length = block.shape
    width, mask = lane_count(block), 63
    while mask < length - 1:
        mask = 2 * mask + 1
    scratch = aligned(4 * length, block)
    scaled, diagonal = scratch[:length], scratch[length : 2 * length]
    rising, falling = scratch[2 * length : 3 * length], scratch[3 * length :]
    flattest = 1e-30
    for k in range(length):
        inside = k < size
        scaled[k] = min(max(residuals[k] / tolerance, -1e25), 1e25) if inside else 0.0
        diagonal[k] = block[k, k] if inside else 0.0
        rising[k], falling[k] = (
            _bar(inside and coef[k] < upper[k]),
            _bar(inside and coef[k] > lower[k]),
        )
        flattest = max(flattest, abs(diagonal[k]) * (1e-9 if block.itemsize == 4 else 1e-17))
    i = j = 0
    fetch_row(block, source, 0)
    move, converged = 0.0, False
    for _ in range(max_steps):
        best = spread(block, 2 * _BARRED)
        for k in range(0, size, width):
            difference = load(block, j * length + k) - load(block, i * length + k)
            moved = fma(difference, move, load(scaled, k))
            store(scaled, k, moved)
            best = maximum(best, tagged(moved + load(rising, k), k, mask))
        i, move = tag_of_largest(best, mask), 0.0
        if i >= size or rising[i] != 0:
            converged = True
            break
        fetch_row(block, source, i)
        top, own = spread(block, scaled[i]), spread(block, diagonal[i])
        best = worst = spread(block, 0.0)
        for k in range(0, size, width):
            violation = maximum(top - load(scaled, k) + load(falling, k), 0.0)
            curvatures = fma(load(block, i * length + k), -2.0, load(diagonal, k) + own)
            gains = violation * violation / maximum(curvatures, flattest)
            best, worst = maximum(best, tagged(gains, k, mask)), maximum(worst, violation)
        j = tag_of_largest(best, mask)
        if largest(worst) <= 1 or j >= size or falling[j] != 0 or scaled[j] >= scaled[i]:
            converged = True
            break
        fetch_row(block, source, j)
        curvature = max(np.float64(diagonal[i]) + diagonal[j] - 2.0 * block[i, j], flattest)
        room_i, room_j = upper[i] - coef[i], coef[j] - lower[j]
        step = min((scaled[i] - scaled[j]) * tolerance / curvature, room_i, room_j)
        coef[i] = upper[i] if step == room_i else min(coef[i] + step, upper[i])
        coef[j] = lower[j] if step == room_j else max(coef[j] - step, lower[j])
        rising[i], falling[i] = _bar(coef[i] < upper[i]), 0.0
        rising[j], falling[j] = 0.0, _bar(coef[j] > lower[j])
        move = step / tolerance
    for k in range(size):
        # Without a move, i and j may point into the padding.
        pending = move * (block[j, k] - block[i, k]) if move else 0.0
        residuals[k] = (scaled[k] + pending) * tolerance
    return converged
