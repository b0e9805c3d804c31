"""Fitting and scoring two-class SVMs among the rows of one training set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import isinf
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from separatrix.certificate.kernel import KernelProblem, Verdict
from separatrix.certificate.kernel_bounds import EPS
from separatrix.compute.registers import padded
from separatrix.compute.scratch import room_for
from separatrix.compute.threads import parallel_map, team_size
from separatrix.errors import NotSeparableError
from separatrix.estimators.svc_pairs import Pair, PairFit
from separatrix.estimators.svc_scoring import tiled_pair_scores
from separatrix.models.kernel import KernelModel
from separatrix.rows.kernel_matrix import KernelMatrix
from separatrix.solvers.control import Control
from separatrix.solvers.decomposition import solve_dual
from separatrix.solvers.kernel_aims import SOLVED_EXACTLY
from separatrix.solvers.small_duals import MOST_ROWS, MOST_ROWS_IF_REPEATED, SmallDuals

Result = TypeVar("Result")

_WORTH_A_THREAD = 300  # rows in a pair; below it, threads only queue for the interpreter
_MOST_STORED_ROWS, _MOST_ROWS_OF_A_TILE = 8000, 2500
_FEWEST_IN_A_TILE = 3  # pairs
_FEW_RIVALS = 8
_CELLS_AT_ONCE, _FEWEST_ROWS = 1 << 22, 4
_STEERING_COST = 8e6  # of one fit from Python, in the units of `Tiles.cost`


class Costs(NamedTuple):
    """A row's cost is C times its weight. Every row of the training set has one."""

    C: float
    weights: np.ndarray


