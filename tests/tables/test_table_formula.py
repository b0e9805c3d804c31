"""Formulas, against statsmodels' own, and through every command."""

import json
from math import inf

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from commands import homes, refusal, run
from numpy.testing import assert_allclose
from patsy import cr  # noqa: F401  (a formula below calls it)
from sklearn.model_selection import cross_val_score

import separatrix
from separatrix import LogisticRegression, LogisticRegressionCV, TableClassifier, TableRegressor
from separatrix.cli import training_data

RICH = "y ~ smoke * age + C(race, 'white') * spline(log(lwt), 3) + bins(age, 3):smoke + poly(z, 2)"


def births(n=500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(n),
            "age": rng.uniform(15, 45, n).round(1),
            "lwt": rng.lognormal(4.8, 0.2, n).round(2),
            "z": rng.normal(3, 1, n),
            "race": rng.choice(["black", "other", "white"], n),
            "smoke": rng.choice(["no", "yes"], n),
        }
    )
    risk = (frame.smoke == "yes") * (frame.age - 30) / 8 + (frame.z - 3) ** 2 / 2 - 0.5
    return frame.assign(y=(risk + (frame.race == "black") + rng.logistic(size=n) > 0).astype(int))


def unpenalised(formula, frame, **settings):
    estimator = LogisticRegression(C=inf, tol=1e-12)
    return TableClassifier(estimator, formula=formula, **settings).fit(frame)


def by_size(coef, errors):
    return np.c_[coef, errors][np.argsort(np.asarray(coef))]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("smoke * age + C(race, 'white')", "smoke * age + C(race, Treatment('white'))"),
        (". - id - LWT", "age + z + race + smoke"),
        ("(age + z + race)^3", "(age + z + race)**3"),
        ("race * smoke + log(lwt)", "race * smoke + np.log(lwt)"),
        ("age:z + lwt", "age:z + lwt"),
        ("race + race:age", "race + race:age"),
        ("race / smoke + age + age:z", "race / smoke + age + age:z"),
        ("poly(z, 3) * smoke", "(z + I(z**2) + I(z**3)) * smoke"),
        ("bins(age, 4) + sqrt(`lwt`)", "pd.qcut(age, 4) + np.sqrt(lwt)"),
    ],
)
def test_coefficients_and_errors_are_those_of_statsmodels(ours, theirs):
    frame = births()
    table = unpenalised(f"y ~ {ours}", frame).summary().to_dict()
    expected = smf.logit(f"y ~ {theirs}", frame).fit(disp=0)
    found = by_size(table["coef"], table["std_error"])
    assert_allclose(found, by_size(expected.params, expected.bse), rtol=2e-5)


@pytest.mark.parametrize("robust", [False, True])
def test_a_natural_spline_and_the_joint_tests(robust):
    frame, new = births(), births(50, 1).assign(age=np.linspace(-50, 150, 50))
    model = unpenalised("y ~ spline(age, 4) + race * z", frame)
    low, *knots, high = np.quantile(frame.age, np.linspace(0, 1, 5)).tolist()
    curve = f"cr(age, knots={knots}, lower_bound={low}, upper_bound={high}, constraints='center')"
    kind = "HC0" if robust else "nonrobust"
    expected = smf.logit(f"y ~ {curve} + race * z", frame).fit(disp=0, cov_type=kind)
    with pytest.warns(UserWarning, match="far outside"):
        assert_allclose(model.predict_proba(new)[:, 1], expected.predict(new), atol=1e-6)
    tests = expected.wald_test_terms(scalar=True).table.query("df_constraint > 1")
    summary = model.summary(robust=robust)
    assert [test.term for test in summary.joint_tests] == ["spline(age, 4)", "race", "race:z"]
    found = sorted(test[2:] for test in summary.joint_tests)
    assert_allclose(found, sorted(tests.iloc[:, [0, 2, 1]].to_numpy().tolist()), rtol=1e-4)
    assert "joint test" in str(summary) and "race:z" in summary.to_html()


