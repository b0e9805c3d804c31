"""Minimise l2/2 ‖w‖² + Σ cost × max(0, 1 - y f).

Few rows go straight to the interior-point method. On many, the hinge's corner is rounded less and
less, and Newton's method follows, until the rows near the margin are few enough to solve exactly.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from separatrix.certificate.linear import Answer, best_answer, certify
from separatrix.certificate.linear.proposals import ListedSlopes, Proposal, SlopesAt
from separatrix.problems.hinge import rounded_hinge
from separatrix.problems.loss import Loss
from separatrix.rows.blocks import Block, MemoryRows
from separatrix.rows.matrix import filled
from separatrix.rows.problem import Problem
from separatrix.solvers import costs
from separatrix.solvers.cholesky import LARGEST_SYSTEM
from separatrix.solvers.control import Control
from separatrix.solvers.interior_point import Candidate, solve_exactly
from separatrix.solvers.newton import approach, solve_smooth
from separatrix.solvers.working_set import Census, WorkingSet

_NARROWING = 4.0
_NARROWEST = 1e-12
_LARGEST_PILE = 20  # working sets


def working_set_size(n_columns: int) -> int:
    """At most a row for each column lies on the margin, unless rows repeat."""
    return max(1000, 5 * n_columns) if n_columns < LARGEST_SYSTEM else LARGEST_SYSTEM // 2


def solve_hinge(problem: Problem, control: Control, start: np.ndarray | None = None) -> Answer:
    boost = _boost(problem)
    if boost > 1.0:
        return _solve_boosted(problem, boost, control)
    rows = problem.rows
    if isinstance(rows, MemoryRows) and rows.n_rows <= 2 * working_set_size(rows.n_columns):
        answer = best_of(problem, solve_exactly(problem, control), ListedSlopes, control)
    else:
        answer = _first_good(problem, _attempts(problem, control, start), control)
    return answer


def all_inside_margin(
    problem: Problem, rows: MemoryRows, control: Control, start: np.ndarray | None
) -> tuple[Answer | None, np.ndarray | None]:
    """Like `solve_conjugate`: without an intercept, a tiny C leaves every multiplier at its cap."""
    matrix, labels, row_costs, _ = rows.block
    parameters, rate = filled(problem.shape, 0.0), 1.0 / problem.penalty.l2
    matrix.add_combination(np.array([-rate, rate]).take(labels) * row_costs, parameters)
    parameters[-1] = 0.0
    answer = certify(problem, parameters, control.tol)
    control.record(answer.certificate.objective, answer.certificate.lower_bound)
    return answer if is_good(problem, answer, control.tol) else None, start


def is_good(problem: Problem, answer: Answer, tol: float) -> bool:
    objective, gap = answer.certificate.objective / problem.unit, answer.gap
    return answer.certificate.status == "optimal" and (
        gap <= 1e-11 * objective or gap <= problem.gap_to_reach(tol, answer.parameters, objective)
    )


def _first_good(problem: Problem, answers: Iterable[Answer], control: Control) -> Answer:
    return best_answer(answers, lambda answer: is_good(problem, answer, control.tol))


def best_of(
    problem: Problem,
    candidates: list[Candidate],
    propose: Callable[[np.ndarray], Proposal],
    control: Control,
) -> Answer:
    answers = (
        certify(problem, parameters, control.tol, propose(slopes), thorough=thorough)
        for parameters, slopes in candidates
        for thorough in (False, True)
    )
    return _first_good(problem, answers, control)


def _attempts(problem: Problem, control: Control, start: np.ndarray | None) -> Iterator[Answer]:
    rows, tol = problem.rows, control.tol
    # A step of the interior-point method may cost about as much as a pass.
    row_cost = 100.0 + costs.draw_cost(rows, single=False)
    fewest = min(working_set_size(rows.n_columns), max(1000, 3 * rows.n_columns, rows.n_rows // 10))
    size = max(fewest, min(int(costs.pass_cost(rows) / row_cost), 20_000))
    # With many columns, the interior-point method's systems have an unknown for each row.
    narrow = rows.n_columns < LARGEST_SYSTEM
    largest_pile = min(_LARGEST_PILE * size, rows.most_gathered) if narrow else size
    width, wider, band = 1.0, None, problem.rows.n_rows
    while True:
        rounded = problem.changed(loss=rounded_hinge(width))
        accuracy = max(1e-3 * width**2, 1e-3 * tol * width)
        parameters = approach(rounded, start, accuracy, control.subtask(0.0, max_iter=300))[0]
        # Reporting costs half a pass, and this model has no bound yet.
        control.record(
            problem.unit * problem.objective(parameters) if control.listener else 0.0, 0.0
        )
        proposal = SlopesAt(rounded.loss, parameters)
        last = control.exhausted() or width < _NARROWEST
        census = Census(problem, parameters)
        band, wider_band = census.count_within(0.75 * width), band
        # A band that hardly thins has a pile of rows right on the margin, such as repeated ones.
        piled = 0.5 * wider_band < band <= largest_pile and width < 0.1
        if not last and (band <= size or piled):
            count = max(band, size)
            yield from _exact_attempts(
                problem, parameters, census.radius_holding(count), count, control
            )
        elif last or width**2 < tol:
            # So many rows lie on the margin that the rounded problem may be the better proof.
            answer = certify(problem, parameters, tol, proposal)
            if not last and _rounding_gap(problem, rounded, parameters) < 0.5 * tol:
                parameters = solve_smooth(
                    rounded, control.subtask(0.1 * tol), parameters
                ).parameters
                proposal = SlopesAt(rounded.loss, parameters)
                answer = certify(problem, parameters, tol, proposal, thorough=True)
            yield answer
        if last:
            return
        # Near the end the optimum moves in proportion to the width.
        start = parameters if wider is None else parameters + (parameters - wider) / _NARROWING
        width, wider = width / _NARROWING, parameters


def _rounding_gap(problem: Problem, rounded: Problem, parameters: np.ndarray) -> float:
    """The share of the objective that would stay as a gap at the rounded problem's optimum."""
    proposal = SlopesAt(rounded.loss, parameters)
    gap = problem.rows.sum(_loss_gap, problem.loss, parameters, proposal)
    return gap / problem.objective(parameters)


