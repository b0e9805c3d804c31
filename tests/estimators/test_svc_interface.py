"""SVC as a scikit-learn estimator: its conventions, probabilities and errors."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from commands import real_data
from kernel_reference import gram, noisy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_iris, load_svmlight_file
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import SVC
from separatrix.estimators.kernel.sigmoids import HeldOut, fit_sigmoids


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


def rare_positives(seed, rows, share=0.05):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share).astype(int)
    return rng.normal(size=(rows, 2)) + y[:, None], y


@pytest.mark.parametrize("classes", [2, 3])
def test_class_weights_count_in_the_calibration_as_sample_weights_do(classes):
    (X, y), (new, truth) = rare_positives(0, 600), rare_positives(1, 2000)
    y[(X[:, 0] < -1) & (y == 0)] = 0 if classes == 2 else 2
    by_class = SVC(gamma=0.5, class_weight="balanced", probability=True).fit(X, y)
    by_row = SVC(gamma=0.5, probability=True).fit(X, y, by_class.class_weight_[y])
    assert_allclose(by_class.predict_proba(new), by_row.predict_proba(new), atol=1e-12)
    assert (by_class.predict(new)[truth == 1] == 1).mean() > 0.5


@pytest.mark.parametrize(("kernel", "width"), [("rbf", 24), ("rbf", 6), ("linear", 12)])
def test_probabilities_of_many_classes_are_calibrated(kernel, width):
    rng, y = np.random.default_rng(0), np.arange(1000) % 50
    centres = rng.normal(size=(50, width))
    X, new = (centres[y] + rng.normal(size=(len(y), width)) for _ in range(2))
    chances = SVC(kernel=kernel, probability=True).fit(X, y).predict_proba(new)
    assert chances.max(axis=1).mean() == pytest.approx((chances.argmax(1) == y).mean(), abs=0.05)


def test_a_table_of_counts_is_calibrated_as_its_rows_are():
    rates = np.array([0.7, 0.65, 0.35, 0.3, 0.25, 0.1])
    X, counts = np.eye(6).repeat(2, axis=0), np.round(800 * np.c_[rates, 1 - rates]).ravel()
    chances = SVC(probability=True).fit(X, np.tile([1, 0], 6), counts).predict_proba(np.eye(6))
    assert_allclose(chances[:, 1], [0.675] * 2 + [0.25] * 4, atol=0.01)  # the SVM's scores are ±1


def test_the_sigmoid_is_platts():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [70, 30])
    scores, weights = rng.normal(size=100) + 2 * y, rng.uniform(1, 3, 100)
    held_out = HeldOut(scores[:, None].copy(), weights, np.ones(100), np.array([0, 70, 100]))
    fit_sigmoids(held_out, 0, found := np.zeros((2, 1)))
    weights = weights / weights.mean()
    doubts = 1 / (np.bincount(y, weights) + 2)
    targets = np.where(y, 1 - doubts[1], doubts[0])
    design, family = np.c_[scores, np.ones(100)], sm.families.Binomial()
    assert_allclose(
        found[:, 0], sm.GLM(targets, design, family, var_weights=weights).fit().params, 1e-5
    )


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_fitted_attributes_give_the_calibrated_scores(container):
    X, y = rare_positives(0, 200, share=0.25)
    line = SVC(kernel="linear", probability=True).fit(container(X), y)
    assert_allclose((X @ line.coef_.T)[:, 0] + line.intercept_, line.decision_function(X))
    model = SVC(gamma=0.5, probability=True).fit(container(X), y)
    scores = (gram(X, X[model.support_], "rbf", 0.5) @ model.dual_coef_.T)[:, 0] + model.intercept_
    assert_allclose(scores, model.decision_function(X), atol=1e-10)


def test_the_fitted_attributes_give_the_calibrated_scores_of_pairs():
    X, y = load_iris(return_X_y=True)
    model = SVC(kernel="linear", probability=True, decision_function_shape="ovo").fit(X, y)
    assert_allclose(X @ model.coef_.T + model.intercept_, model.decision_function(X))
    first_two = slice(0, model.n_support_[:2].sum())
    assert_allclose(
        model.dual_coef_[0, first_two] @ model.support_vectors_[first_two], model.coef_[0]
    )


@pytest.mark.parametrize("cache_size", [1024, 12])  # the whole matrix is stored, or a tile's
def test_tiles_of_pairs_give_libsvms_scores(cache_size):
    rng = np.random.default_rng(0)
    y = rng.integers(100, size=1300)
    X = rng.normal(size=(100, 5))[y] + rng.normal(size=(1300, 5))
    options = {"decision_function_shape": "ovo", "C": 3}
    ours = SVC(cache_size=cache_size, tol=1e-9, **options).fit(X, y)
    theirs = sklearn.svm.SVC(tol=1e-8, **options).fit(X, y)
    assert ours.certificate_.status == "optimal"
    assert_allclose(ours.decision_function(X[:5]), theirs.decision_function(X[:5]), atol=5e-3)


@pytest.mark.parametrize("argument", [{"gamma": 0.1}, {"degree": 2}, {"coef0": 1}])
def test_arguments_that_a_kernel_function_would_not_get_are_refused(argument):
    with pytest.raises(ValueError, match=f"{next(iter(argument))}=.* no effect"):
        SVC(kernel=polynomial_kernel, **argument).fit(*noisy(0, 30, 2))
