"""How a solver proposes slopes for the dual point of a linear model."""

from typing import NamedTuple, Protocol

import numpy as np

from separatrix.problems.loss import Loss
from separatrix.rows.blocks import Block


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
