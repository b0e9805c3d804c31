"""A table's training rows: their labels and weights, each class's stakes, and a trial split."""

from math import inf
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from separatrix.columns.labels import NO_LABEL, label_cells, learn_labels
from separatrix.columns.levels import positions
from separatrix.columns.numerals import parse_numbers
from separatrix.columns.reading import Reading
from separatrix.columns.table import DataError, Rows, Table, as_cells, counted, listing
from separatrix.estimators.inputs import as_sample_weights

# Past these sizes, more rows would lengthen a trial and hardly change its figure.
_MOST_TRIAL_ROWS, _MOST_HELD_ROWS = 200_000, 50_000


class Examples(NamedTuple):
    """Rows that all have a label and a weight above zero. Every class is among them."""

    rows: Rows
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        return Examples(self.rows.take(rows), self.classes, self.codes[rows], weights)


class Origin(NamedTuple):
    """The label column's name, the columns that are no features (by role), and notes for users."""

    target: str | None
    reserved: dict[str, str]
    notes: list[str]


def gather_examples(
    rows: Rows, y: Any, sample_weight: Any, weight_column: str | None, reading: Reading
) -> tuple[Examples, Origin]:
    if not len(rows):
        raise DataError("There are no rows of data.")
    if y is None and isinstance(rows, Table):
        raise ValueError("fit needs y: the labels, or the name of the column that holds them.")
    if y is None or isinstance(y, str):
        cells, name = label_cells(rows, y), y
    else:
        cells, name = as_cells(y), getattr(y, "name", None)
        if len(cells) != len(rows):
            raise ValueError(f"X has {len(rows):,} rows and y has {len(cells):,}.")
    target, reserved = name if isinstance(name, str) and name else None, {}
    # In fit(frame, frame["label"]) the label must not become a feature of itself.
    if isinstance(rows, Table) and target and (isinstance(y, str) or target in rows.frame.columns):
        target = rows.find(target)
        reserved[target] = "the label"
    weights = as_sample_weights(sample_weight, len(rows))
    if weight_column is not None:
        if not isinstance(rows, Table):
            raise DataError("A LIBSVM file has no column of weights.")
        if reserved.setdefault(rows.find(weight_column), "the weight") != "the weight":
            raise DataError(f"The column {weight_column!r} is both the label and the weight.")

    verbatim = isinstance(rows, Table) and not rows.from_file
    classes, codes, notes = learn_labels(cells, reading, verbatim)
    examples = Examples(rows, classes, codes, weights)
    examples = _without(examples, codes == NO_LABEL, "no label", notes)
    if weight_column is not None and isinstance(examples.rows, Table):
        weights = _column_weights(examples.rows, weight_column, reading)
        weights = weights if examples.weights is None else weights * examples.weights
        examples = examples._replace(weights=weights)
    if examples.weights is not None:
        examples = _without(examples, examples.weights == 0, "a weight of 0", notes)
        present, codes = np.unique(examples.codes, return_inverse=True)
        if len(present) < 2:
            raise DataError("The rows with a weight above 0 have fewer than 2 classes.")
        examples = examples._replace(classes=classes[present], codes=codes)
    if len(lonely := examples.classes[np.bincount(examples.codes) == 1]):
        notes.append(f"Only one row has the label {listing(lonely.tolist())}.")
    return examples, Origin(target, reserved, notes)


def _without(examples: Examples, unfit: np.ndarray, cause: str, notes: list[str]) -> Examples:
    if not unfit.any():
        return examples
    numbers = examples.rows.row_numbers[unfit].tolist()
    notes.append(f"Left out {counted(len(numbers), 'row')} with {cause}: row {listing(numbers)}.")
    return examples.take(np.flatnonzero(~unfit))


def _column_weights(table: Table, name: str, reading: Reading) -> np.ndarray:
    weights = parse_numbers(table, name, reading)
    if not (usable := weights >= 0).all():
        raise table.bad_cell(name, int(usable.argmin()), "is not a weight: a number of 0 or more.")
    return weights


def class_stakes(
    examples: Examples, balance: bool, costs: dict[Any, float] | None
) -> np.ndarray | None:
    """What it costs to miss a row of each class, scaled so that the average row's is 1."""
    if not balance and not costs:
        return None
    totals = np.bincount(examples.codes, examples.weights)
    stakes = 1 / totals if balance else np.ones(len(totals))
    classes = examples.classes.tolist()
    for label, cost in (costs or {}).items():
        [place] = positions([str(label)], list(map(str, classes)))
        if place < 0:
            raise DataError(
                f"A cost is given for {label!r}; the labels are {listing(classes, 20)}."
            )
        if not (isinstance(cost, Real) and 0 < float(cost) < inf):
            raise ValueError(f"The cost of {label!r} must be a number above 0. Got {cost!r}.")
        stakes[place] *= cost
    return stakes / np.average(stakes, weights=totals)


def split_trial(examples: Examples, share: float, seed: Any) -> tuple[Examples, Examples]:
    """Rows to fit on and rows to score, drawn class by class. Every class is among the first."""
    codes = examples.codes
    held_share = min(share, _MOST_HELD_ROWS / len(codes))
    training_share = min(1 - held_share, _MOST_TRIAL_ROWS / len(codes))
    shuffled = check_random_state(seed).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled].astype(np.int16), kind="stable")]
    training, held = [], []
    for rows in np.split(by_class, np.cumsum(np.bincount(codes))[:-1]):
        n_held = min(round(held_share * len(rows)), len(rows) - 1)
        held.append(rows[:n_held])
        training.append(rows[n_held:][: int(training_share * len(rows)) + 1])
    first, second = (np.sort(np.concatenate(part)) for part in (training, held))
    return examples.take(first), examples.take(second)
