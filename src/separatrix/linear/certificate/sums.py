"""The certificate's own pass: the loss, and proposed slopes made feasible, balanced and summed."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.precise import gamma
from separatrix.data.blocks import Block, add_parts
from separatrix.data.matrix import filled
from separatrix.data.passes.gradient import PassSums, weigh_two_classes
from separatrix.linear.certificate.bound import Totals
from separatrix.linear.certificate.proposals import Proposal, balanced
from separatrix.linear.problem import Problem, add_class_sums, inner
from separatrix.problems.losses import Loss

_BALANCED = 2.0**-42  # an imbalance, beside a class's multipliers, that is not worth another pass
_UNMOVED = 1e-14  # a rounding of the intercept that is cheaper to allow for than to score


class Claim(NamedTuple):
    """What is being judged: the model as it will be returned, its intercept rounded to float64."""

    loss: Loss
    parameters: np.ndarray
    shift: np.ndarray | None  # of the intercept, by that rounding
    intercept_error: float  # what `shift` leaves out
    proposal: Proposal | None

    @staticmethod
    def of(problem: Problem, parameters: np.ndarray, proposal: Proposal | None) -> "Claim":
        shift = problem.rounded_intercept(parameters)[1]
        if (size := sqrt(inner(shift, shift))) <= _UNMOVED:
            return Claim(problem.loss, parameters, None, size, proposal)
        return Claim(problem.loss, parameters, shift, gamma(4) * size, proposal)

    def on(self, block: Block) -> tuple[float, np.ndarray]:
        """The loss, and the proposed slopes made feasible."""
        matrix, targets, costs, _ = block
        scores = matrix.scores(self.parameters)
        value, slopes = self.loss.evaluate(scores, targets, costs)
        if self.shift is not None:
            value = self.loss.evaluate(scores + self.shift, targets, costs)[0]
        if self.proposal is not None:
            slopes = self.loss.feasible(self.proposal.slopes_for(block), targets, costs)
        return value, slopes


class Sums(NamedTuple):
    totals: Totals
    is_balanced: bool
    balance: list[float]
    kept: np.ndarray | None  # the slopes themselves, where keeping them costs little


def balanced_sums(
    problem: Problem, claim: Claim, guessed_class_sums: np.ndarray | None, shrink: float
) -> Sums:
    """A wrong guess at the slopes' class sums costs a second pass."""
    rows, previewed_loss = problem.rows, None
    kept = np.empty((rows.n_rows, *problem.shape[1:])) if problem.keeps_scores else None
    if problem.fit_intercept and guessed_class_sums is None:
        loss, guessed_class_sums = rows.sum(_preview, claim, rows.n_classes, kept)
        previewed_loss = None if kept is None else loss

    def examine(balance: list[float], known_loss: float | None) -> Sums:
        arguments = claim, kept, known_loss is not None, balance
        loss, (dual_value, combination, class_sums, squares, _), depths, lengths = rows.sum(
            _examine, *arguments, part_size=claim.parameters.size
        )
        loss = loss if known_loss is None else known_loss
        terms = max(lengths) * claim.parameters[-1].size
        depth, value_depth = max(depths) + len(depths), terms + len(depths)
        totals = Totals(
            loss, dual_value, combination.ravel(), class_sums.ravel(), squares, depth, value_depth
        )
        return Sums(totals, not problem.fit_intercept or is_balanced(class_sums), balance, kept)

    balance = [shrink] * rows.n_classes
    if problem.fit_intercept and guessed_class_sums is not None:
        balance = [shrink * factor for factor in balancing_factors(guessed_class_sums)]
    if (sums := examine(balance, previewed_loss)).is_balanced:
        return sums
    corrected = np.multiply(
        balance, balancing_factors(sums.totals.class_sums.reshape(rows.n_classes, -1))
    )
    return examine((corrected / corrected.max()).tolist(), None)


