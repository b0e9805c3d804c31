"""Minimise the log loss without a penalty, or show that it has no minimum."""

from itertools import chain

import numpy as np

from separatrix.compute.cholesky import LARGEST_SYSTEM
from separatrix.control import Control
from separatrix.linear import newton
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.problem import Problem
from separatrix.linear.separation import SETTLED, has_vanished, separating_columns


def supports(problem: Problem) -> bool:
    return not problem.penalty


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    here, preconditioner = newton.first_point(problem, start, control)
    settled = SETTLED if here.parameters.size <= LARGEST_SYSTEM else 1e-8
    points = newton.descend(problem, here, preconditioner, control)
    for steps, point in enumerate(points):
        here, _, decrement, _ = point
        if steps:
            control.record(here.objective, max(here.objective - decrement / 2, 0.0))
        if (
            has_vanished(problem, here.objective)
            or decrement <= settled * here.objective
            or control.exhausted()
        ):
            break
    searched = None  # the parameters at which a separating direction was last sought
    for iterate in newton.iterates_of(problem, chain([point], points), control):
        parameters, columns = iterate.parameters, None
        # An ageing Hessian may have hidden how far there was to go.
        if searched is None or (not iterate.gap and not np.allclose(parameters, searched, 0.01, 0)):
            searched, columns = parameters, separating_columns(problem, parameters, control)
        yield (
            iterate
            if columns is None
            else Iterate(parameters, 0.0, 0.0, separating_columns=columns)
        )
