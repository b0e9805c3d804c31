"""The filling of a sandwich covariance, for sampling weights and for rows in clusters.

A row's gradient g is that of its own log loss. Matrices are for the flattened parameters.
"""

from typing import Any

import numpy as np

from separatrix.data.blocks import Block, MemoryRows, Rows
from separatrix.linear.hessian import hessian
from separatrix.linear.problem import Problem
from separatrix.linear.statistics.information import gradient_spread
from separatrix.problems.losses import Loss
from separatrix.problems.penalty import Penalty

_CELLS_AT_ONCE = 1 << 21


def _tally(block: Block, class_weights: np.ndarray) -> tuple[float, int]:
    weights = block.costs / class_weights[block.targets]
    counts = np.rint(weights)
    return float(counts.sum()), int(np.count_nonzero(abs(weights - counts) > 1e-15 * weights))


def total_count(rows: Rows, class_weights: np.ndarray) -> float | None:
    """The sum of the sample weights if they are all whole numbers, and otherwise None."""
    total, n_fractions = rows.sum(_tally, class_weights)
    return None if n_fractions else total


def _sampled_spread(block: Block, loss: Loss, parameters: np.ndarray, class_weights: Any) -> Any:
    each = block.costs if class_weights is None else class_weights[block.targets]
    rows = MemoryRows(block._replace(costs=block.costs * each), max(2, parameters[-1].size))
    problem = Problem(rows, loss, Penalty(0.0, 0.0))
    curvature = hessian(problem, parameters) if parameters.ndim == 2 else np.empty(0)
    return gradient_spread(problem, parameters, curvature)


def sampled_spread(
    problem: Problem, parameters: np.ndarray, class_weights: np.ndarray | None
) -> np.ndarray:
    """Σ cost² g gᵀ. With `class_weights`, the rest of a cost is a count, and is not squared."""
    arguments = problem.loss, parameters, class_weights
    return problem.rows.sum(_sampled_spread, *arguments, part_size=parameters.size**2)


def clustered_spread(problem: Problem, parameters: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Σ s sᵀ, where s is Σ cost × g over one group (Liang and Zeger, 1986). Rows are in memory."""
    assert isinstance(problem.rows, MemoryRows)
    order, step = groups.argsort(kind="stable"), 1 + _CELLS_AT_ONCE // parameters.size
    spread, unfinished = np.zeros((parameters.size, parameters.size)), 0.0
    for first in range(0, len(order), step):
        rows = order[first : first + step]
        matrix, targets, costs, _ = problem.rows.block.take(rows)
        slopes = problem.loss.evaluate(matrix.scores(parameters), targets, costs)[1]
        gradients = matrix.to_array()[:, :, None] * slopes.reshape(len(rows), 1, -1)
        starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
        sums = np.add.reduceat(gradients.reshape(len(rows), -1), starts)
        sums[0] += unfinished
        goes_on = first + step < len(order) and groups[order[first + step]] == groups[rows[-1]]
        sums, unfinished = (sums[:-1], sums[-1]) if goes_on else (sums, 0.0)
        spread += sums.T @ sums
    return spread
