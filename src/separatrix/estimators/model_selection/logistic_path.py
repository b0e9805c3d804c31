"""Logistic regression at many values of C."""

import warnings
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from separatrix.certificate import Certificate
from separatrix.control import Control
from separatrix.data.blocks import Rows
from separatrix.errors import SeparationWarning
from separatrix.estimators.linear.fit import DEFAULT_TOLS, Objective
from separatrix.estimators.linear.logistic import RULES, LogisticRegression
from separatrix.estimators.linear.path import Step, fit_path
from separatrix.estimators.linear.svc import RULES as SVC_RULES
from separatrix.estimators.linear.weightless import lags, widened
from separatrix.estimators.model_selection.linear_paths import automatic_axis
from separatrix.estimators.model_selection.tuning import COUNT_OR_LIST
from separatrix.estimators.reporting import control_for, warn_if_stopped
from separatrix.estimators.validation.parameters import check_parameters
from separatrix.linear.path import Stretch
from separatrix.linear.plan import solve
from separatrix.problems.constraints import L1, L2

_SET_BY_THE_PATH = ("C", "alpha", "firth", "warm_start")
_SPAN, _WIDE_SPAN = 1000.0, 100.0  # of C. With more columns than rows, the classes soon separate
_ENTRY_TOL, _SHORT_OF_ENTRY = 1e-9, 1e-6  # so that the free weights' errors let no other in


@dataclass(frozen=True, eq=False)
class LinearModelPath:
    """A linear model at many values of C.

    Attributes
    ----------
    Cs : ndarray of shape (n_Cs,)
    coefs : ndarray of shape (n_Cs, 1, n_features) or (n_Cs, n_classes, n_features)
        ``coefs[k]`` is the estimator's `coef_` at ``Cs[k]``.
    intercepts : ndarray of shape (n_Cs, 1) or (n_Cs, n_classes)
    certificates : list of Certificate
    classes : ndarray of shape (n_classes,)
    feature_names : ndarray of shape (n_features,) or None
        A data frame's column names.
    """

    Cs: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    certificates: list[Certificate] = field(repr=False)
    classes: np.ndarray
    feature_names: np.ndarray | None


def logistic_path(
    X: Any,
    y: Any,
    Cs: Any = 100,
    *,
    l1_ratio: float = 1.0,
    sample_weight: Any = None,
    **arguments: Any,
) -> LinearModelPath:
    """`LogisticRegression` at many values of C, each with its certificate.

    Parameters
    ----------
    X, y, sample_weight
        As in `LogisticRegression.fit`.
    Cs : int or list of float, default=100
        A list is kept in its order. A count is that many values, evenly spaced in log C. With an L1
        term they start where the first penalised weight enters, and span a factor of 1,000, or of
        100 if there are more columns than rows. Without one, they suit the columns' spread.
    l1_ratio : float, default=1.0
        The L1 share of the penalty: 1 is the lasso, and 0 is ridge.
    **arguments
        `LogisticRegression`'s others, such as `tol`, `penalty_factors` and `lower_bounds`.
        `max_iter` limits each point, and `max_time` the whole path.

    Returns
    -------
    LinearModelPath
        With `Cs`, `coefs`, `intercepts`, `certificates`, `classes` and `feature_names`.
    """
    for name in arguments:
        if name in _SET_BY_THE_PATH or name not in RULES:
            hint = " Give the values of C as Cs." if name in ("C", "alpha", "alphas") else ""
            raise TypeError(f"logistic_path() takes no argument {name!r}.{hint}")
    if arguments.get("penalty", "l1") is None:
        raise ValueError("A path needs a penalty. For none at its end, put inf among the Cs.")
    is_ridge = arguments.get("penalty") == "l2" and l1_ratio == 1.0
    model = LogisticRegression(l1_ratio=0.0 if is_ridge else l1_ratio, **arguments)
    return path_of(model, X, y, sample_weight, Cs)


