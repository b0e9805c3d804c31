"""From the caller's array to a `Matrix`, in the form that its real density favours."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.compute.jit import brief, compiled
from separatrix.compute.lanes import LANES, larger, load, smaller, store
from separatrix.compute.row_access import SparseStorage
from separatrix.compute.scratch import on_stack
from separatrix.compute.threads import parallel_map
from separatrix.rows.dense import DenseMatrix
from separatrix.rows.matrix import Matrix, read_only
from separatrix.rows.sampling import spaced_row, spaced_rows
from separatrix.rows.sparse import SparseMatrix

_PROBE_ROWS = 33
_STRIP = _PROBE_ROWS * LANES
_DENSEST_WORTH_COMPRESSING = 0.1  # compressed, this is under half the size of float32 input
_LEAST_CELLS_WORTH_COMPRESSING = 1 << 17
_CELLS_AT_ONCE = 1 << 18
_FAR = 16.0  # a centre this many spreads from the origin costs digits unless it is subtracted


def as_matrix(X: Any, centred: bool) -> Matrix:
    """Wrap a float array or a canonical CSR matrix. Only a model with an intercept may centre."""
    if isinstance(X, np.ndarray):
        if not (X.flags.c_contiguous and X.flags.aligned):
            X = _in_c_order(X)
        if not _is_mostly_zeros(X):
            return DenseMatrix(X, *find_centre(X)) if centred else DenseMatrix.uncentred(X)
        X = _compressed(X)
    matrix = SparseMatrix.from_scipy(X, np.zeros(X.shape[1]))
    if centred and _have_full_column(matrix.storage, spaced_rows(X.shape[0], _PROBE_ROWS)):
        return sparse_matrix(X, centre) if (centre := _sparse_centre(X)).any() else matrix
    return matrix


def _probe(X: np.ndarray) -> np.ndarray:
    return X.take(spaced_rows(len(X), min(_PROBE_ROWS, 5 + len(X) // 100)), axis=0)


@brief
def fill_medians(X: np.ndarray, centre: np.ndarray) -> bool:
    """Sorts a strip of columns at a time, with no branch, so that the columns share registers."""
    count = min(len(X), _PROBE_ROWS if len(X) > 300 else 11)
    strip, near_origin, quarter = on_stack(centre, _STRIP), True, count // 4
    for first in range(0, len(centre), LANES):
        left = len(centre) - first
        for index in range(count):
            rising = load(X, spaced_row(len(X), count, index) * len(centre) + first, left)
            for place in range(index):
                held = load(strip, place * LANES, LANES)
                store(strip, place * LANES, LANES, smaller(held, rising))
                rising = larger(held, rising)
            store(strip, index * LANES, LANES, rising)
        for lane in range(min(left, LANES)):
            centre[first + lane] = middle = strip[count // 2 * LANES + lane]
            spread = strip[(count - 1 - quarter) * LANES + lane] - strip[quarter * LANES + lane]
            near_origin &= abs(middle) <= _FAR * spread
    return near_origin


def find_centre(X: np.ndarray) -> tuple[np.ndarray, bool]:
    """The columns' medians over a few rows, and whether all lie near the origin.

    A median is safe from outliers, and makes a constant column exactly zero.
    """
    centre = np.empty(X.shape[1])
    return centre, fill_medians(read_only(X), centre)


@brief
def _have_full_column(storage: SparseStorage, rows: np.ndarray) -> bool:
    """Does some column, other than an indicator, have an entry in each of these rows?"""
    values, columns, starts = storage
    for candidate in range(starts[rows[0]], starts[rows[0] + 1]):
        is_full, is_indicator = True, True
        for row in rows:
            low, high = starts[row], starts[row + 1]
            while low < high:
                middle = (low + high) >> np.uint64(1)
                low, high = (
                    (middle + np.uint64(1), high)
                    if columns[middle] < columns[candidate]
                    else (low, middle)
                )
            is_full = low < starts[row + 1] and columns[low] == columns[candidate]
            if not is_full:
                break
            is_indicator &= values[low] == 1.0
        if is_full and not is_indicator:
            return True
    return False


def _sparse_centre(X: Any) -> np.ndarray:
    """Non-zero only for columns far from the origin. Those have an entry in every row."""
    centre = np.zeros(X.shape[1])
    rows = spaced_rows(X.shape[0], _PROBE_ROWS)
    stops = X.indptr[rows + 1]
    lengths = stops - X.indptr[rows]
    places = np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())
    columns, last = np.sort(X.indices[places]), len(rows) - 1
    candidates = columns[last:][columns[last:] == columns[: max(len(columns) - last, 0)]]
    probe = X.data[places[np.isin(X.indices[places], candidates)]].reshape(len(rows), -1)
    middle = np.sort(probe, axis=0)[len(rows) // 2]
    with np.errstate(all="ignore"):
        far = np.abs(middle) > _FAR * np.ptp(probe, axis=0)
    far &= (probe != 1).any(axis=0)  # an indicator loses no digits, and the count below is dear
    if far.any():
        far &= np.bincount(X.indices, minlength=X.shape[1])[candidates] == X.shape[0]
        centre[candidates[far]] = middle[far]
    return centre


def sparse_matrix(X: Any, centre: np.ndarray) -> SparseMatrix:
    """`centre` must be zero in every column that lacks an entry in some row."""
    if centre.any():
        X = sp.csr_array((X.data - centre[X.indices], X.indices, X.indptr), shape=X.shape)
    return SparseMatrix.from_scipy(X, centre)


def _row_ranges(X: np.ndarray) -> list[slice]:
    step = max(16, _CELLS_AT_ONCE // X.shape[1])
    return [slice(start, start + step) for start in range(0, len(X), step)]


def _in_c_order(X: np.ndarray) -> np.ndarray:
    copy = np.empty(X.shape, X.dtype)
    parallel_map(lambda rows: np.copyto(copy[rows], X[rows]), _row_ranges(X))
    return copy


def _is_mostly_zeros(X: np.ndarray) -> bool:
    if X.size < _LEAST_CELLS_WORTH_COMPRESSING or X.shape[1] < 64 or isinstance(X.base, np.memmap):
        return False
    probe = _probe(X)
    return bool(np.count_nonzero(probe) <= _DENSEST_WORTH_COMPRESSING * probe.size)


@compiled
def _count_entries(values: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(values)):
        count = 0
        for column in range(values.shape[1]):
            count += values[row, column] != 0
        counts[row] = count


@compiled
def _copy_entries(values: np.ndarray, target: SparseStorage) -> None:
    for row in range(len(values)):
        position, stop, column = target.starts[row], target.starts[row + 1], 0
        while position < stop:  # always write, and advance past non-zeros: no branch to mispredict
            target.values[position], target.columns[position] = values[row, column], column
            position += values[row, column] != 0
            column += 1


def _compressed(X: np.ndarray) -> Any:
    X, ranges = read_only(X), _row_ranges(X)
    starts = np.zeros(len(X) + 1, np.int64)
    parallel_map(lambda rows: _count_entries(X[rows], starts[1:][rows]), ranges)
    np.cumsum(starts, out=starts)
    values, columns = np.empty(starts[-1]), np.empty(starts[-1], np.int32)

    def copy(rows: slice) -> None:
        _copy_entries(X[rows], SparseStorage(values, columns, starts[rows.start :]))

    parallel_map(copy, ranges)
    index_type = np.int32 if len(values) < 2**31 else np.int64
    return sp.csr_array((values, columns, starts.astype(index_type)), shape=X.shape)
