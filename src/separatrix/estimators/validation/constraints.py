"""`penalty_factors`, `lower_bounds` and `upper_bounds`, checked against the data's columns."""

from typing import Any

import numpy as np

from separatrix.data.blocks import LARGEST_VALUE
from separatrix.estimators.validation.inputs import Given
from separatrix.estimators.validation.parameters import Rule
from separatrix.problems.constraints import Constraints

_DEFAULTS = {"penalty_factors": 1.0, "lower_bounds": -np.inf, "upper_bounds": np.inf}

CONSTRAINT_RULES = dict.fromkeys(
    _DEFAULTS,
    Rule("None, a number or one for each column", lambda v: not isinstance(v, str | dict | set)),
)


def has_constraints(estimator: Any) -> bool:
    return not (
        estimator.penalty_factors is estimator.lower_bounds is estimator.upper_bounds is None
    )


def as_constraints(estimator: Any, n_columns: int, given: Given) -> Constraints | None:
    """For the classes that have weight. None if they ask for nothing."""
    names, n_classes = getattr(estimator, "feature_names_in_", None), len(given.classes)
    shape = n_columns, 1 if n_classes == 2 else n_classes
    factors, lower, upper = (
        _by_weight(name, getattr(estimator, name), shape, names) for name in _DEFAULTS
    )

    def refuse(is_bad: np.ndarray, message: str) -> None:
        if is_bad.any():
            place = column, score = np.unravel_index(is_bad.argmax(), shape)
            where = f"column {column if names is None else repr(str(names[column]))}"
            if not is_bad[column].all():
                where += f" in class {given.classes.tolist()[score]!r}"
            values = {"factor": factors[place], "lower": lower[place], "upper": upper[place]}
            raise ValueError(message.format(where=where, **values))

    refuse(
        ~((factors >= 0) & (factors < LARGEST_VALUE)),
        "penalty_factors is {factor:g} for {where}. A factor must be finite and at least 0.",
    )
    refuse(
        factors != factors[:, :1],
        "penalty_factors differs for {where}. All classes share a column's factor.",
    )
    refuse(~(lower < LARGEST_VALUE), "lower_bounds is {lower:g} for {where}. For none, use -inf.")
    refuse(~(upper > -LARGEST_VALUE), "upper_bounds is {upper:g} for {where}. For none, use inf.")
    refuse(
        lower > upper, "The lower bound of {where}, {lower:g}, is above its upper bound, {upper:g}."
    )
    has_bounds = np.isfinite(lower).any() or np.isfinite(upper).any()
    if not has_bounds and (factors == 1).all():
        return None
    if given.present is None:
        return Constraints(factors, lower, upper)
    if has_bounds:
        absent = np.delete(given.classes, given.present).tolist()[0]
        raise ValueError(f"With bounds every class needs weight, but class {absent!r} has none.")
    return Constraints(factors, lower, upper).among(given.present)


def _by_weight(name: str, value: Any, shape: tuple[int, int], names: Any) -> np.ndarray:
    labels = getattr(value, "index", None) if hasattr(value, "iloc") and value.ndim == 1 else None
    if labels is not None and names is not None and sorted(map(str, labels)) == sorted(names):
        value = value[list(names)]  # a series that names the columns, in whatever order
    try:
        array = np.asarray(_DEFAULTS[name] if value is None else value, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number, or one for each column.") from None
    if array.shape not in ((), shape[:1], (1, shape[0]), shape[::-1]):
        found = f"{len(array):,} entries" if array.ndim == 1 else f"the shape {array.shape}"
        raise ValueError(
            f"{name} has {found}, but X has {shape[0]:,} columns. Give a number, or one for each "
            f"column{'' if name == 'penalty_factors' else ', or an array shaped like coef_'}."
        )
    return np.array(np.broadcast_to(array, shape[::-1]).T, order="C")
