"""Solve an SVM on rows in memory to near rounding, by Mehrotra's predictor-corrector method.

    minimise l2/2 ‖w‖² + Σ cost × slack   subject to   y f + slack - 1 = surplus ≥ 0,  slack ≥ 0

A row's multiplier is cost × share, and its room is 1 - share. The method follows the path on which
share × surplus = room × slack = μ down to μ = 0, in a number of steps that hardly depends on C or
on the columns' scales. With the squared hinge there is no slack, and width × share takes its place.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, vectorised
from separatrix.problems.hinge import Hinge
from separatrix.problems.loss import signs_of
from separatrix.rows.blocks import Block, MemoryRows
from separatrix.rows.problem import Problem
from separatrix.solvers.cholesky import Cholesky
from separatrix.solvers.control import Control
from separatrix.solvers.preconditioners import ridge_of
from separatrix.solvers.row_space import RowSpace, is_worth_reducing

SHARE, SURPLUS, ROOM, SLACK = range(4)  # the rows of the array of variables

_MOST_STEPS = 150


@compiled
def _fill_softness(variables: np.ndarray, width: float, softness: np.ndarray) -> None:
    """How much a row's share rises for each unit by which its margin falls."""
    for row in range(len(softness)):
        share, surplus = variables[SHARE, row], variables[SURPLUS, row]
        softness[row] = 1.0 / (
            surplus / share + variables[SLACK, row] / variables[ROOM, row] + width
        )


@compiled
def _fill_demands(
    variables: np.ndarray, margins: np.ndarray, width: float, goals: np.ndarray, demands: np.ndarray
) -> None:
    """The rise in each margin at which the share would stay, with `goals` for the two products."""
    for row in range(len(margins)):
        share, room = variables[SHARE, row], variables[ROOM, row]
        barrier = goals[0, row] / share - goals[1, row] / room
        demands[row] = 1.0 - margins[row] - width * share + barrier


@vectorised
def _fill_changes(
    variables: np.ndarray,
    share_changes: np.ndarray,
    goals: np.ndarray,
    capped: bool,
    out: np.ndarray,
) -> float:
    """Complete the step. Returns the longest multiple of it that keeps all variables positive."""
    for row in range(len(share_changes)):
        change = share_changes[row]
        share, surplus = variables[SHARE, row], variables[SURPLUS, row]
        room, slack = variables[ROOM, row], variables[SLACK, row]
        out[SHARE, row] = change
        out[SURPLUS, row] = (goals[0, row] - surplus * change) / share - surplus
        out[ROOM, row] = -change if capped else 0.0
        out[SLACK, row] = (goals[1, row] + slack * change) / room - slack
    steepest = 1e-300
    for kind in range(4 if capped else 2):
        for row in range(len(share_changes)):
            if -out[kind, row] > steepest * variables[kind, row]:
                steepest = -out[kind, row] / variables[kind, row]
    return 1.0 / steepest


@vectorised
def _gap_after(variables: np.ndarray, changes: np.ndarray, step: float, costs: np.ndarray) -> float:
    gap = 0.0
    for kind in (SHARE, ROOM):
        for row in range(len(costs)):
            dual = variables[kind, row] + step * changes[kind, row]
            gap += costs[row] * dual * (variables[kind + 1, row] + step * changes[kind + 1, row])
    return gap


def _gram(block: Block, weights: np.ndarray) -> np.ndarray:
    own = block.own(weights)
    return block.matrix.gram(np.arange(len(own)), own, np.float64)


