"""The boundary between the classes, in two dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from separatrix.plot.style import INK, add_legend, axes_for, colour, innermost, literal

_PADDING = 0.08
_MOST_POINTS = 5000
_MOST_IN_LEGEND = 10
_MOST_UNEQUAL = 4.0  # the ratio of the columns' ranges up to which both axes get one scale
_NARROWEST = 0.7  # such a picture's short side, as a share of its long one
_ARROW = 0.2  # w's length, as a share of the picture
_PROBABILITIES = (0.1, 0.25, 0.75, 0.9)


def plot_boundary(
    model: Any,
    X: Any,
    y: Any,
    *,
    weights: bool = False,
    probabilities: bool | Sequence[float] = False,
    ax: Any = None,
    resolution: int = 200,
) -> Any:
    """Draw the rows, and the regions in which a fitted model predicts each class.

    An SVM also gets rings around its support vectors and, with two classes, its margins. Both axes
    have the same scale, so that right angles look right, unless one column's range is more than
    four times the other's.

    Parameters
    ----------
    model : fitted classifier, or a pipeline that ends in one
    X : array or data frame with two columns
        A `LinearSVC` stores no rows, so it shows support vectors only among its training rows.
    y : array of shape (n_samples,)
    weights : bool, default=False
        Draw w's direction as an arrow from the boundary. It needs two classes and a linear model.
    probabilities : bool or list of float, default=False
        Draw contours of the positive class's probability: at these values, or at 0.1, 0.25, 0.75
        and 0.9. With more classes, they are of the likeliest class's.
    ax : matplotlib.axes.Axes, optional
    resolution : int, default=200
        The model is scored on a grid with this many points a side.
    """
    if len(np.shape(X)) != 2 or np.shape(X)[1] != 2:
        raise ValueError(f"plot_boundary needs exactly 2 columns, but X has shape {np.shape(X)}.")
    points = np.asarray(X.toarray() if hasattr(X, "toarray") else X, float)
    y = np.asarray(y).ravel()
    if len(y) != len(points):
        raise ValueError(f"X has {len(points):,} rows and y has {len(y):,}.")
    names = list(getattr(X, "columns", []))

    def as_given(rows: np.ndarray) -> Any:
        return type(X)(dict(zip(names, rows.T, strict=True))) if names else rows

    centre, spans, is_equal = _view(points)
    mesh = np.meshgrid(*np.linspace(centre - spans / 2, centre + spans / 2, resolution).T)
    grid = np.column_stack([side.ravel() for side in mesh])
    scores = model.decision_function(as_given(grid))
    levels = _levels(model, probabilities)
    plane = _plane((grid - centre) / spans, scores) if weights else None
    ax = axes_for(ax)
    _draw_regions(ax, mesh, scores, model)
    if levels:
        _draw_probabilities(ax, mesh, model.predict_proba(as_given(grid)), levels)
    if plane is not None:
        _draw_weights(ax, plane, centre, spans)
    handles = _draw_points(ax, points, y, model.classes_)
    if hasattr(innermost(model), "margin_"):
        if scores.ndim == 1:
            handles += _draw_margins(ax, mesh, _uncalibrated(model, scores))
        if (vectors := _support_vectors(model, points, y, as_given)) is not None:
            ring = {"facecolors": "none", "edgecolors": INK, "linewidths": 0.7}
            area = 4.4 * _dot_area(points)
            handles.append(ax.scatter(*vectors.T, area, label="support vector", **ring))
    add_legend(ax, handles)
    ax.set(xlim=mesh[0][0, [0, -1]], ylim=mesh[1][[0, -1], 0])
    ax.set_aspect("equal" if is_equal else "auto")
    ax.set(**dict(zip(("xlabel", "ylabel"), map(literal, names or ["x0", "x1"]), strict=True)))
    return ax


def _view(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The picture's centre, its width and height, and whether they are drawn to one scale."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    spans = (1 + 2 * _PADDING) * (high - low)
    spans[spans == 0] = spans.max() or 2.0
    if is_equal := bool(spans.max() <= _MOST_UNEQUAL * spans.min()):
        spans = np.maximum(spans, _NARROWEST * spans.max())
    return (low + high) / 2, spans, is_equal


def _levels(model: Any, probabilities: bool | Sequence[float]) -> list[float]:
    if isinstance(probabilities, bool):
        probabilities = _PROBABILITIES * probabilities
    levels = np.unique(probabilities).tolist()
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"probabilities must lie between 0 and 1. Got {probabilities!r}.")
    if levels and not hasattr(model, "predict_proba"):
        raise ValueError("probabilities needs a model with predict_proba, and this one has none.")
    return levels


def _plane(places: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The score's two slopes and its offset. Read off the grid, they hold for a pipeline too."""
    if scores.ndim == 1:
        design = np.c_[places, np.ones(len(places))]
        plane = np.linalg.lstsq(design, scores)[0]
        if np.abs(design @ plane - scores).max() <= 1e-6 * np.abs(scores).max():
            return plane
    raise ValueError("weights=True needs two classes, and a score that is linear in the columns.")


def _draw_weights(ax: Any, plane: np.ndarray, centre: np.ndarray, spans: np.ndarray) -> None:
    slopes, offset = plane[:2], plane[2]
    if np.abs(slopes).sum() <= 2 * abs(offset):  # the boundary is out of sight, or w is zero
        return
    w = slopes / spans
    direction = w / np.linalg.norm(w / spans)
    foot = centre - spans * offset * slopes / (slopes @ slopes)
    arrow = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", foot + _ARROW * direction, foot, arrowprops=arrow, annotation_clip=False)
    label = {"ha": "center", "va": "center", "color": INK, "weight": "bold", "clip_on": True}
    ax.text(*(foot + 1.15 * _ARROW * direction), "w", **label)


def _draw_probabilities(ax: Any, mesh: Any, by_class: np.ndarray, levels: list[float]) -> None:
    shown = by_class[:, 1] if by_class.shape[1] == 2 else by_class.max(axis=1)
    if levels := [level for level in levels if shown.min() < level < shown.max()]:
        lines = {"colors": INK, "linewidths": 0.7, "linestyles": ":"}
        contours = ax.contour(*mesh, shown.reshape(mesh[0].shape), levels, **lines)
        ax.clabel(contours, fmt="%g", fontsize="x-small")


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


def _dot_area(points: np.ndarray) -> int:
    return 36 if len(points) <= 30 else 16


def _draw_points(ax: Any, points: np.ndarray, y: np.ndarray, classes: np.ndarray) -> list[Any]:
    step, handles = -(-len(y) // _MOST_POINTS), []
    for index, label in enumerate(classes):
        own = points[y == label][::step]
        style = {"color": colour(index), "marker": "o^sDv"[index % 5], "linewidths": 0}
        handles.append(
            ax.scatter(*own.T, _dot_area(points), label=literal(label, 24), zorder=2, **style)
        )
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
