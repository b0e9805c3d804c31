"""The columns' weighted means and variances, which can be merged from batch to batch."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.row_access import row_entry, row_span
from separatrix.data.blocks import Block, Rows


@compiled
def _add_powers(storage: Any, costs: np.ndarray, sums: np.ndarray) -> None:
    for row, cost in enumerate(costs):
        start, stop = row_span(storage, row)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            sums[column, 0] += cost
            sums[column, 1] += cost * value
            sums[column, 2] += cost * value * value


def _power_sums(block: Block) -> np.ndarray:
    sums = np.zeros((block.matrix.n_columns, 3))
    for chunk in block.chunks():
        _add_powers(chunk.matrix.storage, chunk.costs, sums)
    return sums


class Moments(NamedTuple):
    total: float  # of the costs
    density: np.ndarray  # the share of rows that store an entry
    mean: np.ndarray  # of the caller's values, not the centred ones
    variance: np.ndarray

    @staticmethod
    def of(rows: Rows) -> "Moments":
        total = float(rows.class_costs.sum())
        density, mean, square = rows.sum(_power_sums, part_size=3 * rows.n_columns).T / total
        if not np.isfinite(square.sum()):
            rows.check_values()
        variance = square - mean**2
        variance[variance <= 1e-14 * square] = 0.0  # constant, but for rounding
        return Moments(total, density, mean + rows.centre, variance)

    def merged(self, other: "Moments") -> "Moments":
        total, apart = self.total + other.total, other.mean - self.mean
        share = other.total / total
        return Moments(
            total,
            self.density + share * (other.density - self.density),
            self.mean + share * apart,
            (1 - share) * (self.variance + share * apart**2) + share * other.variance,
        )

    def inverse_squares(self, centre: np.ndarray) -> np.ndarray:
        """One over each column's mean squared distance from `centre`, or zero if that is zero."""
        squares = self.variance + (self.mean - centre) ** 2
        return np.divide(1.0, squares, out=np.zeros_like(squares), where=squares > 1e-300)
