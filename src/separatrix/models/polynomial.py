"""Sums of a polynomial kernel to about 22 digits, for coefficients that cancel in many of them.

A number is a pair of floats, whose sum it is. The leading bits of two factors multiply without
rounding, even in a matrix product, and the rest is too small for its rounding to matter (Ozaki,
Ogita, Oishi and Rump, Numerical Algorithms 59, 2012).
"""

from typing import Any

import numpy as np
import scipy  # which imports `scipy.sparse`, a slow one, only once it is used

from separatrix.problems.kernels import Kernel

Pair = tuple[np.ndarray, np.ndarray]


def precise_sums(kernel: Kernel, X: Any, centres: Any, weights: np.ndarray) -> Pair:
    """K(X, centres) @ weights.T."""
    if not isinstance(X, np.ndarray) or not isinstance(centres, np.ndarray):
        used = np.unique(X.nonzero()[1])
        X, centres = (scipy.sparse.csr_array(rows)[:, used].toarray() for rows in (X, centres))
    # Rounding γx moves the row by its last bit, and does so alike for every centre.
    X = np.c_[kernel.gamma * X.astype(np.float64), np.full(len(X), kernel.coef0)]
    base = _product(X, np.c_[centres, np.ones(len(centres))])
    values = np.ones_like(base[0]), np.zeros_like(base[0])
    for _ in range(kernel.degree):
        values = _times(values, base)
    high, low = _product(values[0], weights)
    return high, low + values[1] @ weights.T


def _leading_bits(values: np.ndarray, largest: np.ndarray, bits: int) -> np.ndarray:
    shift = bits - np.frexp(largest)[1]
    return np.ldexp(np.rint(np.ldexp(values, shift)), -shift)


def _product(left: np.ndarray, right: np.ndarray) -> Pair:
    """left @ right.T."""
    bits = (53 - left.shape[1].bit_length()) // 2
    a, b = (
        _leading_bits(m, np.abs(m).max(1, keepdims=True, initial=0), bits) for m in (left, right)
    )
    return a @ b.T, a @ (right - b).T + (left - a) @ right.T


def _times(left: Pair, right: Pair) -> Pair:
    a, b = (_leading_bits(high, high, 26) for high, _ in (left, right))
    return a * b, a * (right[0] - b + right[1]) + (left[0] - a + left[1]) * (right[0] + right[1])
