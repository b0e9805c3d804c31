"""The kernel certificate against exact arithmetic, and where float64 alone cannot decide."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_reference import exact_gram, gram, noisy
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from separatrix import SVC, NotSeparableError
from separatrix.certificate import Certificate
from separatrix.kernel.certificate import Evaluation
from separatrix.kernel.certificate.bounds import bounds_from_scores
from separatrix.kernel.dual import classification
from separatrix.kernel.matrix.cache import KernelCache
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.problems.kernels import Kernel

exactly = np.vectorize(Decimal)


def coefficients(model):
    coef = np.zeros(model.shape_fit_[0])
    coef[model.support_] = model.dual_coef_[0]
    return coef


@pytest.mark.parametrize(
    ("kernel", "offset", "C"),
    [("poly", 100, 1.0), ("poly", 0, 1e9), ("rbf", 0, 1e3), ("rbf", 1e6, 1e12)],
)
def test_the_bounds_hold_in_exact_arithmetic(kernel, offset, C):
    X, y = noisy(0, 50, 2)
    X, y = np.r_[X, X[:3]] + offset, np.r_[y, 1 - y[:3]]
    model = SVC(kernel=kernel, C=C, gamma=0.5).fit(X, y)
    certificate, signs = model.certificate_, 2 * y - 1
    with localcontext(prec=80):
        K, coef = exact_gram(X, model.model_.kernel), exactly(coefficients(model))
        scores = K @ coef + Decimal(model.intercept_[0])
        primal = coef @ K @ coef / 2 + Decimal(C) * np.maximum(1 - signs * scores, 0).sum()
        coef[signs * coef.sum() > 0] *= 1 - abs(coef.sum()) / abs(
            coef[signs * coef.sum() > 0].sum() or 1
        )
        assert certificate.lower_bound <= coef @ signs - coef @ K @ coef / 2
    assert certificate.status == "optimal"
    assert float(primal) - certificate.lower_bound <= 1e-4 * certificate.objective
    assert_allclose(model.decision_function(X), scores.astype(float), atol=1e-3)
    if kernel == "poly":
        assert_allclose(model.model_.scores(X), scores.astype(float), atol=1e-4)


@pytest.mark.parametrize(("n", "classes"), [(2000, 2), (600, 3)])
def test_the_default_polynomial_is_solved_on_columns_near_100(n, classes):
    X, y = noisy(1, n, 5, classes)
    model, straight = SVC(kernel="poly").fit(X + 100, y), SVC(kernel="linear", C=100).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert model.score(X + 100, y) >= straight.score(X, y) - 0.01
    assert_allclose(model.decision_function(X[:1] + 100), model.decision_function(X + 100)[:1])
    for rows in (X[:300] + 100, sp.csr_array(X[:1] + 100)):
        assert_allclose(model.model_.scores(rows), model.decision_function(rows), atol=1e-6)


def test_beyond_float64_a_fit_stops_with_a_model_that_still_classifies():
    X, y = noisy(1, 600, 5)
    with pytest.warns(ConvergenceWarning, match="float64"):
        model = SVC(kernel="poly").fit(X + 1000, y)
    assert model.certificate_.lower_bound >= 0
    assert model.score(X + 1000, y) >= SVC(kernel="linear").fit(X, y).score(X, y) - 0.02


def test_rows_scored_in_float32_have_no_loss():
    X, y = noisy(0, 2500, 40)
    matrix, rows, signs = ComputedKernel(X, Kernel("rbf", 0.01)), np.arange(2500), 2.0 * y - 1
    dual, K = classification(rows, signs, np.full(2500, 3.0)), gram(X, X, "rbf", 0.01)
    for tol in (0.1, 1e-6):
        coef = coefficients(SVC(C=3, gamma=0.01, tol=tol).fit(X, y))
        found, scores = Evaluation(matrix, dual, coef, KernelCache(matrix.rough, rows, 0)), K @ coef
        losses = np.maximum(0, 1 - signs * (scores + found.intercepts[0]))
        assert found.bounds.objective == pytest.approx(
            coef @ scores / 2 + 3 * losses.sum(), rel=1e-11
        )
        assert (np.abs(found.scores - scores) <= found.errors).all()
        assert (is_rough := found.errors > 1e-6).sum() > 500 and not losses[is_rough].any()


@pytest.mark.parametrize("kernel", [Kernel("rbf"), Kernel("poly", 1.0, 1, 1e6)])
def test_an_infeasible_answer_gets_no_false_bound(kernel):
    X, y = noisy(1, 20, 2)
    matrix, signs = ComputedKernel(X, kernel), 2.0 * y - 1
    dual, model = classification(np.arange(20), signs, np.ones(20)), SVC(gamma=1, degree=1)
    model.set_params(kernel=kernel.name, coef0=kernel.coef0).fit(X, y)
    assert Evaluation(matrix, dual, 2 * signs).bounds.dual == -np.inf
    for change in (1e-9, 1e-3, 0.1, 1.0):  # with no balance, the dual's value is too high
        coef = (coefficients(model) + change * np.sign(model.intercept_)).clip(
            dual.lower, dual.upper
        )
        assert Evaluation(matrix, dual, coef).bounds.dual <= model.certificate_.objective


@pytest.mark.parametrize("seed", range(30))
def test_the_intercept_is_the_midpoint_of_the_best_ones(seed):
    rng, zeros = np.random.default_rng(seed), np.zeros(9)
    signs = np.r_[1.0, -1.0, rng.choice([-1.0, 1.0], 7)]
    residuals, costs = rng.integers(-6, 7, 9) / 2, rng.integers(1, 4, 9).astype(float)
    losses = np.maximum(0, signs * (residuals - residuals[:, None])) @ costs
    best, dual = residuals[losses == losses.min()], classification(np.arange(9), signs, costs)
    _, intercepts, _ = bounds_from_scores(dual, zeros, signs - residuals, zeros, zeros, 0.0)
    assert intercepts[0] == pytest.approx((best.min() + best.max()) / 2, abs=1e-13)


def test_the_gap_of_a_negative_objective():
    assert Certificate.from_bounds(-2.0, -3.0, 0.1) == Certificate(-2.0, -3.0, 0.5, "stopped")
    assert Certificate.from_bounds(-2.0, -2.1, 0.1).status == "optimal"


@pytest.mark.parametrize("kernel", ["rbf", "poly", "precomputed"])
def test_a_row_with_a_huge_cost_is_kept_clear_of_the_margin(kernel):
    X, y = noisy(2, 200, 6)
    model = SVC(kernel=kernel, C=1e14, gamma=1, coef0=1)
    assert (
        model.fit(gram(X, X) if kernel == "precomputed" else X, y).certificate_.status == "optimal"
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("coef0", [0, 1])
@pytest.mark.parametrize("scale", [1e8, 1e15])
def test_a_column_that_dwarfs_the_separating_one_proves_no_overlap(scale, coef0):
    X = np.random.default_rng(3).normal(size=(100, 2)) * [1, scale]
    model = SVC(kernel="poly", C=np.inf, coef0=coef0).fit(X, X[:, 0] > 0)
    assert model.certificate_.status == "stopped"


@pytest.mark.parametrize("levels", [3, 1e9])
def test_real_overlap_is_proved_with_repeated_and_constant_columns(levels):
    X, y = noisy(4, 300, 2)
    X = np.round(X * levels) / levels
    X, first = np.unique(X, return_index=True, axis=0)  # twins are refused before any fit
    X, y = np.c_[X, X[:, 0], np.full(len(X), 2.0)], y[first]
    with pytest.raises(NotSeparableError) as caught:
        SVC(kernel="poly", degree=2, C=np.inf).fit(X, y)
    difference = caught.value.weights * (2 * y - 1)
    assert_allclose((X.T * difference) @ X, 0, atol=1e-6)


@pytest.mark.parametrize("value", [99_999_999, 1e15])
@pytest.mark.parametrize(("n", "seed"), [(300, 0), (300, 3), (2000, 3)])
def test_a_sentinel_on_the_margin_does_not_drown_the_other_rows(n, seed, value):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    y = X @ [1, 1, -1, 0.5] + rng.logistic(size=n) > 0
    X[row := (y if seed % 2 else ~y).argmax(), 0] = value
    model = SVC(kernel="poly", gamma=0.25, coef0=1).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert row in model.support_ and model.predict(X[[row]]) == y[row]
