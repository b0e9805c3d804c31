"""The whole of `interior_point` in one compiled call, where Python would outlast its steps."""

from typing import Any

import numpy as np

from separatrix.compute.cholesky import Cholesky, attempts_at_once, factorise
from separatrix.compute.jit import compiled
from separatrix.data.passes.gram import tiled_time
from separatrix.data.passes.small_columns import fill_columns, fill_gram
from separatrix.linear.interior_point.steps import (
    DAMPING,
    MOST_STEPS,
    Columns,
    State,
    advance,
    fill_point,
    first_state,
    has_arrived,
    land,
)
from separatrix.problems.losses.hinge import hinge_of

_DEAREST_STEP = 60_000  # nanoseconds, for the products


def is_brief(n_rows: int, n_columns: int) -> bool:
    return n_rows * tiled_time(n_columns + 1, np.float64) <= _DEAREST_STEP


@compiled
def follow_path(
    hinge: Any,
    l2: float,
    fit_intercept: bool,
    storage: Any,
    signs: np.ndarray,
    goals: np.ndarray,
    costs: np.ndarray,
    intercept_alone: np.ndarray,
    tol: float,
    most_steps: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Returns parameters and slopes, a trace, and the share of the objective gained by weights.

    The first two have a row for the vertex, if that was reached, and one for the last point. The
    trace has the objective and the gap after each step.
    """
    size, trace = len(intercept_alone), np.empty((min(most_steps, MOST_STEPS), 2))
    factor, gram = Cholesky(np.empty((size, size)), np.empty(size)), np.empty((size, size))
    columns, ridge = np.empty((size, len(costs))), np.empty(size)
    fill_columns(storage, columns)
    state, gap = first_state(
        hinge, Columns(columns), storage, signs, goals, costs, l2, size, factor
    )
    for index in range(size):
        ridge[index] = l2 if index < size - 1 else (0.0 if fit_intercept else np.inf)
    parameters, slopes = np.empty((2, size)), np.empty((2, len(costs)))
    room = gram, trace, parameters, slopes
    steps, first, gain = _follow(state, gap, ridge, intercept_alone[-1], tol, room)
    return parameters[first:], slopes[first:], trace[:steps], gain


@compiled(allocates=False)
def _follow(
    state: State, gap: float, ridge: np.ndarray, intercept_alone: float, tol: float, room: Any
) -> tuple[int, int, float]:
    """Returns the steps taken, the first row of the points that it filled in, and the gain."""
    (gram, trace, parameters, slopes), costs = room, state.costs
    weights, spare, only = state.scratch[0], state.scratch[1:], np.int64(0)
    baseline = 0.0
    for row in range(len(weights)):
        shortfall = state.goals[row] - state.signs[row] * intercept_alone
        baseline += costs[row] * hinge_of(state.hinge, shortfall)[0]
    steps, objective, infeasibility, arrived = 0, state.total_cost, 1.0, False
    while arrived or steps < len(trace):
        for row in range(len(weights)):
            weights[row] = costs[row] * state.softness[row]
        fill_gram(state.rows.values, weights, spare, only, only, gram)
        if not factorise(gram, ridge, DAMPING, attempts_at_once(len(ridge)), state.factor):
            arrived = False
            break
        if arrived:
            break
        step, gap, objective = advance(state, gap)
        if not step:
            break
        trace[steps, 0], trace[steps, 1] = objective, gap
        steps, infeasibility = steps + 1, infeasibility * (1.0 - step)
        arrived = has_arrived(state, gap, objective, infeasibility, tol, baseline)
    for index in range(2):
        fill_point(state, parameters[index], slopes[index])
    if arrived:
        land(state, objective, parameters[0], slopes[0])
    return steps, 0 if arrived else 1, baseline / objective - 1.0
