"""A one-class model that trains from a data frame, as the command line does from a file."""

from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    OutlierMixin,
    is_outlier_detector,
)
from sklearn.utils.validation import check_is_fitted

import separatrix
from separatrix.estimators.validation import parameters as rules
from separatrix.tables.columns.predictor import USUAL_NU, Predictor
from separatrix.tables.training.examples import Encoded, Examples
from separatrix.tables.training.fit import fit_estimator
from separatrix.tables.training.gathering import Aim, Origin
from separatrix.tables.training.model import COMMON_RULES, TableModel

_RULES = COMMON_RULES | {
    "estimator": rules.NONE
    | rules.Rule(
        "an outlier detector", lambda v: isinstance(v, BaseEstimator) and is_outlier_detector(v)
    )
}


class TableOutlierDetector(OutlierMixin, TableModel):
    """Turns a data frame's columns into features, and learns which rows are usual.

    The columns are treated as in `TableClassifier`.

    Parameters
    ----------
    estimator : outlier detector, default=OneClassSVM(nu=0.1)
    formula, text, categorical, numeric, drop, weight, group, time, complete_rows, scale, missing,
    decimal, date_order, years_from, holdout, random_state
        As in `TableClassifier`.

    Attributes
    ----------
    estimator_ : the fitted detector
    n_rows_ : int
        The training rows, each as many times as its count says.
    held_out_ : dict or None
        The trial's "outlier_share" of "rows" rows, after "trained_on" others. Of those rows,
        "copies" had one among the others; "outlier_share_without_copies" is of the rest.
    encoder_, feature_names_in_, n_features_in_, target_, certificate_, notes_
        As in `TableClassifier`.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`X` is a pandas or Polars frame. If `y` is one of its columns, that is left out."""
        rules.check_parameters(self, _RULES)
        return self._fit_table(X, y, sample_weight, Aim("one class", self.weight))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, y, sample_weight).predict(X)

    def _template(self) -> Any:
        return separatrix.OneClassSVM(nu=USUAL_NU) if self.estimator is None else self.estimator

    def _fit_encoded(
        self, estimator: Any, encoded: Encoded, examples: Examples, is_trial: bool
    ) -> Predictor:
        unlabelled = encoded._replace(y=None)
        fit_estimator(estimator, unlabelled, examples, examples.weights, self.random_state)
        return Predictor.of_one_class(encoded.encoder, estimator.decision_function)

    def _record(self, predictor: Predictor, examples: Examples, origin: Origin) -> None:
        self.n_rows_ = int(examples.counts().sum())

    def _predictor(self) -> Predictor:
        check_is_fitted(self)
        return Predictor.of_table(vars(self), self.estimator_.decision_function)

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an outlier, and 1 for any other row."""
        predictor = self._predictor()
        return predictor.classes[predictor.decide(self._scores(X))]

    def decision_function(self, X: Any) -> np.ndarray:
        """Below 0 for an outlier. The lower the score, the more unusual the row."""
        return self._scores(X)
