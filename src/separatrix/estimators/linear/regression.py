"""A linear regression in units that suit the solvers, whose loss has its corner at a scale of 1."""

from dataclasses import replace
from math import frexp, fsum, inf, sqrt
from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.control import Control
from separatrix.data.blocks import Rows
from separatrix.estimators.linear.fit import LinearFit, fit_problem
from separatrix.linear.problem import Problem
from separatrix.problems.losses.hinge import Tube
from separatrix.problems.penalty import Penalty

_FAR = 100.0  # units, from which the targets' rounding would cloud the proof
_LEAVING_ROOM = 0.9  # of the tolerance, for rounding the intercept as the origin is added back


class Regression(NamedTuple):
    """Minimise ½‖w‖² + C Σ cost × max(0, |t - f| - ε), or with that loss squared."""

    C: float
    epsilon: float
    is_squared: bool = False
    fit_intercept: bool = True

    def on(self, rows: Rows, unit: float) -> Problem:
        """For targets, w and b that are measured in `unit`. Its objective is still the caller's."""
        goal = -self.epsilon / unit
        loss = Tube(0.5, inf, goal) if self.is_squared else Tube(0.0, 1.0, goal)
        C = self.C if self.is_squared else self.C / unit
        stated = loss, Penalty(0.0, 1 / C), self.fit_intercept, C * unit * unit
        return Problem(rows, *stated)

    def most_rise(self, objective: float, total_cost: float, shift: float) -> float:
        """Of the objective, when the intercept moves by `shift`."""
        cost = 1.01 * self.C * total_cost
        return shift * (2 * sqrt(cost * objective) + cost * shift if self.is_squared else cost)


def fit_regression(
    rows: Rows,
    objective: Regression,
    control: Control,
    start: tuple[np.ndarray, np.ndarray] | None = None,
    wants_support: bool = True,
) -> LinearFit:
    """As `fit_linear`, for rows with real targets."""
    unit, origin = _unit_and_origin(rows, objective)
    start = start and (start[0] / unit, (start[1] - origin) / unit)
    problem = objective.on(rows.in_units_of(unit, origin), unit)
    own = replace(control, tol=_LEAVING_ROOM * control.tol) if origin else control
    fit = fit_problem(problem, wants_support, own, start)
    intercept, certificate = origin + unit * fit.intercept, fit.certificate
    if origin:
        moved = abs(fsum([intercept[0], -origin, -unit * fit.intercept[0]]))
        rise = objective.most_rise(certificate.objective, rows.class_costs[0], moved)
        bounds = certificate.objective + rise, certificate.lower_bound
        certificate = Certificate.from_bounds(*bounds, control.tol)
    dual_coef = None if fit.dual_coef is None else fit.dual_coef / unit
    return fit._replace(
        coef=unit * fit.coef, intercept=intercept, certificate=certificate, dual_coef=dual_coef
    )


def _unit_and_origin(rows: Rows, objective: Regression) -> tuple[float, float]:
    """Near the targets' typical deviation, and their middle if that dwarfs it. Neither rounds them.

    The unit is a power of two, and a difference of numbers within a factor of two is exact.
    """
    targets, costs = rows.stand_ins
    middle = float(np.median(targets)) if objective.fit_intercept else 0.0
    deviations = np.abs(targets - middle)
    typical = np.median(deviations) or np.average(deviations, weights=costs)
    unit = 2.0 ** frexp(max(typical, 1e-30 * deviations.max()))[1]
    is_far = abs(middle) > max(_FAR * unit, 2.01 * deviations.max())
    has_loss = np.ptp(targets) > 2 * objective.epsilon  # an objective of zero allows no rounding
    return unit, middle if is_far and has_loss else 0.0
