"""Minimise l2/2 ‖w‖² + Σ cost × max(0, 1 - y f).

The hinge's corner is rounded less and less, and Newton's method follows (Chapelle, Training a
support vector machine in the primal, 2007), until the rows near the margin are few enough to solve
exactly.
"""

import numpy as np

from separatrix.compute.cholesky import LARGEST_SYSTEM
from separatrix.control import Control
from separatrix.data.blocks import Block
from separatrix.linear import cost_model, interior_point
from separatrix.linear.certificate.proposals import Proposal, SlopesAt
from separatrix.linear.hinge.working_set import Census, WorkingSet
from separatrix.linear.interior_point import solve_exactly
from separatrix.linear.iterate import Iterate, Iterates, Solve
from separatrix.linear.newton import approach
from separatrix.linear.problem import Problem
from separatrix.problems.losses import Loss
from separatrix.problems.losses.hinge import Hinge

_NARROWING = 4.0
_NARROWEST = 1e-12
_PASSES_A_STEP, _WIDE_STEP = 3, 10
_LARGEST_PILE = 20  # working sets


def working_set_size(n_columns: int) -> int:
    """At most a row for each column lies on the margin, unless rows repeat."""
    return max(1000, 5 * n_columns) if n_columns < LARGEST_SYSTEM else LARGEST_SYSTEM // 2


def supports(problem: Problem) -> bool:
    return not problem.loss.is_smooth and problem.loss.traits.cap < np.inf


def cost(profile: cost_model.Profile) -> float:
    """Its steps are passes, and those of the interior-point method on a working set."""
    rows = profile.rows
    size = min(working_set_size(rows.n_columns), rows.n_rows)
    if rows.n_columns < LARGEST_SYSTEM:
        exact = interior_point.step_cost(rows, size)
    else:  # each working set is solved in its own row space
        exact = _WIDE_STEP * (profile.pass_cost + cost_model.factor_cost(size, False))
    expected = profile.expected("smoothed hinge", _PASSES_A_STEP * profile.pass_cost + exact)
    if rows.n_rows < 2 * rows.n_columns and interior_point.supports(profile.problem):
        # Most rows may lie on the margin, and then smoothing only delays solving them all.
        return max(expected, 2.0 * interior_point.cost(profile))
    return expected


def iterates(
    solve: Solve, problem: Problem, control: Control, start: np.ndarray | None
) -> Iterates:
    rows, tol, hinge = problem.rows, control.tol, problem.loss
    assert isinstance(hinge, Hinge)
    # A step of the interior-point method may cost about as much as a pass.
    row_cost = 100.0 + cost_model.draw_cost(rows, single=False)
    fewest = min(working_set_size(rows.n_columns), max(1000, 3 * rows.n_columns, rows.n_rows // 10))
    size = max(fewest, min(int(cost_model.pass_cost(rows) / row_cost), 20_000))
    # With many columns, the interior-point method's systems have an unknown for each row.
    narrow = rows.n_columns < LARGEST_SYSTEM
    largest_pile = min(_LARGEST_PILE * size, rows.most_gathered) if narrow else size
    width, wider, band = 1.0, None, problem.rows.n_rows
    while True:
        rounded = problem.changed(loss=hinge.rounded(width))
        accuracy = max(1e-3 * width**2, 1e-3 * tol * width)
        parameters = approach(rounded, start, accuracy, control.subtask(0.0, max_iter=300))[0]
        # Reporting costs half a pass, and this model has no bound yet.
        control.record(
            problem.unit * problem.objective(parameters) if control.listener else 0.0, 0.0
        )
        proposal = SlopesAt(rounded.loss, parameters)
        yield Iterate(parameters, 0.0, np.inf, proposal=proposal)
        last = width < _NARROWEST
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
            yield Iterate.candidate(parameters, proposal)
            if not last and _rounding_gap(problem, rounded, parameters) < 0.5 * tol:
                parameters = solve(rounded, control.subtask(0.1 * tol), parameters).parameters
                yield Iterate.candidate(parameters, SlopesAt(rounded.loss, parameters))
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
        gap += loss.evaluate(scores, chunk.targets, chunk.costs)[0] - slopes @ scores
        gap -= loss.dual_value(slopes, chunk.targets, chunk.costs)
    return gap


def _exact_attempts(
    problem: Problem, reference: np.ndarray, radius: float, size: int, control: Control
) -> Iterates:
    tried: list[np.ndarray] = []
    while len(tried) < 4 and not control.exhausted():
        working = WorkingSet.gather(problem, reference, radius, tried, 2 * size)
        if working is None:
            return
        candidates = solve_exactly(problem.changed(rows=working.rows), control)
        parameters, slopes = candidates[0]
        yield Iterate(parameters, 0.0, 0.0, proposal=working.spread(problem.loss, slopes))
        if tried and np.allclose(parameters, tried[-1], rtol=1e-6, atol=0.0):
            for parameters, slopes in candidates:  # rounding is at fault
                yield Iterate.candidate(parameters, working.spread(problem.loss, slopes))
            return
        tried.append(parameters)
        if len(tried) == 1:  # it is so near the optimum that far fewer rows are still in doubt
            narrower = Census(problem, parameters).radius_holding(size // 3)
            if narrower > 1e-3 * radius:  # or else they are a pile right on the margin
                reference, radius, tried = parameters, narrower, [reference]
