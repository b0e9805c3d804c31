"""From the caller's array to a `Matrix`, in the form that its real density favours."""

from itertools import accumulate
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.compute.elementary import lowest_bit
from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import EIGHT, load_eight, maximum, minimum, store_eight
from separatrix.compute.memory import on_stack
from separatrix.compute.row_access import SparseStorage
from separatrix.compute.threads import parallel_map
from separatrix.data.dense import DenseMatrix
from separatrix.data.matrix import Matrix, read_only
from separatrix.data.sampling import spaced_row, spaced_rows
from separatrix.data.sparse import SparseMatrix

_PROBE_ROWS = 33
_STRIP = _PROBE_ROWS * EIGHT
_DENSEST_WORTH_COMPRESSING = 0.15  # compressed, this is under half the size of float32 input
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
    centre = _sparse_centre(X, matrix.storage) if centred else None
    return matrix if centre is None else sparse_matrix(X, centre)


def _probe(X: np.ndarray) -> np.ndarray:
    return X.take(spaced_rows(len(X), min(_PROBE_ROWS, 5 + len(X) // 100)), axis=0)


@compiled(keep_gil=True)
def fill_medians(X: np.ndarray, centre: np.ndarray) -> bool:
    """Sorts a strip of columns at a time, with no branch, so that the columns share registers."""
    count = min(len(X), _PROBE_ROWS if len(X) > 300 else 11)
    strip, near_origin, quarter = on_stack(centre, _STRIP), True, count // 4
    for first in range(0, len(centre), EIGHT):
        left = len(centre) - first
        for index in range(count):
            rising = load_eight(X, spaced_row(len(X), count, index) * len(centre) + first, left)
            for place in range(index):
                held = load_eight(strip, place * EIGHT, EIGHT)
                store_eight(strip, place * EIGHT, EIGHT, minimum(held, rising))
                rising = maximum(held, rising)
            store_eight(strip, index * EIGHT, EIGHT, rising)
        for lane in range(min(left, EIGHT)):
            centre[first + lane] = middle = strip[count // 2 * EIGHT + lane]
            spread = strip[(count - 1 - quarter) * EIGHT + lane] - strip[quarter * EIGHT + lane]
            near_origin &= abs(middle) <= _FAR * spread
    return near_origin


def find_centre(X: np.ndarray) -> tuple[np.ndarray, bool]:
    """The columns' medians over a few rows, and whether all lie near the origin.

    A median is safe from outliers, and makes a constant column exactly zero.
    """
    centre = np.empty(X.shape[1])
    return centre, fill_medians(read_only(X), centre)


@compiled(keep_gil=True)
def _fill_far_medians(storage: SparseStorage, rows: np.ndarray, centre: np.ndarray) -> int:
    """Of the columns that are far from the origin in each of these rows. Returns how many."""
    (values, columns, starts), found = storage, 0
    entries = on_stack(centre, _PROBE_ROWS)
    for candidate in range(starts[rows[0]], starts[rows[0] + 1]):
        count = 0
        for row in rows:
            position = _first_from(columns, starts[row], starts[row + 1], columns[candidate])
            if position == starts[row + 1] or columns[position] != columns[candidate]:
                break
            place, count = count, count + 1
            while place and entries[place - 1] > values[position]:
                entries[place], place = entries[place - 1], place - 1
            entries[place] = values[position]
        if count == len(rows):
            lowest, middle, highest = entries[0], entries[count // 2], entries[count - 1]
            is_indicator = lowest == highest == 1.0  # which loses no digits
            if abs(middle) > _FAR * (highest - lowest) and not is_indicator:
                centre[columns[candidate]], found = middle, found + 1
    return found


@inlined
def _first_from(columns: np.ndarray, low: Any, high: Any, wanted: int) -> Any:
    """A binary search. NumPy's takes far longer to compile."""
    while low < high:
        middle = (low + high) >> np.uint64(1)
        low, high = (middle + np.uint64(1), high) if columns[middle] < wanted else (low, middle)
    return low


def is_close(values: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """Then the difference is exact (Sterbenz's lemma), even from a middle that is a tenth off."""
    return np.abs(values - middles) < 0.4 * np.abs(middles)


def _sparse_centre(X: Any, storage: SparseStorage) -> np.ndarray | None:
    """Non-zero only for columns that lie far from the origin in every row, if there are any."""
    centre = np.zeros(X.shape[1])
    if not _fill_far_medians(storage, spaced_rows(X.shape[0], _PROBE_ROWS), centre):
        return None
    close = X.indices[is_close(X.data, centre[X.indices])]
    centre[np.bincount(close, minlength=X.shape[1]) < X.shape[0]] = 0.0
    return centre


def sparse_matrix(X: Any, centre: np.ndarray) -> SparseMatrix:
    """`centre` must be zero, or within a factor of 2 of the value in every row."""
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
def _compress(values: np.ndarray, target: SparseStorage) -> None:
    """It finds the entries of 64 columns at once, as the bits of a word."""
    filled = np.uint64(0)
    for row in range(len(values)):
        for first in range(0, values.shape[1], 64):
            some, marks = values[row, first : first + 64], np.uint64(0)
            for place in range(np.uint64(len(some))):
                marks |= np.uint64(some[place] != 0) << place
            while marks:
                place, marks = lowest_bit(marks), marks & (marks - np.uint64(1))
                target.values[filled], target.columns[filled] = some[place], first + np.int64(place)
                filled += np.uint64(1)
        target.starts[row] = filled


def _compressed(X: np.ndarray) -> Any:
    def compress(rows: slice) -> SparseStorage:
        some = read_only(X[rows])
        values, columns = np.empty(some.size), np.empty(some.size, np.int32)
        _compress(some, SparseStorage(values, columns, stops := np.empty(len(some), np.int64)))
        return SparseStorage(values[: stops[-1]].copy(), columns[: stops[-1]].copy(), stops)

    values, columns, stops = zip(*parallel_map(compress, _row_ranges(X)), strict=True)
    firsts = accumulate(map(len, values), initial=0)
    starts = np.concatenate([[0], *map(np.add, stops, firsts)])
    if starts[-1] < 2**31:  # or else SciPy would widen the columns to match
        starts = starts.astype(np.int32)
    return sp.csr_array((np.concatenate(values), np.concatenate(columns), starts), shape=X.shape)
