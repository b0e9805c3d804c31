"""A linear problem on rows: minimise penalty(w) + Σ cost × loss(w·x + b).

The user's objective is `unit` times this one. `unit` is C, which so divides the penalty instead of
multiplying the costs: one set of rows serves every C, and C = ∞ is a penalty of zero.
"""

from math import isfinite, nan
from typing import Any, NamedTuple

import numpy as np

from separatrix.caching import cached_property
from separatrix.compute.jit import compiled, portable
from separatrix.compute.precise import precise_dot
from separatrix.data.blocks import Block, MemoryRows, Rows
from separatrix.data.matrix import filled
from separatrix.data.passes.gradient import PassSums, evaluate_two_classes, slope_sums
from separatrix.problems.constraints import ColumnPenalty
from separatrix.problems.losses import Loss
from separatrix.problems.penalty import Penalty, weight_penalty

_LEAST_GAIN = 1e-6  # of the objective


class Evaluation(NamedTuple):
    parameters: np.ndarray
    objective: float
    gradient: np.ndarray  # of everything but the L1 term
    class_sums: np.ndarray | None  # see `add_class_sums`; None from a rough pass
    scores: np.ndarray | None  # where keeping them costs little; float32 from a rough pass
    slopes_squared: float  # these two only from an exact pass with two classes
    slopes_dot_scores: float

    @property
    def is_rough(self) -> bool:
        return self.class_sums is None

    @property
    def noise(self) -> float:
        """Relative changes of the objective below this may be rounding error."""
        return 1e-13 if self.class_sums is not None else 3e-7

    def has_outrun_precision(self, decrease: float) -> bool:
        """Is a rough pass too coarse to find an expected `decrease`?"""
        return self.class_sums is None and not decrease > 1e-10 * self.objective


def inner(left: Any, right: Any) -> float:
    """`np.vdot` at half its overhead. With two classes, intercepts are plain numbers."""
    if isinstance(left, float):
        return left * right
    return float(left.dot(right) if left.ndim == 1 else np.vdot(left, right))


@compiled
def _add_many_class_sums(slopes: np.ndarray, targets: np.ndarray, class_sums: np.ndarray) -> None:
    for row in range(len(slopes)):
        for k in range(slopes.shape[1]):
            class_sums[targets[row], k] += slopes[row, k]
    for k in range(len(class_sums)):
        class_sums[k, k] = 0.0


def add_class_sums(slopes: np.ndarray, targets: np.ndarray, class_sums: np.ndarray) -> None:
    """class_sums[j, k] += the multipliers with which rows of class j push against class k."""
    if slopes.ndim == 1:
        up, down, _ = slope_sums(slopes)
        class_sums[0, 1] += up
        class_sums[1, 0] += down
    else:
        _add_many_class_sums(slopes, targets, class_sums)


def _evaluate(
    block: Block, loss: Any, parameters: np.ndarray, kept_scores: np.ndarray | None
) -> PassSums:
    if parameters.ndim == 1:
        scores = None if kept_scores is None else block.own(kept_scores)
        return evaluate_two_classes(block, loss.traits, parameters, scores)
    n_classes = parameters.shape[1]
    total = 0.0
    gradient = filled(parameters.shape, 0.0)
    class_sums = np.zeros((n_classes, n_classes))
    for chunk in block.chunks(n_classes):
        scores = chunk.matrix.scores(parameters)
        value, slopes = loss.evaluate(scores, chunk.targets, chunk.costs)
        total += value
        chunk.matrix.add_combination(slopes, gradient)
        add_class_sums(slopes, chunk.targets, class_sums)
        if kept_scores is not None:
            chunk.own(kept_scores)[:] = scores
    return PassSums(total, gradient, class_sums, nan, nan)


@compiled(reorder=True)
def _penalise(
    gradient: np.ndarray, parameters: np.ndarray, n_weights: int, l1: float, l2: float
) -> tuple[float, float]:
    """Add the L2 term's gradient. Returns the penalty, and the loss's gradient's squared length."""
    penalty = size = 0.0
    for index in range(n_weights):
        weight = parameters[index]
        penalty += weight_penalty(weight, l1, l2)
        size += gradient[index] * gradient[index]
        gradient[index] += l2 * weight
    return penalty, size


def _loss_value(block: Block, loss: Loss, parameters: np.ndarray) -> float:
    return sum(
        loss.evaluate(matrix.scores(parameters), targets, costs)[0]
        for matrix, targets, costs, _ in block.chunks(parameters[-1].size)
    )


@portable
def gap_to_reach(tol: float, objective: float, baseline: float, l2_term: float) -> float:
    """`tol` of the objective, or less where the weights have gained little over the baseline.

    With a tiny C, zero weights are within `tol` of the optimum, and useless for ranking. At the
    optimum the gain is at least the L2 term, which is free of cancellation.
    """
    return tol * min(objective, 10.0 * max(baseline - objective - 1e-14 * objective, l2_term))


@portable
def wants_every_digit(entries: int, tol: float) -> bool:
    """On so few entries it costs next to nothing."""
    return entries <= 4000 and tol <= 1e-6


