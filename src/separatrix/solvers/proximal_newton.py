"""Minimise l1 ‖w‖₁ + l2/2 ‖w‖² + Σ cost × loss, for a smooth loss and l1 > 0.

Each step minimises the L1 term plus a quadratic model of the rest, on a working set of columns:
those in use, and those that pull hardest to be. The other weights stay exactly zero.
"""

from itertools import count

import numpy as np

from separatrix.certificate.linear import Answer, best_bound, certify
from separatrix.rows.blocks import MemoryRows
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers import costs
from separatrix.solvers.cholesky import LARGEST_SYSTEM
from separatrix.solvers.control import Control
from separatrix.solvers.l1_by_columns import ColumnModel
from separatrix.solvers.l1_by_hessian import HessianModel
from separatrix.solvers.line_search import NOISE
from separatrix.solvers.newton import AT_ROUNDING, wants_every_digit

_FIRST_COLUMNS = 128


def solve_l1(problem: Problem, control: Control, start: np.ndarray | None = None) -> Answer:
    here = problem.evaluate(problem.intercept_alone() if start is None else start)
    if not here.objective <= problem.baseline * (1 + NOISE):
        here = problem.evaluate(problem.intercept_alone())
    tol = control.tol
    polish = wants_every_digit(problem.rows, tol)
    model: HessianModel | ColumnModel | None = None
    optimism, decrease, earlier_decrease, idle = 1.0, np.inf, np.inf, 0
    for steps in count():
        gap = _estimated_gap(problem, here)
        if steps:
            control.record(problem.unit * here.objective, problem.unit * (here.objective - gap))
        if control.exhausted() or idle > 5:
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
        slow = decrease > 0.03 * earlier_decrease
        model = _updated_model(problem, here, model, slow)
        direction = np.zeros(problem.shape)
        own = np.append(model.columns, -1)
        direction[own] = model.step(here.parameters[own], here.gradient[own], control)
        earlier_decrease, decrease = decrease, _expected_decrease(problem, here, direction)
        there = _backtrack(problem, here, direction, decrease, control)
        helped = there.objective < here.objective * (1 - NOISE) or decrease < 0.5 * earlier_decrease
        idle = 0 if helped and there is not here else idle + 1
        model.learn(
            there.parameters[own] - here.parameters[own], (there.gradient - here.gradient)[own]
        )
        here = there
    return certify(problem, here.parameters, tol, flows=here.flows, allow_rounding=True)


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


def _backtrack(
    problem: Problem, here: Evaluation, direction: np.ndarray, decrease: float, control: Control
) -> Evaluation:
    step = 1.0
    while step > 1e-18 and direction.any() and not control.out_of_time():
        there = problem.evaluate(here.parameters + step * direction)
        rise = there.objective - here.objective
        if rise <= -0.01 * step * decrease + NOISE * here.objective:
            return there
        parabola = 0.5 * step * decrease / (rise + step * decrease) if rise < np.inf else 0.0
        step *= min(max(parabola, 0.1), 0.5)
    return here
