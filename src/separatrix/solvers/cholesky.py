"""Solves with a positive semi-definite matrix, whatever the scales of its rows."""

import numpy as np
from scipy.linalg import lapack

from separatrix.compute.jit import compiled

LARGEST_SYSTEM = 4200  # unknowns: its factor takes 140 MB and about half a second

_SINGLE_PRECISION_FROM = 400  # below this, it saves no time


@compiled
def _equilibrate(
    matrix: np.ndarray, ridge: np.ndarray, damping: float, scales: np.ndarray, out: np.ndarray
) -> bool:
    for row in range(len(matrix)):
        diagonal = matrix[row, row] + ridge[row]
        if not diagonal < np.inf and ridge[row] < np.inf:
            return False
        scales[row] = 1.0 / np.sqrt(diagonal) if diagonal > 1e-305 else 0.0
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            out[row, column] = matrix[row, column] * scales[row] * scales[column]
        out[row, row] = 1.0 + damping
    return True


class Cholesky:
    """Of matrix + diag(ridge). An unknown with no curvature, or an infinite ridge, stays at zero.

    The diagonal is raised by a share `damping`, or by more if rounding has made that necessary.
    `lower` is the factor once rows and columns are multiplied by `scales`.
    Raises `FloatingPointError` for a matrix that has overflowed.
    """

    def __init__(self, matrix: np.ndarray, ridge: np.ndarray, damping: float = 1e-13) -> None:
        single = matrix.dtype == np.float32 and len(matrix) >= _SINGLE_PRECISION_FROM
        factorise = lapack.spotrf if single else lapack.dpotrf
        self._substitute = lapack.strtrs if single else lapack.dtrtrs
        self.scales = np.empty(len(matrix))
        scaled = np.empty(matrix.shape, np.float32 if single else np.float64)
        if matrix.dtype == np.float32:
            damping = max(damping, 3e-7)
        while damping < 1e3 and _equilibrate(matrix, ridge, damping, self.scales, scaled):
            self.lower, failure = factorise(scaled.T, lower=1, clean=0, overwrite_a=1)
            if not failure:
                return
            damping *= 10.0
        raise FloatingPointError

    def solve(self, vector: np.ndarray) -> np.ndarray:
        half = self._substitute(self.lower, vector * self.scales, 1, 0)[0]
        return self._substitute(self.lower, half, 1, 1)[0] * self.scales
