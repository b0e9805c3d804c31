"""Columns that name or number the rows. As features, they would give away the labels' order."""

import re

import numpy as np
import polars as pl

from separatrix.tables.cells.numerals import numerals
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Table

FIRST_ROWS = 1000  # which show whether a column counts the rows
ENOUGH_TO_JUDGE = 20  # in fewer rows, all values may differ by chance
NEARLY_ALL = 0.95

_LEAST_EXPECTED_REPEATS = 9  # the chance of none is then e⁻⁹
_YEARS = range(1800, 2101)
_FEW_VALUES = 20

# As Arrow, Parquet and R name a data frame's index.
FRAME_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|row\.names")

_ID = r"(^|[\W_])(id|uuid|guid)\W*$|(?-i:[a-z]I[dD])$|^id[\W_]|^[psu]id$"
_WHO = r"patient|u?subj(ect)?|participant|respondent|person|student|customer|client|user|account"
_NAMES_A_PERSON = re.compile(rf"^({_WHO})[\W_]?(id|no|nr|num|number|key)\W*$", re.IGNORECASE)
_NAMES_A_THING = re.compile(rf"{_ID}|^({_WHO}|index|unnamed: [\d.]+|)$", re.IGNORECASE)
_NAMES_A_ROW = re.compile(
    r"(^|[\W_])(index|key|no|nr)\W*$|^(row|record|order)[\W_]?(id|number|names?)?$"
    r"|^column 1$",
    re.IGNORECASE,
)


def is_repeated_identifier(table: Table, sample: pl.Series) -> bool:
    """By its name. With few values, a column such as region_id is a category like any other."""
    is_index = sample.name == "column 1" and not table.matches("column 2")  # alone without a name
    is_person = _NAMES_A_PERSON.search(name := "" if is_index else sample.name)
    if not (is_person or _NAMES_A_THING.search(name)) or len(sample) < ENOUGH_TO_JUDGE:
        return False
    return (2 if is_person else _FEW_VALUES) < sample.n_unique() <= NEARLY_ALL * len(sample)


def is_row_identifier(cells: pl.Series, sampled: np.ndarray, n_rows: int, reading: Reading) -> bool:
    """Of a column of whole numbers. `cells` may be a draw from a table of `n_rows`."""
    if len(sampled) < ENOUGH_TO_JUDGE:
        return False
    if len(np.unique(sampled)) > NEARLY_ALL * len(sampled):
        if any(each.search(cells.name) for each in (_NAMES_A_ROW, _NAMES_A_THING, _NAMES_A_PERSON)):
            return True
        if _numbers_the_rows(numerals(cells, reading).values, n_rows):
            return True
    first = numerals(cells.head(FIRST_ROWS), reading).values  # of several files, each may restart
    steps = np.diff(first)
    return bool(first[0] in (0, 1) and (steps > 0).all() and (steps == 1).mean() > 0.9)


def _numbers_the_rows(values: np.ndarray, n_rows: int) -> bool:
    """In any order: they lie so close together that measurements would repeat, and they don't.

    They must fill their span, or start from about 0, as an index does after rows were filtered.
    """
    share, values = np.mean(~np.isnan(values)), values[~np.isnan(values)]
    different = np.unique(values)
    lowest, highest = different[0], different[-1]
    span = highest - lowest + 1
    expected, repeats = len(values) * (len(values) - 1) / (2 * span), len(values) - len(different)
    if expected < _LEAST_EXPECTED_REPEATS or 10 * repeats > expected:
        return False
    density = share * n_rows / span
    if density >= 0.9:
        return not (int(lowest) in _YEARS and int(highest) in _YEARS)
    return bool(0 <= lowest * density <= 10)
