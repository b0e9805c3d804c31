"""Many small duals on one stored kernel matrix, each along a path of C, in a single compiled call.

One against one, cross-validation and calibration make thousands of problems that take less time to
solve than Python takes to steer them. Each is one block for `smo`. Whatever that does not solve
promptly is left to `decomposition`.
"""

from threading import Semaphore
from typing import Any

import numpy as np

from separatrix.certificate.kernel import Verdict
from separatrix.certificate.kernel_bounds import EPS, judge_block
from separatrix.compute.jit import borrowing, compiled
from separatrix.compute.registers import padded
from separatrix.compute.scratch import room_for
from separatrix.compute.threads import parallel_map
from separatrix.rows.kernel_matrix import KernelMatrix
from separatrix.solvers.control import Control
from separatrix.solvers.kernel_aims import (
    EXACT_TOL,
    SOLVED_EXACTLY,
    allowed_gap,
    best_scale,
    is_solved,
    overshoot,
    reduction,
)
from separatrix.solvers.kernel_rounds import (
    COEF,
    LOWER,
    RESIDUAL,
    SIGN,
    UPPER,
    extract,
    initial_state,
    narrow,
    survey,
)
from separatrix.solvers.smo import fetch_row, smo

MOST_ROWS, MOST_ROWS_IF_REPEATED = 700, 3300  # in one problem

_ROUNDS = 5
_WORTH_NARROWING = 200  # rows
_NARROWED = 0.7  # the most of them that a narrowed block may keep
_ROUGH_VIOLATION = 0.1  # at which it is clear which rows have settled
_MOST_SMO_WORK = 60_000_000  # steps × rows: a twentieth of a second, so that Ctrl-C is seen
_CELLS_A_CALL, _PATH_CELLS_A_CALL = 1 << 21, 1 << 25


