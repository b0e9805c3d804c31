"""Holding a large table's plain numbers as numbers, in half the memory of their text."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from separatrix.tables.cells.marks import doubtful_point
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Table
from separatrix.tables.columns.planning import are_padded

_CELLS_WORTH_IT, _ROWS_WORTH_IT = 500_000, 1000
_NUMBER_WITH_A_COMMA = r"^\W*\d[\d.\s]*,\d"


def compacted(batches: Iterator[Table], as_text: Iterable[str]) -> Iterator[Table]:
    """Leave alone the columns in `as_text`, and any table in which 1.234 might be a thousand."""
    first = next(batches)
    is_large = len(first) >= max(_ROWS_WORTH_IT, _CELLS_WORTH_IT / max(1, first.frame.width))
    types = _plain_types(first, as_text) if is_large else {}
    yield _cast(first, types)
    yield from (_cast(table, types) for table in batches)


def _plain_types(table: Table, as_text: Iterable[str]) -> dict[str, type[pl.DataType]]:
    texts = [cells.head(2000) for cells in table.frame if cells.dtype == pl.String]
    if not texts or pl.concat(texts).str.contains(_NUMBER_WITH_A_COMMA).any():
        return {}
    head = table.take(slice(0, 2000))
    if any(doubtful_point(head, cells.name, "", Reading()) is not None for cells in texts):
        return {}
    kept = {match for name in as_text for match in table.matches(name)}
    return {c.name: kind for c in texts if c.name not in kept and (kind := _plain_type(c))}


def _plain_type(cells: pl.Series) -> type[pl.DataType] | None:
    if not cells.count() or are_padded(cells).any():
        return None
    fits = (
        t for t in (pl.Int64, pl.Float64) if cells.cast(t, strict=False).count() == cells.count()
    )
    return next(fits, None)


def _cast(table: Table, types: dict[str, type[pl.DataType]]) -> Table:
    """A column with any other cell stays text, and `Table.joined` then makes all of it text."""
    if not types:
        return table
    numbers = (table.frame[name].cast(kind, strict=False) for name, kind in types.items())
    lossless = [cells for cells in numbers if _is_lossless(table.frame[cells.name], cells)]
    return replace(table, frame=table.frame.with_columns(lossless))


def _is_lossless(texts: pl.Series, numbers: pl.Series) -> bool:
    if numbers.count() < texts.count():
        return False
    return not (texts.dtype == pl.String and numbers.dtype == pl.Int64 and are_padded(texts).any())
