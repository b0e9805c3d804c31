"""A start for a large, noisy dual, from the model of a sample of its rows.

Nearly all its coefficients end at a bound, and the sample's model tells which. From zero, a descent
moves each of them several times: a working set of the worst rows mends f only where they lie.
"""

from collections.abc import Callable
from math import inf, sqrt

import numpy as np

from separatrix.kernel.dual import Dual
from separatrix.kernel.matrix import KernelMatrix

_FEWEST_ROWS, _SHARE = 3000, 1 / 8
_MOST_FREE = 0.5  # of the sample's support vectors; from there on the start saves nothing


def start_from_sample(
    matrix: KernelMatrix, dual: Dual, solve: Callable[[Dual], np.ndarray]
) -> np.ndarray | None:
    """Feasible coefficients, or None where they would not help. `solve` need only be rough."""
    ranges, rows = dual.upper - dual.lower, np.flatnonzero(np.bincount(dual.rows))
    if len(rows) < _FEWEST_ROWS or ranges.max() == inf or not matrix.positive_semidefinite:
        return None
    is_drawn = np.zeros(rows[-1] + 1, bool)
    is_drawn[np.random.default_rng(0).choice(rows, int(_SHARE * len(rows)), replace=False)] = True
    if (sample := _part_of(dual, is_drawn[dual.rows])) is None:
        return None
    coef = solve(sample)
    support = coef.nonzero()[0]
    if not ((sample.lower < coef) & (coef < sample.upper)).sum() < _MOST_FREE * len(support):
        return None
    scores = np.zeros(len(is_drawn))
    scores[rows] = matrix.rough.product(rows, sample.rows[support], coef[None, support])[0]
    return _filled_in_order(dual, dual.linear - scores[dual.rows])


def _part_of(dual: Dual, is_kept: np.ndarray) -> Dual | None:
    """Each group's total falls as its bounds do. None if a group is left without a row."""
    ranges = dual.upper - dual.lower
    shares = np.bincount(dual.groups, ranges * is_kept) / np.bincount(dual.groups, ranges)
    rows, linear, lower, upper, groups = (field[is_kept] for field in dual[:-1])
    part = Dual(rows, linear, lower, upper, groups, dual.totals * shares)
    # Halfway, in ratio, to the C at which the sample's losses would weigh as much as all rows' do.
    return part.times(1 / sqrt(_SHARE)) if shares.all() else None


def _filled_in_order(dual: Dual, residuals: np.ndarray) -> np.ndarray:
    """The largest residuals of each group get their upper bounds, until it has its total."""
    coef, order = dual.lower.copy(), residuals.argsort(kind="stable")[::-1]
    for group, total in enumerate(dual.totals):
        own = order[dual.groups[order] == group]
        missing = total - coef[own].sum() - (dual.upper - dual.lower)[own].cumsum()
        coef[own] = np.clip(dual.upper[own] + missing, dual.lower[own], dual.upper[own])
    return coef
