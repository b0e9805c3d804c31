"""One against one: the pairs of classes, their two-class fits, and scikit-learn's layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import inf, isinf
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from separatrix.certificate import Certificate
from separatrix.certificate.kernel import EPS, KernelProblem
from separatrix.compute.threads import parallel_map, team_size
from separatrix.errors import NotSeparableError
from separatrix.estimators.svc_kernels import tiled_pair_scores
from separatrix.models.kernel import KernelModel
from separatrix.rows.kernel_matrix import KernelMatrix
from separatrix.solvers.control import Control
from separatrix.solvers.decomposition import solve_dual

Result = TypeVar("Result")

_WORTH_A_THREAD = 300  # rows in a pair; below it, threads only queue for the interpreter


class Pair(NamedTuple):
    """The rows of two classes. The positive one is the first, unless there are only these two."""

    first: int
    second: int
    rows: np.ndarray
    signs: np.ndarray

    def among(self, is_used: np.ndarray) -> "Pair":
        return self._replace(rows=self.rows[is_used], signs=self.signs[is_used])


class Costs(NamedTuple):
    """A row's cost is C times its weight. Every row of the training set has one."""

    C: float
    weights: np.ndarray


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


class Machine(Protocol):
    """Fits and scores two-class SVMs among the rows of one training set."""

    def fit(self, pair: Pair, costs: Costs, control: Control, start: PairFit | None) -> PairFit:
        """Raises `NotSeparableError`, with a weight for every row of the training set."""

    def scores(self, fit: PairFit, rows: np.ndarray) -> np.ndarray: ...

    def pair_scores(self, model: KernelModel, rows: np.ndarray) -> np.ndarray:
        """For a model whose support is rows of the training set."""


@dataclass
class KernelMachine:
    matrix: KernelMatrix
    cache_bytes: float  # for each fit that runs at the same time

    def fit(self, pair: Pair, costs: Costs, control: Control, start: PairFit | None) -> PairFit:
        weights, n_rows = costs.weights[pair.rows], len(costs.weights)
        if not (isinf(costs.C) or 1e-100 < costs.C * float(weights.max()) < 1e100):
            raise ValueError("C times the largest weight must lie between 1e-100 and 1e100.")
        problem = KernelProblem(self.matrix, pair.rows, pair.signs, costs.C * weights)
        guess = None if start is None else start.guess_for(pair.rows, n_rows)
        verdict = solve_dual(problem, control, self.cache_bytes, guess)
        certificate = verdict.certificate(control.tol, self.matrix.positive_semidefinite)
        if isinf(costs.C) and certificate.status == "stopped":
            self._refuse_if_hulls_meet(pair, verdict.coef, verdict.squared_norm, n_rows)
        support = verdict.coef.nonzero()[0]
        norm = max(verdict.squared_norm, 0.0) ** 0.5
        coef = verdict.coef[support]
        return PairFit(
            pair.rows[support], coef, verdict.intercept, norm, certificate, control.iterations
        )

    def scores(self, fit: PairFit, rows: np.ndarray) -> np.ndarray:
        return self.matrix.exact.product(rows, fit.support, fit.dual_coef[None])[0] + fit.intercept

    def pair_scores(self, model: KernelModel, rows: np.ndarray) -> np.ndarray:
        return tiled_pair_scores(model, self.matrix.exact, rows, model.support)

    def _refuse_if_hulls_meet(
        self, pair: Pair, coef: np.ndarray, squared_norm: float, n_rows: int
    ) -> None:
        """Scaled to sum to 1 in each class, the multipliers name a point of each convex hull."""
        extent = np.abs(coef) @ self.matrix.sizes[pair.rows]
        if not self.matrix.is_rbf and coef.any() and abs(squared_norm) <= 16 * EPS * extent**2:
            weights = np.zeros(n_rows)
            weights[pair.rows] = 2 * np.abs(coef) / np.abs(coef).sum()
            raise NotSeparableError(weights)


def make_pairs(codes: np.ndarray, n_classes: int) -> list[Pair]:
    if n_classes == 2:
        return [Pair(0, 1, np.arange(len(codes)), 2.0 * codes - 1.0)]
    members = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    ones = [np.ones(len(rows)) for rows in members]
    return [
        Pair(i, j, np.concatenate([members[i], members[j]]), np.concatenate([ones[i], -ones[j]]))
        for i, j in combinations(range(n_classes), 2)
    ]


def map_problems(solve: Callable[[int], Result], sizes: Sequence[int]) -> list[Result]:
    """`solve` of each index. A problem that dwarfs the rest gets all threads; others share them."""
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    share = sum(size * size for size in sizes) / team_size()
    alone = [i for i in order if sizes[i] ** 2 > share or sizes[i] < _WORTH_A_THREAD]
    shared = [i for i in order if sizes[i] ** 2 <= share and sizes[i] >= _WORTH_A_THREAD]
    results = {index: solve(index) for index in alone}
    results.update(zip(shared, parallel_map(solve, shared), strict=True))
    return [results[index] for index in range(len(sizes))]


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
