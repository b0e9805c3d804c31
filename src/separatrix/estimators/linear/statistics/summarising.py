"""From a fitted logistic model's `Estimates` to its `Summary`, in any units."""

from collections.abc import Mapping, Sequence
from math import log, nan
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc, ndtr, ndtri

from separatrix.estimators.linear.statistics.profiles import profile_figures
from separatrix.linear.statistics.information import MOST_PARAMETERS
from separatrix.models.estimates import Estimates
from separatrix.models.summary import AT_BOUND, BOUND_MARKS, FIXED, INTERCEPT, JointTest, Summary

_MOST_NAMES = 12
_UNBOUNDED_SHARE = 1e-8  # of a term's variance; rounding leaves far less in the other terms
_SINGULAR = 1e-13  # the least ratio of a correlation matrix's eigenvalues

REMARKS = {
    "penalised": "There are no standard errors or p-values, because the penalty shrinks the "
    "coefficients towards zero on purpose, and the usual formulas do not hold for them. For those, "
    "fit with C=inf (-C inf), or with Firth's correction.",
    "wide": f"There are no standard errors or p-values: the limit for them is {MOST_PARAMETERS:,} "
    "coefficients.",
    "unfinished": "There are no standard errors or p-values, because the fit stopped before it "
    "reached the optimum.",
    "singular": "There are no standard errors or p-values, because some columns are too nearly "
    "collinear, or the classes too nearly separated, for float64.",
    "unproved": "The fit reached the limit of float64 before it proved its optimum. Some columns "
    "may be nearly collinear.",
    "late": "There are no standard errors or p-values, because max_time left no time for them.",
    "one_class": "There are no standard errors or p-values, because only one class has weight.",
    "firth": "The coefficients have Firth's correction. The likelihood is without Firth's term.",
    "profiled": "The intervals are from the profile of Firth's likelihood, and the p-values from "
    "its ratios, not from z.",
    "clustered": "The standard errors allow for rows that are alike within a group. The "
    "likelihood does not, so the test of the whole model is Wald's.",
    "few_groups": "With under 30 groups, such errors tend to be too small.",
    "sampled": "Class weights, and weights that are not whole numbers, are taken for sampling "
    "weights. They have sandwich errors, and no AIC, BIC or likelihood-ratio test.",
    "bound": "A weight on an active bound has no standard error or p-value. The other figures are "
    "those of a model in which it is fixed there.",
    "weights": "A weight of k counts as k rows.",
    # Only models from before the sandwich errors for sampling weights have this one.
    "class_weight": "class_weight counts as repeated rows too, so the figures describe the "
    "reweighted classes and not the data as it was sampled.",
}


class Terms(NamedTuple):
    """The table's lines: `matrix` @ [intercept, *coef]. `features` names the model's columns.

    `groups` are the lines of each of the user's terms, such as a category.
    """

    names: Sequence[str]
    matrix: Any
    features: Sequence[str]
    groups: Mapping[str, range] = {}

    @classmethod
    def of_features(cls, features: Sequence[str]) -> "Terms":
        return cls([INTERCEPT, *features], sp.eye_array(1 + len(features), format="csr"), features)


