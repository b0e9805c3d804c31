"""Offsets, signs and unpenalised columns, against statsmodels and SciPy's bounded optimiser."""

import sqlite3
from math import inf

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from commands import refusal, run, write_libsvm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.pipeline import make_pipeline

import separatrix
from separatrix import LinearSVC, LinearSVR, LogisticRegression, TableClassifier, TableRegressor
from separatrix.cli import training_data
from separatrix.tables.columns import encoder

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def claims(n=400, seed=0):
    """The risk rises with age, exposure and smoking, and falls with income."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(20, 70, n).round(1),
            "income": rng.normal(40_000, 9000, n).round(),
            "exposure": rng.lognormal(3, 0.7, n).round(2),
            "smoke": rng.choice(["no", "yes"], n),
            "town": rng.choice(["Aix", "Bern", "Cork"], n),
        }
    )
    risk = frame.age / 20 - frame.income / 8000 + np.log(frame.exposure) + (frame.smoke == "yes")
    return frame.assign(y=(risk + rng.logistic(size=n) > 1).astype(int))


def fitted(frame, formula=None, C=inf, **settings):
    model = TableClassifier(LogisticRegression(C=C, tol=1e-12), formula=formula, **settings)
    return model.fit(frame, None if formula else "y")


def lines(model):
    return pd.DataFrame(model.summary().to_dict()).set_index("term")


@pytest.fixture
def data(tmp_path):
    claims().to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.mark.parametrize(
    ("ours", "theirs", "offset"),
    [
        (". - town + offset(log(exposure))", "age + income + smoke", "log(exposure)"),
        ("exposure + offset(exposure)", "exposure", "exposure"),
        ("age * smoke + offset(share)", "age * smoke", "share"),
        ("offset(share) + offset(sqrt(age))", "1", "share + sqrt(age)"),
    ],
)
def test_an_offset_is_that_of_statsmodels(ours, theirs, offset):
    frame = claims().assign(share=-2.5)  # a constant one counts too
    model = fitted(frame, f"y ~ {ours}", drop=["share"] * ("share" not in ours))
    shift = frame.eval(offset)
    expected = smf.glm(f"y ~ {theirs}", frame, family=sm.families.Binomial(), offset=shift)
    expected = expected.fit(tol=1e-13, start_params=[0, -1] if theirs == "exposure" else None)
    table = lines(model)
    is_offset = table.index.str.startswith("offset")
    assert (table.coef[is_offset] == 1).all() and table.p_value[is_offset].isna().all()
    free = table[~is_offset].sort_values("coef")
    order = expected.params.argsort()
    assert_allclose(free.coef, expected.params.iloc[order], rtol=1e-4)
    assert_allclose(free.std_error, expected.bse.iloc[order], rtol=1e-4)
    assert model.summary().aic == pytest.approx(expected.aic)
    moved = model.decision_function(frame.assign(share=0.5)) - model.decision_function(frame)
    assert_allclose(moved, 3 * ("share" in ours), atol=1e-9)


@pytest.mark.parametrize("options", [["-C", inf], ["--tune", "-C", "0.1,1"], ["--l1-ratio", 1]])
def test_constraints_carry_through_the_commands(options, data, tmp_path):
    formula = "y ~ age + income + smoke + town + offset(log(exposure))"
    signs = "--increasing", "Income,smoke", "--unpenalised", "town"
    run("train", data, "--formula", formula, *signs, *options, "-o", path := tmp_path / "model")
    model, frame = separatrix.load(path), claims()
    found = model.coefficients()
    assert (found["income"], found["offset(log(exposure))"], model.at_bound_) == (0, 1, ["income"])
    scores = run("predict", path, data, "--scores", "--reasons", 1).frame()
    assert "offset(log(exposure))" in scores["reason_1"]
    assert_allclose(sum(model.contributions(frame).values()), scores["score"], atol=1e-9)
    doubled = model.decision_function(frame.assign(exposure=2 * frame.exposure))
    assert_allclose(doubled, scores["score"] + np.log(2), atol=1e-9)

    run("export", path, "--format", "onnx", "-o", tmp_path / "onnx")
    inputs = {name: frame[[name]].to_numpy() for name in frame.columns[:-1]}
    outputs = onnxruntime.InferenceSession(tmp_path / "onnx").run(["scores"], inputs)
    assert_allclose(outputs[0].ravel(), scores["score"], atol=1e-8)
    frame.to_sql("data", database := sqlite3.connect(":memory:"))
    in_sql = pd.read_sql(run("export", path, "--format", "sql").out, database)
    database.close()
    assert_allclose(in_sql["probability_1"], model.predict_proba(frame)[:, 1], atol=1e-9)

    shown = run("inspect", path).out
    assert "At the bound:      income" in shown and "lower_bounds" not in shown
    if inf in options:
        run("report", path, data, "-o", page := tmp_path / "page")
        assert "income (held at 0" in (text := page.read_text("utf-8")) and ">active<" in text


def test_an_active_bound_leaves_the_fit_without_that_column():
    frame = claims()
    model = fitted(frame, increasing=["income", "age"], decreasing="smoke")
    table, expected = lines(model), smf.logit("y ~ town + age + exposure", frame).fit(disp=0)
    held = ["income", "smoke=yes (against no)"]
    assert model.at_bound_ == ["income", "smoke"]
    assert list(table.index[table.bound == "active"]) == held
    assert table.p_value[held].isna().all() and not table.coef[held].any()
    assert_allclose(model.predict_proba(frame)[:, 1], expected.predict(), atol=1e-6)
    assert table.std_error["age"] == pytest.approx(expected.bse["age"], rel=1e-5)


@pytest.mark.parametrize("formula", [None, "y ~ ."])
def test_the_sign_is_that_of_the_effect_on_the_positive_label(formula):
    frame, signs = claims(), {"increasing": ["age", "smoke"], "decreasing": "income"}
    plain, agreeing = (fitted(frame, formula, 0.1, **given) for given in ({}, signs))
    assert agreeing.coefficients() == pytest.approx(plain.coefficients(), rel=1e-4)
    assert not agreeing.at_bound_
    assert fitted(frame, formula, 0.1, positive=0, **signs).at_bound_ == ["age", "smoke", "income"]


@pytest.mark.parametrize("formula", [None, "y ~ ."])
def test_unpenalised_columns_beside_a_bound(formula):
    frame, C = claims().drop(columns="smoke"), 0.02
    model = fitted(frame, formula, C, unpenalised=["town", "age"], increasing="income")
    numbers = frame[["age", "income", "exposure"]]
    X = np.c_[
        (numbers - numbers.mean()) / numbers.std(ddof=0), pd.get_dummies(frame.town).astype(float)
    ]

    def objective(w):
        return C * np.logaddexp(0, (1 - 2 * frame.y) * (X @ w)).sum() + (w[1:3] ** 2).sum() / 2

    bounds = [(0 if k == 1 else None, None) for k in range(6)]
    best = minimize(objective, np.zeros(6), bounds=bounds, tol=1e-14).x
    assert_allclose(model.decision_function(frame), X @ best, atol=1e-4)
    assert model.certificate_.status == "optimal"


def test_gaps_keep_a_free_flag_and_many_classes_take_unpenalised_columns():
    frame = claims()
    frame.loc[frame.index[frame.y == 0][:40], ["age", "smoke"]] = None
    frame.loc[frame.index[frame.y == 1][:5], ["age", "smoke"]] = None
    found = fitted(frame, C=1, increasing=["age", "smoke"]).coefficients()
    assert found["age is missing"] < 0 < found["age"]
    assert found["smoke=(missing) (against no)"] < 0 < found["smoke=yes (against no)"]
    frame = claims()
    model = fitted(frame, "town ~ .", 1e-9, unpenalised="smoke")
    shares = pd.crosstab(frame.smoke, frame.town, normalize="index").loc[frame.smoke]
    assert_allclose(model.predict_proba(frame), shares, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        ["--formula", "y ~ . + offset(log(exposure))", "--increasing", "income"],
        ["--formula", "age ~ town + smoke + offset(exposure)", "--model", "linear-svr"],
    ],
)
def test_streaming(options, data, tmp_path, monkeypatch):
    claims(seed=1).to_csv(more := tmp_path / "more.csv", index=False)
    train = "train", data, more, *options, "--tol", 1e-10, "--holdout", 0, "-o"
    run(*train, tmp_path / "whole")
    monkeypatch.setattr(training_data, "MOST_BYTES_IN_MEMORY", 0)
    assert "Rounds:" in run(*train, tmp_path / "streamed").out
    whole, streamed = (separatrix.load(tmp_path / n).coefficients() for n in ("whole", "streamed"))
    assert streamed == pytest.approx(whole, rel=1e-3, abs=1e-6)


def test_a_tall_tables_sparse_features_give_the_same_model(monkeypatch):
    frame = claims().assign(kind=np.arange(400) % 19)
    settings = {"formula": "y ~ C(kind) + spline(age, 2) + offset(log(exposure))"}
    dense = lines(fitted(frame, **settings))
    monkeypatch.setattr(encoder, "_LEAN_FROM_CELLS", 0)
    monkeypatch.setattr(encoder, "_dense", None)
    figures = ["coef", "std_error"]
    assert_allclose(lines(fitted(frame, **settings))[figures], dense[figures], atol=1e-5)


def test_a_regressions_offset_is_taken_from_its_target():
    frame, estimator = claims(), LinearSVR(loss="squared_epsilon_insensitive", C=1e6, tol=1e-12)
    model = TableRegressor(estimator, formula="age ~ town + offset(log(exposure))").fit(frame)
    expected = smf.ols("I(age - np.log(exposure)) ~ town", frame).fit().predict()
    assert_allclose(model.predict(frame), expected + np.log(frame.exposure), atol=1e-4)
    assert model.coefficients()["offset(log(exposure))"] == pytest.approx(1)


def test_a_libsvm_file_goes_by_its_indices(tmp_path):
    frame = claims()
    path = write_libsvm(tmp_path / "rows", frame[["age", "income"]].to_numpy(), frame.y.to_numpy())
    train = "train", path, "-o", tmp_path / "model"
    run(*train, "--increasing", "1,2", "--unpenalised", 1)
    found = separatrix.load(tmp_path / "model").coefficients()
    expected = smf.logit("y ~ age", frame).fit(disp=0).params["age"]
    assert (found["1"], found["2"]) == (pytest.approx(expected, rel=1e-2), 0)
    assert "run from 1 to 2" in refusal(*train, "--decreasing", 3)
    assert "'age' is none" in refusal(*train, "--decreasing", "age")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ .", "--increasing agee", "no column 'agee'"),
        ("y ~ .", "--increasing age --decreasing Age", "both increasing and decreasing"),
        ("y ~ .", "--increasing town", "it has 'Aix', 'Bern', 'Cork'"),
        ("y ~ .", "--unpenalised y", "it is not a feature"),
        ("y ~ age", "--decreasing income", "not in the formula"),
        ("y ~ spline(age, 3)", "--increasing age", "spline(age, 3) has several coefficients"),
        ("y ~ age * smoke", "--increasing age", "shared with the term age:smoke"),
        ("y ~ age:smoke", "--unpenalised age", "only in products"),
        ("y ~ offset(age)", "--increasing age", "has a coefficient to fit"),
        ("town ~ .", "--increasing age", "needs two labels, and there are 3"),
        ("y ~ .", "--increasing age --model svm", "--increasing needs --model logistic"),
        ("y ~ .", "--unpenalised age --firth", "without --firth"),
        ("y ~ offset(age)", "--model linear-svm", "offset(age) needs a logistic regression"),
        ("income ~ offset(age)", "--model svr", "offset(age) needs a logistic regression"),
    ],
)
def test_refusals(formula, options, message, data, tmp_path):
    train = "train", data, "--formula", formula, *options.split(), "-o", tmp_path / "model"
    assert message in refusal(*train)


def test_bounds_on_hidden_features_are_refused():
    bounded = LogisticRegression(lower_bounds=0)
    for estimator in (bounded, make_pipeline(bounded)):
        with pytest.raises(ValueError, match="lower_bounds would apply to standardised features"):
            TableClassifier(estimator).fit(claims(), "y")
    with pytest.raises(ValueError, match="increasing needs separatrix's logistic regression"):
        TableClassifier(LinearSVC(), increasing="age").fit(claims(), "y")
