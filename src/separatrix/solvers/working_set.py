"""The hinge on many rows, solved exactly on the few that lie near the margin of a rough model.

The rows well inside the margin are merged into one row for each class, their mean, and the rows
well outside are left out. That small SVM has the same optimum if no row changes sides.
"""

from typing import NamedTuple

import numpy as np

from separatrix.problems.loss import signs_of
from separatrix.rows.blocks import Block, MemoryRows
from separatrix.rows.problem import Problem

_BINS_PER_OCTAVE = 4
_OCTAVES = 64
_NEAREST = 2.0**-48


def shortfalls(block: Block, parameters: np.ndarray) -> np.ndarray:
    """1 - y f."""
    return 1.0 - signs_of(block.labels) * block.matrix.scores(parameters)


def _histogram(block: Block, parameters: np.ndarray) -> np.ndarray:
    counts = np.zeros(_BINS_PER_OCTAVE * _OCTAVES, np.intp)
    for chunk in block.chunks():
        octaves = np.log2(np.abs(shortfalls(chunk, parameters)) / _NEAREST + 1.0)
        bins = np.minimum(_BINS_PER_OCTAVE * octaves, len(counts) - 1).astype(np.intp)
        counts += np.bincount(bins, minlength=len(counts))
    return counts


class Census:
    """How many rows lie within each distance of the margin."""

    def __init__(self, problem: Problem, parameters: np.ndarray) -> None:
        self._counts = np.cumsum(problem.rows.sum(_histogram, parameters))
        octaves = np.arange(len(self._counts) + 1) / _BINS_PER_OCTAVE
        self._edges = _NEAREST * (2.0**octaves - 1.0)

    def radius_holding(self, count: int) -> float:
        return float(self._edges[np.searchsorted(self._counts, count, side="right")])

    def count_within(self, radius: float) -> int:
        """Rounded up, so that `radius_holding` it is at least `radius`."""
        return int(self._counts[np.searchsorted(self._edges, radius) - 1])


def _gather(
    block: Block, reference: np.ndarray, radius: float, tried: list[np.ndarray], most: int
) -> tuple[list[Block], list[np.ndarray], int, np.ndarray]:
    pieces, ids, count, merged = [], [], 0, np.zeros((2, len(reference)))
    for chunk in block.chunks():
        shortfall = shortfalls(chunk, reference)
        inside, near = shortfall > 0, np.abs(shortfall) < radius
        for parameters in tried:
            near |= (shortfalls(chunk, parameters) > 0) != inside
        rows = near.nonzero()[0]
        count += len(rows)
        if count <= most:
            pieces.append(chunk.take(rows))
            ids.append(rows + chunk.first_id)
        costs = chunk.costs * (inside & ~near)
        positive = costs * chunk.labels
        chunk.matrix.add_combination(costs - positive, merged[0])
        chunk.matrix.add_combination(positive, merged[1])
    return pieces, ids, count, merged


class SpreadSlopes(NamedTuple):
    """Proposes slopes for all rows, from those of the small problem."""

    reference: np.ndarray
    ids: np.ndarray
    slopes: np.ndarray
    merged_slopes: np.ndarray  # for each unit of cost, by class

    def slopes_for(self, block: Block) -> np.ndarray:
        inside = shortfalls(block, self.reference) > 0
        slopes = self.merged_slopes.take(block.labels) * block.costs * inside
        own = slice(*np.searchsorted(self.ids, (block.first_id, block.first_id + len(slopes))))
        slopes[self.ids[own] - block.first_id] = self.slopes[own]
        return slopes


class WorkingSet(NamedTuple):
    rows: MemoryRows  # the near rows, then the merged ones
    ids: np.ndarray
    reference: np.ndarray

    @staticmethod
    def gather(
        problem: Problem, reference: np.ndarray, radius: float, tried: list[np.ndarray], most: int
    ) -> "WorkingSet | None":
        """The rows within `radius`, and those that a `tried` model moved across the margin."""
        # Each block would send up to `most` rows, so from afar it pays to count them first.
        afar = tried and not isinstance(problem.rows, MemoryRows)
        if afar and problem.rows.sum(_gather, reference, radius, tried, -1)[2] > most:
            return None
        pieces, ids, count, merged = problem.rows.sum(_gather, reference, radius, tried, most)
        if not 0 < count <= most:
            return None
        labels = merged[:, -1].nonzero()[0].astype(np.int32)
        if len(labels):
            costs = merged[labels, -1]
            means = pieces[0].matrix.like(merged[labels, :-1] / costs[:, None])
            pieces.append(Block(means, labels, costs))
        rows = MemoryRows(Block.stack(pieces), 2)
        return WorkingSet(rows, np.concatenate(ids), reference) if rows.class_costs.all() else None

    def spread(self, slopes: np.ndarray) -> SpreadSlopes:
        near, merged_slopes = len(self.ids), np.zeros(2)
        _, labels, costs, _ = self.rows.block
        merged_slopes[labels[near:]] = slopes[near:] / costs[near:]
        return SpreadSlopes(self.reference, self.ids, slopes[:near], merged_slopes)
