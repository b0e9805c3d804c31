"""Checks of the proofs that classes can't be separated, or that they can.

Both proofs rest on equalities, which float64 can meet only to within rounding. So each is checked
against the sizes of its own terms: it then holds exactly for values that differ from the caller's
in their last few bits.
"""

from typing import Any

import numpy as np

from separatrix.compute.precise import gamma
from separatrix.data.blocks import Block
from separatrix.data.extremes import class_extremes
from separatrix.data.matrix import Matrix
from separatrix.linear.certificate.sharp import add_exactly
from separatrix.linear.problem import Problem
from separatrix.problems.losses import signs_of

_SAME_POINT = gamma(8)  # each weight is rounded, and then scaled to its class's total
_CLEARLY = 1e4  # times its allowance, by which a separating direction must raise some margin


def hull_gap(matrix: Matrix, signed_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Σ weight × y x, for each column and for the implied 1, and the sizes of its terms."""
    sums, sizes = np.zeros((3, 1, matrix.n_columns + 1)), np.zeros(matrix.n_columns + 1)
    add_exactly(matrix.storage, signed_weights[:, None], 0.0, sums)
    matrix.transformed(np.absolute).add_combination(np.abs(signed_weights), sizes)
    return sums[0, 0] + sums[1, 0], sizes


def hulls_meet(block: Block, weights: np.ndarray, fit_intercept: bool) -> bool:
    """Do the classes have the same mean under these weights? With no intercept: is Σ w y x zero?"""
    if not (weights.min() >= 0 and weights.any()):
        return False
    for matrix in block.matrix, block.matrix.as_given():  # the centre may be far from these rows
        differences, sizes = hull_gap(matrix, signs_of(block.targets) * weights)
        if not (np.abs(differences) <= _SAME_POINT * sizes)[: None if fit_intercept else -1].all():
            return False
    return True


def _margins(block: Block, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By how much each row's own class beats each other, and the most that can be off."""
    matrix, targets, _, _ = block
    scores, errors = matrix.scores(direction), matrix.score_errors(direction)
    errors += gamma(2) * np.abs(matrix.centre) @ np.abs(direction[:-1])  # the values' last bit
    if scores.ndim == 1:
        return signs_of(targets) * scores, errors
    own = np.arange(len(targets)), targets
    return scores[own][:, None] - scores, errors[own][:, None] + errors


def _largest_margins(block: Block, parameters: np.ndarray) -> list[Any]:
    return [_margins(chunk, parameters)[0].max() for chunk in block.chunks(parameters[-1].size)]


def largest_margin(problem: Problem, parameters: np.ndarray) -> float:
    return np.max(problem.rows.sum(_largest_margins, parameters))


def _count_moves(block: Block, direction: np.ndarray) -> np.ndarray:
    """The margins that it lowers, and those that it raises."""
    counts = np.zeros(2, np.intp)
    for chunk in block.chunks(direction[-1].size):
        margins, errors = _margins(chunk, direction)
        counts += margins.size - (margins >= -2 * errors).sum(), (margins > _CLEARLY * errors).sum()
    return counts


def separates(problem: Problem, direction: np.ndarray) -> bool:
    """Does moving along `direction` raise some margin, and lower none beyond its own rounding?"""
    lowered, raised = problem.rows.sum(_count_moves, direction)
    return bool(raised and not lowered)


def columns_that_separate_alone(problem: Problem) -> np.ndarray:
    """Those with one class at or above some value, and all the others at or below it."""
    rows = problem.rows
    least = class_extremes(rows)
    found = np.zeros(rows.n_columns, np.bool_)
    sides = (least[0], -least[1]), (least[1], -least[0])
    for (floors, ceilings), may_lead in zip(sides, _may_lead(problem), strict=True):
        ordered = np.sort(ceilings, axis=0)
        first = ordered[-1]
        others = np.where(ceilings == first, ordered[-2], first)  # the top of the other classes
        if problem.fit_intercept:
            found |= ((floors >= others) & may_lead).any(axis=0) & (floors.min(axis=0) < first)
        else:
            leads = (floors >= 0) & (others <= 0) & may_lead
            found |= leads.any(axis=0) & least.any(axis=(0, 1))
    return np.flatnonzero(found)


def _may_lead(problem: Problem) -> list[Any]:
    """By class and column: can its weight rise above the others' without end? And fall below?"""
    if not problem.is_constrained:
        return [True, True]
    _, lower, upper = problem.column_penalty.cone.constraints
    rises, falls = upper.T > 0, lower.T < 0
    if problem.n_scores == 1:  # the first class's weight is zero
        rises, falls = (np.vstack([np.zeros_like(each), each]) for each in (rises, falls))
    pairs = (rises, falls), (falls, rises)
    return [own | (rest.sum(axis=0) - rest == len(rest) - 1) for own, rest in pairs]
