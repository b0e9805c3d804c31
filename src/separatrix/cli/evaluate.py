"""separatrix evaluate"""

import json
from argparse import Namespace
from typing import Any

from separatrix.cli.scored_rows import score_file
from separatrix.cli.terminal import say, say_table
from separatrix.io.model_file.predictors import read_predictor
from separatrix.tables.training.evaluation import TITLES, Outcomes, measure
from separatrix.tables.training.outliers import BY_LABEL, label_line
from separatrix.tables.training.residuals import ERROR_TITLES, error_in_words


def run(arguments: Namespace) -> None:
    predictor = read_predictor(arguments.model)
    outcomes, unscored = score_file(predictor, arguments)
    if isinstance(outcomes, Outcomes):
        decision = {"positive": predictor.positive, "threshold": predictor.threshold}
        results = measure(outcomes) | unscored | decision
    else:
        results = outcomes.measure() | unscored
    if arguments.json:
        print(json.dumps(results, indent=2, default=str))
        return
    say(f"{'Rows scored:':<19}{results['rows']:,}")
    by_task = {"classification": _say_labels, "regression": _say_errors, "one class": _say_outliers}
    by_task[predictor.task](results)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _say_errors(results: dict[str, Any]) -> None:
    for key, title in ERROR_TITLES.items():
        say(f"{title + ':':<19}{error_in_words(key, results[key])}")


def _say_outliers(results: dict[str, Any]) -> None:
    say(f"{'Outliers:':<19}{results['outliers']:,} ({results['outlier_share']:.2%})")
    if (area := results["roc_auc"]) is not None:
        say(f"{'ROC AUC:':<19}{area:.4f}, taking {results['outlier_label']} for the outliers")
    if results["classes"]:
        say("By label:")
        say_table([BY_LABEL, *map(label_line, results["classes"])])


def _say_labels(results: dict[str, Any]) -> None:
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
