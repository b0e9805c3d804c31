"""Numbers as people write them: 1,234.5 and 1.234,5, (12) and 12-, $5, 85% and 39.1 mm."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from separatrix.tables.cells.reading import TRUTHS, Reading, as_text, tidy_cells
from separatrix.tables.cells.table import Table

_LARGEST = 1e150  # its square still fits a float64
ASK_FOR_THE_MARK = "Give the decimal mark, as --decimal . or --decimal ,"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}([{thousands} '’][0-9]{{2,3}})*[{thousands} '’][0-9]{{3}}"
    digits = rf"([0-9]+|{grouped})([{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"^[+-]?({digits})([eE][+-]?[0-9]+)?$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_UNIT = r"^[(+-]*(\p{Sc})|[0-9] ?(\p{Sc}|%)\)?$|^[0-9.,+-]+ (\p{L}[\p{L}/0-9]*)$"


class Numerals(NamedTuple):
    """What some cells hold as numbers. `values` is NaN for all that are not plainly one."""

    values: np.ndarray
    words: np.ndarray  # which cells are neither a number nor missing
    ambiguous: np.ndarray  # which cells are like 1,234 with nothing to tell its meaning
    per_cent: np.ndarray  # which cells have that sign. Their values are not yet divided by 100


def common_unit(cells: pl.Series) -> str:
    """The currency, per cent sign or unit of the tidy cells, if they have just one."""
    found = cells.str.extract_groups(_UNIT).struct.unnest()
    units = found.select(pl.coalesce(pl.all())).to_series().drop_nulls()
    if len(units) and (units.n_unique() == 1):
        unit = units[0]
        # A word after a few numbers only, as in "3 apples", may change what they mean.
        if not unit[0].isalpha() or 2 * len(units) > cells.count():
            return unit
    return ""


def bare_cells(cells: pl.Series, unit: str) -> pl.Series:
    """Tidy cells without their unit, and with any minus sign in front."""
    if unit:
        cells = cells.str.replace(rf" ?{re.escape(unit)} ?", "")
    return cells.str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")


def marks_proved(bare: pl.Series) -> set[str]:
    """Each decimal mark without which some cell would be no number."""
    point, comma = (bare.str.contains(_PATTERNS[mark]) for mark in ".,")
    return {mark for mark, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


def numerals(cells: pl.Series, reading: Reading, unit: str = "", usual_mark: str = "") -> Numerals:
    """Read the cells. `usual_mark` is the training file's, for when this one shows nothing."""
    shown = reading.decimals_seen.get(cells.name) or reading.decimal_seen
    mark = reading.decimal or shown or reading.usual_decimal or usual_mark
    none = np.zeros(len(cells), bool)
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        plain = cells.cast(pl.Float64)
    elif isinstance(cells.dtype, pl.Duration):
        plain = cells.dt.total_microseconds() / 1e6
    elif mark == ",":
        plain = None
    else:
        cells = as_text(cells)
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() > cells.null_count():
            plain = cells.str.strip_chars().cast(pl.Float64, strict=False)
            others = tidy_cells(cells.filter(plain.is_null()).unique(), reading)
            plain = None if others.count() else plain
    if plain is None:
        return _written_out(cells, reading, unit, mark)
    values = plain.to_numpy()
    if codes := reading.missing_numbers:
        values = np.where(np.isin(values, codes), np.nan, values)
    return Numerals(values, none, none, none)


def _written_out(cells: pl.Series, reading: Reading, unit: str, mark: str) -> Numerals:
    cells = tidy_cells(cells, reading)
    per_cent = cells.str.contains("%", literal=True).fill_null(False).to_numpy()
    cells = bare_cells(cells, unit).str.to_lowercase().replace(TRUTHS)
    if not reading.decimal and len(proved := marks_proved(cells)) == 1:
        mark = proved.pop()
    as_point, as_comma = (_with_mark(cells, each) for each in ".,")
    values = as_comma if mark == "," else as_point
    if not reading.decimal:
        values = np.where(np.isnan(values), np.fmax(as_point, as_comma), values)
    ambiguous = np.zeros(len(cells), bool)
    if not mark:
        ambiguous = np.abs(as_point) > np.abs(as_comma)
    words = np.isnan(values) & cells.is_not_null().to_numpy()
    values[np.isin(values, reading.missing_numbers)] = np.nan
    return Numerals(values, words, ambiguous, per_cent)


def _with_mark(cells: pl.Series, mark: str) -> np.ndarray:
    cells = cells.set(~cells.str.contains(_PATTERNS[mark]).fill_null(True), None)
    marks = {".": "", ",": "", " ": "", "'": "", "’": ""} | {mark: "."}
    return cells.str.replace_many(marks).cast(pl.Float64, strict=False).to_numpy(writable=True)


def parse_numbers(
    table: Table, name: str, reading: Reading, unit: str = "", usual_mark: str = ""
) -> Numerals:
    """A column's numbers, with NaN for the missing ones. Any other cell is an error."""
    values, words, ambiguous, _ = parsed = numerals(table.cells(name), reading, unit, usual_mark)
    if words.any():
        raise table.bad_cell(
            name,
            int(words.argmax()),
            "is not a number, in a column of numbers. Correct it, or name it with --missing if it "
            "stands for no value. To train on the column as categories, use --categorical.",
        )
    if ambiguous.any():
        problem = f"could have a thousands comma or a decimal comma. {ASK_FOR_THE_MARK}"
        raise table.bad_cell(name, int(ambiguous.argmax()), problem)
    if (absurd := np.abs(values) > _LARGEST).any():
        problem = f"is infinite or beyond {_LARGEST:g}. Correct it, or leave the cell empty."
        raise table.bad_cell(name, int(absurd.argmax()), problem)
    return parsed


def as_fractions(
    table: Table, name: str, parsed: Numerals, unit: str, largest: float | None
) -> np.ndarray:
    """With 85% as 0.85, as a workbook has it. A bare 85 for 85%, or the reverse, is an error.

    `unit` and the `largest` size are training's, or the size is None while training.
    """
    values, signed = parsed.values, parsed.per_cent
    if unit != "%" and not signed.any():
        return values
    sizes = np.nan_to_num(np.abs(values))
    largest_signed = sizes[signed].max(initial=0) / 100
    if unit == "%" and (largest is not None or signed.any()):
        if (lost := ~signed & (sizes > 10 * max(largest or 0, largest_signed))).any():
            problem = "has no % sign, in a column of per cents. Write 85 per cent as 85% or 0.85."
            raise table.bad_cell(name, int(lost.argmax()), problem)
    elif largest is not None and largest > max(1, 50 * largest_signed):
        problem = f"has a % sign, and training had none, with values up to {largest:g}. Remove it."
        raise table.bad_cell(name, int(signed.argmax()), problem)
    return np.where(signed, values / 100, values)
