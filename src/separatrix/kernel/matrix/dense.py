"""Compiled sweeps over the kernel matrix, one small tile at a time, while it is in cache.

A tile holds a panel of rows, one in each SIMD lane, against up to `CHUNK` centres. No entry's
value depends on what shares its tile, so any split of the rows among threads gives the same bits.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import (
    add_into,
    add_products,
    as_floats,
    exp2,
    fma,
    lane_count,
    load,
    maximum,
    minimum,
    prefetch_far,
    spread,
    store,
    total,
    transpose_square,
)
from separatrix.compute.memory import aligned
from separatrix.problems.kernels import HARMONIC_MEAN, MINIMUM, PRODUCT

CHUNK = 48  # centres in a tile; also the most terms that are summed in single precision
DEPTH = 128  # columns in one run of the dense product
_PANELS = 4

RADIAL, POLY, SIGMOID, STORED = range(4)

_TINY = 1e-30  # in place of a sum of zero. The rows are scaled, so this is far below rounding


class Form(NamedTuple):
    """K = link(factor × p + offsets[row] + offsets[centre]), where p sums the columns' terms.

    The links are 2^t, t^degree and (2^t - 1) / (2^t + 1). With `subtract`, p is the rows' distance.
    """

    link: int
    term: int
    factor: float
    degree: int
    subtract: bool
    offsets: np.ndarray


class Task(NamedTuple):
    """What to do with K[centres, rows]. Arrays with an entry for each row are padded to lanes."""

    rows: np.ndarray
    centres: np.ndarray
    weights: np.ndarray  # (any number, centres): sums += weights @ K
    sums: np.ndarray
    starts: np.ndarray  # unless empty, the values of centre j go to kept[starts[j]:]
    kept: np.ndarray
    mirrored: np.ndarray  # unless empty, the centres are the rows; see `centres_needed`


@inlined
def centres_needed(task: Any, at: int, width: int) -> int:
    """A symmetric sweep stops at the diagonal, and adds the transposed sums to `mirrored`."""
    return min(at + width, len(task.centres)) if len(task.mirrored) else len(task.centres)


@inlined
def gather_offsets(form: Any, task: Any, at: int, row_offsets: np.ndarray) -> None:
    for lane in range(len(row_offsets)):
        row_offsets[lane] = form.offsets[task.rows[min(at + lane, len(task.rows) - 1)]]


@inlined
def apply_link(
    form: Any, row_offsets: Any, centres: Any, first: int, count: int, tile: Any
) -> None:
    width, offsets = lane_count(tile), load(row_offsets, 0)
    factor = spread(tile, form.factor)
    for j in range(count):
        t = fma(load(tile, j * width), factor, offsets + form.offsets[centres[first + j]])
        if form.link == RADIAL:
            value = exp2(minimum(t, 0.0))
        elif form.link == POLY:
            value = spread(tile, 1.0)
            for _ in range(form.degree):
                value = value * t
        else:
            below, above = exp2(minimum(t, 0.0)), exp2(0.0 - maximum(t, 0.0))
            value = (below - above) / (below + above)
        store(tile, j * width, value)


@inlined
def use_tile(task: Any, at: int, first: int, count: int, tile: np.ndarray) -> None:
    width = lane_count(tile)
    for which in range(len(task.weights)):
        weighted = spread(tile, 0.0)
        for j in range(count):
            weighted = fma(load(tile, j * width), task.weights[which, first + j], weighted)
        add_into(task.sums, which * task.sums.shape[1] + at, weighted)
    if len(task.starts):
        for j in range(count):
            store(task.kept, task.starts[first + j] + at, load(tile, j * width))
    if len(task.mirrored):
        row_weights = load(task.weights, at)
        for j in range(min(count, at - first)):
            task.mirrored[first + j] += total(load(tile, j * width) * row_weights)


@inlined
def add_term(term: int, x: Any, z: Any, sums: Any) -> Any:
    """One column's share of an inner product, for lanes x and one value z."""
    if term == MINIMUM:
        return sums + minimum(x, z)
    if term == HARMONIC_MEAN:
        return fma((x + x) / maximum(x + z, _TINY), z, sums)
    return add_products(x, z, sums)


@inlined
def add_distance(term: int, x: Any, z: Any, sums: Any) -> Any:
    difference = x - z
    if term == MINIMUM:
        return sums + maximum(difference, 0.0 - difference)
    if term == HARMONIC_MEAN:
        return fma(difference / maximum(x + z, _TINY), difference, sums)
    return fma(difference, difference, sums)


