"""Which columns each proximal Newton step works on, and which kind of model suits that many."""

from functools import cached_property

import numpy as np

from separatrix.rows.blocks import MemoryRows
from separatrix.rows.by_column import ColumnStore
from separatrix.rows.hessians import Sampling
from separatrix.rows.moments import Moments
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers import costs
from separatrix.solvers.cholesky import LARGEST_SYSTEM
from separatrix.solvers.control import Control
from separatrix.solvers.l1_by_columns import ColumnModel
from separatrix.solvers.l1_by_hessian import HessianModel, is_cheap

_LONGEST_MOVE = 5.0
_FIRST_COLUMNS = 128
_FIRST_SPARSE_COLUMNS = 1000
_COLUMN_STEPS = 25  # before Hessians take over, where they fit: the columns must be ill-conditioned


class Modeller:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._outputs = problem, costs.outputs(problem.rows)
        self._model: HessianModel | ColumnModel | None = None
        self._steps = self._column_steps = 0

    def step(
        self, here: Evaluation, decrease: float, earlier_decrease: float, control: Control
    ) -> np.ndarray:
        """To the model's minimum. The decreases are those expected of the last two steps."""
        model = self._model = self._covering_model(here)
        step, own = np.zeros(self._problem.shape), np.append(model.columns, -1)
        self._steps += 1
        if isinstance(model, HessianModel):
            step[own] = model.step(
                here, self._restraints(here, own), decrease > 0.25 * earlier_decrease, control
            )
        else:
            self._column_steps += 1
            accuracy = min(max(decrease / here.objective, 1e-3), 0.05)
            step[own] = model.step(here, accuracy, control)
        return step

    def _covering_model(self, here: Evaluation) -> HessianModel | ColumnModel:
        problem, rows, l1 = self._problem, self._problem.rows, self._problem.penalty.l1
        weights = here.parameters[:-1].reshape(-1, self._outputs)
        slopes = here.gradient[:-1].reshape(-1, self._outputs)
        pulls, used = np.abs(slopes).max(axis=1), weights.any(axis=1)
        if isinstance(self._model, HessianModel):
            missing = used | (pulls > l1)
            missing[self._model.columns] = False
            if not missing.any():
                return self._model
        # Sparse rows make even a wide Hessian cheap.
        least = _FIRST_SPARSE_COLUMNS // self._outputs if rows.sparse else _FIRST_COLUMNS
        growth = 4 if rows.sparse else 2
        size = max(least, _FIRST_COLUMNS, growth * int(np.count_nonzero(used)))
        columns = np.flatnonzero(used | (pulls > 0.8 * l1))
        if rows.n_columns <= size and self._suits_hessian(rows.n_columns):
            columns = np.arange(rows.n_columns)
        elif len(columns) > size:
            columns = _largest(columns, np.where(used, np.inf, pulls), size)
        if not self._suits_hessian(len(columns)):
            return ColumnModel(problem, self._store, columns)
        if (len(columns) + 1) * self._outputs > LARGEST_SYSTEM:
            # Too many for one Hessian: take turns, the furthest from optimal first.
            excess = _excess(weights, slopes, l1)
            size = max(1, LARGEST_SYSTEM // self._outputs - 1)
            columns = _largest(columns, excess.max(axis=1), size)
        cheap = is_cheap(rows, (len(columns) + 1) * self._outputs)
        return HessianModel(problem, columns, Sampling(0.0) if cheap else self._sampling)

    def _suits_hessian(self, n_columns: int) -> bool:
        rows, size = self._problem.rows, (n_columns + 1) * self._outputs
        if not isinstance(rows, MemoryRows):
            return True
        if size > LARGEST_SYSTEM:
            return False
        return not rows.sparse or size <= 500 or self._column_steps > _COLUMN_STEPS

    @cached_property
    def _store(self) -> ColumnStore:
        assert isinstance(self._problem.rows, MemoryRows)
        return ColumnStore(self._problem.rows)

    @cached_property
    def _moments(self) -> Moments:
        rows = self._problem.rows
        return Moments.of(rows if rows.sparse or rows.n_rows < 8000 else rows.sample(2000))

    @cached_property
    def _sampling(self) -> Sampling:
        # A column that the sample missed is rare, so every row that has it is worth drawing.
        return Sampling(0.0).by_diagonal(self._problem.rows, self._moments.total * self._squares)

    @cached_property
    def _squares(self) -> np.ndarray:
        moments = self._moments
        return np.append(moments.variance + (moments.mean - self._problem.rows.centre) ** 2, 1.0)

    def _restraints(self, here: Evaluation, own: np.ndarray) -> np.ndarray:
        """Curvature to add, so that no weight alone moves a score by more than a few units.

        Rows that are all but certain give a rare column next to none. It vanishes at the optimum.
        """
        sizes = np.sqrt(self._squares[own] / (np.append(self._moments.density, 1.0)[own] + 1e-300))
        excess = _excess(here.parameters[own], here.gradient[own], self._problem.penalty.l1)
        excess[-1] = 0.0
        fading = 0.25 ** max(self._steps - 8, 0)  # or it would hold back collinear columns for ever
        return (excess.T * sizes).T * (fading / _LONGEST_MOVE)


def _excess(weights: np.ndarray, slopes: np.ndarray, l1: float) -> np.ndarray:
    """How far each weight is from its condition of optimality."""
    return np.maximum(np.abs(slopes + l1 * np.sign(weights)) - l1 * (weights == 0), 0.0)


def _largest(columns: np.ndarray, priorities: np.ndarray, size: int) -> np.ndarray:
    return np.sort(columns[np.argpartition(-priorities[columns], size - 1)[:size]])
