"""Fits on Dask's local threads, against the same fits in memory."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import separatrix
from separatrix import (
    LinearSVC,
    LogisticRegression,
    NotSeparableError,
    NystroemSVC,
    SeparationWarning,
    SigmoidPerceptron,
)
from separatrix.data.partitioned import spool
from separatrix.data.partitioned.base import added
from separatrix.data.partitioned.totals import as_term, settled

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

LENGTHS = (0, 700, 1, 0, 2299, 1000)


def examples(n_classes=2, noise=1.0, columns=6):
    """Sorted by class, so that most blocks have only one."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(sum(LENGTHS), columns))
    scores = X[:, :6] @ [1, -1, 0.5, 0, 0, 2] + noise * rng.logistic(size=len(X))
    y = np.digitize(scores, np.quantile(scores, np.linspace(0, 1, n_classes + 1)[1:-1]))
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def blocks(array, lengths=LENGTHS):
    return da.from_array(array, (lengths, *array.shape[1:]), asarray=False)


def assert_same_optimum(model, reference, tol=1e-6):
    assert model.certificate_.status == reference.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(reference.certificate_.objective, tol)
    assert model.certificate_.lower_bound <= reference.certificate_.objective * (1 + 1e-9)
    assert model.classes_.tolist() == reference.classes_.tolist()


