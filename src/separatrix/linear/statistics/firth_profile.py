"""The profile of Firth's objective F along one contrast t = c·θ (Heinze and Schemper, 2002).

F(t) is the least objective at that t. Its signed root r = ±√(2 (F(t) - min F)) is standard normal
at the true t, so the interval for any quantile z ends at t(±z). The rows are gone by the time that
z is known, so t(r) is kept at knots, with its exact slope, for cubic interpolation.
"""

from math import copysign, inf, nan, sqrt
from typing import Any, NamedTuple

import numpy as np

from separatrix.control import Control
from separatrix.linear.problem import Problem
from separatrix.linear.statistics.firth import FirthObjective, Point
from separatrix.linear.statistics.information import Identified

_FIRST_STEP = 0.15  # standard errors; at the estimate itself, the slope of t(r) is 0 / 0
_STRIDE, _LEAST_REACH, _REACH = 2.0, 3.0, 8.3  # in r; the last is an alpha of 1e-16
_STRAIGHT = 0.1  # a relative change of slope, up to which one stride goes all the way
_USUAL_REACH = 4.0
_USUAL_ERROR, _FAR_ERROR = 1e-4, 2e-3  # of the interpolation, in r, within that and beyond
_SETTLED = 1e-6
_MOST_INFLATION = 1e9  # of a variance, past which log det H is rounding error
_PATIENCE = 100  # steps in all. A smooth profile takes fewer; one with rival minima, thousands
_JUMP = 0.8  # of the lesser slope at its ends, below which an interval's own is suspect
_NARROWEST = 0.1  # interval that is halved
_MOST_STRIDES, _MOST_RETREATS, _MOST_HALVINGS, _MOST_STEPS = 20, 3, 20, 100


class _Knot(NamedTuple):
    root: float
    value: float
    slope: float  # of the value against the root
    free: np.ndarray  # the parameters there


class Profile:
    def __init__(
        self,
        problem: Problem,
        identified: Identified,
        optimum: Point,
        contrast: np.ndarray,
        control: Control,
    ) -> None:
        self.objective = FirthObjective(problem, identified, contrast)
        self.optimum, self.places, self.control = optimum, identified.free, control
        self.steps = 0
        free, leaning = optimum.parameters.ravel()[self.places], optimum.inverse @ contrast
        error = sqrt(contrast @ leaning)
        self.centre = _Knot(0.0, float(contrast @ free), error, free)
        self.wald = _Knot(1.0, self.centre.value + error, error, free + leaning / error)

    def trace(self) -> tuple[np.ndarray, float] | None:
        """The knots, as rising rows of r, t and dt/dr, and r at t = 0. None if it is lost."""
        lower, upper = self._march(-1.0), self._march(1.0)
        if min(-lower[-1].root, upper[-1].root) < _LEAST_REACH:
            return None
        ahead, behind = (between_knots(lower[1], upper[1], root) for root in (1e-3, -1e-3))
        centre = self.centre._replace(slope=(ahead - behind) / 2e-3)
        knots = self._refined([*lower[:0:-1], centre, *upper[1:]])
        after = np.searchsorted([knot.value for knot in knots], 0.0).clip(1, len(knots) - 1)
        if zero := self._knot_at(0.0, knots[after - 1], knots[after]):
            root = zero.root
        elif (edge := knots[0] if after == 1 else knots[-1]).value * edge.root < 0:
            root = sqrt(
                edge.root**2 - 2 * edge.value * edge.root / edge.slope
            )  # F is straight here
        else:
            return None
        return np.array([knot[:3] for knot in knots]), root

    def _march(self, side: float) -> list[_Knot]:
        """From the centre outwards, until the reach or until float64 gives out."""
        knots, stride, retreats = [self.centre], _FIRST_STEP, 0
        while abs((last := knots[-1]).root) < _REACH:
            is_tired = self.steps > _PATIENCE and abs(last.root) > _USUAL_REACH
            if is_tired or retreats > _MOST_RETREATS or len(knots) > _MOST_STRIDES:
                break
            other = knots[-2] if len(knots) > 1 else self.wald
            knot = self._knot_at(last.value + side * stride * last.slope, last, other)
            if knot is None or not (side * (knot.root - last.root) > 0 and knot.slope > 0):
                stride, retreats = stride / 2, retreats + 1
                continue
            is_straight = len(knots) > 1 and abs(knot.slope / last.slope - 1) < _STRAIGHT
            stride = 1.1 * _REACH - abs(knot.root)
            stride = stride if is_straight else min(stride, _STRIDE)
            knots.append(knot)
        return knots

    def _refined(self, knots: list[_Knot]) -> list[_Knot]:
        """Halve the roughest interval in turn."""
        failed: set[float] = set()
        for _ in range(_MOST_HALVINGS):
            errors = [
                0.0 if left.value in failed else _urgency(knots, place)
                for place, left in enumerate(knots[:-1])
            ]
            if errors[place := int(np.argmax(errors))] <= 1 or self.steps > 3 * _PATIENCE:
                break
            left, right = knots[place : place + 2]
            knot = self._knot_at((left.value + right.value) / 2, left, right)
            if knot and left.root < knot.root < right.root and knot.slope > 0:
                knots.insert(place + 1, knot)
                self._mend(knots)
            else:
                failed.add(left.value)
        return knots

    def _mend(self, knots: list[_Knot]) -> None:
        """Where r jumps, the outer knot lies in a worse local minimum. Try the inner one's."""
        centre = [knot.root for knot in knots].index(0.0)
        for side, end in (-1, -1), (1, len(knots)):
            for place in range(centre + 2 * side, end, side):
                before, inner, outer = knots[place - 2 * side], knots[place - side], knots[place]
                slope = (outer.value - inner.value) / (outer.root - inner.root)
                if slope < _JUMP * min(inner.slope, outer.slope):
                    knot = self._knot_at(outer.value, inner, before)
                    if (
                        knot
                        and knot.slope > 0
                        and abs(inner.root) < abs(knot.root) < abs(outer.root)
                    ):
                        knots[place] = knot

    def _knot_at(self, value: float, one: _Knot, other: _Knot) -> _Knot | None:
        """Starts on the line through two others."""
        share = (value - one.value) / (other.value - one.value)
        parameters = self.optimum.parameters.copy()
        parameters.ravel()[self.places] = one.free + share * (other.free - one.free)
        control = self.control.subtask(0.0, _MOST_STEPS)
        if control.out_of_time() or (start := self.objective.at(parameters)) is None:
            return None
        settled = _SETTLED * np.clip(
            ((value - self.centre.value) / self.centre.slope) ** 2, 1e-4, 1
        )
        point, decrement = self.objective.descend(start, settled, control)
        self.steps += control.iterations
        inflation = point.variances / self.optimum.variances
        if not (decrement <= 100 * _SETTLED and inflation.max() < _MOST_INFLATION):
            return None
        rise = point.objective - decrement / 2 - self.optimum.objective
        root = copysign(sqrt(2 * max(rise, 0.0)), value - self.centre.value)
        slope = root / point.pull if point.pull else nan
        return _Knot(root, value, slope, point.parameters.ravel()[self.places])


