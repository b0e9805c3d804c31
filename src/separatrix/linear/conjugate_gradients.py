"""Minimise l2/2 ‖w‖² + Σ cost × loss, on sparse rows, for one score and a smooth loss.

Each direction is Newton's, from conjugate gradients that stop early (Nash, A survey of
truncated-Newton methods, 2000). The scores are kept, so the line search needs no pass. Where the
penalty rules, the Hessian is close to l2 × I, and the directions are simply Polak and Ribière's.
"""

from math import sqrt
from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.data.matrix import filled
from separatrix.data.passes.hessian_products import HessianProducts
from separatrix.linear import cost_model, line_search
from separatrix.linear.iterate import Iterate, Iterates
from separatrix.linear.newton.diagonal import Diagonal, apply_in_place, invert
from separatrix.linear.newton.preconditioners import ridge_of
from separatrix.linear.problem import Problem, inner

_MOST_PLAIN_STEPS = 12  # still to come; past that, a compact copy and a preconditioner pay
_MOST_PRODUCTS = 250  # for one direction
_NEAR = 1000.0  # a squared residual, beside the wanted one, from which it goes on for longer
_TRUNCATION = 0.15  # Nash's test: the last step's gain, beside the mean
_MOST_SEARCHES, _SETTLED = 4, 1e-4  # the second is a gain, beside the first search's
_PRODUCT_COST = 0.6  # in passes
_NOISE = 1e-13


def supports(problem: Problem) -> bool:
    is_in_memory = isinstance(problem.rows, MemoryRows)
    return (
        problem.is_smooth_with_l2 and is_in_memory and problem.rows.sparse and problem.n_scores == 1
    )


def cost(profile: cost_model.Profile) -> float:
    return profile.expected("conjugate gradients", profile.pass_cost)


class _Descent:
    """A model, with its rows' scores and slopes."""

    def __init__(self, problem: Problem, start: np.ndarray | None) -> None:
        assert isinstance(problem.rows, MemoryRows)
        self.problem, (self.matrix, *self._rows, _) = problem, problem.rows.block
        self.objective = np.inf
        if start is not None:
            self._go_to(start, self.matrix.scores(start))
        if not self.objective <= problem.baseline:
            start = problem.intercept_alone()
            self._go_to(start, filled(problem.rows.n_rows, start[-1]))

    def _go_to(self, parameters: np.ndarray, scores: np.ndarray) -> None:
        self.parameters, (loss, slopes) = (
            parameters,
            self.problem.loss.evaluate(scores, *self._rows),
        )
        self._settle(scores, slopes, loss, self.problem.penalty.value(parameters[:-1]))

    def _settle(self, scores: np.ndarray, slopes: np.ndarray, loss: float, penalty: float) -> None:
        self.scores = scores
        self.slopes = slopes
        self._penalty = penalty
        self.objective = loss + penalty
        self.curvatures = self.problem.loss.curvatures(scores, *self._rows)

    def gradient(self) -> np.ndarray:
        gradient = self.problem.penalty.l2 * self.parameters
        gradient[-1] = 0.0
        self.matrix.add_combination(self.slopes, gradient)
        gradient[-1] *= self.problem.fit_intercept
        return gradient

    def step(self, direction: np.ndarray, searches: int, control: Control) -> float:
        """To the best length along `direction`, which it returns, and the best intercept."""
        here, l2, weights = self.parameters, self.problem.penalty.l2, direction[:-1]
        across, along = l2 * inner(here[:-1], weights), l2 * inner(weights, weights)
        moves, length, lift, first_slope = self.matrix.scores(direction), 0.0, 0.0, 0.0
        for _ in range(searches):
            changes, pull = np.empty_like(moves), across + length * along
            scale, rise, slope = _newton_step(
                moves,
                self.slopes,
                self.curvatures,
                pull,
                along,
                self.problem.fit_intercept,
                changes,
            )
            if not slope < _SETTLED * first_slope:
                break
            share = self._search(changes, slope, scale * pull, scale * scale * along, control)
            length = length + share * scale
            lift = lift + share * rise
            first_slope = first_slope or slope
        self.parameters = here + length * direction
        self.parameters[-1] += lift
        return length

    def _search(
        self, changes: np.ndarray, slope: float, pull: float, bend: float, control: Control
    ) -> float:
        """Along these changes of the scores. `pull` and `bend` are the penalty's derivatives."""

        def at(share: float) -> tuple[float, float, Any]:
            scores = self.scores + share * changes
            loss, slopes = self.problem.loss.evaluate(scores, *self._rows)
            penalty = self._penalty + share * (pull + 0.5 * share * bend)
            state = share, scores, slopes, loss, penalty
            return loss + penalty, inner(slopes, changes) + pull + share * bend, state

        search, rule = line_search.begin(self.objective, slope), (line_search.EXACT, _NOISE, False)
        if (state := line_search.search_line(at, search, rule, control)[0]) is None:
            return 0.0
        self._settle(*state[1:])
        return state[0]


@compiled(reorder=True, allocates=False)
def _newton_step(
    moves: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    slope: float,
    curvature: float,
    fit_intercept: bool,
    changes: np.ndarray,
) -> tuple[float, float, float]:
    """Newton's step on the moves' length and on the intercept, from the penalty's two derivatives.

    It writes the scores' `changes`. Returns the two, and the objective's slope along the step.
    """
    imbalance, coupling, level = 0.0, 0.0, 1e-300
    for row in range(len(moves)):
        slope, imbalance = slope + slopes[row] * moves[row], imbalance + slopes[row]
        curvature += curvatures[row] * moves[row] * moves[row]
        coupling, level = coupling + curvatures[row] * moves[row], level + curvatures[row]
    mean, drift = (coupling / level, imbalance / level) if fit_intercept else (0.0, 0.0)
    scale = -(slope - mean * imbalance) / (curvature - mean * coupling + 1e-300)
    lift = -drift - mean * scale
    for row in range(len(moves)):
        changes[row] = scale * moves[row] + lift
    return scale, lift, scale * slope + lift * imbalance


