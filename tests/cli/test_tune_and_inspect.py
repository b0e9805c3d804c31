"""--tune, --group and --firth, and the table of standard errors that `inspect` prints."""

import re
from math import inf

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from commands import PENGUINS, loans, real_data, refusal, run
from numpy.testing import assert_allclose

import separatrix
from separatrix import LogisticRegression, TableClassifier
from separatrix.tables.training.examples import Examples
from separatrix.tables.training.hold_out import split_trial


def held_out(output):
    return float(re.search(r"Held-out accuracy: (\S+)", output)[1])


def written(frame, folder):
    frame.write_csv(folder / "data.csv")
    return folder / "data.csv"


@pytest.mark.parametrize(
    ("options", "kind", "searched"),
    [
        ([], "LogisticRegressionCV", {"C"}),
        (["--l1-ratio", 1, "--scoring", "f1_macro"], "LogisticRegressionCV", {"C"}),
        (["--model", "linear-svm", "--balance"], "LinearSVCCV", {"C"}),
        (["--model", "svm"], "SVCCV", {"C", "gamma"}),
        (["--model", "nystroem-svm", "--n-components", 40], "NystroemSVCCV", {"C", "gamma"}),
        (["--model", "svm", "-C", 2], "SVCCV", {"gamma"}),
    ],
)
def test_tune(options, kind, searched, tmp_path):
    path = tmp_path / "model"
    train = ["train", PENGUINS, "--target", "species", "--tune", "--folds", 3, "-o", path]
    output = run(*train, *options).out
    assert held_out(output) > 0.95
    assert re.search(r"Tuning: +C=.* in 3 folds", output)
    assert re.search(r"Certificate: +optimal", output)
    model = separatrix.load(path)
    tuner = model.estimator_
    assert (type(tuner).__name__, tuner.cv) == (kind, 3)
    grids = {name: set(tuner.cv_results_[f"param_{name}"]) for name in tuner.best_params_}
    assert {name for name, values in grids.items() if len(values) > 1} == searched
    predicted = run("predict", path, PENGUINS).frame()["prediction"].to_list()
    assert predicted == model.predict(pl.read_csv(PENGUINS)).tolist()


@pytest.mark.parametrize(
    ("options", "grid"),
    [
        (["-C", "10,0.1,1"], {"C": {0.1, 1, 10}}),
        (["-C", 1, "--l1-ratio", "0,1"], {"C": {1}, "l1_ratio": {0, 1}}),
        (
            ["--model", "svm", "-C", "1, 4", "--gamma", "1e-2,.5"],
            {"C": {1, 4}, "gamma": {0.01, 0.5}},
        ),
    ],
)
def test_tune_on_a_grid_of_ones_own(options, grid, tmp_path):
    run("train", PENGUINS, "--target", "sex", "--tune", *options, "-o", tmp_path / "model")
    results = separatrix.load(tmp_path / "model").estimator_.cv_results_
    assert {name: set(results[f"param_{name}"]) for name in grid} == grid


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-C", "1,10"], "-C has several values. Add --tune"),
        (["--tune", "-C", "0,5"], "must be above 0"),
        (["--tune", "--model", "perceptron"], "no C to tune"),
        (["--tune", "--firth"], "no C to tune"),
        (["--tune", "-C", 1], "nothing to choose"),
        (["--tune", "--scoring", "best"], "a scorer's name"),
        (["--folds", 3], "need --tune"),
        (["--firth", "--model", "svm"], "doesn't apply"),
        (["--group", "sex"], "Row 5, column 'sex': 'NA' names no group"),
        (["--group", "species"], "both the label and the group"),
        (["--group", "yeer"], "'year'"),
    ],
)
def test_refusals(options, message, tmp_path):
    train = ["train", PENGUINS, "--target", "species", "-o", tmp_path / "model"]
    assert message in refusal(*train, *options)
    assert not (tmp_path / "model").exists()


def test_groups_stay_together_in_the_trial_and_in_the_folds(tmp_path):
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.arange(600) // 6)
    frame = pl.DataFrame(rng.normal(size=(100, 150))[patient]).with_columns(
        patient=pl.Series([f"{'pP'[row % 2]}atient {p}" for row, p in enumerate(patient)]),
        ill=patient % 2,
    )
    train = ["train", written(frame, tmp_path), "--target", "ill", "-o", tmp_path / "model"]
    train += ["--model", "linear-svm", "--tune"]
    assert held_out(run(*train, "--drop", "patient").out) > 0.95
    output = run(*train, "--group", "patient").out
    assert held_out(output) < 0.8
    assert separatrix.load(tmp_path / "model").estimator_.best_score_ < 0.7
    assert "split by 'patient'" in output
    assert separatrix.load(tmp_path / "model").encoder_.width == 150


