"""The sums of a two-class pass that was made already, with other slopes on a few rows.

`Problem.evaluate` summed the loss's own slopes r, at which Fenchel's equality gives the dual value
as loss - r·scores. A solver may propose other slopes on some rows. Those are made feasible, balance
the whole, and replace their rows' terms in the sums.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from separatrix.data.blocks import Block
from separatrix.data.passes.gradient import slope_sums
from separatrix.linear.certificate import Answer, certify, conclude
from separatrix.linear.certificate.bound import Totals
from separatrix.linear.certificate.proposals import DualPoint, balanced
from separatrix.linear.certificate.sums import Claim, is_balanced
from separatrix.linear.problem import Evaluation, Problem, add_class_sums, inner
from separatrix.problems.losses import Loss


class Amendment(NamedTuple):
    here: Evaluation
    ids: np.ndarray  # rising
    block: Block  # those rows
    changes: np.ndarray | float  # of their slopes


class _AmendedSlopes(NamedTuple):
    loss: Loss
    scores: np.ndarray
    ids: np.ndarray
    amended: np.ndarray

    def slopes_for(self, block: Block) -> np.ndarray:
        slopes = self.loss.evaluate(block.own(self.scores), block.targets, block.costs)[1]
        own = slice(*self.ids.searchsorted([block.first_id, block.first_id + len(slopes)]))
        slopes[self.ids[own] - block.first_id] = self.amended[own]
        return slopes


def _depths(block: Block) -> list[int]:
    return [block.matrix.depth()]


def certify_amended(problem: Problem, amendment: Amendment, tol: float) -> Answer:
    """It makes a pass after all if those rows can't balance the rest, or the intercept moves."""
    (here, ids, block, changes), loss = amendment, problem.loss
    assert here.class_sums is not None and here.scores is not None
    (matrix, targets, costs, _), claim = block, Claim.of(problem, here.parameters, None)
    own = loss.evaluate(here.scores[ids], targets, costs)[1]
    slopes = loss.feasible(own + changes, targets, costs)
    dual_point = DualPoint(loss, _AmendedSlopes(loss, here.scores, ids, slopes), None)
    class_sums, own_class_sums = here.class_sums.copy(), np.zeros((2, 2))
    add_class_sums(own, targets, own_class_sums)
    class_sums -= own_class_sums
    up, down, _ = slope_sums(slopes)
    excess = (class_sums[0, 1] - class_sums[1, 0] + up - down) * problem.fit_intercept
    if claim.shift is not None or not -down < excess < up:
        return certify(problem, here.parameters, tol, dual_point.proposal)
    balanced(
        slopes,
        block,
        loss,
        [1.0 - max(excess / (up + 1e-300), 0.0), 1.0 + min(excess / (down + 1e-300), 0.0)],
    )
    add_class_sums(slopes, targets, class_sums)

    combination = here.gradient - problem.penalty.l2 * here.parameters
    matrix.add_combination(slopes - own, combination)
    value = here.objective - problem.penalty.value(here.parameters[:-1])
    dual_value = value - here.slopes_dot_scores
    dual_value += loss.dual_value(slopes, targets, costs) - loss.dual_value(own, targets, costs)
    # Rounding has had the old slopes' terms and the changes' to work on.
    squares = (sqrt(here.slopes_squared) + sqrt(inner(slopes - own, slopes - own))) ** 2
    depths = problem.rows.sum(_depths)
    depth = max(depths) + len(depths) + matrix.depth() + 8
    totals = Totals(
        value, dual_value, combination, class_sums.ravel(), squares, depth, depth + 2 * len(ids)
    )
    balances = not problem.fit_intercept or is_balanced(class_sums)
    return conclude(problem, claim, totals, balances, dual_point, tol, thorough=False)
