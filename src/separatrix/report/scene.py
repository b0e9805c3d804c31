"""The report on a scene: its map, the accuracies and each class's area."""

from functools import partial
from typing import Any

import numpy as np

from separatrix.plot.scene import draw_codes
from separatrix.report import html
from separatrix.report.charts import picture
from separatrix.report.labels import confusion_table
from separatrix.report.page import sections_on_the_fit
from separatrix.scenes.accuracy import TITLES, class_table, figure
from separatrix.scenes.assessment import Assessment, caution
from separatrix.tables.cells.table import counted

_BY_CLASS = (
    "The producer's accuracy is the share of a class's labelled pixels that the map gets right. "
    "The user's accuracy is the share of its mapped pixels, among those with a label, that are "
    "right."
)
_AREAS = " Areas count the whole map's pixels, and are not corrected for its errors."


def write_scene_report(
    model: Any, facts: list[tuple[str, str]], assessment: Assessment, scene: str, labels: str
) -> str:
    results = assessment.results
    opening = (
        f"On {counted(results['pixels'], 'pixel')} that {labels} labels, the map has the right "
        f"class for {results['overall_accuracy']:.1%}."
    )
    return html.page(
        f"The map of {scene}",
        html.paragraph(" ".join([opening, *assessment.left_out])),
        *(html.paragraph(words, "caution") for words in caution(model, results)),
        _tiles(results),
        html.section("The map", *_pictures(model, assessment)),
        html.section("Accuracy and area by class", _by_class(results, _BY_CLASS + _AREAS)),
        html.section("The map against the labels", _confusion(results)),
        html.section("On ground held out in training", _held_out(model)),
        *sections_on_the_fit(model.table_),
        html.section("The model", html.table([], facts)),
    )


def _tiles(results: dict[str, Any]) -> str:
    return html.tiles((title, figure(results[key])) for key, title in TITLES.items())


def _pictures(model: Any, assessment: Assessment) -> list[str]:
    height, width = assessment.map_picture.shape
    size = 9.0, float(np.clip(7.0 * height / width, 3.8, 6.5))
    shown = [
        (assessment.map_picture, "The map", "Each pixel's class. White is not classified."),
        (assessment.label_picture, "The labels", "The labels that it is judged by."),
    ]
    return [
        picture(partial(draw_codes, model, codes), name, words, size)
        for codes, name, words in shown
    ]


def _by_class(results: dict[str, Any], words: str) -> str:
    heading, *lines = class_table(results)
    return html.paragraph(words, "aside") + html.table(heading, lines)


def _confusion(results: dict[str, Any]) -> str:
    classes = [{"label": each["name"]} for each in results["classes"]]
    return confusion_table(results | {"classes": classes})


def _held_out(model: Any) -> str:
    if (trial := model.held_out_) is None:
        return ""
    words = (
        f"The training labels were split into {model.split_}. Each part was scored by a trial fit "
        "on the others. A class with no pixels here was too small to split."
    )
    return _tiles(trial) + _by_class(trial, words)
