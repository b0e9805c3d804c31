"""Arithmetic on one row, dense or sparse, so that a loop over rows is written once for both."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from separatrix.compute.jit import inlined
from separatrix.compute.lanes import (
    LANES,
    add_product,
    load,
    minus,
    prefetch,
    spread,
    store,
    total,
)


class DenseStorage(NamedTuple):
    """A C-ordered array. `centre` is subtracted from each row as it is read."""

    values: np.ndarray
    centre: np.ndarray


class SparseStorage(NamedTuple):
    """Compressed rows. Unsigned indices spare Numba its test for negative ones."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


def _by_storage(dense: Callable[..., Any], sparse: Callable[..., Any]) -> Callable[..., Any]:
    """A function for compiled code only, which is `dense` or `sparse` as its first argument is."""

    def either(storage: Any, *arguments: Any) -> Any:
        raise TypeError("only compiled code can call this")

    options: Any = {"forceinline": True, "_nrt": False}  # no reference counts in a hot loop

    @overload(either, strict=False, jit_options=options)
    def choose(storage: Any, *arguments: Any) -> Callable[..., Any]:
        return dense if storage.instance_class is DenseStorage else sparse

    return either


def _dense_span(storage: DenseStorage, row: int) -> Any:
    return np.uint64(0), np.uint64(len(storage.centre))


def _sparse_span(storage: SparseStorage, row: int) -> Any:
    return storage.starts[row], storage.starts[row + 1]


def _dense_entry(storage: DenseStorage, row: int, position: int) -> Any:
    return position, storage.values[row, position] - storage.centre[position]


def _sparse_entry(storage: SparseStorage, row: int, position: int) -> Any:
    return storage.columns[position], storage.values[position]


def _dense_dot(storage: DenseStorage, row: int, weights: np.ndarray) -> float:
    width = len(storage.centre)
    sums = spread(0.0)
    for column in range(0, width, LANES):
        left = width - column
        values = load(storage.values, row * width + column, left)
        centred = minus(values, load(storage.centre, column, left))
        sums = add_product(sums, centred, load(weights, column, left))
    return total(sums)


def _sparse_dot(storage: SparseStorage, row: int, weights: np.ndarray) -> float:
    values, columns, starts = storage
    position, stop = starts[row], starts[row + 1]
    one, two = np.uint64(1), np.uint64(2)
    even = odd = 0.0  # two sums, so that each addition need not wait for the last
    while position + one < stop:
        even += values[position] * weights[columns[position]]
        odd += values[position + one] * weights[columns[position + one]]
        position += two
    if position < stop:
        even += values[position] * weights[columns[position]]
    return even + odd


def _dense_add(storage: DenseStorage, row: int, step: float, weights: np.ndarray) -> None:
    width = len(storage.centre)
    for column in range(0, width, LANES):
        left = width - column
        values = load(storage.values, row * width + column, left)
        centred = minus(values, load(storage.centre, column, left))
        store(
            weights, column, left, add_product(load(weights, column, left), centred, spread(step))
        )


def _sparse_add(storage: SparseStorage, row: int, step: float, weights: np.ndarray) -> None:
    values, columns, starts = storage
    for position in range(starts[row], starts[row + 1]):
        weights[columns[position]] += step * values[position]


def _dense_prefetch(storage: DenseStorage, row: int) -> None:
    width = len(storage.centre)
    for column in range(0, min(width, 128), 8):
        prefetch(storage.values, row * width + column)


def _sparse_prefetch(storage: SparseStorage, row: int) -> None:
    start, stop = np.int64(storage.starts[row]), np.int64(storage.starts[row + 1])
    for position in range(start, min(stop, start + 128), 16):
        prefetch(storage.columns, position)
        prefetch(storage.values, position)
        prefetch(storage.values, position + 8)


row_span = _by_storage(_dense_span, _sparse_span)  # the range of positions for `row_entry`
row_entry = _by_storage(_dense_entry, _sparse_entry)  # the column and the value at a position
row_dot = _by_storage(_dense_dot, _sparse_dot)  # x·weights
row_add = _by_storage(_dense_add, _sparse_add)  # weights += step × x
row_prefetch = _by_storage(_dense_prefetch, _sparse_prefetch)  # for rows taken in random order


@inlined
def row_dots(storage: Any, row: int, weights: np.ndarray, scores: np.ndarray, at: int) -> None:
    """x·weights + the last row of weights, for each class, written to `scores` from `at`."""
    classes = weights.shape[1]
    start, stop = row_span(storage, row)
    for first in range(0, classes, LANES):
        left = classes - first
        sums = load(weights, weights.size - left, left)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            column_weights = load(weights, np.int64(column) * classes + first, left)
            sums = add_product(sums, spread(value), column_weights)
        store(scores, at + first, left, sums)


@inlined
def row_adds(storage: Any, row: int, steps: np.ndarray, at: int, weights: np.ndarray) -> None:
    """weights += x ⊗ steps, with a step for each class read from `at`."""
    classes = weights.shape[1]
    start, stop = row_span(storage, row)
    for first in range(0, classes, LANES):
        left = classes - first
        class_steps = load(steps, at + first, left)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            target = np.int64(column) * classes + first
            moved = add_product(load(weights, target, left), spread(value), class_steps)
            store(weights, target, left, moved)
