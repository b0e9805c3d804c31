"""The penalty on the weights."""

from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import vectorised


class Penalty(NamedTuple):
    """l1 ‖w‖₁ + l2/2 ‖w‖². Both strengths may be zero."""

    l1: float
    l2: float

    def value(self, weights: np.ndarray) -> float:
        value = 0.5 * self.l2 * np.vdot(weights, weights) if self.l2 else 0.0
        return float(value + self.l1 * np.abs(weights).sum() if self.l1 else value)

    def conjugate(self, pulls: np.ndarray) -> float:
        """The most that pulls·w - penalty(w) can be, over all w."""
        excess = np.maximum(np.abs(pulls) - self.l1, 0.0) if self.l1 else pulls
        if self.l2:
            return 0.5 * float(np.vdot(excess, excess)) / self.l2
        return np.inf if excess.any() else 0.0

    def scaled(self, factor: float) -> "Penalty":
        return Penalty(self.l1 * factor, self.l2 * factor)

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)


@vectorised
def l1_slope(weights: np.ndarray, moves: np.ndarray, side: float) -> float:
    """The derivative of ‖w‖₁ along `moves`, just after the `weights` (1) or just before (-1)."""
    slope = 0.0
    for index in range(len(weights)):
        outward = weights[index] if weights[index] else side * moves[index]
        slope += moves[index] if outward > 0 else -moves[index]
    return slope
