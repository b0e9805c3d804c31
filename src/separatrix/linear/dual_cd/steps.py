"""What dual descent keeps from row to row."""

from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import inlined
from separatrix.problems.loss import DualRow


class State(NamedTuple):
    labels: np.ndarray
    costs: np.ndarray
    stiffness: np.ndarray  # how far a row's own score falls for each unit of its slope
    slopes: np.ndarray
    parameters: np.ndarray
    weight_rate: float
    intercept_rate: float


@inlined
def row_of(state: State, row: int) -> DualRow:
    return DualRow(state.labels[row], state.costs[row], state.slopes[row], state.stiffness[row])
