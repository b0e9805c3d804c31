"""Minimise ½‖w‖² subject to y f ≥ 1 on every row, or prove that no w does.

A working set of rows grows by the worst offenders. On each set, the hinge without a penalty, a
linear programme, finds either a separating w₀ or the proof. The multipliers of the hard margin sum
to ‖w‖² ≤ ‖w₀‖², so a soft margin with a C above that has exactly the same optimum.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from separatrix.compute.cholesky import LARGEST_SYSTEM
from separatrix.control import Control
from separatrix.data.blocks import Block, MemoryRows
from separatrix.data.matrix import Matrix
from separatrix.errors import NotSeparableError
from separatrix.linear.certificate.proposals import ListedSlopes, Proposal
from separatrix.linear.certificate.separability import hull_gap, hulls_meet
from separatrix.linear.dual_cd import epochs
from separatrix.linear.hinge.smoothing import working_set_size
from separatrix.linear.hinge.working_set import SpreadSlopes
from separatrix.linear.interior_point import Candidate, Path, solve_exactly
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.problem import Problem
from separatrix.linear.row_space import RowSpace, is_worth_reducing
from separatrix.problems.losses import signs_of
from separatrix.problems.losses.hinge import HARD_MARGIN, HINGE
from separatrix.problems.penalty import Penalty

_EXACT = 1e-7  # the most by which a margin may fall short before the model is scaled up to it
_MOST_REFINEMENTS = 6
_WIDE = 1000  # rows and columns from which dual descent is tried first
# The first outweighs the rounding of a score, the second suits a tiny `tol`, the rest large values.
_CLEARANCES = (1e-11, 1e-13, 1e-9, 1e-7, 1e-5, 1e-3)


def supports(problem: Problem) -> bool:
    return problem.loss == HARD_MARGIN


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    """Raises `NotSeparableError`. The rows' costs play no part."""
    rows = problem.rows
    rows.check_values()
    size = working_set_size(rows.n_columns)
    parameters, ids = np.zeros(problem.shape), np.zeros(0, np.intp)
    proposal: Proposal = SpreadSlopes(HINGE, parameters, ids, np.zeros(0), np.zeros(2))
    if isinstance(rows, MemoryRows) and min(rows.n_rows, rows.n_columns) > _WIDE:
        parameters, slopes, solved = _descend_dual(problem, rows, control)
        proposal = ListedSlopes(slopes)
        if solved:
            yield from _scaled_to_hold(problem, parameters, proposal)
            return
        # Rows that can't be separated are those whose multipliers grow fastest.
        ids, size = np.sort(np.argsort(-np.abs(slopes))[: _WIDE // 4]), _WIDE // 4
    elif rows.n_columns > LARGEST_SYSTEM:
        size = _WIDE // 4
    while not control.exhausted():
        working, grown = _grow(problem, parameters, ids, size)
        if len(grown) == len(ids) or min(len(grown), rows.n_columns) > LARGEST_SYSTEM:
            break
        ids, size = grown, max(size, len(grown) // 2)
        if rows.n_columns > LARGEST_SYSTEM:  # each class adds `size` rows, and all must fit
            size = min(size, (LARGEST_SYSTEM - len(ids)) // 4)
        candidate = _solve_working_set(problem, working, ids, control)
        if candidate is None:
            break
        parameters = candidate.parameters
        proposal = SpreadSlopes(HINGE, parameters, ids, candidate.slopes, np.zeros(2))
    yield from _scaled_to_hold(problem, parameters, proposal)


def _descend_dual(
    problem: Problem, rows: MemoryRows, control: Control
) -> tuple[np.ndarray, np.ndarray, bool]:
    gaps = []
    for epoch in epochs(problem, None, control):
        control.record(epoch.dual_objective + epoch.gap, epoch.dual_objective)
        gaps.append(epoch.gap)
        close = epoch.gap <= 0.01 * _EXACT * epoch.dual_objective
        if close and _worst_shortfall(problem, epoch.parameters) <= _EXACT:
            return epoch.parameters, epoch.slopes, True
        stuck = len(gaps) >= 60 and min(gaps[len(gaps) // 2 :]) > 0.5 * min(gaps[: len(gaps) // 2])
        if stuck or control.exhausted():
            break
    return epoch.parameters, epoch.slopes, False


def shortfalls(block: Block, parameters: np.ndarray) -> np.ndarray:
    return HINGE.shortfalls(block.matrix.scores(parameters), block.targets)


def _offenders(
    block: Block, parameters: np.ndarray, ids: np.ndarray, share: float
) -> tuple[list[Block], list[np.ndarray]]:
    """The rows in `ids`, and of each class the others that fall shortest."""
    shortfall = shortfalls(block, parameters)
    chosen = [
        ids[(ids >= block.first_id) & (ids < block.first_id + len(shortfall))] - block.first_id
    ]
    shortfall[chosen[0]] = 0.0
    count = int(np.ceil(share * len(shortfall)))
    for label in (0, 1):
        rows = np.flatnonzero((shortfall > _EXACT) & (block.targets == label))
        if len(rows) > count:
            rows = rows[np.argpartition(-shortfall[rows], count)[:count]]
        chosen.append(rows)
    rows = np.sort(np.concatenate(chosen))
    return [block.take(rows)._replace(costs=np.ones(len(rows)))], [rows + block.first_id]


def _grow(
    problem: Problem, parameters: np.ndarray, ids: np.ndarray, count: int
) -> tuple[Block, np.ndarray]:
    pieces, grown = problem.rows.sum(_offenders, parameters, ids, count / problem.rows.n_rows)
    return Block.stack(pieces), np.concatenate(grown)


def _solve_working_set(
    problem: Problem, working: Block, ids: np.ndarray, control: Control
) -> Candidate | None:
    space = RowSpace(working) if is_worth_reducing(len(ids), problem.rows.n_columns) else None
    rows = MemoryRows(space.block if space else working, 2)
    unpenalised = Problem(rows, HINGE, Penalty(0.0, 0.0), problem.fit_intercept)
    path = Path(unpenalised)
    for _ in path.steps():
        if (least := path.margins.min()) > 0.1:
            weights = path.parameters[:-1] / least
            C = 2.0 * float(weights @ weights)
            soft = unpenalised.changed(penalty=Penalty(0.0, 1 / C), unit=C)
            candidates = solve_exactly(soft, control)
            parameters, slopes = min(candidates, key=lambda each: _is_off(rows, each.parameters))
            return Candidate(space.widen(parameters) if space else parameters, C * slopes)
        if path.gap <= 1e-6 * path.objective:
            for _, slopes in (path.vertex(), path.point()):
                proof = _hull_weights(working, slopes, problem.fit_intercept)
                if proof is not None:
                    raise NotSeparableError(np.bincount(ids, proof, problem.rows.n_rows))
        if control.out_of_time():
            break
    return None


def _hull_weights(block: Block, slopes: np.ndarray, fit_intercept: bool) -> np.ndarray | None:
    """Weights under which the classes have the same mean, if these slopes are close to some.

    They sum to 1 in each class. Without an intercept they sum to 1 in all.
    """
    signs = signs_of(block.targets)
    weights = np.maximum(-signs * slopes, 0.0)
    for _ in range(_MOST_REFINEMENTS):
        totals = np.bincount(block.targets, weights, 2)
        if not (totals.all() if fit_intercept else totals.any()):
            break
        weights /= totals[block.targets] if fit_intercept else totals.sum()
        if hulls_meet(block, weights, fit_intercept):
            return weights
        shares = _closing_shares(block.matrix, signs * weights, fit_intercept)
        weights = np.where(shares > -0.999, weights + weights * shares, 0.0)
    return None


def _closing_shares(matrix: Matrix, signed_weights: np.ndarray, fit_intercept: bool) -> np.ndarray:
    """The least relative changes of the weights that close the gap between the classes' means."""
    differences, sizes = hull_gap(matrix, signed_weights)
    scales = np.divide(1.0, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    scales[-1] *= fit_intercept

    def moves(shares: np.ndarray) -> np.ndarray:
        moved = np.zeros(len(scales))
        matrix.add_combination(signed_weights * shares, moved)
        return scales * moved

    def transposed(by_column: np.ndarray) -> np.ndarray:
        return signed_weights * matrix.scores(scales * by_column)

    effects = LinearOperator((len(scales), matrix.n_rows), moves, transposed, dtype=np.float64)
    return lsmr(effects, -scales * differences, atol=1e-8, btol=1e-8, conlim=0, maxiter=300)[0]


def _is_off(rows: MemoryRows, parameters: np.ndarray) -> bool:
    return not abs(shortfalls(rows.block, parameters).max()) <= _EXACT


def _largest_shortfall(block: Block, parameters: np.ndarray) -> list[float]:
    return [shortfalls(chunk, parameters).max() for chunk in block.chunks()]


def _worst_shortfall(problem: Problem, parameters: np.ndarray) -> float:
    rounded = problem.parameters_of(parameters[:-1], problem.intercept_of(parameters))
    return float(np.max(problem.rows.sum(_largest_shortfall, rounded)))


def _scaled_to_hold(problem: Problem, parameters: np.ndarray, proposal: Proposal) -> Iterates:
    """The model scaled until every constraint holds despite its rounding, if any scale will do.

    Half of the clearance goes to the intercept. So a point on the optimum's boundary scores just
    above zero, and is positive as the sign rule says, where rounding would pick either side.
    """
    if not (shortfall := _worst_shortfall(problem, parameters)) < 1.0:
        yield Iterate.candidate(parameters, proposal)
        return
    for clearance in _CLEARANCES:
        scaled = parameters * (1 + clearance) / (1 - max(shortfall, 0.0))
        scaled[-1] += 0.5 * clearance * problem.fit_intercept
        yield Iterate.candidate(scaled, proposal)
