"""The commands, as a user meets them."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import (
    COMMAND,
    PENGUINS,
    ROOT,
    loans,
    process,
    real_data,
    refusal,
    run,
    write_libsvm,
)
from sklearn import metrics

import separatrix
from separatrix.io.readers import delimited


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    loans().write_csv(folder / "loans.csv")
    run("train", folder / "loans.csv", "--target", "late", "-o", folder / "model")
    return folder / "model", folder / "loans.csv"


@pytest.mark.parametrize("model", ["logistic", "perceptron", "linear-svm", "svm"])
def test_each_model_trains_scores_and_is_inspected(model, tmp_path):
    path = tmp_path / "model"
    report = run("train", PENGUINS, "--target", "species", "--model", model, "-o", path).out
    assert float(re.search(r"Held-out accuracy: (\S+)", report)[1]) > 0.95
    assert re.search(r"Loss: " if model == "perceptron" else r"Certificate: +optimal", report)
    assert re.search(r"sex +categories: 'female', 'male'; 11 missing", report)
    assert run("inspect", path).out.startswith(report[: report.index("Saved")])
    in_python = separatrix.load(path).decision_function(pd.read_csv(PENGUINS))
    np.testing.assert_allclose(run("predict", path, PENGUINS, "--scores").frame()[:, 1:], in_python)


def test_options_reach_the_estimator(tmp_path):
    train = ["train", PENGUINS, "--target", "species", "-o", tmp_path / "model"]
    run(*train, *["--model", "svm", "--kernel", "poly", "--degree", 2, "--gamma", 0.5, "-C", 3])
    svc = separatrix.load(tmp_path / "model").estimator_
    assert (svc.kernel, svc.degree, svc.gamma, svc.C) == ("poly", 2, 0.5, 3)
    assert "not probabilities" in refusal("predict", train[-1], PENGUINS, "--probabilities")
    assert "--gamma doesn't apply to --model logistic" in refusal(*train, "--gamma", 1)
    assert "-C must be" in refusal(*train, "-C", -1)
    assert "Did you mean 'island'?" in refusal(*train, "--drop", "sex,iland")
    assert "the labels are 'Adelie'" in refusal(*train, "--cost", "Emperor=2")


def test_rows_without_a_label_are_reported(tmp_path):
    frame = loans()
    frame[3, "late"], frame[7, "late"] = None, "NA"
    frame.write_csv(tmp_path / "data.csv")
    result = run("train", tmp_path / "data.csv", "--target", "late", "-o", tmp_path / "model")
    assert "Left out 2 rows with no label: row 5, 9." in result.err


@pytest.mark.parametrize("target", ["late", "region"])
def test_evaluate_matches_scikit_learn(target, trained, tmp_path):
    model, data = tmp_path / "model", trained[1]
    run("train", data, "--target", target, "--balance", "-o", model)
    results = json.loads(run("evaluate", model, data, "--json").out)
    frame = run("predict", model, data, "--keep", target).frame()
    truth, predicted, chances = frame[target], frame["prediction"], frame[:, 2:].to_numpy()
    ranks = chances[:, 1] if target == "late" else chances
    expected = {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
        "kappa": metrics.cohen_kappa_score(truth, predicted),
        "roc_auc": metrics.roc_auc_score(truth, ranks, multi_class="ovr"),
        "log_loss": metrics.log_loss(truth, chances),
        "brier_score": metrics.brier_score_loss(truth, chances),
    }
    assert {name: results[name] for name in expected} == pytest.approx(expected)
    assert results["confusion_matrix"] == metrics.confusion_matrix(truth, predicted).tolist()
    precision = metrics.precision_score(truth, predicted, average=None)
    assert [each["precision"] for each in results["classes"]] == pytest.approx(precision)
    assert f"{results['kappa']:.4f}" in run("evaluate", model, data).out


def test_evaluate_names_unknown_labels_and_does_not_count_them(trained, tmp_path):
    model, data = trained[0], tmp_path / "data.csv"
    loans().with_columns(pl.col("late").replace("yes", "yes.")).write_csv(data)
    result = run("evaluate", model, data, "--json")
    results, n_no = json.loads(result.out), (loans()["late"] == "no").sum()
    assert (results["rows"], results["rows_with_unknown_label"]) == (n_no, 200 - n_no)
    assert "never saw, such as 'yes.'" in result.err and results["roc_auc"] is None
    loans().with_columns(pl.col("late") + ".").write_csv(data)
    assert "No row can be scored" in refusal("evaluate", model, data)


def test_predict_keeps_order_and_counts_across_batches(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 3000)
    frame = loans(1000).with_row_index("n").with_columns(pl.col("region").replace("north", "west"))
    frame.write_csv(data := tmp_path / "data.csv")
    result = run("predict", trained[0], data, "--keep", "n", "--labels-only")
    assert result.frame().columns == ["n", "prediction"]
    assert result.frame()["n"].to_list() == list(range(1000))
    unseen = (frame["region"] == "west").sum()
    assert f"'region': {unseen} rows with a category that training never saw" in result.err


def test_a_missing_column_is_named_and_a_header_alone_is_fine(trained, tmp_path):
    loans().drop("limit", "region").write_csv(data := tmp_path / "data.csv")
    assert "There is no column 'limit', 'region'" in refusal("predict", trained[0], data)
    loans().head(0).write_csv(data)
    assert run("predict", trained[0], data).out == "prediction,probability_no,probability_yes\n"


def test_no_cell_becomes_a_formula(tmp_path):
    cells = ["=1+1", "@SUM(A1)", " +cmd", "-2+3", "-2.5", "-"]
    frame = pl.DataFrame({"=c": cells, "x": [0, 0, 0, 1, 1, 1], "y": ["=A1"] * 3 + ["-1"] * 3})
    frame.write_csv(data := tmp_path / "data.csv")
    run("train", data, "--target", "y", "--drop", "=c", "-o", tmp_path / "model")
    result = run("predict", tmp_path / "model", data, "--keep", "=c").frame()
    assert result["'=c"].to_list() == [*(f"'{cell}" for cell in cells[:4]), "-2.5", "-"]
    assert result["prediction"].to_list() == ["'=A1"] * 3 + ["-1"] * 3


def test_no_command_overwrites_its_input(trained, tmp_path):
    model, data = trained
    (link := tmp_path / "link").symlink_to(data)
    for command in (
        ["train", data, "--target", "late", "-o", link],
        ["predict", model, link, "-o", data],
        ["predict", model, data, "-o", model],
        ["export", model, "--format", "onnx", "-o", model],
    ):
        assert "would overwrite the input" in refusal(*command)
    with open(data, "ab") as appended:
        assert b"would overwrite" in process("predict", model, data, stdout=appended).stderr


def test_a_closed_pipe_ends_quietly(trained, tmp_path):
    loans(20_000).write_csv(data := tmp_path / "data.csv")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", trained[0], data], **pipes) as child:
        assert child.stdout.readline().startswith(b"prediction")
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_one_line(trained):
    with open("/dev/full", "wb") as full:
        result = process("predict", *trained, stdout=full)
    assert result.returncode == 1
    assert result.stderr == b"separatrix: error: The output: No space left on device.\n"


def test_a_terminal_shows_progress(trained, tmp_path):
    ours, theirs = pytest.importorskip("pty").openpty()
    train = ["train", trained[1], "--target", "late", "--model", "svm", "-o", tmp_path / "model"]
    subprocess.run([*COMMAND, *train], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    assert re.search(rb"training \[[# ]+\] gap", os.read(ours, 4096))
    os.close(ours), os.close(theirs)


def test_scoring_a_linear_model_imports_little(trained, tmp_path):
    script = (
        "import sys; from separatrix.cli import main; assert 'numpy' not in sys.modules;"
        "assert main(sys.argv[1:]) == 0; assert not {'sklearn', 'numba', 'scipy'} & {*sys.modules}"
    )
    pl.concat([loans()] * 120).write_csv(data := tmp_path / "enough for threads.csv")
    subprocess.run(
        [sys.executable, "-c", script, "predict", trained[0], data], check=True, capture_output=True
    )


def test_a_model_fitted_in_python_scores_files(tmp_path):
    frame = pd.read_csv(PENGUINS).dropna()
    X, y = frame.iloc[:, 2:6], (frame["sex"] == "male").to_numpy(int)
    frame.to_csv(table := tmp_path / "table.csv")
    numbered, path = write_libsvm(tmp_path / "numbered", X.to_numpy(), y), tmp_path / "model"
    for features, data in ((X.to_numpy(), numbered), (X, table)):
        for model in (separatrix.LinearSVC().fit(features, y), separatrix.SVC().fit(features, y)):
            separatrix.save(model, path)
            scores = run("predict", path, data).frame()["score"]
            np.testing.assert_allclose(scores, model.decision_function(features))
            assert "Margin" in run("inspect", path).out
    assert "Row 5, column 'bill_length_mm': 'NA' is a missing" in refusal("predict", path, PENGUINS)


def test_the_manuals_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    page = (ROOT / "docs" / "command-line.md").read_text()
    commands = re.findall(r"^\$ separatrix (.*)", page, re.MULTILINE)
    assert len(commands) >= 5
    for command in commands:
        run(*shlex.split(command))


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("bank-full.csv", "--target y", 0.90),
        ("adult.data.gz", "--target target", 0.85),
        ("titanic.csv", "--target Survived", 0.79),
    ],
)
def test_accuracy_on_real_tables(name, options, least, tmp_path):
    run("train", real_data(name), *options.split(), "-o", tmp_path / "model")
    results = json.loads(run("evaluate", tmp_path / "model", real_data(name), "--json").out)
    assert results["accuracy"] >= least


def test_held_out_accuracy_on_real_text(tmp_path):
    options = ["--target", "label", "--text", "text", "-C", 10, "-o", tmp_path / "model"]
    run("train", real_data("sms_spam.csv.gz"), *options)
    assert separatrix.load(tmp_path / "model").held_out_["accuracy"] >= 0.97


def test_the_libsvm_guides_figure(tmp_path):
    options = ["--model", "svm", "--no-scale", "--gamma", 0.25, "--holdout", 0]
    run("train", real_data("svmguide1.gz"), *options, "-o", tmp_path / "model")
    results = json.loads(
        run("evaluate", tmp_path / "model", real_data("svmguide1.t.gz"), "--json").out
    )
    assert results["accuracy"] == pytest.approx(0.66925, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-C -1", "-C must be a number above 0 (inf is allowed), not -1.0."),
        ("--seed -1", "--seed must be an integer of at least 0, not -1."),
        ("--n-jobs 0", "--n-jobs must be an integer other than 0, not 0."),
        ("--holdout 20", "--holdout must be a share from 0 to below 1, not 20.0."),
        ("--tune --scoring auc", "'roc_auc' or 'neg_log_loss'), not 'auc'."),
        ("--tune --scoring roc_auc", "for two classes, and there are 3. Use 'roc_auc_ovr'."),
        ("--tune --l1-ratio 2", "--l1-ratio must be a number from 0 to 1."),
        ("--tune --model svm --gamma 0", "--gamma must be above 0."),
    ],
)
def test_a_bad_value_is_named_by_its_option(options, message, tmp_path):
    train = "train", PENGUINS, "--target", "species", "-o", tmp_path / "model"
    assert message in refusal(*train, *options.split())


def test_a_codec_that_gives_no_text_is_a_misused_option(tmp_path):
    result = process("train", PENGUINS, "--encoding", "hex", "-o", tmp_path / "model")
    assert result.returncode == 2
    assert b"'hex' is not a text encoding" in result.stderr


def test_train_lists_the_columns_of_weights_and_groups(tmp_path):
    roles = "--weight", "limit", "--group", "region"
    loans().write_csv(data := tmp_path / "loans.csv")
    output = run("train", data, "--target", "late", *roles, "-o", tmp_path / "model").out
    lines = [line.split(None, 1) for line in output.splitlines()]
    assert ["limit", "the rows' weights"] in lines
    assert ["region", "the rows' groups"] in lines


def test_a_read_only_folder_is_refused_before_the_data_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    assert "model: Permission denied" in refusal("train", PENGUINS, "-o", tmp_path / "model")


@pytest.mark.parametrize(
    "options",
    ["linear-svm", "linear-svm --tune", "nystroem-svm --n-components 5", "logistic --tune"],
)
def test_a_model_file_holds_nothing_for_each_row_or_fold(options, tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 30))
    pl.DataFrame(X).with_columns(y=X[:, :4].argmax(axis=1)).write_csv(data := tmp_path / "a.csv")
    train = "train", data, "--target", "y", "--holdout", 0, "-o", tmp_path / "model"
    run(*train, "--model", *options.split())
    assert (tmp_path / "model").stat().st_size < 24_000
    if "linear" in options:
        assert re.search(r"Support vectors: +[1-9]", run("inspect", tmp_path / "model").out)


def test_a_label_or_a_cell_may_start_with_a_dash(tmp_path):
    frame = loans().with_columns(pl.col("late").replace({"no": "-1", "yes": "+1"}))
    frame.write_csv(data := tmp_path / "data.csv", null_value="-x")
    options = "--cost", "-1=4", "--positive", "-1", "--missing", "-x", "-o", tmp_path / "model"
    assert "-1 from a probability of 0.2" in run("train", data, "--target", "late", *options).out


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("redirect", ["2>&-", "2>/dev/full", "<&- 2>&-"])
def test_notes_stay_out_of_the_predictions(redirect, trained, tmp_path):
    loans().with_columns(region=pl.lit("west")).write_csv(data := tmp_path / "data.csv")
    command = ["sh", "-c", f'"$@" {redirect}', "-", *COMMAND, "predict", trained[0], data]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert (done.returncode, done.stdout) == (0, run("predict", trained[0], data).out)


def test_inspect_fits_the_terminal_and_shows_each_fill(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    frame = loans(400).with_columns(late=pl.Series([f"class {n % 20}" for n in range(400)]))
    frame.write_csv(data := tmp_path / "data.csv")
    run("train", data, "--target", "late", "-o", model := tmp_path / "model")
    shown, results = run("inspect", model).out, run("evaluate", model, data).out
    assert max(map(len, (shown + results).splitlines())) <= 80
    table = shown.partition("Coefficients")[2]
    assert len(re.findall(r"class \d+", table)) == 20
    for name in ("change", "limit"):
        assert f"filled with {frame[name].mean():.6g}" in shown


def test_a_processor_without_avx2_is_told_what_to_install(trained, tmp_path):
    """This Polars does what the real one does there: it warns, and dies."""
    (tmp_path / "polars.py").write_text(
        "import os, warnings\n"
        "warnings.warn('Missing required CPU features.\\n\\navx2', RuntimeWarning)\n"
        "os.abort()"
    )
    result = process("predict", *trained, cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.count(b"\n") == 1
    assert b'pip install "polars[rtcompat]"' in result.stderr
    assert "Missing required CPU features." in Path(pl._cpu_check.__file__).read_text()


def test_a_kernel_for_counts_names_the_negative_cell(tmp_path):
    good, bad, model = (tmp_path / name for name in ("good.csv", "bad.csv", "model"))
    good.write_text("kind,words,y\na,1,no\nb,2,no\na,7,yes\nb,9,yes\n")
    bad.write_text("kind,words,y\na,1,no\nb,-2,no\na,7,yes\nb,9,yes\n")
    options = "--target", "y", "--model", "svm", "--kernel", "chi2", "-o", model
    run("train", good, *options)
    for command in (["train", bad, *options], ["predict", model, bad]):
        assert "Row 3, column 'words': -2 is negative" in refusal(*command)
