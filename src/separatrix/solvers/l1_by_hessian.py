"""The quadratic model of a proximal Newton step, as a Hessian that is sampled and kept up."""

import numpy as np

from separatrix.rows.blocks import Rows
from separatrix.rows.hessians import Sampling, hessian
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers import costs
from separatrix.solvers.control import Control
from separatrix.solvers.l1_quadratic import minimise_quadratic
from separatrix.solvers.preconditioners import ridge_of

_DRAWS_PER_UNKNOWN = 10.0
_MOST_ROUNDS = 40


def is_cheap(rows: Rows, unknowns: int) -> bool:
    """Is an exact Hessian at every step hardly dearer than the Python around it?"""
    return costs.pass_cost(rows) < 1e5 and unknowns < 500


class HessianModel:
    """Of the smooth part of the objective, on `columns` and the intercept."""

    def __init__(self, problem: Problem, columns: np.ndarray, sampling: Sampling) -> None:
        self.problem, self.columns, self._own = problem, columns, np.append(columns, -1)
        self._shape = (len(columns) + 1, *problem.shape[1:])
        l1 = np.full(self._shape, problem.penalty.l1)
        l1[-1] = 0.0
        self._l1, self._sampling = l1.ravel(), sampling
        pass_cost = costs.step_cost(problem)
        row_cost = costs.gram_cost(problem.rows, 1e9, True, len(columns)) / 1e9
        self._draws = max(_DRAWS_PER_UNKNOWN * l1.size, pass_cost / row_cost)
        self._is_cheap = is_cheap(problem.rows, l1.size)
        self._last: Evaluation | None = None
        self._built_at = np.inf

    def _update(self, here: Evaluation, slow: bool) -> None:
        if self._last is None or slow or self._is_cheap:
            if here.objective > 0.995 * self._built_at:
                self._draws *= 1.5
            self._build(here)
        else:
            move, change = (
                here.parameters - self._last.parameters,
                here.gradient - self._last.gradient,
            )
            self._learn(move[self._own].ravel(), change[self._own].ravel())
        self._last = here

    def _build(self, here: Evaluation) -> None:
        problem, rows = self.problem, self.problem.rows
        self._built_at = here.objective
        columns = None if len(self.columns) == rows.n_columns else self.columns
        exact = self._is_cheap or self._draws > 2 * rows.n_rows * (rows.n_classes - 1) ** 2
        sampling = (
            None if exact else self._sampling._replace(draws_per_row=self._draws / rows.n_rows)
        )
        matrix = hessian(problem, here.parameters, sampling, columns, here.scores)
        if not np.isfinite(matrix.trace()):
            rows.check_values()
            matrix = hessian(problem, here.parameters, None, columns)
        damping = 1e-6 if matrix.dtype == np.float32 else 1e-15
        self._matrix = matrix = matrix.astype(np.float64, copy=False)
        ridge = np.minimum(ridge_of(problem, self._shape), 1e300).ravel()
        diagonal = matrix.diagonal() * (1.0 + damping) + ridge
        # Without curvature, a weight would leap. Let it take a step of ordinary size.
        floor = np.abs(here.gradient[self._own]).ravel() + self._l1
        np.fill_diagonal(matrix, np.where(diagonal > 1e-100, diagonal, floor + 1e-100))

    def _learn(self, move: np.ndarray, change: np.ndarray) -> None:
        """A BFGS update, which corrects a sampled or ageing Hessian where it matters."""
        predicted = self._matrix @ move
        curvature, predicted_curvature = move @ change, move @ predicted
        if 0.3 * predicted_curvature < curvature < 3.0 * predicted_curvature and curvature > 1e-250:
            pair = np.stack([change / curvature**0.5, predicted / predicted_curvature**0.5])
            self._matrix += pair.T @ (pair * [[1.0], [-1.0]])

    def step(
        self, here: Evaluation, restraints: np.ndarray, slow: bool, control: Control
    ) -> np.ndarray:
        """`slow` says that the last steps converged slowly, which calls for a new Hessian."""
        self._update(here, slow)
        matrix, l1 = self._matrix, self._l1
        diagonal = matrix.diagonal().copy()
        np.fill_diagonal(matrix, diagonal + restraints.ravel())
        origin, gradient = here.parameters[self._own].ravel(), here.gradient[self._own].ravel()
        # Far from the optimum the model is too crude to be worth solving well.
        values, far = origin.copy(), np.inf if self._is_cheap else 0.01 * here.objective
        at_once = _MOST_ROUNDS if len(values) < 600 else 1  # a compiled call ignores Ctrl-C
        for first in range(0, _MOST_ROUNDS, at_once):
            rounds = first, first + at_once - 1
            done = minimise_quadratic(matrix, l1, origin, gradient, values, far, *rounds)
            if done or control.out_of_time():
                break
        np.fill_diagonal(matrix, diagonal)
        move = (values - origin).reshape(self._shape)
        move[-1] *= self.problem.fit_intercept
        return move
