"""Chosen columns of rows in memory, stored column by column, for coordinate descent."""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.memory import LINE, cleared
from separatrix.compute.row_access import SparseStorage, row_entry, row_span
from separatrix.compute.threads.spinning import part_of, parts_for, ran_all_parts, split_into
from separatrix.data.matrix import Matrix


@compiled(allocates=False)
def _count(task: int, storage: Any, bounds: np.ndarray, counts: np.ndarray) -> None:
    if ran_all_parts(task):
        return
    own = cleared(counts[part_of(task)])
    for row in range(bounds[part_of(task)], bounds[part_of(task) + 1]):
        start, stop = row_span(storage, row)
        for position in range(start, stop):
            own[row_entry(storage, row, position)[0]] += 1


@compiled(allocates=False)
def _copy(
    task: int,
    storage: Any,
    bounds: np.ndarray,
    wanted: np.ndarray,
    scratch: np.ndarray,
    out: SparseStorage,
) -> None:
    """Each part's `scratch` starts with its place in each column."""
    if ran_all_parts(task):
        return
    cursors, found = scratch[part_of(task), 0], scratch[part_of(task), 1]
    for row in range(bounds[part_of(task)], bounds[part_of(task) + 1]):
        start, stop = row_span(storage, row)
        count = np.uint64(0)
        for position in range(start, stop):  # first list them: a branch here would mispredict
            found[count] = position
            count += np.uint64(wanted[row_entry(storage, row, position)[0]])
        for position in found[:count]:
            column, value = row_entry(storage, row, position)
            out.values[cursors[column]], out.columns[cursors[column]] = value, row
            cursors[column] += np.uint64(1)


class ColumnStore:
    """Copies each column when it is first asked for. Untouched pages take no memory.

    `columns` is transposed: its row s is the column in slot s, and its entries are in order.
    """

    def __init__(self, matrix: Matrix) -> None:
        self._storage, n_rows, n_columns = matrix.storage, matrix.n_rows, matrix.n_columns
        self._parts = min(parts_for(matrix.entries, n_columns), 4)
        self._bounds = np.arange(self._parts + 1) * n_rows // self._parts
        self._counts = np.empty((self._parts, n_columns + LINE), np.uint32)
        _count(split_into(self._parts), self._storage, self._bounds, self._counts)
        starts = np.zeros(n_columns + 1, np.uint64)
        self.columns = SparseStorage(
            np.empty(matrix.entries), np.empty(matrix.entries, np.uint32), starts
        )
        self.entries = 0  # of the columns held
        self._slots, self._n_slots = np.full(n_columns, -1), 0

    def hold(self, columns: np.ndarray) -> np.ndarray:
        """Returns their slots."""
        if len(new := columns[self._slots[columns] < 0]):
            first, self._n_slots = self._n_slots, self._n_slots + len(new)
            self._slots[new] = np.arange(first, self._n_slots)
            starts = self.columns.starts[first : self._n_slots + 1]
            lengths = self._counts[:, new].T.astype(np.uint64)  # a stretch for each part
            stops = starts[0] + lengths.cumsum().reshape(lengths.shape)
            starts[1:], self.entries = stops[:, -1], stops.item(-1)
            wanted = np.zeros(len(self._slots), np.bool_)
            scratch = np.empty((self._parts, 2, len(wanted) + LINE), np.uint64)
            wanted[new], scratch[:, 0, new] = True, (stops - lengths).T
            _copy(
                split_into(self._parts), self._storage, self._bounds, wanted, scratch, self.columns
            )
        return self._slots[columns]
