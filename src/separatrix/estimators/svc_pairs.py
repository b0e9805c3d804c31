"""One against one: the pairs of classes, their fits, and scikit-learn's layout of them."""

from itertools import combinations
from math import inf
from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.models.kernel import KernelModel
from separatrix.problems.kernels import Kernel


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


def models_of(
    kernel: Kernel, pairs: list[Pair], paths: list[list[PairFit]], codes: np.ndarray
) -> list[KernelModel]:
    """A model for each step of the pairs' paths, all on the union of their supports.

    That support is rows of the training set, class by class, with no copy of them.
    """
    n_classes, n_steps = pairs[-1].second + 1, len(paths[0])
    fits = [fit for path in paths for fit in path]
    rows, counts = np.concatenate([fit.support for fit in fits]), [len(f.support) for f in fits]
    is_support = np.zeros(len(codes), bool)
    is_support[rows] = True
    support = is_support.nonzero()[0]
    support = support[codes[support].argsort(kind="stable")]
    n_support = np.bincount(codes[support], minlength=n_classes).astype(np.int32)
    columns = np.empty(len(codes), np.intp)
    columns[support] = np.arange(len(support))
    own, steps = codes[rows], (np.arange(len(fits)) % n_steps).repeat(counts)
    both = np.array([pair.first + pair.second for pair in pairs])
    other = both.repeat(n_steps).repeat(counts) - own
    dual_coefs = np.zeros((n_steps, n_classes - 1, len(support)))
    places = steps, other - (other > own), columns[rows]
    dual_coefs[places] = np.concatenate([fit.dual_coef for fit in fits])
    models = []
    for step, dual_coef in enumerate(dual_coefs):
        intercept = np.array([path[step].intercept for path in paths])
        coef = None if fits[0].weights is None else np.array([path[step].weights for path in paths])
        models.append(
            KernelModel(kernel, support, None, n_support, dual_coef, intercept, coef=coef)
        )
    return models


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
