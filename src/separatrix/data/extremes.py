"""The least and the greatest of the caller's own values, for each class in each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.row_access import row_entry, row_span
from separatrix.data.blocks import Block, Rows


@dataclass(frozen=True)
class Least:
    """Adds up to the minimum, so that a pass returns one array and not one for each block."""

    values: np.ndarray

    def __add__(self, other: "Least") -> "Least":
        return Least(np.minimum(self.values, other.values))


@compiled
def _fill_extremes(
    storage: Any, targets: np.ndarray, extremes: np.ndarray, counts: np.ndarray
) -> None:
    for row, label in enumerate(targets):
        start, stop = row_span(storage, row)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            extremes[0, label, column] = min(extremes[0, label, column], value)
            extremes[1, label, column] = min(extremes[1, label, column], -value)
            counts[label, column] += 1


def _extremes(block: Block, n_classes: int) -> Least:
    if not block.has_classes:  # a regression's rows count as one class
        block = block._replace(targets=np.zeros(len(block.targets), np.int32))
    extremes = np.full((2, n_classes, block.matrix.n_columns), np.inf)
    counts = np.zeros(extremes.shape[1:], np.intp)
    for chunk in block.chunks():
        _fill_extremes(chunk.matrix.as_given().storage, chunk.targets, extremes, counts)
    has_zeros = counts < np.bincount(block.targets, minlength=n_classes)[:, None]
    return Least(np.minimum(extremes, 0.0, out=extremes, where=has_zeros))


def class_extremes(rows: Rows) -> np.ndarray:
    """[0] has the least values, and [1] the least of their negatives."""
    return rows.sum(_extremes, rows.n_classes, part_size=rows.n_classes * rows.n_columns).values
