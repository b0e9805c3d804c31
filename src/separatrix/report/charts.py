"""The report's own pictures, each on an `ax`, and their conversion to a part of a page."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from html import escape
from io import BytesIO
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from sklearn import metrics

from separatrix.models.scores import probabilities
from separatrix.plot.style import FAINT, INK, add_legend, colour, literal
from separatrix.report import html
from separatrix.report.effects import Effects
from separatrix.tables.training.evaluation import Outcomes

SMALL, MEDIUM = (3.4, 3.2), (5.6, 3.6)
MOST_CURVES = 6
_MOST_POINTS = 1000
_LEAST_TELLING_RECALL = 0.05
_STYLE = {
    "svg.fonttype": "none",  # the browser has fonts for every script, and Matplotlib has not
    "svg.hashsalt": "separatrix",  # the same input gives the same page
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def picture(draw: Callable[[Any], Any], name: str, caption: str, size: tuple[float, float]) -> str:
    return html.figure(_image(draw, name, size), caption)


def _image(draw: Callable[[Any], Any], description: str, size: tuple[float, float]) -> str:
    """An <img> of what `draw` puts on an `ax`. As an image, an SVG can run and fetch nothing."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, svg = Figure(size, layout="compressed"), BytesIO()
        draw(figure.subplots())
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    source = b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{source}">'


def _ranks(outcomes: Outcomes) -> Callable[[int], np.ndarray]:
    """For a class, the scores that rank it against the rest."""
    scores = outcomes.scores
    if scores.ndim == 1:
        return lambda place: scores if place else -scores
    ranks = probabilities(scores) if outcomes.probabilistic else scores
    return lambda place: ranks[:, place]


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points at even distances along the curve, so that its steep parts keep their shape."""
    distance = np.append(0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y))))
    marks = np.linspace(0, distance[-1], _MOST_POINTS)
    kept = np.unique(np.searchsorted(distance, marks)) if len(x) > _MOST_POINTS else slice(None)
    return x[kept], y[kept]


def draw_roc(outcomes: Outcomes, places: Sequence[int], ax: Any) -> None:
    """A curve for each of these classes, with a dot where the model's own decisions lie."""
    handles, ranks, copies = [], _ranks(outcomes), outcomes.copies
    for index, place in enumerate(places):
        actual, chosen = outcomes.truth == place, outcomes.predicted == place
        x, y, _ = metrics.roc_curve(actual, ranks(place), sample_weight=copies)
        label = f"{literal(outcomes.classes[place], 20)} (area {metrics.auc(x, y):.3f})"
        handles += ax.plot(*_thinned(x, y), color=colour(index), label=label)
        _dot(ax, index, _share(chosen, ~actual, copies), _share(chosen, actual, copies))
    ax.plot([0, 1], [0, 1], color=FAINT, lw=0.8, ls="--")
    ax.set(xlabel="false positive rate", ylabel="true positive rate (recall)")
    ax.set(xlim=_limits(0, 1), ylim=_limits(0, 1))
    add_legend(ax, handles, loc="lower right")


def draw_precision(outcomes: Outcomes, places: Sequence[int], ax: Any) -> None:
    """As `draw_roc`, with precision against recall."""
    handles, ranks, copies, top = [], _ranks(outcomes), outcomes.copies, 0.0
    for index, place in enumerate(places):
        actual, chosen = outcomes.truth == place, outcomes.predicted == place
        y, x, _ = metrics.precision_recall_curve(actual, ranks(place), sample_weight=copies)
        label = f"{literal(outcomes.classes[place], 20)} (area {-np.diff(x) @ y[:-1]:.3f})"
        y[-1] = y[-2]  # with nothing chosen there is no precision
        handles += ax.plot(
            *_thinned(x, y), color=colour(index), drawstyle="steps-post", label=label
        )
        _dot(ax, index, _share(chosen, actual, copies), precision := _share(actual, chosen, copies))
        if len(outcomes.classes) == 2:
            ax.axhline(np.average(actual, weights=copies), color=FAINT, lw=0.8, ls="--")
        # The first few rows' precision is chance, and would flatten a rare class's whole curve.
        top = np.nanmax([top, precision, y[x >= _LEAST_TELLING_RECALL].max()])
    ax.set(xlabel="recall", ylabel="precision")
    ax.set(xlim=_limits(0, 1), ylim=_limits(0, min(1.0, 1.5 * top)))
    add_legend(ax, handles, loc="best")


