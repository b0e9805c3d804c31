import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear_reference import documents, many_classes, noisy, objective, optimum
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import separatrix
from separatrix import LogisticRegression, LogisticRegressionCV, logistic_path
from separatrix.estimators.linear import path as walk


def with_copies(X, y):
    return np.c_[X, X[:, :2], X[:, 0] - X[:, 1], np.ones(len(X))], y


SHAPES = {
    "dense": lambda: noisy(0, 200, 8),
    "raw": lambda: (lambda X, y: (X * [1, 30, 0.1, 300] + 5000, y))(*noisy(1, 150, 4)),
    "collinear": lambda: with_copies(*noisy(2, 150, 5)),
    "sparse": lambda: documents(3, 200, 150, length=6),
    "wide": lambda: many_classes(4, 30, 300, 2),
    "three classes": lambda: many_classes(5, 90, 5, 3),
}


def assert_proved(path, X, y, l1_ratio, weights=None):
    for C, coef, intercept, proof in zip(
        path.Cs, path.coefs, path.intercepts, path.certificates, strict=True
    ):
        value = objective(X, y, coef, intercept, "logistic", C, l1_ratio, weights)
        assert proof.status == "optimal"
        assert proof.objective == pytest.approx(value, rel=1e-9)
        assert value - proof.lower_bound <= 1.01e-6 * value


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("l1_ratio", "fit_intercept"), [(1, True), (0.5, False), (0, True)])
def test_every_point_is_proved_and_the_bound_is_true(shape, l1_ratio, fit_intercept):
    X, y = SHAPES[shape]()
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y))
    path = logistic_path(
        X, y, 30, l1_ratio=l1_ratio, fit_intercept=fit_intercept, sample_weight=weights
    )
    assert_proved(path, X, y, l1_ratio, weights)
    best = optimum(X, y, "logistic", path.Cs[20], l1_ratio, weights, fit_intercept)
    assert path.certificates[20].lower_bound <= best * (1 + 1e-10)
    assert fit_intercept or not path.intercepts.any()


@pytest.mark.parametrize("shape", ["dense", "collinear", "sparse", "wide"])
def test_a_two_class_lasso_path_needs_no_single_fit(shape, monkeypatch):
    monkeypatch.delattr(walk, "fit_linear")
    path = logistic_path(*SHAPES[shape]())
    assert len(path.Cs) == 100
    assert not path.coefs[0].any() and path.coefs[1].any()


def test_a_column_that_screening_cannot_foresee_is_found():
    """It says nothing of the labels until the first column has its weight."""
    rng = np.random.default_rng(0)
    signal, nuisance = rng.normal(size=(2, 200))
    X = np.c_[signal + 3 * nuisance, nuisance, rng.normal(size=(200, 400)) / 3]
    y = (signal > 0).astype(int)
    X[:, 1] -= (y - y.mean()) * (X[:, 1] @ (y - y.mean())) / (y.var() * 200)
    path = logistic_path(X, y, 5)
    assert_proved(path, X, y, 1)
    assert path.coefs[-1, 0, 1] < 0


def test_a_list_keeps_its_order_and_may_repeat_or_reach_infinity():
    X, y = noisy(0, 200, 3)
    Cs = [1.0, 1e-6, np.inf, 0.1, 1.0]
    path = logistic_path(X, y, Cs)
    assert path.Cs.tolist() == Cs
    for C, coef, proof in zip(Cs, path.coefs, path.certificates, strict=True):
        plain = LogisticRegression(C=C, l1_ratio=1).fit(X, y)
        assert_allclose(coef, plain.coef_, atol=1e-5)
        assert proof.objective == pytest.approx(plain.certificate_.objective)


def test_frames_labels_and_a_class_without_weight():
    X, y = many_classes(0, 90, 3, 3)
    frame, labels = pd.DataFrame(X, columns=["a", "b", "c"]), np.array(["x", "y", "z"])[y]
    settings = {"class_weight": {"x": 1, "y": 0, "z": 2}, "l1_ratio": 0.5}
    path = logistic_path(frame, labels, [0.5, 2.0], **settings)
    plain = LogisticRegression(C=2, **settings).fit(frame, labels)
    assert (path.classes.tolist(), path.feature_names.tolist()) == (list("xyz"), list("abc"))
    assert_allclose(path.coefs[1], plain.coef_, atol=1e-5)
    assert_allclose(path.intercepts[1], plain.intercept_, atol=1e-5)


def test_threads_do_not_change_a_path():
    X, y = noisy(0, 5000, 20)
    one, two = (logistic_path(X, y, 20, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_array_equal(one.coefs, two.coefs)
    assert_proved(two, X, y, 1)


@pytest.mark.parametrize("limit", [{"max_iter": 0}, {"max_time": 1e-9}])
def test_a_path_that_is_cut_short_says_so(limit):
    X, y = noisy(0, 200, 8)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        path = logistic_path(X, y, 5, **limit)
    assert path.certificates[-1].status == "stopped"
    assert path.certificates[-1].lower_bound <= optimum(X, y, "logistic", path.Cs[-1], 1)


@pytest.mark.parametrize("Cs", [10, [0.1, 1.0]])
def test_bad_input_is_named(Cs):
    X, y = noisy(0, 50, 3)
    with pytest.raises(TypeError, match="as Cs"):
        logistic_path(X, y, Cs, C=2)
    with pytest.raises(ValueError, match="l1_ratio"):
        logistic_path(X, y, Cs, l1_ratio=2)
    with pytest.raises(ValueError, match="Cs must be"):
        logistic_path(X, y, np.negative(Cs))
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7, column 1"):
        logistic_path(X, y, Cs)


def test_the_one_standard_error_rule():
    X, y = noisy(0, 120, 10)
    settings = {"Cs": np.geomspace(30, 0.01, 25), "l1_ratios": [0.5, 1]}
    best = LogisticRegressionCV(**settings).fit(X, y)
    model = LogisticRegressionCV(one_standard_error=True, **settings).fit(X, y)
    scores = best.scores_[:, settings["l1_ratios"].index(best.l1_ratio_)]
    top = scores[:, scores.mean(axis=0).argmax()]
    near = scores.mean(axis=0) >= top.mean() - top.std(ddof=1) / 5**0.5
    assert model.C_ == best.Cs_[near].min() < best.C_
    assert model.best_params_ == {"C": model.C_, "l1_ratio": best.l1_ratio_}
    plain = LogisticRegression(C=model.C_, l1_ratio=model.l1_ratio_).fit(X, y)
    assert_array_equal(model.coef_, plain.coef_)
    with pytest.raises(ValueError, match="refit=True"):
        model.set_params(refit=False).fit(X, y)


def test_a_tuner_keeps_a_sparse_path_however_wide_the_data(tmp_path):
    X, y = documents(0, 120, 60, length=6)
    X = sp.hstack([X, sp.csr_array((120, 150_000))], format="csr")
    train, Cs = np.arange(80), np.geomspace(0.3, 30, 20)
    model = LogisticRegressionCV(Cs=Cs, l1_ratios=[1], cv=[(train, np.arange(80, 120))]).fit(X, y)
    assert model.path_columns_.max() < 60
    separatrix.save(model, tmp_path / "wide.model")
    paths = separatrix.load(tmp_path / "wide.model").coefs_paths_
    assert paths.shape == (1, 1, 20, 1, 150_061)
    assert_allclose(paths[0, 0, ..., :-1], logistic_path(X[train], y[train], Cs).coefs, atol=1e-9)
