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
from separatrix.rows.gram import room_for_grams
from separatrix.rows.problem import Problem
from separatrix.solvers.cholesky import Cholesky
from separatrix.solvers.control import Control
from separatrix.solvers.interior_steps import (
    DAMPING,
    SHARE,
    State,
    advance,
    follow_briefly,
    land,
)
from separatrix.solvers.preconditioners import ridge_of
from separatrix.solvers.row_space import RowSpace, is_worth_reducing

_MOST_STEPS = 150
_NO_FACTOR = Cholesky(np.empty((0, 0)), np.empty(0))
_FEASIBLE = 1e-6
_DEAREST_BRIEF_STEP = 60_000  # nanoseconds, for the products


def _gram(block: Block, weights: np.ndarray) -> np.ndarray:
    own = block.own(weights)
    return block.matrix.gram(np.arange(len(own)), own, np.float64)


class Path:
    """The method's state. `steps` moves it along."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.rows, MemoryRows) and isinstance(problem.loss, Hinge)
        matrix, labels, costs, _ = problem.rows.block
        width, capped, size = problem.loss.width, problem.loss.cap < np.inf, problem.shape[0]
        self._rows = problem.rows
        self.problem, self._ridge = problem, ridge_of(problem, problem.shape)
        self.parameters, self.margins = np.zeros(size), np.zeros(len(costs))  # both go on changing
        variables = np.empty((4, len(costs)))
        variables[::2], variables[1], variables[3] = 0.5, 1.0, 2.0 * capped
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
            variables=variables,
            changes=np.zeros((4, len(costs))),
            softness=np.full(len(costs), 1.0 / (2.0 + 4.0 * capped + width)),
            factor=_NO_FACTOR,
            move=np.empty(size),
            scratch=np.empty((4, len(costs))),
            ticket=lead(matrix.parts),
            spares=spares_for(matrix.parts, size),
        )
        self._total_cost = float(costs.sum())
        self.gap, self.objective = (0.5 + capped) * self._total_cost, self._total_cost
        self.infeasibility = 1.0  # beside that of the first point

    @property
    def slopes(self) -> np.ndarray:
        return -self._state.signs * self._state.costs * self._state.variables[SHARE]

    def steps_to(self, accuracy: float, most: float) -> Iterator[None]:
        """Like `steps`, but the parameters may run ahead: to that relative gap, or `most` steps."""
        matrix, size = self._rows.block.matrix, len(self.parameters)
        if self._rows.sparse or matrix.n_rows * matrix.draw_time(np.float64) > _DEAREST_BRIEF_STEP:
            yield from self.steps()
            return
        trace, rows = np.empty((int(min(most, _MOST_STEPS)) + 1, 3)), np.arange(matrix.n_rows)
        trace[0], grams = (0.0, self.gap, self.objective), np.empty((1, size, size))
        room = rows, np.array((0, len(rows))), *room_for_grams(size, 1, np.float64), grams
        aims = accuracy, _FEASIBLE
        state = self._state._replace(factor=Cholesky(np.empty((size, size)), np.empty(size)))
        taken = follow_briefly(state, self._ridge, room, trace, self._total_cost, aims)
        for step, self.gap, self.objective in trace[1 : taken + 1].tolist():
            self.infeasibility *= 1.0 - step
            yield
        yield from self.steps(_MOST_STEPS - taken)

    def steps(self, most: int = _MOST_STEPS) -> Iterator[None]:
        for _ in range(most):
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
        gram = self._rows.sum(_gram, state.costs * state.softness, part_size=state.move.size**2)
        try:
            self._state = state._replace(factor=Cholesky.of(gram, self._ridge, DAMPING))
        except FloatingPointError:
            return False
        return True

    def vertex(self) -> tuple[np.ndarray, np.ndarray]:
        """The parameters and slopes at the path's end, with exact zeros off the support vectors."""
        if not self._linearise():
            return self.parameters.copy(), self.slopes
        state, parameters = self._state, self.parameters.copy()
        shares = state.variables[SHARE].copy()
        land(state._replace(softness=state.softness.copy()), parameters, shares)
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
    steps = path.steps_to(max(accuracy, 1e-13), control.max_iter - control.iterations)
    for _ in steps if not control.exhausted() else ():
        objective = path.objective
        control.record(problem.unit * objective, problem.unit * max(objective - path.gap, 0.0))
        if path.infeasibility <= _FEASIBLE and path.gap <= max(accuracy, 1e-13) * objective:
            goal = problem.gap_to_reach(accuracy, path.parameters, objective)
            if path.gap <= max(goal, 1e-13 * objective):
                return [Candidate(*path.vertex()), Candidate(path.parameters, path.slopes)]
        if control.exhausted():
            break
    return [Candidate(path.parameters, path.slopes)]
