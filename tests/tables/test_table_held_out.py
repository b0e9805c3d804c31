"""Counts, identifiers and copies: what could make a held-out figure or a search lie."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from commands import run, write_libsvm

from separatrix import SVC, LinearSVCCV, LogisticRegressionCV, TableClassifier, load

pytestmark = pytest.mark.filterwarnings("ignore:Of .* held-out row")


def counts_table():
    """26 rows that stand for 4,804. One site is rare."""
    rows = [("G", "f", None, 1, 2), ("G", "m", None, 0, 2)]
    for site, rate in zip("ABCDEF", [0.7, 0.65, 0.35, 0.3, 0.25, 0.1], strict=True):
        for sex, n in ("f", 200), ("m", 600):
            ill = round(rate * n)
            rows += [(site, sex, n, 1, ill), (site, sex, n, 0, n - ill)]
    table = pd.DataFrame(rows, columns=["site", "sex", "size", "y", "n"])
    return table, table.loc[table.index.repeat(table.n)].drop(columns="n")


def test_counts_give_the_columns_of_the_repeated_rows():
    table, rows = (each.assign(words=each.site + "x " + each.sex + "x") for each in counts_table())
    counted = TableClassifier(weight="n", text="words").fit(table, "y")
    repeated = TableClassifier(text="words").fit(rows, "y")
    assert counted.encoder_.describe() == repeated.encoder_.describe()
    assert counted.class_counts_.tolist() == repeated.class_counts_.tolist()
    np.testing.assert_allclose(*(m.features(table).toarray() for m in (counted, repeated)))
    with warnings.catch_warnings(action="ignore"):
        assert counted.score(table, "y") == pytest.approx(repeated.score(rows, "y"))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "options",
    [{}, {"estimator": LogisticRegressionCV()}, {"estimator": LinearSVCCV(), "costs": {1: 1.1}}],
)
def test_a_table_of_counts_is_held_out_and_tuned_as_its_rows(options, seed):
    model = TableClassifier(weight="n", holdout=0.2, random_state=seed, **options)
    trial = model.fit(counts_table()[0], "y").held_out_
    assert (trial["rows"], trial["trained_on"]) == (960, 3844)
    assert trial["accuracy"] == pytest.approx(0.725, abs=0.04)


def test_tune_and_evaluate_on_a_file_of_counts(tmp_path):
    table, rows = counts_table()
    table.to_csv(counts := tmp_path / "counts.csv", index=False)
    rows.to_csv(repeated := tmp_path / "rows.csv", index=False)
    run("train", counts, "--target", "y", "--weight", "n", "--tune", "-o", model := tmp_path / "m")
    found, expected = (
        json.loads(run("evaluate", model, d, "--json").out) for d in (counts, repeated)
    )
    assert found["accuracy"] > 0.72
    for key in ("classes", "confusion_matrix"):
        assert found.pop(key) == expected.pop(key)
    assert found == pytest.approx(expected)
    assert "On 4,804 rows" in run("report", model, counts, "-o", "-").out


def test_weights_that_are_no_counts_keep_their_rows_whole():
    table = counts_table()[0].assign(n=lambda frame: frame.n + 0.5)
    trial = TableClassifier(weight="n", holdout=0.25).fit(table, "y").held_out_
    assert trial["rows"] + trial["trained_on"] == len(table)


RANDOM = np.random.default_rng(0)
SHUFFLED = RANDOM.permutation(400)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("Unnamed: 0.1", SHUFFLED, "an identifier"),
        ("x", SHUFFLED + 100_001, "an identifier"),
        ("x", np.arange(400.0)[::-1], "an identifier"),
        ("x", RANDOM.permutation(1500)[:400], "an identifier"),  # after a filter
        ("x", RANDOM.integers(0, 400, 400), "number"),
        ("x", RANDOM.permutation(100_000)[:400], "number"),
        ("x", RANDOM.permutation(np.arange(300, 4000))[:400], "number"),
        ("patient_id", [f"P{n % 40:03}" for n in SHUFFLED], "--group"),
        ("CustomerID", SHUFFLED % 10 + 5000, "--group"),
        ("column 1", SHUFFLED % 150, "--group"),  # an index, after rows were repeated
        ("pid", SHUFFLED % 100, "--group"),
        ("device id", pd.Categorical(SHUFFLED % 50), "--group"),
        ("region_id", [f"R{n % 8}" for n in SHUFFLED], "categories"),
        ("uv_index", SHUFFLED % 30, "number"),
        ("town", [f"T{n % 40}" for n in SHUFFLED], "categories"),
    ],
)
def test_identifiers(name, cells, expected):
    model = TableClassifier().fit({name: cells, "z": np.sin(SHUFFLED)}, np.arange(400) % 2)
    assert expected in model.encoder_.describe()[0][1]


def test_a_repeated_identifier_brings_the_advice_to_group():
    frame, y = {"patient_id": SHUFFLED % 40, "z": np.sin(SHUFFLED)}, SHUFFLED % 2
    with pytest.warns(UserWarning, match="identifier in 'patient_id'.*--group"):
        TableClassifier(holdout=0.2).fit(frame, y)
    assert TableClassifier(categorical="patient_id").fit(frame, y).score(frame, y) == 1


@pytest.mark.parametrize("form", ["table", "libsvm"])
def test_copies_are_counted_and_the_figure_is_given_without_them(form, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 13)), rng.integers(0, 2, 400)
    rows = np.concatenate([np.arange(400), np.tile(np.arange(100), 5)])
    data, options = write_libsvm(tmp_path / "data", X[rows], y[rows]), ["--model", "svm", "-C", 100]
    if form == "table":
        pd.DataFrame(X[rows]).assign(y=y[rows]).to_csv(data)  # whose index differs in every row
        options += ["--target", "y"]
    result = run("train", data, *options, "-o", tmp_path / "model")
    trial = load(tmp_path / "model").held_out_
    assert 100 < trial["copies"] < 140 and trial["accuracy"] > 0.75
    assert trial["accuracy_without_copies"] < 0.65
    assert f"Without copies:    {trial['accuracy_without_copies']:.4f}" in result.out
    assert f"{trial['copies']} had a copy" in result.err
    model = TableClassifier(SVC(), holdout=0.2).fit(pd.DataFrame(X), y)
    assert (model.held_out_["copies"], model.notes_) == (0, [])


def test_a_column_is_the_labels_only_if_its_values_are():
    state = np.array(["up", "down"])[np.cumsum(SHUFFLED < 40) % 2]
    frame = pd.DataFrame({"state": state, "load": np.sin(SHUFFLED)})
    with pytest.warns(UserWarning, match="named 'state'.* stays a feature"):
        model = TableClassifier().fit(frame[:-1], frame["state"].shift(-1)[:-1])
    assert model.feature_names_in_.tolist() == ["state", "load"] and model.target_ is None
    with pytest.warns(UserWarning, match="the labels in other words"):
        model = TableClassifier().fit(frame, frame["state"] == "up")
    assert model.feature_names_in_.tolist() == ["load"]
