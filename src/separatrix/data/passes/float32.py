"""A quick, rough pass for all but the last steps of a fit, on a float32 copy of dense rows.

The copy is cut into tiles that hold each column side by side, so no sum runs across a register's
lanes. That makes the pass several times quicker than one on the caller's array.
"""

from math import prod
from typing import Any

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import fma, lane_count, lanes_of, load, spread, store, total
from separatrix.compute.memory import (
    LINE,
    add_up,
    cleared,
    on_cache_line,
    own_sums,
    room_for,
    spares_for,
)
from separatrix.compute.row_access import DenseStorage
from separatrix.compute.threads.spinning import (
    part_of,
    parts_for,
    ran_all_parts,
    split_into,
    stretch,
)
from separatrix.data.matrix import Matrix, filled
from separatrix.problems.losses.compiled import two_class_terms
from separatrix.problems.losses.softmax import terms_by_class

_LANES = lanes_of(np.float32)
_HEIGHT = 4 * _LANES  # rows in a tile


@compiled(allocates=False)
def _fill_tiles(task: int, storage: DenseStorage, tiles: np.ndarray) -> None:
    if ran_all_parts(task):
        return
    (values, centre), (start, stop) = storage, stretch(task, len(tiles), 1)
    for index in range(start, stop):
        tile, rows = tiles[index], values[index * _HEIGHT : (index + 1) * _HEIGHT]
        for column in range(len(centre)):
            middle = centre[column]
            for row in range(len(rows)):
                tile[column, row] = rows[row, column] - middle
        for row in range(len(rows)):
            tile[len(centre), row] = 1.0


@inlined
def _strip(array: np.ndarray, at: int) -> Any:
    lanes = lane_count(array)
    a, b = load(array, at), load(array, at + lanes)
    return a, b, load(array, at + 2 * lanes), load(array, at + 3 * lanes)


@inlined
def _score_tile(
    tile: np.ndarray, weights: np.ndarray, k: int, n_scores: int, scores: np.ndarray
) -> None:
    a = b = c = d = spread(tile, 0.0)
    for column in range(len(tile)):
        w, x, y, z = _strip(tile, column * _HEIGHT)
        weight = spread(tile, weights[np.uint64(column * n_scores + k)])
        a, b, c, d = fma(w, weight, a), fma(x, weight, b), fma(y, weight, c), fma(z, weight, d)
    store(scores, 0, a)
    store(scores, _LANES, b)
    store(scores, 2 * _LANES, c)
    store(scores, 3 * _LANES, d)


@inlined
def _add_tile(tile: np.ndarray, slopes: np.ndarray, sums: np.ndarray) -> None:
    a, b, c, d = _strip(slopes, 0)
    for column in range(len(tile)):
        w, x, y, z = _strip(tile, column * _HEIGHT)
        at = column * _LANES
        store(sums, at, load(sums, at) + fma(w, a, fma(x, b, fma(y, c, z * d))))


@inlined
def _move_out(lane_sums: np.ndarray, width: int, n_scores: int, gradient: np.ndarray) -> None:
    for k in range(n_scores):
        for column in range(width):
            gradient[column * n_scores + k] = total(load(lane_sums, (k * width + column) * _LANES))


@compiled(allocates=False)
def _two_class_pass(
    task: int,
    tiles: np.ndarray,
    traits: Any,
    weights: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    scores: np.ndarray,
    scratch: np.ndarray,
    result: np.ndarray,
    spares: np.ndarray,
) -> None:
    if ran_all_parts(task):
        return add_up(result, spares)
    own = cleared(on_cache_line(scratch[part_of(task)]))
    start, stop = stretch(task, len(tiles), 1)
    value, slopes, lane_sums = 0.0, own[:_HEIGHT], own[_HEIGHT:]
    for index in range(start, stop):
        first, last = index * _HEIGHT, min((index + 1) * _HEIGHT, len(targets))
        _score_tile(tiles[index], weights, 0, 1, scores[first:])
        value += two_class_terms(
            traits, scores[first:last], targets[first:last], costs[first:last], slopes
        )
        _add_tile(tiles[index], slopes, lane_sums)
    sums = own_sums(task, result, spares)
    _move_out(lane_sums, len(weights), 1, sums)
    sums[-1] = value


@compiled(allocates=False)
def _softmax_pass(
    task: int,
    tiles: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    planes: np.ndarray,
    scratch: np.ndarray,
    result: np.ndarray,
    spares: np.ndarray,
) -> None:
    if ran_all_parts(task):
        return add_up(result, spares)
    lane_sums = cleared(on_cache_line(scratch[part_of(task)]))
    start, stop = stretch(task, len(tiles), 1)
    own, width, value = planes[part_of(task)], tiles.shape[1], 0.0
    scores, slopes, spare = own[0], own[1], own[2]
    for index in range(start, stop):
        rows = slice(index * _HEIGHT, (index + 1) * _HEIGHT)
        for k in range(len(scores)):
            _score_tile(tiles[index], weights, k, len(scores), scores[k])
        value += terms_by_class(scores, targets[rows], costs[rows], slopes, spare)
        for k in range(len(scores)):
            _add_tile(tiles[index], slopes[k], lane_sums[k * width * _LANES :])
    sums = own_sums(task, result, spares)
    _move_out(lane_sums, width, len(scores), sums)
    sums[-1] = value


def _room(*shape: int) -> np.ndarray:
    return room_for(prod(shape), np.float32).reshape(shape)


class PackedRows:
    """Zeros pad the last tile, so the slopes past the last row count for nothing."""

    def __init__(self, matrix: Matrix, targets: np.ndarray, costs: np.ndarray, n_scores: int):
        n_tiles, width = -(-matrix.n_rows // _HEIGHT), matrix.n_columns + 1
        self._labels, self._costs, self._n_scores = targets, costs.astype(np.float32), n_scores
        self._tiles = _room(n_tiles, width, _HEIGHT)
        self._tiles[-1] = 0.0
        _fill_tiles(split_into(matrix.parts), matrix.storage, self._tiles)
        nanoseconds = matrix.n_rows * n_scores * (0.1 * width + 2)
        self._parts = min(parts_for(nanoseconds, width * n_scores * _LANES), 8)
        self._scratch_shape = self._parts, _HEIGHT + width * n_scores * _LANES + LINE

    def evaluate(self, loss: Any, parameters: np.ndarray) -> tuple[float, np.ndarray, Any]:
        """The loss, its gradient, and with two classes the scores."""
        tiles, task, weights = self._tiles, split_into(self._parts), parameters.astype(np.float32)
        sums, scratch = filled(weights.size + 1, 0.0), np.empty(self._scratch_shape, np.float32)
        rows = (self._labels, self._costs)
        room = (scratch, sums, spares_for(self._parts, len(sums)))
        if self._n_scores == 1:
            scores = np.empty(len(tiles) * _HEIGHT, np.float32)
            _two_class_pass(task, tiles, loss.traits, weights, *rows, scores, *room)
            return sums.item(-1), sums[:-1], scores[: len(self._labels)]
        planes = _room(self._parts, 3, self._n_scores, _HEIGHT)
        planes.fill(0.0)
        _softmax_pass(task, tiles, weights.ravel(), *rows, planes, *room)
        return sums.item(-1), sums[:-1].reshape(parameters.shape), None
