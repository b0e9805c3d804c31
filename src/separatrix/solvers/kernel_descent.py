"""One descent on the kernel SVM's dual, a working set at a time.

A round solves a few hundred rows' block by SMO, or by pivoting where SMO crawls, and updates the
residuals for the coefficients that moved. Rows that sit firmly at a bound are set aside.
"""

from math import inf, sqrt

import numpy as np

from separatrix.certificate.kernel import KernelProblem
from separatrix.certificate.kernel_bounds import EPS
from separatrix.rows.kernel_cache import KernelCache, block_product
from separatrix.solvers import kernel_aims as aims
from separatrix.solvers import kernel_rounds as rounds
from separatrix.solvers.control import Control
from separatrix.solvers.kernel_rounds import COEF, LOWER, RESIDUAL, SIZE, UPPER, Survey
from separatrix.solvers.pivoting import pivot
from separatrix.solvers.smo import smo

_SET_SIZE, _LARGEST_SET = 384, 3072
_WORTH_TAKING_WHOLE = 2400
_PIVOT_WORK = 2e9  # about a third of a second
_FLOAT32_NOISE = 0.02  # in a score, past which float32 misleads more than it helps
_HOPELESS_NOISE = 0.1
_NOBODY, _NO_FLAGS = np.empty(0, np.intp), np.empty(0, np.bool_)


class Descent:
    """The solver's own view of the problem, which only the judge can confirm."""

    def __init__(self, problem: KernelProblem, control: Control, cache_bytes: float) -> None:
        self.problem, self.control, self.cache_bytes = problem, control, cache_bytes
        matrix, rows, signs, costs = problem
        self.is_tiny = len(matrix.sizes) <= aims.SOLVED_EXACTLY
        tiles = matrix.exact if self.is_tiny else matrix.rough
        self.cache, self.is_exact = KernelCache(tiles, rows, cache_bytes), tiles is matrix.exact
        sizes = matrix.sizes[rows]
        self.whole, self.intercept_only = rounds.initial_state(signs, costs, sizes)
        self.coef, self.typical_size = self.whole[COEF, : len(rows)], sizes.sum() / len(rows)
        self.dual = self.weighted_squares = 0.0  # the latter is Σ (β × size)²
        self.set_size = _SET_SIZE if len(rows) < 8 * _SET_SIZE else 2 * _SET_SIZE
        self.violation = inf
        self.caution = 0.5  # rows this many violations from moving stay in play

    def start_from(self, guess: np.ndarray) -> None:
        """Make the guess feasible, then scale it to the best point on its ray."""
        _, rows, signs, costs = self.problem
        state = self.whole[:, : len(rows)]
        start = guess.clip(state[LOWER], state[UPPER])
        mass, excess = start @ signs, start.sum()
        if not abs(excess) < (1 - 1e-9) * mass < inf:
            return
        if abs(excess) > 4 * EPS * mass:
            start[signs * excess > 0] *= (mass - abs(excess)) / (mass + abs(excess))
        support = start.nonzero()[0]
        self.weighted_squares = np.square(start * state[SIZE]).sum()
        if self._noise > _FLOAT32_NOISE:
            self._go_exact()
        scores = self.cache.product(support, start[None, support])[0]
        scale = aims.best_scale(start, scores, signs, costs)
        self.coef[:] = (scale * start).clip(state[LOWER], state[UPPER])
        state[RESIDUAL] -= scale * scores
        self.dual = self.coef @ (signs - scale * scores / 2)
        self.weighted_squares *= scale**2

    def resume(self, scores: np.ndarray, dual: float, precisely: bool) -> None:
        self.whole[RESIDUAL, : len(scores)], self.dual = self.problem.signs - scores, dual
        self.caution *= 2
        if precisely:
            self._go_exact()

    @property
    def is_hopeless(self) -> bool:
        """Whether the multipliers have outgrown what float64 can resolve."""
        return self.is_exact and not self._noise < _HOPELESS_NOISE

    @property
    def is_far_from_noise(self) -> bool:
        """Whether the last violation is plainly real, however slowly it falls."""
        return self.violation > 1e3 * (self._noise + EPS)

    @property
    def float64_noise(self) -> float:
        """The likely rounding error of a score."""
        return EPS * sqrt(abs(self.weighted_squares)) * self.typical_size

    @property
    def _noise(self) -> float:
        return self.float64_noise * (1 if self.is_exact else 2**29)

    def _go_exact(self) -> None:
        if not self.is_exact:
            self.cache = KernelCache(self.problem.matrix.exact, self.problem.rows, self.cache_bytes)
            self.is_exact = True

    def run(self, tol: float) -> None:
        """Descend until the gap of the rows in play looks closed, or no longer falls."""
        play = _Play(self.whole, self.cache)
        n_rounds, idle_rounds, least_violation = 0, 0, inf
        while idle_rounds <= 10 and not self.is_hopeless and not self.control.exhausted():
            allowed = 0.9 * aims.allowed_gap(tol, self.dual, self.intercept_only)
            floor = 4 * (EPS + (self._noise if self.is_exact else 0.0))
            found = play.survey(self.caution)
            self.violation = found.violation
            if found.gap <= allowed:
                return
            aim = aims.overshoot(
                found.free_mass, found.free_cost, self.dual, allowed, floor, self.control.tol
            )
            if abs(aim - play.overshoot) > 0.25 * aim:
                play.overshoot = aim
                found = play.survey(self.caution)
            if found.violation <= floor:
                return
            if len(play.rows) > max(self.set_size, found.n_unsettled / 0.7):
                play.narrow(found)
            if (
                play.rounds > 10
                and found.violation < 0.3
                and self.set_size < len(play.rows) <= _WORTH_TAKING_WHOLE
            ):
                self.set_size = len(play.rows)  # their block costs less than the rounds to come
            is_whole = play.choose(found, self.set_size)
            reduction = 0.1
            # Solve a block closely only if it seems to hold all that still matters.
            if is_whole or (found.n_free < self.set_size / 2 and found.violation < 0.3):
                reduction = aims.reduction(
                    allowed, found.gap, tol if self.is_tiny else max(tol, 1e-5)
                )
            coef = self._solve_block(play, found, max(reduction * found.violation, floor / 2))
            gain, growth = play.move_to(coef, found)
            self.dual, self.weighted_squares = self.dual + gain, self.weighted_squares + growth
            self.control.record(self.dual + found.gap, self.dual)
            made_progress = found.violation < 0.9 * least_violation or gain > 1e-3 * allowed
            idle_rounds = 0 if made_progress or self.is_far_from_noise else idle_rounds + 1
            least_violation, n_rounds = min(least_violation, found.violation), n_rounds + 1
            is_slow = n_rounds > 20 + 20 * len(play.rows) // self.set_size
            if not self.is_exact and not self._noise < _FLOAT32_NOISE / (20 if is_slow else 1):
                self._go_exact()
                return
            if is_slow and (is_whole or self.set_size >= _LARGEST_SET):
                return  # the gains may be rounding error, which the judge will see
            if is_slow:
                self.set_size, n_rounds = min(2 * self.set_size, _LARGEST_SET), 0

    def _solve_block(self, play: "_Play", found: Survey, tolerance: float) -> np.ndarray:
        problem = rounds.extract(play.state, play.members, play.overshoot, found.intercept)
        size = len(play.members)
        max_steps = 10 * size + min(size, 1500) ** 2 // 8
        if not smo(play.block, *problem, tolerance, max_steps, (play.block, _NOBODY, _NO_FLAGS)):
            ridge = (EPS if self.is_exact else 2.0**-23) * 4 * sqrt(size)
            pivot(play.block, *problem, tolerance, ridge, min(_PIVOT_WORK, 200.0 * size**3 + 1e5))
        return problem[1]


