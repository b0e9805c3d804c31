"""A regression that trains from a data frame, exactly as the command line does from a file."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    RegressorMixin,
    is_regressor,
)
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

import separatrix
from separatrix.data.partitioned.base import Parts
from separatrix.estimators.validation import parameters as rules
from separatrix.tables.columns.measurements import match_values
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.training.constraints import offsets_of
from separatrix.tables.training.examples import Encoded, Examples
from separatrix.tables.training.fit import fit_estimator
from separatrix.tables.training.gathering import Aim, Origin
from separatrix.tables.training.model import COMMON_RULES, TableModel

_RULES = COMMON_RULES | {
    "estimator": rules.NONE
    | rules.Rule("a regressor", lambda v: isinstance(v, BaseEstimator) and is_regressor(v))
}


def _less_offsets(encoded: Encoded, places: list[int], coefficient: float) -> Encoded:
    """With the offsets moved out of the features, and taken from the target."""
    coef = np.zeros(encoded.encoder.width)
    coef[places] = coefficient
    if isinstance(encoded.features, Parts):
        return encoded._replace(features=encoded.features.mapped(partial(_moved, coef)))
    features, y = _moved(coef, (encoded.features, encoded.y))
    return encoded._replace(features=features, y=y)


def _moved(coef: np.ndarray, part: tuple[Any, ...], key: Any = None) -> tuple[Any, ...]:
    (features, y, *weights), kept = part, coef == 0
    others = (
        features * kept if isinstance(features, np.ndarray) else features.multiply(kept).tocsr()
    )
    return others, y - features @ coef, *weights


class TableRegressor(RegressorMixin, TableModel):
    """Turns a data frame's columns into features, and fits a regression to them.

    The columns are treated as in `TableClassifier`. The target is standardised too, so the
    estimator's `C` and `epsilon` mean the same in any units. Predictions are in the target's own.

    Parameters
    ----------
    estimator : regressor, default=LinearSVR()
    scale : bool, default=True
        Whether to standardise numbers, dates and the target.
    formula, text, categorical, numeric, drop, weight, group, time, complete_rows, missing, decimal,
    date_order, years_from, holdout, random_state
        As in `TableClassifier`.

    Attributes
    ----------
    estimator_ : the fitted regressor, which predicts the standardised target
    target_column_ : the target's preprocessing
        A prediction is its `offset` + its `scale` × the estimator's. `span` is training's range.
    n_rows_ : int
        The training rows, each as many times as its count says.
    held_out_ : dict or None
        The trial's "r2", "rmse" and "mae", on "rows" rows, after "trained_on" others. Of those
        rows, "copies" had one among the others; "rmse_without_copies" is of the rest.
    encoder_, feature_names_in_, n_features_in_, target_, certificate_, notes_
        As in `TableClassifier`.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`X` is a pandas or Polars frame. `y` is the targets, or the name of their column."""
        rules.check_parameters(self, _RULES)
        return self._fit_table(X, y, sample_weight, Aim("regression", self.weight))

    def _template(self) -> Any:
        return separatrix.LinearSVR() if self.estimator is None else self.estimator

    def _takes_offsets(self) -> bool:
        return isinstance(self._template(), separatrix.LinearSVR)

    def _fit_encoded(
        self, estimator: Any, encoded: Encoded, examples: Examples, is_trial: bool
    ) -> Predictor:
        column: Any = encoded.target_column
        if offsets := offsets_of(encoded.encoder):
            encoded = _less_offsets(encoded, offsets, 1 / column.scale)
        fit_estimator(estimator, encoded, examples, examples.weights, self.random_state)
        if offsets:
            estimator.coef_[offsets] = 1 / column.scale
        return Predictor.of_regression(encoded.encoder, estimator.predict, target_column=column)

    def _record(self, predictor: Predictor, examples: Examples, origin: Origin) -> None:
        self.target_column_, self.n_rows_ = predictor.target_column, int(examples.counts().sum())

    def _predictor(self) -> Predictor:
        check_is_fitted(self)
        return Predictor.of_table(vars(self), self.estimator_.predict)

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² on the rows that have a target. `y` may be the name of a column.

        If `X` has the `weight` column and it holds counts, each row counts that many times.
        """
        predictor, (rows, cells) = self._predictor(), self._labelled(X, y)
        reading = self._reading(predictor)
        predicted = self._scores(rows, reading)  # first, as its cells may show the decimal mark
        truth = match_values(rows, cells, self.target_column_, reading)
        weights = self._score_weights(rows, known := ~np.isnan(truth), sample_weight)
        return float(r2_score(truth[known], predicted[known], sample_weight=weights[known]))

    def coefficients(self) -> dict[str, float]:
        """A linear model's, by term: the change in the target for one unit of a column.

        A category's are against its first level.
        """
        predictor = self._predictor()
        values = predictor.coefficients(self.estimator_)[:, 0].tolist()
        return dict(zip(predictor.encoder.file_units().names, values, strict=True))
