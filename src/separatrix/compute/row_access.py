"""Arithmetic on one row, dense or sparse, so that a loop over rows is written once for both."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.dispatch import by_kind
from separatrix.compute.jit import inlined
from separatrix.compute.lanes import EIGHT, eight, fma, load_eight, prefetch, store_eight, total
from separatrix.compute.precise import two_sum

LONGEST_TILE = 256

_ONE, _TWO, _THREE, _FOUR = map(np.uint64, range(1, 5))


class DenseStorage(NamedTuple):
    """A C-ordered array. `centre` is subtracted from each row as it is read."""

    values: np.ndarray
    centre: np.ndarray


class SparseStorage(NamedTuple):
    """Compressed rows, without duplicates. Unsigned indices spare Numba its test for negatives."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


class DenseHalves(NamedTuple):
    """A `DenseStorage` whose row i is cut at the column `middle`, into rows 2i and 2i + 1.

    Each half has an array of weights to itself.
    """

    values: np.ndarray
    centre: np.ndarray
    middle: int


def _by_storage(dense: Any, sparse: Any, halves: Any = None) -> Callable[..., Any]:
    return by_kind({DenseStorage: dense, SparseStorage: sparse, DenseHalves: halves})


def _dense_span(storage: DenseStorage, row: int) -> Any:
    return np.uint64(0), np.uint64(len(storage.centre))


def _sparse_span(storage: SparseStorage, row: int) -> Any:
    return storage.starts[row], storage.starts[row + 1]


def _dense_entry(storage: DenseStorage, row: int, position: int) -> Any:
    return position, storage.values[row, position] - storage.centre[position]


def _sparse_entry(storage: SparseStorage, row: int, position: int) -> Any:
    return storage.columns[position], storage.values[position]


def _dense_entry_exactly(storage: DenseStorage, row: int, position: int) -> Any:
    value, rest = two_sum(np.float64(storage.values[row, position]), -storage.centre[position])
    return position, value, rest


def _sparse_entry_exactly(storage: SparseStorage, row: int, position: int) -> Any:
    return storage.columns[position], storage.values[position], 0.0


def _dense_squares(storage: DenseStorage, first: int, stop: int) -> float:
    width, sums, others = len(storage.centre), eight(0.0), eight(0.0)
    for row in range(first, stop):
        for column in range(0, width, EIGHT):
            left = width - column
            values = load_eight(storage.values, row * width + column, left)
            centred = values - load_eight(storage.centre, column, left)
            sums, others = others, fma(centred, centred, sums)
    return total(sums) + total(others)


def _sparse_squares(storage: SparseStorage, first: int, stop: int) -> float:
    end, sums, others = np.int64(storage.starts[stop]), eight(0.0), eight(0.0)
    for position in range(np.int64(storage.starts[first]), end, EIGHT):
        values = load_eight(storage.values, position, end - position)
        sums, others = others, fma(values, values, sums)
    return total(sums) + total(others)


def _dense_dot(storage: DenseStorage, row: int, weights: np.ndarray) -> float:
    width = len(storage.centre)
    sums = eight(0.0)
    for column in range(0, width, EIGHT):
        left = width - column
        values = load_eight(storage.values, row * width + column, left)
        centred = values - load_eight(storage.centre, column, left)
        sums = fma(centred, load_eight(weights, column, left), sums)
    return total(sums)


@inlined(fuse=True)
def _four_from(position: int, last: int) -> Any:
    """Those past `last` repeat it. Rows' ends are mispredicted less often than one by one."""
    return (
        position,
        min(position + _ONE, last),
        min(position + _TWO, last),
        min(position + _THREE, last),
    )


def _sparse_dot(storage: SparseStorage, row: int, weights: np.ndarray) -> float:
    values, columns, starts = storage
    position, stop = starts[row], starts[row + 1]
    even = odd = 0.0  # two sums, so that each addition need not wait for the last
    while position + _FOUR < stop:
        for _ in range(2):
            even += values[position] * weights[columns[position]]
            odd += values[position + _ONE] * weights[columns[position + _ONE]]
            position += _TWO
    if position < stop:
        a, b, c, d = _four_from(position, stop - _ONE)
        even += values[a] * weights[columns[a]] + values[c] * np.int64(c - b) * weights[columns[c]]
        odd += (
            values[b] * np.int64(b - a) * weights[columns[b]]
            + values[d] * np.int64(d - c) * weights[columns[d]]
        )
    return even + odd


