"""The two-class passes, each one shared loop that does all its work while a tile is in cache."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.elementary import dot
from separatrix.compute.jit import compiled, inlined
from separatrix.compute.memory import add_up, on_stack, own_sums, spares_for
from separatrix.compute.row_access import LONGEST_TILE, tile_add, tile_height, tile_scores
from separatrix.compute.threads.spinning import ran_all_parts, split_into, stretch
from separatrix.data.matrix import Matrix, filled
from separatrix.problems.losses import rescale_slopes
from separatrix.problems.losses.compiled import two_class_dual, two_class_terms

_NOWHERE = np.empty(0)

# Both loops add to one flat array: three numbers, the two-by-two class sums, and a combination.
_VALUE, _SQUARES, _DOT, _CLASS_SUMS, _UP, _DOWN, _COMBINATION = 0, 1, 2, 3, 4, 5, 7


class PassSums(NamedTuple):
    value: float
    combination: np.ndarray  # Σ slope × row
    class_sums: np.ndarray  # see `problem.add_class_sums`
    slopes_squared: float
    slopes_dot_scores: float  # if the pass made the scores


@compiled(reorder=True)
def slope_sums(slopes: np.ndarray) -> tuple[float, float, float]:
    """The sums of the slopes above zero, of minus those below, and of their squares."""
    up = down = squares = 0.0
    for row in range(len(slopes)):
        up += slopes[row] if slopes[row] > 0.0 else 0.0
        down -= slopes[row] if slopes[row] < 0.0 else 0.0
        squares += slopes[row] * slopes[row]
    return up, down, squares


@inlined
def _add_slopes(storage: Any, first: int, slopes: np.ndarray, sums: np.ndarray) -> None:
    tile_add(storage, first, slopes, sums[_COMBINATION:])
    up, down, squares = slope_sums(slopes)
    sums[_SQUARES] += squares
    sums[_UP] += up
    sums[_DOWN] += down
    sums[-1] = sums[_UP] - sums[_DOWN]  # the implied 1's entry of the combination


@compiled(allocates=False)
def _evaluate_tiles(
    task: int,
    storage: Any,
    traits: Any,
    parameters: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    kept_scores: np.ndarray,
    result: np.ndarray,
    spares: np.ndarray,
) -> None:
    if ran_all_parts(task):
        return add_up(result, spares)
    sums, (start, stop) = own_sums(task, result, spares), stretch(task, len(targets), 8)
    tile = tile_height(storage)
    tile_of_scores, tile_of_slopes = on_stack(costs, LONGEST_TILE), on_stack(costs, LONGEST_TILE)
    for first in range(start, stop, tile):
        last = min(first + tile, stop)
        scores = kept_scores[first:last] if len(kept_scores) else tile_of_scores[: last - first]
        slopes = tile_of_slopes[: last - first]
        tile_scores(storage, first, parameters, scores)
        value = two_class_terms(traits, scores, targets[first:last], costs[first:last], slopes)
        sums[_VALUE] += value
        sums[_DOT] += dot(slopes, scores)
        _add_slopes(storage, first, slopes, sums)


@compiled(allocates=False)
def _weigh_tiles(
    task: int,
    storage: Any,
    traits: Any,
    slopes: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    balance: tuple[float, float],
    result: np.ndarray,
    spares: np.ndarray,
) -> None:
    if ran_all_parts(task):
        return add_up(result, spares)
    sums, (start, stop) = own_sums(task, result, spares), stretch(task, len(targets), 8)
    tile = tile_height(storage)
    for first in range(start, stop, tile):
        last = min(first + tile, stop)
        own, own_labels, own_costs = slopes[first:last], targets[first:last], costs[first:last]
        rescale_slopes(own, own_labels, own_costs, traits.cap, balance)
        sums[_VALUE] += two_class_dual(traits, own, own_labels, own_costs)
        _add_slopes(storage, first, own, sums)


def _run(loop: Any, matrix: Matrix, *arguments: Any) -> PassSums:
    sums = filled(_COMBINATION + matrix.n_columns + 1, 0.0)
    loop(
        split_into(matrix.parts),
        matrix.storage,
        *arguments,
        sums,
        spares_for(matrix.parts, len(sums)),
    )
    class_sums, numbers = sums[_CLASS_SUMS:_COMBINATION].reshape(2, 2), sums[:_CLASS_SUMS].tolist()
    return PassSums(
        numbers[_VALUE], sums[_COMBINATION:], class_sums, numbers[_SQUARES], numbers[_DOT]
    )


def evaluate_two_classes(
    block: Any, traits: Any, parameters: np.ndarray, scores: np.ndarray | None
) -> PassSums:
    """The loss, its gradient and the class sums. Writes the block's `scores`, if given."""
    matrix, targets, costs, _ = block
    kept = _NOWHERE if scores is None else scores
    return _run(_evaluate_tiles, matrix, traits, parameters, targets, costs, kept)


def weigh_two_classes(block: Any, traits: Any, slopes: np.ndarray, balance: Any) -> PassSums:
    """Multiply each class's slopes by its `balance`, and make them feasible. Their dual value."""
    matrix, targets, costs, _ = block
    return _run(_weigh_tiles, matrix, traits, slopes, targets, costs, tuple(balance))
