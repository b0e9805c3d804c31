"""Minimise Σ cost × log loss - ½ log det H, where H is that sum's Hessian (Firth, 1993).

The second term grows without end as rows become certain, so a minimum exists even where the classes
are separated. It is not convex: there is no dual bound, and the best status is "stationary".

The method is L-BFGS on top of H⁻¹, which each evaluation has to compute anyway.
"""

from math import inf
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from separatrix.certificate import Certificate, Status
from separatrix.control import Control
from separatrix.data.blocks import Block
from separatrix.linear.hessian import hessian
from separatrix.linear.lbfgs import History
from separatrix.linear.line_search import begin, search_line
from separatrix.linear.problem import Problem
from separatrix.linear.statistics.information import Identified, identify, inverse_root
from separatrix.problems.losses.softmax import Softmax

_SETTLED = 1e-16  # gᵀ H⁻¹ g: the squared distance still to go, in standard errors
_NEAR = 1e-4  # below it, a rise in that figure is taken for rounding error
_NOISE = 1e-12
_CELLS_AT_ONCE = 1 << 18


class Point(NamedTuple):
    parameters: np.ndarray
    objective: float
    gradient: np.ndarray  # for the free parameters
    inverse: np.ndarray  # of their H, within the moves that are allowed
    variances: np.ndarray  # the diagonal of the whole inverse
    pull: float  # the objective's slope along a contrast that is held


def _adjustment(block: Block, parameters: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """The gradient of ½ log det H. `inverse` is H⁻¹, with zeros for the fixed parameters."""
    width, outputs = len(parameters), parameters[-1].size
    first = int(outputs > 1)  # the first class's scores are held at zero
    blocks = inverse.reshape(width, outputs, width, outputs)[:, first:, :, first:]
    by_pair = np.ascontiguousarray(blocks.transpose(0, 1, 3, 2)).reshape(width, -1)
    free = outputs - first
    gradient = np.zeros(parameters.shape)
    pieces = len(block.targets) // max(256, _CELLS_AT_ONCE // by_pair.shape[1])
    for chunk in block.split(pieces):
        matrix, n_rows = chunk.matrix, len(chunk.targets)
        rows = matrix.to_array()
        scores, products = matrix.scores(parameters), rows @ by_pair
        if not first:
            p = expit(scores)
            slopes = chunk.costs * p * expit(-scores) * (0.5 - p) * np.vecdot(products, rows)
            matrix.add_combination(slopes, gradient)
            continue
        # The covariance of each row's scores, then the variance of each less their mean under p.
        spread = np.einsum("nklj,nj->nkl", products.reshape(n_rows, free, free, -1), rows)
        p, variances = Softmax().probabilities(scores, chunk.targets), np.zeros(scores.shape)
        variances[:, 1:] = np.einsum("nkk->nk", spread) - 2 * np.vecdot(spread, p[:, None, 1:])
        variances -= np.vecdot(variances, p)[:, None]
        matrix.add_combination(0.5 * chunk.costs[:, None] * p * variances, gradient)
    return gradient


class FirthObjective(NamedTuple):
    """With a contrast `held`, the free parameters may only move at right angles to it."""

    problem: Problem
    identified: Identified
    held: np.ndarray | None = None

    def at(self, parameters: np.ndarray) -> Point | None:
        """None where H is singular."""
        problem, identified, held = self
        square = identified.square
        try:
            root = inverse_root(hessian(problem, parameters)[square])
        except np.linalg.LinAlgError:
            return None
        inverse, padded = root @ root.T, np.zeros((parameters.size, parameters.size))
        padded[square] = inverse
        loss = problem.evaluate(parameters)
        adjustment = problem.rows.sum(_adjustment, parameters, padded, part_size=parameters.size)
        gradient = (loss.gradient - adjustment).ravel()[identified.free]
        objective = loss.objective + np.log(root.diagonal()).sum()
        variances, pull = inverse.diagonal(), 0.0
        if held is not None:
            leaning = inverse @ held
            tangent = leaning / (held @ leaning)
            inverse, pull = inverse - np.outer(tangent, leaning), float(tangent @ gradient)
            gradient = gradient - pull * held
        return Point(parameters, objective, gradient, inverse, variances, pull)

    def _step(self, here: Point, direction: np.ndarray, control: Control) -> Point | None:
        """Any length that helps will do, as each trial costs a Hessian."""
        first_slope = here.gradient @ direction

        def at(length: float) -> tuple[float, float, Point | None]:
            parameters = here.parameters.copy()
            parameters.ravel()[self.identified.free] += length * direction
            if (there := self.at(parameters)) is None:
                return inf, -first_slope, None
            return there.objective, there.gradient @ direction, there

        noise = _NOISE * (1 + len(direction) / (abs(here.objective) + 1e-300))
        return search_line(at, begin(here.objective, first_slope), (inf, noise, False), control)[0]

    def descend(self, here: Point, settled: float, control: Control) -> tuple[Point, float]:
        """The last point, and its gᵀ H⁻¹ g."""
        history, lowest, idle = History(len(here.gradient), inf), inf, 0
        was_near = False
        while (decrement := here.gradient @ here.inverse @ here.gradient) > settled:
            lowest, idle = min(lowest, decrement), 0 if decrement < lowest else idle + 1
            is_near = decrement < min(1e6 * settled, _NEAR)
            if control.exhausted() or idle > (3 if is_near else 100):
                break
            solved = here.inverse @ here.gradient
            vectors = here.parameters.ravel()[self.identified.free], here.gradient, solved
            direction = history.turn(*vectors) if was_near else 0 * solved
            if not here.gradient @ direction < 0:
                history.restart(*vectors)
                direction = -solved
            if (there := self._step(here, direction, control)) is None:
                break
            # Far off, H changes so fast that earlier steps only mislead.
            was_near = decrement < 4 * len(direction)
            here = there
            control.record(here.objective, here.objective - 0.5 * decrement)
        return here, float(decrement)


def solve_firth(problem: Problem, control: Control) -> tuple[np.ndarray, Certificate]:
    """The parameters of a problem without a penalty. A collinear column's weights are zero."""
    problem.rows.check_values()
    start = problem.intercept_alone()
    if start.ndim == 2:
        start -= start[:, :1].copy()
    objective = FirthObjective(problem, identify(problem, hessian(problem, start)))
    if (first := objective.at(start)) is None:
        raise ValueError(
            "Firth's correction needs columns that are independent, and some of these are all but "
            "combinations of the others. Use fewer columns, or a penalty instead."
        )
    # Rounding error in the gradient sets a floor that rises with the number of rows.
    settled = _SETTLED * max(1.0, 1e-3 * problem.baseline)
    here, decrement = objective.descend(first, settled, control)
    status: Status = "stationary" if decrement <= 1e6 * settled else "stopped"
    return here.parameters, Certificate(float(here.objective), -inf, inf, status)


def null_objective(problem: Problem, identified: Identified, has_constant: bool) -> float:
    """The least objective of scores that are the same on every row, or zero without a constant.

    H is then the classes' covariance ⊗ XᵀX, so its term adds half a row of each class per column.
    """
    parameters, (classes, class_costs) = np.zeros(problem.shape), problem.rows.stand_ins
    if has_constant:
        n_columns = len(identified.free) / (len(class_costs) - 1)
        parameters[-1] = problem.loss.best_intercept(classes, class_costs + n_columns / 2)
    root = inverse_root(hessian(problem, parameters)[identified.square])
    return float(problem.objective(parameters) + np.log(root.diagonal()).sum())
