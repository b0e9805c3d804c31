"""The kernel SVM with C and gamma chosen by cross-validation."""

from math import inf
from typing import Any, Self

from separatrix.certificate import Certificate
from separatrix.compute.threads import team
from separatrix.estimators.kernel import training
from separatrix.estimators.kernel.base import KernelClassifier
from separatrix.estimators.kernel.inputs import training_set
from separatrix.estimators.model_selection import tuning
from separatrix.estimators.model_selection.svc_paths import Paths
from separatrix.estimators.model_selection.tuner import FitArguments, Tuner
from separatrix.estimators.reporting import control_for, warn_if_stopped
from separatrix.estimators.validation.parameters import check_parameters, fixed_seed
from separatrix.estimators.validation.rollback import all_or_nothing

_RULES = training.KERNEL_RULES | tuning.TUNING_RULES | {"Cs": tuning.GRID, "gammas": tuning.GRID}


class SVCCV(Tuner, KernelClassifier):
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
        Calibrate the final model. That moves its labels, so each fold's is calibrated too.
    max_iter : int, default=-1
        The limit of each single fit.
    max_time : float, optional
        Seconds for the search and the final fit together. The search takes three quarters at most.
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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **metadata: Any
    ) -> Self:
        """Search, then fit. Rows with the same entry in `groups` stay in the same fold.

        `metadata` is for the splitter and the scorer, with scikit-learn's metadata routing on.
        """
        check_parameters(self, _RULES)
        tuning.refuse_hard_margin(self.Cs)
        training.refuse_unused(self)
        control, seed = control_for(self, training.DEFAULT_TOL), fixed_seed(self.random_state)
        given = FitArguments(X, y, sample_weight, groups, metadata)
        with all_or_nothing(self), team(self.n_jobs):
            data = training_set(self, X, y, sample_weight)
            trials = self._trials(given, data.targets, control)
            paths = Paths(self, data, trials, seed)
            self._run_search(paths.axes, paths.evaluate, trials)
            del paths  # frees the stored products
            self.C_, gamma = self.best_params_["C"], self.best_params_.get("gamma", 1.0)
            final = control_for(self, training.DEFAULT_TOL)
            final.max_time = self._time_left(control) or inf
            is_finished = training.fit_model(self, data, self.C_, gamma, final, seed)
        if not is_finished:
            training.warn_of_no_calibration(control.max_time)
        warn_if_stopped(self.certificate_, final, self.n_iter_.max())
        return self
