"""How far to go along a direction of descent: to sufficient decrease and a flatter slope.

These are Wolfe's conditions (Nocedal and Wright, Numerical Optimization, chapter 3). The search is
a state and a step, so that Python and compiled loops can both drive it.
"""

from collections.abc import Callable
from math import sqrt
from typing import NamedTuple, TypeVar

import numpy as np

from separatrix.compute.jit import portable
from separatrix.control import Control
from separatrix.linear.problem import Evaluation, Problem, inner

Result = TypeVar("Result")

_MOST_TRIALS, _MOST_TRIALS_ONCE_LOWER = 40, 20
_SUFFICIENT = 1e-4  # of the decrease that the first slope promises
EXACT = 0.1  # a flatness for trials that cost far less than finding a direction


class Trial(NamedTuple):
    length: float
    value: float
    slope: float


class Search(NamedTuple):
    """`length` is the next to try. Once it `is_over`, that is the last one tried, or 0 for none."""

    length: float
    is_over: bool
    trials: int
    origin: Trial
    short: Trial  # the minimum lies between these two
    long: Trial
    best: Trial


@portable
def begin(value: float, slope: float) -> Search:
    origin = Trial(0.0, value, slope)
    return Search(1.0, value != value, 0, origin, origin, Trial(np.inf, 0.0, 0.0), origin)


@portable
def advance(
    search: Search, value: float, slope: float, flatness: float, noise: float, is_kinked: bool
) -> Search:
    """Given the value and slope at `search.length`. It aims for `flatness` of the first slope.

    Values within a share `noise` of each other can't be told apart.
    """
    length, _, trials, origin, short, long, best = search
    trial, earlier, trials = Trial(length, value, slope), short, trials + 1
    is_lower = value <= origin.value + _SUFFICIENT * length * origin.slope
    is_level = value <= origin.value + noise * abs(origin.value)  # then only the slope can tell
    # With an L1 term or bounds, the full step lands weights exactly on zero, or on those.
    is_flat = abs(slope) <= -flatness * origin.slope or (is_kinked and length == 1.0 and slope < 0)
    is_past = trials == 1 and slope > 0 and flatness > EXACT
    is_over = (is_level and is_flat) or (is_lower and is_past) or length == best.length
    if is_lower and value <= best.value:
        best = trial
    if is_level and slope < 0:
        short = trial
    else:
        long = trial
    is_lost = trials >= 3 and -origin.slope < noise * abs(origin.value)
    if not is_over and (
        is_lost or trials >= (_MOST_TRIALS_ONCE_LOWER if best[0] else _MOST_TRIALS)
    ):
        is_over, length = best.length in (0.0, length), best.length
    elif not is_over:
        length = _next_length(earlier, short, long, trials)
    return Search(length, is_over, trials, origin, short, long, best)


@portable
def _next_length(earlier: Trial, short: Trial, long: Trial, trials: int) -> float:
    if long.length == np.inf:
        rise = max(short.slope - earlier.slope, -short.slope / 30)
        return short.length - 1.5 * short.slope * (short.length - earlier.length) / rise
    if trials >= 4 and trials % 2 == 0:  # interpolation can creep along an exponential wall
        return sqrt(max(short.length, 1e-4 * long.length) * long.length)
    span, rise = long.length - short.length, long.slope - short.slope
    if not 0 < rise < np.inf or not span > 0:
        return short.length + 0.01 * span
    share = -short.slope / rise
    # Where the two tangents cross. That is ½ for a parabola, and at the corner for a kink.
    crossing = (long.slope - (long.value - short.value) / span) / rise
    if 0 < crossing < 0.5:
        share = 2 * crossing * share  # a parabola that turns into a line
    elif 0.5 <= crossing < 1:
        share = 1 - 2 * (1 - crossing) * (1 - share)  # a line that turns into a parabola
    return short.length + span * min(max(share, 1e-3), 0.99)


def search_line(
    at: Callable[[float], tuple[float, float, Result]],
    search: Search,
    rule: tuple[float, float, bool],
    control: Control,
) -> tuple[Result | None, int]:
    """What `at` gave besides the value and slope at the length chosen, if any; and the trials.

    `rule` is the last three arguments of `advance`.
    """
    result = None
    while not search.is_over:
        value, slope, result = at(search.length)
        search = advance(search, value, slope, *rule)
        if not search.is_over and control.out_of_time():
            return result if search.best.value == value else None, search.trials
    return result if search.length else None, search.trials


def search_by_passes(
    problem: Problem, here: Evaluation, direction: np.ndarray, flatness: float, control: Control
) -> tuple[Evaluation | None, int]:
    """Each trial is a whole pass, whose gradient is then at hand."""
    penalty, is_constrained = problem.penalty, problem.is_constrained

    def slope_at(point: Evaluation, side: float) -> float:
        """Just after the point (1), or just before (-1)."""
        kinks = penalty.l1 and penalty.l1_slope(point.parameters[:-1], direction[:-1], side)
        return inner(point.gradient, direction) + kinks

    def at(length: float) -> tuple[float, float, Evaluation]:
        parameters = here.parameters + (direction if length == 1.0 else length * direction)
        if is_constrained:
            penalty.hold(parameters[:-1], here.parameters[:-1])
        there = problem.evaluate(parameters, here.is_rough)
        return there.objective, slope_at(there, -1.0), there

    search = begin(here.objective, slope_at(here, 1.0))
    return search_line(
        at, search, (flatness, here.noise, penalty.l1 > 0 or is_constrained), control
    )
