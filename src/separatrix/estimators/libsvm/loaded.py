"""What `load` gives for a model file of LIBSVM or LIBLINEAR."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if

from separatrix.estimators.validation.inputs import sound
from separatrix.models.checks import refuse_nonfinite
from separatrix.models.libsvm import IndexedModel
from separatrix.models.scores import log_probabilities, probabilities, top_class


def as_estimator(model: IndexedModel) -> Any:
    kinds = {"classification": LoadedClassifier, "regression": LoadedRegressor}
    return kinds.get(model.task, LoadedOneClass)(model)


class _Loaded(BaseEstimator):
    """X may have any width. Its first column is index 1, or 0 if a support vector has that."""

    def __init__(self, model: IndexedModel) -> None:
        self.model = model

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"{type(self).__name__}({self.model.kind})"

    def fit(self, X: Any, y: Any = None) -> None:
        """Always refused."""
        raise TypeError("A model of LIBSVM or LIBLINEAR only predicts: its file has no C or nu.")

    def _indexed(self, X: Any) -> Any:
        X = check_array(sound(X), accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
        refuse_nonfinite(X)
        if X.shape[1] < (width := self.model.kernel_width):
            raise ValueError(
                f"X has {X.shape[1]:,} columns. The kernel is precomputed, so it needs one for "
                f"each training row, of which there were {width:,} or more."
            )
        X, base = sp.csr_array(X, copy=True), self.model.base
        X.sum_duplicates()
        return sp.csr_array((X.data, X.indices + base, X.indptr), (X.shape[0], X.shape[1] + base))

    def __sklearn_is_fitted__(self) -> bool:
        return True


def _has_probabilities(estimator: Any) -> bool:
    return estimator.model.has_probabilities


class LoadedClassifier(ClassifierMixin, _Loaded):
    """`classes_` and every column are in sorted order. Ties go by the file's, `model.labels`."""

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.model.labels)

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for the larger of two labels, or one for each class: in LIBSVM, its votes.

        If the model has probabilities, they are log odds, or log probabilities up to a constant.
        """
        scores = self.model.scores(self._indexed(X))
        return scores if scores.ndim == 1 else scores[:, self.model.classes.argsort()]

    def predict(self, X: Any) -> np.ndarray:
        """The program's labels: those of -b 1, if the model has probabilities."""
        return self.model.classes[top_class(self.model.scores(self._indexed(X)))]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities of -b 1."""
        return probabilities(self.decision_function(X))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Their logarithms."""
        return log_probabilities(self.decision_function(X))


class LoadedRegressor(RegressorMixin, _Loaded):
    def predict(self, X: Any) -> np.ndarray:
        """The program's values."""
        return self.model.predict(self._indexed(X))


class LoadedOneClass(OutlierMixin, _Loaded):
    def decision_function(self, X: Any) -> np.ndarray:
        """Above 0 for a row that is inside."""
        return self.model.scores(self._indexed(X))

    def predict(self, X: Any) -> np.ndarray:
        """1 for a row that is inside, and -1 for an outlier."""
        return self.model.predict(self._indexed(X))
