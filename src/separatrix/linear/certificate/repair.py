"""A proof that slopes which nearly meet some equalities have neighbours which meet them exactly.

Let each row's terms of Xᵀ r be a row of a matrix Z, whose least singular value is σ. Some t with
‖t‖ ≤ share = ‖residual‖ / σ has Zᵀ t = -residual. Multiplying each multiplier by 1 - share + t then
cancels the residual. That only ever shrinks it, so it stays feasible, and by concavity the dual
value loses at most twice the share. With many classes, each rival class of a row is a row of Z. A
penalty adds a row for each column, with which that column's pull may end a little off its target.

σ is bounded from below by a Cholesky factorisation that succeeds on a lowered diagonal (Rump,
Verification of positive definiteness, 2006). Where ZᵀZ is too ill-conditioned for that, the columns
are first made orthogonal (Fukaya and others, Shifted Cholesky QR, 2020).
"""

from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from separatrix.compute.precise import gamma
from separatrix.compute.threads import stop_if_abandoned
from separatrix.data.blocks import Block
from separatrix.linear.certificate.proposals import DualPoint
from separatrix.linear.certificate.relations import relations_among
from separatrix.linear.hessian import gram_of_columns, laplacian, rival_grams
from separatrix.linear.problem import Problem

MOST_UNKNOWNS = 4200
_MOST_TURNS, _MOST_TURNING_WORK = 2, 1e12
_CELLS_AT_ONCE = 1 << 19
_WELL_CONDITIONED = 1e-2  # a least eigenvalue on which no other basis would improve much
_HOPELESS = 1e3  # times the share that is wanted
NOISE = 2.0**-40  # of a pull beside its terms: the least that a solver can be counted on to leave


class Residual(NamedTuple):
    """Each has a row for each column of the data and for the intercept."""

    values: np.ndarray  # of the pulls, less their aims
    errors: np.ndarray
    sizes: np.ndarray  # the lengths of the columns of Z
    leeways: np.ndarray  # the penalty's entries in Z
    aims: np.ndarray


def slope_unit(problem: Problem, objective: float) -> float:
    """A power of two of about a slope's size, in which squares stay in range."""
    return 2.0 ** np.frexp(objective / problem.rows.n_rows)[1]


def repair_share(
    problem: Problem,
    dual_point: DualPoint,
    residual: Residual,
    columns: np.ndarray,
    unit: float,
    wanted: float,
) -> float:
    """The share for these columns and the intercept, or else 1, which voids the bound."""
    values, _, sizes, leeways, aims = (each[np.append(columns, -1)] for each in residual)
    at_least = np.abs(values) / (sizes + leeways[:, None] + 1e-300)
    if at_least[: len(columns) + problem.fit_intercept].max(initial=0.0) > _HOPELESS * wanted:
        return 1.0
    free = columns[(leeways[:-1] == 0) & ~aims[:-1].any(axis=1)]
    share = _share_in_best_basis(
        problem, dual_point, residual, columns, unit, wanted, not len(free)
    )
    if share > wanted and len(free):
        # An equality that follows exactly from the others holds once they do.
        columns = np.setdiff1d(columns, relations_among(problem, free).implied)
        share = _share_in_best_basis(problem, dual_point, residual, columns, unit, wanted, True)
    return min(share, 1.0)


