"""Probabilities of classes from those of pairs (Wu, Lin and Weng, JMLR 5, 2004, algorithm 2).

They minimise pᵀQp = ½ ΣΣ (r_ji p_i - r_ij p_j)² over Σp = 1, where r_ij is i's chance against j.
LIBSVM stops the iteration early, so only the same steps give the same figures as it does.
"""

import numpy as np

_TOLERANCE, _FEWEST_SWEEPS = 0.005, 100
_CELLS_AT_ONCE = 1 << 20


def coupled(pair_chances: np.ndarray, n_classes: int) -> np.ndarray:
    """From a column for each pair, with the chance of its first class, to one for each class."""
    step = 1 + _CELLS_AT_ONCE // n_classes**2
    blocks = np.split(pair_chances, range(step, len(pair_chances), step))
    return np.concatenate([_minimiser(_quadratic(block, n_classes)).T for block in blocks])


def _quadratic(pair_chances: np.ndarray, n_classes: int) -> np.ndarray:
    """Each row's Q. The rows run along the last axis, where NumPy is quick."""
    first, second = np.triu_indices(n_classes, 1)
    against = np.zeros((n_classes, n_classes, len(pair_chances)))
    against[first, second], against[second, first] = pair_chances.T, 1 - pair_chances.T
    Q, diagonal = -against * against.transpose(1, 0, 2), np.arange(n_classes)
    Q[diagonal, diagonal] = np.square(against).sum(axis=0)
    return Q


def _minimiser(Q: np.ndarray) -> np.ndarray:
    n_classes, rows = len(Q), np.arange(Q.shape[2])
    result = np.full(Q.shape[1:], 1 / n_classes)
    for _ in range(max(_FEWEST_SWEEPS, n_classes)):
        p = result[:, rows]
        slopes = np.einsum("ijr,jr->ir", Q, p)
        is_open = np.abs(slopes - (p * slopes).sum(axis=0)).max(axis=0) >= _TOLERANCE / n_classes
        if not is_open.any():
            break
        Q, p, slopes, rows = (each[..., is_open] for each in (Q, p, slopes, rows))
        for label in range(n_classes):
            move = ((p * slopes).sum(axis=0) - slopes[label]) / Q[label, label]
            p[label] += move
            p, slopes = p / (1 + move), (slopes + move * Q[label]) / (1 + move)
        result[:, rows] = p
    return result
