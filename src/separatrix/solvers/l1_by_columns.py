"""Minimise a quadratic model of the loss plus an L1 term, for more columns than suit a Hessian.

Coordinate descent runs on the columns' own entries, sped up by Anderson extrapolation.
"""

from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, vectorised
from separatrix.problems.softmax import Softmax
from separatrix.rows.blocks import Block, MemoryRows
from separatrix.rows.matrix import Matrix
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers.control import Control
from separatrix.solvers.l1_by_hessian import coordinate_change

_MEMORY = 5  # sweeps from which each extrapolation is made
_MOST_SWEEPS = 600


class _Columns(NamedTuple):
    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray


class _Quadratic(NamedTuple):
    """Row i's Hessian is diag(stiffness[:, i]) - stiffness[:, i] probabilities[:, i]ᵀ.

    With two classes there is one score, and the second term is absent.
    """

    stiffness: np.ndarray
    probabilities: np.ndarray
    gradient: np.ndarray  # (columns, classes), at the origin
    origin: np.ndarray
    l1: np.ndarray  # for each column
    l2: np.ndarray
    curvatures: np.ndarray  # the Hessian's diagonal, filled in when first needed


@vectorised
def _slope(
    columns: _Columns, column: int, stiffness: np.ndarray, shifts: np.ndarray, common: np.ndarray
) -> float:
    slope, span = 0.0, range(columns.starts[column], columns.starts[column + 1])
    if len(common):
        for position in span:
            row = columns.rows[position]
            slope += columns.values[position] * stiffness[row] * (shifts[row] - common[row])
    else:
        for position in span:
            slope += columns.values[position] * shifts[columns.rows[position]]
    return slope


@compiled
def _sweep(
    columns: _Columns,
    model: _Quadratic,
    order: np.ndarray,
    values: np.ndarray,
    shifts: np.ndarray,
    common: np.ndarray,
) -> float:
    """Visit the (column, class) pairs in `order`. Returns twice the decrease.

    With many classes `shifts` holds each score's change and `common` each row's mean of them. With
    two it holds the change in each slope, which saves reading the stiffness for every entry.
    """
    decrease, coupled = 0.0, len(common) > 0
    for column, k in order:
        stiffness, shift = model.stiffness[k], shifts[k]
        span = range(columns.starts[column], columns.starts[column + 1])
        value, l1, l2 = values[column, k], model.l1[column], model.l2[column]
        slope = model.gradient[column, k] + l2 * (value - model.origin[column, k])
        slope += _slope(columns, column, stiffness, shift, common)
        if value == 0.0 and abs(slope) <= l1:
            continue
        if model.curvatures[column, k] == 0.0:
            curvature = l2
            for position in span:
                row = columns.rows[position]
                rest = 1.0 - model.probabilities[k, row] if coupled else 1.0
                curvature += columns.values[position] ** 2 * stiffness[row] * rest
            model.curvatures[column, k] = (
                curvature if curvature > 1e-100 else abs(slope) + l1 + 1e-100
            )
        change = coordinate_change(value, slope, model.curvatures[column, k], l1)
        values[column, k] += change
        decrease += model.curvatures[column, k] * change * change
        for position in span:
            row, moved = columns.rows[position], change * columns.values[position]
            if coupled:
                shift[row] += moved
                common[row] += moved * model.probabilities[k, row]
            else:
                shift[row] += moved * stiffness[row]
    return decrease


def _take_columns(block: Block, columns: np.ndarray) -> list[Matrix]:
    return [block.matrix.take_columns(columns)]


