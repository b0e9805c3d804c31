"""One descent on a `Dual`, a working set of hundreds of rows at a time (Wen et al., JMLR 19, 2018).

A round solves the working set's block by SMO, or by pivoting where SMO crawls, and updates the
active rows' residuals for the coefficients that moved.
"""

from math import inf, sqrt

import numpy as np

from separatrix.control import Control
from separatrix.kernel.certificate.bounds import objective_at_zero
from separatrix.kernel.dual import Dual, best_multiple, make_feasible
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.matrix.cache import Cache, block_product, cache_for
from separatrix.kernel.solver import active_set, tolerances
from separatrix.kernel.solver.active_set import COEF, DAMPING, KKT, RESIDUAL
from separatrix.kernel.solver.momentum import Leap, Mark
from separatrix.kernel.solver.pivoting import pivot
from separatrix.kernel.solver.smo import smo
from separatrix.kernel.solver.tolerances import EPS

_SET_SIZE, _LARGEST_SET, _WORTH_TAKING_WHOLE = 384, 3072, 2400  # rows
_SETS_OF_FREE_ROWS = 5  # past this many, the set grows
_WORTH_SHRINKING = 0.7  # the share of the active rows that would be left
_PERIOD = 0.5  # the share of the free rows that move between two steps of momentum
_OUTSIZED = 1e3  # times the typical row
_LEAST_PROVABLE = 1e-11  # of ½‖w‖², beside the square of its terms' sizes
_MANY_ROUNDS, _SLOW_PASSES = 10, 20
_MOST_SMO_WORK, _MOST_PIVOT_WORK = 3e8, 2e9  # each about a third of a second

# In units of the residuals' spread, which for classification is the margin.
_NEARLY_SOLVED = 0.3  # a violation
_FLOAT32_NOISE, _HOPELESS_NOISE = 0.02, 0.1  # in a score, past which each precision misleads

_NOBODY, _NO_FLAGS = np.empty(0, np.intp), np.empty(0, np.bool_)


