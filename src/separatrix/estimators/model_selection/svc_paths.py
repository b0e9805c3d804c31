"""The fits and held-out scores behind `SVCCV`'s search."""

from dataclasses import replace
from functools import partial
from itertools import groupby, product
from math import nan
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis

from separatrix.compute.threads import parallel_map
from separatrix.estimators.kernel import training
from separatrix.estimators.kernel.calibration import calibrations
from separatrix.estimators.kernel.inputs import TrainingSet
from separatrix.estimators.kernel.kernels import take_rows
from separatrix.estimators.kernel.machines import KernelMachine, Machine
from separatrix.estimators.kernel.one_against_one import fit_pairs
from separatrix.estimators.kernel.pairs import Sample
from separatrix.estimators.kernel.svc import SVC
from separatrix.estimators.model_selection import tuning
from separatrix.estimators.model_selection.fold_scoring import Scorer
from separatrix.estimators.model_selection.folds import Fold
from separatrix.estimators.model_selection.tuner import Trials
from separatrix.estimators.model_selection.tuning import Axis, Candidate
from separatrix.kernel.matrix.family import KernelFamily
from separatrix.models.scores import probabilities

_STEP = 4.0
_GAMMAS_AT_ONCE = 2  # so that an odd number of folds leaves no thread idle


class Paths:
    """The fits of one search. A path is one fold and gamma, with C ascending."""

    def __init__(self, estimator: Any, data: TrainingSet, trials: Trials, seed: int) -> None:
        self.estimator, self.data, self.folds = estimator, data, trials.folds
        self.control, self.stopped, self.seed = trials.control, trials.stopped, seed
        each = training.CALIBRATED_FITS if training.is_calibrated(estimator) else 1
        self.repeats = max(each * len(self.folds), 1)  # of each pair's fit, on one machine
        self.scorer = Scorer(trials.scoring, data.targets, partial(take_rows, data.X))
        self.family = None
        if training.uses_gamma(estimator):
            gamma = 1 / _mean_square(data, about_mean=estimator.kernel == "rbf")
            self.kernel = training.kernel_of(estimator, gamma, data.X, None)
            self.family = KernelFamily(
                data.X, self.kernel, estimator.cache_size * 2.0**19, self.control
            )
            automatic = partial(tuning.geometric_axis, "gamma", gamma, _STEP, range(-2, 2))
            self.axes = [
                self._c_axis(1.0),
                tuning.make_axis("gamma", estimator.gammas, automatic, gamma),
            ]
        else:
            self.kernel = training.kernel_of(estimator, 1.0, data.X, None)
            self.machine = training.machine_for(
                estimator, self.kernel, data, self.repeats, self.control
            )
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
        scores = dict.fromkeys(candidates, np.full(len(self.folds), nan))
        for first in range(0, len(paths), _GAMMAS_AT_ONCE):
            if self.control.out_of_time():
                break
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
        repeats = _GAMMAS_AT_ONCE * self.repeats
        cache_bytes = (self.estimator.cache_size * 2.0**20 - self.family.n_bytes) / _GAMMAS_AT_ONCE
        return KernelMachine(
            self.family.at(path[0][1]), self.data.targets.codes, repeats, cache_bytes, self.control
        )

    def _walk(self, machine: Machine, path: list[Candidate], fold: Fold) -> list[float]:
        """NaN if the time runs out."""
        Cs, control, unscored = (
            [each[0] for each in path],
            self.control.sibling(),
            [nan] * len(path),
        )
        if control.out_of_time():
            return unscored
        own = fold.targets
        sample = Sample(fold.train, own.codes, own.weights, own.sample_weights, len(own.classes))
        solved = fit_pairs(machine, self.kernel, sample, Cs, control)
        models, to_probabilities = [each.model for each in solved], None
        if training.is_calibrated(self.estimator):
            if not (found := calibrations(machine, sample, Cs, models, self.seed, control)):
                return unscored
            models = [replace(m, calibration=each) for m, each in zip(models, found, strict=True)]
            to_probabilities = probabilities
        if (by_model := machine.class_scores(models, fold.test, control)) is None:
            return unscored
        results = []
        for candidate, each, scores in zip(path, solved, by_model, strict=True):
            if each.certificate.status == "stopped":
                self.stopped.append(candidate[0])
            fitted = partial(self._fitted, candidate, fold)
            results.append(self.scorer(fold, scores, fitted, to_probabilities))
        return results

    def _params(self, candidate: Candidate) -> dict[str, float]:
        return {axis.name: value for axis, value in zip(self.axes, candidate, strict=True)}

    def _fitted(self, candidate: Candidate, fold: Fold) -> SVC:
        """For a scorer that wants more than the held-out scores."""
        shared = {name: getattr(self.estimator, name) for name in training.KERNEL_RULES}
        shared |= {"verbose": False, "n_jobs": 1, "decision_function_shape": "ovr"}
        shared["random_state"] = self.seed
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
