"""Minimise l2/2 ‖w‖² + Σ cost × loss for a smooth loss: L-BFGS on top of a Hessian's stand-in.

With a fresh exact Hessian this is Newton's method, and with one from a sample it follows Byrd and
others, On the use of stochastic Hessian information (2011). It sees only sums over blocks of rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from separatrix.compute.cholesky import LARGEST_SYSTEM, Cholesky
from separatrix.control import Control
from separatrix.linear import cost_model
from separatrix.linear.certificate.proposals import SlopesAt
from separatrix.linear.hessian import hessian
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.lbfgs import History
from separatrix.linear.line_search import search_by_passes
from separatrix.linear.newton.amending import Amender
from separatrix.linear.newton.preconditioners import Kind, Preconditioner, Solve, ridge_of
from separatrix.linear.problem import Evaluation, Problem, inner, wants_every_digit

_STEPS_A_HESSIAN, _DEAREST_HESSIAN = 4, 60  # the second in steps
_POLISHED = 1e-21  # a relative decrease at which the weights have all their digits
AT_ROUNDING = 1e-25  # an expected relative decrease at which the gradient is all rounding error


def supports(problem: Problem) -> bool:
    return problem.is_smooth_with_l2


def cost(profile: cost_model.Profile) -> float:
    """Its steps are passes, and Hessians for as long as those are not far dearer."""
    step = cost_model.step_cost(profile.problem)
    hessian = Preconditioner(profile.problem).best_cost()
    return profile.expected(
        "Newton", step + min(hessian, _DEAREST_HESSIAN * step) / _STEPS_A_HESSIAN
    )


class Point(NamedTuple):
    here: Evaluation
    step: np.ndarray  # to where the optimum is expected
    decrement: float  # twice the decrease expected from that step
    work: float


def descend(
    problem: Problem, here: Evaluation, preconditioner: Preconditioner, control: Control
) -> Iterator[Point]:
    """Yield each point on the way down, until no step helps."""
    history = History(here.gradient.size, preconditioner.pass_cost)
    solve = preconditioner.solve or preconditioner.build(here)
    direction, decrement = _restart(history, here, solve)
    lowest, idle, is_due = decrement, 0, False
    while True:
        if here.is_rough and (idle > 2 or here.has_outrun_precision(decrement)):
            here, idle, lowest = problem.evaluate(here.parameters), 0, np.inf
            direction = history.turn(here.parameters, here.gradient, solve(here.gradient))
            decrement = -inner(here.gradient, direction)
        yield Point(here, direction, decrement, preconditioner.work)
        if is_due:  # only now: the caller may have been content with that point
            solve, is_due = preconditioner.build(here), False
            direction, decrement = _restart(history, here, solve)
        there, passes = None, 0
        if decrement > 0:
            # While a Hessian is dear and the optimum far, a longer look along the line pays.
            far = decrement > 0.03 * here.objective and preconditioner.kind > Kind.DIAGONAL
            there, passes = search_by_passes(
                problem, here, direction, 0.45 if far else 0.7, control
            )
        if there is None and here.is_rough:
            idle = 3
        elif there is None or idle > (3 if preconditioner.kind >= Kind.SAMPLED else 40):
            if control.out_of_time():
                return
            if not preconditioner.upgrade() and (there is not None or not history.count):
                return
            solve, idle, lowest = preconditioner.build(here), 0, np.inf
            direction, decrement = _restart(history, here, solve)
        else:
            direction = history.turn(there.parameters, there.gradient, solve(there.gradient))
            decrement, earlier = -inner(there.gradient, direction), decrement
            helped = there.objective < here.objective * (1 - here.noise) or decrement < 0.5 * lowest
            idle, lowest = 0 if helped else idle + 1, min(lowest, decrement)
            here = there
            is_due = preconditioner.is_due(passes, decrement / earlier, here.objective)


def _restart(history: History, here: Evaluation, solve: Solve) -> tuple[np.ndarray, float]:
    solved = solve(here.gradient)
    history.restart(here.parameters, here.gradient, solved)
    return -solved, inner(here.gradient, solved)


def approach(
    problem: Problem, start: np.ndarray | None, accuracy: float, control: Control
) -> tuple[np.ndarray, Preconditioner]:
    """Come within about `accuracy` of the optimum, relatively, without any proof."""
    here, preconditioner = first_point(problem, start, control)
    for point in descend(problem, here, preconditioner, control):
        if point.decrement <= 2 * accuracy * point.here.objective or control.exhausted():
            break
        control.iterations += 1
    return point.here.parameters, preconditioner


def on_sample(problem: Problem) -> tuple[Problem, float] | None:
    """The problem on a sample, and how nearly it is worth solving, if the rows are many."""
    rows, width = problem.rows, problem.shape[0]
    count = min(rows.n_rows // 8, max(600 * width, 20 * width * rows.n_classes, 10_000))
    count = min(count, rows.most_gathered)
    step_with_hessian = cost_model.step_cost(problem) + 4 * width * cost_model.draw_cost(
        rows, single=True
    )
    if count < 6 * width or min(step_with_hessian, cost_model.pass_cost(rows)) < 400_000:
        return None
    sample = rows.sample(count)
    if not sample.class_costs.all():
        return None
    # A sample says less than the whole, so it leans more on the penalty: as it would at the same C.
    factor = rows.n_rows / count
    l1, l2 = problem.penalty
    penalty = problem.penalty.with_strengths(l1 * factor**0.5, l2 * factor)
    return problem.changed(rows=sample, penalty=penalty), 0.2 * width / count


def evaluate_start(problem: Problem, start: np.ndarray | None) -> Evaluation:
    """At `start`, unless the intercept alone is better."""
    if start is not None:
        here = problem.evaluate(start, rough=True)
        if here.objective <= problem.baseline:
            return here
    return problem.evaluate(problem.intercept_alone(), rough=True)


def first_point(
    problem: Problem, start: np.ndarray | None, control: Control
) -> tuple[Evaluation, Preconditioner]:
    preconditioner = Preconditioner(problem)
    if start is not None or (smaller := on_sample(problem)) is None:
        return evaluate_start(problem, start), preconditioner
    sampled, accuracy = smaller
    start, rough = approach(sampled, None, accuracy, control.subtask(0.0, max_iter=15))
    here = evaluate_start(problem, start)
    if here.parameters is start:
        preconditioner.inherit(rough, with_hessian=sampled.rows.n_rows >= 100 * start.size)
    return here, preconditioner


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    here, preconditioner = first_point(problem, start, control)
    yield from iterates_of(problem, descend(problem, here, preconditioner, control), control)


def iterates_of(problem: Problem, points: Iterator[Point], control: Control) -> Iterates:
    l2, tol = problem.penalty.l2, control.tol
    polish = wants_every_digit(problem.rows.entries, tol)
    next_look, amender = AT_ROUNDING, Amender.of(problem)
    for steps, (here, step, decrement, work) in enumerate(points):
        # The gap of the loss's own slopes, apart from balancing them.
        parameters, objective, gradient = here.parameters, here.objective, here.gradient[:-1]
        gap = max(inner(gradient, gradient) / (2 * l2), decrement) if l2 else np.inf
        if steps:
            bound = objective - (gap if l2 else decrement / 2)
            control.record(problem.unit * objective, problem.unit * max(bound, 0.0))
        goal = problem.gap_to_reach(tol, parameters, objective) if amender else 0.0
        if amender and (amendment := amender.amendment(here, gap, decrement, goal)):
            yield Iterate(parameters, objective, 0.0, proposal=amendment)
        elif polish and decrement > _POLISHED * objective:
            gap = np.inf
        yield Iterate(parameters, objective, gap, work, class_sums=here.class_sums)
        if steps and decrement <= next_look * objective:
            yield from last_candidates(problem, here, step)
            next_look = 1e-3 * decrement / objective
    yield from last_candidates(problem, here, step)
    # Dependent columns turn rounding error into long moves, which spoil the history's step.
    yield from last_candidates(problem, here, exact_step(problem, here))


def last_candidates(problem: Problem, here: Evaluation, step: np.ndarray | None) -> Iterates:
    """A point that float64 can't improve, with its own slopes and those after a Newton step."""
    yield Iterate.candidate(here.parameters, class_sums=here.class_sums)
    if step is not None:
        yield Iterate.candidate(here.parameters, SlopesAt(problem.loss, here.parameters, step))


def exact_step(
    problem: Problem, here: Evaluation, moving: np.ndarray | None = None
) -> np.ndarray | None:
    """Newton's step on the weights in use, or those `moving`. It may be below their last digit."""
    moving = problem.penalty.is_moving(here.parameters[:-1]) if moving is None else moving
    columns = np.flatnonzero(moving.reshape(len(moving), -1).any(axis=1))
    if (len(columns) + 1) * problem.rows.n_scores > LARGEST_SYSTEM:
        return None
    own = np.append(columns, -1)
    penalty, ridge = problem.penalty.on(columns), ridge_of(problem, problem.shape)[own]
    ridge[:-1] = np.where(moving[columns], penalty.l2_gradient(np.ones_like(ridge[:-1])), np.inf)
    try:
        factor = Cholesky.of(hessian(problem, here.parameters, None, columns), ridge.ravel())
    except FloatingPointError:
        return None
    step, pulls = np.zeros(problem.shape), -here.gradient[own]
    pulls[:-1] -= penalty.l1_gradient(here.parameters[columns])
    step[own] = factor.solve(pulls.ravel()).reshape(pulls.shape)
    return step
