"""What the report says, section by section."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np

from separatrix.models.estimates import Estimates
from separatrix.models.summary import MOST_LINES
from separatrix.plot import plot_boundary, plot_convergence, plot_tuning
from separatrix.plot.style import innermost, literal
from separatrix.report import charts, html, labels, outliers, residuals
from separatrix.report.charts import MEDIUM, picture
from separatrix.report.effects import largest_effects
from separatrix.report.material import Material
from separatrix.report.splines import spline_curves
from separatrix.tables.training.outliers import Flags
from separatrix.tables.training.residuals import Residuals


def write_report(material: Material) -> str:
    title, *results = _results(material)
    return html.page(
        title,
        *results,
        html.section("The largest effects", _effects(material)),
        html.section("Curves", spline_curves(material)),
        html.section("Coefficients", _coefficients(material.model)),
        html.section("The boundary", _boundary(material)),
        *sections_on_the_fit(material.model),
        html.section("The model", html.table([], material.facts), _columns(material.model)),
    )


def sections_on_the_fit(model: Any) -> list[str]:
    return [
        html.section("How the settings were chosen", _tuning(model)),
        html.section("Is this the best fit?", _optimality(model)),
    ]


def _results(material: Material) -> list[str]:
    """The page's title, and the sections that depend on what is predicted."""
    outcomes, target = material.outcomes, material.predictor.target
    if isinstance(outcomes, Flags):
        return ["Finding outliers", *outliers.sections(material, outcomes)]
    if isinstance(outcomes, Residuals):
        kind, sections = "regression", residuals.sections(material, outcomes)
    else:
        kind, sections = "classifier", labels.sections(material)
    return [f"Predicting {target}" if target else f"A {kind} and its results", *sections]


def _effects(material: Material) -> str:
    model, features = material.model, material.sample.features
    effects = largest_effects(model, innermost(model), material.predictor, features)
    if effects is None:
        return ""
    size = (9.0, 0.8 + 0.26 * len(effects.names))
    return picture(
        partial(charts.draw_effects, effects), "The largest effects", effects.explanation, size
    )


def _coefficients(model: Any) -> str:
    if not isinstance(getattr(innermost(model), "inference_", None), Estimates):
        return ""
    return html.box("scroll", model.summary().to_html(MOST_LINES))


def _boundary(material: Material) -> str:
    predictor, sample = material.predictor, material.sample
    is_plain = predictor.task == "classification" and predictor.stakes is None
    if sample.features.shape[1] != 2 or not is_plain:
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
    return picture(draw, "The decision boundary", caption, MEDIUM)


def _tuning(model: Any) -> str:
    if not hasattr(tuner := innermost(model), "cv_results_"):
        return ""
    caption = (
        f"Each setting was scored on {tuner.n_splits_} parts of the training rows, each time after "
        f"a fit on {'the earlier ones' if getattr(model, 'time', None) else 'the rest'}. Higher is "
        "better, and the star was chosen. A larger C follows the training rows more closely."
    )
    return picture(lambda ax: plot_tuning(tuner, ax=ax), "The tuning scores", caption, MEDIUM)


def _optimality(model: Any) -> str:
    classifier = innermost(model)
    if hasattr(classifier, "certificate_"):
        return html.paragraph(_verdict(classifier.certificate_))
    caption = "The perceptron has no proof. If its loss has levelled off, it is near the best."
    return picture(
        lambda ax: plot_convergence(classifier, ax=ax), "The loss curve", caption, MEDIUM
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
