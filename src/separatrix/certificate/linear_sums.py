"""The certificate's own pass: the loss, and proposed slopes made feasible, balanced and summed."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.certificate.proposals import Proposal
from separatrix.problems.loss import Loss
from separatrix.rows.blocks import Block, add_parts
from separatrix.rows.fused import PassSums, weigh_two_classes
from separatrix.rows.matrix import filled
from separatrix.rows.problem import Problem, add_flows

# A sum counts as zero when it is this small beside the sizes of its terms. Then it is exactly
# zero for data that differs from the caller's in the last few bits of each value.
ROUNDING = 2.0**-40


class Claim(NamedTuple):
    """What is being judged."""

    loss: Loss
    parameters: np.ndarray
    intercept_error: np.ndarray | None
    proposal: Proposal | None

    def on(self, block: Block) -> tuple[float, np.ndarray]:
        """The loss, and the proposed slopes made feasible."""
        matrix, labels, costs, _ = block
        scores = matrix.scores(self.parameters)
        value, slopes = self.loss.evaluate(scores, labels, costs)
        if self.intercept_error is not None:
            value = self.loss.evaluate(scores + self.intercept_error, labels, costs)[0]
        if self.proposal is not None:
            slopes = self.loss.feasible(self.proposal.slopes_for(block), labels, costs)
        return value, slopes


class Sums(NamedTuple):
    loss: float
    dual_value: float
    combination: np.ndarray  # Xᵀ r
    sizes: Any  # |X|ᵀ |r|, if it was asked for
    is_feasible: bool
    balance: list[float]
    kept: np.ndarray | None  # r itself, where keeping it costs little


def balanced_sums(
    problem: Problem,
    claim: Claim,
    guessed_flows: np.ndarray | None,
    shrink: float,
    with_sizes: bool,
) -> Sums:
    """A wrong guess at the slopes' flows costs a second pass."""
    rows, previewed_loss = problem.rows, None
    kept = np.empty((rows.n_rows, *problem.shape[1:])) if problem.keeps_scores else None
    if problem.fit_intercept and guessed_flows is None:
        loss, guessed_flows = rows.sum(_preview, claim, rows.n_classes, kept)
        previewed_loss = None if kept is None else loss

    def examine(balance: list[float], known_loss: float | None) -> tuple[Sums, np.ndarray]:
        arguments = claim, kept, known_loss is not None, balance, with_sizes
        loss, sizes, weighed = rows.sum(_examine, *arguments, part_size=claim.parameters.size)
        dual_value, combination, flows = weighed
        is_feasible = not problem.fit_intercept or _is_balanced(flows)
        loss = loss if known_loss is None else known_loss
        return Sums(loss, dual_value, combination, sizes, is_feasible, balance, kept), flows

    balance = [shrink] * rows.n_classes
    if problem.fit_intercept and guessed_flows is not None:
        balance = [shrink * factor for factor in balancing_factors(guessed_flows)]
    sums, flows = examine(balance, previewed_loss)
    if sums.is_feasible:
        return sums
    corrected = np.multiply(balance, balancing_factors(flows))
    return examine((corrected / corrected.max()).tolist(), None)[0]


def _preview(
    block: Block, claim: Claim, n_classes: int, kept: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """The first half of a pass: the loss, and the flows of the slopes, which it may keep."""
    total, flows = 0.0, np.zeros((n_classes, n_classes))
    for chunk in block.chunks(n_classes - 1):
        value, slopes = claim.on(chunk)
        if kept is not None:
            chunk.own(kept)[:] = slopes
        add_flows(slopes, chunk.labels, flows)
        total += value
    return total, flows


def _examine(
    block: Block,
    claim: Claim,
    kept: Any,
    is_previewed: bool,
    balance: list[float],
    with_sizes: bool,
) -> tuple[float, Any, Any]:
    """The loss (zero after a preview), |X|ᵀ |r| if that is wanted, and the sums of `_weigh`."""
    total, sums = 0.0, None
    sizes: Any = np.zeros(claim.parameters.shape) if with_sizes else 0.0
    for chunk in block.chunks(len(balance) - 1):
        value, slopes = (0.0, chunk.own(kept)) if is_previewed else claim.on(chunk)
        total, sums = total + value, _weigh(chunk, claim.loss, slopes, balance, sums)
        if kept is not None and not is_previewed:
            chunk.own(kept)[:] = slopes
        if with_sizes:
            chunk.matrix.transformed(np.absolute).add_combination(np.abs(slopes), sizes)
    return total, sizes, sums


def _weigh(
    block: Block, loss: Loss, slopes: np.ndarray, balance: list[float], so_far: PassSums | None
) -> PassSums:
    """Balance the slopes in place. Adds their dual value, Xᵀ r and flows to the sums `so_far`."""
    if slopes.ndim == 1:
        sums = weigh_two_classes(block, loss.shape, slopes, balance)
        return sums if so_far is None else PassSums(*add_parts(so_far, sums))
    (matrix, labels, costs, _), n_classes = block, len(balance)
    value, combination, flows = so_far or PassSums(
        0.0, filled((matrix.n_columns + 1, n_classes), 0.0), np.zeros((n_classes, n_classes))
    )
    balanced(slopes, block, loss, balance)
    matrix.add_combination(slopes, combination)
    add_flows(slopes, labels, flows)
    return PassSums(value + loss.dual_value(slopes, labels, costs), combination, flows)


def balanced(slopes: np.ndarray, block: Block, loss: Loss, balance: list[float]) -> np.ndarray:
    factors = np.array(balance).take(block.labels)
    slopes *= factors if slopes.ndim == 1 else factors[:, None]
    return loss.feasible(slopes, block.labels, block.costs)


def balancing_factors(flows: np.ndarray) -> list[float]:
    """Factors near 1 on each class's slopes, after which all slopes sum to zero.

    They are the stationary distribution of the flows, found by elimination without a subtraction
    (Grassmann, Taksar and Heyman), so that small flows keep their digits.
    """
    table = flows.tolist()
    outgoing = list(map(sum, table))
    if len(table) > 2:
        flows = flows + 1e-150
        for k in range(len(flows) - 1, 1, -1):
            flows[:k, k] /= flows[k, :k].sum()
            flows[:k, :k] += np.multiply.outer(flows[:k, k], flows[k, :k])
    factors = [1.0, (flows.item(0, 1) + 1e-150) / (flows.item(1, 0) + 1e-150)]
    for k in range(2, len(flows)):
        factors.append(float(factors @ flows[:k, k]))
    # A class whose rows are all but certain has room to grow, and must not shrink the others.
    least = 1e-6 * max(outgoing)
    largest = max([f for f, out in zip(factors, outgoing, strict=True) if not out < least])
    return [factor / (largest or 1.0) for factor in factors]


def _is_balanced(flows: np.ndarray) -> bool:
    table = flows.tolist()
    for outgoing, incoming in zip(table, zip(*table, strict=True), strict=True):
        if not abs(sum(outgoing) - sum(incoming)) <= ROUNDING * sum(outgoing):
            return False
    return True
