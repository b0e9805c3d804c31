"""LIBSVM's five models, fitted on any of a file's rows. All the fits share one kernel matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from separatrix.control import Control
from separatrix.estimators.kernel.one_against_one import Solved
from separatrix.estimators.libsvm import folds
from separatrix.estimators.libsvm.scoring import map_pair_scores
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.kernel.matrix.given import StoredKernel
from separatrix.models.kernel import KernelModel
from separatrix.models.libsvm.conversion import as_libsvm_model
from separatrix.models.libsvm.kernel import LibsvmModel
from separatrix.problems.kernels import Kernel

INNER_FOLDS = 5  # for probabilities


class Settings(NamedTuple):
    kind: str
    kernel: Kernel
    C: float
    nu: float
    epsilon: float
    class_weights: dict[int, float]
    probability: bool
    tol: float
    cache_bytes: float


class Fit(NamedTuple):
    """One call of the solvers. `labels` are empty and `tube` is ε, where those apply."""

    rows: np.ndarray
    solved: Solved
    labels: np.ndarray
    tube: float = 0.0


class Trainer(ABC):
    """Column j of `X` is index j. The `listener` hears of each fit, but not of those for -b 1."""

    def __init__(
        self,
        X: Any,
        targets: np.ndarray,
        settings: Settings,
        n_models: int,
        listener: Callable[[Fit], None],
    ) -> None:
        self.X, self.targets, self.settings, self.listener = X, targets, settings, listener
        self.repeats = n_models * (1 + INNER_FOLDS * settings.probability)
        self.control, self.draws = Control(settings.tol), folds.unseeded_draws()

    @abstractmethod
    def train(self, rows: np.ndarray) -> LibsvmModel: ...

    def deal(self, n_folds: int) -> list[np.ndarray]:
        return folds.dealt(np.arange(len(self.targets)), n_folds, self.draws)

    def cross_validate(self, n_folds: int) -> np.ndarray:
        """Each row's prediction, by a model that was fitted without it."""
        predictions = np.empty(len(self.targets))
        for others, fold in folds.turns(self.deal(n_folds)):
            model = self.train(others)
            if model.has_probabilities:
                predictions[fold] = model.predict_with_chances(self.X[fold])[0]
            else:
                predictions[fold] = model.predict(self.X[fold])
        return predictions

    def matrix(self) -> KernelMatrix:
        if self.settings.kernel.name != "precomputed":
            return ComputedKernel(self.X, self.settings.kernel)
        serials = self.X[:, :1].toarray().ravel().astype(np.intp)
        return StoredKernel(self.X.toarray()[:, serials])

    def finished(self, labels: np.ndarray, model: KernelModel) -> LibsvmModel:
        vectors = (self.X[:, :1] if model.kernel.name == "precomputed" else self.X)[model.support]
        found = as_libsvm_model(self.settings.kind, labels, replace(model, support_vectors=vectors))
        return replace(found, engine=map_pair_scores)