def summarise(model: Any, terms: Terms, alpha: float, robust: bool) -> Summary:
    """`model.inference_` is the `Estimates`, or the key of the remark on why there are none."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must be between 0 and 1, such as 0.05. Got {alpha!r}.")
    if not model.fit_intercept and terms.matrix[[0]].count_nonzero() == 1:
        groups = {name: range(own.start - 1, own.stop - 1) for name, own in terms.groups.items()}
        terms = Terms(terms.names[1:], terms.matrix[1:], terms.features, groups)
    classes, estimates = model.classes_.tolist(), model.inference_
    if model._present is not None and not isinstance(estimates, str):  # the others had no weight
        classes = [classes[place] for place in model._present]
    title = f"Log odds of {classes[1] if len(classes) == 2 else 'each class'} against {classes[0]}"
    marks = _bound_marks(model, terms)
    bounds = {"bound": [BOUND_MARKS[mark] for mark in marks.flat]} if marks.any() else {}
    if isinstance(estimates, str):
        coef = np.column_stack([model.intercept_, model._dense_coef()]) @ terms.matrix.T
        columns = _columns(classes, terms, coef, np.full(coef.shape, nan), alpha)
        title = title if len(classes) == 2 else "The softmax coefficients of each class"
        return Summary(title, columns | bounds, alpha, [REMARKS[estimates]], [], [])

    coef, variances = estimates.coef @ terms.matrix.T, _variances(terms, estimates.covariance)
    drifts = np.array([np.square(terms.matrix @ each).sum(axis=1) for each in estimates.unbounded])
    separated = drifts > _UNBOUNDED_SHARE * variances
    collinear = (variances == 0) & ~separated & (marks == 0)
    if robust := robust or estimates.needs_sandwich:
        variances = _variances(terms, estimates.robust_covariance)
    coef[separated | collinear] = variances[separated | collinear] = nan
    variances = np.where(marks, nan, variances)
    separated_names, collinear_names = (
        [terms.names[place] for place in np.flatnonzero(flags.any(axis=0))]
        for flags in (separated, collinear)
    )
    notes = _collinear_notes(estimates, terms) + [REMARKS[key] for key in estimates.remarks]
    notes += [REMARKS["bound"]] * bool(model._held is not None and AT_BOUND in model._held)
    if separated_names:
        notes.insert(0, _separation_note(separated_names))
    profiled = np.full((3, *coef.shape), nan)
    if "firth" in estimates.remarks:
        if not robust:
            profiled = np.where(
                np.isnan(coef), nan, profile_figures(estimates, terms.matrix, alpha)
            )
        notes += _profile_notes(terms, np.isnan(profiled[0]) & ~np.isnan(coef), profiled)
    if estimates.n_groups:
        title += f", with standard errors clustered in {estimates.n_groups:,} groups"
    elif robust:
        title += ", with robust standard errors"
    return Summary(
        title,
        _columns(classes, terms, coef, np.sqrt(np.maximum(variances, 0.0)), alpha, profiled)
        | bounds,
        alpha,
        notes,
        separated_names,
        collinear_names,
        **_statistics(estimates),
        joint_tests=_joint_tests(classes, terms, np.where(marks, nan, coef), estimates, robust),
    )


def _bound_marks(model: Any, terms: Terms) -> np.ndarray:
    """For each line of each class: the least mark of the weights that it is made of."""
    if model._held is None:
        return np.zeros((1, len(terms.names)), np.int8)
    held = np.column_stack([np.zeros(len(model._held), np.int8), model._held])
    if len(held) > 1 and not isinstance(model.inference_, str):
        held = np.minimum(held[1:], held[:1])
    uses = abs(terms.matrix)
    is_held, is_fixed = (1.0 * (held < mark) @ uses.T == 0 for mark in (AT_BOUND, FIXED))
    return np.where(is_fixed, FIXED, AT_BOUND * is_held) * (uses.sum(axis=1) > 0)


def _joint_tests(
    classes: list[Any], terms: Terms, coef: np.ndarray, estimates: Estimates, robust: bool
) -> list[JointTest]:
    """Wald's, of the lines that have an estimate. There is none where one of them is separated."""
    tests = []
    covariances = estimates.robust_covariance if robust else estimates.covariance
    for label, own, covariance, drift in zip(
        classes[-len(coef) :], coef, covariances, estimates.unbounded, strict=True
    ):
        for name, lines in terms.groups.items():
            if len(lines) > 1:
                matrix = terms.matrix[lines.start : lines.stop]
                block, known = matrix @ (matrix @ covariance).T, ~np.isnan(own[lines])
                drifts = np.square(matrix @ drift).sum(axis=1)
                figures = nan, len(lines), nan
                if known.any() and not (drifts > _UNBOUNDED_SHARE * block.diagonal()).any():
                    figures = _wald(own[lines][known], block[np.ix_(known, known)])
                tests.append(JointTest(label, name, *figures))
    return tests


