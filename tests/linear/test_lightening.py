"""Dual descent on raw counts, whose common words it shrinks."""

import numpy as np
import pytest
import scipy.sparse as sp

from separatrix import LinearSVC, LogisticRegression
from separatrix.control import forcing


def word_counts(seed, n=1500, d=6000, k=2, bias=0.0):
    """By Zipf's law, in texts of very different lengths."""
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(n), np.ceil(80 * rng.lognormal(0, 0.8, n)).astype(int))
    words = (d ** rng.random(len(owners))).astype(int) - 1
    X = sp.csr_array((np.ones(len(words)), (owners, words)), shape=(n, d))
    scores = X @ (rng.normal(size=(d, k)) / np.sqrt(1 + X.sum(axis=0))[:, None] ** 0.5)
    scores[:, 0] += bias
    return X, (scores + rng.gumbel(size=(n, k))).argmax(axis=1)


def by(method, model, X, y):
    with forcing(method):
        assert model.fit(X, y).method_ == method
    assert model.certificate_.status == "optimal"
    return model


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("bias", [0.0, 8.0])
def test_the_log_loss_on_counts_takes_few_epochs(classes, bias):
    X, y = word_counts(0, k=classes, bias=bias)
    model = by("dual coordinate descent", LogisticRegression(max_iter=50), X, y)
    other = by("Newton", LogisticRegression(tol=1e-9), X, y)
    assert model.certificate_.lower_bound <= other.certificate_.objective
    np.testing.assert_allclose(model.coef_, other.coef_, atol=0.02)


def test_a_warm_start_anchors_the_common_words():
    X, y = word_counts(1)
    model = LogisticRegression(warm_start=True, tol=1e-10).fit(X, y).set_params(tol=1e-6)
    assert by("dual coordinate descent", model, X, y).n_iter_[0] <= 1


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_multipliers_give_the_weights_of_the_callers_columns(loss):
    X, y = word_counts(2)
    model = by("dual coordinate descent", LinearSVC(loss=loss, C=0.1, tol=1e-8), X, y)
    np.testing.assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_amounts_in_few_rows_are_lightened_beside_common_words(seed):
    X, y = word_counts(seed)
    rng = np.random.default_rng(seed)
    amounts = rng.lognormal(size=(len(y), 3)) * [30, 1e3, 1e4] * (rng.random((len(y), 3)) < 0.05)
    X = sp.hstack([X, amounts], format="csr")
    by("dual coordinate descent", LinearSVC(C=0.01, max_iter=100), X, y)


def cross_posted(k):
    """Five long texts appear twice, in different classes."""
    X, y = word_counts(3, k=k)
    rng = np.random.default_rng(0)
    long = 2 * sp.random_array((5, X.shape[1]), density=0.05, rng=rng).ceil()
    return sp.vstack([X, long, long], format="csr"), np.r_[y, [0] * 5, [1] * 5]


@pytest.mark.parametrize("model, k", [(LogisticRegression, 4), (LinearSVC, 2)])
def test_texts_in_two_classes_at_once_hold_nothing_up(model, k):
    X, y = cross_posted(k)
    options = {"loss": "squared_hinge"} if model is LinearSVC else {}
    by("dual coordinate descent", model(max_iter=80, **options), X, y)


def test_a_word_that_fills_a_few_texts_is_not_left_behind():
    X, y = word_counts(4, k=4)
    column = 1.0 * (np.arange(len(y)) % 100 == 0)
    column[np.flatnonzero(y == 0)[:5]] = 10_000
    X = sp.hstack([X, column[:, None]], format="csr")
    by("dual coordinate descent", LogisticRegression(max_iter=80), X, y)
