"""The log loss of two classes, log(1 + e^-m) at the margin m = y f."""

from typing import NamedTuple

import numpy as np

from separatrix.compute.elementary import exp_of_negative, log1p_of_fraction
from separatrix.compute.jit import compiled, inlined, vectorised
from separatrix.problems.loss import Loss, sign_of

TINY = 1e-300  # keeps 0 log 0 at zero


@inlined
def error_probability(margin: float) -> float:
    """σ(-m): the probability that the model gives to the wrong class."""
    decay = exp_of_negative(-abs(margin))
    return (decay if margin >= 0 else 1.0) / (1.0 + decay)


class LogisticShape(NamedTuple):
    """Stands for this loss in compiled code. A named tuple needs a field."""

    unused: float = 0.0


@vectorised
def logistic_terms(
    shape: LogisticShape,
    scores: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    slopes: np.ndarray,
) -> float:
    value = 0.0
    for row in range(len(scores)):
        sign = sign_of(labels[row])
        margin = sign * scores[row]
        tail = log1p_of_fraction(exp_of_negative(-abs(margin)))
        value += costs[row] * (tail - (0.0 if margin >= 0 else margin))
        slopes[row] = -sign * costs[row] * error_probability(margin)
    return value


@compiled
def _curvatures(scores: np.ndarray, costs: np.ndarray, curvatures: np.ndarray) -> None:
    for row in range(len(scores)):
        smaller = error_probability(abs(scores[row]))
        curvatures[row] = costs[row] * smaller * (1.0 - smaller)


@compiled
def clip_slopes(slopes: np.ndarray, labels: np.ndarray, costs: np.ndarray, cap: float) -> None:
    """Hold each multiplier -y × slope between 0 and cap × cost."""
    for row in range(len(slopes)):
        sign = sign_of(labels[row])
        slopes[row] = -sign * min(max(-sign * slopes[row], 0.0), cap * costs[row])


class Logistic(Loss):
    shape = LogisticShape()

    def evaluate(
        self, scores: np.ndarray, labels: np.ndarray, costs: np.ndarray
    ) -> tuple[float, np.ndarray]:
        slopes = np.empty(len(scores))
        return logistic_terms(self.shape, scores, labels, costs, slopes), slopes

    def curvatures(self, scores: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
        curvatures = np.empty(len(scores))
        _curvatures(scores, costs, curvatures)
        return curvatures

    def feasible(self, slopes: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
        clip_slopes(slopes, labels, costs, 1.0)
        return slopes

    def dual_value(self, slopes: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> float:
        """The entropy of the error probabilities."""
        multipliers = np.abs(slopes)
        errors = multipliers / costs
        right = (costs - multipliers) @ np.log1p(-np.minimum(errors, 1.0 - 2.0**-53))
        return -float(multipliers @ np.log(errors + TINY) + right)

    def best_intercept(self, class_costs: np.ndarray) -> float:
        return float(np.log(class_costs[1] / class_costs[0]))
