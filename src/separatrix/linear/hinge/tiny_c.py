"""The hinge at a C so small that no row's score, apart from the intercept, can reach the margin.

Without an intercept, every multiplier is then at its cap. With one, the multipliers' shares of
their caps no longer change with C, so they are found at a larger C, where float64 can tell the rows
apart.
"""

import numpy as np

from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.linear.iterate import Iterate, Iterates, Solve
from separatrix.linear.problem import Problem
from separatrix.problems.losses.hinge import HINGE

_SAFE_SCORE = 0.5
_WORTH_A_GUESS = 2.0  # a bound on the scores that, as rows are seldom alike, keeps them under 1


def supports(problem: Problem) -> bool:
    most = 0.5 * _SAFE_SCORE if problem.fit_intercept else _WORTH_A_GUESS
    return problem.loss == HINGE and 1e-250 < _largest_score(problem) < most


def _largest_score(problem: Problem) -> float:
    """A bound on |w·x|. Without an intercept, or if it is large, only an estimate."""
    rows, class_costs = problem.rows, problem.rows.class_costs.tolist()
    pulling = (
        2 * min(class_costs) if problem.fit_intercept else sum(class_costs)
    ) / problem.penalty.l2
    if isinstance(rows, MemoryRows):  # one row mostly settles it, and saves a pass
        first = pulling * rows.block.matrix.slice(0, 1).squared_norms().item()
        if _WORTH_A_GUESS < first < 1e250 or not problem.fit_intercept:
            return first or pulling * rows.squared_radius
    return pulling * rows.squared_radius


def iterates(
    solve: Solve, problem: Problem, control: Control, start: np.ndarray | None
) -> Iterates:
    if not problem.fit_intercept:  # the certificate shows whether the guess holds for every row
        here = problem.evaluate(np.zeros(problem.shape))
        control.record(problem.unit * here.objective, 0.0)
        yield Iterate.candidate(here.gradient / -problem.penalty.l2)
        return
    factor = _SAFE_SCORE / _largest_score(problem)
    larger = problem.changed(penalty=problem.penalty.scaled(1 / factor), unit=problem.unit * factor)
    answer = solve(larger, control, None)
    parameters = answer.parameters / factor
    # The heavier class's margin stays where it is.
    parameters[-1] += (1 - 1 / factor) * problem.intercept_alone()[-1]
    yield Iterate.candidate(parameters, answer.proposal)
