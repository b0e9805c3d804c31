"""Chosen columns of rows in memory, stored column by column, for coordinate descent."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.crew import parts_for
from separatrix.compute.jit import compiled
from separatrix.compute.row_access import row_entry, row_span
from separatrix.compute.threads import parallel_map
from separatrix.rows.blocks import Block, MemoryRows


class Columns(NamedTuple):
    """Column j's entries lie from starts[j] to stops[j]. The implied 1 is the last column."""

    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


@compiled
def _count(storage: Any, n_rows: int, counts: np.ndarray) -> None:
    for row in range(n_rows):
        start, stop = row_span(storage, row)
        for position in range(start, stop):
            counts[row_entry(storage, row, position)[0]] += 1


def _counts(block: Block) -> np.ndarray:
    counts = np.zeros(block.matrix.n_columns, np.uint32)
    _count(block.matrix.storage, len(block.labels), counts)
    return counts


@compiled
def _copy(
    storage: Any,
    n_rows: int,
    first_id: int,
    wanted: np.ndarray,
    cursors: np.ndarray,
    found: np.ndarray,
    out: Columns,
) -> None:
    for row in range(n_rows):
        start, stop = row_span(storage, row)
        count = np.uint64(0)
        for position in range(start, stop):  # first list them: a branch here would mispredict
            found[count] = position
            count += np.uint64(wanted[row_entry(storage, row, position)[0]])
        for position in found[:count]:
            column, value = row_entry(storage, row, position)
            out.values[cursors[column]], out.rows[cursors[column]] = value, first_id + row
            cursors[column] += np.uint64(1)


class ColumnStore:
    """Copies each column when it is first asked for. Untouched pages take no memory."""

    def __init__(self, rows: MemoryRows) -> None:
        n_rows = rows.n_rows
        self._blocks = rows.block.split(min(parts_for(rows.entries / 12, rows.n_columns // 20), 8))
        self._counts = parallel_map(_counts, self._blocks)
        room, width = rows.entries + n_rows, rows.n_columns + 1
        row_type = np.uint16 if n_rows <= 1 << 16 else np.uint32
        places = np.zeros((2, width), np.uint64)
        self.columns = Columns(np.empty(room), np.empty(room, row_type), *places)
        self.columns.values[:n_rows], self.columns.rows[:n_rows] = 1.0, np.arange(n_rows)
        self.columns.stops[-1] = self._filled = n_rows
        self._held = np.zeros(rows.n_columns, np.bool_)

    def hold(self, columns: np.ndarray) -> None:
        new = columns[~self._held[columns]]
        if not len(new):
            return
        lengths = np.array([counts[new] for counts in self._counts], np.uint64)
        totals = lengths.sum(axis=0)
        self.columns.stops[new] = stops = self._filled + np.cumsum(totals)
        self.columns.starts[new] = starts = stops - totals
        # Each block writes its own stretch of each column.
        firsts = starts + np.cumsum(lengths, axis=0) - lengths
        wanted = np.zeros_like(self._held)
        wanted[new] = self._held[new] = True

        def copy(index: int) -> None:
            block, (cursors, found) = self._blocks[index], np.empty((2, len(wanted) + 1), np.uint64)
            cursors[new] = firsts[index]
            arguments = block.first_id, wanted, cursors, found, self.columns
            _copy(block.matrix.storage, len(block.labels), *arguments)

        parallel_map(copy, range(len(self._blocks)))
        self._filled = int(stops[-1])
