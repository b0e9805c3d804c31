"""A table's training rows in batches that are never brought together.

The steps are those of `examples`, each run where its batch lies. Only counts, tallies and one
bounded sample come back: the columns are planned from that sample, and the trial is fitted on it.
"""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.utils import check_random_state

from separatrix.data.partitioned.base import Key, Parts
from separatrix.estimators.validation.inputs import are_counts
from separatrix.tables.cells.joining import arranged, joined
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, Rows, Table, type_order
from separatrix.tables.columns.encoder import Tally
from separatrix.tables.columns.formula.histogram import Histogram
from separatrix.tables.columns.identifiers import FIRST_ROWS
from separatrix.tables.columns.kinds import Style
from separatrix.tables.columns.labels import (
    Order,
    classes_of,
    distinct_labels,
    label_cells,
    label_codes,
)
from separatrix.tables.columns.measurements import Measurements, plan_target
from separatrix.tables.columns.planning import empty_columns, rows_with_values
from separatrix.tables.columns.quantities import Moments, Number
from separatrix.tables.training.examples import Encoded, Examples, labels_for_fit
from separatrix.tables.training.gathering import (
    Aim,
    LeftOutRows,
    Origin,
    reserved_columns,
    settle_classes,
    usable,
)
from separatrix.tables.training.hold_out import ROWS_FOR_A_TRIAL

_MOST_SAMPLE_BYTES = 1 << 26
_LEAST_DRAWS_OF_A_CLASS = 30  # in expectation, so that none is missed


@dataclass(frozen=True)
class BatchedExamples:
    """Stands in for `Examples`. Its `codes` and `weights` have one row for each class."""

    parts: Parts  # each is an `Examples`
    rows: Rows  # a sample from which to plan the columns
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    class_counts: np.ndarray
    sample: Examples
    n_rows: int
    present: np.ndarray  # the places of `classes` among those of the parts

    def counts(self) -> np.ndarray:
        return self.class_counts

    def for_trial(self) -> Examples:
        return self.sample

    def encoded(self, plan: Any, reading: Reading, style: Style) -> Encoded:
        """The features are parts, each with its own labels and weights."""
        plan.parse(self.rows, reading)  # settles the decimal mark and date order for all batches
        if (targets := self.sample.targets) is not None:
            targets.values(reading)
        totals = self.parts.sum(_tally, plan, reading, self.sample.has_counts)
        totals = [reduce(add, total) if isinstance(total, list) else total for total in totals]
        column = None if targets is None else targets.learnt(totals.pop(), reading, style)
        encoder = plan.learnt(Tally(totals), reading, style)
        places = self.present.searchsorted(np.arange(self.present[-1] + 1))
        labels = labels_for_fit(self.classes)[places]
        parts = self.parts.mapped(partial(_features, plan, encoder, labels, column, reading))
        return Encoded(encoder, parts, labels[self.present], column)


def _tally(examples: Examples, plan: Any, reading: Reading, has_counts: bool) -> tuple[Any, ...]:
    """Of each column, and last of a regression's target."""
    parsed = plan.parse(examples.rows, reading := deepcopy(reading))
    weights = examples.weights
    parts = plan.tally(parsed, len(examples.rows), weights, weights if has_counts else None).parts
    if examples.targets is not None:
        parts.append(Moments.of(examples.targets.values(reading), weights, None))
    # The last digits of moments depend on the order in which they merge, and a list keeps it.
    parts = [part.thinned() if isinstance(part, Histogram) else part for part in parts]
    return tuple([t] if isinstance(t, Moments | Histogram) else t for t in parts)


def _features(
    plan: Any,
    encoder: Any,
    labels: np.ndarray,
    column: Number | None,
    reading: Reading,
    examples: Examples,
    key: Key,
) -> Any:
    rows, reading = examples.rows, deepcopy(reading)
    features = encoder.encode(plan.parse(rows, reading), len(rows), reading)
    if column is None or examples.targets is None:
        return features, labels[examples.codes], examples.weights
    values = examples.targets.values(reading)
    return features, (values - column.offset) / column.scale, examples.weights


class _Outline(NamedTuple):
    heading: Rows  # the first row
    n_rows: int
    size: float
    target: Any  # a regression's plan for it, or else the rows with each label and their type


def _outline(rows: Rows, target: str | None, is_regression: bool, reading: Reading) -> _Outline:
    cells = label_cells(rows, target)
    seen: Any
    if is_regression:
        seen = plan_target(rows, cells, deepcopy(reading))
    else:
        distinct = distinct_labels(cells)
        counts = zip(distinct.values, distinct.counts().tolist(), strict=True)
        seen = Counter(dict(counts)), cells.dtype
    size = rows.frame.estimated_size() if isinstance(rows, Table) else 12 * rows.matrix.nnz
    return _Outline(rows.take(np.arange(1)), len(rows), size, seen)


def _with_rows(rows: Rows, key: Key) -> Rows | None:
    return rows if len(rows) else None


class _Labelling(NamedTuple):
    """What all batches must agree on. `label` makes examples of rows and their label cells."""

    label: Callable[[Rows, pl.Series, Reading], Examples]
    classes: np.ndarray
    rows_by_class: np.ndarray
    notes: list[str]


def _by_classes(seen: Any, name: str, order: Order, reading: Reading) -> _Labelling:
    spellings, dtypes = zip(*seen, strict=True)
    counts = reduce(add, spellings)
    dtype = dtypes[0] if len(set(dtypes)) == 1 else pl.String()
    classes, place_of, notes = classes_of(counts, name, dtype, reading, order)
    rows = np.bincount(list(place_of.values()), [counts[cell] for cell in place_of])
    return _Labelling(partial(_with_labels, classes, place_of), classes, rows, notes)


