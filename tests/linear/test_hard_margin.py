"""C = inf: the hard margin or the proof that there is none, and logistic fits with no optimum."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear_reference import documents, many_classes, noisy
from scipy.special import logit
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning

from separatrix import LinearSVC, LogisticRegression, NotSeparableError, SeparationWarning


def hard(X, y, sample_weight=None, **parameters):
    return LinearSVC(**{"loss": "hinge", "C": np.inf} | parameters).fit(X, y, sample_weight)


def assert_exact(model, X, y):
    margins = (2 * y - 1) * model.decision_function(X)
    assert model.certificate_.status == "optimal" and model.certificate_.relative_gap < 1e-6
    assert margins.min() >= 1 - 1e-6
    np.testing.assert_allclose(margins[model.support_], 1, atol=1e-6)
    assert np.abs(model.dual_coef_).sum() == pytest.approx(4 / model.margin_**2, rel=1e-5)


def assert_proof(error, X, y):
    weights = error.weights
    assert weights.shape == y.shape and weights.min() >= 0
    np.testing.assert_allclose(np.bincount(y, weights), 1)
    sizes = abs(X).max(axis=0)
    sizes = sizes.toarray() if sp.issparse(sizes) else sizes
    assert (np.abs(X.T @ (weights * (2 * y - 1))) <= 1e-9 * sizes).all()


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_iris_setosa_against_versicolor(loss):
    X, y = (part[:100] for part in load_iris(return_X_y=True))
    model = hard(X, y, loss=loss)
    assert model.margin_ == pytest.approx(1.63511, abs=5e-6)
    assert model.support_.tolist() == [23, 41, 98]
    assert_exact(model, X, y)
    np.testing.assert_allclose(model.distance(X[model.support_]), model.margin_ / 2)
    np.testing.assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_a_point_on_the_boundary_is_positive(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 10, (9, 1 + seed % 3)) + 100.0 * (seed % 2)
    heights = X @ rng.integers(1, 4, X.shape[1])
    for y in (heights > heights.mean(), heights <= heights.mean()):
        model = LinearSVC(loss="hinge", C=np.inf).fit(X, y)
        scores = model.decision_function(X)
        assert model.certificate_.status == "optimal"
        assert np.where(y, scores, -scores).min() >= 1
        above, below = X[np.isclose(scores, 1)], X[np.isclose(scores, -1)]
        assert model.predict(np.vstack((above[:, None] + below) / 2)).all()


def test_the_hard_margin_reaches_a_tiny_tol():
    model = LinearSVC(C=np.inf, tol=2e-12).fit([[0, 0], [-2, 1], [2, 2], [3, 2]], [0, 0, 1, 1])
    assert model.certificate_.status == "optimal"
    assert model.predict([[1, 1]]) == 1


def test_raw_breast_cancer_is_barely_separable():
    X, y = load_breast_cancer(return_X_y=True)
    model = hard(X, y)
    assert_exact(model, X, y)
    spread, v, b = X.std(axis=0), cp.Variable(30), cp.Variable()
    margins = cp.multiply(2 * y - 1, (X - X.mean(axis=0)) / spread @ v + b)
    cp.Problem(cp.Minimize(cp.norm(v / spread)), [margins >= 1]).solve(solver="CLARABEL")
    assert model.margin_ == pytest.approx(2 / np.linalg.norm(v.value / spread), rel=1e-5)


@pytest.mark.parametrize("shape", [(20_000, 8), (40, 500), (1500, 4000)])
def test_separable_data_of_any_shape(shape):
    X, y = documents(0, *shape) if shape == (1500, 4000) else noisy(0, *shape)
    if shape[1] == 8:
        X, y = X * np.geomspace(0.01, 100, 8) + 1000, (X.sum(axis=1) > 1).astype(int)
    assert_exact(hard(X, y), X, y)


def test_a_fit_that_outgrows_the_largest_system_says_so(monkeypatch):
    for module in ("linear.hard_margin", "estimators.reporting"):
        monkeypatch.setattr(f"separatrix.{module}.LARGEST_SYSTEM", 40)
    with pytest.warns(ConvergenceWarning, match="solved on 40 rows at most"):
        assert hard(*noisy(0, 100, 300)).certificate_.status == "stopped"


def test_xor_has_the_centre_in_both_hulls():
    X, y = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])
    with pytest.raises(NotSeparableError, match="finite C") as caught:
        hard(X, y)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(caught.value)).weights, 0.5)


@pytest.mark.parametrize("kind", ["noise", "one stray row", "touching", "wide twins", "text twins"])
def test_inseparable_data_comes_with_its_proof(kind):
    X, y = noisy(0, 20_000, 6)
    if kind == "one stray row":
        y = (X[:, 0] > 0).astype(int)
        y[np.argmin(np.abs(X[:, 0] - 0.5))] = 0
    elif kind == "touching":
        X, y = np.array([[0.0], [1], [1], [2]]), np.array([0, 0, 1, 1])
    elif kind != "noise":
        X, y = noisy(1, 30, 300) if kind == "wide twins" else documents(0, 1500, 4000)
        X, y = X[np.r_[0 : len(y), 7]], np.r_[y, 1 - y[7]]
    with pytest.raises(NotSeparableError) as caught:
        hard(X, y)
    assert_proof(caught.value, X, y)


def test_the_proof_indexes_the_callers_rows_and_names_the_class():
    X, y = load_iris(return_X_y=True)
    weights = np.r_[np.zeros(5), np.ones(145)]
    with pytest.raises(NotSeparableError, match="Class 1 and the other classes") as caught:
        hard(X, y, weights)
    assert not caught.value.weights[:5].any()
    assert_proof(caught.value, X, (y == 1).astype(int))


@pytest.mark.parametrize("unit", [1e-4, 1e-30, 1e12])
def test_an_unpenalised_fit_is_independent_of_units(unit):
    X, y = np.repeat([0.0, unit], 10)[:, None], np.array([1] * 2 + [0] * 8 + [1] * 8 + [0] * 2)
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(model.coef_, [[2 * logit(0.8) / unit]], rtol=1e-9)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], np.repeat([0.2, 0.8], 10))


def test_quasi_separation_approaches_its_infimum():
    X, y = np.array([0.0] * 6 + [1.0] * 4)[:, None], np.array([0, 1] * 3 + [1] * 4)
    with pytest.warns(SeparationWarning, match="column 0"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.certificate_.status == "separated"
    assert model.certificate_.objective == pytest.approx(6 * np.log(2), rel=1e-8)
    assert model.certificate_.lower_bound <= 6 * np.log(2) * (1 + 1e-12)
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.5, 1], atol=1e-6)


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize(
    ("kind", "columns"),
    [("alone", ["b"]), ("together", ["a", "c"]), ("rare", ["d"]), ("difference", ["c", "d"])],
)
def test_the_separating_columns_are_named(kind, columns, n):
    X, y = noisy(0, n, 4)
    if kind in ("alone", "together"):
        y = (X[:, 1] > 0.3 if kind == "alone" else X[:, 0] > X[:, 2]).astype(int)
    else:
        marked = np.isin(np.arange(n), np.flatnonzero(y)[:4])
        X[:, 3] = marked + (X[:, 2] if kind == "difference" else 0)
    frame = pd.DataFrame(X * [1, 100, 1e-3, 1], columns=list("abcd"))
    with pytest.warns(SeparationWarning, match=", ".join(map(repr, columns))):
        model = LogisticRegression(C=np.inf).fit(frame, y)
    assert frame.columns[model.separating_columns_].tolist() == columns
    assert model.score(frame, y) >= (1.0 if kind in ("alone", "together") else 0.75)


def test_one_separable_class_among_three():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(SeparationWarning):
        model = LogisticRegression(penalty=None).fit(X, y)
    assert {2, 3} <= set(model.separating_columns_) and model.score(X, y) > 0.98


def test_wide_text_is_separated():
    X, y = documents(0, 800, 6000)
    with pytest.warns(SeparationWarning, match="more"):
        assert LogisticRegression(C=np.inf).fit(X, y).score(X, y) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(6))
def test_collinear_columns_and_confident_rows_are_not_separation(classes, seed):
    X, y = many_classes(seed, 2000, 3, classes)
    X = np.round(X * 2**20) / 2**20  # so that the difference below is exact
    X[:20] *= 30
    y[:20] = LogisticRegression().fit(X[20:], y[20:]).predict(X[:20])
    groups = np.eye(3)[np.arange(2000) % 3]
    plain = LogisticRegression(C=np.inf).fit(np.c_[X, groups[:, 1:]], y)
    collinear = LogisticRegression(C=np.inf).fit(np.c_[X, groups, X[:, 0] - X[:, 1]], y)
    assert plain.certificate_.status == collinear.certificate_.status == "optimal"
    assert collinear.certificate_.objective == pytest.approx(
        plain.certificate_.objective, rel=1e-10
    )


def test_rare_levels_in_a_long_table_are_separation():
    rng = np.random.default_rng(0)
    levels = np.minimum(rng.geometric(0.15, size=(3, 30_000)), 40) - 1
    X = sp.hstack([sp.eye_array(40, format="csr")[each] for each in levels], format="csr")
    y = (X @ rng.normal(size=120) + rng.logistic(size=30_000) > 1) & (levels[0] != 30)
    with pytest.warns(SeparationWarning):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert 30 in model.separating_columns_
