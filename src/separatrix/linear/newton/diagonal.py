"""The cheapest stand-in for the inverse Hessian: its diagonal, in columns centred by curvature."""

from typing import NamedTuple

import numpy as np

from separatrix.compute.elementary import like
from separatrix.compute.jit import compiled


class Diagonal(NamedTuple):
    """Both arrays are flat, like parameters. Before `invert` they hold `column_moments`."""

    means: np.ndarray
    inverse: np.ndarray
    n_scores: int


@compiled(reorder=True)
def invert(guide: Diagonal, ridge: np.ndarray, n_rows: int, class_costs: np.ndarray) -> None:
    """An absent intercept has an infinite ridge."""
    first, second, n_scores = guide
    n_weights, l2, has_intercept = len(first) - n_scores, ridge[0], ridge[-1] < np.inf
    lightest, all_costs, all_curvature, curved_columns = np.inf, 0.0, 0.0, 1.0
    for cost in class_costs:
        lightest, all_costs = min(lightest, cost), all_costs + cost
    for k in range(n_scores):
        total = second[n_weights + k] = max(first[n_weights + k], 1e-12 * lightest)
        all_curvature, first[n_weights + k] = all_curvature + total, 0.0
        for place in range(k, n_weights, n_scores):
            mean = first[place] / total if has_intercept else 0.0
            second[place] = max(second[place] - mean * first[place], 1e-12 * second[place])
            first[place] = mean
            curved_columns += second[place] / (second[place] + l2 + 1e-300) / n_scores
    # With few rows for each column, most directions feel only the penalty, and so all have the
    # same curvature. The whole diagonal would spread them apart.
    curved_rows = n_rows * min(4.0 * all_curvature / all_costs, 1.0)
    share = min(max(0.1 * curved_rows / curved_columns, 0.01), 1.0)
    for place in range(len(second)):
        curvature = second[place] * (share if place < n_weights else 1.0) + ridge[place]
        second[place] = 1.0 / curvature if curvature > 1e-305 else 0.0


@compiled(reorder=True)
def apply_in_place(guide: Diagonal, vector: np.ndarray) -> None:
    means, inverse, n_scores = guide
    n_weights = len(vector) - n_scores
    for k in range(n_scores):
        last, shift = vector[n_weights + k], like(vector[0], 0)
        for column in range(n_weights // n_scores):
            place = np.uint64(column if n_scores == 1 else column * n_scores + k)  # for SIMD
            vector[place] = inverse[place] * (vector[place] - means[place] * last)
            shift += means[place] * vector[place]
        vector[n_weights + k] = inverse[n_weights + k] * last - shift
