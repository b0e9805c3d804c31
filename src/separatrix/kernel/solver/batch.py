"""Many small duals on one stored kernel matrix, each along a path of C, in a single compiled call.

One against one, cross-validation and calibration make thousands of problems that take less time to
solve than Python takes to steer them. Each is one block for `smo`, started from a multiple of the
answer at the last C (DeCoste and Wagstaff, KDD 2000). What SMO does not solve promptly is left.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate
from queue import LifoQueue
from typing import Any

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import padded
from separatrix.compute.memory import room_for
from separatrix.compute.threads import parallel_map, team_size
from separatrix.control import Control
from separatrix.kernel.certificate.bounds import (
    Bounds,
    bounds_from_scores,
    objective_at_zero,
    score_errors,
)
from separatrix.kernel.dual import Dual, best_multiple, make_feasible
from separatrix.kernel.matrix import KernelMatrix, U
from separatrix.kernel.solver import tolerances
from separatrix.kernel.solver.active_set import COEF, RESIDUAL, extract, initial_state, measure
from separatrix.kernel.solver.smo import fetch_row, smo
from separatrix.kernel.solver.tolerances import EPS, allowed_gap, is_solved, overshoot, reduction
from separatrix.kernel.solver.workload import (
    Answer,
    Path,
    Solver,
    Workload,
    certified,
    is_within_range,
)

FEWEST_IN_A_TILE, _MOST_ROWS_OF_A_TILE = 3, 2500  # duals, and the rows that they use

_ROUNDS = 5
_MOST_SMO_WORK = 60_000_000  # steps × rows: a twentieth of a second, so that Ctrl-C is seen
_CELLS_A_TASK = 1 << 21
_N_BOUNDS = len(Bounds._fields)


def on_whole_matrix(work: Workload) -> Solver:
    budget = work.cache_bytes - 8 * len(work.order) ** 2
    batch = _Batch(work.matrix, work.order, work.most_batch_rows, budget)
    return _solver(work, lambda duals: batch)


def on_tiles(work: Workload) -> Solver:
    """Each call stores only the part of the matrix that its own duals need."""

    def batch_for(duals: list[Dual]) -> _Batch | None:
        uses = np.bincount(np.concatenate([dual.rows for dual in duals]), minlength=len(work.order))
        rows, budget = work.order[uses[work.order] > 0], work.cache_bytes / (2 * work.repeats)
        is_too_large = len(rows) > _MOST_ROWS_OF_A_TILE or 8 * len(rows) ** 2 > budget
        if is_too_large or len(duals) < FEWEST_IN_A_TILE:
            return None
        return _Batch(work.matrix, rows, max(len(dual.rows) for dual in duals), budget)

    return _solver(work, batch_for)


def _solver(work: Workload, batch_for: Callable[[list[Dual]], "_Batch | None"]) -> Solver:
    def solver(paths: list[Path], Cs: list[float], control: Control, name: str) -> None:
        paths = [p for p in paths if len(p.dual.rows) <= work.most_batch_rows and not p.start]
        duals = [path.dual for path in paths]
        is_suitable = duals and control.max_iter > 0 and is_within_range(duals, Cs[-1])
        if is_suitable and (batch := batch_for(duals)):
            for index, answer in batch.solve(duals, Cs, control):
                dual, solutions, _ = paths[index]
                solutions.append(certified(work.matrix, dual, answer, control.tol, 1, name))
                if control.listener:
                    control.sibling().record(answer[2].objective, answer[2].dual)

    return solver


class _Batch:
    """Holds K[rows, rows], for duals of up to `most_rows` among them."""

    def __init__(
        self, matrix: KernelMatrix, rows: np.ndarray, most_rows: int, budget: float
    ) -> None:
        self.is_tiny = len(matrix.sizes) <= tolerances.SOLVED_EXACTLY
        # No error is charged where there is no bound to protect.
        rounding = matrix.rounding + U if matrix.positive_semidefinite else 0.0
        self.kernel = matrix.exact.block(rows), matrix.sizes[rows], rounding, matrix.lift
        self.places = np.empty(len(matrix.sizes), np.intp)
        self.places[rows] = np.arange(len(rows))
        # The queue bounds the memory, and spares each block the page faults of fresh memory.
        self.rooms: LifoQueue[np.ndarray] = LifoQueue()
        size = most_rows * padded(most_rows)
        for _ in range(max(1, int(min(budget / (8 * size), team_size())))):
            self.rooms.put(room_for(size, np.float64))

    def solve(
        self, duals: list[Dual], Cs: list[float], control: Control
    ) -> Iterator[tuple[int, Answer]]:
        """Each dual's index with its proved answers, for as many of the first `Cs` as it has."""
        width = 1 + _CELLS_A_TASK // (len(Cs) * max(len(dual.rows) for dual in duals) ** 2)
        firsts = range(0, len(duals), width)
        tasks = parallel_map(
            lambda at: self._solve(duals[at : at + width], np.array(Cs), control), firsts
        )
        for first, (ends, coefs, numbers, counts) in zip(firsts, tasks, strict=True):
            for i, count in enumerate(counts.tolist()):
                for step in range(count):
                    each = tuple(numbers[i, step].tolist())
                    coef = coefs[step, ends[i] : ends[i + 1]]
                    yield first + i, (coef, each[_N_BOUNDS:], Bounds(*each[:_N_BOUNDS]))

    def _solve(self, duals: list[Dual], Cs: np.ndarray, control: Control) -> Any:
        rows, *fields = map(np.concatenate, zip(*duals, strict=True))
        joined = Dual(self.places[rows], *fields)
        ends = list(accumulate((len(dual.rows) for dual in duals), initial=0))
        coefs, counts = np.zeros((len(Cs), len(rows))), np.zeros(len(duals), np.intp)
        numbers = np.zeros((len(duals), len(Cs), _N_BOUNDS + len(duals[0].totals)))
        aim = min(control.tol, tolerances.EXACT_TOL) if self.is_tiny else control.tol
        task = joined, np.array(ends), Cs, aim, control.tol, coefs, numbers, counts
        index, room = 0, self.rooms.get()
        try:
            while index < len(duals) and not control.out_of_time():
                index = _solve_some(index, self.kernel, room, *task)
        finally:
            self.rooms.put(room)
        return ends, coefs, numbers, counts


