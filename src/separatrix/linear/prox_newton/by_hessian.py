"""The quadratic model of a proximal Newton step, as a Hessian that is sampled and kept up."""

from math import prod

import numpy as np

from separatrix.compute.elementary import dot
from separatrix.compute.jit import compiled
from separatrix.control import Control
from separatrix.data.blocks import Rows
from separatrix.linear import cost_model
from separatrix.linear.hessian import Sampling, hessian
from separatrix.linear.newton.preconditioners import ridge_of
from separatrix.linear.problem import Evaluation, Problem
from separatrix.linear.prox_newton.quadratic import minimise_quadratic
from separatrix.problems.constraints import excess_pulls
from separatrix.problems.penalty import kkt_violations

_DRAWS_PER_UNKNOWN = 10.0
_MOST_ROUNDS = 40
_ACCURACY = 1e-4


def is_cheap(rows: Rows, unknowns: int) -> bool:
    """Is an exact Hessian at every step hardly dearer than the Python around it?"""
    return cost_model.pass_cost(rows) < 1e5 and unknowns < 500


@compiled(reorder=True)
def _learn(matrix: np.ndarray, move: np.ndarray, change: np.ndarray, predicted: np.ndarray) -> None:
    """A BFGS update, which corrects a sampled or ageing Hessian where it matters."""
    for row in range(len(move)):
        predicted[row] = dot(matrix[row], move)
    curvature, predicted_curvature = dot(move, change), dot(move, predicted)
    if 0.3 * predicted_curvature < curvature < 3.0 * predicted_curvature and curvature > 1e-250:
        for row in range(len(move)):
            gained, lost = change[row] / curvature, predicted[row] / predicted_curvature
            for column in range(len(move)):
                matrix[row, column] += gained * change[column] - lost * predicted[column]


class HessianModel:
    """Of the smooth part of the objective, on `columns` and the intercept. Its vectors are flat."""

    def __init__(
        self, problem: Problem, columns: np.ndarray, sampling: Sampling, typical: np.ndarray
    ) -> None:
        """`typical` is the size of each column's entries."""
        self.problem, self.columns, self._sampling = problem, columns, sampling
        self._own = np.concatenate([columns, [problem.rows.n_columns]])
        self._shape = (len(columns) + 1, *problem.shape[1:])
        self._l1, self._typical = vectors = np.zeros((2, prod(self._shape)))
        l1, sizes = vectors.reshape(2, len(self._own), -1)
        l1[:-1], sizes[:-1] = problem.penalty.l1, typical[:, None]
        self._ridge = np.minimum(ridge_of(problem, self._shape), 1e300).ravel()
        self._box, self._shiftless = np.empty(0), np.zeros(0, np.intp)
        if problem.is_constrained:
            self._constrain()
        row_cost = cost_model.draw_cost(problem.rows, True, len(columns))
        self._draws = max(_DRAWS_PER_UNKNOWN * l1.size, cost_model.step_cost(problem) / row_cost)
        self._is_cheap = is_cheap(problem.rows, l1.size)
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._built_at, self._repeats = np.inf, 0  # its objective, and builds at much the same

    def _constrain(self) -> None:
        penalty = self.problem.column_penalty.on(self.columns)
        self._box, n_scores = penalty.box, self.problem.n_scores
        self._l1[:-n_scores], self._ridge[:-n_scores], _, _ = penalty.terms
        if n_scores > 1:
            self._shiftless = np.flatnonzero(np.append(penalty.is_free[::n_scores], True))

    def _violations(self, values: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        if not len(self._box):
            return kkt_violations(values, gradient, self._l1)
        return np.maximum(excess_pulls(values, gradient, self._l1, *self._box.reshape(2, -1)), 0.0)

    def covers(self, columns: np.ndarray) -> bool:
        return bool((self._own[self._own.searchsorted(columns)] == columns).all())

    def _build(self, here: Evaluation, gradient: np.ndarray) -> None:
        problem, rows = self.problem, self.problem.rows
        if here.objective > 0.995 * self._built_at:
            self._draws, self._repeats = 1.5 * self._draws, self._repeats + 1
        self._built_at = here.objective
        columns = None if len(self.columns) == rows.n_columns else self.columns
        takes_all = self._draws > 2 * rows.n_rows * (rows.n_classes - 1) ** 2
        # A large dense one is worth trying in single precision, while that makes progress.
        tries_single = not rows.sparse and len(gradient) >= 300 and self._repeats < 2
        exact = self._is_cheap or (takes_all and not tries_single)
        sampling = None if exact else self._sampling.drawing(self._draws / rows.n_rows)
        matrix = hessian(problem, here.parameters, sampling, columns, here.scores)
        if not matrix.diagonal().max() < np.inf:
            rows.check_values()
            matrix = hessian(problem, here.parameters, None, columns)
        damping = 1e-6 if matrix.itemsize == 4 else 1e-15
        self._matrix = matrix = np.ascontiguousarray(matrix, np.float64)
        self._diagonal = diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        diagonal += damping * diagonal + self._ridge
        # Without curvature, a weight would leap. Let it take a step of ordinary size.
        np.copyto(diagonal, np.abs(gradient) + self._l1 + 1e-100, where=diagonal <= 1e-100)

    def step(
        self, here: Evaluation, restraint: float, contraction: float, control: Control
    ) -> np.ndarray:
        """`contraction` is that of the expected decrease. A poor one calls for a new Hessian.

        Rows that are all but certain give a rare column next to no curvature. So it gets more,
        until no weight alone moves a score by over 1 / `restraint`. That ends at the optimum.
        """
        origin = here.parameters.take(self._own, axis=0).ravel()
        gradient, l1 = here.gradient.take(self._own, axis=0).ravel(), self._l1
        if len(self._shiftless):  # nothing resists what all classes share, not even rounding error
            by_class = gradient.reshape(self._shape)
            by_class[self._shiftless] -= by_class[self._shiftless].mean(axis=1, keepdims=True)
        is_whole = self._draws > 0.5 * self.problem.rows.n_rows  # then a new one all but finishes
        slow = contraction > (0.02 if is_whole else 0.12)
        if self._last is None or slow or self._is_cheap:
            self._build(here, gradient)
        else:
            _learn(
                self._matrix, origin - self._last[0], gradient - self._last[1], np.empty(len(l1))
            )
        self._last, unrestrained = (origin, gradient), self._diagonal.copy()
        self._diagonal += restraint * self._typical * self._violations(origin, gradient)
        # Far from the optimum the model is too crude to be worth solving well.
        aims = (np.inf, 0.0) if self._is_cheap else (0.01 * here.objective, _ACCURACY)
        values = origin.copy()
        at_once = _MOST_ROUNDS if len(values) < 600 else 1  # a compiled call ignores Ctrl-C
        for first in range(0, _MOST_ROUNDS, at_once):
            rounds = first, first + at_once - 1
            model = self._matrix, l1, self._box, origin, gradient
            done = minimise_quadratic(*model, values, *aims, *rounds)
            if done or control.out_of_time():
                break
        self._diagonal[:] = unrestrained
        move = (values - origin).reshape(self._shape)
        if not self.problem.fit_intercept:
            move[-1] = 0.0
        return move
