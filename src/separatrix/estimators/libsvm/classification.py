"""C-SVC and ν-SVC, with Platt's sigmoids from LIBSVM's folds."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.certificate import Certificate
from separatrix.estimators.kernel.machines import KernelMachine, Machine
from separatrix.estimators.kernel.one_against_one import Solved, fit_pairs
from separatrix.estimators.kernel.pairs import Pair, Sample
from separatrix.estimators.libsvm import folds
from separatrix.estimators.libsvm.training import INNER_FOLDS, Fit, Trainer
from separatrix.kernel.dual import Solution
from separatrix.models.kernel import KernelModel
from separatrix.models.libsvm.kernel import LibsvmModel


class Classification(Trainer):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        settings, (labels, codes) = self.settings, folds.labels_in_order(self.targets)
        self.C, nu = (1.0, settings.nu) if settings.kind == "nu_svc" else (settings.C, None)
        weights = [settings.class_weights.get(label, 1.0) for label in labels.tolist()]
        self.weights = np.array(weights)[codes]
        work = codes.astype(np.int32), self.repeats, settings.cache_bytes, self.control, nu
        self.machine: Machine
        if settings.kernel.name == "linear":
            from separatrix.estimators.kernel.linear import LinearMachine  # slow to import

            self.machine = LinearMachine(self.X, *work)
        else:
            self.machine = KernelMachine(self.matrix(), *work)

    def deal(self, n_folds: int) -> list[np.ndarray]:
        if n_folds < len(self.targets):
            return folds.dealt_by_class(self.targets, n_folds, self.draws)
        return super().deal(n_folds)

    def train(self, rows: np.ndarray) -> LibsvmModel:
        labels, codes = folds.labels_in_order(self.targets[rows])
        if len(labels) > 1:
            sample = Sample(rows, codes, self.weights[rows], None, len(labels))
            (solved,) = fit_pairs(
                self.machine, self.settings.kernel, sample, [self.C], self.control
            )
        else:
            solved = self._without_pairs()
        self.listener(Fit(rows, solved, labels))
        if not self.settings.probability:
            return self.finished(labels, solved.model)
        sigmoids = self._sigmoids([rows[codes == code] for code in range(len(labels))])
        return self.finished(labels, replace(solved.model, calibration=sigmoids))

    def _without_pairs(self) -> Solved:
        none, no_rows = np.empty(0), np.empty(0, np.intp)
        arrays = no_rows, None, np.zeros(1, np.intp), np.empty((0, 0)), none
        proof = Certificate(0.0, 0.0, 0.0, "optimal")
        return Solved(KernelModel(self.settings.kernel, *arrays), proof, none, none, "")

    def _sigmoids(self, members: list[np.ndarray]) -> np.ndarray:
        """The slopes and offsets. Each pair deals its own folds, of its two classes' rows."""
        from separatrix.estimators.kernel.sigmoids import HeldOut, fit_sigmoids

        n_classes, starts = len(members), np.cumsum([0, *map(len, members)])
        scores, ones = np.empty((starts[-1], n_classes - 1)), np.ones(starts[-1])
        sigmoids = np.empty((2, n_classes * (n_classes - 1) // 2))
        for first in range(n_classes - 1):
            for second in range(first + 1, n_classes):
                own, other = np.split(
                    self._held_out_scores(members[first], members[second]), [len(members[first])]
                )
                scores[starts[first] : starts[first + 1], second - 1] = own
                scores[starts[second] : starts[second + 1], first] = other
        if n_classes == 2:  # whose score is for the second
            scores = -scores
        for first in range(n_classes - 1):
            fit_sigmoids(HeldOut(scores, ones, ones, starts), first, sigmoids)
        return sigmoids

    def _held_out_scores(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For the first class against the second, of its rows and then the other's."""
        rows, signs = np.append(first, second), np.repeat([1.0, -1.0], [len(first), len(second)])
        scores, pairs, held = np.empty(len(rows)), [], []
        for others, fold in folds.turns(folds.dealt(np.arange(len(rows)), INNER_FOLDS, self.draws)):
            if np.ptp(signs[others]):
                others = np.sort(others)
                pairs.append(Pair(0, 0, 1, rows[others], signs[others]))
                held.append(fold)
            else:
                scores[fold] = signs[others[0]]
        if pairs:
            paths = self.machine.fit_paths(pairs, self.weights, [self.C], self.control, None)
            for fold, (solution,) in zip(held, paths, strict=True):
                scores[fold] = self._scores(solution, rows[fold])
        return scores

    def _scores(self, solution: Solution, rows: np.ndarray) -> np.ndarray:
        counts = np.array([len(solution.support), 0])
        arrays = counts, solution.dual_coef[None], np.array(solution.intercepts)
        coef = None if solution.weights is None else solution.weights[None]
        model = KernelModel(self.settings.kernel, solution.support, None, *arrays, coef=coef)
        return self.machine.pair_scores([model], rows)[0][:, 0]
