"""LIBSVM's order of labels and its folds, so that cross-validation gives the figures that it does.

It shuffles with C's rand(), never seeded. These are the draws of the GNU C library's.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

Draws = Iterator[int]

_LONG_LAG, _SHORT_LAG, _DISCARDED = 31, 3, 310


def unseeded_draws() -> Draws:
    """An additive lagged Fibonacci generator, filled by the powers of 16807 modulo 2³¹ - 1."""
    state = deque((pow(16807, power, 2**31 - 1) for power in range(_LONG_LAG)), _LONG_LAG)
    state.rotate(-_SHORT_LAG)

    def steps() -> Draws:
        while True:
            state.append((state[0] + state[-_SHORT_LAG]) % 2**32)
            yield state[-1] >> 1

    return islice(steps(), _DISCARDED, None)


def labels_in_order(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels as they first occur, but 1 before -1 if they are all. Then each row's place."""
    labels, firsts, codes = np.unique(targets, return_index=True, return_inverse=True)
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else firsts.argsort()
    return labels[order].astype(np.int64), order.argsort()[codes]


def dealt(rows: np.ndarray, n_folds: int, draws: Draws) -> list[np.ndarray]:
    """Shuffled, and cut into equal parts."""
    order, size = rows.tolist(), len(rows)
    for place, draw in zip(range(size), draws, strict=False):
        other = place + draw % (size - place)
        order[place], order[other] = order[other], order[place]
    return np.split(np.array(order, np.intp), np.arange(1, n_folds) * size // n_folds)


def dealt_by_class(targets: np.ndarray, n_folds: int, draws: Draws) -> list[np.ndarray]:
    labels, codes = labels_in_order(targets)
    hands = [dealt(np.flatnonzero(codes == code), n_folds, draws) for code in range(len(labels))]
    return list(map(np.concatenate, zip(*hands, strict=True)))


def turns(folds: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each fold that has rows: all the other rows, and its own."""
    for place, fold in enumerate(folds):
        if len(fold):
            yield np.concatenate([*folds[:place], *folds[place + 1 :]]), fold
