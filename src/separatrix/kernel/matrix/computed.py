"""A kernel with a formula: which loop computes it, from what, and with how much rounding.

Below, a = γ ⟨x, x⟩ is a row's squared norm as the loop holds it, and u is the unit roundoff. The
bounds hold for each kind of inner product, whose terms' sizes sum to at most √(aᵢaⱼ).
"""

from math import frexp, log
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.caching import cached_property
from separatrix.compute.jit import compiled
from separatrix.compute.threads import parallel_map
from separatrix.kernel.matrix import KernelMatrix, U, dense
from separatrix.kernel.matrix.dense import Form
from separatrix.kernel.matrix.grid import on_grid
from separatrix.kernel.matrix.precise import Precise, of_formula
from separatrix.kernel.matrix.sparse import SparseRows, sweep_sparse
from separatrix.kernel.matrix.tiles import COPY_COST, Tiles, split_rows
from separatrix.problems.kernels import (
    FAR_FROM_CENTRE,
    FOR_COUNTS,
    HARMONIC_MEAN,
    PRODUCT,
    Kernel,
    central_row,
    split_by_sign,
)

# In dense float32 columns, as `Tiles.cost` is.
_LINK_COST, _DIVISION_COST, _LOOKUP_COST, _SPARSE_ROW_COST = 14, 6, 1.2, 9
_WORTH_COMPRESSING = 0.8  # the cost of sparse rows over that of dense ones
_DENSE_CELLS_A_NONZERO, _ALWAYS_DENSE_CELLS = 4, 1 << 16

_MOST_SCREENED_ROUNDINGS = 1e6  # keeps float32's error in an exponent under 0.12

_OVERFLOW = "The kernel overflows float64 on these rows. Rescale the columns."


