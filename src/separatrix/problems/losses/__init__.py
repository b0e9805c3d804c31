"""What a solver may ask of a loss.

Every method takes the rows' `targets` and `cost_model`. A target is a position among the classes,
as an integer, or in a regression a real number. With three or more classes a row has a score for
each, and otherwise one. A row's *slope* is the derivative of cost × loss with respect to its score.
Slopes are also the dual variables: for an SVM, the slope is -λy, up to the factor C.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.dispatch import by_kind
from separatrix.compute.elementary import like
from separatrix.compute.jit import compiled, inlined

ROUNDINGS_A_TERM = 48  # a row's loss, or its dual value, is within so many roundings of the truth


class DualRow(NamedTuple):
    """A row as dual coordinate descent sees it."""

    target: Any
    cost: float
    slope: Any  # with many classes, a view of its slopes
    stiffness: float  # how far its own score falls for each unit of its slope: Qᵢᵢ


class Loss(ABC):
    # Stands for the loss in compiled code. With two classes its `cap` defines the feasible slopes:
    # those whose multiplier -y × slope lies between 0 and cap × cost. Its `stiffest` is the most
    # that the curvature can be, for each unit of cost.
    traits: Any
    name: str  # of its family

    @property
    def is_smooth(self) -> bool:
        return self.traits.stiffest < np.inf

    @abstractmethod
    def evaluate(
        self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The sum of cost × loss, and the slopes."""

    @abstractmethod
    def curvatures(self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The second derivative of cost × loss with respect to each score."""

    def slope_changes(
        self, scores: np.ndarray, changes: np.ndarray, targets: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        """What small `changes` of the scores do to the slopes."""
        return self.curvatures(scores, targets, costs) * changes

    def worst_scores(self, scores: np.ndarray, errors: Any, targets: np.ndarray) -> np.ndarray:
        """Of all within `errors` of these, the ones with the largest loss."""
        return scores - signs_of(targets) * errors

    @abstractmethod
    def feasible(self, slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The same array, moved in place into the set on which the conjugate is finite."""

    @abstractmethod
    def dual_value(self, slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> float:
        """Minus the sum of the conjugates, at feasible slopes. Concave, and zero at zero."""

    @abstractmethod
    def best_intercept(self, targets: np.ndarray, costs: np.ndarray) -> np.ndarray | float:
        """The optimal score when all these rows must get the same one. Classes come once each."""


@inlined(fuse=True)
def sign_of(label: int) -> float:
    return 1.0 if label else -1.0


@inlined(fuse=True)
def signed(value: float, label: int) -> float:
    """y × value, in the value's own precision."""
    return value if label else -value


def _class_side(target: int, toward: float) -> Any:
    return target != 0, like(toward, 0)


def _value_side(target: float, toward: float) -> Any:
    return toward > 0, like(toward, target)


# Whether a row pushes its score up, and the score that it measures its margin from. A class always
# pushes one way. A real target pushes `toward` whichever side it lies on.
side_of = by_kind({int: _class_side, float: _value_side})


@inlined(fuse=True)
def held_slope(slope: float, target: Any, most: float) -> float:
    """The nearest slope that pushes the row's own way, by at most `most`."""
    is_up = side_of(target, -slope)[0]
    return -signed(min(max(-signed(slope, is_up), 0.0), most), is_up)


@compiled(allocates=False)
def rescale_slopes(
    slopes: np.ndarray, targets: np.ndarray, costs: np.ndarray, cap: float, factors: Any
) -> None:
    """Multiply the positive slopes by one factor and the others by another; make them feasible."""
    for row in range(len(slopes)):
        factor = factors[0] if slopes[row] > 0.0 else factors[1]
        slopes[row] = held_slope(factor * slopes[row], targets[row], cap * costs[row])


def signs_of(targets: np.ndarray) -> np.ndarray:
    return 2.0 * targets - 1.0
