"""What the kernel regressions and the one-class SVM share: a fit of one dual, and its score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from separatrix.compute.threads import team
from separatrix.control import Control
from separatrix.estimators.kernel import training
from separatrix.estimators.kernel.base import KernelEstimator
from separatrix.estimators.kernel.expansion import solving
from separatrix.estimators.kernel.inputs import TrainingSet, checked_rows, rows_with_weight
from separatrix.estimators.kernel.pairs import Pair
from separatrix.estimators.reporting import control_for
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.inputs import Targets, row_count
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.kernel.dual import Dual, Solution
from separatrix.problems.kernels import Kernel

SHARED_RULES = rules.without(
    training.KERNEL_RULES, "class_weight", "decision_function_shape", "probability", "random_state"
)
RULES = SHARED_RULES | training.ONE_FIT_RULES

_ONLY_PAIR = Pair(0, 0, 1, np.zeros(0, np.intp), np.zeros(0))


class KernelExpansion(KernelEstimator):
    """A fitted model with one score a row."""

    @property
    def n_support_(self) -> np.ndarray:
        return self._fitted_model().n_support[:1]

    def _scores(self, X: Any) -> np.ndarray:
        return self._map_pair_scores(X, np.ravel)


class OneDual(KernelExpansion):
    """A subclass states its dual in `_solve`."""

    gamma: Any
    cache_size: float
    warm_start: bool
    n_iter_: Any

    def _fit(self, X: Any, targets_for: Callable[[int], Targets]) -> Control:
        """`targets_for` is given the number of rows."""
        training.refuse_unused(self)
        control = control_for(self, training.DEFAULT_TOL)
        with all_or_nothing(self), team(self.n_jobs):
            X = checked_rows(self, X)
            self._fit_checked(rows_with_weight(self, X, targets_for(row_count(X))), control)
        return control

    def _fit_checked(self, data: TrainingSet, control: Control) -> None:
        kernel = training.kernel_of(self, self.gamma, data.X, data.targets.sample_weights)
        start_for = training.earlier_fits(self, data) if self.warm_start else None
        start = None if start_for is None else start_for(_ONLY_PAIR)
        solution = self._solve(kernel, data, control, start)
        training.publish(self, data, solving.as_model(solution, kernel, data.X))
        self.n_iter_ = int(solution.iterations)

    def _solve(
        self, kernel: Kernel, data: TrainingSet, control: Control, start: Solution | None
    ) -> Solution:
        raise NotImplementedError

    def _solve_dual(
        self, dual: Dual, C: float, kernel: Kernel, X: Any, control: Control, start: Solution | None
    ) -> Solution:
        matrix = training.matrix_for(self, kernel, X)
        return solving.solve(matrix, dual, float(C), self.cache_size * 2.0**20, control, start)
