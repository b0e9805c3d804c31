"""Exports, run by the programs that they are for."""

import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from commands import PENGUINS, loans, refusal, run, write_libsvm
from libsvm_programs import files, real, sample, write_kernel
from sklearn.datasets import load_iris, load_svmlight_file

import separatrix

MODELS = [
    "",
    "--balance",
    "-C inf --max-iter 3",
    "--model linear-svm",
    "--model perceptron",
    "--model svm",
    "--model svm --probability --balance",
    "--model svm --kernel poly --coef0 1",
    "--model svm --kernel sigmoid",
    "--model svm --kernel linear",
    "--model nystroem-svm --n-components 40",
]


def exported(folder, data, options, form, *more):
    model = folder / "model"
    run("train", data, *options.split(), "--holdout", 0, "-o", model)
    run("export", model, "--format", form, *more, "-o", folder / "export")
    return model, folder / "export"


def assert_onnx_agrees(model, export, data, inputs):
    onnx.checker.check_model(export, full_check=True)
    session = onnxruntime.InferenceSession(export)
    labels, scores, *chances = session.run(None, {i.name: inputs(i) for i in session.get_inputs()})
    expected = run("predict", model, data, "--scores").frame()
    assert labels.tolist() == expected["prediction"].to_list()
    np.testing.assert_allclose(scores, expected[:, 1:], atol=1e-9)
    if chances:
        np.testing.assert_allclose(
            chances[0], run("predict", model, data).frame()[:, 1:], atol=1e-9
        )


@pytest.mark.parametrize("options", MODELS)
@pytest.mark.parametrize("target", ["species", "late"])
def test_onnx_from_raw_columns(options, target, tmp_path):
    frame = loans() if target == "late" else pl.read_csv(PENGUINS, null_values="NA")
    category = "region" if target == "late" else "island"
    frame[0, category] = "rare"
    frame.write_csv(data := tmp_path / "data.csv")
    model, export = exported(tmp_path, data, f"--target {target} {options}", "onnx")
    frame[1, category], frame[2, category] = "unseen", None
    frame.write_csv(data)

    def inputs(column):
        cells = frame[column.name]
        cells = cells.fill_null("") if "string" in column.type else cells.to_physical().cast(float)
        return cells.to_numpy()[:, None]

    assert_onnx_agrees(model, export, data, inputs)


def iris(folder, n_classes):
    X, y = load_iris(return_X_y=True)
    X, y = X[-50 * n_classes :], np.array([7, -1, 3])[y[-50 * n_classes :]]
    return X, y, write_libsvm(folder / "iris", X, y)


def test_onnx_from_numbered_columns(tmp_path):
    X, _, data = iris(tmp_path, 3)
    assert_onnx_agrees(*exported(tmp_path, data, "--model svm", "onnx"), data, lambda _: X)


