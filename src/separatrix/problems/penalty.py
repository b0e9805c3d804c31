"""The penalty on the weights."""

from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined


@inlined(fuse=True)
def weight_penalty(weight: float, l1: float, l2: float) -> float:
    return abs(weight) * (l1 + 0.5 * l2 * abs(weight))


@compiled(reorder=True)
def penalty_value(weights: np.ndarray, l1: float, l2: float) -> float:
    value = 0.0
    for index in range(len(weights)):
        value += weight_penalty(weights[index], l1, l2)
    return value


@compiled(reorder=True)
def penalty_conjugate(pulls: np.ndarray, error: float, l1: float, l2: float) -> tuple[float, float]:
    """The most that pulls·w - penalty(w) can be, and a factor on the pulls that makes that zero.

    Both hold for any pulls within the distance `error` of these.
    """
    squares = largest = 0.0
    for index in range(len(pulls)):
        excess = abs(pulls[index]) - l1
        squares += 0.0 if excess <= 0.0 else excess * excess  # a NaN must come through
    for index in range(len(pulls) if l1 > 0.0 or l2 == 0.0 else 0):
        largest = max(largest, abs(pulls[index]))
    excess, largest = np.sqrt(squares) + error, largest + error
    if not excess >= 0.0:
        return np.inf, 0.0
    conjugate = 0.5 * excess * (excess / l2) if l2 > 0.0 else (np.inf if largest > l1 else 0.0)
    return conjugate, l1 / max(largest, l1) if l1 > 0.0 else 0.0


class Penalty(NamedTuple):
    """l1 ‖w‖₁ + l2/2 ‖w‖². Both strengths may be zero."""

    l1: float
    l2: float

    def value(self, weights: np.ndarray) -> float:
        return penalty_value(weights.ravel(), *self)

    def scaled(self, factor: float) -> "Penalty":
        return Penalty(self.l1 * factor, self.l2 * factor)

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)


@compiled(reorder=True)
def l1_slope(weights: np.ndarray, moves: np.ndarray, side: float) -> float:
    """The derivative of ‖w‖₁ along `moves`, just after the `weights` (1) or just before (-1)."""
    slope = 0.0
    for index in range(len(weights)):
        outward = weights[index] if weights[index] else side * moves[index]
        slope += moves[index] if outward > 0 else -moves[index]
    return slope
