"""A penalty with a factor for each column, and bounds on each weight.

A weight's term is factor × (l1 |w| + l2/2 w²) between its bounds, and infinite outside them. A
weight whose term is zero there is *free*. Methods take arrays of any shape with an entry for each
weight.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.caching import cached_property
from separatrix.compute.jit import compiled, inlined
from separatrix.compute.precise import gamma
from separatrix.problems.penalty import Penalty, best_common_shifts, excess_pull, l1_slope

L1, L2, LOWER, UPPER = range(4)  # the rows of `ColumnPenalty.terms`


class Constraints(NamedTuple):
    """Each has a row for each column of the data, and a column for each score."""

    factors: np.ndarray  # the same for all scores
    lower: np.ndarray
    upper: np.ndarray

    def among(self, present: np.ndarray) -> "Constraints":
        """For a fit to some of the classes. Two have one score, which is their difference."""
        if self.lower.shape[1] in (1, len(present)):
            return self
        factors, lower, upper = (each[:, present] for each in self)
        if len(present) == 2:
            lower, upper = lower[:, 1:] - upper[:, :1], upper[:, 1:] - lower[:, :1]
        return Constraints(factors[:, : lower.shape[1]], lower, upper)

    def holding(self, held: np.ndarray, weights: np.ndarray) -> "Constraints":
        """With the `held` ones fixed at these weights."""
        factors, lower, upper = self
        held, weights = held.reshape(lower.shape), weights.reshape(lower.shape)
        return Constraints(factors, np.where(held, weights, lower), np.where(held, weights, upper))


def excess_pulls(weights: Any, slopes: Any, l1: Any, lower: Any, upper: Any) -> np.ndarray:
    """How hard each weight is pulled in a direction that is open to it, beyond its L1 term."""
    least, most = subgradients(weights, l1, lower, upper)
    return np.maximum(-slopes - most, least + slopes)


def subgradients(weights: Any, l1: Any, lower: Any, upper: Any) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest pull that a weight's L1 term and its bounds can answer."""
    least = np.where(weights <= lower, -np.inf, np.where(weights > 0, l1, -l1))
    return least, np.where(weights >= upper, np.inf, np.where(weights < 0, -l1, l1))


@inlined
def _conjugate(pull: float, l1: float, l2: float, lower: float, upper: float) -> Any:
    """The most that pull × w - term(w) can be, and the size of what was added to get it."""
    excess = excess_pull(pull, l1)
    weight = min(max(np.copysign(excess / l2, pull) if excess else 0.0, lower), upper)
    if not abs(weight) + excess < np.inf:
        return np.inf, np.inf
    net, half = pull - np.copysign(l1, weight), 0.5 * l2 * weight
    return weight * (net - half), abs(weight) * (abs(net) + abs(half))


@compiled(allocates=False)
def _sum_conjugates(terms: np.ndarray, pulls: np.ndarray, errors: np.ndarray, scale: float) -> Any:
    total = size = 0.0
    for index in range(len(pulls)):
        own = terms[L1, index], terms[L2, index], terms[LOWER, index], terms[UPPER, index]
        pull, error = pulls[index], errors[index]
        error += gamma(4) * (abs(pull) + error)
        if scale * (abs(pull) + error) <= own[L1] and own[LOWER] <= 0.0 <= own[UPPER]:
            continue
        # A convex function is greatest at an end of an interval.
        one, other = (
            _conjugate(scale * (pull - error), *own),
            _conjugate(scale * (pull + error), *own),
        )
        total, size = total + max(one[0], other[0]), size + max(one[1], other[1])
    return total, size


