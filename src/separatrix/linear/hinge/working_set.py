"""The hinge on many rows, solved exactly on the few that lie near the margin of a rough model.

The rows well inside the margin are merged into one row for each class, their mean, and the rows
well outside are left out. That small SVM has the same optimum if no row changes sides.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.data.blocks import Block, MemoryRows
from separatrix.linear.problem import Problem
from separatrix.problems.losses.hinge import Hinge

_BINS_PER_OCTAVE = 4
_OCTAVES = 64
_NEAREST = 2.0**-48


def _histogram(block: Block, loss: Hinge, parameters: np.ndarray) -> np.ndarray:
    counts = np.zeros(_BINS_PER_OCTAVE * _OCTAVES, np.intp)
    for chunk in block.chunks():
        octaves = np.log2(
            np.abs(loss.shortfalls(chunk.matrix.scores(parameters), chunk.targets)) / _NEAREST + 1.0
        )
        bins = np.minimum(_BINS_PER_OCTAVE * octaves, len(counts) - 1).astype(np.intp)
        counts += np.bincount(bins, minlength=len(counts))
    return counts


class Census:
    """How many rows lie within each distance of the margin."""

    def __init__(self, problem: Problem, parameters: np.ndarray) -> None:
        self._counts = np.cumsum(problem.rows.sum(_histogram, problem.loss, parameters))
        octaves = np.arange(len(self._counts) + 1) / _BINS_PER_OCTAVE
        self._edges = _NEAREST * (2.0**octaves - 1.0)

    def radius_holding(self, count: int) -> float:
        return float(self._edges[np.searchsorted(self._counts, count, side="right")])

    def count_within(self, radius: float) -> int:
        """Rounded up, so that `radius_holding` it is at least `radius`."""
        return int(self._counts[np.searchsorted(self._edges, radius) - 1])


def _pushes(block: Block, loss: Hinge, scores: np.ndarray) -> np.ndarray:
    """Each row's slope's sign, which is 0 outside the margin."""
    return np.sign(loss.evaluate(scores, block.targets, block.costs)[1])


def _gather(
    block: Block, loss: Hinge, reference: np.ndarray, radius: float, tried: list[Any], most: int
) -> tuple[list[Block], list[np.ndarray], int, np.ndarray, np.ndarray]:
    """The near rows, their number, and the sums of the far rows and targets that push each way."""
    pieces, ids, count, merged, targets = [], [], 0, np.zeros((2, len(reference))), np.zeros(2)
    for chunk in block.chunks():
        scores = chunk.matrix.scores(reference)
        pushes = _pushes(chunk, loss, scores)
        near = abs(loss.shortfalls(scores, chunk.targets)) < radius
        for parameters in tried:
            near |= _pushes(chunk, loss, chunk.matrix.scores(parameters)) != pushes
        rows = near.nonzero()[0]
        count += len(rows)
        if count <= most:
            pieces.append(chunk.take(rows))
            ids.append(rows + chunk.first_id)
        pushes[rows] = 0.0
        for side, costs in enumerate([chunk.costs * (pushes > 0), chunk.costs * (pushes < 0)]):
            chunk.matrix.add_combination(costs, merged[side])
            targets[side] += 0.0 if chunk.has_classes else costs @ chunk.targets
    return pieces, ids, count, merged, targets


class SpreadSlopes(NamedTuple):
    """Proposes slopes for all rows, from those of the small problem."""

    loss: Hinge
    reference: np.ndarray
    ids: np.ndarray
    slopes: np.ndarray
    merged_slopes: np.ndarray  # for each unit of cost, of those that push down and up

    def slopes_for(self, block: Block) -> np.ndarray:
        pushes = _pushes(block, self.loss, block.matrix.scores(self.reference))
        slopes = np.where(pushes > 0, *self.merged_slopes) * block.costs * np.abs(pushes)
        own = slice(*np.searchsorted(self.ids, (block.first_id, block.first_id + len(slopes))))
        slopes[self.ids[own] - block.first_id] = self.slopes[own]
        return slopes


class WorkingSet(NamedTuple):
    rows: MemoryRows  # the near rows, then the merged ones
    ids: np.ndarray
    reference: np.ndarray
    sides: np.ndarray  # of the merged rows

    @staticmethod
    def gather(
        problem: Problem, reference: np.ndarray, radius: float, tried: list[np.ndarray], most: int
    ) -> "WorkingSet | None":
        """The rows within `radius`, and those that a `tried` model moved across the margin."""
        # Each block would send up to `most` rows, so from afar it pays to count them first.
        afar = tried and not isinstance(problem.rows, MemoryRows)
        if afar and problem.rows.sum(_gather, problem.loss, reference, radius, tried, -1)[2] > most:
            return None
        pieces, ids, count, merged, sums = problem.rows.sum(
            _gather, problem.loss, reference, radius, tried, most
        )
        if not 0 < count <= most:
            return None
        sides = merged[:, -1].nonzero()[0].astype(np.int32)
        if len(sides):
            costs = merged[sides, -1]
            means = pieces[0].matrix.like(merged[sides, :-1] / costs[:, None])
            targets = sides if problem.rows.has_classes else sums[sides] / costs
            pieces.append(Block(means, targets, costs))
        rows = MemoryRows(Block.stack(pieces), 2)
        if not rows.class_costs.all():
            return None
        return WorkingSet(rows, np.concatenate(ids), reference, sides)

    def spread(self, loss: Any, slopes: np.ndarray) -> SpreadSlopes:
        near, merged_slopes = len(self.ids), np.zeros(2)
        merged_slopes[self.sides] = slopes[near:] / self.rows.block.costs[near:]
        return SpreadSlopes(loss, self.reference, self.ids, slopes[:near], merged_slopes)