def _dense_add(storage: DenseStorage, row: int, step: float, weights: np.ndarray) -> None:
    """Whole lanes are far quicker to store, so it adds zero to any weights past the row's end."""
    width = len(storage.centre)
    for column in range(0, width, EIGHT):
        left, held = width - column, len(weights) - column
        values = load_eight(storage.values, row * width + column, left)
        centred = values - load_eight(storage.centre, column, left)
        store_eight(weights, column, held, fma(centred, step, load_eight(weights, column, held)))


@inlined(fuse=True)
def _add_four(storage: SparseStorage, positions: Any, step: float, weights: np.ndarray) -> None:
    """All loads come before any store, so a repeated position counts once."""
    (values, columns, _), (a, b, c, d) = storage, positions
    i, j, k, m = columns[a], columns[b], columns[c], columns[d]
    first, second = weights[i] + step * values[a], weights[j] + step * values[b]
    third, fourth = weights[k] + step * values[c], weights[m] + step * values[d]
    weights[i], weights[j], weights[k], weights[m] = first, second, third, fourth


def _sparse_add(storage: SparseStorage, row: int, step: float, weights: np.ndarray) -> None:
    position, stop = storage.starts[row], storage.starts[row + 1]
    while position + _FOUR < stop:
        _add_four(
            storage, (position, position + _ONE, position + _TWO, position + _THREE), step, weights
        )
        position += _FOUR
    if position < stop:
        _add_four(storage, _four_from(position, stop - _ONE), step, weights)


def _dense_add_rescaled(
    storage: DenseStorage, row: int, step: float, scales: np.ndarray, weights: np.ndarray
) -> None:
    width = len(storage.centre)
    for column in range(0, width, EIGHT):
        left, held = width - column, len(weights) - column
        values = load_eight(storage.values, row * width + column, left)
        centred = values - load_eight(storage.centre, column, left)
        scaled = centred * load_eight(scales, column, left)
        store_eight(weights, column, held, fma(scaled, step, load_eight(weights, column, held)))


def _sparse_add_rescaled(
    storage: SparseStorage, row: int, step: float, scales: np.ndarray, weights: np.ndarray
) -> None:
    values, columns, starts = storage
    for position in range(starts[row], starts[row + 1]):
        weights[columns[position]] += step * values[position] * scales[columns[position]]


def _dense_copy(storage: DenseStorage, row: int, factor: float, out: np.ndarray) -> None:
    width = len(storage.centre)
    for column in range(0, width, EIGHT):
        left = width - column
        values = load_eight(storage.values, row * width + column, left)
        centred = values - load_eight(storage.centre, column, left)
        store_eight(out, column, left, centred * factor)
    out[width] = factor


def _sparse_copy(storage: SparseStorage, row: int, factor: float, out: np.ndarray) -> None:
    values, columns, starts = storage
    for column in range(len(out)):
        out[column] = 0.0
    for position in range(starts[row], starts[row + 1]):
        out[columns[position]] = factor * values[position]
    out[-1] = factor


def _dense_prefetch(storage: DenseStorage, row: int) -> None:
    width = len(storage.centre)
    for column in range(0, min(width, 128), 8):
        prefetch(storage.values, row * width + column)


@inlined(fuse=True)
def _prefetch_sixteen(storage: SparseStorage, position: int) -> None:
    prefetch(storage.columns, position)
    prefetch(storage.values, position)
    prefetch(storage.values, position + 8)


def _sparse_prefetch(storage: SparseStorage, row: int) -> None:
    start, stop = np.int64(storage.starts[row]), np.int64(storage.starts[row + 1])
    _prefetch_sixteen(storage, start)  # past a short row's end, rather than mispredict where it is
    _prefetch_sixteen(storage, start + 16)
    for position in range(start + 32, min(stop, start + 512), 16):
        _prefetch_sixteen(storage, position)


