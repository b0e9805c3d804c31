"""The judge of a kernel SVM: both bounds from the coefficients β = λy and the data alone.

objective   = ½ βᵀKβ + Σ c max(0, 1 - y (Kβ + b)), at the best intercept b
lower bound = Σ|β| - ½ βᵀKβ, for β within its bounds with Σβ = 0

Every score that enters either is computed in float64. With the RBF kernel a row is spared that
when a cheaper bound proves it beyond the margin, where its loss is exactly zero.
"""

from math import inf, sqrt
from typing import NamedTuple, cast

import numpy as np

from separatrix.certificate import Certificate
from separatrix.certificate.kernel_bounds import EPS, best_intercept, bounds, score_noise
from separatrix.rows.kernel_cache import KernelCache
from separatrix.rows.kernel_matrix import KernelMatrix

_WORTH_HALVING = 1e7  # the work of scoring the support in float64
_WORTH_SCREENING = 4e7  # and that of scoring the other rows
_DWARFING = 8


class KernelProblem(NamedTuple):
    """Two classes among the rows of a kernel matrix. Infinite costs are the hard margin."""

    matrix: KernelMatrix
    rows: np.ndarray
    signs: np.ndarray
    costs: np.ndarray


class Verdict(NamedTuple):
    coef: np.ndarray
    intercept: float
    objective: float
    doubt: float  # how far rounding may have moved the objective
    dual: float  # already lowered by its own doubt
    dual_doubt: float
    squared_norm: float  # ‖w‖² = βᵀKβ

    @property
    def gap(self) -> float:
        return self.objective - self.dual + self.doubt

    def certificate(self, tol: float, positive_semidefinite: bool) -> Certificate:
        if positive_semidefinite:
            return Certificate.from_bounds(self.objective, max(self.dual - self.doubt, 0), tol)
        # The gap still measures how far the optimality conditions are from holding.
        is_stationary = self.gap <= tol * abs(self.dual)
        return Certificate(self.objective, -inf, inf, "stationary" if is_stationary else "stopped")


class KernelJudge:
    """Judges a series of answers to one problem, reusing its own earlier scores.

    Attributes
    ----------
    scores : ndarray
        Kβ for the latest answer.
    errors : ndarray
        Bounds on their errors; zero for those computed in float64.
    """

    def __init__(self, problem: KernelProblem) -> None:
        self.problem = problem
        self.sizes = problem.matrix.sizes[problem.rows]
        self.coef = np.zeros(len(problem.rows))
        self.scores = np.zeros(len(problem.rows))
        self.errors = np.full(len(problem.rows), inf)
        self.noise = 0.0  # float64's error in a row's score, per unit of that row's size

    def __call__(self, coef: np.ndarray, cache: KernelCache) -> Verdict:
        """`cache` holds kernel values of the problem's rows, and nothing of a solver's."""
        matrix, _, signs, costs = self.problem
        coef, support = coef.copy(), coef.nonzero()[0]
        row_work = len(support) * matrix.exact.cost
        if len(support) * row_work < _WORTH_HALVING and len(coef) * row_work < _WORTH_SCREENING:
            self.coef, self.noise = coef, score_noise(coef, self.sizes)
            self._score_exactly(slice(None), support)
        else:
            others = self._score_support(coef, support)
            if matrix.screening is None or len(others) * row_work < _WORTH_SCREENING:
                self._score_exactly(others, support)
            else:
                is_fresh = np.isinf(self.errors[others[0]])
                self._screen(others if is_fresh else self._intercept()[1], support, cache)
        intercept, doubtful = self._intercept()
        while len(doubtful):
            self._score_exactly(doubtful, support)
            intercept, doubtful = self._intercept()
        values = bounds(coef, self.scores, signs, costs, intercept, self.sizes, self.noise)
        return Verdict(coef, intercept, *values)

    @property
    def clearances(self) -> np.ndarray:
        """How far beyond the margin each row should lie, so that its loss is surely zero.

        That is worth asking only of a row whose cost dwarfs its multiplier.
        """
        return 1.1 * self.noise * self.sizes * (_DWARFING * np.abs(self.coef) < self.problem.costs)

    def _score_support(self, coef: np.ndarray, support: np.ndarray) -> np.ndarray:
        """Score the support exactly, bound the drift of the others, and list them."""
        matrix, rows = self.problem.matrix, self.problem.rows
        moves = coef - self.coef
        changed = moves.nonzero()[0]
        before, errors_before = self.scores[changed], self.errors[changed]
        was_exact = self.errors == 0
        if 2 * len(changed) < len(support):
            known = was_exact.nonzero()[0]
            effect = matrix.exact.product(rows[known], rows[changed], moves[None, changed])
            self.scores[known] += effect[0]
            self.noise += score_noise(moves, self.sizes)
            is_exact = was_exact
        else:
            self.scores[support] = matrix.exact.symmetric_product(rows[support], coef[support])
            self.noise = score_noise(coef, self.sizes)
            is_exact = coef != 0
        self.coef = coef
        self._score_exactly(changed[~is_exact[changed]], support)
        is_exact[changed] = True
        if matrix.screening is not None and np.isfinite(errors_before).all():
            # K(x, x) = 1, so no score moves by more than ‖Δw‖, whose square is Δβᵀ K Δβ.
            moves = moves[changed]
            doubt = np.abs(moves) @ (errors_before + self.noise * self.sizes[changed])
            self.errors += sqrt(abs(moves @ (self.scores[changed] - before)) + doubt) + EPS
        else:
            self.errors[:] = inf
        self.errors[is_exact] = 0.0
        return (~is_exact).nonzero()[0]

    def _score_exactly(self, positions: np.ndarray | slice, support: np.ndarray) -> None:
        matrix, rows, _, _ = self.problem
        if len(wanted := rows[positions]):
            scores = matrix.exact.product(wanted, rows[support], self.coef[support][None])
            self.scores[positions], self.errors[positions] = scores[0], 0.0

    def _screen(self, positions: np.ndarray, support: np.ndarray, cache: KernelCache) -> None:
        """Score in float32, with a proven bound on the error."""
        rows, screening = self.problem.rows, cast(np.ndarray, self.problem.matrix.screening)
        weights = np.empty((2, len(support)))
        unit = np.abs(self.coef[support]).max()  # keeps the weights within float32's range
        weights[0] = self.coef[support] / unit
        weights[1] = np.abs(weights[0]) * screening[rows[support]]
        scores, spread = cache.product(support, weights, positions)
        spread += 2.0**-30 * weights[1].sum()
        self.scores[positions] = unit * scores
        self.errors[positions] = unit * screening[rows[positions]] * spread

    def _intercept(self) -> tuple[float, np.ndarray]:
        """The best intercept, and the rows whose errors could change it or hide a loss."""
        _, _, signs, costs = self.problem
        # At a kink, rounding could cost a row with a huge c more than the whole gap.
        residuals = signs * (1 + self.clearances) - self.scores
        return best_intercept(residuals, residuals.argsort(), signs, costs, self.errors)
