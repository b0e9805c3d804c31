"""The least of a convex function of x ≥ 0, proved from bounds on its values at a few points.

Beyond either of two points, a convex function lies above the line through them. So the points on
each side of an interval put a floor under it. Slopes only steer the search.
"""

from bisect import insort
from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from separatrix.certificate import Certificate, relative_gap
from separatrix.control import Control

_MOST_TRIALS = 50
_STRIDE = 8.0  # the factor between trials, until the least lies between two
_SMALLEST = 1e-9  # of the first x, below which it is taken for zero


class Trial(NamedTuple):
    x: float
    upper: float
    lower: float
    slope: float  # NaN if it is not known
    fit: Any  # None if there is no model at this x


def minimise(
    trial_at: Callable[[float, Trial], Trial], at_zero: Trial, first: float, control: Control
) -> tuple[Trial, Certificate]:
    """`trial_at` is also given the best trial so far. An iteration is one trial."""
    trials, best, x, floor = [at_zero], at_zero, first, -inf
    while len(trials) <= _MOST_TRIALS and x > _SMALLEST * first and not control.exhausted():
        insort(trials, trial_at(x, best), key=lambda trial: trial.x)
        best = min(trials, key=lambda trial: (trial.fit is None, trial.upper))
        floors = [_floor(trials, index) for index in range(len(trials))]
        control.record(best.upper, floor := min(floors))
        if relative_gap(best.upper, floor) <= control.tol:
            break
        x = _next_after(trials, _interval_to_cut(trials, floors))
        if any(abs(x - trial.x) <= 1e-12 * x for trial in trials):
            break
    return best, Certificate.from_bounds(best.upper, floor, control.tol)


def _floor(trials: list[Trial], index: int) -> float:
    """From the trial at `index` to the next, or on without end from the last."""
    left, later = trials[index], trials[index + 1 :]
    least = max([(left.lower - t.upper) / (left.x - t.x) for t in trials[:index]], default=-inf)
    if not later:
        return left.lower if least >= 0 else -inf
    right, width = later[0], later[0].x - left.x
    most = min([(t.upper - right.lower) / (t.x - right.x) for t in later[1:]], default=inf)
    from_left, from_right = left.lower + least * width, right.lower - most * width
    floor = max(min(left.lower, from_left), min(right.lower, from_right))
    if from_right < left.lower and from_left < right.lower and -inf < least < 0 < most < inf:
        floor = left.lower + least * (left.lower - from_right) / (most - least)  # where they cross
    return floor - 1e-14 * max(abs(left.lower), abs(right.lower))


def _interval_to_cut(trials: list[Trial], floors: list[float]) -> int:
    """Until the slope has changed sign the way is plain. Then it is where the floor is lowest."""
    if trials[-1].slope < 0:
        return len(trials) - 1
    return int(np.argmin(floors[:-1] if len(trials) == 2 else floors))


def _next_after(trials: list[Trial], index: int) -> float:
    if index == len(trials) - 1:
        return _STRIDE * trials[-1].x
    left, right = trials[index], trials[index + 1]
    if left.slope < 0 < right.slope:
        share = min(max(left.slope / (left.slope - right.slope), 0.1), 0.9)
    else:
        share = 1 / _STRIDE if right.slope > 0 else 1 - 1 / _STRIDE
    return left.x + share * (right.x - left.x)
