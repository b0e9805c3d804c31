"""What the kernel solvers aim for, and when they are content."""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled

EPS = float(np.finfo(np.float64).eps)

SOLVED_EXACTLY = 160  # rows in all; it costs microseconds, and makes equivalent inputs agree
EXACT_TOL = 1e-12

LOOSEST_REDUCTION = 0.1  # of the violation, in one block
_LEAST_GAIN = 1e-9  # as a share of the objective
_LONGEST_HARD_OVERSHOOT = 1e-7


@compiled(keep_gil=True)
def allowed_gap(tol: float, dual: float, at_zero: float) -> float:
    """With a tiny C, w = 0 is nearly optimal. So the gain over its objective must be resolved."""
    return tol * min(abs(dual), max(at_zero - dual, _LEAST_GAIN * abs(dual)))


@compiled(keep_gil=True)
def is_solved(bounds: Any, tol: float, at_zero: float) -> bool:
    """The gap is proved within `tol`, and within `allowed_gap` as far as rounding lets it be."""
    gap = bounds.objective + bounds.objective_error - bounds.dual
    rounding = 4 * (bounds.objective_error + bounds.dual_error)
    size = min(abs(bounds.objective), abs(bounds.dual))
    return gap <= min(allowed_gap(tol, bounds.dual, at_zero) + rounding, tol * size) < np.inf


@compiled(keep_gil=True)
def overshoot(kkt: Any, dual: float, allowed: float, floor: float, tol: float) -> float:
    """How far beyond the margin to aim. `floor` is the least violation that can be resolved.

    A free row that falls short costs c - λ a unit, and one that overshoots only λ. Where λ is far
    below c, as with a hard margin, aiming a little long closes the gap much sooner.
    """
    if not 0 < kkt.free_mass < kkt.free_range / 4:
        return 0.0
    longest = tol * min(1.0, 0.4 * abs(dual) / kkt.free_mass)  # costs under half of the tolerance
    if kkt.free_range == np.inf:  # a hard margin's support vectors should lie on it
        longest = min(longest, max(_LONGEST_HARD_OVERSHOOT, 4 * floor))
    return min(max(allowed / kkt.free_mass / 2, 2 * floor), longest)


@compiled(keep_gil=True)
def reduction(allowed: float, gap: float, tol: float) -> float:
    """The factor by which to cut the violation, in a block that holds all that matters.

    The gap falls about as the violation does, and a third of what is allowed leaves a margin.
    """
    return min(LOOSEST_REDUCTION, max(0.3 * allowed / gap, 0.2 * min(tol, 1e-4)))
