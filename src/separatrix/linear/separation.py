"""Show that the log loss has no minimum, where the weights or some of them are unpenalised.

It has none exactly when some direction that costs no penalty and meets no bound raises a row's
margin and lowers none. Descent then drifts along that direction, and the rows that it raises become
ever more certain. So the direction is sought among those that leave all the uncertain rows alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, lapack

from separatrix.compute.cholesky import LARGEST_SYSTEM, Cholesky
from separatrix.control import Control
from separatrix.data.blocks import Block
from separatrix.linear.certificate.separability import (
    columns_that_separate_alone,
    largest_margin,
    separates,
)
from separatrix.linear.hessian import column_moments, hessian
from separatrix.linear.problem import Problem
from separatrix.problems.constraints import ColumnPenalty
from separatrix.problems.losses import Loss, signs_of
from separatrix.problems.losses.logistic import Logistic
from separatrix.problems.losses.softmax import Softmax

SETTLED = 1e-11  # a relative decrease by which any drift shows
_CERTAIN_FROM = (7.0, 12.0, 18.0)  # margins, tried in turn
_QUICK_SYSTEM = 1200  # weights: up to so many, look for more than the columns that separate alone
_NULL = 1e-11  # the share of a parameter's squares on the uncertain rows that others can't explain
_SLIGHT = 1e-6  # the weight of the certain rows' scores
_REFINEMENTS = 3
_ROUNDING = 1e-11  # a parameter's effect on the scores, beside the largest, that is taken for zero


@dataclass
class _UncertainRows(Logistic):
    """In place of curvature, counts the rows whose margin is below a limit."""

    limit: float

    def curvatures(self, scores: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        return 1.0 * (signs_of(targets) * scores < self.limit)


@dataclass
class _UncertainPairs(Softmax):
    """Counts the pairs of classes that a row's own class beats by less than a limit."""

    limit: float

    def probabilities(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 1.0 * (np.take_along_axis(scores, targets[:, None], 1) - scores < self.limit)

    def slope_changes(
        self, scores: np.ndarray, changes: np.ndarray, targets: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        counted = self.probabilities(scores, targets)
        changes = counted * (changes - np.take_along_axis(changes, targets[:, None], 1))
        totals = counted.sum(axis=1, keepdims=True) * changes - changes.sum(axis=1, keepdims=True)
        return costs[:, None] * counted * totals


def has_vanished(problem: Problem, objective: float) -> bool:
    """Is every row right by now?"""
    return objective <= 1e-3 * problem.baseline / problem.rows.n_rows


def uncertain_gram(
    problem: Problem,
    parameters: np.ndarray,
    limit: float = _CERTAIN_FROM[0],
    columns: np.ndarray | None = None,
) -> np.ndarray:
    """Laid out as a Hessian, of the rows whose margin is below the `limit`."""
    return hessian(problem.changed(loss=_counter(parameters, limit)), parameters, None, columns)


def separating_columns(
    problem: Problem, parameters: np.ndarray, control: Control
) -> np.ndarray | None:
    """The columns responsible, or None if no separation was found."""
    loose, drift = np.ones(problem.shape, np.bool_), parameters.copy()
    if problem.is_constrained:
        penalty, weights = problem.column_penalty, parameters[:-1]
        loose[:-1] = penalty.is_endless.reshape(weights.shape) & penalty.is_moving(weights)
        penalty.cone.hold(drift[:-1])
    loose[-1] = problem.fit_intercept
    if problem.objective(parameters) < 0.01 * problem.baseline and separates(problem, drift):
        alone = columns_that_separate_alone(problem)
        return alone if len(alone) else _main_columns(problem, drift, 0.1)
    if largest_margin(problem, parameters) < _CERTAIN_FROM[0]:
        return None
    alone = columns_that_separate_alone(problem)
    if np.count_nonzero(loose) <= (_QUICK_SYSTEM if len(alone) else LARGEST_SYSTEM):
        direction = _separating_direction(problem, parameters, loose, control)
        if direction is not None:
            return np.union1d(alone, _main_columns(problem, direction, 0.1 if len(alone) else 1e-3))
    return alone if len(alone) else None


def _separating_direction(
    problem: Problem, parameters: np.ndarray, loose: np.ndarray, control: Control
) -> np.ndarray | None:
    """The part of the `loose` parameters that no uncertain row feels, if it does separate."""
    by_column, everyone = loose.reshape(len(loose), -1), None
    own = np.append(np.flatnonzero(by_column[:-1].any(axis=1)), -1)
    n_free = loose.sum() - (loose.ndim == 2) * by_column.all(axis=1).sum()
    origin, direction = (parameters * loose)[own].ravel(), np.zeros(problem.shape)
    blocked = np.zeros(problem.shape, np.bool_)

    def count_rows(limit: float) -> np.ndarray:
        gram = uncertain_gram(problem, parameters, limit, own[:-1])
        held = ~loose[own].ravel()
        gram[held] = gram[:, held] = 0.0
        return gram

    for limit in _CERTAIN_FROM:
        if control.out_of_time():
            return None
        uncertain = count_rows(limit)
        pinned, solve = _pinned_by(uncertain)
        if len(pinned) == n_free:
            break
        # Change the scores as little as will cancel them on the uncertain rows, and then refine.
        everyone = count_rows(np.inf) if everyone is None else everyone
        nearest = Cholesky.of(uncertain + _SLIGHT * everyone, np.zeros(len(origin)))
        flat = origin - nearest.solve(uncertain @ origin)
        part = flat.reshape(direction[own].shape)
        for _ in range(_REFINEMENTS):
            direction[own] = part
            pulls = problem.rows.sum(_felt, _counter(parameters, limit), parameters, direction)
            flat[pinned] -= solve(pulls[own].ravel()[pinned])
        if part.ndim == 2:  # what all classes share would only add rounding error
            medians = np.sort(part, axis=1)[:, [part.shape[1] // 2]]
            part -= medians * by_column[own].all(axis=1, keepdims=True)
        lengths = np.sqrt(uncertain.diagonal())
        least = _ROUNDING * np.max(np.abs(origin) * lengths)
        flat[(np.abs(flat) * lengths < least) & (lengths > 0)] = 0.0
        direction[own] = part
        if problem.is_constrained:
            blocked |= _keep_to_cone(problem.column_penalty.cone, direction)
        if separates(problem, direction):
            if problem.is_constrained:  # coordinate descent also drifts where no row feels it
                shortest = Cholesky.of(everyone, np.zeros(len(origin)), _NULL)
                direction[own] = shortest.solve(everyone @ direction[own].ravel()).reshape(
                    part.shape
                )
            return direction
    if (blocked & loose).any():
        return _separating_direction(problem, parameters, loose & ~blocked, control)
    return None


def _keep_to_cone(cone: ColumnPenalty, direction: np.ndarray) -> np.ndarray:
    """Stop the weights that would meet a bound. Returns which those were."""
    weights, (_, lower, upper) = direction[:-1].reshape(len(direction) - 1, -1), cone.constraints
    blocked = np.zeros(direction.shape, np.bool_)
    blocked[:-1] = ((weights < lower) | (weights > upper)).reshape(blocked[:-1].shape)
    if direction.ndim == 2:
        cone.shift_classes(weights, np.zeros(len(weights)))
    cone.hold(weights)
    return blocked


def _pinned_by(gram: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """As many parameters as are independent on the rows of `gram`, and a solver for them."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    factor, order, rank, _ = lapack.dpstrf(gram / lengths / lengths[:, None], tol=_NULL)
    pinned, upper = order[:rank] - 1, np.asfortranarray(factor[:rank, :rank])
    scales = 1.0 / lengths[pinned]
    return pinned, lambda pulls: scales * cho_solve((upper, False), scales * pulls, False, False)


def _felt(block: Block, counter: Loss, parameters: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The uncertain rows' Gram matrix times `direction`, without that matrix's rounding."""
    pulls = np.zeros(direction.shape)
    for matrix, targets, costs, _ in block.chunks(direction[-1].size):
        scores, moves = matrix.scores(parameters), matrix.scores(direction)
        matrix.add_combination(counter.slope_changes(scores, moves, targets, costs), pulls)
    return pulls


def _counter(parameters: np.ndarray, limit: float) -> Loss:
    return _UncertainRows(limit) if parameters.ndim == 1 else _UncertainPairs(limit)


def _main_columns(problem: Problem, direction: np.ndarray, share: float) -> np.ndarray:
    """Those that move the scores by at least `share` of the most that any does."""
    first, second = column_moments(problem, np.zeros(problem.shape))
    spreads = second[:-1] - problem.fit_intercept * first[:-1] ** 2 / first[-1]
    effects = np.abs(direction[:-1]) * np.sqrt(np.maximum(spreads, 0.0))
    effects = effects.reshape(len(effects), -1).max(axis=1)
    return np.flatnonzero(effects >= share * effects.max())
