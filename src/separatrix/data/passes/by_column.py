"""Chosen columns of rows in memory, stored column by column, for coordinate descent."""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.memory import LINE, cleared
from separatrix.compute.row_access import SparseStorage, row_entry, row_span
from separatrix.compute.threads.spinning import part_of, parts_for, ran_all_parts, split_into
from separatrix.data.blocks import MemoryRows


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

    `halves` is transposed: its rows 2s and 2s + 1 are the early and the late part of the column in
    slot s. The implied 1 has slot 0.
    """

    def __init__(self, rows: MemoryRows) -> None:
        self._storage, n_rows, n_columns = rows.block.matrix.storage, rows.n_rows, rows.n_columns
        self._parts = min(parts_for(rows.entries, n_columns), 4)
        self._bounds = np.arange(self._parts + 1) * n_rows // self._parts
        self._counts = np.empty((self._parts, n_columns + LINE), np.uint32)
        _count(split_into(self._parts), self._storage, self._bounds, self._counts)
        is_short = (
            rows.sparse and n_rows <= 1 << 16
        )  # dense rows come here too seldom for two loops
        room, row_type = rows.entries + n_rows, np.uint16 if is_short else np.uint32
        starts = np.empty(2 * n_columns + 3, np.uint64)
        self.halves = SparseStorage(np.empty(room), np.empty(room, row_type), starts)
        self.halves.values[:n_rows], self.halves.columns[:n_rows] = 1.0, np.arange(n_rows)
        starts[:3] = 0, self._bounds[self._parts // 2], n_rows
        self.spare_values = np.empty(room)  # for a copy of `halves` with other values
        self.is_halved = self._parts > 1  # or else the early parts are empty
        self.suits_batches = self.is_halved  # until they have overshot
        self._slots, self._n_slots = np.zeros(n_columns, np.intp), 1

    def hold(self, columns: np.ndarray) -> np.ndarray:
        """Returns their slots."""
        if len(new := columns[self._slots[columns] == 0]):
            first, self._n_slots = self._n_slots, self._n_slots + len(new)
            self._slots[new] = np.arange(first, self._n_slots)
            starts = self.halves.starts[2 * first : 2 * self._n_slots + 1]
            lengths = self._counts[:, new].T.astype(np.uint64)  # a stretch for each part
            stops = starts[0] + lengths.cumsum().reshape(lengths.shape)
            firsts = stops - lengths
            starts[1::2], starts[2::2] = firsts[:, self._parts // 2], stops[:, -1]
            wanted = np.zeros(len(self._slots), np.bool_)
            scratch = np.empty((self._parts, 2, len(wanted) + LINE), np.uint64)
            wanted[new], scratch[:, 0, new] = True, firsts.T
            _copy(
                split_into(self._parts), self._storage, self._bounds, wanted, scratch, self.halves
            )
        return self._slots[columns]
