"""How far to go along a direction of descent of a convex objective."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from separatrix.problems.penalty import l1_slope
from separatrix.rows.problem import Evaluation, Problem, inner
from separatrix.solvers.control import Control

_MOST_TRIALS = 40


class _Point(NamedTuple):
    step: float
    objective: float
    slope: float


def search_line(
    problem: Problem, here: Evaluation, direction: np.ndarray, flatness: float, control: Control
) -> tuple[Evaluation | None, int]:
    """A lower point where the slope has shrunk to `flatness` of itself, and the passes made."""
    first_slope = _slope(problem, here, direction, side=1.0)
    short, long = _Point(0.0, here.objective, first_slope), None
    best, step, passes = None, 1.0, 0
    while passes < _MOST_TRIALS:
        move = direction if step == 1.0 else step * direction
        trial = problem.evaluate(here.parameters + move, here.is_rough)
        passes += 1
        point = _Point(step, trial.objective, _slope(problem, trial, direction, side=-1.0))
        flat = abs(point.slope) <= -flatness * first_slope
        # With an L1 term, the full step is the one that lands weights exactly on zero.
        flat = flat or (passes == 1 and problem.penalty.l1 > 0 and point.slope < 0)
        if trial.objective <= here.objective + 1e-4 * step * first_slope:
            if best is None or trial.objective <= best.objective:
                best = trial
            if flat or (passes == 1 and point.slope > 0):
                return trial, passes
        elif trial.objective <= here.objective * (1 + here.noise) and flat:
            return trial, passes  # so near the optimum that only the slope shows progress
        lost_in_noise = -first_slope < here.noise * here.objective and passes >= 3
        if lost_in_noise or (best is not None and passes >= 20) or control.out_of_time():
            break
        if point.slope < 0 and trial.objective <= here.objective * (1 + here.noise):
            previous, short = short, point
            if long is None and problem.penalty.l1:
                break
        else:
            long = point
        if long is None:
            step = _extrapolate(previous, short)
        elif passes >= 4 and passes % 2 == 0:  # interpolation can creep along an exponential wall
            step = sqrt(max(short.step, 1e-4 * long.step) * long.step)
        else:
            step = _interpolate(short, long)
    return best, passes


def _slope(problem: Problem, at: Evaluation, direction: np.ndarray, side: float) -> float:
    """The objective's derivative along the line, just after the point (1) or just before (-1)."""
    slope = inner(at.gradient, direction)
    if problem.penalty.l1:
        weights, moves = at.parameters[:-1].ravel(), direction[:-1].ravel()
        slope += problem.penalty.l1 * l1_slope(weights, moves, side)
    return slope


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
    return short.step + length * min(max(share, 1e-3), 0.99)
