"""Logistic regression."""

import warnings
from collections.abc import Sequence
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from separatrix.control import Control
from separatrix.data.blocks import Rows
from separatrix.errors import SeparationWarning
from separatrix.estimators.linear.base import ProbabilisticClassifier
from separatrix.estimators.linear.fit import (
    DEFAULT_TOLS,
    LinearFit,
    Objective,
    fit_if_small,
    fit_linear,
)
from separatrix.estimators.linear.statistics.inference import fit_firth, inference_for
from separatrix.estimators.linear.statistics.sampling_design import Design, group_codes
from separatrix.estimators.linear.statistics.summarising import Terms, summarise
from separatrix.estimators.linear.weightless import lone_class_fit
from separatrix.estimators.reporting import control_for, separation_message, warn_if_stopped
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.constraints import (
    CONSTRAINT_RULES,
    as_constraints,
    has_constraints,
)
from separatrix.estimators.validation.inputs import Given, Targets
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.models.estimates import Estimates
from separatrix.models.summary import AT_BOUND, FIXED, Summary
from separatrix.problems.constraints import Constraints

_SOLVERS = ("auto", "lbfgs", "liblinear", "sag", "saga")
_NEWTON_SOLVERS = ("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky")
_GROUPS_IN_PARTS = "Standard errors clustered by groups need the rows in memory."

RULES = rules.COMMON_RULES | {
    "penalty": rules.one_of("l1", "l2", "elasticnet", None, "deprecated"),
    "C": rules.or_unset(rules.POSITIVE_OR_INFINITE),
    "alpha": rules.NOT_NEGATIVE,
    "l1_ratio": rules.NONE | rules.number("a number from 0 to 1", lambda value: 0 <= value <= 1),
    "firth": rules.BOOLEAN,
    "dual": rules.or_unset(rules.BOOLEAN),
    "fit_intercept": rules.BOOLEAN,
    "intercept_scaling": rules.or_unset(rules.POSITIVE),
    "solver": rules.one_of(*_SOLVERS, *_NEWTON_SOLVERS),
    **CONSTRAINT_RULES,
}


