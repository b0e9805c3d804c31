"""The event and the reference level: by `positive`, or by a Categorical's or an Enum's order."""

import json
import re

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from commands import PENGUINS, loans, refusal, run
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import separatrix
from separatrix import LogisticRegression, TableClassifier

REGIONS = ["south east", "north", "Île, de France"]
FRAME = loans().select("limit", "region", "late")
ORDERED = FRAME.cast({"region": pl.Enum(REGIONS), "late": pl.Enum(["yes", "no"])})


@pytest.mark.parametrize("form", ["polars", "pandas", "series", "arrow"])
def test_the_types_order_gives_the_table_of_statsmodels(form):
    frame = ORDERED.to_pandas()
    given = {"polars": ORDERED, "arrow": pa.table(frame)}.get(form, frame)
    model = TableClassifier(LogisticRegression(C=np.inf))
    summary = model.fit(given, frame["late"] if form == "series" else "late").summary()
    expected = smf.logit("no ~ region + limit", frame.assign(no=1 * (frame.late == "no"))).fit(
        disp=0
    )
    table, order = summary.to_dict(), [0, 3, 1, 2]
    assert summary.title == "Log odds of no against yes" and model.positive_ == "no"
    assert table["term"][2] == "region=north (against south east)"
    assert_allclose(table["coef"], expected.params.iloc[order], rtol=1e-5)
    assert_allclose(table["std_error"], expected.bse.iloc[order], rtol=1e-5)
    assert_allclose(list(model.coefficients().values()), table["coef"], rtol=1e-5)


@pytest.mark.parametrize("kind", ["LogisticRegression", "LinearSVC", "SVC"])
@pytest.mark.parametrize("target", ["late", "region"])
@pytest.mark.parametrize("by", ["costs", "class_weight"])
def test_the_order_changes_no_prediction(kind, target, by):
    weights = {"yes" if target == "late" else "north": 2.0}
    estimator = getattr(separatrix, kind)(
        tol=1e-10, class_weight=None if by == "costs" else weights
    )
    plain, ordered = (
        TableClassifier(estimator, costs=weights if by == "costs" else None).fit(frame, target)
        for frame in (FRAME, ORDERED)
    )
    assert ordered.classes_.tolist() == plain.classes_.tolist()
    assert ordered.class_counts_.tolist() == plain.class_counts_.tolist()
    assert (ordered.predict(FRAME) == plain.predict(FRAME)).all()
    assert ordered.score(FRAME, target) == plain.score(FRAME, target)
    assert_allclose(ordered.decision_function(FRAME), plain.decision_function(FRAME), atol=1e-3)
    if kind == "LogisticRegression":
        assert_allclose(ordered.predict_proba(FRAME), plain.predict_proba(FRAME), atol=1e-4)


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss"])
def test_scikit_learns_scorers_are_right_whatever_the_event(scoring):
    X = loans().drop_nulls().to_pandas()
    y = X.pop("late")
    scores = [
        cross_val_score(TableClassifier(positive=p), X, y, scoring=scoring) for p in ("no", "yes")
    ]
    assert_allclose(*scores, atol=1e-3)


def test_positive_is_as_if_that_label_sorted_last(tmp_path):
    def outputs(name, labels, *options):
        data, model = tmp_path / f"{name}.csv", tmp_path / name
        loans().with_columns(pl.col("late").replace(labels)).write_csv(data)
        options += "--tune", "--scoring", "f1", "--cost", "no=3"
        shown = run("train", data, "--target", "late", *options, "-o", model).out
        results = json.loads(run("evaluate", model, data, "--json").out)
        return shown, results, run("predict", model, data, "--scores").frame()["score"]

    shown, results, scores = outputs("chosen", {}, "--positive", "no")
    _, expected, expected_scores = outputs("renamed", {"yes": "aye"})
    assert re.search(r"Positive label: +no\b", shown) and "no from a probability of 0.25" in shown
    assert results == json.loads(json.dumps(expected).replace("aye", "yes"))
    assert (results["positive"], results["threshold"]) == ("no", 0.25)
    assert_allclose(scores, expected_scores)


def test_a_positive_label_that_cannot_be(tmp_path):
    train = "train", PENGUINS, "-o", tmp_path / "model", "--positive", "Adelie", "--target"
    assert "one of two" in refusal(*train, "species")
    assert "the labels are 'female', 'male'" in refusal(*train, "sex")
