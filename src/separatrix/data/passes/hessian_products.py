"""Products of a two-class Hessian with vectors, from a compact copy of sparse rows.

The copy is in single precision, and its columns are numbered as they first occur. So the common
ones share a few cache lines and each row's rare ones lie together, which nearly halves a product's
time.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.memory import add_up, own_sums, spares_for
from separatrix.compute.row_access import SparseStorage, row_prefetch
from separatrix.compute.threads.spinning import parts_for, ran_all_parts, split_into, stretch
from separatrix.data.matrix import Matrix, add_moments

_NEGLIGIBLE = 0.08  # a row's curvature beside the mean, below which it is left out
_ONE, _TWO, _THREE, _FOUR = map(np.uint64, range(1, 5))


@compiled(allocates=False)
def _fill_compact(source: SparseStorage, places: Any, order: Any, target: SparseStorage) -> int:
    """Zeros in column 0, which is no real one, pad each row to a multiple of four entries.

    Returns the number of columns.
    """
    count, filled = 1, np.uint64(0)
    for row in range(len(source.starts) - 1):
        for position in range(source.starts[row], source.starts[row + 1]):
            column = source.columns[position]
            if not places[column]:
                places[column], order[count], count = count, column, count + 1
            target.values[filled], target.columns[filled] = source.values[position], places[column]
            filled += _ONE
        for padding in range(filled, filled + _THREE):
            target.values[padding], target.columns[padding] = 0.0, 0
        target.starts[row + 1] = filled = (filled + _THREE) // _FOUR * _FOUR
    return count


@inlined(fuse=True)
def _add_row_product(
    storage: SparseStorage, row: int, curvature: Any, vector: Any, sums: Any
) -> Any:
    (values, columns, starts), a = storage, vector[-1]
    b = c = d = np.float32(0)
    at, stop = starts[row], starts[row + 1]
    while at < stop:
        a += values[at] * vector[columns[at]]
        b += values[at + _ONE] * vector[columns[at + _ONE]]
        c += values[at + _TWO] * vector[columns[at + _TWO]]
        d += values[at + _THREE] * vector[columns[at + _THREE]]
        at += _FOUR
    step, at = curvature * ((a + b) + (c + d)), starts[row]
    while at < stop:  # all loads come before any store, so none waits for another
        i, j, k, m = columns[at], columns[at + _ONE], columns[at + _TWO], columns[at + _THREE]
        a, b = sums[i] + step * values[at], sums[j] + step * values[at + _ONE]
        c, d = sums[k] + step * values[at + _TWO], sums[m] + step * values[at + _THREE]
        sums[i], sums[j], sums[k], sums[m], at = a, b, c, d, at + _FOUR
    return step


@compiled(allocates=False)
def _add_product(
    task: int, storage: Any, rows: Any, curvatures: Any, vector: Any, result: Any, spares: Any
) -> None:
    if ran_all_parts(task):
        return add_up(result, spares)
    sums, (first, last) = own_sums(task, result, spares), stretch(task, len(rows), 8)
    total = 0.0
    for index in range(first, last):
        upcoming = rows[min(index + 2, last - 1)]
        if upcoming > rows[index] + 2:  # the processor foresees only consecutive rows
            row_prefetch(storage, upcoming)
        total += _add_row_product(storage, rows[index], curvatures[index], vector, sums)
    sums[-1] += total


class HessianProducts:
    """Its vectors are in float32, for the parameters in `order`.

    The first of those only pads, and the last is the intercept.
    """

    def __init__(self, matrix: Matrix) -> None:
        room, self._pass_time = matrix.entries + 3 * matrix.n_rows + 3, matrix.pass_time
        starts = np.zeros(matrix.n_rows + 1, np.uint64)
        order = np.empty(matrix.n_columns + 2, np.intp)
        self._storage = SparseStorage(np.empty(room, np.float32), np.empty(room, np.uint32), starts)
        places = np.zeros(matrix.n_columns, np.uint32)
        self.order = order[: _fill_compact(matrix.storage, places, order, self._storage) + 1]
        self.order[[0, -1]] = -1

    def weigh(self, curvatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take the Hessian with these. Returns its last row and its diagonal."""
        self._rows = np.flatnonzero(curvatures > _NEGLIGIBLE * curvatures.mean())
        self._curvatures, size = curvatures[self._rows].astype(np.float32), len(self.order)
        self.share = len(self._rows) / len(curvatures)  # of the rows
        self._parts = parts_for(self.share * self._pass_time, size // 2)
        self._spares = spares_for(self._parts, size, np.float32)
        sums, spares = np.zeros(2 * size, np.float32), spares_for(self._parts, 2 * size, np.float32)
        add_moments(
            split_into(self._parts), self._storage, self._rows, self._curvatures, sums, spares
        )
        sums[-2:] = self._curvatures.sum()
        return sums[::2].copy(), sums[1::2].copy()

    def times(self, vector: np.ndarray) -> np.ndarray:
        rows, product = (self._storage, self._rows, self._curvatures), np.zeros_like(vector)
        _add_product(split_into(self._parts), *rows, vector, product, self._spares)
        return product
