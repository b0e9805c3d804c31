"""Σ weight × x xᵀ over chosen rows, gathered a tile at a time.

BLAS is several times slower on the few dozen columns that most tables have, and needs a call for
each pair of classes.
"""

from math import ceil
from typing import Any

import numpy as np

from separatrix.compute.crew import handed_out, lead, part_of, parts_for, parts_of
from separatrix.compute.jit import borrowing, shared
from separatrix.compute.registers import MOST_LANES, fma, lane_count, load, spread, store
from separatrix.compute.row_access import row_copy, row_prefetch
from separatrix.compute.scratch import LINE, cleared, on_cache_line
from separatrix.compute.threads import stop_if_abandoned

_TILE_ROWS = 96
_LONGEST_CALL = 4e8  # nanoseconds of one core, as a compiled call ignores Ctrl-C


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
def mirror(sums: np.ndarray, pitch: int, gram: np.ndarray) -> None:
    """Fill a symmetric matrix from an upper triangle whose lines lie `pitch` apart."""
    flat = sums.flat
    for first in range(0, len(gram), 16):  # in bands, so that the mirror image stays in cache
        for column in range(first, len(gram)):
            for line in range(first, min(first + 16, column + 1)):
                gram[line, column] = gram[column, line] = flat[line * pitch + column]


@shared
def fill_grams(
    turn: int,
    storage: Any,
    rows: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    pitch: int,
    scratch: np.ndarray,
    grams: np.ndarray,
) -> None:
    if handed_out(turn):
        return
    width, own = grams.shape[1], on_cache_line(scratch[part_of(turn)])
    tile, sums = own[: _TILE_ROWS * pitch], own[_TILE_ROWS * pitch :]
    cleared(tile)
    for group in range(part_of(turn), len(grams), parts_of(turn)):
        cleared(sums)
        for first in range(bounds[group], bounds[group + 1], _TILE_ROWS):
            count = min(_TILE_ROWS, bounds[group + 1] - first)
            for index in range(first, first + count):
                row_prefetch(storage, rows[min(index + 4, len(rows) - 1)])
                at = (index - first) * pitch
                row_copy(storage, rows[index], np.sqrt(weights[index]), tile[at : at + width])
            _add_tile(tile, count, width, pitch, sums)
        mirror(sums, pitch, grams[group])


def tiled_time(width: int, dtype: type) -> float:
    """For each row, in nanoseconds."""
    return width * (width + 64) / (220 if dtype is np.float32 else 110) + 0.3 * width + 10


def group_parts(n_groups: int, nanoseconds: float) -> int:
    return 1 if n_groups == 1 else min(n_groups, parts_for(nanoseconds))


def room_for_grams(width: int, parts: int, dtype: Any) -> tuple[int, np.ndarray]:
    """The `pitch` and the `scratch` of `fill_grams`."""
    pitch = -(-width // MOST_LANES) * MOST_LANES + 16  # at a power of two, rows evict each other
    return pitch, np.empty((parts, (_TILE_ROWS + width + 3) * pitch + LINE), dtype)


def tiled_grams(
    storage: Any, width: int, rows: np.ndarray, weights: np.ndarray, bounds: np.ndarray, dtype: type
) -> np.ndarray:
    """One for each run of `rows` between neighbouring `bounds`. `width` counts the implied 1."""
    grams: np.ndarray = np.empty((len(bounds) - 1, width, width), dtype)
    nanoseconds = len(rows) * tiled_time(width, dtype)
    parts = group_parts(len(grams), nanoseconds)
    turn, room = lead(parts), room_for_grams(width, parts, dtype)
    pieces = min(ceil(nanoseconds / _LONGEST_CALL), len(rows) // len(grams))
    if pieces <= 1:
        fill_grams(turn, storage, rows, weights, bounds, *room, grams)
        return grams
    sums = np.zeros_like(grams)
    for piece in range(pieces):  # each takes a share of every run
        stop_if_abandoned()
        own = rows[piece::pieces].copy(), weights[piece::pieces].copy()
        fill_grams(turn, storage, *own, (bounds + pieces - 1 - piece) // pieces, *room, grams)
        sums += grams
    return sums
