"""The two-class passes, each one shared loop that does all its work while a tile is in cache."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.crew import lead, ran_all_parts, stretch
from separatrix.compute.elementary import dot
from separatrix.compute.jit import borrowing, shared, vectorised
from separatrix.compute.row_access import LONGEST_TILE, tile_add, tile_height, tile_scores
from separatrix.compute.scratch import add_up, on_stack, own_sums, spares_for
from separatrix.problems.by_loss import two_class_dual, two_class_terms
from separatrix.problems.loss import rescale_slopes
from separatrix.rows.matrix import Matrix, filled

_NOWHERE = np.empty(0)

# Both loops add to one flat array: three numbers, the two-by-two flows, and a combination.
_VALUE, _SQUARES, _DOT, _FLOWS, _UP, _DOWN, _COMBINATION = 0, 1, 2, 3, 4, 5, 7


class PassSums(NamedTuple):
    value: float
    combination: np.ndarray  # Σ slope × row
    flows: np.ndarray  # see `problem.add_flows`
    slopes_squared: float
    slopes_dot_scores: float  # if the pass made the scores


@vectorised
def slope_sums(slopes: np.ndarray) -> tuple[float, float, float]:
    """The sums of the slopes above zero, of minus those below, and of their squares."""
    up = down = squares = 0.0
    for row in range(len(slopes)):
        up += slopes[row] if slopes[row] > 0.0 else 0.0
        down -= slopes[row] if slopes[row] < 0.0 else 0.0
        squares += slopes[row] * slopes[row]
    return up, down, squares


@borrowing
def _add_slopes(storage: Any, first: int, slopes: np.ndarray, sums: np.ndarray) -> None:
    tile_add(storage, first, slopes, sums[_COMBINATION:])
    up, down, squares = slope_sums(slopes)
    sums[_SQUARES] += squares
    sums[_UP] += up
    sums[_DOWN] += down
    sums[-1] = sums[_UP] - sums[_DOWN]  # the implied 1's entry of the combination


@shared
def _evaluate_tiles(
    ticket: int,
    storage: Any,
    shape: Any,
    parameters: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    kept_scores: np.ndarray,
    result: np.ndarray,
    spares: np.ndarray,
) -> None:
    if ran_all_parts(ticket):
        return add_up(result, spares)
    sums, (start, stop) = own_sums(ticket, result, spares), stretch(ticket, len(labels), 8)
    tile = tile_height(storage)
    tile_of_scores, tile_of_slopes = on_stack(costs, LONGEST_TILE), on_stack(costs, LONGEST_TILE)
    for first in range(start, stop, tile):
        last = min(first + tile, stop)
        scores = kept_scores[first:last] if len(kept_scores) else tile_of_scores[: last - first]
        slopes = tile_of_slopes[: last - first]
        tile_scores(storage, first, parameters, scores)
        value = two_class_terms(shape, scores, labels[first:last], costs[first:last], slopes)
        sums[_VALUE] += value
        sums[_DOT] += dot(slopes, scores)
        _add_slopes(storage, first, slopes, sums)


@shared
def _weigh_tiles(
    ticket: int,
    storage: Any,
    shape: Any,
    slopes: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    balance: tuple[float, float],
    result: np.ndarray,
    spares: np.ndarray,
) -> None:
    if ran_all_parts(ticket):
        return add_up(result, spares)
    sums, (start, stop) = own_sums(ticket, result, spares), stretch(ticket, len(labels), 8)
    tile = tile_height(storage)
    for first in range(start, stop, tile):
        last = min(first + tile, stop)
        own, own_labels, own_costs = slopes[first:last], labels[first:last], costs[first:last]
        rescale_slopes(own, own_labels, own_costs, shape.cap, balance)
        sums[_VALUE] += two_class_dual(shape, own, own_labels, own_costs)
        _add_slopes(storage, first, own, sums)


def _run(loop: Any, matrix: Matrix, *arguments: Any) -> PassSums:
    sums = filled(_COMBINATION + matrix.n_columns + 1, 0.0)
    loop(lead(matrix.parts), matrix.storage, *arguments, sums, spares_for(matrix.parts, len(sums)))
    flows, numbers = sums[_FLOWS:_COMBINATION].reshape(2, 2), sums[:_FLOWS].tolist()
    return PassSums(numbers[_VALUE], sums[_COMBINATION:], flows, numbers[_SQUARES], numbers[_DOT])


def evaluate_two_classes(
    block: Any, shape: Any, parameters: np.ndarray, scores: np.ndarray | None
) -> PassSums:
    """The loss, its gradient and the flows. Writes the block's `scores`, if they are wanted."""
    matrix, labels, costs, _ = block
    kept = _NOWHERE if scores is None else scores
    return _run(_evaluate_tiles, matrix, shape, parameters, labels, costs, kept)


def weigh_two_classes(block: Any, shape: Any, slopes: np.ndarray, balance: Any) -> PassSums:
    """Multiply each class's slopes by its `balance`, and make them feasible. Their dual value."""
    matrix, labels, costs, _ = block
    return _run(_weigh_tiles, matrix, shape, slopes, labels, costs, tuple(balance))
