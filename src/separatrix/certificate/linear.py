"""The certificate of a linear model, from a pass of its own over the rows.

For any slopes r on which the loss's conjugate is finite, and which sum to zero if there is an
intercept, weak duality gives

    optimum ≥ -Σ conjugate of loss(r) - conjugate of penalty(-Xᵀ r).

A solver may *propose* slopes, but they are made feasible and scored here. A poor proposal can only
loosen the bound.
"""

from collections.abc import Callable, Iterable, Iterator
from math import isfinite
from typing import Any, NamedTuple, Protocol

import numpy as np

from separatrix.certificate import Certificate
from separatrix.problems.loss import Loss
from separatrix.problems.penalty import Penalty
from separatrix.rows.blocks import Block, add_parts
from separatrix.rows.fused import PassSums, weigh_two_classes
from separatrix.rows.matrix import accumulator
from separatrix.rows.problem import Evaluation, Problem, add_flows

# A sum counts as zero when it is this small beside the sizes of its terms. Then it is exactly
# zero for data that differs from the caller's in the last few bits of each value.
ROUNDING = 2.0**-40


class Proposal(Protocol):
    def slopes_for(self, block: Block) -> np.ndarray:
        """A new array of slopes for the block's rows."""


class ListedSlopes(NamedTuple):
    """Proposes slopes that a solver holds for every row."""

    slopes: np.ndarray

    def slopes_for(self, block: Block) -> np.ndarray:
        return block.own(self.slopes).copy()


class SlopesAt(NamedTuple):
    """Proposes the slopes of a smooth loss at some parameters.

    A Newton `step` is applied to the slopes to first order. That cancels their rounding error too,
    which no parameters in float64 could.
    """

    loss: Loss
    parameters: np.ndarray
    step: np.ndarray | None = None

    def slopes_for(self, block: Block) -> np.ndarray:
        matrix, labels, costs, _ = block
        scores = matrix.scores(self.parameters)
        slopes = self.loss.evaluate(scores, labels, costs)[1]
        if self.step is not None:
            slopes += self.loss.slope_changes(scores, matrix.scores(self.step), labels, costs)
        return slopes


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
        return _balanced(
            loss.feasible(slopes, block.labels, block.costs), block, loss, self.balance
        )


def _balanced(slopes: np.ndarray, block: Block, loss: Loss, balance: list[float]) -> np.ndarray:
    factors = np.array(balance).take(block.labels)
    slopes *= factors if slopes.ndim == 1 else factors[:, None]
    return loss.feasible(slopes, block.labels, block.costs)


def _weigh(
    block: Block, loss: Any, slopes: np.ndarray, balance: list[float], so_far: PassSums | None
) -> PassSums:
    """Balance the slopes in place. Adds their dual value, Xᵀ r and flows to the sums `so_far`."""
    if slopes.ndim == 1:
        sums = weigh_two_classes(block, loss.shape, slopes, balance)
        return sums if so_far is None else PassSums(*add_parts(so_far, sums))
    (matrix, labels, costs, _), n_classes = block, len(balance)
    value, combination, flows = so_far or PassSums(
        0.0, accumulator((matrix.n_columns + 1, n_classes)), np.zeros((n_classes, n_classes))
    )
    _balanced(slopes, block, loss, balance)
    matrix.add_combination(slopes, combination)
    add_flows(slopes, labels, flows)
    return PassSums(value + loss.dual_value(slopes, labels, costs), combination, flows)


class _Claim(NamedTuple):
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


def _preview(
    block: Block, claim: _Claim, n_classes: int, kept: np.ndarray
) -> tuple[float, np.ndarray]:
    """The first half of a pass: the loss, and the flows of the slopes, which it keeps."""
    total, flows = 0.0, np.zeros((n_classes, n_classes))
    for chunk in block.chunks(n_classes - 1):
        value, slopes = claim.on(chunk)
        chunk.own(kept)[:] = slopes
        add_flows(slopes, chunk.labels, flows)
        total += value
    return total, flows


