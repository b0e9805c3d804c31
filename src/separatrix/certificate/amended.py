"""The certificate of `linear` from an exact pass that was made already, and a look at a few rows.

It is for two classes and a smooth loss. That pass summed the loss's own slopes r, at which
-Σ conjugate of loss(r) = loss - r·scores. A solver may propose other slopes on some rows, and those
are made feasible, balance the whole, and correct the sums.
"""

from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.certificate.linear import Answer, best_bound
from separatrix.certificate.linear_sums import ROUNDING, balanced
from separatrix.problems.loss import Loss
from separatrix.rows.blocks import Block
from separatrix.rows.fused import two_flows
from separatrix.rows.problem import Evaluation, Problem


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


def certify_amended(
    problem: Problem, here: Evaluation, amendment: Amendment, tol: float
) -> Answer | None:
    """None if those rows can't balance the rest, or the intercept's rounding calls for a pass."""
    assert here.flows is not None and here.scores is not None
    (ids, block, changes), loss, parameters = amendment, problem.loss, here.parameters
    (matrix, labels, costs, _), weights = block, parameters[:-1]
    intercept, error = problem.rounded_intercept(parameters)
    if abs(error) > 1e-14:
        return None
    all_up, all_down = here.flows.item(0, 1), here.flows.item(1, 0)
    combination = here.gradient - problem.penalty.l2 * parameters
    combination[-1] = all_up - all_down
    dual_value = here.objective - problem.penalty.value(weights) - combination @ parameters

    own = loss.evaluate(here.scores[ids], labels, costs)[1]
    slopes = loss.feasible(own + changes, labels, costs)
    if problem.fit_intercept:
        excess, (up, down) = combination[-1] + (slopes - own).sum(), two_flows(slopes)
        if not -down < excess < up:
            return None
        balanced(slopes, block, loss, [1.0 - max(excess / up, 0.0), 1.0 + min(excess / down, 0.0)])
    matrix.add_combination(slopes - own, combination)
    dual_value += loss.dual_value(slopes, labels, costs) - loss.dual_value(own, labels, costs)
    if problem.fit_intercept:
        if not abs(combination[-1]) <= ROUNDING * min(all_up, all_down):
            return None
        dual_value -= abs(combination[-1] * intercept)
    bound = best_bound(dual_value, -combination[:-1], *problem.penalty)
    certificate = Certificate.from_bounds(problem.unit * here.objective, problem.unit * bound, tol)
    return Answer(parameters, certificate, _AmendedSlopes(loss, here.scores, ids, slopes), None)