def _preview(
    block: Block, claim: Claim, n_classes: int, kept: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """The first half of a pass: the loss, and the class sums of the slopes, which it may keep."""
    total, class_sums = 0.0, np.zeros((n_classes, n_classes))
    for chunk in block.chunks(n_classes - 1):
        value, slopes = claim.on(chunk)
        if kept is not None:
            chunk.own(kept)[:] = slopes
        add_class_sums(slopes, chunk.targets, class_sums)
        total += value
    return total, class_sums


def _examine(
    block: Block, claim: Claim, kept: Any, is_previewed: bool, balance: list[float]
) -> tuple[float, Any, list[int], list[int]]:
    """The loss (0 after a preview), the sums of `_weigh`, and the chunks' depths and length."""
    total, sums, depths, longest = 0.0, None, [], 0
    for chunk in block.chunks(len(balance) - 1):
        value, slopes = (0.0, chunk.own(kept)) if is_previewed else claim.on(chunk)
        total, sums = total + value, _weigh(chunk, claim.loss, slopes, balance, sums)
        # Many classes add each chunk's rows straight to the block's sums.
        depths.append(chunk.matrix.depth() if slopes.ndim == 1 else len(block.targets))
        longest = max(longest, len(slopes))
        if kept is not None and not is_previewed:
            chunk.own(kept)[:] = slopes
    return total, sums, depths, [longest]


def _weigh(
    block: Block, loss: Loss, slopes: np.ndarray, balance: list[float], so_far: PassSums | None
) -> PassSums:
    """Balance the slopes in place. Adds their dual value, Xᵀ r and class sums to `so_far`."""
    (matrix, targets, costs, _), n_classes = block, len(balance)
    if slopes.ndim == 1:
        sums = weigh_two_classes(block, loss.traits, slopes, balance)
        return sums if so_far is None else PassSums(*add_parts(so_far, sums))
    value, combination, class_sums, squares, _ = so_far or PassSums(
        0.0,
        filled((matrix.n_columns + 1, n_classes), 0.0),
        np.zeros((n_classes, n_classes)),
        0.0,
        0.0,
    )
    balanced(slopes, block, loss, balance)
    matrix.add_combination(slopes, combination)
    add_class_sums(slopes, targets, class_sums)
    value += loss.dual_value(slopes, targets, costs)
    return PassSums(value, combination, class_sums, squares + inner(slopes, slopes), 0.0)


def balancing_factors(class_sums: np.ndarray) -> list[float]:
    """Factors near 1 on each class's slopes, after which all slopes sum to zero.

    They are the stationary distribution of the class sums, found by elimination without a
    subtraction (Grassmann, Taksar and Heyman), so that small class sums keep their digits.
    """
    table = class_sums.tolist()
    outgoing = list(map(sum, table))
    if len(table) > 2:
        class_sums = class_sums + 1e-150
        # Each class takes in all the later ones at once: updating the whole table for each is slow.
        for k in range(len(table) - 1, 0, -1):
            later = slice(k + 1, None)
            class_sums[k, :k] += class_sums[k, later] @ class_sums[later, :k]
            class_sums[:k, k] += class_sums[:k, later] @ class_sums[later, k]
            if k > 1:
                class_sums[:k, k] /= class_sums[k, :k].sum()
    factors = [1.0, (class_sums.item(0, 1) + 1e-150) / (class_sums.item(1, 0) + 1e-150)]
    for k in range(2, len(class_sums)):
        factors.append(float(factors @ class_sums[:k, k]))
    # A class whose rows are all but certain has room to grow, and must not shrink the others.
    least = 1e-6 * max(outgoing)
    largest = max([f for f, out in zip(factors, outgoing, strict=True) if not out < least])
    return [factor / (largest or 1.0) for factor in factors]


def is_balanced(class_sums: np.ndarray) -> bool:
    table = class_sums.tolist()
    for outgoing, incoming in zip(table, zip(*table, strict=True), strict=True):
        if not abs(sum(outgoing) - sum(incoming)) <= _BALANCED * sum(outgoing):
            return False
    return True
