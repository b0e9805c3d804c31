"""Compiles every loop ahead of time, for `separatrix compile` and for the wheel."""

import signal
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from math import inf
from pathlib import Path

from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor

from separatrix.compute.jit import cache, notice
from separatrix.compute.jit.levels import PRECOMPILED
from separatrix.precompile.workload import WORKLOAD, AddingParts, Fit

_MOST_WORKERS = 4  # each takes half a gigabyte, and compiles some of what the others do
_LONGEST_WAIT = 0.2  # seconds: Ctrl-C may go unnoticed until a wait ends

_SETTINGS = {
    "NUMBA_CPU_FEATURES": "",
    "NUMBA_DISABLE_INTEL_SVML": "1",  # a library that the next machine may lack
    "OPENBLAS_NUM_THREADS": "1",
}


def _run(fit: Fit | AddingParts) -> set[Path | None]:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    notice.keep_quiet()
    # Loky takes a compiler's growing memory for a leak, and would restart or keep searching it.
    vars(process_executor)["_MEMORY_LEAK_CHECK_DELAY"] = inf
    fit.run()
    return cache.files_used


def compile_everything(show: Callable[[float], None] = lambda share: None) -> set[Path]:
    """The files of all loops that Python calls, at each level. `show` gets the share done."""
    return {file for level in PRECOMPILED for file in _compile_level(level, show)}


def _compile_level(level: str, show: Callable[[float], None]) -> set[Path]:
    n_workers, n_fits = min(cpu_count(), _MOST_WORKERS), len(WORKLOAD)
    pool = ProcessPoolExecutor(n_workers, env=_SETTINGS | {"NUMBA_CPU_NAME": level})
    waiting, files = list(range(n_fits)), set()
    running: dict[Future[set[Path | None]], int] = {}

    def start_beside(last: int) -> None:
        """Neighbours share loops, so two workers that took them would do the work twice."""
        if waiting:
            waiting.remove(place := min(waiting, key=lambda place: abs(place - last)))
            running[pool.submit(_run, WORKLOAD[place])] = place

    try:
        for worker in range(n_workers):
            start_beside(worker * n_fits // max(n_workers - 1, 1))
        while running:
            share = 1 - (len(waiting) + len(running)) / n_fits
            show((PRECOMPILED.index(level) + share) / len(PRECOMPILED))
            for done in wait(running, _LONGEST_WAIT, FIRST_COMPLETED).done:
                files |= done.result()
                if None in files:
                    raise ValueError(
                        "There is no folder for the machine code that can be written and has "
                        "room. Name one in NUMBA_CACHE_DIR."
                    )
                start_beside(running.pop(done))
    except BrokenProcessPool:
        raise ValueError("A process that was compiling died, perhaps for lack of memory.") from None
    finally:
        pool.shutdown(kill_workers=True)
    return set(filter(None, files))
