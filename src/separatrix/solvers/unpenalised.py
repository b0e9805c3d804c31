"""Minimise the log loss without a penalty, or show that it has no minimum.

It has none exactly when some direction raises a row's margin and lowers none. Descent then drifts
along that direction, and the rows that it raises become ever more certain. So the direction is
sought among those that leave all the uncertain rows alone.
"""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy.linalg import lapack

from separatrix.certificate.linear import Answer, certify
from separatrix.certificate.separability import columns_that_separate_alone, margin_range, separates
from separatrix.problems.logistic import Logistic
from separatrix.problems.loss import signs_of
from separatrix.problems.softmax import Softmax
from separatrix.rows.hessians import column_moments, hessian
from separatrix.rows.problem import Problem
from separatrix.solvers.cholesky import LARGEST_SYSTEM
from separatrix.solvers.control import Control
from separatrix.solvers.newton import descend, finish_smooth, first_point

_CERTAIN_FROM = (7.0, 12.0, 18.0)  # margins, tried in turn
_QUICK_SYSTEM = 1200  # weights: eigenvalues take under half a second
_UNFELT = 1e-8  # the share of all rows' squared score changes that is on the uncertain ones
_NULL = 1e-10  # of an eigenvalue, beside the largest


@dataclass
class _UncertainRows(Logistic):
    """In place of curvature, counts the rows whose margin is below a limit."""

    limit: float

    def curvatures(self, scores: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
        return 1.0 * (signs_of(labels) * scores < self.limit)


@dataclass
class _UncertainPairs(Softmax):
    """Counts the pairs of classes that a row's own class beats by less than a limit."""

    limit: float

    def probabilities(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return 1.0 * (np.take_along_axis(scores, labels[:, None], 1) - scores < self.limit)


def solve_unpenalised(
    problem: Problem, control: Control, start: np.ndarray | None = None
) -> Answer:
    here, preconditioner = first_point(problem, start, control)
    settled = 1e-11 if here.parameters.size <= LARGEST_SYSTEM else 1e-8
    vanished = 1e-3 * problem.baseline / problem.rows.n_rows  # every row is right by now
    points = descend(problem, here, preconditioner, control)
    for steps, point in enumerate(points):
        here, _, decrement = point
        if steps:
            control.record(here.objective, max(here.objective - decrement / 2, 0.0))
        if (
            here.objective <= vanished
            or decrement <= settled * here.objective
            or control.exhausted()
        ):
            break
    columns = _separating_columns(problem, here.parameters, here.objective, control)
    if columns is not None:
        answer = certify(problem, here.parameters, control.tol, allow_rounding=True)
    else:
        answer = finish_smooth(problem, chain([point], points), control)
        moved = np.abs(answer.parameters - here.parameters) > 0.01 * np.abs(here.parameters)
        if answer.certificate.status == "optimal" and not moved.any():
            return answer
        # An ageing Hessian had hidden how far there was to go.
        columns = _separating_columns(
            problem, answer.parameters, answer.certificate.objective, control
        )
        if columns is None:
            return answer
    certificate = replace(answer.certificate, status="separated")
    return answer._replace(certificate=certificate, separating_columns=columns)


def _separating_columns(
    problem: Problem, parameters: np.ndarray, objective: float, control: Control
) -> np.ndarray | None:
    """The columns responsible, or None if no separation was found."""
    if objective < 0.01 * problem.baseline and separates(problem, parameters):
        alone = columns_that_separate_alone(problem)
        return alone if len(alone) else _main_columns(problem, parameters, 0.1)
    if margin_range(problem, parameters)[1] < _CERTAIN_FROM[0]:
        return None
    alone = columns_that_separate_alone(problem)
    if parameters.size <= (_QUICK_SYSTEM if len(alone) else LARGEST_SYSTEM):
        direction = _separating_direction(problem, parameters, control)
        if direction is not None:
            return np.union1d(alone, _main_columns(problem, direction, 0.1 if len(alone) else 1e-3))
    return alone if len(alone) else None


def _separating_direction(
    problem: Problem, parameters: np.ndarray, control: Control
) -> np.ndarray | None:
    """The part of the parameters that no uncertain row feels, if it does separate."""
    everyone, whitening = _count_rows(problem, parameters, np.inf), None
    for limit in _CERTAIN_FROM:
        uncertain = _count_rows(problem, parameters, limit)
        if control.out_of_time() or _feels_every_direction(uncertain, everyone):
            break
        to_white, from_white = whitening = whitening or _whitening(everyone)
        sizes, directions = np.linalg.eigh(from_white.T @ uncertain @ from_white)
        free = directions[:, sizes < _UNFELT]
        if not free.size:
            break
        drift = from_white @ (free @ (free.T @ (to_white @ parameters.ravel())))
        if separates(problem, direction := drift.reshape(parameters.shape)):
            return direction
    return None


def _feels_every_direction(some: np.ndarray, everyone: np.ndarray) -> bool:
    """The usual case, which one factorisation settles far sooner than eigenvalues would."""
    surplus = some - _UNFELT * everyone + np.diag(1e-13 * everyone.diagonal() + 1e-300)
    return lapack.dpotrf(surplus, overwrite_a=1)[1] == 0


def _count_rows(problem: Problem, parameters: np.ndarray, limit: float) -> np.ndarray:
    counter = _UncertainRows(limit) if parameters.ndim == 1 else _UncertainPairs(limit)
    gram = hessian(problem.changed(loss=counter), parameters)
    if not problem.fit_intercept:
        intercepts = slice(-parameters[-1].size, None)
        gram[intercepts] = gram[:, intercepts] = 0.0
    return gram


def _whitening(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Maps to and from coordinates in which `gram` is the identity, without its null space."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    sizes, directions = np.linalg.eigh(gram / lengths / lengths[:, None])
    kept = sizes > _NULL * sizes[-1]
    roots, directions = np.sqrt(sizes[kept]), directions[:, kept]
    return (directions * roots * lengths[:, None]).T, directions / roots / lengths[:, None]


def _main_columns(problem: Problem, direction: np.ndarray, share: float) -> np.ndarray:
    """Those that move the scores by at least `share` of the most that any does."""
    first, second = column_moments(problem, np.zeros(problem.shape))
    spreads = second[:-1] - problem.fit_intercept * first[:-1] ** 2 / first[-1]
    effects = np.abs(direction[:-1]) * np.sqrt(np.maximum(spreads, 0.0))
    effects = effects.reshape(len(effects), -1).max(axis=1)
    return np.flatnonzero(effects >= share * effects.max())
