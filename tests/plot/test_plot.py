"""The pictures put their lines and marks where the model says."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx
from separatrix.plot import plot_boundary, plot_convergence, plot_path, plot_tuning

X, y = make_blobs(80, centers=[(0, 0), (3, 2)], random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def lines(ax):
    """The points of each contour line, by level."""
    sets = [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]
    return {v: path.vertices for s in sets for v, path in zip(s.levels, s.get_paths(), strict=True)}


def rings(ax):
    return [each.get_offsets() for each in ax.collections if each.get_label() == "support vector"]


@pytest.mark.parametrize(
    "model", [sx.LinearSVC(loss="hinge"), sx.SVC(), make_pipeline(StandardScaler(), sx.SVC())]
)
def test_an_svms_boundary_margins_and_support_vectors(model, ax):
    assert plot_boundary(model.fit(X, y), X, y, ax=ax) is ax
    assert lines(ax).keys() == {-1, 0, 1}
    for level, points in lines(ax).items():
        assert_allclose(model.decision_function(points), level, atol=0.01)
    assert_array_equal(rings(ax)[0], X[(model[-1] if hasattr(model, "steps") else model).support_])


def test_calibration_does_not_move_the_margins(ax):
    plot_boundary(sx.SVC(probability=True).fit(X, y), X, y, ax=ax)
    assert_allclose(sx.SVC().fit(X, y).decision_function(lines(ax)[1]), 1, atol=0.01)


def test_other_rows_get_no_rings(ax):
    plot_boundary(sx.LinearSVC().fit(X, y), X[::-1], y[::-1], ax=ax)
    assert not rings(ax)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("model", [sx.LogisticRegression(), sx.TableClassifier()])
def test_frames_and_many_classes(frame, model, ax):
    table = frame({"$x_{": X[:, 0], "cost in $": X[:, 1]})
    labels = np.array(["_a", "b", "$c^$"])[np.where(X[:, 1] > 2.5, 2, y)]
    plot_boundary(model.fit(table, labels), table, labels, ax=ax)
    ax.figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == 3
    assert lines(ax).keys() == {0}


@pytest.mark.parametrize(("unit", "aspect"), [(1, 1), (2, 1), (100, "auto")])
def test_the_axes_are_equal_where_the_scales_allow(unit, aspect, ax):
    rows = X * [unit, 1]
    assert plot_boundary(sx.LinearSVC().fit(rows, y), rows, y, ax=ax).get_aspect() == aspect


@pytest.mark.parametrize("unit", [1, 100])
def test_w_starts_on_the_boundary_and_points_along_the_weights(unit, ax):
    rows = X * [unit, 1] + 50
    model = make_pipeline(StandardScaler(), sx.LinearSVC()).fit(rows, y)
    arrow = plot_boundary(model, rows, y, weights=True, ax=ax).texts[0]
    assert model.decision_function([arrow.xyann]) == pytest.approx(0, abs=1e-9)
    stretch = np.subtract(arrow.xy, arrow.xyann) / (model[1].coef_[0] / model[0].scale_)
    assert stretch[0] == pytest.approx(stretch[1]) and stretch[0] > 0


@pytest.mark.parametrize(("asked", "levels"), [(True, {0.1, 0.25, 0.75, 0.9}), ([0.6], {0.6})])
def test_probability_contours(asked, levels, ax):
    model = sx.LogisticRegression().fit(X, y)
    plot_boundary(model, X, y, probabilities=asked, ax=ax)
    assert lines(ax).keys() == levels | {0}
    for level in levels:
        assert_allclose(model.predict_proba(lines(ax)[level])[:, 1], level, atol=0.01)


def test_the_loss_curve(ax):
    model = sx.SigmoidPerceptron().fit(X, y)
    assert_array_equal(plot_convergence(model, ax=ax).lines[0].get_ydata(), model.loss_curve_)


@pytest.mark.parametrize("model", [sx.LogisticRegression(), sx.LinearSVC(), sx.SVC(tol=1e-6)])
def test_the_gap_closes_and_the_model_is_left_alone(model, ax):
    assert plot_convergence(model, X, y, ax=ax).lines[-1].get_ydata()[0] <= 1e-6
    assert not hasattr(model, "classes_")


def test_the_path_holds_the_weights_at_each_c(ax):
    line = plot_path(sx.LogisticRegression(l1_ratio=1), X, y, ax=ax).lines[0]
    assert (line.get_label(), line.get_ydata()[0]) == ("x0", 0)
    expected = sx.LogisticRegression(l1_ratio=1, C=line.get_xdata()[20]).fit(X, y)
    assert line.get_ydata()[20] == pytest.approx(expected.coef_[0, 0], rel=1e-3)


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_the_path_has_no_flat_ends_and_its_legend_covers_nothing(layout):
    ax = plot_path(sx.LogisticRegression(l1_ratio=1), X, y, ax=Figure(layout=layout).subplots())
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    assert ax.bbox.x1 <= legend.x0 < legend.x1 <= ax.figure.bbox.x1
    Cs, weights = ax.lines[0].get_data()
    shown = np.interp(np.geomspace(*ax.get_xlim(), 6), Cs, weights)
    assert np.abs(np.diff(shown)).min() > 0.005 * np.ptp(weights)
    assert np.ptp(shown) > 0.95 * np.ptp(weights)


def test_the_tuning_curve(ax):
    model = sx.LinearSVCCV(Cs=[1.0, 1e-4, 0.01]).fit(X, y)
    means = plot_tuning(model, ax=ax).lines[0].get_ydata()
    assert_array_equal(means, model.cv_results_["mean_test_score"][[1, 2, 0]])


def test_the_tuning_heat_map(ax):
    model = sx.SVCCV(Cs=[0.01, 1.0, 100.0], gammas=[0.1, 30.0], cv=2).fit(X, y)
    means = plot_tuning(model, ax=ax).images[0].get_array()
    assert_array_equal(means.T.ravel(), model.cv_results_["mean_test_score"])


def test_bad_calls(ax):
    model = sx.LogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match="exactly 2 columns"):
        plot_boundary(model, np.c_[X, X], y, ax=ax)
    with pytest.raises(ValueError, match="between 0 and 1"):
        plot_boundary(model, X, y, probabilities=[50], ax=ax)
    with pytest.raises(ValueError, match="predict_proba"):
        plot_boundary(sx.LinearSVC().fit(X, y), X, y, probabilities=True, ax=ax)
    with pytest.raises(ValueError, match="linear in the columns"):
        plot_boundary(sx.SVC().fit(X, y), X, y, weights=True, ax=ax)
    with pytest.raises(ValueError, match="Give X and y"):
        plot_convergence(model, ax=ax)
    with pytest.raises(ValueError, match="LogisticRegression or LinearSVC"):
        plot_path(sx.SVC(), X, y, ax=ax)
    with pytest.raises(ValueError, match="takes a fitted LogisticRegressionCV"):
        plot_tuning(model, ax=ax)
