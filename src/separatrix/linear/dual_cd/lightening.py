"""Dual descent beside heavy columns: common words, frequent levels and raw amounts.

They make every row stiff, and all rows alike, so that dual descent crawls. So it works on a copy in
which they are small. Such a weight follows only a share of the slopes' pull. For the rest it stays
at an anchor, which moves to the weight after each epoch, and so it *lags* behind the pull. That is
the method of multipliers with a step for each column (Pock and Chambolle, Diagonal preconditioning
for first order primal-dual algorithms, 2011).

A column's *load* is the sum of its shares in the rows' stiffness. Lightening holds it to a limit,
which moves to keep the lag and the rows' own gap in balance (Boyd and others, Distributed
optimization and statistical learning via ADMM, 2011, section 3.4.1). A sample would misjudge
the heavy tails of `data.dominant` columns, so those are measured on all rows, and stay as they are.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.row_access import SparseStorage
from separatrix.compute.threads.spinning import ran_all_parts, split_into, stretch
from separatrix.data.blocks import Block
from separatrix.data.dominant import DOMINANT, dominant_columns
from separatrix.data.matrix import Matrix
from separatrix.data.sampling import spaced_rows
from separatrix.data.sparse import SparseMatrix
from separatrix.linear.dual_cd.acceleration import few_rows
from separatrix.linear.problem import Problem, inner

_FIRST_LIMIT, _LOWEST_LIMIT = 8.0, 1.0
_LIGHT = 0.02  # a dominant column's new mean square, beside that of all the others
_UNEVEN, _PROBED = 30, 100  # the longest row's square beside the median; and rows
_COUNTED = 3200  # rows, of which `few_rows` are the same share as of any more
_KEPT = 0.01  # of the stiffness, by a column that is heavy in every row
_LEAST_LOAD = 0.8  # of a column that is worth lightening
_SAMPLED_SHARE, _FEWEST_SAMPLED, _MOST_ROUNDS = 3, 400, 30  # the first is one row in so many
# Factors by which the rows soften: for lightening at all, another round, and the larger sample.
_WORTH, _WORTH_ANOTHER_ROUND, _WORTH_CARE = 1.3, 2.0, 8.0

_PATIENCE, _SLOW = 3.0, 0.2  # epochs, and a fall of the gap in that time
_LEAST_LAG, _MOST_LAG = 0.01, 1.0  # beside the rows' gap
_LOWERING, _RAISING = 3.0, 8.0


def _dominant_loads(problem: Problem, matrix: Matrix, norms: np.ndarray) -> tuple[Any, Any]:
    """The columns, and loads that leave each a little of the others' squares.

    They show in a few rows, or else in the rows' uneven lengths. One that is large in only a
    handful of rows is left to `busiest_rows`: those rows may have no curvature to move its weight.
    """
    some, l2 = spaced_rows(matrix.n_rows, _PROBED), problem.penalty.l2
    is_uneven = norms.max() > _UNEVEN * np.sort(norms[some])[len(some) // 2]
    if norms.max() > l2 and (
        is_uneven or len(dominant_columns(matrix.take(some).column_squares(), DOMINANT)[0])
    ):
        squares, least = matrix.column_squares() / matrix.n_rows, light_square(problem, 0.0)
        columns, others = dominant_columns(squares, DOMINANT, least)
        if len(columns):
            counted = spaced_rows(matrix.n_rows, _COUNTED)
            values, places, starts = matrix.take_columns(columns, counted).storage
            is_large = values[: starts[-1]] ** 2 > others
            counts = np.bincount(places[: starts[-1]][is_large], minlength=len(columns))
            columns = columns[counts > few_rows(len(counted))]
        excess = squares[columns] / light_square(problem, others) - 1
        return columns, _FIRST_LIMIT * np.maximum(excess, 0.0)
    return np.empty(0, np.intp), np.empty(0)


def light_square(problem: Problem, others: float) -> float:
    """The mean square to give the intercept's column or a dominant one, given the `others`'.

    Its weight must also keep up with the loss's curvature when C is small.
    """
    total_cost = sum(problem.rows.class_costs.tolist())
    keeping_up = min(500.0, 0.5 * problem.rows.n_rows) / total_cost
    return max(_LIGHT * others, keeping_up * problem.penalty.l2)


def _common_loads(problem: Problem, block: Block, dominant: np.ndarray) -> np.ndarray | None:
    """Of the other columns, from a sample. None unless lightening would soften the rows."""
    n_rows, loads, counted = block.matrix.n_rows, None, None
    if len(dominant):
        counted = np.ones(block.matrix.n_columns)
        counted[dominant] = 0.0

    def sample(count: int) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """Some rows, their stiffness, and the part of it that is the loss's own."""
        matrix, _, costs, _ = block.take(spaced_rows(n_rows, count))
        own = problem.penalty.l2 / min(problem.loss.traits.stiffest, 1.0) / costs
        return matrix, matrix.squared_norms(counted) + own, own

    matrix, stiffness, own = sample(_FEWEST_SAMPLED)
    most_gain = (stiffness / own).mean()
    if most_gain > _WORTH_CARE and n_rows // _SAMPLED_SHARE > _FEWEST_SAMPLED:
        matrix, stiffness, own = sample(n_rows // _SAMPLED_SHARE)
    for _ in range(_MOST_ROUNDS if most_gain > _WORTH else 0):
        squares = matrix.column_squares(n_rows / matrix.n_rows / stiffness)
        shares = _FIRST_LIMIT / (_FIRST_LIMIT + squares)
        shares[dominant] = 0.0
        earlier, stiffness = stiffness, matrix.squared_norms(shares) + own
        gain = (earlier / stiffness).mean()
        if loads is not None or gain > _WORTH:
            # A column in most rows has few like it, so it can be left more of their stiffness.
            loads = squares / (1 + _KEPT * np.minimum(squares, n_rows) / _FIRST_LIMIT)
        if not gain > _WORTH_ANOTHER_ROUND:  # softer rows reveal the next heaviest columns
            break
    return loads


def _heavy_columns(problem: Problem, block: Block, norms: np.ndarray) -> tuple[Any, Any, int]:
    """Those worth lightening, their loads, and how many at the front are dominant."""
    if not isinstance(block.matrix, SparseMatrix) or not norms.max() < np.inf:
        return np.empty(0, np.intp), np.empty(0), 0
    dominant, theirs = _dominant_loads(problem, block.matrix, norms)
    if (loads := _common_loads(problem, block, dominant)) is None:
        return dominant, theirs, len(dominant)
    loads[dominant] = 0.0
    common = np.flatnonzero(loads > _LEAST_LOAD)
    return np.append(dominant, common), np.append(theirs, loads[common]), len(dominant)


class _Limit:
    """On the common columns' loads. It moves only while the gap falls slowly."""

    def __init__(self) -> None:
        self.value, self._lowest, self._best_gap = _FIRST_LIMIT, _LOWEST_LIMIT, np.inf
        self._last_look: tuple[float, float] | None = None  # the work and the best gap

    def review(self, work: float, gap: float, lag_gap: float) -> bool:
        """Says whether it moved."""
        before, self._best_gap = self.value, min(self._best_gap, gap + lag_gap)
        last_work, last_gap = self._last_look = self._last_look or (work, self._best_gap)
        if work < last_work + _PATIENCE:
            return False
        self._last_look, is_slow = (work, self._best_gap), self._best_gap > _SLOW * last_gap
        if is_slow and lag_gap > _MOST_LAG * gap:
            self.value = self._lowest = before * _RAISING
        elif is_slow and lag_gap < _LEAST_LAG * gap:
            self.value = max(before / _LOWERING, self._lowest)
        return self.value != before


class Lightened:
    """Weights are in the copy's units, except from `settle` until `resume`."""

    def __init__(self, problem: Problem, block: Block) -> None:
        self.matrix = self._given = block.matrix
        self.norms = self.matrix.squared_norms()
        self._columns, self._loads, n_dominant = _heavy_columns(problem, block, self.norms)
        self.anchors, self._lags = np.zeros((2, len(self._columns), problem.n_scores))
        self._common = slice(n_dominant, None)
        self._limit, self._factors = _Limit(), np.empty(0)
        if len(self._columns):
            self._values = np.empty_like(self.matrix.storage.values)
            storage = self.matrix.storage._replace(values=self._values)
            self.matrix = SparseMatrix(storage, self.matrix.centre)
            self._fill_copy()

    def _fill_copy(self) -> None:
        factors, limits = np.ones(self._given.n_columns), np.full(len(self._loads), _FIRST_LIMIT)
        limits[self._common] = self._limit.value
        factors[self._columns] = self._factors = np.sqrt(limits / (limits + self._loads))
        _shrink(split_into(self._given.parts), self._given.storage, factors, self._values)
        self.norms = self.matrix.squared_norms()

    def anchor(self, pulled: np.ndarray, anchors: np.ndarray) -> None:
        """Turn what the slopes pull to into weights. Both are parameters in the caller's units."""
        weights, factors = _by_column(pulled), self._factors[:, None]
        self.anchors[:] = _by_column(anchors)[self._columns] / factors
        weights[self._columns] = factors * weights[self._columns] + (1 - factors**2) * self.anchors

    def settle(self, parameters: np.ndarray) -> tuple[float, float]:
        """The step after an epoch. The slopes then pull to w + lag.

        Returns w·lag, and ‖lag‖² without the dominant columns. Theirs falls as quickly as the
        rows' gap, but would hide it.
        """
        weights = _by_column(parameters)
        across = _settle(weights, self._columns, self._factors, self.anchors, self._lags)
        lags = self._lags[self._common]
        return across, inner(lags, lags)

    def resume(self, parameters: np.ndarray, work: float, gap: float, lag_gap: float) -> bool:
        """Says whether the copy has changed. `work` is in epochs, and `gap` is the rows' own."""
        if not (len(self._lags[self._common]) and self._limit.review(work, gap, lag_gap)):
            _to_copy_units(_by_column(parameters), self._columns, self._factors)
            return False
        anchors = parameters.copy()
        _by_column(parameters)[self._columns] += self._lags
        self._fill_copy()
        self.anchor(parameters, anchors)
        return True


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
) -> float:
    across = 0.0
    for place, column in enumerate(columns):
        factor = factors[place]
        anchored = 1.0 - factor * factor
        for k in range(weights.shape[1]):
            move = anchored * (weights[column, k] - anchors[place, k])
            anchors[place, k] = weights[column, k]
            weights[column, k] = weight = factor * (weights[column, k] + move)
            lags[place, k] = anchored * move / factor
            across += weight * lags[place, k]
    return across


@compiled(keep_gil=True)
def _to_copy_units(weights: np.ndarray, columns: np.ndarray, factors: np.ndarray) -> None:
    for place, column in enumerate(columns):
        for k in range(weights.shape[1]):
            weights[column, k] /= factors[place]
