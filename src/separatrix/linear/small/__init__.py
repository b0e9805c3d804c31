"""Newton's method, or its proximal form, in a compiled loop, for smooth losses on few entries.

On such problems an exact Hessian takes less time than the Python around one step of the other
solvers. This one may give up, and then they go on from where it ended.
"""

import numpy as np

from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.data.passes.small_columns import fill_columns
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.problem import Problem, add_class_sums
from separatrix.linear.small.descent import (
    POINT,
    SLOPES,
    STEP,
    descend_small,
    room_for_descent,
    typed,
)

_DEAREST_STEP = 130_000  # nanoseconds


def is_small(n_rows: int, n_columns: int, n_scores: int) -> bool:
    width = n_columns + 1
    grams = n_scores * (n_scores + 1) / 2 * width**2 / 2 * (0.1 * n_rows + 5)
    scoring = n_rows * n_scores * (15 + 0.4 * width)
    return grams + (n_scores * width) ** 3 / 60 + scoring <= _DEAREST_STEP


def supports(problem: Problem) -> bool:
    rows = problem.rows
    suits = isinstance(rows, MemoryRows) and problem.loss.is_smooth and bool(problem.penalty)
    return suits and rows.has_classes and is_small(rows.n_rows, rows.n_columns, rows.n_scores)


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    rows = problem.rows
    assert isinstance(rows, MemoryRows)
    matrix, targets, row_costs, _ = rows.block
    stated = problem.loss.traits, typed(problem.penalty), problem.fit_intercept
    room = room_for_descent(rows.n_rows, problem.shape[0], rows.n_scores, control.steps_left())
    per_row, vectors, trace, columns, _ = room
    fill_columns(matrix.storage, columns)
    vectors[STEP] = (problem.intercept_alone() if start is None else start).ravel()
    steps = descend_small(*stated, targets, row_costs, room, problem.baseline, control.tol)
    control.record_all(trace[:steps], problem.unit)
    slopes, class_sums = per_row[SLOPES], np.zeros((rows.n_classes, rows.n_classes))
    add_class_sums(slopes[0] if rows.n_scores == 1 else slopes.T.copy(), targets, class_sums)
    yield Iterate(vectors[POINT].reshape(problem.shape), 0.0, 0.0, class_sums=class_sums)
