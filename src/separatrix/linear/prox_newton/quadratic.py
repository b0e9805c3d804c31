"""Minimise a quadratic plus an L1 term within a box, given the quadratic's matrix.

Coordinate descent finds which weights are zero or at a bound, and a linear solve on the others does
the rest, so correlated columns cost little. A `box` is all the lower bounds and then all the upper
ones, or else empty.
"""

import numpy as np

from separatrix.compute.cholesky import Cholesky, attempts_at_once, factorise, substitute
from separatrix.compute.elementary import dot
from separatrix.compute.jit import compiled, inlined
from separatrix.problems.penalty import proximal_change

_MOST_WORK = 1 << 29  # of a round's sweeps, and of its removals: a fifth of a second each


@inlined
def bounds_of(box: np.ndarray, index: int) -> tuple[float, float]:
    return (box[index], box[len(box) // 2 + index]) if len(box) else (-np.inf, np.inf)


@inlined
def is_resting(box: np.ndarray, index: int, value: float) -> bool:
    """Is it at zero, or on a bound?"""
    lower, upper = bounds_of(box, index)
    return value == 0.0 or value <= lower or value >= upper


@inlined
def wants_to_move(box: np.ndarray, index: int, value: float, slope: float, l1: float) -> bool:
    """Does the slope outweigh the L1 term, in a direction that is open?"""
    lower, upper = bounds_of(box, index)
    rises = value < upper and -slope > (-l1 if value < 0 else l1)
    return rises or (value > lower and slope > (-l1 if value > 0 else l1))


@compiled(reorder=True, allocates=False, from_python=False)
def sweep(
    matrix: np.ndarray,
    l1: np.ndarray,
    box: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    sweeps: int,
    accuracy: float,
) -> bool:
    """True once the sweeps converge quickly, and one has gained under `accuracy` of the first."""
    first = gain = 0.0
    for _ in range(sweeps):
        earlier, gain = gain, 0.0
        for index in range(len(values)):
            change = proximal_change(values[index], slopes[index], matrix[index, index], l1[index])
            (lower, upper), value = bounds_of(box, index), values[index] + change
            if value < lower or value > upper:
                value = lower if value < lower else upper
                change = value - values[index]
            if change != 0.0:
                values[index] = value
                gain += matrix[index, index] * change * change
                for other in range(len(values)):
                    slopes[other] += change * matrix[index, other]
        first = first or gain
        if gain < accuracy * first and gain < 0.7 * earlier:
            return True
    return False


@compiled(reorder=True, allocates=False, from_python=False)
def remove_unknown(
    upper: np.ndarray, scales: np.ndarray, support: np.ndarray, size: int, gone: int
) -> None:
    """Delete a column of a Cholesky factor, and rotate it back into a triangle."""
    for row in range(size):
        for column in range(np.uint64(max(gone, row - 1)), np.uint64(size - 1)):
            upper[row, column] = upper[row, column + np.uint64(1)]
    for row in range(gone, size - 1):
        support[row], scales[row] = support[row + 1], scales[row + 1]
        length = np.sqrt(upper[row, row] ** 2 + upper[row + 1, row] ** 2)
        cosine, sine = upper[row, row] / length, upper[row + 1, row] / length
        for column in range(np.uint64(row), np.uint64(size - 1)):
            above, below = upper[row, column], upper[row + 1, column]
            upper[row, column] = cosine * above + sine * below
            upper[row + 1, column] = cosine * below - sine * above


@compiled(reorder=True, allocates=False, from_python=False)
def descend_on_support(
    upper: np.ndarray,
    scales: np.ndarray,
    support: np.ndarray,
    pulls: np.ndarray,
    l1: np.ndarray,
    box: np.ndarray,
    values: np.ndarray,
    move: np.ndarray,
) -> int:
    """Go toward the minimum with these signs. A value that reaches zero or a bound stops there.

    Returns how many stay.
    """
    size = len(support)
    for _ in range(1 + min(size, _MOST_WORK // (size * size + 1))):
        for place in range(size):
            move[place] = pulls[place] * scales[place]
        substitute(upper, size, move)
        step, gone, end = 1.0, -1, 0.0
        for place in range(size):
            index = support[place]
            move[place] *= scales[place]
            if l1[index] > 0.0 and values[index] * (values[index] + step * move[place]) < 0.0:
                step, gone, end = -values[index] / move[place], place, 0.0
            (lowest, highest), reached = bounds_of(box, index), values[index] + step * move[place]
            if reached < lowest or reached > highest:
                end = lowest if reached < lowest else highest
                step, gone = (
                    max((end - values[index]) / move[place], 0.0) if move[place] else 0.0,
                    place,
                )
        for place in range(size):
            values[support[place]] += step * move[place]
            pulls[place] *= 1.0 - step
        if gone < 0:
            break
        values[support[gone]] = end
        remove_unknown(upper, scales, support, size, gone)
        size -= 1
        for place in range(gone, size):
            pulls[place] = pulls[place + 1]
    return size


@compiled(reorder=True, allocates=False, from_python=False)
def _order_support(
    matrix: np.ndarray,
    l1: np.ndarray,
    box: np.ndarray,
    values: np.ndarray,
    sizes: np.ndarray,
    support: np.ndarray,
) -> int:
    """The largest first, as they are the least likely to leave, and leaving costs less later."""
    count = 0
    for index in range(len(values)):
        lower, upper = bounds_of(box, index)
        if (values[index] != 0.0 or l1[index] == 0.0) and lower < values[index] < upper:
            size, place = values[index] ** 2 * matrix[index, index], count
            while place and sizes[place - 1] < size:
                sizes[place], support[place] = sizes[place - 1], support[place - 1]
                place -= 1
            sizes[place], support[place], count = size, index, count + 1
    return count


@compiled(reorder=True)
def minimise_quadratic(
    matrix: np.ndarray,
    l1: np.ndarray,
    box: np.ndarray,
    origin: np.ndarray,
    gradient: np.ndarray,
    values: np.ndarray,
    enough: float,
    accuracy: float,
    first_round: int,
    last_round: int,
) -> bool:
    """Improve `values`, for some rounds. True once they are optimal, or have gained `enough`."""
    size, gained = len(values), 0.0
    scratch, support = np.empty((5, size)), np.empty(size, np.intp)
    move, slopes, pulls, scales, ridge = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for round in range(first_round, last_round + 2):  # the extra turn only tests the result
        earlier, gained, is_optimal = gained, 0.0, True
        for index in range(size):
            move[index], ridge[index] = values[index] - origin[index], 0.0
        for index in range(size):
            slopes[index] = slope = gradient[index] + (dot(matrix[index], move) if round else 0.0)
            gained += l1[index] * (abs(origin[index]) - abs(values[index]))
            gained -= 0.5 * move[index] * (gradient[index] + slope)
            if is_resting(box, index, values[index]):
                is_optimal &= not wants_to_move(box, index, values[index], slope, l1[index])
        if round > first_round and (is_optimal or gained > enough or earlier > 0.999 * gained):
            return True
        if round > last_round:
            break
        sweeps = 1 if round else 3 + min(size // 25, _MOST_WORK // size**2)
        if sweep(matrix, l1, box, values, slopes, sweeps, accuracy):
            return True
        count = _order_support(matrix, l1, box, values, pulls, support)
        blocks = np.empty((count, count)), np.empty((count, count))
        for place in range(count):
            index = support[place]
            pulls[place] = -slopes[index] - (l1[index] if values[index] > 0 else -l1[index])
            for other in range(place, count):
                blocks[0][place, other] = matrix[index, support[other]]
        attempts = attempts_at_once(count)
        damping = 1e-15 if attempts > 1 else 1e-11
        if factorise(blocks[0], ridge, damping, attempts, Cholesky(blocks[1], scales)):
            descend_on_support(blocks[1], scales, support[:count], pulls, l1, box, values, move)
    return False
