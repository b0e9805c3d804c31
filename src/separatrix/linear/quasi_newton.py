"""Minimise l2/2 ‖w‖² + Σ cost × loss, on rows in memory, for one score and a smooth loss.

The scores are kept, so the best length along a direction, and the best intercept, need no pass.
With such exact searches L-BFGS is a method of conjugate gradients that also follows the changing
curvature (Nazareth, A relationship between the BFGS and conjugate gradient algorithms, 1979).
Where the penalty rules, the Hessian is close to l2 × I, and Polak and Ribière's directions will do.
"""

from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.elementary import dot
from separatrix.compute.jit import compiled, pasted
from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.data.matrix import filled
from separatrix.linear import cost_model, line_search
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.lbfgs import History
from separatrix.linear.newton.diagonal import Diagonal, invert
from separatrix.linear.newton.preconditioners import ridge_of
from separatrix.linear.problem import Problem, inner
from separatrix.problems.losses.compiled import curvature_at, two_class_terms

_MOST_PLAIN_STEPS = 12  # still to come; past that, a preconditioner and a history pay
_STALE = 0.45  # the objective, beside that at which the preconditioner was made
_MOST_SEARCHES, _SETTLED = 4, 1e-2  # the second is a gain, beside the first search's
_MOST_IDLE_STEPS = 20
_NOISE = 1e-13


def supports(problem: Problem) -> bool:
    is_in_memory = isinstance(problem.rows, MemoryRows)
    return problem.is_smooth_with_l2 and is_in_memory and problem.n_scores == 1


def cost(profile: cost_model.Profile) -> float:
    return profile.expected("quasi-Newton", profile.pass_cost)


class _Rows(NamedTuple):
    targets: np.ndarray
    costs: np.ndarray
    scores: np.ndarray
    slopes: np.ndarray


@pasted
def _newton_step(
    traits: Any, rows: _Rows, moves: np.ndarray, slope: float, curvature: float, is_free: bool
) -> tuple[float, float, float]:
    """On the moves' length, and on the intercept if it `is_free`, from the penalty's derivatives.

    Returns the two, and the objective's slope along the step.
    """
    imbalance, coupling, level = 0.0, 0.0, 1e-300
    for row in range(len(moves)):
        own, move = curvature_at(traits, rows.slopes[row], rows.costs[row]), moves[row]
        slope, imbalance = slope + rows.slopes[row] * move, imbalance + rows.slopes[row]
        curvature, coupling, level = (
            curvature + own * move * move,
            coupling + own * move,
            level + own,
        )
    mean, drift = (coupling / level, imbalance / level) if is_free else (0.0, 0.0)
    scale = -(slope - mean * imbalance) / (curvature - mean * coupling + 1e-300)
    lift = -drift - mean * scale
    return scale, lift, scale * slope + lift * imbalance


@compiled(reorder=True)
def _descend_along(
    traits: Any,
    rows: _Rows,
    moves: np.ndarray,
    direction: np.ndarray,
    parameters: np.ndarray,
    objective: float,
    l2: float,
    fit_intercept: bool,
) -> tuple[float, float]:
    """To the best length and intercept, in place. Returns that length, and the objective there."""
    (targets, costs, scores, slopes), weights = rows, parameters[:-1]
    penalty, pull = 0.5 * l2 * dot(weights, weights), l2 * dot(weights, direction)
    bend, changes = l2 * dot(direction[:-1], direction), np.empty(len(moves))
    length = first_slope = 0.0
    for _ in range(_MOST_SEARCHES):
        scale, lift, slope = _newton_step(traits, rows, moves, pull, bend, fit_intercept)
        if not slope < _SETTLED * first_slope:
            break
        search, first_slope = line_search.begin(objective, slope), first_slope or slope
        tried = np.empty(len(moves))
        while not search.is_over:
            share = search.length
            for row in range(len(moves)):
                changes[row] = scale * moves[row] + lift
                tried[row] = scores[row] + share * changes[row]
            growth = share * scale * (pull + 0.5 * share * scale * bend)
            value = two_class_terms(traits, tried, targets, costs, slopes) + penalty + growth
            slope = dot(slopes, changes) + scale * (pull + share * scale * bend)
            search = line_search.advance(search, value, slope, line_search.EXACT, _NOISE, False)
        if not search.length:
            two_class_terms(traits, scores, targets, costs, slopes)
            break
        for row in range(len(moves)):
            scores[row] = tried[row]
        objective, penalty, pull = value, penalty + growth, pull + share * scale * bend
        length, parameters[-1] = length + share * scale, parameters[-1] + share * lift
    for index in range(len(weights)):
        weights[index] += length * direction[index]
    return length, objective


