"""The tiles of the kernel matrix, and the error bounds that the certificate relies on."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_reference import exact_gram, gram
from numpy.testing import assert_allclose

from separatrix.compute.lanes import HAS_PAIR_PRODUCTS
from separatrix.control import Control
from separatrix.kernel.matrix import U
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.kernel.matrix.family import KernelFamily
from separatrix.kernel.matrix.given import StoredKernel
from separatrix.problems.kernels import FOR_COUNTS, RADIAL, TERMS, Kernel


@pytest.mark.parametrize("name", TERMS)
@pytest.mark.parametrize(("columns", "density"), [(1, 1), (7, 1), (9, 1), (261, 1), (600, 0.05)])
def test_blocks_and_products_match_the_formula(name, columns, density):
    rng = np.random.default_rng(columns)
    X = sp.random(203, columns, density, format="csr", rng=rng)
    kernel = Kernel(name, 2 / (columns * density), 3, 0.5)
    matrix, K = ComputedKernel(X, kernel), gram(X, X, *kernel)
    rows, centres, weights = (
        rng.permutation(203)[:131],
        np.arange(50, 103),
        rng.normal(size=(2, 53)),
    )
    for tiles, error in [(matrix.exact, 1e-13), (matrix.rough, 1e-5)]:
        error *= np.abs(K).max()
        assert_allclose(tiles.block(rows)[:, :131], K[np.ix_(rows, rows)], atol=error, rtol=0)
        assert_allclose(
            tiles.product(rows, centres, weights), weights @ K[centres][:, rows], atol=9 * error
        )
    assert_allclose(matrix.exact.symmetric_product(rows, K[0, rows]), K[0, rows] @ K[rows][:, rows])


@pytest.mark.parametrize("name", RADIAL)
@pytest.mark.parametrize("columns", [2, 30, 400])
@pytest.mark.parametrize("norm", [1e-3, 1, 300])
def test_float32_stays_within_its_proven_bound(name, columns, norm):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, columns)).repeat(10, 0) + 0.02 * rng.normal(size=(200, columns))
    X = X if name == "rbf" else np.maximum(X, 0)
    matrix = ComputedKernel(X, Kernel(name, norm / columns))
    K, single = gram(X, X, name, norm / columns), matrix.rough.block(np.arange(200))[:, :200]
    assert single.dtype == np.float32
    assert (
        np.abs(single - K) <= np.outer(matrix.screening, matrix.screening) * (K + 2.0**-30)
    ).all()


def awkward_rows(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 150 if kind in ("wide", "family") else 4))
    X = X + 1e5 * (X[:, :1] > 0) if "far" in kind else X
    if "sparse" in kind:
        return sp.hstack([X + 1, sp.random(12, 9000, 0.001, rng=rng)], format="csr")
    return {"offset": X + 1e7, "spread": 30 * X}.get(kind, X)


@pytest.mark.parametrize("name", [*RADIAL, "poly", "intersection"])
@pytest.mark.parametrize(
    "kind", ["plain", "offset", "spread", "far", "wide", "sparse", "far sparse", "family"]
)
def test_float64_and_twice_its_precision_stay_within_their_proven_bounds(name, kind):
    X = abs(awkward_rows(kind)) if name in FOR_COUNTS else awkward_rows(kind)
    kernel, rows = Kernel(name, 0.007 if X.shape[1] == 150 else 0.3, 3, 0.7), np.arange(12)
    matrix = ComputedKernel(X, kernel)
    if kind == "family" and name != "intersection":
        family = KernelFamily(X, kernel._replace(gamma=0.1), 1e9, Control(1))
        assert family.products is not None
        matrix = family.at(kernel.gamma)
    K, sizes = exact_gram(X, kernel), np.outer(matrix.sizes, matrix.sizes)
    with localcontext(prec=80):
        computed = np.vectorize(Decimal)(matrix.exact.block(rows)[:, :12])
        assert (np.abs(K).astype(float) <= sizes * (1 + 1e-12)).all()
        assert (np.abs(computed - K).astype(float) <= matrix.rounding * sizes).all()
        for row in rows:
            # These cancel in 15 digits, which rounding the result would otherwise hide.
            weights = np.cos(rows)
            weights[row] -= float(K[row] @ np.vectorize(Decimal)(weights) / K[row, row])
            exact = K[row] @ np.vectorize(Decimal)(weights)
            (found,) = matrix.precise.product(rows[[row]], rows, weights)
            allowed = matrix.precise.rounding * np.abs(weights) @ sizes[row] + U * abs(found)
            assert abs(Decimal(found) - exact) <= allowed < 1e-17 * np.abs(weights) @ sizes[row]


def test_a_given_matrix_is_charged_for_what_it_lacks_of_being_definite():
    X = np.random.default_rng(0).normal(size=(200, 3))
    rounded, dented = (X @ X.T * (1 - dent * np.eye(200)) for dent in (0, 1e-13))
    assert 0 < StoredKernel(rounded).lift < 1e-13 < StoredKernel(dented).lift
    assert not StoredKernel(X @ X.T * (1 - 1e-11 * np.eye(200))).positive_semidefinite


@pytest.mark.parametrize(("step", "levels", "offset"), [(1 / 255, 256, 0), (3, 3000, 1e6)])
def test_rows_on_a_grid_stay_within_the_bound(step, levels, offset):
    X = offset + step * np.random.default_rng(0).integers(0, levels, size=(1200, 301))
    gamma, rows = 1 / (301 * X.var()), np.arange(0, 1200, 7)
    K = gram(X[rows] - offset, X[rows] - offset, "rbf", gamma)
    for stray, kind in [(0, np.int32 if HAS_PAIR_PRODUCTS else np.float32), (1e-6, np.float32)]:
        X[1100, 5] += stray * step
        matrix = ComputedKernel(X, Kernel("rbf", gamma))
        assert matrix.rough.data.dtype == kind
        errors = np.abs(matrix.rough.block(rows)[:, : len(rows)] - K)
        assert (errors <= np.outer(matrix.screening[rows], matrix.screening[rows]) * K).all()
