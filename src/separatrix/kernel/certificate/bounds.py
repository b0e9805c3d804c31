"""The objective and the lower bound, from coefficients β and scores Kβ with known errors.

Each allowance is a worst case in the standard model, where one operation has a relative error of at
most U (Higham, Accuracy and Stability of Numerical Algorithms, 2002). A sum by `precise_dot` is off
by under 2 U times the sizes of its terms. The allowances also cover a dual whose linear terms,
bounds and totals were each rounded twice, as C × sample weight × class weight is.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.compute.jit import compiled
from separatrix.compute.precise import precise_dot
from separatrix.kernel.dual import Dual
from separatrix.kernel.matrix import U

_HIGHER_ORDERS = 1.02  # covers products of errors, and the rounding of the allowances themselves
_TIE = 1 + 128 * U  # sums of bounds this close count as equal. Any intercept gives true bounds


class Bounds(NamedTuple):
    objective: float
    objective_error: float  # the most by which the exact objective can be higher
    dual: float  # proved: it is already lowered by its own error
    dual_error: float
    squared_norm: float  # ‖w‖² = βᵀKβ

    @property
    def gap(self) -> float:
        return self.objective + self.objective_error - self.dual

    def certificate(self, dual: Dual, tol: float, positive_semidefinite: bool) -> Certificate:
        """The objective's error comes off the bound, so that the exact gap is no wider."""
        if positive_semidefinite:
            bound = self.dual - self.objective_error
            if bound < 0 < self.objective and tol < 1 and not dual.totals.any():
                bound = 0.0  # β = 0 is feasible
            return Certificate.from_bounds(self.objective, bound, tol)
        # The gap still measures how far the optimality conditions are from holding.
        is_stationary = self.gap <= tol * abs(self.dual) < inf
        return Certificate(self.objective, -inf, inf, "stationary" if is_stationary else "stopped")


@compiled(keep_gil=True)
def score_errors(coef: np.ndarray, sizes: np.ndarray, rounding: float) -> np.ndarray:
    """For sums whose term β[j] K[i, j] is off by at most rounding × |β[j]| sizes[i] sizes[j]."""
    errors, extent = np.empty(len(coef)), 0.0
    for k in range(len(coef)):
        extent += abs(coef[k]) * sizes[k]
    for k in range(len(coef)):
        errors[k] = _HIGHER_ORDERS * rounding * extent * sizes[k]
    return errors


@compiled(keep_gil=True)
def _best_intercepts(dual: Any, kinks: Any, group: int, start: float, end: float) -> Any:
    """The least and the greatest b that minimise the primal, which has a kink at each residual.

    Its slope is total - Σ lower over the kinks below b - Σ upper over those above. The caller knows
    that this changes sign from `start` to `end`, so only the kinks there are searched.
    """
    below, above = max(dual.totals[group], 0.0), max(-dual.totals[group], 0.0)
    near, count, before, after = np.empty((len(kinks), 3)), 0, -np.inf, np.inf
    lowest, highest = np.inf, -np.inf
    for k, kink in enumerate(kinks):
        if dual.groups[k] != group:
            continue
        if kink < start:
            below, before = below - dual.lower[k], max(before, kink)
        elif kink > end:
            above, after = above + dual.upper[k], min(after, kink)
        else:
            near[count, 0], near[count, 1], near[count, 2] = kink, -dual.lower[k], dual.upper[k]
            count, lowest, highest = count + 1, min(lowest, kink), max(highest, kink)
    span = before if before > -np.inf else lowest, after if after < np.inf else highest
    least = _first_rise(near[:count], below, above, span, True)
    return least, _first_rise(near[:count], below, above, (least, span[1]), False)


@compiled(keep_gil=True)
def _first_rise(near: Any, below: float, above: float, span: Any, or_level: bool) -> float:
    """The first kink after which the slope is positive, by bisection."""
    low, high = span
    while low < high:
        middle = low / 2 + high / 2
        middle, left, right, down, up = middle if middle < high else low, low, high, below, above
        for j in range(len(near)):
            kink = near[j, 0]
            left = max(left, kink if kink <= middle else low)
            right = min(right, high if kink <= middle else kink)
            down += near[j, 1] if kink <= middle else 0.0
            up += 0.0 if kink <= middle else near[j, 2]
        rises = down * _TIE >= up if or_level else down > up * _TIE
        low, high = (low, left) if rises else (right, high)
    return low


