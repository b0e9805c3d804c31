"""Logistic regression with its penalty chosen by cross-validation."""

from collections.abc import Sequence
from itertools import product
from numbers import Real
from typing import Any, Self

import numpy as np

from separatrix.certificate.linear import certify
from separatrix.compute.threads import team
from separatrix.estimators import logistic, tuning
from separatrix.estimators import parameters as rules
from separatrix.estimators.linear_cv import TunedLinearClassifier
from separatrix.estimators.linear_fit import Objective, rows_in_memory
from separatrix.estimators.linear_paths import Paths
from separatrix.estimators.logistic import LogisticRegression


def _are_shares(values: Any) -> bool:
    is_list = isinstance(values, Sequence | np.ndarray) and np.ndim(values) == 1 and len(values) > 0
    return is_list and all(isinstance(value, Real) and 0 <= float(value) <= 1 for value in values)


_PLAIN_ONLY = ("C", "l1_ratio", "firth", "warm_start")
_RULES = {name: rule for name, rule in logistic.RULES.items() if name not in _PLAIN_ONLY}
_RULES |= tuning.TUNING_RULES | {
    "Cs": tuning.GRID,
    "l1_ratios": rules.NONE | rules.Rule("a list of numbers from 0 to 1", _are_shares),
    "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated"),
    "refit": rules.BOOLEAN,
    "scoring": rules.one_of("auto") | tuning.TUNING_RULES["scoring"],
    "use_legacy_attributes": rules.BOOLEAN,
}


