"""Fitting and scoring two-class SVMs among the rows of one training set."""

from abc import ABC, abstractmethod
from math import inf

import numpy as np
import scipy.sparse as sp

from separatrix.certificate import Certificate
from separatrix.compute.lanes import padded
from separatrix.compute.memory import room_for
from separatrix.control import Control
from separatrix.estimators.kernel.nu_form import solve_in_nu_form
from separatrix.estimators.kernel.pairs import Pair
from separatrix.estimators.kernel.scoring import tiled_pair_scores
from separatrix.kernel.dual import Solution, classification
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.plan import METHODS, Plan
from separatrix.kernel.solver.workload import Workload
from separatrix.models.kernel import KernelModel

_FEW_RIVALS = 8
_CELLS_AT_ONCE, _FEWEST_ROWS = 1 << 22, 4


def workload_of(
    matrix: KernelMatrix, codes: np.ndarray, repeats: int, cache_bytes: float
) -> Workload:
    """Every pair of the classes in `codes` will be fitted about `repeats` times."""
    counts = sorted(np.bincount(codes).tolist())
    n_pairs, order = max(len(counts) * (len(counts) - 1) // 2, 1), codes.argsort(kind="stable")
    typical_rows = 2 * len(codes) / max(len(counts), 2)
    return Workload(matrix, order, n_pairs, typical_rows, sum(counts[-2:]), repeats, cache_bytes)


class Machine(ABC):
    plan: Plan
    n_rows: int
    sizes: np.ndarray  # of the rows in the kernel matrix; zeros for the linear kernel
    n_weights = 0  # that each pair has, for the linear kernel
    is_convex = True
    nu: float | None = None  # for ν-SVC, whose only C is 1

    def fit_paths(
        self,
        pairs: list[Pair],
        weights: np.ndarray,
        Cs: list[float],
        control: Control,
        starts: list[Solution] | None,
    ) -> list[list[Solution]]:
        """Each pair's fit at each C, until the time is up. Every training row has a weight."""
        rows = np.concatenate([pair.rows for pair in pairs])
        joined = classification(rows, np.concatenate([pair.signs for pair in pairs]), weights[rows])
        duals = joined.split([len(pair.rows) for pair in pairs])
        if self.nu is not None:
            return solve_in_nu_form(self.plan, self.sizes, duals, self.nu, control, starts)
        return self.plan.solve(duals, Cs, control, starts)

    def unfitted(self, objective: float) -> Certificate:
        """Of pairs that have only an intercept, with this objective as C-SVC counts it."""
        if self.nu is not None:  # a margin of no width costs nothing
            return Certificate(0.0, -inf, inf, "stopped")
        bound, gap = (0.0, 1.0) if self.is_convex else (-inf, inf)
        return Certificate(objective, bound, gap, "stopped")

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
    def __init__(
        self,
        matrix: KernelMatrix,
        codes: np.ndarray,
        repeats: int,
        cache_bytes: float,
        control: Control,
        nu: float | None = None,
    ) -> None:
        self.nu, self.sizes = nu, matrix.sizes
        self.matrix, self.n_rows, self.is_convex = matrix, len(codes), matrix.positive_semidefinite
        self.plan = Plan(workload_of(matrix, codes, repeats, cache_bytes), METHODS, control)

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
        return tiled_pair_scores(models, self.matrix, rows, models[0].support)
