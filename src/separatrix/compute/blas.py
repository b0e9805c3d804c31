"""Holding BLAS to one thread, so that it neither competes with ours nor changes a result's bits."""

import os
import threading
from functools import cache
from typing import Any

Limits = list[tuple[Any, int]]


@cache
def _libraries(per_thread: bool) -> list[Any]:
    """Those whose limit applies to the thread that sets it, or else those with one for all."""
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    def is_per_thread(library: Any) -> bool:
        kind = library.internal_api, getattr(library, "threading_layer", None)
        return kind[0] == "mkl" or kind == ("openblas", "openmp")

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in found if is_per_thread(library) == per_thread]


def _set(limits: Limits) -> None:
    for library, count in limits:
        # threadpoolctl lets one thread alone set OpenBLAS's limit, and silently ignores the others.
        release = getattr(library, "clear_controlling_thread", None)
        if release:
            release(force=True)
        library.set_num_threads(count)
        if release:
            release()


def _limit(per_thread: bool) -> Limits:
    """Returns the limits as they were."""
    earlier = [(library, library.get_num_threads()) for library in _libraries(per_thread)]
    _set([(library, 1) for library, _ in earlier])
    return earlier


class _Users:
    """The first user sets the process-wide limits, and the last one lifts them."""

    def __init__(self) -> None:
        self.lock, self.count = threading.Lock(), 0
        self.earlier: Limits = []


_users = _Users()


def _start_afresh() -> None:
    global _users
    _set(_users.earlier)
    _users = _Users()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def limit_this_thread() -> Limits:
    return _limit(per_thread=True)


def hold() -> tuple[_Users, Limits]:
    """Give the result to `release`, on the same thread."""
    with (users := _users).lock:
        if users.count == 0:
            users.earlier = _limit(per_thread=False)
        users.count += 1
    return users, limit_this_thread()


def release(users: _Users, own: Limits) -> None:
    _set(own)
    with users.lock:
        users.count -= 1
        if users.count == 0:
            _set(users.earlier)
            users.earlier = []
