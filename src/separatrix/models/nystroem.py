"""Nyström features: coordinates in the span of a few landmark rows, in the RBF's feature space.

The product of two rows' features is their kernel value, as far as that span can express it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from separatrix.compute.threads import parallel_map, team
from separatrix.models.checks import refuse_nonfinite
from separatrix.models.kernel_values import KernelValues
from separatrix.problems.kernels import Kernel

_REDUNDANT = 1e-10  # a landmark's squared distance from the span of the others
_CELLS_AT_ONCE = 1 << 17


def orthonormal_basis(candidates: Any, gamma: float) -> tuple[Any, np.ndarray]:
    """The candidates that add to the span, and the matrix that makes them orthonormal."""
    gram = nystroem_features(candidates, candidates, gamma, None)
    factor, order, rank, _ = lapack.dpstrf(gram, tol=_REDUNDANT)
    return candidates[order[:rank] - 1], solve_triangular(factor[:rank, :rank], np.eye(rank))


def nystroem_features(
    block: Any, landmarks: Any, gamma: float, basis: np.ndarray | None, dtype: Any = np.float64
) -> np.ndarray:
    """K(block, landmarks) @ basis, for a dense or CSR block. Each row is mapped on its own."""
    kernel = KernelValues(Kernel("rbf", gamma), landmarks)
    width = landmarks.shape[0] if basis is None else basis.shape[1]
    features = np.empty((block.shape[0], width), dtype)
    step = max(256, _CELLS_AT_ONCE // landmarks.shape[0])

    def fill(first: int) -> None:
        values = kernel.values(kernel.prepared(block[first : first + step]))
        features[first : first + step] = values if basis is None else values @ basis

    parallel_map(fill, range(0, len(features), step))
    return features


def nystroem_scores(X: Any, model: Mapping[str, Any]) -> np.ndarray:
    """From the parameters and attributes of a `NystroemSVC`."""
    refuse_nonfinite(X, model.get("feature_names_in_"))
    with team(model["n_jobs"]):
        scores = nystroem_features(X, model["landmarks_"], model["gamma_"], model["landmark_coef_"])
    scores += model["intercept_"]
    return scores[:, 0] if len(model["classes_"]) == 2 else scores
