"""Minimise a quadratic plus an L1 term, given the quadratic's matrix.

Coordinate descent finds which weights are zero, and a linear solve on the others does the rest, so
correlated columns cost little.
"""

import numpy as np

from separatrix.compute.jit import compiled, inlined, vectorised
from separatrix.rows.blocks import Rows
from separatrix.rows.hessians import Sampling, hessian
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers import costs
from separatrix.solvers.cholesky import Cholesky
from separatrix.solvers.control import Control
from separatrix.solvers.preconditioners import ridge_of

_DRAWS_PER_UNKNOWN = 15.0
_MOST_ROUNDS = 40
_MOST_REMOVAL_WORK = 1 << 29  # keeps one compiled call well under a second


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
) -> None:
    for _ in range(sweeps):
        for index in range(len(values)):
            change = coordinate_change(
                values[index], slopes[index], matrix[index, index], l1[index]
            )
            if change != 0.0:
                values[index] += change
                for other in range(len(values)):
                    slopes[other] += change * matrix[index, other]


@vectorised
def _substitute(upper: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Solve Uᵀ U x = vector in place, on the leading `size` rows."""
    for row in range(size):
        vector[row] = known = vector[row] / upper[row, row]
        for column in range(np.uint64(row + 1), np.uint64(size)):
            vector[column] -= known * upper[row, column]
    for row in range(size - 1, -1, -1):
        rest = 0.0
        for column in range(np.uint64(row + 1), np.uint64(size)):
            rest += upper[row, column] * vector[column]
        vector[row] = (vector[row] - rest) / upper[row, row]


@vectorised
def _remove_unknown(upper: np.ndarray, size: int, gone: int) -> None:
    """Delete a column of a Cholesky factor, and rotate it back into a triangle."""
    for row in range(size):
        for column in range(np.uint64(max(gone, row - 1)), np.uint64(size - 1)):
            upper[row, column] = upper[row, column + np.uint64(1)]
    for row in range(gone, size - 1):
        length = np.sqrt(upper[row, row] ** 2 + upper[row + 1, row] ** 2)
        cosine, sine = upper[row, row] / length, upper[row + 1, row] / length
        for column in range(np.uint64(row), np.uint64(size - 1)):
            above, below = upper[row, column], upper[row + 1, column]
            upper[row, column] = cosine * above + sine * below
            upper[row + 1, column] = cosine * below - sine * above


@compiled
def _descend_on_support(
    upper: np.ndarray,
    scales: np.ndarray,
    support: np.ndarray,
    pulls: np.ndarray,
    l1: np.ndarray,
    values: np.ndarray,
    move: np.ndarray,
) -> None:
    """Go toward the minimum with these signs. A value that reaches zero leaves the support."""
    size = len(support)
    for _ in range(1 + min(size, _MOST_REMOVAL_WORK // (size * size))):
        for place in range(size):
            move[place] = pulls[place] * scales[support[place]]
        _substitute(upper, size, move)
        step, gone = 1.0, -1
        for place in range(size):
            index = support[place]
            move[place] *= scales[index]
            if l1[index] > 0.0 and values[index] * (values[index] + step * move[place]) < 0.0:
                step, gone = -values[index] / move[place], place
        for place in range(size):
            values[support[place]] += step * move[place]
            pulls[place] *= 1.0 - step
        if gone < 0:
            return
        values[support[gone]] = 0.0
        _remove_unknown(upper, size, gone)
        size -= 1
        for place in range(gone, size):
            support[place], pulls[place] = support[place + 1], pulls[place + 1]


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
        pass_cost = costs.pass_cost(problem.rows)
        row_cost = costs.gram_cost(problem.rows, 1e9, True, len(columns)) / 1e9
        self._draws = max(_DRAWS_PER_UNKNOWN * l1.size, (pass_cost + 1e5) / row_cost)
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
        values, slopes, gained = origin.copy(), gradient.copy(), 0.0
        # Far from the optimum the model is too crude to be worth solving well.
        far = np.inf if self._is_cheap else 0.01 * here.objective
        for round in range(_MOST_ROUNDS):
            _sweep(matrix, l1, values, slopes, 1 if round else 3 + len(values) // 25)
            self._solve_on_support(values, slopes)
            move = values - origin
            slopes = gradient + matrix @ move
            earlier = gained
            gained = l1 @ (np.abs(origin) - np.abs(values)) - 0.5 * move @ (gradient + slopes)
            optimal = (np.abs(slopes) <= l1)[values == 0].all()
            if (
                optimal
                or gained - earlier <= 1e-3 * gained
                or gained > far
                or control.out_of_time()
            ):
                break
        np.fill_diagonal(matrix, diagonal)
        move = move.reshape(self._shape)
        move[-1] *= self.problem.fit_intercept
        return move

    def _solve_on_support(self, values: np.ndarray, slopes: np.ndarray) -> None:
        # The largest first, as they are the least likely to leave, and leaving costs less later.
        support = ((values != 0) | (self._l1 == 0)).nonzero()[0]
        sizes = np.abs(values[support]) * np.sqrt(self._matrix.diagonal()[support])
        support = support[np.argsort(-sizes, kind="stable")]
        try:
            factor = Cholesky(
                self._matrix.take(support, 0).take(support, 1), np.zeros(len(support)), 1e-15
            )
        except FloatingPointError:
            return
        scales, pulls = np.zeros(len(values)), -(slopes + self._l1 * np.sign(values))[support]
        scales[support] = factor.scales
        _descend_on_support(
            factor.lower.T, scales, support, pulls, self._l1, values, np.empty(len(support))
        )