@pytest.mark.parametrize("scale", [False, True])
def test_a_penalised_models_coefficients_give_its_scores(scale):
    frame = births()
    model = TableClassifier(formula="y ~ smoke * poly(z, 2) + age:race", scale=scale).fit(frame)
    found = model.coefficients()
    smokes, z = frame.smoke == "yes", frame.z
    columns = [1, smokes, z, z**2, smokes * z, smokes * z**2]
    columns += [frame.age * (frame.race == race) for race in ("black", "other", "white")]
    assert list(found)[5:7] == ["smoke=yes (against no):z^2", "age:race=black"]
    scores = sum(coef * column for coef, column in zip(found.values(), columns, strict=True))
    assert_allclose(model.decision_function(frame), scores, atol=1e-9)


def test_a_curve_stands_in_for_its_line_in_a_product():
    frame = births()
    summary = unpenalised("y ~ smoke + poly(age, 2) + smoke:age", frame).summary()
    expected = smf.logit("y ~ smoke * age + I(age**2)", frame).fit(disp=0)
    found = by_size(summary.to_dict()["coef"], summary.to_dict()["std_error"])
    assert_allclose(found, by_size(expected.params, expected.bse), rtol=2e-5)
    assert not unpenalised("y ~ smoke + spline(age, 3) + smoke:age", frame).summary().collinear


def test_grouped_counts(tmp_path):
    cells = births().groupby(["race", "smoke"], as_index=False).y.agg(["sum", "count"])
    cells = cells.assign(low=cells["sum"], fine=cells["count"] - cells["sum"])
    cells[["race", "smoke", "low", "fine"]].to_csv(data := tmp_path / "data.csv", index=False)
    formula = "cbind(low, fine) ~ ."
    run("train", data, "--formula", formula, "-C", inf, "-o", path := tmp_path / "model")
    expected = smf.glm("low + fine ~ race + smoke", cells, family=sm.families.Binomial()).fit()
    table = separatrix.load(path).summary().to_dict()
    assert_allclose([table["coef"], table["std_error"]], [expected.params, expected.bse], rtol=1e-4)
    assert_allclose(run("predict", path, data).frame()["probability_1"], expected.predict(), 1e-4)
    results = json.loads(run("evaluate", path, data, "--json").out)
    assert results["rows"] == 500
    assert results["accuracy"] == pytest.approx(separatrix.load(path).score(cells))


def with_gaps():
    frame = births()
    frame.loc[[1, 2], "age"] = frame.loc[[2, 3], "lwt"] = np.nan
    frame.loc[10:30, "race"] = None
    return frame


def test_complete_rows():
    with pytest.warns(UserWarning, match="Left out 23 rows with a missing value: row 1, 2, 10"):
        model = unpenalised("y ~ age * race", with_gaps(), complete_rows=True)
    expected = smf.logit("y ~ age * race", with_gaps()).fit(disp=0)
    assert model.summary().log_likelihood == pytest.approx(expected.llf)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [[], ["-C", inf], ["--model", "svm"]])
def test_the_terms_carry_through_the_commands(options, tmp_path):
    with_gaps().to_csv(data := tmp_path / "data.csv", index=False)
    run("train", data, "--formula", RICH, *options, "-o", path := tmp_path / "model")
    new = with_gaps()[:40].drop(columns=["y", "id"])
    new.loc[5, "lwt"], new.loc[6, "lwt"], new.loc[7, "race"] = 20, 900, "unseen"
    new.to_csv(tmp_path / "new.csv", index=False)
    scores = run("predict", path, tmp_path / "new.csv", "--scores").frame()["score"]
    model = separatrix.load(path)
    assert_allclose(scores, model.decision_function(new), atol=1e-9)
    run("export", path, "--format", "onnx", "-o", tmp_path / "onnx")
    inputs = {name: new[[name]].to_numpy() for name in ("age", "lwt", "z")}
    inputs |= {name: new[[name]].fillna("").to_numpy(object) for name in ("race", "smoke")}
    outputs = onnxruntime.InferenceSession(tmp_path / "onnx").run(["scores"], inputs)
    assert_allclose(outputs[0].ravel(), scores, atol=1e-8)
    assert "a formula's" in refusal("export", path, "--format", "libsvm", "-o", tmp_path / "x")
    with pytest.raises(ValueError, match="a formula's terms"):
        separatrix.to_sklearn(model)
    run("report", path, data, "-o", page := tmp_path / "page")
    if is_linear := "svm" not in options:
        assert "smoke=yes (against no):age" in run("inspect", path).out
        assert_allclose(sum(model.contributions(new).values()), scores, atol=1e-9)
        assert "poly(z, 2)" in model.reasons(new, 1)
    assert ("rows&#x27; scores move" in page.read_text("utf-8")) == is_linear
    assert ('alt="spline(log(lwt), 3)"' in page.read_text("utf-8")) == is_linear


