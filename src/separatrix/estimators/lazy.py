"""Predictions for Dask input: lazy arrays, with a block for each of the input's."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from separatrix.estimators.validation.inputs import (
    block_features,
    is_dask,
    refuse_masked,
    usable_weights,
)
from separatrix.estimators.validation.partitioned import dask_features, examined_parts
from separatrix.estimators.validation.real_targets import real_values

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """For an estimator's method that maps rows to a NumPy array with a row for each."""

    @wraps(method)
    def on_any_input(self: Any, X: Any) -> Any:
        return _lazily(self, method.__name__, X) if is_dask(X) else method(self, X)

    return on_any_input  # type: ignore[return-value]


def _lazily(estimator: Any, name: str, X: Any, in_step: bool = False) -> Any:
    """`in_step` is for a result that will be paired with another column of the same frame."""
    from separatrix.data.partitioned.collections import is_frame, map_partitions, map_rows

    check_is_fitted(estimator)
    X = dask_features(estimator, X, reset=False)
    snapshot = copy(estimator)  # a later fit must not change these predictions
    vars(snapshot).pop("feature_names_in_", None)
    on_block = partial(_on_block, getattr(snapshot, name))
    mapping = map_partitions if in_step and is_frame(X) else map_rows
    return mapping(on_block, X, on_block(np.zeros((1, snapshot.n_features_in_)))[:0])


def _on_block(method: Callable[[Any], np.ndarray], block: Any) -> np.ndarray:
    try:
        return method(block_features(block))
    except ValueError as error:
        raise ValueError(f"In one block of the Dask input: {error}") from None


class UnmaskedScoring(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, whose label is predicted."""
        refuse_masked(y, "y")
        refuse_masked(sample_weight, "sample_weight")
        return super().score(X, y, sample_weight)


class DaskScoring(UnmaskedScoring):
    """Counts the right predictions where they lie."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, whose label is predicted."""
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        predictions = _lazily(self, "predict", X, in_step=True)
        _, examined = examined_parts(predictions, y, sample_weight, _count_hits)
        hits, total = np.sum([part.summary for part in examined.values()], axis=0)
        if not total:
            raise ValueError("Sample weights must contain at least one non-zero number.")
        return float(hits / total)


def _count_hits(predictions: np.ndarray, y: Any, sample_weight: Any) -> tuple[None, Any]:
    from sklearn.metrics import accuracy_score  # slow to import, and no fit needs it

    weights = usable_weights(1.0 if sample_weight is None else sample_weight, len(predictions))
    if not weights.any():
        return None, (0.0, 0.0)
    hits = accuracy_score(y, predictions, normalize=False, sample_weight=weights)
    return None, (hits, weights.sum())


class RegressionScoring(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²: the share of the targets' variance, by weight, that the predictions explain."""
        refuse_masked(y, "y")
        refuse_masked(sample_weight, "sample_weight")
        return super().score(X, y, sample_weight)


class DaskRegressionScoring(RegressionScoring):
    """Sums the squares where they lie."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²: the share of the targets' variance, by weight, that the predictions explain."""
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        predictions = _lazily(self, "predict", X, in_step=True)
        _, examined = examined_parts(predictions, y, sample_weight, _sum_squares)
        totals, means, spreads, errors = np.transpose([part.summary for part in examined.values()])
        if not totals.any():
            raise ValueError("Sample weights must contain at least one non-zero number.")
        spread = spreads.sum() + totals @ (means - np.average(means, weights=totals)) ** 2
        return float(1 - errors.sum() / spread if spread else not errors.any())


def _sum_squares(predictions: np.ndarray, y: Any, sample_weight: Any) -> tuple[None, Any]:
    values = real_values(y, len(predictions))
    weights = usable_weights(1.0 if sample_weight is None else sample_weight, len(values))
    mean = np.average(values, weights=weights) if weights.any() else 0.0
    spread, error = weights @ (values - mean) ** 2, weights @ (values - predictions) ** 2
    return None, (weights.sum(), mean, spread, error)
