"""The Laplacian, chi-squared and intersection kernels, through each interface."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from commands import refusal, run
from kernel_reference import clarabel_dual, dense, gram, objective
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from separatrix import SVC, SVCCV, NotSeparableError, load, save

every_kernel = pytest.mark.parametrize("name", ["laplacian", "chi2", "intersection"])
for_counts = pytest.mark.parametrize("name", ["chi2", "intersection"])


def counts(n, columns=8, mean=2.0, classes=2):
    rng = np.random.default_rng(n)
    y = np.arange(n) % classes
    return rng.poisson(mean * rng.gamma(9, 1 / 9, (classes, columns))[y]).astype(float), y


def sparse_counts(name, n, classes=2):
    X, y = counts(n, 700, 0.02, classes)
    X[3] = 0
    return sp.csr_array(X * (np.cos(X * np.arange(700)) if name == "laplacian" else 1)), y


@every_kernel
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_optimum_is_clarabels(name, is_sparse):
    X, y = sparse_counts(name, 170) if is_sparse else counts(170)
    model = SVC(kernel=name, C=3).fit(X, y)
    K = gram(X, X, name, model.gamma_)
    optimum, certificate = clarabel_dual(K, y, 3.0)[2], model.certificate_
    assert certificate.status == "optimal"
    assert certificate.lower_bound <= optimum * (1 + 1e-9)
    assert objective(model, K, y, 3.0) == pytest.approx(certificate.objective, rel=1e-9)
    assert certificate.objective == pytest.approx(optimum, rel=1e-4)


@every_kernel
def test_more_rows_than_a_given_matrix_is_checked_on_are_proved(name):
    X, y = counts(2500)
    model = SVC(kernel=name).fit(X, y)
    assert model.certificate_.status == "optimal"
    value = objective(model, gram(X, X, name, model.gamma_), y, 1.0)
    assert value == pytest.approx(model.certificate_.objective, rel=1e-9)


@every_kernel
@pytest.mark.parametrize("is_sparse", [False, True])
def test_every_way_to_score_a_saved_model_agrees(name, is_sparse, tmp_path):
    X, y = sparse_counts(name, 300, 3) if is_sparse else counts(300, 150, 0.5, 3)
    save(SVC(kernel=name, decision_function_shape="ovo").fit(X, y), tmp_path / "model")
    model = load(tmp_path / "model")
    values, (first, second, _) = gram(X, X, name, model.gamma_), model.model_.spans
    coef = np.r_[dense(model.dual_coef_)[0, first], dense(model.dual_coef_)[0, second]]
    expected = values[:, model.support_[: len(coef)]] @ coef + model.intercept_[0]
    for rows in (dense(X), sp.csr_array(X)):
        for count in (1, 300):
            scores = model.decision_function(rows[:count])
            assert_allclose(scores[:, 0], expected[:count], atol=1e-10)
            plain = model.model_.map_pair_scores(rows[:count], np.asarray)
            assert_allclose(plain, scores, atol=1e-10)


@pytest.mark.parametrize("name", ["laplacian", "chi2"])
def test_the_default_gamma_follows_the_distances_and_the_weights(name):
    X, y = counts(60, mean=0.7)
    repeats = np.arange(60) % 3
    repeated = X.repeat(repeats, axis=0)
    distances = -np.log(gram(repeated, repeated.mean(0)[None], name))
    for rows, scale in [(X, 1), (sp.csr_array(X), 1), (1e30 * X.astype(np.float32), 1e30)]:
        model = SVC(kernel=name).fit(rows, y, sample_weight=repeats)
        assert scale * model.gamma_ == pytest.approx(1 / distances.mean())
    assert SVC(kernel=name).fit(np.full((60, 3), 0.1), y).gamma_ == 1


@for_counts
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_negative_value_is_named(name, form):
    X, y = counts(40)
    model, X[1, 5] = SVC(kernel=name).fit(X, y), -2
    message = f"-2 at row 1, column 5.*The {name} kernel"
    for estimator in (SVC(kernel=name), SVCCV(kernel=name)):
        with pytest.raises(ValueError, match=message):
            estimator.fit(form(X), y, sample_weight=np.arange(40) > 0)
    for count in (2, 40):
        with pytest.raises(ValueError, match=message):
            model.predict(form(X[:count]))


@every_kernel
def test_tuning_matches_a_grid_search(name):
    X, y = counts(90, 220, 0.9)
    grid = {"C": [0.01, 3.0]} | ({} if name == "intersection" else {"gamma": [0.002, 0.02]})
    tuned = SVCCV(kernel=name, Cs=grid["C"], gammas=grid.get("gamma", "auto"), cv=3).fit(X, y)
    searched = GridSearchCV(SVC(kernel=name), grid, cv=3).fit(X, y)
    assert_allclose(tuned.cv_results_["mean_test_score"], searched.cv_results_["mean_test_score"])


def test_the_intersection_separates_only_what_a_sum_over_columns_can():
    X = np.array([[1, 1], [2, 900], [1, 900], [2, 1]])
    with pytest.raises(NotSeparableError) as caught:
        SVC(kernel="intersection", C=np.inf).fit(X, [0, 0, 1, 1])
    assert_allclose(caught.value.weights, 0.5, atol=1e-6)
    assert SVC(kernel="intersection", C=np.inf).fit(X, [0, 1, 0, 1]).margin_ == pytest.approx(1)


@every_kernel
def test_the_command_line_trains_predicts_and_refuses_exports(name, tmp_path):
    X, y = counts(80)
    pl.DataFrame(X).with_columns(label=y).write_csv(data := tmp_path / "data.csv")
    options = "--target", "label", "--model", "svm", "--kernel", name, "--holdout", 0
    run("train", data, *options, "-o", model := tmp_path / "model")
    X = (X - X.mean(0)) / X.std(0) if name == "laplacian" else X
    expected = SVC(kernel=name).fit(X, y).predict(X)
    assert run("predict", model, data).frame()["prediction"].to_list() == expected.tolist()
    for form in ("onnx", "libsvm"):
        assert name in refusal("export", model, "--format", form, "-o", tmp_path / "export")
