"""What a fit returns when its time runs out among many classes or many candidates."""

from itertools import count

import numpy as np
import pytest
from kernel_reference import gram, noisy, objective
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from separatrix import SVC, SVCCV, LinearSVC, LinearSVCCV, LogisticRegressionCV, NystroemSVCCV


@pytest.fixture
def ticks(monkeypatch):
    """A clock that moves on by a second whenever a fit looks at it. `ticks()` starts it again."""

    def start():
        clock = count(1)
        monkeypatch.setattr("separatrix.control.seconds_since", lambda _: next(clock))
        return clock

    return start


def clusters(n_classes, size=4):
    rng, y = np.random.default_rng(0), np.arange(n_classes * size) % n_classes
    return 2 * rng.normal(size=(n_classes, 4))[y] + rng.normal(size=(len(y), 4)), y


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_pairs_are_not_visited_after_the_time_is_up(kernel, ticks):
    (X, y), clock = clusters(100), ticks()
    weights = 1 + y / 100
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(kernel=kernel, max_time=4, n_jobs=1).fit(X, y, weights)
    assert next(clock) < 1100  # no more than the rest of one tile, of 4,950 pairs
    assert 0 < np.count_nonzero(model.n_iter_) < 2000
    K = gram(X, X, kernel, model.gamma_)
    assert model.certificate_.objective == pytest.approx(objective(model, K, y, weights))
    assert model.certificate_.status == "stopped"


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_classes_that_are_not_visited_have_a_true_certificate(loss, fit_intercept):
    X, y = clusters(50)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = LinearSVC(loss=loss, C=2, max_time=1e-9, fit_intercept=fit_intercept).fit(X, y)
    margins = (2 * np.eye(50)[y] - 1) * model.decision_function(X)
    losses = np.maximum(0, 1 - margins) ** (1 if loss == "hinge" else 2)
    assert not model.coef_[1:].any() and model.certificate_.status == "stopped"
    assert model.certificate_.objective == pytest.approx(
        (model.coef_**2).sum() / 2 + 2 * losses.sum()
    )


def test_probabilities_that_had_no_time_say_so(ticks):
    X, y = noisy(0, 100, 2, classes=3)
    ticks()
    with pytest.warns(ConvergenceWarning, match="not calibrated"):
        model = SVC(probability=True, max_time=5, n_jobs=1).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert np.mean(model.predict(X) == SVC().fit(X, y).predict(X)) > 0.9


@pytest.mark.parametrize(
    "tuner",
    [
        LogisticRegressionCV(),
        LogisticRegressionCV(refit=False),
        LinearSVCCV(),
        SVCCV(),
        SVCCV(probability=True, kernel="linear"),
        NystroemSVCCV(n_components=20),
    ],
    ids=repr,
)
@pytest.mark.parametrize("share", [0.0, 0.1, 0.6])
def test_a_search_is_cut_short_and_still_gives_a_model(tuner, share, ticks):
    (X, y), clock = noisy(0, 90, 3, classes=3), ticks()
    clone(tuner).set_params(max_time=1e9, n_jobs=1).fit(X, y)
    whole, clock = next(clock), ticks()
    with pytest.warns(ConvergenceWarning) as caught:
        model = clone(tuner).set_params(max_time=share * whole + 1, n_jobs=1).fit(X, y)
    assert "cut short" in str(caught[0].message)
    assert next(clock) < (share + 0.2) * whole
    assert model.predict(X).shape == y.shape
    means = model.cv_results_["mean_test_score"]
    assert (
        np.isnan(means).all()
        if not share
        else np.isnan(means).all() or model.best_score_ == np.nanmax(means)
    )
