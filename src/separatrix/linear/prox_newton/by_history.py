"""Steps without an L1 term, on rows in parts that have too many columns for a Hessian.

This is L-BFGS on the weights that no bound holds, projected onto the bounds (Bertsekas, Projected
Newton methods for optimization problems with simple constraints, 1982).
"""

import numpy as np

from separatrix.linear import cost_model
from separatrix.linear.hessian import column_moments
from separatrix.linear.lbfgs import History
from separatrix.linear.problem import Evaluation, Problem, inner

_LEAST_SHARE_KEPT = 0.1  # of a step's decrease, once it is cut off at the bounds


class HistoryModel:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._penalty = problem, problem.column_penalty
        # At zero, since columns whose rows are all certain would get endless steps.
        squares = column_moments(problem, np.zeros(problem.shape))[1]
        squares[:-1] += self._penalty.l2_gradient(np.ones_like(squares[:-1]))
        self._softness = np.divide(1.0, squares, out=np.zeros_like(squares), where=squares > 1e-300)
        self._history = History(squares.size, cost_model.step_cost(problem))
        self._is_new = True

    def step(self, here: Evaluation) -> np.ndarray:
        is_open = np.ones(here.gradient.shape, np.bool_)
        is_open[:-1] = self._penalty.excess_pulls(here.parameters[:-1], here.gradient[:-1]) >= 0
        gradient = here.gradient * is_open
        point = here.parameters, gradient, gradient * self._softness
        if not self._is_new:
            move = self._history.turn(*point) * is_open
            step = self._within_bounds(here, move)
            if inner(gradient, step) < _LEAST_SHARE_KEPT * min(inner(gradient, move), 0.0):
                return step
        self._history.restart(*point)
        self._is_new = False
        return self._within_bounds(here, -point[2])

    def _within_bounds(self, here: Evaluation, move: np.ndarray) -> np.ndarray:
        reached = here.parameters + move
        self._penalty.hold(reached[:-1])
        return reached - here.parameters
