"""Linear support vector regression."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from separatrix.data.blocks import Rows
from separatrix.estimators.lazy import DaskRegressionScoring, lazy_on_dask
from separatrix.estimators.linear.base import LinearEstimator
from separatrix.estimators.linear.fit import DEFAULT_TOLS
from separatrix.estimators.linear.regression import Regression, fit_regression
from separatrix.estimators.reporting import control_for, warn_if_stopped
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.inputs import Targets, as_features
from separatrix.estimators.validation.real_targets import as_real_targets
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.models.linear import linear_scores

_RULES = rules.without(rules.COMMON_RULES, "class_weight") | {
    "epsilon": rules.NOT_NEGATIVE,
    "C": rules.POSITIVE,
    "loss": rules.one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    "fit_intercept": rules.BOOLEAN,
    "intercept_scaling": rules.POSITIVE,
    "dual": rules.one_of("auto") | rules.BOOLEAN,
}


class LinearSVR(DaskRegressionScoring, LinearEstimator):
    """Linear support vector regression, solved to a proven optimum.

    Minimises ``½‖w‖² + C Σ weight × max(0, |t - w·x - b| - ε)``, or with that loss squared, where t
    is a row's target. The intercept is never penalised.

    Parameters
    ----------
    epsilon : float, default=0.0
        The error that costs nothing, in the targets' units.
    tol : float, optional
        The relative duality gap to reach: by default 1e-4, or 1e-6 for the squared loss.
    C : float, default=1.0
        The cost of the loss beside the penalty.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
    fit_intercept, max_iter, max_time, verbose, warm_start, n_jobs
        As in `LogisticRegression`.
    dual, intercept_scaling, random_state
        Accepted for scikit-learn's sake. They have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    certificate_ : Certificate
        The objective, a lower bound on the optimum, their relative gap, and a status.
    method_, n_iter_, n_rounds_, n_bytes_, n_features_in_, feature_names_in_
        As in `LinearSVC`.

    Examples
    --------
    >>> from separatrix import LinearSVR
    >>> line = LinearSVR(C=10).fit([[0], [1], [2]], [1.0, 3.0, 5.0])
    >>> line.predict([[3]]).round(2), line.certificate_.status
    (array([7.]), 'optimal')
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float | None = None,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int | None = 10_000,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of `X`. A weight of k counts a row k times, and 0 deletes it."""
        rules.check_parameters(self, _RULES)
        is_squared = self.loss == "squared_epsilon_insensitive"
        stated = float(self.C), float(self.epsilon), is_squared, bool(self.fit_intercept)
        control = control_for(self, DEFAULT_TOLS["squared_hinge" if is_squared else "hinge"])
        with all_or_nothing(self):
            with self._training_rows(self._checked(X, y, sample_weight)) as (rows, _):
                start = self._warm_start(rows)
                fit = fit_regression(rows, Regression(*stated), control, start, wants_support=False)
            self.coef_, self.intercept_, self.method_ = fit.coef[0], fit.intercept, fit.method
            self.certificate_, self.n_iter_ = fit.certificate, fit.iterations
        warn_if_stopped(self.certificate_, control, self.n_iter_, None, self._column_names())
        return self

    def _targets(self, y: Any, n_rows: int, sample_weight: Any) -> Targets:
        return as_real_targets(y, n_rows, sample_weight)

    def _warm_start(self, rows: Rows) -> tuple[np.ndarray, np.ndarray] | None:
        if self.warm_start and len(getattr(self, "coef_", ())) == rows.n_columns:
            return self.coef_[None], np.reshape(self.intercept_, 1)
        return None

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """w·x + b for each row."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        X = as_features(self, X, reset=False)
        return linear_scores(X, self.coef_[None], self.intercept_, self._column_names())
