"""SVCCV, and through it the folds, scorers and grid that the tuners share."""

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_reference import gram, noisy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import SVC, SVCCV
from separatrix.estimators.model_selection import tuning
from separatrix.estimators.model_selection.folds import make_folds
from separatrix.estimators.validation.inputs import as_targets


def assert_matches_grid_search(X, y, search=None, fit=None, atol=1e-7, **options):
    search, fit = {"cv": 3} | (search or {}), fit or {}
    Cs, gammas = [10.0, 0.1, 1.0], [0.3 / X.shape[1], 2 / X.shape[1]]
    ours = SVCCV(Cs=Cs, gammas=gammas, **search, **options).fit(X, y, **fit)
    grid = {"C": Cs, "gamma": gammas} if "gamma" in ours.best_params_ else {"C": Cs}
    theirs = GridSearchCV(SVC(**options), grid, **search).fit(X, y, **fit)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("split0_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=atol)
    assert ours.best_params_ == theirs.best_params_
    assert ours.certificate_ == theirs.best_estimator_.certificate_
    assert_array_equal(ours.predict(X), theirs.predict(X))


@parametrize_with_checks([SVCCV(Cs=[0.5, 5], gammas=[0.1, 1], cv=3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("classes", "scoring", "options"),
    [
        (2, None, {}),
        (2, "roc_auc", {"kernel": "poly", "coef0": 1}),
        (3, "f1_macro", {"class_weight": "balanced"}),
        (3, None, {"kernel": "linear", "class_weight": {0: 3}}),
        (3, "neg_log_loss", {"probability": True}),
        (2, "balanced_accuracy", {"probability": True, "class_weight": {0: 5}}),
        (3, None, {"probability": True, "kernel": "linear", "random_state": 3}),
        (2, lambda model, X, y: model.score(X[::2], y[::2]) - model.n_support_.sum() / 1e3, {}),
    ],
)
def test_scores_match_grid_search(classes, scoring, options):
    assert_matches_grid_search(*noisy(0, 120, 4, classes), {"scoring": scoring}, **options)


def test_folds_of_thousands_of_rows_match_grid_search():
    assert_matches_grid_search(*noisy(3, 2000, 5), {"scoring": "roc_auc", "cv": 3}, atol=1e-3)


def test_weights_groups_and_splitters_match_grid_search():
    X, y = noisy(1, 120, 4)
    weights, groups = np.random.default_rng(0).integers(4, size=120) / 2, np.arange(120) // 10
    assert_matches_grid_search(X, y, {"scoring": "balanced_accuracy"}, {"sample_weight": weights})
    assert_matches_grid_search(X, y, {"cv": GroupKFold(3)}, {"groups": groups})
    assert_matches_grid_search(
        gram(X, X), y, {"cv": ShuffleSplit(2, random_state=0)}, kernel="precomputed"
    )


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_wide_rows_share_their_products(container):
    X, y = noisy(2, 450, 150)
    assert_matches_grid_search(container(X + 5), y, {"scoring": "roc_auc"}, atol=1e-3)


def test_groups_stay_together_by_default():
    y, groups = np.arange(60) % 2, np.arange(60) // 15
    folds = make_folds(None, y[:, None], y, groups, as_targets(y, 60), None)
    assert len(folds) == 4
    assert all(set(groups[fold.train]).isdisjoint(groups[fold.test]) for fold in folds)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_classes_with_fewer_rows_than_folds(scoring, recwarn):
    X, y = noisy(3, 60, 3)
    y[:3] = 2, 2, 3
    model = SVCCV(Cs=2, gammas=[1], scoring=scoring, probability=True).fit(X, y)
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert not recwarn


@pytest.mark.filterwarnings("ignore:Only one class")
def test_folds_without_a_score_are_left_out_of_the_mean():
    X, y = noisy(4, 40, 2)
    model = SVCCV(Cs=[1], gammas=[1], scoring="roc_auc").fit(X, np.arange(len(y)) < 3)
    scores = [model.cv_results_[f"split{k}_test_score"][0] for k in range(5)]
    assert np.isnan(scores).sum() == 2
    assert model.best_score_ == pytest.approx(np.nanmean(scores))


def test_the_automatic_grid_grows_to_a_fine_pattern_whatever_the_units():
    X = np.random.default_rng(5).uniform(0, 6, (900, 2))
    y = np.floor(X).sum(1) % 2
    model, rescaled = SVCCV(cv=3).fit(X, y), SVCCV(cv=3).fit(X * 1024 + 4096, y)
    gammas = np.unique(model.cv_results_["param_gamma"])
    assert len(gammas) > 4
    assert gammas[0] < model.gamma_ < gammas[-1]
    assert model.best_score_ > 0.8
    assert rescaled.gamma_ * 1024**2 == pytest.approx(model.gamma_)


def test_growth_ends_on_a_plateau_and_on_an_endless_slope():
    axes = [tuning.geometric_axis("C", 1.0, 10.0, range(3))]
    assert len(tuning.search(axes, lambda new: np.ones((len(new), 2))).scores) == 4
    assert tuning.search(axes, np.log).axes[0].values[-1] == pytest.approx(1e10)


@pytest.mark.parametrize(
    ("options", "fit", "message"),
    [
        ({"Cs": [1, -1]}, {}, "'Cs' parameter"),
        ({"Cs": [1, np.inf]}, {}, "must be finite"),
        ({"kernel": gram, "gammas": [0.1, 1]}, {}, "gammas=.* no effect"),
        ({"cv": [(range(10), range(10, 20))]}, {"groups": np.arange(20) % 3}, "part the rows"),
        ({}, {"patients": np.arange(20)}, "enable_metadata_routing"),
        ({"scoring": "acuracy"}, {}, "'scoring' parameter"),
        ({}, {"groups": [0] * 20}, "at least 2 groups"),
        ({}, {"groups": [0, 1]}, "groups has 2 entries"),
        ({}, {"groups": np.arange(20) % 2}, "No split"),
    ],
)
def test_bad_requests_are_named(options, fit, message):
    with pytest.raises(ValueError, match=message):
        SVCCV(**options).fit(np.arange(20.0)[:, None], np.arange(20) % 2, **fit)
