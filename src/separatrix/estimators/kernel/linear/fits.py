"""The linear solvers' fits as solutions of a dual. A ν form takes a few of them.

It has one variable more than its plain form: the margin ρ, or the tube's ε. With that fixed it is
the plain form, whose optimum is a convex function of it (Chang and Lin, Neural Computation 13,
2001, and 14, 2002).
"""

from math import nan
from typing import Any

import numpy as np

from separatrix.certificate import Certificate
from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.estimators.kernel.linear.search import Trial, minimise
from separatrix.estimators.linear.fit import LinearFit, Objective, fit_linear, rows_in_memory
from separatrix.estimators.linear.regression import Regression, fit_regression
from separatrix.kernel.dual import Dual, Solution

_INNER_SHARE = 0.02  # of the tolerance, for each fit
_LEAST_INNER_TOL, _MOST_INNER_STEPS = 1e-9, 2000
_ROUNDING = 2e-15  # of a sum of two terms, and of the factors on a fit's bounds


def start_of(start: Solution | None, X: Any) -> tuple[np.ndarray, np.ndarray] | None:
    if start is None or start.weights is None or len(start.weights) != X.shape[1]:
        return None
    return start.weights[None], np.array(start.intercepts)


def as_solution(fit: LinearFit, dual: Dual, name: str) -> Solution:
    """Of a fit on the dual's rows, each taken once."""
    assert fit.dual_coef is not None
    model = dual.rows[fit.support], fit.dual_coef, fit.intercept.tolist()
    norm = float(np.linalg.norm(fit.coef[0]))
    return Solution(*model, norm, fit.certificate, fit.iterations, name, fit.coef[0])


def nu_classification_fit(X: Any, dual: Dual, control: Control, start: Solution | None) -> Solution:
    """`X` has the dual's rows. At the margin ρ, the model is ρ times C-SVC's at C = 1 / ρ."""
    codes, mass = dual.groups.astype(np.int32), 2 * float(dual.totals[1])
    rows = rows_in_memory(X, codes, dual.upper - dual.lower, 2, centred=True)

    def trial_at(margin: float, best: Trial) -> Trial:
        # The objective is a small difference, so its terms need more digits.
        share = abs(best.upper) / (mass * best.x) if best.upper < 0 else 1e-3
        objective = Objective("hinge", 1 / margin)
        fit = fit_linear(rows, objective, _inner(control, min(share, 1.0)), _start_from(best.fit))
        return _trial(margin, fit, margin**2, -mass * margin, margin * _mass_of(fit) - mass)

    first = min(rows.squared_radius, 1.0) or 1.0
    if start is not None and start.intercepts[0] > start.intercepts[-1]:
        first = (start.intercepts[0] - start.intercepts[-1]) / 2
    best, certificate = minimise(trial_at, Trial(0.0, 0.0, 0.0, nan, None), first, control)
    return _solution(dual, X, best, best.x, (1.0, -1.0), certificate, control)


def nu_regression_fit(
    X: Any, rows: MemoryRows, dual: Dual, C: float, control: Control, start: Solution | None
) -> Solution:
    """`X` and `rows` are both those of the dual's first half."""
    (_, targets, weights, _), mass = rows.block, 2 * C * dual.totals[0]

    def trial_at(epsilon: float, best: Trial | None) -> Trial:
        earlier = _start_from(best.fit) if best else start_of(start, X)
        fit = fit_regression(rows, Regression(C, epsilon), _inner(control, 1.0), earlier)
        return _trial(epsilon, fit, 1.0, mass * epsilon, mass - _mass_of(fit))

    at_zero = trial_at(0.0, None)
    errors = np.abs(targets - X @ at_zero.fit.coef[0] - at_zero.fit.intercept)
    inside = max(1 - mass / (C * weights.sum()), 0.01)
    first = np.quantile(errors, inside, weights=weights, method="inverted_cdf")
    first = max(first, 1e-3 * errors.mean(), 1e-9 * np.ptp(targets))
    best, certificate = minimise(trial_at, at_zero, float(first), control)
    return _solution(dual, X, best, 1.0, (best.x, -best.x), certificate, control)


def _inner(control: Control, share: float) -> Control:
    """A fit that may take no step leaves the best intercept alone."""
    tol = max(_INNER_SHARE * share * control.tol, _LEAST_INNER_TOL)
    return control.subtask(tol, _MOST_INNER_STEPS if control.max_iter else 0)


def _start_from(fit: LinearFit | None) -> tuple[np.ndarray, np.ndarray] | None:
    return None if fit is None else (fit.coef, fit.intercept)


def _mass_of(fit: LinearFit) -> float:
    assert fit.dual_coef is not None
    return float(np.abs(fit.dual_coef).sum())


def _trial(x: float, fit: LinearFit, factor: float, term: float, slope: float) -> Trial:
    """Of a function that is `factor` times the fit's optimum, plus `term`."""
    upper, lower = factor * fit.certificate.objective, factor * fit.certificate.lower_bound
    rounding = _ROUNDING * (upper + abs(term))
    return Trial(x, upper + term + rounding, lower + term - rounding, slope, fit)


def _solution(
    dual: Dual,
    X: Any,
    best: Trial,
    scale: float,
    offsets: tuple[float, float],
    certificate: Certificate,
    control: Control,
) -> Solution:
    """The best fit's model, with each group's offset on its intercept, all times `scale`."""
    if (fit := best.fit) is None:
        nothing = dual.rows[:0], np.zeros(0), [0.0, 0.0], 0.0
        return Solution(*nothing, certificate, 0, "linear", np.zeros(X.shape[1]))
    w, intercepts = scale * fit.coef[0], [scale * (fit.intercept[0] + each) for each in offsets]
    model = dual.rows[fit.support], scale * fit.dual_coef, intercepts, float(np.linalg.norm(w))
    return Solution(*model, certificate, control.iterations, "linear", w)
