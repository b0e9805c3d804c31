"""Fitting any of the classifiers to a table's features, with its weights, stakes and groups."""

from math import inf
from typing import Any

import numpy as np

from separatrix.estimators.examples import Examples


def is_unpenalised(estimator: Any) -> bool:
    """Logistic regression without a penalty, to which a full set of indicators is collinear."""
    settings = estimator.get_params()
    if not (hasattr(estimator, "predict_log_proba") and "l1_ratio" in settings):
        return False
    no_penalty = settings.get("C") == inf or settings.get("penalty", "") is None
    return no_penalty or bool(settings.get("firth"))


def is_tuner(estimator: Any) -> bool:
    return hasattr(estimator, "Cs") and hasattr(estimator, "cv")


def fit_classifier(
    estimator: Any, features: Any, examples: Examples, stakes: np.ndarray | None, seed: Any
) -> None:
    """`stakes`, if any, weight the classes."""
    settings, weights = estimator.get_params(), examples.weights
    if stakes is not None:
        if settings["class_weight"] is not None:
            raise ValueError("Give either balance and costs, or the estimator's class_weight.")
        if is_tuner(estimator):  # as weights of the rows, they count in the folds' scores too
            weights = stakes[examples.codes] * (1.0 if weights is None else weights)
        else:
            by_class = zip(examples.classes.tolist(), stakes.tolist(), strict=True)
            estimator.set_params(class_weight=dict(by_class))
    if "decision_function_shape" in settings:
        estimator.set_params(decision_function_shape="ovr")
    extras: dict[str, Any] = {} if weights is None else {"sample_weight": weights}
    if is_tuner(estimator):
        from separatrix.estimators.tuning import shuffled_splits  # slow to import

        if estimator.cv is None or isinstance(estimator.cv, int):
            # Files are often sorted, and folds of consecutive rows would then differ in kind.
            estimator.cv = shuffled_splits(estimator.cv, examples.codes, examples.groups, seed)
        elif examples.groups is not None:
            extras["groups"] = examples.groups
    estimator.fit(features, examples.classes[examples.codes], **extras)
    if is_tuner(estimator):
        estimator.cv = settings["cv"]  # the model should not carry the splits
    if len(estimator.classes_) != len(examples.classes):
        raise ValueError("The estimator's class_weight gives a class no weight at all.")
