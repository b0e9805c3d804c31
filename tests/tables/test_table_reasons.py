"""Each score's contributions, and the reasons that `predict` writes."""

from math import inf

import numpy as np
import polars as pl
import pytest
from commands import PENGUINS, homes, loans, refusal, run, write_libsvm
from numpy.testing import assert_allclose

import separatrix
from separatrix import SVC, LinearSVC, LogisticRegression, TableClassifier, TableRegressor


def with_text(frame):
    words = np.random.default_rng(0).choice(["ab", "cd", "ef", "gh"], (len(frame), 2))
    return frame.with_columns(remark=pl.Series(map(" ".join, words)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("late", {}),
        ("late", {"estimator": LogisticRegression(C=inf), "scale": False}),
        ("late", {"positive": "no", "costs": {"no": 3}}),
        ("late", {"estimator": SVC(kernel="linear")}),
        ("late", {"text": "remark"}),
        ("region", {"balance": True, "text": "remark"}),
        ("region", {"estimator": LinearSVC()}),
    ],
)
def test_contributions_add_up_to_the_score(target, settings):
    model = TableClassifier(**settings).fit(with_text(loans()), target)
    new = with_text(loans(60, 1))
    new[0, "region"], new[1, "remark"], new[2, "limit"] = "unseen", "unseen", None
    scores = model.decision_function(new)
    expected = scores if scores.ndim == 1 else scores.max(axis=1)
    assert_allclose(sum(model.contributions(new).values()), expected, atol=1e-9)


def test_a_contribution_is_the_change_from_shuffling_its_column_on_average():
    """For a linear model that is Shapley's value, whatever the scaling or the reference level."""
    frame = loans().drop("change")
    model = TableClassifier(LogisticRegression(C=inf), scale=False).fit(frame, "late")
    parts = model.contributions(frame[:1])
    for name in model.feature_names_in_:
        mixed = frame[[0] * len(frame)].with_columns(frame[name])
        scores = model.decision_function(mixed)
        assert parts[name][0] == pytest.approx(scores[0] - scores.mean())


def test_reasons_are_the_largest_pushes_toward_the_label(tmp_path):
    loans().drop_nulls().write_csv(data := tmp_path / "data.csv")
    run("train", data, "--target", "late", "--cost", "yes=3", "-o", path := tmp_path / "model")
    table, model = run("predict", path, data, "--reasons", 6).frame(), separatrix.load(path)
    found = table.select(f"reason_{rank}" for rank in range(1, 7)).rows()
    frame = pl.read_csv(data)
    assert found == list(map(tuple, model.reasons(frame, 6)))
    parts = pl.DataFrame(model.contributions(frame)).drop("(baseline)").rows(named=True)
    for row, label, region, own in zip(
        found, table["prediction"], frame["region"], parts, strict=True
    ):
        own[f"region={region}"], sign = own.pop("region"), 1 if label == "yes" else -1
        pushes = sorted((-sign * value, name) for name, value in own.items() if sign * value > 0)
        assert list(row) == [name for _, name in pushes] + [None] * (6 - len(pushes))


def test_a_regressions_reasons_point_away_from_the_average():
    model = TableRegressor().fit(homes(), "price")
    new = {"area": [199, 41, 110], "town": ["Aix", "Cork", "Bern"]}
    assert_allclose(sum(model.contributions(new).values()), model.predict(new))
    expected = [["area", None], ["area", "town=Cork"], ["town=Bern", None]]
    assert model.reasons(new, 2).tolist() == expected


def test_words_are_reasons_and_no_name_becomes_a_formula(tmp_path):
    texts = ["win cash now", "see you now", "win a prize", "see the plan"] * 5
    frame = pl.DataFrame({"=text": texts, "spam": [1, 0] * 10})
    frame.write_csv(data := tmp_path / "data.csv")
    run("train", data, "--target", "spam", "--text", "=text", "-o", path := tmp_path / "model")
    pl.DataFrame({"=text": ["win it", "nothing known", "see it"]}).write_csv(data)
    reasons = run("predict", path, data, "--reasons", 1).frame()["reason_1"]
    assert reasons.to_list() == ["'=text:win", None, "'=text:see"]


def test_a_libsvm_files_reasons_are_its_indices(tmp_path):
    X = np.eye(3)[np.arange(30) % 3]
    data = write_libsvm(tmp_path / "data", X, np.arange(30) % 3)
    run("train", data, "-o", path := tmp_path / "model")
    assert (
        run("predict", path, data, "--reasons", 1).frame()["reason_1"].to_list() == [1, 2, 3] * 10
    )


def test_a_kernel_model_has_no_reasons(tmp_path):
    run("train", PENGUINS, "--target", "sex", "--model", "svm", "-o", path := tmp_path / "model")
    assert "need a linear model" in refusal("predict", path, PENGUINS, "--reasons", 2)
