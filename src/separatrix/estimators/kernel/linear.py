"""The linear kernel, which needs no kernel matrix: its pairs go to the linear solvers."""

from contextlib import suppress
from typing import Any

import numpy as np

from separatrix.control import Control
from separatrix.errors import NotSeparableError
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


def linear_matrix(X: Any, most_rows: int) -> KernelMatrix:
    """For duals of up to n = `most_rows`."""
    matrix = ComputedKernel(X, Kernel("poly", 1.0, 1, 0.0))
    # The model is w = Σ βx as rounded, which is off by at most n u Σ |β| ‖x‖. That moves a score
    # by n u times its terms' sizes, and ‖w‖² by twice as much.
    matrix.rounding += 2 * most_rows * U
    return matrix


class LinearMachine(Machine):
    """Many small pairs try batched SMO first, which on well-scaled rows is far quicker."""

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
        self.n_rows, self.n_weights = X.shape
        work = workload_of(KernelMatrix(), codes, repeats, cache_bytes)
        methods = [Method("linear", lambda _: True, self._cost, lambda _: one_by_one(self._solve))]
        if nu is not None:
            work, methods = work._replace(matrix=linear_matrix(X, work.most_rows)), list(METHODS)
        elif np.sort(np.bincount(codes))[:2].sum() <= _MOST_DUAL_ROWS:
            with suppress(ValueError):  # values too large for a kernel matrix
                matrix = linear_matrix(X, work.most_batch_rows)
                work, methods = work._replace(matrix=matrix), [*BATCH_METHODS, *methods]
        self.plan = Plan(work, methods, control)

    def fit_paths(self, *arguments: Any, **named: Any) -> list[list[Solution]]:
        paths = super().fit_paths(*arguments, **named)
        return [list(map(self._with_weights, path)) for path in paths]

    def _with_weights(self, fit: Solution) -> Solution:
        if fit.weights is not None:
            return fit
        return fit._replace(weights=fit.dual_coef @ self.X[fit.support])

    def _cost(self, work: Workload) -> float:
        entries = work.typical_rows * self.X.size / self.n_rows
        products = entries * min(work.typical_rows, self.n_weights)
        return work.n_duals * work.repeats * (_PRIMAL_COST + _HESSIAN_COST * products)

    def _solve(
        self, dual: Dual, C: float, control: Control, start: Solution | None, name: str
    ) -> Solution:
        is_whole = len(dual.rows) == self.n_rows and (np.diff(dual.rows) == 1).all()
        X, codes = self.X if is_whole else self.X[dual.rows], (dual.linear > 0).astype(np.int32)
        first, control.is_one_of_many = None, self._are_many
        if start is not None and start.weights is not None and len(start.weights) == X.shape[1]:
            first = start.weights[None], np.array(start.intercepts)
        try:
            with naming_bad_values(self.X):
                rows = rows_in_memory(X, codes, dual.upper - dual.lower, 2, centred=True)
                fit = fit_linear(rows, Objective("hinge", C), control, first)
        except NotSeparableError as error:
            raise NotSeparableError(np.bincount(dual.rows, error.weights, self.n_rows)) from None
        assert fit.dual_coef is not None
        model = dual.rows[fit.support], fit.dual_coef, fit.intercept.tolist()
        norm = float(np.linalg.norm(fit.coef[0]))
        return Solution(*model, norm, fit.certificate, fit.iterations, name, fit.coef[0])

    def _scores_of_pairs_with(
        self, label: int, models: list[Any], rows: np.ndarray
    ) -> list[np.ndarray]:
        X, pairs = self.X[rows], models[0].contests[0][label]
        return [X @ model.coef[pairs].T + model.intercept[pairs] for model in models]

    def pair_scores(self, models: list[KernelModel], rows: np.ndarray) -> list[np.ndarray]:
        X = self.X[rows]
        return [model.map_pair_scores(X, np.asarray, n_jobs=1) for model in models]
