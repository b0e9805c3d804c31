"""Minimise a quadratic plus an L1 term exactly, within any box, for one gradient after another.

The Cholesky factor on the support is kept between calls, and changes a column at a time. See
Osborne, Presnell and Turlach, On the lasso and its dual (2000).
"""

from typing import NamedTuple

import numpy as np

from separatrix.compute.cholesky import Cholesky, factorise
from separatrix.compute.elementary import dot
from separatrix.compute.jit import compiled, pasted
from separatrix.linear.prox_newton.quadratic import (
    bounds_of,
    descend_on_support,
    is_resting,
    remove_unknown,
    sweep,
    wants_to_move,
)
from separatrix.problems.penalty import proximal_change

_DAMPING = 1e-10  # collinear columns then move until one of them reaches zero
_LEAST_VIOLATION = 1e-9  # of l1. A copy of a column in use pulls exactly as hard, but for rounding
_MOST_ROUNDS = 30
_SHARE_WORTH_UPDATING = 0.2


class Factor(NamedTuple):
    """A `Cholesky` factor, in the leading `size[0]` rows, for the unknowns in `support`."""

    upper: np.ndarray
    scales: np.ndarray
    support: np.ndarray
    size: np.ndarray

    @staticmethod
    def empty(room: int) -> "Factor":
        return Factor(
            np.empty((room, room)), np.empty(room), np.empty(room, np.intp), np.zeros(1, np.intp)
        )


@pasted
def _append(matrix: np.ndarray, factor: Factor, place: int, column: np.ndarray) -> None:
    upper, scales, support, _ = factor
    line = matrix[support[place]]
    scales[place], pivot = 1.0 / np.sqrt(line[support[place]]), 1.0 + _DAMPING
    for row in range(place):
        column[row] = line[support[row]] * scales[row] * scales[place]
    for row in range(place):
        upper[row, place] = known = column[row] / upper[row, row]
        pivot -= known * known
        for later in range(np.uint64(row + 1), np.uint64(place)):
            column[later] -= known * upper[row, later]
    upper[place, place] = np.sqrt(max(pivot, _DAMPING))


@pasted
def _factorise_afresh(matrix: np.ndarray, factor: Factor, size: int) -> bool:
    upper, scales, support, _ = factor
    block, packed = np.empty((size, size)), np.empty((size, size))
    for row in range(size):
        for column in range(row, size):
            block[row, column] = matrix[support[row], support[column]]
    is_factorised = factorise(block, np.zeros(size), _DAMPING, 2, Cholesky(packed, scales))
    for row in range(size):
        for column in range(np.uint64(row), np.uint64(size)):
            upper[row, column] = packed[row, column]
    return is_factorised


@compiled(reorder=True, from_python=False)
def _match_support(matrix: np.ndarray, box: np.ndarray, values: np.ndarray, factor: Factor) -> bool:
    """Make the factor that of the values that are not resting. False if there is none."""
    upper, scales, support, _ = factor
    size, is_held = factor.size[0], np.zeros(len(values), np.bool_)
    for gone in range(size - 1, -1, -1):
        is_held[support[gone]] = True
        if is_resting(box, support[gone], values[support[gone]]):
            remove_unknown(upper, scales, support, size, gone)
            size -= 1
    kept = size
    for index in range(len(values)):
        if not (is_resting(box, index, values[index]) or is_held[index]):
            support[size], size = index, size + 1
    factor.size[0] = size
    if size - kept > _SHARE_WORTH_UPDATING * size:
        return _factorise_afresh(matrix, factor, size)
    column = np.empty(size)
    for place in range(kept, size):
        _append(matrix, factor, place, column)
    return True


@pasted
def _within(box: np.ndarray, index: int, value: float) -> float:
    lower, upper = bounds_of(box, index)
    return min(max(value, lower), upper)


@pasted
def _add_line(matrix: np.ndarray, index: int, change: float, slopes: np.ndarray) -> None:
    if change != 0.0:
        for other in range(len(slopes)):
            slopes[other] += change * matrix[index, other]


@compiled(reorder=True, from_python=False)
def minimise_from_factor(
    matrix: np.ndarray,
    l1: np.ndarray,
    box: np.ndarray,
    origin: np.ndarray,
    gradient: np.ndarray,
    values: np.ndarray,
    factor: Factor,
) -> bool:
    """Improve `values`. The quadratic has this `gradient` at the `origin`. False on an overflow."""
    upper, scales, support, _ = factor
    slopes, pulls, move = gradient.copy(), np.empty(len(values)), np.empty(len(values))
    for index in range(len(values)):
        values[index] = _within(box, index, values[index])
        _add_line(matrix, index, values[index] - origin[index], slopes)
    for round in range(_MOST_ROUNDS):
        entered = 0
        for index in range(len(values)):
            value, slope, most = values[index], slopes[index], l1[index] * (1 + _LEAST_VIOLATION)
            if is_resting(box, index, value) and wants_to_move(box, index, value, slope, most):
                change = proximal_change(value, slope, matrix[index, index], l1[index])
                values[index] = _within(box, index, value + change)
                _add_line(matrix, index, values[index] - value, slopes)
                entered += 1
        if round and not entered:
            break
        if entered > 8 + _SHARE_WORTH_UPDATING * len(values):  # sweeps drop most of them sooner
            sweep(matrix, l1, box, values, slopes, 3 + len(values) // 25, 0.0)
        if not _match_support(matrix, box, values, factor):
            return False
        for place in range(factor.size[0]):
            index = support[place]
            pulls[place] = -slopes[index] - (l1[index] if values[index] > 0 else -l1[index])
        held = support[: factor.size[0]]
        factor.size[0] = descend_on_support(upper, scales, held, pulls, l1, box, values, move)
        for index in range(len(values)):
            move[index] = values[index] - origin[index]
        for index in range(len(values)):
            if is_resting(box, index, values[index]):
                slopes[index] = gradient[index] + dot(matrix[index], move)
        for place in range(factor.size[0]):
            index = support[place]
            slopes[index] = -pulls[place] - (l1[index] if values[index] > 0 else -l1[index])
    return True
