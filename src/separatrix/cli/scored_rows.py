"""A file's rows, scored and set beside their labels or targets, for evaluate and report."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from separatrix.cli.predict import rows_to_score
from separatrix.cli.terminal import note
from separatrix.tables.cells.reading import Reading, as_text
from separatrix.tables.cells.table import DataError, Rows, Table, listing
from separatrix.tables.columns.labels import (
    NO_LABEL,
    UNKNOWN_LABEL,
    Labels,
    Order,
    label_cells,
    learn_labels,
    match_labels,
)
from separatrix.tables.columns.measurements import match_values
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.training.evaluation import Outcomes
from separatrix.tables.training.examples import as_copies
from separatrix.tables.training.outliers import Flags
from separatrix.tables.training.residuals import Residuals

Scored = Outcomes | Residuals | Flags


def score_file(
    predictor: Predictor,
    arguments: Namespace,
    watch: Callable[[Any, np.ndarray], None] | None = None,
) -> tuple[Scored, dict[str, int]]:
    """The rows of DATA that can be judged, scored, and the counts of the others.

    `watch` is shown each batch's features and codes, which are negative for those others.
    """
    target = arguments.target or predictor.target
    parts, weights, labels = [], [], []
    with rows_to_score(predictor, arguments, [target] if target else []) as (batches, reading):
        for batch in batches:
            rows = batch if arguments.target else predictor.with_labels(batch, reading)
            features, scores = predictor.features_and_scores(rows, reading)
            codes, values = _truth(predictor, rows, target, reading)
            parts.append((codes, values, scores))
            if predictor.task == "one class" and (arguments.target or _has_labels(rows, target)):
                labels.append(as_text(label_cells(rows, target)))
            if predictor.weight is not None:
                weights.append(predictor.weights(rows, reading)[codes >= 0])
            if watch is not None:
                watch(features, codes)
        codes, values, scores = map(np.concatenate, zip(*parts, strict=True))
        if not (known := codes >= 0).any():
            raise _nothing_to_score(predictor, reading)
    del parts
    if (copies := as_copies(np.concatenate(weights)) if weights else None) is not None:
        note(f"Each row counts as many times as its {predictor.weight!r} says.")
    if predictor.task == "one class":
        return Flags(scores, _any_labels(labels, reading, arguments.target), copies), {}
    unscored = {"rows_without_label": int(np.count_nonzero(codes == NO_LABEL))}
    if predictor.task == "regression":
        residuals = Residuals(values[known], scores[known], copies)
        return residuals if copies is None else residuals.take(copies > 0), unscored
    unscored["rows_with_unknown_label"] = int(np.count_nonzero(codes == UNKNOWN_LABEL))
    if not known.all():
        codes, scores = codes[known], scores[known]
    outcomes = Outcomes(
        predictor.classes, codes, predictor.decide(scores), scores, predictor.probabilistic, copies
    )
    return outcomes if copies is None else outcomes.take(copies > 0), unscored


def _truth(
    predictor: Predictor, rows: Rows, target: str | None, reading: Reading
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class, which is 0 in a model without classes, and a regression's targets."""
    if predictor.task == "one class":
        return np.zeros(len(rows), np.int32), np.empty(0)
    cells = label_cells(rows, target)
    if predictor.task == "classification":
        return match_labels(cells, predictor.classes, reading), np.empty(0)
    values = match_values(rows, cells, predictor.target_column, reading)
    return np.where(np.isnan(values), NO_LABEL, 0), values


def _has_labels(rows: Rows, target: str | None) -> bool:
    return not isinstance(rows, Table) or bool(target and rows.matches(target))


def _any_labels(parts: list[pl.Series], reading: Reading, asked: str | None) -> Labels | None:
    """A one-class model is judged without labels, if the column doesn't hold classes."""
    try:
        return learn_labels(pl.concat(parts), reading, Order()) if parts else None
    except DataError:
        if asked:
            note(f"The column {asked!r} has one label or too many, so there is no count by label.")
        return None


def _nothing_to_score(predictor: Predictor, reading: Reading) -> DataError:
    sentences = ["No row can be scored.", *reading.notes()]
    if predictor.task == "classification":
        sentences.append(f"The model's labels are {listing(predictor.classes.tolist(), 20)}.")
    return DataError(" ".join(sentences))
