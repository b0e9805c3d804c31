"""`TableRegressor` and `TableOutlierDetector`, against scikit-learn's own preprocessing."""

import numpy as np
import polars as pl
import pytest
from commands import homes
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from separatrix import SVC, SVR, LinearSVR, OneClassSVM, TableOutlierDetector, TableRegressor


def by_hand(estimator):
    columns = make_column_transformer((StandardScaler(), ["area"]), (OneHotEncoder(), ["town"]))
    return make_pipeline(columns, estimator)


def test_a_regression_is_the_usual_pipeline_on_a_standardised_target():
    frame, new = homes(), homes(30, 1)
    usual = TransformedTargetRegressor(by_hand(svm.SVR(tol=1e-7)), transformer=StandardScaler())
    usual.fit(frame.drop("price").to_pandas(), frame["price"])
    model = TableRegressor(SVR(tol=1e-10)).fit(frame, "price")
    expected = usual.predict(new.to_pandas())
    assert_allclose(model.predict(new), expected, rtol=1e-4)
    assert model.score(new, "price") == pytest.approx(r2_score(new["price"], expected), abs=1e-5)
    assert model.certificate_.status == "optimal"


def test_coefficients_are_in_the_files_units():
    frame = homes()
    model = TableRegressor().fit(frame.drop("price"), frame["price"].to_numpy())
    found = model.coefficients()
    assert found["area"] == pytest.approx(40_000, rel=0.01)
    assert found["town=Bern (against Aix)"] == pytest.approx(1e6, rel=0.03)
    [predicted] = model.predict({"area": 100, "town": "Aix"})
    assert predicted == pytest.approx(found["(intercept)"] + 100 * found["area"])


def test_without_scaling_it_is_the_bare_estimator():
    X = homes().select("area", y=pl.col("price") / 1e6)
    bare = SVR(tol=1e-9).fit(X[["area"]].to_numpy(), X["y"])
    model = TableRegressor(SVR(tol=1e-9), scale=False).fit(X, "y")
    assert_allclose(model.predict(X), bare.predict(X[["area"]].to_numpy()), rtol=1e-6)


def test_a_count_is_that_many_rows():
    frame = homes(60).with_columns(n=np.arange(60) % 3 + 1)
    repeated = frame[np.repeat(np.arange(60), frame["n"])].drop("n")
    estimator = LinearSVR(loss="squared_epsilon_insensitive", tol=1e-9)
    counted = TableRegressor(estimator, weight="n").fit(frame, "price")
    plain = TableRegressor(estimator).fit(repeated, "price")
    assert_allclose(counted.predict(frame), plain.predict(frame), rtol=1e-5)
    assert counted.score(frame, "price") == pytest.approx(plain.score(repeated, "price"))
    assert counted.n_rows_ == 120


def test_a_fit_that_cannot_reach_its_tolerance_says_so():
    with pytest.warns(ConvergenceWarning):
        model = TableRegressor(LinearSVR(loss="squared_epsilon_insensitive", tol=1e-17))
        assert model.fit(homes(60), "price").certificate_.status == "stopped"


def test_the_targets_own_column_is_no_feature_and_gaps_are_left_out():
    frame = homes().to_pandas()
    frame.loc[[3, 7], "price"] = np.nan
    with pytest.warns(UserWarning, match="2 rows with no target: row 3, 7"):
        model = TableRegressor().fit(frame, frame["price"])
    assert model.feature_names_in_.tolist() == ["area", "town"]
    frame = frame.dropna()
    assert cross_val_score(clone(model), frame, frame["price"], cv=2).min() > 0.99


def test_the_trial_sees_nothing_of_the_held_out_targets():
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(150, 21)))
    model = TableRegressor(SVR(C=100, gamma=1), holdout=0.2).fit(noise, "column_0")
    assert model.score(noise, "column_0") > 0.95 and model.held_out_["r2"] < 0.1
    assert (model.held_out_["rows"], model.held_out_["trained_on"]) == (30, 120)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ([1.0, 1.0, 1.0], "the same in every row"),
        (["1", "two", "3"], "Row 1, column 'y': 'two' is not a number, which a regression"),
        ([1.0, np.inf, 2.0], "Row 1, column 'y': inf is infinite"),
        ([None, None, 2.0], "fewer than 2 rows"),
        (np.arange(3).astype("M8[D]"), "holds dates"),
    ],
)
def test_a_bad_target(target, message):
    with pytest.raises(ValueError, match=message):
        TableRegressor().fit({"x": [1.5, 2.5, 4.0], "y": target}, "y")


@pytest.mark.parametrize("kind", [TableRegressor, TableOutlierDetector])
def test_a_classifier_is_refused(kind):
    with pytest.raises(ValueError, match="estimator"):
        kind(SVC()).fit(homes(), "price")


def test_outliers_are_those_of_the_usual_pipeline():
    frame, new = homes(), homes(30, 1).with_columns(area=pl.col("area") * 1.5)
    usual = by_hand(svm.OneClassSVM(nu=0.2, tol=1e-7)).fit(frame.to_pandas())
    model = TableOutlierDetector(OneClassSVM(nu=0.2, tol=1e-10))
    assert 0.1 < np.mean(model.fit_predict(frame, "price") == -1) <= 0.2
    expected = usual.decision_function(new.to_pandas())
    assert_allclose(model.decision_function(new), expected, atol=2e-3)
    assert model.predict(new).tolist() == np.sign(expected).tolist()
