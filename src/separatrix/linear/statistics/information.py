"""What the rows say about a logistic model's parameters, and which parameters they pin down.

Matrices here are for the flattened parameters, as `hessians.hessian` gives them.
"""

from math import prod
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from separatrix.data.blocks import Block
from separatrix.linear.hessian import gram_of_columns, laplacian, rival_grams
from separatrix.linear.problem import Problem
from separatrix.problems.losses import Loss
from separatrix.problems.losses.softmax import Softmax

MOST_PARAMETERS = 3000  # their covariance takes 72 MB

_COLLINEAR = 1e-10  # the share of a column's squares that the columns before it leave unexplained
_SUSPECT = 1e-5  # and a share under which rounding may be all that is unexplained
_ROUNDING = 1e-12  # of the squares of a relation's terms
_CONSTANT = 1e-7  # the most by which a combination of columns may miss 1, and be the constant
_PART_OF_RELATION = 1e-4  # of a column's coefficient in it, with all columns scaled alike


def _squared_slopes(
    block: Block, loss: Loss, parameters: np.ndarray, columns: np.ndarray | None
) -> np.ndarray:
    matrix, targets, costs, _ = block
    slopes = loss.evaluate(matrix.scores(parameters), targets, costs)[1]
    squares = slopes * (slopes / costs)
    return gram_of_columns(matrix, np.arange(len(targets)), squares, np.float64, columns)


def _rival_grams(block: Block, loss: Softmax, parameters: np.ndarray) -> np.ndarray:
    matrix, targets, costs, _ = block
    return rival_grams(
        block, loss.probabilities(matrix.scores(parameters), targets) * costs[:, None]
    )


def gradient_spread(
    problem: Problem, parameters: np.ndarray, hessian: np.ndarray, columns: np.ndarray | None = None
) -> np.ndarray:
    """Σ cost × g gᵀ over the gradients g of single rows: the filling of a robust covariance.

    With two classes it may be zero outside `columns` and the intercept.
    """
    arguments = problem.loss, parameters
    if parameters.ndim == 1:
        spread = problem.rows.sum(_squared_slopes, *arguments, columns, part_size=hessian.size)
        return on_all_columns(problem, spread, columns)
    # For a row of class j, g gᵀ plus its Hessian is Σ p_k (e_k - e_j)(e_k - e_j)ᵀ ⊗ x xᵀ.
    # That takes a product for each class, where g gᵀ itself takes one for each pair.
    grams = problem.rows.sum(_rival_grams, *arguments, part_size=hessian.size)
    return laplacian(grams + grams.transpose(1, 0, 2, 3)).reshape(hessian.shape) - hessian


