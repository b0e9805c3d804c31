"""Blocks of the kernel matrix and products with it, shared among threads, without forming it."""

from collections.abc import Callable
from math import sqrt
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.clock import seconds_since
from separatrix.compute.jit import compiled
from separatrix.compute.lanes import MOST_LANES, lanes_of, padded
from separatrix.compute.memory import room_for
from separatrix.compute.threads import parallel_map, stop_if_abandoned, team_size
from separatrix.control import Control
from separatrix.kernel.matrix.dense import CHUNK, Form, Task

_NO_STARTS, _NO_SUMS, _NOT_MIRRORED = np.empty(0, np.intp), np.empty((0, 0)), np.empty(0)

# Work is counted in dense float32 columns times entries. A core does about 10^11 of them a second.
COPY_COST, _PACKING_ENTRIES = 100, 32  # of one value, and for laying one row in a panel
_WORTH_TIMING, _TIMED_WORK = 1e10, 2e9
_WORTH_A_THREAD = 1e7
_LONGEST_PART = 1e10  # so that Ctrl-C is seen
_HAND_OVER = 3e6  # of a part, which the threads take one at a time
# The cost of an entry above which copying its twin is quicker. Twins may differ in the last bit, so
# this must exceed the cost from which `KernelCache` keeps values, or its budget would show.
WORTH_MIRRORING = 70


class Tiles(NamedTuple):
    """The kernel's entries at one precision. Rows and centres are indices of the training set."""

    loop: Callable[..., None]
    data: Any
    form: Form
    cost: float  # of one entry

    @property
    def dtype(self) -> np.dtype:
        return self.form.offsets.dtype

    def product(self, rows: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """weights @ K[centres, rows] in float64, for a matrix of weights."""
        sums = np.zeros((len(weights), padded(len(rows))))
        weights = weights.astype(self.dtype, copy=False)
        nothing = self.form.offsets[:0]
        self._sweep(Task(rows, centres, weights, sums, _NO_STARTS, nothing, _NOT_MIRRORED))
        return sums[:, : len(rows)]

    def symmetric_product(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """weights @ K[rows, rows] for a vector of weights, from half of the entries."""
        length = padded(len(rows))
        sums, lanes = np.zeros((1, length)), np.zeros((1, length), self.dtype)
        lanes[0, : len(rows)] = weights

        def sweep_part(part: tuple[int, int]) -> np.ndarray:
            mirrored = np.zeros(length)
            task = Task(rows, rows, lanes, sums, _NO_STARTS, self.form.offsets[:0], mirrored)
            self.loop(self.data, self.form, task, *part)
            return mirrored

        parts = self._parts(len(rows), len(rows) // 2)[::-1]  # the longest first
        at_once = 16 * team_size() if len(parts) > 1 else 1  # bounds the memory
        for first in range(0, len(parts), at_once):
            for mirrored in parallel_map(sweep_part, parts[first : first + at_once]):
                sums[0] += mirrored
        return sums[0, : len(rows)]

    def additions(self, n_centres: int) -> int:
        """The most roundings that a term meets in either product's sum over so many centres."""
        parts = self._parts(n_centres, n_centres // 2)
        panels = (parts[0][1] - parts[0][0]) // lanes_of(self.dtype)
        return CHUNK + n_centres // CHUNK + panels + len(parts) + 8  # the last for adding up lanes

    def seconds_an_entry(self, rows: np.ndarray) -> float:
        """As timed on a few of these rows. Zero if all of K[rows, rows] takes next to no time."""
        if len(rows) ** 2 * self.cost < _WORTH_TIMING:
            return 0.0
        # Spread out, as a support is: that can halve the speed.
        step = max(1, int(len(rows) / ((_TIMED_WORK / self.cost) ** 0.5 + MOST_LANES)))
        some, started = rows[::step].copy(), perf_counter()
        self.product(some, some, np.ones((1, len(some))))
        return seconds_since(started) / len(some) ** 2

    def can_store(self, rows: np.ndarray, control: Control) -> bool:
        """Whether `block` would end before the time is up."""
        left = control.seconds_left()
        return left == np.inf or len(rows) ** 2 * self.seconds_an_entry(rows) / 2 < left

    def write(self, rows: np.ndarray, centres: np.ndarray, to: np.ndarray, starts: Any) -> None:
        """Put K[centres[j], rows], padded to whole lanes, at to[starts[j]:]."""
        no_weights = self.form.offsets[:0].reshape(0, 0)
        self._sweep(Task(rows, centres, no_weights, _NO_SUMS, starts, to, _NOT_MIRRORED))

    def block(self, rows: np.ndarray) -> np.ndarray:
        """K[rows, rows], with each of its rows padded to whole lanes."""
        length = padded(len(rows))
        block = room_for(len(rows) * length, self.dtype)
        starts, square = np.arange(0, len(block), length), block.reshape(len(rows), length)
        if self.cost < WORTH_MIRRORING or len(rows) <= 2 * MOST_LANES:
            self.write(rows, rows, block, starts)
        else:
            self._write_by_mirroring(rows, square, starts)
        # The loops leave some padding unwritten. It comes last, so that they share the page faults.
        square[:, len(rows) :] = 0.0
        return square

    def _write_by_mirroring(self, rows: np.ndarray, square: np.ndarray, starts: np.ndarray) -> None:
        block, no_weights = square.reshape(-1), self.form.offsets[:0].reshape(0, 0)

        def write_strip(begin: int) -> None:
            stop_if_abandoned()
            end = min(begin + MOST_LANES, len(rows))
            task = Task(rows, rows[:end], no_weights, _NO_SUMS, starts[:end], block, _NOT_MIRRORED)
            self.loop(self.data, self.form, task, begin, end)
            _mirror(square, begin, end)

        strips = range(0, len(rows), MOST_LANES)[::-1]  # the longest first
        if len(rows) ** 2 * self.cost > 4 * _WORTH_A_THREAD:
            parallel_map(write_strip, strips)
        else:
            list(map(write_strip, strips))

    def _sweep(self, task: Task) -> None:
        parts = self._parts(len(task.rows), len(task.centres))
        if len(parts) == 1:
            self.loop(self.data, self.form, task, *parts[0])
            return

        def sweep_part(part: tuple[int, int]) -> None:
            stop_if_abandoned()
            self.loop(self.data, self.form, task, *part)

        parallel_map(sweep_part, parts)

    def _parts(self, n_rows: int, n_centres: int) -> list[tuple[int, int]]:
        return split_rows(n_rows, n_rows * (n_centres + _PACKING_ENTRIES) * self.cost)


@compiled
def _mirror(square: np.ndarray, begin: int, end: int) -> None:
    """Copy the columns from `begin` to `end`, above the diagonal, to the rows below it."""
    for first in range(0, begin, 16):  # in bands, so that the source stays in cache
        for row in range(begin, end):
            for column in range(first, first + 16):
                square[np.uintp(row), np.uintp(column)] = square[np.uintp(column), np.uintp(row)]


def split_rows(n_rows: int, work: float) -> list[tuple[int, int]]:
    """Ranges of whole panels to share among threads. They depend on the work alone.

    With a thread for each, n parts take n × `_HAND_OVER` + work / n, which is least at the root.
    """
    if work < 2 * _WORTH_A_THREAD:
        return [(0, n_rows)]
    count = max(2 * round(sqrt(work / _HAND_OVER) / 2), int(work / _LONGEST_PART))
    step = -(-n_rows // (count * MOST_LANES)) * MOST_LANES
    return [(begin, min(begin + step, n_rows)) for begin in range(0, n_rows, step)]
