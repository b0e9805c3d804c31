"""Scoring for a process that has not loaded Numba, and may be done before that would pay."""

from typing import Any

import numpy as np

from separatrix.models.kernel import KernelModel
from separatrix.models.libsvm import Finish

_WORTH_LOADING = 2e7  # kernel values


def map_pair_scores(model: KernelModel, X: Any, finish: Finish, n_jobs: int | None) -> np.ndarray:
    has_formula = model.kernel.name not in ("linear", "precomputed")
    if not has_formula or X.shape[0] * len(model.support) < _WORTH_LOADING:
        return model.map_pair_scores(X, finish, n_jobs)
    from separatrix.estimators.kernel import scoring

    return scoring.map_pair_scores(model, X, finish, n_jobs)
