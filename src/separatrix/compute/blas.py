"""Holding BLAS to one thread, so that it neither competes with ours nor changes a result's bits."""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

Limits = list[tuple[Callable[[int], Any], int]]  # how to set each, and what it was


class _Knob(NamedTuple):
    get: Callable[[], int]
    set: Callable[[int], Any]


@cache
def _knobs(per_thread: bool) -> list[_Knob]:
    """Those whose limit applies to the thread that sets it, or else those with one for all."""
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    def is_per_thread(library: Any) -> bool:
        kind = library.internal_api, getattr(library, "threading_layer", None)
        return kind[0] == "mkl" or kind == ("openblas", "openmp")

    def knob(library: Any) -> _Knob:
        if library.internal_api != "openblas" or per_thread:
            return _Knob(library.get_num_threads, library.set_num_threads)
        # threadpoolctl lets one thread alone set this limit, and silently ignores the others.
        name = next(
            name
            for name in library.check_symbols
            if "get_num_threads" in name and hasattr(library.dynlib, name)
        )
        return _Knob(library.dynlib[name], library.dynlib[name.replace("_get_", "_set_")])

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [knob(library) for library in found if is_per_thread(library) == per_thread]


def _restore(limits: Limits) -> None:
    for set_limit, count in limits:
        set_limit(count)


def _limit(per_thread: bool) -> Limits:
    """Returns the limits as they were."""
    earlier = []
    for get_limit, set_limit in _knobs(per_thread):
        earlier.append((set_limit, get_limit()))
        set_limit(1)
    return earlier


class _Users:
    """The first user sets the process-wide limits, and the last one lifts them."""

    def __init__(self) -> None:
        self.lock, self.count = threading.Lock(), 0
        self.earlier: Limits = []


_users = _Users()


def _start_afresh() -> None:
    global _users
    _restore(_users.earlier)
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
    _restore(own)
    with users.lock:
        users.count -= 1
        if users.count == 0:
            _restore(users.earlier)
            users.earlier = []
