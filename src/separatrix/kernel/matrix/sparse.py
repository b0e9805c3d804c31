"""The sweep of `dense` for sparse rows."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import lane_count, load, spread, store
from separatrix.compute.memory import aligned
from separatrix.kernel.matrix.dense import (
    CHUNK,
    add_term,
    apply_link,
    centres_needed,
    gather_offsets,
    use_tile,
)
from separatrix.problems.kernels import MINIMUM, PRODUCT


class SparseRows(NamedTuple):
    """CSR with sorted, unsigned indices."""

    values: np.ndarray
    columns: np.ndarray
    bounds: np.ndarray
    n_columns: int
    longest: int  # the most entries in a row


@inlined
def _pack_sparse(data: Any, rows: np.ndarray, places: Any, seen: Any, panel: Any) -> int:
    """Give each column that these rows use a place in the panel. Place 0 stays zero."""
    width, used = lane_count(panel), 0
    for lane in range(len(rows)):
        for entry in range(data.bounds[rows[lane]], data.bounds[rows[lane] + 1]):
            column = data.columns[np.uintp(entry)]
            if places[column] == 0:
                seen[used] = column
                used += 1
                places[column] = used * width
                store(panel, used * width, spread(panel, 0.0))
            panel[np.uintp(places[column] + lane)] = data.values[np.uintp(entry)]
    return used


@inlined
def _sparse_product(
    term: int, data: Any, centre: int, places: np.ndarray, panel: np.ndarray
) -> Any:
    begin, end = data.bounds[centre], data.bounds[centre + np.uintp(1)]
    even = odd = spread(panel, 0.0)  # two sums, so that neither waits for the other
    for entry in range(begin, end - 1, 2):
        this, after = np.uintp(entry), np.uintp(entry + 1)
        even = add_term(term, load(panel, places[data.columns[this]]), data.values[this], even)
        odd = add_term(term, load(panel, places[data.columns[after]]), data.values[after], odd)
    if (end - begin) & 1:
        this = np.uintp(end - 1)
        even = add_term(term, load(panel, places[data.columns[this]]), data.values[this], even)
    return even + odd


@inlined
def _sparse_distance(term: int, data: Any, row: int, centre: int) -> float:
    i, j, distance = data.bounds[row], data.bounds[centre], 0.0
    while i < data.bounds[row + 1] or j < data.bounds[centre + 1]:
        left = data.columns[i] if i < data.bounds[row + 1] else data.n_columns
        right = data.columns[j] if j < data.bounds[centre + 1] else data.n_columns
        x, z = data.values[i] if left <= right else 0.0, data.values[j] if right <= left else 0.0
        if term == MINIMUM:
            distance += abs(x - z)
        elif x != z:
            distance += (x - z) * (x - z if term == PRODUCT else (x - z) / (x + z))
        i, j = i + (left <= right), j + (right <= left)
    return distance


@inlined
def _sparse_panel(data: Any, form: Any, task: Any, at: int, scratch: Any) -> None:
    panel, tile, row_offsets, places, seen = scratch
    width = lane_count(panel)
    rows = task.rows[at : at + width]
    used = _pack_sparse(data, rows, places, seen, panel)
    gather_offsets(form, task, at, row_offsets)
    needed = centres_needed(task, at, width)
    for first in range(0, needed, CHUNK):
        count = min(CHUNK, needed - first)
        for j in range(count):
            centre = np.uintp(task.centres[np.uintp(first + j)])
            if form.term == PRODUCT:  # as a constant, so that its loop has no branch
                store(tile, j * width, _sparse_product(PRODUCT, data, centre, places, panel))
            else:
                store(tile, j * width, _sparse_product(form.term, data, centre, places, panel))
        for j in range(count if form.subtract else 0):
            for lane, row in enumerate(rows):
                distance = _sparse_distance(form.term, data, row, task.centres[first + j])
                tile[j * width + lane] = distance
        apply_link(form, row_offsets, task.centres, first, count, tile)
        use_tile(task, at, first, count, tile)
    for place in range(used):
        places[seen[place]] = 0


@compiled
def sweep_sparse(data: Any, form: Any, task: Any, begin: int, end: int) -> None:
    """Like `sweep_dense`. The panel is dense over the columns that its rows use."""
    width = lane_count(data.values)
    most_used = min(data.n_columns, width * data.longest)
    panel, tile = aligned((most_used + 1) * width, data.values), aligned(CHUNK * width, data.values)
    places, seen = np.zeros(data.n_columns, np.uint32), np.empty(most_used, np.uint32)
    scratch = panel, tile, aligned(width, data.values), places, seen
    store(panel, 0, spread(panel, 0.0))
    for at in range(begin, end, width):
        _sparse_panel(data, form, task, at, scratch)
