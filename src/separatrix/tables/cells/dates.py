"""Dates and times, in their common spellings, as days since 1970 (UTC)."""

from datetime import date

import numpy as np
import polars as pl

from separatrix.tables.cells.reading import Reading, as_text, tidy_cells
from separatrix.tables.cells.table import Table

_MICROSECONDS_A_DAY, _DAYS_A_CENTURY = 86_400e6, 36_525
USUAL_YEARS_FROM = 1970  # where the parser puts a year of two digits: 1970 to 2069

_DAY_AND_MONTH = r"^(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d\d)\b"

# Each spelling is rewritten to the one that its format parses.
_SPELLINGS = (
    (r"^(\d{4})[/.-](\d{1,2})[/.-](\d{1,2})[T ]?", "${1}-${2}-${3} ", "%Y-%m-%d"),
    (r"^(\d{1,2})\. ?(\d{1,2})\. ?(\d{4})\b,? ?", "${3}-${2}-${1} ", "%Y-%m-%d"),
    (r"^(\d\d)\.(\d\d)\.(\d\d)(?:$|,? )", "${3}-${2}-${1} ", "%y-%m-%d"),
    (r"^(\d{1,2})[ -]?([A-Za-z]{3})[a-z]*\.?[ -]?(\d{4})\b[,:]? ?", "${3}-${2}-${1} ", "%Y-%b-%d"),
    (r"^(\d{1,2})[ -]?([A-Za-z]{3})[ -]?(\d\d)\b:? ?", "${3}-${2}-${1} ", "%y-%b-%d"),
    (r"^([A-Za-z]{3})[a-z]*\.? (\d{1,2}),? (\d{4})\b,? ?", "${3}-${1}-${2} ", "%Y-%b-%d"),
    (r"^(\d{1,2})[/-](\d{1,2})[/-](\d{4})\b,? ?", "${3}-${1}-${2} ", "%Y-{order}"),
    (r"^(\d{1,2})/(\d{1,2})/(\d\d)\b,? ?", "${3}-${1}-${2} ", "%y-{order}"),
)
_TIMES = ("", "%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%H:%M", "%H:%M%#z", "%I:%M:%S %p", "%I:%M %p")
_ORDERS = {"day-first": "%d-%m", "month-first": "%m-%d"}

LOOKS_LIKE_A_DATE = "|".join(pattern for pattern, _, _ in _SPELLINGS)
_SHORT_YEAR = "|".join(pattern for pattern, _, layout in _SPELLINGS if "%y" in layout)


def _days(moments: pl.Series) -> np.ndarray:
    return moments.dt.epoch("us").to_numpy() / _MICROSECONDS_A_DAY


def _parsed(cells: pl.Series, layout: str) -> np.ndarray:
    return _days(cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False))


def shown_order(cells: pl.Series) -> str | None:
    """The order that dates like 31/01/2024 prove, if any do."""
    parts = cells.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int32, strict=False)
    day_first, month_first = (int((parts[group] > 12).sum()) for group in "12")
    if day_first or month_first:
        return "day-first" if day_first >= month_first else "month-first"
    return None


def spelt_dates(cells: pl.Series, order: str) -> np.ndarray:
    """The days of tidy cells, with NaN for any that is no date."""
    days = np.full(len(cells), np.nan)
    cells = cells.str.replace(r" ?(UTC|GMT|Z)$", "+00:00")
    waiting = np.flatnonzero(cells.is_not_null().to_numpy())
    for pattern, rewritten, day in _SPELLINGS:
        rows = waiting[cells[waiting].str.contains(pattern).to_numpy()]
        if not len(rows):
            continue
        texts = cells[rows].str.replace(pattern, rewritten).str.strip_chars_end()
        layouts = [f"{day.format(order=_ORDERS[order])} {time}".strip() for time in _TIMES]
        # The layout that fits the first cell will usually fit them all.
        for layout in sorted(layouts, key=lambda each: np.isnan(_parsed(texts[:1], each)[0])):
            days[rows] = _parsed(texts, layout)
            if not (failed := np.isnan(days[rows])).any():
                break
            rows, texts = rows[failed], texts.filter(failed)
        waiting = waiting[np.isnan(days[waiting])]
    return days


