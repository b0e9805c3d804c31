"""Passes that sum the loss's second derivatives: in whole, by class, or on the diagonal."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.threads import stop_if_abandoned
from separatrix.data.blocks import Block, MemoryRows, Rows
from separatrix.data.matrix import Matrix
from separatrix.data.sampling import draw_class_pairs, draw_rows, rate_for
from separatrix.linear.problem import Evaluation, Problem


class Sampling(NamedTuple):
    """How to thin the rows. They are drawn by curvature × norm, which is close to leverage."""

    draws_per_row: float
    column_weights: np.ndarray | None = None  # for the norm: one over a Hessian's diagonal
    norms: np.ndarray | None = None  # of all rows, if they are known already

    def drawing(self, draws_per_row: float) -> "Sampling":
        return Sampling(draws_per_row, self.column_weights, self.norms)

    def by_diagonal(self, rows: Rows, diagonal: np.ndarray) -> "Sampling":
        """With norms from an earlier Hessian's diagonal, penalty included."""
        diagonal = diagonal if diagonal.ndim == 1 else diagonal.mean(axis=1)
        sampling = Sampling(self.draws_per_row, 1.0 / np.maximum(diagonal, 1e-100))
        if isinstance(rows, MemoryRows) and (rows.n_rows < 1 << 19 or rows.n_columns >= 40):
            return sampling._replace(norms=np.concatenate(rows.sum(_norms, sampling)))
        return sampling

    def norms_of(self, block: Block) -> np.ndarray | float:
        if self.norms is not None:
            return block.own(self.norms)
        if self.column_weights is None:
            return 1.0
        norms = block.matrix.squared_norms(self.column_weights)
        norms += self.column_weights[-1]  # for the implied 1
        norms /= block.matrix.row_lengths() + 1.0  # a long sparse row is dear to add
        return np.minimum(norms, 1e100, out=norms)


def _norms(block: Block, sampling: Sampling) -> list[Any]:
    return [sampling.norms_of(block)]


class _Request(NamedTuple):
    loss: Any
    parameters: np.ndarray
    scores: np.ndarray | None
    sampling: Sampling | None
    columns: np.ndarray | None = None

    def scores_of(self, block: Block) -> np.ndarray:
        return (
            block.matrix.scores(self.parameters) if self.scores is None else block.own(self.scores)
        )

    def matrix_of(self, block: Block) -> Matrix:
        return block.matrix if self.columns is None else block.matrix.take_columns(self.columns)


def _gram(block: Block, request: _Request, weights: np.ndarray, norms: Any) -> np.ndarray:
    matrix, dtype = block.matrix, np.float64 if request.sampling is None else np.float32
    if request.sampling is None:
        rows = (weights > 0).nonzero()[0]
        weights = weights if len(rows) == len(weights) else weights[rows]
    else:
        importances = weights * norms
        rate = rate_for(importances, request.sampling.draws_per_row * matrix.n_rows)
        rows, chances = draw_rows(importances, rate)
        weights = weights[rows] / chances
    return gram_of_columns(matrix, rows, weights, dtype, request.columns)


def gram_of_columns(
    matrix: Matrix,
    rows: np.ndarray,
    weights: np.ndarray,
    dtype: type,
    columns: np.ndarray | None,
) -> np.ndarray:
    """`Matrix.gram` of some columns, in rising order, or of all."""
    if columns is None or len(columns) == matrix.n_columns:
        return matrix.gram(rows, weights, dtype)
    length = min(matrix.entries / matrix.n_rows, len(columns))
    piece = max(2 * len(columns), int((1 << 20) / (length + 1)))
    gram: Any = None
    for first in range(0, max(len(rows), 1), piece):  # in pieces, to keep the copies small
        stop_if_abandoned()
        some = matrix.take_columns(columns, rows[first : first + piece])
        own = some.gram(np.arange(some.n_rows), weights[first : first + piece], dtype)
        gram = own if gram is None else np.add(gram, own, out=gram)
    return gram


