"""The kernel SVM's dual, a working set at a time.

    maximise y·β - ½ βᵀKβ   subject to   0 ≤ yβ ≤ c,  Σβ = 0

A round solves a few hundred rows' block by SMO, or by pivoting where SMO crawls, and updates the
residuals for the coefficients that moved. Rows that sit firmly at a bound are set aside. When the
rest look solved, the judge scores every row. If it is not satisfied, its scores start the next
descent, which both brings back the rows that were set aside wrongly and cancels float32's error.
"""

from math import inf, sqrt

import numpy as np

from separatrix.certificate.kernel import EPS, KernelJudge, KernelProblem, Verdict
from separatrix.rows.kernel_cache import KernelCache
from separatrix.solvers import kernel_rounds
from separatrix.solvers.control import Control
from separatrix.solvers.kernel_rounds import COEF, LOWER, RESIDUAL, SIGN, UPPER, Survey
from separatrix.solvers.pivoting import pivot
from separatrix.solvers.smo import smo

_SOLVED_EXACTLY = 128  # rows; it costs microseconds, and makes equivalent inputs agree
_EXACT_TOL = 1e-12
_LARGEST_SET = 2048
_PIVOT_WORK = 1e9  # about a third of a second
_FLOAT32_NOISE = 0.02  # in a score, past which float32 misleads more than it helps
_PATIENCE = 3  # verdicts in a row without progress


def solve_dual(
    problem: KernelProblem, control: Control, cache_bytes: float, start: np.ndarray | None = None
) -> Verdict:
    """The best answer that was judged. `start` is any guess at β."""
    descent, judge = Descent(problem, control, cache_bytes, start), KernelJudge(problem)
    tol = min(control.tol, _EXACT_TOL) if len(problem.rows) <= _SOLVED_EXACTLY else control.tol
    best, failures = None, 0
    while True:
        descent.run(tol)
        verdict = judge(descent.coef)
        has_stalled = best is not None and not (
            verdict.gap < 0.7 * best.gap or verdict.dual - best.dual > 0.01 * verdict.gap
        )
        failures = failures + 1 if has_stalled else 0
        if best is None or not best.gap < verdict.gap:
            best = verdict
        tol = control.tol
        if verdict.gap <= descent.allowed_gap(tol, verdict.dual) + 2 * descent.idle(verdict):
            return verdict
        if control.exhausted() or failures >= _PATIENCE or descent.is_unbounded(verdict):
            return best
        descent.resume(judge.scores, verdict.dual, precisely=has_stalled)


