"""Kernel values among the rows that a solver still works on, kept where that beats recomputing.

A kept value gives the same bits as a fresh one, so the budget never changes a result.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.registers import add_into, aligned, fma, lane_count, load, padded, store
from separatrix.compute.threads import parallel_map
from separatrix.rows.kernel_loops import CHUNK
from separatrix.rows.kernel_matrix import Tiles, split_rows

_WORTH_KEEPING = 64  # the cost of an entry above which memory is quicker than arithmetic
_READ_COST = 12
_SEGMENT = 2048


class KernelCache:
    """K[rows, rows]. Its methods take positions in `rows`."""

    def __init__(self, tiles: Tiles, rows: np.ndarray, budget: float) -> None:
        self.tiles, self.rows = tiles, rows
        room = min(budget // tiles.dtype.itemsize, len(rows) * padded(len(rows)))
        self.values = aligned(int(room) if tiles.cost > _WORTH_KEEPING else 0, tiles.form.offsets)
        self.starts = np.full(len(rows), -1)  # of each row's values, if it has any
        self.filled = 0

    def block(self, members: np.ndarray) -> np.ndarray:
        """K[members, members], with each of its rows padded to whole lanes."""
        rows = self.rows[members]
        if not self.filled:
            return self.tiles.block(rows)
        length = padded(len(members))
        block = aligned(len(members) * length, self.values)
        missing = _gather(self.values, self.starts, members, block)
        if len(missing):
            self.tiles.write(rows, rows[missing], block, missing * length)
        return block.reshape(len(members), length)

    def product(self, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """weights @ K[centres, :], for a vector of weights."""
        n_rows, length = len(self.rows), padded(len(self.rows))
        if len(centres) * length > len(self.values):
            return self.tiles.product(self.rows, self.rows[centres], weights[None])[0]
        missing = centres[self.starts[centres] < 0]
        if self.filled + len(missing) * length > len(self.values):
            self.starts[:], self.filled, missing = -1, 0, centres
        if len(missing):
            starts = np.arange(self.filled, self.filled + len(missing) * length, length)
            self.tiles.write(self.rows, self.rows[missing], self.values, starts)
            self.starts[missing] = starts
            self.filled += len(missing) * length
        sums, starts = np.zeros(length), self.starts[centres]
        weights = weights.astype(self.tiles.dtype)
        parts = split_rows(n_rows, _READ_COST * n_rows * len(centres))
        parallel_map(lambda part: _combine(self.values, starts, weights, sums, *part), parts)
        return sums[:n_rows]

    def keep(self, positions: np.ndarray) -> None:
        """Narrow to these positions, which ascend."""
        self.rows, self.starts = self.rows[positions], self.starts[positions]
        if self.filled:
            order = np.argsort(self.starts)
            self.filled = _compact(self.values, self.starts, order, positions)


@compiled
def _gather(values: Any, starts: np.ndarray, members: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Fill in the rows of the block that are kept, and list the others."""
    size, length = len(members), padded(len(members))
    missing, count = np.empty(size, np.intp), 0
    for j in range(size):
        start = starts[members[j]]
        if start < 0:
            missing[count] = j
            count += 1
            continue
        for k in range(size):
            block[np.uintp(j * length + k)] = values[np.uintp(start + members[k])]
        for k in range(size, length):
            block[j * length + k] = 0
    return missing[:count]


@compiled
def _combine(values: Any, starts: Any, weights: Any, sums: Any, begin: int, end: int) -> None:
    """Sums in the order that a sweep takes, but reads memory in long runs."""
    width, partial = lane_count(values), aligned(_SEGMENT, values)
    for at in range(begin, end, _SEGMENT):
        length = min(_SEGMENT, end - at)
        for first in range(0, len(starts), CHUNK):
            partial[:] = 0
            for j in range(first, min(first + CHUNK, len(starts))):
                start, weight = starts[j] + at, weights[j]
                for k in range(0, length, width):
                    store(partial, k, fma(load(values, start + k), weight, load(partial, k)))
            for k in range(0, length, width):
                add_into(sums, at + k, load(partial, k))


@compiled
def _compact(values: Any, starts: np.ndarray, order: np.ndarray, positions: np.ndarray) -> int:
    """In place: in this order, no value is overwritten before it has moved."""
    filled = 0
    for row in order:
        start = starts[row]
        if start >= 0:
            for k in range(len(positions)):
                values[np.uintp(filled + k)] = values[np.uintp(start + positions[k])]
            starts[row] = filled
            filled += padded(len(positions))
    return filled
