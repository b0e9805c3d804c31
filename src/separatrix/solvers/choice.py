"""Which method suits a linear problem, from its loss, penalty, shape and density."""

import numpy as np

from separatrix.certificate.linear import Answer, best_answer, certify
from separatrix.certificate.linear.proposals import ListedSlopes, SlopesAt
from separatrix.problems.hinge import HARD_MARGIN, HINGE, SQUARED_HINGE
from separatrix.rows.blocks import MemoryRows
from separatrix.rows.problem import Problem
from separatrix.solvers import costs
from separatrix.solvers.conjugate import solve_conjugate
from separatrix.solvers.control import Control
from separatrix.solvers.dual_choice import (
    dual_outlook,
    interior_step_cost,
    suits_interior,
    suits_row_space,
)
from separatrix.solvers.dual_descent import solve_dual
from separatrix.solvers.hard_margin import solve_hard_margin
from separatrix.solvers.hinge import all_inside_margin, best_of, is_good, solve_hinge
from separatrix.solvers.hinge_intercept import with_middle_intercept
from separatrix.solvers.interior_point import solve_exactly
from separatrix.solvers.newton import solve_smooth
from separatrix.solvers.proximal_newton import solve_l1
from separatrix.solvers.row_space import MOST_QR_WORK, RowSpace
from separatrix.solvers.small_newton import Solver, small_first
from separatrix.solvers.unpenalised import solve_unpenalised

_NEWTON_STEPS_BEFORE_INTERIOR = 25
_STEPS_BEFORE_QR = 120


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
        if (
            answer.certificate.status == "stopped"
            and answer.certificate.relative_gap <= control.tol
        ):
            answer = certify(
                problem, answer.parameters, control.tol, answer.proposal, thorough=True
            )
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
    patience, heavy, is_limp, penalty_rules = dual_outlook(problem, rows)
    if penalty_rules and not control.exhausted():
        method = all_inside_margin if problem.loss == HINGE else solve_conjugate
        answer, start = method(problem, rows, control, start)
        if answer is not None:
            return answer
    if not patience:
        return _solve_second_order(problem, rows, is_limp, control, start)
    dual = solve_dual(problem, control, start, heavy, patience)
    if is_good(problem, dual, control.tol) or control.exhausted():
        return dual
    return best_answer([_solve_second_order(problem, rows, False, control, dual.parameters), dual])


def _solve_second_order(
    problem: Problem, rows: MemoryRows, is_limp: bool, control: Control, start: np.ndarray | None
) -> Answer:
    if problem.loss != HINGE and suits_row_space(rows):
        return _solve_in_row_space(problem, rows, control)
    if rows.n_rows * rows.n_columns * min(rows.n_rows, rows.n_columns) > MOST_QR_WORK:
        if is_limp:  # too few passes to repay a copy
            return _solve_primal(problem, control, start)
        return _in_steady_order(_solve_primal, problem, control, start)
    # Dependent columns of very different sizes defeat a Hessian's factor, but not a QR basis.
    answer = _limited(_solve_primal, _STEPS_BEFORE_QR, problem, control, start)
    if answer.certificate.status == "optimal" or control.exhausted():
        return answer
    return best_answer([answer, _solve_in_row_space(problem, rows, control)])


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


def _solve_primal(problem: Problem, control: Control, start: np.ndarray | None) -> Answer:
    if problem.loss == HINGE:
        return solve_hinge(problem, control, start)
    rows = problem.rows
    if problem.loss != SQUARED_HINGE or not suits_interior(rows):
        return solve_smooth(problem, control, start)
    # Near a hard margin, Newton's method meets the support vectors one at a time.
    steps = _NEWTON_STEPS_BEFORE_INTERIOR + int(interior_step_cost(rows) / costs.pass_cost(rows))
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
        certify(problem, parameters, control.tol, proposal, thorough=thorough)
        for thorough in (False, True)
    )
    if answer.certificate.status == "optimal" or control.exhausted() or problem.loss == HINGE:
        return answer
    return best_answer([answer, solve_smooth(problem, control, parameters)])
