"""Minimise l2/2 ‖w‖² + Σ cost × loss for a smooth loss: L-BFGS on top of a Hessian's stand-in.

With a fresh exact Hessian this is Newton's method. It sees only sums over blocks of rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from separatrix.certificate.linear import Answer, best_answer, certify, certify_last
from separatrix.problems.penalty import Penalty
from separatrix.rows.hessians import hessian
from separatrix.rows.problem import Evaluation, Problem, inner
from separatrix.solvers import costs
from separatrix.solvers.amending import Amender
from separatrix.solvers.cholesky import LARGEST_SYSTEM, Cholesky
from separatrix.solvers.control import Control
from separatrix.solvers.history import History
from separatrix.solvers.line_search import search_line
from separatrix.solvers.preconditioners import Kind, Preconditioner, Solve, ridge_of
from separatrix.solvers.small_steps import wants_every_digit

AT_ROUNDING = 1e-25  # an expected relative decrease at which the gradient is all rounding error


class Point(NamedTuple):
    here: Evaluation
    step: np.ndarray  # to where the optimum is expected
    decrement: float  # twice the decrease expected from that step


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
        yield Point(here, direction, decrement)
        if is_due:  # only now: the caller may have been content with that point
            solve, is_due = preconditioner.build(here), False
            direction, decrement = _restart(history, here, solve)
        there, passes = None, 0
        if decrement > 0:
            # While a Hessian is dear and the optimum far, a longer look along the line pays.
            far = decrement > 0.03 * here.objective and preconditioner.kind > Kind.DIAGONAL
            there, passes = search_line(problem, here, direction, 0.45 if far else 0.7, control)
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
    step_with_hessian = costs.step_cost(problem) + 4 * width * costs.draw_cost(rows, single=True)
    if count < 6 * width or min(step_with_hessian, costs.pass_cost(rows)) < 400_000:
        return None
    sample = rows.sample(count)
    if not sample.class_costs.all():
        return None
    # A sample says less than the whole, so it leans more on the penalty: as it would at the same C.
    factor = rows.n_rows / count
    penalty = Penalty(problem.penalty.l1 * factor**0.5, problem.penalty.l2 * factor)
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


def solve_smooth(problem: Problem, control: Control, start: np.ndarray | None = None) -> Answer:
    here, preconditioner = first_point(problem, start, control)
    return finish_smooth(problem, descend(problem, here, preconditioner, control), control)


def finish_smooth(problem: Problem, points: Iterator[Point], control: Control) -> Answer:
    """Follow a descent until a point is certified, or can go no further."""
    l2, tol = problem.penalty.l2, control.tol
    polish = wants_every_digit(problem.rows.entries, tol)
    optimism = 1.0  # how far the estimate fell short of the last certificate's gap
    next_look, amender = AT_ROUNDING, Amender.of(problem)
    for steps, (here, step, decrement) in enumerate(points):
        # The gap of the loss's own slopes, apart from balancing them.
        gradient = here.gradient[:-1]
        gap = max(inner(gradient, gradient) / (2 * l2), decrement) if l2 else np.inf
        if steps:
            bound = here.objective - (gap if l2 else decrement / 2)
            control.record(problem.unit * here.objective, problem.unit * max(bound, 0.0))
        if control.exhausted():
            break
        goal = problem.gap_to_reach(tol, here.parameters, here.objective)
        at_rounding = decrement <= next_look * here.objective and steps > 0
        close = optimism * gap <= goal and (not polish or decrement <= 1e-21 * here.objective)
        if amender and (amended := amender.judge(here, optimism * gap, decrement, goal, tol)):
            return amended
        if close:
            answer = certify(problem, here.parameters, tol, flows=here.flows)
            if answer.certificate.status == "optimal":
                return answer
            optimism = 2 * answer.gap / max(gap, 1e-300)
        if at_rounding:
            answer = certify_last(problem, here, step, tol)
            if answer.certificate.status == "optimal":
                return answer
            next_look = 1e-3 * decrement / here.objective
    answer = certify_last(problem, here, None if control.out_of_time() else step, tol)
    if answer.certificate.status == "optimal" or control.exhausted():
        return answer
    # Dependent columns turn rounding error into long moves, which spoil the history's step.
    return best_answer([answer, certify_last(problem, here, exact_step(problem, here), tol)])


def exact_step(problem: Problem, here: Evaluation) -> np.ndarray | None:
    """Newton's step on the weights in use. It may be far below their last digit."""
    columns = np.flatnonzero(here.parameters[:-1].reshape(problem.shape[0] - 1, -1).any(axis=1))
    if (len(columns) + 1) * costs.outputs(problem.rows) > LARGEST_SYSTEM:
        return None
    own = np.append(columns, -1)
    signs, ridge = np.sign(here.parameters[own]), ridge_of(problem, problem.shape)[own]
    signs[-1] = 0.0
    ridge[:-1][signs[:-1] == 0] = np.inf
    try:
        factor = Cholesky.of(hessian(problem, here.parameters, None, columns), ridge.ravel())
    except FloatingPointError:
        return None
    step, pulls = np.zeros(problem.shape), -here.gradient[own] - problem.penalty.l1 * signs
    step[own] = factor.solve(pulls.ravel()).reshape(pulls.shape)
    return step
