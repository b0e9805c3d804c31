"""A table's training rows: their labels, weights and groups, and each class's stakes."""

from math import inf
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from separatrix.estimators.validation.inputs import are_counts, as_sample_weights
from separatrix.tables.cells.frames import as_cells
from separatrix.tables.cells.levels import group_spellings, missing_cells
from separatrix.tables.cells.marks import parse_new_numbers
from separatrix.tables.cells.reading import Distinct, Reading, as_text, is_readable
from separatrix.tables.cells.table import DataError, Rows, Table, counted, listing, type_order
from separatrix.tables.columns.kinds import Style
from separatrix.tables.columns.labels import (
    NO_LABEL,
    Order,
    label_cells,
    learn_labels,
    place_of_label,
)

_ROWS_NAMED = 5


class Examples(NamedTuple):
    """Rows that all have a label and a weight above zero. Every class is among them."""

    rows: Rows
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None = None  # numbered from 0
    has_counts: bool = False  # whether each weight is the number of rows that its row stands for

    @property
    def copies(self) -> np.ndarray | None:
        return self.weights if self.has_counts else None

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(
            rows=self.rows.take(rows), codes=self.codes[rows], weights=weights, groups=groups
        )

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, self.copies).astype(np.int64)

    def for_trial(self) -> "Examples":
        return self

    def encoded(self, plan: Any, reading: Reading, style: Style) -> tuple[Any, Any]:
        """The encoder that `plan` learns from these rows, and their features."""
        parsed, n_rows = plan.parse(self.rows, reading), len(self.rows)
        encoder = plan.learnt(plan.tally(parsed, n_rows, self.weights, self.copies), reading, style)
        return encoder, encoder.encode(parsed, n_rows, reading)


def as_copies(weights: np.ndarray) -> np.ndarray | None:
    """The weights of rows to be scored, if they are counts."""
    return weights if weights.any() and weights.min() >= 0 and are_counts(weights) else None


def labels_for_fit(classes: np.ndarray) -> np.ndarray:
    """A classifier sorts its labels, so classes in another order go by their places."""
    return classes if (classes[:-1] < classes[1:]).all() else np.arange(len(classes))


class Origin(NamedTuple):
    """The label column's name, the columns that are no features (by role), and notes for users."""

    target: str | None
    reserved: dict[str, str]
    notes: list[str]
    order: Order


def gather_examples(
    rows: Rows,
    y: Any,
    sample_weight: Any,
    weight_column: str | None,
    positive: Any,
    reading: Reading,
) -> tuple[Examples, Origin]:
    if not len(rows):
        raise DataError("There are no rows of data.")
    if y is None and isinstance(rows, Table):
        raise ValueError("fit needs y: the labels, or the name of the column that holds them.")
    if y is None or isinstance(y, str):
        cells, name = label_cells(rows, y), y
        order, remarks = Order(type_order(cells), positive), list[str]()
    else:
        cells, of_type = given_labels(y, len(rows))
        name = y.columns[0] if hasattr(y, "columns") else getattr(y, "name", None)
        order, (name, remarks) = Order(of_type, positive), _own_column(rows, name, cells)
    target, reserved = reserved_columns(rows, name, isinstance(y, str), weight_column)
    weights = as_sample_weights(sample_weight, len(rows))
    verbatim = isinstance(rows, Table) and not rows.from_file
    classes, codes, notes = learn_labels(cells, reading, order, verbatim)
    examples, left_out = usable(Examples(rows, classes, codes, weights), weight_column, reading)
    if examples.weights is not None:
        examples = examples._replace(has_counts=are_counts(examples.weights))
    present, notes = settle_classes(classes, examples.counts(), [left_out], notes + remarks)
    if len(present) < len(classes):
        codes = np.searchsorted(present, examples.codes)
        examples = examples._replace(classes=classes[present], codes=codes)
    return examples, Origin(target, reserved, notes, order)


def given_labels(y: Any, n_rows: int) -> tuple[pl.Series, list[str]]:
    """The labels, and the order that their type gives them."""
    if len(cells := as_cells(y)) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows and y has {len(cells):,}.")
    order = type_order(cells)
    if isinstance(cells.dtype, pl.Enum | pl.Categorical):  # scorers compare with y's own values
        values = np.asarray(y)
        cells = as_cells(values) if values.dtype.kind in "biuf" else cells.cast(pl.String)
    return cells, order


def _own_column(rows: Rows, name: Any, labels: pl.Series) -> tuple[Any, list[str]]:
    """The labels' name, unless a feature has it too, and notes.

    In fit(frame, frame["y"]) the label must not become a feature of itself. But a Series keeps its
    name when it is shifted or computed, so only the values show whether the column is the label.
    """
    if not (isinstance(rows, Table) and name and name in rows.frame.columns):
        return name, []
    if is_readable(column := rows.frame.get_column(name)):
        pairs = pl.DataFrame({"column": as_text(column), "label": as_text(labels)})
        if pairs["column"].equals(pairs["label"]):
            return name, []
        if pairs.n_unique() == pairs["column"].n_unique() == pairs["label"].n_unique():
            return name, [f"The column {name!r} is the labels in other words, and is no feature."]
    return None, [
        f"The labels are named {name!r}, as is a column with other values, which stays a feature. "
        "If it would not be known when predicting, drop it."
    ]


