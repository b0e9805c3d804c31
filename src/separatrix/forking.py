"""A fork waits until no other thread holds a lock that a fit in the child would need.

The child has only the thread that forked, so any other's lock would stay held for ever. The locks
are those given to `keep_free`, and Python's own on each module that is being imported.
"""

import _imp
import importlib._bootstrap
import logging  # noqa: F401  (the later hook runs first, and those we wait for may need its lock)
import os
import sys
import time
from contextlib import AbstractContextManager, ExitStack
from threading import get_ident
from typing import Any

# The import of a user's own module may last as long as the program does.
_AWAITED_PACKAGES = sys.stdlib_module_names | {
    *("separatrix", "numba", "llvmlite", "numpy", "scipy", "sklearn", "joblib", "threadpoolctl"),
    *("narwhals", "pandas", "polars", "dask"),
}
_LONGEST_WAIT, _PAUSE = 60.0, 0.005  # seconds, for imports

_locks: list[AbstractContextManager[Any]] = []
_held: dict[int, ExitStack] = {}  # by each thread that is forking


def keep_free(*locks: AbstractContextManager[Any]) -> None:
    """Have every child start with these re-entrant locks free. They are taken in this order."""
    _locks.extend(locks)


def _modules_locked_by_others() -> list[str]:
    references = getattr(importlib._bootstrap, "_module_locks", {}).copy()
    owners = {name: getattr(lock(), "owner", None) for name, lock in references.items()}
    return [name for name, owner in owners.items() if owner not in (None, get_ident())]


def _take_locks() -> None:
    held = _held[get_ident()] = ExitStack()
    deadline = time.monotonic() + _LONGEST_WAIT
    while True:
        for lock in _locks:
            held.enter_context(lock)
        _imp.acquire_lock()  # no import can begin
        held.callback(_imp.release_lock)
        packages = {name.partition(".")[0] for name in _modules_locked_by_others()}
        if packages.isdisjoint(_AWAITED_PACKAGES) or time.monotonic() > deadline:
            return
        held.close()  # an import may need any of them to finish
        time.sleep(_PAUSE)


def _release_locks() -> None:
    _held.pop(get_ident(), ExitStack()).close()


def _release_locks_in_child() -> None:
    for name in _modules_locked_by_others():
        if name not in sys.modules:  # its import had only just begun
            vars(importlib._bootstrap)["_module_locks"].pop(name, None)
    _release_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_take_locks, after_in_parent=_release_locks, after_in_child=_release_locks_in_child
    )
