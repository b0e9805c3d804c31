"""Whether a hard margin's coefficients, growing without end, show that there is none.

Scaled to sum to 1 on each side, they name a point in each class's convex hull. The two count as one
if they lie as close as rounded kernel values can tell.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.compute.jit import compiled
from separatrix.compute.precise import precise_dot
from separatrix.kernel.matrix import KernelMatrix, U
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.problems.kernels import Kernel

_CLOSEST = 32 * U  # a squared distance, over the square of the rows' mean size
_NEGLIGIBLE = 1e-9  # a share of the largest coefficient
_MOST_WHITENING_WORK = 1e8


def common_point(matrix: KernelMatrix, rows: np.ndarray, coef: np.ndarray) -> np.ndarray | None:
    """Weights for the rows that give both classes the same mean in feature space, or None."""
    for least in (_NEGLIGIBLE * np.abs(coef).max(), 0.0):
        positive, negative = coef * (coef > least), coef * (coef < -least)
        if positive.any() and negative.any():
            weights = positive / positive.sum() - negative / negative.sum()
            if _cancel(matrix, rows[weights != 0], weights[weights != 0]):
                return np.abs(weights)
    return None


def _cancel(matrix: KernelMatrix, rows: np.ndarray, weights: np.ndarray) -> bool:
    if isinstance(matrix, ComputedKernel):
        if matrix.is_radial:  # it separates any distinct rows
            return False
        kernel = Kernel(matrix.kernel.name, 1.0, matrix.kernel.degree)
        if kernel.name == "intersection":
            X = _ranked(matrix.X[rows])
        elif (X := _whitened(matrix, rows, np.abs(weights))) is None:
            return False
        matrix, rows = ComputedKernel(X, kernel), np.arange(len(rows))
    squared_distance = weights @ matrix.exact.symmetric_product(rows, weights)
    return bool(abs(squared_distance) <= _CLOSEST * (np.abs(weights) @ matrix.sizes[rows]) ** 2)


def _ranked(X: Any) -> Any:
    """The intersection kernel spans all sums of functions of one column, so only order matters."""
    X = sp.csr_array(X, dtype=np.float64)
    X.data = np.unique(np.append(X.data, 0.0), return_inverse=True)[1][:-1].astype(np.float64)
    return X


def _whitened(matrix: ComputedKernel, rows: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """These rows in a basis where no direction is dwarfed by a large column or a sentinel.

    Polynomials in any basis of the columns are the same functions, so they separate the same rows.
    """
    X = matrix.X[rows]
    X = X[:, np.unique(X.indices)] if sp.issparse(X) else X
    if X.shape[0] * X.shape[1] * min(X.shape) > _MOST_WHITENING_WORK:
        return None
    X = np.c_[X.toarray() if sp.issparse(X) else X, np.full(len(rows), matrix.kernel.coef0 > 0.0)]
    X = _balanced(X.astype(np.float64), weights)
    directions = np.linalg.svd(np.sqrt(weights)[:, None] * X, full_matrices=False)[2]
    return _balanced(_precise_product(X, directions.copy()), weights)


def _balanced(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column divided, exactly, by a power of two near its size."""
    return np.ascontiguousarray(np.ldexp(X, -np.frexp(np.sqrt(weights @ X**2))[1]))


@compiled
def _precise_product(rows: Any, directions: Any) -> np.ndarray:
    product = np.empty((len(rows), len(directions)))
    for i in range(len(rows)):
        for j in range(len(directions)):
            product[i, j] = precise_dot(0.0, 1.0, rows[i], directions[j])
    return product
