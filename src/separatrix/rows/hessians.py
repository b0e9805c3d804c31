"""Passes that sum the loss's second derivatives: in whole, by class, or on the diagonal."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from separatrix.problems.loss import Loss
from separatrix.problems.softmax import Softmax
from separatrix.rows.blocks import Block
from separatrix.rows.matrix import Matrix
from separatrix.rows.problem import Problem
from separatrix.rows.sampling import draw_class_pairs, draw_rows, rate_for


class Sampling(NamedTuple):
    """How to thin the rows. They are drawn by curvature × norm, which is close to leverage."""

    draws_per_row: float
    column_weights: np.ndarray | None  # for the norm: one over an earlier Hessian's diagonal


def _importances(matrix: Matrix, sampling: Sampling) -> np.ndarray | float:
    if sampling.column_weights is None:
        return 1.0
    norms = matrix.squared_norms(sampling.column_weights)
    norms += sampling.column_weights[-1]
    return np.minimum(norms, 1e100, out=norms)


def _class_grams(
    block: Block,
    loss: Loss,
    parameters: np.ndarray,
    sampling: Sampling | None,
    columns: np.ndarray | None,
) -> np.ndarray:
    curvatures = loss.curvatures(block.matrix.scores(parameters), block.labels, block.costs)
    matrix = block.matrix if columns is None else block.matrix.take_columns(columns)
    by_class = [curvatures] if curvatures.ndim == 1 else np.ascontiguousarray(curvatures.T)
    norms = 1.0 if sampling is None else _importances(matrix, sampling)
    grams = []
    for weights in by_class:
        if sampling is None:
            rows = weights.nonzero()[0]
            grams.append(matrix.gram(rows, weights[rows], np.float64))
        else:
            importances = weights * norms
            rate = rate_for(importances, sampling.draws_per_row * matrix.n_rows)
            rows, chances = draw_rows(importances, rate)
            grams.append(matrix.gram(rows, weights[rows] / chances, np.float32))
    return grams[0][None] if len(grams) == 1 else np.stack(grams)


def _pair_grams(
    block: Block,
    loss: Softmax,
    parameters: np.ndarray,
    sampling: Sampling | None,
    columns: np.ndarray | None,
) -> np.ndarray:
    """Σ cost × p_k p_l x xᵀ for each pair of classes k < l."""
    matrix = block.matrix if columns is None else block.matrix.take_columns(columns)
    p, costs = loss.probabilities(block.matrix.scores(parameters), block.labels), block.costs
    n_rows, n_classes = p.shape
    if sampling is None:
        rows = np.arange(n_rows)
        pairs = combinations(np.ascontiguousarray(p.T), 2)
        return np.stack([matrix.gram(rows, costs * a * b, np.float64) for a, b in pairs])
    variances = p * (1.0 - p)
    class_rates = 1.0 / (costs @ variances + 1e-100)  # rare classes get their share of draws
    row_rates = costs * _importances(matrix, sampling)
    importances = row_rates * (variances @ class_rates)
    count = sampling.draws_per_row * n_rows
    # A row can be drawn once for each pair, so it saturates later than it would with two classes.
    rate = n_classes * rate_for(importances, count / n_classes)
    room = int(1.5 * count) + n_classes**2
    entries, weights = np.empty((room, 3), np.int32), np.empty(room)
    drawn = draw_class_pairs(p, rate * row_rates, class_rates, entries, weights)
    rows, first, second = entries[:drawn].T
    n_pairs = n_classes * (n_classes - 1) // 2
    pair = first * (2 * n_classes - first - 3) // 2 + second - 1
    order = np.argsort(pair.astype(np.min_scalar_type(n_pairs)), kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(pair, minlength=n_pairs)))
    rows = rows[order].astype(np.intp)
    return matrix.grams(rows, weights[order] * costs[rows], bounds, np.float32)


def class_hessians(
    problem: Problem, parameters: np.ndarray, sampling: Sampling | None
) -> np.ndarray:
    """The Hessian's block for each class on its own."""
    size = parameters.size * len(parameters)
    return problem.rows.sum(_class_grams, problem.loss, parameters, sampling, None, part_size=size)


def hessian(
    problem: Problem,
    parameters: np.ndarray,
    sampling: Sampling | None = None,
    columns: np.ndarray | None = None,
) -> np.ndarray:
    """Of the loss, for the flattened parameters. Exact unless `sampling` is given.

    With `columns`, it is just for their weights and the intercept.
    """
    arguments = problem.loss, parameters, sampling, columns
    width = len(parameters) if columns is None else len(columns) + 1
    if parameters.ndim == 1:
        return problem.rows.sum(_class_grams, *arguments, part_size=width**2)[0]
    n_classes = parameters.shape[1]
    size = width * n_classes
    grams = problem.rows.sum(_pair_grams, *arguments, part_size=size**2 // 2)
    # diag(p) - p pᵀ = Σ p_k p_l (e_k - e_l)(e_k - e_l)ᵀ, so even a sample is never indefinite.
    first, second = np.triu_indices(n_classes, 1)
    blocks = np.zeros((n_classes, n_classes, width, width), grams.dtype)
    blocks[first, second] = blocks[second, first] = np.negative(grams, out=grams)
    blocks[np.diag_indices(n_classes)] = -blocks.sum(axis=1)
    return blocks.transpose(2, 0, 3, 1).reshape(size, size)


def _moments(block: Block, loss: Loss, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.zeros(parameters.shape), np.zeros(parameters.shape)
    for matrix, labels, costs, _ in block.chunks(parameters[-1].size):
        curvatures = loss.curvatures(matrix.scores(parameters), labels, costs)
        matrix.add_combination(curvatures, first)
        matrix.transformed(np.square).add_combination(curvatures, second)
    return first, second


def column_moments(problem: Problem, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Σ curvature × x and Σ curvature × x²: the Hessian's last row, and its diagonal."""
    return problem.rows.sum(_moments, problem.loss, parameters, part_size=2 * parameters.size)
