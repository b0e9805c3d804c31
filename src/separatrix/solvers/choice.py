"""Which method suits a linear problem, from its loss, penalty, shape and density."""

from math import inf

import numpy as np

from separatrix.certificate.linear import Answer, best_answer, certify
from separatrix.certificate.proposals import ListedSlopes, SlopesAt
from separatrix.problems.hinge import HARD_MARGIN, HINGE, SQUARED_HINGE, Hinge
from separatrix.rows.blocks import MemoryRows, Rows
from separatrix.rows.problem import Problem
from separatrix.rows.sampling import spaced_rows
from separatrix.solvers import costs
from separatrix.solvers.cholesky import LARGEST_SYSTEM
from separatrix.solvers.control import Control
from separatrix.solvers.dual_descent import solve_dual
from separatrix.solvers.dual_heavy import NONE_HEAVY, Heavy, heavy_columns
from separatrix.solvers.hard_margin import solve_hard_margin
from separatrix.solvers.hinge import (
    best_of,
    is_good,
    solve_hinge,
    with_middle_intercept,
    working_set_size,
)
from separatrix.solvers.interior_point import solve_exactly
from separatrix.solvers.newton import solve_smooth
from separatrix.solvers.preconditioners import Kind, Preconditioner
from separatrix.solvers.proximal_newton import solve_l1
from separatrix.solvers.row_space import MOST_QR_WORK, RowSpace, is_worth_reducing
from separatrix.solvers.small_newton import Solver, small_first
from separatrix.solvers.unpenalised import solve_unpenalised

_NEWTON_STEPS_BEFORE_INTERIOR = 25
_STEPS_BEFORE_QR = 120
_LIMP = 0.03  # a stiffness at which the penalty rules, and a few plain passes are enough


def solve(problem: Problem, control: Control, start: np.ndarray | None = None) -> Answer:
    """The optimum with its certificate, or the best that the limits allowed.

    Raises `NotSeparableError` and `UnusableValuesError`. Call it inside `threads.team`.
    """
    with np.errstate(all="ignore"):  # an overflow shows in the certificate, where it counts
        if problem.loss == HARD_MARGIN:
            return solve_hard_margin(problem, control)
        if not problem.penalty:
            return _in_steady_order(solve_unpenalised, problem, control, start)
        answer = small_first(_solve_penalised, problem, control, start)
        if problem.loss == HINGE and problem.fit_intercept:
            return with_middle_intercept(problem, answer, control.tol)
        return answer


def _solve_penalised(problem: Problem, control: Control, start: np.ndarray | None) -> Answer:
    if problem.penalty.l1:
        return _in_steady_order(solve_l1, problem, control, start)
    return _solve_l2(problem, control, start)


def _solve_l2(problem: Problem, control: Control, start: np.ndarray | None) -> Answer:
    rows = problem.rows
    if not isinstance(rows, MemoryRows):
        return _solve_primal(problem, control, start)
    stiffness, heavy = _typical_stiffness(problem, rows)
    dual = _try_dual(problem, rows, stiffness, heavy, control, start)
    if dual is None:
        return _solve_second_order(problem, rows, stiffness, control, start)
    if is_good(problem, dual, control.tol) or control.exhausted():
        return dual
    return best_answer(
        [_solve_second_order(problem, rows, stiffness, control, dual.parameters), dual]
    )


def _solve_second_order(
    problem: Problem, rows: MemoryRows, stiffness: float, control: Control, start: np.ndarray | None
) -> Answer:
    if problem.loss != HINGE and _suits_row_space(rows):
        return _solve_in_row_space(problem, rows, control)
    if rows.n_rows * rows.n_columns * min(rows.n_rows, rows.n_columns) > MOST_QR_WORK:
        if stiffness < _LIMP:  # too few passes to repay a copy
            return _solve_primal(problem, control, start)
        return _in_steady_order(_solve_primal, problem, control, start)
    # Dependent columns of very different sizes defeat a Hessian's factor, but not a QR basis.
    answer = _limited(_solve_primal, _STEPS_BEFORE_QR, problem, control, start)
    if answer.certificate.status == "optimal" or control.exhausted():
        return answer
    return best_answer([answer, _solve_in_row_space(problem, rows, control)])


