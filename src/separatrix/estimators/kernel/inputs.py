"""A kernel SVM's training set, checked, and its refusal where no hard margin can exist."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.errors import NotSeparableError
from separatrix.estimators.kernel import kernels as svc_kernels
from separatrix.estimators.validation.inputs import Targets, as_features, as_targets, row_count
from separatrix.models.checks import refuse_negative, refuse_nonfinite
from separatrix.problems.kernels import Kernel

_MOST_CLASSES = 1000  # half a million pairs


class TrainingSet(NamedTuple):
    """The rows that have weight."""

    X: Any
    targets: Targets

    def as_given(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.targets.kept is None else self.targets.kept[rows]


def training_set(estimator: Any, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
    """A classifier's."""
    X = checked_rows(estimator, X)
    targets = as_targets(y, row_count(X), sample_weight, estimator.class_weight)
    if (n_classes := len(targets.given.classes)) > _MOST_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes. A kernel SVM fits every pair of them, and "
            f"takes at most {_MOST_CLASSES:,}. LinearSVC and LogisticRegression take more."
        )
    data = rows_with_weight(estimator, X, targets)
    if estimator.kernel == "precomputed" and len(targets.classes) == 1:  # no pair uses a value
        return data._replace(X=np.zeros(data.X.shape))
    return data


def checked_rows(estimator: Any, X: Any) -> Any:
    is_precomputed = estimator.kernel == "precomputed"
    if callable(estimator.kernel):
        X = svc_kernels.as_rows(estimator, X, reset=True)
    else:
        X = as_features(estimator, X, reset=True)
    if is_precomputed and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    if is_precomputed and X.shape[0] != X.shape[1]:
        refuse_nonfinite(X)
        raise ValueError(
            f"Precomputed matrix must be a square matrix. Input is a {len(X)}x{X.shape[1]} matrix."
        )
    return X


def rows_with_weight(estimator: Any, X: Any, targets: Targets) -> TrainingSet:
    is_precomputed = estimator.kernel == "precomputed"
    # A whole precomputed matrix is checked in the pass that tests its symmetry.
    if not (callable(estimator.kernel) or (is_precomputed and targets.kept is None)):
        refuse_nonfinite(X, names := getattr(estimator, "feature_names_in_", None))
        refuse_negative(estimator.kernel, X, names)
    if (kept := targets.kept) is not None:
        X = X[np.ix_(kept, kept)] if is_precomputed else svc_kernels.take_rows(X, kept)
    if isinstance(X, np.ndarray):  # sums take the order of the memory, and their last bits follow
        X = np.ascontiguousarray(X)
    return TrainingSet(X, targets)


def check_hard_margin(kernel: Kernel, data: TrainingSet) -> None:
    if kernel.name in ("linear", "precomputed"):
        return
    if not kernel.is_positive_semidefinite:
        raise ValueError(
            "C=inf needs a positive semi-definite kernel: the sigmoid kernel, and a polynomial "
            "with negative coef0, have no feature space and so no margin. Use a finite C."
        )
    # A radial kernel separates any rows but identical ones, so look for those directly.
    X, codes, seen = data.X, data.targets.codes, dict[bytes, int]()
    if sp.issparse(X):
        X = X.copy()
        X.eliminate_zeros()
    for row, code in enumerate(codes):
        if kernel.gamma == 0:
            key = b""
        elif sp.issparse(X):
            entries = slice(X.indptr[row], X.indptr[row + 1])
            key = X.indices[entries].tobytes() + X.data[entries].tobytes()
        else:
            key = (X[row] + 0.0).tobytes()  # adding zero turns -0.0 into 0.0
        if codes[twin := seen.setdefault(key, row)] != code:
            weights = np.zeros(len(codes))
            weights[[twin, row]] = 1.0
            raise not_separable(data, weights)


def not_separable(data: TrainingSet, weights: np.ndarray) -> NotSeparableError:
    first, second = np.unique(data.targets.codes[weights > 0])
    proof = np.zeros(data.targets.given.n_rows)
    proof[data.as_given(np.arange(len(weights)))] = weights
    labels = data.targets.classes.tolist()
    subject = f"In the kernel's feature space, classes {labels[first]!r} and {labels[second]!r}"
    return NotSeparableError(proof, subject)
