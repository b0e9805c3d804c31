"""Kernel values among the rows of a problem, kept where that beats computing them again.

A kept value gives the same bits as a fresh one, so the budget never changes a result.
"""

from copy import copy
from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.lanes import add_into, fma, lane_count, load, padded, store
from separatrix.compute.memory import aligned, room_for
from separatrix.compute.threads import parallel_map
from separatrix.kernel.matrix.dense import CHUNK
from separatrix.kernel.matrix.tiles import Tiles, split_rows

_WORTH_KEEPING = 64  # the cost of an entry above which memory is quicker than arithmetic
_READ_COST, _GATHER_COST = 12, 50
_SEGMENT = 2048
_WHOLE_SHARE = 2 / 3  # of the budget


class KernelCache:
    """K[rows, rows]. Its methods take positions in `rows`.

    The cache of a whole problem outlives its narrowed ones, which copy from it: when the
    certificate comes to score every row, most of the values that it needs are still there.
    """

    positions: np.ndarray  # of a narrowed cache's rows in the whole

    def __init__(self, tiles: Tiles, rows: np.ndarray, budget: float) -> None:
        self.tiles, self.rows, self.is_keeping = tiles, rows, tiles.cost > _WORTH_KEEPING
        self.whole: KernelCache | None = None
        if self.is_keeping:
            self.budget = budget
            self._allocate(_WHOLE_SHARE * budget)

    def _allocate(self, budget: float) -> None:
        """The system gives memory only as it is first written."""
        room = min(budget // self.tiles.dtype.itemsize, len(self.rows) * padded(len(self.rows)))
        self.values = room_for(int(room), self.tiles.dtype)
        self.starts = np.full(len(self.rows), -1)  # of each row's values, if it has any
        self.filled = 0

    def narrowed(self, positions: np.ndarray) -> "KernelCache":
        """For these positions, which ascend. A narrowed cache is used up by narrowing it again."""
        part = copy(self)
        part.rows = self.rows[positions]
        if self.is_keeping and self.whole is None:
            part.whole, part.positions = self, positions
            part._allocate(self.budget - self.values.nbytes)
        elif self.is_keeping:
            part.positions, part.starts = self.positions[positions], self.starts[positions]
            part.filled = _compact(part.values, part.starts, part.starts.argsort(), positions)
        return part

    def block(self, members: np.ndarray) -> np.ndarray:
        """K[members, members], with each of its rows padded to whole lanes."""
        if not self.is_keeping:
            return self.tiles.block(self.rows[members])
        length = padded(len(members))
        block = room_for(len(members) * length, self.tiles.dtype)
        starts = np.arange(0, len(block), length)
        missing = _copy_kept(self.values, self.starts[members], members, block, starts)
        self._write(members, members[missing], block, starts[missing])
        return block.reshape(len(members), length)

    def product(self, centres: np.ndarray, weights: np.ndarray, wanted: Any = None) -> np.ndarray:
        """weights @ K[centres, wanted] for a matrix of weights. By default all rows are wanted."""
        n_rows, length = len(self.rows), padded(len(self.rows))
        if self.is_keeping and len(centres) * length <= len(self.values):
            missing = centres[self.starts[centres] < 0]
            if wanted is None or len(missing) * n_rows < len(centres) * len(wanted):
                self._keep(centres, missing)
                sums, starts = np.zeros((len(weights), length)), self.starts[centres]
                weights = weights.astype(self.tiles.dtype)
                parts = split_rows(n_rows, _READ_COST * n_rows * len(centres))
                parallel_map(
                    lambda part: _combine(self.values, starts, weights, sums, *part), parts
                )
                return sums[:, :n_rows] if wanted is None else sums[:, wanted]
        rows = self.rows if wanted is None else self.rows[wanted]
        return self.tiles.product(rows, self.rows[centres], weights)

    def _keep(self, centres: np.ndarray, missing: np.ndarray) -> None:
        length = padded(len(self.rows))
        if self.filled + len(missing) * length > len(self.values):
            # The newest make room: the solver cycles, so the oldest are the next to be wanted.
            self.filled = (len(self.values) // length - len(centres)) * length
            self.starts[self.starts >= self.filled] = -1
            missing = centres[self.starts[centres] < 0]
        starts = np.arange(self.filled, self.filled + len(missing) * length, length)
        self._write(slice(None), missing, self.values, starts)
        self.starts[missing] = starts
        self.filled += len(missing) * length

    def _write(self, among: Any, centres: np.ndarray, to: np.ndarray, starts: np.ndarray) -> None:
        if self.whole is not None and len(centres):
            origins = self.whole.starts[self.positions[centres]]
            missing = _copy_kept(self.whole.values, origins, self.positions[among], to, starts)
            centres, starts = centres[missing], starts[missing]
        if len(centres):
            self.tiles.write(self.rows[among], self.rows[centres], to, starts)


class RepeatingCache:
    """`KernelCache` for rows that repeat, as a regression's do. Each value is computed once."""

    def __init__(self, distinct: KernelCache, places: np.ndarray) -> None:
        self.distinct, self.places = distinct, places
        self.tiles, self.rows = distinct.tiles, distinct.rows[places]

    def narrowed(self, positions: np.ndarray) -> "RepeatingCache":
        kept, places = np.unique(self.places[positions], return_inverse=True)
        return RepeatingCache(self.distinct.narrowed(kept), places)

    def block(self, members: np.ndarray) -> np.ndarray:
        return self.distinct.block(self.places[members])

    def product(self, centres: np.ndarray, weights: np.ndarray, wanted: Any = None) -> np.ndarray:
        if wanted is None:
            return self.distinct.product(self.places[centres], weights).take(self.places, axis=1)
        rows, places = np.unique(self.places[wanted], return_inverse=True)
        return self.distinct.product(self.places[centres], weights, rows).take(places, axis=1)


Cache = KernelCache | RepeatingCache


def cache_for(tiles: Tiles, rows: np.ndarray, budget: float) -> Cache:
    if np.bincount(rows).max() == 1:
        return KernelCache(tiles, rows, budget)
    distinct, places = np.unique(rows, return_inverse=True)
    return RepeatingCache(KernelCache(tiles, distinct, budget), places)


def block_product(block: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """weights @ block[centres] in float64, for a vector of weights."""
    sums, starts = np.zeros((1, block.shape[1])), centres * block.shape[1]
    _combine(block.reshape(-1), starts, weights[None].astype(block.dtype), sums, 0, len(block))
    return sums[0, : len(block)]


def _copy_kept(values: Any, origins: Any, positions: Any, to: Any, starts: Any) -> np.ndarray:
    """Copy these positions of each row that has an origin, and list the rows that have none."""
    missing = (origins < 0).nonzero()[0]
    if n_kept := len(origins) - len(missing):
        parts = split_rows(len(origins), _GATHER_COST * n_kept * len(positions))
        parallel_map(lambda part: _gather(values, origins, positions, to, starts, *part), parts)
    return missing


@compiled
def _gather(
    values: Any, origins: Any, positions: Any, to: Any, starts: Any, begin: int, end: int
) -> None:
    for j in range(begin, end):
        origin, start = origins[j], starts[j]
        if origin >= 0:
            for k in range(len(positions)):
                to[np.uintp(start + k)] = values[np.uintp(origin + positions[k])]
            for k in range(len(positions), padded(len(positions))):
                to[start + k] = 0


@compiled
def _combine(values: Any, starts: Any, weights: Any, sums: Any, begin: int, end: int) -> None:
    """Sums in the order that a sweep takes, but reads memory in long runs."""
    width, partial = lane_count(values), aligned(_SEGMENT, values)
    for at in range(begin, end, _SEGMENT):
        length = min(_SEGMENT, end - at)
        for first in range(0, len(starts), CHUNK):
            for which in range(len(weights)):
                partial[: padded(length)] = 0
                for j in range(first, min(first + CHUNK, len(starts))):
                    start, weight = starts[j] + at, weights[which, j]
                    for k in range(0, length, width):
                        store(partial, k, fma(load(values, start + k), weight, load(partial, k)))
                for k in range(0, length, width):
                    add_into(sums, which * sums.shape[1] + at + k, load(partial, k))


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
