"""Fits on a real cluster of two worker processes."""

import os
import signal

import numpy as np
import pytest
import scipy.sparse as sp
from clusters import distributed, local_cluster
from sklearn.base import clone

from separatrix import LinearSVC, LogisticRegression, NystroemSVC, SigmoidPerceptron
from separatrix.data.partitioned import cluster, rows
from separatrix.progress import listening

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


@pytest.fixture(scope="module")
def workers():
    with local_cluster() as client:
        yield client


@pytest.fixture
def client(workers):
    with workers.as_current(), dask.config.set(scheduler=workers):
        yield workers


def examples(n_rows, n_blocks=8, n_classes=2):
    """Made on the workers."""
    rng = da.random.default_rng(0)
    X = rng.normal(size=(n_rows, 10), chunks=(n_rows // n_blocks, -1))
    scores = X[:, 0] - 2 * X[:, 1] + rng.logistic(size=n_rows, chunks=n_rows // n_blocks)
    return X, da.digitize(scores, np.linspace(-1, 1, n_classes + 1)[1:-1])


def on_threads(model, *inputs):
    with dask.config.set(scheduler="threads"):
        return clone(model).fit(*inputs)


def bytes_between_workers(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


@pytest.mark.parametrize(
    "model, n_classes",
    [
        (LogisticRegression(class_weight="balanced"), 3),
        (LogisticRegression(l1_ratio=1.0), 2),
        (LinearSVC(loss="hinge"), 3),
        (SigmoidPerceptron(0.1, batch_size=300, max_iter=2), 2),
    ],
    ids=repr,
)
def test_a_cluster_gives_the_very_model_of_local_threads(client, model, n_classes):
    X, y = examples(8000, n_classes=n_classes)
    inputs = X, y, X[:, 2] ** 2
    model = clone(model).fit(*inputs)
    np.testing.assert_array_equal(model.coef_, on_threads(model, *inputs).coef_)
    assert model.n_bytes_ > 0


def test_frames_nystroem_and_lazy_predictions(client):
    X, y = examples(4000)
    frame = X.to_dask_dataframe(list("abcdefghij")).persist()
    model = NystroemSVC(n_components=30).fit(frame, y)
    table, labels = frame.compute(), y.compute()
    expected = clone(model).fit(table, labels)
    assert model.certificate_.objective == pytest.approx(expected.certificate_.objective, 1e-6)
    np.testing.assert_array_equal(model.predict(frame).compute(), model.predict(table))
    assert model.score(frame, y) == model.score(table, labels)


def test_wide_models_and_a_tree_of_totals(client, monkeypatch):
    monkeypatch.setattr(cluster, "_MEMORY_SHARE", 1e-12)  # so that each block is a group
    monkeypatch.setattr(cluster, "_FAN_IN", 3)
    rng = np.random.default_rng(0)
    X = sp.random_array((800, 30_000), density=5e-4, rng=rng, format="csr")
    y = X @ rng.normal(size=30_000) > 0
    D = da.from_array(X, (100, -1), asarray=False)
    model = LogisticRegression().fit(D, y)
    np.testing.assert_array_equal(model.coef_, on_threads(model, D, y).coef_)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC(loss="hinge")], ids=repr)
def test_rows_stay_on_their_workers(client, model):
    traffic = []
    for n_rows in (200_000, 800_000):
        X, y = client.persist(examples(n_rows, n_blocks=16))
        y = y.astype(np.int8).persist()
        distributed.wait([X, y])
        before = bytes_between_workers(client)
        traffic.append(model.fit(X, y).n_bytes_)
        assert bytes_between_workers(client) - before < 2 * y.nbytes
        assert model.n_rounds_ < 30
    assert traffic[1] < min(2 * traffic[0], X.nbytes / 10)


def test_a_fault_in_the_users_graph_is_raised(client):
    X, y = examples(800)
    with pytest.raises(ZeroDivisionError):
        LogisticRegression().fit(X.map_blocks(lambda block: 1 / 0, meta=X._meta), y)


@pytest.fixture
def doomed():
    with local_cluster() as client, client.as_current(), dask.config.set(scheduler=client):
        yield client


@pytest.mark.parametrize("persisted", [False, True])
def test_a_killed_worker_changes_nothing(doomed, persisted):
    client = doomed
    X, y = client.persist(examples(40_000)) if persisted else examples(40_000)
    model, killed = LogisticRegression(l1_ratio=0.5, tol=1e-10), []
    expected = clone(model).fit(X, y)

    def kill_a_worker(progress):
        if not killed:
            busiest = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            killed.append(client.run(os.getpid)[busiest])
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    with listening(kill_a_worker):
        model.fit(X, y)
    assert killed and expected.n_iter_ > 1
    assert killed[0] not in client.run(os.getpid).values()
    np.testing.assert_array_equal(model.coef_, expected.coef_)
    assert model.certificate_ == expected.certificate_


def test_a_sample_is_bounded_in_entries(client, monkeypatch):
    monkeypatch.setattr(rows, "_MOST_ENTRIES_GATHERED", 5000)
    assert LogisticRegression().fit(*examples(200_000)).n_bytes_ < 200_000
