"""Steers `descent` over a stretch of a path, and makes its Hessians."""

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from separatrix.compute.memory import spares_for
from separatrix.compute.threads.spinning import split_into
from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.data.matrix import Matrix
from separatrix.linear import cost_model
from separatrix.linear.path import descent
from separatrix.linear.path.active_set import Factor
from separatrix.linear.problem import Problem, wants_every_digit

_MOST_STEPS = 40  # at one point
_LONGEST_CALL = 2e8  # nanoseconds


class Point(NamedTuple):
    C: float
    parameters: np.ndarray


def reach(earlier: float, last: float, C: float) -> float:
    """How much of the move between two values of C to repeat, for a start at the next."""
    return min(log(C / last) / log(last / earlier), 1.0) if earlier < last < C < inf else 0.0


def hessian_cost(problem: Problem, n_columns: int) -> float:
    gram = cost_model.gram_cost(problem.rows, problem.rows.n_rows, False, n_columns)
    return gram + cost_model.factor_cost(n_columns, single=False)


class Solver:
    """On one working set. `problem` is that of C = 1."""

    def __init__(self, problem: Problem, columns: np.ndarray, control: Control) -> None:
        rows = problem.rows
        assert isinstance(rows, MemoryRows)
        self.problem, self.columns, self.control = problem, columns, control
        self.has_all = len(columns) == rows.n_columns
        matrix, self._targets, self._costs, _ = rows.block
        self._matrix: Matrix = matrix if self.has_all else matrix.take_columns(columns)
        self._own = np.append(columns, rows.n_columns)
        self._factors, self._box = np.ones(len(columns)), np.empty(0)
        if problem.is_constrained:
            penalty = problem.column_penalty.on(columns)
            self._factors, self._box = penalty.constraints.factors.ravel(), penalty.box
        self._model: descent.Model | None = None
        self._misses, self._radius = 0, sqrt(self._matrix.squared_norms().max() + 1.0)
        step_cost = 2 * self._matrix.pass_time + len(columns) ** 2
        self._limits = descent.Limits(
            0.0 if wants_every_digit(rows.entries, control.tol) else control.tol,
            problem.baseline,
            problem.fit_intercept,
            min(control.steps_left(), _MOST_STEPS),
            int(_LONGEST_CALL / step_cost),
            int(hessian_cost(problem, len(columns)) / step_cost),
        )

    def solve(self, earlier: Point, last: Point, Cs: list[float]) -> descent.Points:
        """As many of the points as it could solve, without the row for the one before them."""
        matrix, count, traits = self._matrix, len(Cs), self.problem.loss.traits
        along = [earlier.C, last.C, *Cs, inf]
        first_reach, *reaches = map(reach, along, along[1:], along[2:])
        points = descent.Points(
            np.array(self.problem.penalty) / np.array(Cs)[:, None],
            np.array(reaches),
            np.empty((count + 1, len(self._own))),
            np.empty((count, matrix.n_rows)),
            np.zeros(count, np.intp),
        )
        state = vectors, per_row = np.empty((5, len(self._own))), np.empty((3, matrix.n_rows))
        before = earlier.parameters[self._own]
        points.parameters[0] = vectors[descent.VALUES] = last.parameters[self._own]
        per_row[descent.SCORES] = matrix.scores(points.parameters[0])
        per_row[descent.LAST_SCORES] = matrix.scores(before)
        descent.extrapolate(state, before, first_reach)
        spares = spares_for(matrix.parts, len(self._own))
        done = 0
        while done < count and self._misses >= 0 and not self.control.out_of_time():
            if self._model is None or self._misses > self._limits.patience:
                l2 = points.strengths.item(done, 1)
                self._model, self._misses = self._model_at(per_row[descent.SCORES], l2), 0
            rows = split_into(matrix.parts), matrix.storage, spares, self._targets, self._costs
            data = descent.Data(*rows, self._radius, self._factors, self._box)
            done, self._misses = descent.descend(
                traits, data, self._model, points, self._limits, state, done, self._misses
            )
        points = points._replace(parameters=points.parameters[1:])
        return descent.Points(*(each[:done] for each in points))

    def widened(self, parameters: np.ndarray) -> np.ndarray:
        """With zeros for the other columns."""
        everything = np.zeros(self.problem.shape)
        everything[self._own] = parameters
        return everything

    def _model_at(self, scores: np.ndarray, l2: float) -> descent.Model:
        curvatures = self.problem.loss.curvatures(scores, self._targets, self._costs)
        hessian = self._matrix.gram(np.arange(len(scores)), curvatures, np.float64)
        hessian.reshape(-1)[: -1 : len(hessian) + 1] += l2 * self._factors + 1e-200
        return descent.Model(hessian, curvatures, hessian.item(-1), l2, Factor.empty(len(hessian)))
