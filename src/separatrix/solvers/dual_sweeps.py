"""One epoch of dual descent: row after row, or on two threads that each take half of the rows.

Each half then moves its own copy of the weights, and the copies are merged a few times an epoch.
Unaware of each other, both would correct what all rows have in common, and so overshoot it twice
over. So each counts its own moves for more than they are, which damps that (compare
CoCoA+: Ma and others, 2015). Unlike there, each row still takes its full step, so nothing
guarantees progress: the caller clears `may_share` once an epoch is slow. There are always two
halves, so the threads never change a result.
"""

from math import ceil
from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.threads import parallel_map
from separatrix.problems.hinge import Hinge
from separatrix.problems.loss import Loss
from separatrix.rows.matrix import Matrix
from separatrix.solvers import dual_steps
from separatrix.solvers.control import Control
from separatrix.solvers.dual_steps import State

_OVERCOUNT = 1.7
_WORK_BETWEEN_CHECKS = 1 << 24
_LEAST_SHARED_WORK = 300_000  # entries between merges
_WORK_A_WEIGHT = 3  # entries between merges, for each weight to merge
_FEWEST_MERGES, _MOST_MERGES = 2, 16


def sweep(
    storage: Any, loss: Loss, state: State, order: np.ndarray, threshold: float, gains: np.ndarray
) -> tuple[float, float]:
    """The sum of the gaps that the rows saw. A hinge adds its worst violation, and the `gains`."""
    if isinstance(loss, Hinge):
        return dual_steps.sweep_hinge(storage, state, order, loss.width, loss.cap, threshold, gains)
    of_kind = dual_steps.sweep_logistic if state.slopes.ndim == 1 else dual_steps.sweep_softmax
    return of_kind(storage, state, order), 0.0


@compiled
def _merge(shared: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for index in range(len(shared)):
        moves = (first[index] - shared[index]) + (second[index] - shared[index])
        shared[index] = first[index] = second[index] = shared[index] + moves * (1 / _OVERCOUNT)


class Sweeper:
    def __init__(self, matrix: Matrix, loss: Loss, state: State) -> None:
        self._storage, self._loss, self._state = matrix.storage, loss, state
        self._row_work = (matrix.entries / matrix.n_rows + 20) * state.slopes[0].size
        self._copies = np.empty((2, *state.parameters.shape))  # untouched, they take no memory
        # Halves cost the plain hinge more epochs than they save, and softmax waits for memory.
        self.may_share = state.slopes.ndim == 1 and getattr(loss, "width", 1.0) > 0

    def run(
        self, order: np.ndarray, threshold: float, gains: np.ndarray, control: Control
    ) -> tuple[float, float]:
        """As `sweep`."""
        state, work = self._state, len(order) * self._row_work
        merges = int(work / max(_LEAST_SHARED_WORK, _WORK_A_WEIGHT * state.parameters.size))
        states, pieces = [state], ceil(work / _WORK_BETWEEN_CHECKS)
        if merges >= _FEWEST_MERGES and self.may_share:
            states, pieces = (
                parallel_map(self._half, list(self._copies)),
                max(pieces, min(merges, _MOST_MERGES)),
            )
        length = ceil(len(order) / (pieces * len(states)))

        def sweep_part(part: tuple[State, int]) -> tuple[float, float]:
            turns = slice(part[1], part[1] + length)
            return sweep(self._storage, self._loss, part[0], order[turns], threshold, gains[turns])

        results = []
        for first in range(0, len(order), length * len(states)):
            parts = [(each, first + index * length) for index, each in enumerate(states)]
            results += parallel_map(sweep_part, parts)
            if len(states) > 1:
                self._merge()
            if control.out_of_time():
                break
        return sum(gap for gap, _ in results), max(violation for _, violation in results)

    def _half(self, copy: np.ndarray) -> State:
        state = self._state
        copy[:] = state.parameters
        return state._replace(
            parameters=copy,
            weight_rate=_OVERCOUNT * state.weight_rate,
            intercept_rate=_OVERCOUNT * state.intercept_rate,
        )

    def _merge(self) -> None:
        arrays = self._state.parameters, *self._copies
        middle = len(arrays[0]) // 2
        parts = [slice(middle), slice(middle, None)] if middle > 50_000 else [slice(None)]
        parallel_map(lambda part: _merge(*(array[part] for array in arrays)), parts)
