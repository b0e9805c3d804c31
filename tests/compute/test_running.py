"""Fits among forks, signals and other threads, and with few files to spare."""

import gc
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from separatrix.caching import cached_property
from separatrix.compute import clock
from separatrix.compute.jit import locking
from separatrix.compute.threads import blas, parallel_map, team
from separatrix.control import Control
from separatrix.data.partitioned import spool

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork, timers and rlimits")

PRELUDE = """
import faulthandler, os, signal, sys, threading, time, warnings
import numpy as np
import separatrix
warnings.simplefilter("ignore", DeprecationWarning)
rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 20))
y = X[:, 0] + rng.logistic(size=3000) > 0
def fit(name="LogisticRegression", rows=3000):
    model = getattr(separatrix, name)(n_jobs=2).fit(X[:rows], y[:rows])
    assert model.certificate_.status == "optimal"
def start(task):
    (thread := threading.Thread(target=task, daemon=True)).start()
    return thread
def in_child(task):
    if not (pid := os.fork()):
        signal.alarm(200)
        task()
        os._exit(0)
    return pid
def succeeded(pid):
    return os.waitpid(pid, 0)[1] == 0
"""


def run(script):
    command = [sys.executable, "-c", PRELUDE + script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert (done.returncode, done.stdout.strip()) == (0, "done"), done.stderr[-3000:]


@posix
def test_a_child_can_fit_whatever_another_thread_was_doing():
    run("""
def reached(name):
    while name not in sys.modules:
        time.sleep(0.001)

thread = start(fit)  # imports, then compiles or loads, then fits
reached("sklearn.base")
children = [in_child(fit)]
reached("numba.cpython.builtins")
children.append(in_child(fit))
thread.join()

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock
from separatrix.compute.threads import blas
for lock in global_compiler_lock, ffi.lib._lock, blas._lock:
    def hold():
        with lock:
            held.set()
            time.sleep(0.1)
    held = threading.Event()
    start(hold), held.wait()
    children.append(in_child(lambda: start(lambda: (lock.__enter__(), fit())).join()))

def fit_for_ever():
    while True:
        fit()
start(fit_for_ever)
assert all(succeeded(in_child(fit)) for _ in range(10)) and all(map(succeeded, children))
print("done", flush=True)
os._exit(0)
""")


@posix
def test_a_fork_does_not_wait_for_the_import_of_a_users_module(tmp_path):
    (tmp_path / "server.py").write_text(
        "import __main__\n__main__.serving.set()\n__main__.forked.wait()"
    )
    run(f"""
sys.path.append({str(tmp_path)!r})
separatrix.forking._PAUSE = None  # a wait would fail
sys.unraisablehook = lambda error: os._exit(1)
serving, forked = threading.Event(), threading.Event()
start(lambda: __import__("server")), serving.wait()
assert succeeded(in_child(int))
print("done")
""")


@posix
def test_fits_inside_a_signal_handler():
    run("""
from separatrix.compute.threads import parallel_map, team
def work():
    fit(rows=100)
    with team(2):
        assert parallel_map(abs, [-1, -2, -3]) == [1, 2, 3]
def handler(*_):
    if global_compiler_lock.is_locked():  # a fit here could enter LLVM twice
        os._exit(1)
    if len(handled) > 50:
        work()
    handled.append(True)
    signal.setitimer(signal.ITIMER_REAL, 1e-5 + 1e-3 * rng.random())
from numba.core.compiler_lock import global_compiler_lock
separatrix.LogisticRegression
handled = []
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 1e-3)  # the first ones come while code is loaded
while len(handled) < 1500:
    work()
signal.signal(signal.SIGALRM, signal.SIG_IGN)
print("done")
""")


def test_a_thread_that_outlives_the_main_one_can_fit():
    run("""
separatrix.SVC, separatrix.LogisticRegression, separatrix.TableClassifier
table = {"a": np.tile(X[:, 0], 10), "b": np.tile(X[:, 1], 10), "y": np.tile(y, 10)}
def work():
    threading.main_thread().join()
    fit("SVC"), fit()
    assert separatrix.TableClassifier().fit(table, "y").score(table, "y") > 0.6
    print("done")
threading.Thread(target=work).start()
""")


def test_a_thread_that_outlives_the_main_one_can_read_libsvm_text():
    run("""
import io
from separatrix.io.readers.libsvm import libsvm_batches
def work():
    threading.main_thread().join()
    assert sum(map(len, libsvm_batches(io.BytesIO(b"1 1:0.5 7:2\\n" * 300_000)))) == 300_000
    print("done")
threading.Thread(target=work).start()
""")


def blas_limits():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_an_interrupt_at_any_line_gives_blas_its_threads_back():
    def interrupted_at(line):
        def trace(frame, event, _):
            if next(lines) == line:
                raise KeyboardInterrupt
            return trace

        lines, earlier = iter(range(10**6)), sys.gettrace()
        sys.settrace(trace)
        try:
            with team(2):
                pass
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(earlier)
            # Unlike a signal, a trace function can come between a `with` block and its exit.
            while blas._lock._is_owned():
                blas._lock.release()
        return False

    with team(1):
        gc.collect()
    with threadpool_limits(2, "blas"):
        before, line = blas_limits(), 0
        while interrupted_at(line):
            assert blas_limits() == before, line
            line += 1
    assert line > 30


def test_each_item_is_mapped_once_and_a_helpers_error_comes_back():
    def fail_on_a_helper(_):
        both.wait(60)
        if threading.current_thread() is not threading.main_thread():
            raise ZeroDivisionError

    seen, both = [], threading.Barrier(2)
    with team(5):
        parallel_map(seen.append, range(20_000))
        with pytest.raises(ZeroDivisionError):
            parallel_map(fail_on_a_helper, range(2))
    assert sorted(seen) == list(range(20_000))


def test_compiling_takes_none_of_max_time(monkeypatch):
    now = [time.perf_counter()]
    monkeypatch.setattr(clock, "perf_counter", lambda: now[0])
    monkeypatch.setattr(clock, "_pauses", [])

    def spend(seconds):
        now[0] += seconds

    locking.compile_safely(spend, 100)
    control = Control(1e-4, max_time=5, started=now[0])
    spend(3)
    locking.compile_safely(lambda seconds: locking.compile_safely(spend, seconds), 100)
    spend(1)
    assert not control.out_of_time()
    spend(2)
    assert control.out_of_time()


def test_a_cached_property_makes_no_other_instance_wait():
    class Meeting:
        @cached_property
        def place(self):
            return both.wait(60)

    both, meetings = threading.Barrier(2), [Meeting(), Meeting()]
    with team(2):
        assert sorted(parallel_map(lambda meeting: meeting.place, meetings)) == [0, 1]
    assert sorted(meeting.place for meeting in meetings) == [0, 1]


@posix
def test_parts_on_disk_share_a_few_open_files(monkeypatch):
    monkeypatch.setattr(spool, "BUDGET", 0)
    monkeypatch.setattr(spool, "_SHORTEST_SEGMENT", 1 << 14)
    store, before = spool.Spool(), len(os.listdir("/dev/fd"))
    loaders = [store.keep(np.full(100, k)) for k in range(2000)]
    parts = [load() for load in loaders]
    assert len(os.listdir("/dev/fd")) - before < 40
    parts[7] += 1
    del parts[7]  # what was written to its pages outlasts them
    assert loaders[7]()[0] == 8 and store.keep(np.arange(3))().tolist() == [0, 1, 2]
    assert [part[-1] for part in parts] == [k for k in range(2000) if k != 7]


@posix
def test_dask_and_streaming_fits_need_few_open_files(tmp_path):
    pytest.importorskip("dask.array")
    run(f"""
import contextlib, io, resource, dask.array as da
from separatrix.cli import main, training_data
from separatrix.data.partitioned import spool
spool.BUDGET = 1 << 18
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
lazy = da.from_array(X, chunks=(20, 20)) + 0
model = separatrix.LogisticRegression().fit(lazy, da.from_array(y, chunks=20))
assert model.certificate_.status == "optimal"
os.chdir({str(tmp_path)!r})
os.mkdir("data")
for k, part in enumerate(np.split(np.c_[y, X[:, :3]], 100)):
    np.savetxt(f"data/{{k}}.csv", part, "%.4g", ",", header="y,a,b,c", comments="")
spool.BUDGET, training_data.MOST_BYTES_IN_MEMORY = 1 << 16, 0
with contextlib.redirect_stdout(io.StringIO()):
    assert not main(["train", "data", "--target", "y", "-o", "model"])
print("done")
""")
