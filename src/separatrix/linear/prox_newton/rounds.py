"""Minimise one quadratic model plus the L1 term, by rounds of `sweeps` over all the scores.

Rounds are extrapolated as in Nesterov's method, which restarts when it turns uphill (O'Donoghue and
Candès, Adaptive restart for accelerated gradient schemes, 2015).

A pull beyond l1 costs the certificate that share of the whole objective, but a pull short of it
costs only its own weight's share. So the last rounds move only the weights that pull too hard.
Otherwise two columns that nearly repeat each other would trade weight for hundreds of rounds. Those
last rounds have no momentum, so the others resume if they are slow.
"""

from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.control import Control
from separatrix.data.blocks import Block
from separatrix.data.passes.by_column import ColumnStore
from separatrix.linear.problem import Problem
from separatrix.linear.prox_newton.sweeps import (
    CURVATURE,
    ORIGIN,
    PULL,
    Rule,
    ScoreModel,
    sweep_score,
)
from separatrix.problems.constraints import ColumnPenalty
from separatrix.problems.penalty import Penalty

_MOST_ROUNDS = 200
_NEAR, _NEARER = 0.8, 0.95  # of l1: zeros that pull less are left out, or visited every third round
_LOOSEST = 0.2  # the last round's gain, beside the first's
_PATIENCE, _SLOW = 8, 0.3  # rounds without momentum, and a fall of the violation in that time
_TIGHTENING = 0.03  # of the slack, before those rounds are tried again
_ERROR_A_SHIFT = 0.1  # of the model, relatively, for each unit of the largest shift of a score
_ENTRY_COST, _ROUND_OVERHEAD = 2.0, 30_000  # nanoseconds; the latter for each score
_ENTRIES_BETWEEN_CHECKS = 1 << 26


class Place(NamedTuple):
    """Parameters on a working set, with a column for each score, and the loss there."""

    parameters: np.ndarray
    scores: np.ndarray
    loss: float
    slopes: np.ndarray


class Goal(NamedTuple):
    violation: float  # of the KKT conditions, by any weight
    slack: float  # Σ |weight| × violation, below which pulls that fall short are let be
    budget: float


class Move(NamedTuple):
    parameters: np.ndarray
    scores: np.ndarray
    violation: float  # that is expected after it
    cost: float


@compiled(allocates=False)
def _extrapolate(
    moving: np.ndarray, last: np.ndarray, start: np.ndarray, records: np.ndarray, streak: int
) -> int:
    """From a round that took the values from `start`. Returns the rounds since the last restart."""
    turn = 0.0
    for index in range(len(start)):
        sweep, stride = moving[index] - start[index], moving[index] - last[index]
        turn += records[index, CURVATURE] * sweep * stride
    streak = streak + 1 if turn > 0.0 else 0
    momentum = streak / (streak + 2)
    for index in range(len(moving)):
        reached = moving[index]
        moving[index], last[index] = reached + momentum * (reached - last[index]), reached
    for index in range(len(start)):
        start[index] = moving[index]
    return streak


