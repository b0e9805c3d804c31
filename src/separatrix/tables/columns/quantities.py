"""Columns of numbers and of dates: standardised, with missing values filled and flagged."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import Self

import numpy as np

from separatrix.tables.cells.dates import USUAL_YEARS_FROM, date_in_words, parse_dates
from separatrix.tables.cells.marks import (
    parse_new_numbers,
    refuse_change_of_mark,
    refuse_sudden_fractions,
)
from separatrix.tables.cells.numerals import as_fractions, parse_numbers
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Table
from separatrix.tables.columns.kinds import LeftOut, Slot, Style, Term, Terms
from separatrix.tables.columns.ranges import far_outside, figure


@dataclass(frozen=True)
class Moments:
    """Of the values that are present. Sums are about the mean, so a large offset costs nothing."""

    missing: int
    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    lowest: float = inf
    highest: float = -inf
    whole: bool = True

    @classmethod
    def of(
        cls, values: np.ndarray, weights: np.ndarray | None, copies: np.ndarray | None
    ) -> "Moments":
        absent = np.isnan(values)
        if missing := int(np.count_nonzero(absent) if copies is None else copies[absent].sum()):
            values, weights = values[~absent], None if weights is None else weights[~absent]
        if not len(values):
            return cls(missing)
        weight = float(len(values) if weights is None else weights.sum())
        mean = float(np.average(values, weights=weights))
        squares = weight * float(np.average(np.square(values - mean), weights=weights))
        whole = all((some == np.round(some)).all() for some in (values[:100], values))
        return cls(missing, weight, mean, squares, float(values.min()), float(values.max()), whole)

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share, shift = other.weight / (weight or 1.0), other.mean - self.mean
        return Moments(
            self.missing + other.missing,
            weight,
            self.mean + share * shift,
            self.squares + other.squares + shift**2 * share * self.weight,
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            self.whole and other.whole,
        )


@dataclass(frozen=True)
class Quantity(ABC):
    """The feature is (value - offset) / scale, and a missing value counts as `fill`."""

    name: str
    offset: float = 0.0
    scale: float = 1.0
    fill: float = 0.0
    missing: int = 0  # training rows without a value; if there were any, a second feature flags it
    span: tuple[float, float] | None = None  # training's lowest and highest; not in format 1

    def tally(
        self, parsed: np.ndarray, weights: np.ndarray | None, copies: np.ndarray | None
    ) -> Moments:
        return Moments.of(parsed, weights, copies)

    def learnt(self, tally: Moments, reading: Reading, style: Style) -> Self | LeftOut:
        if not tally.weight:
            return LeftOut(self.name, "empty")
        constant = tally.lowest == tally.highest
        if constant and not (tally.missing or self.name in style.offsets):
            return LeftOut(self.name, "the same in every row")
        mean = tally.lowest if constant else tally.mean
        span = tally.lowest, tally.highest
        column = replace(
            self._as_spelt(tally, reading), fill=mean, missing=tally.missing, span=span
        )
        if not style.scale:
            return column
        spread = 0.0 if constant else sqrt(tally.squares / tally.weight)
        return replace(column, offset=mean, scale=spread or 1.0)

    @abstractmethod
    def _as_spelt(self, tally: Moments, reading: Reading) -> Self:
        """With the training file's spelling, which settles what a later file leaves ambiguous."""

    @abstractmethod
    def _strays(self, values: np.ndarray, span: tuple[float, float]) -> tuple[np.ndarray, str]:
        """Which values are far enough from the span to tell the user, and in what words."""

    def _held(self, values: np.ndarray, span: tuple[float, float]) -> np.ndarray:
        return values

    def features(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.missing else [self.name]

    def encode(self, parsed: np.ndarray, reading: Reading) -> list[Slot]:
        absent = np.isnan(parsed)
        if self.span and ((parsed < self.span[0]) | (parsed > self.span[1])).any():
            is_far, what = self._strays(parsed, self.span)
            reading.count(f"Column {self.name!r}", what, int(np.count_nonzero(is_far)))
            parsed = self._held(parsed, self.span)

        def scaled(rows: slice) -> tuple[int, np.ndarray]:
            values = parsed[rows] - self.offset
            values[absent[rows]] = self.fill - self.offset
            values /= self.scale
            return 0, values

        if self.missing:
            return [scaled, lambda rows: (1, absent[rows])]
        what = "a missing value, which training never had, filled with the mean"
        reading.count(f"Column {self.name!r}", what, int(np.count_nonzero(absent)))
        return [scaled]

    def terms(self) -> Terms:
        effects = [Term(self.name, {0: 1 / self.scale})]
        if self.missing:
            effects.append(Term(self.features()[1], {1: 1.0}))
        return Terms(effects, {0: -self.offset / self.scale})

    def _description(self, kind: str, figures: bool, in_words: Callable[[float], str]) -> str:
        fill = f" with {in_words(self.fill)}" if figures else ""
        parts = [kind + ("" if (self.offset, self.scale) == (0, 1) else ", standardised")]
        if self.missing:
            parts.append(f"{self.missing:,} missing, filled{fill} and flagged")
        elif figures:
            parts.append(f"gaps filled{fill}")
        if figures and self.span:
            parts.append("{} to {}".format(*map(in_words, self.span)))
        return "; ".join(parts)


@dataclass(frozen=True)
class Number(Quantity):
    unit: str = ""
    decimal: str = ""
    required: bool = False  # for a model that was fitted without a way to fill a missing value
    whole: bool = False  # whether all of training's values were
    fractions: bool = False  # whether 85% is 0.85. In format 1 it is 85

    def parse(self, table: Table, reading: Reading) -> np.ndarray:
        if self.span:
            values = self._parse_as_trained(table, reading, max(map(abs, self.span)))
        elif self.fractions:
            parsed = parse_new_numbers(table, self.name, reading, self.unit)
            values = as_fractions(table, self.name, parsed, self.unit, None)
        else:
            values = parse_numbers(table, self.name, reading, self.unit, self.decimal).values
        if self.required and (absent := np.isnan(values)).any():
            problem = "is a missing value, and this model has no way to fill one."
            raise table.bad_cell(self.name, int(absent.argmax()), problem)
        return values

    def _parse_as_trained(self, table: Table, reading: Reading, largest: float) -> np.ndarray:
        """What training showed settles how a cell is read, and shows when it is in doubt."""
        name, unit, may_ask = self.name, self.unit or "%", not reading.usual_decimal
        if may_ask:
            refuse_change_of_mark(table, name, unit, reading, self.decimal)
        parsed = parse_numbers(table, name, reading, unit, self.decimal)
        if may_ask and self.whole:
            refuse_sudden_fractions(table, name, unit, reading, parsed.values, largest)
        return as_fractions(table, name, parsed, self.unit, largest)

    def _as_spelt(self, tally: Moments, reading: Reading) -> Self:
        shown = reading.decimals_seen.get(self.name) or reading.decimal_seen
        return replace(self, decimal=reading.decimal or shown or "", whole=tally.whole)

    def _strays(self, values: np.ndarray, span: tuple[float, float]) -> tuple[np.ndarray, str]:
        what = "a value far outside training's range, {} to {}".format(*map(figure, span))
        return far_outside(values, *span), what

    def describe(self, figures: bool = False) -> str:
        kind = "number" + (f" in {self.unit}" if self.unit else "")
        if self.unit == "%" and self.fractions:
            kind += " (85% is 0.85)"
        if self.decimal == ",":
            kind += " with a decimal comma"
        has_point = self.decimal == "." and not self.whole
        mark = ", with a decimal point" if figures and self.span and has_point else ""
        return self._description(kind, figures, figure) + mark


@dataclass(frozen=True)
class Date(Quantity):
    """A date beyond the span counts as its end: a trend in time is no forecast."""

    order: str = ""
    years_from: int = USUAL_YEARS_FROM  # for years of two digits; 0 leaves them to the span

    def parse(self, table: Table, reading: Reading) -> np.ndarray:
        return parse_dates(table, self.name, reading, self.order, self.years_from, self.span)

    def _as_spelt(self, tally: Moments, reading: Reading) -> Self:
        order = reading.date_order or reading.date_orders_seen.get(self.name, "")
        return replace(self, order=order, years_from=reading.years_from or 0)

    def _strays(self, values: np.ndarray, span: tuple[float, float]) -> tuple[np.ndarray, str]:
        what = "a date far outside training's range, {} to {}, held at its end"
        slack = (span[1] - span[0]) / 10
        is_far = (values < span[0] - slack) | (values > span[1] + slack)
        return is_far, what.format(*map(date_in_words, span))

    def _held(self, values: np.ndarray, span: tuple[float, float]) -> np.ndarray:
        return values.clip(*span)

    def describe(self, figures: bool = False) -> str:
        kind = "date, as days" + (f" ({self.order})" if figures and self.order else "")
        return self._description(kind, figures, date_in_words)
