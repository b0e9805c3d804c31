"""What the kernel solvers aim for, and when they are content."""

import numpy as np

from separatrix.compute.jit import brief

SOLVED_EXACTLY = 160  # rows in all; it costs microseconds, and makes equivalent inputs agree
EXACT_TOL = 1e-12


@brief
def allowed_gap(tol: float, dual: float, intercept_only: float) -> float:
    """With a tiny C, w = 0 is nearly optimal. So the gain over it must be resolved as well."""
    return tol * min(dual, max(intercept_only - dual, 1e-9 * dual))


@brief
def is_solved(
    objective: float, doubt: float, dual: float, tol: float, intercept_only: float
) -> bool:
    """The gap is proved within `tol`, and within `allowed_gap` as far as rounding lets it be."""
    allowed = allowed_gap(tol, dual, intercept_only) + 4 * doubt + 1e-14 * dual
    return objective + doubt - dual <= min(allowed, tol * dual)


@brief
def overshoot(
    free_mass: float, free_cost: float, dual: float, allowed: float, floor: float, tol: float
) -> float:
    """How far beyond the margin to aim. `floor` is the least violation that can be resolved.

    A free row that falls short costs c - λ a unit, and one that overshoots only λ. Where λ is far
    below c, as with a hard margin, aiming a little long closes the gap much sooner.
    """
    if not 0 < free_mass < 0.25 * free_cost:
        return 0.0
    longest = tol * min(1.0, 0.4 * dual / free_mass)
    if free_cost == np.inf:  # a hard margin's support vectors should lie on it
        longest = min(longest, max(1e-7, 4 * floor))
    return min(max(0.5 * allowed / free_mass, 2 * floor), longest)


@brief
def reduction(allowed: float, gap: float, tol: float) -> float:
    """The factor by which to cut the violation, in a block that holds all that matters."""
    return min(0.1, max(0.3 * allowed / gap, 0.2 * min(tol, 1e-4)))


@brief
def best_scale(coef: np.ndarray, scores: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> float:
    """The feasible multiple of a starting point that has the highest dual."""
    mass, squared_norm, most = 0.0, 0.0, np.inf
    for k in range(len(signs)):
        mass, squared_norm = mass + coef[k] * signs[k], squared_norm + coef[k] * scores[k]
        most = min(most, costs[k] / abs(coef[k]))
    return min(most, mass / squared_norm) if squared_norm > 0 else min(most, 1.0)