def _loss_gap(block: Block, loss: Loss, parameters: np.ndarray, proposal: Proposal) -> float:
    gap = 0.0
    for chunk in block.chunks():
        scores, slopes = chunk.matrix.scores(parameters), proposal.slopes_for(chunk)
        gap += loss.evaluate(scores, chunk.labels, chunk.costs)[0] - slopes @ scores
        gap -= loss.dual_value(slopes, chunk.labels, chunk.costs)
    return gap


def _exact_attempts(
    problem: Problem, reference: np.ndarray, radius: float, size: int, control: Control
) -> Iterator[Answer]:
    tried: list[np.ndarray] = []
    while len(tried) < 4 and not control.exhausted():
        working = WorkingSet.gather(problem, reference, radius, tried, 2 * size)
        if working is None:
            return
        candidates = solve_exactly(problem.changed(rows=working.rows), control)
        parameters, slopes = candidates[0]
        yield certify(problem, parameters, control.tol, working.spread(slopes))
        if tried and np.allclose(parameters, tried[-1], rtol=1e-6, atol=0.0):
            yield best_of(problem, candidates, working.spread, control)  # rounding is at fault
            return
        tried.append(parameters)
        if len(tried) == 1:  # it is so near the optimum that far fewer rows are still in doubt
            narrower = Census(problem, parameters).radius_holding(size // 3)
            if narrower > 1e-3 * radius:  # or else they are a pile right on the margin
                reference, radius, tried = parameters, narrower, [reference]


def _boost(problem: Problem) -> float:
    """How many times larger C could be with |w·x| still below ½ on every row."""
    rows = problem.rows
    class_costs = rows.class_costs.tolist()
    pulling = 2 * min(class_costs) if problem.fit_intercept else sum(class_costs)
    if isinstance(rows, MemoryRows):  # one row mostly settles it, and saves a pass
        first_norm = rows.block.matrix.slice(0, 1).squared_norms().item()
        if 0.25 * problem.penalty.l2 <= pulling * first_norm < 1e250:
            return 1.0
    reach = pulling * rows.squared_radius / problem.penalty.l2
    return 0.5 / reach if 1e-250 < reach < 0.25 else 1.0


def _solve_boosted(problem: Problem, boost: float, control: Control) -> Answer:
    """Below that C the shares stay the same, so solve where float64 can tell the rows apart."""
    larger = problem.changed(penalty=problem.penalty.scaled(1 / boost), unit=problem.unit * boost)
    answer = solve_hinge(larger, control)
    parameters = answer.parameters / boost
    if problem.fit_intercept:  # the heavier class's margin stays where it is
        parameters[-1] += (1 - 1 / boost) * problem.loss.best_intercept(problem.rows.class_costs)
    return certify(problem, parameters, control.tol, answer.proposal)