class Descent:
    """The solver's own view of the problem, which only the certificate can confirm."""

    def __init__(
        self,
        matrix: KernelMatrix,
        dual: Dual,
        control: Control,
        cache_bytes: float,
        guess: np.ndarray | None,
        rescale: bool = True,
    ) -> None:
        self.matrix, self.dual, self.control, self.cache_bytes = matrix, dual, control, cache_bytes
        rows, self.is_tiny = dual.rows, len(matrix.sizes) <= tolerances.SOLVED_EXACTLY
        tiles = matrix.exact if self.is_tiny else matrix.rough
        self.cache, self.is_exact = cache_for(tiles, rows, cache_bytes), tiles is matrix.exact
        sizes = matrix.sizes[rows]
        self.typical_size = np.partition(sizes, middle := len(rows) * 3 // 4)[middle]
        self.whole = active_set.initial_state(dual, sizes, _OUTSIZED * self.typical_size or inf)
        self.at_zero = objective_at_zero(dual)
        self.coef, self.value = self.whole[COEF, : len(rows)], 0.0
        # Σ (β × size)², and the same of the moves since the certificate gave the residuals.
        self.squares, self.drift, self.is_resumed, self.are_precise = 0.0, inf, False, False
        self.set_size = _SET_SIZE if len(rows) < 8 * _SET_SIZE else 2 * _SET_SIZE
        self.violation, self.caution = inf, 0.5  # rows this many violations from moving stay active
        self.unit = float(dual.linear.max() - dual.linear.min()) / 2 or 1.0
        self.negligible = -inf  # where p = 0, the ½‖w‖² that is too near zero to be proved
        self.entry_seconds = matrix.exact.seconds_an_entry(rows) if control.max_time < inf else 0.0
        if dual.totals.any() or guess is not None:
            self._start_from(np.zeros(len(rows)) if guess is None else guess.copy(), sizes, rescale)

    def _start_from(self, start: np.ndarray, sizes: np.ndarray, rescale: bool) -> None:
        dual, residuals = self.dual, self.whole[RESIDUAL, : len(start)]
        make_feasible(dual, start)
        squares, support = np.square(start * sizes).sum(), start.nonzero()[0]
        if not 0 < squares < inf and not dual.totals.any():
            return
        self.squares = squares
        if self._noise > _FLOAT32_NOISE * self.unit and not dual.totals.any():
            self.go_exact()
        scores = self.cache.product(support, start[None, support])[0]
        factor = best_multiple(dual, start, scores) if rescale and not dual.totals.any() else 1.0
        self.coef[:] = (factor * start).clip(dual.lower, dual.upper)
        residuals -= factor * scores
        self.value, self.squares = self.coef @ (dual.linear + residuals) / 2, squares * factor**2
        if dual.totals.any():
            self.unit = float(np.ptp(residuals)) / 2 or self.unit
        if self.matrix.positive_semidefinite and not dual.linear.any():
            self.negligible = _LEAST_PROVABLE * float(np.abs(start) @ sizes) ** 2

    def resume(self, residuals: np.ndarray, value: float, are_precise: bool) -> None:
        self.whole[RESIDUAL, : len(residuals)], self.value = residuals, value
        self.is_resumed = True  # the gap is open, however it looks from here
        self.caution, self.drift, self.are_precise = 2 * self.caution, 0.0, are_precise

    def go_exact(self) -> None:
        if not self.is_exact:
            self.cache = cache_for(self.matrix.exact, self.dual.rows, self.cache_bytes)
            self.is_exact = True

    @property
    def float64_noise(self) -> float:
        """The likely rounding error of a score, whose terms' errors are taken to be independent."""
        return EPS * sqrt(abs(self.squares)) * self.typical_size

    def outsized_noise(self) -> np.ndarray:
        """A hundred times `float64_noise` at their own size for the outsized rows, else zero."""
        damping = self.whole[DAMPING, : len(self.coef)]
        return (damping < 1) * 100 * _OUTSIZED * self.float64_noise / damping

    @property
    def is_hopeless(self) -> bool:
        """Whether the coefficients have outgrown what a prediction in float64 can resolve."""
        return self.is_exact and not self.float64_noise < _HOPELESS_NOISE * self.unit

    @property
    def is_far_from_noise(self) -> bool:
        """Whether the last violation is plainly real, however slowly it falls."""
        return self.violation > 1e3 * (max(self._noise, self.float64_noise) + EPS * self.unit)

    @property
    def _noise(self) -> float:
        """That of the residuals."""
        noise = EPS * sqrt(min(abs(self.squares), self.drift)) * self.typical_size
        noise *= 1 if self.is_exact else 2**29
        return noise if self.are_precise else max(noise, self.float64_noise)

    def _may_go_on(self) -> bool:
        if self.entry_seconds:  # the certificate will score every row against the support
            entries = len(self.coef) * np.count_nonzero(self.coef)
            self.control.set_aside(entries * self.entry_seconds)
        return not (self.is_hopeless or self.control.exhausted())

    def run(self, tol: float) -> None:
        """Descend until the gap of the active rows looks closed, or no longer falls."""
        active = _ActiveSet(self.whole, self.cache, len(self.dual.totals))
        n_rounds, idle_passes, least_violation, earlier_gap = 0, 0.0, inf, inf
        while idle_passes <= _MANY_ROUNDS and self._may_go_on():
            allowed = 0.9 * tolerances.allowed_gap(tol, self.value, self.at_zero)
            floor = 4 * (EPS * self.unit + (self._noise if self.is_exact else 0.0))
            kkt = active.measure(self.caution, self.unit)
            self.violation = kkt.violation
            if kkt.gap <= allowed and (n_rounds or not self.is_resumed):
                return
            overshoot = tolerances.overshoot(kkt, self.value, allowed, floor, self.control.tol)
            if abs(overshoot - active.overshoot) > overshoot / 4:
                active.overshoot = overshoot
                kkt = active.measure(self.caution, self.unit)
            if kkt.violation <= floor or (n_rounds and -self.value < self.negligible):
                return
            gain = self._round(active, kkt, allowed, tol, floor)
            made_progress = kkt.violation < 0.9 * least_violation or gain > 1e-3 * allowed
            idle_passes += min(1.0, self.set_size / (1 + kkt.n_free))
            idle_passes *= not (made_progress or self.is_far_from_noise)
            least_violation, n_rounds = min(least_violation, kkt.violation), n_rounds + 1
            is_slow = n_rounds > _SLOW_PASSES + _SLOW_PASSES * len(active.rows) // self.set_size
            if is_slow and kkt.gap < earlier_gap / 3 and kkt.n_free > _LARGEST_SET:
                is_slow, n_rounds, earlier_gap = False, 1, kkt.gap  # no block could hold them all
            bearable_noise = _FLOAT32_NOISE * self.unit / (20 if is_slow else 1)
            if not self.is_exact and not self._noise < bearable_noise:
                self.go_exact()
                return
            if is_slow and (active.is_one_block or self.set_size >= _LARGEST_SET):
                return  # the gains may be rounding error, which the certificate will see
            if is_slow:
                self.set_size, n_rounds = min(2 * self.set_size, _LARGEST_SET), 0

    def _leap(self, active: "_ActiveSet", kkt: KKT) -> Leap | None:
        """A leap may lose value. Until the rounds have regained it, there is no other."""
        if kkt.n_free <= 1.5 * self.set_size or active.n_moved < _PERIOD * kkt.n_free:
            return None
        residuals, earlier = np.zeros(len(self.coef)), active.mark
        residuals[active.rows] = active.state[RESIDUAL, : len(active.rows)]
        value = max(self.value, earlier.value) if earlier else self.value
        active.mark, active.n_moved = Mark(self.coef.copy(), residuals, value), 0
        if not earlier or self.value <= earlier.value:
            return None
        return Leap(active.state, active.cache, active.rows, self.dual.rows, (earlier, active.mark))

    def _round(
        self, active: "_ActiveSet", kkt: KKT, allowed: float, tol: float, floor: float
    ) -> float:
        """Shrink, select a working set, solve its block and update. Returns the dual's gain."""
        if len(active.rows) > max(self.set_size, kkt.n_unsettled / _WORTH_SHRINKING):
            active.shrink(kkt)
        is_late = kkt.violation < _NEARLY_SOLVED * self.unit
        if is_late and active.rounds > _MANY_ROUNDS and len(active.rows) <= _WORTH_TAKING_WHOLE:
            # Their block costs less than the rounds to come.
            self.set_size = max(self.set_size, len(active.rows))
        self.set_size = max(self.set_size, min(int(kkt.n_free / _SETS_OF_FREE_ROWS), _LARGEST_SET))
        leap = self._leap(active, kkt)
        active.select(leap.state if leap else active.state, kkt, self.set_size)
        leap = leap if leap and leap.prepare(active.members) else None
        reduction = tolerances.LOOSEST_REDUCTION
        # Solve a block closely only if it seems to hold all that still matters.
        if active.is_one_block or (is_late and kkt.n_free < self.set_size / 2):
            reduction = tolerances.reduction(
                allowed, kkt.gap, tol if self.is_tiny else max(tol, 1e-5)
            )
        tolerance = max(reduction * kkt.violation, floor / 2)
        coef = self._solve_block(active, leap.state if leap else active.state, tolerance)
        gain, growth, drift = active.move_to(coef, leap)
        self.value, self.squares = self.value + gain, self.squares + growth
        self.drift += drift
        self.control.record(self.value + kkt.gap, self.value)
        return gain

    def _solve_block(self, active: "_ActiveSet", state: np.ndarray, tolerance: float) -> np.ndarray:
        block, size = active.block, len(active.members)
        problem = active_set.extract(state, active.members, active.overshoot)
        # SMO gets about as long as pivoting would take.
        max_steps = min(10 * size + size**2 // 8, int(_MOST_SMO_WORK / size))
        if smo(block, *problem, tolerance, max_steps, (block, _NOBODY, _NO_FLAGS)) == max_steps:
            ridge = 4 * sqrt(size) * float(np.finfo(block.dtype).eps)
            pivot(block, *problem, tolerance, ridge, min(_MOST_PIVOT_WORK, 200.0 * size**3 + 1e5))
        return problem[1]


class _ActiveSet:
    """The rows that one descent has not shrunk away, and the members of its working set."""

    block: np.ndarray

    def __init__(self, whole: np.ndarray, cache: Cache, n_groups: int) -> None:
        self.whole = self.state = whole
        self.cache, self.rows, self.n_groups = cache, np.arange(len(cache.rows)), n_groups
        self.rounds = 0  # since it last shrank
        self.members, self.overshoot, self.is_one_block = _NOBODY, 0.0, False
        self.mark: Mark | None = None
        self.n_moved = 0  # members, since the mark

    def measure(self, caution: float, unit: float) -> KKT:
        return active_set.measure(self.state, self.n_groups, self.overshoot, caution, unit)

    def shrink(self, kkt: KKT) -> None:
        self.state, kept, self.members = active_set.shrink(self.state, self.members, kkt.settled)
        self.rows, self.cache = self.rows[kept], self.cache.narrowed(kept)
        self.is_one_block, self.rounds = False, 0

    def select(self, state: np.ndarray, kkt: KKT, size: int) -> None:
        self.rounds += 1
        if len(self.rows) > 1.5 * size:
            most_kept = size * 3 // 4 if kkt.n_free < size * 3 // 4 else size // 2
            self.members = active_set.select(
                state, self.n_groups, self.overshoot, self.members, most_kept, size
            )
            self.block = self.cache.block(self.members)
        elif not self.is_one_block:
            self.members, self.is_one_block = np.arange(len(self.rows)), True
            self.block = self.cache.block(self.members)

    def move_to(self, coef: np.ndarray, leap: Leap | None) -> tuple[float, float, float]:
        """Give the members these coefficients. Returns the gain, and `commit`'s two sums."""
        movers = self.members
        if leap:
            self.n_moved += int(np.count_nonzero(coef != leap.state[COEF, movers]))
            (coef, effect), movers = leap.finish(movers, coef), np.arange(len(self.rows))
        changed, moves, growth, drift = active_set.commit(
            self.state, movers, coef, self.whole, self.rows
        )
        if self.is_one_block:
            effect = block_product(self.block, changed, moves)
        elif not leap:
            self.n_moved += len(changed)
            effect = self.cache.product(changed, moves[None])[0]
        return active_set.absorb(self.state, changed, moves, effect), growth, drift