def _share_in_best_basis(
    problem: Problem,
    dual_point: DualPoint,
    residual: Residual,
    columns: np.ndarray,
    unit: float,
    wanted: float,
    may_turn: bool,
) -> float:
    rows, own = problem.rows, np.append(columns, -1)[: len(columns) + problem.fit_intercept]
    if not len(own):
        return 0.0
    # The last class's equalities follow from the others'.
    values, errors = (each[own, : rows.n_classes - 1] / unit for each in residual[:2])
    leeways = residual.leeways[own] / unit
    lengths = np.hypot(residual.sizes[own, : rows.n_classes - 1] / unit, leeways[:, None])
    values, errors, lengths = values.ravel(), errors.ravel(), lengths.ravel()
    leeways, size = leeways.repeat(rows.n_classes - 1), len(values)
    of_gram, of_turning = gamma(rows.n_rows * rows.n_classes + 2 * size + 8) * size, gamma(size + 4)
    stated = dual_point, rows.n_classes, columns, len(own), unit
    gram, basis = rows.sum(_gram, *stated, part_size=size**2) + np.diag(leeways**2), None
    best, box, strays = inf, np.abs(values) + errors, gamma(3) * lengths
    for turns_left in range(_MOST_TURNS * may_turn, -1, -1):
        scales = 1.0 / np.sqrt(gram.diagonal())
        gram *= scales
        gram *= scales[:, None]
        least = _least_eigenvalue(gram, of_gram)
        if (singular_value := sqrt(least) - float(np.linalg.norm(scales * strays))) > 0:
            best = min(best, 1.01 * float(np.linalg.norm(scales * box)) / singular_value)
        if best <= wanted or least > _WELL_CONDITIONED or not turns_left:
            break
        factor, failure = lapack.dpotrf(gram + of_gram * np.eye(size))
        if failure or not np.isfinite(factor).all() or rows.n_rows * size**2 > _MOST_TURNING_WORK:
            break
        scaled = np.diag(scales) if basis is None else basis * scales
        basis = np.ascontiguousarray(solve_triangular(factor, scaled.T, trans="T").T)
        gram = rows.sum(_turned_gram, *stated, basis) + (basis.T * leeways**2) @ basis
        box = np.abs(values @ basis) + (errors + of_turning * np.abs(values)) @ np.abs(basis)
        strays = rows.n_classes * of_turning * lengths @ np.abs(basis)
    return best


def _gram(
    block: Block, dual_point: DualPoint, n_classes: int, columns: Any, width: int, unit: float
) -> np.ndarray:
    """ZᵀZ for the rows of the data, without the last class."""
    squares = (dual_point.slopes_in_chunks(block) / unit) ** 2
    if n_classes == 2:
        rows = squares.nonzero()[0]
        gram = gram_of_columns(block.matrix, rows, squares[rows], np.float64, columns)
        return gram[:width, :width].copy()
    pairs = rival_grams(block._replace(matrix=block.matrix.take_columns(columns)), squares)
    blocks = laplacian(pairs + pairs.transpose(1, 0, 2, 3))[:width, :-1, :width, :-1]
    return blocks.reshape(width * (n_classes - 1), -1)


def _turned_gram(
    block: Block,
    dual_point: DualPoint,
    n_classes: int,
    columns: np.ndarray,
    width: int,
    unit: float,
    basis: np.ndarray,
) -> np.ndarray:
    """The same for Z times `basis`."""
    slopes, gram = dual_point.slopes_in_chunks(block) / unit, np.zeros(basis.shape)
    by_class = np.pad(basis.reshape(width, n_classes - 1, -1), ((0, 0), (0, 1), (0, 0)))
    for piece in block.split(1 + len(slopes) * len(basis) * n_classes // _CELLS_AT_ONCE):
        stop_if_abandoned()
        values = piece.matrix.take_columns(columns).to_array()[:, :width]
        scores = np.tensordot(values, by_class, 1)
        own_slopes = slopes[piece.first_id - block.first_id :][: len(values)]
        if n_classes == 2:
            turned = own_slopes[:, None] * scores[:, 0]
        else:
            scores -= scores[np.arange(len(values)), piece.targets, None]
            turned = (own_slopes[:, :, None] * scores).reshape(-1, len(basis))
        gram += turned.T @ turned
    return gram


def _least_eigenvalue(gram: np.ndarray, error: float) -> float:
    """A lower bound, or zero, for any matrix within `error` of this one, whose diagonal is 1.

    `error` also covers the factorisation's own.
    """
    factor, failure = lapack.dpotrf(gram)
    if failure or not np.isfinite(factor.diagonal()).all():
        return 0.0
    estimate = lapack.dpocon(factor, 1.0)[0]
    for guess in 0.5 * estimate, 0.01 * estimate:
        np.copyto(factor, gram)
        factor[np.diag_indices(len(gram))] -= guess + error
        if not lapack.dpotrf(factor, overwrite_a=1)[1]:
            return guess
    return 0.0
