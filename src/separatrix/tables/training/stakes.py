"""What it costs to miss a row of each class."""

from math import inf
from numbers import Real
from typing import Any

import numpy as np

from separatrix.tables.columns.labels import place_of_label
from separatrix.tables.training.examples import Examples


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
