"""Fitting a table's classifier to pixels, with folds and trials that go by place."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from separatrix.errors import NoFoldsError
from separatrix.estimators.model_selection.folds import is_number
from separatrix.scenes.accuracy import accuracies
from separatrix.scenes.splitting import Ground
from separatrix.tables.cells.levels import positions
from separatrix.tables.cells.table import listing
from separatrix.tables.columns.encoder import NoFeaturesError
from separatrix.tables.training.classifier import TableClassifier
from separatrix.tables.training.fit import is_tuner

_MOST_TRIALS = 10


def band_column(band: int) -> str:
    return f"band {band + 1}"


class Training(NamedTuple):
    """Labelled pixels. `codes` are places among `classes`."""

    bands: pl.DataFrame
    classes: np.ndarray
    codes: np.ndarray
    ground: Ground

    def take(self, rows: np.ndarray) -> "Training":
        return Training(self.bands[rows], self.classes, self.codes[rows], self.ground.take(rows))


def fit_table(template: TableClassifier, pixels: Training) -> tuple[TableClassifier, np.ndarray]:
    """The fitted model, and the classes that its tuning could not score."""
    table, unscored = clone(template), np.empty(0, int)
    if not is_tuner(tuner := table.estimator):
        return table.fit(pixels.bands, pixels.classes[pixels.codes]), unscored
    if not is_number(n_folds := tuner.cv):
        raise ValueError("In a scene, the folds go by place. Give the tuner's cv as a number.")
    tuner.cv = splits = pixels.ground.splits(pixels.codes, n_folds, table.random_state)
    if not splits:
        raise NoFoldsError(
            f"The labels can't be split into {pixels.ground.in_words()}, so nothing can be tuned. "
            "Label each class in more places, or give a smaller --block and --buffer."
        )
    table.fit(pixels.bands, pixels.classes[pixels.codes])
    tuner.cv = table.estimator_.cv = n_folds  # the model should not carry the splits
    scored = np.concatenate([test for _, test in splits])
    return table, np.setdiff1d(pixels.codes, pixels.codes[scored])


def try_out(
    template: TableClassifier, pixels: Training, share: float, names: list[str]
) -> dict[str, Any] | None:
    """Hold out each part of the ground in turn: a single part has few classes, and much luck."""
    n_classes, n_folds = len(pixels.classes), min(max(2, round(1 / share)), _MOST_TRIALS)
    confusion, n_trials = np.zeros((n_classes, n_classes), np.int64), 0
    for train, test in pixels.ground.splits(pixels.codes, n_folds, template.random_state):
        rest = pixels.take(train)
        try:
            with warnings.catch_warnings(action="ignore"):  # the model's own fit has given them
                table, _ = fit_table(_for_classes(template, rest), rest)
                predicted = pixels.classes.searchsorted(table.predict(pixels.bands[test]))
        except (NoFeaturesError, NoFoldsError):
            continue
        np.add.at(confusion, (pixels.codes[test], predicted), 1)
        n_trials += 1
    if not n_trials:
        return None
    results = accuracies(confusion, pixels.classes, names)
    for each in results["classes"]:
        if not each["pixels"]:  # it could only be wrong, as none of its own pixels were scored
            each["users_accuracy"] = None
    return results | {"trials": n_trials}


def _for_classes(template: TableClassifier, pixels: Training) -> TableClassifier:
    """Without the costs of classes that these pixels lack."""
    if not (costs := template.costs):
        return template
    present = pixels.classes[np.unique(pixels.codes)].tolist()
    places = positions(list(map(str, costs)), list(map(str, present)))
    kept = dict(cost for cost, place in zip(costs.items(), places, strict=True) if place >= 0)
    return clone(template).set_params(costs=kept)


def note_on_small_classes(names: list[str], places: Any, task: str) -> list[str]:
    if not len(places):
        return []
    return [
        f"Too small to split, so in the model but not scored in {task}: "
        f"{listing([names[place] for place in places], 30)}."
    ]
