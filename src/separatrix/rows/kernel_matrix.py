"""The kernel matrix of a training set: which loop computes it, how precisely, and from what."""

from math import frexp, log, sqrt
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.caching import cached_property
from separatrix.compute.jit import compiled, vectorised
from separatrix.compute.threads import parallel_map
from separatrix.problems.kernels import FAR_FROM_CENTRE, Kernel, central_row
from separatrix.rows import kernel_loops as loops
from separatrix.rows.kernel_grid import on_grid
from separatrix.rows.kernel_loops import Form
from separatrix.rows.kernel_sparse import SparseRows, sweep_sparse
from separatrix.rows.kernel_stored import stored_tiles
from separatrix.rows.kernel_tiles import Tiles, split_rows

_LINKS = {"rbf": loops.RBF, "poly": loops.POLY, "sigmoid": loops.SIGMOID}
_LINK_COST, _NONZERO_COST, _COPY_COST = 14, 2.2, 100  # in dense columns
_WORTH_TABULATING = 36
_MOST_EXTENDED_WORK = 1e8  # under a second
_NEAR_ORIGIN = 16  # a γ‖x‖² up to which float64 needs no centring


class KernelMatrix:
    """What solvers and the certificate know of a kernel on a training set.

    Attributes
    ----------
    exact : Tiles
        In float64.
    rough : Tiles
        In float32 where that can represent the problem, else `exact`.
    sizes : ndarray
        float64 gets K[i, j] to within about eps × sizes[i] × sizes[j].
    screening : ndarray or None
        For the RBF kernel, a proven bound on float32's error in a weighted sum: K[i, j] is off by
        at most screening[i] × screening[j] × (K[i, j] + 2^-30).
    """

    exact: Tiles
    sizes: np.ndarray
    screening: np.ndarray | None = None
    is_rbf: bool = False
    has_formula: bool = False
    positive_semidefinite: bool

    @cached_property
    def rough(self) -> Tiles:
        return self.exact

    def tabulate(self) -> None:
        """Store all the float32 values, for many fits on the same rows, if they are dear."""
        if self.rough is not self.exact and self.rough.cost > _WORTH_TABULATING:
            self.rough = stored_tiles(self.rough.block(np.arange(len(self.sizes))))

    def tabulate_exactly(self) -> None:
        """Store all the float64 values, for the solver and the certificate alike."""
        self.exact = self.rough = stored_tiles(self.exact.block(np.arange(len(self.sizes))))
        self.screening = None

    def extended_block(self, rows: np.ndarray, centres: np.ndarray) -> np.ndarray | None:
        """K[rows, centres] in the platform's widest floats, or None if that would take long."""
        return None


