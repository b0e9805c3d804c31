"""Coordinate descent on two threads, over long vectors: rows in the dual, or columns with L1.

Each vector is cut in two, and each thread keeps to its own half of the sum that the vectors add up
to, so none of that ever changes cores. Together they take a batch's products with the sum. Then
the lead finds the batch's steps, and together they apply them. A step can't see the others of its
batch, so batches must be short. There are always two halves, so the threads never change a result.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.memory import LINE
from separatrix.compute.row_access import (
    row_add,
    row_adds,
    row_dot_ahead,
    row_dots,
    row_prefetch,
    row_prefetch_span,
)
from separatrix.compute.threads.spinning import part_of, parts_of, ran_all_parts

LONGEST_BATCH = 64

# In sparse entries × scores. With less the threads mostly wait, and more outgrows their caches.
LEAST_WORK, BEST_WORK = 1500, 5000


class Exchange(NamedTuple):
    task: int
    moves: np.ndarray  # for each vector of a batch, what to multiply it by and add to the sum
    dots: np.ndarray  # each half's share of a batch's products

    @staticmethod
    def of(task: int, n_scores: int) -> "Exchange":
        room = np.zeros((3, LONGEST_BATCH * n_scores + 2 * LINE))
        return Exchange(task, room[0], room[1:])


@compiled(allocates=False)
def next_batch(
    task: int,
    halves: Any,
    total: np.ndarray,
    order: np.ndarray,
    bounds: tuple[int, int, int],
    moves: np.ndarray,
    dots: np.ndarray,
) -> None:
    """Apply the moves of one batch, and take the next one's products.

    Vector i's halves are rows 2i and 2i + 1. Sparse ones with many classes have a column of
    `total` for each, and its last row is added to each product. Dense ones use total[side, class].
    """
    if ran_all_parts(task):
        return
    earlier, first, stop = bounds
    for side in range(part_of(task), 2, parts_of(task)):
        for place in range(earlier, first):
            half, at = 2 * order[place] + side, place - earlier
            if total.ndim == 3:
                for k in range(total.shape[1]):
                    if moves[at * total.shape[1] + k] != 0.0:
                        row_add(halves, half, moves[at * total.shape[1] + k], total[side, k])
            elif total.ndim == 2:
                row_adds(halves, half, moves, at * total.shape[1], total)
            elif moves[at] != 0.0:
                row_add(halves, half, moves[at], total)
        for place in range(first, stop):
            half, at = 2 * order[place] + side, place - first
            row_prefetch_span(halves, 2 * order[min(place + 8, len(order) - 1)] + side)
            later = 2 * order[min(place + 3, len(order) - 1)] + side
            if total.ndim == 3:
                for k in range(total.shape[1]):
                    product = row_dot_ahead(halves, half, total[side, k], later)
                    dots[side, at * total.shape[1] + k] = product
            elif total.ndim == 2:
                row_prefetch(halves, later)
                row_dots(halves, half, total, dots[side], at * total.shape[1])
            else:
                dots[side, at] = row_dot_ahead(halves, half, total, later)
