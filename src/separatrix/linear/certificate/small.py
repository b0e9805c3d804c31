"""`certify` for compiled callers, on two classes in a few rows.

There the Python around a pass takes many times as long as the pass. This has no sharp bound, so it
may fail to prove what `certify` can.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import inlined
from separatrix.compute.memory import cleared, on_stack
from separatrix.compute.precise import precise_dot
from separatrix.compute.row_access import row_add, row_dot, row_squares
from separatrix.data.blocks import Extent
from separatrix.data.passes.gradient import slope_sums
from separatrix.linear.certificate.bound import Totals, bound_despite_rounding
from separatrix.problems.losses import rescale_slopes
from separatrix.problems.losses.compiled import two_class_dual, two_class_terms
from separatrix.problems.penalty import penalty_value


@inlined
def small_bounds(
    traits: Any,
    penalty: Any,
    fit_intercept: bool,
    storage: Any,
    targets: np.ndarray,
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
    (l1, l2), n_rows = penalty, len(targets)
    scores, own_slopes, combination = spare_per_row[0], spare_per_row[1], cleared(spare_parameters)
    # Judge the model as it will be returned, with its intercept rounded to float64.
    intercept = precise_dot(parameters[-1], -1.0, storage.centre, parameters)
    parameters[-1] = precise_dot(intercept, 1.0, storage.centre, parameters)
    class_costs, class_sums = cleared(on_stack(costs, 2)), cleared(on_stack(costs, 4))
    largest_cost = 0.0
    for row in range(n_rows):
        scores[row] = row_dot(storage, row, parameters) + parameters[-1]
        class_costs[targets[row]] += costs[row]
        largest_cost = max(largest_cost, costs[row])
    loss = two_class_terms(traits, scores, targets, costs, own_slopes)

    up = down = squares = 1.0
    for _ in range(1 + fit_intercept):  # first make them feasible, and then balance them
        least = min(up, down)
        rescale_slopes(slopes, targets, costs, traits.cap, (least / up, least / down))
        up, down, squares = slope_sums(slopes)
    for row in range(n_rows):
        row_add(storage, row, slopes[row], combination)
    class_sums[1], class_sums[2], dual_value = (
        up,
        down,
        two_class_dual(traits, slopes, targets, costs),
    )
    totals = Totals(loss, dual_value, combination, class_sums, squares, n_rows, n_rows)
    extent = Extent(row_squares(storage, 0, n_rows), len(storage.centre), largest_cost, 0.0)
    stated = traits, l1, l2, fit_intercept, class_costs, extent
    bound = bound_despite_rounding(*stated, parameters, 0.0, totals)
    parameters[-1] = intercept
    return loss + penalty_value(parameters[:-1], l1, l2), bound
