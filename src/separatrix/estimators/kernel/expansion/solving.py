"""From a dual to a model with one score, f = Σ β K(x, ·) + b."""

from math import inf
from typing import Any

import numpy as np

from separatrix.certificate import Certificate
from separatrix.control import Control
from separatrix.estimators.kernel.linear import linear_plan
from separatrix.estimators.kernel.linear.fits import as_solution, nu_regression_fit, start_of
from separatrix.estimators.kernel.one_against_one import Solved
from separatrix.estimators.linear.fit import naming_bad_values, rows_in_memory
from separatrix.estimators.linear.regression import Regression, fit_regression
from separatrix.kernel.certificate.bounds import bounds_from_scores
from separatrix.kernel.dual import Dual, Solution
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.plan import METHODS, Plan
from separatrix.kernel.solver.workload import Workload
from separatrix.models.kernel import KernelModel
from separatrix.problems.kernels import Kernel

_NO_SUPPORT = np.zeros(0, np.intp), np.zeros(0)


def plan_for(
    matrix: KernelMatrix, size: int, repeats: int, cache_bytes: float, control: Control
) -> Plan:
    """For about `repeats` duals, of up to `size` coefficients."""
    order = np.arange(len(matrix.sizes))
    return Plan(Workload(matrix, order, 1, size, size, repeats, cache_bytes), METHODS, control)


def solve(
    matrix: KernelMatrix,
    dual: Dual,
    C: float,
    cache_bytes: float,
    control: Control,
    start: Solution | None,
) -> Solution:
    plan = plan_for(matrix, len(dual.rows), 1, cache_bytes, control)
    (path,) = plan.solve([dual], [C], control, [start])
    return path[0] if path else _unfitted(dual.times(C))


def _unfitted(dual: Dual) -> Solution:
    """For when the time is up: w = 0, with its best intercepts."""
    zeros = np.zeros(len(dual.rows))
    bounds, intercepts, _ = bounds_from_scores(dual, zeros, zeros, zeros, zeros, 0.0)
    return _intercept_only(intercepts.tolist(), Certificate(bounds.objective, -inf, inf, "stopped"))


def constant_fit(values: np.ndarray, epsilon: float) -> Solution | None:
    """If one number is within `epsilon` of all targets. No relative gap could prove that 0."""
    middle = float(values.min() / 2 + values.max() / 2)
    if np.abs(values - middle).max() > epsilon:
        return None
    return _intercept_only([middle], Certificate(0.0, 0.0, 0.0, "optimal"))


def without_bound(constant: Solution) -> Solution:
    """With a kernel that may be indefinite, an objective of zero need not be the least."""
    return constant._replace(certificate=Certificate(0.0, -inf, inf, "stationary"))


def _intercept_only(intercepts: list[float], certificate: Certificate) -> Solution:
    return Solution(*_NO_SUPPORT, intercepts, 0.0, certificate, 0, "intercept only")


def linear_plan_for(
    X: Any,
    values: np.ndarray,
    epsilon: float | None,
    size: int,
    repeats: int,
    cache_bytes: float,
    control: Control,
) -> Plan:
    """`plan_for` a regression with the linear kernel, given all rows' targets. ν-SVR has no ε."""

    def fit(dual: Dual, C: float, control: Control, start: Solution | None, name: str) -> Solution:
        rows, control.is_one_of_many = dual.rows[: len(dual.rows) // 2], repeats > 1
        own = X if np.array_equal(rows, np.arange(X.shape[0])) else X[rows]
        with naming_bad_values(X):
            stated = rows_in_memory(own, values[rows], dual.upper[: len(rows)], 2, centred=True)
            if epsilon is None:
                return nu_regression_fit(own, stated, dual, C, control, start)
            found = fit_regression(stated, Regression(C, epsilon), control, start_of(start, X))
        return as_solution(found, dual, name)

    work = Workload(KernelMatrix(), np.arange(X.shape[0]), 1, size, size, repeats, cache_bytes)
    return linear_plan(X, work, size, fit, control, is_nu=epsilon is None)


def solve_linear(
    X: Any,
    values: np.ndarray,
    epsilon: float | None,
    dual: Dual,
    C: float,
    cache_bytes: float,
    control: Control,
    start: Solution | None,
) -> Solution:
    plan = linear_plan_for(X, values, epsilon, len(dual.rows), 1, cache_bytes, control)
    (path,) = plan.solve([dual], [C], control, [start])
    return path[0] if path else _unfitted(dual.times(C))


def as_model(solution: Solution, kernel: Kernel, X: Any) -> Solved:
    """A row's two coefficients become one, and the intercept is the middle of the tube's edges."""
    by_row = np.bincount(solution.support, solution.dual_coef).astype(np.float64)
    support, coef = by_row.nonzero()[0], solution.weights
    if kernel.name == "linear" and coef is None:
        coef = by_row[support] @ X[support]
    model = KernelModel(
        kernel,
        support,
        None,
        np.array([len(support), 0], np.int32),
        by_row[None, support],
        np.array([sum(solution.intercepts) / len(solution.intercepts)]),
        coef=None if coef is None else coef[None],
    )
    norms, iterations = np.array([solution.norm]), np.array([solution.iterations])
    return Solved(model, solution.certificate, norms, iterations, solution.method)
