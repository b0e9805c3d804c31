"""SVC as a scikit-learn estimator: its conventions, probabilities and errors."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from commands import real_data
from kernel_reference import noisy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import SVC


@parametrize_with_checks([SVC(), SVC(kernel="precomputed"), SVC(kernel="linear")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 4])
def test_label_top_score_and_most_probable_class_agree(classes):
    X, y = noisy(0, 100, 2, classes)
    new = np.random.default_rng(1).normal(size=(2000, 2))
    model = SVC(probability=True).fit(X, y)
    chances, scores = model.predict_proba(new), model.decision_function(new)
    assert_allclose(chances.sum(1), 1)
    assert_array_equal(model.predict(new), chances.argmax(1))
    assert_array_equal(model.predict(new), scores >= 0 if classes == 2 else scores.argmax(1))
    assert_allclose(model.predict_log_proba(new), np.log(chances), atol=1e-12)


def test_probabilities_are_near_the_truth_even_when_the_fit_is_overconfident():
    X, y = noisy(1, 3000, 2)
    truth = expit(X @ [2, -1])
    smooth = SVC(probability=True, gamma=0.02).fit(X, y).predict_proba(X)[:, 1]
    assert np.abs(smooth - truth).mean() < 0.03
    coins = np.random.default_rng(0).integers(2, size=300)
    memorised = SVC(probability=True, C=1e3, gamma=100).fit(X[:300], coins)
    assert np.abs(memorised.predict_proba(X[:300]) - 0.5).max() < 0.25


@pytest.mark.parametrize("rare", [1, 2, 3])
def test_probabilities_with_a_rare_class(rare):
    rng = np.random.default_rng(rare)
    y = np.repeat([0, 1, 2], [30, 30, rare])
    X = rng.normal(size=(len(y), 2)) / 4 + np.array([[0, 0], [4, 0], [0, 4]])[y]
    assert_array_equal(SVC(probability=True, C=10).fit(X, y).predict_proba(X).argmax(1), y)


def test_containers_and_precisions_give_the_same_model():
    X, y = noisy(7, 50, 4)
    X = np.where(np.abs(X) < 0.5, 0, X).astype(np.float32)
    expected = SVC().fit(X.astype(float), y).decision_function(X.astype(float))
    wide_indices = sp.csr_array(X)
    wide_indices.indices = wide_indices.indices.astype(np.int64)
    wide_indices.indptr = wide_indices.indptr.astype(np.int64)
    for rows in (X, np.asfortranarray(X), X.tolist(), sp.coo_matrix(X), wide_indices):
        model = pickle.loads(pickle.dumps(SVC().fit(rows, y)))
        assert_allclose(model.decision_function(rows), expected, atol=1e-9)
        assert_allclose(model.decision_function(X), expected, atol=1e-9)


@pytest.mark.parametrize("rows", [1, 5])
def test_missing_values_are_named(rows):
    X, y = noisy(2, 30, 3)
    model = SVC().fit(X, y)
    X[0, 2] = np.inf
    for call in (lambda: model.predict(X[:rows]), lambda: SVC().fit(X, y)):
        with pytest.raises(ValueError, match="infinity at row 0, column 2"):
            call()


def test_overflow_is_refused():
    X, y = noisy(2, 30, 3)
    with pytest.raises(ValueError, match="overflows float64"):
        SVC(kernel="poly", gamma=1, degree=9).fit(X * 1e30, y)


def test_the_libsvm_guides_figures():
    (X, y), (new, truth) = (load_svmlight_file(real_data(f"svmguide1{s}.gz")) for s in ("", ".t"))
    X, new = X.toarray(), new.toarray()
    assert SVC(gamma=0.25).fit(X, y).score(new, truth) == pytest.approx(0.66925, abs=1e-3)
    scaler = MinMaxScaler((-1, 1)).fit(X)
    X, new = scaler.transform(X), scaler.transform(new)
    assert SVC(gamma=0.25).fit(X, y).score(new, truth) == pytest.approx(0.9615, abs=1e-3)
    assert SVC(C=2, gamma=2).fit(X, y).score(new, truth) == pytest.approx(0.96875, abs=1e-3)


@pytest.mark.parametrize("n_classes", [2, 7])
def test_one_row_scores_as_it_does_among_others(n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(700, 5)), rng.integers(n_classes, size=700)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    new = np.r_[X[:3] + 0.1, [[1e3] * 5]]
    singly = np.concatenate([model.decision_function(row[None]) for row in new])
    np.testing.assert_allclose(singly, model.decision_function(new), atol=1e-12)
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        model.predict([[0, np.nan, 0, 0, 0]])
