"""A saved kernel model's scores without scikit-learn, and without Numba until that would pay."""

from typing import Any

import numpy as np

from separatrix.models.kernel import KernelModel
from separatrix.problems.kernels import PRODUCT

# Roughly, in nanoseconds, for NumPy: a kernel value, and each column of a product or another term.
_VALUE_TIME, _PRODUCT_TIME, _TERM_TIME = 5.0, 0.03, 3.0
_IMPORT_TIME, _TEAM_TIME = 4e8, 1e8  # of Numba, and of the first team of threads


class KernelScores:
    """As the estimator's `decision_function`, or its `predict` for a regression."""

    def __init__(self, model: KernelModel, has_classes: bool, n_jobs: int | None) -> None:
        self._model, self._n_jobs, self._time = model, n_jobs, 0.0
        self._finish: Any = model.class_scores if has_classes else np.ravel

    def __call__(self, X: Any) -> np.ndarray:
        model = self._model
        column_time = _PRODUCT_TIME if model.kernel.term == PRODUCT else _TERM_TIME
        if not isinstance(X, np.ndarray):  # whose size counts its entries
            column_time = _TERM_TIME
        self._time += len(model.support) * (_VALUE_TIME * X.shape[0] + column_time * X.size)
        if self._time < _IMPORT_TIME and not model.needs_more_digits:
            return model.map_pair_scores(X, self._finish, self._n_jobs, self._time < _TEAM_TIME)
        from separatrix.estimators.kernel.scoring import map_pair_scores

        return map_pair_scores(model, X, self._finish, self._n_jobs)
