"""A linear problem on rows: minimise penalty(w) + Σ cost × loss(w·x + b).

The user's objective is `unit` times this one. `unit` is C, which so divides the penalty instead of
multiplying the costs: one set of rows serves every C, and C = ∞ is a penalty of zero.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite, prod
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.problems.loss import Loss
from separatrix.problems.penalty import Penalty
from separatrix.rows.blocks import Block, MemoryRows, Rows
from separatrix.rows.fused import add_two_flows, evaluate_tiles
from separatrix.rows.matrix import accumulator


class Evaluation(NamedTuple):
    parameters: np.ndarray
    objective: float
    gradient: np.ndarray  # of everything but the L1 term
    flows: np.ndarray  # see `add_flows`
    scores: np.ndarray | None  # kept where the rows are in memory and it costs little


@compiled
def _add_many_flows(slopes: np.ndarray, labels: np.ndarray, flows: np.ndarray) -> None:
    for row in range(len(slopes)):
        for k in range(slopes.shape[1]):
            flows[labels[row], k] += slopes[row, k]
    for k in range(len(flows)):
        flows[k, k] = 0.0


def add_flows(slopes: np.ndarray, labels: np.ndarray, flows: np.ndarray) -> None:
    """flows[j, k] += the multipliers with which rows of class j push against class k."""
    if slopes.ndim == 1:
        add_two_flows(slopes, flows)
    else:
        _add_many_flows(slopes, labels, flows)


def _evaluate(
    block: Block, loss: Any, parameters: np.ndarray, kept_scores: np.ndarray | None
) -> tuple[float, np.ndarray, np.ndarray]:
    n_classes = 2 if parameters.ndim == 1 else parameters.shape[1]
    total, gradient, flows = 0.0, accumulator(parameters.shape), np.zeros((n_classes, n_classes))
    if parameters.ndim == 1:
        matrix, labels, costs, _ = block
        tile = 32 * min(max(256 * matrix.n_rows // (matrix.entries + 1), 1), 8)
        scores = np.empty(tile) if kept_scores is None else block.own(kept_scores)
        arguments = labels, costs, scores, np.empty(tile), gradient, flows
        return evaluate_tiles(matrix.storage, loss.shape, parameters, *arguments), gradient, flows
    for chunk in block.chunks(n_classes):
        scores = chunk.matrix.scores(parameters)
        value, slopes = loss.evaluate(scores, chunk.labels, chunk.costs)
        total += value
        chunk.matrix.add_combination(slopes, gradient)
        add_flows(slopes, chunk.labels, flows)
        if kept_scores is not None:
            chunk.own(kept_scores)[:] = scores
    return total, gradient, flows


def _loss_value(block: Block, loss: Loss, parameters: np.ndarray) -> float:
    return sum(
        loss.evaluate(matrix.scores(parameters), labels, costs)[0]
        for matrix, labels, costs, _ in block.chunks(parameters[-1].size)
    )


@dataclass(frozen=True)
class Problem:
    """Parameters are the weights and then the intercept, which applies to *centred* rows."""

    rows: Rows
    loss: Loss
    penalty: Penalty
    fit_intercept: bool = True
    unit: float = 1.0

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of the parameters."""
        width, n_classes = self.rows.n_columns + 1, self.rows.n_classes
        return (width,) if n_classes == 2 else (width, n_classes)

    def changed(self, **changes: Any) -> "Problem":
        return replace(self, **changes)

    def evaluate(self, parameters: np.ndarray) -> Evaluation:
        """One pass."""
        rows = self.rows
        scores = np.empty((rows.n_rows, *self.shape[1:])) if self._keeps_scores else None
        value, gradient, flows = rows.sum(
            _evaluate, self.loss, parameters, scores, part_size=parameters.size
        )
        if not isfinite(value + np.vdot(gradient, gradient)):
            self.rows.check_values()
        weights = parameters[:-1]
        if self.penalty.l2:
            gradient[:-1] += self.penalty.l2 * weights
        if not self.fit_intercept:
            gradient[-1] = 0.0
        return Evaluation(parameters, value + self.penalty.value(weights), gradient, flows, scores)

    @cached_property
    def _keeps_scores(self) -> bool:
        rows = self.rows
        count = rows.n_rows * prod(self.shape[1:])
        return isinstance(rows, MemoryRows) and count <= max(1 << 19, rows.entries // 40)

    def objective(self, parameters: np.ndarray) -> float:
        """Half a pass."""
        value = self.rows.sum(_loss_value, self.loss, parameters)
        if not isfinite(value):
            self.rows.check_values()
        return value + self.penalty.value(parameters[:-1])

    def intercept_alone(self) -> np.ndarray:
        """The best parameters whose weights are all zero."""
        parameters = accumulator(self.shape)
        if self.fit_intercept:
            parameters[-1] = self.loss.best_intercept(self.rows.class_costs)
        return parameters

    @cached_property
    def baseline(self) -> float:
        """The objective of `intercept_alone`."""
        class_costs, intercept = self.rows.class_costs, self.intercept_alone()[-1]
        scores = np.array([intercept] * len(class_costs))
        labels = np.arange(len(class_costs), dtype=np.int32)
        return self.loss.evaluate(scores, labels, class_costs)[0]

    def gap_to_reach(self, tol: float, parameters: np.ndarray, objective: float) -> float:
        """`tol` of the objective, or less where the weights have gained little over the baseline.

        With a tiny C, zero weights are within `tol` of the optimum, and useless for ranking.
        """
        gain = self.baseline - objective
        if gain < 0.1 * objective:
            # At the optimum the gain is at least this, which is free of cancellation.
            least = 0.5 * self.penalty.l2 * np.vdot(parameters[:-1], parameters[:-1])
            return tol * min(objective, 10.0 * max(gain - 1e-14 * objective, least))
        return tol * objective

    def intercept_of(self, parameters: np.ndarray) -> np.ndarray:
        """The intercept for the caller's own rows."""
        return np.asarray(parameters[-1] - self._offset(parameters[:-1]), np.float64)

    def parameters_of(self, weights: np.ndarray, intercept: Any) -> np.ndarray:
        parameters = np.empty(self.shape)
        parameters[:-1] = weights
        parameters[-1] = intercept + self._offset(parameters[:-1])
        return parameters

    def start_from(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """The parameters of a model in scikit-learn's layout."""
        intercept = intercept * self.fit_intercept
        if len(self.shape) == 1:
            return self.parameters_of(coef[0], intercept[0])
        return self.parameters_of(coef.T, intercept)

    def model_of(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`coef_` and `intercept_` in scikit-learn's layout."""
        coef = np.ascontiguousarray(parameters[:-1].reshape(len(parameters) - 1, -1).T)
        return coef, self.intercept_of(parameters).reshape(-1)

    def _offset(self, weights: np.ndarray) -> Any:
        """w·centre, in extended precision: the intercept all but cancels it on far-off data."""
        columns = self._centred_columns
        return self.rows.centre[columns].astype(np.longdouble) @ weights[columns]

    @cached_property
    def _centred_columns(self) -> np.ndarray:
        return np.nonzero(self.rows.centre != 0)[0]
