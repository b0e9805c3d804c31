"""When a solver must stop, and whom it tells how it is doing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from math import inf
from time import perf_counter

import numpy as np

from separatrix.certificate import relative_gap
from separatrix.compute.clock import seconds_since
from separatrix.compute.threads import stop_if_abandoned
from separatrix.progress import Listener, Progress

_forced: ContextVar[str | None] = ContextVar("forced", default=None)


@contextmanager
def forcing(method: str) -> Iterator[None]:
    """For tests and benchmarks: a plan puts this method first wherever it supports the problem."""
    token = _forced.set(method)
    try:
        yield
    finally:
        _forced.reset(token)


@dataclass(slots=True)
class Control:
    """The limits of one fit. `tol` is the relative gap to reach. Compiling takes no `max_time`."""

    tol: float
    max_iter: float = inf
    max_time: float = inf
    listener: Listener | None = None
    started: float = field(default_factory=perf_counter)
    is_one_of_many: bool = False  # fits that run side by side, on however many threads there are
    cancelling: set[int] = field(default_factory=set)  # columns that kept any subproblem unproved
    forced: str | None = field(default_factory=_forced.get)  # the method to try first
    ended: set[float] = field(default_factory=set)  # each `started` whose time was declared up
    iterations: int = 0

    def out_of_time(self) -> bool:
        """Solvers ask this several times a second, which also lets Ctrl-C end pooled work."""
        stop_if_abandoned()
        return self.max_time < inf and self.seconds_left() <= 0

    def seconds_left(self) -> float:
        if self.max_time == inf:
            return inf
        return 0.0 if self.started in self.ended else self.max_time - seconds_since(self.started)

    def set_aside(self, seconds: float) -> None:
        """For work that must follow the last step: the time is up once only that much is left."""
        if self.seconds_left() < seconds:
            self.ended.add(self.started)

    def exhausted(self) -> bool:
        return self.out_of_time() or self.iterations >= self.max_iter

    def record(self, objective: float, lower_bound: float) -> None:
        """Count one iteration, and report the bounds that it reached."""
        self.iterations += 1
        if self.listener is not None:
            gap = relative_gap(objective, lower_bound)
            seconds = perf_counter() - self.started
            self.listener(Progress(self.iterations, seconds, objective, gap, self.tol))

    def record_all(self, trace: np.ndarray, unit: float) -> None:
        """The iterations of a compiled call, from the objective and the gap after each."""
        if self.listener is None:
            self.iterations += len(trace)
            return
        for objective, gap in trace.tolist():
            self.record(unit * objective, unit * max(objective - gap, 0.0))

    def steps_left(self) -> int:
        """For a compiled call, which has a lower limit of its own."""
        return max(int(min(self.max_iter - self.iterations, 1000)), 0)

    def sibling(self, of_many: bool = False) -> "Control":
        """For another subproblem of the same fit: the same clock, and its own count."""
        is_one_of_many = self.is_one_of_many or of_many
        return replace(self, is_one_of_many=is_one_of_many, iterations=0)

    def subtask(self, tol: float, max_iter: float = inf) -> "Control":
        """For silent inner work, such as a first fit on a sample: only the clock is shared."""
        limits = tol, max_iter, self.max_time
        return Control(*limits, None, self.started, self.is_one_of_many, ended=self.ended)
