"""An RBF machine's classes in float32, for the pixels whose class rounding is too small to change.

That is twice as quick as float64, which still decides the few pixels near a boundary.
"""

from typing import Any

import numpy as np

from separatrix.models.kernel import KernelModel, tie_break
from separatrix.models.kernel_values import KernelValues
from separatrix.models.scores import top_class

UNDECIDED = -1

_VALUES_AT_ONCE, _FEWEST_PIXELS, _MOST_PIXELS = 1 << 20, 64, 2048
_LOWEST_EXPONENT = -40.0  # below it, products would soon be subnormal numbers, which are slow
_ROUNDING, _ROUNDINGS_IN_A_SUM = float(np.finfo(np.float32).eps), 4


class Screen:
    """Arrays have a column for each pixel, as a scene's bands do.

    A pair's score is in doubt within an estimate of its error, which has two parts. An exponent is
    a sum of d + 2 terms, whose errors add up like a random walk; times the kernel value, their size
    is below 1 + 3γ‖z - origin‖² for a support vector z, whatever the pixel. And the sum over the
    support vectors loses a few roundings of Σλ.
    """

    def __init__(self, model: KernelModel, offsets: np.ndarray, scales: np.ndarray) -> None:
        self._model, values = model, model.kernel_values
        self._origin = (offsets + scales * values.origin)[:, None]
        self._inverse_scales = (1 / scales).astype(np.float32)[:, None]
        self._factors = np.ascontiguousarray(values.factors.T, np.float32)
        self._weights = [model.dual_coef[:, span].astype(np.float32) for span in model.spans]
        self._intercept = model.intercept.astype(np.float32)[:, None]
        weights = abs(model.sparse_pair_weights())
        in_exponents = np.sqrt(len(values.factors) * weights.power(2) @ (1 + 3 * values.reach) ** 2)
        in_sums = _ROUNDINGS_IN_A_SUM * (weights.sum(axis=1) + abs(model.intercept))
        self._doubts = _ROUNDING * (in_exponents + in_sums)
        widest = max(len(model.support), 4 * len(model.intercept))
        self.step = int(np.clip(_VALUES_AT_ONCE // widest, _FEWEST_PIXELS, _MOST_PIXELS))

    @staticmethod
    def suits(model: Any) -> bool:
        if not isinstance(model, KernelModel) or model.kernel.name != "rbf":
            return False
        values = model.kernel_values if len(model.support) else None
        return isinstance(values, KernelValues) and not (values.is_sparse or values.is_far)

    def classes(self, bands: np.ndarray) -> np.ndarray:
        """Each pixel's place among the classes, or `UNDECIDED`."""
        with np.errstate(all="ignore"):  # a value past float32's range gives NaN, and no decision
            scores = self.pair_scores(bands)
            is_voted = self._model.calibration is None and len(scores) > 1
            best, is_sure = self._by_votes(scores) if is_voted else self._by_scores(scores)
        return np.where(is_sure, best, UNDECIDED)

    def pair_scores(self, bands: np.ndarray) -> np.ndarray:
        extended = np.empty((len(bands) + 2, bands.shape[1]), np.float32)
        moved = np.subtract(bands, self._origin, out=extended[:-2], casting="same_kind")
        moved *= self._inverse_scales
        extended[-2], extended[-1] = 1.0, np.einsum("ij,ij->j", moved, moved)
        kernel = self._factors @ extended
        np.exp(np.maximum(kernel, _LOWEST_EXPONENT, out=kernel), out=kernel)
        by_class = zip(self._weights, self._model.spans, strict=True)
        sums = np.concatenate([weights @ kernel[span] for weights, span in by_class])
        first, second = self._model.halves
        return sums[first] + sums[second] + self._intercept

    def _by_votes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sure if the winner's worst standing, in votes and then leads, beats each rival's best."""
        contests, sides = self._model.contests
        leads = scores[contests] * sides.astype(np.float32)[:, :, None]
        doubts = self._doubts[contests].astype(np.float32)[:, :, None]
        total, slack = leads.sum(axis=1), doubts.sum(axis=1, dtype=np.float64)
        worst = (leads > doubts).sum(axis=1, dtype=np.int16) + tie_break(total - slack)
        best = (leads >= -doubts).sum(axis=1, dtype=np.int16) + tie_break(total + slack)
        return worst.argmax(axis=0), np.count_nonzero(best >= worst.max(axis=0), axis=0) == 1

    def _by_scores(self, pair_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A class's score moves no more than the most that any pair's does."""
        calibration = self._model.calibration
        doubt = np.max(self._doubts * (1.0 if calibration is None else abs(calibration[0])))
        scores = self._model.class_scores(pair_scores.T)
        if scores.ndim == 1:
            return top_class(scores), abs(scores) > doubt
        second, first = np.sort(scores, axis=1)[:, -2:].T
        return top_class(scores), first - second > 2 * doubt
