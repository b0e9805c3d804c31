"""Ending an L2 descent on many rows some passes sooner, with a better dual point.

The loss's own slopes leave a gap of ‖gradient‖² / 2 l2, on tall data far above the distance to the
optimum. A Newton step applied to the slopes of a few rows, with those rows' own Hessian,
cancels the gradient. That leaves the distance, divided by their share of the curvature.
"""

from typing import NamedTuple

import numpy as np

from separatrix.compute.cholesky import Cholesky
from separatrix.data.blocks import Block, MemoryRows
from separatrix.data.sampling import draw_rows, rate_for, spaced_rows
from separatrix.linear import cost_model
from separatrix.linear.certificate.amended import Amendment
from separatrix.linear.newton.preconditioners import ridge_of
from separatrix.linear.problem import Evaluation, Problem, inner

_CHEAPEST_PASS = 800_000  # nanoseconds. On less, the Python here costs what it saves
_BUDGET = 0.35  # of a pass
_LEAST_ROWS_A_COLUMN = 10
_BALANCING_SHARE = 0.04  # of the rows, where they need only balance the rest


class _Subset(NamedTuple):
    ids: np.ndarray
    block: Block
    curvatures: np.ndarray
    factor: Cholesky  # of their Hessian, and the penalty's


class Amender:
    def __init__(self, problem: Problem, rows: MemoryRows) -> None:
        self._problem, self._rows = problem, rows
        pass_cost = cost_model.pass_cost(rows)
        row_cost = cost_model.draw_cost(rows, single=False) + 3 * pass_cost / rows.n_rows + 40
        count = int(_BUDGET * pass_cost / row_cost)
        self._count = count if count >= _LEAST_ROWS_A_COLUMN * problem.shape[0] else 0
        self._subset: _Subset | None = None

    @staticmethod
    def of(problem: Problem) -> "Amender | None":
        rows = problem.rows
        suits = problem.keeps_scores and rows.n_classes == 2 and problem.penalty.l2 > 0
        if not (
            suits and isinstance(rows, MemoryRows) and cost_model.pass_cost(rows) > _CHEAPEST_PASS
        ):
            return None
        return Amender(problem, rows)

    def amendment(
        self, here: Evaluation, gap: float, decrement: float, goal: float
    ) -> Amendment | None:
        """One that should leave a gap within `goal`. `gap` is that of the loss's own slopes."""
        if here.is_rough:
            return None
        if gap <= goal:
            ids = spaced_rows(self._rows.n_rows, int(_BALANCING_SHARE * self._rows.n_rows) + 1)
            return Amendment(here, ids, self._rows.block.take(ids), 0.0)
        is_near = decrement * self._rows.n_rows < 4 * goal * self._count
        return self._newton_step(here, goal) if is_near else None

    def _newton_step(self, here: Evaluation, goal: float) -> Amendment | None:
        self._subset = self._subset or self._draw(here)
        if self._subset is None:
            self._count = 0
            return None
        ids, block, curvatures, factor = self._subset
        step = factor.solve(-here.gradient)
        if not -0.5 * inner(here.gradient, step) <= goal:
            return None
        # The Hessian was summed in single precision, so refine the step once.
        left = here.gradient + self._problem.penalty.l2 * np.append(step[:-1], 0.0)
        block.matrix.add_combination(curvatures * block.matrix.scores(step), left)
        return Amendment(
            here, ids, block, curvatures * block.matrix.scores(step - factor.solve(left))
        )

    def _draw(self, here: Evaluation) -> _Subset | None:
        assert here.scores is not None
        problem, (_, targets, row_costs, _) = self._problem, self._rows.block
        ids = spaced_rows(self._rows.n_rows, 3 * self._count)
        candidates = here.scores[ids], targets[ids], row_costs[ids]
        # A slope near zero has no room to fall.
        room = 4.0 * np.abs(problem.loss.evaluate(*candidates)[1])
        curvatures = np.minimum(problem.loss.curvatures(*candidates), room)
        drawn = draw_rows(curvatures, rate_for(curvatures, self._count))[0]
        if not len(drawn):
            return None
        block, curvatures = self._rows.block.take(ids[drawn]), curvatures[drawn]
        gram = block.matrix.gram(np.arange(len(drawn)), curvatures, np.float32)
        try:
            factor = Cholesky.of(gram, ridge_of(problem, problem.shape))
        except FloatingPointError:
            return None
        return _Subset(ids[drawn], block, curvatures, factor)
