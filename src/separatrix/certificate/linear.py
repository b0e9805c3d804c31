"""The certificate of a linear model, from a pass of its own over the rows.

For any slopes r on which the loss's conjugate is finite, and which sum to zero if there is an
intercept, weak duality gives

    optimum ≥ -Σ conjugate of loss(r) - conjugate of penalty(-Xᵀ r).

A solver may *propose* slopes, but they are made feasible and scored here. A poor proposal can only
loosen the bound.
"""

from collections.abc import Callable, Iterable, Iterator
from math import isfinite
from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.certificate.linear_sums import ROUNDING, Claim, balanced, balanced_sums
from separatrix.certificate.proposals import ListedSlopes, Proposal, SlopesAt
from separatrix.compute.jit import portable
from separatrix.problems.loss import Loss
from separatrix.problems.penalty import Penalty, penalty_conjugate
from separatrix.rows.blocks import Block
from separatrix.rows.problem import Evaluation, Problem, inner


class Answer(NamedTuple):
    """A model, what is proved about it, and the dual point that proves it."""

    parameters: np.ndarray
    certificate: Certificate
    proposal: Proposal
    balance: list[float] | None  # the factor on each class's slopes; None if they are final
    separating_columns: np.ndarray | None = None

    def gap(self, problem: Problem) -> float:
        return (self.certificate.objective - self.certificate.lower_bound) / problem.unit

    def slopes(self, loss: Loss, block: Block) -> np.ndarray:
        slopes = self.proposal.slopes_for(block)
        if self.balance is None:
            return slopes
        return balanced(loss.feasible(slopes, block.labels, block.costs), block, loss, self.balance)


@portable
def best_bound(dual_value: float, pulls: np.ndarray, l1: float, l2: float) -> float:
    """The best of the bounds from the slopes as they are, and shrunk by a common factor.

    The dual value is concave and zero at zero, so shrinking keeps at least that share of it.
    """
    conjugate, harmless = penalty_conjugate(pulls, l1, l2)
    if not dual_value > 0.0:
        return 0.0
    if l1 > 0.0:
        return max(dual_value - conjugate, dual_value * harmless)
    if 2.0 * conjugate > dual_value:
        return 0.25 * dual_value * (dual_value / conjugate)
    return dual_value - conjugate


def certify(
    problem: Problem,
    parameters: np.ndarray,
    tol: float,
    proposal: Proposal | None = None,
    *,
    flows: np.ndarray | None = None,
    shrink: float = 1.0,
    allow_rounding: bool = False,
) -> Answer:
    """Judge the parameters. Without a proposal, the dual point is the loss's own slopes.

    The slopes are multiplied by `shrink`. `flows` is a guess at theirs, which saves a pass if it is
    right. `allow_rounding` spends time on telling rounding error in Xᵀ r from a true pull, which
    matters with no penalty, or one that is tiny beside the data.
    """
    # Judge the model as it will be returned, with its intercept rounded to float64.
    intercept, error = problem.rounded_intercept(parameters)
    moves = inner(error, error) > 1e-28
    claim = Claim(problem.loss, parameters, error if moves else None, proposal)
    sums = balanced_sums(problem, claim, flows, shrink, allow_rounding)

    weights, pulls, dual_value = parameters[:-1], -sums.combination[:-1], sums.dual_value
    if problem.fit_intercept:
        dual_value -= inner(abs(sums.combination[-1]), abs(intercept))
    if allow_rounding:
        forgiven = _rounding_part(pulls, weights, ROUNDING * sums.sizes[:-1], problem.penalty)
        pulls = pulls - forgiven
        dual_value -= np.vdot(np.abs(forgiven), np.abs(weights))
    bound = best_bound(dual_value, pulls.ravel(), *problem.penalty) if sums.is_feasible else 0.0
    objective = sums.loss + problem.penalty.value(weights)
    if not isfinite(objective + bound):
        problem.rows.check_values()
    certificate = Certificate.from_bounds(
        problem.unit * objective, problem.unit * bound if bound > 0.0 else 0.0, tol
    )
    if sums.kept is not None and parameters.ndim == 1:
        return Answer(parameters, certificate, ListedSlopes(sums.kept), None)
    proposal = proposal or SlopesAt(problem.loss, parameters)
    return Answer(parameters, certificate, proposal, sums.balance)


def best_answer(
    answers: Iterable[Answer], is_enough: Callable[[Answer], bool] | None = None
) -> Answer:
    """The first that is optimal, or `is_enough`; failing that, the one with the least gap."""
    seen = []
    for answer in answers:
        if answer.certificate.status == "optimal" and (is_enough is None or is_enough(answer)):
            return answer
        seen.append(answer)
    return min(seen, key=lambda each: np.nan_to_num(each.certificate.relative_gap, nan=np.inf))


def certify_last(problem: Problem, here: Evaluation, step: np.ndarray | None, tol: float) -> Answer:
    """Spare no pass on a smooth problem's last point. `step` is the Newton step from it."""

    def answers() -> Iterator[Answer]:
        yield certify(problem, here.parameters, tol, flows=here.flows, allow_rounding=True)
        if step is not None:
            proposal = SlopesAt(problem.loss, here.parameters, step)
            yield certify(problem, here.parameters, tol, proposal, allow_rounding=True)

    return best_answer(answers())


def _rounding_part(
    pulls: np.ndarray, weights: np.ndarray, allowances: np.ndarray, penalty: Penalty
) -> np.ndarray:
    """As much of each pull's excess over what the penalty answers as rounding could explain."""
    excess = np.maximum(np.abs(pulls) - (penalty.l1 + penalty.l2 * np.abs(weights)), 0.0)
    return np.copysign(np.minimum(excess, allowances), pulls)
