"""The sums behind a kernel SVM's certificate, from the coefficients β = λy and the scores Kβ."""

from typing import Any

import numpy as np

from separatrix.compute.jit import brief

EPS = float(np.finfo(np.float64).eps)

_SAFETY = 3  # over the largest rounding errors seen against extended precision


@brief
def score_noise(coef: np.ndarray, sizes: np.ndarray) -> float:
    """float64's error in a score, per unit of the row's size. Its terms' add in quadrature."""
    squares = 0.0
    for k in range(len(coef)):
        squares += (coef[k] * sizes[k]) ** 2
    return _SAFETY * EPS * np.sqrt(squares)


@brief
def best_intercept(residuals: Any, order: Any, signs: Any, costs: Any, errors: Any) -> Any:
    """The midpoint of the best intercepts, and the rows whose `errors` leave it or a loss in doubt.

    The loss is piecewise linear in the intercept, with a kink at each residual y - Kβ.
    """
    # Start at both ends, and cancel the pull of negatives below against that of positives above.
    low, high = -1, len(order)
    below = above = cancelled = 0.0
    lowest, highest = -np.inf, np.inf
    while True:
        slack = 64 * EPS * cancelled
        next_low, next_high = below <= above + slack, above <= below + slack
        if next_low:
            low += 1
            while low < len(order) and signs[order[low]] > 0:
                low += 1
        if next_high:
            high -= 1
            while high >= 0 and signs[order[high]] < 0:
                high -= 1
        negative = residuals[order[low]] if low < len(order) else np.inf
        positive = residuals[order[high]] if high >= 0 else -np.inf
        if not positive > negative:
            lowest, highest = max(lowest, positive), min(highest, negative)
            if next_low != next_high:  # one row is only partly cancelled: its kink is the best
                lowest = highest = positive if next_low else negative
            break
        lowest, highest = negative, positive
        if np.isinf(costs[0]):
            break
        below += costs[order[low]] if next_low else 0.0
        above += costs[order[high]] if next_high else 0.0
        cancelled = min(below, above)
    doubtful, count = np.empty(len(order), np.intp), 0
    for k in range(len(order)):
        clearance = lowest - residuals[k] if signs[k] > 0 else residuals[k] - highest
        doubtful[count] = k
        count += (errors[k] > 0) & (clearance <= errors[k])
    return (lowest + highest) / 2, doubtful[:count]


@brief
def bounds(
    coef: Any, scores: Any, signs: Any, costs: Any, intercept: float, sizes: Any, noise: float
) -> tuple[float, float, float, float, float]:
    """The last five fields of a `Verdict`. `noise` is from `score_noise`."""
    squared_norm = mass = balance = loss = loss_doubt = weighted_size = 0.0
    for k in range(len(coef)):
        multiplier = coef[k] * signs[k]
        mass += multiplier if 0 <= multiplier <= costs[k] else -np.inf
        balance += coef[k]
        squared_norm += coef[k] * scores[k]
        weighted_size += (coef[k] * sizes[k]) ** 2
        shortfall = 1 - signs[k] * (scores[k] + intercept)
        if shortfall > 0:
            loss += costs[k] * shortfall
        if shortfall > -noise * sizes[k]:
            loss_doubt += (costs[k] * min(noise * sizes[k], shortfall + noise * sizes[k])) ** 2
    norm_doubt = noise * np.sqrt(weighted_size) / 2 + 2 * EPS * abs(mass)
    dual_doubt = norm_doubt + abs(balance * intercept)
    objective, dual = squared_norm / 2 + loss, mass - squared_norm / 2 - dual_doubt
    return objective, np.sqrt(loss_doubt) + norm_doubt, dual, dual_doubt, squared_norm


@brief
def _block_scores(block: np.ndarray, coef: np.ndarray) -> np.ndarray:
    scores = np.zeros(len(coef))
    for j, weight in enumerate(coef):
        for k in range(len(coef) if weight else 0):
            scores[k] += weight * block[j, k]
    return scores


@brief
def _order_near_intercept(residuals: Any, coef: Any, signs: Any, costs: Any) -> np.ndarray:
    """An argsort that is right where the best intercepts can lie: within the worst violation."""
    top, bottom = -np.inf, np.inf
    for k in range(len(coef)):
        has_room, is_support = coef[k] * signs[k] < costs[k], coef[k] != 0
        top = max(top, residuals[k] if (has_room if signs[k] > 0 else is_support) else -np.inf)
        bottom = min(bottom, residuals[k] if (is_support if signs[k] > 0 else has_room) else np.inf)
    low, high = min(top, bottom), max(top, bottom)
    order, near = np.empty(len(coef), np.intp), np.empty(len(coef), np.intp)
    keys, n_below, n_near, last = np.empty(len(coef)), 0, 0, len(coef) - 1
    for k, residual in enumerate(residuals):  # without a branch to mispredict
        order[n_below], order[last], near[n_near], keys[n_near] = k, k, k, residual
        is_below, is_above = residual < low, residual > high
        n_below, last = n_below + is_below, last - is_above
        n_near += not (is_below or is_above)
    for k, place in enumerate(keys[:n_near].argsort()):
        order[n_below + k] = near[place]
    return order


@brief
def judge_block(block: Any, coef: Any, signs: Any, costs: Any, sizes: Any) -> Any:
    """A `Verdict`'s numbers, for a problem whose kernel matrix is the float64 `block`.

    Only the rows of the support are read.
    """
    scores, residuals = _block_scores(block, coef), np.empty(len(coef))
    for k in range(len(coef)):
        residuals[k] = signs[k] - scores[k]
    order = _order_near_intercept(residuals, coef, signs, costs)
    intercept, _ = best_intercept(residuals, order, signs, costs, np.zeros(len(coef)))
    values = bounds(coef, scores, signs, costs, intercept, sizes, score_noise(coef, sizes))
    return (intercept, *values)
