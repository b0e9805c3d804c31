"""The kernel regression with C, epsilon and gamma chosen by cross-validation."""

from math import inf
from typing import Any, Self

from separatrix.compute.threads import team
from separatrix.estimators.kernel import training
from separatrix.estimators.kernel.expansion.base import SHARED_RULES
from separatrix.estimators.kernel.expansion.svr import SVR, KernelRegressor
from separatrix.estimators.kernel.inputs import checked_rows, rows_with_weight
from separatrix.estimators.model_selection import tuning
from separatrix.estimators.model_selection.svr_paths import RegressionPaths
from separatrix.estimators.model_selection.tuner import FitArguments, Tuner
from separatrix.estimators.reporting import control_for, warn_if_stopped
from separatrix.estimators.validation.inputs import row_count
from separatrix.estimators.validation.parameters import check_parameters
from separatrix.estimators.validation.real_targets import as_real_targets
from separatrix.estimators.validation.rollback import all_or_nothing

_GRIDS = {"Cs": tuning.GRID, "gammas": tuning.GRID, "epsilons": tuning.GRID_FROM_ZERO}
_RULES = SHARED_RULES | tuning.TUNING_RULES | _GRIDS


class SVRCV(Tuner, KernelRegressor):
    """`SVR` with C, epsilon and gamma chosen by cross-validation, then fitted on all rows.

    The automatic grids follow the targets' *spread*, which is their mean distance from their
    median. So the targets need no scaling.

    Parameters
    ----------
    Cs, gammas : "auto", int or list of float, default="auto"
        As in `SVCCV`, except that an automatic or counted C is times the spread.
    epsilons : "auto", int or list of float, default="auto"
        A list is a fixed grid. An integer is that many values from 0.025 to 0.4 times the spread,
        and "auto" is 3.
    cv : int, splitter or iterable of splits, default=None
        An integer, or None for 5, means folds of consecutive rows, as `KFold` makes them. They keep
        `groups` together if `fit` is given them.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None is R².
    kernel, degree, coef0, tol, cache_size, verbose, max_iter, max_time, n_jobs
        As in `SVCCV`.

    Attributes
    ----------
    C_, epsilon_, gamma_ : float
        The best values. Of equally good ones, the first in the grid.
    cv_results_, best_params_, best_score_, best_index_, n_splits_
        As in `GridSearchCV`. The best score is a little optimistic, since it was picked.
    certificate_, support_, dual_coef_, ...
        Those of `SVR`, for the final fit.
    """

    _automatic_scoring = "r2"

    class_weight = None
    best_params_: dict[str, float]
    n_iter_: int

    def __init__(
        self,
        *,
        Cs: Any = "auto",
        gammas: Any = "auto",
        epsilons: Any = "auto",
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float | None = None,
        cache_size: float = 1024,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.epsilons = epsilons
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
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
        control = control_for(self, training.DEFAULT_TOL)
        given = FitArguments(X, y, sample_weight, groups, metadata)
        with all_or_nothing(self), team(self.n_jobs):
            X = checked_rows(self, X)
            data = rows_with_weight(self, X, as_real_targets(y, row_count(X), sample_weight))
            trials = self._trials(given, data.targets, control)
            paths = RegressionPaths(self, data, trials)
            self._run_search(paths.axes, paths.evaluate, trials)
            del paths  # frees the stored matrices
            self.C_, self.epsilon_ = self.best_params_["C"], self.best_params_["epsilon"]
            best = SVR(**{name: getattr(self, name) for name in SHARED_RULES})
            final = control_for(self, training.DEFAULT_TOL)
            final.max_time = self._time_left(control) or inf
            best.set_params(**self.best_params_)._fit_checked(data, final)
            self._adopt(best)
        warn_if_stopped(self.certificate_, final, self.n_iter_)
        return self
