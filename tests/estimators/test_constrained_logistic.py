"""`penalty_factors`, `lower_bounds` and `upper_bounds`, as a user meets them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from linear_reference import many_classes, noisy
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from separatrix import LogisticRegression, LogisticRegressionCV, load, save, to_sklearn

inf = np.inf
# An offset, a bound that is not met, a free weight and a bound that is met.
BOUNDS = {"lower_bounds": [1, 0, -inf, -0.25], "upper_bounds": [1, inf, inf, inf]}


@pytest.mark.parametrize("settings", [{"C": inf}, {"penalty_factors": [5, 0, 0, 0], "C": 0.1}])
@pytest.mark.parametrize("errors", ["nonrobust", "HC0", "cluster"])
def test_the_summary_is_that_of_statsmodels_with_an_offset(settings, errors):
    X, y = noisy(0, 600, 4)
    X[:, 0] += 0.5
    groups = np.arange(600) // 10 if errors == "cluster" else None
    model = LogisticRegression(**settings, **BOUNDS).fit(X, y, groups=groups)
    summary = model.summary(robust=errors == "HC0")
    other = sm.Logit(y, sm.add_constant(X[:, 1:3]), offset=X[:, 0] - 0.25 * X[:, 3])
    clusters = {} if groups is None else {"cov_kwds": {"groups": groups}}
    other = other.fit(disp=0, cov_type=errors, **clusters)
    table = pd.DataFrame(summary.to_dict())
    assert table["bound"].tolist() == ["", "fixed", "", "", "active"]
    held, others = table[table["bound"] != ""], table[table["bound"] == ""]
    assert held["coef"].tolist() == [1, -0.25] and not summary.collinear
    assert held[["std_error", "p_value", "ci_lower"]].isna().all(axis=None)
    np.testing.assert_allclose(others["coef"], other.params, rtol=1e-7)
    np.testing.assert_allclose(others["std_error"], other.bse, rtol=1e-7)
    figures = summary.log_likelihood, summary.null_log_likelihood, summary.aic
    assert figures == pytest.approx((other.llf, other.llnull, other.aic))
    assert groups is not None or summary.lr_p_value == pytest.approx(other.llr_pvalue, 1e-4, 0)
    assert "active" in str(summary) and "fixed" in summary.to_html()


def test_a_column_that_all_classes_leave_out_is_as_good_as_absent():
    X, y = many_classes(0, 400, 3, 3)
    model = LogisticRegression(C=inf, lower_bounds=[0, -inf, 0], upper_bounds=[inf, inf, 0])
    table, other = (
        pd.DataFrame(model.fit(X, y).summary().to_dict()),
        sm.MNLogit(y, sm.add_constant(X[:, :2])).fit(disp=0),
    )
    assert table["bound"].tolist() == ["", "", "", "fixed"] * 2
    np.testing.assert_allclose(table.dropna()["coef"], other.params.T.ravel(), rtol=1e-6)
    np.testing.assert_allclose(table.dropna()["std_error"], other.bse.T.ravel(), rtol=1e-6)
    assert model.summary().aic == pytest.approx(other.aic)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_weight_may_be_fixed(fit_intercept):
    X, y = noisy(0, 200, 2)
    model = LogisticRegression(
        C=inf, lower_bounds=0.5, upper_bounds=0.5, fit_intercept=fit_intercept
    )
    summary = model.fit(X, y).summary()
    assert (model.certificate_.status, model.coef_.tolist()) == ("optimal", [[0.5, 0.5]])
    assert summary.aic == pytest.approx(2 * fit_intercept - 2 * summary.null_log_likelihood)


def test_a_penalised_summary_marks_its_bounds_until_a_fit_without_them():
    X, y = noisy(0, 300, 4)
    model = LogisticRegression(**BOUNDS).fit(X, y)
    assert model.summary().to_dict()["bound"] == ["", "fixed", "", "", "active"]
    model.set_params(lower_bounds=None, upper_bounds=None).fit(X, y)
    assert "bound" not in model.summary().to_dict()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"penalty_factors": [1, -1, 1]}, "penalty_factors is -1 for column 'b'"),
        ({"penalty_factors": [1, 1, np.nan]}, "penalty_factors is nan for column 'c'"),
        ({"penalty_factors": inf}, "penalty_factors is inf for column 'a'"),
        ({"penalty_factors": np.eye(3)}, "All classes share"),
        ({"lower_bounds": [0, None, 0]}, "lower_bounds is nan for column 'b'"),
        ({"upper_bounds": -inf}, "upper_bounds is -inf for column 'a'"),
        (
            {"lower_bounds": [0, 2, 0], "upper_bounds": 1},
            "column 'b', 2, is above its upper bound, 1",
        ),
        ({"lower_bounds": np.diag([0, 0, 2]), "upper_bounds": 1}, "column 'c' in class 2"),
        ({"upper_bounds": [1, 2]}, "upper_bounds has 2 entries, but X has 3 columns"),
        ({"lower_bounds": {"a": 0}}, "'lower_bounds' parameter"),
        ({"lower_bounds": ["low"] * 3}, "lower_bounds must be a number"),
        ({"lower_bounds": 0, "firth": True}, "Firth's correction can't be combined with penalty_f"),
        ({"lower_bounds": 0, "class_weight": {1: 0}}, "class 1 has none"),
    ],
)
def test_bad_values_are_named(settings, message):
    X, y = many_classes(0, 60, 3, 3)
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**settings).fit(pd.DataFrame(X, columns=list("abc")), y)


def test_a_series_goes_by_the_columns_names():
    X, y = noisy(0, 100, 2)
    upper = pd.Series({"b": inf, "a": 0.5})
    model = LogisticRegression(upper_bounds=upper).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    assert model.coef_[0, 0] == 0.5


def test_a_common_factor_divides_C():
    X, y = many_classes(0, 200, 4, 3)
    ours, plain = (
        LogisticRegression(l1_ratio=0.5, class_weight={0: 0, 1: 2}, **settings).fit(X, y)
        for settings in ({"C": 2, "penalty_factors": 8}, {"C": 0.25})
    )
    np.testing.assert_allclose(ours.coef_, plain.coef_, atol=1e-7)
    assert ours.certificate_.objective == pytest.approx(8 * plain.certificate_.objective)


@pytest.mark.parametrize("k", [2, 3])
def test_a_warm_start_may_lie_outside_new_bounds(k):
    X, y = many_classes(0, 2000, 4, k)
    model = LogisticRegression(warm_start=True).fit(X, y).set_params(**BOUNDS).fit(X, y)
    cold = clone(model).fit(X, y)
    np.testing.assert_allclose(model.coef_, cold.coef_, atol=1e-3)
    assert model.fit(X, y).n_iter_ < cold.n_iter_


def test_a_fit_that_runs_out_of_time_keeps_to_its_bounds():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = LogisticRegression(max_time=1e-9, **BOUNDS).fit(*noisy(0, 300, 4))
    assert model.coef_[0, 0] == 1 and model.certificate_.objective < inf


@pytest.mark.parametrize(("k", "l1_ratio"), [(2, 0.0), (2, 1.0), (3, 0.5)])
def test_the_tuner_scores_as_a_grid_search_does(k, l1_ratio):
    X, y = many_classes(0, 200, 4, k)
    Cs, settings = [0.01, 0.03, 0.1, 1.0], BOUNDS | {"penalty_factors": [0, 3, 0, 1]}
    tuner = LogisticRegressionCV(Cs=Cs, l1_ratios=[l1_ratio], cv=3, **settings).fit(X, y)
    plain = LogisticRegression(l1_ratio=l1_ratio, **settings)
    search = GridSearchCV(plain, {"C": Cs}, scoring="neg_log_loss", cv=3).fit(X, y)
    scores = tuner.cv_results_["mean_test_score"]
    np.testing.assert_allclose(scores, search.cv_results_["mean_test_score"], rtol=1e-6)
    np.testing.assert_array_equal(tuner.coef_, plain.set_params(C=tuner.C_).fit(X, y).coef_)
    averaged = tuner.set_params(refit=False, tol=0.5).fit(X, y)
    assert (averaged.coef_[:, 0] == 1).all() and averaged.certificate_.objective < inf


def test_it_survives_saving_and_export(tmp_path):
    X, y = noisy(0, 300, 4)
    model = LogisticRegression(C=inf, penalty_factors=np.zeros(4), **BOUNDS).fit(X, y)
    save(model, tmp_path / "bounded.model")
    loaded = load(tmp_path / "bounded.model")
    assert str(loaded.summary()) == str(model.summary())
    np.testing.assert_array_equal(clone(loaded).fit(X, y).coef_, model.coef_)
    np.testing.assert_allclose(to_sklearn(model).predict_proba(X), model.predict_proba(X))
