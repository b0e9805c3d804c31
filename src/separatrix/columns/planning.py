"""What kind of column each one is, judged from a sample of its cells and never from the labels."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from separatrix.columns.categories import Category
from separatrix.columns.dates import LOOKS_LIKE_A_DATE, shown_order, spelt_dates
from separatrix.columns.kinds import Column, LeftOut
from separatrix.columns.numerals import common_unit, numerals
from separatrix.columns.quantities import Date, Number
from separatrix.columns.reading import Distinct, Reading, is_readable, tidy_cells
from separatrix.columns.table import DataError, Table, listing
from separatrix.columns.text import Text

FIRST_ROWS = 1000  # which show whether a column counts the rows

_SAMPLE = 20_000
_ENOUGH_TO_JUDGE = 20  # in fewer rows, all values may differ by chance
_STRAY_SHARE = 0.05
_FEW_VALUES = 20

_IDENTIFIER = re.compile(
    r"(^|[\W_])(id|index|key|no|nr|uuid|guid)\W*$|(?-i:[a-z]I[dD])$|^id[\W_]"
    r"|^(row|record|customer|user|account|order)[\W_]?(id|number|names?)?$"
    r"|^column 1$|^unnamed: 0$|^$",
    re.IGNORECASE,
)
_FRAME_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # in Arrow and Parquet


class Roles(NamedTuple):
    """The columns whose kind the user has given."""

    text: Iterable[str] = ()
    categorical: Iterable[str] = ()
    numeric: Iterable[str] = ()
    drop: Iterable[str] = ()


def plan_columns(
    table: Table, roles: Roles, reserved: Mapping[str, str], reading: Reading
) -> list[Column | LeftOut]:
    """A kind for every column but the `reserved` ones, such as the label's, named by their role."""
    given = dict(reserved)
    for role, names in roles._asdict().items():
        for name in map(table.find, names):
            if given.setdefault(name, role) != role:
                raise DataError(f"The column {name!r} is given as both {given[name]} and {role}.")
    names = [name for name in table.frame.columns if name not in reserved]
    return [_plan(table.frame.get_column(name), given.get(name), reading) for name in names]


def _plan(cells: pl.Series, role: str | None, reading: Reading) -> Column | LeftOut:
    name = cells.name
    if role == "drop":
        return LeftOut(name, "as asked")
    if role is None and _FRAME_INDEX.fullmatch(name):
        return LeftOut(name, "an identifier: a data frame's index (--numeric keeps it)")
    if not is_readable(cells):
        return LeftOut(name, f"its type, {cells.dtype}, is not a number, a date or text")
    if role in ("text", "categorical"):
        return Text(name) if role == "text" else Category(name)
    if isinstance(cells.dtype, pl.Date | pl.Datetime):
        return Date(name)
    if role is None and isinstance(cells.dtype, pl.Boolean | pl.Enum | pl.Categorical):
        return Category(name)
    if isinstance(cells.dtype, pl.Duration):
        return Number(name, unit="s")
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String)
    sample = _sample(cells, reading)
    if not len(sample):
        return LeftOut(name, "empty")
    if _plainly_numbers(sample):
        unit, (values, words, _) = "", numerals(sample, reading)
    else:
        sample, unit, values, words = _read_once_each(sample, reading)
    if role is None and are_padded_codes(sample):
        words = np.ones(len(sample), bool)
    if role is None and words.any() and not _are_strays(sample, words):
        return _plan_words(sample, words)
    if role is None and _is_identifier(cells, values, reading):
        return LeftOut(name, "an identifier (--numeric keeps it)")
    return Number(name, unit=unit)


def _read_once_each(
    cells: pl.Series, reading: Reading
) -> tuple[pl.Series, str, np.ndarray, np.ndarray]:
    """The tidy cells that are present, their unit, their numbers, and which of them are words."""
    different, codes = Distinct.of(cells)
    tidy = tidy_cells(pl.Series(cells.name, different), reading)
    codes = codes[tidy.is_not_null().to_numpy()[codes]]
    unit = common_unit(tidy.drop_nulls())
    values, words, _ = numerals(tidy, reading, unit)
    return tidy[codes], unit, values[codes], words[codes]


def _plainly_numbers(cells: pl.Series) -> bool:
    return cells.dtype != pl.String or not cells.cast(pl.Float64, strict=False).has_nulls()


def _sample(cells: pl.Series, reading: Reading) -> pl.Series:
    """Cells that are present, from all over the column."""
    if len(cells) > _SAMPLE:
        sample = cells[_sampled_rows(len(cells))].drop_nulls()
        if tidy_cells(sample.head(1000), reading).count() >= _ENOUGH_TO_JUDGE:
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
        np.flatnonzero(_present(table.cells(name), reading))[:_ENOUGH_TO_JUDGE] for name in names
    ]
    return table.take(np.unique(np.concatenate(rows)))


def _present(cells: pl.Series, reading: Reading) -> np.ndarray:
    if cells.dtype == pl.String:
        cells = tidy_cells(cells, reading)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_not_null().to_numpy()


def are_padded_codes(cells: pl.Series) -> bool:
    """Long runs of digits that are padded with zeros to one length, as postal codes are."""
    if cells.dtype != pl.String or not cells.str.starts_with("0").any():
        return False
    return cells.str.len_bytes().n_unique() == 1 and cells.str.contains(r"^\d{5,}$").all()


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
            return Date(name)
    different = cells.n_unique() / len(cells)
    if len(cells) >= _ENOUGH_TO_JUDGE:
        if different > 0.5 and cells.str.count_matches(" ", literal=True).sum() > 4 * len(cells):
            return LeftOut(name, "free text (--text uses its words)")
        if different > 0.95:
            return LeftOut(name, "an identifier or a name (--text or --categorical keeps it)")
    if 5 * words.sum() > 4 * len(cells):
        return Category(name)
    examples = listing(cells.filter(words).unique(maintain_order=True).head(2))
    return Category(name, remark=f"it mixes numbers with words such as {examples}")


def _is_identifier(cells: pl.Series, values: np.ndarray, reading: Reading) -> bool:
    """Whole numbers that all differ, and are either named like an identifier or count the rows."""
    if len(values) < _ENOUGH_TO_JUDGE or (values != np.round(values)).any():
        return False
    if _IDENTIFIER.search(cells.name):
        return len(np.unique(values)) > 0.95 * len(values)
    first = numerals(cells.head(FIRST_ROWS), reading).values
    steps = np.diff(first)
    return bool(first[0] in (0, 1) and (steps > 0).all() and (steps == 1).mean() > 0.9)
