"""What every method is to the plan: a generator of iterates, which never certifies or warns."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from separatrix.control import Control
from separatrix.linear.certificate import Answer
from separatrix.linear.certificate.amended import Amendment
from separatrix.linear.certificate.proposals import Proposal
from separatrix.linear.problem import Problem


class Iterate(NamedTuple):
    """A model on the way to the optimum. Its numbers are estimates, in the problem's own unit."""

    parameters: np.ndarray
    objective: float
    gap: float  # that the certificate is expected to find; the plan asks it once that is small
    work: float = 0.0  # the method's cost so far, as `cost_model` counts it
    proposal: Proposal | Amendment | None = None
    class_sums: np.ndarray | None = None  # these three are for `certify`
    shrink: float = 1.0
    thorough: bool = False
    separating_columns: np.ndarray | None = None  # if it has been proved that there is no optimum

    @staticmethod
    def candidate(
        parameters: np.ndarray,
        proposal: Proposal | None = None,
        class_sums: np.ndarray | None = None,
    ) -> "Iterate":
        """One that is as good as the method can make it, so it is certified at once."""
        return Iterate(parameters, 0.0, 0.0, 0.0, proposal, class_sums, thorough=True)


Iterates = Iterator[Iterate]
Solve = Callable[[Problem, Control, np.ndarray | None], Answer]  # the plan, for a related problem
