"""The certificate of a linear model, from passes of its own over the rows.

For any slopes r on which the loss's conjugate is finite, and which sum to zero if there is an
intercept, weak duality gives

    optimum ≥ -Σ conjugate of loss(r) - conjugate of penalty(-Xᵀ r).

A solver may *propose* slopes, but they are made feasible and scored here. A poor proposal can only
loosen the bound. `sums` is that pass, and `bound` takes off the most that rounding can have added.
Where that is too much, `sharp` sums again without the rounding.
"""

from collections.abc import Callable, Iterable
from math import isfinite
from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.data.blocks import Block
from separatrix.linear.certificate.bound import Totals, best_bound, bound_despite_rounding
from separatrix.linear.certificate.constrained import plain_bounds
from separatrix.linear.certificate.proposals import DualPoint, ListedSlopes, Proposal, SlopesAt
from separatrix.linear.certificate.sharp import sharp_bound
from separatrix.linear.certificate.sums import Claim, balanced_sums
from separatrix.linear.problem import Problem
from separatrix.problems.losses import Loss


class Answer(NamedTuple):
    """A model, what is proved about it, and the dual point that proves it."""

    parameters: np.ndarray
    certificate: Certificate
    gap: float  # for steering: in the problem's own unit, and without the allowance for rounding
    proposal: Proposal
    balance: list[float] | None  # the factor on each class's slopes; None if they are final
    separating_columns: np.ndarray | None = None
    method: str = ""

    def slopes(self, loss: Loss, block: Block) -> np.ndarray:
        return DualPoint(loss, self.proposal, self.balance).slopes_for(block)


def certify(
    problem: Problem,
    parameters: np.ndarray,
    tol: float,
    proposal: Proposal | None = None,
    *,
    class_sums: np.ndarray | None = None,
    shrink: float = 1.0,
    thorough: bool = False,
) -> Answer:
    """Judge the parameters. Without a proposal, the dual point is the loss's own slopes.

    The slopes are multiplied by `shrink`. `class_sums` is a guess at theirs, which saves a pass if
    it is right. `thorough` asks for the sharp bound even if the plain sums leave a wide gap. That
    may be all rounding error where there is no penalty, or one that is tiny beside the data.
    """
    claim = Claim.of(problem, parameters, proposal)
    sums = balanced_sums(problem, claim, class_sums, shrink)
    if sums.kept is not None and parameters.ndim == 1:
        dual_point = DualPoint(problem.loss, ListedSlopes(sums.kept), None)
    else:
        proposal = proposal or SlopesAt(problem.loss, parameters)
        dual_point = DualPoint(problem.loss, proposal, sums.balance)
    return conclude(problem, claim, sums.totals, sums.is_balanced, dual_point, tol, thorough)


def conclude(
    problem: Problem,
    claim: Claim,
    totals: Totals,
    is_balanced: bool,
    dual_point: DualPoint,
    tol: float,
    thorough: bool,
) -> Answer:
    (l1, l2), rows = problem.penalty, problem.rows
    objective = totals.loss + problem.penalty.value(claim.parameters[:-1])
    if not isfinite(objective + totals.dual_value + rows.extent.squares):
        rows.check_values()
    if problem.is_constrained:
        bound, estimate = plain_bounds(problem, claim, totals, dual_point, objective, tol)
    else:
        stated = problem.loss.traits, l1, l2, problem.fit_intercept, rows.class_costs, rows.extent
        flat = claim.parameters.ravel()
        bound = bound_despite_rounding(*stated, flat, claim.intercept_error, totals)
        pulls = totals.combination[: claim.parameters[:-1].size]
        estimate = best_bound(totals.dual_value, pulls, 0.0, l1, l2)
    estimate = estimate if is_balanced else 0.0

    goal = (1.0 - tol) * objective
    is_lost_to_rounding = estimate >= goal and estimate - bound > 0.1 * tol * objective
    if bound < goal < np.inf and (thorough or is_lost_to_rounding):
        bound = max(bound, sharp_bound(problem, claim.parameters, dual_point, objective, tol))
    unit = problem.unit
    certificate = Certificate.from_bounds(unit * objective, unit * bound if bound else 0.0, tol)
    gap = max(objective - max(estimate, bound), 0.0)
    return Answer(claim.parameters, certificate, gap, dual_point.proposal, dual_point.balance)


def best_answer(answers: Iterable[Answer], is_enough: Callable[[Answer], bool]) -> Answer:
    """The first that is optimal and `is_enough`, or else the best model with the best bound."""
    proved = model = dual = None
    for answer in answers:
        objective, bound, _, status = vars(answer.certificate).values()
        if status == "separated" or (status == "optimal" and is_enough(answer)):
            return answer
        if status == "optimal" and (proved is None or answer.gap < proved.gap):
            proved = answer
        if model is None or not model.certificate.objective < objective:
            model = answer if objective == objective or model is None else model
        if dual is None or bound >= dual.certificate.lower_bound:
            dual = answer
    assert model is not None and dual is not None
    if proved or model is dual:
        return proved or model
    bounds = Certificate.from_bounds(model.certificate.objective, dual.certificate.lower_bound, -1)
    return dual._replace(parameters=model.parameters, certificate=bounds, method=model.method)
