"""The two-class pass in one compiled loop: scores, loss and gradient while a tile is in cache."""

from typing import Any

import numpy as np

from separatrix.compute.dispatch import by_kind
from separatrix.compute.jit import compiled, vectorised
from separatrix.compute.row_access import tile_add, tile_scores
from separatrix.problems.hinge import HingeShape, hinge_terms
from separatrix.problems.logistic import LogisticShape, logistic_terms

two_class_terms = by_kind(
    {LogisticShape: logistic_terms.py_func, HingeShape: hinge_terms.py_func},  # type: ignore[attr-defined]
    reordering=True,
)


@vectorised
def add_two_flows(slopes: np.ndarray, flows: np.ndarray) -> None:
    up = down = 0.0
    for row in range(len(slopes)):
        up += slopes[row] if slopes[row] > 0.0 else 0.0
        down -= slopes[row] if slopes[row] < 0.0 else 0.0
    flows[0, 1] += up
    flows[1, 0] += down


@compiled
def evaluate_tiles(
    storage: Any,
    shape: Any,
    parameters: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    scores: np.ndarray,
    slopes: np.ndarray,
    gradient: np.ndarray,
    flows: np.ndarray,
) -> float:
    """Returns the loss, and adds to `gradient` and `flows`.

    `slopes` is scratch for one tile. So is `scores`, unless it has room for every row.
    """
    value = 0.0
    for first in range(0, len(labels), len(slopes)):
        last = min(first + len(slopes), len(labels))
        own_scores = scores[first:last] if len(scores) == len(labels) else scores[: last - first]
        own_slopes = slopes[: last - first]
        tile_scores(storage, first, parameters, own_scores)
        value += two_class_terms(
            shape, own_scores, labels[first:last], costs[first:last], own_slopes
        )
        tile_add(storage, first, own_slopes, gradient)
        add_two_flows(own_slopes, flows)
    gradient[-1] = flows[0, 1] - flows[1, 0]
    return value