@pytest.mark.parametrize(
    ("kind", "options", "n_classes", "weighted"),
    [
        ("SVC", {}, 2, [3]),
        ("SVC", {"probability": True}, 3, [-1]),
        ("SVC", {}, 3, [7, 3]),
        ("NuSVC", {}, 3, [7, -1, 3]),
        ("SVR", {"epsilon": 100}, 3, [7, -1, 3]),
        ("NuSVR", {"kernel": "poly"}, 3, [7, 3]),
        ("OneClassSVM", {}, 3, [7, 3]),
    ],
)
def test_onnx_of_classes_with_no_support(kind, options, n_classes, weighted, tmp_path):
    X, y, _ = iris(tmp_path, n_classes)
    model = getattr(separatrix, kind)(**options).fit(X, y, np.isin(y, weighted))
    separatrix.save(model, tmp_path / "model")
    run("export", tmp_path / "model", "--format", "onnx", "-o", export := tmp_path / "export")
    predictions, *others = onnxruntime.InferenceSession(export).run(None, {"X": X})
    np.testing.assert_allclose(predictions, model.predict(X), atol=1e-9)
    if others:
        np.testing.assert_allclose(others[0].squeeze(), model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize(
    ("form", "n_classes", "options", "probabilities"),
    [
        ("liblinear", 2, "", True),
        ("liblinear", 2, "--cost 3=9", False),
        ("liblinear", 2, "--positive -1 --cost -1=4", False),
        ("libsvm", 2, "--positive -1 --model svm --no-scale", False),
        ("liblinear", 2, "--model svm --kernel linear", False),
        ("liblinear", 3, "--cost 3=9", False),
        ("liblinear", 3, "--model linear-svm", False),
        ("libsvm", 2, "--model linear-svm", False),
        ("libsvm", 2, "--model svm --no-scale", False),
        ("libsvm", 2, "--model svm --no-scale --probability", True),
        ("libsvm", 2, "--model svm --no-scale --probability --cost 3=9", False),
        ("libsvm", 3, "--model svm --no-scale", False),
        ("libsvm", 3, "--model svm --no-scale --kernel poly --degree 2 --coef0 1", False),
        ("libsvm", 3, "--model svm --no-scale --kernel linear", False),
    ],
)
@pytest.mark.parametrize("from_table", [False, True])
def test_the_real_programs_agree(form, n_classes, options, probabilities, from_table, tmp_path):
    program = "svm-predict" if form == "libsvm" else "liblinear-predict"
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    X, y, numbered = iris(tmp_path, n_classes)
    pl.DataFrame(X).with_columns(y=y).write_csv(table := tmp_path / "iris.csv")
    data, options = (table, f"--target y {options}") if from_table else (numbered, options)
    ties = ["--first-wins-ties"] if form == "libsvm" and n_classes > 2 else []
    model, export = exported(tmp_path, data, options, form, *ties)
    command = [program, "-b", str(int(probabilities)), numbered, export, tmp_path / "theirs"]
    subprocess.run(command, check=True, capture_output=True)
    theirs = np.loadtxt(tmp_path / "theirs", skiprows=int(probabilities), ndmin=2)
    ours = run("predict", model, data).frame().to_numpy()
    np.testing.assert_array_equal(theirs[:, 0], ours[:, 0])
    if probabilities:  # LIBSVM's own iteration for them stops at this error
        np.testing.assert_allclose(theirs, ours, atol=5e-3 if form == "libsvm" else 1e-5)


@pytest.mark.parametrize(
    ("form", "kind", "parameters"),
    [
        ("libsvm", "NuSVC", {}),
        ("libsvm", "SVR", {"kernel": "poly"}),
        ("libsvm", "SVR", {"epsilon": 100}),
        ("libsvm", "SVR", {"kernel": "precomputed"}),
        ("libsvm", "NuSVR", {}),
        ("libsvm", "OneClassSVM", {"nu": 0.3}),
        ("libsvm", "LinearSVR", {}),
        ("liblinear", "LinearSVR", {}),
        ("liblinear", "NuSVR", {"kernel": "linear"}),
        ("liblinear", "OneClassSVM", {"kernel": "linear"}),
    ],
)
def test_the_other_svms_in_the_real_programs(form, kind, parameters, tmp_path):
    X, y = sample(2 if kind == "NuSVC" else 0)
    data = write_libsvm(tmp_path / "data", X := X + 1, y)
    if parameters.get("kernel") == "precomputed":
        data, X = write_kernel(data, X, y, X), (X @ X.T + 1) ** 2
    model = getattr(separatrix, kind)(**parameters).fit(X, y)
    separatrix.save(model, tmp_path / "model")
    run("export", tmp_path / "model", "--format", form, "-o", export := tmp_path / "export")
    real("svm-predict" if form == "libsvm" else "liblinear-predict", data, export, tmp_path / "out")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out"), model.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [(2, "svm"), (2, "svm --probability"), (0, "svr"), (0, "one-class")],
)
def test_indices_above_trainings_count_in_the_rbf_kernel(n_classes, options, tmp_path):
    train, test = files(tmp_path, n_classes)
    model, export = exported(tmp_path, train, f"--no-scale --model {options}", "libsvm")
    real("svm-predict", test, export, tmp_path / "out")
    theirs, result = np.loadtxt(tmp_path / "out"), run("predict", model, test)
    np.testing.assert_allclose(result.frame()["prediction"], theirs, atol=1e-9)
    assert "counts only in the kernel's distances" in result.err
    X, y = load_svmlight_file(test)
    with pytest.warns(UserWarning, match="above the training file's 5"):
        np.testing.assert_allclose(separatrix.load(model).predict(X), theirs, atol=1e-9)
    if n_classes:
        results = json.loads(run("evaluate", model, test, "--json").out)
        assert results["accuracy"] == pytest.approx(np.mean(theirs == y))


def test_a_linear_kernels_support_vectors_add_up_to_its_weights(tmp_path):
    X, y, data = iris(tmp_path, 3)
    model = separatrix.SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    model.model_ = replace(model.model_, dual_coef=0.9 * model.model_.dual_coef)  # as if stopped
    separatrix.save(model, tmp_path / "model")
    flags = "--format", "libsvm", "--first-wins-ties"
    run("export", tmp_path / "model", *flags, "-o", tmp_path / "export")
    real("svm-predict", data, tmp_path / "export", tmp_path / "out")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "out"), model.predict(X))


