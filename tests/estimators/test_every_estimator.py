"""What holds for every classifier of a matrix, whatever its model."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import roc_auc_score

import separatrix
from separatrix import (
    SVC,
    SVCCV,
    LinearSVC,
    LinearSVCCV,
    LogisticRegression,
    LogisticRegressionCV,
    NystroemSVC,
    NystroemSVCCV,
    SigmoidPerceptron,
    load,
    save,
)
from separatrix.progress import listening

MODELS = [
    LogisticRegression(),
    LogisticRegression(l1_ratio=1),
    LogisticRegression(C=np.inf),
    LinearSVC(),
    LinearSVC(loss="hinge", fit_intercept=False),
    SigmoidPerceptron(),
    SVC(),
    SVC(probability=True),
    SVC(kernel="linear"),
    NystroemSVC(n_components=200),
    LogisticRegressionCV(Cs=[0.1, 1], cv=2),
    LogisticRegressionCV(Cs=[0.1, 1], cv=2, refit=False),
    LinearSVCCV(cv=2),
    SVCCV(Cs=[1, 4], gammas=[0.2], cv=2, probability=True),
    NystroemSVCCV(Cs=[1, 4], gammas=[0.2], cv=2, n_components=200),
]


@pytest.fixture(params=MODELS, ids=lambda model: "".join(repr(model).split()))
def model(request):
    return clone(request.param)


def draw(n_classes=2, n_rows=90, width=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width))
    return X, (
        X @ rng.normal(size=(width, n_classes)) / 2 + rng.gumbel(size=(n_rows, n_classes))
    ).argmax(1)


@pytest.mark.parametrize(
    ("n_classes", "kept"), [(2, [0]), (2, [1]), (3, [1]), (3, [0, 2]), (5, [1, 2, 4])]
)
def test_a_class_without_weight_keeps_its_column_and_is_never_predicted(
    model, n_classes, kept, tmp_path
):
    X, y = draw(n_classes)
    has_weight, new = np.isin(y, kept), np.r_[X, 1e6 * X]
    save(model.fit(X, y, has_weight), tmp_path / "model")
    model = load(tmp_path / "model")
    scores = model.decision_function(new)
    assert model.classes_.tolist() == list(range(n_classes))
    assert scores.shape[1:] == (n_classes,) * (n_classes > 2) and np.isfinite(scores).all()
    assert set(model.predict(new)) <= set(kept)
    if hasattr(model, "predict_proba"):
        chances = model.predict_proba(new)
        assert not np.delete(chances, kept, axis=1).any()
        assert_allclose(chances.sum(axis=1), 1)
    if len(kept) > 1:
        without = clone(model).fit(X[has_weight], y[has_weight])
        assert_array_equal(model.predict(X), without.predict(X))
        if hasattr(model, "predict_proba"):
            assert_allclose(chances[: len(X), kept], without.predict_proba(X), atol=1e-4)


def test_a_class_weight_of_zero_does_the_same(model):
    X, y = draw(3)
    model.set_params(class_weight={1: 0}).fit(X, y)
    assert model.decision_function(X).shape == (90, 3) and set(model.predict(9 * X)) == {0, 2}
    with pytest.raises(ValueError, match="weight of zero"):
        model.fit(X, y, y == 1)


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, SVC, SigmoidPerceptron])
@pytest.mark.filterwarnings("ignore:The loss was still falling")
def test_bagging_survives_draws_without_the_rare_class(kind):
    y = np.repeat([0, 1], [97, 3])
    X = np.random.default_rng(0).normal(size=(100, 2)) + 3 * y[:, None]
    bag = BaggingClassifier(kind(), n_estimators=30, random_state=0).fit(X, y)
    assert any(y[rows].sum() == 0 for rows in bag.estimators_samples_)
    assert bag.score(X, y) > 0.97
    assert roc_auc_score(y, bag.decision_function(X)) > 0.97


@pytest.mark.parametrize("kept", [[1], [0, 2]])
@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, NystroemSVC, SigmoidPerceptron])
def test_rows_in_parts_keep_a_class_without_weight_too(kind, kept):
    import dask.array as da

    X, y = draw(3)
    weights = np.isin(y, kept) * 1.0
    parted = kind().fit(da.from_array(X, chunks=(40, 3)), y, weights)
    assert_allclose(
        parted.decision_function(X), kind().fit(X, y, weights).decision_function(X), atol=1e-3
    )


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, SVC])
def test_a_warm_start_survives_classes_that_come_and_go(kind):
    X, y = draw(3)
    model = kind(warm_start=True)
    for weights in (y != 0, y == 1, y >= 0, y != 2):
        expected = kind().fit(X, y, weights).decision_function(X)
        assert_allclose(model.fit(X, y, weights).decision_function(X), expected, atol=5e-3)


@pytest.mark.parametrize("rate", ["auto", 0.5])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_partial_fit_predicts_a_class_only_once_it_has_had_weight(rate, n_classes):
    y = np.arange(90) % n_classes
    X = np.eye(3)[y] + np.random.default_rng(0).normal(size=(90, 3)) / 10
    model = SigmoidPerceptron(rate)
    for _ in range(3):
        assert 1 not in model.partial_fit(X, y, sample_weight=y != 1).predict(np.r_[X, 1e6 * X])
    for _ in range(30):
        model.partial_fit(X, y)
    assert model.score(X, y) == 1


def test_a_refused_fit_leaves_the_earlier_model_whole(model):
    X, y = draw()
    before = pickle.dumps(model.fit(pd.DataFrame(X, columns=list("abc")), y))
    other = pd.DataFrame(np.c_[X, X], columns=list("uvwxyz"))
    for arguments in [(other.assign(w=np.nan), y), (other, y[1:]), (X[:, :2], y, -1.0)]:
        with pytest.raises(ValueError):
            model.fit(*arguments)
        assert pickle.dumps(model) == before
    with pytest.raises(ValueError):
        (fresh := clone(model)).fit(other, y[1:])
    assert vars(fresh).keys() == fresh.get_params().keys()


def test_an_interrupted_fit_leaves_the_earlier_model_whole(model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    X, y = draw()
    before = pickle.dumps(model.fit(X, y))
    monkeypatch.setattr("separatrix.control.stop_if_abandoned", interrupt)
    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(*draw(3, width=5))
    assert pickle.dumps(model) == before


def test_a_refused_batch_leaves_the_perceptron_whole():
    X, y = draw()
    with pytest.raises(ValueError, match="diverged"):
        (model := SigmoidPerceptron(1e6)).partial_fit(pd.DataFrame(X, columns=list("abc")), y)
    assert vars(model).keys() == model.get_params().keys()


def test_masked_entries_are_refused(model):
    X, y = draw()
    expected = model.fit(X, y).decision_function(X)
    rows, labels = np.ma.masked_equal(X, X[4, 1]), np.ma.array(y, mask=np.arange(90) == 7)
    for call, message in [
        (lambda: model.fit(rows, y), "X is masked at row 4, column 1"),
        (lambda: model.predict(rows), "X is masked at row 4, column 1"),
        (lambda: model.predict(list(rows)), "X is masked at row 4, column 1"),
        (lambda: model.fit(X, labels), "y is masked at row 7"),
        (lambda: model.score(X, labels), "y is masked at row 7"),
        (lambda: model.fit(X, y, labels + 1), "sample_weight is masked at row 7"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    whole = np.ma.array(X, mask=False)
    assert_allclose(model.fit(whole, np.ma.array(y)).decision_function(whole), expected)


def spoilt_matrices(X):
    for stray in (X.shape[0], -1, 2**31 - 1):
        for kind in (sp.csr_array, sp.csr_matrix, sp.csc_array, sp.bsr_array):
            (matrix := kind(X)).indices[-1] = stray
            yield matrix
        for axis in (0, 1):
            (matrix := sp.coo_array(X)).coords[axis][5] = stray
            yield matrix
        (matrix := sp.lil_array(X)).rows[3][-1] = stray
        yield matrix
        for kind in (sp.csr_array, sp.csc_array):
            (matrix := kind(X)).indptr[1] = stray * 10 if stray < 100 else stray
            yield matrix
    (matrix := sp.csr_array(X.astype(int))).indices[0] = X.shape[1]
    yield matrix


def test_sparse_indices_out_of_range_are_refused(model):
    X, y = draw()
    model.fit(sp.csr_array(X), y)
    for matrix in spoilt_matrices(X):
        with pytest.raises(ValueError, match="sparse matrix X"):
            model.fit(matrix, y)
        with pytest.raises(ValueError, match="sparse matrix X"):
            model.predict(matrix)


def test_a_kernel_function_is_never_given_a_masked_or_unsound_matrix():
    X, y = draw()
    for rows in (np.ma.masked_less(X, -2), next(spoilt_matrices(X))):
        with pytest.raises(ValueError, match=r"masked|out of range"):
            SVC(kernel=lambda A, B: A @ B.T).fit(rows, y)


@pytest.mark.parametrize(("n_classes", "n_rows"), [(2, 90), (3, 300)])
def test_any_memory_layout_gives_the_same_bits(model, n_classes, n_rows):
    X, y = draw(n_classes, n_rows, 9)
    weights = np.random.default_rng(0).uniform(1, 2, 2 * n_rows)[::2]
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    first = clone(model).fit(X, y, weights.copy())
    for rows in (
        np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        unaligned,
    ):
        other = model.fit(rows, y.repeat(2)[::2], weights)
        assert_array_equal(other.decision_function(X), first.decision_function(X))
        assert getattr(other, "certificate_", None) == getattr(first, "certificate_", None)


def test_a_model_whose_arrays_disagree_is_neither_saved_nor_loaded(model, tmp_path, monkeypatch):
    X, y = draw(3)
    save(model.fit(pd.DataFrame(X, columns=list("abc")), y), path := tmp_path / "model")
    good = path.read_bytes()
    names = {"classes_", "feature_names_in_", "coef_", "intercept_", "landmark_coef_", "basis_"}
    changes = [{name: getattr(model, name)[:-1]} for name in names & vars(model).keys()]
    for name in ("dual_coef", "intercept", "n_support", "support_vectors", "calibration", "coef"):
        if (part := getattr(getattr(model, "model_", None), name, None)) is not None:
            changes.append({"model_": replace(model.model_, **{name: part[:-1]})})
    for change in changes:
        spoilt = load(path)
        vars(spoilt).update(change)
        with pytest.raises(ValueError, match="was not saved"):
            save(spoilt, path)
        assert path.read_bytes() == good
        with monkeypatch.context() as patch:
            patch.setattr("separatrix.io.model_file.saving.check_shapes", id)
            save(spoilt, tmp_path / "bad")
        with pytest.raises(ValueError, match="bad is damaged"):
            load(tmp_path / "bad")


@pytest.mark.parametrize(
    "theirs",
    [linear_model.LogisticRegression, linear_model.LogisticRegressionCV, svm.LinearSVC, svm.SVC],
)
def test_every_default_of_the_installed_scikit_learn_is_taken(theirs):
    X, y = draw()
    model = getattr(separatrix, theirs.__name__)(**theirs().get_params()).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert hasattr(model, "predict_proba") == ("Logistic" in theirs.__name__)


def test_alpha_is_one_over_c():
    X, y = draw()
    for new, old in [
        (LogisticRegression(alpha=0.01, solver="newton-cd"), LogisticRegression(C=100)),
        (LogisticRegression(alpha=0, C="deprecated", solver="auto"), LogisticRegression(C=np.inf)),
        (LogisticRegressionCV(alphas=3, Cs="deprecated"), LogisticRegressionCV(Cs=3, alphas=10)),
        (LogisticRegressionCV(alphas=[8, 0.5, 0]), LogisticRegressionCV(Cs=[0.125, 2, np.inf])),
    ]:
        assert_array_equal(new.fit(X, y).coef_, old.fit(X, y).coef_)
    assert new.alphas_.tolist() == [8, 0.5, 0] and new.alpha_ == 1 / new.C_
    for both in (LogisticRegression(alpha=2, C=2), LogisticRegressionCV(alphas=[2], Cs=[2])):
        with pytest.raises(ValueError, match="not both"):
            both.fit(X, y)


def test_what_would_be_overridden_or_left_out_is_named():
    X, y = draw()
    with pytest.warns(UserWarning, match="penalty=l1 with l1_ratios"):
        LogisticRegressionCV(Cs=[1], penalty="l1", l1_ratios=[0.2, 0.5]).fit(X, y)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        LinearSVCCV(Cs=[1], scoring=lambda model, X, y: 0.0).fit(X, y, y + 1)
