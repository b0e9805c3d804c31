"""One against one: the pairs of classes, their fits, and scikit-learn's layout of them."""

from itertools import combinations
from math import inf
from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.models.kernel import KernelModel


class Pair(NamedTuple):
    """The rows of two classes. The positive one is the first, unless there are only these two."""

    first: int
    second: int
    rows: np.ndarray
    signs: np.ndarray

    def among(self, is_used: np.ndarray) -> "Pair":
        return self._replace(rows=self.rows[is_used], signs=self.signs[is_used])


class PairFit(NamedTuple):
    support: np.ndarray  # rows of the training set
    dual_coef: np.ndarray  # their λy
    intercept: float
    norm: float  # ‖w‖ in feature space
    certificate: Certificate
    iterations: int
    weights: np.ndarray | None = None  # w itself, for the linear kernel

    def guess_for(self, rows: np.ndarray, n_rows: int) -> np.ndarray:
        """Its λy on these rows of a training set of `n_rows`."""
        everywhere = np.zeros(n_rows)
        everywhere[self.support] = self.dual_coef
        return everywhere[rows]


def make_pairs(codes: np.ndarray, n_classes: int) -> list[Pair]:
    if n_classes == 2:
        return [Pair(0, 1, np.arange(len(codes)), 2.0 * codes - 1.0)]
    members = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    ones = [np.ones(len(rows)) for rows in members]
    return [
        Pair(i, j, np.concatenate([members[i], members[j]]), np.concatenate([ones[i], -ones[j]]))
        for i, j in combinations(range(n_classes), 2)
    ]


def lay_out(
    pairs: list[Pair], fits: list[PairFit], codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The support rows class by class, their count in each class, and `dual_coef_`."""
    n_classes = pairs[-1].second + 1
    rows = np.concatenate([fit.support for fit in fits])
    is_support = np.zeros(len(codes), bool)
    is_support[rows] = True
    support = is_support.nonzero()[0]
    support = support[codes[support].argsort(kind="stable")]
    columns = np.empty(len(codes), np.intp)
    columns[support] = np.arange(len(support))
    own = codes[rows]
    both = np.array([pair.first + pair.second for pair in pairs])
    other = both.repeat([len(fit.support) for fit in fits]) - own
    dual_coef = np.zeros((n_classes - 1, len(support)))
    dual_coef[other - (other > own), columns[rows]] = np.concatenate([f.dual_coef for f in fits])
    return support, np.bincount(codes[support], minlength=n_classes).astype(np.int32), dual_coef


def earlier_fits(model: KernelModel, pairs: list[Pair], positions: np.ndarray) -> list[PairFit]:
    """A model's pairs as starting points. `positions` places its support among today's rows."""
    unproved = Certificate(inf, 0.0, 1.0, "stopped")
    fits = []
    for index, (i, j, _, _) in enumerate(pairs):
        first, second = model.spans[i], model.spans[j]
        rows = np.concatenate([positions[first], positions[second]])
        coef = np.concatenate([model.dual_coef[j - 1, first], model.dual_coef[i, second]])
        weights = None if model.coef is None else model.coef[index]
        is_kept = rows >= 0
        fits.append(
            PairFit(rows[is_kept], coef[is_kept], model.intercept[index], 0.0, unproved, 0, weights)
        )
    return fits
