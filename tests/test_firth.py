"""Firth's correction against firthmodels, closed forms and a general-purpose optimiser."""

import numpy as np
import pytest
import scipy.sparse as sp
from firthmodels import FirthLogisticRegression
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax

from separatrix import LogisticRegression


def fit(X, y, sample_weight=None, **settings):
    model = LogisticRegression(firth=True, **settings).fit(X, y, sample_weight)
    assert model.certificate_.status == "stationary"
    return model


def draw(noise, n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, (X @ [2, -1, 0] + noise * rng.logistic(size=n_rows) > 0.5).astype(int)


@pytest.mark.parametrize("noise", [0.0, 1.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_matches_firthmodels(noise, fit_intercept, container):
    X, y = draw(noise)
    settings = {"max_iter": 500, "gtol": 1e-6, "xtol": 1e-6, "backend": "numpy"}
    expected = FirthLogisticRegression(fit_intercept=fit_intercept, **settings).fit(X, y)
    model = fit(container(X), y, fit_intercept=fit_intercept)
    assert_allclose(model.coef_[0], expected.coef_, atol=1e-4)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-4)
    assert model.certificate_.objective == pytest.approx(-expected.loglik_)


@pytest.mark.parametrize("counts", [[[6, 3], [0, 5]], [[4, 2, 1], [0, 7, 0]]])
def test_a_saturated_model_adds_a_half_to_each_cell(counts):
    counts = np.array(counts)
    x, y = np.indices(counts.shape).reshape(2, -1)
    found = fit(x[:, None], y, counts.ravel()).summary().to_dict()
    shares = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    odds = np.log(shares[:, 1:] / shares[:, :1])
    assert_allclose(found["coef"], np.c_[odds[0], odds[1] - odds[0]].ravel(), atol=1e-7)
    inverse = 1 / (shares * counts.sum(axis=1, keepdims=True))
    variances = (inverse[:, 1:] + inverse[:, :1]).cumsum(axis=0)
    assert_allclose(found["std_error"], np.sqrt(variances.T.ravel()), rtol=1e-6)


def test_many_classes_minimise_the_stated_objective():
    X, y = draw(1.0)
    y[X[:, 2] > 0.8] = 2
    design = np.c_[np.ones(len(y)), X]

    def objective(flat):
        p = softmax(np.c_[np.zeros(len(y)), design @ flat.reshape(2, 4).T], axis=1)
        information = sum(
            np.kron(np.diag(q) - np.outer(q, q), np.outer(x, x))
            for q, x in zip(p[:, 1:], design, strict=True)
        )
        return -np.log(p[np.arange(len(y)), y]).sum() - np.linalg.slogdet(information)[1] / 2

    expected, model = minimize(objective, np.zeros(8), jac="3-point"), fit(X, y)
    assert_allclose(model.summary().to_dict()["coef"], expected.x, atol=1e-3)
    assert model.certificate_.objective == pytest.approx(expected.fun)


def test_units_and_collinear_columns_change_no_prediction():
    X, y = draw(0.0)
    other = np.c_[X * [1e6, 1e-6, 1] + [0, 0, 1e6], X[:, 0] - X[:, 1]]
    model = fit(other, y)
    assert_allclose(model.predict_proba(other), fit(X, y).predict_proba(X), atol=1e-6)
    assert model.summary().collinear == ["x3"]


@pytest.mark.parametrize("seed", range(12))
def test_converges_on_tiny_and_on_separated_tables(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=([6, 15, 300][seed % 3], 8))
    y = np.digitize(X[:, 0], np.quantile(X[:, 0], [[0.5], [0.3, 0.6]][seed % 2]))
    assert np.isfinite(fit(X, y).coef_).all()


def test_refuses_a_penalty_and_too_many_columns():
    with pytest.raises(ValueError, match="can't be combined"):
        fit(*draw(1.0), C=0.1)
    with pytest.raises(ValueError, match="up to 3,000 coefficients"):
        fit(sp.eye_array(4, 5000, format="csr"), [0, 1, 0, 1])
