"""From a dual to a model with one score, f = Σ β K(x, ·) + b."""

from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.certificate import Certificate
from separatrix.control import Control
from separatrix.estimators.kernel.one_against_one import Solved
from separatrix.estimators.linear.fit import naming_bad_values, rows_in_memory
from separatrix.estimators.linear.regression import Regression, fit_regression
from separatrix.kernel.certificate import Evaluation
from separatrix.kernel.dual import Dual, Solution
from separatrix.kernel.matrix import KernelMatrix
from separatrix.kernel.plan import METHODS, Plan
from separatrix.kernel.solver.workload import Workload
from separatrix.models.kernel import KernelModel
from separatrix.problems.kernels import Kernel

if TYPE_CHECKING:  # svm-train does without scikit-learn, which is slow to import
    from separatrix.estimators.validation.inputs import Targets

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
    if path:
        return path[0]
    at_zero = Evaluation(matrix, dual.times(C), np.zeros(len(dual.rows)))  # the time is up
    certificate = Certificate(at_zero.bounds.objective, -inf, inf, "stopped")
    return _intercept_only(at_zero.intercepts.tolist(), certificate)


def constant_fit(values: np.ndarray, epsilon: float) -> Solution | None:
    """If one number is within `epsilon` of all targets. No relative gap could prove that 0."""
    middle = float(values.min() / 2 + values.max() / 2)
    if np.abs(values - middle).max() > epsilon:
        return None
    return _intercept_only([middle], Certificate(0.0, 0.0, 0.0, "optimal"))


def _intercept_only(intercepts: list[float], certificate: Certificate) -> Solution:
    return Solution(*_NO_SUPPORT, intercepts, 0.0, certificate, 0, "intercept only")


def solve_linear(
    X: Any, targets: "Targets", objective: Regression, control: Control, start: Solution | None
) -> Solution:
    """SVR with the linear kernel, which needs no kernel matrix."""
    first = None
    if start is not None and start.weights is not None and len(start.weights) == X.shape[1]:
        first = start.weights[None], np.array(start.intercepts)
    assert targets.values is not None
    with naming_bad_values(X):
        rows = rows_in_memory(X, targets.values, targets.weights, 2, centred=True)
        fit = fit_regression(rows, objective, control, first)
    assert fit.support is not None and fit.dual_coef is not None
    model = fit.support, fit.dual_coef, fit.intercept.tolist(), float(np.linalg.norm(fit.coef))
    return Solution(*model, fit.certificate, fit.iterations, "linear", fit.coef[0])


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
