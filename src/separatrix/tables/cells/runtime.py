"""Polars crashes on an old processor, and hangs after a fork. These checks say so instead."""

import os
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

_was_used = _was_forked = False  # in this process or one before it; since the last check
_PAUSES = (0.0, 0.01, 0.1, 0.5)  # seconds in which a new thread gets to name itself


def import_polars() -> None:
    """Its own check of the processor only warns, and then the first instruction kills Python."""
    if "polars" in sys.modules:
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Missing required CPU features", RuntimeWarning)
        try:
            import polars  # noqa: F401
        except RuntimeWarning:
            raise ImportError(
                "Reading tables needs Polars, whose usual build needs AVX2 and other instructions "
                'that this processor lacks. Install the other: pip install "polars[rtcompat]"'
            ) from None


def require_threads() -> None:
    """Call this before any use of Polars."""
    global _was_used, _was_forked
    if _was_forked and (_was_used or not _has_live_pool()):
        raise RuntimeError(
            "Polars, which reads tables, would hang in this process, as it was forked after its "
            "parent had used Polars. Start workers with multiprocessing.get_context('spawn') or "
            "'forkserver', or fork before the first fit or prediction: `load` alone is safe."
        )
    _was_forked = False
    _was_used = True


def _has_live_pool() -> bool:
    """The parent may have used Polars for its own ends. Only Linux shows us a process's threads."""
    import polars as pl

    if not (tasks := Path("/proc/self/task")).exists():
        return True
    before = set(tasks.iterdir())
    pl.thread_pool_size()  # which starts the pool, unless it was started before
    if set(tasks.iterdir()) - before:
        return True
    for pause in _PAUSES:
        time.sleep(pause)
        for name in tasks.glob("*/comm"):
            with suppress(OSError):  # that thread has just ended
                if name.read_bytes() == b"polars-0\n":
                    return True
    return False


def _after_fork() -> None:
    global _was_forked
    _was_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