class SmallDuals:
    """Holds the whole kernel matrix, with its rows in `order`: those of a class side by side."""

    def __init__(
        self, matrix: KernelMatrix, order: np.ndarray, most_rows: int, budget: float
    ) -> None:
        self.gram, self.sizes = matrix.exact.block(order), matrix.sizes[order]
        self.places = order.argsort()
        # Fresh memory for each problem's blocks would take as long to fault in as to solve it.
        self._block_size, narrow_rows = most_rows * padded(most_rows), int(_NARROWED * most_rows)
        self._room_size = self._block_size + narrow_rows * padded(narrow_rows)
        self._rooms: list[np.ndarray] = []
        self._vacancies = Semaphore(max(1, int(budget / (8 * self._room_size))))

    def _solve_in_room(self, *arguments: Any) -> Any:
        with self._vacancies:
            try:
                room = self._rooms.pop()
            except IndexError:
                room = room_for(self._room_size, self.gram.dtype)
            blocks = room[: self._block_size], room[self._block_size :]
            result = _solve_all(self.gram, self.sizes, blocks, *arguments)
            self._rooms.append(room)
            return result

    def _walk(self, problems: Any, Cs: np.ndarray, aim: float, control: Control) -> Any:
        """As `_solve_all`. A large problem comes alone, and takes a few Cs a call."""
        size, is_alone = len(problems[0]), len(problems[3]) == 2
        at_once = max(1, _PATH_CELLS_A_CALL // size**2) if is_alone else len(Cs)
        coefs, bounds, counts = self._solve_in_room(
            problems, np.zeros(size), Cs[:at_once], aim, control.tol
        )
        while len(Cs) > counts[0] == len(coefs) and not control.out_of_time():
            some = Cs[len(coefs) :][:at_once]
            more = self._solve_in_room(problems, coefs[-1], some, aim, control.tol)
            coefs, bounds = np.vstack([coefs, more[0]]), np.hstack([bounds, more[1]])
            counts += more[2]
        return coefs, bounds, counts

    def solve(
        self,
        rows: list[np.ndarray],
        signs: list[np.ndarray],
        weights: Any,
        Cs: Any,
        control: Control,
    ) -> list[list[Verdict]]:
        """For each problem, the proved answers for as many of the first `Cs` as were solved."""
        tol = min(control.tol, EXACT_TOL) if len(self.gram) <= SOLVED_EXACTLY else control.tol
        step = 1 + _CELLS_A_CALL // (len(Cs) * max(map(len, rows)) ** 2)

        def solve_batch(first: int) -> list[list[Verdict]]:
            batch = slice(first, first + step)
            if control.out_of_time():
                return [[] for _ in rows[batch]]
            members, ends = np.concatenate(rows[batch]), np.cumsum([0, *map(len, rows[batch])])
            problems = self.places[members], np.concatenate(signs[batch]), weights[members], ends
            coefs, bounds, counts = self._walk(problems, Cs, tol, control)
            ends, bounds = ends.tolist(), bounds.tolist()
            return [
                [Verdict(coefs[k, ends[i] : ends[i + 1]], *bounds[i][k]) for k in range(count)]
                for i, count in enumerate(counts.tolist())
            ]

        batches = parallel_map(solve_batch, range(0, len(rows), step))
        return [path for batch in batches for path in batch]


@compiled
def _solve_all(
    gram: Any,
    all_sizes: Any,
    room: Any,
    problems: Any,
    starts: Any,
    Cs: Any,
    aim: float,
    tol: float,
) -> Any:
    """`starts` holds the coefficients of an earlier C, or zeros."""
    places, all_signs, weights, ends = problems
    coefs, bounds = np.zeros((len(Cs), len(places))), np.zeros((len(ends) - 1, len(Cs), 6))
    counts = np.zeros(len(ends) - 1, np.intp)
    for index in range(len(counts)):
        begin, end = ends[index], ends[index + 1]
        size, signs = end - begin, all_signs[begin:end]
        block, source = _lazy_block(gram, places[begin:end], room[0])
        sizes, costs, scores = np.empty(size), np.empty(size), np.zeros(size)
        last, is_warm = starts[begin:end], False
        for k in range(size):
            if last[k]:
                _add_to_scores(block, source, k, last[k], scores)
                is_warm = True
        for step in range(len(Cs)):
            for k in range(size):
                sizes[k], costs[k] = all_sizes[places[begin + k]], Cs[step] * weights[begin + k]
            state, intercept_only = initial_state(signs, costs, sizes)
            if is_warm:
                scale = best_scale(last, scores, signs, costs)
                for k in range(size):
                    state[COEF, k] = min(max(scale * last[k], state[LOWER, k]), state[UPPER, k])
                    scores[k] *= scale
            _descend(block, source, room[1], state, scores, intercept_only, aim, tol)
            verdict = judge_block(block, state[COEF, :size], signs, costs, sizes)
            if not is_solved(verdict[1], verdict[2], verdict[3], tol, intercept_only):
                break
            for k in range(size):
                coefs[step, begin + k] = state[COEF, k]
            for k in range(6):
                bounds[index, step, k] = verdict[k]
            counts[index] += 1
            last, is_warm = coefs[step, begin:end], True
    return coefs, bounds, counts


@compiled
def _descend(
    block: Any,
    source: Any,
    room: Any,
    state: Any,
    scores: Any,
    intercept_only: float,
    aim: float,
    tol: float,
) -> None:
    """Improve the state's coefficients, and keep `scores` equal to Kβ."""
    signs = state[SIGN, : len(scores)]
    everyone, floor = np.arange(len(signs)), 4 * EPS
    max_steps = min(2000 + 30 * len(signs), _MOST_SMO_WORK // len(signs))
    gram, places, _ = source
    for _ in range(_ROUNDS if len(signs) < _WORTH_NARROWING else 2 * _ROUNDS):
        dual = 0.0
        for k in range(len(signs)):
            state[RESIDUAL, k] = signs[k] - scores[k]
            dual += state[COEF, k] * (signs[k] - scores[k] / 2)
        allowed = 0.9 * allowed_gap(aim, dual, intercept_only)
        violation, intercept, gap, _, free_mass, free_cost, reach, _ = survey(state, 0.0, 1.0)
        if gap <= allowed or not violation > floor:
            return
        beyond = overshoot(free_mass, free_cost, dual, allowed, floor, tol)
        tolerance = max(reduction(allowed, gap, aim) * violation, floor / 2)
        members, part, part_source = everyone, block, source
        if len(signs) >= _WORTH_NARROWING:
            # Most steps come late, when most rows have settled. Leave those out.
            _, kept, _ = narrow(state, everyone[:0], intercept, reach + beyond)
            if violation > _ROUGH_VIOLATION * 3:
                tolerance = max(tolerance, _ROUGH_VIOLATION)
            elif len(kept) < _NARROWED * len(signs):
                members = kept
                part, part_source = _lazy_block(gram, places[kept], room)
        residuals, coef, lower, upper = extract(state, members, beyond, intercept)
        is_done = smo(part, residuals, coef, lower, upper, tolerance, max_steps, part_source)
        for k, member in enumerate(members):
            move = coef[k] - state[COEF, member]
            if move != 0:
                state[COEF, member] = coef[k]
                _add_to_scores(block, source, member, move, scores)
        if not is_done:
            if aim < tol:  # SMO crawls, and `decomposition` can still solve it exactly
                state[COEF, :] = 0.0
            return


@borrowing
def _add_to_scores(block: Any, source: Any, row: int, move: float, scores: np.ndarray) -> None:
    fetch_row(block, source, row)
    for other in range(len(scores)):
        scores[other] += move * block[row, other]


@compiled
def _lazy_block(gram: np.ndarray, places: np.ndarray, room: np.ndarray) -> Any:
    """gram[places, places] with only its diagonal, and the source that `smo` fills it from."""
    size = len(places)
    block = room[: size * padded(size)].reshape(size, padded(size))
    for k in range(size):
        block[k, k] = gram[places[k], places[k]]
    return block, (gram, places, np.ones(size, np.bool_))
