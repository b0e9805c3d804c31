"""A model file of LIBSVM or LIBLINEAR as something that scores a file's rows."""

from typing import Any

from separatrix.io.libsvm_models.reading import read_predicting_model
from separatrix.tables.columns.indexed import IndexedEncoder
from separatrix.tables.columns.predictor import Predictor


def read_libsvm_predictor(path: Any) -> Predictor:
    model = read_predicting_model(path)
    encoder = IndexedEncoder(width=model.kernel_width)
    if model.task == "regression":
        return Predictor.of_regression(encoder, model.scores)
    if model.task == "one class":
        return Predictor.of_one_class(encoder, model.scores)
    return Predictor(encoder, model.scores, model.classes, model.has_probabilities)
