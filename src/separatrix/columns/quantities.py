"""Columns of numbers and of dates: standardised, with missing values filled and flagged."""

from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import Self

import numpy as np

from separatrix.columns.dates import parse_dates
from separatrix.columns.kinds import LeftOut, Slot, Style, Term, Terms
from separatrix.columns.numerals import parse_numbers
from separatrix.columns.reading import Reading
from separatrix.columns.table import Table


@dataclass(frozen=True)
class Moments:
    """Of the values that are present. Sums are about the mean, so a large offset costs nothing."""

    missing: int
    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    lowest: float = inf
    highest: float = -inf

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> "Moments":
        absent = np.isnan(values)
        if missing := int(np.count_nonzero(absent)):
            values, weights = values[~absent], None if weights is None else weights[~absent]
        if not len(values):
            return cls(missing)
        weight = float(len(values) if weights is None else weights.sum())
        mean = float(np.average(values, weights=weights))
        squares = weight * float(np.average(np.square(values - mean), weights=weights))
        return cls(missing, weight, mean, squares, float(values.min()), float(values.max()))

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
        )


@dataclass(frozen=True)
class Quantity:
    """The feature is (value - offset) / scale, and a missing value counts as `fill`."""

    name: str
    offset: float = 0.0
    scale: float = 1.0
    fill: float = 0.0
    missing: int = 0  # training rows without a value; if there were any, a second feature flags it

    def tally(self, parsed: np.ndarray, weights: np.ndarray | None) -> Moments:
        return Moments.of(parsed, weights)

    def learnt(self, tally: Moments, reading: Reading, style: Style) -> Self | LeftOut:
        if not tally.weight:
            return LeftOut(self.name, "empty")
        constant = tally.lowest == tally.highest
        if constant and not tally.missing:
            return LeftOut(self.name, "the same in every row")
        mean = tally.lowest if constant else tally.mean
        column = replace(self._as_spelt(reading), fill=mean, missing=tally.missing)
        if not style.scale:
            return column
        spread = 0.0 if constant else sqrt(tally.squares / tally.weight)
        return replace(column, offset=mean, scale=spread or 1.0)

    def _as_spelt(self, reading: Reading) -> Self:
        """With the training file's spelling, which settles what a later file leaves ambiguous."""
        return self

    def features(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.missing else [self.name]

    def encode(self, parsed: np.ndarray, reading: Reading) -> list[Slot]:
        absent = np.isnan(parsed)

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

    def _treatment(self) -> str:
        scaled = "" if (self.offset, self.scale) == (0, 1) else ", standardised"
        return scaled + (f"; {self.missing:,} missing, filled and flagged" if self.missing else "")


@dataclass(frozen=True)
class Number(Quantity):
    unit: str = ""
    decimal: str = ""
    required: bool = False  # for a model that was fitted without a way to fill a missing value

    def parse(self, table: Table, reading: Reading) -> np.ndarray:
        values = parse_numbers(table, self.name, reading, self.unit, self.decimal)
        if self.required and (absent := np.isnan(values)).any():
            problem = "is a missing value, and this model has no way to fill one."
            raise table.bad_cell(self.name, int(absent.argmax()), problem)
        return values

    def _as_spelt(self, reading: Reading) -> Self:
        return replace(self, decimal=reading.decimal or reading.decimal_seen or "")

    def describe(self) -> str:
        return "number" + (f" in {self.unit}" if self.unit else "") + self._treatment()


@dataclass(frozen=True)
class Date(Quantity):
    order: str = ""

    def parse(self, table: Table, reading: Reading) -> np.ndarray:
        return parse_dates(table, self.name, reading, self.order)

    def _as_spelt(self, reading: Reading) -> Self:
        order = reading.date_order or reading.date_orders_seen.get(self.name, "")
        return replace(self, order=order)

    def describe(self) -> str:
        return "date, as days" + self._treatment()