def _dense_dot_ahead(storage: DenseStorage, row: int, weights: np.ndarray, upcoming: int) -> float:
    row_prefetch(storage, upcoming)
    return row_dot(storage, row, weights)


def _sparse_dot_ahead(
    storage: SparseStorage, row: int, weights: np.ndarray, upcoming: int
) -> float:
    values, columns, starts = storage
    position, stop = starts[row], starts[row + 1]
    if stop - position < 64:
        row_prefetch(storage, upcoming)
        return row_dot(storage, row, weights)
    # A long row's requests would stall if they came all at once, so spread them through the sum.
    ahead, last = np.int64(starts[upcoming]), np.int64(starts[upcoming + 1])
    even = odd = 0.0
    while position + np.uint64(8) <= stop:
        prefetch(values, ahead)
        prefetch(columns, ahead)
        ahead = min(ahead + 8, last)
        for _ in range(4):
            even += values[position] * weights[columns[position]]
            odd += values[position + _ONE] * weights[columns[position + _ONE]]
            position += _TWO
    for rest in range(position, stop):
        even += values[rest] * weights[columns[rest]]
    for rest in range(ahead, min(last, ahead + 256), 8):
        prefetch(values, rest)
        prefetch(columns, rest)
    return even + odd


def _dense_prefetch_span(storage: DenseStorage, row: int) -> None:
    pass


def _sparse_prefetch_span(storage: SparseStorage, row: int) -> None:
    prefetch(storage.starts, row)


def _half_add(storage: DenseHalves, half: int, step: float, weights: np.ndarray) -> None:
    values, centre, middle = storage
    own = slice(middle * (half & 1), len(centre) if half & 1 else middle)
    row_add(DenseStorage(values[half >> 1, own], centre[own]), 0, step, weights)


def _half_dot_ahead(storage: DenseHalves, half: int, weights: np.ndarray, upcoming: int) -> float:
    values, centre, middle = storage
    first, width = middle * (half & 1), len(centre) - middle if half & 1 else middle
    at, ahead = (half >> 1) * len(centre) + first, (upcoming >> 1) * len(centre) + first
    sums = others = eight(0.0)
    for column in range(0, width, EIGHT):
        left = width - column
        prefetch(values, ahead + column)
        centred = load_eight(values, at + column, left) - load_eight(centre, first + column, left)
        # Two sums take turns, so that each addition need not wait for the last.
        sums, others = others, fma(centred, load_eight(weights, column, left), sums)
    return total(sums) + total(others)


row_span = _by_storage(_dense_span, _sparse_span)  # the range of positions for `row_entry`
row_entry = _by_storage(_dense_entry, _sparse_entry)  # the column and the value at a position
# The same, and then what the value lost to rounding as it was centred.
row_entry_exactly = _by_storage(_dense_entry_exactly, _sparse_entry_exactly)
row_squares = _by_storage(_dense_squares, _sparse_squares)  # Σ value² from one row up to another
row_dot = _by_storage(_dense_dot, _sparse_dot)  # x·weights
row_add = _by_storage(_dense_add, _sparse_add, _half_add)  # weights += step × x
row_add_rescaled = _by_storage(_dense_add_rescaled, _sparse_add_rescaled)  # and × scales
row_copy = _by_storage(_dense_copy, _sparse_copy)  # out = factor × x, and then the factor
# For rows in random order: fetch one, `row_dot` while fetching another, and an earlier warning.
row_prefetch = _by_storage(_dense_prefetch, _sparse_prefetch)
row_dot_ahead = _by_storage(_dense_dot_ahead, _sparse_dot_ahead, _half_dot_ahead)
row_prefetch_span = _by_storage(_dense_prefetch_span, _sparse_prefetch_span, _dense_prefetch_span)


