"""One pool of threads for the whole process, with BLAS held to one thread while we use it."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from separatrix.compute import blas

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 256

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=1)

before_sharing: list[Callable[[], None]] = []  # `crew` frees its cores here, once it is imported


def _new_pool() -> None:
    """A forked child needs its own: threads don't survive."""
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, "separatrix", initializer=blas.limit_this_thread)


_pool: ThreadPoolExecutor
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

    def __enter__(self) -> None:
        self._held, self._token = blas.hold(), _n_jobs.set(self._n_jobs)

    def __exit__(self, *_: object) -> None:
        _n_jobs.reset(self._token)
        blas.release(*self._held)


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


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order, on the current team. Nested calls run on one thread."""
    if len(items) < 2 or (helpers := min(team_size(), len(items)) - 1) < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    unclaimed = iter(range(len(items)))
    abandoned: list[bool] = []  # a flag, and cheaper than an Event

    def work() -> None:
        size_token, abandoned_token = _n_jobs.set(1), _abandoned.set(abandoned)
        try:
            for index in unclaimed:
                stop_if_abandoned()
                results[index] = function(items[index])
        except _AbandonedError:
            pass
        except BaseException:
            abandoned.append(True)
            raise
        finally:
            _n_jobs.reset(size_token)
            _abandoned.reset(abandoned_token)

    for make_way in before_sharing:
        make_way()
    futures = [_pool.submit(work) for _ in range(helpers)]
    try:
        work()  # the caller takes part, which saves a wake-up and lets it see Ctrl-C
        for future in futures:
            if not future.cancel():
                future.result()
    except BaseException:
        abandoned.append(True)
        raise
    return results
