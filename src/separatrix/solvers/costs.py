"""Rough times of the basic steps, in nanoseconds of one core, from which methods are chosen.

They depend on the data's shape alone. A clock would make the choice, and so the result, vary.
"""

import numpy as np

from separatrix.rows.blocks import Rows
from separatrix.rows.gram import tiled_time
from separatrix.rows.problem import Problem
from separatrix.rows.sparse import scattered_time

_OVERHEAD = 40_000.0  # of Python around any step


def outputs(rows: Rows) -> int:
    return 1 if rows.n_classes == 2 else rows.n_classes


def pass_cost(rows: Rows) -> float:
    """Of the objective and gradient."""
    scores = outputs(rows)
    per_entry = 1.8 + 0.2 * (scores - 1) if rows.sparse else 0.35 + 0.1 * (scores - 1)
    per_row = 3.0 + 2.0 * scores
    return (
        _OVERHEAD + per_entry * rows.entries + per_row * rows.n_rows + 10 * scores * rows.n_columns
    )


def epoch_cost(rows: Rows) -> float:
    """Of a sweep of dual descent. Doubled, as the other cores wait."""
    return 2 * (pass_cost(rows) + (30 + 15 * outputs(rows)) * rows.n_rows)


def gram_cost(rows: Rows, draws: float, single: bool, columns: int | None = None) -> float:
    """Of the outer products of `draws` rows, on all or some of the columns."""
    width = 1 + (rows.n_columns if columns is None else columns)
    tiled = tiled_time(width, np.float32 if single and not rows.sparse else np.float64)
    scattered = scattered_time(min(rows.entries / rows.n_rows, width)) if rows.sparse else tiled
    return _OVERHEAD + draws * min(tiled, scattered)


def factor_cost(size: int, single: bool) -> float:
    """Doubled, as the other cores wait."""
    return size**3 / (120 if single else 60) + 8 * size**2


def draw_cost(rows: Rows, single: bool) -> float:
    """Of each row that a Hessian is made from."""
    return gram_cost(rows, 1e9, single) / 1e9


def step_cost(problem: Problem) -> float:
    """Of most of a descent's passes, which are rough ones if it has those."""
    cost = pass_cost(problem.rows)
    return _OVERHEAD + 0.3 * (cost - _OVERHEAD) if problem.has_rough_pass else cost


def small_step_cost(n_rows: int, n_columns: int, scores: int) -> float:
    """Of a step of `small_newton`."""
    width = n_columns + 1
    grams = scores * (scores + 1) / 2 * width**2 / 2 * (0.1 * n_rows + 5)
    return grams + (scores * width) ** 3 / 60 + n_rows * scores * (15 + 0.4 * width)
