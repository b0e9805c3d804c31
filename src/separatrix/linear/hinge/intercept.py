"""Where no row is held on the margin, an interval of intercepts is optimal. Take its middle."""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled, portable
from separatrix.compute.row_access import row_dot
from separatrix.data.blocks import Block
from separatrix.linear.certificate import Answer, certify
from separatrix.linear.problem import Problem
from separatrix.problems.losses import Loss, sign_of


@compiled(allocates=False)
def optimal_shifts(
    storage: Any, targets: np.ndarray, costs: np.ndarray, parameters: np.ndarray, slopes: np.ndarray
) -> tuple[float, float]:
    """The least and the most that can be added to the intercept, as far as these rows go."""
    lowest, highest = -np.inf, np.inf
    for row in range(len(targets)):
        share = abs(slopes[row]) / costs[row]
        not_inside, not_outside = share < 1 - 1e-9, share > 1e-9
        onto_margin = sign_of(targets[row]) - (row_dot(storage, row, parameters) + parameters[-1])
        if not_inside if targets[row] else not_outside:
            lowest = max(lowest, onto_margin)
        if not_outside if targets[row] else not_inside:
            highest = min(highest, onto_margin)
        if lowest >= highest:  # as it mostly is, after the first row on the margin
            break
    return lowest, highest


@portable
def middle_of(lowest: float, highest: float) -> float:
    return 0.5 * (lowest + highest) if 0 < highest - lowest < np.inf else 0.0


def _shifts(block: Block, loss: Loss, answer: Answer) -> list[tuple[float, float]]:
    found = []
    for chunk in block.chunks():
        (matrix, targets, costs, _), slopes = chunk, answer.slopes(loss, chunk)
        found.append(optimal_shifts(matrix.storage, targets, costs, answer.parameters, slopes))
        if found[-1][0] >= found[-1][1]:
            break
    return found


def with_middle_intercept(problem: Problem, answer: Answer, tol: float) -> Answer:
    floors, ceilings = zip(*problem.rows.sum(_shifts, problem.loss, answer), strict=True)
    if not (shift := middle_of(max(floors), min(ceilings))):
        return answer
    parameters = answer.parameters.copy()
    parameters[-1] += shift
    moved = certify(problem, parameters, tol, answer.proposal, thorough=True)
    return moved._replace(method=answer.method) if moved.certificate.status == "optimal" else answer
