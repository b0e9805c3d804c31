"""One of our kernel models as LIBSVM's."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.models.kernel import KernelModel
from separatrix.models.libsvm.kernel import TASKS, LibsvmModel

_NEGLIGIBLE_SCORE = 1e-6


def as_libsvm_model(kind: str, labels: np.ndarray, model: KernelModel) -> LibsvmModel:
    """Its support vectors and weights have a column for each index from 0."""
    model = replace(model, support_vectors=sp.csr_array(model.support_vectors))
    if model.coef is not None:
        model = _with_remainders(model)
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


def _with_remainders(model: KernelModel) -> KernelModel:
    """A linear solver proves w itself, and its Σ βx may fall a little short of that.

    The file holds only such sums, so a pair's remainder becomes one more support vector.
    """
    vectors = model.support_vectors
    remainders = model.coef - (model.sparse_pair_weights() @ vectors).toarray()
    longest = np.sqrt(vectors.multiply(vectors).sum(axis=1).max(initial=1.0))
    pairs = np.flatnonzero(longest * np.linalg.norm(remainders, axis=1) > _NEGLIGIBLE_SCORE)
    if not len(pairs):
        return model
    n_classes = len(model.n_support)
    first, second = (side[pairs] for side in np.triu_indices(n_classes, 1))
    coefs = np.zeros((n_classes - 1, len(pairs)))
    coefs[second - 1, np.arange(len(pairs))] = 1.0
    owners = np.append(np.arange(n_classes).repeat(model.n_support), first)
    order = owners.argsort(kind="stable")
    return replace(
        model,
        support_vectors=sp.vstack([vectors, sp.csr_array(remainders[pairs])], "csr")[order],
        n_support=np.bincount(owners, minlength=n_classes),
        dual_coef=np.hstack([model.dual_coef, coefs])[:, order],
    )
