"""The tiles of the kernel matrix, and the error bounds that the judge relies on."""

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_reference import gram, noisy
from numpy.testing import assert_allclose

from separatrix.certificate.kernel import KernelJudge, KernelProblem
from separatrix.certificate.kernel_bounds import best_intercept
from separatrix.compute.registers import HAS_PAIR_PRODUCTS
from separatrix.problems.kernels import Kernel
from separatrix.rows.kernel_cache import KernelCache
from separatrix.rows.kernel_matrix import ComputedKernel
from separatrix.solvers.control import Control
from separatrix.solvers.decomposition import solve_dual


@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid"])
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


@pytest.mark.parametrize("columns", [2, 30, 400])
@pytest.mark.parametrize("reach", [1e-3, 1, 300])
def test_float32_stays_within_its_proven_bound(columns, reach):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, columns)).repeat(10, 0) + 0.02 * rng.normal(size=(200, columns))
    matrix = ComputedKernel(X, Kernel("rbf", reach / columns))
    K, single = gram(X, X, "rbf", reach / columns), matrix.rough.block(np.arange(200))[:, :200]
    assert single.dtype == np.float32
    assert (
        np.abs(single - K) <= np.outer(matrix.screening, matrix.screening) * (K + 2.0**-30)
    ).all()


def test_the_judge_gives_the_same_verdict_whatever_it_saw_before():
    X, y = noisy(0, 2500, 40)
    matrix, rows, signs = ComputedKernel(X, Kernel("rbf", 0.01)), np.arange(2500), 2.0 * y - 1
    problem, K = KernelProblem(matrix, rows, signs, np.full(2500, 3.0)), gram(X, X, "rbf", 0.01)
    judge, cache, spared = KernelJudge(problem), KernelCache(matrix.rough, rows, 0), 0
    for tol in (0.5, 1e-2, 1e-3, 1e-6, 1e-7):
        coef = solve_dual(problem, Control(tol), 0).coef
        verdict, scores = judge(coef, cache), K @ coef
        loss = np.maximum(0, 1 - signs * (scores + verdict.intercept)).sum()
        assert verdict.objective == pytest.approx(coef @ scores / 2 + 3 * loss, rel=1e-11)
        assert (np.abs(judge.scores - scores) <= judge.errors + 1e-10).all()
        spared += np.count_nonzero(judge.errors)
    assert spared > 2500


def test_an_infeasible_answer_gets_no_bound():
    X, y = noisy(1, 20, 2)
    matrix, rows, signs = ComputedKernel(X, Kernel("rbf")), np.arange(20), 2.0 * y - 1
    judge = KernelJudge(KernelProblem(matrix, rows, signs, np.ones(20)))
    assert judge(2 * signs, KernelCache(matrix.exact, rows, 0)).dual == -np.inf


@pytest.mark.parametrize("seed", range(30))
def test_the_intercept_is_the_midpoint_of_the_best_ones(seed):
    rng = np.random.default_rng(seed)
    signs = np.r_[1.0, -1.0, rng.choice([-1.0, 1.0], 7)]
    residuals, costs = rng.integers(-6, 7, 9) / 2, rng.integers(1, 4, 9).astype(float)
    losses = np.maximum(0, signs * (residuals - residuals[:, None])) @ costs
    best = residuals[losses == losses.min()]
    intercept, _ = best_intercept(residuals, residuals.argsort(), signs, costs, np.zeros(9))
    assert intercept == (best.min() + best.max()) / 2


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
