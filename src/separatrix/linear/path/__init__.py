"""Two-class logistic regression at one value of C after another, a stretch of them at a time.

A stretch is solved on a working set of columns (`screening`, `descent`), and then certified on all
of them, in products of matrices that also choose the next working set. Whatever this does not suit
or can't prove is left to the plan.
"""

from collections.abc import Iterator, Sequence
from math import inf, log
from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.linear import cost_model
from separatrix.linear.certificate import certify
from separatrix.linear.certificate.proposals import ListedSlopes
from separatrix.linear.certificate.together import Bounds, certify_together
from separatrix.linear.path import descent
from separatrix.linear.path.screening import Pulls, working_set
from separatrix.linear.path.solver import Point, Solver, hessian_cost
from separatrix.linear.problem import Problem
from separatrix.problems.losses.logistic import Logistic

_SPAN = 1.8  # the factor on C over which the pulls can be foretold
_FEW_ENTRIES = 6  # new weights in such a span, after which the next may be twice as long
_MOST_POINTS, _MOST_SLOPES = 32, 1 << 22  # in a stretch
_MOST_COLUMNS = 2500  # a factorisation, which ignores Ctrl-C, then takes a quarter of a second
_HESSIANS_AN_E_FOLD = 2.0  # of C
_PASSES_BY_THE_PLAN = 25  # for a point, from a warm start


class Stretch(NamedTuple):
    """The models at consecutive values of C, whose weights are zero outside `columns`."""

    columns: np.ndarray
    weights: np.ndarray  # (points, scores, columns)
    intercepts: np.ndarray  # (points, scores), for the caller's own rows
    certificates: list[Certificate]
    iterations: list[int]

    def model(self, index: int, n_columns: int) -> np.ndarray:
        """A row for each score, of all the weights and then the intercept."""
        model = np.zeros((self.weights.shape[1], n_columns + 1))
        model[:, self.columns], model[:, -1] = self.weights[index], self.intercepts[index]
        return model


def supports(problem: Problem) -> bool:
    return isinstance(problem.rows, MemoryRows) and isinstance(problem.loss, Logistic)


def stretches(
    problem: Problem, Cs: Sequence[float], trail: list[Point], control: Control
) -> Iterator[Stretch]:
    """Proved optima at the first of the ascending, finite `Cs`. It may end at any one of them.

    `problem` is that of C = 1, and `trail` has the answers at up to two smaller values.
    """
    rows, l1 = problem.rows, problem.penalty.l1
    if not l1 and not (trail and _pays(problem, rows.n_columns, log(Cs[0] / trail[-1].C))):
        return
    if problem.is_constrained and not trail:  # the intercept alone is no answer to start from
        return
    earlier, last, near = _start(problem, Cs[0], trail)
    other, solver, span, retained = near, None, _SPAN, np.zeros(0, np.intp)
    most = min(_MOST_POINTS, max(_MOST_SLOPES // max(rows.n_rows, rows.n_columns), 1))
    while len(Cs) and not control.out_of_time():
        some = [Cs[0], *(C for C in Cs[1:most] if span * last.C >= C)]
        in_use = np.logical_or(earlier.parameters[:-1], last.parameters[:-1])
        in_use[retained] = True
        columns = working_set(problem.penalty, near, other, l1 / some[-1], in_use.nonzero()[0])
        if not _pays(problem, len(columns), log(some[-1] / last.C) / len(some)):
            return
        if solver is None or not np.array_equal(solver.columns, columns):
            solver = Solver(problem, columns, control)
        if not len((points := solver.solve(earlier, last, some)).steps):
            return
        bounds = certify_together(
            problem, points.strengths, columns, points.parameters, points.slopes, control.tol
        )
        certificates, has_missed = _proved(solver, some, points, bounds)
        if count := len(certificates):
            weights, intercepts = points.parameters[:count, None, :-1], bounds.intercepts[:count]
            steps = points.steps[:count].tolist()
            yield Stretch(columns, weights, intercepts[:, None], certificates, steps)
        if count < len(some) and not has_missed:
            return
        for index in range(max(count - 2, 0), count):
            earlier, last = last, Point(some[index], solver.widened(points.parameters[index]))
        # The pulls of points that missed a column are still the best guide to those points.
        final = len(points.steps) - 1
        places = (count, final) if count < final else (final, max(final - 1, 0))
        near, other = (Pulls(l1 / some[place], bounds.pulls[place]) for place in places)
        entries = np.count_nonzero(last.parameters) - np.count_nonzero(in_use)
        is_calm = not has_missed and entries <= _FEW_ENTRIES * log(min(span, 1e9), _SPAN)
        span = inf if solver.has_all else _SPAN ** (1 + is_calm)
        Cs, retained = Cs[count:], columns[:0] if count else columns


def _start(problem: Problem, first_C: float, trail: list[Point]) -> tuple[Point, Point, Pulls]:
    """The two points to go on from, and the pulls at the later one."""
    last = trail[-1] if trail else Point(first_C, problem.intercept_alone())
    pulls, l1 = _at(problem, inf).evaluate(last.parameters).gradient[:-1], problem.penalty.l1
    if not trail:  # zeros are the answer until the first weight appears
        last = last._replace(C=min(first_C, l1 / (np.abs(pulls).max() + 1e-300)))
    return trail[0] if trail else last, last, Pulls(l1 / last.C, pulls)


def _at(problem: Problem, C: float) -> Problem:
    return problem.changed(penalty=problem.penalty.scaled(1 / C), unit=C)


def _pays(problem: Problem, n_columns: int, e_folds: float) -> bool:
    """Do exact Hessians cost less than the plan would, if C grows by so much at each point?"""
    cost = _HESSIANS_AN_E_FOLD * e_folds * hessian_cost(problem, n_columns) + n_columns**2
    by_the_plan = _PASSES_BY_THE_PLAN * cost_model.pass_cost(problem.rows)
    return n_columns <= _MOST_COLUMNS and cost <= by_the_plan


def _proved(
    solver: Solver, Cs: list[float], points: descent.Points, bounds: Bounds
) -> tuple[list[Certificate], bool]:
    """Up to the first point that is not optimal, and whether that needs another column."""
    problem, tol = solver.problem, solver.control.tol
    certificates: list[Certificate] = []
    values = zip(Cs, bounds.objectives.tolist(), bounds.lower_bounds.tolist(), strict=False)
    for index, (C, objective, bound) in enumerate(values):
        certificate = Certificate.from_bounds(C * objective, C * bound, tol)
        # As in `gap_to_reach`: a column that was missed may matter, however little it gains.
        if not objective - bound <= tol * min(objective, 10.0 * (problem.baseline - objective)):
            pulls = problem.penalty.entry_strengths(bounds.pulls[index])
            pulls[solver.columns] = 0.0
            if pulls.max() > points.strengths[index, 0] * (1.0 + 0.01 * tol):
                return certificates, True
        if certificate.status != "optimal":  # the allowance for rounding may be to blame
            parameters = solver.widened(points.parameters[index])
            proposal = ListedSlopes(points.slopes[index])
            certificate = certify(_at(problem, C), parameters, tol, proposal).certificate
        if certificate.status != "optimal":
            break
        certificates.append(certificate)
    return certificates, False
