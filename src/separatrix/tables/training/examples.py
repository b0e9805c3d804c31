"""A table's training rows, with their labels or targets, weights and groups."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.estimators.validation.inputs import are_counts
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Rows
from separatrix.tables.columns.kinds import Style
from separatrix.tables.columns.labels import (
    NO_LABEL,
)
from separatrix.tables.columns.measurements import Measurements
from separatrix.tables.columns.quantities import Moments, Number


class Encoded(NamedTuple):
    """The preprocessing that some rows gave, and what it makes of them."""

    encoder: Any
    features: Any
    y: np.ndarray | None
    target_column: Number | None = None  # a regression's


class Examples(NamedTuple):
    """Rows that all have a label and a weight above zero. Every class is among them.

    In a regression or a one-class model, all the rows are of one class.
    """

    rows: Rows
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None = None  # numbered from 0
    has_counts: bool = False  # whether each weight is the number of rows that its row stands for
    targets: Measurements | None = None  # a regression's
    times: np.ndarray | None = None  # ranks, which the rows of one time share

    @classmethod
    def of_one_class(cls, rows: Rows, targets: Measurements | None, reading: Reading) -> "Examples":
        """A row without a target has `NO_LABEL`."""
        codes = np.zeros(len(rows), np.int32)
        if targets is not None:
            codes[targets.absent(reading)] = NO_LABEL
        return cls(rows, np.zeros(1, np.int32), codes, None, targets=targets)

    @property
    def copies(self) -> np.ndarray | None:
        return self.weights if self.has_counts else None

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "Examples":
        def of(values: Any) -> Any:
            return None if values is None else values[rows]

        return self._replace(
            rows=self.rows.take(rows),
            codes=self.codes[rows],
            weights=of(self.weights),
            groups=of(self.groups),
            times=of(self.times),
            targets=None if self.targets is None else self.targets.take(rows),
        )

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, self.copies).astype(np.int64)

    def for_trial(self) -> "Examples":
        return self

    def encoded(self, plan: Any, reading: Reading, style: Style) -> Encoded:
        """By the encoder that `plan` learns from these rows."""
        parsed, n_rows = plan.parse(self.rows, reading), len(self.rows)
        encoder = plan.learnt(plan.tally(parsed, n_rows, self.weights, self.copies), reading, style)
        features = encoder.encode(parsed, n_rows, reading, style.lean)
        if self.targets is None:
            return Encoded(encoder, features, labels_for_fit(self.classes)[self.codes])
        values = self.targets.values(reading)
        column = self.targets.learnt(Moments.of(values, self.weights, None), reading, style)
        return Encoded(encoder, features, (values - column.offset) / column.scale, column)


def as_copies(weights: np.ndarray) -> np.ndarray | None:
    """The weights of rows to be scored, if they are counts."""
    return weights if weights.any() and weights.min() >= 0 and are_counts(weights) else None


def labels_for_fit(classes: np.ndarray) -> np.ndarray:
    """A classifier sorts its labels, so classes in another order go by their places."""
    return classes if (classes[:-1] < classes[1:]).all() else np.arange(len(classes))
