"""The linear kernel, which needs no kernel matrix: its pairs go to the linear solvers."""

from contextlib import suppress
from typing import Any

import numpy as np

from separatrix.control import Control
from separatrix.errors import NotSeparableError
from separatrix.estimators.kernel.linear.fits import as_solution, nu_classification_fit, start_of
from separatrix.estimators.kernel.machines import Machine, workload_of
from separatrix.estimators.linear.fit import (
    Objective,
    fit_linear,
    naming_bad_values,
    rows_in_memory,
)
from separatrix.kernel.dual import Dual, Solution
from separatrix.kernel.matrix import KernelMatrix, U
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.kernel.plan import BATCH_METHODS, METHODS, Method, Plan
from separatrix.kernel.solver.workload import Workload, one_by_one
from separatrix.models.kernel import KernelModel
from separatrix.problems.kernels import Kernel

_MOST_DUAL_ROWS = 1000  # in the smallest pair
_PRIMAL_COST, _HESSIAN_COST = 1e7, 20  # of a fit, and of each product in its Hessian
_FITS_A_SEARCH = 10
_NEARLY_ALL = 0.999


def linear_matrix(X: Any, most_rows: int) -> KernelMatrix:
    """For duals of up to n = `most_rows`."""
    matrix = ComputedKernel(X, Kernel("poly", 1.0, 1, 0.0))
    # The model is w = Σ βx as rounded, which is off by at most n u Σ |β| ‖x‖. That moves a score
    # by n u times its terms' sizes, and ‖w‖² by twice as much.
    matrix.rounding += 2 * most_rows * U
    return matrix


def linear_plan(
    X: Any, work: Workload, fewest_rows: int, solve: Any, control: Control, is_nu: bool
) -> Plan:
    """`solve` is for `one_by_one`. Small duals try batched SMO first, which is often quicker."""
    entries = work.typical_rows * X.size / X.shape[0]
    products = entries * min(work.typical_rows, X.shape[1])
    fits = work.n_duals * work.repeats * (_FITS_A_SEARCH if is_nu else 1)
    cost = fits * (_PRIMAL_COST + _HESSIAN_COST * products)
    methods = [Method("linear", lambda _: True, lambda _: cost, lambda _: one_by_one(solve))]
    if fewest_rows <= _MOST_DUAL_ROWS:
        with suppress(ValueError):  # values too large for a kernel matrix
            matrix = linear_matrix(X, work.most_batch_rows)
            work, methods = work._replace(matrix=matrix), [*BATCH_METHODS, *methods]
    return Plan(work, methods, control)


class LinearMachine(Machine):
    def __init__(
        self,
        X: Any,
        codes: np.ndarray,
        repeats: int,
        cache_bytes: float,
        control: Control,
        nu: float | None = None,
    ) -> None:
        self.X, self.nu, self._are_many = X, nu, bool(repeats > 1 or codes.max() > 1)
        (self.n_rows, self.n_weights), self.sizes = X.shape, np.zeros(X.shape[0])
        work = workload_of(KernelMatrix(), codes, repeats, cache_bytes)
        self._work, fewest_rows = work, np.sort(np.bincount(codes))[:2].sum()
        solve = self._solve if nu is None else self._solve_nu
        self.plan = linear_plan(X, work, fewest_rows, solve, control, is_nu=nu is not None)

    def fit_paths(self, *arguments: Any, **named: Any) -> list[list[Solution]]:
        paths = super().fit_paths(*arguments, **named)
        return [list(map(self._with_weights, path)) for path in paths]

    def _with_weights(self, fit: Solution) -> Solution:
        if fit.weights is not None:
            return fit
        return fit._replace(weights=fit.dual_coef @ self.X[fit.support])

    def _rows_of(self, dual: Dual) -> Any:
        is_whole = len(dual.rows) == self.n_rows and (np.diff(dual.rows) == 1).all()
        return self.X if is_whole else self.X[dual.rows]

    def _solve_nu(
        self, dual: Dual, C: float, control: Control, start: Solution | None, name: str
    ) -> Solution:
        if dual.totals[1] > _NEARLY_ALL * min(dual.upper.sum(), -dual.lower.sum()):
            # At the largest ν every wide margin is optimal, so no search could close in on one.
            work = self._work._replace(matrix=linear_matrix(self.X, len(dual.rows)))
            if path := Plan(work, METHODS[-1:], control).solve([dual], [C], control)[0]:
                return path[0]
        control.is_one_of_many = self._are_many
        with naming_bad_values(self.X):
            return nu_classification_fit(self._rows_of(dual), dual, control, start)

    def _solve(
        self, dual: Dual, C: float, control: Control, start: Solution | None, name: str
    ) -> Solution:
        X, codes = self._rows_of(dual), (dual.linear > 0).astype(np.int32)
        first, control.is_one_of_many = start_of(start, X), self._are_many
        try:
            with naming_bad_values(self.X):
                rows = rows_in_memory(X, codes, dual.upper - dual.lower, 2, centred=True)
                fit = fit_linear(rows, Objective("hinge", C), control, first)
        except NotSeparableError as error:
            raise NotSeparableError(np.bincount(dual.rows, error.weights, self.n_rows)) from None
        return as_solution(fit, dual, name)

    def _scores_of_pairs_with(
        self, label: int, models: list[Any], rows: np.ndarray
    ) -> list[np.ndarray]:
        X, pairs = self.X[rows], models[0].contests[0][label]
        return [X @ model.coef[pairs].T + model.intercept[pairs] for model in models]

    def pair_scores(self, models: list[KernelModel], rows: np.ndarray) -> list[np.ndarray]:
        X = self.X[rows]
        return [model.map_pair_scores(X, np.asarray, n_jobs=1) for model in models]
