"""Logistic regression with its penalty chosen by cross-validation."""

import warnings
from collections.abc import Callable, Sequence
from itertools import product
from math import inf
from numbers import Integral
from typing import Any, Self

import numpy as np

from separatrix.compute.threads import team
from separatrix.estimators.linear import logistic
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.estimators.linear.logistic import LogisticRegression
from separatrix.estimators.linear.weightless import lags, widened
from separatrix.estimators.model_selection import tuning
from separatrix.estimators.model_selection.linear_cv import TunedLinearClassifier
from separatrix.estimators.model_selection.linear_paths import LinearPath, on_all_columns
from separatrix.estimators.model_selection.tuner import FitArguments
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.linear.certificate import certify
from separatrix.problems.constraints import ColumnPenalty

_THEIR_ALPHAS = 10  # scikit-learn's default, which comes along with its other arguments


def _list_of(wording: str, test: Callable[[float], bool]) -> rules.Rule:
    def accepts(values: Any) -> bool:
        is_list = isinstance(values, Sequence | np.ndarray) and np.ndim(values) == 1
        return is_list and len(values) > 0 and all(map(rules.number("", test).accepts, values))

    return rules.Rule(f"a list of numbers {wording}", accepts)


def _is_unset(l1_ratios: Any) -> bool:
    return l1_ratios is None or isinstance(l1_ratios, str)


_PLAIN_ONLY = ("C", "alpha", "l1_ratio", "firth", "warm_start")
_RULES = {name: rule for name, rule in logistic.RULES.items() if name not in _PLAIN_ONLY}
_RULES |= tuning.TUNING_RULES | {
    "Cs": rules.or_unset(tuning.GRID),
    "alphas": rules.NONE | rules.POSITIVE_COUNT | _list_of("of at least 0", lambda a: 0 <= a < inf),
    "l1_ratios": rules.or_unset(
        rules.NONE | _list_of("from 0 to 1", lambda r: 0 <= r <= 1), "warn"
    ),
    "one_standard_error": rules.BOOLEAN,
    "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated"),
    "refit": rules.BOOLEAN,
    "scoring": rules.or_unset(rules.one_of("auto") | tuning.TUNING_RULES["scoring"], "warn"),
    "use_legacy_attributes": rules.or_unset(rules.or_unset(rules.BOOLEAN), "warn"),
}


