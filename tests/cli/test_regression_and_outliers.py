"""Every command on the models that have no classes."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import polars as pl
import pytest
from commands import PENGUINS, homes, refusal, run, write_libsvm
from numpy.testing import assert_allclose
from sklearn import metrics

import separatrix
from separatrix.cli import training_data
from separatrix.tables.training import batches


def trained(folder, data, *options):
    if isinstance(data, pl.DataFrame):
        data.write_csv(data := folder / "data.csv")
    output = run("train", data, *options, "-o", folder / "model").out
    return folder / "model", data, output


def predictions(model, data):
    return run("predict", model, data).frame()["prediction"].to_numpy()


@pytest.mark.parametrize("kind", ["svr", "linear-svr"])
def test_a_regression_from_train_to_evaluate(kind, tmp_path):
    model, _, output = trained(tmp_path, homes(), "--target", "price", "--model", kind)
    assert "Held-out R²:       0.99" in output and "Certificate:       optimal" in output
    new = homes(50, 1)
    new.with_columns(new["price"].clone().scatter(0, None)).write_csv(data := tmp_path / "new.csv")
    table = run("predict", model, data).frame()
    assert table.columns == ["prediction"]
    assert_allclose(table["prediction"], separatrix.load(model).predict(new), rtol=1e-12)
    pair = new["price"][1:], table["prediction"][1:]
    assert json.loads(run("evaluate", model, data, "--json").out) == pytest.approx(
        {
            "rows": 49,
            "r2": metrics.r2_score(*pair),
            "rmse": metrics.root_mean_squared_error(*pair),
            "mae": metrics.mean_absolute_error(*pair),
            "rows_without_label": 1,
        }
    )
    assert "RMSE:" in run("evaluate", model, data).out
    assert ("town=Bern (against Aix)" in run("inspect", model).out) == (kind == "linear-svr")
    assert "is a regression" in refusal("predict", model, data, "--probabilities")


@pytest.mark.parametrize(
    ("options", "searched"),
    [
        ("svr --folds 2 -C 4,16 --gamma 0.02,0.1", {"C", "gamma", "epsilon"}),
        ("svr -C 8 --gamma 0.1 --epsilon 0,0.1 --weight n", {"epsilon"}),
        ("linear-svr --group n", {"C", "epsilon"}),
        ("linear-svr --time n --epsilon 0", {"C"}),
    ],
)
def test_tuning_a_regression(options, searched, tmp_path):
    frame = homes(90).sort("price").with_columns(n=np.arange(90) % 3 + 1)
    options = "--target", "price", "--tune", "--model", *options.split()
    model, data, output = trained(tmp_path, frame, *options)
    loaded = separatrix.load(model)
    results = loaded.estimator_.cv_results_
    assert {name for name in results["params"][0] if np.ptp(results[f"param_{name}"])} == searched
    assert loaded.estimator_.best_score_ > 0.98 and loaded.held_out_["r2"] > 0.98
    assert "(r2 0.9" in output
    assert_allclose(predictions(model, data), loaded.predict(frame))
    run("report", model, data, "-o", tmp_path / "page")
    assert "The tuning scores" in (tmp_path / "page").read_text("utf-8")


def test_a_target_as_people_write_it(tmp_path):
    options = "--target", "price", "--model", "linear-svr"
    model, data, _ = trained(tmp_path, frame := homes(), *options)
    expected = run("evaluate", model, data, "--json").out
    marks = str.maketrans(",.", ".,")
    cells = [f"{price:,.2f} €".translate(marks) for price in frame["price"]]
    frame.with_columns(price=pl.Series(cells)).write_csv(data, separator=";", decimal_comma=True)
    assert run("evaluate", trained(tmp_path, data, *options)[0], data, "--json").out == expected


def test_scoring_a_linear_regression_imports_little(tmp_path):
    model, data, _ = trained(tmp_path, homes(), "--target", "price", "--model", "linear-svr")
    script = (
        "import sys; from separatrix.cli import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'sklearn', 'numba', 'scipy'} & {*sys.modules}"
    )
    command = [sys.executable, "-c", script, "predict", model, data]
    subprocess.run(command, check=True, capture_output=True)


@pytest.mark.parametrize("numbered", [False, True])
def test_a_streamed_regression_is_the_same(numbered, tmp_path, monkeypatch):
    frame, folder = homes(600).sort("price"), tmp_path / "parts"
    folder.mkdir()
    for k, part in enumerate(frame.with_columns(n=np.arange(600) % 3).iter_slices(200)):
        if numbered:
            write_libsvm(folder / f"{k}", part[["area", "n"]].to_numpy(), part["price"].to_numpy())
        else:
            part.with_columns(part["price"].clone().scatter(4, None)).write_csv(folder / f"{k}.csv")
    options = ["--model", "linear-svr", "--loss", "squared_epsilon_insensitive", "--tol", 1e-9]
    options += [] if numbered else ["--target", "price", "--weight", "n"]
    expected = predictions(*trained(tmp_path, folder, *options)[:2])
    monkeypatch.setattr(training_data, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(batches, "ROWS_FOR_A_TRIAL", 300)
    model, _, output = trained(tmp_path, folder, *options)
    assert "Rounds:" in output and separatrix.load(model).held_out_["r2"] > 0.8
    assert_allclose(predictions(model, folder), expected, rtol=1e-4)


def with_outliers():
    frame = homes(200).with_columns(kind=pl.lit("usual"))
    odd = {"area": [900.0, 1.0], "town": ["Aix"] * 2, "price": [1e5, 4e7], "kind": ["odd"] * 2}
    return pl.concat([frame, pl.DataFrame(odd)])


def test_one_class_from_train_to_evaluate(tmp_path):
    model, data, _ = trained(tmp_path, with_outliers(), "--model", "one-class", "--target", "kind")
    assert "kind" not in separatrix.load(model).feature_names_in_
    table = run("predict", model, data).frame()
    flagged = table["prediction"] == -1
    assert table.columns == ["prediction", "score"] and flagged.equals(table["score"] < 0)
    assert flagged[-2:].all() and flagged.mean() <= 0.1
    results = json.loads(run("evaluate", model, data, "--json").out)
    assert (results["outliers"], results["outlier_label"]) == (flagged.sum(), "odd")
    area = metrics.roc_auc_score(with_outliers()["kind"] == "odd", -table["score"])
    assert results["roc_auc"] == pytest.approx(area)
    with_outliers().drop("kind").write_csv(data)
    assert f"Outliers:          {flagged.sum()} (" in run("evaluate", model, data).out


@pytest.mark.parametrize(
    ("above", "form"),
    [
        ("", {}),
        ("", {"separator": " ", "quote_style": "non_numeric"}),
        ("Homes, by town\n\n", {"separator": ";", "decimal_comma": True}),
        ("# made on 2024-01-31 12:30, by hand, in Aix\n", {"separator": "\t"}),
    ],
)
def test_one_class_finds_the_header_without_a_name(above, form, tmp_path):
    frame = homes(40).with_columns(seen=pl.format("2024-01-31 12:{}", pl.int_range(10, 50)))
    (data := tmp_path / "data").write_text(above + frame.write_csv(**form))
    model = separatrix.load(trained(tmp_path, data, "--model", "one-class")[0])
    assert (model.feature_names_in_.tolist(), model.n_rows_) == (frame.columns, 40)


def test_one_class_on_other_files(tmp_path):
    frame, options = homes(40), ("--model", "one-class")
    frame.write_parquet(data := tmp_path / "data")
    assert "town" in trained(tmp_path, data, *options)[2]
    frame.write_csv(data, include_header=False)
    assert "--no-header" in refusal("train", data, *options, "-o", tmp_path / "model")
    assert "column 3" in trained(tmp_path, data, *options, "--no-header")[2]
    write_libsvm(data, frame.drop("town").to_numpy(), np.ones(40, int))
    assert "Outliers:" in run("evaluate", trained(tmp_path, data, *options)[0], data).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target bill_length_mm", "train a regression: --model svr"),
        ("--target species --model svr", "Row 2, column 'species': 'Adelie' is not a number"),
        ("--target year --model svr --balance", "--balance needs classes"),
        ("--target year --model linear-svr --loss hinge", "--loss must be"),
        ("--target year --model linear-svr --tune --loss squared_epsilon_insensitive", "only with"),
        ("--model one-class --tune", "no labels to tune by"),
        ("--model one-class --nu 2", "--nu must be"),
    ],
)
def test_refusals(options, message, tmp_path):
    assert message in refusal("train", PENGUINS, *options.split(), "-o", tmp_path / "model")


@pytest.mark.parametrize("kind", ["svr", "linear-svr", "one-class"])
def test_onnx_is_in_the_files_units(kind, tmp_path):
    model, data, _ = trained(tmp_path, frame := homes(), "--target", "price", "--model", kind)
    run("export", model, "--format", "onnx", "-o", tmp_path / "export")
    inputs = {name: frame[[name]].to_numpy() for name in ("area", "town")}
    outputs = onnxruntime.InferenceSession(tmp_path / "export").run(None, inputs)
    expected = run("predict", model, data).frame()
    assert_allclose(np.column_stack(outputs), expected.to_numpy(), rtol=1e-9, atol=1e-9)
    assert "categories" in refusal("export", model, "--format", "libsvm", "-o", tmp_path / "x")


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("liblinear", "linear-svr"),
        ("libsvm", "linear-svr"),
        ("liblinear", "svr --kernel linear"),
        ("libsvm", "svr --no-scale"),
        ("libsvm", "one-class --no-scale"),
    ],
)
def test_the_real_programs_agree(form, options, tmp_path):
    if not shutil.which(program := "svm-predict" if form == "libsvm" else "liblinear-predict"):
        pytest.skip(f"{program} is not installed")
    X = np.random.default_rng(0).normal(5, 2, (80, 3))
    data = write_libsvm(tmp_path / "data", X, 70 + X @ [1.0, -2.0, 3.0])
    model, *_ = trained(tmp_path, data, "--model", *options.split())
    run("export", model, "--format", form, "-o", tmp_path / "export")
    command = [program, data, tmp_path / "export", tmp_path / "theirs"]
    subprocess.run(command, check=True, capture_output=True)
    assert_allclose(np.loadtxt(tmp_path / "theirs"), predictions(model, data), rtol=1e-9)


def test_a_regression_fitted_in_python_scores_files(tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 2))
    data = write_libsvm(tmp_path / "data", X, y := X @ [1.0, 2.0])
    for model in (separatrix.SVR().fit(X, y), separatrix.LinearSVR().fit(X, y)):
        separatrix.save(model, path := tmp_path / "model")
        assert_allclose(predictions(path, data), model.predict(X))
        results = json.loads(run("evaluate", path, data, "--json").out)
        assert results["r2"] == pytest.approx(model.score(X, y))
        assert "Certificate:" in run("inspect", path).out
