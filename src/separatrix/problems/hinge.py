"""The SVM's losses, as functions of a row's shortfall z = goal - y f, where goal is 1."""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np

from separatrix.caching import cached_property
from separatrix.compute.elementary import like
from separatrix.compute.jit import compiled, vectorised
from separatrix.problems.loss import Loss, rescale_slopes, sign_of, signed, signs_of


class HingeShape(NamedTuple):
    """Stands for a `Hinge` in compiled code."""

    width: float
    cap: float
    goal: float
    stiffest: float


@vectorised
def hinge_terms(
    shape: HingeShape, scores: np.ndarray, labels: np.ndarray, costs: np.ndarray, slopes: np.ndarray
) -> Any:
    value = zero = like(scores[0], 0)
    half_width, cap, goal = (
        like(zero, shape.width / 2),
        like(zero, shape.cap),
        like(zero, shape.goal),
    )
    steepness = like(zero, 1.0 / max(shape.width, 1e-100))
    for row in range(len(scores)):
        shortfall = goal - signed(scores[row], labels[row])
        share = min(max(shortfall * steepness, zero), cap)
        value += costs[row] * share * (shortfall - half_width * share)
        slopes[row] = -signed(costs[row] * share, labels[row])
    return np.float64(value)


@vectorised
def hinge_dual(shape: HingeShape, slopes: np.ndarray, costs: np.ndarray) -> float:
    value = 0.0
    for row in range(len(slopes)):
        multiplier = abs(slopes[row])
        value += multiplier * (shape.goal - 0.5 * shape.width * (multiplier / costs[row]))
    return value


def hinge_intercept(shape: HingeShape, negatives: float, positives: float) -> float:
    """`best_intercept` from the two classes' costs."""
    lighter, heavier = min(negatives, positives), max(negatives, positives)
    if lighter == heavier:
        return 0.0
    # The heavier class's share balances the lighter's, which is at its cap or in proportion.
    shortfall = min(
        2.0 * lighter / (lighter + heavier), shape.width * shape.cap * lighter / heavier
    )
    return shape.goal - shortfall if positives == heavier else shortfall - shape.goal


@compiled
def _curvatures(
    scores: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    width: float,
    cap: float,
    goal: float,
    reach: float,
    curvatures: np.ndarray,
) -> None:
    for row in range(len(scores)):
        shortfall = goal - sign_of(labels[row]) * scores[row]
        curvatures[row] = costs[row] / width if -reach <= shortfall <= width * cap else 0.0


@dataclass(frozen=True)
class Hinge(Loss):
    """The most that a z - width/2 a² can be for a share a between 0 and `cap`.

    Width 0 and cap 1 is the hinge, and a width above 0 rounds its corner. Width ½ without a cap is
    the squared hinge. A row's multiplier is its cost × the best share.
    """

    width: float
    cap: float
    goal: float = 1.0
    reach: float = 0.0  # how far outside the margin `curvatures` still counts a row

    @cached_property
    def shape(self) -> HingeShape:
        return HingeShape(self.width, self.cap, self.goal, 1.0 / self.width if self.width else inf)

    def evaluate(
        self, scores: np.ndarray, labels: np.ndarray, costs: np.ndarray
    ) -> tuple[float, np.ndarray]:
        slopes = np.empty(len(scores))
        return hinge_terms(self.shape, scores, labels, costs, slopes), slopes

    def curvatures(self, scores: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
        curvatures = np.empty(len(scores))
        _curvatures(scores, labels, costs, self.width, self.cap, self.goal, self.reach, curvatures)
        return curvatures

    def feasible(self, slopes: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
        rescale_slopes(slopes, labels, costs, self.cap, (1.0, 1.0))
        return slopes

    def dual_value(self, slopes: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> float:
        return hinge_dual(self.shape, slopes, costs)

    def best_intercept(self, class_costs: np.ndarray) -> float:
        return hinge_intercept(self.shape, *class_costs.tolist())


@dataclass(frozen=True)
class HardMargin(Hinge):
    """Zero where y f ≥ 1, and infinite elsewhere."""

    width: float = 0.0
    cap: float = inf

    def evaluate(
        self, scores: np.ndarray, labels: np.ndarray, costs: np.ndarray
    ) -> tuple[float, np.ndarray]:
        holds = (signs_of(labels) * scores >= 1.0).all()
        return (0.0 if holds else inf), np.zeros(len(scores))


def rounded_hinge(width: float) -> Hinge:
    """The hinge with its corner rounded over `width`, half on each side of the margin."""
    return Hinge(width, cap=1.0, goal=1.0 + width / 2)


HINGE = Hinge(width=0.0, cap=1.0)
SQUARED_HINGE = Hinge(width=0.5, cap=inf)
HARD_MARGIN = HardMargin()
