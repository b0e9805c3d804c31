"""Sequential minimal optimisation of a `Dual` on a block of the kernel matrix.

The dual's gradient is the residual p - Kβ. Each step raises the coefficient with the largest
residual in one group, and lowers the one in that group that then gains most (Fan, Chen and Lin,
JMLR 6, 2005). The groups take turns.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import (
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
from separatrix.compute.memory import aligned


@inlined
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
    groups: np.ndarray,
    tolerance: float,
    max_steps: int,
    source: Any,
) -> int:
    """Improve `coef` and `residuals` until no pair violates by over `tolerance`. Returns the steps.

    The search runs at the block's precision, so give residuals that are measured from the
    intercept. The coefficients stay in float64, and reach their bounds exactly.

    `source` is (gram, rows, is_missing). Unless that is empty, the block starts with only its
    diagonal, and takes each other row from gram[rows, rows] when it is first needed.
    """
    size, length = block.shape
    width, mask = lane_count(block), 63
    while mask < length - 1:
        mask = 2 * mask + 1
    # Added to rule a row out, and the least curvature as a share of the diagonal.
    barred, flatness = (-1e30, 1e-9) if block.itemsize == 4 else (-1e150, 1e-17)
    n_groups, smallest = 1, np.inf
    for k in range(size):
        n_groups = max(n_groups, groups[k] + 1)
        smallest = min(smallest, abs(block[k, k])) if block[k, k] else smallest
    scratch = aligned((2 + 2 * n_groups) * length, block)
    scaled, diagonal, bars = scratch[:length], scratch[length : 2 * length], scratch[2 * length :]
    rising, falling = bars[: n_groups * length], bars[n_groups * length :]  # a run for each group
    bars[:] = barred
    for k in range(length):
        scaled[k] = (
            min(max(residuals[k] / tolerance, barred / 1e5), -barred / 1e5) if k < size else 0.0
        )
        diagonal[k] = block[k, k] if k < size else 0.0
    for k in range(size):
        rising[groups[k] * length + k] = 0.0 if coef[k] < upper[k] else barred
        falling[groups[k] * length + k] = 0.0 if coef[k] > lower[k] else barred
    smallest = smallest if smallest < np.inf else 0.0
    fetch_row(block, source, 0)
    i = j = run = steps = n_solved = 0
    move = 0.0
    while steps < max_steps and n_solved < n_groups:
        run = run + length if run + length < len(rising) else 0
        best = spread(block, 2 * barred)
        for k in range(0, size, width):
            difference = load(block, j * length + k) - load(block, i * length + k)
            moved = fma(difference, move, load(scaled, k))
            store(scaled, k, moved)
            best = maximum(best, tagged(moved + load(rising, run + k), k, mask))
        i, move = tag_of_largest(best, mask), 0.0
        if i >= size or rising[run + i] != 0:
            i, j, n_solved = 0, 0, n_solved + 1
            continue
        flattest = max(flatness * max(abs(diagonal[i]), smallest), 1e-30)  # of the curvatures
        fetch_row(block, source, i)
        top, own = spread(block, scaled[i]), spread(block, diagonal[i])
        best = worst = spread(block, 0.0)
        for k in range(0, size, width):
            violation = maximum(top - load(scaled, k) + load(falling, run + k), 0.0)
            curvatures = fma(load(block, i * length + k), -2.0, load(diagonal, k) + own)
            gains = violation * violation / maximum(curvatures, flattest)
            best, worst = maximum(best, tagged(gains, k, mask)), maximum(worst, violation)
        j = tag_of_largest(best, mask)
        if largest(worst) <= 1 or j >= size or falling[run + j] != 0 or scaled[j] >= scaled[i]:
            i, j, n_solved = 0, 0, n_solved + 1
            continue
        fetch_row(block, source, j)
        curvature = max(np.float64(diagonal[i]) + diagonal[j] - 2.0 * block[i, j], flattest)
        room_i, room_j = upper[i] - coef[i], coef[j] - lower[j]
        step = min((scaled[i] - scaled[j]) * tolerance / curvature, room_i, room_j)
        coef[i] = upper[i] if step == room_i else min(coef[i] + step, upper[i])
        coef[j] = lower[j] if step == room_j else max(coef[j] - step, lower[j])
        rising[run + i], falling[run + i] = (0.0 if coef[i] < upper[i] else barred), 0.0
        rising[run + j], falling[run + j] = 0.0, (0.0 if coef[j] > lower[j] else barred)
        move, steps, n_solved = step / tolerance, steps + 1, 0
    for k in range(size):
        residuals[k] = (scaled[k] + move * (block[j, k] - block[i, k])) * tolerance
    return steps