@compiled
def _solve_some(
    first: int,
    kernel: Any,
    room: Any,
    joined: Any,
    ends: Any,
    Cs: Any,
    aim: float,
    tol: float,
    coefs: Any,
    numbers: Any,
    counts: Any,
) -> int:
    """Fill in the last three, from dual `first` on. Returns the dual at which to go on."""
    gram, all_sizes, rounding, lift = kernel
    n_groups, work = len(joined.totals) // len(counts), 0
    for index in range(first, len(counts)):
        begin, size = ends[index], ends[index + 1] - ends[index]
        places, sizes = joined.rows[begin : begin + size], np.empty(size)
        block = room[: size * padded(size)].reshape(size, padded(size))
        for k, place in enumerate(places):
            block[k, k], sizes[k] = gram[place, place], all_sizes[place]
        source, group = (gram, places, np.ones(size, np.bool_)), index * n_groups
        at_zero = objective_at_zero(_one_of(joined, begin, size, group, n_groups, 1.0))
        scores, first_step = np.zeros(size), counts[index]
        for step in range(first_step, len(Cs)):
            if work > 4 * _MOST_SMO_WORK:
                return index
            dual = _one_of(joined, begin, size, group, n_groups, Cs[step])
            state = initial_state(dual, sizes, np.inf)
            coef = state[COEF, :size]
            for k in range(size if step else 0):
                coef[k] = coefs[step - 1, begin + k]
            if step == first_step:
                _score(block, source, coef, scores)
            _warm_start(block, source, dual, coef, scores, Cs[step] / Cs[max(step - 1, 0)])
            work += _descend(block, source, dual, state, scores, at_zero * Cs[step], aim, tol)
            errors = score_errors(coef, sizes, rounding + U * size * (rounding > 0))
            bounds, intercepts, _ = bounds_from_scores(dual, coef, scores, errors, sizes, lift)
            if not is_solved(bounds, tol, at_zero * Cs[step]):
                break
            for k in range(size):
                coefs[step, begin + k] = coef[k]
            for k in range(_N_BOUNDS + n_groups):
                numbers[index, step, k] = bounds[k] if k < _N_BOUNDS else intercepts[k - _N_BOUNDS]
            counts[index] += 1
    return len(counts)