class SweptModel:
    """Of the loss at `here`. It keeps up `pulls`, the sizes last seen for the working set."""

    def __init__(
        self,
        problem: Problem,
        penalty: Penalty,
        block: Block,
        slots: np.ndarray,
        here: Place,
        pulls: np.ndarray,
    ) -> None:
        self._penalty, self._pulls, n_scores = penalty, pulls, problem.n_scores
        is_chosen = (here.parameters[:-1] != 0) | (pulls > _NEAR * penalty.l1)
        self._chosen = classes, places = is_chosen.T.nonzero()
        n_rows, size = len(block.costs), len(places)
        n_means = n_rows * (n_scores > 1)
        self._moving = np.zeros(size + n_scores + n_means + n_scores * n_rows)  # all that moves
        self._values, self._lifts = self._moving[:size], self._moving[size : size + n_scores]
        mean_shifts = self._moving[size + n_scores :][:n_means]
        self._shifts = self._moving[size + n_scores + n_means :].reshape(n_scores, n_rows)
        self._records = np.zeros((size, 6))
        self._values[:] = self._records[:, ORIGIN] = here.parameters[places, classes]
        terms = np.empty((0, 4))
        if isinstance(penalty, ColumnPenalty):
            terms = np.ascontiguousarray(penalty.terms.T[places * n_scores + classes])
        slopes, curvatures, probabilities = _by_score(problem, block, here)
        # Rows that are all but certain, and wrong, would let an intercept leap.
        stiffness = np.maximum(curvatures.sum(axis=1), 0.1 * np.abs(slopes.sum(axis=1)))
        bounds, slots = classes.searchsorted(np.arange(n_scores + 1)).tolist(), slots[places]
        self._models = []
        for k, softness in enumerate((problem.fit_intercept / stiffness).tolist()):
            own = slice(*bounds[k : k + 2])
            coordinates = slots[own], self._values[own], self._records[own], terms[own]
            per_row = slopes[k], curvatures[k], self._shifts[k]
            coupling = probabilities[k], block.costs, mean_shifts
            self._models.append(ScoreModel(*coordinates, *per_row, softness, *coupling))

    def minimise(self, store: ColumnStore, goal: Goal, control: Control) -> Move:
        """As well as the model deserves, or to the `goal`."""
        moving, (l1, l2), may_shrink = self._moving, self._penalty, True
        last, start, streak = moving.copy(), self._values.copy(), -1
        cost = first_gain = first_worst = error = 0.0
        least_slack, last_look = goal.slack, (0, np.inf)
        for round in range(_MOST_ROUNDS):
            if round and may_shrink:
                streak = _extrapolate(moving, last, start, self._records, streak)
            rule = Rule(l1, l2, _NEARER * l1 if round % 3 else -np.inf, may_shrink)
            gain, worst, slack, own_cost = self._round(store, rule, round, control)
            first_gain, first_worst = first_gain or gain, first_worst or worst
            cost += own_cost
            if round % 4 == 0:
                error = _ERROR_A_SHIFT * max(self._shifts.max(), -self._shifts.min())
            is_accurate = may_shrink and gain <= min(_LOOSEST, error * error) * first_gain
            if is_accurate or worst <= goal.violation or cost > goal.budget:
                break
            if may_shrink and slack < least_slack:
                may_shrink, last_look = False, (round, worst)
            elif not may_shrink and round >= last_look[0] + _PATIENCE:
                if worst > _SLOW * last_look[1]:
                    least_slack = _TIGHTENING * min(slack, least_slack)
                    may_shrink, streak = True, -1
                last_look = round, worst
        (classes, places), move = self._chosen, np.zeros((len(self._pulls) + 1, len(self._models)))
        move[places, classes], move[-1] = self._values - self._records[:, ORIGIN], self._lifts
        self._pulls[places, classes] = self._records[:, PULL]
        shifts = self._shifts[0] if len(self._models) == 1 else np.ascontiguousarray(self._shifts.T)
        return Move(move, shifts, max(worst, error * first_worst), cost)

    def _round(
        self, store: ColumnStore, rule: Rule, round: int, control: Control
    ) -> tuple[float, float, float, float]:
        """Twice its decrease, the worst violation and the slack that it met, and its cost."""
        gain = worst = slack = cost = 0.0
        pieces = 1 + store.entries // _ENTRIES_BETWEEN_CHECKS
        for k, model in enumerate(self._models):
            for piece in range(pieces):
                if control.out_of_time():
                    return 0.0, 0.0, 0.0, cost
                seed = round * len(self._models) + k
                lift, *sums, work = sweep_score(store.columns, model, rule, piece, pieces, seed)
                self._lifts[k] += lift
                gain, worst, slack = gain + sums[0], max(worst, sums[1]), slack + sums[2]
                cost += _ENTRY_COST * work + _ROUND_OVERHEAD
        return gain, worst, slack, cost


def _by_score(problem: Problem, block: Block, here: Place) -> tuple[np.ndarray, ...]:
    """The rows' slopes, curvatures and, with many classes, probabilities: a row for each score."""
    (_, targets, costs, _), slopes = block, np.ascontiguousarray(np.atleast_2d(here.slopes.T))
    sizes = np.abs(slopes)
    if problem.n_scores == 1:
        curvatures = problem.loss.curvatures(here.scores, targets, costs)[None]
        probabilities = np.empty((1, 0))
    else:
        probabilities = slopes / costs
        curvatures = sizes * (1.0 - np.abs(probabilities))
        probabilities[targets, np.arange(len(costs))] += 1.0
    np.maximum(curvatures, 1e-6 * sizes + 1e-30 * costs, out=curvatures)
    return slopes, curvatures, probabilities
