"""How one file spells its values, and what its user should be told about it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from separatrix.tables.cells.table import DataError, counted, listing

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "?")

TRUTHS = {"true": "1", "false": "0"}

# These can be a category, as in "discount: none", but never a number or a date.
NO_NUMBER = ("<na>", "\\n", "-", "--", "–", "—", ".")
_NO_QUANTITY = (*MISSING_WORDS, *NO_NUMBER, "none", "nat")

_FIRST_CELLS = 4096  # which mostly show every level
_FEW_CELLS = 255  # on which Python is done before a query of Polars has started

_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—−\0", "''\"\"--- ")


class Reading:
    """The user's word on spelling, and what the batches of one file have shown so far."""

    def __init__(
        self,
        missing: Iterable[str] | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        years_from: int | None = None,
    ) -> None:
        words = MISSING_WORDS if missing is None else [tidy(word).casefold() for word in missing]
        self.missing_words = ["", *words]
        self.no_quantity = sorted({*self.missing_words, *_NO_QUANTITY})
        self.missing_numbers = [float(w) for w in words if re.fullmatch(r"-?\d+(\.\d+)?", w)]
        self.decimal, self.date_order, self.years_from = decimal, date_order, years_from
        self.usual_decimal: str | None = None  # as `decimal`, but only for cells that show no mark
        self.short_years: set[str] = set()  # the columns whose century was assumed
        self.semicolons = False  # the separator of the files that showed the marks below
        self.decimal_seen: str | None = None
        self.decimals_seen: dict[str, str] = {}
        self.date_orders_seen: dict[str, str] = {}
        self._oddities: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], list[str]] = {}

    def is_missing(self, cell: str | None) -> bool:
        return cell is None or tidy(cell).casefold() in self.missing_words

    def count(self, subject: str, what: str, rows: int, examples: Iterable[str] = ()) -> None:
        """Add to a total that `notes` reports once, however many batches there are."""
        if rows:
            self._oddities[subject, what] += int(rows)
            shown = [*self._examples.get((subject, what), ()), *examples]
            self._examples[subject, what] = list(dict.fromkeys(shown))[:3]

    def notes(self) -> list[str]:
        notes = []
        for (subject, what), rows in sorted(self._oddities.items()):
            examples = self._examples[subject, what]
            such_as = f", such as {listing(examples)}" if examples else ""
            notes.append(f"{subject}: {counted(rows, 'row')} with {what}{such_as}.")
        return notes


def tidy(cell: str) -> str:
    """Without surrounding or doubled spaces, and with one form of each character."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFKC", cell).translate(_PLAIN_PUNCTUATION)
    return " ".join(cell.split())


def is_readable(cells: pl.Series) -> bool:
    dtype = cells.dtype
    return not (dtype.is_nested() or dtype.is_extension() or dtype in (pl.Binary, pl.Object))


def as_text(cells: pl.Series) -> pl.Series:
    if not is_readable(cells):
        raise DataError(f"The column {cells.name!r} holds {cells.dtype}, and not single values.")
    if isinstance(cells.dtype, pl.Duration):
        return cells.dt.to_string()
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def tidy_cells(cells: pl.Series, reading: Reading) -> pl.Series:
    """`tidy` for cells that should hold quantities, with null for the missing ones."""
    cells = as_text(cells).str.normalize("NFKC").str.replace("−", "-").str.strip_chars()
    return cells.set(cells.str.to_lowercase().is_in(reading.no_quantity).fill_null(False), None)


def _own_codes(cells: pl.Series) -> tuple[np.ndarray, pl.Series] | None:
    """Each cell's place among some values, and those. An empty cell's is after the last."""
    if isinstance(cells.dtype, pl.Enum):
        levels = cells.dtype.categories.clone()
    elif cells.dtype == pl.Boolean:
        levels, cells = pl.Series([False, True]), cells.cast(pl.UInt8)
    else:
        lowest, highest = (cells.min(), cells.max()) if cells.dtype.is_integer() else (None, None)
        if not (
            isinstance(lowest, int) and isinstance(highest, int) and 0 <= lowest <= highest < 255
        ):
            return None
        levels, cells = pl.Series(range(highest + 1)), cells.cast(pl.UInt8)
    return cells.to_physical().fill_null(len(levels)).to_numpy(), levels


class Distinct(NamedTuple):
    """A column as its different values, "" for an empty cell, and each row's index among them."""

    values: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: pl.Series) -> "Distinct":
        if len(cells) <= _FEW_CELLS:
            few = [cell or "" for cell in as_text(cells).to_list()]
            places = {cell: place for place, cell in enumerate(sorted(set(few)))}
            return cls(list(places), np.array([places[cell] for cell in few], np.uint8))
        if coded := _own_codes(cells):  # which spare making text of every row
            own, levels = coded
            present = np.flatnonzero(np.bincount(own[:_FIRST_CELLS]))
            if len(present) < len(levels) + cells.has_nulls():
                present = np.flatnonzero(np.bincount(own))
            of_levels = cls._of_text(levels.extend_constant(None, 1)[present])
            codes = np.zeros(len(levels) + 1, of_levels.codes.dtype)
            codes[present] = of_levels.codes
            return cls(of_levels.values, codes.take(own))
        return cls._of_text(cells)

    @classmethod
    def _of_text(cls, cells: pl.Series) -> "Distinct":
        text = as_text(cells).fill_null("")
        values = text.unique().sort()
        return cls(values.to_list(), text.cast(pl.Enum(values)).to_physical().to_numpy())

    def counts(self, copies: np.ndarray | None = None) -> np.ndarray:
        """The rows with each value, where each row stands for its number of `copies`."""
        return np.bincount(self.codes, copies, len(self.values)).astype(np.int64)
