"""Minimise a quadratic model of the loss plus an L1 term, for more columns than suit a Hessian.

Coordinate descent runs on the columns' own entries, in a new order for each sweep: a fixed order is
far slower when all the columns correlate a little, as counts of words do.
"""

from itertools import count

import numpy as np

from separatrix.control import Control
from separatrix.data.passes.by_column import ColumnStore
from separatrix.linear.problem import Evaluation, Problem
from separatrix.linear.prox_newton.sweeps import REVISITS, ManyClasses, Sweeps, TwoClasses

_MOST_ROUNDS = 100
_ROUND_OVERHEAD = 250_000
_ENTRIES_BETWEEN_CHECKS = 1 << 26


def _height(sweeps: Sweeps) -> float:
    """Of the model, after the moves so far."""
    values, origin, gradient, l1, l2, _ = sweeps.coordinates
    move, scores, slopes = sweeps.so_far()
    smooth = move @ (gradient + 0.5 * l2 * move) + 0.5 * scores @ slopes
    return smooth + l1 @ (np.abs(values) - np.abs(origin))


class ColumnModel:
    """Of the smooth part of the objective, on `columns` and the intercept."""

    def __init__(self, problem: Problem, store: ColumnStore, columns: np.ndarray) -> None:
        self.problem, self.columns, self._store = problem, columns, store

    def step(
        self, here: Evaluation, accuracy: float, budget: float, control: Control
    ) -> tuple[np.ndarray, float]:
        """Sweep until one gains less than `accuracy` of the first, or the `budget` is spent.

        Returns the move, and what it cost in the unit of `cost_model`.
        """
        kind = TwoClasses if here.parameters.ndim == 1 else ManyClasses
        sweeps = kind(self.problem, here, self._store, self.columns)
        sweeps.may_batch = self._store.suits_batches and not control.is_one_of_many
        values, _, gradient, l1, _, gains = sweeps.coordinates
        first, spent, seeds, height = 0.0, 0.0, count(), 0.0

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
            earlier, height = height, _height(sweeps) if sweeps.has_batched else 0.0
            if (
                not height <= 0.999 * earlier and sweeps.has_batched
            ):  # the columns are too much alike
                self._store.suits_batches = False
                return self.step(here, accuracy, budget, control)
            if decrease <= accuracy * first or spent > budget or round == _MOST_ROUNDS:
                break
            # Rare columns that nearly repeat each other converge slowest, and are cheap to revisit.
            ranks, share = (-gains[chosen] / work).argsort(), 0.6 * all_work / REVISITS
            sweep(chosen[ranks[: work[ranks].cumsum().searchsorted(share)]], REVISITS, share)
        return sweeps.so_far().parameters.reshape(-1, *self.problem.shape[1:]), spent