class LogisticRegressionCV(TunedLinearClassifier, LogisticRegression):
    """`LogisticRegression` with C chosen by cross-validation, then a certified fit on all rows.

    Parameters
    ----------
    Cs : "auto", int or list of float, default="auto"
        "auto" starts from the columns' spread, in steps of √10, and grows while the best value
        lies on an edge. A list is a fixed grid. So is an integer: that many values from 1e-4 to
        1e4.
    l1_ratios : list of float, optional
        The L1 shares of the penalty to try. By default, only 0.
    cv : int, splitter or iterable of splits, default=None
        An integer, or None for 5, means stratified folds, which keep `groups` together if `fit`
        is given them. A class may have fewer rows than there are folds.
    scoring : str, callable or None, default="auto"
        Any scikit-learn scorer. None is accuracy. "auto" searches by "neg_log_loss", and leaves
        `score` the accuracy.
    refit : bool, default=True
        If False, the model is the mean of each fold's best one, as in scikit-learn. That is no
        optimum, and its certificate says so.
    use_legacy_attributes : bool, default=False
        Lay out `C_`, `l1_ratio_`, `scores_`, `coefs_paths_` and `n_iter_` by class, as
        scikit-learn did before 1.10.
    max_iter, max_time
        The limits of each single fit.
    penalty, fit_intercept, tol, class_weight, verbose, n_jobs, solver, dual, intercept_scaling,
    random_state
        As in `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_ : float
        The best values. Of equally good ones, the first in the grid.
    Cs_, l1_ratios_ : ndarray
        The grid.
    scoring_ : str, callable or None
        What the search scored by.
    cv_results_, best_params_, best_score_, best_index_, n_splits_
        As in `GridSearchCV`. The best score is a little optimistic, since it was picked.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_features + 1)
        Each fit's weights, and last any intercept. None if that would take more than 16 MB.
    coef_, intercept_, certificate_, ...
        Those of `LogisticRegression`, for the final fit.
    """

    _automatic_scoring = "neg_log_loss"

    C_: Any
    l1_ratio_: Any
    scores_: Any
    coefs_paths_: Any

    def __init__(
        self,
        *,
        Cs: Any = "auto",
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = "auto",
        solver: str = "lbfgs",
        tol: float | None = 1e-6,
        max_iter: int | None = 10_000,
        max_time: float | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then fit. Rows with the same entry in `groups` stay in the same fold."""
        rules.check_parameters(self, _RULES)
        l1_ratios = self._l1_ratios()
        objective = Objective("logistic", 1.0, l1_ratios[0], bool(self.fit_intercept))
        data = X, y, sample_weight, groups
        found, paths = self._search(data, objective, l1_ratios, keep_models=not self.refit)
        self.l1_ratios_ = np.array(l1_ratios)
        grid = list(product(*(axis.values for axis in found.axes)))
        if self.refit:
            self._refit(X, y, sample_weight)
            self.C_ = self.best_params_["C"]
            self.l1_ratio_ = self.best_params_.get("l1_ratio", l1_ratios[0])
        else:
            winners = np.nan_to_num(found.scores, nan=-np.inf).argmax(axis=0)
            self._average(paths, objective, [grid[winner] for winner in winners])
        self._lay_out(found, paths, grid)
        return self

    def _l1_ratios(self) -> list[float]:
        if self.penalty == "elasticnet" and self.l1_ratios is None:
            raise ValueError("l1_ratios must be specified when penalty is elasticnet.")
        given = [0.0] if self.l1_ratios is None else list(map(float, self.l1_ratios))
        return {"l1": [1.0], "l2": [0.0]}.get(str(self.penalty), given)

    def _estimator_at(self, *candidate: float) -> LogisticRegression:
        C, l1_ratio, *_ = (*candidate, self._l1_ratios()[0])
        plain = LogisticRegression(C=C, l1_ratio=l1_ratio)
        return plain.set_params(**self._shared_parameters(plain) | {"penalty": "deprecated"})

    def _average(
        self, paths: Paths, objective: Objective, winners: list[tuple[float, ...]]
    ) -> None:
        assert paths.models is not None
        models = np.array([paths.models[winner, fold] for fold, winner in enumerate(winners)])
        if np.isnan(models).all(axis=0).any():
            raise ValueError("Some class is in no fold's training rows. Use refit=True.")
        model, targets = np.nanmean(models, axis=0), paths.targets
        self.classes_, self.coef_, self.intercept_ = targets.classes, model[:, :-1], model[:, -1]
        means = [float(np.mean(values)) for values in zip(*winners, strict=True)]
        self.C_, self.l1_ratio_ = [*means, objective.l1_ratio][:2]
        self.inference_, self.separating_columns_ = "penalised", np.zeros(0, np.intp)
        with team(self.n_jobs):
            rows = rows_in_memory(
                paths.X, targets.codes, targets.weights, len(self.classes_), self._may_centre()
            )
            problem = objective._replace(C=self.C_, l1_ratio=self.l1_ratio_).on(rows)
            parameters = problem.start_from(self.coef_, self.intercept_)
            self.certificate_ = certify(problem, parameters, paths.control.tol).certificate

    def _lay_out(self, found: tuning.Search, paths: Paths, grid: list[tuple[float, ...]]) -> None:
        """The search's results in scikit-learn's arrays."""

        def arranged(values: np.ndarray) -> np.ndarray:
            by_axis = values.reshape(len(self.Cs_), len(self.l1_ratios_), *values.shape[1:])
            return by_axis.swapaxes(0, 2)

        def gathered(values: dict[Any, Any]) -> np.ndarray:
            folds = range(len(paths.folds))
            return arranged(np.array([[values[each, fold] for fold in folds] for each in grid]))

        self.scores_, self.n_iter_ = arranged(found.scores), gathered(paths.iterations)
        width = self.coef_.shape[1] + bool(self.fit_intercept)
        self.coefs_paths_ = gathered(paths.models)[..., :width] if paths.models else None
        if self.use_legacy_attributes:
            self._lay_out_by_class()

    def _lay_out_by_class(self) -> None:
        def legacy(values: np.ndarray) -> np.ndarray:
            return values[:, 0] if self.l1_ratios is None else values.swapaxes(1, 2)

        labels = self.classes_[-len(self.coef_) :].tolist()
        self.C_, self.l1_ratio_ = (
            np.full(len(labels), self.C_),
            np.full(len(labels), self.l1_ratio_),
        )
        self.scores_ = dict.fromkeys(labels, legacy(self.scores_))
        self.n_iter_ = legacy(self.n_iter_)[None]
        if self.coefs_paths_ is not None:
            by_class = map(legacy, np.moveaxis(self.coefs_paths_, 3, 0))
            self.coefs_paths_ = dict(zip(labels, by_class, strict=True))
