"""The lower bound where `bound` allows too much: for huge columns, a huge C, or no penalty.

Here each row and each column is charged for rounding at its own scale, and Xᵀ r is summed as if in
twice the precision. What is left of it may still be more than a weak penalty can answer, since the
slopes themselves have only 53 bits. `repair` then proves that exact slopes lie close by.
"""

from collections.abc import Iterator
from math import fsum, sqrt
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.precise import gamma, two_product, two_sum
from separatrix.compute.row_access import row_entry_exactly, row_span
from separatrix.data.blocks import Block
from separatrix.linear.certificate.bound import (
    best_bound,
    less_final_rounding,
    size_of_dual_value,
)
from separatrix.linear.certificate.constrained import Evidence, repaired_bound
from separatrix.linear.certificate.proposals import DualPoint
from separatrix.linear.certificate.repair import (
    MOST_UNKNOWNS,
    NOISE,
    Residual,
    repair_share,
    slope_unit,
)
from separatrix.linear.problem import Problem
from separatrix.problems.losses import ROUNDINGS_A_TERM

_TERMS_AT_ONCE = 256  # of a value, in plain float64
_UNDERFLOW = 1e-300  # stands in for a square that is too small to hold


@inlined
def _excess_of(slopes: np.ndarray) -> float:
    """Many classes' slopes sum to zero, but for the rounding of the only negative one."""
    total = lost = 0.0
    for slope in slopes[: len(slopes) if len(slopes) > 1 else 0]:
        total, of_sum = two_sum(total, slope)
        lost += of_sum
    return total + lost


@compiled
def add_exactly(storage: Any, slopes: np.ndarray, scale: float, sums: np.ndarray) -> None:
    """For each score: Xᵀ r, what its rounding lost, and the squares of its terms times `scale`."""
    for row in range(len(slopes)):
        (start, stop), excess = row_span(storage, row), _excess_of(slopes[row])
        for k in range(slopes.shape[1]):
            slope, total, lost, squares = slopes[row, k], sums[0, k], sums[1, k], sums[2, k]
            if slope == 0.0:
                continue
            missing = -excess if slope < 0.0 else 0.0
            for position in range(start, stop):
                column, value, rest = row_entry_exactly(storage, row, position)
                term, of_product = two_product(value, slope)
                total[column], of_sum = two_sum(total[column], term)
                lost[column] += of_sum + (of_product + rest * slope + value * missing)
                squares[column] += (term * scale) ** 2 + (_UNDERFLOW if value else 0.0)
            total[-1], of_sum = two_sum(total[-1], slope)
            lost[-1] += of_sum + missing
            squares[-1] += (slope * scale) ** 2 + _UNDERFLOW


class _Sums(NamedTuple):
    most_loss: float
    dual_value: float
    multipliers: float
    pulls: np.ndarray  # Xᵀ r, with a row for each column and a column for each score
    errors: np.ndarray  # of the blocks' own pulls
    sizes: np.ndarray  # Σ |each block's pulls|
    squares: np.ndarray
    n_blocks: int


