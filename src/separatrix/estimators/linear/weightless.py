"""A class whose weights are all zero keeps its place in a linear model, and is never predicted.

The fit sees only the other classes. Such a class then scores their mean, less `LAG`.
"""

import numpy as np

from separatrix.certificate import Certificate
from separatrix.data.blocks import Rows
from separatrix.estimators.linear.fit import LinearFit
from separatrix.estimators.validation.inputs import Given

# Enough for a probability of exactly zero. Infinity would wipe out an ensemble's mean score.
LAG = 1000.0


def lone_class_fit(rows: Rows) -> LinearFit:
    """With one class there is nothing to tell apart, and zero weights lose nothing."""
    rows.check_values()
    certificate = Certificate(0.0, 0.0, 0.0, "optimal")
    return LinearFit(np.zeros((1, rows.n_columns)), np.zeros(1), certificate, 0, None, None, None)


def widened(rows: np.ndarray, given: Given, share: float) -> np.ndarray:
    """From a row for each score of the fit to one for each score of all the classes.

    Two classes have one score. Among more, each gets `share` of it, with its own sign.
    """
    if given.present is None or len(given.classes) == 2:
        return rows
    if len(given.present) == 2:
        rows = share * np.concatenate([-rows, rows])
    everyone = np.repeat(rows.mean(axis=0, keepdims=True), len(given.classes), axis=0)
    everyone[given.present] = rows
    return everyone


def narrowed(rows: np.ndarray, given: Given, share: float) -> np.ndarray:
    """The inverse of `widened`."""
    if given.present is None or len(given.classes) == 2:
        return rows
    rows = rows[given.present]
    return (rows[1:] - rows[:1]) / (2 * share) if len(rows) == 2 else rows


def lags(present: np.ndarray | None, n_classes: int) -> np.ndarray:
    """What to take off each intercept."""
    by_class = np.full(n_classes, LAG)
    by_class[slice(None) if present is None else present] = 0.0
    return np.diff(by_class) if n_classes == 2 else by_class
