"""Batches of rows, from one file or several, as one table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from separatrix.tables.cells.table import (
    DataError,
    NumberedRows,
    Rows,
    Table,
    joined_numbers,
    listing,
)


def joined(batches: Iterator[Any]) -> Rows:
    """Of at least one batch."""
    first = next(batches)
    if not isinstance(first, Table):
        return _joined_matrices(chain([first], batches))
    tables: list[Any] = [table for table in chain([first], batches) if len(table)] or [first]
    try:
        return Table.joined([arranged(table, tables[0]) for table in tables])
    except pl.exceptions.PolarsError as error:
        raise DataError(f"The files differ in the type of a column ({error}).") from None


def arranged(rows: Rows, first: Rows) -> Any:
    """With the columns of the `first` batch, which another file may order or spell otherwise."""
    if not isinstance(rows, Table) or not isinstance(first, Table):
        return rows
    names = first.frame.columns
    if rows.frame.columns == names:
        return rows
    lacking = [name for name in names if not rows.matches(name)]
    extra = [name for name in rows.frame.columns if not first.matches(name)]
    if lacking or extra:
        has, lacks = (first, rows) if lacking else (rows, first)
        raise DataError(
            f"Row {has.row_numbers[0]} has the column {listing(lacking or extra)}, and row "
            f"{lacks.row_numbers[0]} doesn't. All files need the same columns."
        )
    return replace(rows, frame=pl.DataFrame({name: rows.cells(name) for name in names}))


def _joined_matrices(parts: Iterable[NumberedRows]) -> NumberedRows:
    """Each part is copied as it arrives and then freed, so the entries are in memory only once."""
    import scipy.sparse as sp

    values, indices = np.empty(0), np.empty(0, np.int32)
    starts, labels, lines, width, end = [np.zeros(1, np.int64)], [], [], 1, 0
    for part in parts:
        start, end = end, end + part.matrix.nnz
        values = _appended(values, start, part.matrix.data)
        indices = _appended(indices, start, part.matrix.indices)
        starts.append(part.matrix.indptr[1:].astype(np.int64) + start)
        labels.append(part.labels)
        lines.append(part.row_numbers)
        width = max(width, part.matrix.shape[1])
    for entries in (values, indices):
        entries.resize(end, refcheck=False)
    shape = (sum(map(len, labels)), width)
    matrix = sp.csr_matrix((values, indices, np.concatenate(starts)), shape)
    return NumberedRows(matrix, np.concatenate(labels), joined_numbers(lines))


def _appended(store: np.ndarray, used: int, more: np.ndarray) -> np.ndarray:
    end = used + len(more)
    if end > len(store):  # room that is never written costs no memory, so small stores grow fast
        store, full = np.empty(max(2 * end, min(128 * end, 1 << 25)), store.dtype), store
        store[:used] = full[:used]
    store[used:end] = more
    return store
