"""Where a descent stands: its KKT violation, which rows to shrink, and which to work on next.

A state array has a column for each active row, and is padded to whole lanes with zeros:
coefficients that can neither rise nor fall. Residuals are measured from the group's intercept.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import (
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

# A row's side is 1 if its loss is on positive residuals, and else -1.
COEF, RESIDUAL, LOWER, UPPER, SIDE, SIZE, GROUP, DAMPING = range(8)

_BINS = 512
_LATE_DRIFT, _MOST_LATE_DRIFT = 30, 0.02  # late in a fit, scores still drift by many violations


class KKT(NamedTuple):
    violation: float  # of the worst pair
    gap: float  # the duality gap, if the residuals are right
    n_free: float  # coefficients strictly between their bounds
    free_mass: float  # the sum of their sizes
    free_range: float  # and of the distances between their bounds
    settled: float  # a row that is held at a bound by more than this may be shrunk
    n_unsettled: float


@compiled(keep_gil=True)
def initial_state(dual: Any, sizes: np.ndarray, outsized: float) -> np.ndarray:
    """At β = 0. An `outsized` row's residual is damped, or its noise would drown all others'."""
    state = np.zeros((8, padded(len(sizes))))
    for k in range(len(sizes)):
        state[RESIDUAL, k], state[GROUP, k] = dual.linear[k], dual.groups[k]
        state[SIZE, k], state[DAMPING, k] = (
            sizes[k],
            outsized / sizes[k] if sizes[k] > outsized else 1.0,
        )
        state[LOWER, k], state[UPPER, k] = dual.lower[k], dual.upper[k]
        state[SIDE, k] = 1.0 if dual.upper[k] > -dual.lower[k] else -1.0
    return state


@inlined
def _field(state: np.ndarray, field: int, k: int) -> Any:
    return load(state, field * state.shape[1] + k)


@inlined
def _rooms(state: np.ndarray, k: int) -> Any:
    """How far the coefficients from position k on can fall, and rise."""
    coef = _field(state, COEF, k)
    return coef - _field(state, LOWER, k), _field(state, UPPER, k) - coef


@inlined
def _if_in(state: np.ndarray, k: int, group: int, values: Any) -> Any:
    """`values` for the rows of this group, and zero for the others."""
    distance = _field(state, GROUP, k) - group
    return if_less(distance * distance, 0.5, values, 0.0)


@inlined
def _aimed(state: np.ndarray, k: int, overshoot: float) -> Any:
    aimed = fma(_field(state, SIDE, k), overshoot, _field(state, RESIDUAL, k))
    return aimed * _field(state, DAMPING, k)


@compiled(keep_gil=True)
def measure(state: np.ndarray, n_groups: int, overshoot: float, caution: float, unit: float) -> KKT:
    """Also moves the intercepts. Margins are aimed `overshoot` further, except in the gap."""
    length, width = state.shape[1], lane_count(state)
    violation, n_free = -np.inf, 0.0
    masses = ranges = gaps = unsettled = spread(state, 0.0)
    for group in range(n_groups):
        highest, lowest = spread(state, -np.inf), spread(state, np.inf)
        counts = sums = spread(state, 0.0)
        for k in range(0, length, width):
            (down, up), aimed = _rooms(state, k), _aimed(state, k, overshoot)
            down, up = _if_in(state, k, group, down), _if_in(state, k, group, up)
            highest = maximum(highest, if_less(0.0, up, aimed, -np.inf))
            lowest = minimum(lowest, if_less(0.0, down, aimed, np.inf))
            is_free = if_less(0.0, minimum(down, up), 1.0, 0.0)
            counts, sums = counts + is_free, fma(is_free, aimed, sums)
            masses = fma(is_free, _field(state, COEF, k) * _field(state, SIDE, k), masses)
            ranges = ranges + if_less(0.0, is_free, down + up, 0.0)
        top, bottom, count = largest(highest), -largest(0.0 - lowest), total(counts)
        intercept = total(sums) / count if count else (top + bottom) / 2
        if not abs(intercept) < np.inf:  # no coefficient can rise, or none can fall
            intercept = top if top > -np.inf else bottom if bottom < np.inf else 0.0
        violation, n_free = max(violation, top - bottom), n_free + count
        for k in range(0, length, width):
            shift = _if_in(state, k, group, spread(state, intercept))
            store(state, RESIDUAL * length + k, _field(state, RESIDUAL, k) - shift)
    late_drift = min(_MOST_LATE_DRIFT * unit, _LATE_DRIFT * violation)
    settled = max(caution * violation, late_drift) + overshoot
    for k in range(0, length, width):
        (down, up), excess = _rooms(state, k), _aimed(state, k, 0.0)
        gaps = gaps + if_less(0.0, excess, up * excess, 0.0)
        gaps = gaps - if_less(excess, 0.0, down * excess, 0.0)
        unsettled = unsettled + _is_unsettled(state, k, settled)
    return KKT(
        violation, total(gaps), n_free, total(masses), total(ranges), settled, total(unsettled)
    )


@inlined
def _is_unsettled(state: np.ndarray, k: int, settled: float) -> Any:
    """0 for a row that is held at a bound by more than `settled`, else 1."""
    (down, up), excess = _rooms(state, k), _aimed(state, k, 0.0)
    pull = maximum(if_less(0.0, up, excess, -np.inf), if_less(0.0, down, 0.0 - excess, -np.inf))
    return if_less(pull, -settled, 0.0, 1.0)


@compiled(keep_gil=True)
def shrink(state: np.ndarray, members: np.ndarray, settled: float) -> Any:
    """The state of the unsettled rows, their old positions, and the members' new positions."""
    length = state.shape[1]
    is_kept = np.empty(length)
    kept, renumbered = np.empty(length, np.intp), np.empty(length, np.intp)
    for k in range(0, length, lane_count(state)):
        store(is_kept, k, _is_unsettled(state, k, settled))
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


