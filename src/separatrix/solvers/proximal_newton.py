"""Minimise l1 ‖w‖₁ + l2/2 ‖w‖² + Σ cost × loss, for a smooth loss and l1 > 0.

Each step minimises the L1 term plus a quadratic model of the rest, on a working set of columns:
those in use, and those that pull hardest to be. The other weights stay exactly zero.
"""

from collections.abc import Iterator
from itertools import islice
from math import inf

import numpy as np

from separatrix.certificate.linear import Answer, best_answer, best_bound, certify, certify_last
from separatrix.rows.blocks import MemoryRows
from separatrix.rows.hessians import hessian
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers import costs
from separatrix.solvers.cholesky import LARGEST_SYSTEM, Cholesky
from separatrix.solvers.control import Control
from separatrix.solvers.l1_by_columns import ColumnModel
from separatrix.solvers.l1_by_hessian import HessianModel
from separatrix.solvers.line_search import NOISE, search_line
from separatrix.solvers.newton import AT_ROUNDING, wants_every_digit
from separatrix.solvers.preconditioners import ridge_of

_FIRST_COLUMNS = 128
_DIRECT_STEPS = 60
_WEAKENING = 5.0


def solve_l1(problem: Problem, control: Control, start: np.ndarray | None = None) -> Answer:
    here = problem.evaluate(problem.intercept_alone() if start is None else start)
    if not here.objective <= problem.baseline * (1 + NOISE):
        here = problem.evaluate(problem.intercept_alone())
    answer = _finish(problem, islice(_descend(problem, here, control), _DIRECT_STEPS), control)
    if answer.certificate.status == "optimal" or control.exhausted():
        return answer
    here = problem.evaluate(_follow_path(problem, control))
    return best_answer([answer, _finish(problem, _descend(problem, here, control), control)])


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
    model: HessianModel | ColumnModel | None = None
    decrease, earlier_decrease, lowest, idle = inf, inf, inf, 0
    while True:
        yield here, decrease
        if idle > 5 or control.out_of_time():
            return
        model = _updated_model(problem, here, model, slow=decrease > 0.03 * earlier_decrease)
        step, own = np.zeros(problem.shape), np.append(model.columns, -1)
        step[own] = model.step(here.parameters[own], here.gradient[own], control)
        earlier_decrease, decrease = decrease, _expected_decrease(problem, here, step)
        there = search_line(problem, here, step, 0.3, control)[0] or here
        helped = there.objective < here.objective * (1 - NOISE) or decrease < 0.5 * lowest
        idle, lowest = 0 if helped else idle + 1, min(lowest, decrease)
        move, change = there.parameters - here.parameters, there.gradient - here.gradient
        model.learn(move[own], change[own])
        here = there


def _finish(
    problem: Problem, points: Iterator[tuple[Evaluation, float]], control: Control
) -> Answer:
    tol, optimism = control.tol, 1.0
    polish = wants_every_digit(problem.rows, tol)
    for steps, (here, decrease) in enumerate(points):
        gap = _estimated_gap(problem, here)
        if steps:
            control.record(problem.unit * here.objective, problem.unit * (here.objective - gap))
        if control.exhausted():
            break
        goal = problem.gap_to_reach(tol, here.parameters, here.objective)
        close = optimism * gap <= goal and (not polish or decrease <= 1e-17 * here.objective)
        if close or decrease <= AT_ROUNDING * here.objective:
            answer = certify(
                problem, here.parameters, tol, flows=here.flows, allow_rounding=not close
            )
            if answer.certificate.status == "optimal":
                return answer
            optimism = min(1e4, 2 * answer.gap(problem) / max(gap, 1e-300))
    return certify_last(
        problem, here, None if control.exhausted() else _last_step(problem, here), tol
    )


