"""Minimise a quadratic model of the loss plus an L1 term, for more columns than suit a Hessian.

Coordinate descent runs on the columns' own entries, in a new order for each sweep: a fixed order is
far slower when all the columns correlate a little, as counts of words do.
"""

from itertools import count

import numpy as np

from separatrix.rows.by_column import ColumnStore
from separatrix.rows.problem import Evaluation, Problem
from separatrix.solvers.control import Control
from separatrix.solvers.l1_extrapolation import Move, best_mix
from separatrix.solvers.l1_sweeps import REVISITS, ManyClasses, Sweeps, TwoClasses

_MOST_ROUNDS = 100
_MEMORY = 4
_ROUND_OVERHEAD = 250_000
_ENTRIES_BETWEEN_CHECKS = 1 << 26


class _Trail:
    """The last few rounds' moves."""

    def __init__(self, sweeps: Sweeps) -> None:
        self._sweeps, self._count, self._height = sweeps, 0, 0.0
        self._last = sweeps.moving.copy(), *sweeps.so_far()
        self._moves = [np.empty((_MEMORY, len(part))) for part in self._last]

    def has_risen(self) -> bool:
        """Is the model higher than when this was last asked? Only batches can make it so."""
        values, origin, gradient, l1, l2, _ = self._sweeps.coordinates
        move, scores, slopes = self._sweeps.so_far()
        height = move @ (gradient + 0.5 * l2 * move) + 0.5 * scores @ slopes
        earlier, self._height = self._height, height + l1 @ (np.abs(values) - np.abs(origin))
        return not self._height <= 0.999 * earlier

    def extrapolate(self) -> None:
        sweeps, so_far = self._sweeps, self._sweeps.so_far()
        values, _, gradient, l1, l2, _ = sweeps.coordinates
        now = sweeps.moving.copy(), *so_far
        for moves, new, old in zip(self._moves, now, self._last, strict=True):
            np.subtract(new, old, out=moves[self._count % _MEMORY])
        self._last, self._count = now, self._count + 1
        if self._count > 1:
            changes, *own = (each[: self._count] for each in self._moves)
            sweeps.moving += best_mix(Move(*own), so_far, values, gradient, l1, l2) @ changes


class ColumnModel:
    """Of the smooth part of the objective, on `columns` and the intercept."""

    def __init__(self, problem: Problem, store: ColumnStore, columns: np.ndarray) -> None:
        self.problem, self.columns, self._store = problem, columns, store

    def step(
        self, here: Evaluation, accuracy: float, budget: float, control: Control
    ) -> tuple[np.ndarray, float]:
        """Sweep until one gains less than `accuracy` of the first, or the `budget` is spent.

        Returns the move, and what it cost in the unit of `costs`.
        """
        kind = TwoClasses if here.parameters.ndim == 1 else ManyClasses
        sweeps = kind(self.problem, here, self._store, self.columns)
        sweeps.may_batch = self._store.suits_batches and not control.is_one_of_many
        values, _, gradient, l1, _, gains = sweeps.coordinates
        first, spent, seeds, trail = 0.0, 0.0, count(), _Trail(sweeps)

        def sweep(chosen: np.ndarray, times: int, work: float) -> float:
            pieces = 1 + int(times * work) // _ENTRIES_BETWEEN_CHECKS
            return sum(
                sweeps.run(chosen[piece::pieces].copy(), times, next(seeds))
                for piece in range(pieces)
                if not control.out_of_time()
            )

        for round in count():
            wanted = (values != 0) | (l1 == 0)
            if round % 3 == 0:  # weights at zero mostly stay there
                wanted |= np.abs(gradient) > (0.7 if round else 1.0) * l1
            chosen = wanted[: sweeps.n_free].nonzero()[0]
            work = sweeps.work[chosen]
            decrease = sweep(chosen, 1, all_work := work.sum())
            first, spent = first or decrease, spent + 3 * all_work + _ROUND_OVERHEAD
            if sweeps.has_batched and trail.has_risen():  # the columns are too much alike
                self._store.suits_batches = False
                return self.step(here, accuracy, budget, control)
            if decrease <= accuracy * first or spent > budget or round == _MOST_ROUNDS:
                break
            # Rare columns that nearly repeat each other converge slowest, and are cheap to revisit.
            ranks, share = (-gains[chosen] / work).argsort(), 0.6 * all_work / REVISITS
            sweep(chosen[ranks[: work[ranks].cumsum().searchsorted(share)]], REVISITS, share)
            trail.extrapolate()
        return sweeps.so_far().parameters.reshape(-1, *self.problem.shape[1:]), spent
