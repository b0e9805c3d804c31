"""Σ weight × x xᵀ over chosen rows, gathered a tile at a time.

BLAS multiplies the wide tiles. On narrower ones, as most tables have, it is slower than a loop of
our own.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.jit.target import HAS_AVX512
from separatrix.compute.lanes import MOST_LANES, fma, lane_count, load, spread, store
from separatrix.compute.lapack import add_outer_products
from separatrix.compute.memory import LINE, cleared, on_cache_line
from separatrix.compute.row_access import row_copy, row_prefetch
from separatrix.compute.threads.spinning import part_of, parts_of, ran_all_parts, split_into

_WIDE = 1200 if HAS_AVX512 else 330  # columns
_TILE_ROWS, _WIDE_TILE_ROWS = 96, 256


@inlined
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


@inlined
def mirror(sums: np.ndarray, pitch: int, gram: np.ndarray) -> None:
    """Fill a symmetric matrix from an upper triangle whose lines lie `pitch` apart."""
    flat = sums.flat
    for first in range(0, len(gram), 16):  # in bands, so that the mirror image stays in cache
        for column in range(first, len(gram)):
            for line in range(first, min(first + 16, column + 1)):
                gram[line, column] = gram[column, line] = flat[line * pitch + column]


@compiled(allocates=False)
def _fill_grams(
    task: int,
    storage: Any,
    rows: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    pitch: int,
    scratch: np.ndarray,
    grams: np.ndarray,
) -> None:
    if ran_all_parts(task):
        return
    width, own = grams.shape[1], on_cache_line(scratch[part_of(task)])
    by_blas = width >= _WIDE  # which adds straight to the result, and leaves `sums` empty
    height = _WIDE_TILE_ROWS if by_blas else _TILE_ROWS
    tile, sums = own[: height * pitch], own[height * pitch :]
    cleared(tile)
    for group in range(part_of(task), len(grams), parts_of(task)):
        gram = cleared(grams[group])
        cleared(sums)
        for first in range(bounds[group], bounds[group + 1], height):
            count = min(height, bounds[group + 1] - first)
            for index in range(first, first + count):
                row_prefetch(storage, rows[min(index + 4, len(rows) - 1)])
                at = (index - first) * pitch
                row_copy(storage, rows[index], np.sqrt(weights[index]), tile[at : at + width])
            if by_blas:
                add_outer_products(tile, count, pitch, gram)
            else:
                _add_tile(tile, count, width, pitch, sums)
        if by_blas:
            mirror(gram, width, gram)
        else:
            mirror(sums, pitch, gram)


def tiled_time(width: int, dtype: type) -> float:
    """For each row, in nanoseconds."""
    return width * (width + 64) / (220 if dtype is np.float32 else 110) + 0.3 * width + 10


def _room_for_grams(width: int, parts: int, dtype: Any) -> tuple[int, np.ndarray]:
    """The `pitch` and the `scratch` of `_fill_grams`."""
    pitch = -(-width // MOST_LANES) * MOST_LANES + 16  # at a power of two, rows evict each other
    lines = _WIDE_TILE_ROWS if width >= _WIDE else _TILE_ROWS + width + 3
    return pitch, np.empty((parts, lines * pitch + LINE), dtype)


def tiled_grams(
    storage: Any,
    width: int,
    rows: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    dtype: type,
    parts: int,
) -> np.ndarray:
    """One for each run of `rows` between neighbouring `bounds`. `width` counts the implied 1."""
    grams: np.ndarray = np.empty((len(bounds) - 1, width, width), dtype)
    room = _room_for_grams(width, parts, dtype)
    _fill_grams(split_into(parts), storage, rows, weights, bounds, *room, grams)
    return grams
