"""Momentum for a descent whose free rows fill many working sets, as noise and a large C make them.

No working set can then undo the errors that are spread over all of them, and a pass over the rows
takes only a little off. But that little shows where the optimum lies. So twice a pass, a round
starts from further along the last move (Nesterov, 1983), by a step from a line search.

The residuals move in proportion, so kernel values are needed only for the rows that a bound stops.
Stopping them jolts all the scores, but smoothly, so the round's own block can take that back.
"""

from typing import NamedTuple

import numpy as np

from separatrix.kernel.matrix.cache import Cache
from separatrix.kernel.solver.active_set import COEF, GROUP, LOWER, RESIDUAL, UPPER

_LONGEST_STEP = 1.5  # times the last move
_BALANCING_ROWS = 192


class Mark(NamedTuple):
    """Where a descent stood. Of the residuals, only the active rows' are known."""

    coef: np.ndarray
    residuals: np.ndarray
    value: float


class Leap:
    """The active rows' `state`, further along the move from one mark to the next.

    `active` are their positions in the whole problem, which has these `rows` of the kernel matrix.
    """

    def __init__(
        self,
        state: np.ndarray,
        cache: Cache,
        active: np.ndarray,
        rows: np.ndarray,
        marks: tuple[Mark, Mark],
    ) -> None:
        self.state, self.cache = state.copy(), cache
        self.own = own = self.state[:, : len(active)]
        self.start, self.groups = own[COEF].copy(), np.unique(own[GROUP])
        moved, effect = marks[1].coef - marks[0].coef, marks[0].residuals - marks[1].residuals
        step = self._best_step(moved[active], effect[active])
        self.aim, self.effect = self.start + step * moved[active], step * effect[active]
        own[COEF] = self.aim.clip(own[LOWER], own[UPPER])
        own[RESIDUAL] -= self.effect
        moved[active] = 0.0
        self.jolt = np.zeros(len(active))  # from the rows that were shrunk since, and so stay put
        if len(shrunk := moved.nonzero()[0]):
            self.jolt = cache.tiles.product(cache.rows, rows[shrunk], -step * moved[None, shrunk])[
                0
            ]

    def _best_step(self, moved: np.ndarray, effect: np.ndarray) -> float:
        """For the free rows alone. `effect` is K @ moved."""
        slope = curvature = 0.0
        for group in self.groups:
            if len(rows := self._free_rows(group, np.arange(len(moved)))):
                direction = moved[rows] - moved[rows].mean()  # so that the intercept drops out
                slope += direction @ self.own[RESIDUAL, rows]
                curvature += direction @ effect[rows]
        return min(max(slope / curvature, 0.0), _LONGEST_STEP) if curvature > 0 else 0.0

    def _free_rows(self, group: float, among: np.ndarray) -> np.ndarray:
        coef, lower, upper, groups = (
            self.own[field, among] for field in (COEF, LOWER, UPPER, GROUP)
        )
        return among[(lower < coef) & (coef < upper) & (groups == group)]

    def prepare(self, members: np.ndarray) -> bool:
        """Let these restore each group's sum, if they can, and make their residuals right."""
        own = self.own
        for group in self.groups:
            if excess := (own[COEF] - self.start)[own[GROUP] == group].sum():
                rows = self._free_rows(group, members)[:_BALANCING_ROWS]
                limits = own[LOWER if excess > 0 else UPPER, rows]
                rooms = np.minimum(np.abs(limits - own[COEF, rows]), abs(excess))
                if not rooms.sum() > 1.01 * abs(excess):
                    return False
                own[COEF, rows] -= excess / rooms.sum() * rooms
        own[RESIDUAL, members] -= self.jolt[members] + self._effect_of_straying(members)
        return True

    def finish(self, members: np.ndarray, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All the coefficients, with the members' new ones, and K @ their whole move."""
        self.own[COEF, members] = coef
        return self.own[COEF], self.effect + self.jolt + self._effect_of_straying(None)

    def _effect_of_straying(self, wanted: np.ndarray | None) -> np.ndarray:
        offsets = self.own[COEF] - self.aim
        strays = offsets.nonzero()[0]
        return self.cache.product(strays, offsets[None, strays], wanted)[0]
