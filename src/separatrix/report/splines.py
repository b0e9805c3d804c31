"""The curve of each spline in a formula, with its interval."""

from functools import partial
from typing import Any

import numpy as np

from separatrix.models.estimates import Estimates
from separatrix.plot.style import FAINT, add_legend, colour, innermost, literal
from separatrix.report import html
from separatrix.report.charts import MOST_CURVES, SMALL, picture
from separatrix.report.material import Material
from separatrix.tables.columns.formula.encoder import FormulaEncoder
from separatrix.tables.columns.formula.factors import Spline, spline_basis

_MOST_SPLINES, _POINTS = 12, 200


def spline_curves(material: Material) -> str:
    encoder = material.predictor.encoder
    if not isinstance(encoder, FormulaEncoder) or material.predictor.line is None:
        return ""
    in_products = {f.name for term in encoder.products for f in term.factors if term.factors[1:]}
    splines = [t.factors[0] for t in encoder.products if t.name == t.factors[0].name]
    lines, pictures = encoder.effects_by_term(), []
    for spline in [each for each in splines if isinstance(each, Spline)][:_MOST_SPLINES]:
        places, heights, reaches = _curves(material, spline, lines[spline.name])
        caption = f"{spline.name}, against its average row, with the knots marked below."
        caption += " The band is a 95% interval." * bool(reaches.any())
        if spline.name in in_products:
            caption += (
                " It holds where the factors that it is multiplied by are 0, or at reference."
            )
        draw = partial(_draw, material, spline, places, heights, reaches)
        pictures.append(picture(draw, spline.name, caption, SMALL))
    return html.box("row", *pictures) if pictures else ""


def _curves(material: Material, spline: Spline, lines: range) -> tuple[Any, Any, Any]:
    """Places along the column, and for each score the curve's heights and its interval's reach."""
    places = np.linspace(spline.knots[0], spline.knots[-1], _POINTS)
    basis = np.array(spline_basis(spline.knots, spline.pieces, places)).T
    basis = basis[:, 1:] - spline.means[-len(lines) :]
    predictor, estimator = material.predictor, innermost(material.model)
    if not isinstance(estimates := getattr(estimator, "inference_", None), Estimates):
        heights = (basis @ predictor.coefficients(estimator)[lines]).T
        return places, heights, np.zeros(heights.shape)
    combinations = basis @ predictor.encoder.file_units().matrix[lines.start : lines.stop]
    covariances = estimates.robust_covariance if estimates.needs_sandwich else estimates.covariance
    variances = np.array([np.vecdot(combinations @ each, combinations) for each in covariances])
    is_bounded = np.abs(combinations @ estimates.unbounded).max(axis=(1, 2), initial=0) < 1e-6
    reaches = 1.96 * np.sqrt(variances.clip(0)) * is_bounded[:, None]
    return places, estimates.coef @ combinations.T, reaches


def _draw(
    material: Material, spline: Spline, places: Any, heights: Any, reaches: Any, ax: Any
) -> None:
    knots, predictor, handles = spline.knots, material.predictor, []
    if spline.is_date:
        places, knots = ((86_400 * days).astype("M8[s]") for days in (places, knots))
        ax.tick_params(axis="x", labelrotation=45)
    labels = predictor.classes.tolist()[-len(heights) :] or [predictor.target]
    for index, (height, reach) in enumerate(zip(heights[:MOST_CURVES], reaches, strict=False)):
        ax.fill_between(
            places, height - reach, height + reach, color=colour(index), alpha=0.15, lw=0
        )
        handles += ax.plot(places, height, color=colour(index), label=literal(labels[index], 20))
    ax.axhline(0, color=FAINT, lw=0.8, ls="--")
    ax.plot(
        knots, np.zeros(len(knots)), "|", color=FAINT, ms=12, transform=ax.get_xaxis_transform()
    )
    measure = "change in log odds" if predictor.probabilistic else "change in score"
    if predictor.task == "regression":
        measure = f"change in {literal(predictor.target or 'the prediction', 20)}"
    elif len(heights) == 1:
        measure += f" towards {literal(labels[0], 16)}"
    else:
        add_legend(ax, handles)
    variable = f"{spline.transform}({spline.column})" if spline.transform else spline.column
    ax.set(xlabel=literal(variable), ylabel=measure)
