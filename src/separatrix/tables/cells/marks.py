"""Cells such as 1.250, which is a fraction under one decimal mark and a thousand under the other.

Another cell of the column settles the mark. Failing that, such a cell is read by the mark of the
file's other columns, or of the training file, or as a fraction, unless something speaks against it.
"""

import unicodedata
from collections.abc import Iterable

import numpy as np
import polars as pl

from separatrix.tables.cells.numerals import (
    ASK_FOR_THE_MARK,
    Numerals,
    bare_cells,
    marks_proved,
    parse_numbers,
)
from separatrix.tables.cells.reading import Reading, tidy_cells
from separatrix.tables.cells.table import Table

_CELLS_FOR_EVIDENCE, _ROWS_FOR_EVIDENCE = 200_000, 2000
_TWO_WAYS = r"^[+-]?[1-9]\d{{0,2}}[{}]\d{{3}}$"


def _marked(cells: pl.Series) -> pl.Series:
    return cells.filter(cells.str.contains("[.,]"))


def notice_decimal_mark(table: Table, columns: Iterable[tuple[str, str]], reading: Reading) -> None:
    """Let 39,1 in one column show that 3.750 in another is whole. `columns`: names and units."""
    if table.semicolons != reading.semicolons:  # a file from another source
        reading.semicolons, reading.decimal_seen, reading.decimals_seen = table.semicolons, None, {}
    texts = [(table.cells(name), unit) for name, unit in columns]
    texts = [(cells, unit) for cells, unit in texts if cells.dtype == pl.String]
    if not texts or reading.decimal_seen:
        return
    rows = min(max(1, _CELLS_FOR_EVIDENCE // len(texts)), _ROWS_FOR_EVIDENCE)
    proved = set()
    for unit in {unit for _, unit in texts}:
        cells = _marked(pl.concat([each.head(rows) for each, own in texts if own == unit]))
        proved |= marks_proved(bare_cells(tidy_cells(cells, reading), unit))
    reading.decimal_seen = proved.pop() if len(proved) == 1 else None


def _unsettled(cells: pl.Series, unit: str, reading: Reading) -> pl.Series | None:
    """The bare cells, if some have a point or a comma and the column doesn't show its mark."""
    if cells.dtype != pl.String or reading.decimal or cells.name in reading.decimals_seen:
        return None
    if not len(marked := _marked(cells)):
        return None
    for some in (marked.head(_ROWS_FOR_EVIDENCE), marked):
        if len(proved := marks_proved(bare_cells(tidy_cells(some, reading), unit))) == 1:
            reading.decimals_seen[cells.name] = proved.pop()
            return None
    return bare_cells(tidy_cells(cells, reading), unit)


def _two_ways(bare: pl.Series, marks: str) -> np.ndarray:
    return bare.str.contains(_TWO_WAYS.format(marks)).fill_null(False).to_numpy()


def doubtful_point(table: Table, name: str, unit: str, reading: Reading) -> int | None:
    """In training, the first row whose point could well stand for thousands, if there is one."""
    bare = _unsettled(table.cells(name), unit, reading)
    if bare is None or reading.decimal_seen == "," or not (pointed := _two_ways(bare, ".")).any():
        return None
    beside_whole = bare.str.contains(r"^[+-]?[1-9]\d*$").any()
    if reading.decimal_seen:  # no way of writing fractions gives both 950 and 1.250
        doubted = beside_whole and bare.filter(pointed).str.ends_with("0").any()
    else:
        is_money = unit and unicodedata.category(unit[0]) == "Sc"
        doubted = beside_whole or bool(is_money or table.semicolons or marks_proved(bare))
    return int(pointed.argmax()) if doubted else None


def parse_new_numbers(table: Table, name: str, reading: Reading, unit: str = "") -> Numerals:
    """`parse_numbers` for a column of which nothing is known yet."""
    if (row := doubtful_point(table, name, unit, reading)) is not None:
        raise table.bad_cell(name, row, f"could be a fraction or thousands. {ASK_FOR_THE_MARK}")
    return parse_numbers(table, name, reading, unit)


def refuse_change_of_mark(table: Table, name: str, unit: str, reading: Reading, usual: str) -> None:
    """Refuse a cell that is thousands by training's `usual` mark, and a fraction by this file's."""
    expected = "," if table.semicolons else "."
    if usual in ("", expected) or reading.decimal_seen:
        return
    bare = _unsettled(table.cells(name), unit, reading)
    if bare is not None and (doubted := _two_ways(bare, expected)).any():
        theirs = "comma" if usual == "," else "point"
        problem = f"could be a fraction, or thousands as in training, which had a decimal {theirs}."
        raise table.bad_cell(name, int(doubted.argmax()), f"{problem} {ASK_FOR_THE_MARK}")


def refuse_sudden_fractions(
    table: Table, name: str, unit: str, reading: Reading, values: np.ndarray, largest: float
) -> None:
    """Refuse 2.143 as a fraction, where training had only whole numbers, up to `largest`."""
    if (bare := _unsettled(table.cells(name), unit, reading)) is None:
        return
    could_be_thousands = 1000 * np.abs(values) <= 2 * largest
    is_unexplained = (values != np.round(values)) & (reading.decimal_seen is None)
    if (doubted := _two_ways(bare, ".,") & (could_be_thousands | is_unexplained)).any():
        problem = "could be a fraction or thousands, and training had only whole numbers."
        raise table.bad_cell(name, int(doubted.argmax()), f"{problem} {ASK_FOR_THE_MARK}")
