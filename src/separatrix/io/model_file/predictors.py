"""A saved model as something that scores rows. Few need scikit-learn or Numba."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import separatrix
from separatrix.io.libsvm_models import is_libsvm_model
from separatrix.io.model_file.saving import read_saved
from separatrix.io.model_file.scalers import offsets_and_scales, steps_of
from separatrix.io.model_file.shapes import TABLE_MODELS, WITHOUT_CLASSES
from separatrix.io.model_file.values import Saved
from separatrix.models.linear import linear_scores
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.numbered import NumberedEncoder
from separatrix.tables.columns.predictor import Predictor, Score, line_of
from separatrix.tables.columns.quantities import Number

_NYSTROEM = ("NystroemSVC", "NystroemSVCCV")
_KERNEL_REGRESSIONS = ("NuSVR", "SVR", "SVRCV")
_LINEAR_WITH_PROBABILITIES = {
    "LinearSVC": False,
    "LinearSVCCV": False,
    "LinearSVR": False,
    "LogisticRegression": True,
    "LogisticRegressionCV": True,
    "SigmoidPerceptron": True,
}


def classifier_of(saved: Saved) -> Saved:
    """The estimator that scores the features: the model itself, or the one inside it."""
    saved = saved.attributes.get("table_", saved)  # a scene's
    return saved.attributes["estimator_"] if saved.kind in TABLE_MODELS else steps_of(saved)[-1]


def linear_parts(classifier: Saved) -> tuple[Any, Any] | None:
    """The coefficients and intercepts, if the scores are just w·x + b."""
    if classifier.kind in _KERNEL_REGRESSIONS:
        model = classifier.attributes["model_"]
        return None if model.coef is None else (model.coef, model.intercept)
    if classifier.kind not in _LINEAR_WITH_PROBABILITIES:
        return None
    coef = classifier.attributes["coef_"]
    coef = coef.toarray() if hasattr(coef, "toarray") else np.atleast_2d(coef)
    return coef, classifier.attributes["intercept_"]


def read_predictor(path: Any) -> Predictor:
    """Of a model file of ours, of LIBSVM or of LIBLINEAR."""
    if not is_libsvm_model(path):
        return predictor_of(read_saved(path))
    from separatrix.io.libsvm_models.predictor import read_libsvm_predictor

    return read_libsvm_predictor(path)


def predictor_of(saved: Saved) -> Predictor:
    saved = saved.attributes.get("table_", saved)
    classifier = classifier_of(saved)
    model = classifier.attributes.get("model_")
    score: Any
    if line := linear_parts(classifier):
        score = partial(linear_scores, coef=line[0], intercept=line[1])
        probabilistic = _LINEAR_WITH_PROBABILITIES.get(classifier.kind, False)
    elif classifier.kind in _NYSTROEM:
        from separatrix.models.nystroem import nystroem_scores

        score = partial(nystroem_scores, model=classifier.parameters | classifier.attributes)
        probabilistic = False
    elif classifier.kind in separatrix.__all__ and model and model.kernel.name != "precomputed":
        from separatrix.io.model_file.kernel_scores import KernelScores

        has_classes = "classes_" in classifier.attributes
        score = KernelScores(model, has_classes, classifier.parameters.get("n_jobs"))
        probabilistic, scaled = model.calibration is not None, model.calibrated_model
        if scaled.coef is not None and len(scaled.coef) == 1:  # votes between pairs are no line
            line = scaled.coef, scaled.intercept
    else:
        estimator = classifier.revived()
        vars(estimator).pop("feature_names_in_", None)  # the encoder has matched them
        estimator.decision_function_shape = "ovr"
        score, line = getattr(estimator, "decision_function", estimator.predict), line_of(estimator)
        probabilistic = hasattr(estimator, "predict_proba")
    return replace(_scoring_by(saved, score, probabilistic), line=line)


def _scoring_by(saved: Saved, score: Score, probabilistic: bool) -> Predictor:
    kind, fitted = classifier_of(saved).kind, classifier_of(saved).attributes
    if saved.kind in TABLE_MODELS:
        return Predictor.of_table(saved.parameters | saved.attributes, score, probabilistic)
    encoder, model = _plain_columns(saved), fitted.get("model_")
    if kind == "OneClassSVM":
        return Predictor.of_one_class(encoder, score, kernel_model=model)
    if kind in WITHOUT_CLASSES:
        return Predictor.of_regression(encoder, score, kernel_model=model)
    return Predictor(encoder, score, fitted["classes_"], probabilistic, kernel_model=model)


def _plain_columns(saved: Saved) -> Encoder | NumberedEncoder:
    """For a model fitted in Python: a frame's columns by name, or an array's by number."""
    *scalers, estimator = steps = steps_of(saved)
    width = estimator.attributes["n_features_in_"]
    offsets, scales = offsets_and_scales(scalers, width)
    if (names := steps[0].attributes.get("feature_names_in_")) is not None:
        columns = zip(names, offsets.tolist(), scales.tolist(), strict=True)
        return Encoder([Number(*column, required=True) for column in columns])
    if not scalers:
        return NumberedEncoder(1, width)
    no_spans = np.array([[-np.inf], [np.inf]]).repeat(width, axis=1)
    return NumberedEncoder(1, width, scales, 1 + np.arange(width), offsets, no_spans)
