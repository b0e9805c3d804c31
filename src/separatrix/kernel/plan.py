"""Which method solves a `Dual`: a table of them, and the loop that tries them in turn.

Costs are in the units of `Tiles.cost`, and come from the data's shape alone, so a fit repeats
exactly. `benchmarks/kernel_speed.py --methods` sets them beside each method's real time.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from separatrix.control import Control
from separatrix.kernel.dual import Dual, Solution
from separatrix.kernel.matrix.tiles import WORTH_MIRRORING
from separatrix.kernel.solver import batch, decomposition
from separatrix.kernel.solver.tolerances import SOLVED_EXACTLY
from separatrix.kernel.solver.workload import Path, Solver, Workload

_STEERING_COST = 2e7  # of one dual from Python
_WRITING_COST, _READING_COST = 50, 200  # of a stored entry, the latter over a whole decomposition
_BATCH_COST = 40  # of solving, for each entry of a dual's block
_ROWS_READ, _MOST_SHARE_READ = 2250, 0.75  # of a dual's rows of K, in decomposition

_MOST_STORED_ROWS = 8000


class Method(NamedTuple):
    name: str
    supports: Callable[[Workload], bool]
    cost: Callable[[Workload], float]
    prepare: Callable[[Workload], Solver]
    stores_matrix: bool = False


class Plan:
    """The cheapest of the methods that support a workload, and the last one to fall back on."""

    def __init__(self, work: Workload, methods: Sequence[Method], control: Control) -> None:
        usable = [method for method in methods if method.supports(work)]
        best = min(usable, key=lambda method: (method.name != control.forced, method.cost(work)))
        if best.stores_matrix and not work.matrix.exact.can_store(work.order, control):
            best = methods[-1]
        chosen = [best] if best is methods[-1] else [best, methods[-1]]
        self.solvers = {method.name: method.prepare(work) for method in chosen}

    def solve(
        self,
        duals: list[Dual],
        Cs: list[float],
        control: Control,
        starts: Sequence[Solution | None] | None = None,
    ) -> list[list[Solution]]:
        """Each dual's solution at each of the rising `Cs`, until the time is up."""
        starts = starts or [None] * len(duals)
        paths = [Path(dual, [], start) for dual, start in zip(duals, starts, strict=True)]
        for name, solver in self.solvers.items():
            if unfinished := [path for path in paths if len(path.solutions) < len(Cs)]:
                solver(unfinished, Cs, control, name)
        return [path.solutions for path in paths]


def _fits_in_memory(work: Workload, extra_rows: int = 0) -> bool:
    n_rows = len(work.order)
    return n_rows <= _MOST_STORED_ROWS and 8 * (n_rows**2 + extra_rows**2) <= work.cache_bytes


def _is_small(work: Workload) -> bool:
    return work.typical_rows <= work.most_batch_rows


def _storing_cost(work: Workload, entries: float) -> float:
    cost = work.matrix.exact.cost
    return entries * (_WRITING_COST + (cost / 2 if cost >= WORTH_MIRRORING else cost))


def _batch_cost(work: Workload, by_tiles: bool = False) -> float:
    if len(work.order) <= SOLVED_EXACTLY and not by_tiles:
        return 0.0
    entries = work.n_duals * work.repeats * work.typical_rows**2
    stored = entries if by_tiles else len(work.order) ** 2
    return _storing_cost(work, stored) + entries * _BATCH_COST


def _decomposition_cost(work: Workload, stored: bool = False) -> float:
    """Each value that it reads is needed twice: in float32, and again for the proof."""
    share = min(_MOST_SHARE_READ, _ROWS_READ / work.typical_rows)
    reading = share * work.typical_rows**2 * (_READING_COST if stored else work.matrix.exact.cost)
    storing = _storing_cost(work, len(work.order) ** 2) if stored else 0.0
    return storing + work.n_duals * work.repeats * (_STEERING_COST + reading)


BATCH_METHODS = (
    Method(
        "batched SMO",
        lambda work: _is_small(work) and _fits_in_memory(work, work.most_batch_rows),
        _batch_cost,
        batch.on_whole_matrix,
        stores_matrix=True,
    ),
    Method(
        "batched SMO by tiles",
        lambda work: _is_small(work) and work.n_duals >= batch.FEWEST_IN_A_TILE,
        partial(_batch_cost, by_tiles=True),
        batch.on_tiles,
    ),
)
METHODS = (
    *BATCH_METHODS,
    Method(
        "decomposition on a stored matrix",
        _fits_in_memory,
        partial(_decomposition_cost, stored=True),
        decomposition.on_stored_matrix,
        stores_matrix=True,
    ),
    Method("decomposition", lambda work: True, _decomposition_cost, decomposition.on_any_matrix),
)
