"""Maximise the dual of an L2 problem one row at a time, for wide data in memory.

The weights are kept equal to -Xᵀ slopes / l2. The intercept is the multiplier of Σ slopes = 0 in an
augmented Lagrangian: it moves like the weight of one more column, and again after each epoch.
See Hsieh and others, A dual coordinate descent method for large-scale linear SVM (2008), and Yu,
Huang and Lin (2011) for the logistic loss.
"""

from collections.abc import Iterator
from itertools import count
from math import inf
from typing import NamedTuple

import numpy as np

from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.data.matrix import filled
from separatrix.data.sampling import shuffle, spaced_rows
from separatrix.linear.certificate.proposals import ListedSlopes
from separatrix.linear.cost_model import Profile, epoch_cost
from separatrix.linear.dual_cd.acceleration import Momentum, busiest_rows, keep_restless
from separatrix.linear.dual_cd.lightening import Lightened, light_square
from separatrix.linear.dual_cd.steps import State
from separatrix.linear.dual_cd.sweeps import Sweeper
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.problem import Problem, add_class_sums
from separatrix.problems.losses.hinge import HARD_MARGIN, Hinge

_CARRY_OVER = 0.7  # an epoch's gap lags, so this power of its last fall is still to be seen
_SWEEP_OVERHEAD = 0.02  # in epochs, however few rows it visits
_RELIGHTENING = 0.7  # in epochs
_SAMPLED = 100  # rows, for a typical one's length
_ROUNDING = 1e-16


class Epoch(NamedTuple):
    parameters: np.ndarray  # both arrays go on changing
    slopes: np.ndarray
    dual_objective: float
    gap: float  # as each row saw it on its turn, so it lags behind
    work: float  # in epochs over all rows, so far
    saw_all_rows: bool


def epochs(problem: Problem, start: np.ndarray | None, control: Control) -> Iterator[Epoch]:
    """Sweep the rows in a new order each time, skipping those that rest at a bound."""
    rows, loss, l2 = problem.rows, problem.loss, problem.penalty.l2
    assert isinstance(rows, MemoryRows)
    _, targets, costs, _ = rows.block
    light = Lightened(problem, rows.block)
    parameters, slopes = _first_point(problem, rows, start)
    if start is not None and slopes.any():
        light.anchor(parameters, start)
    state, sweeper, momentum = _prepare(problem, light, parameters, slopes, control)
    order = everyone = np.arange(rows.n_rows)
    threshold, work, gap, gap_of_all = inf, 0.0, inf, inf
    dual, falls, shape = -inf, 0, (rows.block.matrix.storage, rows.entries, rows.n_rows)
    # Rows of little leverage disturb each other less, so they may rest sooner.
    caution = min(0.1 + 0.1 * state.stiffness.dot(costs) / rows.n_rows, 0.5)
    for seed in count():
        shuffle(order, seed)
        earlier_gap, gains = gap, filled(len(order), 0.0)
        gap, violation = sweeper.run(order, threshold, gains, control)
        slow = gap > 0.5 * earlier_gap  # quick epochs need no help
        if slow and len(busiest := busiest_rows(order, gains, *shape)):
            sweeper.run_one_by_one(busiest, control)
        # Charge for what the slopes leave unanswered, or its wobble would hide the progress.
        across, lag_squared = light.settle(parameters)
        earlier_dual, dual, lag_gap = dual, -l2 * across, 0.5 * l2 * lag_squared
        if state.intercept_rate:
            imbalance = slopes.sum(axis=0)
            dual += np.dot(parameters[-1], imbalance)
            parameters[-1] -= state.intercept_rate * imbalance
        dual += loss.dual_value(slopes, targets, costs) - problem.penalty.value(parameters[:-1])
        # Momentum may cost one fall. Like rows that meet in a batch overshoot again and again.
        falls = 0 if dual >= earlier_dual - 0.1 * gap - 2.0 * lag_gap else falls + 1
        if falls > 1:
            sweeper.stop_batching()
        work += len(order) / rows.n_rows
        yield Epoch(parameters, slopes, dual, gap + lag_gap, work, len(order) == rows.n_rows)
        if light.resume(parameters, work + _SWEEP_OVERHEAD * seed, gap, lag_gap):
            state, sweeper, momentum = _prepare(problem, light, parameters, slopes, control)
            dual, work = -inf, work + _RELIGHTENING
        if momentum is None:
            continue
        momentum.push(order, dual, slow)
        gap_of_all = gap if len(order) == rows.n_rows else gap_of_all
        kept, threshold = np.empty_like(order), caution * violation
        order = kept[: keep_restless(order, gains, kept)]
        # Near the goal the certificate will look at all rows, and little leverage lets them pass.
        awaits_proof = caution < 0.3 and 0.2 * gap < control.tol * dual < 5.0 * gap
        if (gap < 0.003 * gap_of_all and not awaits_proof) or not len(order):
            order = everyone  # some that rested may have been disturbed since


