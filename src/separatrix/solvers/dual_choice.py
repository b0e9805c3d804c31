"""Whether to try dual descent on an L2 problem in memory, and for how long."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import working_in_place
from separatrix.compute.row_access import row_entry, row_span
from separatrix.problems.hinge import HINGE, SQUARED_HINGE
from separatrix.rows.blocks import MemoryRows, Rows
from separatrix.rows.problem import Problem
from separatrix.rows.sampling import spaced_rows
from separatrix.solvers import costs
from separatrix.solvers.cholesky import LARGEST_SYSTEM
from separatrix.solvers.dual_heavy import NONE_HEAVY, Heavy, heavy_columns
from separatrix.solvers.hinge import working_set_size
from separatrix.solvers.preconditioners import Kind, Preconditioner
from separatrix.solvers.row_space import is_worth_reducing

_LIMP = 0.03  # a stiffness at which a few plain passes are enough
_NEAR_HARD = 20.0  # and one at which the squared hinge is as hard as the hinge


class Outlook(NamedTuple):
    patience: float  # the epochs that the other methods would cost; 0 if it has no chance
    heavy: Heavy
    is_limp: bool
    penalty_rules: bool = False  # even all rows together are limp, so try a plainer method first


def dual_outlook(problem: Problem, rows: MemoryRows) -> Outlook:
    is_narrow = problem.loss != HINGE and not rows.sparse and rows.n_columns < 200
    if is_narrow or (rows.entries <= 2e4 and min(rows.n_rows, rows.n_columns) < 200):
        return Outlook(0.0, NONE_HEAVY, False)
    stiffness, heavy = _typical_stiffness(problem, rows)
    penalty_rules = _penalty_rules(problem, rows, stiffness)
    stiffness *= heavy.share_left
    if problem.loss != HINGE and stiffness < _LIMP:
        return Outlook(0.0, heavy, True, penalty_rules)
    return Outlook(_patience(problem, rows, stiffness), heavy, False, penalty_rules)


def _typical_stiffness(problem: Problem, rows: MemoryRows) -> tuple[float, Heavy]:
    """How far a row can move its own score, and the columns to shrink for dual descent."""
    matrix, _, row_costs, _ = rows.block
    some = spaced_rows(rows.n_rows, min(max(rows.n_rows // 40, 10), 400))
    stiffness = _mean_square(matrix.storage, row_costs, some) / problem.penalty.l2
    # On few columns, or with a smooth loss on tall rows, the other methods don't mind heavy ones.
    needs_dual = rows.n_columns >= (1000 if problem.loss == HINGE else max(1000, rows.n_rows))
    if rows.sparse and needs_dual and stiffness > _LIMP:
        return stiffness, heavy_columns(problem, matrix.take(some))
    return stiffness, NONE_HEAVY


@working_in_place
def _mean_square(storage: Any, row_costs: np.ndarray, some: np.ndarray) -> float:
    """Of the rows' lengths, times their costs."""
    total = 0.0
    for row in some:
        start, stop = row_span(storage, row)
        for position in range(start, stop):
            total += row_costs[row] * row_entry(storage, row, position)[1] ** 2
    return total / len(some)


def _penalty_rules(problem: Problem, rows: MemoryRows, stiffness: float) -> bool:
    together = stiffness * rows.n_rows  # how far all rows can move a score
    if problem.loss == HINGE:
        return together < 2.0 and not problem.fit_intercept
    trace = together * (2.0 if problem.loss == SQUARED_HINGE else 0.2)  # of the Hessian, over l2
    most = 1500.0 if rows.entries < 40 * rows.n_rows else 100.0  # long rows suit dual descent
    return rows.sparse and rows.n_classes == 2 and trace < most


def _patience(problem: Problem, rows: MemoryRows, stiffness: float) -> float:
    is_hinge, is_squared = problem.loss == HINGE, problem.loss == SQUARED_HINGE
    is_wide = rows.n_columns > rows.n_rows
    near_hard = is_squared and stiffness > _NEAR_HARD and suits_interior(rows)
    patience = _primal_cost(problem, rows, is_hinge or near_hard) / costs.epoch_cost(rows)
    if is_hinge and rows.n_rows > 2000 and stiffness < 1.0:
        patience = max(patience, 15.0)  # one visit takes most multipliers to a bound
    if patience <= 10:
        return 0.0
    if not is_hinge and is_wide and rows.n_rows >= LARGEST_SYSTEM:
        # Near a hard margin, L-BFGS is slow too.
        patience *= max(1.0, (0.3 if is_squared else 0.1) * stiffness**0.5)
    if patience > 150 and (is_hinge or (is_squared and (is_wide or near_hard))):
        stiffness = 0.0  # the hinges' sweeps soon skip most rows, however stiff they are
    elif is_wide and rows.sparse and not (is_hinge or is_squared):
        stiffness **= 0.5  # the stiffer the rows, the surer, and so the less curved
    # On tall data, the epochs needed grow with the stiffness.
    if not stiffness < patience * min(max(2 * rows.n_columns / rows.n_rows, 0.3), 100):
        return 0.0
    return min(patience, 4000.0 if is_hinge and rows.n_columns >= LARGEST_SYSTEM else 1000.0)


def _primal_cost(problem: Problem, rows: MemoryRows, as_hinge: bool) -> float:
    """Of a whole fit by the methods that use second derivatives."""
    passes = costs.pass_cost(rows)
    if suits_row_space(rows):
        products = rows.n_rows * rows.entries * (0.1 if rows.sparse else 1 / 30)
        steps = 20 if as_hinge else 5
        return products + 3 * steps * costs.factor_cost(rows.n_rows, single=False) + 3e6
    if rows.n_columns >= LARGEST_SYSTEM:
        if as_hinge:  # each working set is solved in its own row space
            return 2000 * passes + 200 * costs.factor_cost(working_set_size(rows.n_columns), False)
        return 60 * passes
    if as_hinge:
        return 20 * interior_step_cost(rows) + 30 * passes
    if rows.n_columns * costs.outputs(rows) < 200:
        return 0.0
    return min(60 * passes, 3 * Preconditioner(problem).cost(Kind.SAMPLED) + 10 * passes)


def suits_row_space(rows: MemoryRows) -> bool:
    return rows.n_rows < LARGEST_SYSTEM and is_worth_reducing(rows.n_rows, rows.n_columns)


def suits_interior(rows: Rows) -> bool:
    is_narrow = isinstance(rows, MemoryRows) and rows.n_columns < LARGEST_SYSTEM
    return is_narrow and rows.n_rows <= 2 * working_set_size(rows.n_columns)


def interior_step_cost(rows: Rows) -> float:
    draws = min(rows.n_rows, working_set_size(rows.n_columns))
    return costs.gram_cost(rows, draws, False) + costs.factor_cost(rows.n_columns, False)
