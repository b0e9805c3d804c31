"""Minimise l2/2 ‖w‖² + Σ cost × loss by conjugate gradients, where the penalty rules.

The Hessian is then close to l2 × I, and needs no stand-in. The scores are kept, so each step finds
the best length and the best intercept together without another pass. It is for two classes in
sparse rows in memory, and gives up as soon as it looks slow.
"""

from math import sqrt
from typing import Any

import numpy as np

from separatrix.certificate.linear import Answer, certify
from separatrix.compute.jit import working_in_place
from separatrix.rows.blocks import MemoryRows
from separatrix.rows.fused import curvature_at, two_class_terms
from separatrix.rows.matrix import filled
from separatrix.rows.problem import Problem, gap_to_reach
from separatrix.solvers.control import Control

_PATIENCE = 8  # the most steps that it may still expect to need
_MOST_TRIALS = 6


def solve_conjugate(
    problem: Problem, rows: MemoryRows, control: Control, start: np.ndarray | None
) -> tuple[Answer | None, np.ndarray | None]:
    """The optimum if it was proved, and a start for another method."""
    (matrix, labels, costs, _), l2 = rows.block, problem.penalty.l2
    point = problem.intercept_alone() if start is None else start.copy()
    scores = filled(rows.n_rows, point[-1]) if start is None else matrix.scores(point)
    slopes = problem.loss.evaluate(scores, labels, costs)[1]
    direction, earlier_gradient = filled((2, len(point)), 0.0)
    gap, goal = np.inf, 0.0
    for steps in range(2 * _PATIENCE):
        if control.exhausted():
            break
        gradient = filled(len(point), 0.0)
        matrix.add_combination(slopes, gradient)
        gap = _turn(point, gradient, earlier_gradient, direction, l2, gap)
        if not 0.0 < gap < np.inf:
            break
        if gap > goal:
            per_row = scores, matrix.scores(direction), slopes, labels, costs
            objective, l2_term, length = _step(
                problem.loss.shape, per_row, point, direction, l2, problem.fit_intercept
            )
            if not (length > 0.0 and objective <= problem.baseline * (1 + 1e-12)):
                return None, start
            goal = gap_to_reach(control.tol, objective, problem.baseline, l2_term)
            control.record(problem.unit * objective, problem.unit * max(objective - gap, 0.0))
        if not steps:  # the Hessian's condition number is about 1 / length
            first_gap, rate = gap, ((1.0 - sqrt(length)) / (1.0 + sqrt(length))) ** 2
        else:
            rate = min(gap / first_gap, 1.0) ** (1 / steps)
        if gap * min(1.0, 2.0 * rate) <= goal:
            answer = certify(problem, point, control.tol)
            is_close = answer.gap <= max(goal, 1e-13 * objective)
            if is_close and answer.certificate.status == "optimal":
                return answer, point
        if not gap * rate**_PATIENCE <= goal < gap:
            break
        earlier_gradient = gradient
    return None, point


@working_in_place
def _turn(
    point: np.ndarray,
    gradient: np.ndarray,
    earlier: np.ndarray,
    direction: np.ndarray,
    l2: float,
    earlier_gap: float,
) -> float:
    """Add the penalty's gradient, and turn as Polak and Ribière do. Returns the gap at `point`."""
    squares = overlap = 0.0
    for index in range(len(point) - 1):
        gradient[index] = slope = gradient[index] + l2 * point[index]
        squares, overlap = squares + slope * slope, overlap + slope * earlier[index]
    kept = max(squares - overlap, 0.0) / (2.0 * l2 * earlier_gap)
    for index in range(len(point) - 1):
        direction[index] = kept * direction[index] - gradient[index] / l2
    return squares / (2.0 * l2)


@working_in_place
def _step(
    shape: Any,
    per_row: Any,
    point: np.ndarray,
    direction: np.ndarray,
    l2: float,
    fit_intercept: bool,
) -> tuple[float, float, float]:
    """Newton's method on the length and the intercept. Moves the point, its scores and slopes.

    Returns the objective, its L2 term, and the length, which is zero if it failed.
    """
    scores, moves, slopes, labels, costs = per_row
    across = along = 0.0
    for index in range(len(point) - 1):
        across += l2 * point[index] * direction[index]
        along += l2 * direction[index] * direction[index]
    length = loss = first_gain = 0.0
    for trial in range(_MOST_TRIALS + 1):
        pull, imbalance, curved, coupled, level = across + length * along, 0.0, along, 0.0, 1e-300
        for row in range(len(scores)):
            move, curvature = moves[row], curvature_at(shape, slopes[row], costs[row])
            pull, imbalance = pull + slopes[row] * move, imbalance + slopes[row]
            curved, coupled = curved + curvature * move * move, coupled + curvature * move
            level += curvature
        mean, drift = (coupled / level, imbalance / level) if fit_intercept else (0.0, 0.0)
        further = -(pull - mean * imbalance) / (curved - mean * coupled)
        shift = -drift - mean * further
        gain = -(pull * further + imbalance * shift)
        if trial and not gain > 1e-4 * first_gain:
            break
        if trial == _MOST_TRIALS:
            return 0.0, 0.0, 0.0
        for row in range(len(scores)):
            scores[row] += further * moves[row] + shift
        loss = two_class_terms(shape, scores, labels, costs, slopes)
        length, first_gain = length + further, first_gain if trial else gain
        point[-1] += shift
    squares = 0.0
    for index in range(len(point) - 1):
        point[index] += length * direction[index]
        squares += point[index] * point[index]
    return loss + 0.5 * l2 * squares, 0.5 * l2 * squares, length
