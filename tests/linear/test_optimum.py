"""Every linear fit reaches Clarabel's optimum, and its certificate never claims too much."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import (
    LOSSES,
    assert_certified,
    documents,
    estimator,
    many_classes,
    noisy,
    objective,
    optimum,
)
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from separatrix import LinearSVC, LogisticRegression
from separatrix.control import forcing

PENALISED = [(loss, 0.0) for loss in LOSSES] + [
    ("logistic", 1.0),
    ("logistic", 0.3),
    ("squared_hinge", 1.0),
]


@pytest.fixture(params=["compiled", "general"])
def either_method(request):
    """Small problems have solvers of their own, which would hide the others from Clarabel."""
    if request.param == "compiled":
        yield
        return
    loss, l1_ratio = map(request.node.callspec.params.get, ("loss", "l1_ratio"))
    smooth = "proximal Newton" if l1_ratio else "Newton"
    with forcing("smoothed hinge" if loss == "hinge" else smooth):
        yield


def awkward(kind, seed):
    X, y = noisy(seed, 80, 5)
    rng = np.random.default_rng(seed)
    return {
        "plain": lambda: (X, y),
        "scales": lambda: (X * [1e-6, 1e-2, 1, 1e3, 1e6], y),
        "offsets": lambda: (X + np.array([0, 1e2, -1e4, 1e6, 3]), y),
        "constant and twin columns": lambda: (np.c_[X, np.full(80, 7.0), X[:, :2]], y),
        "opposite twin rows": lambda: (np.r_[X, X[:9]], np.r_[y, 1 - y[:9]]),
        "wide": lambda: (np.c_[X, rng.normal(size=(80, 150))], y),
        "lone row": lambda: (X, (np.arange(80) == 3).astype(int)),
        "outlier": lambda: (np.r_[X, [[1e9, 0, 0, 0, 0]]], np.r_[y, 1]),
    }[kind]()


@pytest.mark.parametrize(("loss", "l1_ratio"), PENALISED)
@pytest.mark.parametrize(
    "kind",
    ["plain", "scales", "offsets", "constant and twin columns", "opposite twin rows", "wide",
     "lone row"],
)  # fmt: skip
@pytest.mark.usefixtures("either_method")
def test_reaches_the_optimum(kind, loss, l1_ratio):
    for seed, C in enumerate((0.05, 30.0)):
        X, y = awkward(kind, seed)
        model = estimator(loss, l1_ratio, C=C).fit(X, y)
        assert_certified(model, X, y, loss, optimum(X, y, loss, C, l1_ratio), l1_ratio)


@pytest.mark.parametrize("loss", LOSSES)
def test_an_outlier_on_its_right_side_changes_nothing(loss):
    with_outlier = estimator(loss).fit(*awkward("outlier", 0))
    without = estimator(loss).fit(*awkward("plain", 0))
    assert with_outlier.certificate_.status == "optimal"
    np.testing.assert_allclose(with_outlier.coef_, without.coef_, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("loss", "l1_ratio"), PENALISED)
@pytest.mark.usefixtures("either_method")
def test_weights_and_no_intercept(loss, l1_ratio):
    X, y = noisy(5, 70, 4)
    X, weights = X + 2, np.random.default_rng(0).lognormal(size=70)
    model = estimator(loss, l1_ratio, fit_intercept=False).fit(X, y, weights)
    best = optimum(X, y, loss, 1.0, l1_ratio, weights, fit_intercept=False)
    assert_certified(model, X, y, loss, best, l1_ratio, weights)
    assert model.intercept_ == 0


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.usefixtures("either_method")
def test_softmax(l1_ratio, container):
    X, y = many_classes(0, 90, 6, 4)
    X = X * [1, 10, 100, 0.1, 1, 1] + [0, 0, 0, 0, 1e4, 0]
    model = LogisticRegression(l1_ratio=l1_ratio).fit(container(X), y)
    assert_certified(model, X, y, "logistic", optimum(X, y, "logistic", 1.0, l1_ratio), l1_ratio)


@pytest.mark.parametrize(("loss", "l1_ratio"), PENALISED)
@pytest.mark.parametrize("max_iter", [0, 1, 2, 4])
@pytest.mark.usefixtures("either_method")
def test_an_early_stop_has_a_true_bound_and_says_so(loss, l1_ratio, max_iter):
    X, y = load_breast_cancer(return_X_y=True)
    best = estimator(loss, l1_ratio).fit(X, y)
    best = objective(X, y, best.coef_, best.intercept_, loss, 1.0, l1_ratio)
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}"):
        model = estimator(loss, l1_ratio, max_iter=max_iter).fit(X, y)
    certificate = model.certificate_
    assert certificate.status == "stopped"
    assert np.max(model.n_iter_) == max_iter
    assert 0 <= certificate.lower_bound <= best < certificate.objective
    value = objective(X, y, model.coef_, model.intercept_, loss, 1.0, l1_ratio)
    assert certificate.objective == pytest.approx(value, rel=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("loss", "l1_ratio"), PENALISED)
@pytest.mark.usefixtures("either_method")
def test_no_bound_on_the_way_exceeds_clarabels_optimum(loss, l1_ratio):
    X, y = awkward("scales", 3)
    best = optimum(X, y, loss, 2.0, l1_ratio)
    for max_iter in range(1, 12):
        model = estimator(loss, l1_ratio, C=2.0, max_iter=max_iter).fit(X, y)
        assert model.certificate_.lower_bound <= best * (1 + 1e-10)


def large(kind):
    """Problems that are large enough for the methods that small ones never reach."""
    if kind == "tall":
        X, y = noisy(1, 30_000, 30)
        return X * np.geomspace(1e-2, 1e3, 30) + 50, y
    if kind == "repeated rows":
        X, y = noisy(2, 20_000, 4)
        return np.round(X), y
    if kind == "mostly zeros":
        X, y = documents(3, 3000, 120, length=6)
        return X.toarray(), y
    if kind == "long text":
        return documents(7, 12_000, 60_000, length=100)
    if kind == "stiff text":
        X, y = documents(4, 6000, 5000)
        return 8 * X, y
    return documents(5, 2500, 6000) if kind == "text" else noisy(6, 150, 3000)


@pytest.mark.parametrize(("loss", "l1_ratio"), PENALISED)
@pytest.mark.parametrize(
    "kind", ["tall", "repeated rows", "mostly zeros", "text", "long text", "stiff text", "wide"]
)
def test_large_problems_are_certified(kind, loss, l1_ratio):
    X, y = large(kind)
    C = 5.0 if kind == "text" and l1_ratio else 1.0
    model = estimator(loss, l1_ratio, C=C).fit(X, y)
    assert_certified(model, X, y, loss, l1_ratio=l1_ratio)
    if loss != "logistic" and not l1_ratio:
        # The multipliers prove the bound a second time, with none of the library's code.
        signs, pulls = 2 * y[model.support_] - 1, model.dual_coef_[0]
        multipliers, weights = signs * pulls, X[model.support_].T @ pulls
        assert multipliers.min() > 0 and abs(pulls.sum()) <= 1e-10 * multipliers.sum()
        assert loss != "hinge" or multipliers.max() <= C
        squares = (multipliers**2).sum() / (4 * C) * (loss != "hinge")
        dual = multipliers.sum() - 0.5 * weights @ weights - squares
        assert dual == pytest.approx(model.certificate_.lower_bound, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("kind", ["tall", "many weights", "text"])
def test_large_softmax_meets_the_conditions_of_optimality(kind, l1_ratio):
    X, y = {
        "tall": lambda: many_classes(1, 20_000, 10, 7),
        "many weights": lambda: many_classes(2, 1500, 150, 30),
        "text": lambda: documents(3, 1500, 3000, k=5),
    }[kind]()
    C = 3.0 if kind == "text" else 0.1
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
    assert_certified(model, X, y, "logistic", l1_ratio=l1_ratio)
    pulls = C * (X.T @ (np.eye(y.max() + 1)[y] - model.predict_proba(X))).T
    if l1_ratio:
        used = model.coef_ != 0
        assert 0 < used.sum() < used.size and np.abs(pulls).max() < 1.001
        np.testing.assert_allclose(pulls[used], np.sign(model.coef_[used]), atol=1e-3)
    else:
        assert np.sum((pulls - model.coef_) ** 2) < 1e-4 * model.certificate_.objective


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n", [200, 5000])
def test_a_tiny_c_still_points_the_right_way(loss, n):
    X, y = noisy(0, n, 4)
    y[: n // 4] = 0
    tiny, small = (estimator(loss, C=C).fit(X, y) for C in (1e-10, 1e-6))
    assert tiny.certificate_.status == "optimal"
    np.testing.assert_allclose(1e4 * tiny.coef_, small.coef_, atol=0.05 * abs(small.coef_).max())
    assert tiny.coef_[0] @ (X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)) > 0


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scale", [1e-100, 1e-20, 1e20, 1e100])
@pytest.mark.usefixtures("either_method")
def test_any_scale(loss, scale):
    X, y = noisy(0, 100, 3)
    assert estimator(loss).fit(X * scale, y).certificate_.status == "optimal"


def test_an_interval_of_intercepts_gives_its_midpoint():
    X, y = np.array([[0.0], [1.0], [2.0], [7.0]]), [0, 0, 1, 1]
    model = LinearSVC(loss="hinge", C=0.001).fit(X, y)
    # Every row is inside the margin, so w = C Σ y x, and b is free until an outer row reaches it.
    np.testing.assert_allclose(model.coef_, [[0.008]])
    np.testing.assert_allclose(model.intercept_, [(-1 + (1 - 7 * 0.008)) / 2])


def test_one_against_the_rest_sums_its_subproblems():
    X, y = many_classes(0, 120, 4, 3)
    model = LinearSVC(loss="hinge").fit(X, y)
    parts = [LinearSVC(loss="hinge").fit(X, y == k) for k in range(3)]
    np.testing.assert_array_equal(model.coef_, np.vstack([part.coef_ for part in parts]))
    assert model.certificate_.objective == sum(part.certificate_.objective for part in parts)
    np.testing.assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-6)
    np.testing.assert_allclose(model.distance(X)[:, 1], parts[1].distance(X))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_raw_amounts_beside_words_take_few_epochs(loss, fit_intercept):
    words, y = documents(0, 2500, 9000)
    amounts = np.random.default_rng(0).lognormal(size=(2500, 3)) * [10, 300, 1e4] * (1 + y[:, None])
    X = sp.hstack([words, amounts], format="csr")
    model = estimator(loss, fit_intercept=fit_intercept, max_iter=150).fit(X, y)
    assert model.certificate_.status == "optimal"
    recomputed = objective(X, y, model.coef_, model.intercept_, loss, 1.0)
    assert model.certificate_.objective == pytest.approx(recomputed, rel=1e-9)


@pytest.mark.parametrize("seed", [0, 12, 13])
def test_the_span_of_few_rows_keeps_words_beside_a_raw_amount(seed):
    words, y = documents(seed, 700, 3000, length=100)
    X = sp.hstack([words, 1e6 * np.random.default_rng(0).lognormal(size=(700, 2))], format="csr")
    with forcing("row space"):
        model = LinearSVC(loss="hinge", C=50).fit(X, y)
    assert (model.method_, model.certificate_.status) == ("row space", "optimal")
    without = LinearSVC(loss="hinge", C=50).fit(words, y)
    assert model.certificate_.objective <= without.certificate_.objective


def few_wide_rows(kind):
    X, y = noisy(4, 40, 5)
    rng = np.random.default_rng(4)
    X = np.c_[X, rng.normal(size=(40, 300))]
    return {
        "centred": lambda: (X - X.mean(axis=0), y),
        "one large column": lambda: (X * np.r_[1e5, np.ones(304)], y),
        "nearly twin rows": lambda: (
            np.r_[X, X[:5] + 1e-7 * rng.normal(size=(5, 305))],
            np.r_[y, 1 - y[:5]],
        ),
        "sparse float32": lambda: (sp.csr_array(np.where(X > 1, X, 0).astype(np.float32)), y),
    }[kind]()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "kind", ["centred", "one large column", "nearly twin rows", "sparse float32"]
)
def test_the_span_of_few_rows_holds_the_optimum(kind, loss):
    X, y = few_wide_rows(kind)
    with forcing("row space"):
        model = estimator(loss, C=30.0).fit(X, y)
    assert model.method_ == "row space"
    X = X.toarray().astype(float) if sp.issparse(X) else X
    assert_certified(model, X, y, loss, optimum(X, y, loss, 30.0))
