"""Minimise l2/2 ‖w‖² + Σ cost × loss for a smooth loss: L-BFGS on top of a Hessian's stand-in.

With a fresh exact Hessian this is Newton's method. It sees only sums over blocks of rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from separatrix.certificate.linear import Answer, certify, certify_last
from separatrix.compute.jit import vectorised
from separatrix.problems.penalty import Penalty
from separatrix.rows.blocks import Rows
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers import costs
from separatrix.solvers.control import Control
from separatrix.solvers.line_search import NOISE, search_line
from separatrix.solvers.preconditioners import Kind, Preconditioner

_SMALL_PROBLEM = 4000  # entries: every digit costs next to nothing
AT_ROUNDING = 1e-25  # an expected relative decrease at which the gradient is all rounding error


@vectorised
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@vectorised
def _two_loop(
    pairs: np.ndarray,
    count: int,
    scale: float,
    gradient: np.ndarray,
    step: np.ndarray,
    shares: np.ndarray,
) -> None:
    """L-BFGS. `step` enters as the preconditioned gradient; `gradient` is used up."""
    kept = min(count, len(pairs))
    for age in range(kept):
        pair = pairs[(count - 1 - age) % len(pairs)]
        shares[age] = share = dot(pair[0], gradient)
        for index in range(len(step)):
            gradient[index] -= share * pair[1, index]
            step[index] -= share * pair[2, index]
    for index in range(len(step)):
        step[index] *= scale
    for age in range(kept - 1, -1, -1):
        pair = pairs[(count - 1 - age) % len(pairs)]
        share = shares[age] - dot(pair[1], step)
        for index in range(len(step)):
            step[index] += share * pair[0, index]


@vectorised
def _keep(
    pair: np.ndarray, move: np.ndarray, change: np.ndarray, solved_change: np.ndarray, scale: float
) -> None:
    """Scaled so that move·change = 1."""
    for index in range(len(move)):
        pair[0, index], pair[1, index] = scale * move[index], scale * change[index]
        pair[2, index] = scale * solved_change[index]


class _History:
    """Recent moves, with the changes in the gradient before and after preconditioning."""

    def __init__(self, size: int, pass_cost: float) -> None:
        affordable = int(pass_cost / (5 * size))  # pairs that take about half a pass to apply
        self._pairs = np.empty((min(max(affordable, 4), 24), 3, size))
        self.count = 0
        self._scale = 1.0

    def add(self, move: np.ndarray, change: np.ndarray, solved_change: np.ndarray) -> None:
        curvature, length = np.vdot(move, change), np.vdot(change, solved_change)
        if curvature > 1e-290 and length > 1e-290:
            pair = self._pairs[self.count % len(self._pairs)]
            _keep(pair, move.ravel(), change.ravel(), solved_change.ravel(), curvature**-0.5)
            self._scale = curvature / length
            self.count += 1

    def direction(self, gradient: np.ndarray, solved: np.ndarray) -> np.ndarray:
        step = -solved
        if self.count:
            shares = np.empty(len(self._pairs))
            _two_loop(self._pairs, self.count, self._scale, -gradient.ravel(), step.ravel(), shares)
        return step


class Point(NamedTuple):
    here: Evaluation
    step: np.ndarray  # to where the optimum is expected
    decrement: float  # twice the decrease expected from that step


def descend(
    problem: Problem, here: Evaluation, preconditioner: Preconditioner, control: Control
) -> Iterator[Point]:
    """Yield each point on the way down, until no step helps."""
    history = _History(here.gradient.size, costs.pass_cost(problem.rows))
    solve = preconditioner.solve or preconditioner.build(here)
    solved = solve(here.gradient)
    direction = -solved
    decrement = lowest = float(np.vdot(here.gradient, solved))
    idle = 0
    while True:
        yield Point(here, direction, decrement)
        there, passes = None, 0
        if decrement > 0:
            # While a Hessian is dear and the optimum far, a longer look along the line pays.
            far = decrement > 0.03 * here.objective and preconditioner.kind > Kind.DIAGONAL
            there, passes = search_line(problem, here, direction, 0.45 if far else 0.7, control)
        if there is None or idle > (3 if preconditioner.kind >= Kind.SAMPLED else 40):
            if control.out_of_time():
                return
            if not preconditioner.upgrade() and (there is not None or not history.count):
                return
            rebuild, idle, lowest = True, 0, np.inf
        else:
            solved, earlier = solve(there.gradient), solved
            move, change = there.parameters - here.parameters, there.gradient - here.gradient
            history.add(move, change, solved - earlier)
            direction = history.direction(there.gradient, solved)
            decrement, earlier_decrement = -float(np.vdot(there.gradient, direction)), decrement
            helped = there.objective < here.objective * (1 - NOISE) or decrement < 0.5 * lowest
            idle, lowest = 0 if helped else idle + 1, min(lowest, decrement)
            here = there
            rebuild = preconditioner.is_due(passes, decrement / earlier_decrement, here.objective)
        if rebuild:
            solve = preconditioner.build(here)
            history.count = 0
            solved = solve(here.gradient)
            direction = -solved
            decrement = float(np.vdot(here.gradient, solved))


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
    if count < 6 * width or costs.pass_cost(rows) < 400_000:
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
    if start is not None and (here := problem.evaluate(start)).objective <= problem.baseline:
        return here
    return problem.evaluate(problem.intercept_alone())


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


def wants_every_digit(rows: Rows, tol: float) -> bool:
    return rows.entries <= _SMALL_PROBLEM and tol <= 1e-6


def solve_smooth(problem: Problem, control: Control, start: np.ndarray | None = None) -> Answer:
    here, preconditioner = first_point(problem, start, control)
    return finish_smooth(problem, descend(problem, here, preconditioner, control), control)


def finish_smooth(problem: Problem, points: Iterator[Point], control: Control) -> Answer:
    """Follow a descent until a point is certified, or can go no further."""
    l2, tol = problem.penalty.l2, control.tol
    polish = wants_every_digit(problem.rows, tol)
    optimism = 1.0  # how far the estimate fell short of the last certificate's gap
    next_look = AT_ROUNDING
    for steps, (here, step, decrement) in enumerate(points):
        # The gap of the loss's own slopes, apart from balancing them.
        gradient = here.gradient[:-1]
        gap = max(np.vdot(gradient, gradient) / (2 * l2), decrement) if l2 else np.inf
        if steps:
            bound = here.objective - (gap if l2 else decrement / 2)
            control.record(problem.unit * here.objective, problem.unit * max(bound, 0.0))
        if control.exhausted():
            break
        goal = problem.gap_to_reach(tol, here.parameters, here.objective)
        at_rounding = decrement <= next_look * here.objective and steps > 0
        close = optimism * gap <= goal and (not polish or decrement <= 1e-21 * here.objective)
        if close:
            answer = certify(problem, here.parameters, tol, flows=here.flows)
            if answer.certificate.status == "optimal":
                return answer
            optimism = 2 * answer.gap(problem) / max(gap, 1e-300)
        if at_rounding:
            answer = certify_last(problem, here, step, tol)
            if answer.certificate.status == "optimal":
                return answer
            next_look = 1e-3 * decrement / here.objective
    return certify_last(problem, here, None if control.out_of_time() else step, tol)