def _wald(coef: np.ndarray, covariance: np.ndarray) -> tuple[float, int, float]:
    """χ², its degrees of freedom and the p-value. Too few groups leave the test undefined."""
    errors = np.sqrt(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / np.outer(errors, errors))
    if variances[0] <= _SINGULAR * variances[-1]:
        return nan, len(coef), nan
    statistic = float(np.sum(np.square(coef / errors @ axes) / variances))
    return statistic, len(coef), float(chdtrc(len(coef), statistic))


def _variances(terms: Terms, covariances: np.ndarray) -> np.ndarray:
    matrix = terms.matrix
    return np.array([matrix.multiply(matrix @ each).sum(axis=1) for each in covariances])


def _columns(
    classes: list[Any],
    terms: Terms,
    coef: np.ndarray,
    errors: np.ndarray,
    alpha: float,
    profiled: Any = nan,
) -> dict[str, list[Any]]:
    """`profiled` holds the p-values and the intervals' ends that take the place of Wald's."""
    reach = -ndtri(alpha / 2) * errors
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        wald = 2 * ndtr(-np.abs(coef / errors)), coef - reach, coef + reach
        p_values, lower, upper = np.where(np.isnan(profiled), wald, profiled)
        figures = {
            "coef": coef,
            "std_error": errors,
            "z": coef / errors,
            "p_value": p_values,
            "ci_lower": lower,
            "ci_upper": upper,
            "odds_ratio": np.where(np.isnan(errors), nan, np.exp(coef)),
            "odds_ratio_lower": np.exp(lower),
            "odds_ratio_upper": np.exp(upper),
        }
    return {
        "class": [label for label in classes[-len(coef) :] for _ in terms.names],
        "term": list(terms.names) * len(coef),
    } | {name: values.ravel().tolist() for name, values in figures.items()}


def _statistics(estimates: Estimates) -> dict[str, float]:
    fitted, null = estimates.log_likelihood, estimates.null_log_likelihood
    freedom = estimates.n_parameters - estimates.n_null_parameters
    statistic = (
        2 * (fitted - null) if estimates.test_statistic is None else estimates.test_statistic
    )
    p_value = float(chdtrc(freedom, np.maximum(statistic, 0.0))) if freedom else nan
    deviance = nan if "sampled" in estimates.remarks else -2 * fitted  # it scales with the weights
    return {
        "n_rows": estimates.n_rows,
        "log_likelihood": fitted,
        "null_log_likelihood": null,
        "aic": 2 * estimates.n_parameters + deviance,
        "bic": log(estimates.n_rows) * estimates.n_parameters + deviance,
        "pseudo_r2": 1 - fitted / null,
        "wald_p_value" if estimates.needs_sandwich else "lr_p_value": p_value,
    }


def _listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(repr, names[:_MOST_NAMES])) + more


def _separation_note(names: list[str]) -> str:
    return (
        f"Separated: {_listing(names)}. Some rows' classes are predicted perfectly, so these terms "
        "have no finite estimate. Firth's correction (firth=True, or --firth) gives them one."
    )


def _profile_notes(terms: Terms, is_walds: np.ndarray, profiled: np.ndarray) -> list[str]:
    caution = "are Wald's, which are rough for a term that separates the classes."
    if np.isnan(profiled).all():
        return [f"The tests and intervals {caution}"]
    names = [terms.names[place] for place in np.flatnonzero(is_walds.any(axis=0)).tolist()]
    return [REMARKS["profiled"]] + [f"Those of {_listing(names)} {caution}"] * bool(names)


def _collinear_notes(estimates: Estimates, terms: Terms) -> list[str]:
    names, notes = [INTERCEPT, *terms.features], []
    for term, others in list(estimates.collinear.items())[:_MOST_NAMES]:
        cause = f"follows from {_listing([names[o] for o in others])}" if others else "is constant"
        notes.append(f"Collinear: {names[term]!r} {cause}. The table is that of a fit without it.")
    if rest := [names[term] for term in list(estimates.collinear)[_MOST_NAMES:]]:
        notes.append(f"Also collinear, and left out: {_listing(rest)}.")
    return notes
