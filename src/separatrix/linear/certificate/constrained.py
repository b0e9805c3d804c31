"""The lower bound with penalty factors and bounds, from sums whose errors are known by column.

The penalty's conjugate is a sum over the weights. A free weight's is infinite unless its pull is
exactly zero, or presses it against a bound. `repair` proves that slopes close by make it so.
"""

from collections.abc import Iterator
from math import frexp, sqrt
from typing import NamedTuple

import numpy as np

from separatrix.compute.precise import gamma
from separatrix.linear.certificate.bound import (
    Totals,
    allowances,
    extent_before_centring,
    less_final_rounding,
    root_of,
)
from separatrix.linear.certificate.proposals import DualPoint
from separatrix.linear.certificate.repair import (
    MOST_UNKNOWNS,
    NOISE,
    Residual,
    repair_share,
    slope_unit,
)
from separatrix.linear.certificate.sums import Claim
from separatrix.linear.problem import Problem
from separatrix.problems.constraints import L1, L2, ColumnPenalty, subgradients

_CLEARLY, _FAINTLY = 10.0, 0.1  # times the change that a repair is allowed to make to a pull


class Evidence(NamedTuple):
    """Of feasible slopes r. Arrays have a row for each column, and then one for the intercept."""

    dual_value: float  # at most the true one
    objective: float
    objective_error: float
    pulls: np.ndarray  # Xᵀ r
    errors: np.ndarray
    sizes: np.ndarray  # at least ‖r ∘ column‖


def plain_bounds(
    problem: Problem,
    claim: Claim,
    totals: Totals,
    dual_point: DualPoint,
    objective: float,
    tol: float,
    subtracted_later: np.ndarray | None = None,
) -> tuple[float, float]:
    """The bound from the plain sums, and an estimate of what it would be without rounding."""
    rows, penalty, weights = problem.rows, problem.column_penalty, claim.parameters[:-1]
    later = np.zeros(1) if subtracted_later is None else subtracted_later
    extent = extent_before_centring(rows, later)
    stated = problem.loss.traits, problem.fit_intercept, rows.class_costs, extent
    dual_value, spread, error = allowances(
        *stated, claim.parameters.ravel(), claim.intercept_error, totals
    )
    pulls, goal = -totals.combination[: weights.size], (1.0 - tol) * objective
    errors = np.full(len(pulls), spread * root_of(extent.squares))
    bound = _best_bound(penalty, weights, dual_value, pulls, errors, 1.0)
    bound = less_final_rounding(bound - error, objective, len(pulls))
    if bound >= goal + 0.9 * tol * objective:
        return bound, bound
    if penalty.is_endless.any():
        penalty = penalty.holding(penalty.is_endless, weights)
    estimate = _best_bound(penalty, weights, totals.dual_value, pulls, 0.0 * errors, 1.0)
    # The repair must see the very slopes that were summed.
    if bound < goal <= estimate and dual_point.balance is None and penalty.is_free.any():
        lengths = np.sqrt(rows.column_squares + 1e-290) + 2.0 * sqrt(rows.n_rows) * np.abs(later)
        lengths = 1.01 * np.append(lengths, sqrt(rows.n_rows))[:, None]
        by_column = (
            totals.combination[:, None],
            spread * lengths,
            rows.extent.largest_cost * lengths,
        )
        evidence = Evidence(dual_value, objective, error, *by_column)
        bound = max(bound, repaired_bound(problem, claim.parameters, dual_point, evidence, tol, 1))
    return bound, estimate


