"""From an unpenalised logistic fit and its rows to the `Estimates` that outlive them."""

from math import inf, prod

import numpy as np

from separatrix.estimators.linear_fit import LinearFit, Objective
from separatrix.models.estimates import Estimates
from separatrix.rows.blocks import Rows
from separatrix.rows.hessians import hessian
from separatrix.rows.information import (
    MOST_PARAMETERS,
    Identified,
    gradient_spread,
    identify,
    inverse_root,
    largest_moves,
)
from separatrix.rows.problem import Problem
from separatrix.solvers.control import Control
from separatrix.solvers.firth import solve_firth

# A direction is flat when its curvature, for a move of 1 in the score that it moves most, is
# under this share of the loss. Separated fits end far below; one uncertain row lies far above.
_FLAT = 1e-7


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
    return LinearFit(
        *problem.model_of(parameters), certificate, control.iterations, None, None, None
    )


def inference_for(
    rows: Rows, objective: Objective, fit: LinearFit, control: Control, remarks: list[str]
) -> Estimates | str:
    """The estimates, or the key of the remark that says why there are none."""
    if inf != objective.C:
        return "penalised"
    problem, stopped = objective.on(rows), fit.certificate.status == "stopped"
    if prod(problem.shape) > MOST_PARAMETERS:
        return "wide"
    if stopped and control.exhausted():
        return "unfinished"
    if abs(rows.class_costs.sum() - rows.n_rows) > 1e-6 and "class_weight" not in remarks:
        remarks = [*remarks, "weights"]
    try:
        return _estimate(problem, fit, remarks + ["unproved"] * stopped)
    except np.linalg.LinAlgError:
        return "singular"


def _estimate(problem: Problem, fit: LinearFit, remarks: list[str]) -> Estimates:
    """Two passes, or a few more where the classes are separated. May raise `LinAlgError`."""
    parameters = problem.start_from(fit.coef, fit.intercept)
    if parameters.ndim == 2:
        parameters -= parameters[:, :1].copy()
    curvature = hessian(problem, parameters)
    status = fit.certificate.status
    separated = status in ("separated", "stopped")  # a fit may stall on separation unawares
    # Separated rows have lost their curvature, so only a point before the fit shows the columns.
    gram = hessian(problem, problem.intercept_alone()) if separated else curvature
    identified = identify(problem, gram)
    root = inverse_root(gram[identified.square])
    unbounded = root[:, :0]
    free = parameters.ravel()[identified.free]
    if identified.collinear:
        fixed = parameters.ravel().copy()
        fixed[identified.free] = 0.0
        free += root @ (root.T @ (gram[identified.free] @ fixed))
    if separated:
        root, unbounded = _split_directions(problem, identified, root, curvature)
    if status == "separated" and not unbounded.size:
        root, unbounded = unbounded, root  # the separated rows don't stand apart: trust nothing
    spread = gradient_spread(problem, parameters, curvature)[identified.square]

    def by_class(directions: np.ndarray) -> np.ndarray:
        return _in_callers_terms(problem, _padded(problem, identified, directions))

    halves = by_class(root)
    others = halves.transpose(0, 2, 1)
    plain = status == "optimal"
    return Estimates(
        coef=by_class(free[:, None])[:, :, 0],
        covariance=halves @ others,
        robust_covariance=halves @ (root.T @ spread @ root) @ others,
        unbounded=by_class(unbounded),
        collinear=_relations_of_terms(problem, identified),
        n_parameters=len(identified.free),
        n_null_parameters=(problem.rows.n_classes - 1) * problem.fit_intercept,
        n_rows=float(problem.rows.class_costs.sum()),
        log_likelihood=-float(
            fit.certificate.objective if plain else problem.objective(parameters)
        ),
        null_log_likelihood=-float(problem.baseline),
        remarks=remarks,
    )


def _split_directions(
    problem: Problem, identified: Identified, root: np.ndarray, curvature: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A root of the covariance in the directions that have curvature, and the flat directions."""
    sizes, turns = np.linalg.eigh(root.T @ curvature[identified.square] @ root)
    directions = root @ turns
    moves = largest_moves(problem, _padded(problem, identified, directions))
    flat = sizes < _FLAT * problem.baseline * moves**2
    return directions[:, ~flat] / np.sqrt(sizes[~flat]), directions[:, flat]


def _padded(problem: Problem, identified: Identified, directions: np.ndarray) -> np.ndarray:
    padded = np.zeros((prod(problem.shape), directions.shape[1]))
    padded[identified.free] = directions
    return padded


def _in_callers_terms(problem: Problem, directions: np.ndarray) -> np.ndarray:
    """By class, without the first, and with the intercept first and for rows as they were given."""
    width = problem.shape[0]
    by_class = directions.reshape(width, len(directions) // width, -1).transpose(1, 0, 2)
    by_class = by_class[len(by_class) > 1 :]
    weights = by_class[:, :-1]
    intercepts = by_class[:, -1] - problem.rows.centre @ weights
    return np.concatenate([intercepts[:, None], weights], axis=1)


def _relations_of_terms(problem: Problem, identified: Identified) -> dict[int, list[int]]:
    """The intercept goes unnamed: whether it takes part depends on how the rows were centred."""
    return {
        column + 1: [other + 1 for other in others if other >= 0]
        for column, others in identified.collinear.items()
    }
