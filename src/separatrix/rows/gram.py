"""Σ weight × x xᵀ over chosen rows, gathered a tile at a time.

BLAS is several times slower on the few dozen columns that most tables have, and needs a call for
each pair of classes.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import borrowing, compiled
from separatrix.compute.registers import aligned, fma, lane_count, load, padded, spread, store
from separatrix.compute.row_access import row_copy, row_prefetch
from separatrix.compute.threads import stop_if_abandoned

_TILE_ROWS = 96
_PRODUCTS_BETWEEN_CHECKS = 1 << 33


@borrowing
def _add_tile(tile: np.ndarray, count: int, width: int, pitch: int, sums: np.ndarray) -> None:
    """The upper triangle, and a little more, of sums += tileᵀ tile."""
    for strip in range(0, width, lane_count(tile)):
        for line in range(0, min(strip + lane_count(tile), width), 4):
            a = b = c = d = spread(tile, 0.0)
            for row in range(count):
                values, at = load(tile, row * pitch + strip), np.uint64(row * pitch + line)
                a, b = fma(values, tile[at], a), fma(values, tile[at + np.uint64(1)], b)
                c = fma(values, tile[at + np.uint64(2)], c)
                d = fma(values, tile[at + np.uint64(3)], d)
            target = line * pitch + strip
            store(sums, target, load(sums, target) + a)
            store(sums, target + pitch, load(sums, target + pitch) + b)
            store(sums, target + 2 * pitch, load(sums, target + 2 * pitch) + c)
            store(sums, target + 3 * pitch, load(sums, target + 3 * pitch) + d)


@borrowing
def _move_out(sums: np.ndarray, pitch: int, gram: np.ndarray) -> None:
    for first in range(0, len(gram), 16):  # in bands, so that the mirror image stays in cache
        for column in range(first, len(gram)):
            for line in range(first, min(first + 16, column + 1)):
                gram[line, column] = gram[column, line] = sums[line * pitch + column]


@compiled
def _fill_grams(
    storage: Any,
    rows: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    pitch: int,
    scratch: np.ndarray,
    grams: np.ndarray,
) -> None:
    width, tile, sums = grams.shape[1], scratch[: _TILE_ROWS * pitch], scratch[_TILE_ROWS * pitch :]
    for index in range(len(tile)):
        tile[index] = 0.0
    for group in range(len(grams)):
        for index in range(len(sums)):
            sums[index] = 0.0
        for first in range(bounds[group], bounds[group + 1], _TILE_ROWS):
            count = min(_TILE_ROWS, bounds[group + 1] - first)
            for index in range(first, first + count):
                row_prefetch(storage, rows[min(index + 4, len(rows) - 1)])
                at = (index - first) * pitch
                row_copy(storage, rows[index], np.sqrt(weights[index]), tile[at : at + width])
            _add_tile(tile, count, width, pitch, sums)
        _move_out(sums, pitch, grams[group])


def tiled_grams(
    storage: Any, width: int, rows: np.ndarray, weights: np.ndarray, bounds: np.ndarray, dtype: type
) -> np.ndarray:
    """One for each run of `rows` between neighbouring `bounds`. `width` counts the implied 1."""
    pitch = padded(width) + 16  # not a power of two, or a strip's rows would evict each other
    grams: np.ndarray = np.empty((len(bounds) - 1, width, width), dtype)
    scratch = aligned((_TILE_ROWS + width + 3) * pitch, grams)
    piece = _PRODUCTS_BETWEEN_CHECKS // (width * pitch)
    _fill_grams(storage, rows, weights, np.minimum(bounds, piece), pitch, scratch, grams)
    for first in range(piece, len(rows), piece):
        stop_if_abandoned()
        part = np.empty_like(grams)
        _fill_grams(storage, rows, weights, bounds.clip(first, first + piece), pitch, scratch, part)
        grams += part
    return grams