class LogisticRegression(ProbabilisticClassifier):
    """Logistic regression, solved to a proven optimum. Softmax for three or more classes.

    Minimises ``r ‖w‖₁ + (1 - r)/2 ‖w‖² + C Σ weight × log(1 + exp(-y (w·x + b)))``, where r is
    `l1_ratio`. The intercept is never penalised.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        The older way to set `l1_ratio`, or with None ``C=inf``. It overrides them.
    C : float, default=1.0
        The cost of the loss beside the penalty. ``inf`` drops the penalty.
    alpha : float, default=1.0
        1 / C, as scikit-learn has it from 1.10 on. Set only one of the two.
    l1_ratio : float, default=0.0
        The L1 share of the penalty. Above 0, some weights are exactly zero.
    penalty_factors : float or array of shape (n_features,), optional
        Multiplies each column's whole share of the penalty. 0 leaves a column free.
    lower_bounds, upper_bounds : float, or array of shape (n_features,) or like `coef_`, optional
        Limits on the weights, which may be infinite. Equal bounds fix a weight, so an offset is a
        free column that is fixed at 1.
    firth : bool, default=False
        Put Firth's correction in place of the penalty. The weights are then finite even where
        the classes are separated, and less biased in small samples. The problem is not convex,
        so the status is "stationary".
    tol : float, default=1e-6
        The relative duality gap to reach.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    max_iter : int, default=10000
    max_time : float, optional
        Seconds after which the fit returns what it has.
    verbose : int, default=0
        Print the gap as it closes.
    warm_start : bool, default=False
        Start from the last fit's weights.
    n_jobs : int, optional
        Threads; by default, all the cores that the process may use. The result is the same.
    solver, dual, intercept_scaling, random_state
        Accepted for scikit-learn's sake. They have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    certificate_ : Certificate
        The objective, a lower bound on the optimum, their relative gap, and a status.
    method_ : str
        The method that gave the answer, such as "Newton".
    separating_columns_ : ndarray
        The columns responsible when the status is "separated", and otherwise empty.
    inference_ : Estimates or str
        What `summary` works from. It holds no training rows.
    n_iter_ : ndarray of shape (1,)
    n_rounds_, n_bytes_ : int
        Only after a fit on Dask: the passes over the rows, and the bytes that they exchanged.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a data frame.
    """

    # So that groups meant for a splitter are not taken for a mistake.
    __metadata_request__fit: ClassVar = {"groups": False}

    _held: np.ndarray | None = None  # with bounds: 0, `AT_BOUND` or `FIXED` for each of `coef_`

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float | str = 1.0,
        alpha: float = 1.0,
        l1_ratio: float | None = 0.0,
        penalty_factors: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        firth: bool = False,
        dual: bool = False,
        tol: float | None = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int | None = 10_000,
        max_time: float | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.penalty_factors = penalty_factors
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.firth = firth
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.max_time = max_time
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to the rows of `X`. A weight of k counts a row k times, and 0 deletes it.

        Rows with the same entry in `groups`, such as one patient's visits, are not independent.
        That leaves the model as it is, and makes `summary` cluster its standard errors.
        """
        rules.check_parameters(self, RULES)
        objective = self._objective()
        control = control_for(self, DEFAULT_TOLS["logistic"])
        with all_or_nothing(self):
            is_constrained = has_constraints(self)
            may_cluster = groups is not None and (inf == objective.C or is_constrained)
            X = np.asarray(X) if may_cluster and isinstance(X, np.memmap) else X
            inputs = self._checked(X, y, sample_weight)
            targets = None if self.warm_start or is_constrained else inputs.targets
            if targets and (fit := fit_if_small(inputs.X, targets, objective, control)):
                self.inference_: Estimates | str = "penalised"
                self._keep(fit, targets.given)
                return self
            with self._training_rows(inputs) as (rows, targets):
                objective, codes = self._constrained(objective, rows.n_columns, targets.given), None
                if groups is not None and not objective.is_penalised:
                    if inputs.targets is None:
                        raise TypeError(_GROUPS_IN_PARTS)
                    codes = group_codes(groups, targets)
                fit, self.inference_ = self._fit_rows(rows, targets, codes, objective, control)
            self._keep(fit, targets.given)
            self._note_bounds(objective.constraints)
        if fit.separating_columns is not None:
            message = separation_message(fit.separating_columns, self._column_names())
            warnings.warn(message, SeparationWarning, stacklevel=2)
        warn_if_stopped(fit.certificate, control, fit.iterations, names=self._column_names())
        return self

    def _fit_rows(
        self, rows: Rows, targets: Targets, groups: Any, objective: Objective, control: Control
    ) -> tuple[LinearFit, Estimates | str]:
        if rows.n_classes == 1:
            return lone_class_fit(rows), "penalised" if inf > objective.C else "one_class"
        if self.firth:
            fit = fit_firth(rows, objective, control)
        else:
            fit = fit_linear(rows, objective, control, self._warm_start(rows, targets.given))
        if objective.is_penalised:
            return fit, "penalised"
        design = Design.of(rows, targets, groups)
        return fit, inference_for(rows, objective, fit, control, design, bool(self.firth))

    def summary(
        self,
        *,
        alpha: float = 0.05,
        robust: bool = False,
        feature_names: Sequence[str] | None = None,
    ) -> Summary:
        """The coefficients with their standard errors, p-values, intervals and odds ratios.

        All but the coefficients need a fit with ``C=inf`` or ``firth=True``. Each class is
        measured against the first. A whole weight of k counts as k rows. Other weights, class
        weights and `groups` give sandwich errors, whatever `robust` is. Otherwise Firth's fits
        give profile-likelihood intervals and likelihood-ratio p-values. A weight that is fixed or
        on a bound is marked, and held there for the other terms' figures.

        Parameters
        ----------
        alpha : float, default=0.05
            The intervals have a confidence of 1 - alpha.
        robust : bool, default=False
            Sandwich (HC0) errors, which hold even if the log odds are not linear in the columns.
        feature_names : list of str, optional
            By default, a data frame's column names, or else x0, x1, ...
        """
        check_is_fitted(self)
        names = self._column_names() if feature_names is None else feature_names
        width = self.coef_.shape[1]
        names = [f"x{place}" for place in range(width)] if names is None else list(map(str, names))
        if len(names) != width:
            raise ValueError(f"feature_names has {len(names)} names for {width} columns.")
        return summarise(self, Terms.of_features(names), alpha, robust)

    def _cost(self) -> float:
        """C, from whichever of `C` and `alpha` is set."""
        C = 1.0 if isinstance(self.C, str) else float(self.C)
        if self.alpha == 1.0:
            return C
        if C != 1.0:
            raise ValueError("You must set either 'alpha' or 'C', but not both: alpha is 1 / C.")
        return 1 / float(self.alpha) if self.alpha else inf

    def _objective(self) -> Objective:
        C = self._cost()
        if self.firth:
            if C not in (1.0, inf) or self.l1_ratio or self.penalty not in (None, "deprecated"):
                raise ValueError(
                    "Firth's correction takes the place of the penalty, so it can't be combined "
                    "with C, alpha, l1_ratio or penalty."
                )
            if has_constraints(self):
                raise ValueError(
                    "Firth's correction can't be combined with penalty_factors, lower_bounds or "
                    "upper_bounds."
                )
            return Objective("logistic", inf, 0.0, bool(self.fit_intercept))
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        l1_ratio = {"l1": 1.0, "l2": 0.0}.get(str(self.penalty), self.l1_ratio or 0.0)
        if self.l1_ratio and self.l1_ratio != l1_ratio:
            message = f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}."
            warnings.warn(f"{message} The penalty is used.", UserWarning, stacklevel=3)
        if self.penalty is None and C not in (1.0, inf):
            message = "Setting penalty=None will ignore the C and alpha parameters."
            warnings.warn(message, UserWarning, stacklevel=3)
        C = inf if self.penalty is None else C
        return Objective("logistic", C, float(l1_ratio), bool(self.fit_intercept))

    def _constrained(self, objective: Objective, n_columns: int, given: Given) -> Objective:
        if not has_constraints(self):
            return objective
        return objective._replace(constraints=as_constraints(self, n_columns, given))

    def _note_bounds(self, constraints: Constraints | None) -> None:
        self._held = None
        if constraints is not None and self._present is None:
            lower, upper = constraints.lower.T, constraints.upper.T
            is_at_bound = (self.coef_ == lower) | (self.coef_ == upper)
            if is_at_bound.any():
                self._held = np.where(lower == upper, FIXED, AT_BOUND * is_at_bound).astype(np.int8)

    def _keep(self, fit: LinearFit, given: Given) -> None:
        self._set_model(fit.coef, fit.intercept, given)
        self.certificate_, self.method_, self._held = fit.certificate, fit.method, None
        self.n_iter_ = np.array([fit.iterations], np.int32)
        columns = fit.separating_columns
        self.separating_columns_ = np.zeros(0, np.intp) if columns is None else columns