@compiled
def _one_of(joined: Any, begin: int, size: int, group: int, n_groups: int, C: float) -> Any:
    own, lower, upper = slice(begin, begin + size), np.empty(size), np.empty(size)
    totals = np.empty(n_groups)
    for k in range(size):
        lower[k], upper[k] = C * joined.lower[begin + k], C * joined.upper[begin + k]
    for k in range(n_groups):
        totals[k] = C * joined.totals[group + k]
    return Dual(joined.rows[own], joined.linear[own], lower, upper, joined.groups[own], totals)


@compiled
def _warm_start(block: Any, source: Any, dual: Any, coef: Any, scores: Any, growth: float) -> None:
    """Scale the coefficients of the last C, which has grown by `growth`, and their scores."""
    is_fixed, scaled = False, np.empty(len(coef))
    for total in dual.totals:
        is_fixed |= total != 0
    for k in range(len(coef)):
        coef[k] = scaled[k] = coef[k] * growth
        scores[k] *= growth
    make_feasible(dual, coef)
    for k in range(len(coef)):
        if abs(coef[k] - scaled[k]) > 1e-13 * abs(scaled[k]):  # by more than rounding
            _add_to_scores(block, source, k, coef[k] - scaled[k], scores)
    factor = 1.0 if is_fixed else best_multiple(dual, coef, scores)
    for k in range(len(coef)):
        coef[k] = min(max(factor * coef[k], dual.lower[k]), dual.upper[k])
        scores[k] *= factor


@compiled
def _descend(
    block: Any,
    source: Any,
    dual: Any,
    state: Any,
    scores: Any,
    at_zero: float,
    aim: float,
    tol: float,
) -> int:
    """Improve the state's coefficients, and leave `scores` as `_score` does. Returns the work."""
    size, floor, is_scored = len(scores), 4 * EPS, False
    max_steps, work = min(2000 + 30 * size, _MOST_SMO_WORK // size), size * size
    for _ in range(_ROUNDS):
        value = 0.0
        for k in range(size):
            state[RESIDUAL, k] = dual.linear[k] - scores[k]
            value += state[COEF, k] * (dual.linear[k] - scores[k] / 2)
        allowed = 0.9 * allowed_gap(aim, value, at_zero)
        kkt = measure(state, len(dual.totals), 0.0, 1.0, 1.0)
        if kkt.gap <= allowed or not kkt.violation > floor:
            break
        beyond = overshoot(kkt, value, allowed, floor, tol)
        tolerance = max(reduction(allowed, kkt.gap, aim) * kkt.violation, floor / 2)
        residuals, coef, lower, upper, groups = extract(state, np.arange(size), beyond)
        steps = smo(block, residuals, coef, lower, upper, groups, tolerance, max_steps, source)
        work += steps * size
        for k in range(size):
            state[COEF, k] = coef[k]
        _score(block, source, coef, scores)
        is_scored = True
        if steps == max_steps:
            if aim < tol:  # SMO crawls, and `decomposition` can still solve it exactly
                state[COEF, 0] = np.nan
            break
    if not is_scored:
        _score(block, source, state[COEF, :size], scores)
    return work


@compiled
def _score(block: Any, source: Any, coef: np.ndarray, scores: np.ndarray) -> None:
    """Kβ afresh, in one sum with a term for each coefficient, as the certificate assumes."""
    scores[:] = 0.0
    for row in range(len(coef)):
        _add_to_scores(block, source, row, coef[row], scores)


@inlined
def _add_to_scores(block: Any, source: Any, row: int, move: float, scores: np.ndarray) -> None:
    if move != 0:
        fetch_row(block, source, row)
        for other in range(len(scores)):
            scores[other] += move * block[row, other]