def _urgency(knots: list[_Knot], place: int) -> float:
    """Above 1 for an interval to halve. The ends of the usual 95% interval come first."""
    roughness, (left, right) = _roughness(knots, place), knots[place : place + 2]
    holds_an_end = any(left.root < root < right.root for root in (-1.96, 1.96))
    return inf if holds_an_end and roughness > 1 else roughness


def _roughness(knots: list[_Knot], place: int) -> float:
    """The error halfway along an interval, as a share of what is allowed.

    The cubic's miss at a neighbouring knot gives a fourth derivative, and that gives the error.
    """
    left, right = knots[place : place + 2]
    width, is_usual = right.root - left.root, min(abs(left.root), abs(right.root)) < _USUAL_REACH
    if width < (_NARROWEST if is_usual else 1.0):
        return 0.0
    error = max(
        abs(other.value - between_knots(left, right, other.root))
        * (width**2 / (4 * (other.root - left.root) * (other.root - right.root))) ** 2
        for other in knots[max(place - 1, 0) : place] + knots[place + 2 : place + 3]
    )
    return error / ((_USUAL_ERROR if is_usual else _FAR_ERROR) * min(left.slope, right.slope))


def between_knots(left: Any, right: Any, root: float) -> float:
    """t(r) on Hermite's cubic through two knots of r, t and dt/dr."""
    width = right[0] - left[0]
    share, rise = (root - left[0]) / width, right[1] - left[1]
    # Any steeper, and it might turn back (Fritsch and Carlson, 1980).
    first, last = min(width * left[2], 3 * rise), min(width * right[2], 3 * rise)
    bend = (1 - share) * (first - rise) - share * (last - rise)
    return left[1] + share * (rise + (1 - share) * bend)


def value_at(knots: np.ndarray, root: float) -> float:
    """t(r). Far out, F rises in a straight line, and that is continued beyond the last knot."""
    after = int(np.searchsorted(knots[:, 0], root))
    if 0 < after < len(knots):
        return between_knots(knots[after - 1], knots[after], root)
    last, value, slope = knots[min(after, len(knots) - 1)]
    return value + (root**2 - last**2) / (2 * last) * slope