class ComputedKernel(KernelMatrix):
    """A kernel on finite dense or CSR rows. The real density picks the loop, not the container."""

    has_formula = True

    def __init__(self, X: Any, kernel: Kernel) -> None:
        if sp.issparse(X) and X.shape[0] * X.shape[1] <= max(4 * X.nnz, 1 << 16):
            X = X.toarray()
        self._describe(X, kernel)
        # A power of two is exact, and brings data of any magnitude within float32's range.
        self.scale = 2.0 ** (frexp(kernel.gamma)[1] // 2) if kernel.gamma > 0 else 0.0
        self.factor = kernel.gamma / self.scale / self.scale if self.scale else 0.0
        if sp.issparse(X):
            self._take_sparse(X)
        else:
            self._take_dense(np.require(X, np.float64, ["C", "W"]))
        if isinstance(data := self.exact.data, SparseRows):
            self._assess(data.longest)
        else:
            self._assess(min(data.shape[1], loops.DEPTH) + data.shape[1] // loops.DEPTH)

    def _describe(self, X: Any, kernel: Kernel) -> None:
        self.X, self.kernel, self.is_rbf = X, kernel, kernel.name == "rbf"
        self.positive_semidefinite = kernel.is_positive_semidefinite

    def extended_block(self, rows: np.ndarray, centres: np.ndarray) -> np.ndarray | None:
        if len(rows) * (len(centres) + 32) * (self.X.shape[1] + 32) > _MOST_EXTENDED_WORK:
            return None
        X, Z = (
            (part.toarray() if sp.issparse(part) else part).astype(np.longdouble)
            for part in (self.X[rows], self.X[centres])
        )
        if self.is_rbf:
            return np.exp(-self.kernel.gamma * np.array([np.square(X - z).sum(1) for z in Z]).T)
        return self.kernel.of_products(X @ Z.T)

    def _assess(self, terms: int) -> None:
        """What each precision can do, when `terms` roundings pile up in a product of rows."""
        kernel, farthest = self.kernel, self.reach.max()
        if not farthest < 1e300:
            raise ValueError("The kernel overflows float64 on these rows. Rescale the columns.")
        if kernel.name == "poly":
            if kernel.degree * log(farthest + abs(kernel.coef0) + 1) > log(1e150):
                raise ValueError(
                    "The polynomial kernel overflows float64 on these rows. Rescale the columns, "
                    "or lower gamma or degree."
                )
            largest = (self.reach + abs(kernel.coef0)) ** (kernel.degree / 2)
            self.sizes = sqrt(kernel.degree + 1) * largest
            self.suits_float32 = 1e-4 < self.sizes.max() < 1e6 and farthest < 1e12
        elif self.exact.form.subtract:
            self.sizes, self.suits_float32 = np.ones(len(self.reach)), False
        else:
            self.sizes = np.sqrt(1 + np.minimum(self.reach, FAR_FROM_CENTRE))
            self.suits_float32 = self.is_rbf or 1e-2 < farthest < FAR_FROM_CENTRE
        if self.is_rbf and farthest * (terms + 9) < 1e6 and self.suits_float32:
            self.screening = _screening(self.reach, terms)

    @cached_property
    def rough(self) -> Tiles:
        if not self.suits_float32:
            return self.exact
        if isinstance(data := self.exact.data, SparseRows):
            data = data._replace(values=data.values.astype(np.float32))
        elif self.is_rbf and (grid := on_grid(self.X, self.centre)) is not None:
            return self._tiles(grid[0], self.factor * (grid[1] * self.scale) ** 2, self.reach)
        else:
            data = self._moved(np.float32)
        return self._tiles(data, self.factor, self.reach)

    def _take_sparse(self, X: Any) -> None:
        columns, n_columns = X.indices, X.shape[1]
        if n_columns > X.nnz:
            used, columns = np.unique(columns, return_inverse=True)
            n_columns = len(used)
        values, bounds = X.data.astype(np.float64) * self.scale, X.indptr.astype(np.int64)
        longest = int(np.diff(bounds).max())
        self.reach = self.factor * _sparse_squares(values, bounds)
        rows = SparseRows(values, columns.astype(np.uint32), bounds, n_columns, longest)
        self.exact = self._tiles(rows, self.factor, self.reach)

    def _take_dense(self, X: np.ndarray) -> None:
        self.X, self.centre = X, central_row(X) if self.is_rbf else np.zeros(X.shape[1])
        measures = np.empty((3, len(X)))
        self._for_rows(_measure, measures)
        squares, raw_squares, lengths = measures
        self.reach = self.factor * squares
        is_far = self.is_rbf and self.reach.max() > FAR_FROM_CENTRE
        if not is_far and _NONZERO_COST * (lengths.sum() + 4 * len(X)) < 0.8 * X.size:
            bounds = np.concatenate([[0], lengths.cumsum()]).astype(np.int64)
            values, columns = np.empty(bounds[-1]), np.empty(bounds[-1], np.uint32)
            rows = SparseRows(values, columns, bounds, X.shape[1], int(lengths.max()))
            self._for_rows(_compress, rows)
            self.exact = self._tiles(rows, self.factor, self.reach)
        elif is_far:  # even the move to the centre would round away small differences
            self.exact = self._tiles(X, self.kernel.gamma, self.reach)
        elif 1e-50 < self.scale < 1e50 and (not self.is_rbf or raw_squares.max() < _NEAR_ORIGIN):
            self.exact = self._tiles(X, self.kernel.gamma, self.factor * raw_squares)
        else:
            self.exact = self._tiles(self._moved(np.float64), self.factor, self.reach)

    def _moved(self, dtype: type) -> np.ndarray:
        moved: np.ndarray = np.empty(self.X.shape, dtype)
        self._for_rows(_move, moved)
        return moved

    def _for_rows(self, loop: Any, result: Any) -> None:
        parts = split_rows(len(self.X), _COPY_COST * self.X.size)
        parallel_map(lambda part: loop(self.X, self.centre, self.scale, result, *part), parts)

    def _tiles(self, data: Any, factor: float, reach: np.ndarray) -> Tiles:
        """For rows whose γ x·z is `factor` times their product, and whose γ‖x‖² is `reach`."""
        kernel, subtract = self.kernel, self.is_rbf and bool(reach.max() > FAR_FROM_CENTRE)
        if subtract:
            factor, offsets = -factor / log(2), np.zeros(len(reach))
        elif self.is_rbf:
            factor, offsets = 2 * factor / log(2), reach / -log(2)
        else:
            unit = 2 / log(2) if kernel.name == "sigmoid" else 1.0
            factor, offsets = factor * unit, np.full(len(reach), kernel.coef0 * unit / 2)
        if isinstance(data, SparseRows):
            loop, dtype = sweep_sparse, data.values.dtype
            cost = _NONZERO_COST * len(data.values) / len(reach)
        else:
            loop, cost = loops.sweep_dense, data.shape[1]
            dtype = np.dtype(f"f{data.itemsize}")
        form = Form(_LINKS[kernel.name], factor, kernel.degree, subtract, offsets.astype(dtype))
        return Tiles(loop, data, form, (cost + _LINK_COST) * dtype.itemsize / 4)


def _screening(reach: np.ndarray, terms: int) -> np.ndarray:
    """With a = γ‖x‖², float32's relative error in a term of a sum is at most its unit roundoff
    times 2 (terms + 4) √(aᵢaⱼ) from the product, 5 (aᵢ + aⱼ) from the rest of the exponent, and 60
    from `exp2`, the weight and the sum over a chunk. Cauchy-Schwarz splits that in two factors.
    The exponent's error stays under 0.12, so the last 20% covers the higher orders.
    """
    return np.sqrt(1.2 * 2.0**-24 * (2 * (terms + 4) * reach + 5 * (1 + reach) ** 2 + 55))


@vectorised
def _measure(X: Any, centre: Any, scale: float, measures: Any, begin: int, end: int) -> None:
    """Each scaled row's squared distance from the centre and the origin, and its non-zeros."""
    for row in range(begin, end):
        square = raw_square = length = 0.0
        for column in range(X.shape[1]):
            value = X[np.uintp(row), column]
            square += ((value - centre[column]) * scale) ** 2
            raw_square += (value * scale) ** 2
            length += value != centre[column]
        measures[0, row], measures[1, row], measures[2, row] = square, raw_square, length


@compiled
def _move(X: Any, centre: Any, scale: float, moved: Any, begin: int, end: int) -> None:
    for row in range(np.uintp(begin), np.uintp(end)):
        for column in range(X.shape[1]):
            moved[row, column] = (X[row, column] - centre[column]) * scale


@compiled
def _compress(X: Any, centre: Any, scale: float, rows: Any, begin: int, end: int) -> None:
    values, columns, bounds = rows.values, rows.columns, rows.bounds
    for row in range(begin, end):
        filled, column = bounds[row], 0
        while filled < bounds[row + 1]:
            values[filled], columns[filled] = (X[row, column] - centre[column]) * scale, column
            filled += X[row, column] != centre[column]  # without a branch to mispredict
            column += 1


@compiled
def _sparse_squares(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(bounds) - 1)
    for row in range(len(squares)):
        for entry in range(bounds[row], bounds[row + 1]):
            squares[row] += values[entry] ** 2
    return squares
