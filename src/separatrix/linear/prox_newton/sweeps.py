"""Coordinate descent on one score's share of a quadratic model, over the columns' own entries.

Each sweep takes a new order: a fixed one is far slower when all the columns correlate a little, as
counts of words do. The intercept follows each move, as if the columns were centred.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.elementary import dot
from separatrix.compute.jit import compiled, pasted
from separatrix.compute.row_access import SparseStorage, row_add_rescaled, row_dot
from separatrix.data.sampling import shuffle
from separatrix.problems.constraints import L1, L2, LOWER, UPPER
from separatrix.problems.penalty import kkt_violation, proximal_change

_LONGEST_MOVE = 2.5  # of a typical score, by one weight alone
_VISIT = 20.0  # what a visit costs besides its entries
_REVISITS, _REVISITED_SHARE = 24, 0.6  # at most: times, and of the sweep's work
_WORTH_REVISITING, _WORTH_KEEPING = 5.0, 0.01  # a gain for the work, beside the sweep's mean

ORIGIN, PULL, MASS, CURVATURE, RESTRAINT, GAIN = range(6)  # the columns of `records`


class ScoreModel(NamedTuple):
    """The coordinates of one score, and for each row what the model has for that score."""

    slots: np.ndarray  # of their columns
    values: np.ndarray
    records: np.ndarray
    terms: np.ndarray  # each one's l1, l2 and bounds; empty if they all follow the `Rule`
    slopes: np.ndarray  # at the origin
    curvatures: np.ndarray
    shifts: np.ndarray  # of the scores, by the moves so far
    softness: float  # of the intercept: one over its curvature, or 0 if there is none
    # With many classes, row i's Hessian is cost × (diag(p) - p pᵀ). With two, p is empty.
    probabilities: np.ndarray
    costs: np.ndarray
    mean_shifts: np.ndarray  # of all the classes' scores, by their probabilities


class Rule(NamedTuple):
    l1: float
    l2: float
    least_pull: float  # for a weight at zero to be visited
    may_shrink: bool  # or else a weight moves only if its pull is beyond l1


@pasted
def _measure(columns: SparseStorage, slot: int, curvatures: np.ndarray) -> Any:
    """Σ curvature × value, Σ curvature × value², and the typical size of a value."""
    start, stop = columns.starts[slot], columns.starts[slot + 1]
    values, mass, square = columns.values[start:stop], 0.0, 0.0
    if len(values) == len(curvatures):
        for row in range(len(values)):
            mass += curvatures[row] * values[row]
            square += curvatures[row] * values[row] * values[row]
    else:
        for position in range(start, stop):
            weighted = curvatures[columns.columns[position]] * columns.values[position]
            mass, square = mass + weighted, square + weighted * columns.values[position]
    return mass, square, np.sqrt(dot(values, values) / (len(values) + 1e-300))


@compiled(reorder=True, allocates=False, from_python=False)
def _visit_all(
    columns: SparseStorage,
    model: ScoreModel,
    rule: Rule,
    order: np.ndarray,
    slopes: np.ndarray,
    lift: float,
) -> tuple[float, float, float, float, float]:
    """As `sweep_score`. The `slopes` lack the intercept's move, `lift`."""
    (l1, l2, _, may_shrink), curvatures, lower, upper = rule, model.curvatures, -np.inf, np.inf
    gain = worst = slack = work = 0.0
    for index in order:
        slot, value, own = model.slots[index], model.values[index], model.records[index]
        if len(model.terms):
            l1, l2 = model.terms[index, L1], model.terms[index, L2]
            lower, upper = model.terms[index, LOWER], model.terms[index, UPPER]
        values = columns.values[columns.starts[slot] : columns.starts[slot + 1]]
        is_full, is_new, square, size = len(values) == len(slopes), own[CURVATURE] == 0.0, 0.0, 0.0
        if is_new:
            own[MASS], square, size = _measure(columns, slot, curvatures)
        pull = dot(values, slopes) if is_full else row_dot(columns, slot, slopes)
        pull += lift * own[MASS]
        slope = pull + l2 * value + own[RESTRAINT] * (value - own[ORIGIN])
        if is_new:  # rows that are all but certain give a rare column next to no curvature
            centred = max(square - own[MASS] ** 2 * model.softness, 1e-12 * square) + l2 + 1e-200
            own[CURVATURE] = max(centred, kkt_violation(value, slope, l1) * size / _LONGEST_MOVE)
            own[RESTRAINT] = own[CURVATURE] - centred
        change = proximal_change(value, slope, own[CURVATURE], l1)
        reached = min(max(value + change, lower), upper)
        is_stopped = reached != value + change
        change = reached - value if is_stopped else change
        slack += max(abs(value), abs(reached)) * own[CURVATURE] * abs(change)
        if not (may_shrink or abs(slope) > l1 or is_stopped or not lower <= value <= upper):
            change, reached = 0.0, value
        # How hard it pulls where it is free to go, as if its l1 were the rule's.
        pull = max(-pull if reached < upper else -1e300, pull if reached > lower else -1e300)
        violation = own[CURVATURE] * abs(change)  # a weight that is all but zero has next to none
        own_gain, own_work = own[CURVATURE] * change * change, len(values) + _VISIT
        model.values[index], own[PULL], own[GAIN] = (
            reached,
            pull + (rule.l1 - l1),
            own_gain / own_work,
        )
        gain, worst, work = gain + own_gain, max(worst, violation), work + own_work
        if change != 0.0:
            lift -= change * own[MASS] * model.softness
            if is_full:
                for row in range(len(slopes)):
                    slopes[row] += change * values[row] * curvatures[row]
            else:
                row_add_rescaled(columns, slot, change, curvatures, slopes)
    return lift, gain, worst, slack, work


