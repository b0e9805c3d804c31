"""Rows as they arrive, each knowing its place in the user's file or frame."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl

from separatrix.caching import cached_property

ROWS_IN_A_FILE = 1 << 40

_PLAIN = (pl.Float64, pl.Float32, pl.Int64, pl.Int32)


class DataError(ValueError):
    """The data can't be read as asked. The message says where, but doesn't name the file."""


def fold_name(name: str) -> str:
    """What is left of a column's name without its letter case and the breaks between words."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)|\s+", "", folded)


def listing(values: Iterable[Any], most: int = 5) -> str:
    """A few values, quoted, for a message."""
    values = list(values)
    shown = ", ".join(repr(_shortened(value)) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def _shortened(value: Any) -> Any:
    return value[:60] + "..." if isinstance(value, str) and len(value) > 63 else value


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class RowsOfFiles:
    """Row numbers that also name their file, as "12 of a.csv". They index like an array."""

    numbers: np.ndarray  # the file's place × `ROWS_IN_A_FILE` + the row's number
    names: dict[int, str]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Any:
        if np.ndim(numbers := self.numbers[rows]):
            return RowsOfFiles(numbers, self.names)
        file, row = divmod(int(numbers), ROWS_IN_A_FILE)
        return f"{row} of {self.names[file]}"


def joined_numbers(parts: Sequence[Any]) -> Any:
    if not isinstance(parts[0], RowsOfFiles):
        return np.concatenate(parts)
    names = {place: name for part in parts for place, name in part.names.items()}
    return RowsOfFiles(np.concatenate([part.numbers for part in parts]), names)


@dataclass(frozen=True)
class Table:
    """Named columns. A file's rows count as a spreadsheet shows them, and a frame's from 0."""

    frame: pl.DataFrame
    row_numbers: np.ndarray | RowsOfFiles
    from_file: bool = True  # in a frame from Python, text was meant as text
    semicolons: bool = False  # as the file's separator, they hint at a decimal comma

    def __post_init__(self) -> None:
        # Polars takes such a name for a pattern, even in the methods of a single column.
        if patterns := [name for name in self.frame.columns if name[:1] + name[-1:] == "^$"]:
            raise DataError(
                f"A name can't start with ^ and end with $. Rename {listing(patterns)}."
            )

    def __len__(self) -> int:
        return len(self.row_numbers)

    @classmethod
    def joined(cls, parts: Sequence["Table"]) -> "Table":
        frame = pl.concat([part.frame for part in parts], how="vertical_relaxed", rechunk=False)
        numbers = joined_numbers([part.row_numbers for part in parts])
        return cls(frame, numbers, semicolons=any(part.semicolons for part in parts))

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain numbers go as NumPy arrays, which pickle can store and load without a copy."""
        columns = {
            cells.name: cells.to_numpy()
            if cells.dtype in _PLAIN and not cells.has_nulls()
            else cells
            for cells in self.frame
        }
        return _table_of, (columns, self.row_numbers, self.from_file, self.semicolons)

    def take(self, rows: np.ndarray | slice) -> "Table":
        return replace(self, frame=self.frame[rows], row_numbers=self.row_numbers[rows])

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.frame.columns:
            spellings.setdefault(fold_name(name), []).append(name)
        return spellings

    def matches(self, name: str) -> list[str]:
        """This table's names that stand for `name`: itself, or else its other spellings."""
        spellings = self._spellings.get(fold_name(name), [])
        return [name] if name in spellings else spellings

    def find(self, name: str) -> str:
        """The one column that stands for `name`."""
        found = self.matches(name)
        if not found:
            raise no_such_columns([name], self.frame.columns)
        if len(found) > 1:
            raise DataError(f"The column {name!r} could be any of {listing(found)}. Rename them.")
        return found[0]

    def cells(self, name: str) -> pl.Series:
        return self.frame.get_column(self.find(name))

    def bad_cell(self, name: str, row: int, problem: str) -> DataError:
        cell = self.cells(name)[row]
        value = "an empty cell" if cell is None else listing([cell])
        return DataError(f"Row {self.row_numbers[row]}, column {name!r}: {value} {problem}")


def _table_of(columns: dict[str, Any], *rest: Any) -> Table:
    return Table(pl.DataFrame(columns), *rest)


def type_order(cells: pl.Series) -> list[str]:
    """The order of a Polars Enum's values, or of a pandas Categorical's. Other types have none."""
    return cells.dtype.categories.to_list() if isinstance(cells.dtype, pl.Enum) else []


def no_such_columns(wanted: Sequence[str], present: Sequence[str]) -> DataError:
    near = [match for name in wanted[:5] for match in get_close_matches(name, present, 1, 0.75)]
    hint = f"Did you mean {listing(near)}?" if near else f"The columns are {listing(present, 20)}."
    return DataError(f"There is no column {listing(wanted)}. {hint}")


@dataclass(frozen=True)
class NumberedRows:
    """The rows of a LIBSVM file: a CSR matrix whose column j is index j, and numeric labels."""

    matrix: Any
    labels: np.ndarray
    row_numbers: np.ndarray | RowsOfFiles

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray | slice) -> "NumberedRows":
        return NumberedRows(self.matrix[rows], self.labels[rows], self.row_numbers[rows])

    def line_of(self, entry: int) -> Any:
        """The line of the file that holds this stored value of the matrix."""
        return self.row_numbers[np.searchsorted(self.matrix.indptr, entry, "right") - 1]


Rows = Table | NumberedRows


def refuse_repeated_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = sorted(name for name, count in Counter(names).items() if count > 1)
        raise DataError(f"More than one column is named {listing(repeated)}. Rename them.")
