"""separatrix evaluate"""

import json
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from separatrix.cli.predict import rows_to_score
from separatrix.cli.terminal import note, say, say_table
from separatrix.io.model_file.predictors import predictor_of
from separatrix.io.model_file.saving import read_saved
from separatrix.tables.cells.table import DataError, listing
from separatrix.tables.columns.labels import NO_LABEL, UNKNOWN_LABEL, label_cells, match_labels
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.training.evaluation import TITLES, Outcomes, measure
from separatrix.tables.training.examples import as_copies


def run(arguments: Namespace) -> None:
    predictor = predictor_of(read_saved(arguments.model))
    outcomes, unscored = score_file(predictor, arguments)
    decision = {"positive": predictor.positive, "threshold": predictor.threshold}
    results = measure(outcomes) | unscored | decision
    if arguments.json:
        print(json.dumps(results, indent=2, default=str))
    else:
        _say_results(results)


def score_file(
    predictor: Predictor,
    arguments: Namespace,
    watch: Callable[[Any, np.ndarray], None] | None = None,
) -> tuple[Outcomes, dict[str, int]]:
    """The rows of DATA whose label the model knows, scored, and the counts of the others.

    `watch` is shown each batch's features and labels.
    """
    target = arguments.target or predictor.target
    parts, weights = [], []
    with rows_to_score(predictor, arguments, [target] if target else []) as (batches, reading):
        for rows in batches:
            truth = match_labels(label_cells(rows, target), predictor.classes, reading)
            features = predictor.encoder.transform(rows, reading)
            parts.append((truth, predictor.scores_of(features)))
            if predictor.weight is not None:
                weights.append(predictor.weights(rows, reading)[truth >= 0])
            if watch is not None:
                watch(features, truth)
        truth, scores = map(np.concatenate, zip(*parts, strict=True))
        if not (known := truth >= 0).any():
            labels = f"The model's labels are {listing(predictor.classes.tolist(), 20)}."
            raise DataError(" ".join(["No row can be scored.", *reading.notes(), labels]))
    unscored = {
        "rows_without_label": int(np.count_nonzero(truth == NO_LABEL)),
        "rows_with_unknown_label": int(np.count_nonzero(truth == UNKNOWN_LABEL)),
    }
    del parts
    if not known.all():
        truth, scores = truth[known], scores[known]
    if (copies := as_copies(np.concatenate(weights)) if weights else None) is not None:
        note(f"Each row counts as many times as its {predictor.weight!r} says.")
    outcomes = Outcomes(
        predictor.classes, truth, predictor.decide(scores), scores, predictor.probabilistic, copies
    )
    return outcomes if copies is None else outcomes.take(copies > 0), unscored


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _say_results(results: dict[str, Any]) -> None:
    say(f"{'Rows scored:':<19}{results['rows']:,}")
    if results["positive"] is not None:
        say(f"{'Positive label:':<19}{results['positive']}")
    for key, title in TITLES.items():
        if results[key] is not None:
            say(f"{title + ':':<19}{_figure(results[key])}")
    classes, rates = results["classes"], ("precision", "recall", "f1")
    say("By class:")
    lines = [[c["label"], f"{c['rows']:,}", *(_figure(c[rate]) for rate in rates)] for c in classes]
    say_table([["", "rows", *rates], *lines])
    say("Confusion matrix (a row for each true label, a column for each prediction):")
    labels = [each["label"] for each in classes]
    matrix = zip(labels, results["confusion_matrix"], strict=True)
    say_table([["", *labels], *([label, *row] for label, row in matrix)])