def iterates(problem: Problem, control: Control, start: np.ndarray | None) -> Iterates:
    descent = _Descent(problem, start)
    l2 = problem.penalty.l2
    pass_cost = cost_model.pass_cost(problem.rows)
    direction = earlier = np.zeros(problem.shape)
    gap, passes, products, idle = np.inf, 0.0, None, 0
    while idle < 3:
        gradient, objective, earlier_gap = descent.gradient(), descent.objective, gap
        gap = inner(gradient[:-1], gradient[:-1]) / (2 * l2)
        goal = problem.gap_to_reach(control.tol, descent.parameters, objective)
        yield Iterate(descent.parameters, objective, gap, passes * pass_cost)
        if products is None:
            kept = max(2 * l2 * gap - inner(gradient[:-1], earlier[:-1]), 0.0) / (
                2 * l2 * earlier_gap
            )
            direction = (kept if kept < np.inf else 0.0) * direction - gradient / l2
            earlier = gradient
            direction[-1] = 0.0
        else:
            direction, count = _newton_direction(
                problem, products, descent.curvatures, gradient, goal, control
            )
            passes += 1.0 + _PRODUCT_COST * count * products.share
        if (
            not (length := descent.step(direction, 1 if products else _MOST_SEARCHES, control))
            and products is not None
        ):
            break
        passes, idle = passes + 1.0, 0 if descent.objective < objective * (1 - _NOISE) else idle + 1
        control.record(problem.unit * descent.objective, problem.unit * max(objective - gap, 0.0))
        if products is None:
            root = sqrt(min(abs(length), 1.0))  # the Hessian's condition number is about 1 / length
            rate = (
                min(gap / earlier_gap, 1.0)
                if earlier_gap < np.inf
                else ((1 - root) / (1 + root)) ** 2
            )
            goal = problem.gap_to_reach(control.tol, descent.parameters, descent.objective)
            if 2 * rate * gap <= goal:  # which spares the next gradient
                yield Iterate(descent.parameters, descent.objective, 2 * rate * gap)
            if not gap * rate**_MOST_PLAIN_STEPS <= goal:
                products = HessianProducts(descent.matrix)
    yield Iterate.candidate(descent.parameters)


def _newton_direction(
    problem: Problem,
    products: HessianProducts,
    curvatures: np.ndarray,
    gradient: np.ndarray,
    goal: float,
    control: Control,
) -> tuple[np.ndarray, int]:
    """And the products that it took."""
    order, l2 = products.order, problem.penalty.l2
    ridge, guide = ridge_of(problem, order.shape), Diagonal(*products.weigh(curvatures), 1)
    invert(guide, ridge, problem.rows.n_rows, problem.rows.class_costs)
    step, residual, solved, search = vectors = np.zeros((4, len(order)), np.float32)
    size = np.abs(gradient).max()  # keeps the vectors within the range of float32
    residual[1:] = solved[1:] = gradient[order[1:]] / -size
    apply_in_place(guide, solved)
    search[:], overlap, gained = solved, inner(residual, solved), 0.0
    wanted = l2 * goal / size**2  # the squared residual at which the gap is half of the goal
    for count in range(1, _MOST_PRODUCTS + 1):
        gain, overlap, squares = _advance(
            vectors, products.times(search), guide, np.float32(l2), overlap
        )
        gained += gain
        # Short of the goal by little, another direction would cost more than going on.
        is_near = squares < _NEAR * wanted
        is_stale = not count * gain > _TRUNCATION * gained * (0.1 if is_near else 1.0)
        if is_stale or squares <= wanted or control.out_of_time():
            break
    direction = gradient / -l2  # right for the columns that no row has
    direction[order[1:]] = size * step[1:]
    return direction, count


@compiled(reorder=True, allocates=False)
def _advance(
    vectors: np.ndarray, product: np.ndarray, guide: Diagonal, l2: float, overlap: float
) -> tuple[Any, Any, Any]:
    """One step. Returns its gain, the new `overlap` of residual and solved, and ‖residual‖²."""
    step, residual, solved, search = vectors[0], vectors[1], vectors[2], vectors[3]
    curvature, squares, last = search[-1] * product[-1], np.float32(0), len(step) - 1
    for index in range(last):
        curvature += search[index] * (product[index] + l2 * search[index])
    if not 0.0 < curvature < np.inf:
        return 0.0, overlap, np.inf
    length, earlier, now = np.float32(overlap / curvature), overlap, np.float32(0)
    for index in range(last):
        step[index] += length * search[index]
        left = residual[index] - length * (product[index] + l2 * search[index])
        residual[index], solved[index], squares = left, left, squares + left * left
    step[last] += length * search[last]
    residual[last] = solved[last] = residual[last] - length * product[last]
    apply_in_place(guide, solved)
    for index in range(last + 1):
        now += residual[index] * solved[index]
    kept = np.float32(now / earlier)
    for index in range(last + 1):
        search[index] = solved[index] + kept * search[index]
    return 0.5 * length * earlier, now, squares
