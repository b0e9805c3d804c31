"""Where the kernel SVM's dual stands, and which rows to work on next.

A row's residual is y - Kβ. At the optimum one number, the intercept, is at least the residual of
every coefficient that can rise, and at most that of every one that can fall.

A state array has a column for each row of the data, and is padded to whole lanes with zeros:
coefficients that can neither rise nor fall.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import borrowing, brief
from separatrix.compute.registers import (
    fma,
    if_less,
    lane_count,
    largest,
    load,
    maximum,
    minimum,
    padded,
    spread,
    store,
    total,
)

COEF, RESIDUAL, LOWER, UPPER, SIGN, SIZE = range(6)

_BINS = 512


@brief
def initial_state(signs: np.ndarray, costs: np.ndarray, sizes: np.ndarray) -> tuple[Any, float]:
    """The state at β = 0, and the objective of the best model that has only an intercept."""
    state, positive_cost, negative_cost = np.zeros((6, padded(len(signs)))), 0.0, 0.0
    for k, sign in enumerate(signs):
        state[RESIDUAL, k], state[SIGN, k], state[SIZE, k] = sign, sign, sizes[k]
        state[UPPER if sign > 0 else LOWER, k] = sign * costs[k]
        positive_cost, negative_cost = (
            positive_cost + state[UPPER, k],
            negative_cost - state[LOWER, k],
        )
    return state, 2 * min(positive_cost, negative_cost)


class Survey(NamedTuple):
    violation: float  # of the worst pair
    intercept: float
    gap: float  # the duality gap, if the residuals are right
    n_free: float  # coefficients strictly between their bounds
    free_mass: float  # the sum of their sizes
    free_cost: float  # and of their caps
    reach: float  # a row that is held at a bound by more than this counts as settled
    n_unsettled: float


@borrowing
def _columns(state: np.ndarray, k: int) -> Any:
    """The coefficients, residuals, room to fall, room to rise, and signs from position k on."""
    length, coef = state.shape[1], load(state, k)
    down, up = coef - load(state, LOWER * length + k), load(state, UPPER * length + k) - coef
    return coef, load(state, RESIDUAL * length + k), down, up, load(state, SIGN * length + k)


@brief
def survey(state: np.ndarray, overshoot: float, caution: float) -> Any:
    """The fields of a `Survey`. Margins are aimed at 1 + `overshoot`, except in the gap."""
    highest, lowest = spread(state, -np.inf), spread(state, np.inf)
    counts = sums = masses = caps = spread(state, 0.0)
    for k in range(0, state.shape[1], lane_count(state)):
        coef, residuals, down, up, signs = _columns(state, k)
        aimed, room = fma(signs, overshoot, residuals), minimum(down, up)
        highest = maximum(highest, if_less(0.0, up, aimed, -np.inf))
        lowest = minimum(lowest, if_less(0.0, down, aimed, np.inf))
        is_free = if_less(0.0, room, 1.0, 0.0)
        counts, sums = counts + is_free, fma(is_free, aimed, sums)
        masses, caps = fma(is_free, coef * signs, masses), caps + if_less(0.0, room, down + up, 0.0)
    top, bottom, n_free = largest(highest), -largest(0.0 - lowest), total(counts)
    intercept = total(sums) / n_free if n_free else (top + bottom) / 2
    # Late in a fit, scores still drift by many times the violation.
    reach = max(caution * (top - bottom), min(0.02, 30 * (top - bottom))) + overshoot
    gaps = counts = spread(state, 0.0)
    for k in range(0, state.shape[1], lane_count(state)):
        _, residuals, down, up, _ = _columns(state, k)
        excess = residuals - intercept
        gaps = (
            gaps + if_less(0.0, excess, up * excess, 0.0) - if_less(excess, 0.0, down * excess, 0.0)
        )
        counts = counts + _is_unsettled(excess, down, up, reach)
    free = n_free, total(masses), total(caps)
    return (top - bottom, intercept, total(gaps), *free, reach, total(counts))


@borrowing
def _is_unsettled(excess: Any, down: Any, up: Any, reach: float) -> Any:
    """0 for a row that is held at a bound by more than `reach`, else 1."""
    pull = maximum(if_less(0.0, up, excess, -np.inf), if_less(0.0, down, 0.0 - excess, -np.inf))
    return if_less(pull, -reach, 0.0, 1.0)


@brief
def narrow(state: np.ndarray, members: np.ndarray, intercept: float, reach: float) -> Any:
    """The state of the unsettled rows, their old positions, and the members' new positions."""
    length = state.shape[1]
    is_kept, kept, renumbered = (
        np.empty(length),
        np.empty(length, np.intp),
        np.empty(length, np.intp),
    )
    for k in range(0, length, lane_count(state)):
        _, residuals, down, up, _ = _columns(state, k)
        store(is_kept, k, _is_unsettled(residuals - intercept, down, up, reach))
    count = 0
    for k in range(length):
        kept[count], renumbered[k] = k, count
        count += int(is_kept[k])
    narrowed = np.zeros((len(state), padded(count)))
    for field in range(len(state)):
        for k in range(count):
            narrowed[field, k] = state[field, np.uintp(kept[k])]
    staying, n_staying = np.empty(len(members), np.intp), 0
    for member in members:
        staying[n_staying] = renumbered[member]
        n_staying += int(is_kept[member])
    return narrowed, kept[:count], staying[:n_staying]