class _Play:
    """The rows that one descent has not set aside, and its working set among them."""

    block: np.ndarray

    def __init__(self, whole: np.ndarray, cache: KernelCache) -> None:
        self.whole = self.state = whole
        self.cache, self.rows = cache, np.arange(len(cache.rows))
        self.rounds = 0  # since it was last narrowed
        self.members, self.overshoot, self.block_is_whole = _NOBODY, 0.0, False

    def survey(self, caution: float) -> Survey:
        return Survey(*rounds.survey(self.state, self.overshoot, caution))

    def narrow(self, found: Survey) -> None:
        self.state, kept, self.members = rounds.narrow(
            self.state, self.members, found.intercept, found.reach
        )
        self.rows, self.cache = self.rows[kept], self.cache.narrowed(kept)
        self.block_is_whole, self.rounds = False, 0

    def choose(self, found: Survey, size: int) -> bool:
        """Set the members and their block. True if they are all the rows in play."""
        self.rounds += 1
        if len(self.rows) > 1.5 * size:
            most_kept = size * 3 // 4 if found.n_free < size * 3 // 4 else size // 2
            self.members = rounds.choose(self.state, self.overshoot, self.members, most_kept, size)
            self.block = self.cache.block(self.members)
        elif not self.block_is_whole:
            self.members, self.block_is_whole = np.arange(len(self.rows)), True
            self.block = self.cache.block(self.members)
        return self.block_is_whole

    def move_to(self, coef: np.ndarray, found: Survey) -> tuple[float, float]:
        """Give the members these coefficients. Returns the rise of the dual and of Σ (β size)²."""
        changed, moves, growth = rounds.commit(
            self.state, self.members, coef, self.whole, self.rows
        )
        if self.block_is_whole:
            effect = block_product(self.block, changed, moves)
        else:
            effect = self.cache.product(changed, moves[None])[0]
        return rounds.absorb(self.state, changed, moves, effect, found.intercept), growth
