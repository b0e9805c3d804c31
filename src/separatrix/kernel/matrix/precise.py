"""Kβ in twice float64's precision, on any machine, for coefficients that cancel in many digits.

A number is a pair of floats, whose sum it is (Dekker, Numerische Mathematik 18, 1971). Products of
rows are compensated (Ogita, Rump and Oishi, SIAM J. Sci. Comput. 26, 2005). u is 2⁻⁵³.
"""

from collections.abc import Callable
from fractions import Fraction
from math import factorial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.precise import two_product, two_sum
from separatrix.compute.threads import parallel_map, stop_if_abandoned
from separatrix.problems.kernels import MINIMUM, PRODUCT, Kernel, split_by_sign

_STRIP = 128  # rows at a time
_STEPS_A_CALL = 500_000  # for each of them, so that Ctrl-C is seen
_STEPS_A_LINK = 100

# e^t is the Taylor series at t / 2¹⁰, squared ten times. That is off by under 2⁻⁸⁴.
_SQUARINGS, _LEAST_EXPONENT = 10, -60.0
_TERMS = [Fraction(1, factorial(power)) for power in range(12, -1, -1)]
_SERIES = tuple((float(term), float(term - Fraction(float(term)))) for term in _TERMS)

# That, and 16 u² for each term of a sum, of which there are fewer than 2²⁵.
_LEAST_ROUNDING = 2.0**-76


class Precise(NamedTuple):
    """A term of a sum is off by at most `rounding` × its sizes. The result is then rounded once."""

    add_terms: Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]
    steps: float  # for one entry
    rounding: float

    def product(
        self,
        rows: np.ndarray,
        centres: np.ndarray,
        weights: np.ndarray,
        stop: Callable[[], Any] = stop_if_abandoned,
    ) -> np.ndarray:
        """weights @ K[centres, rows], unless `stop` ever says so."""
        at_once = 1 + int(_STEPS_A_CALL / self.steps)

        def strip(begin: int) -> np.ndarray:
            some = rows[begin : begin + _STRIP]
            sums = np.zeros((2, len(some)))
            for first in range(0, len(centres), at_once):
                if not stop():
                    self.add_terms(some, centres[first:][:at_once], weights[first:][:at_once], sums)
            return sums[0]

        return np.concatenate(parallel_map(strip, range(0, len(rows), _STRIP)))


def of_values(gram: np.ndarray) -> Precise:
    def add_terms(rows: Any, centres: Any, weights: Any, sums: Any) -> None:
        _add_stored_terms(gram, rows, centres, weights, sums)

    return Precise(add_terms, 10.0, _LEAST_ROUNDING)


def of_formula(X: Any, kernel: Kernel, scale: float, factor: float) -> Precise:
    """Any but the sigmoid. γ ⟨x, z⟩ is `factor` times that of the rows × `scale`, a power of 2."""
    is_radial, term = kernel.is_radial, kernel.term
    if kernel.name in ("rbf", "laplacian") and not sp.issparse(X):
        # Subtracting a number within a factor of two is exact (Sterbenz's lemma).
        least, most = np.sort([X[0] / 2, 2 * X[0]], axis=0)
        X = X - X[0] * ((least <= X.min(axis=0)) & (X.max(axis=0) <= most))
    X = sp.csr_array(X, dtype=np.float64) * scale
    X = split_by_sign(X) if kernel.name == "laplacian" else X
    used, columns = np.unique(X.indices, return_inverse=True)
    data = X.data, columns.astype(np.intp), X.indptr.astype(np.intp)
    offsets, length = np.zeros((X.shape[0], 2)), int(np.diff(X.indptr).max())
    if is_radial:
        _add_squares(term, data, -factor, offsets)
    else:
        offsets[:, 0] = kernel.coef0 / 2
    link = (2 * factor, -1) if is_radial else (factor, kernel.degree)

    def add_terms(rows: Any, centres: Any, weights: Any, sums: Any) -> None:
        _add_terms(term, data, len(used), offsets, *link, rows, centres, weights, sums)

    # A sum of m terms is off by (m u)² times their sizes, a harmonic mean by 40 u², and each later
    # step by 16 u². Those sizes add up to 4 γ ⟨x, x⟩ at most in an exponent. A power multiplies the
    # error by its degree.
    growth = 4 * float(np.abs(offsets).max()) if is_radial else kernel.degree
    rounding = growth * (length + 12) ** 2 * 2.0**-106 + _LEAST_ROUNDING
    return Precise(add_terms, X.nnz / X.shape[0] + _STEPS_A_LINK, rounding)


