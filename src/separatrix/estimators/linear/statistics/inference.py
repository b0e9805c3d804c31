"""From an unpenalised logistic fit and its rows to the `Estimates` that outlive them."""

from dataclasses import replace
from functools import reduce
from math import nan, prod
from typing import Any

import numpy as np
from scipy.linalg import lapack

from separatrix.control import Control
from separatrix.data.blocks import MemoryRows, Rows
from separatrix.data.dense import DenseMatrix
from separatrix.estimators.linear.fit import LinearFit, Objective
from separatrix.estimators.linear.statistics.profiles import can_be_profiled, trace_profiles
from separatrix.estimators.linear.statistics.sampling_design import Design
from separatrix.linear.hessian import hessian
from separatrix.linear.plan import solve
from separatrix.linear.problem import Problem
from separatrix.linear.separation import uncertain_gram
from separatrix.linear.statistics.firth import null_objective, solve_firth
from separatrix.linear.statistics.information import (
    MOST_PARAMETERS,
    Identified,
    identify,
    inverse_root,
    largest_moves,
    on_all_columns,
    spans_constant,
)
from separatrix.models.estimates import Estimates
from separatrix.problems.constraints import ColumnPenalty, Constraints
from separatrix.problems.penalty import Penalty

# A direction is flat when its curvature, for a move of 1 in the score that it moves most, is
# under this share of the loss. Separated fits end far below; one uncertain row lies far above.
_FLAT = 1e-7
_FLAT_ROW = 1e-4  # or under this share of one row's cost, which is more where rows are few
_ALL_ROUNDING = 1e-14  # the same share, under which the curvature says nothing
_ROWS_AT_ONCE = 256
_SHARE_WORTH_COPYING = 0.6
_NULL_TOL = 1e-9


def fit_firth(rows: Rows, objective: Objective, control: Control) -> LinearFit:
    problem = objective.on(rows)
    if (size := prod(problem.shape)) > MOST_PARAMETERS:
        raise ValueError(
            f"Firth's correction takes up to {MOST_PARAMETERS:,} coefficients, and this model has "
            f"{size:,}. Use a finite C instead, or fewer columns."
        )
    with np.errstate(all="ignore"):  # a step that overflows is halved
        parameters, certificate = solve_firth(problem, control)
    if parameters.ndim == 2:
        parameters -= parameters.mean(axis=1, keepdims=True)  # as in every other softmax fit
    coef, intercept = problem.model_of(parameters)
    return LinearFit(coef, intercept, certificate, control.iterations, None, None, None, "Firth")


class _OutOfTimeError(Exception):
    pass


def inference_for(
    rows: Rows,
    objective: Objective,
    fit: LinearFit,
    control: Control,
    design: Design,
    is_firth: bool,
) -> Estimates | str:
    """An unpenalised fit's estimates, or the key of the remark that says why there are none."""
    problem, stopped = objective.on(rows), fit.certificate.status == "stopped"
    if prod(problem.shape) > MOST_PARAMETERS:
        return "wide"
    if stopped and control.exhausted():
        return "unfinished"
    try:
        return _estimate(problem, fit, design, is_firth, control)
    except np.linalg.LinAlgError:
        return "singular"
    except _OutOfTimeError:
        return "late"


