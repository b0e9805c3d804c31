"""Dual descent beside heavy columns: common words, frequent levels and raw amounts.

They make every row stiff, and all rows alike, so that dual descent crawls. So it works on a copy in
which they are small. Such a weight follows only a share of the slopes' pull. For the rest it stays
at an anchor, which moves to the weight after each epoch, and so it *lags* behind the pull. That is
the method of multipliers with a step for each column (Pock and Chambolle, Diagonal preconditioning
for first order primal-dual algorithms, 2011).

A column's *load* is the sum of its shares in the rows' stiffness. Lightening holds it to a limit,
which moves to keep the lag and the rows' own gap in balance (Boyd and others, Distributed
optimization and statistical learning via ADMM, 2011, section 3.4.1).
"""

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.row_access import SparseStorage
from separatrix.compute.threads.spinning import ran_all_parts, split_into, stretch
from separatrix.data.blocks import Block
from separatrix.data.matrix import Matrix
from separatrix.data.sampling import spaced_rows
from separatrix.data.sparse import SparseMatrix
from separatrix.linear.problem import Problem

_FIRST_LIMIT, _LOWEST_LIMIT = 8.0, 1.0
_KEPT = 0.01  # of the stiffness, by a column that is heavy in every row
_LEAST_LOAD = 0.8  # of a column that is worth lightening
_SAMPLED_SHARE, _FEWEST_SAMPLED, _MOST_ROUNDS = 3, 400, 30  # the first is one row in so many
# Factors by which the rows soften: for lightening at all, another round, and the larger sample.
_WORTH, _WORTH_ANOTHER_ROUND, _WORTH_CARE = 1.3, 2.0, 8.0

_PATIENCE, _QUICK = 3.0, 0.2  # a fall of the gap in so many epochs, at which the limit stays
_LEAST_LAG, _MOST_LAG = 0.01, 1.0  # beside the rows' gap
_LOWERING, _RAISING = 3.0, 8.0


def _sample(problem: Problem, block: Block, count: int) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Some rows, their stiffness, and the part of it that is the loss's own."""
    matrix, _, costs, _ = block.take(spaced_rows(block.matrix.n_rows, count))
    own = problem.penalty.l2 / min(problem.loss.traits.stiffest, 1.0) / costs
    return matrix, matrix.squared_norms() + own, own


