"""Solve an SVM on rows in memory to near rounding, by Mehrotra's predictor-corrector method.

    minimise l2/2 ‖w‖² + Σ cost × slack   subject to   y f + slack - 1 = surplus ≥ 0,  slack ≥ 0

A row's multiplier is cost × share, and its room is 1 - share. The method follows the path on which
share × surplus = room × slack = μ down to μ = 0, in a number of steps that hardly depends on C or
on the columns' scales. With the squared hinge there is no slack, and width × share takes its place.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from separatrix.compute.crew import lead
from separatrix.compute.scratch import spares_for
from separatrix.problems.hinge import Hinge
from separatrix.problems.loss import signs_of
from separatrix.rows.blocks import Block, MemoryRows
from separatrix.rows.problem import Problem
from separatrix.solvers.cholesky import Cholesky
from separatrix.solvers.control import Control
from separatrix.solvers.interior_steps import SHARE, State, advance, aim, newton_step
from separatrix.solvers.preconditioners import ridge_of
from separatrix.solvers.row_space import RowSpace, is_worth_reducing

_MOST_STEPS = 150
_NO_FACTOR = Cholesky(np.empty((0, 0)), np.empty(0))


def _gram(block: Block, weights: np.ndarray) -> np.ndarray:
    own = block.own(weights)
    return block.matrix.gram(np.arange(len(own)), own, np.float64)


class Path:
    """The method's state. `steps` moves it along."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.rows, MemoryRows) and isinstance(problem.loss, Hinge)
        matrix, labels, costs, _ = problem.rows.block
        width, capped, size = problem.loss.width, problem.loss.cap < np.inf, problem.shape[0]
        self.problem, self._ridge = problem, ridge_of(problem, problem.shape)
        self.parameters, self.margins = np.zeros(size), np.zeros(len(costs))  # both go on changing
        self._state = State(
            storage=matrix.storage,
            labels=labels,
            signs=signs_of(labels),
            costs=costs,
            hinge=problem.loss.shape,
            capped=capped,
            l2=problem.penalty.l2,
            parameters=self.parameters,
            margins=self.margins,
            variables=np.repeat([[0.5], [1.0], [0.5], [2.0 * capped]], len(costs), axis=1),
            changes=np.zeros((4, len(costs))),
            softness=np.full(len(costs), 1.0 / (2.0 + 4.0 * capped + width)),
            factor=_NO_FACTOR,
            move=np.empty(size),
            scratch=np.empty((4, len(costs))),
            turn=lead(matrix.parts),
            spares=spares_for(matrix.parts, size),
        )
        self._total_cost = float(costs.sum())
        self.gap, self.objective = (0.5 + capped) * self._total_cost, self._total_cost
        self.infeasibility = 1.0  # beside that of the first point

    @property
    def slopes(self) -> np.ndarray:
        return -self._state.signs * self._state.costs * self._state.variables[SHARE]

    def steps(self) -> Iterator[None]:
        for _ in range(_MOST_STEPS):
            if not self._linearise():
                return
            step, gap, objective = advance(self._state, self.gap, self._total_cost)
            if not step:
                return
            self.gap, self.objective = gap, objective
            self.infeasibility *= 1.0 - step
            yield

    def _linearise(self) -> bool:
        self._state = state = self._state._replace(factor=_NO_FACTOR)  # frees its memory first
        gram = self.problem.rows.sum(
            _gram, state.costs * state.softness, part_size=state.move.size**2
        )
        try:
            self._state = state._replace(factor=Cholesky.of(gram, self._ridge, damping=1e-15))
        except FloatingPointError:
            return False
        return True

    def vertex(self) -> tuple[np.ndarray, np.ndarray]:
        """The parameters and slopes at the path's end, with exact zeros off the support vectors."""
        if not self._linearise():
            return self.parameters.copy(), self.slopes
        state, parameters = self._state, self.parameters.copy()
        aim(state, 0.0, False)
        # Of two variables whose product vanishes, the one that a full step would halve is zero.
        vanishing = state.changes[::2] < -0.5 * state.variables[::2]
        shares = np.where(vanishing[0], 0.0, np.where(vanishing[1], 1.0, state.variables[SHARE]))
        state = state._replace(softness=np.where(vanishing[0] | vanishing[1], 0.0, state.softness))
        demands = 1.0 - self.margins - state.hinge.width * shares
        for _ in range(3):
            newton_step(state, parameters, shares, demands)
            parameters += state.move
            shares += state.changes[SHARE]
            demands[:] = 0.0
        if state.capped and self.problem.penalty:
            # With a huge C, a margin that rounds to just under 1 would swamp the objective.
            parameters *= 1.0 + min(1e-8, 1e-14 * self._total_cost / (self.objective + 1e-300))
        return parameters, -state.signs * state.costs * shares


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
        objective = path.objective
        control.record(problem.unit * objective, problem.unit * max(objective - path.gap, 0.0))
        if path.infeasibility <= 1e-6 and path.gap <= max(accuracy, 1e-13) * objective:
            goal = problem.gap_to_reach(accuracy, path.parameters, objective)
            if path.gap <= max(goal, 1e-13 * objective):
                return [Candidate(*path.vertex()), Candidate(path.parameters, path.slopes)]
        if control.exhausted():
            break
    return [Candidate(path.parameters, path.slopes)]