def _dense_tile_scores(
    storage: DenseStorage, first: int, parameters: np.ndarray, scores: np.ndarray
) -> None:
    values, centre = storage
    width, last = len(centre), len(scores) - 1
    for a in range(0, len(scores), 4):  # four rows share each load of the weights and the centre
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        at_a, at_b = (first + a) * width, (first + b) * width
        at_c, at_d = (first + c) * width, (first + d) * width
        sum_a = sum_b = sum_c = sum_d = eight(0.0)
        for column in range(0, width, EIGHT):
            left = width - column
            middle, weights = load_eight(centre, column, left), load_eight(parameters, column, left)
            sum_a = fma(load_eight(values, at_a + column, left) - middle, weights, sum_a)
            sum_b = fma(load_eight(values, at_b + column, left) - middle, weights, sum_b)
            sum_c = fma(load_eight(values, at_c + column, left) - middle, weights, sum_c)
            sum_d = fma(load_eight(values, at_d + column, left) - middle, weights, sum_d)
        scores[a], scores[b] = total(sum_a) + parameters[-1], total(sum_b) + parameters[-1]
        scores[c], scores[d] = total(sum_c) + parameters[-1], total(sum_d) + parameters[-1]


def _sparse_tile_scores(
    storage: SparseStorage, first: int, parameters: np.ndarray, scores: np.ndarray
) -> None:
    for row in range(len(scores)):
        scores[row] = row_dot(storage, first + row, parameters) + parameters[-1]


def _dense_tile_add(storage: DenseStorage, first: int, steps: np.ndarray, out: np.ndarray) -> None:
    values, centre = storage
    width = len(centre)
    upcoming = (first + len(steps)) * width  # memory fetches the next tile while we add this one
    stride = EIGHT if width <= 4000 else 0  # unless the cache has no room for it
    for start in range(0, len(steps), 8):  # a few rows at a time, so the sums stay in registers
        for column in range(0, width, EIGHT):
            left = width - column
            middle, sums = load_eight(centre, column, left), eight(0.0)
            for row in range(start, min(start + 8, len(steps))):
                prefetch(values, upcoming)
                upcoming += stride
                centred = load_eight(values, (first + row) * width + column, left) - middle
                sums = fma(centred, steps[row], sums)
            # Added only now, which leaves each term an eighth of the roundings.
            store_eight(out, column, left, load_eight(out, column, left) + sums)


def _sparse_tile_add(
    storage: SparseStorage, first: int, steps: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(steps)):
        if steps[row] != 0.0:
            row_add(storage, first + row, steps[row], out)


def _dense_tile_height(storage: DenseStorage) -> int:
    return min(8 * max(1024 // (len(storage.centre) + 1), 1), LONGEST_TILE)


def _sparse_tile_height(storage: SparseStorage) -> int:
    length: Any = np.int64(storage.starts[-1] - storage.starts[0]) // len(storage.starts)
    return min(32 * max(256 // (length + 1), 1), LONGEST_TILE)


# Rows with about 8,000 entries, which stay in the nearest caches between two visits.
tile_height = _by_storage(_dense_tile_height, _sparse_tile_height)
# For the consecutive rows from `first`: x·w + b of each, and weights += Σ step × x.
tile_scores = _by_storage(_dense_tile_scores, _sparse_tile_scores)
tile_add = _by_storage(_dense_tile_add, _sparse_tile_add)


@inlined(fuse=True)
def row_dots(storage: Any, row: int, weights: np.ndarray, scores: np.ndarray, at: int) -> None:
    """x·weights + the last row of weights, for each class, written to `scores` from `at`."""
    classes = weights.shape[1]
    start, stop = row_span(storage, row)
    for first in range(0, classes, EIGHT):
        left = classes - first
        sums = load_eight(weights, weights.size - left, left)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            column_weights = load_eight(weights, np.int64(column) * classes + first, left)
            sums = fma(value, column_weights, sums)
        store_eight(scores, at + first, left, sums)


@inlined(fuse=True)
def row_adds(storage: Any, row: int, steps: np.ndarray, at: int, weights: np.ndarray) -> None:
    """weights += x ⊗ steps, with a step for each class read from `at`."""
    classes = weights.shape[1]
    start, stop = row_span(storage, row)
    for first in range(0, classes, EIGHT):
        left = classes - first
        class_steps = load_eight(steps, at + first, left)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            target = np.int64(column) * classes + first
            moved = fma(value, class_steps, load_eight(weights, target, left))
            store_eight(weights, target, left, moved)
