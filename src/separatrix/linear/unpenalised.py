"""Minimise the log loss without a penalty, or show that it has no minimum."""

from collections.abc import Iterator
from itertools import chain
from math import prod

import numpy as np

from separatrix.compute.cholesky import LARGEST_SYSTEM
from separatrix.control import Control
from separatrix.linear import newton
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.problem import Problem, inner
from separatrix.linear.separation import SETTLED, has_vanished, separating_columns

_MOST_RESTARTS, _MOST_UNDERSTATED = 3, 1e4


def supports(problem: Problem) -> bool:
    return not problem.penalty


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    settled = SETTLED if prod(problem.shape) <= LARGEST_SYSTEM else 1e-8
    points = _descend(problem, start, settled, control)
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


def _descend(
    problem: Problem, start: np.ndarray | None, settled: float, control: Control
) -> Iterator[newton.Point]:
    """Starts afresh if only the history says that it has `settled`.

    One long move of a separating weight can shrink all the steps that the history gives after it.
    """
    here, preconditioner = newton.first_point(problem, start, control)
    for restarts_left in range(_MOST_RESTARTS, -1, -1):
        for point in newton.descend(problem, here, preconditioner, control):
            here, solve, least = point.here, preconditioner.solve, settled * point.here.objective
            is_checked = restarts_left and point.decrement <= least
            if (
                is_checked
                and solve
                and inner(here.gradient, solve(here.gradient)) > _MOST_UNDERSTATED * least
            ):
                break
            yield point
        else:
            return
        preconditioner.build(here)
