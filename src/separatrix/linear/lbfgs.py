"""L-BFGS (Liu and Nocedal, 1989): what the last few moves add to a stand-in for the Hessian."""

import numpy as np

from separatrix.compute.elementary import dot
from separatrix.compute.jit import compiled

_MOST_PAIRS = 24


class History:
    """Each pair is a move, and the gradient's change before and after preconditioning."""

    def __init__(self, size: int, pass_cost: float) -> None:
        affordable = int(
            min(pass_cost / (5 * size + 1), _MOST_PAIRS)
        )  # pairs that take about half a pass to apply
        # One more holds the last point, until the next one makes a pair of it.
        self._pairs = np.empty((max(affordable, 4) + 1, 3, size))
        self._scale, self._spare = 1.0, np.empty(size + _MOST_PAIRS)
        self.count = 0

    def restart(self, point: np.ndarray, gradient: np.ndarray, solved: np.ndarray) -> None:
        """Forget all but this point. `solved` is the preconditioned gradient."""
        self.count, last = 0, self._pairs[0]
        last[0], last[1], last[2] = point.ravel(), gradient.ravel(), solved.ravel()

    def turn(self, point: np.ndarray, gradient: np.ndarray, solved: np.ndarray) -> np.ndarray:
        """Learn from the move to this point, and return the step from it."""
        step = np.empty(point.shape)
        vectors = point.ravel(), gradient.ravel(), solved.ravel(), step.ravel(), self._spare
        self.count, self._scale = _turn(self._pairs, self.count, self._scale, *vectors)
        return step


@compiled(reorder=True)
def _turn(
    pairs: np.ndarray,
    count: int,
    scale: float,
    point: np.ndarray,
    gradient: np.ndarray,
    solved: np.ndarray,
    step: np.ndarray,
    spare: np.ndarray,
) -> tuple[int, float]:
    size, pair = len(point), pairs[count % len(pairs)]
    curvature = length = 0.0
    for index in range(size):
        change = gradient[index] - pair[1, index]
        curvature += (point[index] - pair[0, index]) * change
        length += (solved[index] - pair[2, index]) * change
    if curvature > 1e-290 and length > 1e-290:
        count, scale, root = count + 1, curvature / length, 1.0 / np.sqrt(curvature)
        for index in range(size):  # scaled so that move·change = 1
            pair[0, index] = root * (point[index] - pair[0, index])
            pair[1, index] = root * (gradient[index] - pair[1, index])
            pair[2, index] = root * (solved[index] - pair[2, index])
    pair, kept = pairs[count % len(pairs)], min(count, len(pairs) - 1)
    for index in range(size):
        pair[0, index], pair[1, index] = point[index], gradient[index]
        pair[2, index], step[index], spare[index] = solved[index], -solved[index], -gradient[index]
    for age in range(kept):
        pair = pairs[(count - 1 - age) % len(pairs)]
        spare[size + age] = share = dot(pair[0], spare)
        for index in range(size):
            spare[index] -= share * pair[1, index]
            step[index] -= share * pair[2, index]
    for index in range(size if kept else 0):
        step[index] *= scale
    for age in range(kept - 1, -1, -1):
        pair = pairs[(count - 1 - age) % len(pairs)]
        share = spare[size + age] - dot(pair[1], step)
        for index in range(size):
            step[index] += share * pair[0, index]
    return count, scale
