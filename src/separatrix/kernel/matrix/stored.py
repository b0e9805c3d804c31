"""The sweep of `dense` for a matrix in memory."""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import lane_count
from separatrix.compute.memory import aligned
from separatrix.kernel.matrix.dense import CHUNK, STORED, Form, apply_link, centres_needed, use_tile
from separatrix.kernel.matrix.tiles import Tiles
from separatrix.problems.kernels import PRODUCT

_READ_COST = 24
_WORTH_READING_THROUGH = 5  # reading this many values in a run costs as much as picking out one


def stored_tiles(gram: np.ndarray) -> Tiles:
    """For a matrix of kernel values."""
    form = Form(STORED, PRODUCT, 1.0, 1, False, np.empty(0, gram.dtype))
    return Tiles(sweep_stored, gram, form, _READ_COST * gram.itemsize / 4)


@compiled(reorder=True)
def _sum_span(gram: np.ndarray, task: Any, begin: int, end: int, low: int, high: int) -> None:
    """Sum all the columns from `low` to `high`, and keep those that are wanted."""
    partial, sums = np.empty(high - low, gram.dtype), np.empty(high - low)
    for which in range(len(task.weights)):
        sums[:] = 0.0
        for first in range(0, len(task.centres), CHUNK):
            partial[:] = 0.0
            for j in range(first, min(first + CHUNK, len(task.centres))):
                weight, values = task.weights[which, j], gram[task.centres[j], low:high]
                for k in range(len(partial)):
                    partial[k] += weight * values[k]
            for k in range(len(partial)):
                sums[k] += partial[k]
        for position in range(begin, end):
            task.sums[which, position] += sums[task.rows[position] - low]


@inlined
def _stored_chunk(
    gram: Any, form: Any, task: Any, first: int, begin: int, end: int, scratch: Any
) -> None:
    tile, rows, offsets = scratch
    width = lane_count(tile)
    for at in range(begin, end, width):
        count = min(CHUNK, centres_needed(task, at, width) - first)
        for j in range(count):
            centre = np.uintp(task.centres[first + j])
            for lane in range(width):
                tile[np.uintp(j * width + lane)] = gram[centre, rows[np.uintp(at - begin + lane)]]
        if form.link != STORED:
            apply_link(form, offsets[at - begin :], task.centres, first, count, tile)
        use_tile(task, at, first, count, tile)


@compiled
def sweep_stored(gram: np.ndarray, form: Any, task: Any, begin: int, end: int) -> None:
    """Like `sweep_dense`, for a matrix in memory: of kernel values, or of the rows' products."""
    width = lane_count(gram)
    if form.link == STORED and not len(task.starts) + len(task.mirrored) and begin < end:
        low = high = task.rows[begin]
        for position in range(begin, end):
            low, high = min(low, task.rows[position]), max(high, task.rows[position])
        if high - low < _WORTH_READING_THROUGH * (end - begin):
            _sum_span(gram, task, begin, end, low, high + 1)
            return
    tile, rows = aligned(CHUNK * width, gram), np.empty(end - begin + width, np.uintp)
    offsets = aligned(len(rows), gram)
    for position in range(len(rows)):
        rows[position] = task.rows[min(begin + position, len(task.rows) - 1)]
        offsets[position] = form.offsets[rows[position]] if form.link != STORED else 0.0
    for first in range(0, len(task.centres), CHUNK):
        _stored_chunk(gram, form, task, first, begin, end, (tile, rows, offsets))