def test_streaming_learns_the_same_knots(tmp_path, monkeypatch):
    (folder := tmp_path / "parts").mkdir()
    for k, part in enumerate(pl.from_pandas(with_gaps().sort_values("lwt")).iter_slices(170)):
        part.write_csv(folder / f"{k}.csv")
    train = "train", folder, "--formula", RICH, "--complete-rows", "--tol", 1e-12, "-o"
    run(*train, tmp_path / "whole")
    monkeypatch.setattr(training_data, "MOST_BYTES_IN_MEMORY", 0)
    result = run(*train, tmp_path / "streamed")
    assert "Rounds:" in result.out and "24 rows with a missing value" in result.err
    whole, streamed = (separatrix.load(tmp_path / n).coefficients() for n in ("whole", "streamed"))
    assert streamed == pytest.approx(whole, rel=1e-4, abs=1e-6)


def test_tuning_cross_validation_and_regression():
    frame = births()
    plain, stated = (
        cross_val_score(
            TableClassifier(LogisticRegressionCV(Cs=2), formula=f), frame, frame.y, cv=2
        )
        for f in ("y ~ smoke + age + z", "y ~ smoke * age + poly(z, 2)")
    )
    assert plain.mean() + 0.03 < stated.mean() < 0.9
    frame = homes().with_columns(pl.col("price") + 500 * pl.col("area") ** 2)
    found = TableRegressor(formula="price ~ poly(area, 2) + town").fit(frame).coefficients()
    assert found["area^2"] == pytest.approx(500, rel=0.03)


def test_names_that_are_not_words():
    frame = births().rename(columns={"age": "age (years) + 1", "z": "class", "race": "a.b"})
    formula = "`y` ~ spline(`age (years) + 1`, 2) + 'class':C(a.b, \"other\")"
    assert "class:a.b=other" in unpenalised(formula, frame).coefficients()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - idd", "no column 'idd'"),
        ("y ~ __import__('os').getcwd()", "can't be read at"),
        ("y ~ {age + 1}", "can't be read at"),
        ("log(y) ~ age", "before the ~"),
        ("y ~ age - 1", "intercept"),
        ("y ~ age +", "lacks a name"),
        ("y ~ (age", "brackets"),
        ("y ~ age + age^2", "poly(x, 2)"),
        ("y ~ 1", "no term"),
        ("y ~ age + y", "'y', which is the label"),
        ("y ~ spline(age)", "needs a size"),
        ("y ~ spline(race, 3)", "Row 2, column 'race'"),
        ("y ~ C(race, 'green')", "The reference 'green' is absent"),
        ("y ~ C(age) + log(age)", "can't be both"),
        ("y ~ log(id)", "Row 2, column 'id': '0' is not above 0"),
        ("y ~ (.)^30", "over 100,000 products"),
        ("y ~ age * offset(z)", "can't be in a product"),
        ("y ~ offset(z, 2)", "can't hold offset(z, 2)"),
        ("y ~ offset(race)", "Row 2, column 'race'"),
        ("race ~ offset(z)", "An offset needs two labels"),
        ("cbind(y, age) ~ z", "is not a count"),
    ],
)
def test_refusals(formula, message, tmp_path):
    births(60).to_csv(data := tmp_path / "data.csv", index=False)
    assert message in refusal("train", data, "--formula", formula, "-o", tmp_path / "model")
