"""Help between the epochs of dual descent, for its long tail."""

from math import ceil, inf
from typing import Any

import numpy as np

from separatrix.compute.jit import compiled, inlined, portable
from separatrix.compute.row_access import row_add, row_span
from separatrix.linear.dual_cd.steps import VISIT, State
from separatrix.problems.losses import held_slope

_BUSY = 0.2  # a row's gain, beside an even share among the few
_THEIR_SHARE, _MOST_ROUNDS = 0.3, 200


@inlined
def _extrapolate(values: np.ndarray, earlier: np.ndarray, share: float) -> None:
    for place in range(len(earlier)):
        value = values[place]
        values[place] += share * (value - earlier[place])
        earlier[place] = value


@compiled
def _push(
    storage: Any,
    state: State,
    anchors: np.ndarray,
    earlier: tuple,
    rows: np.ndarray,
    share: float,
    cap: float,
) -> None:
    """Go on by `share` of the move from the `earlier` slopes, weights and anchors, in bounds.

    Those arrays then hold where that move ended. Only `rows` can have moved.
    """
    slopes, weights, earlier_anchors = earlier
    _extrapolate(state.parameters, weights, share)
    _extrapolate(anchors, earlier_anchors, share)
    rise = 0.0
    in_order = 8 * len(rows) > len(slopes)  # then all rows are quicker than some at random
    for place in range(len(slopes) if in_order else len(rows)):
        row = place if in_order else rows[place]
        slope = state.slopes[row]
        pushed, slopes[row] = slope + share * (slope - slopes[row]), slope
        state.slopes[row] = held = held_slope(pushed, state.targets[row], cap * state.costs[row])
        rise += held - slope
        if held != pushed:
            row_add(storage, row, (pushed - held) * state.weight_rate, state.parameters)
    state.parameters[-1] -= state.intercept_rate * rise


class Momentum:
    """Nesterov's push. It starts with the first slow epoch, and restarts if the dual falls."""

    def __init__(self, storage: Any, cap: float, state: State, anchors: np.ndarray) -> None:
        self._anchors = anchors.ravel()
        self._storage, self._cap, self._state = storage, cap, state
        self._earlier: tuple[np.ndarray, ...] | None = None
        self._dual, self._run = -inf, 0

    def push(self, rows: np.ndarray, dual: float, slow: bool) -> None:
        """`rows` are those of the last epoch."""
        self._run = self._run + slow if dual > self._dual else 0
        self._dual, share = dual, self._run / (self._run + 8)
        if self._earlier is not None:
            _push(self._storage, self._state, self._anchors, self._earlier, rows, share, self._cap)
        elif slow:
            self._earlier = (
                self._state.slopes.copy(),
                self._state.parameters[:-1].copy(),
                self._anchors.copy(),
            )


@portable
def few_rows(n_rows: int) -> int:
    return max(16, n_rows // 200)


@compiled
def busiest_rows(
    order: np.ndarray, gains: np.ndarray, storage: Any, entries: int, n_rows: int
) -> np.ndarray:
    """If a few rows made much of an epoch's gain, an order that gives them an epoch of their own.

    Like rows with different targets, such as one text under two headings, undo each other's steps.
    They need about as many visits as their leverage.
    """
    few, moved, total = few_rows(n_rows), 0, 0.0
    for gain in gains:
        moved, total = moved + (gain > 0.0), total + max(gain, 0.0)
    rows, count, theirs, work = np.empty(len(order), np.intp), 0, 0.0, 0.0
    for place in range(len(order) if moved >= 2 * few else 0):
        if gains[place] * few > _BUSY * total:
            start, stop = row_span(storage, order[place])
            rows[count], count = order[place], count + 1
            theirs, work = theirs + gains[place], work + (stop - start) + VISIT
    if not theirs > _THEIR_SHARE * total or count > 2 * few:
        return rows[:0]
    rounds = min(ceil(moved * (entries / n_rows + VISIT) / work), _MOST_ROUNDS)
    repeated = np.empty(rounds * count, np.intp)
    for place in range(len(repeated)):
        repeated[place] = rows[place % count]
    return repeated


@compiled
def keep_restless(order: np.ndarray, gains: np.ndarray, kept: np.ndarray) -> int:
    """List the rows that are not pressed to a bound. Returns how many there are."""
    count = 0
    for place in range(len(order)):
        kept[count] = order[place]
        count += gains[place] >= 0.0
    return count
