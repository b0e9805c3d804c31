"""Firth's correction against firthmodels, closed forms and a general-purpose optimiser."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from firthmodels import FirthLogisticRegression
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax
from scipy.stats import chi2

from separatrix import LogisticRegression, TableClassifier, load, save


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
def test_converges_on_tiny_and_on_separated_tables(seed, monkeypatch):
    if seed % 2 and seed != 3:  # many classes that are separated have slow profiles
        monkeypatch.setattr("separatrix.estimators.linear.statistics.profiles._MOST_WORK", 0)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=([6, 15, 300][seed % 3], 8))
    y = np.digitize(X[:, 0], np.quantile(X[:, 0], [[0.5], [0.3, 0.6]][seed % 2]))
    model = fit(X, y)
    assert np.isfinite(model.coef_).all()
    table = pd.DataFrame(model.summary().to_dict()).dropna()
    assert ((table.ci_lower < table.coef) & (table.coef < table.ci_upper)).all()


def test_refuses_a_penalty_and_too_many_columns():
    with pytest.raises(ValueError, match="can't be combined"):
        fit(*draw(1.0), C=0.1)
    with pytest.raises(ValueError, match="up to 3,000 coefficients"):
        fit(sp.eye_array(4, 5000, format="csr"), [0, 1, 0, 1])


def profiled(model, alpha=0.05):
    table = model.summary(alpha=alpha).to_dict()
    return np.array([table[name] for name in ("p_value", "ci_lower", "ci_upper")]).T


def theirs(X, y, alpha=0.05, weights=None):
    """With the intercept first."""
    model = FirthLogisticRegression(max_iter=500, gtol=1e-6, xtol=1e-6, backend="numpy")
    model.fit(X, y, weights).lrt()
    bounds = model.conf_int(alpha, "pl", max_iter=500, tol=1e-8)
    return np.roll(np.c_[model.lrt_pvalues_, bounds], 1, axis=0)


@pytest.mark.parametrize(("noise", "n_rows"), [(0.0, 30), (1.0, 60), (2.0, 2000)])
def test_profile_intervals_and_ratio_tests_match_firthmodels_at_any_alpha(noise, n_rows, tmp_path):
    X, y = draw(noise, n_rows)
    save(model := fit(X, y), tmp_path / "model")
    widths = np.diff(profiled(model)[:, 1:])
    # Far out, separated classes give rival minima, of which either package may miss the lowest.
    for alpha in (0.9, 0.2, 0.05, 0.001) if noise else (0.9, 0.2, 0.05):
        found, expected = profiled(load(tmp_path / "model"), alpha), theirs(X, y, alpha)
        assert_allclose(found[:, 0], expected[:, 0], rtol=1e-3)
        assert_allclose((found - expected)[:, 1:] / widths, 0, atol=1e-4 if noise else 1e-3)


@pytest.mark.parametrize("alpha", [0.05, 1e-4, 5e-8, 1e-15, 1e-20])
def test_the_profile_of_a_separated_table_holds_far_out(alpha):
    """Firth's objective is then the log loss with a half added to each cell."""
    cells = np.array([[6.5, 3.5], [0.5, 5.5]])

    def least(slope):
        def loss(intercept):
            return (
                cells * np.logaddexp(0, np.outer([intercept, intercept + slope], [1, -1]))
            ).sum()

        return minimize_scalar(loss, (-1, 1), tol=1e-12).fun

    model = fit([[0], [0], [1]], [0, 1, 1], [6, 3, 5])
    p_value, *ends = profiled(model, alpha)[1]
    rises = [2 * (least(slope) - least(model.coef_[0, 0])) for slope in (0, *ends)]
    assert_allclose(rises, chi2.isf([p_value, alpha, alpha], 1), rtol=2e-3)
    assert model.summary().lr_p_value == pytest.approx(p_value, rel=1e-5)


def test_many_classes_have_profiles_too():
    counts = np.array([[4, 2, 1], [0, 7, 2]])
    x, y = np.indices(counts.shape).reshape(2, -1)
    # In a saturated model, each class against the first is a table of its own.
    pairs = [
        fit(x[np.isin(y, (0, k)), None], [0, 1, 0, 1], counts[:, [0, k]].ravel()) for k in (1, 2)
    ]
    expected = np.vstack([profiled(pair) for pair in pairs])
    assert_allclose(profiled(fit(x[:, None], y, counts.ravel())), expected, atol=2e-3)


def test_a_table_has_profiles_in_its_own_units():
    X, y = draw(0.5)
    frame = pd.DataFrame({"dose": 50 + 10 * X[:, 0], "site": np.where(X[:, 1] > 0, "b", "a")})
    model = TableClassifier(LogisticRegression(firth=True), holdout=0.2).fit(frame, y)
    expected = theirs(np.c_[frame.dose, frame.site == "b"], y)
    if "site=a" in model.summary().to_dict()["term"][2]:
        expected = theirs(np.c_[frame.dose, frame.site == "a"], y)
    assert_allclose(profiled(model), expected, rtol=1e-3)
    assert "Wald" not in str(model.summary())


def test_more_coefficients_than_rows_are_not_profiled():
    X = np.random.default_rng(0).normal(size=(12, 30))
    assert "intervals are Wald's" in " ".join(fit(X, np.arange(12) % 2).summary().notes)


def test_without_a_profile_the_figures_are_walds_and_say_so(monkeypatch):
    X, y = draw(1.0)
    summaries = [fit(X, y).summary(robust=True), fit(X, y, y + 0.5).summary()]
    monkeypatch.setattr("separatrix.estimators.linear.statistics.profiles._MOST_WORK", 0)
    for summary in [*summaries, fit(X, y).summary()]:
        table = pd.DataFrame(summary.to_dict())
        assert_allclose(table.ci_upper - table.coef, 1.959964 * table.std_error, rtol=1e-6)
        assert "intervals are Wald's" in " ".join(summary.notes)


def test_a_kept_model_still_gives_its_profiles():
    """The file is never written again."""
    kept = load(Path(__file__).parents[1] / "saved_models" / "firth-2.model")
    assert_allclose(profiled(kept, 0.01), theirs(*draw(1.0), 0.01), rtol=1e-3)
