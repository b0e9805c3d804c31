"""Which columns each proximal Newton step works on, and which kind of model suits that many."""

from math import prod

import numpy as np

from separatrix.caching import cached_property
from separatrix.compute.cholesky import LARGEST_SYSTEM
from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.data.matrix import filled
from separatrix.data.moments import Moments
from separatrix.linear import cost_model
from separatrix.linear.hessian import Sampling
from separatrix.linear.problem import Evaluation, Problem
from separatrix.linear.prox_newton.by_columns import ColumnModel
from separatrix.linear.prox_newton.by_hessian import HessianModel, is_cheap
from separatrix.linear.prox_newton.by_history import HistoryModel
from separatrix.linear.prox_newton.vectors import list_candidates

_LONGEST_MOVE = 5.0
_FIRST_COLUMNS = 128
_FIRST_SPARSE_COLUMNS = 1000
_SMALL_HESSIAN = 500
_SWEEPS_COST = 5.0  # nanoseconds an entry, for one step
_COLUMN_STEPS = 25  # after which Hessians take over, where they fit


class Modeller:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._outputs = problem, problem.rows.n_scores
        self._model: HessianModel | ColumnModel | None = None
        self._steps, self._column_step_cost = 0, 0.0
        is_vast = prod(problem.shape) > LARGEST_SYSTEM and not isinstance(problem.rows, MemoryRows)
        self._history = HistoryModel(problem) if is_vast and not problem.penalty.l1 else None

    def step(
        self, here: Evaluation, decrease: float, earlier_decrease: float, control: Control
    ) -> np.ndarray:
        """To the model's minimum. The decreases are those expected of the last two steps."""
        if self._history:
            return self._history.step(here)
        model = self._model = self._covering_model(here)
        self._steps += 1
        if isinstance(model, HessianModel):
            # The restraint must fade, or it would hold back collinear columns for ever.
            restraint = 0.25 ** max(self._steps - 8, 0) / _LONGEST_MOVE
            move = model.step(here, restraint, decrease / (earlier_decrease + 1e-300), control)
        else:
            budget = 3 * self._hessian_step_cost(len(model.columns))
            move, self._column_step_cost = model.step(here, budget, control)
        if self._problem.is_constrained and self._outputs > 1:
            weights = here.parameters[model.columns] + move[:-1]
            penalty = self._problem.penalty.on(model.columns)
            penalty.hold(weights, here.parameters[model.columns])
            penalty.shift_classes(weights)
            move[:-1] = weights - here.parameters[model.columns]
        if len(move) == len(here.parameters):
            return move
        step = filled(self._problem.shape, 0.0)
        step[model.columns], step[-1] = move[:-1], move[-1]
        return step

    def _covering_model(self, here: Evaluation) -> HessianModel | ColumnModel:
        problem, rows, l1 = self._problem, self._problem.rows, self._problem.penalty.l1
        model = self._model if isinstance(self._model, HessianModel) else None
        if model and len(model.columns) == rows.n_columns:
            return model
        weights, slopes = here.parameters[:-1].ravel(), here.gradient[:-1].ravel()
        if problem.is_constrained:  # as the plain penalty would see a weight with that much excess
            penalty = problem.column_penalty
            slopes = np.maximum(l1 + penalty.excess_pulls(weights, slopes), 0.0)
            weights = 1.0 * (penalty.is_moving(weights) | ((weights != 0) & (slopes > 0)))
        columns, priorities = np.empty(rows.n_columns, np.intp), np.empty(rows.n_columns)
        count = list_candidates(weights, slopes, 0.8 * l1, columns, priorities)
        columns, priorities = columns[:count].copy(), priorities[:count]
        wanted = columns[priorities > l1]
        if model and model.covers(wanted):
            return model
        # Sparse rows make even a wide Hessian cheap, and sweeps take only the weights that pull.
        each = 1 if isinstance(rows, MemoryRows) else self._outputs
        least = _FIRST_SPARSE_COLUMNS // each if rows.sparse else _FIRST_COLUMNS
        growth = 4 if rows.sparse else 2
        size = max(least, _FIRST_COLUMNS, growth * int(np.count_nonzero(priorities == np.inf)))
        size = size if l1 else max(size, len(columns))  # few weights will be zero
        if rows.n_columns <= size and self._suits_hessian(rows.n_columns):
            columns = np.arange(rows.n_columns)
        elif len(columns) > size:
            columns = _largest(columns, priorities, size)
        if not self._suits_hessian(len(columns)):
            return ColumnModel(problem, columns, len(columns) >= len(wanted))
        if (len(columns) + 1) * self._outputs > LARGEST_SYSTEM:
            # Too many for one Hessian: take turns, the furthest from optimal first.
            excess = problem.penalty.on(columns).violations(
                here.parameters[columns], here.gradient[columns]
            )
            size = max(1, LARGEST_SYSTEM // self._outputs - 1)
            columns = _largest(columns, excess.reshape(len(columns), -1).max(axis=1), size)
        cheap = is_cheap(rows, (len(columns) + 1) * self._outputs)
        sampling = Sampling(0.0) if cheap else self._sampling
        return HessianModel(problem, columns, sampling, self._typical_entries[columns])

    def _suits_hessian(self, n_columns: int) -> bool:
        rows, size = self._problem.rows, (n_columns + 1) * self._outputs
        if not isinstance(rows, MemoryRows):
            return True
        if size > LARGEST_SYSTEM:
            return False
        if (not rows.sparse and self._outputs == 1) or self._steps > _COLUMN_STEPS:
            return True
        # Until sweeps have been tried, only a small Hessian is trusted to cost less.
        guess = _SWEEPS_COST * rows.entries * self._outputs if size <= _SMALL_HESSIAN else 0.0
        cost = max(self._column_step_cost, guess)
        return is_cheap(rows, size) or cost > self._hessian_step_cost(n_columns)

    def _hessian_step_cost(self, n_columns: int) -> float:
        """Sweeps that take longer show that the columns are ill-conditioned."""
        rows, size = self._problem.rows, (n_columns + 1) * self._outputs
        if size > LARGEST_SYSTEM:
            return np.inf
        grams = cost_model.gram_cost(
            rows, min(10 * size, rows.n_rows * self._outputs), True, n_columns
        )
        return grams + cost_model.factor_cost(size, single=False)

    @cached_property
    def _moments(self) -> Moments:
        rows = self._problem.rows
        return Moments.of(rows if rows.sparse or rows.n_rows < 3000 else rows.sample(1000))

    @cached_property
    def _sampling(self) -> Sampling:
        # A column that the sample missed is rare, so every row that has it is worth drawing.
        return Sampling(0.0).by_diagonal(self._problem.rows, self._moments.total * self._squares)

    @cached_property
    def _squares(self) -> np.ndarray:
        moments = self._moments
        return np.append(moments.variance + (moments.mean - self._problem.rows.centre) ** 2, 1.0)

    @cached_property
    def _typical_entries(self) -> np.ndarray:
        return np.sqrt(self._squares[:-1] / (self._moments.density + 1e-300))


def _largest(columns: np.ndarray, priorities: np.ndarray, size: int) -> np.ndarray:
    return np.sort(columns[np.argpartition(-priorities, size - 1)[:size]])
