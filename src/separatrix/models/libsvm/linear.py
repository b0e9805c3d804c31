"""A model of LIBLINEAR."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.models.libsvm import Finish, IndexedModel, Task
from separatrix.models.linear import linear_scores

LOGISTIC = ("L2R_LR", "L1R_LR", "L2R_LR_DUAL")
CRAMMER_SINGER, ONE_CLASS = "MCSVM_CS", "ONECLASS_SVM"
CLASSIFIERS = (
    *LOGISTIC,
    CRAMMER_SINGER,
    *("L2R_L2LOSS_SVC_DUAL", "L2R_L2LOSS_SVC", "L2R_L1LOSS_SVC_DUAL", "L1R_L2LOSS_SVC"),
)
REGRESSIONS = ("L2R_L2LOSS_SVR", "L2R_L2LOSS_SVR_DUAL", "L2R_L1LOSS_SVR_DUAL")


@dataclass(frozen=True)
class LiblinearModel(IndexedModel):
    """`coef` has a row for each decision value, and a column for each index from 1."""

    kind: str
    labels: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray

    @property
    def task(self) -> Task:
        if self.kind in REGRESSIONS:
            return "regression"
        return "one class" if self.kind == ONE_CLASS else "classification"

    @property
    def has_probabilities(self) -> bool:
        return self.kind in LOGISTIC

    def map_values(self, X: Any, finish: Finish) -> np.ndarray:
        known = X[:, 1 : 1 + self.coef.shape[1]]
        values = linear_scores(known, self.coef[:, : known.shape[1]], self.intercept)
        return finish(values.reshape(X.shape[0], len(self.coef)))

    def _merits(self, values: np.ndarray) -> np.ndarray:
        return values

    def _log_chances(self, values: np.ndarray) -> np.ndarray:
        """Each class has its own sigmoid, against the rest."""
        return -np.logaddexp(0.0, -values * ((1.0, -1.0) if len(self.labels) == 2 else 1.0))
