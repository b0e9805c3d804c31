"""The linear support vector machine with C chosen by cross-validation."""

from typing import Any, Self

from separatrix.estimators.linear import svc as linear_svc
from separatrix.estimators.linear.svc import LinearSVC
from separatrix.estimators.model_selection import tuning
from separatrix.estimators.model_selection.linear_cv import TunedLinearClassifier
from separatrix.estimators.model_selection.tuner import FitArguments
from separatrix.estimators.validation.parameters import check_parameters
from separatrix.estimators.validation.rollback import all_or_nothing

_PLAIN_ONLY = ("C", "dual", "multi_class", "intercept_scaling", "warm_start")
_RULES = {name: rule for name, rule in linear_svc.RULES.items() if name not in _PLAIN_ONLY}
_RULES |= tuning.TUNING_RULES | {"Cs": tuning.GRID}


class LinearSVCCV(TunedLinearClassifier, LinearSVC):
    """`LinearSVC` with C chosen by cross-validation, then fitted on all rows and certified.

    Parameters
    ----------
    Cs, cv
        As in `LogisticRegressionCV`. Each C must be finite.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None is accuracy.
    max_iter : int, default=10000
        The limit of each single fit.
    max_time : float, optional
        Seconds for the search and the final fit together. The search takes three quarters at most.
    penalty, loss, tol, fit_intercept, class_weight, verbose, random_state, n_jobs
        As in `LinearSVC`.

    Attributes
    ----------
    C_ : float
        The best value. Of equally good ones, the first in the grid.
    Cs_ : ndarray
        The grid.
    cv_results_, best_params_, best_score_, best_index_, n_splits_
        As in `GridSearchCV`. The best score is a little optimistic, since it was picked.
    coef_, certificate_, margin_, support_, ...
        Those of `LinearSVC`, for the final fit.
    """

    def __init__(
        self,
        *,
        Cs: Any = "auto",
        cv: Any = None,
        scoring: Any = None,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        tol: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int | None = 10_000,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.cv = cv
        self.scoring = scoring
        self.penalty = penalty
        self.loss = loss
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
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
        objective = self._estimator_at(1.0)._objective()
        given = FitArguments(X, y, sample_weight, groups, metadata)
        with all_or_nothing(self):
            _, path = self._search(given, objective, self.Cs, [objective.l1_ratio])
            self.C_ = self.best_params_["C"]
            for name in ("support_", "dual_coef_"):
                self.__dict__.pop(name, None)
            self._refit(given, path)
        return self

    def _estimator_at(self, *candidate: float) -> LinearSVC:
        plain = LinearSVC(C=candidate[0])
        return plain.set_params(**self._shared_parameters(plain))
