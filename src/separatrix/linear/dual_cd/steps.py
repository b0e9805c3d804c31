"""What dual descent keeps from row to row."""

from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import pasted
from separatrix.problems.losses import DualRow

VISIT = 20.0  # what a visit to a row costs besides its entries


class State(NamedTuple):
    targets: np.ndarray
    costs: np.ndarray
    stiffness: np.ndarray  # how far a row's own score falls for each unit of its slope
    slopes: np.ndarray
    parameters: np.ndarray
    weight_rate: float
    intercept_rate: float


@pasted
def row_of(state: State, row: int) -> DualRow:
    return DualRow(state.targets[row], state.costs[row], state.slopes[row], state.stiffness[row])
