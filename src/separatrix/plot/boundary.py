"""The boundary between the classes, in two dimensions."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from separatrix.plot.style import INK, add_legend, axes_for, colour, innermost, literal

_PADDING = 0.08
_MOST_POINTS = 5000
_MOST_IN_LEGEND = 10


def plot_boundary(model: Any, X: Any, y: Any, *, ax: Any = None, resolution: int = 200) -> Any:
    """Draw the rows, and the regions in which a fitted model predicts each class.

    An SVM also gets rings around its support vectors and, with two classes, its margins.

    Parameters
    ----------
    model : fitted classifier, or a pipeline that ends in one
    X : array or data frame with two columns
        A `LinearSVC` stores no rows, so it shows support vectors only among its training rows.
    y : array of shape (n_samples,)
    ax : matplotlib.axes.Axes, optional
    resolution : int, default=200
        The model is scored on a grid with this many points a side.
    """
    if len(np.shape(X)) != 2 or np.shape(X)[1] != 2:
        raise ValueError(f"plot_boundary needs exactly 2 columns, but X has shape {np.shape(X)}.")
    points, y = (
        np.asarray(X.toarray() if hasattr(X, "toarray") else X, float),
        np.asarray(y).ravel(),
    )
    if len(y) != len(points):
        raise ValueError(f"X has {len(points):,} rows and y has {len(y):,}.")
    names = list(getattr(X, "columns", []))

    def as_given(rows: np.ndarray) -> Any:
        return type(X)(dict(zip(names, rows.T, strict=True))) if names else rows

    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    padding = np.where(high > low, _PADDING * (high - low), 1.0)
    mesh = np.meshgrid(*np.linspace(low - padding, high + padding, resolution).T)
    grid = as_given(np.column_stack([side.ravel() for side in mesh]))
    scores = model.decision_function(grid)
    ax = axes_for(ax)
    _draw_regions(ax, mesh, scores, model)
    handles = _draw_points(ax, points, y, model.classes_)
    if hasattr(innermost(model), "margin_"):
        if scores.ndim == 1:
            handles += _draw_margins(ax, mesh, _uncalibrated(model, scores))
        if (vectors := _support_vectors(model, points, y, as_given)) is not None:
            ring = {"s": 70, "facecolors": "none", "edgecolors": INK, "linewidths": 0.7}
            handles.append(ax.scatter(*vectors.T, label="support vector", **ring))
    add_legend(ax, handles)
    ax.set(xlim=mesh[0][0, [0, -1]], ylim=mesh[1][[0, -1], 0])
    ax.set(**dict(zip(("xlabel", "ylabel"), map(literal, names or ["x0", "x1"]), strict=True)))
    return ax


def _draw_regions(ax: Any, mesh: Any, scores: np.ndarray, model: Any) -> None:
    if scores.ndim == 2 and getattr(innermost(model), "decision_function_shape", "") == "ovo":
        raise ValueError(
            "plot_boundary needs a score for each class: decision_function_shape='ovr'."
        )
    scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    for index in np.unique(scores.argmax(axis=1)):
        own = scores[:, index]
        lead = (own - np.where(own == first, second, first)).reshape(mesh[0].shape)
        ax.contourf(*mesh, lead, [0, np.inf], colors=[colour(index)], alpha=0.13)
        if lead.min() < 0 < lead.max():
            ax.contour(*mesh, lead, [0], colors=INK, linewidths=1.2)


def _draw_points(ax: Any, points: np.ndarray, y: np.ndarray, classes: np.ndarray) -> list[Any]:
    step, handles = -(-len(y) // _MOST_POINTS), []
    for index, label in enumerate(classes):
        own = points[y == label][::step]
        style = {"s": 16, "color": colour(index), "marker": "o^sDv"[index % 5], "linewidths": 0}
        handles.append(ax.scatter(*own.T, label=literal(label, 24), zorder=2, **style))
    return handles if len(handles) <= _MOST_IN_LEGEND else []


def _draw_margins(ax: Any, mesh: Any, scores: np.ndarray) -> list[Any]:
    if levels := [level for level in (-1, 1) if scores.min() < level < scores.max()]:
        lines = {"colors": INK, "linewidths": 0.8, "linestyles": "--"}
        ax.contour(*mesh, scores.reshape(mesh[0].shape), levels, **lines)
    return [Line2D([], [], color=INK, lw=0.8, ls="--", label="margin")] * bool(levels)


def _uncalibrated(model: Any, scores: np.ndarray) -> np.ndarray:
    """The margins lie where the SVM's own score is ±1, whatever its probabilities are there."""
    calibration = getattr(getattr(innermost(model), "model_", None), "calibration", None)
    if calibration is None:
        return scores
    if (stakes := getattr(model, "stakes_", None)) is not None:
        scores = scores - np.log(stakes[1] / stakes[0])
    order = getattr(model, "order_", None)  # the SVM's own score favours the event
    sign = 1 if order is None or order[0] == 0 else -1
    return (scores - sign * calibration[1, 0]) / (calibration[0, 0] or np.nan)


def _support_vectors(model: Any, points: np.ndarray, y: np.ndarray, as_given: Any) -> Any:
    classifier = innermost(model)
    if classifier is model and hasattr(model, "support_vectors_"):
        vectors = model.support_vectors_
        return vectors.toarray() if hasattr(vectors, "toarray") else np.asarray(vectors)
    support = getattr(classifier, "support_", None)
    if support is None or not len(support) or support.max() >= len(points):
        return None
    if len(model.classes_) == 2:
        scores = _uncalibrated(model, model.decision_function(as_given(points[support])))
        if (np.where(y[support] == model.classes_[1], scores, -scores) > 1.1).any():
            return None  # these are not the training rows
    return points[support]