@compiled(keep_gil=True)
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


@compiled(keep_gil=True)
def select(
    state: Any, n_groups: int, overshoot: float, previous: Any, most_kept: int, size: int
) -> Any:
    """Up to `size` positions: free rows of the `previous` set, then each group's worst violators.

    The newest come last, and are the first to be kept the next time.
    """
    chosen, keys = np.empty(size, np.intp), np.empty(state.shape[1])
    first, count = len(previous), 0
    while first > 0 and count < most_kept:
        first -= 1
        row = previous[first]
        if state[LOWER, row] < state[COEF, row] < state[UPPER, row]:
            count += 1
            chosen[size - count] = row
    for k in range(count):
        chosen[k] = chosen[size - count + k]
    for turn in range(2 * n_groups):
        group, is_falling = turn // 2, turn % 2
        for k in range(0, len(keys), lane_count(state)):
            (down, up), aimed = _rooms(state, k), _aimed(state, k, overshoot)
            room = _if_in(state, k, group, down if is_falling else up)
            store(keys, k, if_less(0.0, room, aimed * (1.0 - 2 * is_falling), -np.inf))
        for k in range(count):
            keys[chosen[k]] = -np.inf
        count = _take_largest(keys, (size - count) // (2 * n_groups - turn), chosen, count)
    return chosen[:count]


@compiled(keep_gil=True)
def extract(state: np.ndarray, members: np.ndarray, overshoot: float) -> Any:
    """The members' aimed residuals, coefficients, bounds and groups."""
    part, groups = np.empty((4, len(members))), np.empty(len(members), np.intp)
    for k, member in enumerate(members):
        for field in range(4):
            part[field, k] = state[field, member]
        part[RESIDUAL, k] += overshoot * state[SIDE, member]
        groups[k] = state[GROUP, member]
    return part[RESIDUAL], part[COEF], part[LOWER], part[UPPER], groups


@compiled(keep_gil=True)
def commit(state: Any, members: Any, coef: Any, whole: np.ndarray, active: np.ndarray) -> Any:
    """Store the members' new coefficients, in the `whole` problem's state too.

    Returns who moved, by how much, the change in Σ (β × size)², and Σ (move × size)².
    """
    changed, moves = np.empty(len(members), np.intp), np.empty(len(members))
    count, growth, drift = 0, 0.0, 0.0
    for k, member in enumerate(members):
        changed[count], moves[count] = member, coef[k] - state[COEF, member]
        growth += moves[count] * (coef[k] + state[COEF, member]) * state[SIZE, member] ** 2
        drift += (moves[count] * state[SIZE, member]) ** 2
        count += moves[count] != 0
        state[COEF, member] = whole[COEF, active[member]] = coef[k]
    return changed[:count], moves[:count], growth, drift


@compiled(keep_gil=True)
def absorb(state: Any, changed: Any, moves: Any, effect: Any) -> float:
    """Subtract `effect`, which is K @ moves, from the residuals. Returns the dual's gain."""
    gain = 0.0
    for k, member in enumerate(changed):
        gain += moves[k] * (state[RESIDUAL, member] - effect[member] / 2)
    for k in range(len(effect)):
        state[RESIDUAL, k] -= effect[k]
    return gain
