"""What the report says, section by section."""

from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from separatrix.models.estimates import Estimates
from separatrix.models.summary import MOST_LINES
from separatrix.plot import plot_boundary, plot_convergence, plot_tuning
from separatrix.plot.style import innermost, literal
from separatrix.report import charts, html
from separatrix.report.effects import Sample, largest_effects
from separatrix.tables.cells.table import counted
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.training.evaluation import TITLES, Outcomes, measure
from separatrix.tables.training.stakes import class_costs

_SMALL, _MEDIUM = (3.4, 3.2), (5.6, 3.6)
_MOST_CLASSES, _MOST_MISTAKES, _MOST_COSTS = 30, 20, 5


class Material(NamedTuple):
    model: Any
    facts: list[tuple[str, str]]  # about the model, as `inspect` gives them
    predictor: Predictor
    outcomes: Outcomes
    n_unscored: int
    sample: Sample
    data_name: str


def write_report(material: Material) -> str:
    results, target = measure(material.outcomes), material.predictor.target
    tables = (html.box("plain", part(results)) for part in (_confusion, _by_class))
    return html.page(
        f"Predicting {target}" if target else "A classifier and its results",
        _opening(material, results),
        html.section("Predictions against the labels", html.box("pair", *tables)),
        html.section("Ranking and probabilities", _curves(material)),
        html.section("The largest effects", _effects(material)),
        html.section("Coefficients", _coefficients(material.model)),
        html.section("The boundary", _boundary(material)),
        html.section("How the settings were chosen", _tuning(material.model)),
        html.section("Is this the best fit?", _optimality(material.model)),
        html.section("The model", html.table([], material.facts), _columns(material.model)),
    )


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


def _confusion(results: dict[str, Any]) -> str:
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
        return html.paragraph(words, "aside") + html.table(["", *labels], lines, shades)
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


def _picture(draw: Any, name: str, caption: str, size: tuple[float, float]) -> str:
    return html.figure(charts.image(draw, name, size), caption)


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
        _picture(partial(charts.draw_roc, outcomes, ranked), "ROC curve", roc, _SMALL),
        _picture(
            partial(charts.draw_precision, outcomes, found),
            "Precision-recall curve",
            precision,
            _SMALL,
        ),
    ]
    if outcomes.probabilistic:
        caption = "Calibration: probabilities on the diagonal are honest. Bars: 95% intervals."
        draw = partial(charts.draw_calibration, outcomes, ranked[0])
        pictures.append(_picture(draw, "Calibration", caption, _SMALL))
    else:
        words = "This model gives scores and not probabilities, so it has no calibration to show."
        pictures.append(html.paragraph(words, "aside"))
    return html.box("row", *pictures)


def _effects(material: Material) -> str:
    model, features = material.model, material.sample.features
    effects = largest_effects(model, innermost(model), material.predictor, features)
    if effects is None:
        return ""
    size = (9.0, 0.8 + 0.26 * len(effects.names))
    return _picture(
        partial(charts.draw_effects, effects), "The largest effects", effects.explanation, size
    )


def _coefficients(model: Any) -> str:
    if not isinstance(getattr(innermost(model), "inference_", None), Estimates):
        return ""
    return html.box("scroll", model.summary().to_html(MOST_LINES))


def _boundary(material: Material) -> str:
    predictor, sample = material.predictor, material.sample
    if sample.features.shape[1] != 2 or predictor.stakes is not None:
        return ""
    classifier = copy(innermost(material.model))
    vars(classifier).pop("feature_names_in_", None)  # the sample is an array
    classifier.decision_function_shape = "ovr"
    # The map from the features back to the file's units: its first row holds -offset / scale.
    units = predictor.encoder.file_units()

    def draw(ax: Any) -> None:
        plot_boundary(classifier, sample.features, predictor.classes[sample.truth], ax=ax)
        ax.set(
            **dict(
                zip(("xlabel", "ylabel"), map(literal, predictor.encoder.features()), strict=True)
            )
        )

    scaled = (units.matrix.data != 1).any()
    caption = "Where the model predicts each label." + " The axes are in scaled units." * int(
        scaled
    )
    return _picture(draw, "The decision boundary", caption, _MEDIUM)


def _tuning(model: Any) -> str:
    if not hasattr(tuner := innermost(model), "cv_results_"):
        return ""
    caption = (
        f"Each setting was scored on {tuner.n_splits_} parts of the training rows, each time after "
        "a fit on the rest. Higher is better, and the star was chosen. A larger C follows the "
        "training rows more closely."
    )
    return _picture(lambda ax: plot_tuning(tuner, ax=ax), "The tuning scores", caption, _MEDIUM)


def _optimality(model: Any) -> str:
    classifier = innermost(model)
    if hasattr(classifier, "certificate_"):
        return html.paragraph(_verdict(classifier.certificate_))
    caption = "The perceptron has no proof. If its loss has levelled off, it is near the best."
    return _picture(
        lambda ax: plot_convergence(classifier, ax=ax), "The loss curve", caption, _MEDIUM
    )


def _verdict(certificate: Any) -> str:
    gap = max(certificate.relative_gap, 1e-15)
    within = f"1 part in {10 ** int(-np.log10(gap)):,}" if gap <= 1e-3 else f"{gap:.2%}"
    bounds = (
        f"Training lowers a measure of misfit, which came to {certificate.objective:.8g}. It is "
        "proved that no model of this kind, with these settings, can get below "
        f"{certificate.lower_bound:.8g} on the training rows"
    )
    return {
        "optimal": f"Yes. {bounds}, so longer training could gain at most {within}. That shows "
        "that the fit is finished; how well it predicts is shown above.",
        "stopped": "Not provably: training stopped early."
        + (f" {bounds}, so longer training might gain up to {within}." if gap < np.inf else ""),
        "separated": "No best fit exists. Some columns tell the labels of some training rows "
        "perfectly, so their coefficients could grow without end. The model still classifies, but "
        "its probabilities for such rows are overconfident.",
        "stationary": "No small change improves it. For this kind of model, that does not rule out "
        "a better fit with very different coefficients.",
    }[certificate.status]


def _columns(model: Any) -> str:
    if not hasattr(model, "encoder_"):
        return ""
    columns = model.encoder_.describe(figures=True)
    rest = [(f"{len(columns) - MOST_LINES:,} more", "")] if len(columns) > MOST_LINES else []
    words = html.paragraph("What became of each column:", "aside")
    return words + html.table([], columns[:MOST_LINES] + rest)
