"""The door for a regression's targets, and for rows that have none."""

from typing import Any

import numpy as np

from separatrix.estimators.validation.inputs import Given, Targets, as_column, as_sample_weights

_LARGEST_TARGET = 1e100  # sums of its square stay finite


def as_real_targets(y: Any, n_rows: int, sample_weight: Any = None) -> Targets:
    values = real_values(y, n_rows)
    targets = unlabelled(n_rows, sample_weight)
    return targets._replace(values=values if targets.kept is None else values[targets.kept])


def unlabelled(n_rows: int, sample_weight: Any = None) -> Targets:
    """Rows that are all of one class."""
    given = Given(n_rows, np.zeros(1, np.int32), np.ones(1))
    sample_weights, kept = as_sample_weights(sample_weight, n_rows), None
    if sample_weights is not None and not sample_weights.all():
        kept = sample_weights.nonzero()[0]
        sample_weights = sample_weights[kept]
    weights = np.ones(n_rows) if sample_weights is None else sample_weights.copy()
    codes = np.zeros(len(weights), np.int32)
    return Targets(given.classes, codes, weights, sample_weights, given.class_weights, kept, given)


def real_values(y: Any, n_rows: int) -> np.ndarray:
    """A finite float64 for each row, in an array of their own."""
    y = as_column(y, n_rows)
    if y.dtype.kind in "cmM":
        raise ValueError(f"A regression needs real numbers, but y holds {y.dtype}. Convert it.")
    try:
        values = y.astype(np.float64)
    except (TypeError, ValueError):
        row = next(row for row, cell in enumerate(y) if not _is_number(cell))
        raise ValueError(
            f"Input y contains {y.tolist()[row]!r} at row {row}, counting from 0. A regression "
            "needs a number in every row."
        ) from None
    if not (is_usable := np.abs(values) < _LARGEST_TARGET).all():
        value = values[row := int(is_usable.argmin())]
        found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
        raise ValueError(
            f"Input y contains {found} at row {row}, counting from 0. A regression needs a number "
            f"in every row, of a size below {_LARGEST_TARGET:g}."
        )
    return values


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
