"""The kernel SVM with C and gamma chosen by cross-validation."""

from dataclasses import replace
from functools import partial
from itertools import groupby, product
from time import perf_counter
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis

from separatrix.certificate import Certificate
from separatrix.compute.threads import parallel_map, team
from separatrix.estimators import svc_training as training
from separatrix.estimators import tuning
from separatrix.estimators.parameters import check_parameters
from separatrix.estimators.reporting import control_for, warn_if_stopped
from separatrix.estimators.svc import SVC
from separatrix.estimators.svc_base import KernelClassifier
from separatrix.estimators.svc_kernels import take_rows
from separatrix.estimators.svc_machines import KernelMachine, Machine
from separatrix.estimators.svc_pairs import make_pairs
from separatrix.estimators.svc_training import TrainingSet
from separatrix.estimators.tuning import Axis, Candidate, Fold
from separatrix.rows.kernel_shared import KernelFamily

_RULES = training.KERNEL_RULES | tuning.TUNING_RULES | {"Cs": tuning.GRID, "gammas": tuning.GRID}
_STEP = 4.0
_GAMMAS_AT_ONCE = 2  # so that an odd number of folds leaves no thread idle


class SVCCV(KernelClassifier):
    """`SVC` with C and gamma chosen by cross-validation, then fitted on all rows and certified.

    Each fold walks up the values of C from the last solution. On wide rows, the products of all
    pairs of rows are computed once for every gamma and fold, if `cache_size` has room.

    Parameters
    ----------
    Cs, gammas : "auto", int or list of float, default="auto"
        "auto" starts from the data, in steps of 4, and grows while the best value lies on an edge.
        A list is a fixed grid. So is an integer: that many values from 1e-4 to 1e4, times
        1 / (the total variance of the columns) for gamma.
    cv : int, splitter or iterable of splits, default=None
        An integer, or None for 5, means stratified folds, which keep `groups` together if `fit`
        is given them. A class may have fewer rows than there are folds.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None is accuracy.
    probability : bool, default=False
        Calibrate the final model. Folds are calibrated only for a scorer of probabilities.
    max_iter, max_time
        The limits of the final fit, and of each fold's walk along C.
    kernel, degree, coef0, tol, cache_size, class_weight, verbose, decision_function_shape,
    random_state, n_jobs
        As in `SVC`.

    Attributes
    ----------
    C_, gamma_ : float
        The best values. Of equally good ones, the first in the grid.
    cv_results_, best_params_, best_score_, best_index_, n_splits_
        As in `GridSearchCV`. The best score is a little optimistic, since it was picked.
    certificate_, support_, dual_coef_, ...
        Those of `SVC`, for the final fit.
    """

    certificate_: Certificate
    best_params_: dict[str, float]
    n_iter_: Any

    def __init__(
        self,
        *,
        Cs: Any = "auto",
        gammas: Any = "auto",
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        tol: float | None = None,
        cache_size: float = 1024,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        decision_function_shape: str = "ovr",
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.random_state = random_state
        self.max_time = max_time
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then fit. Rows with the same entry in `groups` stay in the same fold."""
        check_parameters(self, _RULES)
        tuning.refuse_hard_margin(self.Cs)
        data = training.training_set(self, X, y, sample_weight)
        folds = tuning.make_folds(self.cv, X, y, groups, data.targets, self.class_weight)
        with team(self.n_jobs):
            paths = _Paths(self, data, folds)
            tuning.search(paths.axes, paths.evaluate).publish(self)
            tuning.warn_of_stopped_fits(paths.stopped)
            del paths  # frees the stored products
            self.C_, gamma = self.best_params_["C"], self.best_params_.get("gamma", 1.0)
            control = control_for(self, training.DEFAULT_TOL)
            training.fit_model(self, data, self.C_, gamma, control)
        warn_if_stopped(self.certificate_, control, self.n_iter_.max())
        return self


class _Paths:
    """The fits of one search. A path is one fold and gamma, with C ascending."""

    def __init__(self, estimator: SVCCV, data: TrainingSet, folds: list[Fold]) -> None:
        self.estimator, self.data, self.folds = estimator, data, folds
        self.control = replace(control_for(estimator, training.DEFAULT_TOL), listener=None)
        self.scorer = tuning.Scorer(estimator.scoring, data.targets, partial(take_rows, data.X))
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
        cache_bytes = self.estimator.cache_size * 2.0**19 / _GAMMAS_AT_ONCE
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
        results, by_pair = [], machine.fit_paths(pairs, weights, Cs, control)
        for candidate, *fits in zip(path, *by_pair, strict=True):
            if any(fit.certificate.status == "stopped" for fit in fits):
                self.stopped.append(candidate[0])
            model = training.model_of(self.kernel, pairs, fits, codes)
            scores = model.class_scores(machine.pair_scores(model, fold.test))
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
            weights = np.bincount(fold.train, minlength=len(X)).astype(float)
            weights *= 1 if targets.sample_weights is None else targets.sample_weights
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
