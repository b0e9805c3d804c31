"""A jump ahead of coordinate descent: the best point in the span of its last few moves.

Once the quick directions have settled, those moves point along the slow ones, such as the one in
which a category's indicators all rise and the intercept falls.
"""

from typing import NamedTuple

import numpy as np


class Move(NamedTuple):
    """A change of the parameters, with what it does to the rows' scores and slopes. All flat."""

    parameters: np.ndarray
    scores: np.ndarray
    slopes: np.ndarray


def best_mix(
    moves: Move,
    so_far: Move,
    values: np.ndarray,
    gradient: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
) -> np.ndarray:
    """How much of each move to add. `moves` has one a row; `gradient` is from before `so_far`."""
    curvatures = moves.scores @ moves.slopes.T + (moves.parameters * l2) @ moves.parameters.T
    smooth = moves.parameters @ (gradient + l2 * so_far.parameters) + moves.scores @ so_far.slopes
    if not 0 < curvatures.trace() < np.inf:
        return np.zeros(len(smooth))
    damped = curvatures + np.diag(1e-10 * curvatures.diagonal() + 1e-20 * curvatures.trace())
    mix = -np.linalg.solve(damped, smooth + moves.parameters @ (l1 * np.sign(values)))
    return mix * _exact_step(mix @ moves.parameters, values, l1, mix @ smooth, mix @ damped @ mix)


def _exact_step(
    direction: np.ndarray, values: np.ndarray, l1: np.ndarray, slope: float, curvature: float
) -> float:
    """Minimise slope × t + curvature/2 × t² + Σ l1 |value + t × direction| over t ≥ 0."""
    crossing = values * direction < 0
    sizes = l1 * np.abs(direction)
    corners = -values[crossing] / direction[crossing]
    order = np.argsort(corners)
    rises = np.concatenate([[0.0], 2 * sizes[crossing][order].cumsum()])
    stationary = -(slope + sizes.sum() - rises[-1] + rises) / (curvature + 1e-300)
    return float(
        np.minimum(stationary, np.concatenate([corners[order], [np.inf]])).max(initial=0.0)
    )