def _loads(problem: Problem, block: Block) -> np.ndarray | None:
    """From a sample. None unless lightening would soften the rows."""
    n_rows, loads = block.matrix.n_rows, None
    matrix, stiffness, own = _sample(problem, block, _FEWEST_SAMPLED)
    most_gain = (stiffness / own).mean()
    if most_gain > _WORTH_CARE and n_rows // _SAMPLED_SHARE > _FEWEST_SAMPLED:
        matrix, stiffness, own = _sample(problem, block, n_rows // _SAMPLED_SHARE)
    for _ in range(_MOST_ROUNDS if most_gain > _WORTH else 0):
        squares = matrix.column_squares(n_rows / matrix.n_rows / stiffness)
        shares = _FIRST_LIMIT / (_FIRST_LIMIT + squares)
        earlier, stiffness = stiffness, matrix.squared_norms(shares) + own
        gain = (earlier / stiffness).mean()
        if loads is not None or gain > _WORTH:
            loads = squares
        if not gain > _WORTH_ANOTHER_ROUND:  # softer rows reveal the next heaviest columns
            break
    return loads


class Lightened:
    """Weights are in the copy's units, except from `settle` until `resume`."""

    def __init__(self, problem: Problem, block: Block) -> None:
        self.matrix = self._given = block.matrix
        loads = _loads(problem, block) if isinstance(self.matrix, SparseMatrix) else None
        loads = np.empty(0) if loads is None else loads
        self._columns = np.flatnonzero(loads > _LEAST_LOAD)
        self._loads = self._factors = loads[self._columns]
        # A column in most rows has few like it, so it can be left more of their stiffness.
        self._loads /= 1 + _KEPT * np.minimum(self._loads, block.matrix.n_rows) / _FIRST_LIMIT
        self.anchors, self._lags = np.zeros((2, len(self._columns), problem.n_scores))
        self._limit, self._lowest_limit, self._best_gap = _FIRST_LIMIT, _LOWEST_LIMIT, np.inf
        self._last_look: tuple[float, float] | None = None  # the work and the best gap
        if len(self._columns):
            self._values = np.empty_like(self.matrix.storage.values)
            storage = self.matrix.storage._replace(values=self._values)
            self.matrix = SparseMatrix(storage, self.matrix.centre)
            self._fill_copy()

    def _fill_copy(self) -> None:
        factors = np.ones(self._given.n_columns)
        factors[self._columns] = self._factors = np.sqrt(self._limit / (self._limit + self._loads))
        _shrink(split_into(self._given.parts), self._given.storage, factors, self._values)

    def anchor(self, pulled: np.ndarray, anchors: np.ndarray) -> None:
        """Turn what the slopes pull to into weights. Both are parameters in the caller's units."""
        weights, factors = _by_column(pulled), self._factors[:, None]
        self.anchors[:] = _by_column(anchors)[self._columns] / factors
        weights[self._columns] = factors * weights[self._columns] + (1 - factors**2) * self.anchors

    def settle(self, parameters: np.ndarray) -> tuple[float, float]:
        """The step after an epoch. Returns w·lag and ‖lag‖², where the slopes pull to w + lag."""
        weights = _by_column(parameters)
        return _settle(weights, self._columns, self._factors, self.anchors, self._lags)

    def resume(self, parameters: np.ndarray, work: float, gap: float, lag_gap: float) -> bool:
        """Says whether the copy has changed. `work` is in epochs, and `gap` is the rows' own."""
        limit = self._next_limit(work, gap, lag_gap) if len(self._columns) else self._limit
        if limit == self._limit:
            _to_copy_units(_by_column(parameters), self._columns, self._factors)
            return False
        self._limit, anchors = limit, parameters.copy()
        _by_column(parameters)[self._columns] += self._lags
        self._fill_copy()
        self.anchor(parameters, anchors)
        return True

    def _next_limit(self, work: float, gap: float, lag_gap: float) -> float:
        self._best_gap = min(self._best_gap, gap + lag_gap)
        last_work, last_gap = self._last_look or (work, self._best_gap)
        if work < last_work + _PATIENCE:
            self._last_look = last_work, last_gap
            return self._limit
        self._last_look = work, self._best_gap
        if self._best_gap < _QUICK * last_gap:
            return self._limit
        if lag_gap > _MOST_LAG * gap:
            self._lowest_limit = self._limit * _RAISING
            return self._lowest_limit
        is_ahead = lag_gap < _LEAST_LAG * gap
        return max(self._limit / _LOWERING, self._lowest_limit) if is_ahead else self._limit


def _by_column(parameters: np.ndarray) -> np.ndarray:
    return parameters.reshape(len(parameters), -1)


@compiled(allocates=False)
def _shrink(task: int, storage: SparseStorage, factors: np.ndarray, out: np.ndarray) -> None:
    if ran_all_parts(task):
        return
    (values, columns, starts), (first, last) = storage, stretch(task, len(storage.starts) - 1, 8)
    for position in range(starts[first], starts[last]):
        out[position] = values[position] * factors[columns[position]]


@compiled(keep_gil=True)
def _settle(
    weights: np.ndarray,
    columns: np.ndarray,
    factors: np.ndarray,
    anchors: np.ndarray,
    lags: np.ndarray,
) -> tuple[float, float]:
    across = squares = 0.0
    for place, column in enumerate(columns):
        factor = factors[place]
        anchored = 1.0 - factor * factor
        for k in range(weights.shape[1]):
            move = anchored * (weights[column, k] - anchors[place, k])
            anchors[place, k] = weights[column, k]
            weights[column, k] = weight = factor * (weights[column, k] + move)
            lags[place, k] = lag = anchored * move / factor
            across, squares = across + weight * lag, squares + lag * lag
    return across, squares


@compiled(keep_gil=True)
def _to_copy_units(weights: np.ndarray, columns: np.ndarray, factors: np.ndarray) -> None:
    for place, column in enumerate(columns):
        for k in range(weights.shape[1]):
            weights[column, k] /= factors[place]