def _sum(
    block: Block, dual_point: DualPoint, parameters: np.ndarray, shift: Any, unit: float
) -> tuple[Any, ...]:
    loss, n_scores, n_rows = dual_point.loss, parameters[-1].size, len(block.targets)
    losses, dual_values, sums = [], [], np.zeros((3, n_scores, len(parameters)))
    slopes, step = dual_point.slopes_in_chunks(block), max(_TERMS_AT_ONCE // n_scores, 1)
    for chunk in block.chunks(n_scores):
        matrix, targets, costs, first_id = chunk
        own = slopes[first_id - block.first_id :][: len(targets)]
        add_exactly(matrix.storage, own.reshape(len(own), -1), 1.0 / unit, sums)
        errors = matrix.score_errors(parameters) + gamma(2) * np.abs(shift)
        errors += 0.0 if chunk.has_classes else gamma(4) * np.abs(targets).max()
        scores = loss.worst_scores(matrix.scores(parameters) + shift, errors, targets)
        for rows in (slice(first, first + step) for first in range(0, len(targets), step)):
            losses.append(loss.evaluate(scores[rows], targets[rows], costs[rows])[0])
            dual_values.append(loss.dual_value(own[rows], targets[rows], costs[rows]))
    pulls, squares = (sums[0] + sums[1]).T, sums[2].T
    errors = gamma(n_rows + 2 * n_scores + 3) ** 2 * sqrt(n_rows) * unit * np.sqrt(squares)
    multipliers = np.abs(slopes).sum()
    return _total(losses), _total(dual_values), multipliers, pulls, errors, abs(pulls), squares, 1


def _total(values: list[float]) -> float:
    return fsum(values) if np.isfinite(plain := sum(values)) else plain


def sharp_bound(
    problem: Problem, parameters: np.ndarray, dual_point: DualPoint, objective: float, tol: float
) -> float:
    """It makes no more passes than it needs to come within `tol` of `objective`."""
    rows, (l1, l2), n_scores = problem.rows, problem.penalty, parameters[-1].size
    unit = slope_unit(problem, objective)
    shift = problem.rounded_intercept(parameters)[1]
    sums = _Sums(
        *rows.sum(_sum, dual_point, parameters, shift, unit, part_size=4 * parameters.size)
    )
    sizes = unit * np.sqrt(sums.squares) * (1.0 + gamma(rows.n_rows + 4))  # ‖r ∘ column‖

    errors = sums.errors + gamma(sums.n_blocks) * sums.sizes
    of_values = gamma(max(_TERMS_AT_ONCE, n_scores) + ROUNDINGS_A_TERM + sums.n_blocks)
    most_loss = sums.most_loss * (1.0 + of_values)
    objective_error = max(most_loss + problem.penalty.value(parameters[:-1]) - objective, 0.0)
    size = size_of_dual_value(sums.dual_value, sums.multipliers, rows.extent.largest_target)
    if not (np.isfinite(objective_error + size + errors.sum()) and size > 0):
        return 0.0
    if problem.is_constrained:
        values = sums.dual_value - of_values * size, objective, objective_error
        evidence = Evidence(*values, sums.pulls, errors, sizes)
        return repaired_bound(problem, parameters, dual_point, evidence, tol)
    wanted = 0.1 * tol * objective / size

    weights, best = np.abs(parameters.reshape(sizes.shape)), 0.0
    answered = _answered(sums.pulls, l1 + l2 * weights.max(axis=1, keepdims=True))
    answered[-1] = 0.0
    leeway = l1 + min(sqrt(objective * l2 / wanted), objective / (weights[:-1].sum() + 1e-300))
    for columns, leans in _repairs(problem, sizes, tol * objective, tol):
        # What those columns' pulls will be, and how far from that the penalty lets them end.
        aims, leeways = leans * answered, np.append(np.full(rows.n_columns, leans * leeway), 0.0)
        of_aims = gamma(1) * abs(sums.pulls)
        residual = Residual(sums.pulls - aims, errors + of_aims, sizes, leeways, aims)
        share = repair_share(problem, dual_point, residual, columns, unit, wanted)
        pulls = np.abs(sums.pulls) + errors + share * sizes
        strays = share * leeways[columns] + gamma(2 * n_scores) * abs(aims[columns]).sum(axis=1)
        pulls[columns] = np.abs(aims[columns]) + n_scores * strays[:, None]
        dual_value = sums.dual_value - (2.0 * share + of_values) * size
        bound = best_bound(dual_value, pulls[:-1].ravel(), 0.0, l1, l2) - objective_error
        best = max(best, less_final_rounding(bound, objective, weights.size))
        if best >= (1.0 - tol) * objective:
            break
    return best


def _repairs(
    problem: Problem, sizes: np.ndarray, goal: float, tol: float
) -> Iterator[tuple[np.ndarray, bool]]:
    """Which columns to repair besides the intercept, and whether to lean on their penalty."""
    rows, (l1, l2) = problem.rows, problem.penalty
    noises = NOISE * sqrt(rows.n_rows) * sizes[:-1].max(axis=1)
    count = np.count_nonzero(noises > tol * l1 + sqrt(goal * l2 / sizes.size))
    most = MOST_UNKNOWNS // (rows.n_classes - 1)
    stiff = np.sort(np.argsort(-noises)[: min(count, most)])
    if problem.penalty:
        yield stiff[:0], True
    if problem.penalty and count:
        yield stiff, True
    if count <= most and (count or not problem.penalty):
        yield stiff, False


def _answered(pulls: np.ndarray, most: np.ndarray) -> np.ndarray:
    """The pulls, scaled down to `most` in each column. Over many classes they sum to zero."""
    if pulls.shape[1] > 1:
        pulls = pulls - pulls.mean(axis=1, keepdims=True)
        pulls[:, -1] = -pulls[:, :-1].sum(axis=1)
    return pulls * np.minimum(most / (np.abs(pulls).max(axis=1, keepdims=True) + 1e-300), 1.0)
