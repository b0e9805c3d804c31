"""Newton's method, or its proximal form, in one compiled call, for smooth losses on few entries.

On such problems an exact Hessian takes less time than the Python around one step of the other
solvers. This one may give up, and then they go on from where it ended.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.certificate.linear import Answer, certify
from separatrix.compute.dispatch import by_kind
from separatrix.compute.jit import summing, vectorised
from separatrix.problems.hinge import HingeShape
from separatrix.problems.logistic import LogisticShape
from separatrix.problems.penalty import l1_slope
from separatrix.problems.softmax import SoftmaxShape, terms_by_class
from separatrix.rows.blocks import MemoryRows, Rows
from separatrix.rows.fused import two_class_terms
from separatrix.rows.problem import Problem, add_flows, gap_to_reach
from separatrix.solvers import costs
from separatrix.solvers.cholesky import Cholesky, factorise, solve_in_place
from separatrix.solvers.control import Control
from separatrix.solvers.history import dot
from separatrix.solvers.l1_quadratic import minimise_quadratic

_DEAREST_STEP = 130_000  # nanoseconds
_EVERY_DIGIT = 4000  # entries, up to which it costs next to nothing
_MOST_STEPS = 40
_MOST_TRIALS = 20

SCORES, SLOPES, MOVES, TRIAL, SPARE = range(5)  # the planes of `per_row`
POINT, GRADIENT, STEP, RIDGE, SCALES = range(5)  # the rows of `vectors`


def wants_every_digit(rows: Rows, tol: float) -> bool:
    return rows.entries <= _EVERY_DIGIT and tol <= 1e-6


def is_small(problem: Problem) -> bool:
    rows = problem.rows
    return isinstance(rows, MemoryRows) and costs.small_step_cost(rows) <= _DEAREST_STEP


class _Smooth(NamedTuple):
    l1: float
    l2: float


class _Kinked(NamedTuple):
    l1: float
    l2: float


def solve_small(problem: Problem, start: np.ndarray | None, control: Control) -> Answer:
    """The certified optimum, or else a point from which another solver can go on."""
    rows, (l1, l2) = problem.rows, problem.penalty
    assert isinstance(rows, MemoryRows)
    matrix, labels, row_costs, _ = rows.block
    n_scores, columns = costs.outputs(rows), matrix.to_columns()
    size, most = n_scores * len(columns), min(_MOST_STEPS, control.max_iter - control.iterations)
    per_row, vectors = np.zeros((5, max(n_scores, 2), rows.n_rows)), np.zeros((5, size))
    vectors[POINT] = (problem.intercept_alone() if start is None else start).ravel()
    vectors[RIDGE, :-n_scores] = l2
    vectors[RIDGE, -n_scores:] = 0.0 if problem.fit_intercept else np.inf
    penalty, trace = (_Kinked if l1 else _Smooth)(l1, l2), np.empty((max(int(most), 0), 2))
    data = columns, labels, row_costs, per_row, vectors, np.empty((2, size, size))
    shape = problem.loss.shape  # type: ignore[attr-defined]
    tol = 0.0 if wants_every_digit(rows, control.tol) else control.tol * (0.1 if l1 else 1.0)
    steps = _descend(shape, penalty, *data, tol, problem.baseline, trace)
    for objective, gap in problem.unit * trace[:steps] if control.listener else ():
        control.record(objective, max(objective - gap, 0.0))
    control.iterations += 0 if control.listener else steps
    slopes, flows = per_row[SLOPES], np.zeros((rows.n_classes, rows.n_classes))
    add_flows(slopes[0] if n_scores == 1 else slopes.T.copy(), labels, flows)
    return certify(problem, vectors[POINT].reshape(problem.shape), control.tol, flows=flows)


def _two_class_loss(shape: Any, labels: Any, row_costs: Any, per_row: Any) -> float:
    return two_class_terms(shape, per_row[TRIAL, 0], labels, row_costs, per_row[SLOPES, 0])


def _softmax_loss(shape: Any, labels: Any, row_costs: Any, per_row: Any) -> float:
    return terms_by_class(per_row[TRIAL], labels, row_costs, per_row[SLOPES], per_row[SPARE])


# The loss at the trial scores. It writes their slopes.
_loss = by_kind(
    {LogisticShape: _two_class_loss, HingeShape: _two_class_loss, SoftmaxShape: _softmax_loss}
)


def _log_curvature(shape: Any, slope: float, other: float, cost: float, same: bool) -> float:
    return abs(slope) * (1.0 - abs(slope) / cost) if same else -other


def _hinge_curvature(shape: Any, slope: float, other: float, cost: float, same: bool) -> float:
    return cost / shape.width if 0.0 < abs(slope) < shape.cap * cost else 0.0


_curvature = by_kind(
    {LogisticShape: _log_curvature, SoftmaxShape: _log_curvature, HingeShape: _hinge_curvature}
)


@summing
def _fill_hessian(
    shape: Any, columns: Any, labels: Any, row_costs: Any, per_row: Any, hessian: np.ndarray
) -> None:
    """Its upper triangle. The curvatures are read off the slopes, which saves the exponentials."""
    n_scores, slopes = len(hessian) // len(columns), per_row[SLOPES]
    weights, weighted = per_row[SPARE, 0], per_row[SPARE, 1]
    for k in range(n_scores):
        for other in range(k, n_scores):
            for row in range(len(labels)):
                cost, slope = row_costs[row], slopes[k, row]
                joint = (slope / cost + (labels[row] == k)) * (
                    slopes[other, row] + cost * (labels[row] == other)
                )  # cost × p_k × p_other
                weights[row] = _curvature(shape, slope, joint, cost, k == other)
            for first in range(len(columns)):
                for row in range(len(labels)):
                    weighted[row] = weights[row] * columns[first, row]
                for second in range(first, len(columns)):
                    top, left = first * n_scores, second * n_scores
                    entry = dot(weighted, columns[second])
                    hessian[top + k, left + other] = hessian[top + other, left + k] = entry


def _newton_step(penalty: Any, n_scores: int, vectors: Any, matrices: Any) -> bool:
    hessian, step, factor = matrices[0], vectors[STEP], Cholesky(matrices[1], vectors[SCALES])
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
    if not factorise(hessian, vectors[RIDGE], 1e-13, factor):
        return False
    solve_in_place(factor, step)
    return True


def _proximal_step(penalty: Any, n_scores: int, vectors: Any, matrices: Any) -> bool:
    hessian, point, step, l1 = matrices[0], vectors[POINT], vectors[STEP], vectors[SCALES]
    for row in range(len(step)):
        step[row], l1[row] = point[row], penalty.l1 if row < len(step) - n_scores else 0.0
        diagonal = hessian[row, row] * (1 + 1e-12) + min(vectors[RIDGE, row], 1e300)
        hessian[row, row] = diagonal if diagonal > 1e-100 else penalty.l1
        for column in range(row):
            hessian[row, column] = hessian[column, row]
    minimise_quadratic(hessian, l1, point, vectors[GRADIENT], step, np.inf, 0, 9)
    for row in range(len(step)):
        step[row] = step[row] - point[row] if vectors[RIDGE, row] < np.inf else 0.0
    return True


# Write the step to the minimum of the quadratic model. False if there is none.
_fill_step = by_kind({_Smooth: _newton_step, _Kinked: _proximal_step})


@summing
def _penalty_along(penalty: Any, weights: Any, moves: Any, length: float, moved: Any) -> tuple:
    """The penalty at `length` along the line, and its derivative just before there."""
    value = slope = 0.0
    for index in range(len(weights)):
        moved[index] = weight = weights[index] + length * moves[index]
        value += abs(weight) * (penalty.l1 + 0.5 * penalty.l2 * abs(weight))
        slope += penalty.l2 * weight * moves[index]
    return value, slope + penalty.l1 * l1_slope(moved[: len(weights)], moves, -1.0)


@vectorised
def _descend(
    shape: Any,
    penalty: Any,
    columns: np.ndarray,
    labels: np.ndarray,
    row_costs: np.ndarray,
    per_row: np.ndarray,
    vectors: np.ndarray,
    matrices: np.ndarray,
    tol: float,
    baseline: float,
    trace: np.ndarray,
) -> int:
    """Returns the steps taken. `trace` gets the objective and the estimated gap after each."""
    point, gradient, step, ridge = vectors[POINT], vectors[GRADIENT], vectors[STEP], vectors[RIDGE]
    scores, slopes, moves, trial = per_row[SCORES], per_row[SLOPES], per_row[MOVES], per_row[TRIAL]
    n_rows, n_scores = len(labels), len(point) // len(columns)
    n_weights = len(point) - n_scores
    for place in range(len(point)):  # the first step goes from zero to the starting point
        step[place], point[place] = point[place], 0.0
    objective, decrease = np.inf, np.inf
    for steps in range(len(trace) + 1):
        for k in range(n_scores):
            for row in range(n_rows):
                moves[k, row] = 0.0
            for column in range(len(columns)):
                weight = step[column * n_scores + k]
                for row in range(n_rows):
                    moves[k, row] += weight * columns[column, row]

        length, short, short_slope, long, long_slope = 1.0, 0.0, -decrease, np.inf, np.inf
        for attempt in range(_MOST_TRIALS + 1):
            if attempt == _MOST_TRIALS:
                return max(steps - 1, 0)
            for k in range(n_scores):
                for row in range(n_rows):
                    trial[k, row] = scores[k, row] + length * moves[k, row]
            value, slope = _penalty_along(penalty, point[:n_weights], step, length, vectors[SCALES])
            value += _loss(shape, labels, row_costs, per_row)
            for k in range(n_scores):
                slope += dot(slopes[k], moves[k])
            is_lower = value <= objective * (1 + 1e-13)
            # With an L1 term, the full step is the one that lands weights exactly on zero.
            may_end = attempt > 8 or (penalty.l1 > 0 and slope < 0) or decrease < 1e-12 * value
            if is_lower and (abs(slope) <= 0.1 * decrease or may_end):
                break
            if is_lower and slope < 0:
                reach = (length - short) * -slope / max(slope - short_slope, -0.1 * slope)
                short, short_slope, length = length, slope, length + 1.3 * reach
            else:
                long, long_slope = length, slope if slope > 0 else np.inf
            if long < np.inf:  # the secant creeps along a wall, so keep it away from both ends
                share = short_slope / (short_slope - long_slope)
                length = short + (long - short) * min(max(share, 0.1), 0.9)

        objective, gap, squares = value, 0.0, 0.0
        for k in range(n_scores):
            for row in range(n_rows):
                scores[k, row] = trial[k, row]
        for place in range(len(point)):
            point[place] += length * step[place]
            pull = dot(columns[place // n_scores], slopes[place % n_scores])
            gradient[place] = pull + ridge[place] * point[place] if ridge[place] < np.inf else 0.0
            if place < n_weights:
                gap += gradient[place] ** 2 / (2 * penalty.l2)
                squares += point[place] ** 2
            else:
                gap += 10 * gradient[place] ** 2 / objective
        goal = gap_to_reach(tol, objective, baseline, 0.5 * penalty.l2 * squares)
        if penalty.l1:  # near the optimum, a step leaves about the square of its own error
            gap = decrease
        if steps:
            trace[steps - 1, 0], trace[steps - 1, 1] = objective, gap
        if gap <= 0.5 * goal or decrease <= 1e-12 * min(objective, 1e3 * (baseline - objective)):
            break
        _fill_hessian(shape, columns, labels, row_costs, per_row, matrices[0])
        if matrices[0, -1, -1] == 0.0:  # no row has curvature: the line search finds the length
            matrices[0, -1, -1] = baseline
        if steps == len(trace) or not _fill_step(penalty, n_scores, vectors, matrices):
            break
        decrease = -dot(gradient, step)
        for place in range(n_weights):
            decrease -= penalty.l1 * (abs(point[place] + step[place]) - abs(point[place]))
        if not decrease > 1e-28 * objective:
            break
    return steps
