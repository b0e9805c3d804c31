"""What the linear estimators share: their rows, their scores and their labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix.compute.threads import team
from separatrix.data.blocks import Rows
from separatrix.estimators.lazy import DaskScoring, lazy_on_dask
from separatrix.estimators.linear.fit import (
    Objective,
    naming_bad_values,
    rows_in_memory,
)
from separatrix.estimators.linear.partitioned import comes_in_parts, forget_traffic, rows_in_parts
from separatrix.estimators.linear.weightless import lags, narrowed, widened
from separatrix.estimators.validation.inputs import Given, Targets, as_features, as_targets
from separatrix.models.checks import refuse_nonfinite
from separatrix.models.linear import linear_scores
from separatrix.models.scores import log_probabilities, probabilities, top_class


class Inputs(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any
    targets: Targets | None  # None for rows in parts, which are checked as they are read


class LinearEstimator(BaseEstimator):
    coef_: Any
    intercept_: np.ndarray
    fit_intercept: bool
    n_jobs: int | None
    warm_start: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> Inputs:
        if comes_in_parts(X, sample_weight, getattr(self, "class_weight", None)):
            return Inputs(X, y, sample_weight, None)
        forget_traffic(self)
        X = as_features(self, X, reset=True)
        return Inputs(X, y, sample_weight, self._targets(y, X.shape[0], sample_weight))

    def _targets(self, y: Any, n_rows: int, sample_weight: Any) -> Targets:
        raise NotImplementedError

    @contextmanager
    def _training_rows(self, inputs: Inputs) -> Iterator[tuple[Rows, Targets]]:
        """Hold the threads while the rows are in use."""
        X, y, sample_weight, targets = inputs
        if targets is None:
            in_parts = rows_in_parts(self, X, y, sample_weight, self._may_centre())
            with team(self.n_jobs), in_parts as rows_and_targets:
                yield rows_and_targets
            return
        with team(self.n_jobs), naming_bad_values(X, self._column_names()):
            if targets.kept is not None:
                refuse_nonfinite(X, self._column_names())
            kept = X if targets.kept is None else X[targets.kept]
            labels, n_classes = targets.codes, len(targets.classes)
            if targets.values is not None:
                labels, n_classes = targets.values, 2  # as `Rows` counts them
            rows = rows_in_memory(kept, labels, targets.weights, n_classes, self._may_centre())
            yield rows, targets

    def _may_centre(self) -> bool:
        return bool(self.fit_intercept)

    def _dense_coef(self) -> np.ndarray:
        return self.coef_ if isinstance(self.coef_, np.ndarray) else self.coef_.toarray()

    def _column_names(self) -> Any:
        return getattr(self, "feature_names_in_", None)


class LinearClassifier(DaskScoring, LinearEstimator):
    classes_: np.ndarray
    class_weight: Any

    _present: np.ndarray | None = None  # as in `Given`
    _score_share = 1.0  # see `widened`

    def _targets(self, y: Any, n_rows: int, sample_weight: Any) -> Targets:
        return as_targets(y, n_rows, sample_weight, self.class_weight)

    def _constrained(self, objective: Objective, n_columns: int, given: Given) -> Objective:
        """With the estimator's penalty factors and bounds, if it takes any."""
        return objective

    def _set_model(self, coef: np.ndarray, intercept: np.ndarray, given: Given) -> None:
        """From the model of the classes that have weight."""
        if given.present is not None:
            coef, intercept = (
                widened(part, given, self._score_share) for part in (coef, intercept)
            )
            intercept = intercept - lags(given.present, len(given.classes))
        self.classes_, self._present = given.classes, given.present
        self.coef_, self.intercept_ = coef, intercept

    def _warm_start(self, rows: Rows, given: Given) -> tuple[np.ndarray, np.ndarray] | None:
        """The last fit's weights, if they are wanted and belong to the same columns and classes."""
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        classes = given.classes
        shape = (1 if len(classes) == 2 else len(classes), rows.n_columns)
        if self.coef_.shape != shape or not np.array_equal(
            getattr(self, "classes_", classes), classes
        ):
            return None
        intercept = np.broadcast_to(self.intercept_, shape[0]) + lags(self._present, len(classes))
        share = self._score_share
        return narrowed(self._dense_coef(), given, share), narrowed(intercept, given, share)

    @lazy_on_dask
    def decision_function(self, X: Any) -> np.ndarray:
        """The scores w·x + b: one a row for two classes, or else one for each class."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        X = as_features(self, X, reset=False)
        return linear_scores(X, self._dense_coef(), self.intercept_, self._column_names())

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The class with the top score. With two classes, a score of zero is the positive class."""
        scores = self.decision_function(X)
        return self.classes_[top_class(scores)]

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse array, which saves memory when most weights are zero."""
        check_is_fitted(self)
        self.coef_ = sp.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        self.coef_ = self._dense_coef()
        return self


class ProbabilisticClassifier(LinearClassifier):
    _score_share = 0.5

    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """The sigmoid or softmax of the scores, a column for each of `classes_`."""
        return probabilities(self.decision_function(X))

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`, finite even where that rounds to zero."""
        return log_probabilities(self.decision_function(X))
