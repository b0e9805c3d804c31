"""How `sweeps` shares its rows between two threads: their halves, and the batches' length."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.memory import LINE
from separatrix.compute.row_access import DenseHalves, SparseStorage
from separatrix.compute.threads.spinning import WHOLE, ran_all_parts, split_into, stretch
from separatrix.data.likeness import mean_squared_cosine
from separatrix.data.matrix import Matrix, read_only
from separatrix.data.sampling import spaced_rows
from separatrix.linear.dual_cd.lockstep import BEST_WORK, LEAST_WORK, LONGEST_BATCH, Exchange

_SHORTEST = 16  # rows, if their overlap allows


class Batches(NamedTuple):
    size: int
    common: np.ndarray  # each row's length along the mean row, or zero if that is not needed
    exchange: Exchange


@compiled(allocates=False)
def _fill_halves(task: int, storage: SparseStorage, middle: int, starts: np.ndarray) -> None:
    if ran_all_parts(task):
        return
    first, last = stretch(task, len(storage.starts) - 1, 8)
    for row in range(first, last):
        starts[2 * row], place = storage.starts[row], np.int64(storage.starts[row])
        for position in range(storage.starts[row], storage.starts[row + 1]):
            place += storage.columns[position] < np.uint32(middle)  # quicker than a search
        starts[2 * row + 1] = place


def _halves(matrix: Matrix, balanced: bool) -> SparseStorage | DenseHalves:
    """Twice as many rows: the early columns of row i are row 2i, and the rest are row 2i + 1."""
    if not isinstance(matrix.storage, SparseStorage):
        return DenseHalves(
            matrix.storage.values, matrix.centre, matrix.n_columns // (2 * LINE) * LINE
        )
    values, columns, starts = matrix.storage
    middle = 0
    if balanced:
        some = columns[starts[0] : starts[-1]][spaced_rows(matrix.entries, 1000)]
        middle = int(np.sort(some)[len(some) // 2]) // LINE * LINE
    half_starts = np.empty(2 * matrix.n_rows + 1, np.uint64)
    _fill_halves(split_into(matrix.parts), matrix.storage, middle, half_starts)
    half_starts[-1] = starts[-1]
    return SparseStorage(values, columns, read_only(half_starts))


def _batch_size(matrix: Matrix, norms: np.ndarray, common: np.ndarray, n_scores: int) -> int:
    """Fills `common`, if that allows longer batches."""
    per_entry = 1.0 if isinstance(matrix.storage, SparseStorage) else 0.3
    work = per_entry * matrix.entries / matrix.n_rows * n_scores + 1
    wanted = min(max(BEST_WORK / work, _SHORTEST), LONGEST_BATCH)
    if wanted * work < 2 * LEAST_WORK or matrix.n_rows < 16 * wanted:
        return 1

    def allowed() -> float:
        """A batch overshoots by at most its size × the rows' typical cosine."""
        return 0.8 / sqrt(
            mean_squared_cosine(matrix.storage, norms, matrix.n_columns, common) + 1e-9
        )

    size = allowed()
    if size < 0.3 * wanted and n_scores == 1:
        some, scratch = matrix.take(spaced_rows(matrix.n_rows, 400)), np.zeros(matrix.n_columns + 1)
        some.add_combination(np.ones(some.n_rows), scratch)
        scratch[-1] = 0.0
        common[:] = matrix.scores(scratch) / (np.linalg.norm(scratch) + 1e-300)
        size = allowed()
    return int(min(size, wanted)) if size * work >= LEAST_WORK and size >= 2 else 1


def plan_batches(
    matrix: Matrix, norms: np.ndarray, n_scores: int, may_batch: bool
) -> tuple[Any, Batches]:
    """The rows in halves, unless they have two classes and come one at a time."""
    common = np.zeros(matrix.n_rows)
    size = _batch_size(matrix, norms, common, n_scores) if may_batch else 1
    if size == 1 and n_scores == 1:
        return matrix.storage, Batches(1, common, Exchange.of(WHOLE, 1))
    exchange = Exchange.of(split_into(2, helped=size > 1), n_scores)
    return _halves(matrix, balanced=size > 1), Batches(size, common, exchange)
