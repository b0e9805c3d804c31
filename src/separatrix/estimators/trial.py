"""Holding rows out of a table's training rows, and scoring a trial fit on them."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from separatrix.columns.predictor import Predictor
from separatrix.columns.reading import Reading
from separatrix.estimators.examples import Examples

# Past these sizes, more rows would lengthen a trial and hardly change its figure.
_MOST_TRIAL_ROWS, _MOST_HELD_ROWS = 200_000, 50_000
ROWS_FOR_A_TRIAL = _MOST_TRIAL_ROWS + _MOST_HELD_ROWS


def split_trial(examples: Examples, share: float, seed: Any) -> tuple[Examples, Examples]:
    """Rows to fit on and rows to score, by class or by group. Every class is among the first."""
    codes, generator = examples.codes, check_random_state(seed)
    held_share = min(share, _MOST_HELD_ROWS / len(codes))
    training_share = min(1 - held_share, _MOST_TRIAL_ROWS / len(codes))
    shuffled = generator.permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled].astype(np.int16), kind="stable")]
    if examples.groups is not None:
        is_held = _in_held_groups(examples.groups, codes, held_share, generator)
        training_share = min(1.0, _MOST_TRIAL_ROWS / np.count_nonzero(~is_held))
    training, held = [], []
    for rows in np.split(by_class, np.cumsum(np.bincount(codes))[:-1]):
        if examples.groups is None:
            holding = np.arange(len(rows)) < min(round(held_share * len(rows)), len(rows) - 1)
        else:
            holding = is_held[rows]
        held.append(rows[holding])
        training.append(rows[~holding][: int(training_share * len(rows)) + 1])
    first, second = (np.sort(np.concatenate(part)) for part in (training, held))
    return examples.take(first), examples.take(second)


def _in_held_groups(
    groups: np.ndarray, codes: np.ndarray, share: float, generator: np.random.RandomState
) -> np.ndarray:
    """Hold out whole groups, in a random order, until they have about `share` of the rows."""
    turns = generator.permutation(groups.max() + 1)[groups]
    last_of_class = np.zeros(codes.max() + 1, turns.dtype)
    np.maximum.at(last_of_class, codes, turns)
    sizes = np.bincount(turns)
    sizes[last_of_class] = 0  # these groups stay, so that training has every class
    before = np.cumsum(sizes) - sizes
    return ((sizes > 0) & ((before == 0) | (before + sizes / 2 <= share * len(codes))))[turns]


def score_trial(
    predictor: Predictor, training: Examples, held: Examples, reading: Reading
) -> dict[str, Any]:
    right = predictor.decide(predictor.scores(held.rows, reading)) == held.codes
    weights = np.ones(len(right)) if held.weights is None else held.weights
    totals, hits = np.bincount(held.codes, weights), np.bincount(held.codes, weights * right)
    return {
        "accuracy": float(hits.sum() / totals.sum()),
        "balanced_accuracy": float(np.mean(hits[totals > 0] / totals[totals > 0])),
        "rows": len(held.rows),
        "trained_on": len(training.rows),
    }