@compiled(reorder=True)
def sweep_score(
    columns: SparseStorage, model: ScoreModel, rule: Rule, piece: int, pieces: int, seed: int
) -> tuple[float, float, float, float, float]:
    """Visit one of so many pieces of the coordinates.

    Returns the intercept's move, twice the decrease, the worst KKT violation, the sum of the
    violations times their weights, and the work.
    """
    _, _, _, _, _, curvatures, shifts, softness, probabilities, costs, mean_shifts = model
    before, slopes, lift = np.empty(len(shifts)), np.empty(len(shifts)), 0.0
    for row in range(len(shifts)):
        before[row] = model.slopes[row] + curvatures[row] * shifts[row]
    for row in range(len(probabilities)):
        others = mean_shifts[row] - probabilities[row] * shifts[row]
        before[row] -= costs[row] * probabilities[row] * others
    for row in range(len(shifts)):
        slopes[row], lift = before[row], lift - before[row] * softness
    order, count = np.empty(len(model.values), np.intp), 0
    for index in range(piece, len(order), pieces):
        order[count] = index
        count += model.values[index] != 0.0 or model.records[index, PULL] > rule.least_pull
    # Rare columns that nearly repeat each other converge slowest, and are cheap to revisit.
    gain = worst = slack = work = spent = 0.0
    for time in range(_REVISITS):
        shuffle(order[:count], seed * _REVISITS + time)
        found = _visit_all(columns, model, rule, order[:count], slopes, lift)
        if time == 0:
            _, gain, worst, slack, work = found
        lift, spent, visited, count = found[0], spent + found[4], count, 0
        least = (_WORTH_KEEPING if time else _WORTH_REVISITING) * gain / work
        for place in range(visited):
            order[count] = order[place]
            count += model.records[order[place], GAIN] > least
        if not count or spent > (1.0 + _REVISITED_SHARE) * work:
            break
    for row in range(len(shifts)):  # no curvature is so small that this loses many digits
        slopes[row] = change = (slopes[row] - before[row]) / curvatures[row] + lift
        shifts[row] += change
    for row in range(len(probabilities)):
        mean_shifts[row] += probabilities[row] * slopes[row]
    return lift, gain, worst, slack, spent
