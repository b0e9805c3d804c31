"""Decomposition with shrinking (Joachims, Advances in Kernel Methods, 1999), at rising precision.

When the active rows of a `Descent` look solved, the certificate scores every row. If the gap is
still open, those scores start the next descent. That brings back the rows that were shrunk wrongly,
and it cancels the error of the descent's own arithmetic, as iterative refinement does.
"""

from math import inf

import numpy as np

from separatrix.compute.threads import team_size
from separatrix.control import Control
from separatrix.errors import NotSeparableError
from separatrix.kernel.certificate import Evaluation
from separatrix.kernel.certificate.separability import common_point
from separatrix.kernel.dual import Dual, Solution
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.solver import tolerances
from separatrix.kernel.solver.descent import Descent
from separatrix.kernel.solver.sampling import start_from_sample
from separatrix.kernel.solver.workload import (
    Path,
    Solver,
    Workload,
    certified,
    is_within_range,
    one_by_one,
)

_PATIENCE, _MOST_STALLS = 60, 3  # evaluations in a row that leave the gap nearly as wide
_NARROWER = 0.7
_ROUGH, _FEW_ROUNDS = 0.03, 200  # the tolerance and the limit for a sample
_MOST_ROUNDING = 0.25  # of the tolerance, for float64 to be enough
_DWARFING, _DEAREST_CLEARANCE = 8, 1e-3  # the latter is a share of the objective
_QUIET, _MOST_RETREATS = 1e-6, 3  # the noise in a score to retreat to


def on_any_matrix(work: Workload) -> Solver:
    matrix, n_rows = work.matrix, len(work.order)
    budget = (work.cache_bytes - matrix.n_bytes) / min(work.n_duals * work.repeats, team_size())

    def solve(
        dual: Dual, C: float, control: Control, start: Solution | None, name: str
    ) -> Solution:
        if inf > C and not is_within_range([dual], C):
            raise ValueError("C times the largest weight must lie between 1e-100 and 1e100.")
        guess = None if start is None else start.guess_for(dual.rows, n_rows)
        found = _best_answer(matrix, dual.times(C), control, budget, guess)
        answer = found.coef, found.intercepts.tolist(), found.bounds
        solution = certified(matrix, dual, answer, control.tol, control.iterations, name)
        is_unbounded = inf == C and solution.certificate.status == "stopped"
        if is_unbounded and (weights := common_point(matrix, dual.rows, found.coef)) is not None:
            raise NotSeparableError(np.bincount(dual.rows, weights, n_rows))
        return solution

    def solver(paths: list[Path], Cs: list[float], control: Control, name: str) -> None:
        if control.max_time < inf:
            control.set_aside(max(_seconds_to_start(matrix, path.dual) for path in paths))
        one_by_one(solve)(paths, Cs, control, name)

    return solver


def _seconds_to_start(matrix: KernelMatrix, dual: Dual, n_support: float = 0.0) -> float:
    """And to certify that start, neither of which can stop early. Totals call for some support."""
    n_support = max(n_support, np.abs(dual.totals).sum() / (dual.upper - dual.lower).max())
    return n_support and 2 * n_support * len(dual.rows) * matrix.exact.seconds_an_entry(dual.rows)


def on_stored_matrix(work: Workload) -> Solver:
    work.matrix.store()
    return on_any_matrix(work)


