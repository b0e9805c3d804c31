"""The factors of a formula's terms. Each makes a few features of one column, as a `Column` does.

A factor's *coding* says how it is measured, so that a term spans just what R's would:

- "centred": from its mean, or a reference level. All the term's smaller terms are in the model, and
  take up the difference.
- "contrast": from 0, or against the reference level. The term without this factor is in the model.
- "whole": from 0, or with an effect for every level.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import comb, hypot, sqrt
from typing import Any, Literal

import numpy as np

from separatrix.tables.columns.kinds import Slot, Style, Term, Terms, slots_of
from separatrix.tables.columns.quantities import Moments

Coding = Literal["centred", "contrast", "whole"]

TRANSFORMS: dict[str, Any] = {"": np.asarray, "log": np.log, "log1p": np.log1p, "sqrt": np.sqrt}


@dataclass(frozen=True)
class Factor(ABC):
    """`means` are its features' in training."""

    name: str
    column: str
    means: np.ndarray

    @abstractmethod
    def features(self) -> list[str]: ...

    @abstractmethod
    def slots(self, source: Any) -> list[Slot]:
        """`source` is what the column's own `encode` gave, which is unscaled."""

    @abstractmethod
    def terms(self) -> Terms: ...


def filled_values(source: list[Slot], transform: str, rows: slice) -> np.ndarray:
    return TRANSFORMS[transform](source[0](rows)[1])


@dataclass(frozen=True)
class Unchanged(Factor):
    """The words of a text, or the flag of a number's gaps. Neither is ever in a product."""

    names: list[str]
    is_flag: bool

    def features(self) -> list[str]:
        return self.names

    def slots(self, source: Any) -> Any:
        return [lambda rows: (0, source[1](rows)[1])] if self.is_flag else source

    def terms(self) -> Terms:
        return Terms([Term(name, {place: 1.0}) for place, name in enumerate(self.names)], {})


@dataclass(frozen=True)
class Powers(Factor):
    """Of (value - offset) / scale, from 1 to `degree`. A plain number has the degree 1."""

    variable: str
    transform: str
    degree: int
    offset: float
    scale: float

    @staticmethod
    def scaling(moments: Moments, style: Style, coding: Coding) -> tuple[float, float]:
        if not style.scale:
            return 0.0, 1.0
        spread = (
            0.0 if moments.lowest == moments.highest else sqrt(moments.squares / moments.weight)
        )
        if coding == "centred":
            return moments.mean, spread or 1.0
        return 0.0, hypot(moments.mean, spread) or 1.0

    def features(self) -> list[str]:
        return [self.variable, *(f"{self.variable}^{k}" for k in range(2, self.degree + 1))]

    def slots(self, source: Any) -> list[Slot]:
        def entries(rows: slice) -> list[Any]:
            scaled = (filled_values(source, self.transform, rows) - self.offset) / self.scale
            return [(k, scaled ** (k + 1)) for k in range(self.degree)]

        return slots_of(entries, self.degree)

    def terms(self) -> Terms:
        def weights(power: int) -> dict[int, float]:  # by the binomial theorem
            shift = -self.offset / self.scale
            return {
                k - 1: comb(k, power) * shift ** (k - power) / self.scale**power
                for k in range(max(power, 1), self.degree + 1)
                if shift or k == power
            }

        effects = [Term(name, weights(k)) for k, name in enumerate(self.features(), start=1)]
        return Terms(effects, weights(0))


@dataclass(frozen=True)
class Offset(Powers):
    """A number as it stands, whose coefficient is held at 1."""


@dataclass(frozen=True)
class Partition(Factor):
    """Features that add up to 1, of which the first is the reference."""

    prefix: str
    labels: list[str]
    coding: str
    drop_reference: bool

    def features(self) -> list[str]:
        return [self.prefix + label for label in self.labels[self.drop_reference :]]

    def terms(self) -> Terms:
        if self.coding == "whole":
            return Terms([Term(name, {k: 1.0}) for k, name in enumerate(self.features())], {})
        reference, *others = self.labels
        against = {} if self.drop_reference else {0: -1.0}
        effects = [
            Term(f"{self.prefix}{label} (against {reference})", {place: 1.0} | against)
            for place, label in enumerate(others, start=1 - self.drop_reference)
        ]
        return Terms(effects, {} if self.drop_reference else {0: 1.0})

    def _indicators(self, places: np.ndarray, is_set: Any = 1.0) -> tuple[Any, Any]:
        if not self.drop_reference:
            return places, is_set
        is_other = places > 0  # a cell without a level has the place 0 too
        return places - is_other, is_other


@dataclass(frozen=True)
class Levels(Partition):
    def slots(self, source: Any) -> list[Slot]:
        return [lambda rows: self._indicators(*source[0](rows))]


@dataclass(frozen=True)
class Bins(Partition):
    """Each holds its upper edge. The outer two have no end."""

    transform: str
    edges: np.ndarray

    def slots(self, source: Any) -> list[Slot]:
        def entries(rows: slice) -> list[Any]:
            values = filled_values(source, self.transform, rows)
            return [self._indicators(self.edges.searchsorted(values))]

        return slots_of(entries, 1)


@dataclass(frozen=True)
class Spline(Partition):
    """A natural cubic spline, whose coefficients are its heights at the knots.

    `pieces` has the polynomial of each feature, by power from the highest, on each stretch. A
    stretch is measured from the knot at its left, and the first from the first knot.
    """

    transform: str
    knots: np.ndarray
    pieces: np.ndarray  # (knots, 4, knots + 1)
    is_date: bool

    def slots(self, source: Any) -> list[Slot]:
        pieces = self.pieces[self.drop_reference :]

        def entries(rows: slice) -> list[Any]:
            values = filled_values(source, self.transform, rows)
            return list(enumerate(spline_basis(self.knots, pieces, values)))

        return slots_of(entries, len(pieces))


def spline_pieces(knots: np.ndarray) -> np.ndarray:
    from scipy.interpolate import CubicSpline

    heights = np.eye(len(knots))
    curves = CubicSpline(knots, heights, bc_type="natural")
    pieces = np.zeros((4, len(knots) + 1, len(knots)))
    pieces[:, 1:-1] = curves.c
    pieces[2, [0, -1]], pieces[3, [0, -1]] = curves(knots[[0, -1]], 1), heights[[0, -1]]
    return pieces.transpose(2, 0, 1).copy()


def spline_basis(knots: np.ndarray, pieces: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """A column for each of `pieces`."""
    # A search would mispredict its branches, and the knots are few.
    stretch = (values > knots[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
    distance = values - np.append(knots[0], knots).take(stretch)
    basis = pieces[:, 0].take(stretch, axis=1, mode="clip")
    for power in range(1, 4):
        basis *= distance
        basis += pieces[:, power].take(stretch, axis=1, mode="clip")
    return list(basis)
