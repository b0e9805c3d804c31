"""Judging one fold's predictions with a scikit-learn scorer, without predicting again."""

import warnings
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing

from separatrix.caching import cached_property
from separatrix.estimators.model_selection.folds import Fold
from separatrix.estimators.validation.inputs import Targets, row_count
from separatrix.models.scores import top_class

_EPS = np.finfo(np.float64).eps  # where scikit-learn clips a probability
_LOSSES = {"neg_log_loss": metrics.log_loss, "neg_brier_score": metrics.brier_score_loss}
_OF_ONE_CLASS = ("f1", "jaccard", "precision", "recall")
_FOR_MANY_CLASSES = {"roc_auc": "roc_auc_ovr"} | {name: f"{name}_macro" for name in _OF_ONE_CLASS}


def _scorer(scoring: Any, targets: Targets) -> Any:
    if not isinstance(scoring, str):
        return scoring
    if targets.values is not None:
        return None if scoring == "r2" else metrics.get_scorer(scoring)
    classes = targets.classes
    if len(classes) > 2 and scoring in _FOR_MANY_CLASSES:
        raise ValueError(
            f"The scoring {scoring!r} is for two classes, and there are {len(classes)}. "
            f"Use {_FOR_MANY_CLASSES[scoring]!r}."
        )
    if scoring in _LOSSES:  # without `labels`, they fail on a fold that lacks a class
        options = {"labels": classes, "response_method": "predict_proba"}
        if scoring == "neg_brier_score" and len(classes) == 2:
            options["pos_label"] = classes[1]
        return metrics.make_scorer(_LOSSES[scoring], greater_is_better=False, **options)
    lacks_default = len(classes) == 2 and 1 not in classes.tolist()  # scikit-learn's positive label
    if lacks_default and scoring in (*_OF_ONE_CLASS, "average_precision"):
        method = "predict" if scoring in _OF_ONE_CLASS else "decision_function"
        metric = getattr(metrics, f"{scoring}_score")
        return metrics.make_scorer(metric, response_method=method, pos_label=classes[1])
    return None if scoring == "accuracy" else metrics.get_scorer(scoring)


def _takes_weights(scorer: Any) -> bool:
    """As `GridSearchCV` decides. A `make_scorer` has the argument even if its metric doesn't."""
    if hasattr(scorer, "_accept_sample_weight"):
        return scorer._accept_sample_weight()
    return "sample_weight" in signature(scorer).parameters


class Scoring(NamedTuple):
    """A tuner's `scoring`. With `routed` metadata it gets that alone, and else the weights."""

    scoring: Any
    routed: dict[str, Any] | None = None
    sample_weight: Any = None  # as the caller gave it, to know it among the metadata


