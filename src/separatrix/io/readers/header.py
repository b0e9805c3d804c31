"""Finding a table's header by the names that it must hold, wherever titles have pushed it."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from separatrix.io.readers.limits import MOST_COLUMNS
from separatrix.tables.cells.table import (
    DataError,
    fold_name,
    no_such_columns,
    refuse_repeated_names,
)

MOST_ROWS_ABOVE = 100


class Header(NamedTuple):
    """A row that may be the header."""

    row: int  # counting from 1; 0 if the file has no header
    cells: list[str]
    matches: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        return bool(self.cells) and self.cells[0].startswith("#") and self.cells[0] != "#"

    @property
    def rank(self) -> tuple[int, bool, int, int]:
        """The best has the most of the wanted names and is no lone title; then it comes first."""
        return self.matches, self.filled > 1, -self.row, self.filled

    def names(self) -> list[str]:
        names = [cell or f"column {place}" for place, cell in enumerate(self.cells, start=1)]
        refuse_repeated_names(names)
        return names


def best_header(rows: Iterable[Sequence[object]], wanted: Collection[str]) -> Header:
    folded = set(map(fold_name, wanted))
    longest = 4 * max(map(len, wanted), default=0) + 100  # a long text is slow to fold
    best, filled_above = Header(MOST_ROWS_ABOVE + 1, [], 0), 0
    for number, row in zip(range(1, MOST_ROWS_ABOVE + 2), rows, strict=False):
        cells = list(map(_text, _bounded(row, number)))
        names = {fold_name(cell) for cell in set(cells) if len(cell) <= longest}
        header = Header(number, cells, len(folded & names))
        # Under a row as full as itself, a match is a value in the data and not a column's name.
        if header.filled > filled_above or header.matches > 1:
            best = max(best, header, key=lambda each: each.rank)
        if best.matches == len(folded) and best.filled > 1:
            break
        filled_above = 0 if cells and cells[0].startswith("#") else header.filled
    return best


def likeliest_header(rows: Iterable[Sequence[object]]) -> Header:
    """With no name to go by, it is the first row that is over half as full as any."""
    headers = [
        Header(number, list(map(_text, _bounded(row, number))), 0)
        for number, row in zip(range(1, MOST_ROWS_ABOVE + 2), rows, strict=False)
    ]
    headers = [each for each in headers if each.filled and not each.is_comment]
    fullest = max((each.filled for each in headers), default=0)
    return next((each for each in headers if 2 * each.filled > fullest), Header(1, [], 0))


def refuse_numbers_as_names(header: Header) -> None:
    """Of a `likeliest_header`. Consecutive numbers, such as years, may well be names."""
    names = list(filter(None, header.cells))
    numbers = [name for name in names if re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", name)]
    are_consecutive = all(map(str.isdecimal, numbers)) and all(
        float(a) + 1 == float(b) for a, b in pairwise(numbers)
    )
    if 2 * len(numbers) >= len(names) and not are_consecutive:
        raise DataError(
            f"Row {header.row} looks like data, and not like the columns' names. If there is no "
            "header, give --no-header. If this is one, start its names with letters."
        )


def _bounded(row: Sequence[object], number: int) -> Sequence[object]:
    if len(row) > MOST_COLUMNS:
        raise DataError(f"Row {number} has more cells than the limit of {MOST_COLUMNS:,}.")
    return row


def _text(cell: object) -> str:
    whole = isinstance(cell, float) and cell.is_integer()  # such as a year, in a workbook
    return (f"{cell:.0f}" if whole else str(cell)).strip()


def without_header(first_row: Sequence[object]) -> Header:
    return Header(0, [""] * len(_bounded(first_row, 1)), 0)


def header_not_found(best: Header, wanted: Sequence[str]) -> DataError:
    present = list(filter(None, best.cells))
    if not present:
        return DataError("The file is empty.")
    return no_such_columns(wanted, present)
