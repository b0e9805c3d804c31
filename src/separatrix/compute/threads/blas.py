"""Holding BLAS to one thread, so that it neither competes with ours nor changes a result's bits."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from separatrix.forking import keep_free

# Re-entrant, and every step under it can be repeated: a signal may interrupt one, or fit inside it.
_lock = threading.RLock()
keep_free(_lock)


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

    with _lock:  # the search holds the system loader's lock, which a child must not inherit
        found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [knob(library) for library in found if is_per_thread(library) == per_thread]


class _Limits:
    """The limits of one kind of knob, as they were before we lowered them."""

    def __init__(self, per_thread: bool) -> None:
        self._knobs = _knobs(per_thread)
        self._earlier: dict[int, int] = {}

    def lower(self) -> None:
        for index, knob in enumerate(self._knobs):
            if (count := knob.get()) != 1:
                self._earlier.setdefault(index, count)
                knob.set(1)

    def restore(self) -> None:
        for index, count in self._earlier.copy().items():
            self._knobs[index].set(count)
            self._earlier.pop(index, None)


_process_limits: list[_Limits] = []  # the first one counts
_holders: set[weakref.ref["Hold"]] = set()


def limit_this_thread() -> None:
    """For good, once anything has held BLAS."""
    if _process_limits:
        _Limits(per_thread=True).lower()


def _leave(holder: weakref.ref["Hold"] | None) -> None:
    with _lock:
        _holders.discard(holder)
        if _process_limits and not _holders:
            _process_limits[0].restore()


class Hold:
    """One thread's claim on BLAS. The last claim to end lifts the process-wide limits.

    A claim also ends when it is dropped, since an interrupt can come just before `release`.
    """

    def __init__(self) -> None:
        self._own = _Limits(per_thread=True)
        if not _process_limits:
            _process_limits.append(_Limits(per_thread=False))

    def take(self) -> None:
        with _lock:
            _holders.add(weakref.ref(self, _leave))
            _process_limits[0].lower()
        self._own.lower()

    def release(self) -> None:
        """On the thread that took it. This may be repeated."""
        self._own.restore()
        _leave(weakref.ref(self))


def _start_afresh() -> None:
    _holders.clear()
    _leave(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
