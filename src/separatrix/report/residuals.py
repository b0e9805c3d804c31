"""The report's sections on a regression's results."""

from functools import partial
from typing import Any

import numpy as np

from separatrix.plot.style import FAINT, colour, literal
from separatrix.report import html
from separatrix.report.charts import SMALL, draw_histogram, picture
from separatrix.report.material import Material
from separatrix.tables.cells.table import counted
from separatrix.tables.training.residuals import ERROR_TITLES, Residuals, amount, error_in_words

_MOST_DOTS = 1500
_MOST_BINS, _LEAST_ROWS_IN_A_BIN = 10, 20


def sections(material: Material, residuals: Residuals) -> list[str]:
    return [
        _opening(material, residuals),
        html.section("Predictions against the targets", _pictures(material, residuals)),
    ]


def _opening(material: Material, residuals: Residuals) -> str:
    results, (truth, _, copies) = residuals.measure(), residuals
    middle = np.quantile(truth, 0.5, method="inverted_cdf", weights=copies)
    words = (
        f"On {counted(results['rows'], 'row')} of {material.data_name}, the model is off by "
        f"{amount(results['mae'])} on average. Always guessing their median, {amount(middle)}, "
        f"would be off by {amount(np.average(np.abs(truth - middle), weights=copies))}."
    )
    if material.n_unscored:
        words += f" Left out for a missing target: {counted(material.n_unscored, 'row')}."
    meanings = (
        "R² is the share of the targets' variance that the model explains. MAE is the mean size of "
        "an error. RMSE is the root of its mean square, in which large errors count for more."
    )
    tiles = [(title, error_in_words(key, results[key])) for key, title in ERROR_TITLES.items()]
    return "".join(
        [
            html.paragraph(words),
            material.caution(results["rows"]),
            html.tiles(tiles),
            html.paragraph(meanings, "aside"),
        ]
    )


def _pictures(material: Material, residuals: Residuals) -> str:
    name, n_rows = literal(material.predictor.target or "target", 24), len(residuals.truth)
    dots = residuals.take(np.random.default_rng(0).permutation(n_rows)[:_MOST_DOTS])
    some = f" {_MOST_DOTS:,} of the rows are drawn." * (n_rows > _MOST_DOTS)
    return html.box(
        "row",
        picture(
            partial(_draw_agreement, dots, name),
            "Targets against predictions",
            f"A perfect model would put every row on the diagonal.{some}",
            SMALL,
        ),
        picture(
            partial(_draw_residuals, residuals, dots, name),
            "Residuals",
            "A residual is the target less the prediction. The line is their median, and the band "
            "holds 80% of them. A bend or a funnel is a pattern that the model misses.",
            SMALL,
        ),
        picture(
            partial(_draw_spread, residuals),
            "The spread of the residuals",
            "How the residuals are spread. The end bars hold all that lie beyond them.",
            SMALL,
        ),
    )


def _scatter(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    ax.plot(x, y, ".", color=colour(0), ms=5, mew=0, alpha=0.7 if len(x) < 300 else 0.35)
    ax.locator_params(nbins=5)


def _draw_agreement(dots: Residuals, name: str, ax: Any) -> None:
    _scatter(ax, dots.predicted, dots.truth)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    ends = min(left, bottom), max(right, top)
    ax.plot(ends, ends, color=FAINT, lw=0.8, ls="--")
    ax.set(xlabel=f"predicted {name}", ylabel=f"actual {name}", xlim=ends, ylim=ends)


def _draw_residuals(residuals: Residuals, dots: Residuals, name: str, ax: Any) -> None:
    _scatter(ax, dots.predicted, dots.truth - dots.predicted)
    ax.axhline(0, color=FAINT, lw=0.8, ls="--")
    places, low, middle, high = _binned(residuals)
    ax.fill_between(places, low, high, color=colour(1), alpha=0.18, lw=0)
    ax.plot(places, middle, color=colour(1), marker="o", ms=3)
    ax.set(xlabel=f"predicted {name}", ylabel="residual")


def _binned(residuals: Residuals) -> np.ndarray:
    """For bins of equal size: the median prediction, and three quantiles of the residuals."""
    n_bins = int(np.clip(len(residuals.truth) // _LEAST_ROWS_IN_A_BIN, 1, _MOST_BINS))
    edges = np.quantile(residuals.predicted, np.arange(1, n_bins) / n_bins)
    bins, figures = edges.searchsorted(residuals.predicted), []
    for place in np.unique(bins):
        truth, predicted, copies = residuals.take(bins == place)
        quantiles = partial(np.quantile, method="inverted_cdf", weights=copies)
        figures.append([quantiles(predicted, 0.5), *quantiles(truth - predicted, [0.1, 0.5, 0.9])])
    return np.array(figures).T


def _draw_spread(residuals: Residuals, ax: Any) -> None:
    draw_histogram(residuals.truth - residuals.predicted, residuals.copies, ax)
    ax.set(xlabel="residual")
