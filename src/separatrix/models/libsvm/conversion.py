"""One of our kernel models as LIBSVM's."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.models.kernel import KernelModel
from separatrix.models.libsvm.kernel import TASKS, LibsvmModel
from separatrix.models.remainders import with_remainders

_NEGLIGIBLE_SCORE = 1e-6


def as_libsvm_model(kind: str, labels: np.ndarray, model: KernelModel) -> LibsvmModel:
    """Its support vectors and weights have a column for each index from 0."""
    model = replace(model, support_vectors=sp.csr_array(model.support_vectors))
    if model.coef is not None:
        model = with_remainders(model, _NEGLIGIBLE_SCORE)
    side = -1.0 if TASKS[kind] == "classification" and len(labels) == 2 else 1.0
    arrays = model.support_vectors, model.n_support, side * model.dual_coef, -side * model.intercept
    found = LibsvmModel(kind, labels, model.kernel, *arrays)
    if model.calibration is None:
        return found
    slopes, offsets = model.calibration
    return replace(found, prob_a=-slopes, prob_b=-side * offsets)


def numbered_from_one(X: Any) -> Any:
    """With an empty column for index 0."""
    X = sp.csr_array(X)
    return sp.csr_array((X.data, X.indices + 1, X.indptr), (X.shape[0], X.shape[1] + 1))