def path_of(model: Any, X: Any, y: Any, sample_weight: Any, Cs: Any) -> LinearModelPath:
    """`model` is a linear estimator that nobody else holds. Its own C is not used."""
    if not COUNT_OR_LIST.accepts(Cs):
        raise ValueError(f"Cs must be {COUNT_OR_LIST.wording}. Got {Cs!r}.")
    check_parameters(model, RULES if isinstance(model, LogisticRegression) else SVC_RULES)
    objective = model._objective()._replace(C=1.0)
    control = replace(control_for(model, DEFAULT_TOLS[objective.loss]), listener=None)
    with model._training_rows(model._checked(X, y, sample_weight)) as (rows, targets):
        objective = model._constrained(objective, rows.n_columns, targets.given)
        trail: list[Step] = []
        if isinstance(Cs, Integral):
            Cs, trail = _spaced(rows, objective, int(Cs), control)
        Cs = np.array(Cs, float)
        order, n_scores = Cs.argsort(kind="stable"), 1 if rows.n_classes <= 2 else rows.n_classes
        coefs = np.zeros((len(Cs), n_scores, rows.n_columns))
        intercepts = np.empty((len(Cs), n_scores))
        certificates: list[Certificate] = []
        iterations = 0
        for stretch in fit_path(rows, targets, objective, Cs[order].tolist(), control, trail):
            own = order[len(certificates) :][: len(stretch.certificates)]
            coefs[own[:, None], :, stretch.columns] = stretch.weights.swapaxes(1, 2)
            intercepts[own] = stretch.intercepts
            certificates += stretch.certificates
            iterations = max(iterations, *stretch.iterations)
            if model.verbose:
                _print_points(Cs[own], stretch)
    given, names = targets.given, model._column_names()
    if given.present is not None:
        coefs, intercepts = (
            widened(each.swapaxes(0, 1), given, model._score_share).swapaxes(0, 1)
            for each in (coefs, intercepts)
        )
        intercepts = intercepts - lags(given.present, len(given.classes))
    if any(each.status == "separated" for each in certificates):
        message = "At C=inf no finite optimum exists: the classes are separated. Use a finite C."
        if certificates[0].status == "separated" and Cs.min() < np.inf:
            message = "No finite optimum exists: free columns separate the classes. Penalise them."
        warnings.warn(message, SeparationWarning, stacklevel=3)
    if stopped := [each for each in certificates if each.status == "stopped"]:
        worst = max(stopped, key=lambda each: each.relative_gap)
        warn_if_stopped(worst, control, iterations, names=names)
    certificates = [certificates[rank] for rank in order.argsort().tolist()]
    return LinearModelPath(Cs, coefs, intercepts, certificates, given.classes, names)


def _print_points(Cs: np.ndarray, stretch: Stretch) -> None:
    for C, weights, certificate in zip(Cs, stretch.weights, stretch.certificates, strict=True):
        used, gap = np.count_nonzero(weights), certificate.relative_gap
        print(f"C {C:10.4g}  weights {used:6d}  gap {gap:.2e}", flush=True)


def _spaced(
    rows: Rows, objective: Objective, count: int, control: Control
) -> tuple[np.ndarray, list[Step]]:
    """The values of C, and the model at the first if that had to be fitted."""
    if objective.l1_ratio and rows.n_classes > 1:
        factors = np.geomspace(1, _WIDE_SPAN if rows.n_columns > rows.n_rows else _SPAN, count)
        if objective.constraints is not None:
            entry = _first_entry(rows, objective, control)
            return entry.C * factors, [entry]
        is_joint = objective.loss == "logistic" or rows.n_classes == 2
        each = [rows] if is_joint else map(rows.one_against_rest, range(rows.n_classes))
        pull = max(_largest_pull(objective, one) for one in each)
        return (objective.l1_ratio / pull if pull else 1.0) * factors, []
    rows.check_values()
    values = automatic_axis(rows, objective.loss, [objective.l1_ratio]).values
    return np.geomspace(values[0] / 100, values[-1], count), []  # from where weights are near zero


def _first_entry(rows: Rows, objective: Objective, control: Control) -> Step:
    """The model of the free columns alone, and the last C at which it is the optimum."""
    problem = objective.on(rows)
    penalty, least = problem.column_penalty, problem.intercept_alone()[:-1]
    unpenalised = penalty.holding(~penalty.is_free, least).with_strengths(0.0, 0.0)
    alone = problem.changed(penalty=unpenalised)
    parameters = solve(alone, control.subtask(_ENTRY_TOL)).parameters
    slopes = alone.evaluate(parameters).gradient[:-1]
    pulls = penalty.with_strengths(0.0, 0.0).excess_pulls(parameters[:-1], slopes).ravel()
    resistances = penalty.terms[L1] + penalty.terms[L2] * np.abs(least).ravel()
    pull = (pulls[~penalty.is_free] / resistances[~penalty.is_free]).max(initial=0.0)
    return Step(
        (1.0 - _SHORT_OF_ENTRY) / pull if pull else 1.0,
        np.column_stack(problem.model_of(parameters)),
    )


def _largest_pull(objective: Objective, rows: Rows) -> float:
    """With the intercept alone. An l1 above it leaves every weight at zero."""
    problem = objective.on(rows)
    return float(np.abs(problem.evaluate(problem.intercept_alone()).gradient[:-1]).max())
