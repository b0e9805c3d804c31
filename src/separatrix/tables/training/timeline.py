"""Rows in the order of time: holding out the latest, and folds that only look back.

Rows of the same time always stay together.
"""

import numpy as np
import polars as pl

from separatrix.tables.cells.numerals import numerals
from separatrix.tables.cells.reading import Reading, tidy_cells
from separatrix.tables.cells.table import DataError, Table
from separatrix.tables.columns.planning import Roles, plan_columns
from separatrix.tables.columns.quantities import Date, Number
from separatrix.tables.training.examples import Examples

_USUAL_FOLDS = 5
_YEAR_AND_PERIOD = r"(?i)^(\d{4})(?:[-/ ]?[QMW]|[-/])(\d\d?)$"
_MONTH_AND_YEAR = r"^([A-Za-z]{3})[a-z]*[ -](\d{4})$"


def with_times(
    examples: Examples, name: str, reserved: dict[str, str], reading: Reading
) -> Examples:
    """Rank the rows by the column `name`, which joins the `reserved` ones."""
    if not isinstance(table := examples.rows, Table):
        raise DataError("A LIBSVM file has no column of times.")
    if (role := reserved.setdefault(name := table.find(name), "the time")) != "the time":
        raise DataError(f"The column {name!r} is both {role} and the time.")
    if (absent := np.isnan(times := _times(table, name, reading))).any():
        raise table.bad_cell(name, int(absent.argmax()), "is no time. Every row needs one.")
    distinct, ranks = np.unique(times, return_inverse=True)
    if len(distinct) < 2:
        raise DataError(f"The column {name!r} has only one time, so none can be held out.")
    return examples._replace(times=ranks)


def _times(table: Table, name: str, reading: Reading) -> np.ndarray:
    """Numbers in the same order, with NaN for a cell that is none."""
    cells = table.cells(name)
    [column] = plan_columns(Table(cells.to_frame(), table.row_numbers), Roles(), {}, reading)
    if isinstance(column, Date):
        return column.parse(table, reading)
    if not cells.dtype.is_numeric() and (periods := _periods(cells, reading)) is not None:
        return periods
    if (words := numerals(cells, reading).words).any():
        problem = "is not a date, a number or a period such as 2024-01, 2024Q1 or Jan 2024."
        raise table.bad_cell(name, int(words.argmax()), problem)
    return Number(name, fractions=True).parse(table, reading)


def _periods(cells: pl.Series, reading: Reading) -> np.ndarray | None:
    cells = tidy_cells(cells, reading)
    if cells.str.contains(_YEAR_AND_PERIOD).any():
        year, period = cells.str.extract_groups(_YEAR_AND_PERIOD).struct.unnest().cast(pl.Float64)
        return (100 * year + period).to_numpy()
    if cells.str.contains(_MONTH_AND_YEAR).any():
        days = cells.str.replace(_MONTH_AND_YEAR, "1 ${1} ${2}")
        return days.str.to_date("%d %b %Y", strict=False).cast(pl.Float64).to_numpy()
    return None


def first_times(times: np.ndarray, copies: np.ndarray | None, shares: np.ndarray) -> np.ndarray:
    """The times that have nearest to these `shares` of the rows before them, and some rows."""
    distinct, ranks = np.unique(times, return_inverse=True)
    ends = np.bincount(ranks, copies).cumsum()
    if len(distinct) < 2:
        return distinct[:0]
    nearest = [np.abs(ends[:-1] - share * ends[-1]).argmin() for share in shares]
    return distinct[1 + np.unique(nearest)]


def folds_in_time(
    n_folds: int | None, times: np.ndarray, copies: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each stretch of time but the first is tested, after a fit on all that came before it."""
    n_stretches = min(1 + (n_folds or _USUAL_FOLDS), len(times))
    starts = first_times(times, copies, np.arange(1, n_stretches) / n_stretches)
    stretch = starts.searchsorted(times, "right")
    return [
        (np.flatnonzero(stretch < k), np.flatnonzero(stretch == k))
        for k in range(1, 1 + len(starts))
    ]
