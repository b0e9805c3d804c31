"""A linear regression in units that suit the solvers, whose loss has its corner at a scale of 1."""

from math import frexp, inf
from typing import NamedTuple

import numpy as np

from separatrix.control import Control
from separatrix.data.blocks import Rows
from separatrix.estimators.linear.fit import LinearFit, fit_problem
from separatrix.linear.problem import Problem
from separatrix.problems.losses.hinge import Tube
from separatrix.problems.penalty import Penalty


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
        return Problem(rows.in_units_of(unit), *stated)


def fit_regression(
    rows: Rows,
    objective: Regression,
    control: Control,
    start: tuple[np.ndarray, np.ndarray] | None = None,
    wants_support: bool = True,
) -> LinearFit:
    """As `fit_linear`, for rows with real targets."""
    unit = _unit_of(rows, objective.fit_intercept)
    start = start and (start[0] / unit, start[1] / unit)
    fit = fit_problem(objective.on(rows, unit), wants_support, control, start)
    dual_coef = None if fit.dual_coef is None else fit.dual_coef / unit
    return fit._replace(coef=unit * fit.coef, intercept=unit * fit.intercept, dual_coef=dual_coef)


def _unit_of(rows: Rows, fit_intercept: bool) -> float:
    """Near the targets' typical deviation. A power of two divides them without rounding."""
    targets, costs = rows.stand_ins
    deviations = np.abs(targets - np.median(targets) if fit_intercept else targets)
    typical = np.median(deviations) or np.average(deviations, weights=costs)
    return 2.0 ** frexp(max(typical, 1e-30 * deviations.max()))[1]
