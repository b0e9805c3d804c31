"""The linear kernel, which needs no kernel matrix: its pairs go to the linear solvers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.errors import NotSeparableError
from separatrix.estimators.linear_fit import (
    Objective,
    fit_linear,
    naming_bad_values,
    rows_in_memory,
)
from separatrix.estimators.svc_pairs import Costs, Pair, PairFit
from separatrix.models.kernel import KernelModel
from separatrix.solvers.control import Control


@dataclass
class LinearMachine:
    X: Any

    def fit(self, pair: Pair, costs: Costs, control: Control, start: PairFit | None) -> PairFit:
        is_whole = len(pair.rows) == self.X.shape[0] and (np.diff(pair.rows) == 1).all()
        X, codes = self.X if is_whole else self.X[pair.rows], (pair.signs > 0).astype(np.int32)
        first = None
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

    def scores(self, fit: PairFit, rows: np.ndarray) -> np.ndarray:
        return self.X[rows] @ fit.weights + fit.intercept

    def pair_scores(self, model: KernelModel, rows: np.ndarray) -> np.ndarray:
        return model.map_pair_scores(self.X[rows], np.asarray, n_jobs=1)
