"""Containers, labels, weights and errors, and inputs on which other tools go wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from commands import real_data
from linear_reference import (
    LOSSES,
    assert_certified,
    documents,
    estimator,
    many_classes,
    noisy,
    optimum,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from separatrix import LinearSVC, LogisticRegression, SigmoidPerceptron

MODELS = {
    "logistic": LogisticRegression,
    "lasso": lambda **parameters: LogisticRegression(l1_ratio=1, **parameters),
    "squared_hinge": LinearSVC,
    "hinge": lambda **parameters: LinearSVC(loss="hinge", **parameters),
    "perceptron": lambda **parameters: SigmoidPerceptron(0.05, max_iter=50, **parameters),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def with_wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_duplicates(X):
    n, d = X.shape
    halves, columns = np.c_[X, X][:, ::-1] / 2, np.tile(np.arange(d)[::-1], 2 * n)
    return sp.csr_matrix((halves.ravel(), columns, 2 * d * np.arange(n + 1)), shape=(n, d))


def locked(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CONTAINERS = [
    sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_array, sp.dok_array, sp.bsr_array,
    with_wide_indices, unsorted_with_duplicates, np.asfortranarray, locked, np.float32, np.int8,
    lambda X: np.repeat(X, 2, axis=1)[:, ::2], lambda X: X.astype(">f8"), lambda X: X.tolist(),
    lambda X: sp.csr_array(X.astype(np.float32)), pd.DataFrame, pl.DataFrame,
]  # fmt: skip


@each_model
@pytest.mark.parametrize("classes", [2, 3])
def test_every_container_gives_the_same_model(make, classes):
    X, y = many_classes(7, 60, 4, classes)
    X = np.round(2 * X)
    expected = make().fit(X, y).decision_function(X)
    for container in CONTAINERS:
        given = container(X)
        scores = make().fit(given, y).decision_function(given)
        np.testing.assert_allclose(scores, expected, atol=2e-6, err_msg=str(container))


@each_model
def test_inputs_are_never_changed(make):
    X, y = noisy(0, 50, 3)
    X, weights = unsorted_with_duplicates(X + 1e3 * (make is not MODELS["perceptron"])), y + 1.0
    parts = X.data, X.indices, X.indptr, y, weights
    before = [part.copy() for part in parts]
    make(class_weight="balanced").fit(X, y, weights).predict(X)
    for part, copy in zip((X.data, X.indices, X.indptr, y, weights), before, strict=True):
        np.testing.assert_array_equal(part, copy)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "case", ["timestamp", "sparse timestamp", "shifted", "unscaled", "float32"]
)
def test_raw_columns(case, loss):
    X, y = noisy(0, 200, 2)
    stamps = 1.7e9 + np.random.default_rng(1).uniform(0, 3e7, 200)
    X = {"shifted": X + 100, "unscaled": X * [1, 1e5], "float32": np.float32(X + 1e4)}.get(
        case, np.c_[X, stamps]
    )
    model = estimator(loss).fit(sp.csr_array(X) if "sparse" in case else X, y)
    assert model.coef_.dtype == np.float64
    assert_certified(model, X, y, loss, optimum(X, y, loss, 1.0))


def test_the_published_fit_of_admissions():
    table = pd.read_csv(real_data("ucla_admissions.csv"))
    X = np.c_[table[["gre", "gpa"]], np.eye(5)[table["rank"]][:, 2:]]
    model = LogisticRegression(C=np.inf).fit(X, table["admit"])
    expected = [-3.98998, 0.00226, 0.80404, -0.67544, -1.34020, -1.55146]
    np.testing.assert_allclose(np.r_[model.intercept_, model.coef_[0]], expected, atol=6e-6)


@each_model
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
def test_weights_are_repeats_and_zero_deletes(make, class_weight):
    X, y = many_classes(0, 60, 3, 4)
    counts = np.random.default_rng(0).integers(0, 4, 60) * (y != 2)
    weighted = make(class_weight=class_weight).fit(X, y, counts)
    repeated = make(class_weight=class_weight).fit(X.repeat(counts, 0), y.repeat(counts))
    assert weighted.classes_.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(weighted.coef_[[0, 1, 3]], repeated.coef_, atol=1e-6)
    if hasattr(weighted, "support_"):
        assert set(weighted.support_) == set(np.arange(60).repeat(counts)[repeated.support_])


@pytest.mark.parametrize(
    "names",
    [["no", "yes"], [False, True], [-1.0, 1.0], np.array(["a", "b"], object), [b"a", b"b"],
     np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"), np.array([3, 7], object)],
)  # fmt: skip
def test_labels_of_any_type(names):
    X, y = noisy(0, 60, 2)
    names = np.asarray(names)
    expected = names[LogisticRegression().fit(X, y).predict(X)]
    np.testing.assert_array_equal(LogisticRegression().fit(X, names[y]).predict(X), expected)


def test_a_score_of_zero_is_the_positive_class():
    model = LogisticRegression(fit_intercept=False).fit([[-1.0], [1.0]], ["a", "b"])
    assert model.predict([[0.0]]).tolist() == ["b"]


@pytest.mark.parametrize("classes", [2, 3])
def test_log_probabilities_stay_finite(classes):
    X, y = many_classes(0, 60, 3, classes)
    model = LogisticRegression().fit(X, y)
    logs = model.predict_log_proba(1e6 * X)
    assert np.isfinite(logs).all() and logs.min() < -1e4
    np.testing.assert_array_equal(logs.argmax(axis=1), model.predict(1e6 * X))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@each_model
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n", [40, 40_000])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_bad_values_are_named(make, container, n, value, word):
    X, y = noisy(0, n, 12)
    model = make().fit(X[:40], y[:40])
    X[n - 3, 2] = value
    message = f"{word} at row {n - 3}, column 2"
    with pytest.raises(ValueError, match=message):
        make().fit(container(X), y)
    with pytest.raises(ValueError, match=message):
        model.predict(container(X))


@each_model
def test_clear_errors(make):
    X, y = noisy(0, 20, 2)
    for arguments, message in [
        ((X, np.zeros(20)), "only one class"),
        ((X[:0], y[:0]), "0 sample"),
        ((X, y[1:]), "20 rows and y has 19"),
        ((X, X[:, 0]), "continuous"),
        ((X, np.where(np.arange(20) == 4, np.nan, y)), "row 4"),
        ((X, np.array(["a", None] * 10)), "row 1"),
        ((X, y, -np.arange(20)), "-1.0 at row 1"),
        ((pd.DataFrame({"age": [1, None]}), [0, 1]), r"column 0 \('age'\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            make().fit(*arguments)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(C=0), "'C'"),
        (LogisticRegression(C=np.nan), "'C'"),
        (LogisticRegression(l1_ratio=2), "'l1_ratio'"),
        (LogisticRegression(tol=-1), "'tol'"),
        (LogisticRegression(n_jobs=0), "'n_jobs'"),
        (LogisticRegression(class_weight={"x": 1}), "not in y"),
        (LinearSVC(multi_class="crammer_singer"), "not offered"),
        (LinearSVC(penalty="l1", loss="hinge"), "not supported"),
        (SigmoidPerceptron(learning_rate=0), "'learning_rate'"),
        (SigmoidPerceptron(batch_size=0), "'batch_size'"),
    ],
)
def test_invalid_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*noisy(0, 20, 2))


def test_absurd_inputs_are_refused():
    X, y = noisy(0, 3000, 2)
    with pytest.raises(ValueError, match="identifier"):
        LogisticRegression().fit(X, np.arange(3000))
    with pytest.raises(ValueError, match="limit"):
        LinearSVC().fit(sp.csr_array((3000, 10**12)), y)
    X[5, 1] = 1e200
    with pytest.raises(ValueError, match="row 5, column 1"):
        LinearSVC(loss="hinge").fit(X, y)


@pytest.mark.parametrize("name", ["logistic", "lasso", "squared_hinge"])
def test_a_warm_start_saves_steps(name):
    X, y = many_classes(0, 2000, 8, 3)
    model = MODELS[name](warm_start=True).fit(X, y)
    cold = MODELS[name](C=1.1).fit(X, y)
    model.set_params(C=1.1).fit(X, y)
    assert np.max(model.n_iter_) < np.max(cold.n_iter_)
    assert model.certificate_.objective == pytest.approx(cold.certificate_.objective, rel=1e-6)
    assert model.fit(X[:, :5], y > 0).coef_.shape == (1, 5)


def test_matches_scikit_learn_and_its_older_penalty_argument():
    from sklearn.linear_model import LogisticRegression as Theirs

    X, y = many_classes(0, 200, 5, 3)
    theirs = Theirs(solver="newton-cg", tol=1e-12, class_weight="balanced").fit(X, y)
    ours = LogisticRegression(solver="saga", dual=True, class_weight="balanced").fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
    for old, new in [({"penalty": "l1"}, {"l1_ratio": 1}), ({"penalty": None}, {"C": np.inf})]:
        expected = LogisticRegression(**new).fit(X, y).coef_
        np.testing.assert_array_equal(LogisticRegression(**old).fit(X, y).coef_, expected)


def test_meta_estimators():
    X, y = noisy(0, 300, 2)
    X = np.c_[X, np.random.default_rng(1).normal(size=(300, 5))]
    pipeline = make_pipeline(StandardScaler(), LinearSVC())
    assert GridSearchCV(pipeline, {"linearsvc__C": [0.1, 1]}, n_jobs=2).fit(X, y).best_score_ > 0.75
    selector = SelectFromModel(LogisticRegression(l1_ratio=1, C=0.05)).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [0, 1]
    assert CalibratedClassifierCV(LinearSVC()).fit(X, y).score(X, y) > 0.75
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        weights = {"sample_weight": 1.0 + 99 * y}
        fitted = cross_validate(model, X, y, params=weights, return_estimator=True)["estimator"]
    assert fitted[0].predict(X).mean() > 0.9


def test_small_frames_follow_the_rules_for_names():
    X, y = noisy(0, 60, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(c=np.arange(60))
    model = LogisticRegression().fit(frame, pd.Series(y))
    assert (
        model.feature_names_in_.tolist() == list("abc") and model.feature_names_in_.dtype == object
    )
    assert (model.coef_ == LogisticRegression().fit(frame.to_numpy(), y).coef_).all()
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("bac")])
    with pytest.raises(ValueError, match=r"NaN at row 0, column 1 \('b'\)"):
        model.predict(frame.assign(b=np.nan))
    assert not hasattr(model.fit(pd.DataFrame(X), y), "feature_names_in_")


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_integer_labels_with_gaps(dtype):
    X, y = noisy(0, 90, 2)[0], np.array([7, 0, 40], dtype).repeat(30)
    X[:, 0] += 9 * y.astype(float)
    model = LogisticRegression().fit(X, y)
    assert model.classes_.tolist() == [0, 7, 40] and model.classes_.dtype == dtype
    assert (model.predict(X) == y).all()


def test_numbered_columns_of_a_frame_are_not_names():
    X, y = noisy(0, 60, 3)
    model = LogisticRegression().fit(pd.DataFrame(X, columns=list("abc")), y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        named = model.decision_function(pd.DataFrame(X))
    model.fit(pd.DataFrame(X), y).fit(pd.DataFrame(X), y)
    assert (model.n_features_in_, hasattr(model, "feature_names_in_")) == (3, False)
    np.testing.assert_allclose(model.decision_function(pd.DataFrame(X)), named)
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.predict(pd.DataFrame(X[:, :2]))


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_sparse_indices_that_were_edited_in_place(loss):
    X, y = documents(0, 300, 400)
    assert X.has_canonical_format
    X.indices //= 2  # SciPy's flag still says that no column repeats in a row
    before = X.indices.copy()
    model, dense = estimator(loss).fit(X, y), estimator(loss).fit(X.toarray(), y)
    assert_certified(model, X, y, loss, dense.certificate_.objective)
    np.testing.assert_array_equal(X.indices, before)