def reserved_columns(
    rows: Rows, label: Any, named: bool, weight_column: str | None
) -> tuple[str | None, dict[str, str]]:
    """The label column's name, and the columns that are no features. `named`: y was that name."""
    target, reserved = label if isinstance(label, str) and label else None, {}
    if isinstance(rows, Table) and target and (named or target in rows.frame.columns):
        target = rows.find(target)
        reserved[target] = "the label"
    if weight_column is not None:
        if not isinstance(rows, Table):
            raise DataError("A LIBSVM file has no column of weights.")
        if reserved.setdefault(rows.find(weight_column), "the weight") != "the weight":
            raise DataError(f"The column {weight_column!r} is both the label and the weight.")
    return target, reserved


LeftOutRows = dict[str, tuple[int, list[Any]]]  # by cause: how many, and the first few's numbers


def usable(
    examples: Examples, weight_column: str | None, reading: Reading
) -> tuple[Examples, LeftOutRows]:
    """With the column's weights, and without the rows that have no label or no weight."""
    left_out: LeftOutRows = {}
    examples = _without(examples, examples.codes == NO_LABEL, "no label", left_out)
    if weight_column is not None and isinstance(examples.rows, Table):
        weights = _column_weights(examples.rows, weight_column, reading)
        weights = weights if examples.weights is None else weights * examples.weights
        examples = examples._replace(weights=weights)
    if examples.weights is not None:
        examples = _without(examples, examples.weights == 0, "a weight of 0", left_out)
    return examples, left_out


def _without(examples: Examples, unfit: np.ndarray, cause: str, left_out: LeftOutRows) -> Examples:
    if not len(rows := np.flatnonzero(unfit)):
        return examples
    left_out[cause] = len(rows), [examples.rows.row_numbers[row] for row in rows[:_ROWS_NAMED]]
    return examples.take(np.flatnonzero(~unfit))


def settle_classes(
    classes: np.ndarray, counts: np.ndarray, left_out: list[LeftOutRows], notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    """The places of the classes that still have rows, and the notes with those on the rows."""
    notes = list(notes)
    for cause in dict.fromkeys(cause for batch in left_out for cause in batch):
        found = [batch[cause] for batch in left_out if cause in batch]
        count = sum(count for count, _ in found)
        named = ", ".join([str(row) for _, rows in found for row in rows][:_ROWS_NAMED])
        more = f" and {count - _ROWS_NAMED:,} more" if count > _ROWS_NAMED else ""
        notes.append(f"Left out {counted(count, 'row')} with {cause}: row {named}{more}.")
    if len(present := np.flatnonzero(counts)) < 2:
        raise DataError("The rows with a weight above 0 have fewer than 2 classes.")
    if len(lonely := classes[np.flatnonzero(counts == 1)]):
        notes.append(f"Only one row has the label {listing(lonely.tolist())}.")
    return present, notes


def _column_weights(table: Table, name: str, reading: Reading) -> np.ndarray:
    weights = parse_new_numbers(table, name, reading).values
    if not (usable := weights >= 0).all():
        raise table.bad_cell(name, int(usable.argmin()), "is not a weight: a number of 0 or more.")
    return weights


def with_groups(
    examples: Examples, name: str, reserved: dict[str, str], reading: Reading
) -> Examples:
    """Number the groups in the column `name`, which joins the `reserved` ones."""
    if not isinstance(table := examples.rows, Table):
        raise DataError("A LIBSVM file has no column of groups.")
    if (role := reserved.setdefault(table.find(name), "the group")) != "the group":
        raise DataError(f"The column {name!r} is both {role} and the group.")
    cells = Distinct.of(table.cells(name))
    missing = missing_cells(cells.values, cells.values, reading)
    if (absent := np.array([cell in missing for cell in cells.values])[cells.codes]).any():
        raise table.bad_cell(name, int(absent.argmax()), "names no group. Every row needs one.")
    spellings = group_spellings(dict(zip(cells.values, cells.counts().tolist(), strict=True)))
    if len(spellings) < 2:
        raise DataError(f"The column {name!r} has only one group, so none can be held out.")
    numbers = {cell: number for number, alike in enumerate(spellings.values()) for cell in alike}
    return examples._replace(groups=np.array([numbers[cell] for cell in cells.values])[cells.codes])


def class_stakes(
    examples: Examples, balance: bool, costs: dict[Any, float] | None
) -> np.ndarray | None:
    """What it costs to miss a row of each class, scaled so that the average row's is 1."""
    if not balance and not costs:
        return None
    totals = np.bincount(examples.codes, examples.weights)
    stakes = class_costs(examples.classes, costs) / (totals if balance else 1.0)
    return stakes / np.average(stakes, weights=totals)


def class_costs(classes: np.ndarray, costs: dict[Any, float] | None) -> np.ndarray:
    by_class = np.ones(len(classes))
    for label, cost in (costs or {}).items():
        place = place_of_label(label, classes, "A cost is given for")
        if not (isinstance(cost, Real) and 0 < float(cost) < inf):
            raise ValueError(f"The cost of {label!r} must be a number above 0. Got {cost!r}.")
        by_class[place] *= cost
    return by_class