def _share(marked: np.ndarray, among: np.ndarray, copies: np.ndarray | None) -> float:
    weights = None if copies is None else copies[among]
    return float(np.average(marked[among], weights=weights)) if among.any() else np.nan


def _dot(ax: Any, index: int, x: float, y: float) -> None:
    ax.plot(x, y, "o", color=colour(index), mec="white", ms=7, zorder=3)


def _limits(lowest: float, highest: float) -> tuple[float, float]:
    margin = 0.02 * (highest - lowest)
    return lowest - margin, highest + margin


def draw_calibration(outcomes: Outcomes, place: int, ax: Any) -> None:
    """Rows in bins of equal size, each with Wilson's 95% interval for its share.

    With two classes it is of the one at `place`, and with more, of each row's likeliest.
    """
    chances = probabilities(outcomes.scores)
    is_binary = outcomes.scores.ndim == 1
    claimed = chances[:, place] if is_binary else chances.max(axis=1)
    happened = outcomes.truth == (place if is_binary else chances.argmax(axis=1))
    copies = np.ones(len(claimed)) if outcomes.copies is None else outcomes.copies
    n_bins = int(np.clip(copies.sum() // 20, 1, 10))
    # Rows with equal probabilities share a bin, or the file's order would show as an error.
    edges = np.quantile(claimed, np.arange(n_bins) / n_bins, method="inverted_cdf", weights=copies)
    bins = np.unique(np.searchsorted(edges[1:], claimed), return_inverse=True)[1]
    counts = np.bincount(bins, copies)
    x, y = (np.bincount(bins, copies * each) / counts for each in (claimed, happened))
    middle = (counts * y + 1.92) / (counts + 3.84)
    reach = 1.96 * np.sqrt(counts * y * (1 - y) + 0.96) / (counts + 3.84)
    ax.plot([0, 1], [0, 1], color=FAINT, lw=0.8, ls="--")
    ax.vlines(x, middle - reach, middle + reach, color=colour(0), lw=0.8)
    ax.plot(x, y, color=colour(0), marker="o", ms=4)
    subject = literal(outcomes.classes[place], 20) if is_binary else "the likeliest class"
    ax.set(xlabel=f"predicted probability of {subject}", ylabel="observed share")
    shown = np.concatenate([x, middle - reach, middle + reach])
    ax.set(xlim=_limits(shown.min(), shown.max()), ylim=_limits(shown.min(), shown.max()))


def draw_histogram(values: np.ndarray, copies: np.ndarray | None, ax: Any) -> list[Any]:
    """The bars, with an edge at 0. A few far values join the end ones, or all would be one bar."""
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    if (values < 0).any():  # which must show as such, however few
        low = min(low, values[values < 0].max())
    width = (high - low) / np.clip(np.sqrt(len(values)), 5, 40) or abs(high) / 10 or 1.0
    places = np.floor(values.clip(low, high) / width)
    counts = np.bincount((places - places.min()).astype(np.intp), copies)
    starts = (places.min() + np.arange(len(counts))) * width
    bars = ax.bar(starts, counts, width, align="edge", color=colour(0), ec="white", lw=0.3)
    ax.axvline(0, color=INK, lw=0.8)
    ax.locator_params(nbins=5)
    ax.set(ylabel="rows")
    return list(bars)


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
