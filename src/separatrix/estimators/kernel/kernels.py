"""From an estimator's kernel arguments and rows to the matrix that solvers see."""

from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import validate_data

from separatrix.compute.threads import parallel_map
from separatrix.estimators.validation.inputs import refuse_masked, row_count, sound
from separatrix.estimators.validation.parameters import NOT_NEGATIVE, one_of
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.kernel.matrix.given import (
    MOST_ROWS_CHECKED,
    CalledKernel,
    NonFiniteKernelError,
    StoredKernel,
    from_one_triangle,
)
from separatrix.models.checks import refuse_nonfinite
from separatrix.problems.kernels import PRODUCT, Kernel

GAMMA = one_of("scale", "auto") | NOT_NEGATIVE

_CELLS_AT_ONCE = 1 << 17


def as_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """For a kernel function, which may take rows of any kind, such as a list of strings."""
    X = sound(X)
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], list | tuple | np.ndarray):
        with suppress(ValueError, TypeError):
            X = np.array(X, dtype=np.float64)
    if len(getattr(X, "shape", ())) == 2:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        for name in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(name, None)
    return X


def resolve_gamma(
    gamma: Any, X: Any, sample_weights: np.ndarray | None, name: str = "rbf"
) -> float:
    """ "scale" is 1 / (columns × variance of all values), with a row counted by its weight.

    For the Laplacian and chi-squared kernels it is 1 / `mean_distance`.
    """
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "scale" and (kernel := Kernel(name)).term != PRODUCT:
        return scaled_gamma(1, mean_distance(kernel, X, sample_weights))
    return scaled_gamma(X.shape[1], 1.0 if gamma == "auto" else variance_of(X, sample_weights))


def scaled_gamma(n_columns: int, variance: float) -> float:
    if not variance < np.inf or 0 < variance < 1e-300:
        raise ValueError("The variance of X is outside float64's range. Rescale the columns.")
    return 1 / (n_columns * variance) if variance > 0 else 1.0


def variance_of(X: Any, sample_weights: np.ndarray | None) -> float:
    n_rows, n_columns = X.shape
    shares = np.full(n_rows, 1.0) if sample_weights is None else sample_weights
    shares = shares / (shares.sum() * n_columns)
    with np.errstate(over="ignore", invalid="ignore"):
        if sp.issparse(X):
            lengths = np.diff(X.indptr)
            entry_shares = np.repeat(shares, lengths)
            mean = entry_shares @ X.data
            return float(
                entry_shares @ (X.data - mean) ** 2 + shares @ (n_columns - lengths) * mean**2
            )
    step = 1 + _CELLS_AT_ONCE // n_columns
    # About a typical value, so that an offset does not cancel and constant data gives zero.
    origin = np.float64(X[shares.argmax(), n_columns // 2])

    def moments(first: int) -> tuple[float, float]:
        with np.errstate(over="ignore", invalid="ignore"):
            block = np.subtract(
                X[first : first + step], origin, order="C"
            )  # the same in any layout
            share = shares[first : first + step]
            return (share @ block).sum(), share @ np.einsum("ij,ij->i", block, block)

    mean, square = np.sum(parallel_map(moments, range(0, n_rows, step)), axis=0).tolist()
    return square - mean * mean


def mean_distance(kernel: Kernel, X: Any, sample_weights: np.ndarray | None) -> float:
    """Of the rows from their mean, as a radial kernel measures it."""
    shares = np.full(X.shape[0], 1.0) if sample_weights is None else sample_weights
    shares = shares / shares.sum()
    if sp.issparse(X):
        entry_shares = np.repeat(shares, np.diff(X.indptr))
        used, columns = np.unique(X.indices, return_inverse=True)
        mean = np.bincount(columns, entry_shares * X.data, len(used))
        zero_shares = np.maximum(1 - np.bincount(columns, entry_shares, len(used)), 0)
        distance = entry_shares @ kernel.by_column(X.data, mean[columns])
        distance += zero_shares @ kernel.by_column(0.0, mean)
    else:
        step = 1 + _CELLS_AT_ONCE // X.shape[1]
        blocks = [slice(first, first + step) for first in range(0, len(X), step)]
        origin = X[0].astype(np.float64)  # so that a constant column's mean is exact
        mean = origin + sum(shares[rows] @ (X[rows] - origin) for rows in blocks)
        parts = parallel_map(lambda rows: shares[rows] @ kernel.by_column(X[rows], mean), blocks)
        distance = np.sum(parts)
    return float(distance)


def training_matrix(kernel: Kernel, function: Any, X: Any, cache_bytes: float) -> KernelMatrix:
    """`function` is the user's kernel, or None."""
    if kernel.name != "precomputed":
        return ComputedKernel(X, kernel)
    if function is None:
        try:
            return StoredKernel(X)
        except NonFiniteKernelError:
            refuse_nonfinite(X)
            raise
    size = row_count(X)
    if size <= MOST_ROWS_CHECKED:
        return StoredKernel(call_kernel(function, X, X))
    lock = Lock()  # the function may keep state, such as a vectoriser that it refits

    def between(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        with lock:
            return call_kernel(function, take_rows(X, left), take_rows(X, right))

    if 8 * size * size <= cache_bytes:
        return StoredKernel(from_one_triangle(between, size))
    return CalledKernel(between, size)


def call_kernel(function: Callable[[Any, Any], Any], left: Any, right: Any) -> np.ndarray:
    values = function(left, right)
    refuse_masked(values, "of kernel values")
    values = np.asarray(values.toarray() if sp.issparse(values) else values, dtype=np.float64)
    if values.shape != (expected := (row_count(left), row_count(right))):
        raise ValueError(f"The kernel function returned shape {values.shape}, not {expected}.")
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return values


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X[rows] if isinstance(X, np.ndarray) else _safe_indexing(X, rows)
