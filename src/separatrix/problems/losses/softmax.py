"""The log loss of many classes, log Σ e^f - f of the row's own class."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.elementary import exp_of_negative, like, log1p_of_any, log_of
from separatrix.compute.jit import compiled, inlined
from separatrix.problems.losses import DualRow, Loss
from separatrix.problems.losses.logistic import TINY


class SoftmaxTraits(NamedTuple):
    """Stands for this loss in compiled code."""

    cap: float = 1.0
    stiffest: float = 0.5


@inlined(fuse=True)
def _shift_below_zero(scores: np.ndarray, shifted: np.ndarray) -> None:
    for row in range(len(scores)):
        top = scores[row, 0]
        for k in range(1, scores.shape[1]):
            top = scores[row, k] if scores[row, k] > top else top
        for k in range(scores.shape[1]):
            shifted[row, k] = scores[row, k] - top


@compiled
def fill_slopes(
    scores: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    slopes: np.ndarray,
    excesses: np.ndarray,
) -> float:
    """Write the slopes. The loss is the result plus Σ cost × log1p(excess)."""
    _shift_below_zero(scores, slopes)
    shortfall = 0.0
    for row in range(len(scores)):
        shortfall -= costs[row] * slopes[row, targets[row]]
    flat = slopes.ravel()
    for entry in range(len(flat)):
        flat[entry] = exp_of_negative(flat[entry])
    for row in range(len(scores)):
        # The other classes are summed apart, so that a confident row keeps its digits.
        own, others = slopes[row, targets[row]], 0.0
        slopes[row, targets[row]] = 0.0
        for k in range(scores.shape[1]):
            others += slopes[row, k]
        excesses[row] = (own - 1.0) + others
        share = costs[row] / (own + others)
        for k in range(scores.shape[1]):
            slopes[row, k] *= share
        slopes[row, targets[row]] = -others * share
    return shortfall


@compiled(reorder=True, allocates=False, from_python=False)
def terms_by_class(
    scores: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    slopes: np.ndarray,
    spare: np.ndarray,
) -> Any:
    """The loss and the slopes where each class has a row of scores, so that all loops vectorise."""
    tops, others, n_rows = spare[0], spare[1], len(targets)
    value = zero = like(costs[0], 0)
    for row in range(n_rows):
        tops[row], others[row] = scores[0, row], zero
    for k in range(1, len(scores)):
        for row in range(n_rows):
            tops[row] = scores[k, row] if scores[k, row] > tops[row] else tops[row]
    for k in range(len(scores)):
        for row in range(n_rows):
            shifted, is_own = scores[k, row] - tops[row], targets[row] == np.int32(k)
            slopes[k, row] = weight = exp_of_negative(shifted)
            others[row] += zero if is_own else weight
    for row in range(n_rows):
        tops[row] = scores[targets[row], row] - tops[row]
    for row in range(n_rows):
        own = exp_of_negative(tops[row])
        value += costs[row] * (log1p_of_any((own - like(own, 1)) + others[row]) - tops[row])
        tops[row] = costs[row] / (own + others[row])
    for k in range(len(scores)):
        for row in range(n_rows):
            weight, rest = slopes[k, row], others[row]
            slopes[k, row] = tops[row] * (-rest if targets[row] == np.int32(k) else weight)
    return np.float64(value)


@compiled
def _make_feasible(slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> None:
    for row in range(len(slopes)):
        slopes[row, targets[row]] = others = 0.0
        for k in range(slopes.shape[1]):
            slopes[row, k] = max(slopes[row, k], 0.0)
            others += slopes[row, k]
        if others > costs[row]:
            for k in range(slopes.shape[1]):
                slopes[row, k] *= costs[row] / others
        slopes[row, targets[row]] = -min(others, costs[row])


@compiled(reorder=True)
def _entropy(
    slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray, spare: np.ndarray
) -> float:
    entropy = 0.0
    for row in range(len(slopes)):
        for k in range(slopes.shape[1]):
            spare[row, k] = slopes[row, k] / costs[row] + TINY
        own, spare[row, targets[row]] = slopes[row, targets[row]], 1.0
        entropy -= (costs[row] + own) * np.log1p(max(own / costs[row], 2.0**-53 - 1.0))
    flat_slopes, shares = slopes.ravel(), spare.ravel()
    for entry in range(len(shares)):
        entropy -= flat_slopes[entry] * log_of(shares[entry])
    return entropy


@compiled(reorder=True, allocates=False, from_python=False)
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


@compiled(reorder=True, allocates=False, from_python=False)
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


@compiled(reorder=True, allocates=False, from_python=False)
def softmax_dual_step(
    row: DualRow, scores: np.ndarray, scratch: np.ndarray, falls: np.ndarray
) -> float:
    """Set a row's softmax slopes, and write how far they fell. Returns the gap that it saw."""
    current, logs, shares = scratch[0], scratch[1], scratch[2]
    label, cost, gap, others = row.target, row.cost, 0.0, 0.0
    _fill_log_softmax(scores, logs, shares)
    for k in range(len(scores)):
        current[k] = row.slope[k] / cost + (k == label)
        gap += cost * (current[k] - shares[k]) ** 2 / (abs(current[k]) + shares[k])
    _best_shares(scores, current, cost * row.stiffness, logs, shares)
    own, shares[label] = shares[label], 0.0
    for share in shares:
        others += share
    scale, shares[label] = cost / (own + others), -others
    for k in range(len(scores)):
        falls[k], row.slope[k] = row.slope[k] - scale * shares[k], scale * shares[k]
    return gap


class Softmax(Loss):
    traits, name = SoftmaxTraits(), "softmax"

    def evaluate(
        self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray
    ) -> tuple[float, np.ndarray]:
        slopes, excesses = np.empty(scores.shape), np.empty(len(scores))
        shortfall = fill_slopes(scores, targets, costs, slopes, excesses)
        return shortfall + float(costs @ np.log1p(excesses, out=excesses)), slopes

    def probabilities(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        rows = len(scores)
        probabilities = np.empty(scores.shape)
        fill_slopes(scores, targets, np.ones(rows), probabilities, np.empty(rows))
        probabilities[np.arange(rows), targets] += 1.0
        return np.maximum(probabilities, 0.0, out=probabilities)

    def curvatures(self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The diagonal of each row's Hessian, cost × (diag(p) - p pᵀ)."""
        sizes = np.abs(self.evaluate(scores, targets, costs)[1])  # cost × p, or cost × (1 - p)
        return sizes * np.maximum(1.0 - sizes / costs[:, None], 0.0)

    def slope_changes(
        self, scores: np.ndarray, changes: np.ndarray, targets: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        p = self.probabilities(scores, targets)
        # Measured from the likeliest class, so that a confident row keeps its digits.
        changes = changes - np.take_along_axis(changes, p.argmax(axis=1)[:, None], 1)
        return costs[:, None] * p * (changes - (p * changes).sum(axis=1, keepdims=True))

    def worst_scores(self, scores: np.ndarray, errors: Any, targets: np.ndarray) -> np.ndarray:
        is_own = targets[:, None] == np.arange(scores.shape[1])
        return scores + np.where(is_own, -errors, errors)

    def feasible(self, slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        _make_feasible(slopes, targets, costs)
        return slopes

    def dual_value(self, slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> float:
        """The entropy of the probabilities."""
        return _entropy(slopes, targets, costs, np.empty(slopes.shape))

    def best_intercept(self, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        logs = np.log(costs)
        return logs - logs.mean()
