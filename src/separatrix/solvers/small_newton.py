"""Newton's method, or its proximal form, in one compiled call, for smooth losses on few entries.

On such problems an exact Hessian takes less time than the Python around one step of the other
solvers. This one may give up, and then they go on from where it ended.
"""

from collections.abc import Callable

import numpy as np

from separatrix.certificate.linear import Answer, certify
from separatrix.problems.hinge import HINGE
from separatrix.rows.blocks import MemoryRows, Rows
from separatrix.rows.problem import Problem, add_flows
from separatrix.solvers import costs
from separatrix.solvers.control import Control
from separatrix.solvers.small_steps import POINT, RIDGE, SLOPES, STEP, Kinked, Smooth, descend_small

Solver = Callable[[Problem, Control, np.ndarray | None], Answer]

_DEAREST_STEP = 130_000  # nanoseconds
_EVERY_DIGIT = 4000  # entries, up to which it costs next to nothing
_MOST_STEPS = 40


def wants_every_digit(rows: Rows, tol: float) -> bool:
    return rows.entries <= _EVERY_DIGIT and tol <= 1e-6


def small_first(
    solver: Solver, problem: Problem, control: Control, start: np.ndarray | None
) -> Answer:
    """This method's answer if the problem is small and it succeeds, or else the `solver`'s."""
    rows = problem.rows
    if (
        isinstance(rows, MemoryRows)
        and problem.loss != HINGE
        and costs.small_step_cost(rows) <= _DEAREST_STEP
    ):
        answer = _solve_small(problem, start, control)
        if answer.certificate.status == "optimal":
            return answer
        start = answer.parameters
    return solver(problem, control, start)


def _solve_small(problem: Problem, start: np.ndarray | None, control: Control) -> Answer:
    rows, (l1, l2) = problem.rows, problem.penalty
    assert isinstance(rows, MemoryRows)
    matrix, labels, row_costs, _ = rows.block
    n_scores, columns = costs.outputs(rows), matrix.to_array().T.copy()
    size, most = n_scores * len(columns), min(_MOST_STEPS, control.max_iter - control.iterations)
    per_row, vectors = np.zeros((5, max(n_scores, 2), rows.n_rows)), np.zeros((5, size))
    vectors[STEP] = (problem.intercept_alone() if start is None else start).ravel()
    vectors[RIDGE, :-n_scores] = l2
    vectors[RIDGE, -n_scores:] = 0.0 if problem.fit_intercept else np.inf
    penalty, trace = (Kinked if l1 else Smooth)(l1, l2), np.empty((max(int(most), 0), 2))
    data, matrices = (columns, labels, row_costs, per_row), np.empty((2, size, size))
    shape = problem.loss.shape
    tol = 0.0 if wants_every_digit(rows, control.tol) else control.tol * (0.1 if l1 else 1.0)
    steps = descend_small(shape, penalty, data, vectors, matrices, tol, problem.baseline, trace)
    for objective, gap in problem.unit * trace[:steps] if control.listener else ():
        control.record(objective, max(objective - gap, 0.0))
    control.iterations += 0 if control.listener else steps
    slopes, flows = per_row[SLOPES], np.zeros((rows.n_classes, rows.n_classes))
    add_flows(slopes[0] if n_scores == 1 else slopes.T.copy(), labels, flows)
    return certify(problem, vectors[POINT].reshape(problem.shape), control.tol, flows=flows)
