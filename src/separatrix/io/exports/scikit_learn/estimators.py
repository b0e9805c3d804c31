"""scikit-learn's estimators, given the fitted attributes of ours."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from separatrix.io.exports import ExportError
from separatrix.models.kernel import KernelModel
from separatrix.models.remainders import with_remainders

_SAME_IN_BOTH = ("C", "nu", "epsilon", "loss", "penalty", "l1_ratio", "fit_intercept")
_KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
_NEGLIGIBLE_SCORE = 1e-10


class Outputs(NamedTuple):
    """What a table model makes of its estimator's scores. Score j is for `classes[order[j]]`."""

    classes: np.ndarray | None
    scale: float = 1.0
    offset: float = 0.0
    order: np.ndarray | None = None


def counterpart(model: Any, outputs: Outputs) -> Any:
    if hasattr(model, "landmarks_"):
        return _nystroem(model, outputs)
    if hasattr(model, "model_"):
        return _kernel_machine(model, outputs)
    if outputs.classes is None:
        other = _like(model, svm.LinearSVR)
    elif hasattr(model, "predict_proba"):
        other = _like(model, LogisticRegression)
        other.solver = "saga" if other.l1_ratio else "lbfgs"
    else:
        other = _like(model, svm.LinearSVC)
    return _with_weights(other, model, outputs)


def _like(model: Any, kind: type) -> Any:
    """With the parameters that state the problem, as a tuner chose them, and the same columns."""
    other = kind()
    given = model.get_params(deep=False) | getattr(model, "best_params_", {})
    shared = given.keys() & other.get_params().keys() & set(_SAME_IN_BOTH)
    other.set_params(**{name: given[name] for name in shared})
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(model, name):
            setattr(other, name, getattr(model, name))
    return other


def _with_weights(other: Any, model: Any, outputs: Outputs) -> Any:
    coef = model.coef_.toarray() if sp.issparse(model.coef_) else model.coef_
    rows = slice(None) if outputs.order is None else outputs.order.argsort()
    other.coef_ = outputs.scale * coef[rows]
    other.intercept_ = outputs.offset + outputs.scale * model.intercept_[rows]
    other.n_iter_ = getattr(model, "n_iter_", 0)
    if outputs.classes is not None:
        other.classes_ = outputs.classes
    return other


def _nystroem(model: Any, outputs: Outputs) -> Pipeline:
    features, size = _like(model, Nystroem), model.landmarks_.shape[0]
    features.set_params(gamma=model.gamma_, n_components=size)
    features.components_, features.normalization_ = model.landmarks_, model.basis_.T
    features._n_features_out = size
    linear = _with_weights(_like(model.linear_, svm.LinearSVC), model.linear_, outputs)
    return Pipeline([("nystroem", features), ("linearsvc", linear)])


def _kernel_machine(model: Any, outputs: Outputs) -> Any:
    own: KernelModel = model.model_.calibrated_model
    n_classes = 0 if outputs.classes is None else len(outputs.classes)
    is_calibrated = model.model_.calibration is not None
    if callable(model.kernel):
        raise ExportError(
            "for a kernel function it needs every training row. Precompute the kernel"
        )
    if own.kernel.name not in _KERNELS:
        raise ExportError(f"its SVMs have no {own.kernel.name} kernel")
    if is_calibrated and n_classes > 2:
        raise ExportError("it combines many classes' probabilities in another way")
    if outputs.order is not None:
        raise ExportError("its classes are in sorted order, and this model's pairs are not")
    if own.coef is not None:
        own = with_remainders(own, _NEGLIGIBLE_SCORE)
    if not len(own.support):
        raise ExportError("it needs a support vector, and this model is a constant")
    other = _like(model, getattr(svm, type(model).__name__.removesuffix("CV")))
    other.set_params(kernel=own.kernel.name, gamma=own.kernel.gamma)
    other.set_params(degree=own.kernel.degree, coef0=own.kernel.coef0)
    _set_arrays(other, own, outputs)
    other.shape_fit_, other.fit_status_ = model.shape_fit_, model.fit_status_
    other.n_iter_ = model.n_iter_
    # Its positive side is the first class's, whose chance is 1 / (1 + exp(A × score + B)).
    other._probA, other._probB = np.full(int(is_calibrated), -1.0), np.zeros(int(is_calibrated))
    other._effective_probability = is_calibrated
    if n_classes:
        other.classes_, other.class_weight_ = outputs.classes, model.class_weight_
        shape = model.decision_function_shape
        other.set_params(decision_function_shape=shape, break_ties=n_classes > 2 and shape == "ovr")
        other.set_params(**{"probability": True} if is_calibrated else {})
    if isinstance(other, svm.OneClassSVM):
        other.offset_ = -other.intercept_
    return other


def _set_arrays(other: Any, own: KernelModel, outputs: Outputs) -> None:
    """The private ones are those that its compiled code reads."""
    other._gamma, other._sparse = own.kernel.gamma, sp.issparse(own.support_vectors)
    other.support_, other._n_support = own.support.astype(np.int32), own.n_support.astype(np.int32)
    other.support_vectors_ = own.support_vectors
    other.dual_coef_ = np.ascontiguousarray(outputs.scale * own.dual_coef)
    other.intercept_ = outputs.offset + outputs.scale * own.intercept
    if other._sparse:
        other.support_vectors_ = _narrow_indices(own.support_vectors.sorted_indices())
        every_entry = _narrow_indices(sp.csr_array(np.ones(other.dual_coef_.shape)))
        every_entry.data = other.dual_coef_.ravel()
        other.dual_coef_ = every_entry
    side = -1.0 if outputs.classes is not None and len(outputs.classes) == 2 else 1.0
    other._dual_coef_, other._intercept_ = side * other.dual_coef_, side * other.intercept_


def _narrow_indices(matrix: Any) -> Any:
    parts = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return sp.csr_matrix(parts, matrix.shape)