def _estimate(
    problem: Problem, fit: LinearFit, design: Design, is_firth: bool, control: Control
) -> Estimates:
    """A few passes, but for Firth's profiles. May raise `LinAlgError`."""
    parameters = problem.start_from(fit.coef, fit.intercept)
    held, stated = np.zeros(problem.shape, np.bool_), problem
    if stated.is_constrained:
        held[:-1] = stated.column_penalty.is_at_bound(parameters[:-1])
        problem = stated.changed(penalty=Penalty(0.0, 0.0), unit=1.0)
    offsets = parameters * held
    if parameters.ndim == 2:
        parameters -= parameters[:, :1] * ~held.any(axis=1, keepdims=True)
    in_use = np.flatnonzero(~held[:-1].reshape(len(held) - 1, -1).all(axis=1))
    columns = in_use if len(in_use) < _SHARE_WORTH_COPYING * (len(held) - 1) else None
    curvature = on_all_columns(problem, hessian(problem, parameters, None, columns), columns)
    status = fit.certificate.status
    separated = status in ("separated", "stopped")  # a fit may stall on separation unawares
    # Separated rows have lost their curvature, so only a point before the fit shows the columns.
    gram = hessian(problem, problem.intercept_alone()) if separated else curvature
    identified = identify(problem, gram, held)
    root = inverse_root(gram[identified.square])
    unbounded = root[:, :0]
    free = parameters.ravel()[identified.free]
    if identified.collinear:
        fixed = (parameters - offsets).ravel()
        fixed[identified.free] = 0.0
        free += root @ (root.T @ (gram[identified.free] @ fixed))
    if separated:
        root, unbounded = _split_directions(
            problem, parameters, identified, root, curvature, control
        )
    if status == "separated" and not unbounded.size:
        root, unbounded = unbounded, root  # the separated rows don't stand apart: trust nothing
    spread = design.spread(problem, parameters, curvature, len(free), columns)[identified.square]
    filling = _product(control, root.T, spread, root)

    def by_class(directions: np.ndarray) -> np.ndarray:
        return _in_callers_terms(problem, _padded(problem, identified, directions))

    halves = by_class(root)
    has_constant = problem.fit_intercept or spans_constant(problem, gram, identified)
    is_loss = status == "optimal" and not stated.penalty.value(fit.coef.T)
    loss = fit.certificate.objective / stated.unit if is_loss else problem.objective(parameters)
    coef = _padded(problem, identified, free[:, None]) + offsets.reshape(-1, 1)
    estimates = Estimates(
        coef=_in_callers_terms(problem, coef)[:, :, 0],
        covariance=np.array([_product(control, half, half.T) for half in halves]),
        robust_covariance=np.array([_product(control, half, filling, half.T) for half in halves]),
        unbounded=by_class(unbounded),
        collinear=_relations_of_terms(problem, identified),
        n_parameters=len(free),
        n_null_parameters=(problem.rows.n_classes - 1) * has_constant,
        n_rows=design.n_rows,
        log_likelihood=-float(loss),
        null_log_likelihood=-_null_loss(
            problem.changed(fit_intercept=has_constant), offsets, control
        ),
        remarks=design.remarks(problem.rows) + ["unproved"] * (status == "stopped"),
        n_groups=design.n_groups,
    )
    if estimates.needs_sandwich:
        # In the coordinates of `root`, the Hessian is the identity and `filling` the covariance.
        constants = curvature[identified.free, -parameters[-1].size :][:, parameters.ndim - 1 :]
        point = root.T @ (curvature[identified.square] @ free)
        statistic = nan
        if not unbounded.size and not 0 < design.n_groups <= len(free):
            statistic = _wald_statistic(
                point, filling, root.T @ constants[:, : has_constant * len(free)]
            )
        remarks = ["firth"] * is_firth + estimates.remarks
        return replace(estimates, test_statistic=statistic, remarks=remarks)
    if not is_firth:
        return estimates
    gain = null_objective(problem, identified, has_constant) - fit.certificate.objective
    profiles: dict[str, Any] = {}
    if status == "stationary" and can_be_profiled(problem):
        to_terms = by_class(np.eye(len(free)))
        profiles = trace_profiles(problem, identified, parameters, to_terms, control)
    remarks = ["firth", *estimates.remarks]
    return replace(estimates, test_statistic=2 * gain, remarks=remarks, **profiles)


def _null_loss(problem: Problem, offsets: np.ndarray, control: Control) -> float:
    """Of the best constant, beside the weights that are held."""
    if not offsets.any():
        return float(problem.baseline)
    rows, weights = problem.rows, offsets[:-1].reshape(len(offsets) - 1, -1)
    if isinstance(rows, MemoryRows):  # their scores can stand for all the columns
        scores = DenseMatrix.uncentred(rows.block.matrix.scores(offsets).reshape(rows.n_rows, -1))
        rows = MemoryRows(rows.block._replace(matrix=scores), rows.n_classes)
        weights = np.eye(problem.n_scores)
    penalty = ColumnPenalty(0.0, 0.0, Constraints(np.zeros(weights.shape), weights, weights))
    answer = solve(problem.changed(rows=rows, penalty=penalty), control.subtask(_NULL_TOL))
    if answer.certificate.status != "optimal" and control.out_of_time():
        raise _OutOfTimeError
    return answer.certificate.objective


