"""One pool of threads for the whole process, with BLAS held to one thread while we use it."""

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from separatrix.compute.threads import blas

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 256
_LONGEST_WAIT_AT_EXIT = 2.0  # seconds

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=1)

before_sharing: list[Callable[[], None]] = []  # `spinning` frees its cores here, once imported


class _Pool:
    """Threads that are started as needed. No task is sure to run, so its caller must take part.

    `ThreadPoolExecutor` refuses work once the main thread has ended, and takes a lock on which a
    fit inside a signal handler would deadlock. A `SimpleQueue` is re-entrant.
    """

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._idle: deque[None] = deque()  # an entry for each thread that no task is meant for
        self.busy: set[int] = set()

    def submit(self, task: Callable[[], None]) -> None:
        try:
            self._idle.pop()
        except IndexError:
            self._grow()
        if self._threads:
            self._tasks.put(task)

    def _grow(self) -> None:
        if len(self._threads) < _MOST_THREADS:
            with suppress(RuntimeError):  # the system allows no more threads
                thread = threading.Thread(target=self._serve, name="separatrix", daemon=True)
                thread.start()
                self._threads.append(thread)

    def _serve(self) -> None:
        while True:
            self._run(self._tasks.get())
            self._idle.append(None)

    def _run(self, task: Callable[[], None]) -> None:
        self.busy.add(threading.get_ident())
        blas.limit_this_thread()
        task()
        self.busy.discard(threading.get_ident())


def _new_pool() -> None:
    """A forked child needs its own: threads don't survive."""
    global _pool
    _pool = _Pool()


@atexit.register
def _await_abandoned_tasks() -> None:
    """Python is about to free the code that they run."""
    deadline = time.monotonic() + _LONGEST_WAIT_AT_EXIT
    while _pool.busy and time.monotonic() < deadline:
        time.sleep(1e-3)


_pool: _Pool
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


@cache
def _container_cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for. A negative number counts back from all cores."""
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, _MOST_THREADS)
    cores = _container_cores()
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    # joblib sets this variable in its worker processes too.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    if n_jobs is None and "joblib" in sys.modules:
        from joblib.parallel import get_active_backend

        n_jobs = get_active_backend()[1]  # from joblib.parallel_config, if there is one
        if n_jobs is not None and n_jobs > 0:
            return min(n_jobs, cores)
    return max(1, cores + 1 + (n_jobs or -1))


class team:
    """Let `parallel_map` use `n_jobs` threads in this block, and BLAS only one in each."""

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._outer_n_jobs, self._blas = _n_jobs.get(), blas.Hold()

    def __enter__(self) -> None:
        try:
            self._blas.take()
            _n_jobs.set(self._n_jobs)
        except BaseException:
            self._leave()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            self._leave()
        except BaseException:  # an interrupt cut it short
            self._leave()
            raise

    def _leave(self) -> None:
        _n_jobs.set(self._outer_n_jobs)
        self._blas.release()


def team_size() -> int:
    """The threads that `parallel_map` may use here. Results must never depend on it."""
    if (n_jobs := _n_jobs.get()) is None or n_jobs < 0:  # counted only now: small fits never ask
        _n_jobs.set(n_jobs := thread_count(n_jobs))
    return min(n_jobs, _MOST_THREADS)


_abandoned: ContextVar[list[bool] | None] = ContextVar("abandoned", default=None)


def stop_if_abandoned() -> None:
    """End a long task of `parallel_map` whose caller has failed or was interrupted."""
    if _abandoned.get():
        raise _AbandonedError


class _AbandonedError(Exception):
    """Unwinds a task whose result nobody waits for."""


def _claim(unclaimed: deque[int]) -> int | None:
    """An entry that no other thread gets. Without the GIL, a shared iterator could repeat one."""
    try:
        return unclaimed.popleft()
    except IndexError:
        return None


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order, on the current team. Nested calls run on one thread."""
    if len(items) < 2 or (helpers := min(team_size(), len(items)) - 1) < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    unclaimed, vacancies = deque(range(len(items))), deque(range(helpers))
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()  # one from each helper that came
    abandoned: list[bool] = []  # a flag, and cheaper than an Event

    def work() -> None:
        _n_jobs.set(1)
        _abandoned.set(abandoned)
        with suppress(_AbandonedError):
            while (index := _claim(unclaimed)) is not None:
                stop_if_abandoned()
                results[index] = function(items[index])

    def help_out() -> None:
        if _claim(vacancies) is not None:
            try:
                work()
                outcomes.put(None)
            except BaseException as error:
                abandoned.append(True)
                outcomes.put(error)

    for make_way in before_sharing:
        make_way()
    try:
        for _ in range(helpers):
            _pool.submit(help_out)
        copy_context().run(work)  # the caller takes part, which saves a wake-up and sees Ctrl-C
        for _ in range(helpers):  # call off each helper that has not come, or else wait for it
            if _claim(vacancies) is None and (error := outcomes.get()) is not None:
                raise error
    except BaseException:
        abandoned.append(True)
        raise
    return results


def map_without_blas(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    """`parallel_map` for tasks that need no `team`, whose hold on BLAS would import SciPy."""
    context = copy_context()
    context.run(_n_jobs.set, n_threads)
    return context.run(parallel_map, function, items)
