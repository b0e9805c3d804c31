"""`LogisticRegressionCV` and `LinearSVCCV` against `GridSearchCV` and scikit-learn's own."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import (
    LinearSVC,
    LinearSVCCV,
    LogisticRegression,
    LogisticRegressionCV,
    NystroemSVCCV,
    load,
    save,
)

CS = [10.0, 0.01, 0.1, 1.0]
PAIRS = [(LogisticRegressionCV, LogisticRegression), (LinearSVCCV, LinearSVC)]


def draw(n_classes=2, n_rows=200, width=8):
    return make_classification(
        n_rows, width, n_informative=5, n_classes=n_classes, flip_y=0.1, random_state=0
    )


def assert_same_search(found, expected, atol=1e-4):
    assert found.cv_results_["params"] == expected.cv_results_["params"]
    for fold in range(expected.n_splits_):
        name = f"split{fold}_test_score"
        assert_allclose(found.cv_results_[name], expected.cv_results_[name], atol=atol)
    assert found.best_params_ == expected.best_params_
    assert_array_equal(found.coef_, expected.best_estimator_.coef_)
    assert found.certificate_.status == "optimal"


@parametrize_with_checks(
    [
        LogisticRegressionCV(Cs=3, cv=3),
        LinearSVCCV(Cs=[0.1, 1.0], cv=3),
        NystroemSVCCV(Cs=[1.0], gammas=[0.1, 1.0], cv=2),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("n_classes", "scoring", "settings"),
    [
        (2, None, {}),
        (2, "roc_auc", {"fit_intercept": False}),
        (2, "neg_log_loss", {"class_weight": "balanced"}),
        (3, "neg_log_loss", {}),
        (3, "f1_macro", {"class_weight": {0: 3.0}}),
        (3, lambda model, X, y: -np.abs(model.coef_).sum(), {}),
    ],
)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_logistic_scores_match_grid_search(n_classes, scoring, settings, container):
    X, y = draw(n_classes)
    X = container(X)
    expected = GridSearchCV(LogisticRegression(**settings), {"C": CS}, scoring=scoring).fit(X, y)
    found = LogisticRegressionCV(Cs=CS, scoring=scoring, **settings).fit(X, y)
    assert_same_search(found, expected)
    assert found.score(X, y) == expected.score(X, y)


@pytest.mark.parametrize("settings", [{}, {"loss": "hinge", "tol": 1e-9}, {"penalty": "l1"}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_svm_scores_match_grid_search(settings, n_classes):
    X, y = draw(n_classes)
    cv = ShuffleSplit(3, test_size=0.3, random_state=0)
    expected = GridSearchCV(LinearSVC(**settings), {"C": CS}, cv=cv).fit(X, y)
    found = LinearSVCCV(Cs=CS, cv=cv, **settings).fit(X, y)
    assert_same_search(found, expected)
    assert_array_equal(found.distance(X), expected.best_estimator_.distance(X))


def test_nystroem_searches_the_linear_model_of_each_gammas_features():
    X, y = draw()
    found = NystroemSVCCV(Cs=CS, gammas=[0.02, 0.2], n_components=30, scoring="roc_auc").fit(X, y)
    features = rbf_kernel(X, found.landmarks_, gamma=found.gamma_) @ found.basis_
    expected = GridSearchCV(LinearSVC(), {"C": CS}, scoring="roc_auc").fit(features, y)
    own = found.cv_results_["param_gamma"] == found.gamma_
    scores = found.cv_results_["mean_test_score"][own]
    assert_allclose(scores, expected.cv_results_["mean_test_score"], atol=1e-3)
    assert_allclose(found.decision_function(X), expected.decision_function(features), atol=1e-3)


def test_l1_ratios_and_groups_match_grid_search():
    X, y = draw()
    groups, grid = np.arange(len(y)) // 7, {"C": CS, "l1_ratio": [0.0, 0.5, 1.0]}
    settings = {"cv": GroupKFold(3), "scoring": "neg_brier_score"}
    expected = GridSearchCV(LogisticRegression(), grid, **settings).fit(X, y, groups=groups)
    found = LogisticRegressionCV(Cs=CS, l1_ratios=grid["l1_ratio"], **settings)
    assert_same_search(found.fit(X, y, groups=groups), expected)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "settings",
    [{}, {"refit": False}, {"use_legacy_attributes": True}, {"fit_intercept": False}],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_attributes_match_scikit_learn(settings, n_classes):
    X, y = draw(n_classes)
    settings = {"Cs": 4, "scoring": "neg_log_loss", "use_legacy_attributes": False} | settings
    settings["l1_ratios"] = linear_model.LogisticRegressionCV().l1_ratios  # it shapes the arrays
    expected = linear_model.LogisticRegressionCV(solver="newton-cg", tol=1e-10, **settings).fit(
        X, y
    )
    found = LogisticRegressionCV(**settings).fit(X, y)
    for name in ("C_", "Cs_", "coef_", "scores_", "coefs_paths_"):
        ours, theirs = getattr(found, name), getattr(expected, name)
        if isinstance(theirs, dict):
            ours, theirs = [ours[label] for label in theirs], list(theirs.values())
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, atol=1e-3)
    assert found.n_iter_.shape == expected.n_iter_.shape
    assert (found.certificate_.status == "optimal") == found.refit


@pytest.mark.parametrize(("tuned", "plain"), PAIRS)
def test_the_automatic_grid_follows_the_scale(tuned, plain):
    X, y = draw()
    first, second = (tuned(scoring="roc_auc").fit(X * unit, y) for unit in (1, 1e-4))
    assert_allclose(second.Cs_, first.Cs_ * 1e8)
    assert second.best_score_ == pytest.approx(first.best_score_)


@pytest.mark.parametrize("shape", ["wide", "raw", "collinear"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_fit_on_the_path_is_the_optimum(shape, fit_intercept):
    X, y = draw(n_rows=300)
    X = {
        "wide": sp.hstack([X, sp.random_array((300, 3000), density=0.01, rng=0)], format="csr"),
        "raw": X * np.logspace(-3, 4, 8) + 100,
        "collinear": np.c_[X, X * 1e3, np.ones(300)],
    }[shape]
    train, weights = np.arange(200), np.random.default_rng(0).uniform(0.1, 3, 300)
    model = LogisticRegressionCV(
        Cs=5, cv=[(train, np.arange(200, 300))], fit_intercept=fit_intercept
    )
    for C, [fit] in zip(model.fit(X, y, weights).Cs_, model.coefs_paths_[0, 0], strict=True):
        coef, intercept = fit[: X.shape[1]], fit[-1] * fit_intercept
        losses = np.logaddexp(0, (1 - 2 * y) * (X @ coef + intercept)) * weights
        plain = LogisticRegression(C=C, fit_intercept=fit_intercept)
        bound = plain.fit(X[train], y[train], weights[train]).certificate_.lower_bound
        assert C * losses[train].sum() + coef @ coef / 2 <= bound * (1 + 2e-6)


def test_only_the_automatic_grid_grows():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X[:, 0] > 0
    X[:, 0] += np.sign(X[:, 0])  # a wide margin: each larger C lowers the log loss
    ordinary = LogisticRegressionCV(scoring="accuracy").fit(X, y)
    grown = LogisticRegressionCV(scoring="neg_log_loss").fit(X, y)
    assert ordinary.Cs_.max() < grown.C_
    assert LogisticRegressionCV(Cs=3, scoring="neg_log_loss").fit(X, y).C_ == 1e4


@pytest.mark.parametrize("model", [LogisticRegressionCV(scoring="neg_log_loss"), LinearSVCCV()])
def test_a_class_with_one_row(model):
    X, y = draw()
    y[0] = 2
    assert model.fit(X, y).coef_.shape == (3, 8)
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize(("tuned", "plain"), PAIRS)
def test_groups_hide_repeated_rows_from_each_other(tuned, plain):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(240) // 4)
    X, y = rng.normal(size=(60, 100))[groups], (np.arange(60) % 2)[groups]
    assert tuned(scoring="accuracy").fit(X, y).best_score_ > 0.95
    assert tuned(scoring="accuracy").fit(X, y, groups=groups).best_score_ < 0.7


@pytest.mark.parametrize(("tuned", "plain"), PAIRS)
def test_threads_change_nothing(tuned, plain):
    X, y = draw(n_rows=6000, width=60)
    one, two = (tuned(Cs=CS, scoring="roc_auc", n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])


@pytest.mark.parametrize(("tuned", "plain"), PAIRS)
def test_saved_and_loaded_whole(tuned, plain, tmp_path):
    X, y = draw(3)
    X, y = pd.DataFrame(X, columns=list("abcdefgh")), np.array(["u", "v", "w"])[y]
    model = tuned(cv=KFold(3, shuffle=True, random_state=0)).fit(X, y)
    save(model, tmp_path / "model")
    copy = load(tmp_path / "model")
    assert vars(copy).keys() == vars(model).keys()
    np.testing.assert_equal(copy.cv_results_, model.cv_results_)
    assert_array_equal(copy.decision_function(X), model.decision_function(X))


def test_a_fold_that_stops_short_is_reported():
    with pytest.warns(ConvergenceWarning) as caught:
        LogisticRegressionCV(Cs=[100.0], max_iter=1).fit(*draw())
    assert "5 fits of the search" in str(caught[0].message)


def test_bad_input_is_named():
    X, y = draw()
    with pytest.raises(ValueError, match="'l1_ratios' parameter"):
        LogisticRegressionCV(l1_ratios=[2]).fit(X, y)
    with pytest.raises(ValueError, match="Cs must be finite"):
        LinearSVCCV(Cs=[1, np.inf]).fit(X, y)
    X[150, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 150, column 3"):
        LogisticRegressionCV().fit(X, y)


def test_a_scoring_function_gets_the_weights():
    def accuracy(model, X, y, sample_weight=None):
        return np.average(model.predict(X) == y, weights=sample_weight)

    X, y = draw()
    weights = np.random.default_rng(0).exponential(size=len(y))
    own, usual = (LogisticRegressionCV(Cs=[1], scoring=each) for each in (accuracy, None))
    assert own.fit(X, y, weights).best_score_ == usual.fit(X, y, weights).best_score_


def test_the_default_search_is_by_log_loss_and_score_stays_the_accuracy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 5))
    y = X[:, 0] + rng.logistic(size=1000) > 3.5  # too rare for any model to gain accuracy
    model = LogisticRegressionCV(l1_ratios=[1]).fit(X, y)
    named = LogisticRegressionCV(l1_ratios=[1], scoring="neg_log_loss").fit(X, y)
    assert model.coef_[0, 0] > 0.5
    assert (model.best_score_, model.scoring_) == (named.best_score_, "neg_log_loss")
    assert model.score(X, y) == np.mean(model.predict(X) == y)
