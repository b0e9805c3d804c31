"""`certify` for several two-class models on the same rows, each with its own penalty.

Their scores are one product of matrices, and so are their pulls. This has no sharp bound, so it may
fail to prove what `certify` can.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, portable
from separatrix.compute.precise import precise_dot
from separatrix.compute.threads import parallel_map
from separatrix.data.blocks import Block, Extent, MemoryRows
from separatrix.data.passes.gradient import slope_sums
from separatrix.linear.certificate.bound import (
    Totals,
    bound_despite_rounding,
    extent_before_centring,
)
from separatrix.linear.certificate.constrained import plain_bounds
from separatrix.linear.certificate.proposals import DualPoint, ListedSlopes
from separatrix.linear.certificate.sums import Claim
from separatrix.linear.problem import Problem
from separatrix.problems.losses import rescale_slopes
from separatrix.problems.losses.compiled import two_class_dual, two_class_terms
from separatrix.problems.penalty import penalty_value

_CHUNK_ROWS = 2048

_LOSS, _DUAL_VALUE, _SQUARES, _UP, _DOWN = range(5)


class Bounds(NamedTuple):
    """A row for each model."""

    intercepts: np.ndarray  # for the caller's own rows
    objectives: np.ndarray
    lower_bounds: np.ndarray
    pulls: np.ndarray


def certify_together(
    problem: Problem,
    strengths: np.ndarray,
    columns: np.ndarray,
    parameters: np.ndarray,
    slopes: np.ndarray,
    tol: float = 0.0,
) -> Bounds:
    """Each model has a row of l1 and l2, of `parameters` on `columns`, and of proposed `slopes`.

    Its other weights are zero. The slopes are made feasible in place. Free columns' pulls are
    repaired where that should bring the gap within `tol`.
    """
    rows, traits, parameters = problem.rows, problem.loss.traits, parameters.copy()
    assert isinstance(rows, MemoryRows)
    intercepts = _round_intercepts(rows.centre[columns], parameters)
    by_column = np.ascontiguousarray(parameters.T)

    def examine(chunk: Block) -> tuple[np.ndarray, np.ndarray]:
        matrix, targets, costs, first = chunk
        used = matrix if len(columns) == matrix.n_columns else matrix.take_columns(columns)
        sums = _sum_rows(traits, used.scores(by_column), targets, costs, slopes, first)
        return sums, matrix.combinations(slopes[:, first : first + len(targets)])

    most = rows.entries // (32 * rows.n_columns + 1)  # each chunk has pulls of its own to add
    chunks = rows.block.split(min(rows.n_rows // _CHUNK_ROWS, most))
    (sums, pulls), *others = parallel_map(examine, chunks)
    for other_sums, other_pulls in others:
        sums += other_sums
        pulls += other_pulls
    depth = max(max(len(chunk.targets), chunk.matrix.depth()) for chunk in chunks) + len(chunks)
    # Slopes that balance have the same pulls on the rows as they are, and on the centred ones.
    centre = rows.block.matrix.subtracted_later()
    if problem.is_constrained:
        pulls[:, :-1] -= pulls[:, -1:] * centre
        models, everything = np.empty((2, len(sums))), np.zeros(problem.shape)
        for index, own in enumerate(sums):
            at_C = problem.changed(penalty=problem.penalty.with_strengths(*strengths[index]))
            everything[np.append(columns, -1)] = parameters[index]
            claim = Claim(problem.loss, everything, None, 0.0, None)
            dual_point = DualPoint(problem.loss, ListedSlopes(slopes[index]), None)
            objective = own[_LOSS] + at_C.penalty.on(columns).value(parameters[index, :-1])
            stated = claim, _totals(own, pulls[index], depth + 2), dual_point, objective, tol
            models[:, index] = objective, plain_bounds(at_C, *stated, centre)[0]
        objectives, bounds = models
    else:
        given = problem.fit_intercept, rows.class_costs, extent_before_centring(rows, centre)
        objectives, bounds = _bounds(traits, strengths, *given, parameters, sums, pulls, depth)
    return Bounds(intercepts, objectives, bounds, pulls[:, :-1])


@compiled
def _round_intercepts(centre: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Judge each model as it will be returned, with its intercept rounded to float64."""
    intercepts = np.empty(len(parameters))
    for index in range(len(parameters)):
        own = parameters[index]
        intercepts[index] = precise_dot(own[-1], -1.0, centre, own)
        own[-1] = precise_dot(intercepts[index], 1.0, centre, own)
    return intercepts


@compiled
def _sum_rows(
    traits: Any, scores: Any, targets: Any, costs: Any, all_slopes: np.ndarray, first: int
) -> np.ndarray:
    sums = np.empty((len(all_slopes), 5))
    own_scores, own_slopes = np.empty(len(targets)), np.empty(len(targets))
    for index in range(len(all_slopes)):
        for row in range(len(targets)):
            own_scores[row] = scores[row, index]
        sums[index, _LOSS] = two_class_terms(traits, own_scores, targets, costs, own_slopes)
        slopes = all_slopes[index][first : first + len(targets)]
        rescale_slopes(slopes, targets, costs, traits.cap, (1.0, 1.0))
        sums[index, _DUAL_VALUE] = two_class_dual(traits, slopes, targets, costs)
        sums[index, _UP], sums[index, _DOWN], sums[index, _SQUARES] = slope_sums(slopes)
    return sums


@portable
def _totals(sums: np.ndarray, pulls: np.ndarray, depth: int) -> Totals:
    class_sums = np.zeros(4)
    class_sums[1], class_sums[2] = sums[_UP], sums[_DOWN]
    return Totals(sums[_LOSS], sums[_DUAL_VALUE], pulls, class_sums, sums[_SQUARES], depth, depth)


@compiled
def _bounds(
    traits: Any,
    strengths: np.ndarray,
    fit_intercept: bool,
    class_costs: np.ndarray,
    extent: Extent,
    parameters: np.ndarray,
    sums: np.ndarray,
    pulls: np.ndarray,
    depth: int,
) -> tuple[np.ndarray, np.ndarray]:
    objectives, bounds = np.empty(len(sums)), np.empty(len(sums))
    for index in range(len(sums)):
        l1, l2, own = strengths[index, 0], strengths[index, 1], sums[index]
        totals = _totals(own, pulls[index], depth)
        stated = traits, l1, l2, fit_intercept, class_costs, extent
        bounds[index] = bound_despite_rounding(*stated, parameters[index], 0.0, totals)
        objectives[index] = own[_LOSS] + penalty_value(parameters[index][:-1], l1, l2)
    return objectives, bounds
