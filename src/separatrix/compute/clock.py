"""A clock that stands still while code is compiled or loaded, so a first fit gets its full time."""

from collections.abc import Callable
from math import inf
from time import perf_counter
from typing import Any

_pauses: list[list[float]] = []  # the beginning and end of each, in order


def off_the_clock(compile: Callable[[Any], Any], signature: Any) -> Any:
    """For the holder of the compiler's lock, so pauses never overlap."""
    pause = [perf_counter(), inf]
    try:
        _pauses.append(pause)
        return compile(signature)
    finally:
        pause[1] = perf_counter()


def seconds_since(start: float) -> float:
    """Since a reading of `perf_counter`, without the time that any thread spent compiling."""
    now = perf_counter()
    seconds = now - start
    for begin, end in reversed(_pauses):
        if end <= start:
            break
        seconds -= max(min(end, now) - max(begin, start), 0.0)
    return seconds
