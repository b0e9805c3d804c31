"""One epoch of dual descent: row after row, or on long rows in `lockstep` batches.

A row in a batch still sees the earlier steps' effect on the intercept, and along the mean row.
"""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import prefetch
from separatrix.compute.memory import LINE, cleared, room_for
from separatrix.compute.row_access import (
    DenseHalves,
    row_add,
    row_dot_ahead,
    row_prefetch_span,
)
from separatrix.compute.threads.spinning import WHOLE
from separatrix.control import Control
from separatrix.data.matrix import Matrix
from separatrix.linear.dual_cd.batches import Batches, plan_batches
from separatrix.linear.dual_cd.lockstep import next_batch
from separatrix.linear.dual_cd.steps import VISIT, State, row_of
from separatrix.problems.losses.compiled import dual_step
from separatrix.problems.losses.softmax import softmax_dual_step

_WORK_BETWEEN_CHECKS = 1 << 24
_GAP = 256  # weights


@inlined(fuse=True)
def _look_ahead(storage: Any, state: State, order: np.ndarray, place: int) -> None:
    """Rows come in random order, so without this each would begin by waiting for memory."""
    later = order[min(place + 6, len(order) - 1)]
    row_prefetch_span(storage, later)
    prefetch(state.targets, later)
    prefetch(state.costs, later)
    prefetch(state.stiffness, later)
    prefetch(state.slopes, later * (state.slopes.size // len(state.costs)))


@compiled(allocates=False)
def _sweep_two_classes(
    traits: Any,
    storage: Any,
    state: State,
    batches: Batches,
    total: np.ndarray,
    order: np.ndarray,
    threshold: float,
    gains: np.ndarray,
) -> tuple[float, float]:
    (size, common, (task, moves, dots)), parameters = batches, state.parameters
    gap = violation = 0.0
    intercept, step = parameters[-1], size if size > 1 else len(order) + 1
    for first in range(0, len(order) + step, step):
        begin, stop, drift = min(first, len(order)), min(first + step, len(order)), 0.0
        if size > 1:
            bounds = max(first - size, 0), begin, stop
            next_batch(task, storage, total, order, bounds, moves, dots)
        for place in range(begin, stop):
            row = order[place]
            _look_ahead(storage, state, order, place)
            if size > 1:
                score = dots[0, place - first] + dots[1, place - first] + drift * common[row]
                prefetch(common, order[min(place + 6, len(order) - 1)])
            else:
                score = row_dot_ahead(storage, row, parameters, order[min(place + 2, stop - 1)])
            slope, own_gap, own_violation, gains[place] = dual_step(
                traits, row_of(state, row), score + intercept, threshold
            )
            gap, violation = gap + own_gap, max(violation, own_violation)
            fall, state.slopes[row] = state.slopes[row] - slope, slope
            if size > 1:
                moves[place - first] = fall * state.weight_rate
                drift += fall * state.weight_rate * common[row]
                intercept += fall * state.intercept_rate
            elif fall != 0.0:
                row_add(storage, row, fall * state.weight_rate, parameters)
                intercept += fall * state.intercept_rate
    parameters[-1] = intercept
    return gap, violation


@compiled
def _sweep_many_classes(
    traits: Any,
    storage: Any,
    state: State,
    batches: Batches,
    total: np.ndarray,
    order: np.ndarray,
    threshold: float,
    gains: np.ndarray,
) -> tuple[float, float]:
    (size, _, (task, moves, dots)), parameters = batches, state.parameters
    gap, n_classes = 0.0, parameters.shape[1]
    scratch, intercepts = np.empty((5, n_classes)), parameters[-1].copy()
    scores, falls = scratch[3], scratch[4]
    cleared(parameters[-1])  # or each half's scores would count it
    for first in range(0, len(order) + size, size):
        begin, stop = min(first, len(order)), min(first + size, len(order))
        bounds = max(first - size, 0), begin, stop
        next_batch(task, storage, total, order, bounds, moves, dots)
        for place in range(begin, stop):
            _look_ahead(storage, state, order, place)
            at = (place - first) * n_classes
            for k in range(n_classes):
                scores[k] = dots[0, at + k] + dots[1, at + k] + intercepts[k]
            gains[place] = softmax_dual_step(row_of(state, order[place]), scores, scratch, falls)
            gap += gains[place]
            for k in range(n_classes):
                moves[at + k] = falls[k] * state.weight_rate
                intercepts[k] += falls[k] * state.intercept_rate
    for k in range(n_classes):
        parameters[-1, k] = intercepts[k]
    return gap, 0.0


class _Weights(NamedTuple):
    """The rows as a sweep reads them, and the weights laid out to match."""

    storage: Any
    total: np.ndarray
    sides: list[tuple[np.ndarray, np.ndarray]]  # parts of the parameters, and their copies in it


class Sweeper:
    def __init__(
        self, matrix: Matrix, traits: Any, state: State, norms: np.ndarray, may_batch: bool
    ) -> None:
        self._matrix, self._traits, self._state, self._norms = matrix, traits, state, norms
        n_scores = state.slopes[0].size
        self._row_work = (matrix.entries / matrix.n_rows + VISIT) * n_scores
        self._sweep = _sweep_two_classes if n_scores == 1 else _sweep_many_classes
        self._arrange(may_batch)

    def stop_batching(self) -> None:
        if self._batches.size > 1:
            self._arrange(may_batch=False)

    def _arrange(self, may_batch: bool) -> None:
        matrix, state, n_scores = self._matrix, self._state, self._state.slopes[0].size
        storage, self._batches = plan_batches(matrix, self._norms, n_scores, may_batch)
        self._weights = _Weights(storage, state.parameters, [])
        if isinstance(storage, DenseHalves):
            # Side by side, each core would keep fetching ahead into the other's weights.
            middle, by_class = storage.middle, state.parameters[:-1].reshape(-1, n_scores).T
            pitch = (matrix.n_columns - middle + _GAP) // LINE * LINE + LINE
            total = room_for(2 * n_scores * pitch, float).reshape(2, n_scores, pitch)
            total.fill(0.0)
            sides = zip((by_class[:, :middle], by_class[:, middle:]), total, strict=True)
            pairs = [(own, apart[:, : own.shape[1]]) for own, apart in sides]
            self._weights = _Weights(storage, total, pairs)

    def run(
        self, order: np.ndarray, threshold: float, gains: np.ndarray, control: Control
    ) -> tuple[float, float]:
        """The sum of the gaps that the rows saw, and the worst violation. See `dual_step`."""
        return self._run(self._weights, self._batches, order, threshold, gains, control)

    def run_one_by_one(self, order: np.ndarray, control: Control) -> None:
        """Without batches, for an order in which rows repeat."""
        weights, exchange = self._weights, self._batches.exchange._replace(task=WHOLE)
        if self._state.slopes.ndim == 1:
            weights = _Weights(self._matrix.storage, self._state.parameters, [])
        alone = self._batches._replace(size=1, exchange=exchange)
        self._run(weights, alone, order, np.inf, np.empty(len(order)), control)

    def _run(
        self,
        weights: _Weights,
        batches: Batches,
        order: np.ndarray,
        threshold: float,
        gains: np.ndarray,
        control: Control,
    ) -> tuple[float, float]:
        gap = violation = 0.0
        length, (storage, total, sides) = ceil(_WORK_BETWEEN_CHECKS / self._row_work), weights
        for own, apart in sides:
            apart[:] = own
        for first in range(0, len(order), length):
            some = order[first : first + length], threshold, gains[first : first + length]
            seen = self._sweep(self._traits, storage, self._state, batches, total, *some)
            gap, violation = gap + seen[0], max(violation, seen[1])
            if control.out_of_time():
                break
        for own, apart in sides:
            own[:] = apart
        return gap, violation
