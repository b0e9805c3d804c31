"""Solve an SVM on rows in memory to near rounding, by Mehrotra's predictor-corrector method.

    minimise l2/2 ‖w‖² + Σ cost × slack   subject to   y f + slack - 1 = surplus ≥ 0,  slack ≥ 0

A row's multiplier is cost × share, and its room is 1 - share. The method follows the path on which
share × surplus = room × slack = μ down to μ = 0, in a number of steps that hardly depends on C or
on the columns' scales. With the squared hinge there is no slack, and width × share takes its place.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from separatrix.compute.cholesky import LARGEST_SYSTEM, Cholesky
from separatrix.compute.memory import spares_for
from separatrix.compute.threads.spinning import split_into
from separatrix.control import Control
from separatrix.data.blocks import Block, MemoryRows, Rows
from separatrix.data.dense import DenseMatrix
from separatrix.linear import cost_model
from separatrix.linear.certificate.proposals import ListedSlopes
from separatrix.linear.interior_point.compiled import follow_path, is_brief
from separatrix.linear.interior_point.steps import (
    DAMPING,
    MOST_STEPS,
    SharedRows,
    advance,
    fill_point,
    first_state,
    has_arrived,
    land,
)
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.newton.preconditioners import ridge_of
from separatrix.linear.problem import Problem
from separatrix.linear.row_space import RowSpace, is_worth_reducing
from separatrix.problems.losses import signs_of
from separatrix.problems.losses.hinge import HARD_MARGIN, Hinge

_MOST_ROWS = 100_000  # it keeps sixteen numbers for each
_PASSES_A_STEP = 4
_NO_FACTOR = Cholesky(np.empty((0, 0)), np.empty(0))


class Candidate(NamedTuple):
    parameters: np.ndarray
    slopes: np.ndarray


def supports(problem: Problem) -> bool:
    rows = problem.rows
    is_svm = (
        isinstance(problem.loss, Hinge) and problem.loss != HARD_MARGIN and not problem.penalty.l1
    )
    fits = rows.n_columns < LARGEST_SYSTEM and not is_worth_reducing(rows.n_rows, rows.n_columns)
    return is_svm and isinstance(rows, MemoryRows) and fits and rows.n_rows <= _MOST_ROWS


def step_cost(rows: Rows, n_rows: int) -> float:
    """On that many of the rows."""
    passes = _PASSES_A_STEP * cost_model.pass_cost(rows) * n_rows / rows.n_rows
    return (
        cost_model.gram_cost(rows, n_rows, False)
        + cost_model.factor_cost(rows.n_columns, False)
        + passes
    )


def cost(profile: cost_model.Profile) -> float:
    rows = profile.rows
    if is_brief(rows.n_rows, rows.n_columns) and not profile.problem.loss.is_smooth:
        return 0.0
    return profile.expected("interior point", step_cost(rows, rows.n_rows * (2 - rows.has_classes)))


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    for parameters, slopes in solve_exactly(problem, control):
        yield Iterate.candidate(parameters, ListedSlopes(slopes))


def _gram(block: Block, weights: np.ndarray) -> np.ndarray:
    own = block.own(weights)
    return block.matrix.gram(np.arange(len(own)), own, np.float64)


def _in_float64(rows: MemoryRows) -> MemoryRows:
    """A copy costs little beside a step, and spares each step a version for float32."""
    matrix = rows.block.matrix
    if not isinstance(matrix, DenseMatrix) or matrix.values.dtype == np.float64:
        return rows
    copy = DenseMatrix(matrix.values.astype(np.float64), matrix.centre)
    return MemoryRows(rows.block._replace(matrix=copy), rows.n_classes)


def _one_sided(problem: Problem) -> tuple[MemoryRows, np.ndarray, np.ndarray]:
    """Rows with y f ≥ goal, and their y and goals. A real target needs one on each side."""
    rows, goal = problem.rows, problem.loss.traits.goal
    assert isinstance(rows, MemoryRows)
    rows = _in_float64(rows)
    if rows.has_classes:
        return rows, signs_of(rows.block.targets), np.full(rows.n_rows, goal)
    twice, signs = Block.stack([rows.block] * 2), np.repeat([1.0, -1.0], rows.n_rows)
    return MemoryRows(twice, 2), signs, goal + signs * twice.targets


class Path:
    """The method's state. `steps` moves it along."""

    def __init__(self, problem: Problem) -> None:
        (self._rows, signs, goals), size = _one_sided(problem), problem.shape[0]
        matrix, _, row_costs, _ = self._rows.block
        self.problem, self._ridge = problem, ridge_of(problem, (size,))
        rows = SharedRows(matrix.storage, split_into(matrix.parts), spares_for(matrix.parts, size))
        stated = (
            problem.loss.traits,
            rows,
            matrix.storage,
            signs,
            goals,
            row_costs,
            problem.penalty.l2,
        )
        self._state, self.gap = first_state(*stated, size, _NO_FACTOR)
        self.parameters, self.margins = self._state.parameters, self._state.margins  # they change
        self.objective = self._state.total_cost
        self._infeasibility = 1.0  # beside that of the first point

    def steps(self) -> Iterator[None]:
        for _ in range(MOST_STEPS):
            if not self._linearise():
                return
            step, gap, objective = advance(self._state, self.gap)
            if not step:
                return
            self.gap, self.objective = gap, objective
            self._infeasibility *= 1.0 - step
            yield

    def _linearise(self) -> bool:
        self._state = state = self._state._replace(factor=_NO_FACTOR)  # frees its memory first
        gram = self._rows.sum(_gram, state.costs * state.softness, part_size=state.move.size**2)
        try:
            self._state = state._replace(factor=Cholesky.of(gram, self._ridge, DAMPING))
        except FloatingPointError:
            return False
        return True

    def has_arrived(self, tol: float) -> bool:
        bounds = self.gap, self.objective, self._infeasibility
        return has_arrived(self._state, *bounds, tol, self.problem.baseline)

    def point(self) -> Candidate:
        point = Candidate(np.empty_like(self.parameters), np.empty_like(self.margins))
        fill_point(self._state, *point)
        return point

    def vertex(self) -> Candidate:
        """The path's end, with slopes of exactly zero off the support vectors."""
        point = self.point()
        if self._linearise():
            land(self._state._replace(softness=self._state.softness.copy()), self.objective, *point)
        return point


