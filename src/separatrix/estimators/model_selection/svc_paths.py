"""The fits and held-out scores behind `SVCCV`'s search."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis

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
from separatrix.estimators.model_selection.walk import FoldFit, Walk
from separatrix.kernel.matrix.family import KernelFamily
from separatrix.models.scores import probabilities
from separatrix.problems.kernels import PRODUCT, TERMS

_STEP = 4.0
_GAMMAS_AT_ONCE = 2  # so that an odd number of folds leaves no thread idle


class Paths:
    """What all the fits of one search share."""

    def __init__(self, estimator: Any, data: TrainingSet, trials: Trials, seed: int) -> None:
        self.estimator, self.data, self.trials = estimator, data, trials
        self.control, self.seed = trials.control, seed
        each = training.CALIBRATED_FITS if training.is_calibrated(estimator) else 1
        self.repeats = max(each * len(trials.folds), 1)  # of each pair's fit, on one machine
        self.scorer = Scorer(trials.scoring, data.targets, partial(take_rows, data.X))
        self.family = None
        if training.uses_gamma(estimator):
            unit: float | str = "scale"
            if TERMS[estimator.kernel] == PRODUCT:
                unit = 1 / _mean_square(data, about_mean=estimator.kernel == "rbf")
            self.kernel = training.kernel_of(estimator, unit, data.X, data.targets.sample_weights)
            gamma = self.kernel.gamma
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
        names = [axis.name for axis in self.axes]
        return Walk(self.trials, names, self._path_at, _GAMMAS_AT_ONCE).evaluate(candidates)

    def _path_at(self, gamma: float = 1.0) -> "_Path":
        if self.family is None:
            return _Path(self, self.machine, self.scorer, {})
        repeats = _GAMMAS_AT_ONCE * self.repeats
        cache_bytes = (self.estimator.cache_size * 2.0**20 - self.family.n_bytes) / _GAMMAS_AT_ONCE
        machine = KernelMachine(
            self.family.at(gamma), self.data.targets.codes, repeats, cache_bytes, self.control
        )
        return _Path(self, machine, self.scorer, {"gamma": gamma})


class _Path(NamedTuple):
    """A `walk.Path`: one gamma."""

    search: Paths
    machine: Machine
    scorer: Scorer
    params: dict[str, float]

    def fits(self, Cs: list[float], index: int) -> Iterator[FoldFit]:
        search, machine = self.search, self.machine
        fold, control = search.trials.folds[index], search.control.sibling()
        own = fold.targets
        sample = Sample(fold.train, own.codes, own.weights, own.sample_weights, len(own.classes))
        solved = fit_pairs(machine, search.kernel, sample, Cs, control)
        models, to_probabilities = [each.model for each in solved], None
        if training.is_calibrated(search.estimator):
            if not (found := calibrations(machine, sample, Cs, models, search.seed, control)):
                return
            models = [replace(m, calibration=each) for m, each in zip(models, found, strict=True)]
            to_probabilities = probabilities
        if (by_model := machine.class_scores(models, fold.test, control)) is None:
            return
        for each, scores in zip(solved, by_model, strict=True):
            yield FoldFit(scores, each.certificate.status == "stopped", to_probabilities)

    def fitted(self, C: float, fold: Fold) -> SVC:
        estimator, X, targets = self.search.estimator, self.search.data.X, self.search.data.targets
        shared = {name: getattr(estimator, name) for name in training.KERNEL_RULES}
        shared |= {"verbose": False, "n_jobs": 1, "decision_function_shape": "ovr"}
        shared["random_state"] = self.search.seed
        data: tuple[Any, ...]
        if estimator.kernel == "precomputed":  # keeps the columns that test rows come with
            weights = np.bincount(fold.train, fold.targets.sample_weights, len(X))
            data = X, targets.classes[targets.codes], weights
        else:
            labels = fold.targets.classes[fold.targets.codes]
            data = take_rows(X, fold.train), labels, fold.targets.sample_weights
        return SVC(**shared).set_params(C=C, **self.params).fit(*data)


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
