"""SVRCV, beside `GridSearchCV` on the same grid and folds."""

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_reference import gram
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import SVR, SVRCV


def waves(n=100):
    X = (rng := np.random.default_rng(0)).normal(size=(n, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n)


def assert_matches_grid_search(X, y, search=None, fit=None, atol=1e-6, **options):
    search, fit = {"cv": 3} | (search or {}), fit or {}
    grid = {"C": [5.0, 0.1], "epsilon": [0.0, 0.3, 9.0], "gamma": [0.1, 0.5]}
    ours = SVRCV(**{f"{name}s": grid[name] for name in grid}, **search, **options).fit(X, y, **fit)
    grid = {name: grid[name] for name in ours.best_params_}
    theirs = GridSearchCV(SVR(**options), grid, **search).fit(X, y, **fit)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("split0_test_score", "mean_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=atol)
    assert ours.best_params_ == theirs.best_params_
    assert (ours.C_, ours.epsilon_) == (theirs.best_params_["C"], theirs.best_params_["epsilon"])
    assert ours.certificate_ == theirs.best_estimator_.certificate_
    assert (ours.predict(X) == theirs.predict(X)).all()


@parametrize_with_checks([SVRCV(Cs=[0.5, 5], gammas=[0.05], epsilons=[0.1], cv=2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("scoring", "options"),
    [
        (None, {}),
        ("neg_mean_absolute_error", {"kernel": "poly", "coef0": 1}),
        ("r2", {"kernel": "linear", "tol": 1e-9}),
        (lambda model, X, y: model.score(X[::2], y[::2]) - len(model.support_) / 1e3, {}),
    ],
)
def test_scores_match_grid_search(scoring, options):
    assert_matches_grid_search(*waves(), {"scoring": scoring}, atol=1e-5, **options)


def test_weights_groups_and_splitters_match_grid_search():
    X, y = waves()
    weights, groups = np.random.default_rng(0).integers(4, size=100) / 2, np.arange(100) // 10
    assert_matches_grid_search(sp.csr_array(X), y, fit={"sample_weight": weights})
    assert_matches_grid_search(X, y, {"cv": GroupKFold(3)}, {"groups": groups})
    cv = ShuffleSplit(2, random_state=0)
    assert_matches_grid_search(gram(X, X), y, {"cv": cv}, kernel="precomputed")


def test_a_number_of_folds_keeps_groups_together():
    X, y = waves(60)
    X, y, groups = X.repeat(3, axis=0), np.random.default_rng(1).permutation(y).repeat(3), range(60)
    order = np.random.default_rng(0).permutation(180)
    model = SVRCV(Cs=[10], gammas=[50], epsilons=[0.01])
    assert model.fit(X[order], y[order]).best_score_ > 0.8  # it recognises the twins
    assert model.fit(X[order], y[order], groups=np.repeat(groups, 3)[order]).best_score_ < 0.1


def test_the_automatic_grid_follows_the_targets_units():
    X, y = waves(150)
    plain, prices = SVRCV().fit(X, y), SVRCV().fit(X, 1e7 + 2**20 * y)
    assert plain.best_score_ > cross_val_score(SVR(), X, y).mean()
    assert prices.best_score_ == pytest.approx(plain.best_score_)
    assert (prices.C_, prices.epsilon_) == pytest.approx((2**20 * plain.C_, 2**20 * plain.epsilon_))
    assert prices.certificate_.status == "optimal"


def test_a_search_that_runs_out_of_time_still_gives_a_model():
    X, y = waves()
    with pytest.warns(ConvergenceWarning) as caught:
        model = SVRCV(max_time=1e-9).fit(X, y)
    assert "cut short" in str(caught[0].message) and np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("epsilons", [[-0.1], [np.inf], [np.nan], [], 0, "wide"])
def test_a_bad_grid_is_refused(epsilons):
    with pytest.raises(ValueError, match="epsilons"):
        SVRCV(epsilons=epsilons).fit(*waves())