@pytest.mark.parametrize("seed", range(10))
def test_a_grouped_trial_shares_no_group_and_trains_on_every_class(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 12, 100)
    examples = Examples(np.arange(100), np.arange(3), np.minimum(groups, 2), None, groups)
    training, held = split_trial(examples, 0.3, seed)
    assert len(held.rows) + len(training.rows) == 100
    assert 15 < len(held.rows) < 45
    assert not set(training.groups) & set(held.groups)
    assert set(training.codes) == {0, 1, 2}


def test_the_trial_tunes_without_the_held_out_rows(monkeypatch):
    sizes, fit = [], separatrix.LogisticRegressionCV.fit
    watched = lambda self, X, y: sizes.append(len(y)) or fit(self, X, y)  # noqa: E731
    monkeypatch.setattr(separatrix.LogisticRegressionCV, "fit", watched)
    model = TableClassifier(separatrix.LogisticRegressionCV(), holdout=0.25).fit(loans(), "late")
    assert sizes == [200, 200 - model.held_out_["rows"]]


def test_two_groups_tune_but_leave_too_few_for_a_trial(tmp_path):
    data = written(loans().with_columns(site=np.arange(200) % 2), tmp_path)
    output = run(
        "train", data, "--target", "late", "--tune", "--group", "site", "-o", tmp_path / "m"
    )
    assert "in 2 folds" in output.out
    assert "Held-out accuracy: too few rows" in output.out


@pytest.mark.parametrize("robust", [False, True])
def test_the_table_is_in_the_files_units_and_against_a_reference(robust):
    frame = loans().drop_nulls().drop("opened")
    found = TableClassifier(LogisticRegression(C=inf)).fit(frame, "late").summary(robust=robust)
    columns = frame.with_columns(late=(pl.col("late") == "yes").cast(int)).to_dict(as_series=False)
    expected = smf.logit(
        "late ~ yearly_income + change + limit + region", pd.DataFrame(columns)
    ).fit(disp=0, cov_type="HC0" if robust else "nonrobust")
    table, order = found.to_dict(), [0, 3, 4, 5, 1, 2]  # statsmodels puts categories first
    assert table["term"][3:5] == ["limit", "region=south east (against north)"]
    assert_allclose(table["coef"], expected.params.iloc[order], rtol=1e-6)
    assert_allclose(table["std_error"], expected.bse.iloc[order], rtol=1e-6)


def test_inspect_gives_the_published_admissions_table(tmp_path):
    """UCLA's worked example of logistic regression."""
    data, path = real_data("ucla_admissions.csv"), tmp_path / "model"
    run("train", data, "--target", "admit", "--categorical", "rank", "-C", "inf", "-o", path)
    output = run("inspect", path).out
    assert re.search(r"gpa +0\.80404 +0\.33182 +2\.42 +0\.0154", output)
    assert re.search(r"rank=4 \(against 1\) +-1\.5515 +0\.41783", output)
    assert "AIC 470.517" in output


def test_separation_is_named_and_firth_cures_it(tmp_path):
    train = ["train", PENGUINS, "--target", "species", "-o", tmp_path / "model"]
    assert "'island=" in run(*train, "-C", "inf").err
    output = run("inspect", tmp_path / "model").out
    assert "Separated: " in output
    assert "Collinear: 'bill_depth_mm is missing' follows from 'bill_length_mm is" in output
    assert "Certificate:       stationary" in run(*train, "--firth").out
    output = run("inspect", tmp_path / "model", "--robust").out
    assert "robust standard errors" in output
    assert "Separated" not in output


def test_inspect_says_why_a_penalised_model_has_no_p_values(tmp_path):
    run("train", PENGUINS, "--target", "species", "-o", tmp_path / "model")
    assert "-C inf" in run("inspect", tmp_path / "model").err


@pytest.mark.parametrize("scoring", ["f1", "recall", "average_precision"])
def test_a_scorer_of_one_class_takes_the_second_of_two_words(scoring, tmp_path):
    scores = []
    for frame in (loans(), loans().with_columns(late=(loans()["late"] == "yes").cast(int))):
        frame.write_csv(data := tmp_path / "loans.csv")
        run("train", data, "--target", "late", "--tune", "--scoring", scoring, "-o", tmp_path / "m")
        scores.append(separatrix.load(tmp_path / "m").estimator_.cv_results_["mean_test_score"])
    np.testing.assert_allclose(*scores)


def test_a_scorer_of_probabilities_needs_a_model_with_them(tmp_path):
    train = "train", PENGUINS, "--target", "sex", "--model", "linear-svm", "-o", tmp_path / "m"
    assert "needs probabilities" in refusal(*train, "--tune", "--scoring", "neg_log_loss")


def test_a_warning_from_every_fold_is_shown_once(tmp_path):
    train = "train", PENGUINS, "--target", "sex", "--tune", "-o", tmp_path / "m"
    assert run(*train, "--scoring", "top_k_accuracy").err.count("meaningless") == 1


def test_the_certificate_of_an_approximation_names_its_problem(tmp_path):
    train = "train", PENGUINS, "--target", "sex", "--model", "nystroem-svm", "-o", tmp_path / "m"
    assert "not the exact RBF kernel's" in run(*train, "--n-components", 20).out
