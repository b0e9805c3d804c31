"""What a method is given to solve, and how it hands back its answers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from separatrix.compute.threads import parallel_map, team_size
from separatrix.control import Control
from separatrix.kernel.certificate.bounds import Bounds
from separatrix.kernel.dual import Dual, Solution
from separatrix.kernel.matrix import KernelMatrix

Result = TypeVar("Result")
Answer = tuple[np.ndarray, Sequence[float], Bounds]  # with the coefficients and the intercepts

_MOST_BATCH_ROWS, _MOST_BATCH_ROWS_IF_REPEATED = 700, 3300  # in one dual
_WORTH_A_THREAD = 300  # rows in a dual; below it, threads only queue for the interpreter
_SERIAL_ROWS = 1000  # a dual's work on this many of its rows is not shared among threads
_LEAST_BOUND, _LARGEST_BOUND = 1e-100, 1e100


class Workload(NamedTuple):
    """All that will be solved on one matrix: `n_duals`, each about `repeats` times."""

    matrix: KernelMatrix
    order: np.ndarray  # of its rows, with those of a dual close together
    n_duals: int
    typical_rows: float  # in one dual
    most_rows: int
    repeats: int
    cache_bytes: float

    @property
    def most_batch_rows(self) -> int:
        limit = _MOST_BATCH_ROWS if self.repeats == 1 else _MOST_BATCH_ROWS_IF_REPEATED
        return min(limit, self.most_rows)


class Path(NamedTuple):
    """A dual at C = 1, and its solutions at the first few Cs."""

    dual: Dual
    solutions: list[Solution]
    start: Solution | None

    @property
    def latest(self) -> Solution | None:
        return self.solutions[-1] if self.solutions else self.start


# Extends the paths as far as it can, with certified solutions that bear the name it is given.
Solver = Callable[[list[Path], list[float], Control, str], None]


def is_within_range(duals: list[Dual], C: float) -> bool:
    """Whether sums of products of such bounds stay clear of overflow and underflow."""
    limits = np.concatenate([each for dual in duals for each in (dual.lower, dual.upper)])
    return _LEAST_BOUND < C * float(np.abs(limits).max()) < _LARGEST_BOUND


def certified(
    matrix: KernelMatrix, dual: Dual, answer: Answer, tol: float, iterations: int, name: str
) -> Solution:
    coef, intercepts, bounds = answer
    certificate = bounds.certificate(dual, tol, matrix.positive_semidefinite)
    support, norm = coef.nonzero()[0], max(bounds.squared_norm, 0.0) ** 0.5
    model = dual.rows[support], coef[support], intercepts, norm
    return Solution(*model, certificate, iterations, name)


def map_problems(solve: Callable[[int], Result], sizes: Sequence[int]) -> list[Result]:
    """`solve` of each index. The largest get all threads in turn, and the others share them."""
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    shared = [index for index in order if sizes[index] >= _WORTH_A_THREAD]
    n_large = _count_taken_alone(np.array([sizes[index] for index in shared], float))
    alone, shared = order[:n_large] + order[len(shared) :], shared[n_large:]
    results = {index: solve(index) for index in alone}
    results.update(zip(shared, parallel_map(solve, shared), strict=True))
    return [results[index] for index in range(len(sizes))]


def _count_taken_alone(sizes: np.ndarray) -> int:
    """Of problems that fall in size, for the earliest end. Time goes with the size squared."""
    if len(sizes) < 2:
        return len(sizes)
    times, threads = sizes**2, team_size()
    in_turn = np.cumsum(times / threads + times * np.minimum(1, _SERIAL_ROWS / sizes))
    side_by_side = np.maximum(times, times[::-1].cumsum()[::-1] / threads)
    return int((np.append(0, in_turn) + np.append(side_by_side, 0)).argmin())


def one_by_one(solve: Callable[[Dual, float, Control, Solution | None, str], Solution]) -> Solver:
    """From a function that solves a dual at one C."""

    def solver(paths: list[Path], Cs: list[float], control: Control, name: str) -> None:
        def finish(index: int) -> None:
            path = paths[index]
            for C in Cs[len(path.solutions) :]:
                if not control.out_of_time():
                    path.solutions.append(solve(path.dual, C, control.sibling(), path.latest, name))

        map_problems(finish, [len(path.dual.rows) for path in paths])

    return solver