def _prepare(
    problem: Problem, light: Lightened, parameters: np.ndarray, slopes: np.ndarray, control: Control
) -> tuple[State, Sweeper, Momentum | None]:
    """All that depends on the lightened rows."""
    rows, loss, l2, matrix = problem.rows, problem.loss, problem.penalty.l2, light.matrix
    assert isinstance(rows, MemoryRows)
    (_, targets, costs, _), norms = rows.block, light.norms
    if not norms.max() < 1e200:
        rows.check_values()
    some = np.sort(norms[spaced_rows(len(norms), _SAMPLED)])  # a few long texts would sway a mean
    rate = problem.fit_intercept * light_square(problem, float(some[3 * len(some) // 4])) / l2
    state = State(targets, costs, norms / l2 + rate, slopes, parameters, 1 / l2, rate)
    sweeper = Sweeper(matrix, loss.traits, state, norms, not control.is_one_of_many)
    if not isinstance(loss, Hinge):
        return state, sweeper, None
    return state, sweeper, Momentum(matrix.storage, loss.cap, state, light.anchors)


def _first_point(
    problem: Problem, rows: MemoryRows, start: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    matrix, targets, costs, _ = rows.block
    if start is not None:
        slopes = problem.loss.evaluate(matrix.scores(start), targets, costs)[1]
        parameters = np.zeros(problem.shape)
        matrix.add_combination(slopes / -problem.penalty.l2, parameters)
        parameters[-1] = start[-1]
        if problem.loss.dual_value(slopes, targets, costs) > problem.penalty.value(parameters[:-1]):
            return parameters, slopes
    return problem.intercept_alone(), np.zeros((rows.n_rows, *problem.shape[1:]))


def class_sums_of(slopes: np.ndarray, rows: MemoryRows) -> np.ndarray:
    class_sums = np.zeros((rows.n_classes, rows.n_classes))
    add_class_sums(slopes, rows.block.targets, class_sums)
    return class_sums


def supports(problem: Problem) -> bool:
    is_l2 = problem.penalty.l2 > 0 and not problem.penalty.l1 and problem.loss != HARD_MARGIN
    return is_l2 and isinstance(problem.rows, MemoryRows)


def cost(profile: Profile) -> float:
    return profile.expected("dual coordinate descent", epoch_cost(profile.rows))


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    rows, counted, lowest = problem.rows, 0.0, inf
    assert isinstance(rows, MemoryRows)
    for sweeps, epoch in enumerate(epochs(problem, start, control)):
        objective = max(epoch.dual_objective, 0.0) + epoch.gap
        if epoch.work >= counted + 1:  # sweeps over a few rows add up to one iteration
            control.record(problem.unit * objective, problem.unit * (objective - epoch.gap))
            counted = epoch.work
        expected = epoch.gap * min(epoch.gap / lowest, 1.0) ** _CARRY_OVER if sweeps else epoch.gap
        lowest, proposal = min(lowest, epoch.gap) + 1e-300, ListedSlopes(epoch.slopes)
        if epoch.saw_all_rows and not epoch.gap > _ROUNDING * objective:  # they can see no more
            yield Iterate.candidate(epoch.parameters, proposal)
            return
        work = (epoch.work + _SWEEP_OVERHEAD * sweeps) * epoch_cost(rows)
        is_near = (
            expected < 2 * control.tol * objective
        )  # only then are the class sums worth summing
        class_sums = class_sums_of(epoch.slopes, rows) if is_near else None
        yield Iterate(epoch.parameters, objective, expected, work, proposal, class_sums)