class Path:
    """The method's state. `steps` moves it along."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.rows, MemoryRows) and isinstance(problem.loss, Hinge)
        self.problem, self._width = problem, problem.loss.width
        self._capped = problem.loss.cap < np.inf
        self._matrix, labels, self._costs, _ = problem.rows.block
        self._signs = signs_of(labels)
        self._pulls = self._signs * self._costs
        self._ridge = ridge_of(problem, problem.shape)
        self.parameters = np.zeros(problem.shape)
        self.margins = np.zeros(len(labels))
        self._variables = np.repeat(
            [[0.5], [1.0], [0.5], [2.0 * self._capped]], len(labels), axis=1
        )
        self._changes = np.zeros_like(self._variables)
        self.gap = _gap_after(self._variables, self._changes, 0.0, self._costs)
        self.infeasibility = 1.0  # beside that of the first point

    @property
    def slopes(self) -> np.ndarray:
        return -self._pulls * self._variables[SHARE]

    def objective(self) -> float:
        _, labels, costs, _ = self.problem.rows.block  # type: ignore[attr-defined]
        loss = self.problem.loss.evaluate(self._signs * self.margins, labels, costs)[0]
        return loss + self.problem.penalty.value(self.parameters[:-1])

    def steps(self) -> Iterator[None]:
        variables, changes, costs = self._variables, self._changes, self._costs
        pairs = (1 + self._capped) * costs.sum()
        for _ in range(_MOST_STEPS):
            try:
                softness, factor = self._linearise()
            except FloatingPointError:
                return
            goals = np.zeros((2, len(costs)))
            _, longest = self._direction(softness, factor, goals)
            predicted = _gap_after(variables, changes, min(longest, 1.0), costs)
            goals -= changes[::2] * changes[1::2]
            goals[: 1 + self._capped] += max(predicted / self.gap, 1e-3) ** 3 * self.gap / pairs
            move, longest = self._direction(softness, factor, goals)
            step = min(1.0, longest * max(0.99, 1.0 - predicted / self.gap * 0.1 - 1e-4))
            gap = _gap_after(variables, changes, step, costs)
            if not 0.0 < gap < np.inf:
                return
            variables += step * changes
            self.parameters = self.parameters + step * move
            self.margins = self._signs * self._matrix.scores(self.parameters)
            self.gap, self.infeasibility = gap, self.infeasibility * (1.0 - step)
            yield

    def _linearise(self) -> tuple[np.ndarray, Cholesky]:
        softness = np.empty(len(self._costs))
        _fill_softness(self._variables, self._width, softness)
        size = len(self._ridge) ** 2
        gram = self.problem.rows.sum(_gram, self._costs * softness, part_size=size)
        return softness, Cholesky(gram, self._ridge, damping=1e-15)

    def _newton_step(
        self,
        parameters: np.ndarray,
        shares: np.ndarray,
        demands: np.ndarray,
        softness: np.ndarray,
        factor: Cholesky,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The changes of the parameters and shares that restore l2 w = Σ λ y x and Σ λ y = 0."""
        pull = -self.problem.penalty.l2 * parameters
        pull[-1] = 0.0
        self._matrix.add_combination(self._pulls * (shares + softness * demands), pull)
        move = factor.solve(pull)
        return move, softness * (demands - self._signs * self._matrix.scores(move))

    def _direction(
        self, softness: np.ndarray, factor: Cholesky, goals: np.ndarray
    ) -> tuple[np.ndarray, float]:
        variables, demands = self._variables, np.empty(len(softness))
        _fill_demands(variables, self.margins, self._width, goals, demands)
        move, rises = self._newton_step(
            self.parameters, variables[SHARE], demands, softness, factor
        )
        return move, _fill_changes(variables, rises, goals, self._capped, self._changes)

    def vertex(self) -> tuple[np.ndarray, np.ndarray]:
        """The parameters and slopes at the path's end, with exact zeros off the support vectors."""
        softness, factor = self._linearise()
        self._direction(softness, factor, np.zeros((2, len(softness))))
        # Of two variables whose product vanishes, the one that a full step would halve is zero.
        vanishing = self._changes[::2] < -0.5 * self._variables[::2]
        shares = np.where(vanishing[0], 0.0, np.where(vanishing[1], 1.0, self._variables[SHARE]))
        softness[vanishing[0] | vanishing[1]] = 0.0
        parameters, margins = self.parameters, self.margins
        for again in (True, False, False):
            demands = (1.0 - margins - self._width * shares) * again
            move, rises = self._newton_step(parameters, shares, demands, softness, factor)
            parameters, shares = parameters + move, shares + rises
        if self._capped and self.problem.penalty:
            # With a huge C, a margin that rounds to just under 1 would swamp the objective.
            parameters *= 1.0 + min(1e-8, 1e-14 * self._costs.sum() / self.objective())
        return parameters, -self._pulls * shares


class Candidate(NamedTuple):
    parameters: np.ndarray
    slopes: np.ndarray


def solve_exactly(problem: Problem, control: Control) -> list[Candidate]:
    """The vertex that the path leads to, if it was reached, and then the path's last point."""
    rows = problem.rows
    assert isinstance(rows, MemoryRows)
    if is_worth_reducing(rows.n_rows, rows.n_columns):
        space = RowSpace(rows.block)
        narrow = solve_exactly(problem.changed(rows=MemoryRows(space.block, 2)), control)
        return [Candidate(space.widen(parameters), slopes) for parameters, slopes in narrow]
    path, accuracy = Path(problem), min(1e-9, 0.01 * control.tol)
    for _ in path.steps() if not control.exhausted() else ():
        objective = path.objective()
        control.record(problem.unit * objective, problem.unit * max(objective - path.gap, 0.0))
        goal = max(problem.gap_to_reach(accuracy, path.parameters, objective), 1e-13 * objective)
        if path.gap <= goal and path.infeasibility <= 1e-6:
            return [Candidate(*path.vertex()), Candidate(path.parameters, path.slopes)]
        if control.exhausted():
            break
    return [Candidate(path.parameters, path.slopes)]
