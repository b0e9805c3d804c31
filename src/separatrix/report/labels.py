"""The report's sections on a classifier's results."""

from functools import partial
from typing import Any

import numpy as np

from separatrix.report import charts, html
from separatrix.report.charts import SMALL, picture
from separatrix.report.material import Material
from separatrix.tables.cells.table import counted
from separatrix.tables.training.evaluation import TITLES, measure
from separatrix.tables.training.lift import lift_by_decile
from separatrix.tables.training.stakes import class_costs

_MOST_CLASSES, _MOST_MISTAKES, _MOST_COSTS = 30, 20, 5
_LEAST_ROWS_FOR_DECILES = 20
_WIDEST_HEADING = 100  # letters, past which the confusion matrix's columns go by number


def sections(material: Material) -> list[str]:
    results = measure(material.outcomes)
    tables = (html.box("plain", part(results)) for part in (confusion_table, _by_class))
    return [
        _opening(material, results),
        html.section("Predictions against the labels", html.box("pair", *tables)),
        html.section("Ranking and probabilities", _curves(material)),
        html.section("Lift by decile", _lift(material)),
    ]


def _has_stakes(model: Any) -> bool:
    return bool(getattr(model, "costs", None) or getattr(model, "balance", False))


def _by_accuracy(results: dict[str, Any]) -> tuple[str, list[tuple[str, str]]]:
    commonest = max(each["rows"] for each in results["classes"])
    return (
        f"the model gives the right label to {results['accuracy']:.1%}. Always guessing the "
        f"commonest label would be right for {commonest / results['rows']:.1%}."
    ), []


def _by_cost(material: Material, results: dict[str, Any]) -> tuple[str, list[tuple[str, str]]]:
    """A model with stakes gives up accuracy on purpose, so it is judged by what it aims at."""
    model, classes = material.model, material.predictor.classes
    confusion, costs = np.array(results["confusion_matrix"]), class_costs(classes, model.costs)
    counts = confusion.sum(axis=1)
    if model.balance:
        costs *= counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    at_stake = costs * counts
    cost, best = costs @ (counts - confusion.diagonal()), at_stake.argmax()
    constant = at_stake.sum() - at_stake[best]
    words = (
        f"the model's mistakes cost {_amount(cost)}. The best constant rule, to always predict "
        f"{classes[best]}, would cost {_amount(constant)}."
    )
    if constant > 0:
        verb = "cuts" if cost <= constant else "raises"
        words += f" So the model {verb} the cost by {abs(1 - cost / constant):.1%}."
    named = [place for place in np.argsort(-costs, kind="stable") if counts[place]][:_MOST_COSTS]
    prices = ", ".join(f"{costs[place]:.4g} for {classes[place]}" for place in named)
    words += f" Missing a row costs {prices}" + ", and so on" * (
        len(named) < len(counts[counts > 0])
    )
    words += ", so that the classes are balanced." if model.balance else "."
    return words, [("Cost", _amount(cost)), ("Constant rule", _amount(constant))]