def _last_step(problem: Problem, here: Evaluation) -> np.ndarray | None:
    """Newton's step on the weights in use. It may be far below their last digit."""
    columns = np.flatnonzero(here.parameters[:-1].reshape(problem.shape[0] - 1, -1).any(axis=1))
    if (len(columns) + 1) * costs.outputs(problem.rows) > LARGEST_SYSTEM:
        return None
    own = np.append(columns, -1)
    signs, ridge = np.sign(here.parameters[own]), ridge_of(problem, problem.shape)[own]
    signs[-1] = 0.0
    ridge[:-1][signs[:-1] == 0] = inf
    try:
        factor = Cholesky(hessian(problem, here.parameters, None, columns), ridge.ravel())
    except FloatingPointError:
        return None
    step, pulls = np.zeros(problem.shape), -here.gradient[own] - problem.penalty.l1 * signs
    step[own] = factor.solve(pulls.ravel()).reshape(pulls.shape)
    return step


def _estimated_gap(problem: Problem, here: Evaluation) -> float:
    """That of the loss's own slopes, apart from balancing them."""
    weights, penalty = here.parameters[:-1], problem.penalty
    pulls = penalty.l2 * weights - here.gradient[:-1]
    dual_value = here.objective - penalty.value(weights) + np.vdot(pulls, weights)
    imbalance = np.abs(here.gradient[-1]).sum() / (here.flows.sum() + 1e-300)
    gap = here.objective - best_bound(dual_value, pulls, penalty)
    return max(gap, imbalance * here.objective if not penalty.l2 else imbalance**2 * here.objective)


def _updated_model(
    problem: Problem, here: Evaluation, model: HessianModel | ColumnModel | None, slow: bool
) -> HessianModel | ColumnModel:
    rows, scores = problem.rows, costs.outputs(problem.rows)
    weights = here.parameters[:-1].reshape(-1, scores)
    pulls = np.abs(here.gradient[:-1]).reshape(-1, scores).max(axis=1) / problem.penalty.l1
    used = weights.any(axis=1)
    if model is not None:
        missing = used | (pulls > 1.0)
        missing[model.columns] = False
        if not missing.any():
            model.refresh(here, slow)
            return model
    size = max(_FIRST_COLUMNS, 2 * int(np.count_nonzero(used)))
    columns = np.flatnonzero(used | (pulls > 0.9))
    if rows.n_columns <= size:
        columns = np.arange(rows.n_columns)
    elif len(columns) > size:
        columns = _largest(columns, np.where(used, np.inf, pulls), size)
    if isinstance(rows, MemoryRows) and _suits_columns(rows, len(columns)):
        return ColumnModel(problem, here, columns)
    if (len(columns) + 1) * scores > LARGEST_SYSTEM:
        # Too many for one Hessian: take turns, the furthest from optimal first.
        excess = np.abs(
            here.gradient[:-1].reshape(-1, scores) + problem.penalty.l1 * np.sign(weights)
        )
        excess -= problem.penalty.l1 * (weights == 0)
        columns = _largest(columns, excess.max(axis=1), max(1, LARGEST_SYSTEM // scores - 1))
    return HessianModel(problem, here, columns)


def _largest(columns: np.ndarray, priorities: np.ndarray, size: int) -> np.ndarray:
    return np.sort(columns[np.argpartition(-priorities[columns], size - 1)[:size]])


def _suits_columns(rows: MemoryRows, n_columns: int) -> bool:
    """Are sweeps over the columns' own entries cheaper than a Hessian and its factors?"""
    size = (n_columns + 1) * costs.outputs(rows)
    if size > LARGEST_SYSTEM:
        return True
    return (
        rows.sparse and 3 * costs.factor_cost(size, single=False) > 4 * costs.pass_cost(rows) + 2e7
    ) or (rows.sparse and rows.n_columns > LARGEST_SYSTEM and size > 600)


def _expected_decrease(problem: Problem, here: Evaluation, direction: np.ndarray) -> float:
    weights = here.parameters[:-1]
    growth = (np.abs(weights + direction[:-1]) - np.abs(weights)).sum()
    return max(-float(np.vdot(here.gradient, direction) + problem.penalty.l1 * growth), 0.0)