def repaired_bound(
    problem: Problem,
    parameters: np.ndarray,
    dual_point: DualPoint,
    evidence: Evidence,
    tol: float,
    most_attempts: int = 4,
) -> float:
    """It makes no more repairs than it needs to come within `tol` of the objective."""
    penalty, objective = problem.column_penalty, evidence.objective
    (pulls, errors, sizes), weights = evidence[3:], parameters.reshape(evidence.pulls.shape)[:-1]
    wanted = max(0.15 * tol * objective / max(evidence.dual_value, objective), 1e-15)
    unit, best = slope_unit(problem, objective), 0.0
    l1, l2 = penalty.terms[[L1, L2], :: problem.n_scores]
    leeways = l1 + np.minimum(
        np.sqrt(objective * l2 / wanted), objective / (np.abs(weights).sum() + 1e-300)
    )
    repairs = _repairs(problem, weights, evidence, wanted, tol)
    for _, (columns, leans) in zip(range(most_attempts), repairs, strict=False):
        answering = penalty if leans else penalty.with_strengths(0.0, 0.0)
        faint = (errors + _FAINTLY * wanted * sizes)[columns]
        aims = np.zeros(pulls.shape)
        aims[columns] = -_answered(answering.on(columns), weights[columns], -pulls[columns], faint)
        of_aims, own_leeways = gamma(1) * (abs(pulls) + abs(aims)), np.append(leans * leeways, 0.0)
        residual = Residual(pulls - aims, errors + of_aims, sizes, own_leeways, aims)
        share = repair_share(problem, dual_point, residual, columns, unit, wanted)
        if not share < 1.0:
            continue
        ends, reaches = pulls.copy(), errors + share * sizes
        ends[columns] = aims[columns]
        reaches[columns] = problem.n_scores * share * own_leeways[columns, None]
        # Each multiplier moves by up to the share, and then all shrink so that none has grown.
        kept = 1.0 - share - gamma(4)
        stated = kept * evidence.dual_value, -ends[:-1], reaches[:-1], kept
        bound = _best_bound(penalty, weights, *stated) - evidence.objective_error
        best = max(best, less_final_rounding(bound, objective, weights.size))
        if best >= (1.0 - tol) * objective:
            break
    return best


def _best_bound(
    penalty: ColumnPenalty,
    weights: np.ndarray,
    dual_value: float,
    pulls: np.ndarray,
    errors: np.ndarray,
    most: float,
) -> float:
    """With the slopes times `most`, or shrunk further. The `pulls` are -Xᵀ r."""
    if not 0.0 <= dual_value < np.inf:
        return 0.0
    scales = {
        most,
        min(penalty.harmless_scale(weights, pulls, errors), most) if penalty.l1 else most,
    }
    return max(0.0, *(s * dual_value - penalty.conjugate(pulls, errors, s) for s in scales))


def _repairs(
    problem: Problem, weights: np.ndarray, evidence: Evidence, wanted: float, tol: float
) -> Iterator[tuple[np.ndarray, bool]]:
    """Which columns to repair besides the intercept, and whether to lean on their penalty."""
    penalty, (pulls, errors, sizes) = problem.column_penalty, (each[:-1] for each in evidence[3:])
    l1, l2 = penalty.terms[[L1, L2], :: problem.n_scores]
    # A bound answers a pull that presses clearly against it, whatever a repair does to that pull.
    is_open = (penalty.excess_pulls(weights, pulls) > -errors - _CLEARLY * wanted * sizes).any(
        axis=1
    )
    is_free, most = l1 + l2 == 0, MOST_UNKNOWNS // (problem.rows.n_classes - 1)
    is_endless = penalty.is_endless.reshape(weights.shape).any(axis=1)
    noises = NOISE * sqrt(problem.rows.n_rows) * sizes.max(axis=1)
    is_stiff = is_free | (noises > tol * l1 + np.sqrt(tol * evidence.objective * l2 / sizes.size))
    tried = -1
    for is_chosen in is_endless, is_free, is_stiff:
        columns = np.flatnonzero(is_chosen & (is_open | ~is_free))
        if tried < len(columns) <= most:
            tried = len(columns)
            yield columns, True
    if tried == len(columns) and not is_free[columns].all():
        yield columns, False


def _answered(
    penalty: ColumnPenalty, weights: np.ndarray, pulls: np.ndarray, faint: np.ndarray
) -> np.ndarray:
    """The nearest pulls at which these weights are optimal. Over many classes they sum to zero."""
    l1, l2, lower, upper = penalty.terms.reshape(4, *weights.shape)
    least, most = subgradients(weights, l1, lower, upper)
    pulls = np.where((np.abs(pulls) <= faint) & (l1 + l2 == 0), 0.0, pulls)
    aims = pulls.clip(least + l2 * weights, most + l2 * weights)
    if aims.shape[1] > 1:
        up, down = (np.maximum(side, 0.0).sum(axis=1, keepdims=True) for side in (aims, -aims))
        aims *= np.minimum(up, down) / (np.where(aims > 0, up, down) + 1e-300)
        # On a grid so coarse that their sum is exact.
        digits = 52 - frexp(aims.shape[1])[1]
        powers = np.frexp(np.abs(aims).max(axis=1, keepdims=True))[1].clip(-900) - digits
        aims = np.ldexp(np.trunc(np.ldexp(aims, -powers)), powers)
        aims[np.arange(len(aims)), np.abs(aims).argmax(axis=1)] -= aims.sum(axis=1)
    return aims