def _best_answer(
    matrix: KernelMatrix, dual: Dual, control: Control, cache_bytes: float, guess: np.ndarray | None
) -> Evaluation:
    def roughly(sample: Dual) -> np.ndarray:
        descent = Descent(matrix, sample, control.subtask(_ROUGH, _FEW_ROUNDS), cache_bytes, None)
        descent.run(_ROUGH)
        return descent.coef

    is_warm = guess is not None
    is_rushed = control.max_time < inf and (
        control.seconds_left() < 2 * _seconds_to_start(matrix, dual, len(dual.rows))
    )
    if not (is_warm or is_rushed or control.exhausted()):
        guess = start_from_sample(matrix, dual, roughly)
    best, noise = _descend_and_certify(Descent(matrix, dual, control, cache_bytes, guess, is_warm))
    # The coefficients have grown so large that their scores drown in rounding error. The optimum
    # has all but stopped changing with C by then, so a smaller C gives a better model.
    found, can_retreat = best, not dual.totals.any() and (dual.upper - dual.lower).max() < inf
    for _ in range(_MOST_RETREATS if can_retreat else 0):
        is_proved = tolerances.is_solved(best.bounds, control.tol, inf)
        if is_proved or not 2 * _QUIET < noise < inf or control.exhausted():
            break
        reached = np.abs(found.coef).max() / (dual.upper - dual.lower).max()
        smaller = dual.times(reached * _QUIET / noise)
        descent = Descent(matrix, smaller, control, cache_bytes, None)
        descent.at_zero = inf  # a tiny gain over w = 0 would drown as well, so don't chase it
        found, noise = _descend_and_certify(descent)
        candidates = best, Evaluation(matrix, dual, found.coef)
        best = min(candidates, key=lambda each: each.bounds.objective + each.bounds.objective_error)
        best.bounds = best.bounds._replace(dual=max(each.bounds.dual for each in candidates))
    return best


def _descend_and_certify(descent: Descent) -> tuple[Evaluation, float]:
    """The best evaluation, and float64's likely error in the last scores."""
    matrix, dual, control, tol = descent.matrix, descent.dual, descent.control, descent.control.tol
    aims = [min(tol, tolerances.EXACT_TOL)] * 2 * descent.is_tiny  # the second has its clearances
    best, highest_dual, patience, is_precise = None, -inf, _PATIENCE, False
    while True:
        descent.run(aims.pop() if aims else tol)
        # Most rows of an unfinished model have a loss, so float32 would spare few of them.
        found = Evaluation(
            matrix, dual, descent.coef, None if control.exhausted() else descent.cache
        )
        if found.bounds.objective >= 0 and found.bounds.squared_norm / 2 < descent.negligible:
            return found, descent.float64_noise  # as when ν is too small to leave any margin
        is_precise |= found.bounds.dual_error > _MOST_ROUNDING * tol * abs(found.bounds.dual)
        if is_precise and not descent.is_hopeless:
            is_precise = found.refine(control)
        if tolerances.is_solved(bounds := found.bounds, tol, descent.at_zero):
            return found, descent.float64_noise
        # The gap may widen as rows come back, but only rounding error stops the dual rising.
        is_closer = best is None or bounds.gap < _NARROWER * best.bounds.gap
        is_rising = bounds.dual - highest_dual > bounds.dual_error or descent.is_far_from_noise
        has_stalled = not (is_closer or is_rising)
        patience -= _PATIENCE // _MOST_STALLS if has_stalled else 1
        patience = _PATIENCE if is_closer else patience
        highest_dual = max(highest_dual, bounds.dual)
        if best is None or not best.bounds.gap < bounds.gap:
            best = found
        if control.exhausted() or patience <= 0 or descent.is_hopeless:
            return best, descent.float64_noise
        residuals = dual.linear - found.scores + _clearances(found, descent)
        descent.resume(residuals, bounds.dual, is_precise)
        if has_stalled:
            is_precise |= descent.is_exact
            descent.go_exact()


def _clearances(found: Evaluation, descent: Descent) -> np.ndarray:
    """How far beyond its margin to push each row, so that its loss is surely zero.

    That is worth asking only of a row whose bound dwarfs its coefficient.
    """
    dual, masses = found.dual, np.abs(found.coef)
    is_dwarfed = (found.is_near | (masses > 0)) & (_DWARFING * masses < dual.upper - dual.lower)
    clearances = np.maximum(1.1 * found.errors, descent.outsized_noise()) * is_dwarfed
    if not clearances @ masses < _DEAREST_CLEARANCE * abs(found.bounds.dual):
        return 0 * masses
    return np.where(dual.upper > -dual.lower, clearances, -clearances)
