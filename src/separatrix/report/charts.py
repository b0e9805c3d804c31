"""The report's own pictures, each on an `ax`, and their conversion to a part of a page."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from html import escape
from io import BytesIO
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from sklearn import metrics

from separatrix.estimators.evaluation import Outcomes
from separatrix.models.scores import probabilities
from separatrix.plot.style import FAINT, INK, add_legend, colour, literal
from separatrix.report.effects import Effects

MOST_CURVES = 6
_MOST_POINTS = 1000
_STYLE = {
    "svg.fonttype": "none",  # the browser has fonts for every script, and Matplotlib has not
    "svg.hashsalt": "separatrix",  # the same input gives the same page
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def image(draw: Callable[[Any], Any], description: str, size: tuple[float, float]) -> str:
    """An <img> of what `draw` puts on an `ax`. As an image, an SVG can run and fetch nothing."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, svg = Figure(size, layout="constrained"), BytesIO()
        draw(figure.subplots())
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    source = b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{source}">'


def _contests(outcomes: Outcomes) -> list[tuple[int, np.ndarray]]:
    """The classes that get a curve, each with the scores that rank it against the rest."""
    scores = outcomes.scores
    if scores.ndim == 1:
        return [(1, scores)]
    counts = np.bincount(outcomes.truth)
    common = np.sort(np.argsort(-counts, kind="stable")[:MOST_CURVES])
    ranks = probabilities(scores) if outcomes.probabilistic else scores
    return [(place, ranks[:, place]) for place in common if counts[place]]


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points at even distances along the curve, so that its steep parts keep their shape."""
    distance = np.append(0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y))))
    marks = np.linspace(0, distance[-1], _MOST_POINTS)
    kept = np.unique(np.searchsorted(distance, marks)) if len(x) > _MOST_POINTS else slice(None)
    return x[kept], y[kept]


def draw_ranking(outcomes: Outcomes, by_precision: bool, ax: Any) -> None:
    """The ROC or the precision-recall curves, with a dot where the model's own decisions lie."""
    handles = []
    for index, (place, scores) in enumerate(_contests(outcomes)):
        actual, chosen = outcomes.truth == place, outcomes.predicted == place
        recall = chosen[actual].mean()
        if by_precision:
            y, x, _ = metrics.precision_recall_curve(actual, scores)
            area, dot = (
                -np.diff(x) @ y[:-1],
                (recall, actual[chosen].mean() if chosen.any() else np.nan),
            )
            ax.axhline(
                actual.mean(), color=FAINT, lw=0.8, ls="--", visible=scores is outcomes.scores
            )
        else:
            x, y, _ = metrics.roc_curve(actual, scores)
            area, dot = metrics.auc(x, y), (chosen[~actual].mean(), recall)
        label = f"{literal(outcomes.classes[place], 20)} (area {area:.3f})"
        steps = "steps-post" if by_precision else "default"
        handles += ax.plot(*_thinned(x, y), color=colour(index), drawstyle=steps, label=label)
        ax.plot(*dot, "o", color=colour(index), mec="white", ms=7, zorder=3)
    if by_precision:
        ax.set(xlabel="recall", ylabel="precision")
    else:
        ax.plot([0, 1], [0, 1], color=FAINT, lw=0.8, ls="--")
        ax.set(xlabel="false positive rate", ylabel="true positive rate (recall)")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    add_legend(ax, handles, loc="best" if by_precision else "lower right")


def draw_calibration(outcomes: Outcomes, ax: Any) -> None:
    """Rows in bins of equal size, each with Wilson's 95% interval for its share."""
    chances = probabilities(outcomes.scores)
    is_binary = outcomes.scores.ndim == 1
    claimed = chances[:, 1] if is_binary else chances.max(axis=1)
    happened = outcomes.truth == (1 if is_binary else chances.argmax(axis=1))
    n_bins = int(np.clip(len(claimed) // 20, 1, 10))
    # Rows with equal probabilities share a bin, or the file's order would show as an error.
    edges = np.quantile(claimed, np.arange(1, n_bins) / n_bins)
    _, bins, counts = np.unique(np.searchsorted(edges, claimed), False, True, True)
    x, y = np.bincount(bins, claimed) / counts, np.bincount(bins, happened) / counts
    middle = (counts * y + 1.92) / (counts + 3.84)
    reach = 1.96 * np.sqrt(counts * y * (1 - y) + 0.96) / (counts + 3.84)
    ax.plot([0, 1], [0, 1], color=FAINT, lw=0.8, ls="--")
    ax.vlines(x, middle - reach, middle + reach, color=colour(0), lw=0.8)
    ax.plot(x, y, color=colour(0), marker="o", ms=4)
    subject = literal(outcomes.classes[1], 20) if is_binary else "the likeliest class"
    ax.set(xlabel=f"predicted probability of {subject}", ylabel="observed share")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def draw_effects(effects: Effects, ax: Any) -> None:
    places = np.arange(len(effects.names))
    ax.barh(places, effects.sizes, 0.65, color=[colour(int(size < 0)) for size in effects.sizes])
    if effects.bounds is not None:
        ax.hlines(places, *effects.bounds, color=INK, lw=1)
    ax.axvline(0, color=INK, lw=0.8)
    ax.set_yticks(places, [literal(name, 64) for name in effects.names])
    ax.set(ylim=(len(places) - 0.4, -0.6), xlabel=literal(effects.measure, 80))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