@compiled(keep_gil=True)
def _cost_of_balancing(dual: Any, coef: Any, lows: Any, highs: Any, sizes: Any, group: int) -> Any:
    """The most that the dual loses when the group's sum is made exact, as weak duality needs.

    Moving coefficients by δ in all costs at most δ (|r| + δ K[k, k]) for the dearest that moves.
    One that has room for all of δ will do. The rounded sum may hide which way it must move.
    """
    members, mass = np.empty(len(coef)), 0.0
    for k in range(len(coef)):
        members[k] = dual.groups[k] == group
        mass += members[k] * abs(coef[k])
    excess = abs(precise_dot(-dual.totals[group], 1.0, coef, members)) + 8 * U * mass
    worst, all_moves = 0.0, len(dual.totals) * excess  # all the groups' moves meet in the square
    for side in range(2):
        limits, cheapest, dearest = dual.upper if side else dual.lower, np.inf, 0.0
        for k in range(len(coef)):
            room = abs(limits[k] - coef[k]) if members[k] else 0.0
            rate = max(highs[k], -lows[k]) + all_moves * sizes[k] ** 2
            cheapest = min(cheapest, rate if room > 2 * excess else np.inf)
            dearest = max(dearest, rate if room > 0 else 0.0)
        worst = max(worst, min(cheapest, dearest))
    return _HIGHER_ORDERS * excess * worst


@compiled
def bounds_from_scores(
    dual: Any, coef: Any, scores: Any, errors: Any, sizes: Any, lift: float
) -> Any:
    """`Bounds`, the best intercepts, and which rows may have a loss or a say in an intercept.

    The lower bound also holds for K with its diagonal raised by lift × sizes².
    """
    n, linear, lower, upper = len(coef), dual.linear, dual.lower, dual.upper
    lows, highs, kinks = np.empty(n), np.empty(n), np.empty(n)  # the first two enclose the residual
    norm_error = terms = diagonal = 0.0
    for k in range(n):
        error = errors[k] + 6 * U * (abs(linear[k]) + abs(scores[k]))
        lows[k], highs[k] = linear[k] - scores[k] - error, linear[k] - scores[k] + error
        # The worse end, or rounding at a kink could cost a row with a huge bound more than the gap.
        kinks[k] = highs[k] if upper[k] > -lower[k] else lows[k]
        if coef[k] != 0:
            norm_error += abs(coef[k]) * errors[k] / 2
            terms += abs(coef[k]) * (abs(linear[k]) + abs(scores[k]))
            diagonal += (coef[k] * sizes[k]) ** 2
        terms += 0.0 if lower[k] <= coef[k] <= upper[k] else np.inf
    norm_error += 10 * U * terms
    dual_error, loss_error = norm_error + _HIGHER_ORDERS * lift * diagonal / 2, 0.0
    intercepts, is_near = np.empty(len(dual.totals)), np.empty(n, np.bool_)
    slopes, excesses = np.empty(n), np.empty(n)
    for group in range(len(dual.totals)):
        top, bottom = -np.inf, np.inf  # the best intercepts lie within the worst KKT violation
        for k in range(n):
            top = max(top, kinks[k] if dual.groups[k] == group and coef[k] < upper[k] else -np.inf)
            if dual.groups[k] == group and coef[k] > lower[k]:
                bottom = min(bottom, kinks[k])
        least, greatest = _best_intercepts(dual, kinks, group, min(top, bottom), max(top, bottom))
        b = intercepts[group] = (least + greatest) / 2 if abs(least + greatest) < np.inf else 0.0
        dual_error += _cost_of_balancing(dual, coef, lows, highs, sizes, group)
        loss_error += 8 * U * abs(b * dual.totals[group])
        for k in range(n):
            if dual.groups[k] == group:
                excess = excesses[k] = linear[k] - scores[k] - b
                slopes[k] = upper[k] if excess > 0 else lower[k] if excess < 0 else 0.0
                # The loss is convex in the residual, so it is greatest at one end.
                most = upper[k] * (highs[k] - b) if highs[k] > b else 0.0
                most = max(most, lower[k] * (lows[k] - b) if lows[k] < b else 0.0)
                loss_error += (1 + 10 * U) * most - slopes[k] * excess
                is_near[k] = (upper[k] > 0 and highs[k] >= least) or (
                    lower[k] < 0 and lows[k] <= greatest
                )
    norm = precise_dot(0.0, 1.0, coef, scores)
    objective = precise_dot(norm / 2, 1.0, slopes, excesses)
    objective = precise_dot(objective, 1.0, dual.totals, intercepts)
    objective_error = _HIGHER_ORDERS * (norm_error + loss_error)
    value = precise_dot(-norm / 2, 1.0, coef, linear) - dual_error
    if not abs(objective) + objective_error < np.inf:  # as when a hard margin is not surely kept
        objective, objective_error = np.inf, 0.0
    value = value if value < np.inf else -np.inf
    return Bounds(objective, objective_error, value, dual_error, norm), intercepts, is_near


@compiled(keep_gil=True)
def objective_at_zero(dual: Any) -> float:
    """That of the best model with w = 0."""
    objective = 0.0
    for group, total in enumerate(dual.totals):
        b, _ = _best_intercepts(dual, dual.linear, group, -np.inf, np.inf)
        objective += b * total
        for k, linear in enumerate(dual.linear):
            if dual.groups[k] == group and linear != b:
                objective += (linear - b) * (dual.upper[k] if linear > b else dual.lower[k])
    return objective