@inlined
def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a × b + c for pairs, to within 16 u² (|ab| + |c|)."""
    product, of_product = two_product(a[0], b[0])
    total, of_sum = two_sum(c[0], product)
    return two_sum(total, of_sum + (c[1] + (of_product + (a[0] * b[1] + a[1] * b[0]))))


@inlined
def _add_product(high: float, low: float, a: float, b: float) -> Any:
    product, of_product = two_product(a, b)
    high, of_sum = two_sum(high, product)
    return high, low + (of_sum + of_product)


@inlined
def _add_term(term: int, high: float, low: float, x: float, z: float) -> Any:
    if term == PRODUCT:
        return _add_product(high, low, x, z)
    if term == MINIMUM:
        return _add_product(high, low, min(x, z), 1.0)
    both = two_sum(x, z)
    divisor = max(both[0], 1e-300)
    quotient = 2 * z / divisor
    remainder = _multiply_add((-quotient, 0.0), both, (2 * z, 0.0))[0]
    return _add_product(high, low + x * (remainder / divisor), x, quotient)


@compiled
def _add_squares(term: int, data: Any, factor: float, offsets: np.ndarray) -> None:
    values, _, starts = data
    for row in range(len(offsets)):
        high = low = 0.0
        for value in values[starts[row] : starts[row + 1]]:
            high, low = _add_term(term, high, low, value, value)
        offsets[row, 0], offsets[row, 1] = _multiply_add(
            two_sum(high, low), (factor, 0.0), (0.0, 0.0)
        )


@compiled
def _add_stored_terms(gram: Any, rows: Any, centres: Any, weights: Any, sums: Any) -> None:
    for j, centre in enumerate(centres):
        for k, row in enumerate(rows):
            value, total = (gram[centre, row], 0.0), (sums[0, k], sums[1, k])
            sums[0, k], sums[1, k] = _multiply_add(value, (weights[j], 0.0), total)


@compiled
def _add_terms(
    term: int,
    data: Any,
    n_columns: int,
    offsets: Any,
    factor: float,
    degree: int,
    rows: Any,
    centres: Any,
    weights: Any,
    sums: Any,
) -> None:
    """K = link(t), with t = factor × ⟨x, z⟩ + both rows' offsets. A negative degree is e^t."""
    values, columns, starts = data
    n, places, n_used = len(rows), np.full(n_columns, -1), 0
    for row in rows:
        for column in columns[starts[row] : starts[row + 1]]:
            if places[column] < 0:
                places[column], n_used = n_used, n_used + 1
    panel, own = np.zeros((n_used, n)), np.empty((2, n))  # the rows, column by column
    for k, row in enumerate(rows):
        own[0, k], own[1, k] = offsets[row, 0], offsets[row, 1]
        for entry in range(starts[row], starts[row + 1]):
            panel[places[columns[entry]], k] = values[entry]
    t, t_low, value, value_low = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for j, centre in enumerate(centres):
        t[:], t_low[:], value[:], value_low[:] = 0.0, 0.0, 1.0 * (degree >= 0), 0.0
        for entry in range(starts[centre], starts[centre + 1]):
            place, z = places[columns[entry]], values[entry]
            for k in range(n if place >= 0 else 0):
                t[k], t_low[k] = _add_term(term, t[k], t_low[k], panel[place, k], z)
        offset, weight = (offsets[centre, 0], offsets[centre, 1]), (weights[j], 0.0)
        for k in range(n):
            both = _multiply_add((own[0, k], own[1, k]), (1.0, 0.0), offset)
            t[k], t_low[k] = _multiply_add(two_sum(t[k], t_low[k]), (factor, 0.0), both)
        for k in range(n if degree < 0 else 0):
            t[k] = max(t[k], _LEAST_EXPONENT) * 2.0**-_SQUARINGS
            t_low[k] *= 2.0**-_SQUARINGS if t[k] > _LEAST_EXPONENT * 2.0**-_SQUARINGS else 0.0
        for step in range(len(_SERIES) if degree < 0 else degree):
            addend = _SERIES[step] if degree < 0 else (0.0, 0.0)
            for k in range(n):
                so_far = value[k], value_low[k]
                value[k], value_low[k] = _multiply_add(so_far, (t[k], t_low[k]), addend)
        for _ in range(_SQUARINGS if degree < 0 else 0):
            for k in range(n):
                so_far = value[k], value_low[k]
                value[k], value_low[k] = _multiply_add(so_far, so_far, (0.0, 0.0))
        for k in range(n):
            total = sums[0, k], sums[1, k]
            sums[0, k], sums[1, k] = _multiply_add((value[k], value_low[k]), weight, total)
