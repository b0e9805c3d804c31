"""Our fitted models as scikit-learn's own."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from separatrix.io.exports import ExportError
from separatrix.io.exports.scikit_learn.columns import transformer_for
from separatrix.io.exports.scikit_learn.estimators import Outputs, counterpart
from separatrix.io.model_file.values import is_ours


def to_sklearn(model: Any) -> Any:
    """scikit-learn's own fitted estimator or pipeline, with the same scores. It shares no array.

    `model` is one of our fitted estimators or table models, or a pipeline that ends in one. A
    ValueError gives the reason if scikit-learn has no way to compute its scores.

    Examples
    --------
    >>> from separatrix import SVC, to_sklearn
    >>> type(to_sklearn(SVC().fit([[0], [1]], [0, 1]))).__module__
    'sklearn.svm._classes'
    """
    if isinstance(model, Pipeline):
        *steps, (name, last) = model.steps
        return Pipeline([*deepcopy(steps), (name, to_sklearn(last))])
    if not is_ours(model):
        kind = type(model).__name__
        raise TypeError(f"to_sklearn takes a model that separatrix fitted, not a {kind}.")
    check_is_fitted(model)
    try:
        if hasattr(model, "encoder_"):
            return deepcopy(_of_table(model))
        return deepcopy(counterpart(model, Outputs(getattr(model, "classes_", None))))
    except ExportError as reason:
        raise ValueError(f"scikit-learn can't give this model's scores: {reason}.") from None


def _of_table(model: Any) -> Pipeline:
    if not is_ours(model.estimator_):
        raise ExportError("the estimator inside is not one of separatrix's")
    if getattr(model, "stakes_", None) is not None:
        raise ExportError("it predicts the likeliest label, and this model weighs costs or balance")
    outputs = Outputs(getattr(model, "classes_", None))
    if hasattr(model, "target_column_"):
        outputs = Outputs(None, model.target_column_.scale, model.target_column_.offset)
    elif (order := getattr(model, "order_", None)) is not None and (np.diff(order) < 0).any():
        is_binary = len(order) == 2
        outputs = Outputs(model.classes_, -1.0) if is_binary else outputs._replace(order=order)
    last = counterpart(model.estimator_, outputs)
    takes_sparse = not hasattr(last, "support_")
    return Pipeline([("columns", transformer_for(model.encoder_, takes_sparse)), ("model", last)])
