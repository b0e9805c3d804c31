"""When a solver must stop, and whom it tells how it is doing."""

from dataclasses import dataclass, field
from math import inf
from time import perf_counter

import numpy as np

from separatrix.certificate import relative_gap
from separatrix.compute.clock import seconds_since
from separatrix.compute.threads import stop_if_abandoned
from separatrix.progress import Listener, Progress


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
    iterations: int = 0

    def out_of_time(self) -> bool:
        """Solvers ask this several times a second, which also lets Ctrl-C end pooled work."""
        stop_if_abandoned()
        return self.max_time < inf and seconds_since(self.started) >= self.max_time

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
        limits = self.tol, self.max_iter, self.max_time
        is_one_of_many = self.is_one_of_many or of_many
        return Control(*limits, self.listener, self.started, is_one_of_many, self.cancelling)

    def subtask(self, tol: float, max_iter: float = inf) -> "Control":
        """For silent inner work, such as a first fit on a sample: only the clock is shared."""
        return Control(tol, max_iter, self.max_time, None, self.started, self.is_one_of_many)
