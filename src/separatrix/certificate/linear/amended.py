"""The sums of a two-class pass that was made already, with other slopes on a few rows.

`Problem.evaluate` summed the loss's own slopes r, at which Fenchel's equality gives the dual value
as loss - r·scores. A solver may propose other slopes on some rows. Those are made feasible, balance
the whole, and replace their rows' terms in the sums.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from separatrix.certificate.linear import Answer, conclude
from separatrix.certificate.linear.bound import Totals
from separatrix.certificate.linear.proposals import DualPoint, balanced
from separatrix.certificate.linear.sums import Claim, is_balanced
from separatrix.problems.loss import Loss
from separatrix.rows.blocks import Block
from separatrix.rows.fused import slope_sums
from separatrix.rows.problem import Evaluation, Problem, add_flows, inner


class Amendment(NamedTuple):
    ids: np.ndarray  # rising
    block: Block  # those rows
    changes: np.ndarray | float  # of their slopes


class _AmendedSlopes(NamedTuple):
    loss: Loss
    scores: np.ndarray
    ids: np.ndarray
    amended: np.ndarray

    def slopes_for(self, block: Block) -> np.ndarray:
        slopes = self.loss.evaluate(block.own(self.scores), block.labels, block.costs)[1]
        own = slice(*self.ids.searchsorted([block.first_id, block.first_id + len(slopes)]))
        slopes[self.ids[own] - block.first_id] = self.amended[own]
        return slopes


def _depths(block: Block) -> list[int]:
    return [block.matrix.depth()]


def certify_amended(
    problem: Problem, here: Evaluation, amendment: Amendment, tol: float
) -> Answer | None:
    """None if those rows can't balance the rest, or the intercept's rounding calls for a pass."""
    assert here.flows is not None and here.scores is not None
    (ids, block, changes), loss = amendment, problem.loss
    (matrix, labels, costs, _), claim = block, Claim.of(problem, here.parameters, None)
    if claim.shift is not None:
        return None
    own = loss.evaluate(here.scores[ids], labels, costs)[1]
    slopes = loss.feasible(own + changes, labels, costs)
    flows, own_flows = here.flows.copy(), np.zeros((2, 2))
    add_flows(own, labels, own_flows)
    flows -= own_flows
    if problem.fit_intercept:
        up, down, _ = slope_sums(slopes)
        if not -down < (excess := flows[0, 1] - flows[1, 0] + up - down) < up:
            return None
        balanced(slopes, block, loss, [1.0 - max(excess / up, 0.0), 1.0 + min(excess / down, 0.0)])
    add_flows(slopes, labels, flows)

    combination = here.gradient - problem.penalty.l2 * here.parameters
    matrix.add_combination(slopes - own, combination)
    value = here.objective - problem.penalty.value(here.parameters[:-1])
    dual_value = value - here.slopes_dot_scores
    dual_value += loss.dual_value(slopes, labels, costs) - loss.dual_value(own, labels, costs)
    # Rounding has had the old slopes' terms and the changes' to work on.
    squares = (sqrt(here.slopes_squared) + sqrt(inner(slopes - own, slopes - own))) ** 2
    depths = problem.rows.sum(_depths)
    depth = max(depths) + len(depths) + matrix.depth() + 8
    totals = Totals(
        value, dual_value, combination, flows.ravel(), squares, depth, depth + 2 * len(ids)
    )
    dual_point = DualPoint(loss, _AmendedSlopes(loss, here.scores, ids, slopes), None)
    balances = not problem.fit_intercept or is_balanced(flows)
    return conclude(problem, claim, totals, balances, dual_point, tol, thorough=False)