class ComputedKernel(KernelMatrix):
    """A kernel on finite dense or CSR rows. The real density picks the loop, not the container."""

    def __init__(self, X: Any, kernel: Kernel) -> None:
        if sp.issparse(X) and X.shape[0] * X.shape[1] <= max(
            _DENSE_CELLS_A_NONZERO * X.nnz, _ALWAYS_DENSE_CELLS
        ):
            X = X.toarray()
        if kernel.name in FOR_COUNTS and X.min() < 0:
            raise ValueError(f"Negative values in data: the {kernel.name} kernel takes none.")
        self._describe(X, kernel)
        with np.errstate(over="ignore"):  # `_assess` refuses such rows
            if sp.issparse(X):
                self._take_sparse(split_by_sign(X) if kernel.name == "laplacian" else X)
            else:
                self._take_dense(np.require(X, np.float64, ["C", "W"]))
        if isinstance(data := self.exact.data, SparseRows):
            terms, length = data.longest, 2 * data.longest
        else:
            length = data.shape[1]
            terms = min(length, dense.DEPTH) + length // dense.DEPTH
        self.terms = terms + 2 * (kernel.term == HARMONIC_MEAN)  # its sum and its quotient
        self._assess(self.terms, length)

    def _describe(self, X: Any, kernel: Kernel) -> None:
        if kernel.name == "intersection":  # a polynomial, but for its terms
            kernel = Kernel(kernel.name, gamma=1.0, degree=1, coef0=0.0)
        self.X, self.kernel, self.is_radial = X, kernel, kernel.is_radial
        self.link = dense.SIGMOID if kernel.name == "sigmoid" else dense.POLY
        self.link = dense.RADIAL if self.is_radial else self.link
        self.positive_semidefinite = kernel.is_positive_semidefinite
        self.term_cost = _DIVISION_COST if kernel.term == HARMONIC_MEAN else 1
        self.is_squared = kernel.term == PRODUCT  # else ⟨x, x⟩ is Σ x
        # A power of two is exact, and brings data of any magnitude within float32's range.
        fraction, exponent = frexp(kernel.gamma)
        power, rest = divmod(exponent, 2) if self.is_squared else (exponent - 1, 1)
        self.scale, self.factor = 2.0**power * (kernel.gamma > 0), fraction * 2**rest

    def _assess(self, terms: int, length: int, earlier: float = 0.0) -> None:
        """Bound the rounding. A product of rows has `terms` roundings, and a square `length`.

        `earlier` is a relative error that the products already have.
        """
        kernel, farthest = self.kernel, self.norms.max()
        if not farthest < 1e300:
            raise ValueError(_OVERFLOW)
        if self.link == dense.POLY:
            if kernel.degree * log(farthest + abs(kernel.coef0) + 1) > log(1e150):
                raise ValueError(
                    "The polynomial kernel overflows float64 on these rows. Rescale the columns, "
                    "or lower gamma or degree."
                    if kernel.name == "poly"
                    else _OVERFLOW
                )
            # The base has terms + 4 roundings, relative to its size, and each power adds one.
            self.sizes = (self.norms + abs(kernel.coef0)) ** (kernel.degree / 2)
            self.rounding = kernel.degree * (U * (terms + 5) + earlier)
            self.suits_float32 = 1e-4 < self.sizes.max() < 1e6 and farthest < 1e12
        elif self.exact.form.subtract:
            # The exponent t has length + 8 roundings, |t| e^t ≤ 1/e, and `exp2` adds 8.
            self.sizes, self.suits_float32 = np.ones(len(self.norms)), False
            self.rounding = U * (length + 16)
        else:
            # The exponent is off by (terms + length + 16) u (aᵢ + aⱼ), with the move to the centre.
            # K ≤ exp(-(√aᵢ - √aⱼ)²) gives (aᵢ + aⱼ) K ≤ 2 √((1 + aᵢ)(1 + aⱼ)). `exp2` adds 8 u.
            self.sizes = np.sqrt(1 + np.minimum(self.norms, FAR_FROM_CENTRE))
            self.rounding = U * (2 * (terms + length + 16) + 8) + 4 * earlier
            self.suits_float32 = self.is_radial or 1e-2 < farthest < FAR_FROM_CENTRE
        is_screened = self.is_radial and farthest * (terms + 9) < _MOST_SCREENED_ROUNDINGS
        if is_screened and self.suits_float32:
            self.screening = _screening(self.norms, terms)

    @cached_property
    def precise(self) -> Precise | None:
        if self.kernel.name == "sigmoid":
            return None
        found = of_formula(self.X, self.kernel, self.scale, self.factor)
        return found if found.rounding < U else None

    @cached_property
    def rough(self) -> Tiles:
        if not self.suits_float32:
            return self.exact
        if isinstance(data := self.exact.data, SparseRows):
            data = data._replace(values=data.values.astype(np.float32))
        elif self.kernel.name == "rbf" and (grid := on_grid(self.X, self.centre)) is not None:
            if self.screening is not None:  # a run's sum is exact, until it turns into a float
                self.screening = _screening(self.norms, 2 + grid[0].shape[1] // dense.DEPTH)
            return self._tiles(grid[0], self.factor * (grid[1] * self.scale) ** 2)
        else:
            data = self._moved(np.float32)
        return self._tiles(data, self.factor)

    def products(self) -> tuple[Tiles, float]:
        """γ ⟨x, z⟩, unless the form subtracts, and its rounding relative to √(aᵢaⱼ)."""
        form = Form(dense.POLY, self.kernel.term, self.factor, 1, False, np.zeros(len(self.norms)))
        return self.exact._replace(form=form), U * (self.terms + 5)

    def _take_sparse(self, X: Any) -> None:
        columns, n_columns = X.indices, X.shape[1]
        if n_columns > X.nnz:
            used, columns = np.unique(columns, return_inverse=True)
            n_columns = len(used)
        values, bounds = X.data.astype(np.float64) * self.scale, X.indptr.astype(np.int64)
        longest = int(np.diff(bounds).max())
        self.norms = self.factor * _row_sums(values**2 if self.is_squared else values, bounds)
        rows = SparseRows(values, columns.astype(np.uint32), bounds, n_columns, longest)
        self.exact = self._tiles(rows, self.factor)

    def _take_dense(self, X: np.ndarray) -> None:
        self.X, self.centre = X, np.zeros(X.shape[1])
        if self.kernel.name in ("rbf", "laplacian"):  # which depend on differences alone
            self.centre = central_row(X) if self.is_squared else X.min(axis=0)
        measures = np.empty((3, len(X)))
        self._for_rows(_measure, measures)
        squares, sums, lengths = measures
        self.norms = self.factor * (squares if self.is_squared else sums)
        is_far = self.is_radial and self.norms.max() > FAR_FROM_CENTRE
        sparse_cost = (self.term_cost + _LOOKUP_COST) * lengths.sum() + _SPARSE_ROW_COST * len(X)
        if not is_far and sparse_cost < _WORTH_COMPRESSING * self.term_cost * X.size:
            bounds = np.concatenate([[0], lengths.cumsum()]).astype(np.int64)
            values, columns = np.empty(bounds[-1]), np.empty(bounds[-1], np.uint32)
            rows = SparseRows(values, columns, bounds, X.shape[1], int(lengths.max()))
            self._for_rows(_compress, rows)
            self.exact = self._tiles(rows, self.factor)
        elif is_far:  # even the move to the centre would round away small differences
            self.exact = self._tiles(X * self.scale, self.factor)
        else:
            self.exact = self._tiles(self._moved(np.float64), self.factor)

    def _moved(self, dtype: type) -> np.ndarray:
        moved: np.ndarray = np.empty(self.X.shape, dtype)
        self._for_rows(_move, moved)
        return moved

    def _for_rows(self, loop: Any, result: Any) -> None:
        parts = split_rows(len(self.X), COPY_COST * self.X.size)
        parallel_map(lambda part: loop(self.X, self.centre, self.scale, result, *part), parts)

    def _tiles(self, data: Any, factor: float) -> Tiles:
        """For rows whose γ ⟨x, z⟩ is `factor` times the sum of their terms."""
        kernel, norms = self.kernel, self.norms
        subtract = self.is_radial and bool(norms.max() > FAR_FROM_CENTRE)
        if subtract:
            factor, offsets = -factor / log(2), np.zeros(len(norms))
        elif self.is_radial:
            factor, offsets = 2 * factor / log(2), norms / -log(2)
        else:
            unit = 2 / log(2) if kernel.name == "sigmoid" else 1.0
            factor, offsets = factor * unit, np.full(len(norms), kernel.coef0 * unit / 2)
        if isinstance(data, SparseRows):
            loop, dtype = sweep_sparse, data.values.dtype
            cost = (self.term_cost + _LOOKUP_COST) * len(data.values) / len(norms)
        else:
            loop, cost = dense.sweep_dense, self.term_cost * data.shape[1]
            dtype = np.dtype(f"f{data.itemsize}")
        form = Form(self.link, kernel.term, factor, kernel.degree, subtract, offsets.astype(dtype))
        return Tiles(loop, data, form, (cost + _LINK_COST) * dtype.itemsize / 4)


def _screening(norms: np.ndarray, terms: int) -> np.ndarray:
    """float32's relative error in a term of a sum is at most u times the sum of these:

    2 (terms + 4) √(aᵢaⱼ) from the product, with its inputs and its factor;
    5 (aᵢ + aⱼ) from the offsets, the rest of the exponent, and rows that are just off a grid;
    60 from `exp2` (8), the weight (2) and the sum over a chunk (48).

    Cauchy-Schwarz splits that in two factors. The exponent's error stays under 0.12, so the last
    20% covers the higher orders, and the rounding of the sum that evaluates this bound.
    """
    return np.sqrt(1.2 * 2.0**-24 * (2 * (terms + 4) * norms + 5 * (1 + norms) ** 2 + 55))


@compiled(reorder=True)
def _measure(X: Any, centre: Any, scale: float, measures: Any, begin: int, end: int) -> None:
    """Of each row, moved to the centre and scaled: the sum of squares, the sum, the non-zeros."""
    for row in range(begin, end):
        square = total = length = 0.0
        for column in range(X.shape[1]):
            value = X[np.uintp(row), column]
            square += ((value - centre[column]) * scale) ** 2
            total += (value - centre[column]) * scale
            length += value != centre[column]
        measures[0, row], measures[1, row], measures[2, row] = square, total, length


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
def _row_sums(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(bounds) - 1)
    for row in range(len(sums)):
        for entry in range(bounds[row], bounds[row + 1]):
            sums[row] += values[entry]
    return sums
