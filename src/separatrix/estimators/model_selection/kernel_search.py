"""What the searches of `SVCCV` and `SVRCV` share: the kernel at each gamma, and their axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis

from separatrix.estimators.kernel import training
from separatrix.estimators.kernel.inputs import TrainingSet
from separatrix.estimators.kernel.kernels import take_rows
from separatrix.estimators.model_selection import tuning
from separatrix.estimators.model_selection.folds import Fold
from separatrix.estimators.model_selection.tuner import Trials
from separatrix.estimators.model_selection.tuning import Axis, Candidate
from separatrix.estimators.model_selection.walk import Path, Walk
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.matrix.family import KernelFamily
from separatrix.problems.kernels import PRODUCT, TERMS

STEP = 4.0
PATHS_AT_ONCE = 2  # so that an odd number of folds leaves no thread idle


class KernelSearch:
    """`family` is None for a kernel without gamma. `cache_bytes` is for each matrix in use."""

    axes: list[Axis]
    path_at: Callable[..., Path]  # for a value on each axis after C's

    def __init__(self, estimator: Any, data: TrainingSet, trials: Trials) -> None:
        self.estimator, self.data, self.trials = estimator, data, trials
        self.control, self.cache_bytes = trials.control, estimator.cache_size * 2.0**20
        self.family, self.gamma_axes = None, []
        unit: float | str = "scale"
        if training.uses_gamma(estimator) and TERMS[estimator.kernel] == PRODUCT:
            unit = 1 / _mean_square(data, about_mean=estimator.kernel == "rbf")
        self.kernel = training.kernel_of(estimator, unit, data.X, data.targets.sample_weights)
        if training.uses_gamma(estimator):
            self.family = KernelFamily(data.X, self.kernel, self.cache_bytes / 2, self.control)
            self.cache_bytes = (self.cache_bytes - self.family.n_bytes) / PATHS_AT_ONCE
            gamma = self.kernel.gamma
            automatic = partial(tuning.geometric_axis, "gamma", gamma, STEP, range(-2, 2))
            self.gamma_axes = [tuning.make_axis("gamma", estimator.gammas, automatic, gamma)]

    def c_axis(self, unit: float, matrix: KernelMatrix | None, powers: range) -> Axis:
        """C is in the `unit` of a score, and counts against the size of the kernel's values."""
        size = 1.0
        if matrix is not None:
            weights = self.data.targets.sample_weights
            size = float(np.average(matrix.sizes**2, weights=weights)) or 1.0
        elif self.family is None:
            size = _mean_square(self.data, about_mean=True)
        automatic = partial(tuning.geometric_axis, "C", unit / size, STEP, powers)
        return tuning.make_axis("C", self.estimator.Cs, automatic, unit)

    def evaluate(self, candidates: list[Candidate]) -> list[np.ndarray]:
        names = [axis.name for axis in self.axes]
        return Walk(self.trials, names, self.path_at, PATHS_AT_ONCE).evaluate(candidates)

    def fitted(self, model: Any, fold: Fold, y: np.ndarray) -> Any:
        """The plain estimator on a fold's training rows. `y` is of all the rows."""
        X, weights = self.data.X, fold.targets.sample_weights
        model.set_params(verbose=False, n_jobs=1)
        if model.kernel == "precomputed":  # keeps the columns that test rows come with
            return model.fit(X, y, np.bincount(fold.train, weights, len(X)))
        return model.fit(take_rows(X, fold.train), y[fold.train], weights)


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
