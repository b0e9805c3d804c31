"""The methods for tall data and for a small C: each is really taken, and is as good as its word."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import assert_certified, documents, estimator, noisy, optimum
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from separatrix.control import forcing
from separatrix.data.intake import as_matrix
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.linear import plan
from separatrix.linear.certificate import certify
from separatrix.linear.certificate.amended import Amendment, certify_amended

SMOOTH = ["logistic", "squared_hinge"]


def results_of(monkeypatch, owner, name):
    results, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: results.append(function(*given)) or results[-1])
    return results


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_tall_fit_ends_on_amended_slopes(loss, fit_intercept, monkeypatch):
    answers = results_of(monkeypatch, plan, "certify_amended")
    X, y = noisy(0, 200_000, 12)
    X, weights = X * np.geomspace(1, 1e3, 12), np.random.default_rng(0).uniform(0.2, 2, len(y))
    with forcing("Newton"):
        model = estimator(loss, fit_intercept=fit_intercept).fit(X, y, weights)
    assert answers[-1].certificate == model.certificate_
    with forcing("quasi-Newton"):
        tight = estimator(loss, fit_intercept=fit_intercept, tol=1e-11).fit(X, y, weights)
    assert_certified(model, X, y, loss, tight.certificate_.objective, weights=weights)
    if loss == "squared_hinge":
        assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-3)
        assert abs(model.dual_coef_.sum()) < 1e-6 or not fit_intercept


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_any_amendment_is_scored_as_a_whole_pass_would_score_it(loss, container):
    (X, y), rng = noisy(1, 300, 4), np.random.default_rng(1)
    rows = rows_in_memory(container(X), y.astype(np.int32), np.ones(300), 2, centred=True)
    problem, best, ids = (
        Objective(loss, 0.1).on(rows),
        optimum(X, y, loss, 0.1),
        np.arange(0, 300, 3),
    )
    model = estimator(loss, C=0.1).fit(X, y)
    for noise in np.geomspace(1e-8, 0.02, 15):
        parameters = problem.start_from(model.coef_, model.intercept_) + noise * rng.normal(size=5)
        some = ids, rows.block.take(ids), noise * rng.normal(size=100)
        amended = certify_amended(problem, Amendment(problem.evaluate(parameters), *some), 1e-6)
        whole = certify(problem, parameters, 1e-6, amended.proposal).certificate
        assert amended.certificate.objective == pytest.approx(whole.objective, rel=1e-13)
        assert amended.certificate.lower_bound == pytest.approx(whole.lower_bound, rel=1e-11)
        assert amended.certificate.lower_bound <= best * (1 + 1e-10)


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [1e-10, 1e-4, 3e-3])
def test_a_small_C_on_sparse_rows_takes_few_steps(loss, fit_intercept, C):
    X, y = documents(0, 1500, 3000)
    with forcing("quasi-Newton"):
        model = estimator(loss, C=C, fit_intercept=fit_intercept).fit(X, y)
    assert model.method_ == "quasi-Newton" and model.n_iter_ <= 6
    with forcing("Newton"):
        tight = estimator(loss, C=C, fit_intercept=fit_intercept, tol=1e-10).fit(X, y)
    assert_certified(model, X, y, loss, tight.certificate_.objective)
    assert np.linalg.norm(model.coef_ - tight.coef_) < 0.01 * np.linalg.norm(tight.coef_)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", ["sparse", "dense"])
def test_exact_searches_and_a_history_need_few_passes_on_raw_counts(form, fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.lognormal(0, 0.7, (2000, 1)) * 8 / np.arange(1, 201)).astype(float)
    y = 1 * (X @ (rng.normal(size=200) / (1 + X.std(axis=0))) + 3 * rng.logistic(size=2000) > 0)
    with forcing("quasi-Newton"):
        model = estimator("logistic", fit_intercept=fit_intercept)
        model.fit(sp.csr_array(X) if form == "sparse" else X, y)
    assert model.method_ == "quasi-Newton" and model.n_iter_ <= 60
    assert_certified(
        model, X, y, "logistic", optimum(X, y, "logistic", 1.0, fit_intercept=fit_intercept)
    )


def test_a_tiny_C_leaves_every_row_inside_the_margin():
    X, y = documents(0, 1500, 3000)
    model = estimator("hinge", C=1e-4, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_[0], 1e-4 * (2 * y - 1) @ X, rtol=1e-9, atol=1e-18)
    assert (model.n_iter_, len(model.support_)) == (1, 1500)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("width", [1, 9, 400])
def test_products_with_rows_of_every_length(width, container):
    rng = np.random.default_rng(width)
    X = rng.normal(size=(600, width)) * (rng.random((600, width)) < rng.random((600, 1)))
    matrix, whole = as_matrix(container(X), centred=False), np.c_[X, np.ones(600)]
    weights, factors, sums = rng.normal(size=width + 1), rng.random(600), np.zeros((3, width + 1))
    matrix.add_combination(factors, sums[0])
    matrix.add_moments(factors, sums[1], sums[2])
    assert_allclose(matrix.scores(weights), whole @ weights, atol=1e-11)
    assert_allclose(sums, [factors @ whole, factors @ whole, factors @ whole**2], atol=1e-10)
    for dtype, error in (np.float64, 1e-10), (np.float32, 1e-3):
        gram = matrix.gram(np.arange(600), factors, dtype)
        assert_allclose(gram, whole.T * factors @ whole, atol=error)


@pytest.mark.parametrize("seed", range(8))
def test_dual_descent_gives_way_once_it_sees_no_gap(seed):
    rng = np.random.default_rng(seed)
    X = sp.random_array((400, 800), density=1 / 800, rng=seed, format="csr")
    X.data[rng.integers(X.nnz, size=3)] *= 10 ** rng.uniform(1, 8)
    model = estimator("hinge").fit(X, X @ rng.normal(size=800) + rng.normal(size=400) > 0)
    assert model.n_iter_ < 200


def test_an_infinite_objective_is_not_optimal():
    with pytest.warns(ConvergenceWarning):
        model = estimator("logistic", C=1e308, max_iter=2).fit(*noisy(0, 60, 3))
    assert model.certificate_.status == "stopped"
