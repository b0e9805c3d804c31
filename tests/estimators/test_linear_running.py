"""Fits end when told to, repeat exactly, and keep to their threads and their memory."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from linear_reference import LOSSES, documents, estimator, many_classes, noisy
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info, threadpool_limits

from separatrix import LinearSVC, LogisticRegression, SigmoidPerceptron
from separatrix.compute.threads import team, thread_count


def fingerprint(n_jobs=None):
    fits = [
        LogisticRegression(n_jobs=n_jobs).fit(*noisy(0, 60_000, 80)),
        LogisticRegression(n_jobs=n_jobs, l1_ratio=1, C=5).fit(*documents(0, 8000, 3000)),
        LinearSVC(n_jobs=n_jobs, loss="hinge").fit(*many_classes(0, 10_000, 20, 3)),
        LogisticRegression(n_jobs=n_jobs).fit(*many_classes(0, 20_000, 20, 6)),
        LinearSVC(n_jobs=n_jobs).fit(*documents(0, 12_000, 60_000, length=100)),
    ]
    return [(fit.coef_.tobytes(), fit.certificate_) for fit in fits]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_same_bits_on_any_threads_and_after_a_fork():
    expected, blas = fingerprint(), threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fingerprint, [1, 2, 5])) == [expected] * 3
    assert threadpool_info() == blas
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprint).get(120) == expected


def test_blas_is_held_from_any_thread_and_released_by_the_last():
    def limits():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    first, second = team(1), team(1)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before = threadpool_info()
        other.submit(first.__enter__).result()
        assert other.submit(limits).result() == {1}
        second.__enter__()
        other.submit(first.__exit__).result()
        assert limits() == {1}
        second.__exit__()
        assert threadpool_info() == before


def test_thread_limits(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert thread_count(None) == thread_count(-1) == joblib.cpu_count()
    with joblib.parallel_config(n_jobs=1):
        assert thread_count(None) == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("data", [noisy(0, 5000, 20), documents(0, 2500, 6000)])
def test_max_time(loss, data):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = estimator(loss, max_time=1e-9).fit(*data)
    assert model.certificate_.status == "stopped" and np.isfinite(model.coef_).all()


def test_ctrl_c_ends_an_endless_fit():
    X, y = noisy(0, 50_000, 20)
    SigmoidPerceptron(0.01, batch_size=1, max_iter=1).fit(X, y)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        SigmoidPerceptron(0.01, batch_size=1, max_iter=10**9).fit(X, y)
    signal.signal(signal.SIGINT, previous)
    assert LogisticRegression().fit(X, y).certificate_.status == "optimal"


@pytest.mark.parametrize("loss", LOSSES)
def test_verbose_shows_the_gap_closing(loss, capsys):
    estimator(loss, verbose=1).fit(*noisy(0, 300, 5))
    gaps = [float(line.split("gap")[1]) for line in capsys.readouterr().out.splitlines()]
    assert len(gaps) > 2 and gaps[-1] < 1e-6 < gaps[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_fit_adds_under_half_of_its_input(loss, dtype):
    X, y = noisy(0, 300_000, 40)
    X = X.astype(dtype)
    estimator(loss).fit(X[:50_000], y[:50_000])  # compiles
    tracemalloc.start()
    estimator(loss, n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * X.nbytes


def test_a_later_process_compiles_nothing():
    script = """
import numpy as np, separatrix
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    separatrix.LogisticRegression().fit(np.arange(8.0).reshape(4, 2), [0, 1, 0, 1])
print(len(recorder.buffer))
"""
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert runs[1].strip() == "0"
