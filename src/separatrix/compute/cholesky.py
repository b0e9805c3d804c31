"""Solves with a positive semi-definite matrix, whatever the scales of its rows."""

from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, portable
from separatrix.compute.lapack import factorise_in_place

LARGEST_SYSTEM = 4200  # unknowns: its factor takes 140 MB and about half a second
_SINGLE_DAMPING = 3e-7  # covers the rounding of a matrix that was summed in float32

_SINGLE_PRECISION_FROM = 400  # below this, it saves no time


class Cholesky(NamedTuple):
    """UᵀU is the matrix once its rows and columns are multiplied by `scales`."""

    upper: np.ndarray
    scales: np.ndarray

    @staticmethod
    def of(matrix: np.ndarray, ridge: np.ndarray, damping: float = 1e-13) -> "Cholesky":
        """See `factorise`. Damps more if need be. Raises `FloatingPointError` on an overflow."""
        dtype = matrix.dtype if len(matrix) >= _SINGLE_PRECISION_FROM else np.float64
        if matrix.dtype == np.float32:
            damping = max(damping, _SINGLE_DAMPING)
        factor = Cholesky(np.empty(matrix.shape, dtype), np.empty(len(matrix)))
        matrix, attempts = matrix.astype(dtype, copy=False), attempts_at_once(len(matrix))
        while not factorise(matrix, ridge, damping, attempts, factor):
            damping *= 10.0**attempts
            if damping >= 1e3:
                raise FloatingPointError
        return factor

    def solve(self, vector: np.ndarray) -> np.ndarray:
        solution = vector.copy()
        solve_in_place(self, solution)
        return solution


@portable
def attempts_at_once(size: int) -> int:
    """A compiled call ignores Ctrl-C."""
    return 18 if size < 1000 else 1


@compiled(allocates=False)
def factorise(
    matrix: np.ndarray, ridge: np.ndarray, damping: float, attempts: int, out: Cholesky
) -> bool:
    """Of matrix + diag(ridge). An unknown with no curvature, or an infinite ridge, stays at zero.

    The diagonal is raised by a share `damping`, and tenfold at each further attempt.
    """
    upper, scales = out
    for row in range(len(matrix)):
        diagonal = matrix[row, row] + ridge[row]
        if not diagonal < np.inf and ridge[row] < np.inf:
            return False
        scales[row] = 1.0 / np.sqrt(diagonal) if diagonal > 1e-305 else 0.0
    for _ in range(attempts):
        for row in range(len(matrix)):
            for column in range(np.uint64(row), np.uint64(len(matrix))):
                upper[row, column] = matrix[row, column] * scales[row] * scales[column]
            upper[row, row] = 1.0 + damping
        if factorise_in_place(upper):
            return True
        damping *= 10.0
    return False


@compiled(reorder=True, allocates=False, from_python=False)
def substitute(upper: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Solve Uᵀ U x = vector in place, on the leading `size` rows."""
    for row in range(size):
        vector[row] = known = vector[row] / upper[row, row]
        for column in range(np.uint64(row + 1), np.uint64(size)):
            vector[column] -= known * upper[row, column]
    for row in range(size - 1, -1, -1):
        rest = 0.0
        for column in range(np.uint64(row + 1), np.uint64(size)):
            rest += upper[row, column] * vector[column]
        vector[row] = (vector[row] - rest) / upper[row, row]


@compiled(allocates=False)
def solve_in_place(factor: Cholesky, vector: np.ndarray) -> None:
    for row in range(len(vector)):
        vector[row] *= factor.scales[row]
    substitute(factor.upper, len(vector), vector)
    for row in range(len(vector)):
        vector[row] *= factor.scales[row]
