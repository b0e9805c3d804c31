"""Holding rows out of a table's training rows, and scoring a trial fit on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Rows, Table, counted
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.predictor import Predictor, Task
from separatrix.tables.training.examples import Examples
from separatrix.tables.training.residuals import amount, error_figures
from separatrix.tables.training.timeline import first_times

# Past these sizes, more rows would lengthen a trial and hardly change its figure.
_MOST_TRIAL_ROWS, _MOST_HELD_ROWS = 200_000, 50_000
ROWS_FOR_A_TRIAL = _MOST_TRIAL_ROWS + _MOST_HELD_ROWS


class Headline(NamedTuple):
    """The figure by which a trial is judged."""

    key: str
    name: str
    form: Callable[[float], str]


HEADLINES: dict[Task, Headline] = {
    "classification": Headline("accuracy", "accuracy", "{:.4f}".format),
    "regression": Headline("rmse", "RMSE", amount),
    "one class": Headline("outlier_share", "share of outliers", "{:.2%}".format),
}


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


def split_in_time(examples: Examples, times: np.ndarray, share: float) -> tuple[Examples, Examples]:
    """The earlier rows and the latest. Classes that only the latest have come after the others."""
    share = min(share, _MOST_HELD_ROWS / len(times))
    [start] = first_times(times, examples.copies, np.array([1 - share]))
    earlier = np.flatnonzero(times < start)
    earlier = np.sort(earlier[times[earlier].argsort(kind="stable")[-_MOST_TRIAL_ROWS:]])
    is_known = np.bincount(examples.codes[earlier], minlength=len(examples.classes)) > 0
    places = np.argsort(~is_known, kind="stable").argsort().astype(np.int32)
    examples = examples._replace(classes=examples.classes[is_known], codes=places[examples.codes])
    return examples.take(earlier), examples.take(np.flatnonzero(times >= start))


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
    scores = predictor.scores_of(features)
    truth = held.codes if held.targets is None else held.targets.values(reading)
    weights = np.ones(len(truth)) if held.weights is None else held.weights
    is_new = ~np.isin(_fingerprints(held.rows, encoder), _fingerprints(training.rows, encoder))
    key, without_copies = HEADLINES[predictor.task].key, None
    if is_new.any():
        without_copies = _figures(predictor, scores[is_new], truth[is_new], weights[is_new])[key]
    return _figures(predictor, scores, truth, weights) | {
        "rows": int(held.counts().sum()),
        "trained_on": int(training.counts().sum()),
        "copies": int(held.take(np.flatnonzero(~is_new)).counts().sum()),
        f"{key}_without_copies": without_copies,
    }


def _figures(
    predictor: Predictor, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> dict[str, float | None]:
    if predictor.task == "regression":
        return error_figures(truth, scores, weights)
    if predictor.task == "one class":
        return {"outlier_share": float(np.average(scores < 0, weights=weights))}
    right = predictor.decide(scores) == truth
    totals, hits = np.bincount(truth, weights), np.bincount(truth, weights * right)
    return {
        "accuracy": float(hits.sum() / totals.sum()),
        "balanced_accuracy": float(np.mean(hits[totals > 0] / totals[totals > 0])),
    }


def _fingerprints(rows: Rows, encoder: Any) -> np.ndarray:
    """A number for each row, which it shares with those that agree in every column used."""
    if isinstance(rows, Table):
        assert isinstance(encoder, Encoder)
        return rows.frame[[column.name for column in encoder.inputs]].hash_rows().to_numpy()
    matrix, mixed = rows.matrix, rows.matrix.data.view(np.uint64).copy()
    for salt in (matrix.indices.astype(np.uint64), 0, 0):  # multiply and shift, as hashes do
        mixed = (mixed ^ (mixed >> 32) ^ salt) * np.uint64(0x9E3779B97F4A7C15)
    sums = np.append(np.uint64(0), np.cumsum(mixed * (matrix.data != 0)))
    return np.diff(sums[matrix.indptr])


def note_on_copies(trial: dict[str, Any] | None, task: Task) -> list[str]:
    if trial is None or not (copies := trial["copies"]):
        return []
    key, name, form = HEADLINES[task]
    note = f"Of {counted(trial['rows'], 'held-out row')}, {copies:,} had a copy among the others."
    if (figure := trial[f"{key}_without_copies"]) is None:
        return [f"{note} So the held-out {name} holds only for rows like those seen before."]
    return [f"{note} Without them the {name} is {form(figure)}, not {form(trial[key])}."]
