"""The compiled descent of `small_newton`. Scores have a row a class, and vectors are flat."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.cholesky import Cholesky, attempts_at_once, factorise, solve_in_place
from separatrix.compute.dispatch import by_kind
from separatrix.compute.elementary import dot
from separatrix.compute.jit import compiled, pasted
from separatrix.data.passes.small_columns import fill_column_scores, fill_gram
from separatrix.linear.line_search import EXACT, advance, begin
from separatrix.linear.problem import gap_to_reach, wants_every_digit
from separatrix.linear.prox_newton.quadratic import minimise_quadratic
from separatrix.problems.losses.compiled import curvature_at, two_class_terms
from separatrix.problems.losses.hinge import HingeTraits
from separatrix.problems.losses.logistic import LogisticTraits
from separatrix.problems.losses.softmax import SoftmaxTraits, terms_by_class
from separatrix.problems.penalty import Penalty, l1_slope, weight_penalty

_MOST_STEPS = 40


SCORES, SLOPES, MOVES, TRIAL, SPARE = range(5)  # the planes of `per_row`
POINT, GRADIENT, STEP, RIDGE, SCRATCH, CENTRE = range(6)  # the rows of `vectors`


Room = tuple[np.ndarray, ...]  # per_row, vectors, a trace, the columns, and two matrices


class Smooth(NamedTuple):
    """A penalty whose `l1` is zero. Its type picks the kind of step."""

    l1: float
    l2: float


class Kinked(NamedTuple):
    """A penalty with an L1 term."""

    l1: float
    l2: float


def typed(penalty: Penalty) -> Smooth | Kinked:
    return Kinked(*penalty) if penalty.l1 else Smooth(*penalty)


def _two_class_loss(traits: Any, targets: Any, row_costs: Any, per_row: Any) -> float:
    return two_class_terms(traits, per_row[TRIAL, 0], targets, row_costs, per_row[SLOPES, 0])


def _softmax_loss(traits: Any, targets: Any, row_costs: Any, per_row: Any) -> float:
    return terms_by_class(per_row[TRIAL], targets, row_costs, per_row[SLOPES], per_row[SPARE])


# The loss at the trial scores. It writes their slopes.
_loss = by_kind(
    {LogisticTraits: _two_class_loss, HingeTraits: _two_class_loss, SoftmaxTraits: _softmax_loss}
)


@pasted
def _fill_hessian(
    traits: Any, columns: Any, targets: Any, row_costs: Any, per_row: Any, hessian: np.ndarray
) -> None:
    """Its upper triangle."""
    n_scores, slopes = len(hessian) // len(columns), per_row[SLOPES]
    weights = per_row[MOVES, 0]
    for k in range(n_scores):
        for other in range(k, n_scores):
            for row in range(len(targets)):
                cost, slope = row_costs[row], slopes[k, row]
                joint = (slope / cost + (targets[row] == k)) * (
                    slopes[other, row] + cost * (targets[row] == other)
                )  # cost × p_k × p_other
                weights[row] = curvature_at(traits, slope, cost) if k == other else -joint
            fill_gram(columns, weights, per_row[SPARE], k, other, hessian)


def _newton_step(penalty: Any, n_scores: int, vectors: Any, matrices: Any) -> bool:
    hessian, step, factor = matrices[0], vectors[STEP], Cholesky(matrices[1], vectors[SCRATCH])
    # Softmax ignores what all classes share. No step goes that way, so any curvature will do there.
    for first in range(0, len(step) if n_scores > 1 else 0, n_scores):
        least = np.inf
        for place in range(first, first + n_scores):
            least = min(least, hessian[place, place])
        for row in range(first, first + n_scores):
            for column in range(row, first + n_scores):
                hessian[row, column] += least
    for place in range(len(step)):
        step[place] = -vectors[GRADIENT, place]
    if not factorise(hessian, vectors[RIDGE], 1e-13, attempts_at_once(len(step)), factor):
        return False
    solve_in_place(factor, step)
    return True


def _proximal_step(penalty: Any, n_scores: int, vectors: Any, matrices: Any) -> bool:
    hessian, point, step, l1 = matrices[0], vectors[POINT], vectors[STEP], vectors[SCRATCH]
    for row in range(len(step)):
        step[row], l1[row] = point[row], penalty.l1 if row < len(step) - n_scores else 0.0
        diagonal = hessian[row, row] * (1 + 1e-12) + min(vectors[RIDGE, row], 1e300)
        hessian[row, row] = diagonal if diagonal > 1e-100 else penalty.l1
        for column in range(row):
            hessian[row, column] = hessian[column, row]
    minimise_quadratic(hessian, l1, l1[:0], point, vectors[GRADIENT], step, np.inf, 0.0, 0, 9)
    for row in range(len(step)):
        step[row] = step[row] - point[row] if vectors[RIDGE, row] < np.inf else 0.0
    return True


# Write the step to the minimum of the quadratic model. False if there is none.
_fill_step = by_kind({Smooth: _newton_step, Kinked: _proximal_step})


@pasted
def _penalty_along(penalty: Any, vectors: Any, n_weights: int, length: float) -> Any:
    """The penalty at `length` along the step, and its derivative just before there."""
    value, slope, moved, step = 0.0, 0.0, vectors[SCRATCH, :n_weights], vectors[STEP]
    for index in range(n_weights):
        moved[index] = weight = vectors[POINT, index] + length * step[index]
        value += weight_penalty(weight, penalty.l1, penalty.l2)
        slope += penalty.l2 * weight * step[index]
    return value, slope + penalty.l1 * l1_slope(moved, step, -1.0)


@pasted
def _search_line(
    traits: Any, penalty: Any, data: Any, vectors: Any, objective: float, decrease: float
) -> Any:
    """The length at which the slope has all but vanished, or 0, and the objective there."""
    columns, targets, row_costs, per_row = data
    n_scores, moves = vectors.shape[1] // len(columns), per_row[MOVES]
    search, value = begin(objective, -decrease), objective
    while not search.is_over:
        for k in range(n_scores):
            for row in range(len(targets)):
                per_row[TRIAL, k, row] = per_row[SCORES, k, row] + search.length * moves[k, row]
        value, slope = _penalty_along(penalty, vectors, vectors.shape[1] - n_scores, search.length)
        value += _loss(traits, targets, row_costs, per_row)
        for k in range(n_scores):
            slope += dot(per_row[SLOPES, k], moves[k])
        if objective == np.inf:  # the step to the starting point
            return 1.0, value
        search = advance(search, value, slope, EXACT, 1e-13, penalty.l1 > 0)
    return search.length, value if search.length else objective


@pasted
def _move(data: Any, vectors: Any, n_scores: int, length: float) -> Any:
    """Go to the last trial. Returns ‖w‖², and the squared gradients of w and of the intercept."""
    columns, targets, _, per_row = data
    point, gradient, ridge = vectors[POINT], vectors[GRADIENT], vectors[RIDGE]
    squares = of_weights = of_intercept = 0.0
    for k in range(n_scores):
        for row in range(len(targets)):
            per_row[SCORES, k, row] = per_row[TRIAL, k, row]
    for place in range(len(point)):
        point[place] += length * vectors[STEP, place]
        pull = dot(columns[place // n_scores], per_row[SLOPES, place % n_scores])
        gradient[place] = slope = (
            pull + ridge[place] * point[place] if ridge[place] < np.inf else 0.0
        )
        if place < len(point) - n_scores:
            squares, of_weights = squares + point[place] * point[place], of_weights + slope * slope
        else:
            of_intercept += slope * slope
    return squares, of_weights, of_intercept


def room_for_descent(n_rows: int, width: int, n_scores: int, most_steps: int) -> Room:
    size = width * n_scores
    per_row, vectors = np.zeros((5, max(n_scores, 2), n_rows)), np.zeros((6, size))
    trace = np.empty((min(most_steps, _MOST_STEPS), 2))
    return per_row, vectors, trace, np.empty((width, n_rows)), np.empty((2, size, size))


@compiled(reorder=True, allocates=False)
def descend_small(
    traits: Any,
    penalty: Any,
    fit_intercept: bool,
    targets: np.ndarray,
    row_costs: np.ndarray,
    room: Room,
    baseline: float,
    tol: float,
) -> int:
    """The room holds the columns, and a first step that goes from zero to the starting point.

    Returns the steps after that. The trace gets the objective and the estimated gap after each.
    An infinite `baseline` says that it is the objective at the starting point.
    """
    per_row, vectors, trace, columns, matrices = room
    size, n_rows, n_scores = vectors.shape[1], len(targets), vectors.shape[1] // len(columns)
    data = columns, targets, row_costs, per_row
    point, step = vectors[POINT], vectors[STEP]
    for place in range(size):
        is_weight = place < size - n_scores
        vectors[RIDGE, place] = penalty.l2 if is_weight else (0.0 if fit_intercept else np.inf)
    if wants_every_digit(columns.size - n_rows, tol):
        tol = 0.0
    tol *= 0.1 if penalty.l1 else 1.0
    objective = decrease = np.inf
    for steps in range(len(trace) + 1):
        for k in range(n_scores):
            fill_column_scores(columns, step, k, per_row[MOVES, k])
        length, objective = _search_line(traits, penalty, data, vectors, objective, decrease)
        if not length:
            return max(steps - 1, 0)
        baseline = objective if baseline == np.inf else baseline
        squares, of_weights, of_intercept = _move(data, vectors, n_scores, length)
        # With an L1 term, go by the last step: near the optimum, it leaves far less than it gains.
        gap = (
            decrease
            if penalty.l1
            else of_weights / (2 * penalty.l2) + 10 * of_intercept / objective
        )
        if steps:
            trace[steps - 1, 0], trace[steps - 1, 1] = objective, gap
        goal = gap_to_reach(tol, objective, baseline, 0.5 * penalty.l2 * squares)
        if gap <= 0.5 * goal or decrease <= 1e-12 * min(objective, 1e3 * (baseline - objective)):
            break
        _fill_hessian(traits, columns, targets, row_costs, per_row, matrices[0])
        if matrices[0, -1, -1] == 0.0:  # no row has curvature: the line search finds the length
            matrices[0, -1, -1] = baseline
        if steps == len(trace) or not _fill_step(penalty, n_scores, vectors, matrices):
            break
        decrease = -dot(vectors[GRADIENT], step)
        for place in range(len(point) - n_scores):
            decrease -= penalty.l1 * (abs(point[place] + step[place]) - abs(point[place]))
        if not decrease > 1e-28 * objective:
            break
    return steps
