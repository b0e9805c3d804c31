"""A regression's target: a column of numbers, read and standardised as any other is."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from separatrix.tables.cells.marks import notice_decimal_mark
from separatrix.tables.cells.numerals import numerals
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, Rows, Table
from separatrix.tables.columns.encoder import NoFeaturesError
from separatrix.tables.columns.kinds import LeftOut, Style
from separatrix.tables.columns.planning import Roles, plan_columns
from separatrix.tables.columns.quantities import Date, Moments, Number


@dataclass(frozen=True)
class Measurements:
    """The target's cells, as a table of one column, and how to read them."""

    table: Table
    column: Number

    @classmethod
    def of(cls, rows: Rows, cells: pl.Series, column: Number) -> Self:
        """`cells` go with `rows`, whose numbers name a bad one."""
        frame = cells.alias(name := cells.name or "y").to_frame()
        source = rows if isinstance(rows, Table) else Table(frame, rows.row_numbers)
        return cls(replace(source, frame=frame), replace(column, name=name))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, table=self.table.take(rows))

    def absent(self, reading: Reading) -> np.ndarray:
        """Which rows have no value. A word is an error."""
        name = self.column.name
        values, words, *_ = numerals(self.table.cells(name), reading, self.column.unit or "%")
        if words.any():
            problem = (
                "is not a number, which a regression's target must be. Correct it, or name it with "
                "--missing if it stands for no value. For labels, train a classifier."
            )
            raise self.table.bad_cell(name, int(words.argmax()), problem)
        return np.isnan(values)

    def show_decimal_mark(self, reading: Reading) -> None:
        """In training, these cells can settle the mark of the features, as those can for these."""
        notice_decimal_mark(self.table, [(self.column.name, self.column.unit)], reading)

    def values(self, reading: Reading) -> np.ndarray:
        return self.column.parse(self.table, reading)

    def learnt(self, tally: Moments, reading: Reading, style: Style) -> Number:
        if isinstance(column := self.column.learnt(tally, reading, style), LeftOut):
            raise NoFeaturesError(
                f"The target {column.name!r} is {column.reason}, so there is nothing to learn."
            )
        return column


def plan_target(rows: Rows, cells: pl.Series, reading: Reading) -> Number:
    """With the unit that the cells show, if any."""
    blank = Measurements.of(rows, cells, Number("", fractions=True))
    name = blank.column.name
    [column] = plan_columns(blank.table, Roles(numeric=[name]), {}, reading)
    if isinstance(column, Date):
        raise DataError(f"The target {name!r} holds dates. Give it as a number, such as of days.")
    return column if isinstance(column, Number) else blank.column


def match_values(rows: Rows, cells: pl.Series, column: Number, reading: Reading) -> np.ndarray:
    """A later file's targets, read as training's `column` was. NaN where there is none."""
    measurements = Measurements.of(rows, cells, column)
    reading.count("Not scored", "no target", int(measurements.absent(reading).sum()))
    return measurements.values(reading)