@inlined
def _dense_products(
    term: int, data: Any, panel: Any, centres: Any, first: int, count: int, tile: Any
) -> None:
    """Six centres at a time, so that each column of the panel is loaded once for six sums."""
    width, last = lane_count(tile), first + count - 1
    for begin in range(0, data.shape[1], DEPTH):
        for j in range(first, last + 1, 6):
            c0, c1 = np.uintp(centres[j]), np.uintp(centres[min(j + 1, last)])
            c2, c3 = np.uintp(centres[min(j + 2, last)]), np.uintp(centres[min(j + 3, last)])
            c4, c5 = np.uintp(centres[min(j + 4, last)]), np.uintp(centres[min(j + 5, last)])
            s0 = s1 = s2 = s3 = s4 = s5 = spread(tile, 0.0)
            end = min(begin + DEPTH, data.shape[1])
            if data.shape[1] > DEPTH:  # wide centres do not stay in the nearer caches
                for centre in centres[j : j + 6]:
                    for column in range(
                        end, end + min(DEPTH, data.shape[1] - end), 64 // data.itemsize
                    ):
                        prefetch_far(data, centre * data.shape[1] + column)
            for column in range(begin, end):
                x, k = load(panel, column * width), np.uintp(column)
                s0, s1 = add_term(term, x, data[c0, k], s0), add_term(term, x, data[c1, k], s1)
                s2, s3 = add_term(term, x, data[c2, k], s2), add_term(term, x, data[c3, k], s3)
                s4, s5 = add_term(term, x, data[c4, k], s4), add_term(term, x, data[c5, k], s5)
            to = (j - first) * width
            s0, s1, s2 = as_floats(data, s0), as_floats(data, s1), as_floats(data, s2)
            s3, s4, s5 = as_floats(data, s3), as_floats(data, s4), as_floats(data, s5)
            if begin:
                s0, s1 = s0 + load(tile, to), s1 + load(tile, to + width)
                s2, s3 = s2 + load(tile, to + 2 * width), s3 + load(tile, to + 3 * width)
                s4, s5 = s4 + load(tile, to + 4 * width), s5 + load(tile, to + 5 * width)
            store(tile, to, s0)
            store(tile, to + width, s1)
            store(tile, to + 2 * width, s2)
            store(tile, to + 3 * width, s3)
            store(tile, to + 4 * width, s4)
            store(tile, to + 5 * width, s5)


@inlined
def _dense_distances(
    term: int, data: Any, panel: Any, centres: Any, first: int, count: int, tile: Any
) -> None:
    width = lane_count(tile)
    for j in range(count):
        centre, sums = centres[first + j], spread(tile, 0.0)
        for column in range(data.shape[1]):
            sums = add_distance(term, load(panel, column * width), data[centre, column], sums)
        store(tile, j * width, sums)


@inlined
def _pack_dense(data: np.ndarray, starts: np.ndarray, panel: np.ndarray) -> None:
    """Lay the rows that begin at `starts` in the panel, column by column."""
    width, n_columns = lane_count(panel), data.shape[1]
    if n_columns < 8:
        for column in range(n_columns):
            for lane in range(width):
                panel[column * width + lane] = data.flat[starts[lane] + column]
        return
    for begin in range(0, n_columns, DEPTH):  # so that the part being written stays in cache
        for lane in range(0, width, 8):
            for column in range(begin, min(begin + DEPTH, n_columns), 8):
                column = min(column, n_columns - 8)
                transpose_square(panel, column * width + lane, data, starts[lane:], column)


@inlined
def _dense_panels(data: Any, form: Any, task: Any, begin: int, end: int, scratch: Any) -> None:
    """A few panels share each chunk of centres, which is then fetched from memory only once."""
    panels, tile, row_offsets, starts = scratch
    width = len(starts)
    for at in range(begin, end, width):
        for lane in range(width):
            starts[lane] = task.rows[min(at + lane, len(task.rows) - 1)] * data.shape[1]
        _pack_dense(data, starts, panels[(at - begin) * data.shape[1] :])
        gather_offsets(form, task, at, row_offsets[at - begin : at - begin + width])
    for first in range(0, centres_needed(task, begin, _PANELS * width), CHUNK):
        for at in range(begin, end, width):
            count = min(CHUNK, centres_needed(task, at, width) - first)
            panel = panels[(at - begin) * data.shape[1] :]
            if count <= 0:
                continue
            if form.subtract:
                _dense_distances(form.term, data, panel, task.centres, first, count, tile)
            elif form.term == PRODUCT:  # as a constant, so that the innermost loop has no branch
                _dense_products(PRODUCT, data, panel, task.centres, first, count, tile)
            elif form.term == MINIMUM:
                _dense_products(MINIMUM, data, panel, task.centres, first, count, tile)
            else:
                _dense_products(HARMONIC_MEAN, data, panel, task.centres, first, count, tile)
            apply_link(form, row_offsets[at - begin :], task.centres, first, count, tile)
            use_tile(task, at, first, count, tile)


@compiled
def sweep_dense(data: np.ndarray, form: Any, task: Any, begin: int, end: int) -> None:
    """Carry out the task for positions `begin` to `end` of its rows."""
    width, like = lane_count(data), form.offsets
    step = _PANELS * width
    panels, tile = aligned(data.shape[1] * step, like), aligned(CHUNK * width, like)
    scratch = panels, tile, aligned(step, like), np.empty(width, np.intp)
    for at in range(begin, end, step):
        _dense_panels(data, form, task, at, min(at + step, end), scratch)
