"""The SVM's losses, as functions of a row's shortfall z.

For a class, z = goal - y f with a goal of 1. For a real target t, z = goal + |t - f| with a goal of
-ε.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from separatrix.caching import cached_property
from separatrix.compute.elementary import like
from separatrix.compute.jit import compiled, inlined
from separatrix.problems.losses import (
    DualRow,
    Loss,
    rescale_slopes,
    side_of,
    sign_of,
    signed,
    signs_of,
)


class HingeTraits(NamedTuple):
    """Stands for a `Hinge` in compiled code."""

    width: float
    cap: float
    goal: float
    stiffest: float


@inlined(fuse=True)
def hinge_of(traits: HingeTraits, shortfall: float) -> tuple[float, float]:
    """The loss and its derivative, which is the row's share of its cost."""
    steepness, zero = like(shortfall, min(traits.stiffest, 1e100)), like(shortfall, 0)
    share = min(max(shortfall * steepness, zero), like(zero, traits.cap))
    return share * (shortfall - like(zero, traits.width / 2) * share), share


@compiled(reorder=True)
def hinge_terms(
    traits: HingeTraits,
    scores: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    slopes: np.ndarray,
) -> Any:
    value = zero = like(scores[0], 0)
    goal = like(zero, traits.goal)
    for row in range(len(scores)):
        is_up, origin = side_of(targets[row], like(zero, targets[row]) - scores[row])
        loss, share = hinge_of(traits, goal - signed(scores[row] - origin, is_up))
        value += costs[row] * loss
        slopes[row] = -signed(costs[row] * share, is_up)
    return np.float64(value)


@compiled(reorder=True)
def hinge_dual(traits: HingeTraits, slopes: np.ndarray, targets: Any, costs: np.ndarray) -> float:
    value = 0.0
    for row in range(len(slopes)):
        multiplier = abs(slopes[row])
        value += multiplier * (traits.goal - 0.5 * traits.width * (multiplier / costs[row]))
        value -= slopes[row] * side_of(targets[row], 0.0)[1]
    return value


def hinge_curvature(traits: HingeTraits, slope: float, cost: float) -> float:
    return cost * traits.stiffest if 0.0 < abs(slope) < traits.cap * cost else 0.0


def hinge_dual_step(traits: HingeTraits, row: DualRow, score: float, threshold: float) -> Any:
    target, cost, width = row.target, row.cost, traits.width
    is_up, origin = side_of(target, -row.slope or target - score)
    sign = sign_of(is_up)
    multiplier = -sign * row.slope
    ascent = traits.goal - sign * (score - origin) - width * multiplier / cost
    room = traits.cap * cost - multiplier if ascent > 0.0 else multiplier
    if room <= 0.0:
        return row.slope, 0.0, 0.0, -1.0 if abs(ascent) > threshold else 0.0
    if width > 0.0:
        room = min(room, 0.5 * cost * abs(ascent) / width)
    step = ascent / (row.stiffness + width / cost + 1e-100)
    gap = abs(ascent) * (room if room < np.inf else multiplier + step)
    best = min(max(multiplier + step, 0.0), traits.cap * cost)
    # The plain hinge's gap is of first order in every free row, so it singles none out.
    gain = gap if width > 0.0 else (best - multiplier) ** 2 * row.stiffness
    return -sign * best, gap, abs(ascent), gain


def hinge_intercept(traits: HingeTraits, negatives: float, positives: float) -> float:
    """`best_intercept` from the two classes' costs."""
    lighter, heavier = min(negatives, positives), max(negatives, positives)
    if lighter == heavier:
        return 0.0
    # The heavier class's share balances the lighter's, which is at its cap or in proportion.
    shortfall = min(
        2.0 * lighter / (lighter + heavier), traits.width * traits.cap * lighter / heavier
    )
    return traits.goal - shortfall if positives == heavier else shortfall - traits.goal


@compiled
def _curvatures(
    scores: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    width: float,
    cap: float,
    goal: float,
    reach: float,
    curvatures: np.ndarray,
) -> None:
    for row in range(len(scores)):
        is_up, origin = side_of(targets[row], targets[row] - scores[row])
        shortfall = goal - signed(scores[row] - origin, is_up)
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
    def traits(self) -> HingeTraits:
        return HingeTraits(self.width, self.cap, self.goal, 1.0 / self.width if self.width else inf)

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        return "squared hinge" if self.width else "hinge"

    def evaluate(
        self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray
    ) -> tuple[float, np.ndarray]:
        slopes = np.empty(len(scores))
        return hinge_terms(self.traits, scores, targets, costs, slopes), slopes

    def curvatures(self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        curvatures = np.empty(len(scores))
        _curvatures(scores, targets, costs, self.width, self.cap, self.goal, self.reach, curvatures)
        return curvatures

    def feasible(self, slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        rescale_slopes(slopes, targets, costs, self.cap, (1.0, 1.0))
        return slopes

    def dual_value(self, slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> float:
        return hinge_dual(self.traits, slopes, targets, costs)

    def best_intercept(self, targets: np.ndarray, costs: np.ndarray) -> float:
        return hinge_intercept(self.traits, *costs.tolist())

    def shortfalls(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.goal - signs_of(targets) * scores

    def rounded(self, width: float) -> "Hinge":
        """With its corner rounded over `width`, half on each side of the margin."""
        return replace(self, width=width, goal=self.goal + width / 2)


@dataclass(frozen=True)
class Tube(Hinge):
    """The ε-insensitive loss of a regression: a hinge on each side of the target."""

    def worst_scores(self, scores: np.ndarray, errors: Any, targets: np.ndarray) -> np.ndarray:
        return scores + np.where(scores < targets, -errors, errors)

    def best_intercept(self, targets: np.ndarray, costs: np.ndarray) -> float:
        """Near enough to start from: the middle of the targets, or their mean or median."""
        if targets.max() - targets.min() <= -2 * self.goal:
            return float(targets.max() + targets.min()) / 2
        if self.cap == inf:
            return float(np.average(targets, weights=costs))
        return float(np.quantile(targets, 0.5, weights=costs, method="inverted_cdf"))

    def shortfalls(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.goal + np.abs(targets - scores)

    def rounded(self, width: float) -> Hinge:
        return replace(self, width=width, goal=min(self.goal + width / 2, 0.0))


@dataclass(frozen=True)
class HardMargin(Hinge):
    """Zero where y f ≥ 1, and infinite elsewhere."""

    width: float = 0.0
    cap: float = inf

    def evaluate(
        self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray
    ) -> tuple[float, np.ndarray]:
        holds = (signs_of(targets) * scores >= 1.0).all()
        return (0.0 if holds else inf), np.zeros(len(scores))


HINGE = Hinge(width=0.0, cap=1.0)
SQUARED_HINGE = Hinge(width=0.5, cap=inf)
HARD_MARGIN = HardMargin()
