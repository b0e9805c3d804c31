"""The linear kernel, which needs no kernel matrix: its pairs go to the linear solvers."""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from separatrix.errors import NotSeparableError
from separatrix.estimators.linear_fit import (
    Objective,
    fit_linear,
    naming_bad_values,
    rows_in_memory,
)
from separatrix.estimators.svc_machines import Costs, KernelMachine, Machine
from separatrix.estimators.svc_pairs import Pair, PairFit
from separatrix.models.kernel import KernelModel
from separatrix.problems.kernels import Kernel
from separatrix.rows.kernel_matrix import ComputedKernel
from separatrix.solvers.control import Control

_MOST_DUAL_ROWS = 1000
_MOST_DUAL_ROUNDS = 12
_STIFFEST = 1e7  # Σ λ ‖x‖², below which w = Σ λy x loses no digit that counts


class LinearMachine(Machine):
    """A small pair tries the kernel solvers first, which on well-scaled rows are far quicker."""

    def __init__(self, X: Any, codes: np.ndarray, repeats: int, cache_bytes: float) -> None:
        self.X, self.dual, self._are_many = X, None, bool(repeats > 1 or codes.max() > 1)
        self.n_rows, self.n_weights = X.shape
        if np.sort(np.bincount(codes))[:2].sum() <= _MOST_DUAL_ROWS:
            with suppress(ValueError):  # values too large for a kernel matrix
                matrix = ComputedKernel(X, Kernel("poly", 1.0, 1, 0.0))
                self.dual = KernelMachine(matrix, codes, repeats, cache_bytes)

    def quick_paths(
        self, pairs: list[Pair], weights: np.ndarray, Cs: list[float], control: Control
    ) -> list[list[PairFit]] | None:
        paths = self.dual and self.dual.quick_paths(pairs, weights, Cs, control)
        return [list(takewhile(bool, map(self._accepted, path))) for path in paths or ()] or None

    def fit(self, pair: Pair, costs: Costs, control: Control, start: PairFit | None) -> PairFit:
        if self.dual and len(pair.rows) <= _MOST_DUAL_ROWS and 1e-30 < costs.C < 1e30:
            sizes = self.dual.matrix.sizes[pair.rows]
            if 1e-30 < costs.C * float(costs.weights[pair.rows] @ sizes**2) < _STIFFEST:
                trial = replace(control, max_iter=min(control.max_iter, _MOST_DUAL_ROUNDS))
                if fit := self._accepted(self.dual.fit(pair, costs, trial, start)):
                    return fit
        return self._fit_primal(pair, costs, control, start)

    def _accepted(self, fit: PairFit) -> Any:
        """The fit with its weights, if it is optimal and they carry its certificate; else None."""
        assert self.dual is not None
        stiffness = np.abs(fit.dual_coef) @ self.dual.matrix.sizes[fit.support] ** 2
        if fit.certificate.status != "optimal" or stiffness > _STIFFEST:
            return None
        return fit._replace(weights=fit.dual_coef @ self.X[fit.support])

    def _fit_primal(
        self, pair: Pair, costs: Costs, control: Control, start: PairFit | None
    ) -> PairFit:
        is_whole = len(pair.rows) == self.X.shape[0] and (np.diff(pair.rows) == 1).all()
        X, codes = self.X if is_whole else self.X[pair.rows], (pair.signs > 0).astype(np.int32)
        first, control.is_one_of_many = None, self._are_many
        if start is not None and start.weights is not None and len(start.weights) == X.shape[1]:
            first = start.weights[None], np.array([start.intercept])
        try:
            with naming_bad_values(self.X):
                rows = rows_in_memory(X, codes, costs.weights[pair.rows], 2, centred=True)
                fit = fit_linear(rows, Objective("hinge", costs.C), control, first)
        except NotSeparableError as error:
            raise NotSeparableError(
                np.bincount(pair.rows, error.weights, self.X.shape[0])
            ) from None
        assert fit.dual_coef is not None
        weights, support = fit.coef[0], pair.rows[fit.support]
        norm, intercept = float(np.linalg.norm(weights)), float(fit.intercept[0])
        return PairFit(
            support, fit.dual_coef, intercept, norm, fit.certificate, fit.iterations, weights
        )

    def _scores_of_pairs_with(
        self, label: int, models: list[Any], rows: np.ndarray
    ) -> list[np.ndarray]:
        X, pairs = self.X[rows], models[0].contests[0][label]
        return [X @ model.coef[pairs].T + model.intercept[pairs] for model in models]

    def pair_scores(self, models: list[KernelModel], rows: np.ndarray) -> list[np.ndarray]:
        X = self.X[rows]
        return [model.map_pair_scores(X, np.asarray, n_jobs=1) for model in models]
