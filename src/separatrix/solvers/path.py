"""Minimise a smooth two-class L2 problem for one C after another, on rows in memory.

The Python around a short pass would take most of its time, and would keep folds from running side
by side. So here each run of L-BFGS steps is one compiled call on one thread, and the Hessian that
preconditions it is handed on from one C to the next.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from separatrix.certificate.linear import Answer, certify
from separatrix.compute.jit import vectorised
from separatrix.problems.logistic import Logistic
from separatrix.rows.blocks import MemoryRows
from separatrix.rows.fused import evaluate_tiles
from separatrix.rows.hessians import column_moments, hessian
from separatrix.rows.problem import Problem
from separatrix.solvers import costs
from separatrix.solvers.control import Control
from separatrix.solvers.newton import dot, wants_every_digit

_DEAREST_PASS = 1e7  # nanoseconds; a compiled call ignores Ctrl-C
_DEAREST_HESSIAN = 40  # passes
_MOST_ROUNDS = 5
_MEMORY = 8
_TILE = 128


class _Guide(NamedTuple):
    """A stand-in for the inverse Hessian: `whole`, or if that is empty a diagonal one."""

    whole: np.ndarray
    diagonal: np.ndarray  # for columns less their `means`
    means: np.ndarray


@vectorised
def _add(out: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] += factor * vector[index]


@vectorised
def _apply(guide: _Guide, vector: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(guide.whole)):
        out[index] = dot(guide.whole[index], vector)
    if not len(guide.whole):
        last = vector[-1]
        for index in range(len(out)):
            out[index] = guide.diagonal[index] * (vector[index] - guide.means[index] * last)
        out[-1] -= dot(guide.means, out)


@vectorised
def _descend(
    data: Any, l2: float, guide: _Guide, point: np.ndarray, tol: float, most_passes: int
) -> tuple[int, bool, np.ndarray]:
    """Move `point` downhill. Returns the passes, whether it arrived, and the last flows."""
    storage, shape, labels, row_costs, fit_intercept, baseline = data
    size = len(point)
    moves, changes, shares = np.empty((_MEMORY, size)), np.empty((_MEMORY, size)), np.empty(_MEMORY)
    trial, step, scratch = np.zeros(size), np.zeros(size), np.zeros(size)
    gradient, new_gradient = np.zeros(size), np.zeros(size)
    scores, slopes, flows = np.empty(_TILE), np.empty(_TILE), np.zeros((2, 2))
    objective, slope, length, scale, count = np.inf, 0.0, 1.0, 1.0, 0
    for passes in range(1, most_passes + 1):
        for index in range(size):
            trial[index], new_gradient[index] = point[index] + length * step[index], 0.0
        flows[:] = 0.0
        value = evaluate_tiles(
            storage, shape, trial, labels, row_costs, scores, slopes, new_gradient, flows
        )
        penalty = 0.5 * l2 * dot(trial[:-1], trial[:-1])
        if not value + penalty <= objective * (1 + 1e-13) + 1e-4 * length * slope:
            length *= 0.3
            continue
        _add(new_gradient[:-1], l2, trial[:-1])
        new_gradient[-1] *= fit_intercept
        curvature = length * (dot(new_gradient, step) - slope)
        if curvature > 1e-290:
            move, change, root = moves[count % _MEMORY], changes[count % _MEMORY], curvature**-0.5
            for index in range(size):  # scaled so that move·change = 1
                move[index] = root * length * step[index]
                change[index] = root * (new_gradient[index] - gradient[index])
            _apply(guide, change, scratch)
            scale, count = 1.0 / dot(change, scratch), count + 1
        for index in range(size):
            point[index], gradient[index] = trial[index], new_gradient[index]
            scratch[index] = -new_gradient[index]
        objective, length = value + penalty, 1.0
        for age in range(min(count, _MEMORY)):
            shares[age] = dot(moves[(count - 1 - age) % _MEMORY], scratch)
            _add(scratch, -shares[age], changes[(count - 1 - age) % _MEMORY])
        _apply(guide, scratch, step)
        _add(step, scale - 1.0, step)
        for age in range(min(count, _MEMORY) - 1, -1, -1):
            share = shares[age] - dot(changes[(count - 1 - age) % _MEMORY], step)
            _add(step, share, moves[(count - 1 - age) % _MEMORY])
        slope = dot(gradient, step)
        gap = max(dot(gradient[:-1], gradient[:-1]) / (2 * l2), -slope)
        if gap <= tol * min(objective, 10 * max(baseline - objective, penalty)):
            return passes, True, flows
    return most_passes, False, flows


class PathSolver:
    def __init__(self, rows: MemoryRows) -> None:
        self.rows = rows
        self._curvature: Any = None  # of the loss: its Hessian, or `column_moments`
        whole = costs.gram_cost(rows, rows.n_rows, False) + costs.factor_cost(rows.n_columns, False)
        self._is_whole = whole < _DEAREST_HESSIAN * costs.pass_cost(rows)
        self._patience = 14 if self._is_whole else 28  # passes before a new stand-in
        self._is_stale, self._has_failed = True, False

    def suits(self, problem: Problem) -> bool:
        """Not after a failure: a larger C is only harder."""
        return (
            type(problem.loss) is Logistic
            and problem.penalty.l2 > 0
            and not (problem.penalty.l1 or self._has_failed)
            and costs.pass_cost(self.rows) < _DEAREST_PASS
        )

    def solve(self, problem: Problem, control: Control, start: np.ndarray | None) -> Answer:
        """The certified optimum, or else a point from which another solver can go on."""
        matrix, labels, row_costs, _ = self.rows.block
        shape = problem.loss.shape  # type: ignore[attr-defined]
        data = matrix.storage, shape, labels, row_costs, problem.fit_intercept, problem.baseline
        point = problem.intercept_alone() if start is None else start
        tol = 1e-16 if wants_every_digit(self.rows, control.tol) else 0.5 * control.tol
        flows = None
        for _ in range(_MOST_ROUNDS):
            if control.exhausted() or (guide := self._guide(problem, point)) is None:
                break
            most = int(min(self._patience, control.max_iter - control.iterations + 1))
            passes, arrived, flows = _descend(data, problem.penalty.l2, guide, point, tol, most)
            control.iterations += passes - 1
            self._is_stale = passes > 0.4 * self._patience
            if arrived:
                break
        answer = certify(problem, point, control.tol, flows=flows)
        self._has_failed = answer.certificate.status != "optimal"
        return answer

    def _guide(self, problem: Problem, point: np.ndarray) -> _Guide | None:
        if self._is_stale:
            self._curvature = (hessian if self._is_whole else column_moments)(problem, point)
        l2, nothing = problem.penalty.l2, np.empty((0, 0))
        if not self._is_whole:
            first, second = self._curvature
            means = np.append(first[:-1] / first[-1] * problem.fit_intercept, 0.0)
            diagonal = 1 / (np.maximum(second - means * first, 0.0) + l2)
            diagonal[-1] = problem.fit_intercept / first[-1]
            return _Guide(nothing, diagonal, means)
        matrix = self._curvature.copy()
        matrix.ravel()[: -1 : len(matrix) + 1] += l2
        matrix[-1, -1] += 0.0 if problem.fit_intercept else 1e300
        factor, failure = lapack.dpotrf(matrix.T, overwrite_a=1)
        if failure:
            return None
        root = lapack.dtrtri(factor, overwrite_c=1)[0]
        return _Guide(root @ root.T, nothing.ravel(), nothing.ravel())
