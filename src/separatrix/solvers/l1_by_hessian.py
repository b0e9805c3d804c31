"""Minimise a quadratic plus an L1 term, given the quadratic's matrix.

Coordinate descent finds which weights are zero, and a linear solve on the others does the rest, so
correlated columns cost little.
"""

import numpy as np

from separatrix.compute.jit import inlined, vectorised
from separatrix.rows.hessians import Sampling, hessian
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers import costs
from separatrix.solvers.cholesky import Cholesky
from separatrix.solvers.control import Control
from separatrix.solvers.preconditioners import leverage_weights, ridge_of

_DRAWS_PER_UNKNOWN = 15.0


@inlined
def coordinate_change(value: float, slope: float, curvature: float, l1: float) -> float:
    """The change that minimises slope × change + curvature/2 × change² + l1 |value + change|."""
    if slope + l1 < curvature * value:
        return -(slope + l1) / curvature
    if slope - l1 > curvature * value:
        return -(slope - l1) / curvature
    return -value


@vectorised
def _sweep(
    matrix: np.ndarray, l1: np.ndarray, values: np.ndarray, slopes: np.ndarray, sweeps: int
) -> float:
    """Returns twice the decrease in the last sweep."""
    decrease = 0.0
    for _ in range(sweeps):
        decrease = 0.0
        for index in range(len(values)):
            curvature = matrix[index, index]
            change = coordinate_change(values[index], slopes[index], curvature, l1[index])
            if change != 0.0:
                values[index] += change
                decrease += curvature * change * change
                for other in range(len(values)):
                    slopes[other] += change * matrix[index, other]
    return decrease


@vectorised
def _follow(
    matrix: np.ndarray, l1: np.ndarray, values: np.ndarray, slopes: np.ndarray, move: np.ndarray
) -> int:
    """Go along `move` while that helps. A value that reaches zero stays; returns how many did."""
    bend, stopped = np.zeros(len(values)), 0
    for index in range(len(values)):
        if move[index] != 0.0:
            for other in range(len(values)):
                bend[other] += move[index] * matrix[index, other]
    while True:
        descent, curvature, reach, first = 0.0, 0.0, np.inf, -1
        for index in range(len(values)):
            descent -= move[index] * (slopes[index] + l1[index] * np.sign(values[index]))
            curvature += move[index] * bend[index]
            shrinks = l1[index] > 0.0 and move[index] * values[index] < 0.0
            if shrinks and -values[index] / move[index] < reach:
                reach, first = -values[index] / move[index], index
        step = min(descent / curvature if curvature > 0.0 else 1.0, reach, 2.0)
        if not descent > 0.0:
            return stopped
        for index in range(len(values)):
            values[index] += step * move[index]
            slopes[index] += step * bend[index]
        if step < reach:
            return stopped
        for other in range(len(values)):
            bend[other] -= move[first] * matrix[first, other]
        values[first] = move[first] = 0.0
        stopped += 1


class HessianModel:
    """Of the smooth part of the objective, on `columns` and the intercept."""

    def __init__(self, problem: Problem, here: Evaluation, columns: np.ndarray) -> None:
        self.problem, self.columns = problem, columns
        self._shape = (len(columns) + 1, *problem.shape[1:])
        l1 = np.full(self._shape, problem.penalty.l1)
        l1[-1] = 0.0
        self._l1 = l1.ravel()
        row_cost = costs.gram_cost(problem.rows, 1e9, True, len(columns)) / 1e9
        self._draws = max(
            _DRAWS_PER_UNKNOWN * l1.size, (costs.pass_cost(problem.rows) + 1e5) / row_cost
        )
        self._column_weights: np.ndarray | None = None
        self._build(here)

    def refresh(self, here: Evaluation, slow: bool) -> None:
        if slow:
            if here.objective > 0.98 * self._built_at:
                self._draws *= 2.0
            self._build(here)

    def _build(self, here: Evaluation) -> None:
        problem, rows = self.problem, self.problem.rows
        self._built_at = here.objective
        columns = None if len(self.columns) == rows.n_columns else self.columns
        small = costs.pass_cost(rows) < 1e5
        exact = small or self._draws > 2 * rows.n_rows * (rows.n_classes - 1) ** 2
        sampling = None if exact else Sampling(self._draws / rows.n_rows, self._column_weights)
        matrix = hessian(problem, here.parameters, sampling, columns)
        if not np.isfinite(matrix.trace()):
            rows.check_values()
            matrix = hessian(problem, here.parameters, None, columns)
        damping = 1e-6 if matrix.dtype == np.float32 else 1e-13
        self._matrix = matrix = matrix.astype(np.float64, copy=False)
        ridge = np.minimum(ridge_of(problem, self._shape), 1e300).ravel()
        diagonal = matrix.diagonal() * (1.0 + damping) + ridge
        if sampling is not None:
            self._column_weights = leverage_weights(diagonal.reshape(self._shape))
            if sampling.column_weights is None and (diagonal <= problem.penalty.l2).any():
                return self._build(here)  # the sample missed a rare column, and now it won't
        # Without curvature, a weight would leap. Let it take a step of ordinary size.
        floor = np.abs(here.gradient[np.append(self.columns, -1)]).ravel() + self._l1
        np.fill_diagonal(matrix, np.where(diagonal > 1e-100, diagonal, floor + 1e-100))
        return None

    def learn(self, move: np.ndarray, change: np.ndarray) -> None:
        """A BFGS update, which corrects a sampled or ageing Hessian where it matters."""
        move, change = move.ravel(), change.ravel()
        predicted = self._matrix @ move
        curvature, predicted_curvature = move @ change, move @ predicted
        if 0.3 * predicted_curvature < curvature < 3.0 * predicted_curvature and curvature > 1e-250:
            pair = np.stack([change / curvature**0.5, predicted / predicted_curvature**0.5])
            self._matrix += pair.T @ (pair * [[1.0], [-1.0]])

    def step(self, parameters: np.ndarray, gradient: np.ndarray, control: Control) -> np.ndarray:
        matrix, l1 = self._matrix, self._l1
        values, slopes = parameters.ravel().copy(), gradient.ravel().copy()
        first = _sweep(matrix, l1, values, slopes, 1)
        sweeps = 5 + len(values) // 50
        for _ in range(30):
            _sweep(matrix, l1, values, slopes, sweeps)
            for _ in range(3):
                if not self._solve_on_support(values, slopes):
                    break
            if _sweep(matrix, l1, values, slopes, 1) <= 1e-6 * first or control.out_of_time():
                break
        return (values - parameters.ravel()).reshape(self._shape)

    def _solve_on_support(self, values: np.ndarray, slopes: np.ndarray) -> int:
        support = ((values != 0) | (self._l1 == 0)).nonzero()[0]
        matrix = self._matrix.take(support, axis=0).take(support, axis=1)
        move = np.zeros(len(values))
        try:
            factor = Cholesky(matrix, np.zeros(len(support)), damping=0.0 + 1e-14)
        except FloatingPointError:
            return 0
        move[support] = factor.solve(-(slopes + self._l1 * np.sign(values))[support])
        return _follow(self._matrix, self._l1, values, slopes, move)
