"""Holding rows out of a table's training rows, and scoring a trial fit on them."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Rows, Table, counted
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.training.examples import Examples

# Past these sizes, more rows would lengthen a trial and hardly change its figure.
_MOST_TRIAL_ROWS, _MOST_HELD_ROWS = 200_000, 50_000
ROWS_FOR_A_TRIAL = _MOST_TRIAL_ROWS + _MOST_HELD_ROWS


def split_trial(examples: Examples, share: float, seed: Any) -> tuple[Examples, Examples]:
    """Rows to fit on and rows to score, by class or by group. Every class is among the first.

    A row with a count is that many rows, which may fall on both sides.
    """
    codes, generator = examples.codes, check_random_state(seed)
    copies = np.ones(len(codes)) if examples.copies is None else examples.copies
    shuffled = generator.permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled].astype(np.int16), kind="stable")]
    classes = np.split(by_class, np.cumsum(np.bincount(codes))[:-1])
    if examples.groups is None:
        held, share = np.empty(len(codes)), min(share, _MOST_HELD_ROWS / copies.sum())
        for rows in classes:
            held[rows] = _held_copies(copies[rows], share, generator)
    else:
        share = min(share, _MOST_HELD_ROWS / len(codes))
        held = copies * _in_held_groups(examples.groups, codes, copies, share, generator)
    left = copies - held
    kept_share = min(1.0, _MOST_TRIAL_ROWS / np.count_nonzero(left))
    classes = [rows[left[rows] > 0] for rows in classes]
    kept = np.concatenate([rows[: int(kept_share * len(rows)) + 1] for rows in classes])
    training, scored = (
        (examples._replace(weights=part) if examples.has_counts else examples).take(rows)
        for part, rows in ((left, np.sort(kept)), (held, np.flatnonzero(held)))
    )
    return training, scored


def _held_copies(copies: np.ndarray, share: float, generator: np.random.RandomState) -> np.ndarray:
    """Of one class's rows, which are in a random order. At least one copy stays."""
    total = int(copies.sum())
    size = min(round(share * total), total - 1)
    if total == len(copies):
        return np.arange(total) < size
    drawn = np.random.default_rng(generator.randint(2**31 - 1)).choice(total, size, replace=False)
    return np.bincount(copies.cumsum().searchsorted(drawn, "right"), minlength=len(copies))


def _in_held_groups(
    groups: np.ndarray,
    codes: np.ndarray,
    copies: np.ndarray,
    share: float,
    generator: np.random.RandomState,
) -> np.ndarray:
    """Hold out whole groups, in a random order, until they have about `share` of the rows."""
    turns = generator.permutation(groups.max() + 1)[groups]
    last_of_class = np.zeros(codes.max() + 1, turns.dtype)
    np.maximum.at(last_of_class, codes, turns)
    sizes = np.bincount(turns, copies)
    sizes[last_of_class] = 0  # these groups stay, so that training has every class
    before = np.cumsum(sizes) - sizes
    return ((sizes > 0) & ((before == 0) | (before + sizes / 2 <= share * copies.sum())))[turns]


def score_trial(
    predictor: Predictor, plan: Any, training: Examples, held: Examples, reading: Reading
) -> dict[str, Any]:
    """The `plan` reads the held-out cells, as it did the others: they are of the same file."""
    encoder = predictor.encoder
    features = encoder.encode(plan.parse(held.rows, reading), len(held.rows), reading)
    right = predictor.decide(predictor.scores_of(features)) == held.codes
    weights = np.ones(len(right)) if held.weights is None else held.weights
    totals, hits = np.bincount(held.codes, weights), np.bincount(held.codes, weights * right)
    is_new = ~np.isin(_fingerprints(held.rows, encoder), _fingerprints(training.rows, encoder))
    return {
        "accuracy": float(hits.sum() / totals.sum()),
        "balanced_accuracy": float(np.mean(hits[totals > 0] / totals[totals > 0])),
        "rows": int(held.counts().sum()),
        "trained_on": int(training.counts().sum()),
        "copies": int(held.take(np.flatnonzero(~is_new)).counts().sum()),
        "accuracy_without_copies": (
            float(np.average(right[is_new], weights=weights[is_new])) if is_new.any() else None
        ),
    }


def _fingerprints(rows: Rows, encoder: Any) -> np.ndarray:
    """A number for each row, which it shares with those that agree in every column used."""
    if isinstance(rows, Table):
        assert isinstance(encoder, Encoder)
        return rows.frame[[column.name for column in encoder.used]].hash_rows().to_numpy()
    matrix, mixed = rows.matrix, rows.matrix.data.view(np.uint64).copy()
    for salt in (matrix.indices.astype(np.uint64), 0, 0):  # multiply and shift, as hashes do
        mixed = (mixed ^ (mixed >> 32) ^ salt) * np.uint64(0x9E3779B97F4A7C15)
    sums = np.append(np.uint64(0), np.cumsum(mixed * (matrix.data != 0)))
    return np.diff(sums[matrix.indptr])


def note_on_copies(trial: dict[str, Any] | None) -> list[str]:
    if trial is None or not (copies := trial["copies"]):
        return []
    note = f"Of {counted(trial['rows'], 'held-out row')}, {copies:,} had a copy among the others."
    if (accuracy := trial["accuracy_without_copies"]) is None:
        return [f"{note} So the held-out accuracy holds only for rows like those seen before."]
    return [f"{note} Without them the accuracy is {accuracy:.4f}, not {trial['accuracy']:.4f}."]
