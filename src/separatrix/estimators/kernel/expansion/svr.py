"""Support vector regression with kernels."""

from math import inf
from typing import Any, Self

import numpy as np

from separatrix.control import Control
from separatrix.errors import NotSeparableError
from separatrix.estimators.kernel.expansion.base import RULES, KernelExpansion, OneDual
from separatrix.estimators.kernel.expansion.solving import constant_fit, solve_linear, without_bound
from separatrix.estimators.kernel.inputs import TrainingSet
from separatrix.estimators.kernel.training import matrix_for
from separatrix.estimators.lazy import RegressionScoring
from separatrix.estimators.reporting import warn_if_stopped
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.real_targets import as_real_targets
from separatrix.kernel.dual import Solution, nu_regression, regression
from separatrix.problems.kernels import Kernel

_RULES = RULES | {"C": rules.POSITIVE_OR_INFINITE, "epsilon": rules.NOT_NEGATIVE}
_NU_RULES = RULES | {"C": rules.POSITIVE, "nu": rules.SHARE}


class KernelRegressor(RegressionScoring, KernelExpansion):
    def predict(self, X: Any) -> np.ndarray:
        """The fitted function's value at each row."""
        return self._scores(X)


class SVR(KernelRegressor, OneDual):
    """Support vector regression with a kernel, solved to a proven optimum.

    Minimises ½‖w‖² + C Σ weight × max(0, |t - f| - ε) in the kernel's feature space, where t is a
    row's target.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each unit of error beyond `epsilon`. It is also the most that one row can add
        to a prediction under the RBF kernel, so it should grow with the spread of the targets.
        `inf` keeps every error within `epsilon`.
    epsilon : float, default=0.1
        The error that costs nothing, in the targets' units.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, max_time,
    warm_start, n_jobs
        As in `SVC`.

    Attributes
    ----------
    certificate_ : Certificate
        The objective, a lower bound on it, and the status.
    support_, support_vectors_, n_support_, dual_coef_, intercept_
        In scikit-learn's layout: a prediction is dual_coef_ @ K(support_vectors_, x) + intercept_.
    coef_ : ndarray of shape (1, n_features)
        For the linear kernel only.
    method_, gamma_, model_
        As in `SVC`.
    n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from separatrix import SVR
    >>> line = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1.0, 3.0, 5.0])
    >>> line.predict([[3]]).round(2), line.certificate_.status
    (array([7.]), 'optimal')
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float | None = None,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 1024,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows, or to a square matrix if the kernel is "precomputed"."""
        rules.check_parameters(self, _RULES)
        control = self._fit(X, lambda n_rows: as_real_targets(y, n_rows, sample_weight))
        warn_if_stopped(self.certificate_, control, self.n_iter_)
        return self

    def _solve(
        self, kernel: Kernel, data: TrainingSet, control: Control, start: Solution | None
    ) -> Solution:
        (X, targets), C, epsilon = data, float(self.C), float(self.epsilon)
        assert targets.values is not None
        if constant := constant_fit(targets.values, epsilon):
            return _as_proved(constant, self, kernel, X)
        dual = regression(np.arange(len(targets.values)), targets.values, targets.weights, epsilon)
        if kernel.name == "linear" and inf > C:
            limits = self.cache_size * 2.0**20, control
            return solve_linear(X, targets.values, epsilon, dual, C, *limits, start)
        try:
            return self._solve_dual(dual, C, kernel, X, control, start)
        except NotSeparableError:
            raise ValueError(
                f"C=inf needs a function that is within epsilon={epsilon:g} of every target, and "
                "none was found. Use a finite C, or a larger epsilon."
            ) from None


class NuSVR(KernelRegressor, OneDual):
    """`SVR` with a share of the rows in place of epsilon, solved to a proven optimum.

    Minimises ½‖w‖² + C ν n ε + C Σ weight × max(0, |t - f| - ε) over w, b and ε, where n is the sum
    of the weights.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lie outside the tube, and at least this share are support
        vectors, unless the tube has no width.
    C : float, default=1.0
        As in `SVR`, but finite.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, max_time,
    warm_start, n_jobs
        As in `SVC`.

    Attributes
    ----------
    epsilon_ : float
        The ε that was found. `SVR` gives the same model with it.
    certificate_, support_, dual_coef_, ...
        Those of `SVR`.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float | None = None,
        shrinking: bool = True,
        cache_size: float = 1024,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows, or to a square matrix if the kernel is "precomputed"."""
        rules.check_parameters(self, _NU_RULES)
        control = self._fit(X, lambda n_rows: as_real_targets(y, n_rows, sample_weight))
        warn_if_stopped(self.certificate_, control, self.n_iter_)
        return self

    def _solve(
        self, kernel: Kernel, data: TrainingSet, control: Control, start: Solution | None
    ) -> Solution:
        (X, targets), C = data, float(self.C)
        assert targets.values is not None
        if solution := constant_fit(targets.values, 0.0):
            solution = _as_proved(solution, self, kernel, X)
        else:
            rows = np.arange(len(targets.values))
            dual = nu_regression(rows, targets.values, targets.weights, float(self.nu))
            if kernel.name == "linear":
                limits = self.cache_size * 2.0**20, control
                solution = solve_linear(X, targets.values, None, dual, C, *limits, start)
            else:
                solution = self._solve_dual(dual, C, kernel, X, control, start)
        self.epsilon_ = max(solution.intercepts[0] - solution.intercepts[-1], 0.0) / 2
        return solution


def _as_proved(constant: Solution, estimator: OneDual, kernel: Kernel, X: Any) -> Solution:
    is_convex = kernel.name == "linear" or matrix_for(estimator, kernel, X).positive_semidefinite
    return constant if is_convex else without_bound(constant)