@pytest.mark.parametrize(
    ("form", "options", "reason"),
    [
        ("onnx", "--target late --text region", "can't split the text of 'region'"),
        ("liblinear", "--target late", "as in 'change', 'region', 'opened'"),
        ("liblinear", "--target late --drop change,region,opened", "its labels are integers"),
        ("liblinear", "--model svm", "no kernels"),
        ("libsvm", "--model svm", "Train with --no-scale"),
        ("libsvm", "--model svm --no-scale --probability", "probabilities in another way"),
        ("libsvm", "--model svm --no-scale", "Add --first-wins-ties"),
        ("libsvm", "", "Use --format liblinear"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(form, options, reason, tmp_path):
    loans().write_csv(table := tmp_path / "loans.csv")
    data = table if "late" in options else iris(tmp_path, 3)[2]
    run("train", data, *options.split(), "-o", tmp_path / "model")
    assert reason in refusal("export", tmp_path / "model", "--format", form, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_nystroem_model_from_python_exports_to_onnx_alone(tmp_path):
    X, y, data = iris(tmp_path, 2)
    separatrix.save(model := separatrix.NystroemSVC().fit(X, y), path := tmp_path / "model")
    assert run("predict", path, data).frame()["prediction"].to_list() == model.predict(X).tolist()
    for form in ("libsvm", "liblinear"):
        assert "Use --format onnx" in refusal("export", path, "--format", form, "-o", "-")
    run("export", path, "--format", "onnx", "-o", export := tmp_path / "export")
    assert_onnx_agrees(path, export, data, lambda _: X)


def test_a_dash_is_standard_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, export = exported(tmp_path, iris(tmp_path, 2)[2], "", "liblinear")
    assert run("export", model, "--format", "liblinear", "-o", "-").out == export.read_text()
    assert not (tmp_path / "-").exists()


def test_onnx_refuses_a_column_without_a_name(tmp_path):
    model = separatrix.TableClassifier().fit(loans().rename({"change": ""}), "late")
    separatrix.save(model, path := tmp_path / "model")
    assert "need names" in refusal("export", path, "--format", "onnx", "-o", tmp_path / "export")


LEVELS = ["yes", "New York", "Straße", "Île", "a.b (c)", "042", "3.5", "1", "-2", "AA", "Aa", ""]


def test_onnx_reads_a_category_as_predict_does_or_rejects_it(tmp_path):
    model = separatrix.TableClassifier().fit({"c": LEVELS * 30 + ["rare"]}, np.arange(361) % 12)
    separatrix.save(model, tmp_path / "model")
    run("export", tmp_path / "model", "--format", "onnx", "-o", tmp_path / "export")
    session, quiet = onnxruntime.InferenceSession(tmp_path / "export"), onnxruntime.RunOptions()
    quiet.log_severity_level = 4
    usual = [*LEVELS, "Yes", "YES", "new york", "True", "42", "1.0", "NA", "rare", "Zürich", "07"]
    odd = [
        "yEs",
        "ｙｅｓ",
        "STRASSE",
        "I\u0302le",
        "0042",
        "3,50",
        "100%",
        "1e+00",
        "+1",
        "aA",
        "N/a",
    ]
    forms = ["{}", " {}", "{}.", "{} . ", "{}\t", "{}\xa0", "{}x", "0{}", "{}0", "-{}"]
    cells = [form.format(cell) for form in forms for cell in usual + odd]
    with pytest.warns(UserWarning, match="never saw"):
        expected = model.decision_function({"c": cells})
    for cell, scores in zip(cells, expected, strict=True):
        try:
            [found] = session.run(["scores"], {"c": np.array([[cell]], object)}, quiet)
        except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument as error:
            assert cell not in usual and "Spell it as in training" in str(error)
        else:
            np.testing.assert_allclose(found[0], scores, atol=1e-9, err_msg=cell)


@pytest.mark.parametrize("options", ["--target late --positive no", "--target region --model svm"])
def test_onnx_holds_dates_in_range_and_follows_the_event(options, tmp_path):
    frame = loans().cast({"region": pl.Enum(["south east", "Île, de France", "north"])})
    frame.write_parquet(data := tmp_path / "data")
    model, export = exported(tmp_path, data, options, "onnx")
    frame = frame.with_columns(pl.col("opened").dt.offset_by("3y"), pl.col("region").cast(str))
    frame.write_parquet(data)

    def inputs(column):
        cells = frame[column.name]
        return (cells if "string" in column.type else cells.to_physical().cast(float)).to_numpy()[
            :, None
        ]

    assert_onnx_agrees(model, export, data, inputs)
