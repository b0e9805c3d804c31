"""Newton's method, or its proximal form, in a compiled loop, for smooth losses on few entries.

On such problems an exact Hessian takes less time than the Python around one step of the other
solvers. This one may give up, and then they go on from where it ended.
"""

from collections.abc import Callable

import numpy as np

from separatrix.certificate.linear import Answer, certify
from separatrix.compute.jit import working_in_place
from separatrix.problems.hinge import HINGE
from separatrix.rows.blocks import MemoryRows
from separatrix.rows.problem import Problem, add_flows
from separatrix.solvers import costs
from separatrix.solvers.control import Control
from separatrix.solvers.small_steps import (
    POINT,
    SLOPES,
    STEP,
    descend_small,
    room_for_descent,
    typed,
)

Solver = Callable[[Problem, Control, np.ndarray | None], Answer]

_DEAREST_STEP = 130_000  # nanoseconds


_descend = working_in_place(descend_small.py_func)


def is_brief(n_rows: int, n_columns: int, n_scores: int) -> bool:
    return costs.small_step_cost(n_rows, n_columns, n_scores) <= _DEAREST_STEP


def small_first(
    solver: Solver, problem: Problem, control: Control, start: np.ndarray | None
) -> Answer:
    """This method's answer if the problem is small and it succeeds, or else the `solver`'s."""
    rows = problem.rows
    if (
        isinstance(rows, MemoryRows)
        and problem.loss != HINGE
        and is_brief(rows.n_rows, rows.n_columns, costs.outputs(rows))
    ):
        answer = _solve_small(problem, rows, start, control)
        if answer.certificate.status == "optimal":
            return answer
        start = answer.parameters
    return solver(problem, control, start)


def _solve_small(
    problem: Problem, rows: MemoryRows, start: np.ndarray | None, control: Control
) -> Answer:
    (matrix, labels, row_costs, _), n_scores = rows.block, costs.outputs(rows)
    stated = problem.loss.shape, typed(problem.penalty), problem.fit_intercept
    room = room_for_descent(rows.n_rows, problem.shape[0], n_scores, control.steps_left())
    per_row, vectors, trace, *_ = room
    vectors[STEP] = (problem.intercept_alone() if start is None else start).ravel()
    steps = _descend(
        *stated, matrix.storage, labels, row_costs, room, problem.baseline, control.tol
    )
    control.record_all(trace[:steps], problem.unit)
    point, slopes = vectors[POINT], per_row[SLOPES]
    flows = np.zeros((rows.n_classes, rows.n_classes))
    add_flows(slopes[0] if n_scores == 1 else slopes.T.copy(), labels, flows)
    return certify(problem, point.reshape(problem.shape), control.tol, flows=flows)
