"""The penalty on the weights: a sum over the columns, of l1 |w| + l2/2 w².

Solvers and the certificate ask three things of one weight's term: its value, its proximal step and
its conjugate, which is excess² / (2 l2) for the pull's excess over l1.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined


@inlined(fuse=True)
def weight_penalty(weight: float, l1: float, l2: float) -> float:
    return abs(weight) * (l1 + 0.5 * l2 * abs(weight))


@inlined(fuse=True)
def proximal_change(weight: float, slope: float, curvature: float, l1: float) -> float:
    """The change that minimises slope × change + curvature/2 × change² + l1 |weight + change|.

    The L2 term is part of the slope and the curvature.
    """
    if slope + l1 < curvature * weight:
        return -(slope + l1) / curvature
    if slope - l1 > curvature * weight:
        return -(slope - l1) / curvature
    return -weight


@inlined(fuse=True)
def excess_pull(pull: float, l1: float) -> float:
    """The part of a pull that the L1 term can't answer."""
    excess = abs(pull) - l1
    return 0.0 if excess <= 0.0 else excess  # a NaN must come through


@inlined(fuse=True)
def kkt_violation(weight: float, slope: float, l1: float) -> float:
    """How far a weight is from its condition of optimality. The `slope` includes the L2 term's."""
    return excess_pull(slope, l1) if weight == 0.0 else abs(slope + (l1 if weight > 0.0 else -l1))


def kkt_violations(weights: np.ndarray, slopes: np.ndarray, l1: Any) -> np.ndarray:
    """`kkt_violation` of each weight."""
    return np.maximum(np.abs(slopes + l1 * np.sign(weights)) - l1 * (weights == 0), 0.0)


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
    squares = 0.0
    for index in range(len(pulls)):
        squares += excess_pull(pulls[index], l1) * excess_pull(pulls[index], l1)
    # The bits of floats that are not negative are in the same order, and integers vectorise.
    bits: Any = 0
    for index in range(len(pulls) if l1 > 0.0 or l2 == 0.0 else 0):
        bits = max(bits, np.float64(abs(pulls[index])).view(np.int64))
    largest = np.int64(bits).view(np.float64)
    excess, largest = np.sqrt(squares) + error, largest + error
    if not excess >= 0.0:
        return np.inf, 0.0
    conjugate = 0.5 * excess * (excess / l2) if l2 > 0.0 else (np.inf if largest > l1 else 0.0)
    return conjugate, l1 / max(largest, l1) if l1 > 0.0 else 0.0


def best_common_shifts(weights: np.ndarray, l1: float, l2: float) -> np.ndarray:
    """For each row, the number whose subtraction leaves the least penalty. l1 is above 0.

    It is a median: see Li and Osher, A new median formula (2009).
    """
    count = weights.shape[1]
    if not l2:  # of the two in the middle, either will do
        ordered = np.sort(weights, axis=1)
        lower, upper = ordered[:, (count - 1) // 2], ordered[:, count // 2]
        return np.where(np.abs(lower) < np.abs(upper), lower, upper)
    marks = weights.mean(axis=1, keepdims=True) + l1 / l2 * np.linspace(-1, 1, count + 1)
    return np.sort(np.hstack([weights, marks]), axis=1)[:, count]


class Penalty(NamedTuple):
    """l1 ‖w‖₁ + l2/2 ‖w‖². Both strengths may be zero. `ColumnPenalty` adds factors and bounds."""

    l1: float
    l2: float

    def value(self, weights: np.ndarray) -> float:
        return penalty_value(weights.ravel(), *self)

    def with_strengths(self, l1: float, l2: float) -> "Penalty":
        return Penalty(l1, l2)

    def scaled(self, factor: float) -> "Penalty":
        return self.with_strengths(self.l1 * factor, self.l2 * factor)

    def on(self, columns: np.ndarray) -> "Penalty":
        """That of some columns' weights."""
        return self

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)

    def is_moving(self, weights: np.ndarray) -> np.ndarray:
        """Which weights a Newton step may change: those that sit neither at zero nor on a bound."""
        return weights != 0

    def l1_gradient(self, weights: np.ndarray) -> np.ndarray:
        return self.l1 * np.sign(weights)

    def l2_gradient(self, weights: np.ndarray) -> np.ndarray:
        return self.l2 * weights

    def l1_slope(self, weights: np.ndarray, moves: np.ndarray, side: float) -> float:
        return self.l1 and self.l1 * l1_slope(weights.ravel(), moves.ravel(), side)

    def l1_growth(self, weights: np.ndarray, moves: np.ndarray) -> float:
        return self.l1 * l1_growth(weights.ravel(), moves.ravel())

    def entry_strengths(self, slopes: np.ndarray) -> np.ndarray:
        """For each weight at zero, the l1 below which it would not stay there."""
        return np.abs(slopes)

    def violations(self, weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return kkt_violations(weights, slopes, self.l1)

    def hold(self, weights: np.ndarray, origin: Any = 0.0) -> None:
        """Keep the weights within any bounds, after a move from `origin`."""

    def shift_classes(self, weights: np.ndarray) -> None:
        """Softmax ignores what all classes share. Take off what leaves the least penalty."""
        weights -= best_common_shifts(weights, *self)[:, None]


@compiled(reorder=True)
def l1_slope(weights: np.ndarray, moves: np.ndarray, side: float) -> float:
    """The derivative of ‖w‖₁ along `moves`, just after the `weights` (1) or just before (-1)."""
    slope = 0.0
    for index in range(len(weights)):
        outward = weights[index] if weights[index] else side * moves[index]
        slope += moves[index] if outward > 0 else -moves[index]
    return slope


@compiled(reorder=True)
def l1_growth(weights: np.ndarray, moves: np.ndarray) -> float:
    """What the moves add to ‖w‖₁."""
    growth = 0.0
    for index in range(len(weights)):
        growth += abs(weights[index] + moves[index]) - abs(weights[index])
    return growth
