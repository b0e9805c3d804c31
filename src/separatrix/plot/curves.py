"""How a fit closes in on its optimum, and how the model and its score change with C."""

from typing import Any

import numpy as np
from sklearn.base import clone

from separatrix.estimators.linear.logistic import LogisticRegression
from separatrix.estimators.linear.svc import LinearSVC
from separatrix.estimators.model_selection.logistic_path import path_of
from separatrix.plot.style import FAINT, INK, add_legend, axes_for, colour, innermost, literal
from separatrix.progress import Progress, listening

_FLOOR = 1e-16  # a gap of zero has no place on a logarithmic axis
_NAMED_COLUMNS, _MOST_COLUMNS = 8, 200
_POINTS = 60


def plot_convergence(model: Any, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw the perceptron's loss by epoch, or any other model's duality gap by iteration.

    Given `X` and `y`, it fits a copy of `model` and watches. A fitted perceptron needs neither.
    """
    steps: list[Progress] = []
    if X is not None:
        with listening(steps.append):
            model = clone(model).fit(X, y)
    classifier = innermost(model)
    if X is None and not hasattr(classifier, "loss_curve_"):
        raise ValueError("Only a fitted perceptron keeps its history. Give X and y as well.")
    ax = axes_for(ax)
    ax.xaxis.get_major_locator().set_params(integer=True)
    if hasattr(classifier, "loss_curve_"):
        ax.plot(range(1, len(classifier.loss_curve_) + 1), classifier.loss_curve_, color=colour(0))
        ax.set(xlabel="epoch", ylabel="mean log loss")
        return ax
    # Subproblems, one for each class or pair, report side by side: show the widest gap.
    widest: dict[int, float] = {}
    for step in steps:
        widest[step.iteration] = max(widest.get(step.iteration, _FLOOR), step.relative_gap)
    last, handles = max(widest, default=0), []
    if widest:
        line = {"color": colour(0), "marker": ".", "label": "during the fit"}
        handles += ax.plot(*zip(*sorted(widest.items()), strict=True), **line)
        handles.append(ax.axhline(max(steps[0].tol, _FLOOR), color=FAINT, ls="--", label="tol"))
    if np.isfinite(gap := classifier.certificate_.relative_gap):
        mark = {"color": colour(1), "ms": 11, "label": "certificate"}
        handles += ax.plot(last, max(gap, _FLOOR), "*", **mark)
    ax.set(xlabel="iteration", ylabel="relative duality gap", yscale="log")
    add_legend(ax, handles)
    return ax


def plot_path(
    model: Any, X: Any, y: Any, *, Cs: Any = None, label: Any = None, ax: Any = None
) -> Any:
    """Draw each weight of a linear model against C, and name the largest.

    Parameters
    ----------
    model : LogisticRegression or LinearSVC
        Its arguments hold at each C, and its own C is marked.
    X, y : the training rows
    Cs : list of float, optional
        By default, 60 values, chosen as `logistic_path` does.
    label : optional
        With three or more classes, whose weights to draw. By default, the last class's.
    ax : matplotlib.axes.Axes, optional
    """
    is_automatic = Cs is None
    if type(model) not in (LogisticRegression, LinearSVC) or getattr(model, "firth", False):
        raise ValueError("plot_path takes a LogisticRegression or LinearSVC that has a penalty.")
    path = path_of(clone(model), X, y, None, _POINTS if Cs is None else np.sort(Cs))
    Cs, classes = path.Cs, path.classes.tolist()[-path.coefs.shape[1] :]
    if label is not None and label not in classes:
        raise ValueError(f"label must be one of {classes}. Got {label!r}.")
    place = -1 if label is None else classes.index(label)
    weights = path.coefs[:, place]
    order = np.argsort(-np.abs(weights).mean(axis=0), kind="stable")[:_MOST_COLUMNS]
    names = path.feature_names
    ax, handles = axes_for(ax), []
    ax.plot(Cs, weights[:, order[_NAMED_COLUMNS:]], color=FAINT, lw=0.5)
    for index, column in enumerate(order[:_NAMED_COLUMNS]):
        name = f"x{column}" if names is None else literal(names[column], 24)
        handles += ax.plot(Cs, weights[:, column], color=colour(index), label=name)
    if Cs[0] <= (C := model._objective().C) <= Cs[-1]:
        ax.axvline(C, color=INK, lw=0.8, ls=":")
    ax.set(xscale="log", xlabel="C", ylabel=f"weight towards {literal(classes[place])}")
    if is_automatic:
        _show_where_weights_change(ax, Cs, weights)
    add_legend(ax, handles, beside=True)
    return ax


def plot_tuning(model: Any, *, ax: Any = None) -> Any:
    """Draw a fitted tuner's mean score: a curve against C, or a heat map if it searched two things.

    The curve's band is one standard error of the mean over the folds.
    """
    tuner = innermost(model)
    if not hasattr(tuner, "cv_results_"):
        raise ValueError("plot_tuning takes a fitted LogisticRegressionCV, LinearSVCCV or SVCCV.")
    results, ax = tuner.cv_results_, axes_for(ax)
    usual = "accuracy" if hasattr(tuner, "classes_") else "r2"
    title = f"cross-validated {getattr(tuner, 'scoring_', tuner.scoring) or usual}"
    title = "cross-validated score" if callable(tuner.scoring) else title
    searched = [name for name in tuner.best_params_ if len(set(results[f"param_{name}"])) > 1]
    if len(searched) >= 2:
        _draw_heat_map(ax, tuner, searched, title)
        return ax
    [name] = searched or ["C"]
    order = np.argsort(results[f"param_{name}"])
    values, means = results[f"param_{name}"][order], results["mean_test_score"][order]
    errors = results["std_test_score"][order] / np.sqrt(max(tuner.n_splits_ - 1, 1))
    ax.fill_between(values, means - errors, means + errors, color=colour(0), alpha=0.15, lw=0)
    ax.plot(values, means, color=colour(0), marker=".")
    best = tuner.best_params_[name]
    star = ax.plot(
        best, tuner.best_score_, "*", color=colour(1), ms=13, label=f"{name} = {best:.3g}"
    )
    ax.set(xscale="linear" if name in ("l1_ratio", "epsilon") else "log", xlabel=name, ylabel=title)
    add_legend(ax, star)
    return ax


def _draw_heat_map(ax: Any, tuner: Any, names: list[str], title: str) -> None:
    """Of three things, epsilon is held at its best value."""
    results, shown = tuner.cv_results_, slice(None)
    if len(names) > 2:
        epsilon, names = tuner.best_params_["epsilon"], ["C", "gamma"]
        shown = results["param_epsilon"] == epsilon
        ax.set_title(f"at epsilon = {epsilon:.3g}", fontsize="medium")
    (across, columns), (up, rows) = (
        np.unique(results[f"param_{name}"], return_inverse=True) for name in names
    )
    means = np.full((len(up), len(across)), np.nan)
    means[rows[shown], columns[shown]] = results["mean_test_score"][shown]
    # A few hopeless corners would take all the colours, and hide the differences that matter.
    floor = np.nanquantile(means, 0.25)
    image = ax.imshow(means, origin="lower", aspect="auto", cmap="Blues", vmin=floor)
    ax.figure.colorbar(image, ax=ax, label=title, extend="min")
    best = tuner.best_index_
    ax.plot(columns[best], rows[best], "*", color=colour(1), mec="white", ms=15)
    ax.set_xticks(range(len(across)), [f"{value:.3g}" for value in across], rotation=45)
    ax.set_yticks(range(len(up)), [f"{value:.3g}" for value in up])
    ax.set(xlabel=names[0], ylabel=names[1])


def _show_where_weights_change(ax: Any, Cs: np.ndarray, weights: np.ndarray) -> None:
    """Cut off the flat ends, where no weight moves by a hundredth of the picture's height."""
    visible = 0.01 * np.ptp(weights)
    has_left = np.flatnonzero(np.abs(weights - weights[0]).max(axis=1) > visible)
    on_its_way = np.flatnonzero(np.abs(weights - weights[-1]).max(axis=1) > visible)
    if len(has_left) and len(on_its_way):
        ax.set_xlim(Cs[has_left[0] - 1], Cs[on_its_way[-1] + 1])