class LogisticRegressionCV(TunedLinearClassifier, LogisticRegression):
    """`LogisticRegression` with C chosen by cross-validation, then a certified fit on all rows.

    Parameters
    ----------
    Cs : "auto", int or list of float, default="auto"
        "auto" starts from the columns' spread, in steps of √10, and grows while the best value
        lies on an edge. A list is a fixed grid. So is an integer: that many values from 1e-4 to
        1e4.
    alphas : int or list of float, optional
        In place of `Cs`, values of 1 / C, as scikit-learn has them from 1.10 on.
    l1_ratios : list of float, optional
        The L1 shares of the penalty to try. By default, only 0.
    cv : int, splitter or iterable of splits, default=None
        An integer, or None for 5, means stratified folds, which keep `groups` together if `fit`
        is given them. A class may have fewer rows than there are folds.
    scoring : str, callable or None, default="auto"
        Any scikit-learn scorer. None is accuracy. "auto" searches by "neg_log_loss", and leaves
        `score` the accuracy.
    one_standard_error : bool, default=False
        Choose the smallest C whose mean score is within one standard error of the best, at the best
        l1_ratio. The model is then simpler, and about as good. It is glmnet's ``lambda.1se``.
    refit : bool, default=True
        If False, the model is the mean of each fold's best one, as in scikit-learn. That is no
        optimum, and its certificate says so.
    use_legacy_attributes : bool, default=False
        Lay out `C_`, `l1_ratio_`, `scores_`, `coefs_paths_` and `n_iter_` by class, as
        scikit-learn did before 1.10.
    max_iter : int, default=10000
        The limit of each single fit.
    max_time : float, optional
        Seconds for the search and the final fit together. The search takes three quarters at most.
    penalty, penalty_factors, lower_bounds, upper_bounds, fit_intercept, tol, class_weight, verbose,
    n_jobs, solver, dual, intercept_scaling, random_state
        As in `LogisticRegression`.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        The chosen values. Of equally good ones, the first in the grid.
    Cs_, alphas_, l1_ratios_ : ndarray
        The grid.
    scoring_ : str, callable or None
        What the search scored by.
    cv_results_, best_params_, best_score_, best_index_, n_splits_
        As in `GridSearchCV`. The best score is a little optimistic, since it was picked.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_features + 1)
        Each fit's weights, and last any intercept. It is built from the next two when it is read.
    path_columns_, path_coefs_ : ndarray
        The columns that some fit uses, and `coefs_paths_` on those alone. If an l1_ratio is 0, all
        three are None where they would take more than 16 MB.
    coef_, intercept_, certificate_, ...
        Those of `LogisticRegression`, for the final fit.
    """

    _automatic_scoring = "neg_log_loss"

    C_: Any
    l1_ratio_: Any
    scores_: Any
    path_columns_: Any
    path_coefs_: Any

    def __init__(
        self,
        *,
        Cs: Any = "auto",
        alphas: Any = None,
        l1_ratios: Any = None,
        penalty_factors: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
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
        one_standard_error: bool = False,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str = False,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.penalty_factors = penalty_factors
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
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
        self.one_standard_error = one_standard_error
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **metadata: Any
    ) -> Self:
        """Search, then fit. Rows with the same entry in `groups` stay in the same fold.

        `metadata` is for the splitter and the scorer, with scikit-learn's metadata routing on.
        """
        rules.check_parameters(self, _RULES)
        Cs, l1_ratios = self._costs(), self._l1_ratios()
        if not _is_unset(self.l1_ratios) and list(self.l1_ratios) not in (l1_ratios, [0]):
            message = (
                f"Inconsistent values: penalty={self.penalty} with l1_ratios={self.l1_ratios}."
            )
            warnings.warn(f"{message} The penalty is used.", UserWarning, stacklevel=2)
        if self.one_standard_error and not self.refit:
            raise ValueError("one_standard_error chooses one C, so it needs refit=True.")
        objective = Objective("logistic", 1.0, l1_ratios[0], bool(self.fit_intercept))
        given = FitArguments(X, y, sample_weight, groups, metadata)
        with all_or_nothing(self):
            keep_models = not self.refit or min(l1_ratios) > 0
            found, path = self._search(
                given, objective, Cs, l1_ratios, keep_models, bool(self.one_standard_error)
            )
            self.l1_ratios_, self.alphas_ = np.array(l1_ratios), 1 / self.Cs_
            grid = list(product(*(axis.values for axis in found.axes)))
            if self.refit or found.is_cut_short:
                self._refit(given, path, groups=groups)
                self.C_, self.alpha_ = self.best_params_["C"], 1 / self.best_params_["C"]
                self.l1_ratio_ = self.best_params_.get("l1_ratio", l1_ratios[0])
            else:
                winners = np.nan_to_num(found.scores, nan=-np.inf).argmax(axis=0)
                self._average(path, [grid[winner] for winner in winners])
            self._lay_out(found, path, grid)
        return self

    @property
    def coefs_paths_(self) -> Any:
        """Each fit's weights, and last any intercept."""
        if "coefs_paths_" in vars(self):  # a model file may have it written out
            return vars(self)["coefs_paths_"]
        if self.path_coefs_ is None:
            return None
        paths = on_all_columns(self.path_columns_, self.path_coefs_, self.coef_.shape[1])
        if not isinstance(self.scores_, dict):
            return paths
        by_class = map(self._in_legacy_order, np.moveaxis(paths, 3, 0))
        return dict(zip(self.scores_, by_class, strict=True))

    def _costs(self) -> Any:
        """`Cs`, from whichever of it and `alphas` is set."""
        alphas = self.alphas
        if not isinstance(self.Cs, str):
            if not (alphas is None or (isinstance(alphas, Integral) and alphas == _THEIR_ALPHAS)):
                raise ValueError("You must set either 'alphas' or 'Cs', but not both.")
            return self.Cs
        if alphas is None or isinstance(alphas, Integral):
            return alphas or "auto"
        return [1 / float(alpha) if alpha else inf for alpha in alphas]

    def _l1_ratios(self) -> list[float]:
        if self.penalty == "elasticnet" and _is_unset(self.l1_ratios):
            raise ValueError("l1_ratios must be specified when penalty is elasticnet.")
        given = [0.0] if _is_unset(self.l1_ratios) else list(map(float, self.l1_ratios))
        return {"l1": [1.0], "l2": [0.0]}.get(str(self.penalty), given)

    def _estimator_at(self, *candidate: float) -> LogisticRegression:
        C, l1_ratio, *_ = (*candidate, self._l1_ratios()[0])
        plain = LogisticRegression(C=C, l1_ratio=l1_ratio)
        return plain.set_params(**self._shared_parameters(plain) | {"penalty": "deprecated"})

    def _average(self, path: LinearPath, winners: list[tuple[float, ...]]) -> None:
        used, models = path.kept.stacked([(winner, fold) for fold, winner in enumerate(winners)])
        if np.isnan(models).all(axis=0).any():
            raise ValueError("Some class is in no fold's training rows. Use refit=True.")
        targets, objective = path.targets, path.objective
        model = on_all_columns(used, np.nanmean(models, axis=0), path.X.shape[1])
        if (constraints := objective.constraints) is not None:  # a mean may round off a bound
            ColumnPenalty(0.0, 0.0, constraints).hold(model[:, :-1].T)
        self._set_model(model[:, :-1], model[:, -1], targets.given)
        self._note_bounds(constraints)
        self.alpha_ = float(np.mean([1 / winner[0] for winner in winners]))
        means = [float(np.mean(values)) for values in zip(*winners, strict=True)]
        self.C_, self.l1_ratio_ = [*means, objective.l1_ratio][:2]
        self.inference_, self.separating_columns_ = "penalised", np.zeros(0, np.intp)
        with team(self.n_jobs):
            rows = rows_in_memory(
                path.X, targets.codes, targets.weights, len(targets.classes), self._may_centre()
            )
            problem = objective._replace(C=self.C_, l1_ratio=self.l1_ratio_).on(rows)
            parameters = problem.start_from(model[:, :-1], model[:, -1])
            self.certificate_ = certify(problem, parameters, path.trials.control.tol).certificate

    def _lay_out(
        self, found: tuning.Search, path: LinearPath, grid: list[tuple[float, ...]]
    ) -> None:
        """The search's results in scikit-learn's arrays."""

        def arranged(values: np.ndarray) -> np.ndarray:
            shape = len(self.Cs_), len(self.l1_ratios_), len(path.trials.folds)
            return values.reshape(*shape, *values.shape[1:]).swapaxes(0, 2)

        keys, given = list(product(grid, range(len(path.trials.folds)))), path.targets.given
        self.scores_ = arranged(found.scores.ravel())
        self.n_iter_ = arranged(np.array([path.kept.iterations.get(key, 0) for key in keys], int))
        self.path_columns_ = self.path_coefs_ = None
        self.__dict__.pop("coefs_paths_", None)
        if path.kept.models:
            self.path_columns_, models = path.kept.stacked(keys)
            models = widened(models.swapaxes(0, 1), given, self._score_share).swapaxes(0, 1)
            models[..., -1] -= lags(given.present, len(given.classes))
            self.path_coefs_ = arranged(models if self.fit_intercept else models[..., :-1])
        if self.use_legacy_attributes in (True, "warn"):  # as scikit-learn 1.9 reads its default
            self._lay_out_by_class()

    def _in_legacy_order(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if _is_unset(self.l1_ratios) else values.swapaxes(1, 2)

    def _lay_out_by_class(self) -> None:
        labels = self.classes_[-len(self.coef_) :].tolist()
        self.C_, self.l1_ratio_ = (
            np.full(len(labels), self.C_),
            np.full(len(labels), self.l1_ratio_),
        )
        self.scores_ = dict.fromkeys(labels, self._in_legacy_order(self.scores_))
        self.n_iter_ = self._in_legacy_order(self.n_iter_)[None]
