"""Minimise a quadratic model of the loss plus an L1 term, for more columns than suit a Hessian.

Coordinate descent runs on the columns' own entries, in a new order for each sweep: a fixed order is
far slower when all the columns correlate a little, as counts of words do.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.problems.softmax import Softmax
from separatrix.rows.blocks import MemoryRows
from separatrix.rows.by_column import Columns, ColumnStore
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers.control import Control
from separatrix.solvers.l1_extrapolation import Move, best_mix
from separatrix.solvers.l1_quadratic import coordinate_change

_MOST_ROUNDS = 100
_REVISITS = 16
_MEMORY = 4
_ENTRIES_BETWEEN_CHECKS = 1 << 26


class _Quadratic(NamedTuple):
    """Row i's Hessian is diag(stiffness[:, i]) - stiffness[:, i] probabilities[:, i]ᵀ.

    With two classes there is one score, and the second term is absent.
    """

    stiffness: np.ndarray
    probabilities: np.ndarray
    totals: np.ndarray  # the intercepts' curvatures; infinite where they may not follow a weight
    columns: np.ndarray  # of the data. The arrays below have a row for each
    gradient: np.ndarray
    origin: np.ndarray
    l1: np.ndarray
    l2: np.ndarray


class _State(NamedTuple):
    values: np.ndarray
    shifts: np.ndarray  # of each row's scores, apart from `lifts`, times its stiffness
    common: np.ndarray  # each row's mean shift, by its probabilities
    curvatures: np.ndarray  # of each coordinate, filled in when first needed
    masses: np.ndarray  # Σ stiffness × value, likewise
    gains: np.ndarray  # twice the decrease at each coordinate's last visit
    lifts: np.ndarray  # of all rows' scores at once


@inlined
def _bend(entries: Columns, column: int, model: _Quadratic, state: _State, k: int) -> float:
    """What the shifts so far have added to a coordinate's slope."""
    values, rows, shifts = entries.values, entries.rows, state.shifts[k]
    start, stop, one = entries.starts[column], entries.stops[column], np.uint64(1)
    even = odd = 0.0
    if len(state.common):
        for at in range(start, stop):
            row = rows[at]
            even += values[at] * (shifts[row] - model.stiffness[k, row] * state.common[row])
        return even
    while start + one < stop:  # two sums, so that each addition need not wait for the last
        even += values[start] * shifts[rows[start]]
        odd += values[start + one] * shifts[rows[start + one]]
        start += one + one
    return even + odd + (values[start] * shifts[rows[start]] if start < stop else 0.0)


@inlined
def _measure(entries: Columns, place: int, model: _Quadratic, state: _State, k: int) -> None:
    mass = square = 0.0
    for position in range(
        entries.starts[model.columns[place]], entries.stops[model.columns[place]]
    ):
        row, value = entries.rows[position], entries.values[position]
        rest = 1.0 - model.probabilities[k, row] if len(state.common) else 1.0
        mass += value * model.stiffness[k, row] * rest
        square += value * value * model.stiffness[k, row] * rest
    curvature = max(square - mass * mass / model.totals[k], 1e-12 * square) + model.l2[place]
    state.masses[place, k] = mass
    state.curvatures[place, k] = curvature if curvature > 1e-100 else model.l1[place] + 1e-100


@compiled
def _sweep(entries: Columns, model: _Quadratic, state: _State, order: np.ndarray) -> float:
    """Visit the flat indices in `order`. Returns twice the decrease."""
    decrease = 0.0
    for index in order:
        place, k = divmod(index, state.values.shape[1])
        column, value, l1 = model.columns[place], state.values[place, k], model.l1[place]
        if state.curvatures[place, k] == 0.0:
            _measure(entries, place, model, state, k)
        slope = model.gradient[place, k] + model.l2[place] * (value - model.origin[place, k])
        slope += _bend(entries, column, model, state, k) + state.lifts[k] * state.masses[place, k]
        change = coordinate_change(value, slope, state.curvatures[place, k], l1)
        state.gains[place, k] = gain = state.curvatures[place, k] * change * change
        if change == 0.0:
            continue
        state.values[place, k] += change
        decrease += gain
        state.lifts[k] -= change * state.masses[place, k] / model.totals[k]
        shifts, span = state.shifts[k], range(entries.starts[column], entries.stops[column])
        for position in span:
            row = entries.rows[position]
            shifts[row] += change * entries.values[position] * model.stiffness[k, row]
        if len(state.common):
            for position in span:
                row = entries.rows[position]
                state.common[row] += change * entries.values[position] * model.probabilities[k, row]
    return decrease


def _moving_parts(state: _State) -> tuple[np.ndarray, ...]:
    return state.values, state.shifts, state.common, state.lifts


def _as_move(
    model: _Quadratic, values: np.ndarray, shifts: np.ndarray, common: np.ndarray, lifts: np.ndarray
) -> Move:
    parameters = values.copy()
    parameters[-1] += lifts
    scores = shifts / (model.stiffness + 1e-300) + lifts[:, None]
    slopes = model.stiffness * (scores - common if len(common) else scores)
    return Move(parameters.ravel(), scores.ravel(), slopes.ravel())


