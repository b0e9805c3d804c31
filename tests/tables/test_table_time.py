"""Holding out the latest rows, and folds that only look back."""

import re

import numpy as np
import polars as pl
import pytest
from commands import homes, refusal, run
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, TimeSeriesSplit

import separatrix
from separatrix import LogisticRegressionCV, TableClassifier, TableRegressor
from separatrix.tables.training.timeline import folds_in_time


def drifting(n=240):
    """Shuffled rows of 20 months, in whose last four the effect of x is reversed."""
    rng = np.random.default_rng(0)
    month, x = rng.permutation(n) % 20, rng.normal(size=n)
    day = pl.Series(np.datetime64("2022-11") + month.astype("m8[M]") + np.timedelta64(0, "D"))
    return pl.DataFrame({"when": day, "x": x, "y": (x > 0) ^ (month >= 16)})


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d.%m.%Y", "%Y%m", "%Y-%m", "%Y/%-m", "%YM%-m", "%b-%Y", "%B %Y"]
)
def test_the_latest_rows_are_held_out(form, tmp_path):
    frame = drifting().with_columns(pl.col("when").dt.strftime(form))
    frame.write_csv(data := tmp_path / "data.csv")
    output = run("train", data, "--target", "y", "--time", "when", "-o", tmp_path / "model").out
    model = separatrix.load(tmp_path / "model")
    assert (model.held_out_["rows"], model.held_out_["trained_on"]) == (48, 192)
    assert model.held_out_["accuracy"] < 0.1 and model.feature_names_in_.tolist() == ["x"]
    first = pl.select(pl.date(2024, 3, 1).dt.strftime(form)).item()
    assert f"'when' reaches {first}" in re.sub(r"\s+", " ", output)


def test_the_trial_is_a_fit_on_the_earlier_rows():
    frame = homes(200).with_columns(day=np.arange(200)[::-1])
    trial = TableRegressor(time="day", holdout=0.25).fit(frame, "price").held_out_
    earlier = TableRegressor(drop="day").fit(frame[50:], "price")
    assert trial["r2"] == pytest.approx(earlier.score(frame[:50], "price"))


def test_tuning_on_distinct_times_is_time_series_split():
    frame = drifting().with_columns(when=np.random.default_rng(1).permutation(240))
    tuner = LogisticRegressionCV(Cs=[0.01, 1], cv=3, tol=1e-10)
    found = TableClassifier(tuner, time="when", scale=False).fit(frame, "y").estimator_
    frame = frame.sort("when")
    tuner.set_params(cv=TimeSeriesSplit(3)).fit(frame[["x"]].to_numpy(), frame["y"])
    scores = [each.cv_results_["mean_test_score"] for each in (found, tuner)]
    assert_allclose(*scores, rtol=1e-4)
    assert found.cv == 3


@pytest.mark.parametrize("n_times", [2, 3, 50])
def test_no_fold_sees_its_own_time_or_a_later_one(n_times):
    times = np.random.default_rng(0).integers(0, n_times, 300)
    folds = folds_in_time(5, times, None)
    assert len(folds) == min(5, n_times - 1)
    assert all(times[train].max() < times[test].min() for train, test in folds)
    assert sum(map(len, folds[-1])) == 300


def test_a_label_that_only_the_latest_rows_have_is_missed():
    x = np.tile([-1.0, 1.0], 50) + np.arange(100) / 1000
    labels = np.where(np.arange(100) >= 90, "a", np.where(x > 0, "b", "c"))
    model = TableClassifier(time="t", holdout=0.2, costs={"a": 2})
    model.fit({"t": np.arange(100), "x": x, "y": labels}, "y")
    assert model.held_out_["accuracy"] == 0.5
    model.fit({"t": np.arange(100), "x": x, "y": np.where(labels == "a", "a", "b")}, "y")
    assert model.held_out_ is None


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["2024-01-05", None, "2024-01-07"], [], "Row 3, column 't': an empty cell is no time"),
        (["spring", "summer", "autumn"], [], "Row 2, column 't': 'spring' is not a date"),
        (["7", "7", "7"], [], "only one time"),
        (["1", "2", "3"], ["--group", "x"], "by group or by time"),
        (["1", "2", "3"], ["--weight", "t"], "both the weight and the time"),
    ],
)
def test_refusals(cells, options, message, tmp_path):
    pl.DataFrame({"t": cells, "x": [1, 5, 2], "y": [0, 1, 0]}).write_csv(data := tmp_path / "data")
    train = "train", data, "--target", "y", "--time", "t", "-o", tmp_path / "model"
    assert message in refusal(*train, *options)


def test_a_splitter_would_look_ahead():
    with pytest.raises(ValueError, match="cv as a number"):
        TableClassifier(LogisticRegressionCV(cv=KFold()), time="when").fit(drifting(), "y")
