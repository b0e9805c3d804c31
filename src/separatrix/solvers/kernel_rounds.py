"""Where the kernel SVM's dual stands, and which rows to work on next.

A row's residual is y - Kβ. At the optimum one number, the intercept, is at least the residual of
every coefficient that can rise, and at most that of every one that can fall.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined, vectorised

# The rows of a state array, which has a column for each row of the data.
COEF, RESIDUAL, LOWER, UPPER, SIGN = range(5)


class Survey(NamedTuple):
    violation: float  # of the worst pair
    intercept: float
    gap: float  # the duality gap, if the residuals are right
    n_free: int  # coefficients strictly between their bounds
    free_mass: float  # the sum of their sizes
    free_cost: float  # and of their caps


@vectorised
def survey(state: np.ndarray, overshoot: float) -> Any:
    """The violation is of margins aimed at 1 + `overshoot`; the gap is of the real problem."""
    coef, residuals, lower, upper = state[COEF], state[RESIDUAL], state[LOWER], state[UPPER]
    highest, lowest = -np.inf, np.inf
    for k in range(len(coef)):
        aimed = residuals[k] + overshoot * state[SIGN, k]
        highest = max(highest, aimed if coef[k] < upper[k] else -np.inf)
        lowest = min(lowest, aimed if coef[k] > lower[k] else np.inf)
    n_free, free_sum, free_mass, free_cost = 0, 0.0, 0.0, 0.0
    for k in range(len(coef)):
        is_free = (lower[k] < coef[k]) & (coef[k] < upper[k])
        n_free += is_free
        free_sum += residuals[k] + overshoot * state[SIGN, k] if is_free else 0.0
        free_mass += abs(coef[k]) if is_free else 0.0
        free_cost += upper[k] - lower[k] if is_free else 0.0
    if np.isinf(highest) or np.isinf(lowest):  # nothing can move
        highest = lowest = lowest if np.isinf(highest) else highest
    intercept = free_sum / n_free if n_free else (highest + lowest) / 2
    gap = 0.0
    for k in range(len(coef)):
        excess = residuals[k] - intercept
        room = (upper[k] if excess > 0 else lower[k]) - coef[k]
        gap += room * excess if excess != 0 else 0.0
    return Survey(highest - lowest, intercept, gap, n_free, free_mass, free_cost)


@compiled
def unsettled(state: np.ndarray, intercept: float, reach: float) -> np.ndarray:
    """The positions of all rows but those held at a bound by more than `reach`."""
    positions, count = np.empty(state.shape[1], np.intp), 0
    for k in range(state.shape[1]):
        excess = state[RESIDUAL, k] - intercept
        positions[count] = k
        may_rise = (state[COEF, k] < state[UPPER, k]) & (excess >= -reach)
        count += may_rise | ((state[COEF, k] > state[LOWER, k]) & (excess <= reach))
    return positions[:count]


@inlined
def _take_largest(keys: np.ndarray, wanted: int, is_chosen: Any, chosen: Any, count: int) -> int:
    """Choose the positions of the largest finite keys, to within a bin of their histogram."""
    bins = 1024
    top, bottom = -np.inf, np.inf
    for key in keys:
        top, bottom = max(top, key), min(bottom, key if key > -np.inf else np.inf)
    if top == -np.inf:
        return count
    tally, places = np.zeros(bins + 1, np.intp), np.empty(len(keys), np.uint16)
    scale = 1 / (top - bottom) if top - bottom > 1e-300 else 0.0
    for k in range(len(keys)):
        # The root makes the bins finest at the top, where the choice is made.
        place = np.sqrt((top - keys[k]) * scale) * (bins - 1)
        places[k] = place if place < bins else bins
    for place in places:
        tally[place] += 1
    last, before = 0, 0
    while last < bins - 1 and before + tally[last] < wanted:
        before += tally[last]
        last += 1
    # Ties are taken evenly through the rows, which may be sorted.
    share, credit = (wanted - before) / max(tally[last], 1), 0.5
    for k in range(len(keys)):
        if places[k] <= last:
            if places[k] == last:
                credit += share
                if credit < 1:
                    continue
                credit -= 1
            chosen[count], is_chosen[k] = k, True
            count += 1
    return count


@compiled
def choose(state: np.ndarray, overshoot: float, previous: Any, most_kept: int, size: int) -> Any:
    """About `size` positions: free rows of the `previous` set, then each side's worst violators.

    The newest come last, and are the first to be kept the next time.
    """
    n_rows = state.shape[1]
    coef, lower, upper = state[COEF], state[LOWER], state[UPPER]
    chosen, is_chosen = np.empty(size + 2, np.intp), np.zeros(n_rows, np.bool_)
    first, count = len(previous), 0
    while first > 0 and count < most_kept:
        first -= 1
        count += lower[previous[first]] < coef[previous[first]] < upper[previous[first]]
    count = 0
    for k in previous[first:]:
        if lower[k] < coef[k] < upper[k]:
            chosen[count], is_chosen[k] = k, True
            count += 1
    keys = np.empty(n_rows)
    for side in (1.0, -1.0):
        bounds = upper if side > 0 else lower
        for k in range(n_rows):
            aimed = side * (state[RESIDUAL, k] + overshoot * state[SIGN, k])
            keys[k] = aimed if (coef[k] != bounds[k]) & ~is_chosen[k] else -np.inf
        wanted = (size - count) // 2 if side > 0 else size - count
        count = _take_largest(keys, wanted, is_chosen, chosen, count)
    return chosen[: min(count, size)]


@compiled
def extract(state: np.ndarray, members: np.ndarray, overshoot: float, intercept: float) -> Any:
    """The members' state, with residuals that are aimed, and measured from the intercept."""
    part = np.empty((len(state), len(members)))
    for k, member in enumerate(members):
        for field in range(len(state)):
            part[field, k] = state[field, member]
        part[RESIDUAL, k] += overshoot * part[SIGN, k] - intercept
    return part


@compiled
def commit(state: np.ndarray, members: np.ndarray, coef: np.ndarray) -> Any:
    """Store the members' new coefficients. Returns who changed, and by how much."""
    changed, moves, count = np.empty(len(members), np.intp), np.empty(len(members)), 0
    for k, member in enumerate(members):
        changed[count], moves[count] = member, coef[k] - state[COEF, member]
        count += moves[count] != 0
        state[COEF, member] = coef[k]
    return changed[:count], moves[:count]


@compiled
def absorb(state: Any, changed: Any, moves: Any, effect: Any, intercept: float) -> float:
    """Subtract `effect`, which is K @ moves, from the residuals. Returns the dual's gain."""
    gain = 0.0
    for k, member in enumerate(changed):
        gain += moves[k] * (state[RESIDUAL, member] - intercept - effect[member] / 2)
    for k in range(len(effect)):
        state[RESIDUAL, k] -= effect[k]
    return gain
