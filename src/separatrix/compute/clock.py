"""A clock that stands still while code is compiled or loaded, so a first fit gets its full time."""

from collections.abc import Callable
from math import inf
from threading import get_ident
from time import perf_counter
from typing import Any

_pauses: list[list[float]] = []  # the beginning and end of each, in order
_compiling_thread: int | None = None


def off_the_clock(compile: Callable[[Any], Any], signature: Any) -> Any:
    """For the holder of the compiler's lock, so pauses never overlap."""
    global _compiling_thread
    pause = [perf_counter(), inf]
    try:
        _compiling_thread = get_ident()
        _pauses.append(pause)
        return compile(signature)
    finally:
        pause[1], _compiling_thread = perf_counter(), None


def is_compiling() -> bool:
    """Whether this thread is."""
    return _compiling_thread == get_ident()


def seconds_since(start: float) -> float:
    """Since a reading of `perf_counter`, without the time that any thread spent compiling."""
    now = perf_counter()
    seconds = now - start
    for begin, end in reversed(_pauses):
        if end <= start:
            break
        seconds -= max(min(end, now) - max(begin, start), 0.0)
    return seconds
