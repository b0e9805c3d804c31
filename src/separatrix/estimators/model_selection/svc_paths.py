"""The fits and held-out scores behind `SVCCV`'s search."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from separatrix.estimators.kernel import training
from separatrix.estimators.kernel.calibration import calibrations
from separatrix.estimators.kernel.inputs import TrainingSet
from separatrix.estimators.kernel.kernels import take_rows
from separatrix.estimators.kernel.machines import KernelMachine, Machine
from separatrix.estimators.kernel.one_against_one import fit_pairs
from separatrix.estimators.kernel.pairs import Sample
from separatrix.estimators.kernel.svc import SVC
from separatrix.estimators.model_selection.fold_scoring import Scorer
from separatrix.estimators.model_selection.folds import Fold
from separatrix.estimators.model_selection.kernel_search import PATHS_AT_ONCE, KernelSearch
from separatrix.estimators.model_selection.tuner import Trials
from separatrix.estimators.model_selection.walk import FoldFit
from separatrix.models.scores import probabilities


class Paths(KernelSearch):
    def __init__(self, estimator: Any, data: TrainingSet, trials: Trials, seed: int) -> None:
        super().__init__(estimator, data, trials)
        self.seed, matrix = seed, None
        each = training.CALIBRATED_FITS if training.is_calibrated(estimator) else 1
        self.repeats = max(each * len(trials.folds), 1)  # of each pair's fit, on one machine
        self.scorer = Scorer(trials.scoring, data.targets, partial(take_rows, data.X))
        if self.family is None:
            self.machine = training.machine_for(
                estimator, self.kernel, data, self.repeats, self.control
            )
            matrix = self.machine.matrix if isinstance(self.machine, KernelMachine) else None
        self.axes = [self.c_axis(1.0, matrix, range(-1, 4)), *self.gamma_axes]

    def path_at(self, gamma: float = 1.0) -> "_Path":
        if self.family is None:
            return _Path(self, self.machine, self.scorer, {})
        work = self.data.targets.codes, PATHS_AT_ONCE * self.repeats, self.cache_bytes
        machine = KernelMachine(self.family.at(gamma), *work, self.control)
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
        estimator, targets = self.search.estimator, self.search.data.targets
        shared = {name: getattr(estimator, name) for name in training.KERNEL_RULES}
        shared |= {"decision_function_shape": "ovr", "random_state": self.search.seed}
        model = SVC(**shared, C=C).set_params(**self.params)
        return self.search.fitted(model, fold, targets.classes[targets.codes])
