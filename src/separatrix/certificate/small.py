"""The certificate of `linear` in one compiled call, for two classes in a few rows.

There the Python around a pass takes many times as long as the pass. This leaves out the remedies
for extreme data, so it may fail to prove what `certify` can.
"""

from typing import Any

import numpy as np

from separatrix.certificate.linear import best_bound
from separatrix.certificate.linear_sums import ROUNDING
from separatrix.compute.jit import borrowing
from separatrix.compute.precise import precise_dot
from separatrix.compute.row_access import row_add, row_dot
from separatrix.compute.scratch import cleared
from separatrix.problems.loss import rescale_slopes
from separatrix.problems.penalty import penalty_value
from separatrix.rows.fused import two_class_dual, two_class_terms, two_flows


@borrowing
def judge_small(
    shape: Any,
    penalty: Any,
    fit_intercept: bool,
    storage: Any,
    labels: np.ndarray,
    costs: np.ndarray,
    parameters: np.ndarray,
    slopes: np.ndarray,
    spare_per_row: np.ndarray,
    spare_parameters: np.ndarray,
) -> tuple[float, float]:
    """The objective and its lower bound.

    In place, it makes the proposed `slopes` feasible, and the last parameter the intercept for the
    caller's own rows.
    """
    (l1, l2), n_rows, weights = penalty, len(labels), parameters[:-1]
    scores, own_slopes, pulls = spare_per_row[0], spare_per_row[1], spare_parameters[:-1]
    # Judge the model as it will be returned, with its intercept rounded to float64.
    parameters[-1] = precise_dot(parameters[-1], -1.0, storage.centre, parameters)
    rounded = precise_dot(parameters[-1], 1.0, storage.centre, parameters)
    for row in range(n_rows):
        scores[row] = row_dot(storage, row, parameters) + rounded
    loss = two_class_terms(shape, scores, labels, costs, own_slopes)

    up = down = 1.0
    for _ in range(1 + fit_intercept):  # first make them feasible, and then balance them
        least = min(up, down)
        rescale_slopes(slopes, labels, costs, shape.cap, (least / up, least / down))
        up, down = two_flows(slopes)
    dual_value = two_class_dual(shape, slopes, costs) - abs((up - down) * rounded)
    if fit_intercept and not abs(up - down) <= ROUNDING * min(up, down):
        dual_value = 0.0
    cleared(pulls)
    for row in range(n_rows):
        row_add(storage, row, -slopes[row], pulls)
    objective = loss + penalty_value(weights, l1, l2)
    return objective, best_bound(dual_value, pulls, l1, l2)