def _with_labels(
    classes: np.ndarray, place_of: dict[str, int], rows: Rows, cells: pl.Series, reading: Reading
) -> Examples:
    return Examples(rows, classes, label_codes(distinct_labels(cells), place_of), None)


def _by_values(plans: Any, n_rows: int) -> _Labelling:
    column = max(plans, key=lambda plan: bool(plan.unit))
    return _Labelling(partial(_with_values, column), np.zeros(1), np.array([n_rows]), [])


def _with_values(column: Number, rows: Rows, cells: pl.Series, reading: Reading) -> Examples:
    return Examples.of_one_class(rows, Measurements.of(rows, cells, column), reading)


class _Examiner(NamedTuple):
    heading: Rows
    target: str | None
    labelling: _Labelling
    aim: Aim
    reading: Reading

    def examine(self, rows: Rows, key: Key) -> tuple[Key, Examples, LeftOutRows]:
        rows, reading = arranged(rows, self.heading), deepcopy(self.reading)
        examples = self.labelling.label(rows, label_cells(rows, self.target), reading)
        return key, *usable(examples, self.aim, reading)


def _usable_examples(part: tuple[Key, Examples, LeftOutRows], key: Key) -> Examples | None:
    return part[1] if len(part[1].rows) else None


def _survey(
    part: tuple[Key, Examples, LeftOutRows],
    leading: dict[Key, int],
    seed: int,
    chances: np.ndarray,
) -> tuple[Any, ...]:
    key, examples, left_out = part
    _, classes, codes, weights, *_ = examples
    drawn = np.random.default_rng([seed, *key]).random(len(codes)) < chances[codes]
    shown = drawn.copy()
    shown[: leading.get(key, 0)] = True
    sample = examples.take(np.flatnonzero(shown))
    counts = np.bincount(codes, minlength=len(classes))
    totals = np.bincount(codes, weights, len(classes)).astype(np.float64)
    fractional = int(weights is None or not are_counts(weights))
    return counts, totals, fractional, [left_out], [(sample, drawn[shown])]


def gather_batches(
    batches: Parts, target: str | None, aim: Aim, reading: Reading, seed: Any
) -> tuple[Any, Origin]:
    """`gather_examples` for batches of rows, whose labels or values are in the column `target`."""
    batches, is_regression = batches.mapped(_with_rows), aim.task == "regression"
    if not (outlines := batches.each(_outline, target, is_regression, reading)):
        raise DataError("There are no rows of data.")
    headings, lengths, sizes, seen = zip(*outlines.values(), strict=True)
    heading, first = headings[0], label_cells(headings[0], target)
    order = Order(type_order(first), aim.positive)
    label, reserved = reserved_columns(heading, target, True, aim.weight_column)
    if is_regression:
        labelling = _by_values(seen, sum(lengths))
    else:
        labelling = _by_classes(seen, first.name, order, reading)
    examiner = _Examiner(heading, target, labelling, aim, reading)
    examined, classes = batches.mapped(examiner.examine), labelling.classes

    labelled = labelling.rows_by_class
    share = min(ROWS_FOR_A_TRIAL / labelled.sum(), _MOST_SAMPLE_BYTES / max(sum(sizes), 1))
    chances = np.maximum(share, _LEAST_DRAWS_OF_A_CLASS / labelled)
    seed = check_random_state(seed).randint(2**31 - 1)
    survey = examined.sum(_survey, _leading(outlines), seed, chances)
    kept, totals, fractional, left_out, samples = survey
    has_counts = not fractional and are_counts(totals)
    class_counts = totals.astype(np.int64) if has_counts else kept
    present, notes = settle_classes(classes, class_counts, left_out)
    shown, drawn = _stacked([sample for sample, _ in samples]), [mask for _, mask in samples]
    sample = shown.take(np.flatnonzero(np.concatenate(drawn)))
    if sample.targets is not None:
        sample.targets.show_decimal_mark(reading)
    sampled, codes = np.unique(sample.codes, return_inverse=True)
    parts = examined.mapped(_usable_examples)
    examples = BatchedExamples(
        parts,
        _with_rare_columns(shown.rows, parts, reading),
        classes[present],
        np.arange(len(present)),
        totals[present],
        class_counts[present],
        sample._replace(classes=classes[sampled], codes=codes, has_counts=has_counts),
        int(kept.sum()),
        present,
    )
    return examples, Origin(label, reserved, labelling.notes + notes, order)


def _with_rare_columns(sample: Rows, parts: Parts, reading: Reading) -> Rows:
    if isinstance(sample, Table) and (names := empty_columns(sample, reading)):
        return joined(iter([sample, *parts.sum(_rows_with_values, names, reading)]))
    return sample


def _rows_with_values(examples: Any, names: list[str], reading: Reading) -> list[Table]:
    return [rows_with_values(examples.rows, names, reading)]


def _leading(outlines: dict[Key, _Outline]) -> dict[Key, int]:
    """How many of the table's first rows each of the first batches can give."""
    leading, wanted = {}, FIRST_ROWS
    for key, outline in outlines.items():
        if wanted > 0:
            leading[key], wanted = wanted, wanted - outline.n_rows
    return leading


def _stacked(samples: list[Examples]) -> Examples:
    rows, classes, codes, weights, *_ = zip(*samples, strict=True)
    all_weights = None if weights[0] is None else np.concatenate(weights)
    stacked = Examples(joined(iter(rows)), classes[0], np.concatenate(codes), all_weights)
    if not (targets := [sample.targets for sample in samples if sample.targets is not None]):
        return stacked
    table = Table.joined([each.table for each in targets])
    return stacked._replace(targets=replace(targets[0], table=table))