class Problem:
    """Parameters are the weights and then the intercept, which applies to *centred* rows."""

    def __init__(
        self,
        rows: Rows,
        loss: Loss,
        penalty: Penalty,
        fit_intercept: bool = True,
        unit: float = 1.0,
    ) -> None:
        self.rows, self.loss, self.penalty = rows, loss, penalty
        self.fit_intercept, self.unit = fit_intercept, unit
        width, n_scores = rows.n_columns + 1, rows.n_scores
        self.n_scores = n_scores
        self.is_constrained = type(penalty) is ColumnPenalty
        self.is_smooth_with_l2 = loss.is_smooth and penalty.l2 > 0 and not penalty.l1
        self.shape: tuple[int, ...] = (width,) if n_scores == 1 else (width, n_scores)
        few_scores = rows.n_rows * n_scores <= max(1 << 19, rows.entries // 40)
        self.keeps_scores = few_scores and isinstance(rows, MemoryRows)
        # float32 can't tell separated rows apart, or find a hinge's narrow corner.
        self.has_rough_pass = (
            rows.is_worth_packing and getattr(loss, "width", 1.0) > 1e-3 and bool(penalty)
        )

    @property
    def column_penalty(self) -> ColumnPenalty:
        assert isinstance(self.penalty, ColumnPenalty)
        return self.penalty

    def changed(self, **changes: Any) -> "Problem":
        names = "rows", "loss", "penalty", "fit_intercept", "unit"
        return Problem(**{name: getattr(self, name) for name in names} | changes)

    def evaluate(self, parameters: np.ndarray, rough: bool = False) -> Evaluation:
        """One pass. A `rough` one is in float32, where that pays."""
        rows, class_sums, sums = self.rows, None, [nan, nan]
        if rough := rough and self.has_rough_pass:
            assert isinstance(rows, MemoryRows)
            value, gradient, scores = rows.packed.evaluate(self.loss, parameters)
        else:
            scores = np.empty((rows.n_rows, *self.shape[1:])) if self.keeps_scores else None
            value, gradient, class_sums, *sums = rows.sum(
                _evaluate, self.loss, parameters, scores, part_size=parameters.size
            )
        n_weights = parameters.size - parameters.size // len(parameters)
        strengths = (0.0, 0.0) if self.is_constrained else self.penalty
        penalty, size = _penalise(gradient.ravel(), parameters.ravel(), n_weights, *strengths)
        if self.is_constrained:
            penalty = self.penalty.value(parameters[:-1])
            gradient[:-1] += self.penalty.l2_gradient(parameters[:-1])
        if not isfinite(value + size):
            if rough:
                return self.evaluate(parameters)
            rows.check_values()
        if not self.fit_intercept:
            gradient[-1] = 0.0
        return Evaluation(parameters, value + penalty, gradient, class_sums, scores, *sums)

    def objective(self, parameters: np.ndarray) -> float:
        """Half a pass."""
        value = self.rows.sum(_loss_value, self.loss, parameters)
        if not isfinite(value):
            self.rows.check_values()
        return value + self.penalty.value(parameters[:-1])

    def intercept_alone(self) -> np.ndarray:
        """The best parameters whose weights are all zero. Bounds may move those off it."""
        parameters = filled(self.shape, 0.0)
        self.penalty.hold(parameters[:-1])
        if self.fit_intercept:
            parameters[-1] = self.loss.best_intercept(*self.rows.stand_ins)
        return parameters

    @cached_property
    def baseline(self) -> float:
        """The objective of `intercept_alone`."""
        if not self.rows.has_classes or (self.is_constrained and self.intercept_alone()[:-1].any()):
            return self.objective(self.intercept_alone())
        targets, costs = self.rows.stand_ins
        scores = np.zeros((len(costs), *self.shape[1:]))
        if self.fit_intercept:
            scores[:] = self.loss.best_intercept(targets, costs)
        return self.loss.evaluate(scores, targets, costs)[0]

    def gap_to_reach(self, tol: float, parameters: np.ndarray, objective: float) -> float:
        weights = parameters[:-1]
        if self.is_constrained:  # what the weights gain then has no such floor
            return gap_to_reach(tol, objective, self.baseline, _LEAST_GAIN * objective)
        squares = np.vdot(weights, weights) if self.baseline < 1.1 * objective else 0.0
        return gap_to_reach(tol, objective, self.baseline, 0.5 * self.penalty.l2 * squares)

    def intercept_of(self, parameters: np.ndarray) -> Any:
        """The intercept for the caller's own rows. Those of many classes sum to zero."""
        intercept = self._offset(parameters[-1], -1.0, parameters)
        return intercept if parameters.ndim == 1 else intercept - intercept.mean()

    def rounded_intercept(self, parameters: np.ndarray) -> tuple[Any, Any]:
        """The last parameter once `intercept_of` has rounded it, and how far that moves it."""
        rounded = self._offset(self.intercept_of(parameters), 1.0, parameters)
        return rounded, rounded - parameters[-1]

    def parameters_of(self, weights: np.ndarray, intercept: Any) -> np.ndarray:
        parameters = np.empty(self.shape)
        parameters[:-1] = weights
        self.penalty.hold(parameters[:-1])
        parameters[-1] = intercept
        parameters[-1] = self._offset(parameters[-1], 1.0, parameters)
        return parameters

    def start_from(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """The parameters of a model in scikit-learn's layout."""
        intercept = intercept * self.fit_intercept
        if len(self.shape) == 1:
            return self.parameters_of(coef[0], intercept[0])
        return self.parameters_of(coef.T, intercept)

    def model_of(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`coef_` and `intercept_` in scikit-learn's layout."""
        intercept = self.intercept_of(parameters)
        if parameters.ndim == 1:
            return parameters[None, :-1].copy(), np.array([intercept])
        return parameters[:-1].T.copy(), intercept

    def _offset(self, intercept: Any, sign: float, parameters: np.ndarray) -> Any:
        """intercept ± w·centre, with all its digits: the two all but cancel on far-off data."""
        centre = self.rows.centre
        if not self.fit_intercept:  # then the rows are not centred
            return intercept
        if parameters.ndim == 1:
            return precise_dot(intercept, sign, centre, parameters)
        used = centre.nonzero()[0]
        by_class = zip(intercept, parameters[used].T.copy(), strict=True)
        return np.array([precise_dot(own, sign, centre[used], row) for own, row in by_class])
