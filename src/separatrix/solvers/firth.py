"""Minimise Σ cost × log loss - ½ log det H, where H is that sum's Hessian (Firth, 1993).

The second term grows without end as rows become certain, so a minimum exists even where the classes
are separated. It is not convex: there is no dual bound, and the best status is "stationary".

The method is L-BFGS on top of H⁻¹, which each evaluation has to compute anyway.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.problems.softmax import Softmax
from separatrix.rows.blocks import Block
from separatrix.rows.hessians import hessian
from separatrix.rows.information import Identified, identify, inverse_root
from separatrix.rows.problem import Problem
from separatrix.solvers.control import Control

_SETTLED = 1e-16  # gᵀ H⁻¹ g: the squared distance still to go, in standard errors
_MEMORY = 8
_NOISE = 1e-12
_CELLS_AT_ONCE = 1 << 18


class _Point(NamedTuple):
    parameters: np.ndarray
    objective: float
    gradient: np.ndarray  # for the free parameters
    inverse: np.ndarray  # of their H


def _adjustment(block: Block, parameters: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """The gradient of ½ log det H. `inverse` is H⁻¹, with zeros for the fixed parameters."""
    width, outputs = len(parameters), parameters[-1].size
    first = int(outputs > 1)  # the first class's scores are held at zero
    blocks = inverse.reshape(width, outputs, width, outputs)[:, first:, :, first:]
    by_pair = np.ascontiguousarray(blocks.transpose(0, 1, 3, 2)).reshape(width, -1)
    free = outputs - first
    gradient = np.zeros(parameters.shape)
    pieces = len(block.labels) // max(256, _CELLS_AT_ONCE // by_pair.shape[1])
    for chunk in block.split(pieces):
        matrix, n_rows = chunk.matrix, len(chunk.labels)
        rows = matrix.to_array()
        # The covariance of each row's scores, then the variance of each less their mean under p.
        spread = np.einsum("nklj,nj->nkl", (rows @ by_pair).reshape(n_rows, free, free, -1), rows)
        spread = np.pad(spread, ((0, 0), (1, 0), (1, 0)))
        scores = matrix.scores(parameters)
        p = Softmax().probabilities(scores if first else np.c_[0 * scores, scores], chunk.labels)
        variances = np.einsum("nkk->nk", spread) - 2 * np.einsum("nkl,nl->nk", spread, p)
        variances -= np.einsum("nk,nk->n", variances, p)[:, None]
        slopes = 0.5 * chunk.costs[:, None] * p * variances
        matrix.add_combination(slopes if first else np.ascontiguousarray(slopes[:, 1]), gradient)
    return gradient


def _evaluate(problem: Problem, parameters: np.ndarray, identified: Identified) -> _Point | None:
    try:
        root = inverse_root(hessian(problem, parameters)[identified.square])
    except np.linalg.LinAlgError:
        return None
    inverse, padded = root @ root.T, np.zeros((parameters.size, parameters.size))
    padded[identified.square] = inverse
    loss = problem.evaluate(parameters)
    adjustment = problem.rows.sum(_adjustment, parameters, padded, part_size=parameters.size)
    gradient = (loss.gradient - adjustment).ravel()[identified.free]
    return _Point(parameters, loss.objective + np.log(root.diagonal()).sum(), gradient, inverse)


def _direction(here: _Point, history: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    step, shares = -here.gradient, []
    for move, change in reversed(history):
        shares.append(move @ step / (move @ change))
        step = step - shares[-1] * change
    step = here.inverse @ step
    for (move, change), share in zip(history, reversed(shares), strict=True):
        step += (share - change @ step / (move @ change)) * move
    return step


def _step(
    problem: Problem, here: _Point, direction: np.ndarray, identified: Identified
) -> _Point | None:
    """Halve the step until it helps."""
    allowed = here.objective + _NOISE * (abs(here.objective) + len(direction))
    for length in 0.5 ** np.arange(40):
        parameters = here.parameters.copy()
        parameters.ravel()[identified.free] += length * direction
        there = _evaluate(problem, parameters, identified)
        if there and there.objective <= allowed + 0.01 * length * (here.gradient @ direction):
            return there
    return None


def solve_firth(problem: Problem, control: Control) -> tuple[np.ndarray, Certificate]:
    """The parameters of a problem without a penalty. A collinear column's weights are zero."""
    problem.rows.check_values()
    start = problem.intercept_alone()
    if start.ndim == 2:
        start -= start[:, :1].copy()
    identified = identify(problem, hessian(problem, start))
    here = _evaluate(problem, start, identified)
    assert here is not None
    # Rounding error in the gradient sets a floor that rises with the number of rows.
    settled = _SETTLED * max(1.0, 1e-3 * problem.baseline)
    history: list[tuple[np.ndarray, np.ndarray]] = []
    lowest, idle = inf, 0
    while (decrement := here.gradient @ here.inverse @ here.gradient) > settled:
        lowest, idle = min(lowest, decrement), 0 if decrement < lowest else idle + 1
        if control.exhausted() or idle > (3 if decrement < 1e6 * settled else 100):
            break
        there = _step(problem, here, _direction(here, history), identified)
        if there is None:
            break
        move = (there.parameters - here.parameters).ravel()[identified.free]
        change = there.gradient - here.gradient
        # Far off, H changes so fast that earlier steps only mislead.
        useful = move @ change > 0 and decrement < 4 * len(move)
        history = [*history[1 - _MEMORY :], (move, change)] if useful else []
        here = there
        control.record(here.objective, here.objective - 0.5 * decrement)
    if decrement <= 1e6 * settled:
        return here.parameters, Certificate(float(here.objective), -inf, inf, "stationary")
    return here.parameters, Certificate(float(here.objective), -inf, inf, "stopped")
