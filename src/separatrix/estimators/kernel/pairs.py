"""One against one: the pairs of classes."""

from math import inf
from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.kernel.dual import Solution
from separatrix.models.kernel import KernelModel

_SIDES = np.array([1.0, -1.0])
_UNPROVED = Certificate(inf, 0.0, 1.0, "stopped")


class Sample(NamedTuple):
    """The rows of a training set that one model learns from. A bootstrap repeats some."""

    rows: np.ndarray
    codes: np.ndarray  # among `n_classes`, of which some may have no row
    weights: np.ndarray
    sample_weights: np.ndarray | None
    n_classes: int


class Pair(NamedTuple):
    """The rows of two classes. The positive one is the first, unless there are only these two."""

    place: int  # among all the pairs
    first: int
    second: int
    rows: np.ndarray
    signs: np.ndarray


def make_pairs(members: list[np.ndarray], firsts: list[int], seconds: list[int]) -> list[Pair]:
    """Each of `firsts` against each later one of `seconds`. `members` are each class's rows."""
    n_classes, pairs = len(members), []
    signs: dict[tuple[int, int], np.ndarray] = {}  # pairs of the same sizes share theirs
    for i in firsts:
        before = i * (2 * n_classes - i - 3) // 2 - 1
        for j in seconds:
            if i < j:
                if (sizes := (len(members[i]), len(members[j]))) not in signs:
                    signs[sizes] = _SIDES.repeat(sizes)
                rows = np.concatenate((members[i], members[j]))
                pairs.append(Pair(before + j, i, j, rows, signs[sizes]))
    if n_classes == 2 and pairs:  # in the caller's order, which saves a copy of the rows
        order = pairs[0].rows.argsort(kind="stable")
        return [Pair(0, 0, 1, pairs[0].rows[order], -pairs[0].signs[order])]
    return pairs


def earlier_fit(model: KernelModel, positions: np.ndarray, pair: Pair) -> Solution:
    """A model's pair as a starting point. `positions` places its support among today's rows."""
    place, i, j, _, _ = pair
    first, second = model.spans[i], model.spans[j]
    rows = np.concatenate([positions[first], positions[second]])
    coef = np.concatenate([model.dual_coef[j - 1, first], model.dual_coef[i, second]])
    weights, is_kept = None if model.coef is None else model.coef[place], rows >= 0
    intercepts = [model.intercept[place]]
    return Solution(rows[is_kept], coef[is_kept], intercepts, 0.0, _UNPROVED, 0, "", weights)