def _try_dual(
    problem: Problem,
    rows: MemoryRows,
    stiffness: float,
    heavy: Heavy,
    control: Control,
    start: np.ndarray | None,
) -> Answer | None:
    """Dual descent, if it has a chance, for as many epochs as the primal methods would cost."""
    if stiffness == inf:
        return None
    near_hard = problem.loss == SQUARED_HINGE and stiffness > 20 and _suits_interior(rows)
    primal_cost = _primal_cost(problem.changed(loss=HINGE) if near_hard else problem)
    patience, wide = primal_cost / costs.epoch_cost(rows), rows.n_columns > rows.n_rows
    if problem.loss == HINGE and rows.n_rows > 2000 and stiffness < 1.0:
        patience = max(patience, 15.0)  # one visit takes most multipliers to a bound
    if patience <= 10:
        return None
    if problem.loss != HINGE and wide and rows.n_rows >= LARGEST_SYSTEM:
        # Near a hard margin, L-BFGS is slow too.
        patience *= max(1.0, (0.3 if problem.loss == SQUARED_HINGE else 0.1) * stiffness**0.5)
    if problem.loss != HINGE and stiffness < _LIMP:
        return None
    # The hinges' sweeps soon skip most rows, however stiff they are.
    skipping = patience > 150 and (
        problem.loss == HINGE or (problem.loss == SQUARED_HINGE and (wide or near_hard))
    )
    if wide and rows.sparse and not isinstance(problem.loss, Hinge):
        stiffness = stiffness**0.5  # the stiffer the rows, the surer, and so the less curved
    if skipping or stiffness < patience * min(max(2 * rows.n_columns / rows.n_rows, 0.3), 100):
        most = 4000.0 if problem.loss == HINGE and rows.n_columns >= LARGEST_SYSTEM else 1000.0
        return solve_dual(problem, control, start, heavy, min(patience, most))
    return None


