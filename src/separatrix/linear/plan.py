"""Which method solves a linear problem: a table of them, and the loop that runs and certifies them.

The loop starts the method that is expected to cost least. As that runs, its expected cost is
revised, and it is set aside if another then looks much cheaper. Costs are counted and never
clocked, so a fit repeats exactly.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import inf, log
from typing import NamedTuple

import numpy as np

from separatrix.control import Control
from separatrix.linear import (
    dual_cd,
    hard_margin,
    interior_point,
    newton,
    prox_newton,
    quasi_newton,
    row_space,
    small,
    unpenalised,
)
from separatrix.linear.certificate import Answer, best_answer, certify
from separatrix.linear.certificate.amended import Amendment, certify_amended
from separatrix.linear.cost_model import Profile
from separatrix.linear.hinge import smoothing, tiny_c
from separatrix.linear.hinge.intercept import with_middle_intercept
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.problem import Problem
from separatrix.problems.losses.hinge import HINGE

_RELUCTANCE = 2.0  # how many times cheaper another method must look, to take over
_HOPELESS = 20.0  # the work still to come, beside that so far
_FAIR_TRIAL, _CONVINCING = 30, 300  # iterates
_CREEPING = 1e-3  # the objective's relative fall over the later half of a run
_MOST_DISTRUST = 10.0  # by which one failed certificate may raise the factor on a method's gaps
_ROUNDING = 1e-11  # a gap, beside the objective, that no method need close


class Method(NamedTuple):
    name: str
    supports: Callable[[Problem], bool]
    cost: Callable[[Profile], float]
    run: Callable[[Problem, Control, np.ndarray | None], Iterates]
    is_steady: bool = False  # its gap falls at an even rate, which foretells its cost
    takes_constraints: bool = False  # penalty factors and bounds


def solve(problem: Problem, control: Control, start: np.ndarray | None = None) -> Answer:
    """The optimum with its certificate, or the best that the limits allowed.

    Raises `NotSeparableError` and `UnusableValuesError`. Call it inside `threads.team`.
    """
    with np.errstate(all="ignore"):  # an overflow shows in the certificate, where it counts
        answer = best_answer(_answers(problem, control, start), partial(_is_good, problem, control))
        if answer.certificate.relative_gap <= control.tol and _is_stopped(answer):
            # The model is one method's and the bound another's.
            pair = certify(problem, answer.parameters, control.tol, answer.proposal, thorough=True)
            answer = pair._replace(method=answer.method)
        if problem.loss == HINGE and problem.fit_intercept:
            return with_middle_intercept(problem, answer, control.tol)
        return answer


def _first_choice(profile: Profile) -> float:
    """Of several such methods that apply, the earlier in the table runs first."""
    return 0.0


METHODS = (
    Method("small Newton", small.supports, _first_choice, small.iterates),
    Method("Newton", newton.supports, newton.cost, newton.iterates),
    Method(
        "quasi-Newton",
        quasi_newton.supports,
        quasi_newton.cost,
        quasi_newton.iterates,
        is_steady=True,
    ),
    Method("dual coordinate descent", dual_cd.supports, dual_cd.cost, dual_cd.iterates, True),
    Method(
        "proximal Newton",
        prox_newton.supports,
        _first_choice,
        prox_newton.iterates,
        takes_constraints=True,
    ),
    Method("interior point", interior_point.supports, interior_point.cost, interior_point.iterates),
    Method(
        "smoothed hinge", smoothing.supports, smoothing.cost, partial(smoothing.iterates, solve)
    ),
    Method("tiny C", tiny_c.supports, _first_choice, partial(tiny_c.iterates, solve)),
    Method("row space", row_space.supports, row_space.cost, partial(row_space.iterates, solve)),
    Method("unpenalised Newton", unpenalised.supports, _first_choice, unpenalised.iterates),
    Method("hard margin", hard_margin.supports, _first_choice, hard_margin.iterates),
)


class _Run:
    """A method under way, and what it is expected still to cost."""

    def __init__(self, method: Method, cost: float) -> None:
        self.method, self.cost, self._first_cost = method, cost, cost
        self.iterates: Iterates | None = None
        self.is_stuck = False
        self.distrust = 1.0  # how far its gaps have fallen short of the certificate's
        self._seen: list[tuple[float, float, float]] = []  # work, lowest gap and objective

    def revise(self, iterate: Iterate, goal: float) -> None:
        work, gap = iterate.work, min(iterate.gap, self._seen[-1][1] if self._seen else inf)
        if not work:
            return
        self._seen.append((work, gap + 1e-300, iterate.objective))
        self.cost = max(self._first_cost - work, 0.5 * work)  # the later it is, the longer to go
        had_trial = len(self._seen) > _FAIR_TRIAL
        if had_trial or (len(self._seen) > 3 and 4 * work > self._first_cost):
            earlier_work, earlier_gap, earlier_objective = self._seen[len(self._seen) // 2 - 1]
            rate = log(earlier_gap / (gap + 1e-300)) / (work - earlier_work + 1.0)
            still_to_fall = log(max(self.distrust * gap / (goal + 1e-300), 1.0))
            to_come = still_to_fall / (rate + 1e-300)
            is_creeping = iterate.objective > (1 - _CREEPING) * earlier_objective
            if self.method.is_steady or (had_trial and is_creeping):
                # A gap often stalls before it falls, so a long forecast must earn its belief.
                self.cost = min(to_come, min(1 + len(self._seen) / _CONVINCING, _HOPELESS) * work)
                self.is_stuck = had_trial and to_come >= _HOPELESS * work


def _answers(problem: Problem, control: Control, start: np.ndarray | None) -> Iterator[Answer]:
    """Until a method ends with a proof, or all have ended, or the limits are reached."""
    if control.exhausted() or not problem.baseline:  # as when all targets fit in the tube
        start = problem.intercept_alone() if start is None or not problem.baseline else start
        yield certify(problem, start, control.tol)
        return
    able = [m for m in METHODS if m.takes_constraints] if problem.is_constrained else METHODS
    usable, profile = [method for method in able if method.supports(problem)], Profile(problem)
    runs = [_Run(each, each.cost(profile) if len(usable) > 1 else 0.0) for each in usable]
    while runs:
        run = min(runs, key=lambda each: (each.method.name != control.forced, each.cost))
        rivals = [
            each.cost for each in runs if each is not run and run.method.name != control.forced
        ]
        run.iterates = run.iterates or run.method.run(problem, control, start)
        is_proved = False
        for iterate in run.iterates:
            start, is_last = iterate.parameters, control.exhausted()
            goal = iterate.gap and problem.gap_to_reach(control.tol, start, iterate.objective)
            goal = max(goal, 1e-15 * iterate.objective)
            if is_last or run.distrust * iterate.gap <= goal:
                answer = _certified(problem, iterate, control)
                yield answer._replace(method=run.method.name)
                is_proved |= not _is_stopped(answer)
                if is_last or answer.separating_columns is not None:
                    return
                if iterate.gap:
                    shortfall = 1.5 * answer.gap / iterate.gap
                    run.distrust = min(max(shortfall, 1.0), _MOST_DISTRUST * run.distrust)
            run.revise(iterate, goal)
            if run.is_stuck and len(runs) < len(usable):  # another met the limit of float64
                runs.remove(run)
                break
            if run.cost > _RELUCTANCE * min(rivals, default=inf):
                # The next method may be stopped before it has caught up with this model.
                yield _certified(problem, iterate, control)._replace(method=run.method.name)
                start = start.copy()
                break
        else:
            runs = [] if is_proved else [each for each in runs if each is not run]


def _certified(problem: Problem, iterate: Iterate, control: Control) -> Answer:
    parameters, _, _, _, proposal, class_sums, shrink, thorough, separating_columns = iterate
    if isinstance(proposal, Amendment):
        return certify_amended(problem, proposal, control.tol)
    parameters, thorough = parameters.copy(), thorough and not control.out_of_time()
    answer = certify(
        problem,
        parameters,
        control.tol,
        proposal,
        class_sums=class_sums,
        shrink=shrink,
        thorough=thorough,
    )
    if separating_columns is None:
        return answer
    certificate = replace(answer.certificate, status="separated")
    return answer._replace(certificate=certificate, separating_columns=separating_columns)


def _is_stopped(answer: Answer) -> bool:
    return answer.certificate.status == "stopped"


def _is_good(problem: Problem, control: Control, answer: Answer) -> bool:
    """Being within `tol` is not enough where the weights gain little: see `gap_to_reach`."""
    objective = answer.certificate.objective / problem.unit
    goal = problem.gap_to_reach(control.tol, answer.parameters, objective)
    return answer.gap <= max(goal, _ROUNDING * objective)
