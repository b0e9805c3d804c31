"""The regressions, the ν forms and one class, against Clarabel and LIBSVM."""

import re
import warnings
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_reference import clarabel_optimum, dense, gram, noisy
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import SVC, SVR, LinearSVR, NuSVC, NuSVR, OneClassSVM, load, save
from separatrix.control import forcing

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
        gain = mass - weights @ np.maximum(0, 1 - (2 * y - 1) * scores)
        return -(gain**2) / (2 * square)  # at the best ρ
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
    if kind is NuSVR and ours.method_ == "linear":  # those are of an SVR at almost the best ε
        names.remove("dual_coef_")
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


@pytest.mark.parametrize("kind", [NuSVC, NuSVR])
def test_the_linear_solvers_bracket_the_optimum_of_a_nu_form(kind):
    (X, y, weights), best = draw(kind), optimum(kind, "linear")
    with forcing("linear"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for max_iter in (0, 1, 2, 3, 4, 6, -1):
            model = stated(kind, kernel="linear", max_iter=max_iter).fit(X, y, weights)
            proof = model.certificate_
            assert proof.lower_bound <= best <= proof.objective + 1e-8 * abs(best)
    assert (model.method_, proof.status) == ("linear", "optimal")
    assert objective(model, X, y, weights) == pytest.approx(best, rel=1e-4)
    assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-4)


@pytest.mark.parametrize("kind", [SVR, NuSVR, NuSVC])
def test_the_linear_kernel_takes_many_raw_rows(kind):
    X, y, _ = draw(kind, 1500)
    model = stated(kind, kernel="linear", warm_start=True)
    for _ in range(2):
        model.fit(X * [1e4, 1, 1e-2] + [0, 2000, 0], y)
        assert (model.method_, model.certificate_.status) == ("linear", "optimal")


@pytest.mark.parametrize("spread", [1.0, 1e6])
@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_prices_are_solved_as_the_same_problem_in_small_units(kind, spread):
    X, y, _ = draw(kind, 500)
    small, prices = kind().fit(X, y), 1e7 + spread * y
    assert kind().fit(X, prices).certificate_.status == "optimal"
    same = kind(C=spread, **{"epsilon": 0.1 * spread} if kind is SVR else {}).fit(X, prices)
    assert same.certificate_.status == "optimal"
    assert same.certificate_.objective == pytest.approx(
        spread**2 * small.certificate_.objective, 2e-4
    )


def test_a_nu_form_is_its_plain_form_at_the_value_that_it_finds():
    X, y, _ = draw(NuSVR, 150)
    model = NuSVR(nu=0.3).fit(X, y)
    assert_allclose(SVR(epsilon=model.epsilon_).fit(X, y).predict(X), model.predict(X), atol=1e-6)
    assert np.mean(np.abs(y - model.predict(X)) > model.epsilon_ + 1e-9) <= 0.3
    assert len(model.support_) >= 0.3 * 150
    model = NuSVC().fit(X, labels := y > np.median(y))
    plain = SVC(C=np.abs(model.dual_coef_).max()).fit(X, labels)
    assert_allclose(plain.decision_function(X), model.decision_function(X), atol=1e-6)
    assert plain.margin_ == pytest.approx(model.margin_)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_infeasible_nu_is_refused_with_the_largest_that_works(kernel):
    y = np.repeat(["a", "b", "c"], [900, 200, 100])
    X = np.random.default_rng(0).normal(size=(1200, 2)) + 4 * np.c_[y == "b", y == "c"]
    for weights, most in [(None, 0.2), (1 + (y == "c") / 2, 2 / 7)]:
        with pytest.raises(ValueError, match=r"nu is infeasible.*'c' and 'a'") as refusal:
            NuSVC(kernel=kernel).fit(X, y, weights)
        named = float(re.search(r"at most ([\d.]+)", str(refusal.value))[1])
        assert most - 1e-6 < named <= most
        assert NuSVC(kernel=kernel, nu=named).fit(X, y, weights).certificate_.status == "optimal"
    assert NuSVC(kernel=kernel, nu=0.9, class_weight="balanced").fit(X, y).score(X, y) > 0.9


def test_class_weights_are_sample_weights_until_they_rule_out_nu():
    X, y, _ = draw(NuSVC, 100)
    by_class, by_row = NuSVC(class_weight={1: 2}).fit(X, y), NuSVC(gamma="scale")
    by_row.set_params(gamma=by_class.gamma_).fit(X, y, 1 + y)
    assert_allclose(by_class.decision_function(X), by_row.decision_function(X))
    with pytest.warns(UserWarning, match="allow a nu of at most 0.01"):
        assert NuSVC(class_weight={1: 150}).fit(X, y).predict(X).all()


def test_nu_svc_gives_probabilities_that_agree_with_its_labels():
    X, y = noisy(1, 150, 3, classes=3)
    model = NuSVC(nu=0.3, probability=True).fit(X, y)
    assert (model.predict_proba(X).argmax(axis=1) == model.predict(X)).all()
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (NuSVC(nu=0.05, kernel="linear"), "Increase nu"),
        (NuSVC(nu=0.05, kernel="poly", degree=2), "Increase nu"),
        (OneClassSVM(kernel="linear"), "Use kernel='rbf'"),
    ],
)
def test_where_the_best_w_is_zero_the_fit_ends_soon_and_says_why(model, advice):
    with pytest.warns(ConvergenceWarning, match=advice):
        model.fit(*noisy(0, 900, 3))
    assert model.certificate_.status == "stopped" and np.max(model.n_iter_) < 20


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "linear"])
@pytest.mark.parametrize(("n", "nu"), [(1, 0.5), (30, 0.01), (100, 0.07), (900, 0.1), (900, 1)])
def test_at_most_a_share_nu_of_the_training_rows_are_outliers(kernel, n, nu):
    X = np.round(3 + np.random.default_rng(n).normal(size=(n, 2)), 1)  # with twins
    for rows, limit in [(X, -1), (X.astype(np.float32), -1), (sp.csr_array(X), 0)]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if limit == 0 else "error")
            model = OneClassSVM(kernel=kernel, nu=nu, gamma=0.1, max_iter=limit).fit(rows)
        assert np.mean(model.predict(rows) == -1) <= nu <= len(model.support_) / n
        assert (
            sum(model.predict(rows[[row]])[0] == -1 for row in range(min(n, 100))) <= nu * n + 1e-9
        )
    assert_allclose(model.score_samples(X) - model.offset_, model.decision_function(X), atol=1e-9)


def test_an_infinite_c_keeps_every_error_within_epsilon():
    X, y, _ = draw(SVR, 60)
    model = SVR(C=np.inf, gamma=3).fit(X, y)
    assert model.certificate_.status == "optimal" and np.abs(model.predict(X) - y).max() <= 0.1
    with pytest.raises(ValueError, match="Use a finite C"):
        SVR(C=np.inf, kernel="linear").fit(X, y)
