"""Maximise the dual of an L2 problem one row at a time, for wide data in memory.

The weights are kept equal to -Xᵀ slopes / l2. The intercept is the multiplier of Σ slopes = 0 in an
augmented Lagrangian: it moves like the weight of one more column, and again after each epoch.
"""

from collections.abc import Iterator
from itertools import count
from math import inf, log
from typing import NamedTuple

import numpy as np

from separatrix.certificate.linear import Answer, certify
from separatrix.certificate.linear.proposals import ListedSlopes
from separatrix.problems.hinge import HINGE, Hinge
from separatrix.rows.blocks import MemoryRows
from separatrix.rows.matrix import filled
from separatrix.rows.problem import Problem, add_flows
from separatrix.rows.sampling import shuffle
from separatrix.solvers import dual_steps
from separatrix.solvers.cholesky import LARGEST_SYSTEM
from separatrix.solvers.control import Control
from separatrix.solvers.dual_heavy import Heavy, Lightened, light_square
from separatrix.solvers.dual_sweeps import Sweeper
from separatrix.solvers.dual_tail import Momentum, RunningMean, busiest_rows, keep_restless
from separatrix.solvers.hinge import working_set_size


class Epoch(NamedTuple):
    parameters: np.ndarray  # both arrays go on changing
    slopes: np.ndarray
    dual_objective: float
    gap: float  # as each row saw it on its turn, so it lags behind
    work: float  # in epochs over all rows, so far
    saw_all_rows: bool


def epochs(
    problem: Problem, heavy: Heavy, start: np.ndarray | None, control: Control
) -> Iterator[Epoch]:
    """Sweep the rows in a new order each time, skipping those that rest at a bound."""
    rows, loss, l2 = problem.rows, problem.loss, problem.penalty.l2
    assert isinstance(rows, MemoryRows)
    _, labels, costs, _ = rows.block
    light = Lightened.of(problem, rows.block.matrix, heavy)
    matrix, norms = light.matrix, light.norms
    if not norms.max() < 1e200:
        rows.check_values()
    parameters, slopes = _first_point(problem, rows, start)
    parameters[light.columns] = (parameters[light.columns].T / light.factors).T
    intercept_rate = (
        light_square(problem, norms.sum() / len(norms)) / l2 if problem.fit_intercept else 0.0
    )
    stiffness = norms / l2 + intercept_rate
    state = dual_steps.State(labels, costs, stiffness, slopes, parameters, 1 / l2, intercept_rate)
    sweeper = Sweeper(matrix, loss.shape, state, norms, not control.is_one_of_many)
    order = everyone = np.arange(rows.n_rows)
    momentum = Momentum(matrix.storage, loss.cap, state) if isinstance(loss, Hinge) else None
    threshold, work, gap, gap_of_all = inf, 0.0, inf, inf
    dual, falls, room = -inf, 0, np.empty_like(parameters)
    # Limp rows disturb each other less, so they may rest sooner.
    caution = min(0.1 + 0.1 * stiffness.dot(costs) / rows.n_rows, 0.5)
    for seed in count():
        shuffle(order, seed)
        earlier_gap, gains = gap, filled(len(order), 0.0)
        gap, violation = sweeper.run(order, threshold, gains, control)
        slow = gap > 0.5 * earlier_gap  # quick epochs need no help
        if slow and slopes.ndim == 1 and len(busiest := busiest_rows(order, gains, rows.n_rows)):
            sweeper.run_one_by_one(busiest)
        # Charge for what the slopes leave unbalanced, or its wobble would hide the progress.
        earlier_dual, dual = dual, -light.settle(parameters, slopes, l2)
        if intercept_rate:
            imbalance = slopes.sum(axis=0)
            dual += np.dot(parameters[-1], imbalance)
            parameters[-1] -= intercept_rate * imbalance
        model, work = light.restored(parameters, room), work + len(order) / rows.n_rows
        dual += loss.dual_value(slopes, labels, costs) - problem.penalty.value(model[:-1])
        # Momentum may cost one fall. Like rows that meet in a batch overshoot again and again.
        falls = 0 if dual >= earlier_dual - gap * 0.1 else falls + 1
        if falls > 1:
            sweeper.stop_batching()
        yield Epoch(model, slopes, dual, gap, work, len(order) == rows.n_rows)
        if momentum is None:
            continue
        momentum.push(order, dual, slow)
        gap_of_all = gap if len(order) == rows.n_rows else gap_of_all
        kept, threshold = np.empty_like(order), caution * violation
        order = kept[: keep_restless(order, gains, kept)]
        # Near the goal the certificate is about to look at all rows, and limp ones will pass.
        awaits_judging = caution < 0.3 and 0.2 * gap < control.tol * dual < 5.0 * gap
        if (gap < 0.003 * gap_of_all and not awaits_judging) or not len(order):
            order = everyone  # some that rested may have been disturbed since


