"""The linear support vector machine."""

from math import inf
from typing import Any, Self

import numpy as np

from separatrix.certificate import Certificate
from separatrix.compute.threads import parallel_map
from separatrix.control import Control
from separatrix.data.blocks import MemoryRows, Rows
from separatrix.errors import NotSeparableError
from separatrix.estimators.lazy import lazy_on_dask
from separatrix.estimators.linear.base import LinearClassifier
from separatrix.estimators.linear.fit import (
    DEFAULT_TOLS,
    LinearFit,
    Objective,
    fit_if_small,
    fit_linear,
    methods_of,
)
from separatrix.estimators.linear.weightless import lone_class_fit, widened
from separatrix.estimators.reporting import control_for, hard_margin_limit, warn_if_stopped
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.inputs import Given, Targets
from separatrix.estimators.validation.rollback import all_or_nothing

RULES = rules.COMMON_RULES | {
    "penalty": rules.one_of("l1", "l2"),
    "loss": rules.one_of("hinge", "squared_hinge"),
    "dual": rules.one_of("auto") | rules.BOOLEAN,
    "C": rules.POSITIVE_OR_INFINITE,
    "multi_class": rules.Rule(
        "'ovr' (Crammer and Singer's joint SVM is not offered)", rules.one_of("ovr").accepts
    ),
    "fit_intercept": rules.BOOLEAN,
    "intercept_scaling": rules.POSITIVE,
}


class LinearSVC(LinearClassifier):
    """The maximum-margin linear classifier, solved to a proven optimum.

    Minimises ``½‖w‖² + C Σ weight × max(0, 1 - y (w·x + b))``, or with that hinge squared. The
    intercept is never penalised. With more than two classes, each stands against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" puts ``‖w‖₁`` in place of ``½‖w‖²``. It needs the squared hinge and a finite C.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    tol : float, optional
        The relative duality gap to reach: by default 1e-6, or 1e-4 for the hinge.
    C : float, default=1.0
        The cost of the loss beside the penalty. ``inf`` is the hard margin, which raises
        `NotSeparableError` if no hyperplane separates the classes.
    fit_intercept, class_weight, max_iter, max_time, verbose, warm_start, n_jobs
        As in `LogisticRegression`.
    dual, multi_class, intercept_scaling, random_state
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
    margin_ : float, or ndarray of shape (n_classes,)
        The width of the margin, ``2 / ‖w‖``.
    support_ : ndarray of shape (n_support,)
        The indices of the support vectors among the rows of `X`. Only with the L2 penalty,
        and rows in memory.
    dual_coef_ : ndarray of shape (len(coef_), n_support)
        Their Lagrange multipliers times their labels, ``λy``.
    n_iter_ : int
    n_rounds_, n_bytes_ : int
        Only after a fit on Dask: the passes over the rows, and the bytes that they exchanged.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a data frame.
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float | None = None,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int | None = 10_000,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of `X`. A weight of k counts a row k times, and 0 deletes it."""
        rules.check_parameters(self, RULES)
        objective = self._objective()
        control = control_for(self, DEFAULT_TOLS[self.loss])
        with all_or_nothing(self):
            inputs = self._checked(X, y, sample_weight)
            targets = None if self.warm_start else inputs.targets
            if targets and (fit := fit_if_small(inputs.X, targets, objective, control)):
                self._keep([fit], targets)
                return self
            with self._training_rows(inputs) as (rows, targets):
                start = self._warm_start(rows, targets.given)
                fits = fit_each_against_rest(rows, targets, objective, control, start)
            self._keep(fits, targets)
        limit = hard_margin_limit(self.C, rows.n_rows, rows.n_columns)
        warn_if_stopped(self.certificate_, control, self.n_iter_, limit, self._column_names())
        return self

    def _objective(self) -> Objective:
        if self.penalty == "l1" and (self.loss == "hinge" or inf == self.C):
            raise ValueError(
                f"Unsupported set of arguments: penalty='l1' with loss={self.loss!r} and "
                f"C={self.C} is not supported. It needs loss='squared_hinge' and a finite C."
            )
        l1_ratio = float(self.penalty == "l1")
        return Objective(self.loss, float(self.C), l1_ratio, bool(self.fit_intercept))

    def _keep(self, fits: list[LinearFit], targets: Targets) -> None:
        fit = fits[0] if len(fits) == 1 else _joined(fits, len(targets.codes))
        self.coef_, self.intercept_, self.certificate_, self.n_iter_, support, dual_coef = fit[:6]
        self.method_ = fit.method
        self.margin_: Any = fit.margin if len(fits) == 1 else np.array([f.margin for f in fits])
        if support is None or dual_coef is None:
            for name in ("support_", "dual_coef_"):
                self.__dict__.pop(name, None)
        else:
            self.support_ = support if targets.kept is None else targets.kept[support]
            self.dual_coef_ = dual_coef.reshape(len(fits), len(support))
        self._make_room_for(targets.given)

    def _make_room_for(self, given: Given) -> None:
        """Give the classes without weight their places in the fitted attributes."""
        self._set_model(self.coef_, self.intercept_, given)
        if given.present is not None and len(given.classes) > 2:
            margins, self.margin_ = self.margin_, np.full(len(given.classes), inf)
            self.margin_[given.present] = margins
            if hasattr(self, "dual_coef_"):
                self.dual_coef_ = widened(self.dual_coef_, given, self._score_share)

    @lazy_on_dask
    def distance(self, X: Any) -> np.ndarray:
        """How far each row lies from each hyperplane, ``|w·x + b| / ‖w‖``."""
        with np.errstate(invalid="ignore"):  # zero weights have no hyperplane
            return np.abs(self.decision_function(X)) * (0.5 * self.margin_)


