"""A kernel model's scores through compiled code, for many rows, for one, or for more digits."""

from collections.abc import Callable
from itertools import pairwise
from math import isfinite
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.compute.elementary import exp_of_negative
from separatrix.compute.jit import compiled
from separatrix.compute.row_access import SparseStorage, row_dot
from separatrix.compute.threads import team
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.models.checks import refuse_negative, refuse_nonfinite
from separatrix.models.kernel import KernelModel
from separatrix.problems.kernels import PRODUCT, drowns_in_rounding

_BATCH_CELLS = 1 << 23
_FEWEST_COMPILED_ROWS, _FEWEST_COMPILED_VECTORS = 256, 500
_MOST_COLUMNWISE_ROWS = 3  # for NumPy, on a kernel that is no matrix product


@compiled(keep_gil=True)
def _add_pair_scores(exponents: np.ndarray, pair_rows: Any, scores: np.ndarray) -> None:
    """For one row, on which NumPy's exponential and SciPy's product would take most of the time."""
    for vector in range(len(exponents)):
        exponents[vector] = exp_of_negative(exponents[vector])
    weights = SparseStorage(pair_rows[0], pair_rows[1], pair_rows[2])
    for pair in range(scores.shape[1]):
        scores[0, pair] += row_dot(weights, pair, exponents)


def map_pair_scores(
    model: KernelModel, X: Any, finish: Callable[[np.ndarray], np.ndarray], n_jobs: int | None
) -> np.ndarray:
    """As the model's own method, but a large batch goes through the solvers' compiled tiles."""
    n_rows, n_vectors = X.shape[0], len(model.support)
    needs_digits = model.needs_more_digits
    is_one_dense_row = n_rows == 1 and isinstance(X, np.ndarray) and not needs_digits
    if is_one_dense_row and n_vectors >= _FEWEST_COMPILED_VECTORS and model.kernel.name == "rbf":
        if not isfinite(np.vdot(X, X)):
            refuse_nonfinite(X)
        kernel, scores = model.kernel_values, model.intercept[None].copy()
        _add_pair_scores(kernel.before_link(kernel.prepared(X))[0], model.pair_rows, scores)
        return finish(scores)
    is_large = n_rows >= _FEWEST_COMPILED_ROWS and n_rows * n_vectors > 1e6 and n_vectors > 128
    is_large |= model.kernel.term != PRODUCT and n_rows > _MOST_COLUMNWISE_ROWS and n_vectors > 0
    if not (is_large or needs_digits) or model.kernel.name in ("linear", "precomputed"):
        return model.map_pair_scores(X, finish, n_jobs)
    refuse_nonfinite(X)
    refuse_negative(model.kernel.name, X)
    row_cells = 2 * len(model.intercept) + X.size // n_rows  # a sparse size counts the entries
    step = max(_FEWEST_COMPILED_ROWS, _BATCH_CELLS // row_cells)
    with team(n_jobs):
        blocks = (X[first : first + step] for first in range(0, n_rows, step))
        return np.concatenate([finish(_compiled_pair_scores(model, block)) for block in blocks])


def _compiled_pair_scores(model: KernelModel, X: Any) -> np.ndarray:
    vectors = model.support_vectors
    if sp.issparse(X) or sp.issparse(vectors):
        both = sp.vstack([sp.csr_array(vectors), sp.csr_array(X)], format="csr")
        both.sum_duplicates()
    else:
        both = np.concatenate([vectors, X])
    matrix = ComputedKernel(both, model.kernel)
    centres, rows = np.split(np.arange(both.shape[0]), [len(model.support)])
    return tiled_pair_scores([model], matrix, rows, centres)[0]


def tiled_pair_scores(
    models: list[KernelModel], matrix: KernelMatrix, rows: np.ndarray, centres: np.ndarray
) -> list[np.ndarray]:
    """Each model's pair scores of `rows`. They all have the same support vectors, `centres`."""
    spans, tiles, sizes = models[0].spans, matrix.exact, matrix.sizes[centres]
    if drowns_in_rounding(models[-1].dual_coef, sizes) and (precise := matrix.precise):
        return [_precise_pair_scores(model, precise, rows, centres) for model in models]
    if len(spans) == 2:
        scores = tiles.product(rows, centres, np.concatenate([m.dual_coef for m in models]))
        return [row[:, None] + model.intercept for row, model in zip(scores, models, strict=True)]
    sums = np.empty((len(models), len(rows), len(spans), len(spans) - 1))
    for owner, span in enumerate(spans):
        weights = np.ascontiguousarray(np.concatenate([m.dual_coef[:, span] for m in models]))
        part = tiles.product(rows, centres[span], weights)
        sums[:, :, owner] = part.reshape(len(models), -1, len(rows)).transpose(0, 2, 1)
    return [model.from_class_sums(each) for each, model in zip(sums, models, strict=True)]


def _precise_pair_scores(model: KernelModel, precise: Any, rows: Any, centres: Any) -> np.ndarray:
    weights, vectors, starts = model.pair_rows
    pairs = (slice(*ends) for ends in pairwise(starts.tolist()))
    scores = [precise.product(rows, centres[vectors[pair]], weights[pair]) for pair in pairs]
    return np.transpose(scores) + model.intercept