class _Descent:
    """A model, with its rows' scores and slopes. All of them change in place."""

    def __init__(self, problem: Problem, start: np.ndarray | None) -> None:
        assert isinstance(problem.rows, MemoryRows)
        self.problem, (self._matrix, self._targets, self._costs, _) = problem, problem.rows.block
        self.objective = inf
        if start is not None:
            self._go_to(start.copy(), self._matrix.scores(start))
        if not self.objective <= problem.baseline:
            start = problem.intercept_alone()
            self._go_to(start, filled(problem.rows.n_rows, start[-1]))

    def _go_to(self, parameters: np.ndarray, scores: np.ndarray) -> None:
        loss, slopes = self.problem.loss.evaluate(scores, self._targets, self._costs)
        self._rows = _Rows(self._targets, self._costs, scores, slopes)
        self.parameters = parameters
        self.objective = loss + self.problem.penalty.value(parameters[:-1])

    def gradient(self) -> np.ndarray:
        """The intercept's entry is zero, as each step leaves it."""
        gradient = self.problem.penalty.l2 * self.parameters
        self._matrix.add_combination(self._rows.slopes, gradient)
        gradient[-1] = 0.0
        return gradient

    def softness(self) -> np.ndarray:
        """The diagonal preconditioner here."""
        problem, (targets, costs, scores, _) = self.problem, self._rows
        guide = Diagonal(filled(problem.shape, 0.0), filled(problem.shape, 0.0), 1)
        self._matrix.add_moments(problem.loss.curvatures(scores, targets, costs), *guide[:2])
        invert(guide, ridge_of(problem, problem.shape), len(costs), problem.rows.class_costs)
        return guide.inverse

    def step(self, direction: np.ndarray) -> float:
        """Returns the length."""
        problem, moves = self.problem, self._matrix.scores(direction)
        state = self.parameters, self.objective, problem.penalty.l2, problem.fit_intercept
        length, self.objective = _descend_along(
            problem.loss.traits, self._rows, moves, direction, *state
        )
        return length


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    descent, l2 = _Descent(problem, start), problem.penalty.l2
    parameters, pass_cost = descent.parameters, cost_model.pass_cost(problem.rows)
    direction = earlier = np.zeros(problem.shape)
    gap, lowest, made_at, passes, idle, history = inf, inf, inf, 0, 0, None
    while idle < _MOST_IDLE_STEPS:
        gradient, objective, earlier_gap = descent.gradient(), descent.objective, gap
        gap = inner(gradient, gradient) / (2 * l2)
        if not gap < inf:  # the certificate will look for the cause
            break
        yield Iterate(parameters, objective, gap, passes * pass_cost)
        if history is None:
            kept = max(2 * l2 * gap - inner(gradient, earlier), 0.0) / (
                2 * l2 * earlier_gap + 1e-300
            )
            direction, earlier = (kept if kept < inf else 0.0) * direction - gradient / l2, gradient
        elif objective < _STALE * made_at:
            softness, made_at, passes = descent.softness(), objective, passes + 1
            history.restart(parameters, gradient, softness * gradient)
            direction = -softness * gradient
        else:
            direction = history.turn(parameters, gradient, softness * gradient)
        direction[-1] = 0.0
        length = descent.step(direction)
        helped = descent.objective < objective * (1 - _NOISE) or gap < 0.5 * lowest
        passes, idle, lowest = passes + 1, 0 if helped else idle + 1, min(gap, lowest)
        control.record(problem.unit * descent.objective, problem.unit * max(objective - gap, 0.0))
        if history is None:
            root = sqrt(min(abs(length), 1.0))  # the Hessian's condition number is about 1 / length
            rate = (
                min(gap / earlier_gap, 1.0)
                if 0 < earlier_gap < inf
                else ((1 - root) / (1 + root)) ** 2
            )
            goal = problem.gap_to_reach(control.tol, parameters, descent.objective)
            if 2 * rate * gap <= goal:  # which spares the next gradient
                yield Iterate(parameters, descent.objective, 2 * rate * gap)
            if not gap * rate**_MOST_PLAIN_STEPS <= goal:
                history = History(len(parameters), pass_cost)
    yield Iterate.candidate(parameters)
