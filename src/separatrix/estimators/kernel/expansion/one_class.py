"""The one-class SVM (Schölkopf et al., Neural Computation 13, 2001)."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from separatrix.certificate import relative_gap
from separatrix.control import Control
from separatrix.estimators.kernel.expansion.base import RULES, OneDual
from separatrix.estimators.kernel.inputs import TrainingSet
from separatrix.estimators.reporting import warn_if_stopped
from separatrix.estimators.validation.parameters import SHARE, check_parameters
from separatrix.estimators.validation.real_targets import unlabelled
from separatrix.kernel.dual import Solution, one_class
from separatrix.problems.kernels import Kernel

_RULES = RULES | {"nu": SHARE}
_AROUND_THE_ORIGIN = (
    "at the limit of float64. If the rows surround the origin in the kernel's feature space, as "
    "centred ones do under the linear kernel, the best w is zero. Use kernel='rbf'"
)
_CLEARANCE = 1e-10  # of the intercept; far above the rounding of a score


class OneClassSVM(OutlierMixin, OneDual):
    """The region that holds all but a share of the rows, solved to a proven optimum.

    Minimises ½‖w‖² + ν n b + Σ weight × max(0, -f) in the kernel's feature space, where n is the
    sum of the weights. That is LIBSVM's scaling, and its optimum is negative.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training rows are outliers, however early the fit stops. At least
        this share are support vectors.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, max_time,
    warm_start, n_jobs
        As in `SVC`.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        `score_samples` less `decision_function`, which is -intercept_.
    certificate_, support_, dual_coef_, ...
        Those of `SVR`.

    Examples
    --------
    >>> from separatrix import OneClassSVM
    >>> usual = OneClassSVM(nu=0.1).fit([[0.0], [0.1], [0.2], [0.3]])
    >>> usual.predict([[0.3], [5.0]]), usual.certificate_.status
    (array([ 1, -1]), 'optimal')
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float | None = None,
        nu: float = 0.5,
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
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows, or to a square matrix if the kernel is "precomputed".

        `y` is ignored.
        """
        check_parameters(self, _RULES)
        control = self._fit(X, lambda n_rows: unlabelled(n_rows, sample_weight))
        limit = None if self.kernel == "rbf" else _AROUND_THE_ORIGIN
        warn_if_stopped(self.certificate_, control, self.n_iter_, limit)
        return self

    def _solve(
        self, kernel: Kernel, data: TrainingSet, control: Control, start: Solution | None
    ) -> Solution:
        weights = data.targets.weights
        dual = one_class(np.arange(len(weights)), weights, float(self.nu))
        solution = self._solve_dual(dual, 1.0, kernel, data.X, control, start)
        return _with_boundary_inside(solution, dual.totals[0], control.tol)

    @property
    def offset_(self) -> np.ndarray:
        return -self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score, which is negative for an outlier."""
        return self._scores(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """The score without its intercept. It is lower for a more unusual row."""
        return self._scores(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an outlier, and 1 for a row inside the boundary or on it."""
        return np.where(self._scores(X) < 0, -1, 1)


def _with_boundary_inside(solution: Solution, total: float, tol: float) -> Solution:
    """The best intercept leaves at most a share ν outside. Raise it clear of all rounding.

    That adds at most total × the rise to the objective, which comes off the bound.
    """
    (intercept,), proof = solution.intercepts, solution.certificate
    rise = _CLEARANCE * abs(intercept)
    if proof.status == "optimal":
        rise = min(rise, (tol - proof.relative_gap) * abs(proof.objective) / (2 * total))
    bound = float(proof.lower_bound - total * rise)
    proof = replace(proof, lower_bound=bound, relative_gap=relative_gap(proof.objective, bound))
    return solution._replace(intercepts=[intercept + rise], certificate=proof)