class Scorer:
    """A scikit-learn scorer that is fed scores which are already computed.

    None is accuracy, or in a regression R². `rows` takes positions to those rows of X. Sample
    weights count in the score too.
    """

    def __init__(
        self, scoring: Scoring, targets: Targets, rows: Callable[[np.ndarray], Any]
    ) -> None:
        self.scoring, self.targets, self.rows = scoring, targets, rows
        self.scorer = _scorer(scoring.scoring, targets)
        self.is_log_loss = scoring.scoring == "neg_log_loss"
        self.is_weighted = targets.sample_weights is not None and scoring.routed is None
        if self.is_weighted and self.scorer is not None and not _takes_weights(self.scorer):
            self.is_weighted = False
            message = "The scoring takes no sample_weight, so the weights count only in the fits."
            warnings.warn(message, UserWarning, stacklevel=2)

    def __call__(
        self,
        fold: Fold,
        scores: np.ndarray,
        fitted: Callable[[], Any],
        to_probabilities: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> float:
        """Judge `scores`: the decision function on the fold's test rows, over the fold's classes.

        `fitted` gives the estimator itself. It is called only if the scorer wants more than those
        scores, their labels and, with `to_probabilities`, their probabilities.
        """
        targets, weights = self.targets, fold.test_weights
        if targets.values is not None:
            return self._of_regression(fold, targets.values[fold.test], scores, fitted)
        if self.scorer is None:
            is_right = fold.present[top_class(scores)] == targets.codes[fold.test]
            return float(np.average(is_right, weights=weights))
        if self.is_log_loss and to_probabilities is not None:  # the default: skip the checks
            chances = _for_all_classes(to_probabilities(scores), fold.present, targets.classes, 0.0)
            own = chances[np.arange(len(chances)), targets.codes[fold.test]]
            return float(np.average(np.log(own.clip(_EPS, 1 - _EPS)), weights=weights))
        X = self.rows(fold.test)
        model = _HeldOut(targets.classes, fold.present, X, scores, fitted, to_probabilities)
        labels = targets.classes[targets.codes[fold.test]]
        return float(self.scorer(model, X, labels, **self._metadata(fold)))

    def _of_regression(
        self, fold: Fold, values: np.ndarray, predictions: np.ndarray, fitted: Callable[[], Any]
    ) -> float:
        if self.scorer is not None:
            model = _HeldOutRegressor(X := self.rows(fold.test), predictions, fitted)
            return float(self.scorer(model, X, values, **self._metadata(fold)))
        mean = partial(np.average, weights=fold.test_weights)
        error, variance = mean((values - predictions) ** 2), mean((values - mean(values)) ** 2)
        return float(1 - error / variance if np.ptp(values) else not error)

    def _metadata(self, fold: Fold) -> dict[str, Any]:
        if self.scoring.routed is None:
            return {"sample_weight": fold.test_weights} if self.is_weighted else {}
        rows = fold.test if self.targets.kept is None else self.targets.kept[fold.test]

        def of_test_rows(value: Any) -> Any:
            if value is self.scoring.sample_weight:
                return fold.test_weights
            is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
            is_by_row = is_sequence and row_count(value) == self.targets.given.n_rows
            return _safe_indexing(value, rows) if is_by_row else value

        return {name: of_test_rows(value) for name, value in self.scoring.routed.items()}


class _StandIn(BaseEstimator):
    """For a fold's estimator, which is `fitted` only if more is asked than the `scores` of `X`."""

    def __init__(self, X: Any, scores: Any, fitted: Any) -> None:
        self.X, self.scores, self.fitted = X, scores, fitted

    @cached_property
    def _estimator(self) -> Any:
        return self.fitted()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._estimator, name)


class _HeldOutRegressor(RegressorMixin, _StandIn):
    def predict(self, X: Any) -> np.ndarray:
        return self.scores if X is self.X else self._estimator.predict(X)


class _HeldOut(ClassifierMixin, _StandIn):
    """It has a column for each class, even one that the fold lacks."""

    def __init__(
        self, classes: Any, present: Any, X: Any, scores: Any, fitted: Any, to_probabilities: Any
    ) -> None:
        super().__init__(X, scores, fitted)
        self.classes = self.classes_ = classes
        self.present, self.to_probabilities = present, to_probabilities

    def _scores_of(self, X: Any) -> np.ndarray:
        return self.scores if X is self.X else self._estimator.decision_function(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.present[top_class(self._scores_of(X))]]

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._scores_of(X)
        if len(self.present) == len(self.classes_):
            return scores
        scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
        return _for_all_classes(scores, self.present, self.classes_, scores.min() - 1)

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.to_probabilities is None:
            if not hasattr(self._estimator, "predict_proba"):
                raise ValueError(
                    "The scoring needs probabilities, and this model gives none. Use one that "
                    "judges labels or scores, such as 'accuracy' or 'roc_auc'."
                )
            chances = self._estimator.predict_proba(X)
        else:
            chances = self.to_probabilities(self._scores_of(X))
        return _for_all_classes(chances, self.present, self.classes_, 0.0)


def _for_all_classes(
    columns: np.ndarray, present: np.ndarray, classes: np.ndarray, absent: float
) -> np.ndarray:
    widened = np.full((len(columns), len(classes)), absent)
    widened[:, present] = columns
    return widened
