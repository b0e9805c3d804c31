"""The compiled sweeps of dual descent. Each returns the sum of the gaps that its rows saw."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.elementary import exp_of_negative
from separatrix.compute.jit import compiled, inlined, vectorised
from separatrix.compute.lanes import prefetch
from separatrix.compute.row_access import (
    row_add,
    row_adds,
    row_dot_ahead,
    row_dots,
    row_prefetch,
    row_prefetch_span,
)
from separatrix.problems.logistic import error_probability
from separatrix.problems.loss import sign_of


class State(NamedTuple):
    labels: np.ndarray
    costs: np.ndarray
    stiffness: np.ndarray  # how far a row's own score falls for each unit of its slope
    slopes: np.ndarray
    parameters: np.ndarray
    weight_rate: float
    intercept_rate: float


@inlined
def _look_ahead(storage: Any, state: State, order: np.ndarray, turn: int) -> None:
    """Rows come in random order, so without this each would begin by waiting for memory."""
    later = order[min(turn + 6, len(order) - 1)]
    row_prefetch_span(storage, later)
    prefetch(state.labels, later)
    prefetch(state.costs, later)
    prefetch(state.stiffness, later)
    prefetch(state.slopes, later * (state.slopes.size // len(state.costs)))


@inlined
def _score(storage: Any, state: State, order: np.ndarray, turn: int) -> float:
    _look_ahead(storage, state, order, turn)
    upcoming = order[min(turn + 2, len(order) - 1)]
    return row_dot_ahead(storage, order[turn], state.parameters, upcoming) + state.parameters[-1]


@inlined
def _set_slope(storage: Any, state: State, row: int, slope: float) -> None:
    fall = state.slopes[row] - slope
    if fall != 0.0:
        state.slopes[row] = slope
        row_add(storage, row, fall * state.weight_rate, state.parameters)
        state.parameters[-1] += fall * state.intercept_rate


@compiled
def sweep_hinge(
    storage: Any,
    state: State,
    order: np.ndarray,
    width: float,
    cap: float,
    threshold: float,
    gains: np.ndarray,
) -> tuple[float, float]:
    """Also returns the worst violation.

    `gains` gets the size of each turn's move, or -1 if over `threshold` presses it to a bound.
    """
    gap = violation = 0.0
    for turn, row in enumerate(order):
        sign, cost = sign_of(state.labels[row]), state.costs[row]
        multiplier = -sign * state.slopes[row]
        ascent = 1.0 - sign * _score(storage, state, order, turn) - width * multiplier / cost
        room = cap * cost - multiplier if ascent > 0.0 else multiplier
        if room <= 0.0:
            gains[turn] = -1.0 if abs(ascent) > threshold else 0.0
            continue
        violation = max(violation, abs(ascent))
        if width > 0.0:
            room = min(room, 0.5 * cost * abs(ascent) / width)
        step = ascent / (state.stiffness[row] + width / cost + 1e-100)
        gap += abs(ascent) * (room if room < np.inf else multiplier + step)
        best = min(max(multiplier + step, 0.0), cap * cost)
        gains[turn] = (best - multiplier) ** 2 * state.stiffness[row]
        _set_slope(storage, state, row, -sign * best)
    return gap, violation


@compiled
def push(storage: Any, state: State, earlier: tuple, share: float, cap: float) -> None:
    """Go on by `share` of the move from the `earlier` slopes and weights, within the bounds.

    Those arrays then hold where that move ended.
    """
    slopes, weights = earlier
    for column in range(len(weights)):
        weight = state.parameters[column]
        state.parameters[column] += share * (weight - weights[column])
        weights[column] = weight
    rise = 0.0
    for row in range(len(slopes)):
        slope, sign = state.slopes[row], sign_of(state.labels[row])
        pushed, slopes[row] = slope + share * (slope - slopes[row]), slope
        state.slopes[row] = held = -sign * min(max(-sign * pushed, 0.0), cap * state.costs[row])
        rise += held - slope
        if held != pushed:
            row_add(storage, row, (pushed - held) * state.weight_rate, state.parameters)
    state.parameters[-1] -= state.intercept_rate * rise


@inlined
def _best_error(margin: float, error: float, logit: float, stiffness: float) -> float:
    """Solve logit(a) + margin + stiffness × (a - error) = 0. `logit` is that of `error`."""
    spread = error * (1.0 - error)
    step = (logit + margin) / (1.0 + stiffness * spread)
    if abs(step) < 0.2:  # as it mostly is: then a series saves the exponentials
        bend = 0.5 * (1.0 - 2.0 * error) / (1.0 + stiffness * spread)
        return error - spread * step * (1.0 - bend * step)
    # By symmetry, solve for whichever of a and 1 - a is below ½. There the equation is convex in
    # the logit, so Newton's method can't cycle.
    flipped = margin + stiffness * (0.5 - error) < 0.0
    if flipped:
        margin, error, logit = -margin, 1.0 - error, -logit
    logit = min(logit if abs(logit) < np.inf else -margin, 0.0)
    best = error if 0.0 < error < 0.5 else error_probability(-logit)
    for _ in range(60):
        step = (logit + margin + stiffness * (best - error)) / (1.0 + stiffness * best * (1 - best))
        if abs(step) < 0.1:
            best *= 1.0 - (1.0 - best) * step
            break
        logit = min(logit - step, 0.0)
        best = error_probability(-logit)
    return 1.0 - best if flipped else best


@compiled
def sweep_logistic(storage: Any, state: State, order: np.ndarray) -> float:
    gap = 0.0
    for turn, row in enumerate(order):
        sign, cost = sign_of(state.labels[row]), state.costs[row]
        error = min(-sign * state.slopes[row] / cost, 1.0)
        logit = np.log(error / (1.0 - error))
        margin = sign * _score(storage, state, order, turn)
        if abs(logit + margin) < 0.3:
            gap += 0.5 * cost * error * (1.0 - error) * (logit + margin) ** 2
        else:
            wanted = error_probability(margin)
            middle = 0.5 * (error + wanted)
            gap += 0.5 * cost * (error - wanted) ** 2 / (middle * (1.0 - middle) + 1e-300)
        best = _best_error(margin, error, logit, cost * state.stiffness[row])
        _set_slope(storage, state, row, -sign * cost * best)
    return gap


@vectorised
def _fill_log_softmax(scores: np.ndarray, logs: np.ndarray, shares: np.ndarray) -> None:
    top, total = scores.max(), 0.0
    for k in range(len(scores)):
        shares[k] = exp_of_negative(scores[k] - top)
        total += shares[k]
    shift = top + np.log(total)
    for k in range(len(scores)):
        logs[k], shares[k] = scores[k] - shift, shares[k] / total


@vectorised
def _best_shares(
    scores: np.ndarray, current: np.ndarray, stiffness: float, logs: np.ndarray, shares: np.ndarray
) -> None:
    """Solve log q + stiffness × (q - current) = scores - level with Σ q = 1, by Newton in log q."""
    for _ in range(30):
        level, give = -1.0, 0.0
        for k in range(len(scores)):
            residual = scores[k] - logs[k] - stiffness * (shares[k] - current[k])
            softness = shares[k] / (1.0 + stiffness * shares[k])
            level, give = level + shares[k] + softness * residual, give + softness
        level, moved = level / give, 0.0
        for k in range(len(scores)):
            residual = scores[k] - logs[k] - stiffness * (shares[k] - current[k])
            step = (residual - level) / (1.0 + stiffness * shares[k])
            logs[k] = logs[k] + step if logs[k] + step < 0.0 else 0.0
            earlier, shares[k] = shares[k], exp_of_negative(logs[k])
            moved += abs(shares[k] - earlier) * abs(step)
        if moved * stiffness < 1e-6:
            break


@compiled
def sweep_softmax(storage: Any, state: State, order: np.ndarray) -> float:
    n_classes = state.slopes.shape[1]
    scores, current, logs, shares, steps = np.empty((5, n_classes))
    gap = 0.0
    for turn, row in enumerate(order):
        _look_ahead(storage, state, order, turn)
        row_prefetch(storage, order[min(turn + 2, len(order) - 1)])
        row_dots(storage, row, state.parameters, scores, 0)
        label, cost = state.labels[row], state.costs[row]
        _fill_log_softmax(scores, logs, shares)
        for k in range(n_classes):
            current[k] = state.slopes[row, k] / cost + (k == label)
            gap += cost * (current[k] - shares[k]) ** 2 / (abs(current[k]) + shares[k])
        _best_shares(scores, current, cost * state.stiffness[row], logs, shares)
        scale, shares[label] = cost / shares.sum(), 0.0
        shares[label] = -shares.sum()
        for k in range(n_classes):
            fall, state.slopes[row, k] = state.slopes[row, k] - scale * shares[k], scale * shares[k]
            steps[k] = fall * state.weight_rate
            state.parameters[-1, k] += fall * state.intercept_rate
        row_adds(storage, row, steps, 0, state.parameters)
    return gap