@brief
def _take_largest(keys: np.ndarray, wanted: int, chosen: np.ndarray, count: int) -> int:
    """Append the positions of the largest finite keys, to within a bin of their histogram."""
    width = lane_count(keys)
    highest, lowest = spread(keys, -np.inf), spread(keys, np.inf)
    for k in range(0, len(keys), width):
        lanes = load(keys, k)
        highest = maximum(highest, lanes)
        lowest = minimum(lowest, if_less(-np.inf, lanes, lanes, np.inf))
    top, bottom = largest(highest), -largest(0.0 - lowest)
    if top == -np.inf:
        return count
    tally, places = np.zeros((4, _BINS + 1), np.int32), np.empty(len(keys), np.uint16)
    scale = (_BINS - 1) ** 2 / (top - bottom) if top - bottom > 1e-200 else 1.0
    for k in range(len(keys)):  # the root makes the bins finest at the top, where the choice is
        places[k] = np.int32(min(np.sqrt(np.float32((top - keys[k]) * scale)), np.float32(_BINS)))
    for k in range(len(keys)):
        tally[k & 3, places[k]] += 1  # four tallies, so that equal places do not wait in line
    last = before = ties = 0
    for last in range(_BINS):
        before += ties
        ties = tally[0, last] + tally[1, last] + tally[2, last] + tally[3, last]
        if before + ties >= wanted:
            break
    credit = ties // 2  # ties are taken evenly through the rows, which may be sorted
    for k in range(len(keys)):
        if places[k] == last:
            credit += wanted - before
            if credit < ties:
                continue
            credit -= ties
        elif places[k] > last:
            continue
        chosen[count] = k
        count += 1
    return count


@brief
def choose(state: np.ndarray, overshoot: float, previous: Any, most_kept: int, size: int) -> Any:
    """Up to `size` positions: free rows of the `previous` set, then each side's worst violators.

    The newest come last, and are the first to be kept the next time.
    """
    chosen, keys = np.empty(size, np.intp), np.empty(state.shape[1])
    first, count = len(previous), 0
    while first > 0 and count < most_kept:
        first -= 1
        if (
            state[LOWER, previous[first]]
            < state[COEF, previous[first]]
            < state[UPPER, previous[first]]
        ):
            count += 1
            chosen[size - count] = previous[first]
    for k in range(count):
        chosen[k] = chosen[size - count + k]
    for side in range(2):
        for k in range(0, len(keys), lane_count(state)):
            _, residuals, down, up, signs = _columns(state, k)
            aimed = fma(signs, overshoot, residuals) * (1.0 - 2 * side)
            store(keys, k, if_less(0.0, down if side else up, aimed, -np.inf))
        for k in range(count):
            keys[chosen[k]] = -np.inf
        count = _take_largest(keys, (size - count) // (2 - side), chosen, count)
    return chosen[:count]


@brief
def extract(state: np.ndarray, members: np.ndarray, overshoot: float, intercept: float) -> Any:
    """The members' residuals, aimed and measured from the intercept, coefficients and bounds."""
    part = np.empty((4, len(members)))
    for k, member in enumerate(members):
        for field in range(4):
            part[field, k] = state[field, member]
        part[RESIDUAL, k] += overshoot * state[SIGN, member] - intercept
    return part[RESIDUAL], part[COEF], part[LOWER], part[UPPER]


@brief
def commit(state: Any, members: Any, coef: Any, whole: np.ndarray, in_play: np.ndarray) -> Any:
    """Store the members' new coefficients, in the `whole` problem's state too.

    Returns who changed, by how much, and the change in Σ (β × size)².
    """
    changed, moves = np.empty(len(members), np.intp), np.empty(len(members))
    count, growth = 0, 0.0
    for k, member in enumerate(members):
        changed[count], moves[count] = member, coef[k] - state[COEF, member]
        growth += moves[count] * (coef[k] + state[COEF, member]) * state[SIZE, member] ** 2
        count += moves[count] != 0
        state[COEF, member] = whole[COEF, in_play[member]] = coef[k]
    return changed[:count], moves[:count], growth


@brief
def absorb(state: Any, changed: Any, moves: Any, effect: Any, intercept: float) -> float:
    """Subtract `effect`, which is K @ moves, from the residuals. Returns the dual's gain."""
    gain = 0.0
    for k, member in enumerate(changed):
        gain += moves[k] * (state[RESIDUAL, member] - intercept - effect[member] / 2)
    for k in range(len(effect)):
        state[RESIDUAL, k] -= effect[k]
    return gain
