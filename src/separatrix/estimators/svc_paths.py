"""The fits and held-out scores behind `SVCCV`'s search."""

from dataclasses import replace
from functools import partial
from itertools import groupby, product
from time import perf_counter
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis

from separatrix.compute.threads import parallel_map
from separatrix.estimators import svc_training as training
from separatrix.estimators import tuning
from separatrix.estimators.fold_scoring import Scorer
from separatrix.estimators.folds import Fold
from separatrix.estimators.reporting import control_for
from separatrix.estimators.svc import SVC
from separatrix.estimators.svc_inputs import TrainingSet
from separatrix.estimators.svc_kernels import take_rows
from separatrix.estimators.svc_machines import KernelMachine, Machine
from separatrix.estimators.svc_pairs import make_pairs, models_of
from separatrix.estimators.tuning import Axis, Candidate
from separatrix.rows.kernel_shared import KernelFamily

_STEP = 4.0
_GAMMAS_AT_ONCE = 2  # so that an odd number of folds leaves no thread idle


class Paths:
    """The fits of one search. A path is one fold and gamma, with C ascending."""

    def __init__(self, estimator: Any, data: TrainingSet, folds: list[Fold]) -> None:
        self.estimator, self.data, self.folds = estimator, data, folds
        self.control = replace(control_for(estimator, training.DEFAULT_TOL), listener=None)
        self.scorer = Scorer(estimator.scoring, data.targets, partial(take_rows, data.X))
        self.stopped: list[float] = []
        self.family = None
        if training.uses_gamma(estimator):
            gamma = 1 / _mean_square(data, about_mean=estimator.kernel == "rbf")
            self.kernel = training.kernel_of(estimator, gamma, data.X, None)
            self.family = KernelFamily(data.X, self.kernel, estimator.cache_size * 2.0**19)
            automatic = partial(tuning.geometric_axis, "gamma", gamma, _STEP, range(-2, 2))
            self.axes = [
                self._c_axis(1.0),
                tuning.make_axis("gamma", estimator.gammas, automatic, gamma),
            ]
        else:
            self.kernel = training.kernel_of(estimator, 1.0, data.X, None)
            self.machine = training.machine_for(estimator, self.kernel, data, len(folds))
            if isinstance(self.machine, KernelMachine):
                weights = data.targets.sample_weights
                size = float(np.average(self.machine.matrix.sizes**2, weights=weights)) or 1.0
            else:
                size = _mean_square(data, about_mean=True)
            self.axes = [self._c_axis(1 / size)]

    def _c_axis(self, centre: float) -> Axis:
        """C counts against the size of the kernel's values."""
        automatic = partial(tuning.geometric_axis, "C", centre, _STEP, range(-1, 4))
        return tuning.make_axis("C", self.estimator.Cs, automatic)

    def evaluate(self, candidates: list[Candidate]) -> list[np.ndarray]:
        ordered = sorted(candidates, key=lambda candidate: candidate[::-1])
        paths = [list(group) for _, group in groupby(ordered, lambda candidate: candidate[1:])]
        scores: dict[Candidate, np.ndarray] = {}
        for first in range(0, len(paths), _GAMMAS_AT_ONCE):
            scores |= self._evaluate_paths(paths[first : first + _GAMMAS_AT_ONCE])
        return [scores[candidate] for candidate in candidates]

    def _evaluate_paths(self, paths: list[list[Candidate]]) -> dict[Candidate, np.ndarray]:
        machines = [self._machine_for(path) for path in paths]
        walks = list(product(range(len(paths)), self.folds))
        results = parallel_map(lambda w: self._walk(machines[w[0]], paths[w[0]], w[1]), walks)
        scores: dict[Candidate, np.ndarray] = {}
        for index, path in enumerate(paths):
            by_fold = results[index * len(self.folds) :][: len(self.folds)]
            scores.update(zip(path, np.transpose(by_fold), strict=True))
        for candidate, row in scores.items() if self.estimator.verbose else ():
            print(f"{self._params(candidate)}  score {row.mean():.6g}", flush=True)
        return scores

    def _machine_for(self, path: list[Candidate]) -> Machine:
        if self.family is None:
            return self.machine
        repeats = _GAMMAS_AT_ONCE * len(self.folds)
        cache_bytes = (self.estimator.cache_size * 2.0**20 - self.family.n_bytes) / _GAMMAS_AT_ONCE
        return KernelMachine(
            self.family.at(path[0][1]), self.data.targets.codes, repeats, cache_bytes
        )

    def _walk(self, machine: Machine, path: list[Candidate], fold: Fold) -> list[float]:
        n_rows = len(self.data.targets.codes)
        codes, weights = np.zeros(n_rows, np.int32), np.zeros(n_rows)
        codes[fold.train] = fold.targets.codes
        np.add.at(weights, fold.train, fold.targets.weights)  # a bootstrap repeats rows
        rows = weights.nonzero()[0]
        pairs = [p._replace(rows=rows[p.rows]) for p in make_pairs(codes[rows], len(fold.present))]
        control, Cs = replace(self.control, started=perf_counter()), [each[0] for each in path]
        by_pair = machine.fit_paths(pairs, weights, Cs, control)
        models, results = models_of(self.kernel, pairs, by_pair, codes), []
        for step, pair_scores in enumerate(machine.pair_scores(models, fold.test)):
            candidate, scores = path[step], models[0].class_scores(pair_scores)
            if any(fits[step].certificate.status == "stopped" for fits in by_pair):
                self.stopped.append(candidate[0])
            results.append(self.scorer(fold, scores, partial(self._fitted, candidate, fold)))
        return results

    def _params(self, candidate: Candidate) -> dict[str, float]:
        return {axis.name: value for axis, value in zip(self.axes, candidate, strict=True)}

    def _fitted(self, candidate: Candidate, fold: Fold) -> SVC:
        """For a scorer that wants more than the held-out scores."""
        shared = {name: getattr(self.estimator, name) for name in training.KERNEL_RULES}
        shared |= {"verbose": False, "n_jobs": 1, "decision_function_shape": "ovr"}
        X, targets = self.data.X, self.data.targets
        data: tuple[Any, ...]
        if self.estimator.kernel == "precomputed":  # keeps the columns that test rows come with
            weights = np.bincount(fold.train, fold.targets.sample_weights, len(X))
            data = X, targets.classes[targets.codes], weights
        else:
            labels = fold.targets.classes[fold.targets.codes]
            data = take_rows(X, fold.train), labels, fold.targets.sample_weights
        return SVC(**shared).set_params(**self._params(candidate)).fit(*data)


def _mean_square(data: TrainingSet, about_mean: bool) -> float:
    """The rows' mean squared distance from their mean, or from the origin."""
    X, weights = data.X, data.targets.sample_weights
    if sp.issparse(X):
        means, variances = mean_variance_axis(X.astype(np.float64, copy=False), 0, weights)
    else:
        means = np.average(X.astype(np.float64, copy=False), 0, weights)
        variances = np.average(np.square(X - means), 0, weights)
    total = float(variances.sum() + (0 if about_mean else means @ means))
    return total if total > 1e-24 * (means @ means) else 1.0
