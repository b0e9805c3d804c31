"""A quick, rough pass for all but the last steps of a fit, on a float32 copy of dense rows.

The copy is cut into tiles that hold each column side by side, so no sum runs across a register's
lanes. That makes the pass several times quicker than one on the caller's array.
"""

from math import prod
from typing import Any

import numpy as np

from separatrix.compute.jit import borrowing, compiled
from separatrix.compute.registers import fma, lane_count, lanes_of, load, spread, store, total
from separatrix.compute.row_access import DenseStorage
from separatrix.compute.threads import parallel_map
from separatrix.problems.softmax import terms_by_class
from separatrix.rows.fused import two_class_terms

_LANES = lanes_of(np.float32)
_HEIGHT = 4 * _LANES  # rows in a tile
_WORTH_TWO_THREADS = 3e6  # products


@compiled
def _fill_tiles(storage: DenseStorage, tiles: np.ndarray) -> None:
    values, centre = storage
    for index in range(len(tiles)):
        tile, rows = tiles[index], values[index * _HEIGHT : (index + 1) * _HEIGHT]
        for column in range(len(centre)):
            middle = centre[column]
            for row in range(len(rows)):
                tile[column, row] = rows[row, column] - middle
        for row in range(len(rows)):
            tile[len(centre), row] = 1.0


@borrowing
def _strip(array: np.ndarray, at: int) -> Any:
    lanes = lane_count(array)
    a, b = load(array, at), load(array, at + lanes)
    return a, b, load(array, at + 2 * lanes), load(array, at + 3 * lanes)


@borrowing
def _score_tile(tile: np.ndarray, weights: np.ndarray, k: int, scores: np.ndarray) -> None:
    a = b = c = d = spread(tile, 0.0)
    for column in range(len(tile)):
        w, x, y, z = _strip(tile, column * _HEIGHT)
        weight = spread(tile, weights[column, k])
        a, b, c, d = fma(w, weight, a), fma(x, weight, b), fma(y, weight, c), fma(z, weight, d)
    store(scores, 0, a)
    store(scores, _LANES, b)
    store(scores, 2 * _LANES, c)
    store(scores, 3 * _LANES, d)


@borrowing
def _add_tile(tile: np.ndarray, slopes: np.ndarray, sums: np.ndarray) -> None:
    a, b, c, d = _strip(slopes, 0)
    for column in range(len(tile)):
        w, x, y, z = _strip(tile, column * _HEIGHT)
        at = column * _LANES
        store(sums, at, load(sums, at) + fma(w, a, fma(x, b, fma(y, c, z * d))))


@borrowing
def _move_out(sums: np.ndarray, gradient: np.ndarray) -> None:
    for k in range(gradient.shape[1]):
        for column in range(len(gradient)):
            gradient[column, k] = total(load(sums, (k * len(gradient) + column) * _LANES))


@compiled
def _two_class_pass(
    tiles: np.ndarray,
    shape: Any,
    weights: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    scores: np.ndarray,
    scratch: np.ndarray,
    gradient: np.ndarray,
) -> float:
    value, slopes, sums = 0.0, scratch[:_HEIGHT], scratch[_HEIGHT:]
    for index in range(len(tiles)):
        first, last = index * _HEIGHT, min((index + 1) * _HEIGHT, len(labels))
        _score_tile(tiles[index], weights, 0, scores[first:])
        own = scores[first:last], labels[first:last], costs[first:last]
        value += two_class_terms(shape, own[0], own[1], own[2], slopes)
        _add_tile(tiles[index], slopes, sums)
    _move_out(sums, gradient)
    return value


@compiled
def _softmax_pass(
    tiles: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
    gradient: np.ndarray,
) -> float:
    value, scores, slopes, spare = 0.0, scratch[0], scratch[1], scratch[2]
    for index in range(len(tiles)):
        own = slice(index * _HEIGHT, (index + 1) * _HEIGHT)
        for k in range(len(scores)):
            _score_tile(tiles[index], weights, k, scores[k])
        value += terms_by_class(scores, labels[own], costs[own], slopes, spare)
        for k in range(len(scores)):
            _add_tile(tiles[index], slopes[k], sums[k])
    _move_out(sums, gradient)
    return value


def _aligned(shape: tuple[int, ...], allocate: Any = np.zeros) -> np.ndarray:
    """In float32, and on a cache line, so that no load straddles two."""
    spare = allocate(prod(shape) + 16, np.float32)
    skip = -spare.__array_interface__["data"][0] % 64 // 4
    return spare[skip : skip + prod(shape)].reshape(shape)


class PackedRows:
    """Zeros pad the last tile, so the slopes past the last row count for nothing."""

    def __init__(self, storage: DenseStorage, labels: np.ndarray, costs: np.ndarray, n_scores: int):
        (n_rows, n_columns), self._labels = storage.values.shape, labels
        n_tiles, self._n_scores = -(-n_rows // _HEIGHT), n_scores
        self._tiles = _aligned((n_tiles, n_columns + 1, _HEIGHT), np.empty)
        self._tiles[-1] = 0.0
        self._costs = costs.astype(np.float32)
        middle = n_tiles // 2 if n_rows * (n_columns + 20) * n_scores > _WORTH_TWO_THREADS else 0
        self._parts = [(0, middle), (middle, n_tiles)] if middle else [(0, n_tiles)]

        def fill(part: tuple[int, int]) -> None:
            values = storage.values[part[0] * _HEIGHT : part[1] * _HEIGHT]
            _fill_tiles(storage._replace(values=values), self._tiles[slice(*part)])

        parallel_map(fill, self._parts)

    def evaluate(self, loss: Any, parameters: np.ndarray) -> tuple[float, np.ndarray, Any]:
        """The loss, its gradient, and with two classes the scores."""
        width, n_scores = len(parameters), self._n_scores
        weights = parameters.astype(np.float32).reshape(width, n_scores)
        scores = np.empty(len(self._tiles) * _HEIGHT * (n_scores == 1), np.float32)

        def evaluate_part(part: tuple[int, int]) -> tuple[float, np.ndarray]:
            tiles, own = self._tiles[part[0] : part[1]], slice(part[0] * _HEIGHT, part[1] * _HEIGHT)
            rows, gradient = (self._labels[own], self._costs[own]), np.empty((width, n_scores))
            if n_scores == 1:
                scratch = np.zeros(_HEIGHT + width * _LANES, np.float32)
                value = _two_class_pass(
                    tiles, loss.shape, weights, *rows, scores[own], scratch, gradient
                )
            else:
                scratch = _aligned((3, n_scores, _HEIGHT))
                sums = _aligned((n_scores, width * _LANES))
                value = _softmax_pass(tiles, weights, *rows, scratch, sums, gradient)
            return value, gradient

        (value, gradient), *others = parallel_map(evaluate_part, self._parts)
        for other_value, other_gradient in others:
            value, gradient = value + other_value, gradient + other_gradient
        kept = scores[: len(self._labels)] if n_scores == 1 else None
        return value, gradient.reshape(parameters.shape), kept
