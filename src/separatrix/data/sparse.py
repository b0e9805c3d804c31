"""Rows in compressed sparse form. A column is centred in the values, and only if that is exact."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.compute.jit import compiled
from separatrix.compute.lanes import EIGHT, eight, fma, load_eight, total
from separatrix.compute.memory import cleared
from separatrix.compute.row_access import SparseStorage, row_adds, row_dots, row_prefetch
from separatrix.compute.threads.spinning import (
    part_of,
    parts_for,
    parts_of,
    ran_all_parts,
    split_into,
    stretch,
)
from separatrix.data.matrix import Matrix, read_only
from separatrix.data.passes.gram import mirror

# A scattered update of a Gram matrix takes about as long as this many products in a tile.
SCATTER_COST = 40


@compiled
def _fill_class_scores(storage: SparseStorage, parameters: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(scores)):
        row_dots(storage, row, parameters, scores, row * scores.shape[1])


@compiled
def _add_class_combinations(storage: SparseStorage, factors: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(factors)):
        row_adds(storage, row, factors, row * factors.shape[1], out)


@compiled(allocates=False)
def _fill_norms(
    task: int, storage: SparseStorage, column_weights: np.ndarray, norms: np.ndarray
) -> None:
    if ran_all_parts(task):
        return
    (values, columns, starts), (first, last) = storage, stretch(task, len(norms), 8)
    for row in range(first, last):
        norm = 0.0
        if len(column_weights):
            for position in range(starts[row], starts[row + 1]):
                norm += column_weights[columns[position]] * values[position] ** 2
        else:
            sums, stop = eight(0.0), np.int64(starts[row + 1])
            for position in range(np.int64(starts[row]), stop, EIGHT):
                entries = load_eight(values, position, stop - position)
                sums = fma(entries, entries, sums)
            norm = total(sums)
        norms[row] = norm


@compiled(allocates=False)
def _fill_grams(
    task: int,
    storage: SparseStorage,
    rows: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    grams: np.ndarray,
) -> None:
    if ran_all_parts(task):
        return
    (values, columns, starts), last = storage, grams.shape[1] - 1
    for group in range(part_of(task), len(grams), parts_of(task)):
        gram = cleared(grams[group])
        for index in range(bounds[group], bounds[group + 1]):
            row_prefetch(storage, rows[min(index + 3, len(rows) - 1)])
            start, stop = starts[rows[index]], starts[rows[index] + 1]
            for position in range(start, stop):
                line, weighted = gram[columns[position]], weights[index] * values[position]
                for other in range(position, stop):
                    line[columns[other]] += weighted * values[other]
                line[last] += weighted
            gram[last, last] += weights[index]
        mirror(gram, last + 1, gram)


@compiled
def _copy_rows(
    source: np.ndarray, starts: np.ndarray, rows: np.ndarray, target: np.ndarray
) -> None:
    filled = np.uint64(0)
    for row in rows:
        for position in range(starts[row], starts[row + 1]):
            target[filled] = source[position]
            filled += np.uint64(1)


@compiled
def _copy_columns(
    source: SparseStorage, rows: np.ndarray, places: np.ndarray, target: SparseStorage
) -> None:
    """`places` gives each column's new number, or -1. The target has one entry to spare."""
    filled = np.uint64(0)
    for index, row in enumerate(rows):
        for position in range(source.starts[row], source.starts[row + 1]):
            # Always write, and advance only for a kept column: a branch would be unpredictable.
            place = places[source.columns[position]]
            target.values[filled], target.columns[filled] = source.values[position], place
            filled += np.uint64(place >= 0)
        target.starts[index + 1] = filled


def scattered_time(length: float) -> float:
    """The nanoseconds that a row of this length adds to `_fill_grams`."""
    return 0.6 * length**2 + 2 * length + 10


def _empty_storage(rows: int, entries: int) -> SparseStorage:
    starts = np.zeros(rows + 1, np.uint64)
    return SparseStorage(np.empty(entries), np.empty(entries, np.uint32), starts)


