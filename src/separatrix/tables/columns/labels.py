"""The label column: its classes in training, and which of them a later file's labels mean."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from separatrix.tables.cells.levels import (
    are_codes,
    as_value,
    group_spellings,
    missing_cells,
    places_in,
    positions,
    respellings,
)
from separatrix.tables.cells.reading import Distinct, Reading
from separatrix.tables.cells.table import DataError, NumberedRows, Rows, listing

MOST_CLASSES, _FEW_CLASSES = 1000, 20
NO_LABEL, UNKNOWN_LABEL = -1, -2

TRY_A_REGRESSION = (
    "To predict a number, train a regression: --model svr or linear-svr, or TableRegressor."
)
_WHOLE_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,17})([.,]0*)?|\d\.\d+[eE]\+\d", re.ASCII)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class Order(NamedTuple):
    """What the user has said of the classes' order, which runs from the reference to the event."""

    of_type: Sequence[str] = ()
    positive: Any = None

    def places(self, classes: np.ndarray) -> np.ndarray:
        """Of the sorted `classes`, in this order."""
        ranks = places_in(self.of_type, map(str, classes.tolist()))
        if self.positive is not None:
            ranks[place_of_label(self.positive, classes, "The positive label is")] = ranks.max() + 1
        return ranks.argsort(kind="stable")


def place_of_label(label: Any, classes: np.ndarray, subject: str) -> int:
    [place] = positions([str(label)], list(map(str, classes.tolist())))
    if place < 0:
        raise DataError(f"{subject} {label!r}; the labels are {listing(classes.tolist(), 20)}.")
    return place


class Labels(NamedTuple):
    """The classes in order, each row's place among them or `NO_LABEL`, and notes for the user."""

    classes: np.ndarray
    codes: np.ndarray
    notes: list[str]


def label_cells(rows: Rows, target: str | None) -> pl.Series:
    if isinstance(rows, NumberedRows):
        return pl.Series("label", rows.labels)
    if target is None:
        raise DataError("The model doesn't know which column holds the labels. Give --target.")
    return rows.cells(target)


def learn_labels(
    cells: pl.Series, reading: Reading, order: Order, verbatim: bool = False
) -> Labels:
    """Whole numbers become integers and Booleans stay so; all other labels are text.

    With `verbatim`, labels that are text keep their commonest spelling, digits and spaces included.
    """
    distinct = distinct_labels(cells)
    counts = dict(zip(distinct.values, distinct.counts().tolist(), strict=True))
    classes, place_of, notes = classes_of(counts, cells.name, cells.dtype, reading, order, verbatim)
    return Labels(classes, label_codes(distinct, place_of), notes)


def distinct_labels(cells: pl.Series) -> Distinct:
    _refuse_too_many(cells.name, cells.n_unique(), cells.count(), slack=10)
    return Distinct.of(cells)


def label_codes(distinct: Distinct, place_of: dict[str, int]) -> np.ndarray:
    codes = np.array([place_of.get(cell, NO_LABEL) for cell in distinct.values], np.int32)
    return codes[distinct.codes]


def classes_of(
    counts: dict[str, int],
    column: str,
    dtype: pl.DataType,
    reading: Reading,
    order: Order,
    verbatim: bool = False,
) -> tuple[np.ndarray, dict[str, int], list[str]]:
    """From the rows with each spelling: the classes, each spelling's place, and notes."""
    absent = missing_cells(counts, counts, reading)
    groups = group_spellings({cell: rows for cell, rows in counts.items() if cell not in absent})
    n_unlabelled = sum(counts[cell] for cell in absent)
    _refuse_too_many(column, len(groups), sum(counts.values()) - n_unlabelled)
    if len(groups) < 2:
        found = f"only one class, {listing(groups)}" if groups else "no labels"
        raise DataError(f"{_subject(column)} has {found}. A classifier needs 2 classes or more.")
    names = list(groups)
    if len(names) > _FEW_CLASSES and all(_NUMBER.fullmatch(as_value(name)) for name in names):
        _refuse_fractions(column, names)
    if dtype == pl.Boolean:
        named = np.array([name == "true" for name in names])
    elif verbatim and dtype == pl.String:
        named = np.array([max(groups[name], key=counts.__getitem__) for name in names], object)
    elif all(_WHOLE_NUMBER.fullmatch(n) and as_value(n).lstrip("-").isdecimal() for n in names):
        named = np.array([int(as_value(name)) for name in names])
    else:
        named = np.array(names, dtype=object)
    classes, places = np.unique(named, return_inverse=True)
    ordered = order.places(classes)
    classes, places = classes[ordered], ordered.argsort()[places]
    place_of = {
        cell: place for name, place in zip(names, places, strict=True) for cell in groups[name]
    }
    notes = (
        [f"The label {merged}." for merged in respellings(groups)] if named.dtype == object else []
    )
    return classes, place_of, notes


def may_be_measurements(classes: np.ndarray) -> bool:
    """Of classes that were accepted, such as weights in whole grams."""
    return classes.dtype.kind == "i" and len(classes) > _FEW_CLASSES


def _subject(name: str) -> str:
    return f"The label column {name!r}" if name else "y"


def _refuse_too_many(name: str, n_classes: int, n_rows: int, slack: int = 1) -> None:
    """`slack` allows for spellings that are not merged yet."""
    nearly_unique = n_classes > max(_FEW_CLASSES, n_rows // 2) or n_classes == n_rows > 5
    if n_classes > slack * MOST_CLASSES or (slack == 1 and nearly_unique):
        raise DataError(
            f"{_subject(name)} has {n_classes:,} different values in {n_rows:,} rows, so it looks "
            f"like an identifier or a measurement. A classifier needs labels that repeat, and "
            f"takes {MOST_CLASSES:,} classes at most. {TRY_A_REGRESSION}"
        )


def _refuse_fractions(name: str, numbers: list[str]) -> None:
    fractions = [number for number in numbers if "." in as_value(number)]
    if fractions and not are_codes(numbers):
        raise DataError(
            f"{_subject(name)} has {len(numbers):,} different numbers, such as "
            f"{listing(fractions[:3])}, so it looks like a measurement. A classifier needs "
            f"classes. {TRY_A_REGRESSION}"
        )


def match_labels(cells: pl.Series, classes: np.ndarray, reading: Reading) -> np.ndarray:
    """Each row's place among the model's classes, or `NO_LABEL`, or `UNKNOWN_LABEL`."""
    distinct = Distinct.of(cells)
    names = list(map(str, classes.tolist()))
    places = np.array(positions(distinct.values, names), np.int32)
    missing = missing_cells(distinct.values, names, reading)
    absent = np.array([cell in missing for cell in distinct.values], bool) & (places < 0)
    unknown = (places < 0) & ~absent
    places[absent], places[unknown] = NO_LABEL, UNKNOWN_LABEL
    counts = distinct.counts()
    examples = [distinct.values[index].strip() for index in np.flatnonzero(unknown)[:3]]
    reading.count("Not scored", "no label", counts[absent].sum())
    reading.count("Not scored", "a label that the model never saw", counts[unknown].sum(), examples)
    return places[distinct.codes]