def on_all_columns(problem: Problem, matrix: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    """With zeros for the parameters of all the others."""
    if columns is None:
        return matrix
    places = np.arange(prod(problem.shape)).reshape(problem.shape)
    own, whole = places[np.append(columns, -1)].ravel(), np.zeros((places.size, places.size))
    whole[np.ix_(own, own)] = matrix
    return whole


def _largest_scores(block: Block, directions: np.ndarray) -> list[np.ndarray]:
    chunks = block.chunks(directions.shape[1])
    return [np.abs(chunk.matrix.scores(directions)).max(axis=0) for chunk in chunks]


def largest_moves(problem: Problem, directions: np.ndarray) -> np.ndarray:
    """The most that any score moves along each column of `directions`."""
    side_by_side = np.ascontiguousarray(directions.reshape(problem.shape[0], -1))
    largest = np.max(problem.rows.sum(_largest_scores, side_by_side), axis=0)
    return largest.reshape(-1, directions.shape[1]).max(axis=0)


class Identified(NamedTuple):
    """The parameters that are free, once those that add nothing are held at zero.

    Those are the first class's (of three or more), an absent intercept, and the weights of each
    column that is a combination of earlier ones. `collinear` maps such a column to the earlier
    ones. The intercept comes before all columns, and its number is -1.
    """

    free: np.ndarray  # places among the flattened parameters
    collinear: dict[int, list[int]]

    @property
    def square(self) -> tuple[np.ndarray, ...]:
        return np.ix_(self.free, self.free)


def identify(problem: Problem, hessian: np.ndarray, held: np.ndarray | None = None) -> Identified:
    """`hessian` is from any point at which no row's class is all but certain.

    `held` marks parameters that stay as they are. One class's takes the place of the first's.
    """
    width = problem.shape[0]
    outputs = len(hessian) // width
    gram = _of_columns(problem, hessian)
    order = np.arange(-1 if problem.fit_intercept else 0, width - 1)
    used = np.zeros((width, outputs), np.bool_)
    held = used.copy() if held is None else held.reshape(used.shape)
    order = order[~held[order].all(axis=1)]
    relations = _relations(gram[np.ix_(order, order)]) if len(order) else {}
    kept, is_anchored = np.delete(order, list(relations)), held.sum(axis=1) > 0
    used[kept] = ~held[kept]
    used[~is_anchored, : outputs > 1] = False
    collinear = {int(order[place]): order[others].tolist() for place, others in relations.items()}
    if any(is_anchored[[column, *others]].any() for column, others in collinear.items()):
        raise np.linalg.LinAlgError  # such a column can stand in for another in only some classes
    return Identified(np.flatnonzero(used), collinear)


def spans_constant(problem: Problem, hessian: np.ndarray, identified: Identified) -> bool:
    """Is some combination of the columns 1 on every row, as a full set of indicators is?"""
    gram = _of_columns(problem, hessian)
    columns = np.unique(identified.free // (len(hessian) // len(gram)))
    root = inverse_root(gram[np.ix_(columns, columns)])
    misses = np.zeros((len(gram), 1))
    misses[columns, 0], misses[-1] = root @ (root.T @ gram[columns, -1]), -1.0
    return bool(np.max(problem.rows.sum(_largest_scores, misses)) < _CONSTANT)


def _of_columns(problem: Problem, hessian: np.ndarray) -> np.ndarray:
    """Summed over the classes."""
    width = problem.shape[0]
    return np.einsum("ikjk->ij", hessian.reshape(width, -1, width, len(hessian) // width))


def _relations(gram: np.ndarray) -> dict[int, np.ndarray]:
    """A Cholesky factorisation that passes over each column that the earlier ones explain."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    gram = gram / lengths / lengths[:, None]
    factor, failure = lapack.dpotrf(gram, lower=1)
    if not failure and factor.diagonal().min() ** 2 > _SUSPECT:
        return {}
    factor, kept = np.zeros(gram.shape), np.zeros(len(gram), np.bool_)
    for place in range(len(gram)):
        rest = gram[place:, place] - factor[place:, :place] @ factor[place, :place]
        least = _COLLINEAR
        if _COLLINEAR < rest[0] <= _SUSPECT:  # a rare level is what far larger columns leave over
            share = solve_triangular(factor[np.ix_(kept, kept)].T, factor[place, kept])
            least = _ROUNDING * share @ share
        if rest[0] > least:
            factor[place:, place], kept[place] = rest / np.sqrt(rest[0]), True
    independent, dependent = np.flatnonzero(kept), np.flatnonzero(~kept)
    shares = solve_triangular(factor[kept][:, kept].T, factor[~kept][:, kept].T)
    return {
        place: independent[np.abs(share) > _PART_OF_RELATION]
        for place, share in zip(dependent.tolist(), shares.T, strict=True)
    }


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The triangle R with R Rᵀ = matrix⁻¹. Raises `LinAlgError` if the matrix is singular."""
    if not len(matrix):
        return matrix
    factor, failure = lapack.dpotrf(matrix)
    if failure or not np.isfinite(factor.diagonal()).all():
        raise np.linalg.LinAlgError
    return lapack.dtrtri(factor, overwrite_c=1)[0]
