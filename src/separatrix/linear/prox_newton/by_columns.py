"""Proximal Newton steps on more columns than suit a Hessian, by coordinate descent.

The sweeps keep the scores up. So while no other column wants in, step follows step without a pass
over the rows.
"""

from math import sqrt

import numpy as np

from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.linear.line_search import begin, search_line
from separatrix.linear.problem import Evaluation, Problem, inner
from separatrix.linear.prox_newton.rounds import Goal, Move, Place, SweptModel
from separatrix.problems.constraints import ColumnPenalty

_MOST_STEPS = 8
_SHARE_OF_TOL = 0.3
_STRIDE = 0.03  # the violation falls by so much, or quadratically, between passes
_LAST_STRIDE = 300.0  # within this factor of the end, it goes all the way


class ColumnModel:
    """On `columns` and the intercept. It `is_complete` if no other column pulls beyond l1."""

    def __init__(self, problem: Problem, columns: np.ndarray, is_complete: bool) -> None:
        assert isinstance(problem.rows, MemoryRows)
        self.problem, self.columns, self._is_complete = problem, columns, is_complete
        self._block, self._store = problem.rows.block, problem.rows.by_column
        self._slots = self._store.hold(columns)
        self._penalty = problem.penalty.on(columns)

    def step(self, here: Evaluation, budget: float, control: Control) -> tuple[np.ndarray, float]:
        """The move, and what its dearest step cost. None may cost much over the `budget`."""
        problem, penalty = self.problem, self._penalty
        own, (matrix, targets, costs, _) = np.append(self.columns, -1), self._block
        origin, gradient = (
            each[own].reshape(len(own), -1) for each in (here.parameters, here.gradient)
        )
        scores = matrix.scores(here.parameters) if here.scores is None else here.scores
        scores = scores.astype(np.float64, copy=False)
        if isinstance(penalty, ColumnPenalty):
            pulls = penalty.l1 + penalty.excess_pulls(origin[:-1], gradient[:-1])
        else:
            pulls = np.abs(gradient - penalty.l2 * origin)[:-1]
        place = Place(origin, scores, *problem.loss.evaluate(scores, targets, costs))
        worst = penalty.violations(origin[:-1], gradient[:-1]).max(initial=0.0)
        goal, dearest = self._goal(worst, here.objective, control.tol, budget), 0.0
        for _ in range(_MOST_STEPS if self._is_complete else 1):
            model = SweptModel(problem, penalty, self._block, self._slots, place, pulls)
            move = model.minimise(self._store, goal, control)
            dearest = max(dearest, move.cost)
            if (found := self._search(place, move, control)) is None:
                break
            place, weights = found, found.parameters[:-1]
            if problem.n_scores > 1:
                penalty.shift_classes(weights)
            if move.violation <= goal.violation or move.cost > budget or control.out_of_time():
                break
        return (place.parameters - origin).reshape(-1, *problem.shape[1:]), dearest

    def _goal(self, violation: float, objective: float, tol: float, budget: float) -> Goal:
        """From the worst `violation` so far. Far from the optimum, other columns may enter."""
        (l1, l2), gap = self.problem.penalty, _SHARE_OF_TOL * tol
        enough = max(gap * l1, sqrt(gap * objective * l2 / (len(self.columns) + 1)))
        aim = _STRIDE * violation * (min(violation / l1, 1.0) if l1 else 1.0)
        if aim > _LAST_STRIDE * enough:
            return Goal(aim, 0.0, budget)
        aim = min(enough, _STRIDE * violation)
        return Goal(aim, min(aim / l1, gap) * objective if l1 else 0.0, budget)

    def _search(self, here: Place, move: Move, control: Control) -> Place | None:
        """None if no place along the move is lower."""
        penalty, (_, targets, costs, _) = self._penalty, self._block
        direction = move.parameters[:-1].ravel()

        def judged(place: Place, side: float) -> tuple[float, float]:
            weights = place.parameters[:-1].ravel()
            slope = inner(place.slopes, move.scores) + penalty.l1_slope(weights, direction, side)
            slope += inner(penalty.l2_gradient(weights), direction)
            return place.loss + penalty.value(weights), slope

        def at(length: float) -> tuple[float, float, Place]:
            scores = here.scores + length * move.scores
            terms = self.problem.loss.evaluate(scores, targets, costs)
            there = Place(here.parameters + length * move.parameters, scores, *terms)
            penalty.hold(there.parameters[:-1], here.parameters[:-1])
            return *judged(there, -1.0), there

        return search_line(at, begin(*judged(here, 1.0)), (0.3, 1e-13, True), control)[0]