def _examine(
    block: Block,
    claim: _Claim,
    kept: np.ndarray | None,
    is_previewed: bool,
    balance: list[float],
    with_sizes: bool,
) -> tuple[Any, ...]:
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
    return total, sizes, *(sums or ())


def balancing_factors(flows: np.ndarray) -> list[float]:
    """Factors near 1 on each class's slopes, after which all slopes sum to zero.

    They are the stationary distribution of the flows, found by elimination without a subtraction
    (Grassmann, Taksar and Heyman), so that small flows keep their digits.
    """
    outgoing = list(map(sum, flows.tolist()))
    flows = flows + 1e-150
    for k in range(len(flows) - 1, 1, -1):
        flows[:k, k] /= flows[k, :k].sum()
        flows[:k, :k] += np.multiply.outer(flows[:k, k], flows[k, :k])
    factors = [1.0, flows.item(0, 1) / flows.item(1, 0)]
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


def best_bound(dual_value: float, pulls: np.ndarray, penalty: Penalty) -> float:
    """The best of the bounds from the slopes as they are, and shrunk by a common factor.

    The dual value is concave and zero at zero, so shrinking keeps at least that share of it.
    """
    conjugate = penalty.conjugate(pulls)
    if penalty.l1:
        largest = max(float(np.abs(pulls).max()), penalty.l1)
        return max(dual_value - conjugate, dual_value * penalty.l1 / largest, 0.0)
    if dual_value <= 0.0:
        return 0.0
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
    moves = _inner(error, error) > 1e-28
    claim = _Claim(problem.loss, parameters, error if moves else None, proposal)
    sums = _balanced_sums(problem, claim, flows, shrink, allow_rounding)

    weights, pulls, dual_value = parameters[:-1], -sums.combination[:-1], sums.dual_value
    if problem.fit_intercept:
        dual_value -= _inner(abs(sums.combination[-1]), abs(intercept))
    if allow_rounding:
        forgiven = _rounding_part(pulls, weights, ROUNDING * sums.sizes[:-1], problem.penalty)
        pulls = pulls - forgiven
        dual_value -= np.vdot(np.abs(forgiven), np.abs(weights))
    bound = best_bound(dual_value, pulls, problem.penalty) if sums.is_feasible else 0.0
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


def _inner(left: Any, right: Any) -> float:
    """Of two intercepts: numbers with two classes, and otherwise arrays."""
    return left * right if isinstance(left, float) else left @ right


class _Sums(NamedTuple):
    loss: float
    dual_value: float
    combination: np.ndarray  # Xᵀ r
    sizes: Any  # |X|ᵀ |r|
    is_feasible: bool
    balance: list[float]
    kept: np.ndarray | None  # r itself, where keeping it costs little


def _balanced_sums(
    problem: Problem, claim: _Claim, flows: np.ndarray | None, shrink: float, with_sizes: bool
) -> _Sums:
    rows, size, loss = problem.rows, claim.parameters.size, 0.0
    kept = np.empty((rows.n_rows, *problem.shape[1:])) if problem.keeps_scores else None
    if is_previewed := problem.fit_intercept and flows is None and kept is not None:
        loss, flows = rows.sum(_preview, claim, rows.n_classes, kept)
    balance = [shrink] * rows.n_classes
    if problem.fit_intercept and flows is not None:
        balance = [shrink * factor for factor in balancing_factors(flows)]
    value, sizes, dual_value, combination, flows = rows.sum(
        _examine, claim, kept, is_previewed, balance, with_sizes, part_size=size
    )
    is_feasible = not problem.fit_intercept or _is_balanced(flows)
    if not is_feasible:
        corrected = np.multiply(balance, balancing_factors(flows))
        balance = (corrected / corrected.max()).tolist()
        loss = 0.0
        value, sizes, dual_value, combination, flows = rows.sum(
            _examine, claim, kept, False, balance, with_sizes, part_size=size
        )
        is_feasible = _is_balanced(flows)
    return _Sums(loss + value, dual_value, combination, sizes, is_feasible, balance, kept)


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
