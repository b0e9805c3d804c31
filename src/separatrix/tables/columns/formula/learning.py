"""From an atom of a formula and its column's tallies to a factor."""

from itertools import pairwise
from typing import Any

import numpy as np

from separatrix.tables.cells.dates import date_in_words
from separatrix.tables.cells.levels import positions
from separatrix.tables.cells.table import listing
from separatrix.tables.columns.categories import Category
from separatrix.tables.columns.encoder import NoFeaturesError
from separatrix.tables.columns.formula.factors import (
    TRANSFORMS,
    Bins,
    Coding,
    Factor,
    Levels,
    Offset,
    Powers,
    Spline,
    Unchanged,
    spline_basis,
    spline_pieces,
)
from separatrix.tables.columns.formula.histogram import Histogram
from separatrix.tables.columns.formula.parsing import Atom
from separatrix.tables.columns.kinds import Style
from separatrix.tables.columns.quantities import Date, Moments, Quantity

_VALUES_FOR_A_MEAN = 1 << 16

NumberTally = tuple[Moments, Histogram]


def tally_numbers(
    atom: Atom, parsed: np.ndarray, weights: np.ndarray | None, copies: np.ndarray | None
) -> NumberTally:
    """Only a curve needs the histogram, which takes a sort."""
    values = TRANSFORMS[atom.transform](parsed)
    is_curve = atom.function not in ("", "offset")
    histogram = Histogram.of(values, copies) if is_curve else Histogram.of(values[:0], None)
    return Moments.of(values, weights, copies), histogram


def learn_factor(
    atom: Atom, column: Any, tally: NumberTally | None, style: Style, coding: Coding
) -> Factor:
    """`column` has been learnt. `tally` is None unless it holds numbers."""
    drops = coding == "contrast" or (coding == "centred" and style.drop_reference)
    if isinstance(column, Category):
        return _levels(atom, column, coding, drops)
    if tally is None:
        words = column.features()
        return Unchanged(atom.name, atom.column, np.zeros(len(words)), words, False)
    if atom.function == "offset":
        mean = np.array([tally[0].mean])
        return Offset(atom.name, atom.column, mean, atom.name, atom.transform, 1, 0.0, 1.0)
    if atom.function not in ("spline", "bins"):
        return _powers(atom, *tally, style, coding)
    learn = _spline if atom.function == "spline" else _bins
    return learn(atom, tally[1], isinstance(column, Date) and not atom.transform, coding, drops)


def flag_of_gaps(column: Quantity) -> Factor:
    name = column.features()[1]
    return Unchanged(name, column.name, np.zeros(1), [name], True)


def _levels(atom: Atom, column: Category, coding: Coding, drops: bool) -> Levels:
    if atom.argument and positions([atom.argument], column.levels) != [0]:
        raise NoFeaturesError(
            f"The reference {atom.argument!r} is absent from {atom.column!r}, or rare there. Its "
            f"levels are {listing(column.levels, 20)}."
        )
    shares = np.array(column.counts) / sum(column.counts)
    labels = f"{atom.column}=", column.indicators()
    return Levels(atom.name, atom.column, shares[drops:], *labels, coding, drops)


def _powers(
    atom: Atom, moments: Moments, histogram: Histogram, style: Style, coding: Coding
) -> Powers:
    offset, scale = Powers.scaling(moments, style, coding)
    degree, means = int(atom.argument or 1), np.array([(moments.mean - offset) / scale])
    if degree > 1:
        scaled = (histogram.values - offset) / scale
        means = _means(histogram, [scaled**k for k in range(1, degree + 1)])
    return Powers(
        atom.name, atom.column, means, atom.variable, atom.transform, degree, offset, scale
    )


def _spline(atom: Atom, histogram: Histogram, is_date: bool, coding: Coding, drops: bool) -> Spline:
    knots = np.unique(histogram.quantiles(int(atom.argument)))
    _refuse_too_few(atom, len(knots) < 2)
    pieces, histogram = spline_pieces(knots), histogram.thinned(_VALUES_FOR_A_MEAN)
    means = _means(histogram, spline_basis(knots, pieces, histogram.values))[drops:]
    partition = f"spline({atom.variable}) at ", _in_words(knots, is_date), coding, drops
    return Spline(atom.name, atom.column, means, *partition, atom.transform, knots, pieces, is_date)


def _bins(atom: Atom, histogram: Histogram, is_date: bool, coding: Coding, drops: bool) -> Bins:
    edges = histogram.quantiles(int(atom.argument))[1:-1]
    edges = edges[edges < histogram.values[-1]]
    _, with_rows = np.unique(histogram.values.searchsorted(edges, "right"), return_index=True)
    edges = edges[with_rows]  # where many rows tie, some bins would be empty
    _refuse_too_few(atom, not len(edges))
    words = _in_words(edges, is_date)
    labels = [
        f"up to {words[0]}",
        *(f"over {a} up to {b}" for a, b in pairwise(words)),
        f"over {words[-1]}",
    ]
    counts = np.bincount(edges.searchsorted(histogram.values), histogram.counts, len(labels))
    naming, means = (f"{atom.variable}=", labels), (counts / counts.sum())[drops:]
    return Bins(atom.name, atom.column, means, *naming, coding, drops, atom.transform, edges)


def _refuse_too_few(atom: Atom, is_so: bool) -> None:
    if is_so:
        raise NoFeaturesError(f"Too few rows of {atom.column!r} differ for {atom.name}.")


def _means(histogram: Histogram, columns: list[np.ndarray]) -> np.ndarray:
    return np.average(columns, axis=1, weights=histogram.counts)


def _in_words(cuts: np.ndarray, is_date: bool) -> list[str]:
    """With as few digits as tell them apart."""
    spellings = [[f"{cut:.{digits}g}" for cut in cuts] for digits in (6, 9, 12, 17)]
    if is_date:
        spellings.insert(0, list(map(date_in_words, cuts)))
    return next(labels for labels in spellings if len(set(labels)) == len(cuts))