def fit_each_against_rest(
    rows: Rows,
    targets: Targets,
    objective: Objective,
    control: Control,
    start: tuple[np.ndarray, np.ndarray] | None,
) -> list[LinearFit]:
    """One fit for two classes, or else one for each class."""
    if rows.n_classes == 1:
        return [_without_support(lone_class_fit(rows), rows, objective)]

    def fit_one(index: int) -> LinearFit | NotSeparableError:
        own = slice(index, index + 1)
        own_start = None if start is None else (start[0][own], start[1][own])
        if index and control.out_of_time():  # the first one has checked the values
            return _unvisited(rows, index, objective, own_start)
        own_rows = rows if rows.n_classes == 2 else rows.one_against_rest(index)
        try:
            return fit_linear(own_rows, objective, control.sibling(rows.n_classes > 2), own_start)
        except NotSeparableError as error:
            return error  # raised below, so that the class named does not depend on the threads

    fits = []
    for index, fit in enumerate(parallel_map(fit_one, range(rows.n_scores))):
        if isinstance(fit, NotSeparableError):
            weights = fit.weights
            if targets.kept is not None:
                weights = np.bincount(targets.kept, weights, targets.given.n_rows)
            if rows.n_classes == 2:
                raise NotSeparableError(weights)
            subject = f"Class {targets.classes.tolist()[index]!r} and the other classes"
            raise NotSeparableError(weights, subject)
        fits.append(fit)
    return fits


def _unvisited(
    rows: Rows, label: int, objective: Objective, start: tuple[np.ndarray, np.ndarray] | None
) -> LinearFit:
    """Without a pass: the best intercept alone, or any earlier model, of unknown objective."""
    value = inf
    if start is None:
        loss, _, fit_intercept, C = objective.parts(2)
        own = rows.class_costs[label]
        labels, costs = np.arange(2, dtype=np.int32), np.array([rows.class_costs.sum() - own, own])
        intercept = (
            loss.best_intercept(labels, costs) if fit_intercept and inf > objective.C else 0.0
        )
        value = C * loss.evaluate(np.full(2, intercept), labels, costs)[0]
        start = np.zeros((1, rows.n_columns)), np.array([intercept])
    fit = LinearFit(
        start[0], start[1], Certificate(value, 0.0, 1.0, "stopped"), 0, None, None, None
    )
    return _without_support(fit, rows, objective)


def _without_support(fit: LinearFit, rows: Rows, objective: Objective) -> LinearFit:
    if objective.has_support_vectors and isinstance(rows, MemoryRows):
        return fit._replace(support=np.zeros(0, np.intp), dual_coef=np.zeros(0))
    return fit


def _joined(fits: list[LinearFit], n_rows: int) -> LinearFit:
    """Those of each class against the rest. Its `dual_coef` has a row for each."""
    coefs, intercepts, certificates, iterations, *_ = zip(*fits, strict=True)
    support, dual_coef = (None, None) if fits[0].support is None else _joint_support(fits, n_rows)
    model = np.concatenate(coefs), np.concatenate(intercepts)
    totals = Certificate.total(certificates), max(iterations)
    return LinearFit(*model, *totals, support, dual_coef, None, methods_of(fits))


def _joint_support(fits: list[Any], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    used = np.zeros(n_rows, np.bool_)
    for fit in fits:
        used[fit.support] = True
    places = np.cumsum(used) - 1
    dual_coef = np.zeros((len(fits), places[-1] + 1))
    for row, fit in zip(dual_coef, fits, strict=True):
        row[places[fit.support]] = fit.dual_coef
    return used.nonzero()[0], dual_coef