class SparseMatrix(Matrix):
    """Columns rise within each row. A slice shares `values` and `columns` with its parent."""

    def __init__(self, storage: SparseStorage, centre: np.ndarray) -> None:
        writeable = any(array.flags.writeable for array in storage)
        self.storage = SparseStorage(*map(read_only, storage)) if writeable else storage
        self.centre = centre
        self.n_rows, self.n_columns = len(storage.starts) - 1, len(centre)
        self.entries = storage.starts.item(-1) - storage.starts.item(0)
        self.pass_time = 1.8 * self.entries + 6 * self.n_rows
        self.parts = parts_for(self.pass_time, self.n_columns)

    @classmethod
    def from_scipy(cls, X: Any, centre: np.ndarray) -> "SparseMatrix":
        """From a canonical CSR matrix whose values have `centre` subtracted already."""
        columns = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
        values = np.ascontiguousarray(X.data, np.float64)
        return cls(SparseStorage(values, columns, X.indptr.astype(np.uint64)), centre)

    def to_scipy(self) -> Any:
        values, columns, starts = self.storage
        used = slice(starts[0], starts[-1])
        index_type = np.int32 if self.entries < 2**31 else np.int64
        parts = values[used], columns[used].view(np.int32), (starts - starts[0]).astype(index_type)
        return sp.csr_array(parts, shape=(self.n_rows, self.n_columns))

    def __reduce__(self) -> tuple[Any, tuple[Any, np.ndarray]]:
        return SparseMatrix.from_scipy, (self.to_scipy(), self.centre)

    def _class_scores(self, parameters: np.ndarray) -> np.ndarray:
        scores = np.empty((self.n_rows, parameters.shape[1]))
        _fill_class_scores(self.storage, parameters, scores)
        return scores

    def _add_class_combinations(self, factors: np.ndarray, out: np.ndarray) -> None:
        _add_class_combinations(self.storage, factors, out)
        out[-1] += np.ones(self.n_rows) @ factors

    def row_lengths(self) -> np.ndarray:
        return np.diff(self.storage.starts)

    def longest_row(self) -> int:
        return int(self.row_lengths().max())

    def as_given(self) -> "SparseMatrix":
        if not self.centre.any():
            return self
        rows = self.to_scipy()
        rows.data = rows.data + self.centre[rows.indices]
        return SparseMatrix.from_scipy(rows, np.zeros(self.n_columns))

    def squared_norms(self, column_weights: np.ndarray | None = None) -> np.ndarray:
        norms = np.empty(self.n_rows)
        weights = np.empty(0) if column_weights is None else column_weights
        _fill_norms(split_into(self.parts), self.storage, weights, norms)
        return norms

    def _grams(
        self, rows: np.ndarray, weights: np.ndarray, bounds: np.ndarray, dtype: type, parts: int
    ) -> np.ndarray:
        if self._suits_tiles():  # uncentred columns leave single precision too few digits
            return super()._grams(rows, weights, bounds, np.float64, parts)
        grams = np.empty((len(bounds) - 1, self.n_columns + 1, self.n_columns + 1))
        _fill_grams(split_into(parts), self.storage, rows, weights, bounds, grams)
        return grams

    def _suits_tiles(self) -> bool:
        return SCATTER_COST * (self.entries / max(self.n_rows, 1)) ** 2 > (self.n_columns + 1) ** 2

    def draw_time(self, dtype: type) -> float:
        if self._suits_tiles():
            return super().draw_time(np.float64)
        return scattered_time(self.entries / max(self.n_rows, 1))

    def inner_products(self) -> np.ndarray:
        rows = self.to_scipy().astype(np.float64, copy=False)
        return (rows @ rows.T).toarray()

    def transformed(self, function: np.ufunc) -> "SparseMatrix":
        values, columns, starts = self.storage
        used = slice(starts[0], starts[-1])
        storage = SparseStorage(function(values[used]), columns[used], starts - starts[0])
        return SparseMatrix(storage, self.centre)

    def slice(self, start: int, stop: int) -> "SparseMatrix":
        values, columns, starts = self.storage
        return SparseMatrix(SparseStorage(values, columns, starts[start : stop + 1]), self.centre)

    def take(self, rows: np.ndarray) -> "SparseMatrix":
        values, columns, starts = self.storage
        lengths = starts[rows + 1] - starts[rows]
        target = _empty_storage(len(rows), entries := int(lengths.sum()))
        np.cumsum(lengths, out=target.starts[1:])
        _copy_rows(columns, starts, rows, target.columns)
        own = values[starts[0] : starts[-1]]
        if 2 * entries > len(own) >= entries and own[0] == own[-1] and (own == own[0]).all():
            target = target._replace(values=own[:entries])  # indicators need no copy
        else:
            _copy_rows(values, starts, rows, target.values)
        return SparseMatrix(target, self.centre)

    def take_columns(self, columns: np.ndarray, rows: np.ndarray | None = None) -> "SparseMatrix":
        rows, starts = np.arange(self.n_rows) if rows is None else rows, self.storage.starts
        places = np.full(self.n_columns, -1, np.int32)
        places[columns] = np.arange(len(columns))
        target = _empty_storage(len(rows), int((starts[rows + 1] - starts[rows]).sum()) + 1)
        _copy_columns(self.storage, rows, places, target)
        return SparseMatrix(target, self.centre[columns])

    def stacked(self, others: list["SparseMatrix"]) -> "SparseMatrix":
        parts = [matrix.to_scipy() for matrix in [self, *others]]
        return SparseMatrix.from_scipy(sp.vstack(parts, format="csr"), self.centre)

    def like(self, centred_rows: np.ndarray) -> "SparseMatrix":
        return SparseMatrix.from_scipy(sp.csr_array(centred_rows), self.centre)
