"""Kernel values between new rows and fixed centres, in float64, for dense or sparse rows."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy  # which imports `scipy.sparse`, a slow one, only once it is used

from separatrix.problems.kernels import FAR_FROM_CENTRE, Kernel, central_row

_CELLS_AT_ONCE, _IN_CACHE = 1 << 20, 1 << 15
_NEGLIGIBLE_EXPONENT = -50.0


class KernelValues:
    """`values(prepared(X), columns)` is K(X, centres[columns]). Preparing serves many tiles."""

    def __init__(self, kernel: Kernel, centres: Any) -> None:
        self.kernel, self.is_rbf = kernel, kernel.name == "rbf"
        is_sparse = not isinstance(centres, np.ndarray)
        if is_sparse and np.prod(centres.shape) <= max(16 * centres.nnz, 1 << 16):
            centres = centres.toarray()
        self.is_sparse = not isinstance(centres, np.ndarray)
        self.centres = scipy.sparse.csr_array(centres) if self.is_sparse else centres
        self.origin = central_row(centres) if self.is_rbf and not self.is_sparse else None
        if self.is_rbf:
            moved = self.centres if self.origin is None else centres - self.origin
            self.reach = kernel.gamma * _squared_lengths(moved)
            self.is_far = self.reach.max() > FAR_FROM_CENTRE
        if self.origin is not None:
            # With two more columns, one matrix product gives the whole exponent.
            extra = -self.reach, np.full(len(moved), -kernel.gamma)
            self.factors = np.vstack([2 * kernel.gamma * moved.T, *extra])
        else:
            self.factors = self.centres.T.tocsr() if self.is_sparse else centres.T
        self.factors = self.factors if self.is_sparse else np.ascontiguousarray(self.factors)

    def prepared(self, X: Any) -> tuple[Any, Any]:
        if self.is_sparse:
            X = scipy.sparse.csr_array(X, dtype=np.float64)
            return X, X
        X = X if isinstance(X, np.ndarray) else X.toarray()
        if self.origin is None:
            return X, X.astype(np.float64, copy=False)
        extended = np.empty((len(X), X.shape[1] + 2))
        moved = np.subtract(X, self.origin, out=extended[:, :-2])
        extended[:, -2] = 1.0
        extended[:, -1] = np.vecdot(moved, moved)
        return X, extended

    def tile_width(self, wanted: int) -> int:
        """Slicing sparse centres costs more than a wide tile does."""
        return self.centres.shape[0] if self.is_sparse else wanted

    def values(self, prepared: tuple[Any, Any], columns: slice = slice(None)) -> np.ndarray:
        inner = self.before_link(prepared, columns)
        return np.exp(inner, out=inner) if self.is_rbf else self.kernel.of_products(inner)

    def before_link(self, prepared: tuple[Any, Any], columns: slice = slice(None)) -> np.ndarray:
        """The RBF kernel's exponents, or for the others x·z."""
        X, extended = prepared
        if self.is_sparse:
            products = (extended @ self.factors).toarray()[:, columns]
        else:
            products = extended @ self.factors[:, columns]
        if not self.is_rbf:
            return products
        if self.is_sparse:
            products *= 2 * self.kernel.gamma
            products -= self.reach[columns]
            products -= self.kernel.gamma * _squared_lengths(X)[:, None]
        if self.is_far:
            self._subtract_where_close(X, columns, products)
        return products

    def _subtract_where_close(self, X: Any, columns: slice, exponents: np.ndarray) -> None:
        """Redo, from the rows' differences, each exponent that cancellation may have spoilt."""
        reach = self.reach[columns]
        limits = np.where(reach > FAR_FROM_CENTRE, _NEGLIGIBLE_EXPONENT - 1e-10 * reach, np.inf)
        rows, centres = np.nonzero(exponents > limits)
        width = 1 + self.centres.nnz // len(self.reach) if self.is_sparse else X.shape[1]
        step = 1 + _CELLS_AT_ONCE // width
        for first in range(0, len(rows), step):
            i, j = rows[first : first + step], centres[first : first + step]
            differences = X[i] - self.centres[j + (columns.start or 0)]
            exponents[i, j] = -self.kernel.gamma * _squared_lengths(differences)


class ColumnwiseValues:
    """`KernelValues` for the kernels whose terms no matrix product can sum."""

    def __init__(self, kernel: Kernel, centres: Any) -> None:
        self.kernel, self.is_sparse = kernel, not isinstance(centres, np.ndarray)
        self.centres = scipy.sparse.csc_array(centres) if self.is_sparse else centres

    def prepared(self, X: Any) -> Any:
        if self.is_sparse:
            return scipy.sparse.csr_array(X)
        return X if isinstance(X, np.ndarray) else X.toarray()

    def tile_width(self, wanted: int) -> int:
        return self.centres.shape[0] if self.is_sparse else 1 + _IN_CACHE // self.centres.shape[1]

    def values(self, X: Any, columns: slice = slice(None)) -> np.ndarray:
        if self.is_sparse:
            sums = self._sparse_sums(X)[:, columns]
        else:
            centres = self.centres[columns]
            step = 1 + _IN_CACHE // centres.size
            blocks = (X[first : first + step, None] for first in range(0, len(X), step))
            sums = np.vstack([self.kernel.by_column(x, centres).sum(axis=2) for x in blocks])
        return np.exp(-self.kernel.gamma * sums) if self.kernel.is_radial else sums

    def _sparse_sums(self, X: Any) -> np.ndarray:
        """In a column where a row is zero, its distance from a centre is that one's size."""
        sums, sizes = np.empty((X.shape[0], self.centres.shape[0])), abs(self.centres)
        is_zero = np.ones(X.shape[1])
        for row, (begin, end) in enumerate(pairwise(X.indptr)):
            used, values = X.indices[begin:end], X.data[begin:end]
            sums[row] = self.kernel.by_column(values, self.centres[:, used].toarray()).sum(axis=1)
            if self.kernel.is_radial:
                is_zero[used] = 0.0
                sums[row] += sizes @ is_zero
                is_zero[used] = 1.0
        return sums


def _squared_lengths(X: Any) -> np.ndarray:
    return np.vecdot(X, X) if isinstance(X, np.ndarray) else X.multiply(X).sum(axis=1)