class Machine(ABC):
    n_rows: int
    n_weights = 0  # that each pair has, for the linear kernel
    is_convex = True

    def fit_paths(
        self,
        pairs: list[Pair],
        weights: np.ndarray,
        Cs: list[float],
        control: Control,
        starts: list[PairFit] | None = None,
    ) -> list[list[PairFit]]:
        """Each pair's fit at each C, started from the one before, until the time is up."""
        paths: list[list[PairFit]] = [[] for _ in pairs]
        if starts is None and control.max_iter > 0:
            paths = self.quick_paths(pairs, weights, Cs, control) or paths
        unfinished = [index for index, path in enumerate(paths) if len(path) < len(Cs)]

        def finish(position: int) -> None:
            index = unfinished[position]
            path = paths[index]
            for C in Cs[len(path) :]:
                if control.out_of_time():
                    return
                start = path[-1] if path else None if starts is None else starts[index]
                path.append(self.fit(pairs[index], Costs(C, weights), control.sibling(), start))

        map_problems(finish, [len(pairs[index].rows) for index in unfinished])
        return paths

    @abstractmethod
    def quick_paths(
        self, pairs: list[Pair], weights: np.ndarray, Cs: list[float], control: Control
    ) -> list[list[PairFit]] | None:
        """The beginnings of the paths, as far as small problems can be solved in bulk."""

    @abstractmethod
    def fit(self, pair: Pair, costs: Costs, control: Control, start: PairFit | None) -> PairFit:
        """Raises `NotSeparableError`, with a weight for every row of the training set."""

    @abstractmethod
    def pair_scores(self, models: list[KernelModel], rows: np.ndarray) -> list[np.ndarray]:
        """For models with one support, which is rows of the training set."""

    @abstractmethod
    def _scores_of_pairs_with(
        self, label: int, models: list[KernelModel], rows: np.ndarray
    ) -> list[np.ndarray]:
        """Those of `pair_scores` that this class takes part in, without the cost of the others."""

    def own_scores(
        self, models: list[KernelModel], rows: np.ndarray, codes: np.ndarray, control: Control
    ) -> np.ndarray | None:
        """By model and row, the scores of its own class's pairs. None if the time runs out."""
        if control.out_of_time():
            return None
        n_rivals = len(models[0].dual_coef)
        if n_rivals <= _FEW_RIVALS:
            own = models[0].contests[0][codes]
            return np.array([np.take_along_axis(s, own, 1) for s in self.pair_scores(models, rows)])
        scores = np.empty((len(models), len(rows), n_rivals))
        step = 1 + _CELLS_AT_ONCE // (1 + len(models[0].support))
        for label in np.unique(codes).tolist():
            members = np.flatnonzero(codes == label)
            for some in np.split(members, range(step, len(members), step)):
                if control.out_of_time():
                    return None
                scores[:, some] = self._scores_of_pairs_with(label, models, rows[some])
        return scores

    def class_scores(
        self, models: list[KernelModel], rows: np.ndarray, control: Control
    ) -> list[np.ndarray] | None:
        """Each model's, in blocks that bound the memory. None if the time runs out."""
        blocks: list[list[np.ndarray]] = []
        cells = len(models[0].n_support) ** 2
        at_once = len(models) if _FEWEST_ROWS * cells * len(models) <= _CELLS_AT_ONCE else 1
        step = max(_FEWEST_ROWS, _CELLS_AT_ONCE // (cells * at_once))
        for first in range(0, len(rows), step):
            blocks.append([])
            for some in [models] if at_once > 1 else [[model] for model in models]:
                if control.out_of_time():
                    return None
                scores = self.pair_scores(some, rows[first : first + step])
                blocks[-1] += map(KernelModel.class_scores, some, scores)
        return list(map(np.concatenate, zip(*blocks, strict=True)))


class KernelMachine(Machine):
    """Every pair of the classes in `codes` will be fitted about `repeats` times."""

    def __init__(
        self, matrix: KernelMatrix, codes: np.ndarray, repeats: int, cache_bytes: float
    ) -> None:
        self.matrix, self.small, self.codes = matrix, None, codes
        self.n_rows, self.is_convex = len(codes), matrix.positive_semidefinite
        self.most_small_rows = MOST_ROWS if repeats == 1 else MOST_ROWS_IF_REPEATED
        counts, cells = np.bincount(codes), len(codes) ** 2
        n_pairs = max(len(counts) * (len(counts) - 1) // 2, 1)
        most_rows = min(self.most_small_rows, sum(sorted(counts.tolist())[-2:]))
        fits_in = len(codes) <= _MOST_STORED_ROWS and 8 * cells + 16 * most_rows**2 <= cache_bytes
        if fits_in and 2 * len(codes) / len(counts) <= self.most_small_rows:
            # A lone problem does better in float32, unless it is tiny.
            is_tiny = cells * matrix.exact.cost < _STEERING_COST or len(codes) <= SOLVED_EXACTLY
            if is_tiny or n_pairs * repeats > 1:
                cache_bytes -= 8 * cells
                self.small = SmallDuals(
                    matrix, codes.argsort(kind="stable"), most_rows, cache_bytes
                )
        # A pair of many classes is too small a part of a stored row to read it through.
        is_reused = self.small is None and repeats > 1 and len(counts) <= 4
        if is_reused and len(codes) <= _MOST_STORED_ROWS and 4 * cells <= cache_bytes:
            matrix.tabulate()
            cache_bytes -= 4 * cells
        elif self.small is None and _is_cheaper_once(matrix) and 8 * cells <= cache_bytes:
            matrix.tabulate_exactly()
            cache_bytes -= 8 * cells
        self.tile_bytes = cache_bytes / (2 * repeats) if len(counts) > 2 else 0.0
        self.cache_bytes = cache_bytes / min(n_pairs * repeats, team_size())

    def quick_paths(
        self, pairs: list[Pair], weights: np.ndarray, Cs: list[float], control: Control
    ) -> list[list[PairFit]] | None:
        small = [i for i, pair in enumerate(pairs) if len(pair.rows) <= self.most_small_rows]
        if not small or not 1e-90 < Cs[-1] * float(weights.max()) < 1e90:
            return None
        rows, signs = [pairs[i].rows for i in small], [pairs[i].signs for i in small]
        if (
            duals := self.small
        ) is None:  # the whole matrix is too large, but their part may not be
            used = np.flatnonzero(np.bincount(np.concatenate(rows)))
            if (
                len(used) > _MOST_ROWS_OF_A_TILE
                or 8 * len(used) ** 2 > self.tile_bytes
                or len(small) < _FEWEST_IN_A_TILE
            ):
                return None
            order = used[self.codes[used].argsort(kind="stable")]
            duals = SmallDuals(self.matrix, order, max(map(len, rows)), self.tile_bytes)
            ranks = np.empty(self.n_rows, np.intp)  # it numbers the rows that it holds from 0
            ranks[used] = np.arange(len(used))
            rows, weights = [ranks[each] for each in rows], weights[used]
        verdicts = duals.solve(rows, signs, weights, np.array(Cs), control)
        paths: list[list[PairFit]] = [[] for _ in pairs]
        for index, path in zip(small, verdicts, strict=True):
            paths[index] = [self._as_fit(pairs[index], each, control.tol, 1) for each in path]
            for verdict in path if control.listener else ():
                control.sibling().record(verdict.objective, verdict.dual)
        return paths

    def fit(self, pair: Pair, costs: Costs, control: Control, start: PairFit | None) -> PairFit:
        weights, n_rows = costs.weights[pair.rows], len(costs.weights)
        if not (isinf(costs.C) or 1e-100 < costs.C * float(weights.max()) < 1e100):
            raise ValueError("C times the largest weight must lie between 1e-100 and 1e100.")
        problem = KernelProblem(self.matrix, pair.rows, pair.signs, costs.C * weights)
        guess = None if start is None else start.guess_for(pair.rows, n_rows)
        verdict = solve_dual(problem, control, self.cache_bytes, guess)
        fit = self._as_fit(pair, verdict, control.tol, control.iterations)
        if isinf(costs.C) and fit.certificate.status == "stopped":
            self._refuse_if_hulls_meet(pair, verdict.coef, verdict.squared_norm, n_rows)
        return fit

    def _as_fit(self, pair: Pair, verdict: Verdict, tol: float, iterations: int) -> PairFit:
        certificate = verdict.certificate(tol, self.matrix.positive_semidefinite)
        support, norm = verdict.coef.nonzero()[0], max(verdict.squared_norm, 0.0) ** 0.5
        coef = verdict.coef[support]
        return PairFit(pair.rows[support], coef, verdict.intercept, norm, certificate, iterations)

    def _scores_of_pairs_with(
        self, label: int, models: list[KernelModel], rows: np.ndarray
    ) -> list[np.ndarray]:
        support, spans, pairs = models[0].support, models[0].spans, models[0].contests[0][label]
        own, length = spans[label], padded(len(support))
        values = room_for(len(rows) * length, self.matrix.exact.dtype)
        self.matrix.exact.write(support, rows, values, np.arange(len(rows)) * length)
        values = values.reshape(len(rows), length)[:, : len(support)]
        others = np.hstack([values[:, : own.start], values[:, own.stop :]])
        ends = np.append(0, np.delete(models[0].n_support, label).cumsum())
        results = []
        for model in models:
            earlier, later = model.dual_coef[label - 1], model.dual_coef[label % len(pairs)]
            against = np.concatenate([earlier[: own.start], later[own.stop :]])
            by_rival = sp.csc_array(
                (against, np.arange(len(against)), ends), (len(against), len(pairs))
            )
            from_own = values[:, own] @ model.dual_coef[:, own].T
            results.append(from_own + others @ by_rival + model.intercept[pairs])
        return results

    def pair_scores(self, models: list[KernelModel], rows: np.ndarray) -> list[np.ndarray]:
        return tiled_pair_scores(models, self.matrix.exact, rows, models[0].support)

    def _refuse_if_hulls_meet(
        self, pair: Pair, coef: np.ndarray, squared_norm: float, n_rows: int
    ) -> None:
        """Scaled to sum to 1 in each class, the multipliers name a point of each convex hull."""
        extent = np.abs(coef) @ self.matrix.sizes[pair.rows]
        if not self.matrix.is_rbf and coef.any() and abs(squared_norm) <= 16 * EPS * extent**2:
            weights = np.zeros(n_rows)
            weights[pair.rows] = 2 * np.abs(coef) / np.abs(coef).sum()
            raise NotSeparableError(weights)


def _is_cheaper_once(matrix: KernelMatrix) -> bool:
    """On few, wide rows a fit needs most values twice: in float32, and again for its proof."""
    n_rows, cost = len(matrix.sizes), matrix.exact.cost
    return matrix.has_formula and n_rows <= min(_MOST_STORED_ROWS / 2, 1.5 * cost)


def map_problems(solve: Callable[[int], Result], sizes: Sequence[int]) -> list[Result]:
    """`solve` of each index. A problem that dwarfs the rest gets all threads; others share them."""
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    share = sum(size * size for size in sizes) / team_size()
    alone = [i for i in order if sizes[i] ** 2 > share or sizes[i] < _WORTH_A_THREAD]
    shared = [i for i in order if sizes[i] ** 2 <= share and sizes[i] >= _WORTH_A_THREAD]
    results = {index: solve(index) for index in alone}
    results.update(zip(shared, parallel_map(solve, shared), strict=True))
    return [results[index] for index in range(len(sizes))]