class ColumnModel:
    """Of the smooth part of the objective, on `columns` and the intercept."""

    def __init__(self, problem: Problem, here: Evaluation, columns: np.ndarray) -> None:
        assert isinstance(problem.rows, MemoryRows)
        self.problem, self.columns, self._block = problem, columns, problem.rows.block
        first, *others = problem.rows.sum(_take_columns, columns)
        self._matrix = first.stacked(others)
        by_column = self._matrix.to_scipy().tocsc()
        rows, ones = np.arange(self._matrix.n_rows), np.ones(self._matrix.n_rows)
        intercept = slice(None if problem.fit_intercept else 0)
        values = np.concatenate([by_column.data, ones[intercept]])
        rows = np.concatenate(
            [by_column.indices, rows[intercept]], dtype=np.uint32, casting="unsafe"
        )
        self._entries = _Columns(
            values, rows, np.append(by_column.indptr, len(rows)).astype(np.uint64)
        )
        self._l1, self._l2 = np.outer(problem.penalty, np.append(np.ones(len(columns)), 0.0))

    def refresh(self, here: Evaluation, slow: bool) -> None:
        """Nothing ages: the curvature is taken afresh for each step."""

    def learn(self, move: np.ndarray, change: np.ndarray) -> None:
        """As for `refresh`."""

    def step(self, parameters: np.ndarray, gradient: np.ndarray, control: Control) -> np.ndarray:
        model = self._quadratic(parameters, gradient)
        values = model.origin.copy()
        shifts: np.ndarray = np.zeros(model.stiffness.shape)
        common: np.ndarray = np.zeros(model.probabilities.shape[1])
        everything = np.argwhere(np.ones(values.shape, np.bool_))
        first = _sweep(self._entries, model, everything, values, shifts, common)
        goal = 1e-3 * first
        for _ in range(_MOST_SWEEPS // _MEMORY):
            order = np.argwhere((values != 0) | (self._l1 == 0)[:, None])
            trail: list[State] = [(values.copy(), shifts.copy(), common.copy())]
            for _ in range(_MEMORY):
                decrease = _sweep(self._entries, model, order, values, shifts, common)
                trail.append((values.copy(), shifts.copy(), common.copy()))
                if decrease <= goal or control.out_of_time():
                    break
            else:
                values, shifts, common = min(
                    trail[-1], _extrapolated(trail), key=lambda state: _model_value(model, *state)
                )
                continue
            break
        return (values - model.origin).reshape(parameters.shape)

    def _quadratic(self, parameters: np.ndarray, gradient: np.ndarray) -> _Quadratic:
        loss, (_, labels, costs, _) = self.problem.loss, self._block
        scores = self._matrix.scores(parameters)
        if isinstance(loss, Softmax):
            probabilities = np.ascontiguousarray(loss.probabilities(scores, labels).T)
            stiffness = probabilities * costs
        else:
            probabilities, stiffness = (
                np.zeros((0, 0)),
                loss.curvatures(scores, labels, costs)[None],
            )
        origin = parameters.reshape(len(parameters), -1)
        gradient = gradient.reshape(origin.shape)
        return _Quadratic(
            stiffness, probabilities, gradient, origin, self._l1, self._l2, np.zeros(origin.shape)
        )


State = tuple[np.ndarray, ...]


def _extrapolated(trail: list[State]) -> State:
    """The mix of the recent points whose moves cancel best."""
    moves = np.diff([state[0].ravel() for state in trail], axis=0)
    products = moves @ moves.T
    products += (1e-12 * products.trace() + 1e-300) * np.eye(len(moves))
    shares = np.linalg.solve(products / products.trace(), np.ones(len(moves)))
    shares /= shares.sum()
    return tuple(np.tensordot(shares, parts, 1) for parts in zip(*trail[1:], strict=True))


def _model_value(
    model: _Quadratic, values: np.ndarray, shifts: np.ndarray, common: np.ndarray
) -> float:
    move = values - model.origin
    if len(common):
        bend = np.vdot(model.stiffness * shifts, shifts - common)
    else:
        bend = np.vdot(shifts, shifts / (model.stiffness + 1e-300))
    growth = model.l1 @ (np.abs(values) - np.abs(model.origin)) + 0.5 * model.l2 @ move**2
    return float(np.vdot(model.gradient, move) + 0.5 * bend + growth.sum())
