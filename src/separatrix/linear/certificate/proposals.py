"""How a solver proposes slopes for the dual point of a linear model."""

from typing import NamedTuple, Protocol

import numpy as np

from separatrix.data.blocks import Block
from separatrix.problems.losses import Loss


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
        matrix, targets, costs, _ = block
        scores = matrix.scores(self.parameters)
        slopes = self.loss.evaluate(scores, targets, costs)[1]
        if self.step is not None:
            slopes += self.loss.slope_changes(scores, matrix.scores(self.step), targets, costs)
        return slopes


class DualPoint(NamedTuple):
    """A proposal made feasible, with a factor on each class's slopes unless they are final."""

    loss: Loss
    proposal: Proposal
    balance: list[float] | None

    def slopes_for(self, block: Block) -> np.ndarray:
        slopes = self.loss.feasible(self.proposal.slopes_for(block), block.targets, block.costs)
        return slopes if self.balance is None else balanced(slopes, block, self.loss, self.balance)

    def slopes_in_chunks(self, block: Block) -> np.ndarray:
        """With little memory, and the same to the last bit in every pass."""
        n_scores = 1 if self.balance is None else len(self.balance) - 1
        return np.concatenate([self.slopes_for(chunk) for chunk in block.chunks(n_scores)])


def balanced(slopes: np.ndarray, block: Block, loss: Loss, balance: list[float]) -> np.ndarray:
    if slopes.ndim == 1:
        slopes *= np.where(slopes > 0, *balance)
    else:
        slopes *= np.array(balance).take(block.targets)[:, None]
    return loss.feasible(slopes, block.targets, block.costs)