def _wald_statistic(point: np.ndarray, covariance: np.ndarray, null: np.ndarray) -> float:
    """The squared distance, in standard errors, from `point` to the span of `null`'s columns."""
    try:
        whitening = inverse_root(covariance).T
    except np.linalg.LinAlgError:
        return nan
    point, null = whitening @ point, whitening @ null
    rest = point - null @ np.linalg.lstsq(null, point)[0]
    return float(rest @ rest)


def _product(control: Control, *matrices: np.ndarray) -> np.ndarray:
    """A few rows at a time, since BLAS ignores Ctrl-C and the clock."""
    first, *others = matrices
    pieces = []
    for start in range(0, max(len(first), 1), _ROWS_AT_ONCE):
        if start and control.out_of_time():
            raise _OutOfTimeError
        pieces.append(reduce(np.matmul, others, first[start : start + _ROWS_AT_ONCE]))
    return np.concatenate(pieces)


def _split_directions(
    problem: Problem,
    parameters: np.ndarray,
    identified: Identified,
    root: np.ndarray,
    curvature: np.ndarray,
    control: Control,
) -> tuple[np.ndarray, np.ndarray]:
    """A root of the covariance in the directions that have curvature, and the flat directions.

    A Cholesky factorisation with pivots leaves those for last, at a tenth of the cost of `eigh`.
    """
    whitened = _product(control, root.T, curvature[identified.square], root)
    factor, order, rank, _ = lapack.dpstrf(whitened)
    sizes, turns = np.zeros(len(root)), np.eye(len(root))
    sizes[:rank] = factor.diagonal()[:rank] ** 2
    turns[:rank] = np.triu(factor[:rank]) / factor.diagonal()[:rank, None]
    directions = _product(control, root[:, order - 1], lapack.dtrtri(turns, unitdiag=1)[0])
    moves = largest_moves(problem, _padded(problem, identified, directions))
    mean_cost = problem.rows.class_costs.sum() / problem.rows.n_rows
    flat = sizes < max(_FLAT * problem.baseline, _FLAT_ROW * mean_cost) * moves**2
    # One far row makes a direction look flat, though rows that are still uncertain pin it down.
    if (doubtful := flat & (sizes > _ALL_ROUNDING * mean_cost * moves**2)).any():
        some, gram = directions[:, doubtful], uncertain_gram(problem, parameters)[identified.square]
        felt = (some * _product(control, gram, some)).sum(axis=0)
        flat[doubtful] = felt * mean_cost < sizes[doubtful]
    return directions[:, ~flat] / np.sqrt(sizes[~flat]), directions[:, flat]


def _padded(problem: Problem, identified: Identified, directions: np.ndarray) -> np.ndarray:
    padded = np.zeros((prod(problem.shape), directions.shape[1]))
    padded[identified.free] = directions
    return padded


def _in_callers_terms(problem: Problem, directions: np.ndarray) -> np.ndarray:
    """By class, without the first, and with the intercept first and for rows as they were given."""
    width = problem.shape[0]
    by_class = directions.reshape(width, len(directions) // width, -1).transpose(1, 0, 2)
    by_class = by_class[1:] - by_class[:1] if len(by_class) > 1 else by_class
    weights = by_class[:, :-1]
    intercepts = by_class[:, -1] - problem.rows.centre @ weights
    return np.concatenate([intercepts[:, None], weights], axis=1)


def _relations_of_terms(problem: Problem, identified: Identified) -> dict[int, list[int]]:
    """The intercept goes unnamed: whether it takes part depends on how the rows were centred."""
    return {
        column + 1: [other + 1 for other in others if other >= 0]
        for column, others in identified.collinear.items()
    }