def solve_exactly(problem: Problem, control: Control) -> list[Candidate]:
    """The vertex that the path leads to, if it was reached, and then the path's last point."""
    rows = problem.rows
    assert isinstance(rows, MemoryRows)
    if is_worth_reducing(rows.n_rows, rows.n_columns):
        space = RowSpace(rows.block)
        narrow = solve_exactly(problem.changed(rows=MemoryRows(space.block, 2)), control)
        return [Candidate(space.widen(parameters), slopes) for parameters, slopes in narrow]
    return [
        Candidate(parameters, slopes.reshape(-1, rows.n_rows).sum(axis=0))
        for parameters, slopes in _follow(problem, control)
    ]


def _follow(problem: Problem, control: Control) -> list[Candidate]:
    rows, unit = problem.rows, problem.unit
    if is_brief(rows.n_rows, rows.n_columns) and not control.exhausted():
        sided, signs, goals = _one_sided(problem)
        matrix = sided.block.matrix
        if sided.sparse:  # its columns are copied out in full anyway
            matrix = DenseMatrix.uncentred(matrix.to_array()[:, :-1])
        data = matrix.storage, signs, goals, sided.block.costs
        stated = problem.loss.traits, problem.penalty.l2, problem.fit_intercept
        limits = problem.intercept_alone(), control.tol, control.steps_left()
        parameters, slopes, trace, _ = follow_path(*stated, *data, *limits)
        control.record_all(trace, unit)
        return list(map(Candidate, parameters, slopes))
    path = Path(problem)
    for _ in path.steps() if not control.exhausted() else ():
        control.record(unit * path.objective, unit * max(path.objective - path.gap, 0.0))
        if path.has_arrived(control.tol):
            return [path.vertex(), path.point()]
        if control.exhausted():
            break
    return [path.point()]
