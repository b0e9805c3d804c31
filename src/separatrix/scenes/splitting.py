"""Parting labelled pixels by place. Neighbours are near copies, so a random split would flatter.

The method is spatial block cross-validation with a buffer.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from separatrix.estimators.model_selection.folds import ShuffledSplits
from separatrix.scenes.patches import Patches
from separatrix.tables.cells.table import counted

_FEWEST_BLOCKS, _SMALLEST_BLOCK = 20, 6
_BLOCKS_ALONG_A_PATCH = 3
_BUFFERS_IN_A_BLOCK, _SMALLEST_BUFFER = 6, 2

Split = tuple[np.ndarray, np.ndarray]


class Ground(NamedTuple):
    """Each pixel's row and column, and its unit: the polygon or block that stays together."""

    places: np.ndarray
    units: np.ndarray
    block: int | None  # None for polygons
    buffer: int

    @classmethod
    def of_polygons(cls, places: np.ndarray, polygons: np.ndarray, buffer: int | None) -> "Ground":
        return cls(places, polygons, None, _SMALLEST_BUFFER if buffer is None else buffer)

    @classmethod
    def of_blocks(
        cls, places: np.ndarray, patches: Patches, block: int | None, buffer: int | None
    ) -> "Ground":
        """A patch is probably one field, so it goes whole with the block that has its middle.

        Blocks cut only one that is far larger than they are, or that is all there is of its class.
        """
        block = block or _usual_block(places)
        is_whole = (patches.sides <= _BLOCKS_ALONG_A_PATCH * block) & ~patches.is_only
        units = _blocks(np.where(is_whole[:, None], patches.middles, places), block)
        if buffer is None:
            buffer = max(_SMALLEST_BUFFER, block // _BUFFERS_IN_A_BLOCK)
        return cls(places, units, block, buffer)

    def take(self, rows: np.ndarray) -> "Ground":
        return self._replace(places=self.places[rows], units=self.units[rows])

    def in_words(self) -> str:
        units = (
            "whole polygons" if self.block is None else f"blocks of {self.block:,} pixels a side"
        )
        return f"{units}, with a buffer of {counted(self.buffer, 'pixel')}"

    def splits(self, codes: np.ndarray, n_folds: int | None, seed: Any) -> list[Split]:
        """Pixels to fit on and pixels to score. None of the first is within the buffer of a second.

        A class that has nothing left to fit on is not scored in that fold.
        """
        if not np.ptp(self.units):
            return []
        splits = []
        for train, test in ShuffledSplits(n_folds, codes, self.units, seed):
            if self.buffer and len(test):
                distances, _ = KDTree(self.places[test]).query(
                    self.places[train], p=np.inf, distance_upper_bound=self.buffer + 0.5
                )
                train = train[np.isinf(distances)]
            known = np.unique(codes[train])
            if len(known) > 1 and len(test := test[np.isin(codes[test], known)]):
                splits.append((train, test))
        return splits


def _usual_block(places: np.ndarray) -> int:
    """The largest of which enough have labels."""
    side = int(np.ptp(places, axis=0).max()) // 4 + 1
    while side > _SMALLEST_BLOCK and len(np.unique(_blocks(places, side))) < _FEWEST_BLOCKS:
        side = side * 4 // 5
    return max(side, _SMALLEST_BLOCK)


def _blocks(places: np.ndarray, side: int) -> np.ndarray:
    rows, columns = (places - places.min(axis=0)).T // side
    return rows * (columns.max() + 1) + columns
