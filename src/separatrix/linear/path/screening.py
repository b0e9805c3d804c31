"""Which columns the next stretch of a path works on.

Between the values of C at which a weight enters or leaves, the pulls are nearly linear in l1. So
their line foretells which will reach it, far more tightly than the strong rule does (Tibshirani and
others, Strong rules for discarding predictors, 2012). The certificate finds any that it missed.
"""

from typing import NamedTuple

import numpy as np

from separatrix.problems.penalty import Penalty

_NEAR = 0.9  # of l1
_FEWEST_NEW = 64
_SHARE_WORTH_COPYING = 0.6


class Pulls(NamedTuple):
    l1: float
    values: np.ndarray


def working_set(
    penalty: Penalty, near: Pulls, other: Pulls, last_l1: float, in_use: np.ndarray
) -> np.ndarray:
    """In rising order. `near` is where the stretch starts, and `other` is any other point."""
    if not last_l1:
        return np.arange(len(near.values))
    reach = (last_l1 - near.l1) / (other.l1 - near.l1) if other.l1 != near.l1 else 0.0
    foretold = penalty.entry_strengths(near.values + reach * (other.values - near.values))
    scaled = penalty.entry_strengths(near.values) * (last_l1 / near.l1)
    priorities = np.maximum(foretold, scaled, out=foretold)
    priorities[in_use] = np.inf
    columns = (priorities > _NEAR * last_l1).nonzero()[0]
    if len(columns) > (most := 2 * len(in_use) + _FEWEST_NEW):
        columns = np.sort(columns[np.argpartition(-priorities[columns], most)[:most]])
    is_most = len(columns) > _SHARE_WORTH_COPYING * len(priorities)
    return np.arange(len(priorities)) if is_most else columns
