"""The scores of a linear model."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from separatrix.models.checks import refuse_nonfinite

_CELLS_AT_ONCE = 1 << 16


def linear_scores(
    X: Any, coef: np.ndarray, intercept: np.ndarray, column_names: Sequence[str] | None = None
) -> np.ndarray:
    """w·x + b in float64, for dense or sparse rows. One row of `coef` gives a flat result.

    Refuses NaN and infinity, which are cheaper to notice in the scores than in `X`.
    """
    weights = coef[0] if len(coef) == 1 else coef.T
    with np.errstate(invalid="ignore", over="ignore"):
        if isinstance(X, np.ndarray) and X.dtype != np.float64 and X.size > _CELLS_AT_ONCE:
            # Widen a few rows at a time, in cache, rather than the whole input.
            step = max(1, _CELLS_AT_ONCE // X.shape[1])
            parts = [X[i : i + step].astype(np.float64) @ weights for i in range(0, len(X), step)]
            scores = np.concatenate(parts)
        else:
            scores = X @ weights
        if not isfinite(np.vdot(scores, scores)):
            refuse_nonfinite(X, column_names)
    scores += intercept
    return scores
