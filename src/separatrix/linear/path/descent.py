"""Proximal Newton steps from one value of C to the next, in compiled code, on an ageing Hessian.

The Hessian is Xᵀ D X for the curvatures D of some earlier point. A step d to the minimum of its
model comes with the slopes r + D X d, whose pulls are exactly what the penalty can answer. So their
gap is of second order in d, where that of the loss's own slopes is of first order, and one step
from an extrapolated start mostly proves a point.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.elementary import dot
from separatrix.compute.jit import compiled, pasted
from separatrix.compute.memory import cleared
from separatrix.data.matrix import add_combination, fill_scores
from separatrix.linear.path.active_set import Factor, minimise_from_factor
from separatrix.linear.problem import gap_to_reach
from separatrix.linear.proposing import propose_slopes
from separatrix.linear.prox_newton.quadratic import bounds_of
from separatrix.problems.losses.compiled import curvature_at, two_class_terms
from separatrix.problems.penalty import weight_penalty

_CAUTION = 0.3  # of the gap that would do, since it is only estimated

ORIGIN, VALUES, MOVE, GRADIENT, L1 = range(5)  # the rows of `vectors`
SCORES, CHANGES, LAST_SCORES = range(3)  # and of `per_row`


class Data(NamedTuple):
    """The rows on the working set's columns, and what a shared pass over them needs."""

    task: int
    storage: Any
    spares: np.ndarray
    targets: np.ndarray
    costs: np.ndarray
    radius: float  # of the longest row
    factors: np.ndarray  # on each column's penalty
    box: np.ndarray  # as in `quadratic`


class Model(NamedTuple):
    matrix: np.ndarray  # Xᵀ D X, plus `l2` times each weight's factor
    curvatures: np.ndarray  # D
    total_curvature: float
    l2: float
    factor: Factor


class Points(NamedTuple):
    """A row for each C. `parameters` begins with one more, for the point before them."""

    strengths: np.ndarray  # l1 and l2
    reaches: np.ndarray  # how much of the last move to repeat, for the next point's start
    parameters: np.ndarray
    slopes: np.ndarray
    steps: np.ndarray


class Limits(NamedTuple):
    tol: float
    baseline: float
    fit_intercept: bool
    steps_a_point: int
    steps_a_call: int
    patience: int  # the steps, beyond one a point, that cost as much as a new Hessian


@pasted
def _step(traits: Any, data: Data, model: Model, stated: Any, slopes: Any, state: Any) -> float:
    """Move the origin to the model's minimum, and the slopes to its dual. Returns their gap."""
    (vectors, per_row), (l1, l2, intercept_l1, objective), costs = state, stated, data.costs
    origin, values, move = vectors[ORIGIN], vectors[VALUES], vectors[MOVE]
    gradient, scale = cleared(vectors[GRADIENT]), 0.0
    add_combination(data.task, data.storage, slopes, gradient, data.spares)
    for row in range(len(slopes)):  # as the classes part, all curvatures shrink together
        scale += curvature_at(traits, slopes[row], costs[row])
    scale /= model.total_curvature
    for index in range(len(origin) - 1):
        gradient[index] = (gradient[index] + l2 * data.factors[index] * origin[index]) / scale
        vectors[L1, index] = l1 * data.factors[index] / scale
    gradient[-1], vectors[L1, -1] = gradient[-1] / scale, intercept_l1
    if not minimise_from_factor(
        model.matrix, vectors[L1], data.box, origin, gradient, values, model.factor
    ):
        return np.nan
    for index in range(len(origin)):
        move[index], origin[index] = values[index] - origin[index], values[index]
    changes = per_row[CHANGES]
    fill_scores(data.task, data.storage, move, changes)
    for row in range(len(changes)):
        per_row[SCORES, row] += changes[row]
    gap, cut = propose_slopes(
        traits, slopes, model.curvatures, scale, changes, data.targets, costs, intercept_l1 == 0.0
    )
    # Pulls beyond l1 are either shrunk away, or paid for through the L2 term.
    excess = cut * data.radius + abs(scale * model.l2 - l2) * np.sqrt(dot(move[:-1], move))
    shrunk, paid = excess * objective / (l1 + 1e-300), 0.5 * excess * excess / (l2 + 1e-300)
    return gap + min(shrunk, paid)


@pasted
def _halve_step(state: Any) -> None:
    vectors, per_row = state
    for index in range(vectors.shape[1]):
        vectors[MOVE, index] *= 0.5
        vectors[ORIGIN, index] -= vectors[MOVE, index]
    for row in range(per_row.shape[1]):
        per_row[CHANGES, row] *= 0.5
        per_row[SCORES, row] -= per_row[CHANGES, row]


@compiled(allocates=False)
def extrapolate(state: Any, earlier: np.ndarray, reach: float) -> None:
    """From a point's answer to the next one's start, whose scores then need no pass."""
    vectors, per_row = state
    for index in range(len(earlier)):
        value = vectors[VALUES, index]
        vectors[ORIGIN, index] = start = value + reach * (value - earlier[index])
        vectors[VALUES, index] = start if start * value > 0.0 else 0.0
    for row in range(per_row.shape[1]):
        score = per_row[SCORES, row]
        per_row[SCORES, row] = score + reach * (score - per_row[LAST_SCORES, row])
        per_row[LAST_SCORES, row] = score


@compiled(reorder=True)
def descend(
    traits: Any,
    data: Data,
    model: Model,
    points: Points,
    limits: Limits,
    state: Any,
    point: int,
    misses: int,
) -> tuple[int, int]:
    """Go on from `point`, until a limit is met. Returns the next point and the misses.

    A miss is a step that left its point unsolved. They are -1 if this method has failed.
    """
    (vectors, per_row), lowest, steps = state, np.inf, 0
    origin = vectors[ORIGIN]
    while point < len(points.steps):
        if points.steps[point] >= limits.steps_a_point:
            return point, -1
        l1 = points.strengths[point, 0]
        l2 = points.strengths[point, 1]
        slopes = points.slopes[point]
        objective = two_class_terms(traits, per_row[SCORES], data.targets, data.costs, slopes)
        l2_term, is_feasible = 0.0, True
        for index in range(len(origin) - 1):
            objective += data.factors[index] * weight_penalty(origin[index], l1, l2)
            l2_term += data.factors[index] * weight_penalty(origin[index], 0.0, l2)
            lower, upper = bounds_of(data.box, index)
            is_feasible &= lower <= origin[index] <= upper
        if objective > lowest * (1 + 1e-12):
            _halve_step(state)
            points.steps[point] += 1
            misses = limits.patience + 1
            continue
        if steps and (misses > limits.patience or steps >= limits.steps_a_call):
            break
        goal = gap_to_reach(limits.tol, objective, limits.baseline, l2_term)
        stated = l1, l2, 0.0 if limits.fit_intercept else np.inf, objective
        gap = _step(traits, data, model, stated, slopes, state)
        points.steps[point] += 1
        lowest, steps = objective if is_feasible else np.inf, steps + 1
        if not gap < np.inf:
            return point, -1
        if gap > max(_CAUTION * goal, 1e-17 * objective):
            misses += 1
            continue
        for index in range(len(origin)):
            points.parameters[point + 1, index] = origin[index]
        extrapolate(state, points.parameters[point], points.reaches[point])
        point, lowest = point + 1, np.inf
    return point, misses