def _extrapolate(model: _Quadratic, state: _State, trail: deque[tuple[np.ndarray, ...]]) -> None:
    changes = [np.diff(parts, axis=0) for parts in zip(*trail, strict=True)]
    moves = [_as_move(model, *parts) for parts in zip(*changes, strict=True)]
    so_far = _as_move(model, state.values - model.origin, *_moving_parts(state)[1:])
    l1, l2 = (np.repeat(each, len(state.lifts)) for each in (model.l1, model.l2))
    stacked = Move(*map(np.array, zip(*moves, strict=True)))
    mix = best_mix(stacked, so_far, state.values.ravel(), model.gradient.ravel(), l1, l2)
    for part, change in zip(_moving_parts(state), changes, strict=True):
        part += np.tensordot(mix, change, 1)


class ColumnModel:
    """Of the smooth part of the objective, on `columns` and the intercept."""

    def __init__(self, problem: Problem, store: ColumnStore, columns: np.ndarray) -> None:
        self.problem, self.columns, self._store = problem, columns, store
        store.hold(columns)

    def step(self, here: Evaluation, accuracy: float, control: Control) -> np.ndarray:
        """Sweep until one gains less than `accuracy` of the first."""
        model, entries = self._quadratic(here), self._store.columns
        shape, common = model.origin.shape, np.zeros(model.probabilities.shape[1])
        lifts = -model.gradient[-1] / model.totals
        curvatures, masses, gains = np.zeros((3, *shape))
        shifts = np.zeros(model.stiffness.shape)
        state = _State(model.origin.copy(), shifts, common, curvatures, masses, gains, lifts)
        free = np.ones(shape, np.bool_)
        free[-1] = self.problem.fit_intercept and len(common) > 0
        lengths = entries.stops[model.columns] - entries.starts[model.columns]
        work = np.repeat(lengths + 20.0, shape[1])  # of a visit to each coordinate
        shuffler, first = np.random.default_rng(0), 0.0

        def sweep(chosen: np.ndarray, times: int = 1) -> float:
            order = shuffler.permuted(np.tile(chosen, (times, 1)), axis=1).ravel()
            pieces = 1 + times * int(work[chosen].sum()) // _ENTRIES_BETWEEN_CHECKS
            return sum(
                _sweep(entries, model, state, order[piece::pieces].copy())
                for piece in range(pieces)
                if not control.out_of_time()
            )

        trail: deque[tuple[np.ndarray, ...]] = deque(maxlen=_MEMORY + 1)
        for round in range(_MOST_ROUNDS):
            wanted = (state.values != 0) | (model.l1 == 0)[:, None]
            if round % 3 == 0:  # weights at zero mostly stay there
                wanted |= np.abs(model.gradient) > (0.7 if round else 1.0) * model.l1[:, None]
            chosen = np.flatnonzero(wanted & free)
            decrease = sweep(chosen)
            first = first or decrease
            if decrease <= accuracy * first:
                break
            # Rare columns that nearly repeat each other converge slowest, and are cheap to revisit.
            chosen = chosen[np.argsort(-state.gains.ravel()[chosen] / work[chosen])]
            spent = np.cumsum(work[chosen])
            share = 0.6 * spent[-1] / _REVISITS
            sweep(chosen[: np.searchsorted(spent, share)], _REVISITS)
            trail.append(tuple(part.copy() for part in _moving_parts(state)))
            if len(trail) > 2:
                _extrapolate(model, state, trail)
        step = state.values - model.origin
        step[-1] += state.lifts
        return step.reshape(-1, *self.problem.shape[1:])

    def _quadratic(self, here: Evaluation) -> _Quadratic:
        problem, own = self.problem, np.append(self.columns, self.problem.rows.n_columns)
        assert isinstance(problem.rows, MemoryRows)
        loss, (matrix, labels, costs, _) = problem.loss, problem.rows.block
        scores = matrix.scores(here.parameters) if here.scores is None else here.scores
        if isinstance(loss, Softmax):
            probabilities = np.ascontiguousarray(loss.probabilities(scores, labels).T)
            stiffness = probabilities * costs
        else:
            probabilities, stiffness = (
                np.zeros((0, 0)),
                loss.curvatures(scores, labels, costs)[None],
            )
        # With two classes the intercept follows each move, as if the columns were centred.
        totals = np.full(len(stiffness), np.inf)
        if problem.fit_intercept and len(stiffness) == 1:
            totals[0] = stiffness.sum() or costs.sum()
        origin, gradient = (
            array[own].reshape(len(own), -1) for array in (here.parameters, here.gradient)
        )
        l1, l2 = np.outer(problem.penalty, own < own[-1])
        return _Quadratic(stiffness, probabilities, totals, own, gradient, origin, l1, l2)
