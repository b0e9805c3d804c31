"""cbind(events, others): a row of two counts stands for that many rows of each label."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from separatrix.tables.cells.marks import parse_new_numbers
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, Rows, Table


def count_columns(names: list[str]) -> tuple[str, str]:
    """The names that `split_counts` gives to its labels and their counts."""
    label = "cbind({}, {})".format(*names)
    return label, f"count of {label}"


def split_counts(names: list[str], reading: Reading, rows: Rows, key: Any = None) -> Table:
    """Each row with the label 1 and its events as its count, and again with 0 and the others."""
    if not isinstance(rows, Table):
        raise DataError("A LIBSVM file has no columns of counts.")
    reading = deepcopy(reading)  # batches may be split in any order
    counts = np.column_stack([_counts(rows, name, reading) for name in names]).ravel()
    kept, (label, count) = np.flatnonzero(counts), count_columns(names)
    table = rows.take(kept // 2)
    frame = table.frame.drop(map(rows.find, names))
    frame = frame.with_columns(pl.Series(label, 1 - kept % 2), pl.Series(count, counts[kept]))
    return replace(table, frame=frame)


def _counts(table: Table, name: str, reading: Reading) -> np.ndarray:
    counts = parse_new_numbers(table, name, reading).values
    if not (usable := (counts >= 0) & (counts == np.floor(counts))).all():
        raise table.bad_cell(
            name, int(usable.argmin()), "is not a count: a whole number, 0 or more."
        )
    return counts
