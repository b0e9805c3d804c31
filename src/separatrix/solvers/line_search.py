"""How far to go along a direction of descent of a smooth convex objective."""

from typing import NamedTuple

import numpy as np

from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers.control import Control

NOISE = 1e-13  # relative changes of an objective below this may be rounding error

_MOST_TRIALS = 40


class _Point(NamedTuple):
    step: float
    objective: float
    slope: float


def search_line(
    problem: Problem, here: Evaluation, direction: np.ndarray, flatness: float, control: Control
) -> tuple[Evaluation | None, int]:
    """A lower point where the slope has shrunk to `flatness` of itself, and the passes made."""
    first_slope = float(np.vdot(here.gradient, direction))
    short, long = _Point(0.0, here.objective, first_slope), None
    best, step, passes = None, 1.0, 0
    while passes < _MOST_TRIALS:
        trial = problem.evaluate(here.parameters + (direction if step == 1.0 else step * direction))
        passes += 1
        point = _Point(step, trial.objective, float(np.vdot(trial.gradient, direction)))
        flat = abs(point.slope) <= -flatness * first_slope
        if trial.objective <= here.objective + 1e-4 * step * first_slope:
            if best is None or trial.objective <= best.objective:
                best = trial
            if flat or (passes == 1 and point.slope > 0):
                return trial, passes
        elif trial.objective <= here.objective * (1 + NOISE) and flat:
            return trial, passes  # so near the optimum that only the slope shows progress
        lost_in_noise = -first_slope < NOISE * here.objective and passes >= 3
        if lost_in_noise or (best is not None and passes >= 12) or control.out_of_time():
            break
        if point.slope < 0 and trial.objective <= here.objective * (1 + NOISE):
            previous, short = short, point
        else:
            long = point
        step = _extrapolate(previous, short) if long is None else _interpolate(short, long)
    return best, passes


def _extrapolate(previous: _Point, short: _Point) -> float:
    rise = max(short.slope - previous.slope, -short.slope / 30)
    return short.step - 1.5 * short.slope * (short.step - previous.step) / rise


def _interpolate(short: _Point, long: _Point) -> float:
    length, rise = long.step - short.step, long.slope - short.slope
    if not 0 < rise < np.inf or not length > 0:
        return short.step + 0.01 * length
    secant = -short.slope / rise
    # Where the two tangents cross. That is ½ for a parabola, and at the corner for a kink.
    crossing = (long.slope - (long.objective - short.objective) / length) / rise
    if not 0 < crossing < 1:
        share = secant
    elif crossing < 0.5:
        share = 2 * crossing * secant  # a parabola that turns into a line
    else:
        share = 1 - 2 * (1 - crossing) * (1 - secant)  # a line that turns into a parabola
    return short.step + length * min(max(share, 1e-6), 0.99)
