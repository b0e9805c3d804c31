"""A column's values and how often each occurs, from which knots and bins are learnt."""

from dataclasses import dataclass

import numpy as np

_MOST_VALUES_SENT = 1 << 12


@dataclass(frozen=True)
class Histogram:
    """Exact for rows in memory. Those of batches are `thinned`, and add up."""

    values: np.ndarray  # rising
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, copies: np.ndarray | None) -> "Histogram":
        """NaN is left out."""
        present = ~np.isnan(values)
        if copies is None:
            return cls(*np.unique(values[present], return_counts=True))
        distinct, places = np.unique(values[present], return_inverse=True)
        return cls(distinct, np.bincount(places, copies[present]))

    def __add__(self, other: "Histogram") -> "Histogram":
        values, counts = np.append(self.values, other.values), np.append(self.counts, other.counts)
        return Histogram.of(values, counts).thinned(16 * _MOST_VALUES_SENT)

    def thinned(self, most: int = _MOST_VALUES_SENT) -> "Histogram":
        """Both ends, and values at even steps in rank. Each counts for those just below it too."""
        if len(self.values) <= most:
            return self
        ends = self.counts.cumsum()
        kept = ends.searchsorted(np.linspace(0, ends[-1], most))
        kept = kept[np.diff(kept, prepend=-1) > 0]
        return Histogram(self.values[kept], np.diff(ends[kept], prepend=0))

    def quantiles(self, n_pieces: int) -> np.ndarray:
        """Those that part it evenly, with both ends, as `np.quantile` has them."""
        ends = self.counts.cumsum()
        ranks = np.arange(n_pieces + 1) * (ends[-1] - 1) / n_pieces
        below, above = (
            self.values[ends.searchsorted(whole, "right")]
            for whole in (np.floor(ranks), np.ceil(ranks))
        )
        return below + (ranks - np.floor(ranks)) * (above - below)