def _typical_stiffness(problem: Problem, rows: MemoryRows) -> tuple[float, Heavy]:
    """How far a row can move its own score. On tall data, dual descent's epochs grow with it.

    That is with the heavy columns shrunk. It is infinite where it would decide nothing.
    """
    narrow = problem.loss != HINGE and not rows.sparse and rows.n_columns < 200
    if narrow or (rows.entries <= 2e4 and min(rows.n_rows, rows.n_columns) < 200):
        return inf, NONE_HEAVY
    matrix, _, row_costs, _ = rows.block
    some = spaced_rows(rows.n_rows, min(max(rows.n_rows // 40, 10), 400))
    sample = matrix.take(some)
    mean, heavy = sample.squared_norms().dot(row_costs[some]) / len(some), NONE_HEAVY
    # On few columns, or with a smooth loss on tall rows, the other methods don't mind heavy ones.
    needs_dual = rows.n_columns >= (1000 if problem.loss == HINGE else max(1000, rows.n_rows))
    if rows.sparse and needs_dual and mean > _LIMP * problem.penalty.l2:
        heavy = heavy_columns(problem, sample)
    return heavy.share_left * mean / problem.penalty.l2, heavy


def _in_steady_order(
    solver: Solver, problem: Problem, control: Control, start: np.ndarray | None
) -> Answer:
    rows = problem.rows
    if not isinstance(rows, MemoryRows) or (order := rows.steadying_order()) is None:
        return solver(problem, control, start)
    block = rows.block.take(order)
    answer = solver(problem.changed(rows=MemoryRows(block, rows.n_classes)), control, start)
    if isinstance(answer.proposal, SlopesAt):
        return answer
    slopes = np.empty(rows.n_rows)
    slopes[order] = answer.slopes(problem.loss, block)
    return answer._replace(proposal=ListedSlopes(slopes), balance=None)


def _suits_row_space(rows: MemoryRows) -> bool:
    return rows.n_rows < LARGEST_SYSTEM and is_worth_reducing(rows.n_rows, rows.n_columns)


def _primal_cost(problem: Problem) -> float:
    """Of a whole fit by the methods that use second derivatives."""
    rows = problem.rows
    assert isinstance(rows, MemoryRows)
    passes = costs.pass_cost(rows)
    if _suits_row_space(rows):
        products = rows.n_rows * rows.entries * (0.1 if rows.sparse else 1 / 30)
        steps = 20 if problem.loss == HINGE else 5
        return products + 3 * steps * costs.factor_cost(rows.n_rows, single=False) + 3e6
    if rows.n_columns >= LARGEST_SYSTEM:
        if problem.loss == HINGE:  # each working set is solved in its own row space
            return 2000 * passes + 200 * costs.factor_cost(working_set_size(rows.n_columns), False)
        return 60 * passes
    if problem.loss == HINGE:
        return 20 * _interior_step_cost(rows) + 30 * passes
    if rows.n_columns * costs.outputs(rows) < 200:
        return 0.0
    return min(60 * passes, 3 * Preconditioner(problem).cost(Kind.SAMPLED) + 10 * passes)


def _suits_interior(rows: Rows) -> bool:
    narrow = isinstance(rows, MemoryRows) and rows.n_columns < LARGEST_SYSTEM
    return narrow and rows.n_rows <= 2 * working_set_size(rows.n_columns)


def _interior_step_cost(rows: Rows) -> float:
    draws = min(rows.n_rows, working_set_size(rows.n_columns))
    return costs.gram_cost(rows, draws, False) + costs.factor_cost(rows.n_columns, False)


def _solve_primal(problem: Problem, control: Control, start: np.ndarray | None) -> Answer:
    if problem.loss == HINGE:
        return solve_hinge(problem, control, start)
    rows = problem.rows
    if problem.loss != SQUARED_HINGE or not _suits_interior(rows):
        return solve_smooth(problem, control, start)
    # Near a hard margin, Newton's method meets the support vectors one at a time.
    steps = _NEWTON_STEPS_BEFORE_INTERIOR + int(_interior_step_cost(rows) / costs.pass_cost(rows))
    answer = _limited(solve_smooth, steps, problem, control, start)
    if answer.certificate.status == "optimal" or control.exhausted():
        return answer
    exact = best_of(problem, solve_exactly(problem, control), ListedSlopes, control)
    if exact.certificate.status == "optimal" or control.exhausted():
        return min(exact, answer, key=lambda each: each.certificate.relative_gap)
    return solve_smooth(problem, control, exact.parameters)


def _limited(
    solver: Solver,
    iterations: int,
    problem: Problem,
    control: Control,
    start: np.ndarray | None,
) -> Answer:
    limit = control.max_iter
    control.max_iter = min(limit, control.iterations + iterations)
    try:
        return solver(problem, control, start)
    finally:
        control.max_iter = limit


def _solve_in_row_space(problem: Problem, rows: MemoryRows, control: Control) -> Answer:
    rows.check_values()
    space = RowSpace(rows.block)
    reduced = problem.changed(rows=MemoryRows(space.block, rows.n_classes))
    narrow = small_first(_solve_primal, reduced, control, None)
    parameters = space.widen(narrow.parameters)
    proposal = ListedSlopes(narrow.slopes(problem.loss, space.block))
    answer = best_answer(
        certify(problem, parameters, control.tol, proposal, allow_rounding=allow_rounding)
        for allow_rounding in (False, True)
    )
    if answer.certificate.status == "optimal" or control.exhausted() or problem.loss == HINGE:
        return answer
    return best_answer([answer, solve_smooth(problem, control, parameters)])