class ColumnPenalty(Penalty):
    """`l1` and `l2` are the strengths at a factor of 1. Its own arrays are flat."""

    constraints: Constraints

    def __new__(cls, l1: float, l2: float, constraints: Constraints) -> "ColumnPenalty":
        penalty = super().__new__(cls, l1, l2)
        penalty.constraints = constraints
        return penalty

    def __getnewargs__(self) -> tuple[Any, ...]:
        return *self, self.constraints

    @cached_property
    def terms(self) -> np.ndarray:
        factors, lower, upper = self.constraints
        return np.array([self.l1 * factors, self.l2 * factors, lower, upper]).reshape(4, -1)

    @cached_property
    def is_free(self) -> np.ndarray:
        return self.terms[L1] + self.terms[L2] == 0

    @cached_property
    def cone(self) -> "ColumnPenalty":
        """Its bounds are on the directions in which weights can move without end, at no cost."""
        factors, *bounds = self.constraints
        is_free = self.is_free.reshape(factors.shape)
        ends = (np.where(is_free & np.isinf(bound), bound, 0.0) for bound in bounds)
        return ColumnPenalty(0.0, 0.0, Constraints(factors, *ends))

    @cached_property
    def is_endless(self) -> np.ndarray:
        """Nothing but the rows limits these weights."""
        return self.cone.terms[LOWER] < self.cone.terms[UPPER]

    @cached_property
    def box(self) -> np.ndarray:
        """All the lower bounds and then all the upper ones, each followed by the intercepts'."""
        ends = np.full((2, self.constraints.lower.shape[1]), [[-np.inf], [np.inf]])
        return np.hstack([self.terms[LOWER:], ends]).ravel()

    def __bool__(self) -> bool:
        """Is any weight penalised that is not fixed?"""
        return bool((~self.is_free & (self.terms[LOWER] < self.terms[UPPER])).any())

    def with_strengths(self, l1: float, l2: float) -> "ColumnPenalty":
        return ColumnPenalty(l1, l2, self.constraints)

    def on(self, columns: np.ndarray) -> "ColumnPenalty":
        some = Constraints(*(each[columns] for each in self.constraints))
        return ColumnPenalty(self.l1, self.l2, some)

    def holding(self, held: np.ndarray, weights: np.ndarray) -> "ColumnPenalty":
        return ColumnPenalty(self.l1, self.l2, self.constraints.holding(held, weights))

    def value(self, weights: np.ndarray) -> float:
        (l1, l2, lower, upper), weights = self.terms, weights.ravel()
        if (weights < lower).any() or (weights > upper).any():
            return np.inf
        sizes = np.abs(weights)
        return float((sizes * (l1 + 0.5 * l2 * sizes)).sum())

    def l1_gradient(self, weights: np.ndarray) -> np.ndarray:
        return self.terms[L1].reshape(weights.shape) * np.sign(weights)

    def l2_gradient(self, weights: np.ndarray) -> np.ndarray:
        return self.terms[L2].reshape(weights.shape) * weights

    def l1_slope(self, weights: np.ndarray, moves: np.ndarray, side: float) -> float:
        return self.l1 and l1_slope(weights.ravel(), self.terms[L1] * moves.ravel(), side)

    def l1_growth(self, weights: np.ndarray, moves: np.ndarray) -> float:
        return float((self.terms[L1] * (np.abs(weights + moves) - np.abs(weights)).ravel()).sum())

    def excess_pulls(self, weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        l1, _, lower, upper = self.terms.reshape(4, *weights.shape)
        return excess_pulls(weights, slopes, l1, lower, upper)

    def entry_strengths(self, slopes: np.ndarray) -> np.ndarray:
        factors, lower, upper = (each.reshape(slopes.shape) for each in self.constraints)
        return np.maximum(slopes * (lower < 0), -slopes * (upper > 0)) / (factors + 1e-150)

    def violations(self, weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return np.maximum(self.excess_pulls(weights, slopes), 0.0)

    def is_at_bound(self, weights: np.ndarray) -> np.ndarray:
        _, _, lower, upper = self.terms.reshape(4, *weights.shape)
        return (weights <= lower) | (weights >= upper)

    def is_moving(self, weights: np.ndarray) -> np.ndarray:
        has_kink = self.terms[L1].reshape(weights.shape) > 0
        return ~(self.is_at_bound(weights) | (has_kink & (weights == 0)))

    def hold(self, weights: np.ndarray, origin: Any = 0.0) -> None:
        """Put on its bound any weight that is beyond it, or off it by the move's rounding."""
        _, _, lower, upper = self.terms.reshape(4, *weights.shape)
        slack = gamma(8) * (np.abs(origin) + np.abs(weights))
        np.copyto(weights, lower, where=weights - slack <= lower)
        np.copyto(weights, upper, where=weights + slack >= upper)

    def shift_classes(self, weights: np.ndarray, shifts: np.ndarray | None = None) -> None:
        if shifts is None:
            shifts = weights.mean(axis=1)
            if self.l1:
                is_free = self.constraints.factors[:, 0] == 0
                shifts = np.where(is_free, shifts, best_common_shifts(weights, self.l1, self.l2))
        _, lower, upper = self.constraints
        shifts = shifts.clip((weights - upper).max(axis=1), (weights - lower).min(axis=1))[:, None]
        weights -= shifts
        self.hold(weights, shifts)

    def conjugate(self, pulls: np.ndarray, errors: np.ndarray, scale: float) -> float:
        """At least the most that scale × pulls·w - penalty(w) can be, for pulls within `errors`."""
        total, size = _sum_conjugates(self.terms, pulls.ravel(), errors.ravel(), scale)
        return total + gamma(pulls.size + 8) * size if size < np.inf else np.inf

    def harmless_scale(self, weights: np.ndarray, pulls: np.ndarray, errors: np.ndarray) -> float:
        """A factor after which the L1 terms answer all pulls that no bound does."""
        (l1, _, lower, upper), weights, pulls = self.terms, weights.ravel(), pulls.ravel()
        sizes = np.maximum(pulls * (weights < upper), -pulls * (weights > lower)) + errors.ravel()
        largest = np.divide(sizes, l1, out=np.zeros(len(l1)), where=l1 > 0).max(initial=1.0)
        return (1.0 - gamma(16)) / largest
