"""The kernel SVM's dual, by descents that alternate with verdicts.

    maximise y·β - ½ βᵀKβ   subject to   0 ≤ yβ ≤ c,  Σβ = 0

When the rows that a `Descent` has in play look solved, the judge scores every row. If it is not
satisfied, its scores start the next descent, which both brings back the rows that were set aside
wrongly and cancels float32's error.
"""

from math import inf, isinf

import numpy as np

from separatrix.certificate.kernel import KernelJudge, KernelProblem, Verdict
from separatrix.certificate.kernel_extended import reconsidered
from separatrix.rows.kernel_cache import KernelCache
from separatrix.solvers import kernel_aims as aims
from separatrix.solvers.control import Control
from separatrix.solvers.kernel_descent import Descent

_QUIET = 1e-6
_MOST_RETREATS = 3
_DEAREST_CLEARANCE = 1e-3  # as a share of the objective
_PATIENCE = 60  # verdicts in a row that leave the gap as wide


def solve_dual(
    problem: KernelProblem, control: Control, cache_bytes: float, start: np.ndarray | None = None
) -> Verdict:
    """The best answer that was judged. `start` is any guess at β."""
    verdict, noise = _descend_and_judge(problem, control, cache_bytes, start)
    if _is_proved(verdict, control) or not noise < inf or control.exhausted():
        return verdict
    best, costs = reconsidered(problem, verdict), problem.costs
    # The multipliers are so large that their scores drown in rounding error. The optimum has all
    # but stopped changing with C by then, so a smaller C gives a better model of this problem.
    for _ in range(0 if isinf(costs[0]) else _MOST_RETREATS):
        if _is_proved(best, control) or not 2 * _QUIET < noise < inf or control.exhausted():
            break
        costs = costs * (_QUIET / noise)
        other, noise = _descend_and_judge(problem._replace(costs=costs), control, cache_bytes, None)
        cache = KernelCache(problem.matrix.exact, problem.rows, 0)
        other = KernelJudge(problem)(other.coef, cache)
        better = min(best, other, key=lambda candidate: candidate.objective + candidate.doubt)
        best = better._replace(dual=max(best.dual, other.dual))
    return best


def _is_proved(verdict: Verdict, control: Control) -> bool:
    return verdict.gap <= control.tol * verdict.dual


def _descend_and_judge(
    problem: KernelProblem, control: Control, cache_bytes: float, start: np.ndarray | None
) -> tuple[Verdict, float]:
    """The best verdict, and float64's likely error in the last scores."""
    descent, judge = Descent(problem, control, cache_bytes), KernelJudge(problem)
    if start is not None:
        descent.start_from(start)
    tol = min(control.tol, aims.EXACT_TOL) if descent.is_tiny else control.tol
    best, highest_dual, patience = None, -inf, _PATIENCE
    while True:
        descent.run(tol)
        verdict, tol = judge(descent.coef, descent.cache), control.tol
        if aims.is_solved(
            verdict.objective, verdict.doubt, verdict.dual, tol, descent.intercept_only
        ):
            return verdict, 0.0
        # The gap may widen as rows come back, but only rounding error stops the dual rising.
        is_closer = best is None or verdict.gap < 0.7 * best.gap
        is_rising = verdict.dual - highest_dual > verdict.dual_doubt or descent.is_far_from_noise
        has_stalled = not (is_closer or is_rising)
        patience = _PATIENCE if is_closer else patience - (_PATIENCE // 3 if has_stalled else 1)
        highest_dual = max(highest_dual, verdict.dual)
        if best is None or not best.gap < verdict.gap:
            best = verdict
        if control.exhausted() or patience <= 0 or descent.is_hopeless:
            return best, descent.float64_noise
        clearances = judge.clearances
        clearances *= clearances @ np.abs(verdict.coef) < _DEAREST_CLEARANCE * verdict.objective
        descent.resume(
            judge.scores - problem.signs * clearances, verdict.dual, precisely=has_stalled
        )
