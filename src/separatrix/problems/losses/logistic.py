"""The log loss of two classes, log(1 + e^-m) at the margin m = y f."""

from math import log
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.elementary import exp_of_negative, like, log1p_of_fraction, log_of
from separatrix.compute.jit import compiled, inlined
from separatrix.problems.losses import DualRow, Loss, rescale_slopes, sign_of, signed

TINY = 1e-300  # keeps 0 log 0 at zero


@inlined(fuse=True)
def error_probability(margin: float) -> float:
    """σ(-m): the probability that the model gives to the wrong class."""
    decay, one = exp_of_negative(-abs(margin)), like(margin, 1)
    return (decay if margin >= like(margin, 0) else one) / (one + decay)


class LogisticTraits(NamedTuple):
    """Stands for this loss in compiled code."""

    cap: float = 1.0  # on a multiplier, for each unit of cost
    stiffest: float = 0.25


@compiled(reorder=True)
def logistic_terms(
    traits: LogisticTraits,
    scores: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    slopes: np.ndarray,
) -> Any:
    value = zero = like(scores[0], 0)
    for row in range(len(scores)):
        margin = signed(scores[row], targets[row])
        tail = log1p_of_fraction(exp_of_negative(-abs(margin)))
        value += costs[row] * (tail - (zero if margin >= zero else margin))
        slopes[row] = -signed(costs[row] * error_probability(margin), targets[row])
    return np.float64(value)


@compiled
def _curvatures(scores: np.ndarray, costs: np.ndarray, curvatures: np.ndarray) -> None:
    for row in range(len(scores)):
        smaller = error_probability(abs(scores[row]))
        curvatures[row] = costs[row] * (smaller - smaller * smaller)


@compiled(reorder=True)
def logistic_dual(
    traits: LogisticTraits, slopes: np.ndarray, targets: Any, costs: np.ndarray
) -> float:
    """The entropy of the error probabilities."""
    entropy = 0.0
    for row in range(len(slopes)):
        smaller = min(abs(slopes[row]), costs[row] - abs(slopes[row]))  # it is symmetric
        share = smaller / costs[row]
        rest = (costs[row] - smaller) * log1p_of_fraction(smaller / (costs[row] - smaller))
        entropy += rest - smaller * log_of(share + TINY)
    return entropy


def logistic_curvature(traits: Any, slope: float, cost: float) -> float:
    return abs(slope) * (1.0 - abs(slope) / cost)


@inlined(fuse=True)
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


def logistic_dual_step(traits: Any, row: DualRow, score: float, threshold: float) -> Any:
    sign, cost = sign_of(row.target), row.cost
    error, margin = min(-sign * row.slope / cost, 1.0), sign * score
    logit = np.log(error / (1.0 - error))
    if abs(logit + margin) < 0.3:
        gap = 0.5 * cost * error * (1.0 - error) * (logit + margin) ** 2
    else:
        wanted = error_probability(margin)
        middle = 0.5 * (error + wanted)
        gap = 0.5 * cost * (error - wanted) ** 2 / (middle * (1.0 - middle) + 1e-300)
    best = _best_error(margin, error, logit, cost * row.stiffness)
    return -sign * cost * best, gap, 0.0, gap


def logistic_intercept(traits: LogisticTraits, negatives: float, positives: float) -> float:
    """`best_intercept` from the two classes' costs."""
    return log(positives) - log(negatives)


class Logistic(Loss):
    traits, name = LogisticTraits(), "logistic"

    def evaluate(
        self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray
    ) -> tuple[float, np.ndarray]:
        slopes = np.empty(len(scores))
        return logistic_terms(self.traits, scores, targets, costs, slopes), slopes

    def curvatures(self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        curvatures = np.empty(len(scores))
        _curvatures(scores, costs, curvatures)
        return curvatures

    def feasible(self, slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        rescale_slopes(slopes, targets, costs, self.traits.cap, (1.0, 1.0))
        return slopes

    def dual_value(self, slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> float:
        return logistic_dual(self.traits, slopes, targets, costs)

    def best_intercept(self, targets: np.ndarray, costs: np.ndarray) -> float:
        return logistic_intercept(self.traits, *costs.tolist())
