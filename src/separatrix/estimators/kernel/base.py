"""What every fitted kernel SVM has, and what the classifiers add."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if

from separatrix.certificate import Certificate
from separatrix.estimators.kernel import kernels as svc_kernels
from separatrix.estimators.kernel import scoring as svc_scoring
from separatrix.estimators.kernel.training import is_calibrated
from separatrix.estimators.lazy import UnmaskedScoring
from separatrix.estimators.validation.inputs import as_features, row_count, sound
from separatrix.models.checks import refuse_nonfinite
from separatrix.models.kernel import KernelModel
from separatrix.models.scores import log_probabilities, probabilities, top_class
from separatrix.problems.kernels import FOR_COUNTS

_CELLS_A_CALL = 1 << 22


def _asks_for_probabilities(estimator: Any) -> bool:
    if not is_calibrated(estimator):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelEstimator(BaseEstimator):
    """The attributes and the scores of a fitted kernel SVM. All but a few read from `model_`."""

    kernel: Any
    n_jobs: int | None
    certificate_: Certificate
    model_: KernelModel

    @property
    def support_(self) -> np.ndarray:
        return self._fitted_model().support

    @property
    def support_vectors_(self) -> Any:
        return self._fitted_model().support_vectors

    @property
    def n_support_(self) -> np.ndarray:
        return self._fitted_model().n_support

    @property
    def dual_coef_(self) -> Any:
        return self._like_training_set(self._fitted_model().calibrated_model.dual_coef)

    @property
    def intercept_(self) -> np.ndarray:
        return self._fitted_model().calibrated_model.intercept

    @property
    def coef_(self) -> Any:
        """The weights of each pair, for the linear kernel."""
        if (coef := self._fitted_model().calibrated_model.coef) is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = coef.view()
        coef.flags.writeable = False
        return self._like_training_set(coef)

    @property
    def _gamma(self) -> float:
        """Where programs written for scikit-learn look for `gamma_`."""
        return self._fitted_model().kernel.gamma

    def _like_training_set(self, array: np.ndarray) -> Any:
        """Sparse if the training set was, as in scikit-learn."""
        vectors = self.model_.support_vectors
        return type(vectors)(array) if sp.issparse(vectors) and not callable(self.kernel) else array

    def _fitted_model(self) -> KernelModel:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            ) from None

    def _map_pair_scores(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        model = self._fitted_model()
        if callable(self.kernel):
            return self._map_called_scores(svc_kernels.as_rows(self, X, reset=False), finish)
        if model.kernel.name == "precomputed":
            # scikit-learn's convention is to name missing values before a wrong width.
            refuse_nonfinite(check_array(sound(X), ensure_all_finite=False))
        X = as_features(self, X, reset=False)
        return svc_scoring.map_pair_scores(model, X, finish, self.n_jobs)

    def _map_called_scores(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        model = replace(self.model_, support=np.arange(len(self.model_.support)))
        rows = np.arange(row_count(X))
        step = 1 + _CELLS_A_CALL // (1 + len(model.support))
        blocks = []
        for first in range(0, len(rows), step):
            block = svc_kernels.take_rows(X, rows[first : first + step])
            values = svc_kernels.call_kernel(self.kernel, block, model.support_vectors)
            blocks.append(model.map_pair_scores(values, finish, self.n_jobs))
        return np.concatenate(blocks)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        tags.input_tags.positive_only = self.kernel in FOR_COUNTS
        return tags


class KernelClassifier(UnmaskedScoring, KernelEstimator):
    probability: bool
    decision_function_shape: str
    classes_: np.ndarray
    margin_: Any

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores: one a row for two classes, else one for each class ("ovr") or pair ("ovo").

        With `probability=True` they are log odds, or log probabilities up to a constant.
        """
        model = self._fitted_model()
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            return self._map_pair_scores(X, model.calibrated)
        return self._map_pair_scores(X, model.class_scores)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the top score. A tie in votes goes to the class with the wider leads."""
        model = self._fitted_model()
        codes = self._map_pair_scores(X, lambda scores: top_class(model.class_scores(scores)))
        return self.classes_[codes]

    @available_if(_asks_for_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, a column for each class. The largest is the predicted class's."""
        return probabilities(self._calibrated_scores(X))

    @available_if(_asks_for_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`, without underflow."""
        return log_probabilities(self._calibrated_scores(X))

    def distance(self, X: Any) -> np.ndarray:
        """|f| / ‖w‖: each row's distance from the boundary in feature space, a column a pair."""
        self._fitted_model()
        distances = self._map_pair_scores(X, np.abs) * (self.margin_ / 2)
        return distances[:, 0] if len(self.classes_) == 2 else distances

    def _calibrated_scores(self, X: Any) -> np.ndarray:
        model = self._fitted_model()
        if model.calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._map_pair_scores(X, model.class_scores)
