"""Patches of touching pixels of one class, which are a raster's polygons.

They are found from runs along the rows, so memory follows the patches' outlines and not their area.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components


class Patches(NamedTuple):
    """For each of some pixels, its patch's middle (row, column) and its longer side."""

    middles: np.ndarray
    sides: np.ndarray
    is_only: np.ndarray  # whether its class has no other patch


def runs_of(positions: np.ndarray, classes: np.ndarray, width: int) -> np.ndarray:
    """Three rows: each run's first position, its last, and its class. `positions` ascend."""
    is_first = np.ones(len(positions), bool)
    is_first[1:] = (
        (np.diff(positions) != 1) | (np.diff(classes) != 0) | (positions[1:] % width == 0)
    )
    return np.stack([positions[is_first], positions[np.roll(is_first, -1)], classes[is_first]])


def patches_of(positions: np.ndarray, runs: np.ndarray, width: int) -> Patches:
    firsts, lasts, classes = runs[:, runs[0].argsort()]
    # Of two runs that touch, one starts above, below or just after the other.
    links = []
    for neighbours in firsts - width, firsts + width, firsts - (firsts % width > 0):
        others = firsts.searchsorted(neighbours, "right") - 1
        touches = (others >= 0) & (neighbours <= lasts[others]) & (classes[others] == classes)
        links.append((np.flatnonzero(touches), others[touches]))
    pairs = np.hstack(links)
    graph = sp.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (len(firsts),) * 2)
    count, patches = connected_components(graph, directed=False)
    lows, highs = np.full((count, 2), np.iinfo(np.int64).max), np.zeros((count, 2), np.int64)
    np.minimum.at(lows, patches, np.column_stack(np.divmod(firsts, width)))
    np.maximum.at(highs, patches, np.column_stack(np.divmod(lasts, width)))
    owners = np.empty(count, np.intp)
    owners[patches] = np.unique(classes, return_inverse=True)[1]
    own = patches[firsts.searchsorted(positions, "right") - 1]
    middles, sides = (lows + highs) // 2, (highs - lows).max(axis=1) + 1
    return Patches(middles[own], sides[own], np.bincount(owners)[owners[own]] == 1)
