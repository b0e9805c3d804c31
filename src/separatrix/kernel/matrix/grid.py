"""Rows whose values are whole multiples of one step, as pixels and counts are.

As 16-bit integers, two to a word, their products are exact and take half of float32's time.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.lanes import HAS_PAIR_PRODUCTS
from separatrix.compute.threads import parallel_map
from separatrix.kernel.matrix.tiles import COPY_COST, split_rows

_FEWEST_COLUMNS, _FEWEST_ROWS = 128, 1000
_LARGEST = 2000  # steps, so that a run of `DEPTH` words sums to under 2³¹
_OFF_GRID = 2.0**-40  # steps: float32 would round a value by 65,000 times as much


@compiled(reorder=True)
def _fill_steps(X: Any, centre: Any, step: float, out: np.ndarray, begin: int, end: int) -> int:
    """Returns how many values don't fit."""
    misfits = 0
    for row in range(np.uintp(begin), np.uintp(end)):
        for column in range(X.shape[1]):
            steps = (X[row, column] - centre[column]) / step
            fits = (abs(steps - np.rint(steps)) <= _OFF_GRID) & (abs(steps) <= _LARGEST)
            out[row, column] = np.int32(np.rint(steps) if fits else 0.0)
            misfits += not fits
    return misfits


def on_grid(X: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, float] | None:
    """(X - centre) / step in words of two columns, and the step. None if there is no such step."""
    if not HAS_PAIR_PRODUCTS or X.shape[1] < _FEWEST_COLUMNS or len(X) < _FEWEST_ROWS:
        return None
    sizes = np.abs(X[:: len(X) // 16] - centre)
    largest = sizes.max()
    smallest = sizes.min(where=sizes > 1e-9 * largest, initial=largest)
    if not 0 < largest <= _LARGEST * smallest:
        return None
    step = largest / np.rint(largest / smallest)  # the largest has the more digits
    out = np.zeros((len(X), X.shape[1] + X.shape[1] % 2), np.int16)
    if _fill_steps(X, centre, step, out, 0, 16):
        return None
    parts = split_rows(len(X), COPY_COST * X.size)
    misfits = parallel_map(lambda part: _fill_steps(X, centre, step, out, *part), parts)
    return None if any(misfits) else (out.view(np.int32), step)
