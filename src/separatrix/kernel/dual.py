"""The problem behind every kernel model (Chang and Lin, ACM TIST 2, 2011):

    maximise p·β - ½ βᵀKβ   subject to   lower ≤ β ≤ upper,   Σβ = total within each group

With the residuals r = p - Kβ and an intercept b for each group, its primal is

    minimise ½ βᵀKβ + Σ_groups b × total + Σ max(upper × (r - b), lower × (r - b))

At the optimum, b is at least the residual of every coefficient that can rise, and at most that of
every one that can fall.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap
from math import isinf
from typing import Any, NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.compute.jit import compiled

_NO_TOTAL = np.zeros(1)


class Dual(NamedTuple):
    """Each array but the last has an entry for each coefficient. Some β must be feasible."""

    rows: np.ndarray  # of the kernel matrix; they may repeat
    linear: np.ndarray  # p
    lower: np.ndarray  # at most 0
    upper: np.ndarray  # at least 0
    groups: np.ndarray  # numbered from 0
    totals: np.ndarray

    def times(self, C: float) -> "Dual":
        """With the bounds and totals multiplied by C. An infinite C leaves those of zero alone."""
        lower, upper, totals = (
            np.where(limits, np.copysign(C, limits), 0.0) if isinf(C) else C * limits
            for limits in (self.lower, self.upper, self.totals)
        )
        return Dual(self.rows, self.linear, lower, upper, self.groups, totals)

    def split(self, sizes: list[int]) -> list["Dual"]:
        """Several duals with the same totals, which were stated end to end."""
        rows, linear, lower, upper, groups, totals = self
        parts = starmap(slice, pairwise(accumulate(sizes, initial=0)))
        return [Dual(rows[s], linear[s], lower[s], upper[s], groups[s], totals) for s in parts]


def classification(rows: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> Dual:
    """C-SVC at C = 1, where β = λy and 0 ≤ λ ≤ weight."""
    limits = signs * weights
    lower = np.minimum(limits, 0.0)
    return Dual(rows, signs, lower, limits - lower, np.zeros(len(rows), np.intp), _NO_TOTAL)


def nu_classification(dual: Dual, nu: float) -> Dual:
    """ν-SVC, from C-SVC's dual. Each class's multipliers sum to ν/2 of all weight, or to its own.

    The intercepts are b + ρ for the negative class and b - ρ for the positive, where y f ≥ ρ is
    the margin.
    """
    sides = dual.upper.sum(), -dual.lower.sum()
    total, groups = min(nu * sum(sides) / 2, *sides), (dual.linear > 0).astype(np.intp)
    return dual._replace(linear=0 * dual.upper, groups=groups, totals=np.array([-total, total]))


def regression(rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, epsilon: float) -> Dual:
    """SVR at C = 1. A row's first coefficient pushes its score up, and its second pushes down."""
    signs = np.repeat([1.0, -1.0], len(rows))
    dual = classification(np.tile(rows, 2), signs, np.tile(weights, 2))
    return dual._replace(linear=np.tile(targets, 2) - epsilon * signs)


def nu_regression(rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, nu: float) -> Dual:
    """ν-SVR at C = 1. The intercepts are the tube's edges, b + ε and b - ε."""
    dual, total = regression(rows, targets, weights, 0.0), nu * weights.sum() / 2
    return dual._replace(groups=np.arange(2).repeat(len(rows)), totals=np.array([total, -total]))


def one_class(rows: np.ndarray, weights: np.ndarray, nu: float) -> Dual:
    """In LIBSVM's scaling: 0 ≤ β ≤ weight, and Σβ is the share ν of all weight."""
    zeros, groups = np.zeros(len(rows)), np.zeros(len(rows), np.intp)
    return Dual(rows, zeros, zeros, weights.copy(), groups, np.array([nu * weights.sum()]))


class Solution(NamedTuple):
    support: np.ndarray  # the rows of the coefficients that are not zero
    dual_coef: np.ndarray
    intercepts: Sequence[float]  # of the groups
    norm: float  # ‖w‖ in feature space
    certificate: Certificate
    iterations: int
    method: str
    weights: np.ndarray | None = None  # w itself, for the linear kernel

    def guess_for(self, rows: np.ndarray, n_rows: int) -> np.ndarray:
        """Its coefficients on these rows of a matrix that has `n_rows`."""
        return np.bincount(self.support, self.dual_coef, n_rows).astype(float)[rows]


@compiled(keep_gil=True)
def make_feasible(dual: Any, coef: np.ndarray) -> None:
    """Clip, and shrink the side of each group that is in excess. If need be, fill up the other."""
    for group, total in enumerate(dual.totals):
        positive = negative = 0.0
        for k in range(len(coef)):
            if dual.groups[k] == group:
                coef[k] = min(max(coef[k], dual.lower[k]), dual.upper[k])
                positive, negative = positive + max(coef[k], 0.0), negative - min(coef[k], 0.0)
        excess = positive - negative - total
        if abs(excess) <= 1e-15 * (positive + negative):  # rounding must not unseat a bound
            continue
        side, mass = (1.0, positive) if excess > 0 else (-1.0, negative)
        kept, missing = max(1 - abs(excess) / mass, 0.0), max(abs(excess) - mass, 0.0)
        for k in range(len(coef)):
            if dual.groups[k] == group:
                coef[k] *= kept if side * coef[k] > 0 else 1.0
                filled = min(max(coef[k] - side * missing, dual.lower[k]), dual.upper[k])
                coef[k], missing = filled, max(missing - abs(filled - coef[k]), 0.0)


@compiled(keep_gil=True)
def best_multiple(dual: Any, coef: np.ndarray, scores: np.ndarray) -> float:
    """The factor that gives `coef` its highest value within the bounds, if all totals are zero."""
    gain, squared_norm, most = 0.0, 0.0, np.inf
    for k in range(len(coef)):
        if coef[k] != 0:
            gain, squared_norm = gain + coef[k] * dual.linear[k], squared_norm + coef[k] * scores[k]
            most = min(most, (dual.upper[k] if coef[k] > 0 else dual.lower[k]) / coef[k])
    return min(most, max(gain, 0.0) / squared_norm if squared_norm > 0 else 1.0)