def _iso_dates(cells: pl.Series) -> np.ndarray | None:
    """The usual case, at the speed of Polars' own parser for it."""
    layouts = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}
    layout = layouts.get(cells.str.len_bytes().max())  # type: ignore[arg-type]
    if layout is None or not (cells.str.slice(4, 1) == "-").all():
        return None
    days = _parsed(cells.str.replace("T", " ", literal=True), layout)
    return days if np.isnan(days).sum() == cells.null_count() else None


def parse_dates(
    table: Table,
    name: str,
    reading: Reading,
    usual_order: str,
    years_from: int,
    span: tuple[float, float] | None,
) -> np.ndarray:
    """A column's days, with NaN for the missing ones. Any other cell is an error.

    `usual_order`, `years_from` and the `span` of days are training's, if it showed them.
    """
    cells = table.cells(name)
    if isinstance(cells.dtype, pl.Date | pl.Datetime):
        return _days(cells)
    if (days := _iso_dates(as_text(cells))) is not None:
        return days
    cells = tidy_cells(cells, reading)
    if name not in reading.date_orders_seen and (
        shown := shown_order(cells.head(1000)) or shown_order(cells)
    ):
        reading.date_orders_seen[name] = shown
    order = reading.date_order or reading.date_orders_seen.get(name) or usual_order
    days = spelt_dates(cells, order or "day-first")
    if (bad := np.isnan(days) & cells.is_not_null().to_numpy()).any():
        problem = (
            f"is not a date{f' ({order})' if order else ''}, in a column of dates. Correct it, or "
            "name it with --missing if it stands for no value."
        )
        raise table.bad_cell(name, int(bad.argmax()), problem)
    if not order and cells.str.contains(_DAY_AND_MONTH).any():
        ambiguous = np.abs(days - spelt_dates(cells, "month-first")) > 0
        if ambiguous.any():
            problem = "could be read two ways. Give --date-order day-first or month-first."
            raise table.bad_cell(name, int(ambiguous.argmax()), problem)
    if len(short := cells.str.contains(_SHORT_YEAR).arg_true().to_numpy()):
        centuries, unsure = _centuries(days[short], reading.years_from or years_from, span)
        if unsure.any():
            problem = (
                "has a year of two digits, which could be in either century. Give the earliest "
                "year that the file could mean, as in --years-from 1930."
            )
            raise table.bad_cell(name, int(short[unsure.argmax()]), problem)
        if not (reading.years_from or years_from or span):
            reading.short_years.add(name)
        days[short] = _centuries_later(days[short], centuries)
    return days


def _months(days: np.ndarray) -> np.ndarray:
    return np.floor(days).astype("M8[D]").astype("M8[M]")


def _centuries(
    days: np.ndarray, years_from: int, span: tuple[float, float] | None
) -> tuple[np.ndarray, np.ndarray]:
    """By how many centuries to move dates that had two digits, and for which that is unsure."""
    years = 1970 + _months(days).astype(np.int64) // 12
    if years_from:
        return (years_from - years + 99) // 100, np.zeros(len(days), bool)
    if span is None:  # a year that is still to come may as well be a birth in the last century
        return np.zeros_like(years), years > date.today().year
    middle, reach = (span[0] + span[1]) / 2, (span[1] - span[0]) / 2
    centuries = np.round((middle - days) / _DAYS_A_CENTURY).astype(np.int64)
    nearest = np.abs(days + centuries * _DAYS_A_CENTURY - middle)
    outside = np.maximum([nearest - reach, _DAYS_A_CENTURY - nearest - reach], 0)
    return centuries, outside[1] <= 4 * outside[0]


def _centuries_later(days: np.ndarray, centuries: np.ndarray) -> np.ndarray:
    months = _months(days)
    later = months + (1200 * centuries).astype("m8[M]")
    return days + (later.astype("M8[D]") - months.astype("M8[D]")).astype(np.int64)


def date_in_words(days: float) -> str:
    return str(np.datetime64(int(np.floor(days)), "D"))
