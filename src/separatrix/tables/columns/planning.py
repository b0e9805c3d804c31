"""What kind of column each one is, judged from a sample of its cells and never from the labels."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from separatrix.tables.cells.dates import LOOKS_LIKE_A_DATE, shown_order, spelt_dates
from separatrix.tables.cells.numerals import common_unit, numerals
from separatrix.tables.cells.reading import TRUTHS, Distinct, Reading, is_readable, tidy_cells
from separatrix.tables.cells.table import DataError, Table, type_order
from separatrix.tables.columns.categories import MIXED, Category, fewest_common
from separatrix.tables.columns.identifiers import (
    ENOUGH_TO_JUDGE,
    FRAME_INDEX,
    NEARLY_ALL,
    is_repeated_identifier,
    is_row_identifier,
)
from separatrix.tables.columns.kinds import Column, LeftOut
from separatrix.tables.columns.quantities import Date, Number
from separatrix.tables.columns.text import Text

_SAMPLE = 20_000
_STRAY_SHARE = 0.05
_FEW_VALUES = 20

REPEATED = "an identifier that repeats (--group keeps its rows together; --categorical uses it)"


class Roles(NamedTuple):
    """The columns whose kind the user has given."""

    text: Iterable[str] = ()
    categorical: Iterable[str] = ()
    numeric: Iterable[str] = ()
    drop: Iterable[str] = ()


def plan_columns(
    table: Table,
    roles: Roles,
    reserved: Mapping[str, str],
    reading: Reading,
    n_rows: int | None = None,
) -> list[Column | LeftOut]:
    """A kind for every column but the `reserved` ones, such as the label's, named by their role.

    The table may be a draw from one of `n_rows`.
    """
    given, n_rows = roles_by_column(table, roles, reserved), n_rows or len(table)
    names = [name for name in table.frame.columns if name not in reserved]
    return [plan_column(table, name, given.get(name), n_rows, reading) for name in names]


def roles_by_column(table: Table, roles: Roles, reserved: Mapping[str, str]) -> dict[str, str]:
    given = dict(reserved)
    for role, names in roles._asdict().items():
        for name in map(table.find, names):
            if given.setdefault(name, role) != role:
                raise DataError(f"The column {name!r} is given as both {given[name]} and {role}.")
    return given


def plan_column(
    table: Table, name: str, role: str | None, n_rows: int, reading: Reading
) -> Column | LeftOut:
    cells = table.frame.get_column(name)
    if role == "drop":
        return LeftOut(name, "as asked")
    if role is None and FRAME_INDEX.fullmatch(name):
        return LeftOut(name, "an identifier: a data frame's index (--numeric keeps it)")
    if not is_readable(cells):
        return LeftOut(name, f"its type, {cells.dtype}, is not a number, a date or text")
    if role in ("text", "categorical"):
        return Text(name) if role == "text" else Category(name, levels=type_order(cells))
    if isinstance(cells.dtype, pl.Date | pl.Datetime):
        return Date(name, years_from=0)
    if isinstance(cells.dtype, pl.Duration):
        return Number(name, unit="s", fractions=True)
    if role is None and isinstance(cells.dtype, pl.Boolean | pl.Enum | pl.Categorical):
        if is_repeated_identifier(table, cells.drop_nulls()):
            return LeftOut(name, REPEATED)
        return Category(name, levels=type_order(cells))
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String)
    sample = _sample(cells, reading)
    if not len(sample):
        return LeftOut(name, "empty")
    if _plainly_numbers(sample):
        unit, (values, words, *_) = "", numerals(sample, reading)
    else:
        sample, unit, values, words = _read_once_each(sample, reading)
    if role == "numeric":
        return Number(name, unit=unit, fractions=True)
    are_whole = not (values > np.floor(values)).any()
    if (are_whole or words.any()) and is_repeated_identifier(table, sample):
        return LeftOut(name, REPEATED)
    if _are_codes(sample) or (not table.semicolons and _are_ticks(sample)):
        words = np.ones(len(sample), bool)
    if words.any() and not _are_strays(sample, words):
        return _plan_words(sample, words)
    if (
        are_whole
        and not (unit or words.any())
        and is_row_identifier(cells, values, n_rows, reading)
    ):
        return LeftOut(name, "an identifier (--numeric keeps it)")
    return Number(name, unit=unit, fractions=True)


def _read_once_each(
    cells: pl.Series, reading: Reading
) -> tuple[pl.Series, str, np.ndarray, np.ndarray]:
    """The tidy cells that are present, their unit, their numbers, and which of them are words."""
    different, codes = Distinct.of(cells)
    tidy = tidy_cells(pl.Series(cells.name, different), reading)
    codes = codes[tidy.is_not_null().to_numpy()[codes]]
    unit = common_unit(tidy.drop_nulls())
    values, words, *_ = numerals(tidy, reading, unit)
    words = words | tidy.str.to_lowercase().is_in(list(TRUTHS)).fill_null(False).to_numpy()
    return tidy[codes], unit, values[codes], words[codes]


def _plainly_numbers(cells: pl.Series) -> bool:
    return cells.dtype != pl.String or not cells.cast(pl.Float64, strict=False).has_nulls()


def _sample(cells: pl.Series, reading: Reading) -> pl.Series:
    """Cells that are present, from all over the column."""
    if len(cells) > _SAMPLE:
        sample = cells[_sampled_rows(len(cells))].drop_nulls()
        if tidy_cells(sample.head(1000), reading).count() >= ENOUGH_TO_JUDGE:
            return sample
        cells = cells.filter(tidy_cells(cells, reading).is_not_null()).head(_SAMPLE)
    return cells.drop_nulls()


@lru_cache(1)
def _sampled_rows(n_rows: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE, replace=False))


def empty_columns(sample: Table, reading: Reading) -> list[str]:
    return [
        cells.name
        for cells in sample.frame
        if is_readable(cells)
        and not any(_present(some, reading).any() for some in (cells.head(100), cells))
    ]


def rows_with_values(table: Table, names: list[str], reading: Reading) -> Table:
    """A few for each column, if it has any: enough to judge a column that a sample missed."""
    rows = [
        np.flatnonzero(_present(table.cells(name), reading))[:ENOUGH_TO_JUDGE] for name in names
    ]
    return table.take(np.unique(np.concatenate(rows)))


def _present(cells: pl.Series, reading: Reading) -> np.ndarray:
    if cells.dtype == pl.String:
        cells = tidy_cells(cells, reading)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_not_null().to_numpy()


def are_padded(cells: pl.Series) -> pl.Series:
    return cells.str.contains(r"^0\d")


def _are_codes(cells: pl.Series) -> bool:
    """Digits whose zeros in front matter: postal codes such as 02134, or 042 beside 0042."""
    if cells.dtype != pl.String or not are_padded(cells).any():
        return False
    if cells.str.len_bytes().n_unique() == 1 and cells.str.contains(r"^\d{5,}$").all():
        return True
    different = cells.unique()
    clashing = different.filter(different.str.strip_chars_start("0").is_duplicated())
    rows = cells.is_in(clashing.filter(are_padded(clashing)).implode()).sum()
    return rows >= max(2, fewest_common(len(cells)))


def _are_ticks(cells: pl.Series) -> bool:
    """The boxes that were ticked, as in 1, 3 and 1,3. With a decimal comma, 3,1 would occur too."""
    if cells.dtype != pl.String or not cells.str.contains(r"^\d{1,2}(,\d{1,2})*$").all():
        return False
    answers = [list(map(int, cell.split(","))) for cell in cells.unique()]
    alone = {boxes[0] for boxes in answers if len(boxes) == 1}
    several = [boxes for boxes in answers if len(boxes) > 1]
    return bool(several) and all(boxes == sorted(alone.intersection(boxes)) for boxes in several)


def _are_strays(cells: pl.Series, words: np.ndarray) -> bool:
    """Whether the words are mistakes among quantities, and not a sign of categories."""
    count = int(words.sum())
    if 2 * count >= len(cells):
        return False
    if count <= max(1, _STRAY_SHARE * len(cells)):
        # A word that recurs among a few numbers is a level, as in 0, 1, 2 and 3+.
        recurs = count >= 5 * cells.filter(words).n_unique()
        return not recurs or cells.filter(~words).n_unique() > _FEW_VALUES
    return cells.filter(words).n_unique() <= 3 and cells.filter(~words).n_unique() > _FEW_VALUES


def _plan_words(cells: pl.Series, words: np.ndarray) -> Column | LeftOut:
    name = cells.name
    if 2 * cells.str.contains(LOOKS_LIKE_A_DATE).sum() > len(cells):
        days = spelt_dates(cells, shown_order(cells) or "day-first")
        if 2 * np.isnan(days).sum() < len(cells):
            return Date(name, years_from=0)
    different = cells.n_unique() / len(cells)
    if len(cells) >= ENOUGH_TO_JUDGE:
        if different > 0.5 and cells.str.count_matches(" ", literal=True).sum() > 4 * len(cells):
            return LeftOut(name, "free text (--text uses its words)")
        if different > NEARLY_ALL:
            return LeftOut(name, "an identifier or a name (--text or --categorical keeps it)")
    return Category(name, remark="" if 5 * words.sum() > 4 * len(cells) else MIXED)
