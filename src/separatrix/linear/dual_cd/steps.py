"""What dual descent does for one row: the best slopes for it, while the others stay."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.dispatch import by_kind
from separatrix.compute.elementary import exp_of_negative
from separatrix.compute.jit import inlined, summing
from separatrix.problems.hinge import HingeShape
from separatrix.problems.logistic import LogisticShape, error_probability
from separatrix.problems.loss import side_of, sign_of


class State(NamedTuple):
    labels: np.ndarray
    costs: np.ndarray
    stiffness: np.ndarray  # how far a row's own score falls for each unit of its slope
    slopes: np.ndarray
    parameters: np.ndarray
    weight_rate: float
    intercept_rate: float


def _hinge_step(shape: HingeShape, state: State, row: int, score: float, threshold: float) -> Any:
    target, cost, width = state.labels[row], state.costs[row], shape.width
    is_up, origin = side_of(target, -state.slopes[row] or target - score)
    sign = sign_of(is_up)
    multiplier = -sign * state.slopes[row]
    ascent = shape.goal - sign * (score - origin) - width * multiplier / cost
    room = shape.cap * cost - multiplier if ascent > 0.0 else multiplier
    if room <= 0.0:
        return state.slopes[row], 0.0, 0.0, -1.0 if abs(ascent) > threshold else 0.0
    if width > 0.0:
        room = min(room, 0.5 * cost * abs(ascent) / width)
    step = ascent / (state.stiffness[row] + width / cost + 1e-100)
    gap = abs(ascent) * (room if room < np.inf else multiplier + step)
    best = min(max(multiplier + step, 0.0), shape.cap * cost)
    return -sign * best, gap, abs(ascent), (best - multiplier) ** 2 * state.stiffness[row]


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


def _logistic_step(shape: Any, state: State, row: int, score: float, threshold: float) -> Any:
    sign, cost = sign_of(state.labels[row]), state.costs[row]
    error, margin = min(-sign * state.slopes[row] / cost, 1.0), sign * score
    logit = np.log(error / (1.0 - error))
    if abs(logit + margin) < 0.3:
        gap = 0.5 * cost * error * (1.0 - error) * (logit + margin) ** 2
    else:
        wanted = error_probability(margin)
        middle = 0.5 * (error + wanted)
        gap = 0.5 * cost * (error - wanted) ** 2 / (middle * (1.0 - middle) + 1e-300)
    best = _best_error(margin, error, logit, cost * state.stiffness[row])
    return -sign * cost * best, gap, 0.0, gap


# The row's new slope, the gap that it saw, a hinge's violation, and the size of its move. That is
# -1 if more than `threshold` presses it to a bound.
best_slope = by_kind({HingeShape: _hinge_step, LogisticShape: _logistic_step})


@summing
def _fill_log_softmax(scores: np.ndarray, logs: np.ndarray, shares: np.ndarray) -> None:
    top, total = scores[0], 0.0
    for score in scores:
        top = score if score > top else top
    for k in range(len(scores)):
        shares[k] = exp_of_negative(scores[k] - top)
        total += shares[k]
    shift = top + np.log(total)
    for k in range(len(scores)):
        logs[k], shares[k] = scores[k] - shift, shares[k] / total


@summing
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


@summing
def step_classes(
    state: State, row: int, scores: np.ndarray, scratch: np.ndarray, falls: np.ndarray
) -> float:
    """Set a row's softmax slopes, and write how far they fell. Returns the gap that it saw."""
    current, logs, shares = scratch[0], scratch[1], scratch[2]
    label, cost, gap, others = state.labels[row], state.costs[row], 0.0, 0.0
    _fill_log_softmax(scores, logs, shares)
    for k in range(len(scores)):
        current[k] = state.slopes[row, k] / cost + (k == label)
        gap += cost * (current[k] - shares[k]) ** 2 / (abs(current[k]) + shares[k])
    _best_shares(scores, current, cost * state.stiffness[row], logs, shares)
    own, shares[label] = shares[label], 0.0
    for share in shares:
        others += share
    scale, shares[label] = cost / (own + others), -others
    for k in range(len(scores)):
        falls[k], state.slopes[row, k] = state.slopes[row, k] - scale * shares[k], scale * shares[k]
    return gap
