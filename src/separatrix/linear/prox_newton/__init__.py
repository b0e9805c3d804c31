"""Minimise l1 ‖w‖₁ + l2/2 ‖w‖² + Σ cost × loss, for a smooth loss, with l1 > 0 or constraints.

Each step minimises the L1 term plus a quadratic model of the rest, on a working set of columns:
those in use, and those that pull hardest to be. The other weights stay exactly zero. See Lee, Sun
and Saunders, Proximal Newton-type methods (2014), and Yuan, Ho and Lin, An improved GLMNET (2012).
"""

from collections.abc import Iterator
from itertools import islice
from math import inf

import numpy as np

from separatrix.control import Control
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.line_search import search_by_passes
from separatrix.linear.newton import (
    AT_ROUNDING,
    evaluate_start,
    exact_step,
    last_candidates,
    on_sample,
)
from separatrix.linear.problem import Evaluation, Problem, inner, wants_every_digit
from separatrix.linear.prox_newton import constrained
from separatrix.linear.prox_newton.vectors import pull_sums
from separatrix.linear.prox_newton.working_set import Modeller

_DIRECT_STEPS, _MOST_STEPS = 60, 500
_MOST_SMOOTH_STEPS = 5000  # those from a history are cheap, and many
_WEAKENING = 5.0
_POLISHED = 1e-17


def supports(problem: Problem) -> bool:
    return problem.loss.is_smooth and (problem.penalty.l1 > 0 or problem.is_constrained)


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    here = _first_point(problem, start, control)
    if problem.penalty.l1:
        yield from _iterates_from(problem, here, _DIRECT_STEPS, control)
        here = problem.evaluate(_follow_path(problem, control))
    most = _MOST_STEPS if problem.penalty.l1 else _MOST_SMOOTH_STEPS
    yield from _iterates_from(problem, here, most, control)


def _first_point(problem: Problem, start: np.ndarray | None, control: Control) -> Evaluation:
    if start is None and (smaller := on_sample(problem)) is not None:
        sampled, accuracy = smaller
        points = _descend(sampled, _first_point(sampled, None, control), control)
        for here, decrease in islice(points, 9):
            start = None if _needs_no_weight(sampled, here) else here.parameters
            if start is None or decrease <= 10 * accuracy * here.objective:
                break
    return evaluate_start(problem, start)


def _needs_no_weight(problem: Problem, here: Evaluation) -> bool:
    """Is this the intercept alone, and the penalty so strong that it is the optimum?"""
    if problem.is_constrained or np.abs(here.gradient[:-1]).max() > problem.penalty.l1:
        return False
    return np.array_equal(here.parameters, problem.intercept_alone())


def _follow_path(problem: Problem, control: Control) -> np.ndarray:
    """Weaken the penalty in stages, from the strength at which the first weight appears.

    Nearly separable data with a weak penalty is close to a linear programme, on which quadratic
    models hold only near the path.
    """
    parameters = problem.intercept_alone()
    strength = np.abs(problem.evaluate(parameters).gradient[:-1]).max() / problem.penalty.l1
    while (strength := strength / _WEAKENING) > 1.0 and not control.out_of_time():
        stage = problem.changed(penalty=problem.penalty.scaled(strength))
        for here, decrease in islice(_descend(stage, stage.evaluate(parameters), control), 20):
            parameters = here.parameters
            if decrease <= 1e-4 * stage.penalty.value(parameters[:-1]):
                break
    return parameters


def _descend(
    problem: Problem, here: Evaluation, control: Control
) -> Iterator[tuple[Evaluation, float]]:
    """Yield each point with the decrease that was expected of the step to it."""
    modeller = Modeller(problem)
    decrease, earlier_decrease, lowest, idle = inf, inf, inf, 0
    while True:
        yield here, decrease
        if idle > 5 or control.out_of_time():
            return
        step = modeller.step(here, decrease, earlier_decrease, control)
        earlier_decrease, decrease = decrease, _expected_decrease(problem, here, step)
        there = search_by_passes(problem, here, step, 0.3, control)[0] or here
        helped = there.objective < here.objective * (1 - here.noise) or decrease < 0.5 * lowest
        here, idle, lowest = there, 0 if helped else idle + 1, min(lowest, decrease)
        if here.is_rough and (idle or here.has_outrun_precision(0.01 * decrease)):
            here, idle = problem.evaluate(here.parameters), 0


def _iterates_from(problem: Problem, here: Evaluation, most: int, control: Control) -> Iterates:
    polish = wants_every_digit(problem.rows.entries, control.tol)
    watch = constrained.SeparationWatch(problem, control)
    for steps, (here, decrease) in enumerate(islice(_descend(problem, here, control), most)):  # noqa: B020
        gap, shrink = _estimated_gap(problem, here, decrease)
        if steps:
            control.record(problem.unit * here.objective, problem.unit * (here.objective - gap))
        if not steps and _needs_no_weight(problem, here):
            gap = 0.0
        elif polish and decrease > _POLISHED * here.objective:
            gap = inf
        iterate = Iterate(
            here.parameters, here.objective, gap, class_sums=here.class_sums, shrink=shrink
        )
        if problem.is_constrained and gap <= problem.gap_to_reach(control.tol, *iterate[:2]):
            iterate = constrained.with_free_pulls_cancelled(problem, here, iterate)
        yield iterate
        if verdict := watch.verdict(here, decrease):
            yield verdict
        if decrease <= AT_ROUNDING * here.objective:
            yield Iterate.candidate(here.parameters, class_sums=here.class_sums)
    if verdict := watch.verdict(here, 0.0):
        yield verdict
    yield from last_candidates(problem, here, exact_step(problem, here))


def _estimated_gap(problem: Problem, here: Evaluation, decrease: float) -> tuple[float, float]:
    """That of the loss's own slopes, and by how much to shrink them to reach it."""
    (l1, l2), objective = problem.penalty, here.objective
    weights, gradient = here.parameters[:-1].ravel(), here.gradient.ravel()
    all_slopes = (
        0.5 * objective if here.class_sums is None else sum(here.class_sums.ravel().tolist())
    )
    imbalance = sum(map(abs, gradient[len(weights) :].tolist())) / (all_slopes + 1e-300)
    if problem.is_constrained:
        return constrained.estimated_gap(problem, here, imbalance, decrease)
    penalty, work, largest, squares = pull_sums(weights, gradient, l1, l2)
    # Pulls beyond l1 are either paid for through the L2 term, or shrunk away.
    excess = 1.5 * max(1.0 - l1 / largest, imbalance)
    shrunk = abs(penalty - work) + excess * (penalty + excess * objective)
    paid = penalty - work + 0.5 * squares / l2 + imbalance * imbalance * objective if l2 else inf
    return (paid, 1.0) if paid < shrunk else (min(shrunk, objective), max(1.0 - excess, 0.5))


def _expected_decrease(problem: Problem, here: Evaluation, direction: np.ndarray) -> float:
    growth = problem.penalty.l1_growth(here.parameters[:-1], direction[:-1])
    return max(-(inner(here.gradient, direction) + growth), 0.0)