def _first_point(
    problem: Problem, rows: MemoryRows, start: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    matrix, labels, costs, _ = rows.block
    if start is not None:
        slopes = problem.loss.evaluate(matrix.scores(start), labels, costs)[1]
        parameters = np.zeros(problem.shape)
        matrix.add_combination(slopes / -problem.penalty.l2, parameters)
        parameters[-1] = start[-1]
        if problem.loss.dual_value(slopes, labels, costs) > problem.penalty.value(parameters[:-1]):
            return parameters, slopes
    return problem.intercept_alone(), np.zeros((rows.n_rows, *problem.shape[1:]))


def flows_of(slopes: np.ndarray, rows: MemoryRows) -> np.ndarray:
    flows = np.zeros((rows.n_classes, rows.n_classes))
    add_flows(slopes, rows.block.labels, flows)
    return flows


def solve_dual(
    problem: Problem,
    control: Control,
    start: np.ndarray | None,
    heavy: Heavy,
    patience: float,
) -> Answer:
    """Gives up once it expects to need more work than `patience` epochs."""
    rows = problem.rows
    assert isinstance(rows, MemoryRows)
    seen: list[tuple[float, float]] = []  # the work and the lowest gap so far
    optimism, counted, mean = 1.0, 0.0, RunningMean()

    def judge(epoch: Epoch) -> Answer:
        proposal, flows = ListedSlopes(epoch.slopes), flows_of(epoch.slopes, rows)
        return certify(problem, mean.or_else(epoch.parameters), control.tol, proposal, flows=flows)

    for epoch in epochs(problem, heavy, start, control):
        objective = max(epoch.dual_objective, 0.0) + epoch.gap
        if epoch.work >= counted + 1:  # sweeps over a few rows add up to one iteration
            control.record(problem.unit * objective, problem.unit * (objective - epoch.gap))
            counted = epoch.work
        goal = max(
            problem.gap_to_reach(control.tol, epoch.parameters, objective), 1e-15 * objective
        )
        earlier = seen[-1][1] if seen else epoch.gap
        seen.append((epoch.work + 0.02 * len(seen), min(epoch.gap, earlier) + 1e-300))
        expected = epoch.gap * min(1.0, epoch.gap / (earlier + 1e-300)) ** 0.7
        if problem.loss != HINGE or not 0.4 * earlier < epoch.gap < 10 * goal:
            mean.forget()
        elif mean.add(epoch.parameters) > 1:
            is_cheap = seen[-1][0] - seen[-2][0] < 0.15  # another sweep, beside a failed proof
            expected = (1.1 if is_cheap else 0.6) * epoch.gap
        if optimism * expected <= goal:
            answer = judge(epoch)
            if answer.gap <= max(goal, 1e-13 * objective):
                return answer
            shortfall = answer.gap / (expected + 1e-300)
            if epoch.saw_all_rows and not shortfall < 1e6:  # the sweeps can't see what is left
                return answer
            optimism = shortfall if epoch.saw_all_rows else min(shortfall, 10.0)
        if control.exhausted():
            break
        if not _is_promising(seen, goal / optimism, patience):
            if not _is_only_hope(problem, rows, epoch):
                break
            patience = inf
    return judge(epoch)


def _is_only_hope(problem: Problem, rows: MemoryRows, epoch: Epoch) -> bool:
    """Is it nearly there, with more rows on the margin than the hinge's exact method could hold?"""
    if problem.loss != HINGE or rows.n_columns < LARGEST_SYSTEM:
        return False
    multipliers = np.abs(epoch.slopes)
    n_free = int(np.count_nonzero((multipliers > 0) & (multipliers < rows.block.costs)))
    return n_free > working_set_size(rows.n_columns) and epoch.gap < 0.05 * epoch.dual_objective


def _is_promising(seen: list[tuple[float, float]], goal: float, patience: float) -> bool:
    (middle_work, middle_gap), (work, gap) = seen[len(seen) // 2], seen[-1]
    if work < min(3.0 + 0.1 * patience, patience) or len(seen) < 4:
        return True
    rate = log(middle_gap / gap) / (work - middle_work)
    return work < 2 * patience and log(gap / (goal + 1e-300)) < rate * patience
