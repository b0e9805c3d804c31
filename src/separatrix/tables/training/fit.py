"""Fitting any of the estimators to a table's features, with its weights, stakes and groups."""

from math import inf
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from separatrix import LogisticRegression, LogisticRegressionCV
from separatrix.estimators.model_selection.folds import ShuffledSplits, is_number
from separatrix.tables.training.examples import Encoded, Examples, labels_for_fit
from separatrix.tables.training.timeline import folds_in_time


def is_logistic(estimator: Any) -> bool:
    """Whether it is our own logistic regression, or its tuner."""
    return isinstance(estimator, LogisticRegression | LogisticRegressionCV)


def takes_constraints(estimator: Any) -> bool:
    return is_logistic(estimator) and not getattr(estimator, "firth", False)


def is_unpenalised(estimator: Any) -> bool:
    """Logistic regression without a penalty, to which a full set of indicators is collinear."""
    settings = estimator.get_params()
    if not (hasattr(estimator, "predict_log_proba") and "l1_ratio" in settings):
        return False
    no_penalty = settings.get("C") == inf or settings.get("penalty", "") is None
    return no_penalty or settings.get("alpha") == 0 or bool(settings.get("firth"))


def is_tuner(estimator: Any) -> bool:
    return hasattr(estimator, "Cs") and hasattr(estimator, "cv")


def fit_estimator(
    estimator: Any, encoded: Encoded, examples: Examples, weights: np.ndarray | None, seed: Any
) -> None:
    extras: dict[str, Any] = {} if weights is None else {"sample_weight": weights}
    if not is_tuner(estimator):
        if getattr(examples, "groups", None) is not None and has_fit_parameter(estimator, "groups"):
            extras["groups"] = examples.groups  # for its standard errors
        estimator.fit(encoded.features, encoded.y, **extras)
        return
    cv = estimator.cv
    if examples.times is not None:
        if not is_number(cv):
            raise ValueError("With time, the folds follow it. Give the tuner's cv as a number.")
        estimator.cv = folds_in_time(cv, examples.times, examples.copies)
    elif is_number(cv):
        # Files are often sorted, and folds of consecutive rows would then differ in kind.
        counts = np.ones(examples.n_rows) if examples.copies is None else examples.copies
        estimator.cv = ShuffledSplits(cv, examples.codes, examples.groups, seed, counts)
    elif examples.groups is not None:
        extras["groups"] = examples.groups
    estimator.fit(encoded.features, encoded.y, **extras)
    estimator.cv = cv  # the model should not carry the splits


def fit_classifier(
    estimator: Any, encoded: Encoded, examples: Examples, stakes: np.ndarray | None, seed: Any
) -> None:
    """`stakes`, if any, weight the classes."""
    settings, weights = estimator.get_params(), examples.weights
    classes, labels = examples.classes, labels_for_fit(examples.classes)
    class_weight = settings.get("class_weight")
    if stakes is not None:
        if class_weight is not None:
            raise ValueError("Give either balance and costs, or the estimator's class_weight.")
        if is_tuner(estimator):  # as weights of the rows, they count in the folds' scores too
            weights = stakes[examples.codes] * (1.0 if weights is None else weights)
        else:
            class_weight = dict(zip(classes.tolist(), stakes.tolist(), strict=True))
    if isinstance(class_weight, dict):
        own = dict(zip(classes.tolist(), labels.tolist(), strict=True))
        estimator.class_weight = {own.get(label, label): w for label, w in class_weight.items()}
    if "decision_function_shape" in settings:
        estimator.set_params(decision_function_shape="ovr")
    fit_estimator(estimator, encoded, examples, weights, seed)
    if isinstance(class_weight, dict):
        estimator.class_weight = class_weight
    if labels is not classes and "classes_" in vars(estimator):
        estimator.classes_ = classes