def _class_grams(block: Block, request: _Request) -> np.ndarray:
    curvatures = request.loss.curvatures(request.scores_of(block), block.targets, block.costs)
    norms = request.sampling and request.sampling.norms_of(block)
    if curvatures.ndim == 1:
        return _gram(block, request, curvatures, norms)
    by_class = np.ascontiguousarray(curvatures.T)
    return np.stack([_gram(block, request, weights, norms) for weights in by_class])


def _pair_grams(block: Block, request: _Request) -> np.ndarray:
    """Σ cost × p_k p_l x xᵀ for each pair of classes k < l."""
    matrix, sampling, costs = request.matrix_of(block), request.sampling, block.costs
    p = request.loss.probabilities(request.scores_of(block), block.targets)
    n_rows, n_classes = p.shape
    if sampling is None:
        rows = np.arange(n_rows)
        pairs = combinations(np.ascontiguousarray(p.T), 2)
        return np.stack([matrix.gram(rows, costs * a * b, np.float64) for a, b in pairs])
    variances = p * (1.0 - p)
    class_rates = 1.0 / (costs @ variances + 1e-100)  # rare classes get their share of draws
    row_rates = costs * sampling.norms_of(block)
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


def rival_grams(block: Block, weights: np.ndarray) -> np.ndarray:
    """[k, j]: Σ x xᵀ × the row's weight for class k, over the rows of class j."""
    rows = np.argsort(block.targets, kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(block.targets, minlength=weights.shape[1])))
    by_class = np.ascontiguousarray(weights[rows].T)
    return np.stack([block.matrix.grams(rows, each, bounds, np.float64) for each in by_class])


def laplacian(pairs: np.ndarray) -> np.ndarray:
    """Σ pairs[k, l] ⊗ (e_k - e_l)(e_k - e_l)ᵀ over k < l, indexed like two parameters. In place."""
    np.negative(pairs, out=pairs)
    own = np.diag_indices(len(pairs))
    pairs[own] = 0.0
    pairs[own] = -pairs.sum(axis=1)
    return pairs.transpose(2, 0, 3, 1)


def class_hessians(problem: Problem, here: Evaluation, sampling: Sampling) -> np.ndarray:
    """The Hessian's block for each of many classes on its own."""
    request = _Request(problem.loss, here.parameters, here.scores, sampling)
    return problem.rows.sum(_class_grams, request, part_size=here.gradient.size * problem.shape[0])


def hessian(
    problem: Problem,
    parameters: np.ndarray,
    sampling: Sampling | None = None,
    columns: np.ndarray | None = None,
    scores: np.ndarray | None = None,
) -> np.ndarray:
    """Of the loss, for the flattened parameters. Exact unless `sampling` is given.

    With `columns`, it is just for their weights and the intercept. Known `scores` save time.
    """
    request = _Request(problem.loss, parameters, scores, sampling, columns)
    width = len(parameters) if columns is None else len(columns) + 1
    if parameters.ndim == 1:
        return problem.rows.sum(_class_grams, request, part_size=width**2)
    n_classes = parameters.shape[1]
    size = width * n_classes
    grams = problem.rows.sum(_pair_grams, request, part_size=size**2 // 2)
    # diag(p) - p pᵀ = Σ p_k p_l (e_k - e_l)(e_k - e_l)ᵀ, so even a sample is never indefinite.
    first, second = np.triu_indices(n_classes, 1)
    blocks = np.zeros((n_classes, n_classes, width, width), grams.dtype)
    blocks[first, second] = blocks[second, first] = grams
    return laplacian(blocks).reshape(size, size)


def _moments(block: Block, request: _Request) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.zeros(request.parameters.shape), np.zeros(request.parameters.shape)
    for chunk in block.chunks(request.parameters[-1].size):
        curvatures = request.loss.curvatures(request.scores_of(chunk), chunk.targets, chunk.costs)
        chunk.matrix.add_moments(curvatures, first, second)
    return first, second


def column_moments(
    problem: Problem, parameters: np.ndarray, scores: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Σ curvature × x and Σ curvature × x²: the Hessian's last row, and its diagonal."""
    request = _Request(problem.loss, parameters, scores, None)
    return problem.rows.sum(_moments, request, part_size=2 * parameters.size)
