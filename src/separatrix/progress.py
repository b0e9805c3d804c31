"""How a running fit tells an onlooker, such as a progress bar, where it stands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    """One step of a fit. The perceptron has no bound, so its gap is NaN."""

    iteration: int
    seconds: float
    objective: float
    relative_gap: float
    tol: float


Listener = Callable[[Progress], None]

current_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of every fit that this thread runs in the block to `listener`."""
    token = current_listener.set(listener)
    try:
        yield
    finally:
        current_listener.reset(token)
