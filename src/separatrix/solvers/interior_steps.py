"""The compiled steps of the interior-point method, whose problem `interior_point` states."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.crew import WHOLE
from separatrix.compute.jit import compiled, summing, vectorised
from separatrix.problems.hinge import HingeShape, hinge_terms
from separatrix.rows.gram import fill_grams
from separatrix.rows.matrix import add_combination, fill_scores
from separatrix.solvers.cholesky import Cholesky, attempts_at_once, factorise, solve_in_place

SHARE, SURPLUS, ROOM, SLACK = range(4)  # the rows of `variables` and of `changes`
DAMPING = 1e-15


class State(NamedTuple):
    storage: Any
    labels: np.ndarray
    signs: np.ndarray
    costs: np.ndarray
    hinge: HingeShape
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
    ticket: int  # for the shared loops over the rows
    spares: np.ndarray


@compiled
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
    add_combination(state.ticket, state.storage, rises, move, state.spares)
    solve_in_place(state.factor, move)
    lifts = state.scratch[3]
    fill_scores(state.ticket, state.storage, move, lifts)
    for row in range(len(signs)):
        rises[row] = state.softness[row] * (demands[row] - signs[row] * lifts[row])


@vectorised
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
        demands[row] = 1.0 - state.margins[row] - state.hinge.width * shares[row] + barrier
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
        for row in range(len(shares)):
            if -changes[kind, row] > steepest * variables[kind, row]:
                steepest = -changes[kind, row] / variables[kind, row]
    return 1.0 / steepest


@summing
def _gap_after(variables: np.ndarray, changes: np.ndarray, step: float, costs: np.ndarray) -> float:
    gap = 0.0
    for kind in (SHARE, ROOM):
        for row in range(len(costs)):
            dual = variables[kind, row] + step * changes[kind, row]
            gap += costs[row] * dual * (variables[kind + 1, row] + step * changes[kind + 1, row])
    return gap


@compiled
def advance(state: State, gap: float, total_cost: float) -> tuple[float, float, float]:
    """Predict, correct and move. Returns the step (0 if it failed), the gap and the objective."""
    variables, changes, costs = state.variables, state.changes, state.costs
    goal = step = shrinkage = new_gap = 0.0
    for stage in range(2):
        longest = aim(state, goal, stage > 0)
        step = min(1.0, longest * (max(0.99, 1.0 - 0.1 * shrinkage - 1e-4) if stage else 1.0))
        new_gap = _gap_after(variables, changes, step, costs)
        shrinkage = max(new_gap / gap, 1e-3)
        goal = shrinkage * shrinkage * shrinkage * gap / ((1 + state.capped) * total_cost)
    if not 0.0 < new_gap < np.inf:
        return 0.0, gap, np.inf
    for kind in range(4):
        for row in range(len(costs)):
            variables[kind, row] += step * changes[kind, row]
    for index in range(len(state.move)):
        state.parameters[index] += step * state.move[index]
    fill_scores(state.ticket, state.storage, state.parameters, state.margins)
    objective = hinge_terms(state.hinge, state.margins, state.labels, costs, state.scratch[0])
    for weight in state.parameters[:-1]:
        objective += 0.5 * state.l2 * weight * weight
    for row in range(len(costs)):
        state.margins[row] *= state.signs[row]
        stiffness = variables[SURPLUS, row] / variables[SHARE, row] + state.hinge.width
        state.softness[row] = 1.0 / (stiffness + variables[SLACK, row] / variables[ROOM, row])
    return step, new_gap, objective


@compiled
def follow_briefly(
    state: State, ridge: np.ndarray, gram_room: Any, trace: np.ndarray, total_cost: float, aims: Any
) -> int:
    """For few dense rows, on which Python would take longer than the steps.

    Goes on from the (step, gap, objective) in the first row of `trace`, and adds a row a step
    until `aims`, the relative gap and the infeasibility, are met. Returns how many it took.
    """
    rows, bounds, pitch, scratch, grams = gram_room
    weights, infeasibility = state.scratch[0], 1.0
    for done in range(len(trace) - 1):
        for row in range(len(weights)):
            weights[row] = state.costs[row] * state.softness[row]
        fill_grams(np.int64(WHOLE), state.storage, rows, weights, bounds, pitch, scratch, grams)
        if not factorise(grams[0], ridge, DAMPING, attempts_at_once(len(ridge)), state.factor):
            return done
        step, gap, objective = advance(state, trace[done, 1], total_cost)
        if not step:
            return done
        trace[done + 1, 0], trace[done + 1, 1], trace[done + 1, 2] = step, gap, objective
        infeasibility *= 1.0 - step
        if gap <= aims[0] * objective and infeasibility <= aims[1]:
            return done + 1
    return len(trace) - 1


@compiled
def land(state: State, parameters: np.ndarray, shares: np.ndarray) -> None:
    """Move them from the path's last point to its end. The state's `softness` is spoilt."""
    aim(state, 0.0, np.bool_(False))
    variables, changes, demands = state.variables, state.changes, state.scratch[0]
    for row in range(len(shares)):
        # Of two variables whose product vanishes, the one that a full step would halve is zero.
        if changes[SHARE, row] < -0.5 * variables[SHARE, row]:
            shares[row] = state.softness[row] = 0.0
        elif changes[ROOM, row] < -0.5 * variables[ROOM, row]:
            shares[row], state.softness[row] = 1.0, 0.0
        demands[row] = 1.0 - state.margins[row] - state.hinge.width * shares[row]
    for _ in range(3):
        newton_step(state, parameters, shares, demands)
        for index in range(len(parameters)):
            parameters[index] += state.move[index]
        for row in range(len(shares)):
            shares[row], demands[row] = shares[row] + changes[SHARE, row], 0.0
