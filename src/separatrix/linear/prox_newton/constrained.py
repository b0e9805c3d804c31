"""When to ask for a certificate with penalty factors and bounds, and which slopes to propose."""

from math import inf

import numpy as np

from separatrix.control import Control
from separatrix.linear.certificate.proposals import SlopesAt
from separatrix.linear.iterate import Iterate
from separatrix.linear.newton import exact_step
from separatrix.linear.problem import Evaluation, Problem, inner
from separatrix.linear.separation import SETTLED, has_vanished, separating_columns


def estimated_gap(
    problem: Problem, here: Evaluation, imbalance: float, decrease: float
) -> tuple[float, float]:
    """The gap, and by how much to shrink the slopes to reach it.

    Endless weights are judged by the `decrease` that was expected of the last step.
    """
    penalty, weights, unsettled = problem.column_penalty, here.parameters[:-1].ravel(), 0.0
    if penalty.is_endless.any():
        # Where nothing is penalised, the weights are wanted for their own sake.
        unsettled = decrease if penalty or decrease <= SETTLED * here.objective else inf
        penalty = penalty.holding(penalty.is_endless, weights)
    pulls, errors = penalty.l2_gradient(weights) - here.gradient[:-1].ravel(), 0.0 * weights
    value, work = penalty.value(weights), inner(pulls, weights)

    def gap_at(scale: float) -> float:
        excess = max(1.0 - scale, imbalance)
        fenchel = value + penalty.conjugate(pulls, errors, scale) - scale * work
        return abs(fenchel) + excess * excess * here.objective + unsettled

    harmless = penalty.harmless_scale(weights, pulls, errors) if penalty.l1 else 1.0
    scales = {1.0, max(1.0 - 1.5 * max(1.0 - harmless, imbalance), 0.5) if penalty.l1 else 1.0}
    gap, scale = min((gap_at(scale), scale) for scale in scales)
    return min(gap, here.objective), scale


def with_free_pulls_cancelled(problem: Problem, here: Evaluation, iterate: Iterate) -> Iterate:
    """The certificate can only cancel what little is left after a Newton step on those weights."""
    penalty, weights = problem.column_penalty, here.parameters[:-1]
    moving = penalty.is_endless.reshape(weights.shape) & penalty.is_moving(weights)
    if not moving.any():
        return iterate
    step = exact_step(problem, problem.evaluate(here.parameters) if here.is_rough else here, moving)
    return iterate._replace(proposal=SlopesAt(problem.loss, here.parameters, step), class_sums=None)


class SeparationWatch:
    """Looks for a separating direction once descent has settled, and whenever it has moved on."""

    def __init__(self, problem: Problem, control: Control) -> None:
        self._problem, self._control = problem, control
        self._may_separate = problem.is_constrained and problem.column_penalty.is_endless.any()
        self._searched: np.ndarray | None = None

    def verdict(self, here: Evaluation, decrease: float) -> Iterate | None:
        problem, parameters = self._problem, here.parameters
        is_due = decrease <= SETTLED * here.objective or has_vanished(problem, here.objective)
        if not (self._may_separate and is_due):
            return None
        if (
            self._searched is not None
            and np.abs(parameters - self._searched).max() <= 0.2 * np.abs(parameters).max()
        ):
            return None
        self._searched = parameters
        columns = separating_columns(problem, parameters, self._control)
        return (
            None if columns is None else Iterate(parameters, 0.0, 0.0, separating_columns=columns)
        )
