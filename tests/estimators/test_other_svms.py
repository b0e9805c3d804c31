"""The regressions, the ν forms and one class, against Clarabel and LIBSVM."""

import warnings
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_reference import clarabel_optimum, dense, gram, noisy
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import SVR, LinearSVR, NuSVC, NuSVR, OneClassSVM, load, save

KERNEL_KINDS = [SVR, NuSVR, NuSVC, OneClassSVM]
KERNEL = {"gamma": 0.4, "degree": 2, "coef0": 1.0}


# One check's classes allow no nu above 0.353.
@parametrize_with_checks(
    [SVR(), SVR(kernel="linear"), NuSVR(), LinearSVR(), NuSVC(nu=0.35), OneClassSVM()]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def draw(kind, n=170):
    """Rows away from the origin, their labels or targets, and weights."""
    (X, y), rng = noisy(n, n, 3), np.random.default_rng(n)
    targets = np.sin(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=n)
    return X + 1.5, y if kind is NuSVC else targets, rng.uniform(0.5, 2, n)


def stated(kind, **others):
    own = {SVR: {"C": 3.0}, NuSVR: {"C": 3.0, "nu": 0.3}, NuSVC: {"nu": 0.7}}.get(kind, {"nu": 0.2})
    return kind(**KERNEL | own | others)


@cache
def optimum(kind, kernel):
    (X, y, weights), model = draw(kind), stated(kind)
    K, zeros, one = gram(X, X, kernel, **KERNEL), np.zeros(len(y)), np.zeros(len(y), int)
    mass = getattr(model, "nu", 0) * weights.sum()
    if kind is OneClassSVM:
        return clarabel_optimum(K, zeros, zeros, weights, one, [mass])[2]
    if kind is NuSVC:
        bounds = -weights * (y == 0), weights * (y == 1)
        return clarabel_optimum(K, zeros, *bounds, y, [-mass / 2, mass / 2])[2]
    K, bounds = np.tile(K, (2, 2)), (3 * np.r_[zeros, -weights], 3 * np.r_[weights, zeros])
    if kind is SVR:
        return clarabel_optimum(K, np.r_[y - 0.1, y + 0.1], *bounds, np.r_[one, one], [0.0])[2]
    totals = [1.5 * mass, -1.5 * mass]
    return clarabel_optimum(K, np.r_[y, y], *bounds, np.r_[one, one + 1], totals)[2]


def objective(model, X, y, weights):
    """From the public attributes alone."""
    K = gram(X, X[model.support_], model.kernel, **KERNEL)
    coef, (b,) = dense(model.dual_coef_)[0], model.intercept_
    scores, square = K @ coef + b, coef @ K[model.support_] @ coef
    mass = getattr(model, "nu", 0) * weights.sum()
    if isinstance(model, OneClassSVM):
        return square / 2 + mass * b + weights @ np.maximum(0, -scores)
    if isinstance(model, NuSVC):
        rho, slack = mass / np.abs(coef).sum(), np.maximum(0, 1 - (2 * y - 1) * scores)
        return rho**2 * square / 2 + rho * (weights @ slack - mass)
    epsilon = model.epsilon_ if isinstance(model, NuSVR) else model.epsilon
    loss = weights @ np.maximum(0, np.abs(y - scores) - epsilon)
    return square / 2 + model.C * (mass * epsilon + loss)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_the_certificate_brackets_clarabels_optimum(kind, kernel):
    (X, y, weights), best = draw(kind), optimum(kind, kernel)
    for rows in (X, sp.csr_array(X)):
        model = stated(kind, kernel=kernel).fit(rows, y, weights)
        certificate = model.certificate_
        assert certificate.status == "optimal"
        assert certificate.lower_bound <= best + 1e-8 * abs(best)
        assert certificate.objective == pytest.approx(best, rel=1e-4)
        assert certificate.objective == pytest.approx(objective(model, X, y, weights), rel=1e-5)
        assert sp.issparse(model.dual_coef_) == sp.issparse(rows)


@pytest.mark.parametrize("limit", [{"max_iter": 0}, {"max_iter": 1}, {"max_time": 1e-9}])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_a_fit_cut_short_says_so_and_its_bounds_hold(kind, kernel, limit):
    (X, y, weights), best = draw(kind), optimum(kind, kernel)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = stated(kind, kernel=kernel, tol=1e-9, **limit).fit(X, y, weights)
    certificate, slack = model.certificate_, 1e-8 * abs(best)
    assert certificate.lower_bound - slack <= best <= certificate.objective + slack
    assert np.isfinite(model.predict(X)).all()
    if limit != {"max_iter": 1} or certificate.status == "stopped":
        assert (certificate.status, model.fit_status_) == ("stopped", 1)
        assert next(iter(limit)) in str(caught[0].message)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_the_attributes_are_libsvms(kind, kernel):
    X, y, _ = draw(kind)
    y = noisy(1, 170, 3, classes=3)[1] if kind is NuSVC and kernel == "rbf" else y
    ours = stated(kind, kernel=kernel, tol=1e-10)
    ours = ours.set_params(nu=0.3) if len(set(y)) == 3 else ours
    theirs = getattr(svm, kind.__name__)()
    shared = theirs.get_params().keys() - {"probability"}
    theirs.set_params(**{name: getattr(ours, name) for name in shared} | {"tol": 1e-8})
    ours.fit(X, y), theirs.fit(X, y)
    names = ["support_", "n_support_", "dual_coef_", "intercept_", "shape_fit_", "offset_", "coef_"]
    for name in names:
        assert hasattr(ours, name) == hasattr(theirs, name)
        if hasattr(ours, name):
            expected = np.asarray(getattr(theirs, name))
            assert np.shape(getattr(ours, name)) == expected.shape
            assert_allclose(getattr(ours, name), expected, atol=2e-3 * np.abs(expected).max())
    assert type(ours.n_iter_) is type(theirs.n_iter_)
    method = "predict" if kind in (SVR, NuSVR) else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=5e-3)


