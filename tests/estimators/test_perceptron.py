"""The sigmoid perceptron takes the textbook's steps, and learns unscaled data by default."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import documents, many_classes, noisy
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from separatrix import LogisticRegression, SigmoidPerceptron


def textbook(X, y, rate, batch_size, epochs):
    many = y.max() > 1
    targets = np.eye(y.max() + 1)[y] if many else y[:, None]
    w, b = np.zeros((X.shape[1], targets.shape[1])), np.zeros(targets.shape[1])
    for _ in range(epochs):
        for start in range(0, len(y), batch_size or len(y)):
            batch = slice(start, start + (batch_size or len(y)))
            scores = X[batch] @ w + b
            errors = targets[batch] - (softmax(scores, axis=1) if many else expit(scores))
            w, b = w + rate * X[batch].T @ errors / len(errors), b + rate * errors.mean(axis=0)
    return w.T, b


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("batch_size", [None, 1, 16, 1000])
def test_a_numeric_rate_takes_the_textbook_steps(batch_size, classes, container):
    X, y = many_classes(0, 50, 3, classes)
    X = X * [1, 3, 0.2] + [0, 1, 2]
    coef, intercept = textbook(X, y, 0.1, batch_size, 7)
    fitted = SigmoidPerceptron(0.1, batch_size=batch_size, max_iter=7).fit(container(X), y)
    stepped = SigmoidPerceptron(0.1, batch_size=batch_size)
    for _ in range(7):
        stepped.partial_fit(container(X), y, classes=range(classes))
    for model in (fitted, stepped):
        np.testing.assert_allclose(model.coef_, coef, rtol=1e-11)
        np.testing.assert_allclose(model.intercept_, intercept, rtol=1e-11)
        assert len(model.loss_curve_) == model.n_iter_ == 7
        assert model.loss_curve_[-1] == pytest.approx(log_loss(y, model.predict_proba(X)))


@pytest.mark.parametrize("batch_size", [None, 1, 32])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_the_automatic_rate_learns_raw_data(load, batch_size):
    X, y = load(return_X_y=True)
    model = SigmoidPerceptron(batch_size=batch_size).fit(X, y)
    assert model.score(X, y) > 0.98
    assert (np.diff(model.loss_curve_) <= 0).all()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("batch_size", [None, 1, 32])
def test_the_automatic_rate_nears_the_optimum(batch_size, container):
    X, y = noisy(0, 1000, 4)
    X = X * [1e-5, 1, 1e3, 1e6] + [0, 1e3, 0, 1.7e9]
    best = LogisticRegression(C=np.inf).fit(X, y).certificate_.objective / 1000
    model = SigmoidPerceptron(batch_size=batch_size).fit(container(X), y)
    assert best <= model.loss_curve_[-1] * (1 + 1e-9) < best + 1e-3


def test_single_rows_generalise_on_text():
    X, y = documents(0, 6000, 500)
    model = SigmoidPerceptron(batch_size=1, max_iter=5, tol=0).fit(X[:4000], y[:4000])
    reference = LogisticRegression().fit(X[:4000], y[:4000])
    assert model.score(X[4000:], y[4000:]) > reference.score(X[4000:], y[4000:]) - 0.03


@pytest.mark.parametrize("size", [1, 50])
def test_a_stream_of_raw_batches(size):
    X, y = load_breast_cancer(return_X_y=True)
    model, order = SigmoidPerceptron(), np.random.default_rng(0).permutation(569)
    for _ in range(1 if size == 1 else 3):
        for start in range(0, 569, size):
            rows = order[start : start + size]
            model.partial_fit(X[rows], y[rows], classes=[0, 1])
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("rate", [1.0, 1e308])
@pytest.mark.parametrize("batch_size", [None, 1])
def test_divergence_is_an_error(rate, batch_size):
    model = SigmoidPerceptron(rate, batch_size=batch_size, max_iter=20)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(*load_breast_cancer(return_X_y=True))
    assert not hasattr(model, "coef_")


def test_an_unfinished_automatic_fit_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        SigmoidPerceptron(max_iter=3).fit(*load_breast_cancer(return_X_y=True))


def test_partial_fit_checks_its_classes():
    X, y = noisy(0, 20, 2)
    with pytest.raises(ValueError, match="`classes`"):
        SigmoidPerceptron().partial_fit(X[:1], y[:1])
    with pytest.raises(ValueError, match=r"labels \[2\]"):
        SigmoidPerceptron().partial_fit(X, y).partial_fit(X, y + 1)
