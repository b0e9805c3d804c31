"""Two classes in a few dense rows: centred, solved and certified in one compiled call.

Stating a `Problem` takes longer than solving one of these. So this works on plain arrays, and
leaves whatever it can't prove to the plan, which starts afresh.
"""

from typing import Any

import numpy as np

from separatrix.certificate import Certificate
from separatrix.compute.jit import compiled, inlined
from separatrix.compute.row_access import DenseStorage
from separatrix.control import Control
from separatrix.data.intake import fill_medians
from separatrix.data.matrix import read_only
from separatrix.data.passes.small_columns import fill_columns
from separatrix.linear import small as small
from separatrix.linear.certificate.small import small_bounds
from separatrix.linear.hinge.intercept import middle_of, optimal_shifts
from separatrix.linear.interior_point import compiled as interior_brief
from separatrix.linear.interior_point.compiled import follow_path
from separatrix.linear.row_space import is_worth_reducing
from separatrix.linear.small.descent import (
    CENTRE,
    POINT,
    SCRATCH,
    SLOPES,
    SPARE,
    STEP,
    Room,
    descend_small,
    room_for_descent,
    typed,
)
from separatrix.problems.losses import Loss, sign_of
from separatrix.problems.losses.compiled import best_intercept
from separatrix.problems.losses.hinge import HINGE
from separatrix.problems.penalty import Penalty

_LEAST_HINGE_GAIN = 1e-5  # of the objective. Below it, `tiny_c` solves at a larger C
_MOST_HINGE_ROWS = 2000

_HINGE = HINGE.traits


def solve_in_one_call(
    X: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    loss: Loss,
    penalty: Penalty,
    fit_intercept: bool,
    unit: float,
    control: Control,
) -> tuple[np.ndarray, Certificate, np.ndarray, str] | None:
    """For the `Problem` with these parts: weights and then intercept, certificate, slopes, method.

    The intercept is for the caller's own rows. None if the problem is not small, or no optimum
    was proved. There must be a penalty.
    """
    (n_rows, n_columns), method = X.shape, "interior point" if loss is HINGE else "small Newton"
    if control.forced not in (None, method) or not (
        _suits_hinge(n_rows, n_columns) if loss is HINGE else small.is_small(n_rows, n_columns, 1)
    ):
        return None
    data = fit_intercept, read_only(np.ascontiguousarray(X, np.float64)), targets, costs
    if loss is HINGE:
        model, slopes, trace, objective, bound = _solve_hinge(
            penalty.l2, *data, control.tol, control.steps_left()
        )
    else:
        room = room_for_descent(n_rows, n_columns + 1, 1, control.steps_left())
        steps, objective, bound = _solve_smooth(
            loss.traits, typed(penalty), *data, room, control.tol
        )
        per_row, vectors, trace, _, _ = room
        model, slopes, trace = vectors[POINT], per_row[SLOPES, 0], trace[:steps]
    certificate = Certificate.from_bounds(unit * objective, unit * bound, control.tol)
    if certificate.status != "optimal":
        return None
    control.record_all(trace, unit)
    return model, certificate, slopes, method


def _suits_hinge(n_rows: int, n_columns: int) -> bool:
    if n_rows > _MOST_HINGE_ROWS or is_worth_reducing(n_rows, n_columns):
        return False
    return interior_brief.is_brief(n_rows, n_columns)


@inlined
def _intercept_alone(traits: Any, targets: np.ndarray, costs: np.ndarray) -> float:
    negatives = positives = 0.0
    for row in range(len(targets)):
        negatives += costs[row] * (1 - targets[row])
        positives += costs[row] * targets[row]
    return best_intercept(traits, negatives, positives)


@compiled(reorder=True, allocates=False)
def _solve_smooth(
    traits: Any,
    penalty: Any,
    fit_intercept: bool,
    values: Any,
    targets: Any,
    costs: Any,
    room: Room,
    tol: float,
) -> tuple[int, float, float]:
    per_row, vectors, _, columns, _ = room
    storage = DenseStorage(values, vectors[CENTRE, :-1])
    if fit_intercept:
        fill_medians(values, storage.centre)
        vectors[STEP, -1] = _intercept_alone(traits, targets, costs)
    fill_columns(storage, columns)
    steps = descend_small(traits, penalty, fit_intercept, targets, costs, room, np.inf, tol)
    answer = vectors[POINT], per_row[SLOPES, 0], per_row[SPARE], vectors[SCRATCH]
    objective, bound = small_bounds(
        traits, (penalty.l1, penalty.l2), fit_intercept, storage, targets, costs, *answer
    )
    return steps, objective, bound


@compiled
def _solve_hinge(
    l2: float,
    fit_intercept: bool,
    values: Any,
    targets: Any,
    costs: Any,
    tol: float,
    most_steps: int,
) -> Any:
    storage, start = DenseStorage(values, np.zeros(values.shape[1])), np.zeros(values.shape[1] + 1)
    if fit_intercept:
        fill_medians(values, storage.centre)
        start[-1] = _intercept_alone(_HINGE, targets, costs)
    signs, goals = np.empty(len(targets)), np.empty(len(targets))
    for row, label in enumerate(targets):
        signs[row], goals[row] = sign_of(label), _HINGE.goal
    points, all_slopes, trace, gain = follow_path(
        _HINGE, l2, fit_intercept, storage, signs, goals, costs, start, tol, most_steps
    )
    point, slopes = points[0], all_slopes[0]
    if fit_intercept:
        point[-1] += middle_of(*optimal_shifts(storage, targets, costs, point, slopes))
    answer = point, slopes, np.empty((2, len(targets))), np.empty(len(point))
    objective, bound = small_bounds(
        _HINGE, (0.0, l2), fit_intercept, storage, targets, costs, *answer
    )
    # A bound of zero leaves it to the plan. With a tiny C, a gap within `tol` says too little.
    is_vertex, is_close = len(points) == 2, objective - bound <= tol * gain * objective
    is_good = is_vertex and is_close and gain > _LEAST_HINGE_GAIN
    return point, slopes, trace, objective, bound if is_good else 0.0