MODELS = [
    LogisticRegression(),
    LogisticRegression(l1_ratio=1.0, C=0.01),
    LogisticRegression(l1_ratio=0.5, class_weight="balanced"),
    LogisticRegression(C=np.inf),
    LogisticRegression(C=np.inf, lower_bounds=-0.2),
    LogisticRegression(l1_ratio=0.5, penalty_factors=2.0, lower_bounds=0.1, upper_bounds=0.5),
    LogisticRegression(fit_intercept=False, class_weight={0: 3.0}),
    LinearSVC(),
    LinearSVC(loss="hinge", tol=1e-6),
    LinearSVC(penalty="l1"),
    NystroemSVC(n_components=20, class_weight="balanced"),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_classes, sparse", [(2, False), (2, True), (3, False)])
def test_ragged_weighted_blocks_reach_the_optimum_of_memory(model, n_classes, sparse):
    X, y = examples(n_classes)
    weights = np.random.default_rng(1).integers(0, 3, len(y)) * (np.arange(len(y)) != 700)
    X = sp.csr_array(X * (np.abs(X) > 0.5)) if sparse else X
    reference = clone(model).fit(X, y, weights)
    model = clone(model).fit(blocks(X), blocks(y), blocks(weights))
    assert_same_optimum(model, reference)
    assert model.n_rounds_ > 0
    assert not hasattr(model.fit(X, y), "n_rounds_")


@pytest.mark.parametrize(
    "model",
    [*MODELS[:2], *MODELS[-4:-2], LogisticRegression(lower_bounds=0, upper_bounds=0.3)],
    ids=repr,
)
def test_wide_sparse_blocks(model):
    rng = np.random.default_rng(0)
    X = sp.random_array((600, 6000), density=0.003, rng=rng, format="csr") * 3
    y = X @ rng.normal(size=6000) > 0
    model = clone(model).set_params(C=0.5)
    assert_same_optimum(clone(model).fit(blocks(X, (200,) * 3), y), model.fit(X, y), 1e-4)


def test_blocks_of_unlike_kinds_share_one_centre():
    X, y = examples(columns=70)
    X[:, 6:] *= np.abs(X[:, 6:]) > 2.5
    X[:, 0] += 1e9  # far from the origin, so it must be centred
    X[:, 3], X[-1, 3] = X[:, 3] + 1e4, 0.0  # as far, but with a zero in the last block
    reference = LogisticRegression().fit(X, y)
    for kinds in (
        [sp.csr_array, np.asfortranarray, sp.csc_array],
        [np.array, sp.coo_array, np.array],
    ):
        pieces = [kind(piece) for kind, piece in zip(kinds, np.split(X, [2000, 2010]), strict=True)]
        D = da.concatenate([da.from_delayed(dask.delayed(p), p.shape, float) for p in pieces])
        assert_same_optimum(LogisticRegression().fit(D, y), reference)


def test_labels_and_weights_may_be_cut_otherwise():
    X, y = examples()
    kept = X[:, 0] < 1
    weights = 1.0 + X[:, 1] ** 2
    reference = LogisticRegression().fit(X[kept], y[kept], weights[kept])
    D = da.from_array(X, (1000, 4))[da.from_array(kept, 1000)]  # of unknown length
    for cut in (np.asarray, lambda a: da.from_array(a, 777), lambda a: da.from_array(a, 900)):
        assert_same_optimum(
            LogisticRegression().fit(D, cut(y[kept]), cut(weights[kept])), reference
        )
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        LogisticRegression().fit(D, da.from_array(y, 1000))


def test_frames_keep_their_names_and_predict_lazily(tmp_path):
    X, y = examples(3)
    whole = pd.DataFrame(X, columns=list("abcdef")).assign(label=np.array(["x", "y", "z"])[y])
    frame = dd.from_pandas(whole, npartitions=5)
    frame, whole = (each[(each.index > 900) | (each["a"] > 9)] for each in (frame.persist(), whole))
    features = frame.drop(columns="label")
    model = LogisticRegression().fit(features, frame["label"])
    rows = whole.drop(columns="label")
    assert_same_optimum(model, LogisticRegression().fit(rows, whole["label"]))
    assert model.feature_names_in_.tolist() == list("abcdef")
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        lazy, expected = getattr(model, method)(features), getattr(model, method)(rows)
        assert isinstance(lazy, da.Array) and lazy.dtype == expected.dtype
        np.testing.assert_array_equal(lazy.compute().astype("U8"), expected.astype("U8"))
    assert model.score(features, frame["label"]) == model.score(rows, whole["label"])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(features[list("bacdef")])
    separatrix.save(model, tmp_path / "model")
    assert separatrix.load(tmp_path / "model").n_rounds_ == model.n_rounds_


@pytest.mark.parametrize("model", [LinearSVC(), NystroemSVC(n_components=20)], ids=repr)
def test_prediction_reads_nothing_until_asked_and_outlives_a_refit(model):
    X, y = examples()
    seen = []
    D = blocks(X).map_blocks(lambda block: seen.append(1) or block, meta=X[:0])
    expected = model.fit(X, y).decision_function(X)
    lazy = model.decision_function(D)
    assert not seen and lazy.chunks == (LENGTHS,)
    model.fit(X, 1 - y)
    np.testing.assert_allclose(lazy.compute(), expected, atol=1e-12)


@pytest.mark.parametrize("batch_size", [None, 1, 64, 1500, 10_000])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_perceptron_takes_the_same_steps(batch_size, n_classes):
    X, y = examples(n_classes)
    model = SigmoidPerceptron(0.05, batch_size=batch_size, max_iter=4)
    expected = clone(model).fit(X, y)
    model.fit(blocks(X), blocks(y))
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    np.testing.assert_allclose(model.loss_curve_, expected.loss_curve_)


@pytest.mark.parametrize("batch_size", [None, 32])
def test_the_automatic_perceptron_learns_from_blocks_of_one_class(batch_size):
    X, y = examples()
    model = SigmoidPerceptron(batch_size=batch_size).fit(blocks(X), y)
    least = LogisticRegression(C=np.inf).fit(X, y).certificate_.objective / len(y)
    assert model.loss_curve_[-1] == pytest.approx(least, 2e-3)


def test_separable_classes():
    X, y = examples(noise=0.0)
    X[:, 5] += 0.1 * y
    hard = LinearSVC(C=np.inf)
    assert_same_optimum(clone(hard).fit(blocks(X), y), hard.fit(X, y))
    with pytest.warns(SeparationWarning):
        model = LogisticRegression(C=np.inf).fit(blocks(X), y)
    assert model.certificate_.status == "separated" and model.score(blocks(X), y) == 1


def test_the_proof_of_inseparability_names_the_callers_rows():
    X, y = examples()
    weights = np.arange(len(y)) % 2
    with pytest.raises(NotSeparableError) as caught:
        LinearSVC(C=np.inf).fit(blocks(X), y, weights)
    proof = caught.value.weights
    assert not proof[weights == 0].any()
    np.testing.assert_allclose(np.bincount(y, proof), 1.0)
    np.testing.assert_allclose((proof * (2 * y - 1)) @ X, 0.0, atol=1e-9)


def test_inference_and_firth():
    X, y = examples()
    for model in (LogisticRegression(C=np.inf), LogisticRegression(firth=True)):
        assert str(clone(model).fit(blocks(X), y).summary()) == str(model.fit(X, y).summary())


def test_a_class_without_weight_is_left_out():
    X, y = examples(3)
    model = LogisticRegression(class_weight={1: 0.0})
    assert_same_optimum(clone(model).fit(blocks(X), y), model.fit(X, y))


@pytest.mark.parametrize(
    "spoilt, value, message",
    [
        (0, np.nan, "NaN at row 3500, column 0"),
        (0, 1e200, "1e[+]200 at row 3500, column 0"),
        (1, np.nan, "missing label at row 3500"),
        (1, 0.5, "continuous"),
        (2, -1.0, "sample_weight is -1.0 at row 3500"),
    ],
)
@pytest.mark.parametrize("zeros", [False, True])
def test_faults_name_the_row_of_the_whole_input(spoilt, value, message, zeros):
    X, y = examples()
    inputs = [X, y.astype(float), np.ones(len(y))]
    inputs[2][1::2] = not zeros
    inputs[spoilt][3500] = value
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(*map(blocks, inputs))


def test_inputs_that_cannot_be_fitted():
    X, y = examples()
    D = blocks(X)
    for arguments, message in [
        ((D, 0 * y), "only one class"),
        ((D, y, 0 * y), "at least one non-zero"),
        ((D, None), "requires y"),
        ((D[:0], y[:0]), "0 sample"),
        ((D[:, 0], y), "2D"),
        ((D, np.arange(len(y))), "unique classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            LogisticRegression().fit(*arguments)


def test_blocks_are_computed_once_and_spooled(monkeypatch):
    monkeypatch.setattr(spool, "BUDGET", 0)
    X, y = examples()
    seen = []
    both = blocks(np.column_stack([X, y])).map_blocks(lambda b: seen.append(1) or b, meta=X[:0])
    model = LogisticRegression().fit(both[:, :-1], both[:, -1])
    assert len(seen) == len(LENGTHS)
    np.testing.assert_array_equal(model.coef_, LogisticRegression().fit(blocks(X), y).coef_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_totals_do_not_depend_on_the_order(dtype):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 100)).astype(dtype)
    terms = [as_term((row, [place], 1), place) for place, row in enumerate(values)]
    total, places, count = settled(added(terms))
    assert places == list(range(40)) and count == 40 and total.dtype == dtype
    np.testing.assert_allclose(total, values.sum(axis=0), atol=1e-5)
    groups = np.split(rng.permutation(40), [3, 20])
    regrouped = settled(added(added(terms[place] for place in group) for group in groups))
    assert regrouped[0].tolist() == total.tolist() and regrouped[1] == places


@pytest.mark.parametrize(
    "dtype, order, zeros",
    [
        (np.float64, "C", False),
        (np.float32, "C", False),
        (np.float32, "C", True),
        (np.float64, "F", False),
        (np.int16, "C", False),
    ],
)
def test_a_memmap_is_not_copied(tmp_path, monkeypatch, dtype, order, zeros):
    monkeypatch.setattr(spool, "BUDGET", 1 << 22)
    X, y = examples(columns=100)
    X, y = np.tile(10 * X, (25, 1)).astype(dtype, order=order), np.tile(y, 25)
    weights = np.arange(len(y)) % 7 if zeros else None
    reference = LogisticRegression().fit(X, y, weights)
    np.save(tmp_path / "X", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    model = LogisticRegression().fit(mapped, y, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    copy_size = X.size * (4 if dtype == np.float32 else 8)  # integers would become float64
    assert peak < 0.6 * copy_size
    assert_same_optimum(model, reference)


def test_a_fit_in_memory_does_not_import_dask():
    program = (
        "import sys, separatrix; model = separatrix.LogisticRegression().fit([[0], [1]], [0, 1]);"
        "model.score([[0]], [0]); sys.exit('dask' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_fit_on_threads_leaves_dasks_settings_alone():
    program = (
        "import dask, dask.array as da, separatrix;"
        "separatrix.LogisticRegression().fit(da.eye(2), [0, 1]);"
        "import distributed; assert dask.config.get('distributed.comm.timeouts.connect')"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    "kind",
    ["LogisticRegressionCV", "LinearSVCCV", "NystroemSVCCV", "SVCCV", "SVC", "TableClassifier"],
)
@pytest.mark.parametrize("as_frame", [False, True])
def test_an_estimator_for_memory_refuses_to_gather(kind, as_frame):
    def never(block):
        raise AssertionError("a block was computed")

    X, y = examples()
    lazy = blocks(X).map_blocks(never, meta=X[:0])
    with pytest.raises(TypeError, match=r"in memory.*X\.compute\(\)"):
        getattr(separatrix, kind)().fit(dd.from_dask_array(lazy) if as_frame else lazy, y)


def test_a_model_tuned_in_memory_predicts_lazily():
    X, y = examples()
    model = separatrix.LogisticRegressionCV(Cs=[1.0], cv=2).fit(X, y)
    np.testing.assert_array_equal(model.predict(blocks(X)).compute(), model.predict(X))


@pytest.mark.parametrize("how", ["parquet", "set_index", "shuffle", "repartition"])
def test_rows_keep_their_labels_where_dask_would_merge_or_reorder_them(how, tmp_path):
    X, y = (each[::20] for each in examples())
    names = list("abcdef")
    whole = pd.DataFrame(X, columns=names).assign(label=y, key=np.arange(len(y)) % 7)
    frame = dd.from_pandas(whole, npartitions=5)
    frame.to_parquet(tmp_path)
    frame = {
        "parquet": lambda: dd.read_parquet(tmp_path),
        "set_index": lambda: frame.set_index("key"),
        "shuffle": lambda: frame.shuffle("key"),
        "repartition": lambda: frame.repartition(partition_size="8kB"),
    }[how]()
    reference = LogisticRegression().fit(whole[names], y)
    for labels in (frame["label"], frame["label"].repartition(npartitions=1)):
        assert_same_optimum(LogisticRegression().fit(frame[names], labels), reference)
        assert reference.score(frame[names], labels) == reference.score(whole[names], y)
