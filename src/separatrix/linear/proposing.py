"""The dual point that comes with a Newton step on two classes, and an estimate of its gap."""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.data.passes.gradient import slope_sums
from separatrix.problems.losses import held_slope, rescale_slopes
from separatrix.problems.losses.compiled import curvature_at

_WORST_PRICE = 50.0  # of a slope's error, where the row has next to no curvature


@compiled(reorder=True, allocates=False)
def propose_slopes(
    traits: Any,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    scale: float,
    changes: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    must_balance: bool,
) -> tuple[float, float]:
    """Add `scale` × `curvatures` × the scores' `changes` to the slopes, and keep them feasible.

    Returns about how far they then are from the loss's own, as a duality gap; and how much was
    cut off to keep them feasible, which moves their pulls.
    """
    gap = cut = 0.0
    for row in range(len(slopes)):
        own, change = curvature_at(traits, slopes[row], costs[row]), changes[row]
        modelled = scale * curvatures[row] * change
        # The log loss's third derivative is at most its second.
        error = abs(modelled - own * change) + 0.5 * own * change * change
        gap += error * error / (2.0 * own + error / _WORST_PRICE + 1e-300)
        slope = slopes[row] + modelled
        slopes[row] = held = held_slope(slope, targets[row], traits.cap * costs[row])
        cut += abs(slope - held)
    up, down, _ = slope_sums(slopes)
    if must_balance and min(up, down) > 0.0:
        least = min(up, down)
        rescale_slopes(slopes, targets, costs, traits.cap, (least / up, least / down))
    return gap, cut