@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_a_given_kernel_gives_the_same_model(kind):
    X, y, weights = draw(kind, 90)
    weights[::7], own = 0, {"gamma": "scale", "degree": 3, "coef0": 0.0}
    expected = stated(kind).fit(X, y, weights)
    function = stated(kind, kernel=lambda A, B: gram(A, B, gamma=0.4), **own).fit(X, y, weights)
    stored = stated(kind, kernel="precomputed").fit(K := gram(X, X, gamma=0.4), y, weights)
    assert weights[expected.support_].all()
    for model, rows in [(function, X), (stored, K)]:
        assert model.certificate_.status == "optimal"
        assert_allclose(model.predict(rows), expected.predict(X), atol=1e-5)
    assert stated(kind, kernel="sigmoid").fit(X / 9, y).certificate_.status == "stationary"


@pytest.mark.parametrize("kind", [*KERNEL_KINDS, LinearSVR])
def test_a_warm_start_saves_work(kind):
    X, y, _ = draw(kind, 1200)
    cold = LinearSVR(loss="squared_epsilon_insensitive") if kind is LinearSVR else stated(kind)
    warm = clone(cold).set_params(warm_start=True).fit(X, y).fit(X, y)
    assert warm.n_iter_ < cold.fit(X, y).n_iter_
    for rows in (slice(100, 400), slice(None)):
        expected = cold.fit(X[rows, :2], y[rows]).certificate_.objective
        assert warm.fit(X[rows, :2], y[rows]).certificate_.objective == pytest.approx(
            expected, 2e-4
        )


@pytest.mark.parametrize("kind", [*KERNEL_KINDS, LinearSVR])
def test_a_saved_model_predicts_the_same(kind, tmp_path):
    X, y, _ = draw(kind, 60)
    for model in [kind()] if kind is LinearSVR else [kind(), stated(kind, kernel="linear")]:
        save(model.fit(X, y), tmp_path / "model")
        again = load(tmp_path / "model")
        assert (again.predict(X) == model.predict(X)).all()
        assert again.certificate_ == model.certificate_
