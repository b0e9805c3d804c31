"""The certificate of a kernel model: both bounds, from the coefficients and the data alone.

If K is positive semi-definite, the dual's value at any feasible β is at most the primal's optimum.
Each row is scored only as precisely as it needs. Float32 may prove that it has no loss; the others
take float64; and where the coefficients cancel in too many digits, they take twice that precision.
"""

import numpy as np

from separatrix.control import Control
from separatrix.kernel.certificate.bounds import Bounds, bounds_from_scores, score_errors
from separatrix.kernel.dual import Dual
from separatrix.kernel.matrix import FLOAT32_FLOOR, KernelMatrix, U
from separatrix.kernel.matrix.cache import Cache

# Work, in the units of `Tiles.cost`.
_WORTH_HALVING = 1e7  # of scoring the support in float64
_WORTH_SCREENING = 4e7  # of scoring the other rows


class Evaluation:
    """What is proved of `coef`. `cache` holds kernel values, and nothing of a solver's.

    Attributes
    ----------
    scores, errors : ndarray
        Kβ, and bounds on its errors.
    is_near : ndarray of bool
        The rows that may have a loss. None of them was scored in float32 alone.
    """

    def __init__(
        self, matrix: KernelMatrix, dual: Dual, coef: np.ndarray, cache: Cache | None = None
    ) -> None:
        self.matrix, self.dual, self.coef = matrix, dual, coef.copy()
        self.sizes, self.support = matrix.sizes[dual.rows], coef.nonzero()[0]
        self.scores, self.errors = np.zeros(len(coef)), np.zeros(len(coef))
        tiles, centres, weights = matrix.exact, dual.rows[self.support], coef[self.support]
        errors = self._errors(matrix.rounding + U * tiles.additions(len(centres)))
        is_pending, row_work = np.ones(len(coef), bool), len(centres) * tiles.cost
        if len(centres) * row_work > _WORTH_HALVING:
            by_row = np.full(len(matrix.sizes), np.nan)  # a row may repeat
            by_row[centres] = tiles.symmetric_product(centres, weights)
            self.scores = by_row[dual.rows]
            is_pending = np.isnan(self.scores)
            self.errors = errors * ~is_pending
        wanted, others = is_pending.nonzero()[0], (is_pending & (coef == 0)).nonzero()[0]
        if cache and matrix.screening is not None and len(others) * row_work > _WORTH_SCREENING:
            self._screen(others, cache, matrix.screening)
            wanted = wanted[coef[wanted] != 0]
        while True:
            if len(wanted):
                self.scores[wanted] = tiles.product(dual.rows[wanted], centres, weights[None])[0]
                self.errors[wanted], is_pending[wanted] = errors[wanted], False
            self._find_bounds()
            if not len(wanted := (self.is_near & is_pending).nonzero()[0]):
                break

    def refine(self, control: Control) -> bool:
        """Score again in twice the precision. False if the kernel or the time does not allow it."""
        if (precise := self.matrix.precise) is None:
            return False
        rows, errors = self.dual.rows, self._errors(precise.rounding)
        centres, weights = rows[self.support], self.coef[self.support]
        is_pending = np.ones(len(rows), bool)
        while len(wanted := (is_pending & (self.is_near | (self.coef != 0))).nonzero()[0]):
            scores = precise.product(rows[wanted], centres, weights, control.out_of_time)
            if control.out_of_time():
                return False
            self.scores[wanted], is_pending[wanted] = scores, False
            self.errors[wanted] = errors[wanted] + 2 * U * np.abs(scores)
            self._find_bounds()
        return True

    def _errors(self, rounding: float) -> np.ndarray:
        """None are charged where there is no bound to protect."""
        rounding *= self.matrix.positive_semidefinite
        return score_errors(self.coef, self.sizes, rounding)

    def _screen(self, positions: np.ndarray, cache: Cache, screening: np.ndarray) -> None:
        """Score in float32. A second sum over the same kernel values bounds the error."""
        rows, weights = self.dual.rows, np.empty((2, len(self.support)))
        unit = np.abs(self.coef).max()  # keeps the weights within float32's range
        weights[0] = self.coef[self.support] / unit
        weights[1] = np.abs(weights[0]) * screening[rows[self.support]]
        scores, spread = cache.product(self.support, weights, positions)
        spread += FLOAT32_FLOOR * weights[1].sum()
        self.scores[positions] = unit * scores
        self.errors[positions] = unit * screening[rows[positions]] * spread

    def _find_bounds(self) -> None:
        self.bounds: Bounds
        self.bounds, self.intercepts, self.is_near = bounds_from_scores(
            self.dual, self.coef, self.scores, self.errors, self.sizes, self.matrix.lift
        )