def _amount(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"


def _opening(material: Material, results: dict[str, Any]) -> str:
    counts = material.outcomes.counts()[material.predictor.by_label]
    words, tiles = (
        _by_cost(material, results) if _has_stakes(material.model) else _by_accuracy(results)
    )
    words = f"On {counted(results['rows'], 'row')} of {material.data_name}, {words}"
    if material.n_unscored:
        words += f" Left out for a missing or unknown label: {counted(material.n_unscored, 'row')}."
    parts = [html.paragraph(words)]
    if np.array_equal(getattr(material.model, "class_counts_", ()), counts):
        caution = (
            "This file has as many rows of each label as the model was trained on. If they are the "
            "same rows, the figures below flatter it."
        )
        trial = material.model.held_out_ or {}
        if (accuracy := trial.get("accuracy_without_copies", trial.get("accuracy"))) is not None:
            caution += (
                f" In training, a trial fit was right for {accuracy:.1%} of "
                f"{counted(trial['rows'] - trial.get('copies', 0), 'row')} that it had not seen."
            )
        parts.append(html.paragraph(caution, "caution"))
    tiles += [(TITLES[key], f"{results[key]:.3f}") for key in TITLES if results[key] is not None]
    return "".join([*parts, html.tiles(tiles)])


def confusion_table(results: dict[str, Any]) -> str:
    labels = [each["label"] for each in results["classes"]]
    counts = np.array(results["confusion_matrix"])
    if len(labels) <= _MOST_CLASSES:
        lines = (
            [label, *(f"{n:,}" for n in row)] for label, row in zip(labels, counts, strict=True)
        )
        shades = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        words = (
            "The confusion matrix has a row for each true label and a column for each prediction."
        )
        heading = labels
        if sum(len(str(label)) for label in labels) > _WIDEST_HEADING:
            heading = list(range(1, len(labels) + 1))
            lines = ([f"{n}. {label}", *row] for n, (label, *row) in enumerate(lines, start=1))
        return html.paragraph(words, "aside") + html.table(["", *heading], lines, shades)
    np.fill_diagonal(counts, 0)
    order = np.argsort(-counts, axis=None, kind="stable")[: min(_MOST_MISTAKES, (counts > 0).sum())]
    pairs = zip(*np.unravel_index(order, counts.shape), strict=True)
    mistakes = [[labels[true], labels[said], f"{counts[true, said]:,}"] for true, said in pairs]
    words = f"The commonest mistakes among the {len(labels):,} labels."
    return html.paragraph(words, "aside") + html.table(["label", "predicted", "rows"], mistakes)


def _by_class(results: dict[str, Any]) -> str:
    rates = ("precision", "recall", "f1")
    lines = [
        [c["label"], f"{c['rows']:,}", *("-" if c[r] is None else f"{c[r]:.3f}" for r in rates)]
        for c in results["classes"]
    ]
    words = (
        "Precision is the share of a label's predictions that are right. Recall is the share of "
        "its rows that are found."
    )
    return html.paragraph(words, "aside") + html.table(
        ["", "rows", "precision", "recall", "F1"], lines
    )


def _subjects(material: Material) -> tuple[list[int], list[int]]:
    """The classes that get a ROC curve, and those that get one of precision and recall."""
    counts, model = material.outcomes.counts(), material.model
    rare = [int(np.where(counts > 0, counts, np.inf).argmin())] if _has_stakes(model) else []
    if len(counts) == 2:
        event = [1] if not rare or model.order_ is not None else []
        return event or rare, list(dict.fromkeys(event + rare))
    common = [int(place) for place in np.argsort(-counts, kind="stable") if counts[place]]
    drawn = sorted(list(dict.fromkeys(rare + common))[: charts.MOST_CURVES])
    return drawn, drawn


def _curves(material: Material) -> str:
    outcomes = material.outcomes
    if (present := np.count_nonzero(outcomes.counts())) < 2:
        return html.paragraph("These rows all have the same label, so there is nothing to rank.")
    roc = (
        "ROC: what each threshold finds, against its false alarms. A dot is the model's own choice."
    )
    if present > charts.MOST_CURVES:
        roc += f" Only {charts.MOST_CURVES} of the labels are drawn."
    precision = "Precision and recall: how far precision falls as more of a label's rows are found."
    ranked, found = _subjects(material)
    pictures = [
        picture(partial(charts.draw_roc, outcomes, ranked), "ROC curve", roc, SMALL),
        picture(
            partial(charts.draw_precision, outcomes, found),
            "Precision-recall curve",
            precision,
            SMALL,
        ),
    ]
    if outcomes.probabilistic:
        caption = "Calibration: probabilities on the diagonal are honest. Bars: 95% intervals."
        draw = partial(charts.draw_calibration, outcomes, ranked[0])
        pictures.append(picture(draw, "Calibration", caption, SMALL))
    else:
        words = "This model gives scores and not probabilities, so it has no calibration to show."
        pictures.append(html.paragraph(words, "aside"))
    return html.box("row", *pictures)


def _lift(material: Material) -> str:
    outcomes, counts = material.outcomes, material.outcomes.counts()
    if len(counts) != 2 or not counts.all() or counts.sum() < _LEAST_ROWS_FOR_DECILES:
        return ""
    [place], _ = _subjects(material)
    scores, label = outcomes.scores if place else -outcomes.scores, outcomes.classes[place]
    lift = lift_by_decile(outcomes.truth == place, scores, outcomes.copies)
    words = (
        f"The rows in tenths, from the highest score for {label} down. Lift is a tenth's share of "
        f"{label} over that of all the rows, which is {counts[place] / counts.sum():.1%}."
    )
    heading = ["decile", f"share of {label}", "lift", "lift so far", f"{label} found so far"]
    lines = [
        [decile, f"{rate:.1%}", f"{own:.2f}", f"{10 * found / decile:.2f}", f"{found:.1%}"]
        for decile, (rate, own, found) in enumerate(zip(*lift, strict=True), start=1)
    ]
    shades = np.outer(lift.lift / lift.lift.max(), [0, 1, 0, 0])
    return html.paragraph(words, "aside") + html.table(heading, lines, shades)
