"""A fitted kernel SVM: plain arrays, and the scores that follow from them."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from math import isfinite, prod
from typing import Any

import numpy as np
import scipy  # which imports `scipy.sparse`, a slow one, only once it is used

from separatrix.caching import cached_property
from separatrix.compute.threads import parallel_map, team
from separatrix.models.checks import refuse_negative, refuse_nonfinite
from separatrix.models.kernel_values import ColumnwiseValues, KernelValues
from separatrix.models.linear import linear_scores
from separatrix.models.polynomial import precise_sums
from separatrix.problems.kernels import PRODUCT, TERMS, Kernel, drowns_in_rounding

_TILE = 256  # rows by support vectors
_CELLS_AT_ONCE = 1 << 22


def tie_break(lead: np.ndarray) -> np.ndarray:
    """Less than a third of a vote, which rises with a class's total lead over the others."""
    return lead / (3.0 * abs(lead) + 3.0)


@dataclass(frozen=True)
class KernelModel:
    """One classifier for each pair of classes, in scikit-learn's layout.

    Pairs run (0, 1), (0, 2), ..., (1, 2), ..., and a positive score favours the first class.
    With only two classes it favours the second. A regression or a one-class model has one score
    too, and is laid out as two classes, of which the first has all the support vectors.

    Attributes
    ----------
    kernel : Kernel
        Besides the computed kernels, its name may be "linear" or "precomputed".
    support : ndarray of shape (n_vectors,)
        The training rows that are support vectors, class by class.
    support_vectors : ndarray or CSR matrix of shape (n_vectors, n_features)
        Empty for a precomputed kernel.
    n_support : ndarray of shape (n_classes,)
    dual_coef : ndarray of shape (n_classes - 1, n_vectors)
        λy against each of the other classes in turn.
    intercept : ndarray of shape (n_pairs,)
    calibration : ndarray of shape (2, n_pairs) or None
        The slopes and offsets that turn the pairs' scores into log odds.
    coef : ndarray of shape (n_pairs, n_features) or None
        The weights, for the linear kernel.
    """

    kernel: Kernel
    support: np.ndarray
    support_vectors: Any
    n_support: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray
    calibration: np.ndarray | None = None
    coef: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def scores(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """For `top_class` and, if calibrated, `probabilities`. X is an array or CSR matrix."""
        return self.map_pair_scores(X, self.class_scores, n_jobs)

    def map_pair_scores(
        self,
        X: Any,
        finish: Callable[[np.ndarray], np.ndarray],
        n_jobs: int | None = None,
        alone: bool = False,
    ) -> np.ndarray:
        """`finish` of the pairs' scores, a block of rows at a time so that memory is bounded.

        `alone` does without a team of threads, the first of which has slow imports to make.
        """
        n_rows, values = X.shape[0], X if isinstance(X, np.ndarray) else X.data
        if not (n_rows == 1 and isfinite(np.vdot(values, values))):
            refuse_nonfinite(X)
        refuse_negative(self.kernel.name, X)
        if n_rows * len(self.support) <= _TILE * _TILE and n_rows <= _TILE:
            return finish(self._pair_scores(X))
        step = _TILE if self.coef is None else _CELLS_AT_ONCE // (64 * len(self.coef))
        if self.coef is None and self.kernel.name != "precomputed" and len(self.support):
            step = min(step, _CELLS_AT_ONCE // self.kernel_values.tile_width(_TILE))
        step = max(1, min(step, _CELLS_AT_ONCE // len(self.intercept)))
        with nullcontext() if alone else team(n_jobs):
            blocks = parallel_map(
                lambda first: finish(self._pair_scores(X[first : first + step])),
                range(0, n_rows, step),
            )
        return np.concatenate(blocks)

    def calibrated(self, pair_scores: np.ndarray) -> np.ndarray:
        if self.calibration is None:
            return pair_scores
        return pair_scores * self.calibration[0] + self.calibration[1]

    @property
    def calibrated_model(self) -> "KernelModel":
        """A model without a calibration, whose own arrays give the pairs' calibrated scores."""
        return self if self.calibration is None else self._rescaled

    @cached_property
    def _rescaled(self) -> "KernelModel":
        assert self.calibration is not None
        slopes = self.calibration[0]
        dual_coef = self.dual_coef * slopes[self.contests[0]].repeat(self.n_support, axis=0).T
        coef = None if self.coef is None else self.coef * slopes[:, None]
        intercept = self.calibrated(self.intercept)
        return replace(self, dual_coef=dual_coef, intercept=intercept, coef=coef, calibration=None)

    def class_scores(self, pair_scores: np.ndarray) -> np.ndarray:
        """One score a row for two classes, else one for each class."""
        pair_scores = self.calibrated(pair_scores)
        if len(self.n_support) == 2:
            return pair_scores[:, 0]
        contests, sides = self.contests
        leads = pair_scores.take(contests, axis=1)  # of each class over each other one
        if self.calibration is not None:
            # If the odds of i against j are p_i / p_j, then 1 / p_i = 1 + Σ_j p_j / p_i.
            leads *= -sides
            top = leads.max(axis=2, initial=0.0)
            return -top - np.log(np.exp(-top) + np.exp(leads - top[:, :, None]).sum(axis=2))
        votes = np.vecdot(leads >= 0.0, sides)
        lead = np.vecdot(leads, sides)
        return votes + self._votes_if_all_negative + tie_break(lead)

    def from_class_sums(self, sums: np.ndarray) -> np.ndarray:
        """The pairs' scores. sums[:, i] is class i's part of K(X, support) @ dual_coef.T."""
        first, second = self.halves
        sums = sums.reshape(len(sums), -1)
        return sums.take(first, axis=1) + sums.take(second, axis=1) + self.intercept

    @cached_property
    def spans(self) -> list[slice]:
        """Where each class's support vectors lie."""
        return [slice(*ends) for ends in pairwise([0, *np.cumsum(self.n_support).tolist()])]

    @cached_property
    def needs_more_digits(self) -> bool:
        """Whether the coefficients cancel in so many digits that float64 would spoil the scores."""
        has_formula = self.kernel.name in TERMS and self.kernel.name != "sigmoid"
        return has_formula and drowns_in_rounding(
            self.dual_coef, self.kernel.sizes(self.support_vectors)
        )

    def _pair_scores(self, X: Any) -> np.ndarray:
        if self.coef is not None:
            return linear_scores(X, self.coef, self.intercept).reshape(X.shape[0], -1)
        n_rows, n_vectors = X.shape[0], len(self.support)
        if not n_vectors:
            return np.tile(self.intercept, (n_rows, 1))
        if self.kernel.name == "poly" and self.needs_more_digits:
            return self._precise_pair_scores(X)
        if self.kernel.name == "precomputed":
            values = X[:, self.support].astype(np.float64, copy=False)
        elif n_vectors <= (width := self.kernel_values.tile_width(_TILE * _TILE // n_rows)):
            values = self.kernel_values.values(self.kernel_values.prepared(X))
        else:
            return self.from_class_sums(self._tiled_class_sums(X, width))
        return self._pair_weights.dot(values.T).T + self.intercept

    def _precise_pair_scores(self, X: Any) -> np.ndarray:
        step, blocks = 1 + _TILE * _TILE // len(self.support), []
        classes = [(self.support_vectors[span], self.dual_coef[:, span]) for span in self.spans]
        for first in range(0, X.shape[0], step):
            sums = [precise_sums(self.kernel, X[first : first + step], *each) for each in classes]
            high, low = np.stack(sums, axis=2)
            blocks.append(self.from_class_sums(high) - self.intercept + self.from_class_sums(low))
        return np.concatenate(blocks)

    def _tiled_class_sums(self, X: Any, width: int) -> np.ndarray:
        prepared = self.kernel_values.prepared(X)
        sums = np.zeros((X.shape[0], len(self.n_support), len(self.dual_coef)))
        for owner, span in enumerate(self.spans):
            for first in range(span.start, span.stop, width):
                tile = slice(first, min(first + width, span.stop))
                sums[:, owner] += self.kernel_values.values(prepared, tile) @ self._weights[tile]
        return sums

    @cached_property
    def kernel_values(self) -> Any:
        kind = KernelValues if self.kernel.term == PRODUCT else ColumnwiseValues
        return kind(self.kernel, self.support_vectors)

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.ascontiguousarray(self.dual_coef.T)

    @cached_property
    def pair_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, columns and starts of a sparse row of λy for each pair."""
        weights = self.sparse_pair_weights()
        return weights.data, weights.indices.astype(np.uint32), weights.indptr.astype(np.uint64)

    @cached_property
    def _pair_weights(self) -> Any:
        shape = len(self.intercept), len(self.support)
        if prod(shape) > 6 * np.count_nonzero(self.dual_coef) + 30_000:
            return self.sparse_pair_weights()
        weights, (values, places) = np.zeros(shape), self._pair_entries()
        weights[places] = values
        return weights

    def sparse_pair_weights(self) -> Any:
        shape = len(self.intercept), len(self.support)
        return scipy.sparse.csr_array(self._pair_entries(), shape=shape)

    def _pair_entries(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        others, vectors = self.dual_coef.nonzero()
        owners = np.arange(len(self.n_support)).repeat(self.n_support)[vectors]
        pairs = self.contests[0][owners, others].astype(np.int32)
        return self.dual_coef[others, vectors], (pairs, vectors.astype(np.int32))

    @cached_property
    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each pair's two parts lie among a row's class sums."""
        first, second = np.triu_indices(len(self.n_support), 1)
        return first * len(self.dual_coef) + second - 1, second * len(self.dual_coef) + first

    @cached_property
    def contests(self) -> tuple[np.ndarray, np.ndarray]:
        """For each class, its pairs, and +1 where it is the first of the pair or else -1."""
        contests = np.empty((len(self.n_support), len(self.dual_coef)), np.intp)
        sides = np.empty(contests.shape)
        for half, side in zip(self.halves, (1.0, -1.0), strict=True):
            contests.flat[half], sides.flat[half] = np.arange(len(half)), side
        return contests, sides

    @cached_property
    def _votes_if_all_negative(self) -> np.ndarray:
        return np.arange(len(self.n_support), dtype=np.float64)
