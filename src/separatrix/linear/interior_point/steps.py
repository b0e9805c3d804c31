"""The compiled steps of the interior-point method, whose problem `interior_point` states."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.cholesky import Cholesky, solve_in_place
from separatrix.compute.dispatch import by_kind
from separatrix.compute.elementary import dot, exponent_of
from separatrix.compute.jit import compiled, inlined
from separatrix.compute.memory import cleared
from separatrix.compute.row_access import row_entry, row_span
from separatrix.data.matrix import add_combination, fill_scores
from separatrix.data.passes.small_columns import fill_column_scores
from separatrix.linear.problem import gap_to_reach
from separatrix.problems.losses.hinge import HingeTraits, hinge_of
from separatrix.problems.penalty import penalty_value

SHARE, SURPLUS, ROOM, SLACK = range(4)  # the rows of `variables` and of `changes`
DAMPING = 1e-15
MOST_STEPS = 150
_MOST_REFINEMENTS = 30
_OUTLYING = 100.0  # times the usual size of a column's entries


class SharedRows(NamedTuple):
    """With the task and the spares for their shared loops."""

    storage: Any
    task: int
    spares: np.ndarray


class Columns(NamedTuple):
    """As in `rows.small_columns`."""

    values: np.ndarray


def _row_scores(rows: SharedRows, parameters: np.ndarray, scores: np.ndarray) -> None:
    fill_scores(rows.task, rows.storage, parameters, scores)


def _column_scores(rows: Columns, parameters: np.ndarray, scores: np.ndarray) -> None:
    fill_column_scores(rows.values, parameters, 0, scores)


def _add_rows(rows: SharedRows, factors: np.ndarray, out: np.ndarray) -> None:
    add_combination(rows.task, rows.storage, factors, out, rows.spares)


def _add_by_columns(rows: Columns, factors: np.ndarray, out: np.ndarray) -> None:
    for column in range(len(out)):
        out[column] += dot(rows.values[column], factors)


_fill_scores = by_kind({SharedRows: _row_scores, Columns: _column_scores})
_add_combination = by_kind({SharedRows: _add_rows, Columns: _add_by_columns})


class State(NamedTuple):
    rows: Any  # `SharedRows` or `Columns`
    signs: np.ndarray
    goals: np.ndarray  # for the margins
    costs: np.ndarray
    total_cost: float
    hinge: HingeTraits
    capped: bool
    l2: float
    parameters: np.ndarray
    margins: np.ndarray
    variables: np.ndarray
    changes: np.ndarray
    softness: np.ndarray  # how much a row's share rises for each unit by which its margin falls
    factor: Cholesky  # of Σ cost × softness × x xᵀ, and the penalty
    move: np.ndarray  # of the parameters
    scratch: np.ndarray  # four numbers a row


@inlined
def _fill_row_scales(
    storage: Any, goals: np.ndarray, most_weight: float, zeros: np.ndarray, scales: np.ndarray
) -> None:
    """How far a row with an outlying entry is expected to end from the margin, and otherwise 1.

    From 1, a surplus would take a step for each doubling, and the other rows would not wait. Where
    most of a column is all but zero, `most_weight` keeps its ordinary entries from outlying.
    """
    sizes, counts = zeros[0], zeros[1]
    for row in range(len(scales)):
        start, stop = row_span(storage, row)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            sizes[column] += exponent_of(abs(value)) if value else 0.0
            counts[column] += value != 0.0
    for column in range(len(sizes)):  # one over an outlying size, from the geometric mean
        usual = 2.0 ** (sizes[column] / max(counts[column], 1.0))
        sizes[column] = min(1.0 / (_OUTLYING * usual + 1e-300), most_weight)
    for row in range(len(scales)):
        (start, stop), scale = row_span(storage, row), 1.0
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            scale = max(scale, abs(value) * sizes[column])
        scales[row] = min(max(scale, abs(goals[row])), 1e100)


@compiled
def first_state(
    hinge: HingeTraits,
    rows: SharedRows | Columns,
    storage: Any,
    signs: np.ndarray,
    goals: np.ndarray,
    costs: np.ndarray,
    l2: float,
    size: int,
    factor: Cholesky,
) -> tuple[State, float]:
    """The state at zero weights, and its gap."""
    n_rows, capped, total_cost, most_loss = len(costs), hinge.cap < np.inf, 0.0, 0.0
    per_row, vectors = cleared(np.empty((14, n_rows))), cleared(np.empty((2, size)))
    variables, changes, scratch = per_row[:4], per_row[4:8], per_row[8:12]
    margins, softness = per_row[12], per_row[13]
    for row in range(n_rows):
        total_cost += costs[row]
        most_loss += costs[row] * max(goals[row] * goals[row], 1.0)
    _fill_row_scales(storage, goals, np.sqrt(2.0 * most_loss / l2), vectors, variables[SURPLUS])
    cleared(vectors)
    for row in range(n_rows):
        scale = variables[SURPLUS, row]
        variables[SHARE, row], variables[ROOM, row] = 0.5 / scale, 1.0 - 0.5 / scale
        variables[SLACK, row] = capped / variables[ROOM, row]
        stiffness = 2.0 * scale * scale + variables[SLACK, row] / variables[ROOM, row]
        softness[row] = 1.0 / (stiffness + hinge.width)
    state = State(
        rows, signs, goals, costs, total_cost, hinge, capped, l2, vectors[0], margins,
        variables, changes, softness, factor, vectors[1], scratch,
    )  # fmt: skip
    return state, (0.5 + capped) * total_cost


@inlined
def newton_step(
    state: State, parameters: np.ndarray, shares: np.ndarray, demands: np.ndarray
) -> None:
    """The changes of the parameters and shares that restore l2 w = Σ λ y x and Σ λ y = 0.

    A row's *demand* is the rise in its margin at which its share would stay.
    """
    move, signs, rises = state.move, state.signs, state.changes[SHARE]
    for index in range(len(move)):
        move[index] = -state.l2 * parameters[index] if index < len(move) - 1 else 0.0
    for row in range(len(signs)):
        share = shares[row] + state.softness[row] * demands[row]
        rises[row] = signs[row] * state.costs[row] * share
    _add_combination(state.rows, rises, move)
    solve_in_place(state.factor, move)
    lifts = state.scratch[3]
    _fill_scores(state.rows, move, lifts)
    for row in range(len(signs)):
        rises[row] = state.softness[row] * (demands[row] - signs[row] * lifts[row])


@compiled(reorder=True, allocates=False, from_python=False)
def _steepest_fall(changes: np.ndarray, values: np.ndarray) -> float:
    """The most that -change / value is, or zero. Integers order as positive floats do, in SIMD."""
    most = np.int64(0)
    for row in range(len(values)):
        most = max(most, np.float64(-changes[row] / values[row]).view(np.int64))
    return float(np.int64(most).view(np.float64))


@compiled(reorder=True, allocates=False, from_python=False)
def aim(state: State, goal: float, corrected: bool) -> float:
    """Fill `move` and `changes` with the step toward μ = `goal`.

    If `corrected`, it allows for the products of the changes that are there now. Returns the
    longest multiple of the step that keeps all variables positive.
    """
    variables, changes, scratch = state.variables, state.changes, state.scratch
    shares, surpluses, rooms, slacks = variables[0], variables[1], variables[2], variables[3]
    lower, upper, demands = scratch[0], scratch[1], scratch[2]
    for row in range(len(shares)):
        low = goal - changes[SHARE, row] * changes[SURPLUS, row] if corrected else goal
        high = goal - changes[ROOM, row] * changes[SLACK, row] if corrected else goal
        lower[row], upper[row] = low / shares[row], high / rooms[row] if state.capped else 0.0
    for row in range(len(shares)):
        barrier = lower[row] - upper[row]
        demands[row] = (
            state.goals[row] - state.margins[row] - state.hinge.width * shares[row] + barrier
        )
    newton_step(state, state.parameters, shares, demands)
    for row in range(len(shares)):
        change = changes[SHARE, row]
        changes[SURPLUS, row] = lower[row] - surpluses[row] * (1.0 + change / shares[row])
    for row in range(len(shares) if state.capped else 0):
        change = changes[SHARE, row]
        changes[ROOM, row] = -change
        changes[SLACK, row] = upper[row] - slacks[row] * (1.0 - change / rooms[row])
    steepest = 1e-300
    for kind in range(4 if state.capped else 2):
        steepest = max(steepest, _steepest_fall(changes[kind], variables[kind]))
    return 1.0 / steepest


@compiled(reorder=True, allocates=False, from_python=False)
def _gap_after(variables: np.ndarray, changes: np.ndarray, step: float, costs: np.ndarray) -> float:
    gap = 0.0
    for kind in (SHARE, ROOM):
        for row in range(len(costs)):
            dual = variables[kind, row] + step * changes[kind, row]
            gap += costs[row] * dual * (variables[kind + 1, row] + step * changes[kind + 1, row])
    return gap


@compiled(allocates=False)
def advance(state: State, gap: float) -> tuple[float, float, float]:
    """Predict, correct and move. Returns the step (0 if it failed), the gap and the objective."""
    variables, changes, costs = state.variables, state.changes, state.costs
    goal = step = shrinkage = new_gap = 0.0
    for stage in range(2):
        longest = aim(state, goal, stage > 0)
        step = min(1.0, longest * (max(0.99, 1.0 - 0.1 * shrinkage - 1e-4) if stage else 1.0))
        new_gap = _gap_after(variables, changes, step, costs)
        shrinkage = max(new_gap / gap, 1e-3)
        goal = shrinkage * shrinkage * shrinkage * gap / ((1 + state.capped) * state.total_cost)
    if not 0.0 < new_gap < np.inf:
        return 0.0, gap, np.inf
    for kind in range(4):
        for row in range(len(costs)):
            variables[kind, row] += step * changes[kind, row]
    for index in range(len(state.move)):
        state.parameters[index] += step * state.move[index]
    _fill_scores(state.rows, state.parameters, state.margins)
    objective = penalty_value(state.parameters[:-1], 0.0, state.l2)
    for row in range(len(costs)):
        state.margins[row] *= state.signs[row]
        objective += costs[row] * hinge_of(state.hinge, state.goals[row] - state.margins[row])[0]
        stiffness = variables[SURPLUS, row] / variables[SHARE, row] + state.hinge.width
        state.softness[row] = 1.0 / (stiffness + variables[SLACK, row] / variables[ROOM, row])
    return step, new_gap, objective


@compiled(allocates=False)
def has_arrived(
    state: State, gap: float, objective: float, infeasibility: float, tol: float, baseline: float
) -> bool:
    """Is the path so near its end that `land` can tell where that is?"""
    l2_term = penalty_value(state.parameters[:-1], 0.0, state.l2)
    goal = gap_to_reach(min(1e-9, 0.01 * tol), objective, baseline, l2_term)
    return infeasibility <= 1e-6 and gap <= max(goal, 1e-13 * objective)


@compiled(allocates=False)
def fill_point(state: State, parameters: np.ndarray, slopes: np.ndarray) -> None:
    for index in range(len(parameters)):
        parameters[index] = state.parameters[index]
    for row in range(len(slopes)):
        slopes[row] = -state.signs[row] * state.costs[row] * state.variables[SHARE, row]


@compiled(allocates=False)
def land(state: State, objective: float, parameters: np.ndarray, slopes: np.ndarray) -> None:
    """Move them from `fill_point` to the path's end. The state's `softness` is spoilt."""
    aim(state, 0.0, np.bool_(False))
    variables, changes = state.variables, state.changes
    demands, shares = state.scratch[0], state.scratch[1]
    for row in range(len(shares)):
        shares[row] = variables[SHARE, row]
        # Of two variables whose product vanishes, the one that a full step would halve is zero.
        if changes[SHARE, row] < -0.5 * variables[SHARE, row]:
            shares[row] = state.softness[row] = 0.0
        elif changes[ROOM, row] < -0.5 * variables[ROOM, row]:
            shares[row], state.softness[row] = 1.0, 0.0
        demands[row] = state.goals[row] - state.margins[row] - state.hinge.width * shares[row]
    moved = np.inf
    for done in range(_MOST_REFINEMENTS):  # a raw amount magnifies what the damping leaves
        newton_step(state, parameters, shares, demands)
        for index in range(len(parameters)):
            parameters[index] += state.move[index]
        earlier, moved, total = moved, 0.0, 0.0
        for row in range(len(shares)):
            shares[row], demands[row] = shares[row] + changes[SHARE, row], 0.0
            moved, total = moved + abs(changes[SHARE, row]), total + shares[row]
        if not moved > 1e-14 * total or (done > 3 and moved > earlier):
            break
    for row in range(len(shares)):
        slopes[row] = -state.signs[row] * state.costs[row] * shares[row]
    # With a huge C, a margin that rounds to just under 1 would swamp the objective.
    for index in range(
        len(parameters) if state.capped and min(state.l2, state.hinge.goal) > 0 else 0
    ):
        parameters[index] *= 1.0 + min(1e-8, 1e-14 * state.total_cost / (objective + 1e-300))
