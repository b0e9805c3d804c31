"""The fits and held-out predictions behind `SVRCV`'s search."""

from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from separatrix.estimators.kernel import training
from separatrix.estimators.kernel.expansion import solving
from separatrix.estimators.kernel.expansion.base import SHARED_RULES
from separatrix.estimators.kernel.expansion.svr import SVR
from separatrix.estimators.kernel.inputs import TrainingSet
from separatrix.estimators.kernel.kernels import take_rows
from separatrix.estimators.kernel.scoring import tiled_pair_scores
from separatrix.estimators.model_selection.fold_scoring import Scorer
from separatrix.estimators.model_selection.folds import Fold
from separatrix.estimators.model_selection.kernel_search import PATHS_AT_ONCE, KernelSearch
from separatrix.estimators.model_selection.tuner import Trials
from separatrix.estimators.model_selection.tuning import Axis
from separatrix.estimators.model_selection.walk import FoldFit
from separatrix.kernel.dual import Solution, regression
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.plan import Plan

_NARROWEST_TUBE, _WIDEST_TUBE, _TUBES = 0.025, 0.4, 3  # the first two in units of the spread


class _Machine(NamedTuple):
    gamma: float
    matrix: KernelMatrix | None  # the linear kernel has none
    plan: Plan


class RegressionPaths(KernelSearch):
    def __init__(self, estimator: Any, data: TrainingSet, trials: Trials) -> None:
        super().__init__(estimator, data, trials)
        assert data.targets.values is not None
        self.values, weights = data.targets.values, data.targets.sample_weights
        self.scorer = Scorer(trials.scoring, data.targets, partial(take_rows, data.X))
        spread = _spread(self.values, weights)
        epsilons = _epsilon_axis(estimator.epsilons, spread)
        size = 2 * max(len(fold.train) for fold in trials.folds)
        repeats = len(trials.folds) * max(len(epsilons.values), PATHS_AT_ONCE)
        self.work = size, repeats, self.cache_bytes, self.control
        self.machine: _Machine | None = None  # the latest, which serves every epsilon
        if self.family is None and self.kernel.name != "linear":
            self._prepare(1.0, training.matrix_for(estimator, self.kernel, data.X))
        c_axis = self.c_axis(spread, self.machine and self.machine.matrix, range(-1, 3))
        self.axes = [c_axis, epsilons, *self.gamma_axes]

    def _prepare(self, gamma: float, matrix: KernelMatrix) -> None:
        self.machine = _Machine(gamma, matrix, solving.plan_for(matrix, *self.work))

    def path_at(self, epsilon: float, gamma: float = 1.0) -> "_Path":
        if self.kernel.name == "linear":
            plan = solving.linear_plan_for(self.data.X, self.values, epsilon, *self.work)
            self.machine = _Machine(gamma, None, plan)
        elif self.family is not None and (self.machine is None or self.machine.gamma != gamma):
            self.machine = None  # frees its memory first
            self._prepare(gamma, self.family.at(gamma))
        assert self.machine is not None
        return _Path(self, self.machine, self.scorer, epsilon)


class _Path(NamedTuple):
    """A `walk.Path`: one epsilon and one gamma."""

    search: RegressionPaths
    machine: _Machine
    scorer: Scorer
    epsilon: float

    def fits(self, Cs: list[float], index: int) -> Iterator[FoldFit]:
        fold, control = self.search.trials.folds[index], self.search.control
        if constant := solving.constant_fit(values := self.search.values[fold.train], self.epsilon):
            solutions = [constant] * len(Cs)
        else:
            dual = regression(fold.train, values, fold.targets.weights, self.epsilon)
            (solutions,) = self.machine.plan.solve([dual], Cs, control.sibling())
        for solution in solutions:
            is_stopped = solution.certificate.status == "stopped"
            if is_stopped and control.out_of_time():
                return
            yield FoldFit(self._predictions(solution, fold.test), is_stopped)

    def _predictions(self, solution: Solution, rows: np.ndarray) -> np.ndarray:
        X = self.search.data.X
        model = solving.as_model(solution, self.search.kernel, X).model
        if self.machine.matrix is None:
            return model.scores(X[rows], n_jobs=1)
        return tiled_pair_scores([model], self.machine.matrix, rows, model.support)[0][:, 0]

    def fitted(self, C: float, fold: Fold) -> SVR:
        shared = {name: getattr(self.search.estimator, name) for name in SHARED_RULES}
        if self.search.family is not None:
            shared["gamma"] = self.machine.gamma
        model = SVR(**shared, C=C, epsilon=self.epsilon)
        return self.search.fitted(model, fold, self.search.values)


def _spread(values: np.ndarray, weights: np.ndarray | None) -> float:
    """The mean distance from the median, which one wild target moves less than a variance."""
    median = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    return float(np.average(np.abs(values - median), weights=weights)) or 1.0


def _epsilon_axis(given: Any, spread: float) -> Axis:
    """It does not grow: a narrower tube gains next to nothing, and a wider one fits nothing."""
    count = _TUBES if isinstance(given, str) else given
    if isinstance(count, Integral):
        given = spread * np.geomspace(_NARROWEST_TUBE, _WIDEST_TUBE, int(count))
    return Axis("epsilon", [float(value) for value in given])
