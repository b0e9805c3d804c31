"""The RBF model on Nyström features, against the exact model that it approximates."""

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_reference import gram, noisy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import separatrix
from separatrix import SVC, NystroemSVC
from separatrix.models.nystroem import nystroem_features, orthonormal_basis


@parametrize_with_checks([NystroemSVC()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_features_reproduce_the_kernel_on_the_landmarks_and_drop_repeats():
    X, _ = noisy(0, 700, 4)
    landmarks, basis = orthonormal_basis(X[[0, 1, 0, *range(2, 40)]], 0.5)
    features = nystroem_features(X, landmarks, 0.5, basis)
    assert len(landmarks) == 40
    assert_allclose(features @ features[:40].T, gram(X, X[:40], "rbf", 0.5), atol=1e-9)
    assert_allclose(nystroem_features(X[300:310], landmarks, 0.5, basis), features[300:310])
    assert nystroem_features(X[:0], landmarks, 0.5, basis).shape == (0, 40)


def test_with_every_row_a_landmark_it_is_the_exact_model():
    X, y = noisy(1, 100, 3)
    exact, ours = SVC().fit(X, y), NystroemSVC(loss="hinge", tol=1e-9).fit(X, y)
    assert ours.certificate_.objective == pytest.approx(exact.certificate_.objective, rel=1e-7)
    assert_allclose(ours.decision_function(X), exact.decision_function(X), atol=1e-4)


def test_few_landmarks_come_close_and_the_certificate_names_its_problem():
    X = np.random.default_rng(2).normal(size=(6000, 3))
    y = (X**2).sum(1) > 2.4
    exact, ours = SVC().fit(X, y), NystroemSVC(n_components=60, loss="hinge").fit(X, y)
    assert ours.certificate_.status == "optimal"
    assert "60 Nyström features" in ours.certificate_.problem
    assert ours.certificate_.objective >= exact.certificate_.lower_bound
    assert np.mean(ours.predict(X) == exact.predict(X)) > 0.99


def test_sparse_rows_threads_and_files_change_nothing(tmp_path):
    X, y = noisy(3, 900, 4, classes=3)
    model = NystroemSVC(n_components=30, n_jobs=1).fit(X, y)
    expected = model.decision_function(X)
    assert_array_equal(
        NystroemSVC(n_components=30, n_jobs=3).fit(X, y).decision_function(X), expected
    )
    sparse = NystroemSVC(n_components=30).fit(sp.csr_array(X), y)
    assert_allclose(sparse.decision_function(sp.csr_array(X)), expected, atol=1e-6)
    separatrix.save(model, tmp_path / "model")
    loaded = separatrix.load(tmp_path / "model")
    assert_array_equal(loaded.decision_function(X), expected)
    assert loaded.certificate_ == model.certificate_
