"""The regressions and the one-class model, each of which is one dual."""

from dataclasses import replace

import numpy as np

from separatrix.caching import cached_property
from separatrix.estimators.kernel.expansion import solving
from separatrix.estimators.kernel.linear import linear_matrix
from separatrix.estimators.libsvm import folds
from separatrix.estimators.libsvm.training import INNER_FOLDS, Fit, Trainer
from separatrix.kernel.dual import Solution, nu_regression, one_class, regression
from separatrix.kernel.matrix import KernelMatrix
from separatrix.models.libsvm import NO_LABELS
from separatrix.models.libsvm.kernel import LibsvmModel

_WILDEST_ERROR = 5 * np.sqrt(2)  # times the mean error: five of a Laplace's standard deviations


class Expansion(Trainer):
    def train(self, rows: np.ndarray) -> LibsvmModel:
        scale = self._laplace_scale(rows) if self.settings.probability else None
        self.listener(fit := self._fit(rows))
        return replace(self.finished(NO_LABELS, fit.solved.model), prob_a=scale)

    def _laplace_scale(self, rows: np.ndarray) -> np.ndarray:
        """The mean size of the held-out errors, without the wild ones (Lin and Weng, 2004)."""
        parts = []
        for others, fold in folds.turns(folds.dealt(rows, min(INNER_FOLDS, len(rows)), self.draws)):
            model = self.finished(NO_LABELS, self._fit(others).solved.model)
            parts.append(np.abs(self.targets[fold] - model.predict(self.X[fold])))
        errors = np.concatenate(parts)
        return errors[errors <= _WILDEST_ERROR * errors.mean()].mean(keepdims=True)

    def _fit(self, rows: np.ndarray) -> Fit:
        solution = self._solve(rows := np.sort(rows))
        tube = self.settings.epsilon
        if self.settings.kind == "nu_svr":
            tube = (solution.intercepts[0] - solution.intercepts[-1]) / 2
        return Fit(rows, solving.as_model(solution, self.settings.kernel, self.X), NO_LABELS, tube)

    def _solve(self, rows: np.ndarray) -> Solution:
        kind, kernel, C, nu, epsilon, *_, cache_bytes = self.settings
        values, ones, control = self.targets[rows], np.ones(len(rows)), self.control.sibling()
        if kind == "one_class":
            dual, C = one_class(rows, ones, nu), 1.0
        elif constant := solving.constant_fit(values, epsilon if kind == "epsilon_svr" else 0.0):
            is_convex = self._matrix.positive_semidefinite
            return constant if is_convex else solving.without_bound(constant)
        else:
            tube = None if kind == "nu_svr" else epsilon
            dual = (
                nu_regression(rows, values, ones, nu)
                if tube is None
                else regression(rows, values, ones, tube)
            )
            if kernel.name == "linear":
                stated = self.X, self.targets, tube, dual, C
                return solving.solve_linear(*stated, cache_bytes, control, None)
        return solving.solve(self._matrix, dual, C, cache_bytes, control, None)

    @cached_property
    def _matrix(self) -> KernelMatrix:
        is_linear = self.settings.kernel.name == "linear"
        return linear_matrix(self.X, len(self.targets)) if is_linear else self.matrix()
