"""The kernel matrix of a training set, never formed: blocks of it, and products with it."""

from collections.abc import Callable
from functools import cached_property
from math import frexp, log, sqrt
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.compute.jit import compiled, vectorised
from separatrix.compute.registers import MOST_LANES, aligned, padded
from separatrix.compute.threads import parallel_map, stop_if_abandoned
from separatrix.problems.kernels import FAR_FROM_CENTRE, Kernel, central_row
from separatrix.rows import kernel_loops as loops
from separatrix.rows.kernel_loops import Form, SparseRows, Task

_NO_STARTS, _NO_SUMS, _NOT_MIRRORED = np.empty(0, np.intp), np.empty((0, 0)), np.empty(0)
_LINKS = {"rbf": loops.RBF, "poly": loops.POLY, "sigmoid": loops.SIGMOID}

# Work is counted in dense columns times entries. A core does about 10^11 of them a second.
_LINK_COST = 16
_NONZERO_COST = 2.5
_WORTH_A_THREAD = 1e7
_LONGEST_PART = 1e10  # so that Ctrl-C is seen
_PARTS = 8


class Tiles(NamedTuple):
    """The kernel's entries at one precision. Rows and centres are indices of the training set."""

    loop: Callable[..., None]
    data: Any
    form: Form
    cost: float  # of one entry

    @property
    def dtype(self) -> np.dtype:
        return self.form.offsets.dtype

    def product(self, rows: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """weights @ K[centres, rows] in float64, for a matrix of weights."""
        sums = np.zeros((len(weights), padded(len(rows))))
        weights = weights.astype(self.dtype, copy=False)
        nothing = self.form.offsets[:0]
        self._sweep(Task(rows, centres, weights, sums, _NO_STARTS, nothing, _NOT_MIRRORED))
        return sums[:, : len(rows)]

    def symmetric_product(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """weights @ K[rows, rows] for a vector of weights, from half of the entries."""
        length = padded(len(rows))
        sums, lanes = np.zeros((1, length)), np.zeros((1, length), self.dtype)
        lanes[0, : len(rows)] = weights

        def sweep_part(part: tuple[int, int]) -> np.ndarray:
            mirrored = np.zeros(length)
            task = Task(rows, rows, lanes, sums, _NO_STARTS, self.form.offsets[:0], mirrored)
            self.loop(self.data, self.form, task, *part)
            return mirrored

        parts = self._parts(len(rows), len(rows) // 2)[::-1]  # the longest first
        for first in range(0, len(parts), 4 * _PARTS):  # in batches, to bound the memory
            for mirrored in parallel_map(sweep_part, parts[first : first + 4 * _PARTS]):
                sums[0] += mirrored
        return sums[0, : len(rows)]

    def write(self, rows: np.ndarray, centres: np.ndarray, to: np.ndarray, starts: Any) -> None:
        """Put K[centres[j], rows], padded to whole lanes, at to[starts[j]:]."""
        no_weights = self.form.offsets[:0].reshape(0, 0)
        self._sweep(Task(rows, centres, no_weights, _NO_SUMS, starts, to, _NOT_MIRRORED))

    def block(self, rows: np.ndarray) -> np.ndarray:
        """K[rows, rows], with each of its rows padded to whole lanes."""
        length = padded(len(rows))
        block = aligned(len(rows) * length, self.form.offsets)
        self.write(rows, rows, block, np.arange(0, len(block), length))
        return block.reshape(len(rows), length)

    def _sweep(self, task: Task) -> None:
        parts = self._parts(len(task.rows), len(task.centres))
        if len(parts) == 1:
            self.loop(self.data, self.form, task, *parts[0])
            return

        def sweep_part(part: tuple[int, int]) -> None:
            stop_if_abandoned()
            self.loop(self.data, self.form, task, *part)

        parallel_map(sweep_part, parts)

    def _parts(self, n_rows: int, n_centres: int) -> list[tuple[int, int]]:
        return split_rows(n_rows, n_rows * (n_centres + 32) * self.cost)  # 32: packing a panel


def split_rows(n_rows: int, work: float) -> list[tuple[int, int]]:
    """Ranges of whole panels to share among threads. They depend on the work alone."""
    if work < 2 * _WORTH_A_THREAD:
        return [(0, n_rows)]
    count = max(min(_PARTS, 2 * int(work / (2 * _WORTH_A_THREAD))), int(work / _LONGEST_PART))
    step = -(-n_rows // (count * MOST_LANES)) * MOST_LANES
    return [(begin, min(begin + step, n_rows)) for begin in range(0, n_rows, step)]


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
    positive_semidefinite: bool
    suits_float32: bool

    @cached_property
    def rough(self) -> Tiles:
        if not self.suits_float32:
            return self.exact
        loop, data, form, cost = self.exact
        if isinstance(data, SparseRows):
            data = data._replace(values=data.values.astype(np.float32))
        else:
            data = _narrowed(data)
        return Tiles(loop, data, form._replace(offsets=form.offsets.astype(np.float32)), cost / 2)


class ComputedKernel(KernelMatrix):
    """A kernel on dense or CSR rows. The real density chooses the loop, not the container."""

    def __init__(self, X: Any, kernel: Kernel) -> None:
        self.is_rbf = is_rbf = kernel.name == "rbf"
        if sp.issparse(X) and X.shape[0] * X.shape[1] <= max(4 * X.nnz, 1 << 16):
            X = X.toarray()
        # A power of two is exact, and brings data of any magnitude within float32's range.
        scale = 2.0 ** (frexp(kernel.gamma)[1] // 2) if kernel.gamma > 0 else 0.0
        factor = kernel.gamma / scale**2 if scale else 0.0
        data, squares = _prepared(X, scale, recentre=is_rbf)
        reach = factor * squares
        farthest = reach.max()
        if not farthest < 1e300:
            raise ValueError("The kernel overflows float64 on these rows. Rescale the columns.")
        subtract = bool(is_rbf and farthest > FAR_FROM_CENTRE)
        if subtract:  # even the shift to the centre would round away small differences
            data, _ = _prepared(X, scale, recentre=False)
        loop: Callable[..., None]
        if isinstance(data, SparseRows):
            loop, terms = loops.sweep_sparse, data.longest
            cost = _NONZERO_COST * len(data.values) / len(reach)
        else:
            loop, cost = loops.sweep_dense, data.shape[1]
            terms = min(cost, loops.DEPTH) + cost // loops.DEPTH
        form = _form(kernel, factor, reach, subtract)
        self.exact = Tiles(loop, data, form, 2 * (cost + _LINK_COST))
        self.positive_semidefinite = kernel.is_positive_semidefinite
        if is_rbf:
            self.sizes = np.ones(len(reach)) if subtract else np.sqrt(1 + np.minimum(reach, 1e4))
            self.suits_float32 = not subtract
            if farthest < 1e3 and terms < 1e3:
                self.screening = _screening(reach, terms)
        elif kernel.name == "poly":
            if kernel.degree * log(farthest + abs(kernel.coef0) + 1) > log(1e150):
                raise ValueError(
                    "The polynomial kernel overflows float64 on these rows. Rescale the columns, "
                    "or lower gamma or degree."
                )
            self.sizes = sqrt(kernel.degree + 1) * (reach + abs(kernel.coef0)) ** (
                kernel.degree / 2
            )
            self.suits_float32 = 1e-4 < self.sizes.max() < 1e6 and farthest < 1e12
        else:
            self.sizes = np.sqrt(1 + np.minimum(reach, 1e4))
            self.suits_float32 = 1e-2 < farthest < 1e4


def _screening(reach: np.ndarray, terms: int) -> np.ndarray:
    """With a = γ‖x‖², float32's relative error in a term of a sum is at most its unit roundoff
    times 2 (terms + 4) √(aᵢaⱼ) from the product, 5 (aᵢ + aⱼ) from the rest of the exponent, and 60
    from `exp2`, the weight and the sum over a chunk. Cauchy-Schwarz splits that in two factors.
    The exponent's error stays under 0.15, so the last 20% covers the higher orders.
    """
    return np.sqrt(1.2 * 2.0**-24 * (2 * (terms + 4) * reach + 5 * (1 + reach) ** 2 + 55))


def _form(kernel: Kernel, factor: float, reach: np.ndarray, subtract: bool) -> Form:
    if subtract:
        factor, offsets = -factor / log(2), np.zeros(len(reach))
    elif kernel.name == "rbf":
        factor, offsets = 2 * factor / log(2), reach / -log(2)
    else:
        unit = 2 / log(2) if kernel.name == "sigmoid" else 1.0
        factor, offsets = factor * unit, np.full(len(reach), kernel.coef0 * unit / 2)
    return Form(_LINKS[kernel.name], factor, int(kernel.degree), subtract, offsets)


def _prepared(X: Any, scale: float, recentre: bool) -> tuple[Any, np.ndarray]:
    """scale × (X - centre) in the form that sweeps fastest, and its rows' squared lengths."""
    if sp.issparse(X):
        columns, n_columns = X.indices, X.shape[1]
        if n_columns > X.nnz:
            used, columns = np.unique(columns, return_inverse=True)
            n_columns = len(used)
        values, bounds = X.data.astype(np.float64) * scale, X.indptr.astype(np.int64)
        lengths = np.diff(bounds)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        rows = SparseRows(values, columns.astype(np.uint32), bounds, n_columns, int(lengths.max()))
        return rows, np.bincount(owners, values**2, len(lengths)).astype(np.float64)
    centre = central_row(X) if recentre else np.zeros(X.shape[1])
    data, squares, lengths = np.empty(X.shape), np.empty(len(X)), np.empty(len(X), np.int64)

    def prepare(part: tuple[int, int]) -> None:
        rows = slice(*part)
        np.subtract(X[rows], centre, out=data[rows])
        _scale_and_measure(data[rows], scale, squares[rows], lengths[rows])

    parallel_map(prepare, split_rows(len(X), 100 * X.size))
    nonzeros = int(lengths.sum())
    if _NONZERO_COST * (nonzeros + 4 * len(X)) < 0.8 * X.size:
        values, columns, bounds = _compressed(data, nonzeros)
        return SparseRows(values, columns, bounds, X.shape[1], int(lengths.max())), squares
    return data, squares


def _narrowed(data: np.ndarray) -> np.ndarray:
    single = np.empty(data.shape, np.float32)
    parts = [slice(*part) for part in split_rows(len(data), 100 * data.size)]
    parallel_map(lambda rows: np.copyto(single[rows], data[rows]), parts)
    return single


@vectorised
def _scale_and_measure(data: Any, scale: float, squares: np.ndarray, lengths: np.ndarray) -> None:
    for row in range(len(data)):
        square, length = 0.0, 0
        for column in range(data.shape[1]):
            value = data[row, column] * scale
            data[row, column] = value
            square += value * value
            length += value != 0
        squares[row], lengths[row] = square, length


@compiled
def _compressed(data: np.ndarray, nonzeros: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values, columns = np.empty(nonzeros + 1), np.empty(nonzeros + 1, np.uint32)
    bounds, filled = np.zeros(len(data) + 1, np.int64), 0
    for row in range(len(data)):
        for column in range(data.shape[1]):
            values[filled], columns[filled] = data[row, column], column
            filled += data[row, column] != 0  # without a branch to mispredict
        bounds[row + 1] = filled
    return values[:filled], columns[:filled], bounds
