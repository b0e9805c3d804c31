"""A few rows, copied so that each column is contiguous. The last column is the implied ones.

Loops then run along the columns, and fill their registers however few columns there are.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.memory import cleared
from separatrix.compute.row_access import row_entry, row_span


@compiled(allocates=False)
def fill_columns(storage: Any, columns: np.ndarray) -> None:
    cleared(columns)
    for row in range(columns.shape[1]):
        first, stop = row_span(storage, row)
        for position in range(first, stop):
            column, value = row_entry(storage, row, position)
            columns[column, row] = value
        columns[-1, row] = 1.0


@compiled(reorder=True, allocates=False, from_python=False)
def fill_column_scores(
    columns: np.ndarray, parameters: np.ndarray, k: int, out: np.ndarray
) -> None:
    """Each row's score `k`, from flat parameters."""
    n_scores = len(parameters) // len(columns)
    cleared(out)
    for column in range(len(columns)):
        weight = parameters[column * n_scores + k]
        for row in range(len(out)):
            out[row] += weight * columns[column, row]


@compiled(reorder=True, allocates=False, from_python=False)
def _eight_dots(pair: np.ndarray, columns: np.ndarray, first: int) -> Any:
    """Of two vectors with four columns from `first`. The last column stands in for more."""
    last = len(columns) - 1
    second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    a = b = c = d = e = f = g = h = 0.0
    for row in range(columns.shape[1]):
        upper, lower = pair[0, row], pair[1, row]
        a, e = a + upper * columns[first, row], e + lower * columns[first, row]
        b, f = b + upper * columns[second, row], f + lower * columns[second, row]
        c, g = c + upper * columns[third, row], g + lower * columns[third, row]
        d, h = d + upper * columns[fourth, row], h + lower * columns[fourth, row]
    return a, b, c, d, e, f, g, h


@compiled(reorder=True, allocates=False, from_python=False)
def fill_gram(
    columns: np.ndarray, weights: np.ndarray, pair: np.ndarray, k: int, other: int, out: np.ndarray
) -> None:
    """The upper triangle of Σ weight × x xᵀ, at the places of the scores `k` and `other`.

    `pair` is room for two columns. With one score a row, both are 0.
    """
    width, n_scores = len(columns), len(out) // len(columns)
    for first in range(0, width, 2):
        second = min(first + 1, width - 1)
        for row in range(len(weights)):
            pair[0, row] = weights[row] * columns[first, row]
            pair[1, row] = weights[row] * columns[second, row]
        for group in range(first, width, 4):
            for place, entry in enumerate(_eight_dots(pair, columns, group)):
                top, left = (first + place // 4) * n_scores, (group + place % 4) * n_scores
                if top <= left < len(out):
                    out[top + k, left + other] = out[top + other, left + k] = entry
