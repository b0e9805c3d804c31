"""ν-SVC's pairs (Schölkopf et al., Neural Computation 12, 2000), and the ν that they allow."""

import warnings
from dataclasses import replace
from decimal import ROUND_DOWN, Context
from typing import TYPE_CHECKING

import numpy as np

from separatrix.certificate import Certificate, relative_gap
from separatrix.control import Control
from separatrix.kernel.dual import Dual, Solution, nu_classification
from separatrix.kernel.matrix import U
from separatrix.kernel.plan import Plan

if TYPE_CHECKING:  # svm-train does without scikit-learn, which is slow to import
    from separatrix.estimators.validation.inputs import Targets

_ROUNDING = 1 + 1e-14


def check_nu(nu: float, targets: "Targets") -> None:
    """Each class of a pair must hold at least ν/2 of its weight."""
    most, pair = _largest_nu(targets, targets.weights)
    if nu <= _ROUNDING * most:
        return
    limit = f"at most {Context(6, ROUND_DOWN).create_decimal(repr(most)):f}"
    # LIBSVM and scikit-learn ignore class weights here, and a program of theirs must still run.
    if nu <= _ROUNDING * _largest_nu(targets, targets.sample_weights)[0]:
        warnings.warn(
            f"With these class weights, {pair} allow a nu of {limit}. At nu={nu:g}, the lighter "
            "class lies wholly inside the margin, and may never be predicted. Lower nu.",
            stacklevel=3,
        )
        return
    raise ValueError(
        f"The specified nu is infeasible: nu={nu:g}, but {pair} allow {limit}, which is twice the "
        "lighter one's share of their weight. Lower nu, or use class_weight='balanced'."
    )


def _largest_nu(targets: "Targets", weights: np.ndarray | None) -> tuple[float, str]:
    totals, labels = np.bincount(targets.codes, weights), targets.classes.tolist()
    light, heavy = totals.argmin(), totals.argmax()
    most = float(2 * totals[light] / (totals[light] + totals[heavy]))
    return most, f"classes {labels[light]!r} and {labels[heavy]!r}"


def solve_in_nu_form(
    plan: Plan,
    sizes: np.ndarray,
    duals: list[Dual],
    nu: float,
    control: Control,
    starts: list[Solution] | None,
) -> list[list[Solution]]:
    """From C-SVC's duals, the models in LIBSVM's scaling: their margins lie at y f = 1.

    `sizes` are a `KernelMatrix`'s, or zeros where the model is w itself.
    """
    duals = [nu_classification(dual, nu) for dual in duals]
    starts = starts and list(map(_as_start, duals, starts))
    paths = plan.solve(duals, [1.0], control, starts)
    return [
        [_with_unit_margin(dual, nu, _allowing_division(dual, sizes, each)) for each in path]
        for dual, path in zip(duals, paths, strict=True)
    ]


def _as_start(dual: Dual, earlier: Solution) -> Solution:
    coef, limits = earlier.guess_for(dual.rows, dual.rows.max() + 1), dual.lower + dual.upper
    margin = 2 * dual.totals[1] / (np.abs(coef).sum() or 1.0)
    coef, (intercept,) = margin * coef, earlier.intercepts
    coef = np.where(np.isclose(coef, limits, 1e-9, 0.0), limits, coef)  # as before the division
    intercepts = [margin * (intercept + 1), margin * (intercept - 1)]
    return earlier._replace(support=dual.rows, dual_coef=coef, intercepts=intercepts)


def _allowing_division(dual: Dual, sizes: np.ndarray, solution: Solution) -> Solution:
    """Dividing by the margin rounds the model. Add the most that this can cost to its objective.

    The status stays, until the sum over all the pairs is `judged`.
    """
    if (proof := solution.certificate).lower_bound == -np.inf:
        return solution
    weights, extent = dual.upper - dual.lower, np.abs(solution.dual_coef) @ sizes[solution.support]
    moves = extent * sizes[dual.rows] + 6 * max(map(abs, solution.intercepts))  # of the scores
    objective = proof.objective + 1.01 * U * (extent**2 + weights @ moves)
    gap = relative_gap(objective := float(objective), proof.lower_bound)
    return solution._replace(certificate=replace(proof, objective=objective, relative_gap=gap))


def judged(total: Certificate, tol: float) -> Certificate:
    is_lost = total.status == "optimal" and total.relative_gap > tol
    return replace(total, status="stopped") if is_lost else total


def _with_unit_margin(dual: Dual, nu: float, solution: Solution) -> Solution:
    negative, positive = solution.intercepts
    margin = (negative - positive) / 2
    if not margin > 0:  # as in an unfinished fit; the optimum's is at least ‖w‖² / Σλ
        margin = solution.norm**2 / (2 * dual.totals[1]) or 1.0
    intercept, sides = (negative + positive) / 2, (dual.upper.sum(), -dual.lower.sum())
    # Past the largest ν, all of the lighter class is inside the margin, whose edge on that side can
    # move out at no cost. It widens in proportion to ν, as it would for C-SVC with a falling C.
    if (widening := margin * (nu * sum(sides) / (2 * dual.totals[1]) - 1)) > 0:
        margin, intercept = margin + widening, intercept + widening * np.sign(sides[0] - sides[1])
    return solution._replace(
        dual_coef=solution.dual_coef / margin,
        intercepts=[intercept / margin],
        norm=solution.norm / margin,
        weights=None if solution.weights is None else solution.weights / margin,
    )