class Descent:
    """The solver's own view of the problem, which only the judge can confirm."""

    def __init__(
        self, problem: KernelProblem, control: Control, cache_bytes: float, start: np.ndarray | None
    ) -> None:
        self.problem, self.control, self.cache_bytes = problem, control, cache_bytes
        matrix, rows, signs, costs = problem
        self.tiles = matrix.rough if len(rows) > _SOLVED_EXACTLY else matrix.exact
        self.state = np.zeros((5, len(rows)))
        self.state[RESIDUAL] = self.state[SIGN] = signs
        np.copyto(self.state[UPPER], costs, where=signs > 0)
        np.negative(costs, out=self.state[LOWER], where=signs < 0)
        self.intercept_only = 2 * min(self.state[UPPER].sum(), -self.state[LOWER].sum())
        self.sizes = matrix.sizes[rows]
        self.coef = self.state[COEF]
        self.dual = 0.0
        self.set_size = 256 if len(rows) < 3000 else 512
        self.caution = 0.5  # rows within this many violations of the intercept stay in play
        if start is not None:
            self._start_from(start)

    def _start_from(self, guess: np.ndarray) -> None:
        """Make the guess feasible, then scale it to the best point on its ray."""
        matrix, rows, signs, costs = self.problem
        start = np.clip(guess, self.state[LOWER], self.state[UPPER])
        up, down = start[signs > 0].sum(), -start[signs < 0].sum()
        if not 0 < min(up, down) < inf:
            return
        if abs(up - down) > 4 * EPS * up:
            start *= np.where(signs > 0, min(1, down / up), min(1, up / down))
        support = start.nonzero()[0]
        if self._noise(start) > _FLOAT32_NOISE:
            self.tiles = matrix.exact
        scores = self.tiles.product(rows, rows[support], start[None, support])[0]
        mass, squared_norm = start @ signs, start @ scores
        scale = (costs[support] / np.abs(start[support])).min()
        scale = min(scale, mass / squared_norm) if squared_norm > 0 else 1.0
        self.coef[:] = np.clip(scale * start, self.state[LOWER], self.state[UPPER])
        self.state[RESIDUAL] -= scale * scores
        self.dual = scale * (mass - scale * squared_norm / 2)

    def allowed_gap(self, tol: float, dual: float) -> float:
        """With a tiny C, w = 0 is nearly optimal. So the gain over it must be resolved as well."""
        return tol * min(dual, max(self.intercept_only - dual, 1e-9 * dual))

    def idle(self, verdict: Verdict) -> float:
        """The part of the gap that no more work can close, as long as the proof can afford it."""
        return (
            min(verdict.rounding, (self.control.tol * verdict.dual - verdict.gap) / 2)
            if verdict.gap <= self.control.tol * verdict.dual
            else 0.0
        )

    def is_unbounded(self, verdict: Verdict) -> bool:
        """Whether a hard margin's multipliers have outgrown what float64 can resolve."""
        return self.intercept_only == inf and self._noise(verdict.coef) > 0.1 and self._is_exact

    def resume(self, scores: np.ndarray, dual: float, precisely: bool) -> None:
        self.state[RESIDUAL], self.dual = self.problem.signs - scores, dual
        self.caution = max(2 * self.caution, 1.0)
        if precisely:
            self.tiles = self.problem.matrix.exact

    @property
    def _is_exact(self) -> bool:
        return self.tiles is self.problem.matrix.exact

    def _noise(self, coef: np.ndarray) -> float:
        """The likely error of the scores of `coef` at the current precision."""
        weighted = coef * self.sizes
        return (EPS if self._is_exact else 2.0**-23) * sqrt(weighted @ weighted) * self.sizes.mean()

    def run(self, tol: float) -> None:
        """Descend until the gap of the rows in play looks closed, or no longer falls."""
        control, state = self.control, self.state
        cache = KernelCache(self.tiles, self.problem.rows, self.cache_bytes)
        in_play = np.arange(state.shape[1])
        members, block = in_play[:0], None
        overshoot, rounds, idle_rounds, least_violation, noise = 0.0, 0, 0, inf, 0.0
        while not control.exhausted():
            allowed = 0.9 * self.allowed_gap(tol, self.dual)
            found = kernel_rounds.survey(state, overshoot)
            floor = 4 * (EPS + (noise if self._is_exact else 0.0))
            aim = self._overshoot(found, allowed, floor)
            if found.gap <= allowed or (found.violation <= floor and aim <= 2 * overshoot):
                break
            if abs(aim - overshoot) > 0.25 * aim:
                overshoot = aim
                found = kernel_rounds.survey(state, overshoot)
            if found.violation <= floor or idle_rounds > 10:
                break
            if len(in_play) > self.set_size and self.dual > 0:
                kept = kernel_rounds.unsettled(
                    state, found.intercept, self.caution * found.violation + overshoot
                )
                if len(kept) < 0.7 * len(in_play):
                    self.coef[in_play] = state[COEF]
                    members = kept.searchsorted(np.intersect1d(members, kept, assume_unique=True))
                    state, in_play = state.take(kept, axis=1), in_play[kept]
                    cache.keep(kept)
                    block = None
            if len(in_play) > self.set_size * 1.5:
                size = self.set_size
                most_kept = size * 3 // 4 if found.n_free < size * 3 // 4 else int(size * 0.5)
                members = kernel_rounds.choose(state, overshoot, members, most_kept, size)
                block, reduction = cache.block(members), 0.1
            else:
                if block is None or len(members) != len(in_play):
                    members = np.arange(len(in_play))
                    block = cache.block(members)
                reduction = 0.0
            if reduction == 0.0 or (found.n_free < len(members) // 2 and found.violation < 0.3):
                deepest = 1e-7 if self._is_exact else 1e-4
                reduction = min(0.1, max(0.3 * allowed / found.gap, deepest))
            tolerance = max(reduction * found.violation, floor / 2)
            coef = self._solve_block(block, state, members, overshoot, found.intercept, tolerance)
            changed, moves = kernel_rounds.commit(state, members, coef)
            gain = kernel_rounds.absorb(
                state, changed, moves, cache.product(changed, moves), found.intercept
            )
            self.dual += gain
            control.record(self.dual + found.gap, self.dual)
            made_progress = found.violation < 0.9 * least_violation or gain > 1e-3 * allowed
            idle_rounds = 0 if made_progress else idle_rounds + 1
            least_violation = min(least_violation, found.violation)
            rounds += 1
            if rounds > 20 + 40 * len(in_play) // self.set_size and self.set_size < _LARGEST_SET:
                self.set_size, rounds = 2 * self.set_size, 0
            if state is not self.state:
                self.coef[in_play[changed]] = state[COEF, changed]
            noise = self._noise(self.coef)
            if not noise < (0.1 if self._is_exact else _FLOAT32_NOISE):
                self.tiles = self.problem.matrix.exact
                break

    def _overshoot(self, found: Survey, allowed: float, floor: float) -> float:
        """How far beyond the margin to aim.

        A free row that falls short costs c - λ a unit, and one that overshoots only λ. Where λ is
        far below c, as with a hard margin, aiming a little long closes the gap much sooner.
        """
        if not 0 < found.free_mass < 0.25 * found.free_cost:
            return 0.0
        longest = self.control.tol * min(1.0, 0.4 * self.dual / found.free_mass)
        if self.intercept_only == inf:
            longest = min(longest, max(1e-7, 4 * floor))
        return min(max(0.5 * allowed / found.free_mass, 2 * floor), longest)

    def _solve_block(
        self,
        block: np.ndarray,
        state: np.ndarray,
        members: np.ndarray,
        overshoot: float,
        intercept: float,
        tolerance: float,
    ) -> np.ndarray:
        part = kernel_rounds.extract(state, members, overshoot, intercept)
        problem = part[RESIDUAL], part[COEF], part[LOWER], part[UPPER]
        size = len(members)
        is_solved = smo(block, *problem, tolerance, 10 * size + min(size, 512) ** 2 // 8)
        if not is_solved and self.problem.matrix.positive_semidefinite:
            ridge = (EPS if self._is_exact else 2.0**-23) * 4 * sqrt(size)
            pivot(block, *problem, tolerance, ridge, min(_PIVOT_WORK, 200.0 * size**3 + 1e5))
        return part[COEF]
