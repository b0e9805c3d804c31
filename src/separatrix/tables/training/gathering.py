"""From a table and the roles of its columns to the rows to train on."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from separatrix.estimators.validation.inputs import are_counts, as_sample_weights
from separatrix.tables.cells.frames import as_cells
from separatrix.tables.cells.levels import group_spellings, missing_cells
from separatrix.tables.cells.marks import parse_new_numbers
from separatrix.tables.cells.reading import Distinct, Reading, as_text, is_readable
from separatrix.tables.cells.table import DataError, Rows, Table, counted, listing, type_order
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.labels import (
    NO_LABEL,
    TRY_A_REGRESSION,
    Order,
    label_cells,
    learn_labels,
    may_be_measurements,
)
from separatrix.tables.columns.measurements import Measurements, plan_target
from separatrix.tables.columns.predictor import Task
from separatrix.tables.training.examples import Examples

_ROWS_NAMED = 5


class Origin(NamedTuple):
    """The label column's name, the columns that are no features (by role), and notes for users."""

    target: str | None
    reserved: dict[str, str]
    notes: list[str]
    order: Order


class Aim(NamedTuple):
    """What is to be learnt from the rows, and the column that weights them."""

    task: Task
    weight_column: str | None
    positive: Any = None
    complete: Encoder | None = None  # a plan, whose columns must have no gap in a row


def gather_examples(
    rows: Rows, y: Any, sample_weight: Any, aim: Aim, reading: Reading
) -> tuple[Examples, Origin]:
    """A one-class model needs no `y`. If it is given one, that column is only left out."""
    if not len(rows):
        raise DataError("There are no rows of data.")
    if y is None and isinstance(rows, Table) and aim.task != "one class":
        raise ValueError("fit needs y: the labels, or the name of the column that holds them.")
    cells, name, order, remarks = _labels(rows, y, aim.positive)
    target, reserved = reserved_columns(rows, name, isinstance(y, str), aim.weight_column)
    examples, notes = _labelled(rows, cells.alias(target or cells.name), aim.task, order, reading)
    examples = examples._replace(weights=as_sample_weights(sample_weight, len(rows)))
    examples, left_out = usable(examples, aim, reading)
    if examples.weights is not None:
        examples = examples._replace(has_counts=are_counts(examples.weights))
    present, more = settle_classes(examples.classes, examples.counts(), [left_out])
    if len(present) < len(examples.classes):
        codes = np.searchsorted(present, examples.codes)
        examples = examples._replace(classes=examples.classes[present], codes=codes)
    return examples, Origin(target, reserved, notes + remarks + more, order)


def _labelled(
    rows: Rows, cells: pl.Series, task: Task, order: Order, reading: Reading
) -> tuple[Examples, list[str]]:
    if task == "classification":
        verbatim = isinstance(rows, Table) and not rows.from_file
        classes, codes, notes = learn_labels(cells, reading, order, verbatim)
        return Examples(rows, classes, codes, None), notes
    targets = None
    if task == "regression":
        targets = Measurements.of(rows, cells, plan_target(rows, cells, reading))
        targets.show_decimal_mark(reading)
    return Examples.of_one_class(rows, targets, reading), []


def _labels(rows: Rows, y: Any, positive: Any) -> tuple[pl.Series, Any, Order, list[str]]:
    """Their cells, name and order, and notes."""
    if y is None and isinstance(rows, Table):
        return pl.Series(), None, Order(), []
    if y is None or isinstance(y, str):
        cells = label_cells(rows, y)
        return cells, y, Order(type_order(cells), positive), []
    cells, of_type = given_labels(y, len(rows))
    name = y.columns[0] if hasattr(y, "columns") else getattr(y, "name", None)
    name, remarks = _own_column(rows, name, cells)
    return cells, name, Order(of_type, positive), remarks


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


def usable(examples: Examples, aim: Aim, reading: Reading) -> tuple[Examples, LeftOutRows]:
    """With the column's weights, and without the rows that lack a label, weight or needed value."""
    left_out: LeftOutRows = {}
    cause = "no label" if examples.targets is None else "no target"
    examples = _without(examples, examples.codes == NO_LABEL, cause, left_out)
    if aim.weight_column is not None and isinstance(examples.rows, Table):
        weights = _column_weights(examples.rows, aim.weight_column, reading)
        weights = weights if examples.weights is None else weights * examples.weights
        examples = examples._replace(weights=weights)
    if examples.weights is not None:
        examples = _without(examples, examples.weights == 0, "a weight of 0", left_out)
    if aim.complete is not None:
        has_gap = _has_gap(aim.complete.parse(examples.rows, reading), examples.n_rows, reading)
        examples = _without(examples, has_gap, "a missing value", left_out)
    return examples, left_out


def _has_gap(parsed: dict[str, Any], n_rows: int, reading: Reading) -> np.ndarray:
    has_gap = np.zeros(n_rows, bool)
    for cells in parsed.values():
        if isinstance(cells, Distinct):
            has_gap |= _are_missing(cells, reading)
        elif isinstance(cells, np.ndarray):
            has_gap |= np.isnan(cells)
    return has_gap


def _are_missing(cells: Distinct, reading: Reading) -> np.ndarray:
    missing = missing_cells(cells.values, cells.values, reading)
    return np.array([cell in missing for cell in cells.values], bool)[cells.codes]


def _without(examples: Examples, unfit: np.ndarray, cause: str, left_out: LeftOutRows) -> Examples:
    if not len(rows := np.flatnonzero(unfit)):
        return examples
    left_out[cause] = len(rows), [examples.rows.row_numbers[row] for row in rows[:_ROWS_NAMED]]
    return examples.take(np.flatnonzero(~unfit))


def settle_classes(
    classes: np.ndarray, counts: np.ndarray, left_out: list[LeftOutRows]
) -> tuple[np.ndarray, list[str]]:
    """The places of the classes that still have rows, and notes on the rows."""
    notes = []
    for cause in dict.fromkeys(cause for batch in left_out for cause in batch):
        found = [batch[cause] for batch in left_out if cause in batch]
        count = sum(count for count, _ in found)
        named = ", ".join([str(row) for _, rows in found for row in rows][:_ROWS_NAMED])
        more = f" and {count - _ROWS_NAMED:,} more" if count > _ROWS_NAMED else ""
        notes.append(f"Left out {counted(count, 'row')} with {cause}: row {named}{more}.")
    present = np.flatnonzero(counts)
    if len(classes) == 1:
        if counts.sum() < 2:
            raise DataError(" ".join(["There are fewer than 2 rows to learn from.", *notes]))
        return present, notes
    if len(present) < 2:
        raise DataError("The rows with a weight above 0 have fewer than 2 classes.")
    if len(lonely := classes[np.flatnonzero(counts == 1)]):
        notes.append(f"Only one row has the label {listing(lonely.tolist())}.")
        if may_be_measurements(classes):
            notes.append(f"The labels are {len(classes):,} different numbers. {TRY_A_REGRESSION}")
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
    if (absent := _are_missing(cells, reading)).any():
        raise table.bad_cell(name, int(absent.argmax()), "names no group. Every row needs one.")
    spellings = group_spellings(dict(zip(cells.values, cells.counts().tolist(), strict=True)))
    if len(spellings) < 2:
        raise DataError(f"The column {name!r} has only one group, so none can be held out.")
    numbers = {cell: number for number, alike in enumerate(spellings.values()) for cell in alike}
    return examples._replace(groups=np.array([numbers[cell] for cell in cells.values])[cells.codes])
