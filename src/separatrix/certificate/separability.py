"""Checks of the proofs that two classes can't be separated, or that they can."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.row_access import row_entry, row_span
from separatrix.problems.loss import signs_of
from separatrix.rows.blocks import Block
from separatrix.rows.problem import Problem

_SAME_POINT = 1e-11  # beside a column's typical distance from its centre


def hull_weights(block: Block, slopes: np.ndarray, fit_intercept: bool) -> np.ndarray | None:
    """Weights under which the classes have the same mean, if the slopes yield them.

    They sum to 1 in each class. Without an intercept they sum to 1 in all, and Σ weight y x = 0.
    """
    signs = signs_of(block.labels)
    weights = np.maximum(-signs * slopes, 0.0)
    totals = np.bincount(block.labels, weights, 2)[block.labels] if fit_intercept else weights.sum()
    if not np.all(totals > 0):
        return None
    weights /= totals
    difference, sizes = np.zeros((2, block.matrix.n_columns + 1))
    block.matrix.add_combination(signs * weights, difference)
    block.matrix.transformed(np.absolute).add_combination(weights + 1 / len(weights), sizes)
    return weights if (np.abs(difference) <= _SAME_POINT * sizes)[:-1].all() else None


def _margin_range(block: Block, direction: np.ndarray) -> list[tuple[float, float]]:
    ranges = []
    for matrix, labels, _, _ in block.chunks(direction[-1].size):
        scores = matrix.scores(direction)
        if scores.ndim == 1:
            margins = signs_of(labels) * scores
        else:
            margins = np.take_along_axis(scores, labels[:, None], 1) - scores
        ranges.append((margins.min(), margins.max()))
    return ranges


def margin_range(problem: Problem, parameters: np.ndarray) -> tuple[float, float]:
    """The least and the most by which a row's own class beats another."""
    ranges = np.array(problem.rows.sum(_margin_range, parameters))
    return ranges[:, 0].min(), ranges[:, 1].max()


def separates(problem: Problem, direction: np.ndarray) -> bool:
    """Does moving along `direction` raise some margin, and lower none beyond rounding?"""
    lowest, highest = margin_range(problem, direction)
    return bool(highest > 1e-6 and lowest >= -_SAME_POINT * 1e2 * highest)


@compiled
def _fill_extremes(
    storage: Any, labels: np.ndarray, extremes: np.ndarray, counts: np.ndarray
) -> None:
    for row, label in enumerate(labels):
        start, stop = row_span(storage, row)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            extremes[0, label, column] = min(extremes[0, label, column], value)
            extremes[1, label, column] = min(extremes[1, label, column], -value)
            counts[label, column] += 1


@dataclass(frozen=True)
class _Least:
    """Adds up to the minimum, so that a pass returns one array and not one for each block."""

    values: np.ndarray

    def __add__(self, other: "_Least") -> "_Least":
        return _Least(np.minimum(self.values, other.values))


def _extremes(block: Block, n_classes: int) -> _Least:
    """The least value, and the least negated value, of each class in each column."""
    extremes = np.full((2, n_classes, block.matrix.n_columns), np.inf)
    counts = np.zeros(extremes.shape[1:], np.intp)
    for chunk in block.chunks():
        _fill_extremes(chunk.matrix.storage, chunk.labels, extremes, counts)
    has_zeros = counts < np.bincount(block.labels, minlength=n_classes)[:, None]
    return _Least(np.minimum(extremes, 0.0, out=extremes, where=has_zeros))


def columns_that_separate_alone(problem: Problem) -> np.ndarray:
    """Those with one class at or above some value, and all the others at or below it."""
    rows = problem.rows
    least = rows.sum(_extremes, rows.n_classes, part_size=rows.n_classes * rows.n_columns).values
    found = np.zeros(rows.n_columns, np.bool_)
    for floors, ceilings in ((least[0], -least[1]), (least[1], -least[0])):
        ordered = np.sort(ceilings, axis=0)
        first = ordered[-1]
        others = np.where(ceilings == first, ordered[-2], first)  # the top of the other classes
        if problem.fit_intercept:
            found |= (floors >= others).any(axis=0) & (floors.min(axis=0) < first)
        else:
            found |= ((floors >= 0) & (others <= 0)).any(axis=0) & least.any(axis=(0, 1))
    return np.flatnonzero(found)
