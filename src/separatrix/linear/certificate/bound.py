"""The lower bound from sums in plain float64, less the most that their rounding can have added.

A sum of products in which each term is rounded at most k times is off by at most γ(k) × the sum of
their sizes, in any order of summation (Higham, Accuracy and Stability of Numerical Algorithms,
chapter 3). Cauchy and Schwarz turn those sizes into norms. ‖X‖ is the centred rows' Frobenius norm.
"""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, portable
from separatrix.compute.precise import gamma
from separatrix.data.blocks import Extent, Rows
from separatrix.problems.losses import ROUNDINGS_A_TERM
from separatrix.problems.penalty import penalty_conjugate, penalty_value


class Totals(NamedTuple):
    """Over all rows, for feasible slopes r."""

    loss: float
    dual_value: float
    combination: np.ndarray  # Xᵀ r, flat
    class_sums: np.ndarray  # of `add_class_sums`, flat
    squares: float  # ‖r‖²
    depth: int  # the most additions that any term of the combination went through
    value_depth: int  # and any term of the loss or the dual value


@portable
def best_bound(dual_value: float, pulls: np.ndarray, error: float, l1: float, l2: float) -> float:
    """The best of the bounds from the slopes as they are, and shrunk by a common factor.

    The dual value is concave and zero at zero, so shrinking keeps at least that share of it. The
    true pulls lie within the distance `error` of these.
    """
    conjugate, harmless = penalty_conjugate(pulls, error, l1, l2)
    if not 0.0 < dual_value < np.inf:
        return 0.0
    if l1 > 0.0:
        return max(dual_value - conjugate, dual_value * harmless)
    if 2.0 * conjugate > dual_value:
        return 0.25 * dual_value * (dual_value / conjugate)
    return dual_value - conjugate


@portable
def size_of_dual_value(dual_value: float, multipliers: float, target: float) -> float:
    """At least the sum of its terms' sizes: the hinges' are λ × a goal or target, and -λ²/4c."""
    return abs(dual_value) + 2.0 * multipliers * (1.0 + 2.0 * target)


@portable
def less_final_rounding(bound: float, objective: float, n_weights: int) -> float:
    """For the penalty's sums, and for C and the weights of rows, which were multiplied out."""
    bound -= gamma(n_weights + 8) * 2.0 * objective
    return bound if bound > 0.0 else 0.0


@portable
def root_of(squares: float) -> float:
    """At least the true norm, whatever the rounding and the underflow in a sum of squares."""
    return 1.01 * sqrt(squares + 1e-290)


def extent_before_centring(rows: Rows, centre: np.ndarray) -> Extent:
    """For products from which this `centre` is only subtracted afterwards."""
    norm = sqrt(rows.extent.squares) + 2.0 * sqrt(rows.n_rows * float(centre @ centre))
    return Extent(norm * norm, *rows.extent[1:])


@portable
def allowances(
    traits: Any,
    fit_intercept: bool,
    class_costs: np.ndarray,
    extent: Extent,
    parameters: np.ndarray,
    intercept_error: float,
    totals: Totals,
) -> tuple[float, float, float]:
    """The least dual value, the pulls' error for each unit of ‖X‖, and the objective's error."""
    n_scores = 1 if len(class_costs) == 2 else len(class_costs)
    n_weights, total_cost, multipliers = len(parameters) - n_scores, 0.0, 0.0
    of_sums = gamma(totals.depth + n_scores + 2)
    of_values = gamma(totals.value_depth + ROUNDINGS_A_TERM)

    # The slopes never sum to exactly zero. Mixing in a share of a dual point whose multipliers are
    # at most the costs makes them. With classes, that point's dual value is not negative.
    share = 0.0
    for k in range(len(class_costs)):
        outgoing = incoming = 0.0
        for other in range(len(class_costs)):
            outgoing += totals.class_sums[k * len(class_costs) + other]
            incoming += totals.class_sums[other * len(class_costs) + k]
        total_cost, multipliers = total_cost + class_costs[k], multipliers + outgoing
        if fit_intercept:
            share += (abs(outgoing - incoming) + of_sums * (outgoing + incoming)) / class_costs[k]
    size = size_of_dual_value(totals.dual_value, multipliers, extent.largest_target)
    dual_value = (1.0 - min(share, 1.0)) * totals.dual_value - of_values * (size + totals.loss)
    if extent.largest_target:
        dual_value -= share * total_cost * (1.0 + 2.0 * extent.largest_target)
    mixed_in = share * sqrt(2.0 * extent.largest_cost) * sqrt(total_cost)
    norm, spread = root_of(extent.squares), (of_sums + share) * root_of(totals.squares) + mixed_in

    # The scores are off by at most this, as a norm in which each row counts by its cost.
    of_scores = gamma(extent.longest_row + 4)
    weights = root_of(2.0 * penalty_value(parameters[:n_weights], 0.0, 1.0))
    intercepts = sqrt(2.0 * penalty_value(parameters[n_weights:], 0.0, 1.0))
    moved = of_scores * sqrt(extent.largest_cost) * norm * weights
    moved += (of_scores * (intercepts + extent.largest_target) + intercept_error) * sqrt(total_cost)
    # A loss's slope is at most its cap. Where its curvature is at most β, so is its root's √(β/2).
    root_moved = moved * sqrt(0.5 * traits.stiffest)
    loss_error = moved * traits.cap * sqrt(2.0 * total_cost)
    if traits.stiffest < np.inf:
        loss_error = root_moved * (2.0 * sqrt(totals.loss) + root_moved)
    return dual_value, spread, loss_error + of_values * totals.loss


@compiled(reorder=True, allocates=False)
def bound_despite_rounding(
    traits: Any,
    l1: float,
    l2: float,
    fit_intercept: bool,
    class_costs: np.ndarray,
    extent: Extent,
    parameters: np.ndarray,
    intercept_error: float,
    totals: Totals,
) -> float:
    """The objective's own error comes off the bound too, so that the gap is never understated.

    `parameters` may leave out weights that are zero.
    """
    dual_value, spread, objective_error = allowances(
        traits, fit_intercept, class_costs, extent, parameters, intercept_error, totals
    )
    n_scores = 1 if len(class_costs) == 2 else len(class_costs)
    pulls = totals.combination[: len(totals.combination) - n_scores]
    bound = best_bound(dual_value, pulls, spread * root_of(extent.squares), l1, l2)
    objective = totals.loss + penalty_value(parameters[: len(parameters) - n_scores], l1, l2)
    return less_final_rounding(bound - objective_error, objective, len(pulls))
