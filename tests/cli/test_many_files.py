"""Folders and patterns, streaming from disk, and --scheduler, each against one file in memory."""

import socket
import tempfile

import numpy as np
import polars as pl
import pytest
from commands import loans, refusal, run, write_libsvm

from separatrix import load
from separatrix.cli import training_data
from separatrix.data.partitioned import spool
from separatrix.tables.training import batches

ROWS = 1200


def table():
    rng = np.random.default_rng(1)
    frame = loans(ROWS).sort("late")  # so that most files have one class
    return frame.with_columns(
        number=pl.Series(np.arange(1, ROWS + 1)),
        shuffled=pl.Series(np.random.default_rng(2).permutation(ROWS) + 5000),
        stake=pl.Series(rng.integers(0, 4, ROWS)),
        rare=pl.Series([None] * (ROWS - 3) + [1.5, 2.5, 4.0]),
        remark=pl.Series([" ".join(rng.choice(["ab", "cd", "ef", "gh"], 3)) for _ in range(ROWS)]),
        late=frame["late"].scatter([3, 700], None),
    )


@pytest.fixture
def data(tmp_path):
    """One file, and a folder with the same rows in files of every sort."""
    frame, folder = table(), tmp_path / "parts"
    folder.mkdir()
    frame.write_csv(tmp_path / "whole.csv")
    frame[:500].write_csv(folder / "part.1.csv")
    frame[500:700].write_parquet(folder / "part.2.parquet")
    frame[:0].write_csv(folder / "part.3.csv")
    last = frame[700:].select(reversed(frame.columns)).rename({"yearly_income": "Yearly Income"})
    last.write_csv(folder / "part.10.csv", separator=";")
    for stray in ("_SUCCESS", ".part.1.csv.crc", "README.md"):
        (folder / stray).write_text("not data")
    return tmp_path


@pytest.fixture
def streaming(monkeypatch):
    """Limits so low that `data` counts as large. Calling it sets them."""

    def lower_the_limits():
        monkeypatch.setattr(training_data, "MOST_BYTES_IN_MEMORY", 0)
        monkeypatch.setattr(spool, "BUDGET", 0)
        monkeypatch.setattr(batches, "ROWS_FOR_A_TRIAL", 300)

    return lower_the_limits


def train(source, *options):
    path = source.parent / "model"
    run("train", source, "--target", "late", "--tol", 1e-10, *options, "-o", path)
    return load(path)


def assert_alike(model, reference):
    assert model.encoder_.describe() == reference.encoder_.describe()
    assert model.class_counts_.tolist() == reference.class_counts_.tolist()
    assert model.certificate_.objective == pytest.approx(reference.certificate_.objective, 1e-8)
    rows = table()
    np.testing.assert_allclose(
        model.decision_function(rows), reference.decision_function(rows), atol=1e-3
    )


def test_a_folder_a_pattern_and_a_list_are_the_table_of_their_rows(data):
    reference = train(data / "whole.csv", "--model", "svm", "--tol", 1e-6)
    assert_alike(train(data / "parts", "--model", "svm", "--tol", 1e-6), reference)
    expected = run("predict", data / "model", data / "whole.csv").frame()
    listed = [data / "parts" / f"part.{name}" for name in ("1.csv", "2.parquet", "10.csv")]
    for sources in ([data / "parts"], [data / "par*" / "part.*"], [*listed, listed[0]]):
        found = run("predict", data / "model", *sources).frame()
        np.testing.assert_allclose(found["score"], expected["score"], atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--weight", "stake", "--text", "remark", "--balance"],
        ["--model", "linear-svm", "--positive", "no", "--cost", "no=2"],
        ["--model", "linear-svm", "--cost", "yes=3", "--weight", "stake"],
        ["--model", "nystroem-svm", "--n-components", 30],
    ],
)
def test_streaming_gives_the_model_of_memory(data, streaming, options):
    reference = train(data / "whole.csv", *options)
    streaming()
    model = train(data / "parts", *options)
    assert model.estimator_.n_rounds_ > 0
    assert_alike(model, reference)
    assert model.held_out_["accuracy"] == pytest.approx(reference.held_out_["accuracy"], abs=0.15)
    assert "2 rows with no label: row 5 of " in model.notes_[0]


def test_libsvm_files_stream(tmp_path, streaming):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8)) * (rng.random((300, 8)) < 0.5)
    X[:200, -1] = 0
    y = np.sign(X[:, 0] + rng.normal(size=300)).astype(int)
    run("train", write_libsvm(tmp_path / "all", X, y), "-o", tmp_path / "reference")
    streaming()
    halves = (
        write_libsvm(tmp_path / "a", X[:200], y[:200]),
        write_libsvm(tmp_path / "b", X[200:], y[200:]),
    )
    assert "Rounds:" in run("train", *halves, "-o", tmp_path / "model").out
    found, expected = (load(tmp_path / name).certificate_ for name in ("model", "reference"))
    assert found.objective == pytest.approx(expected.objective, 1e-6)


def test_folders_named_like_a_value_give_a_column(tmp_path):
    frame = loans()
    frame.write_parquet(tmp_path / "whole.parquet")
    for (region,), rows in frame.group_by("region"):
        (folder := tmp_path / "parts" / f"region={region.replace(' ', '%20')}").mkdir(parents=True)
        rows.drop("region").write_parquet(folder / "0.parquet")
    expected = train(tmp_path / "whole.parquet").coefficients()
    assert train(tmp_path / "parts").coefficients() == pytest.approx(expected, rel=1e-4)
    assert run("predict", tmp_path / "model", tmp_path / "parts").frame().height == len(frame)


@pytest.mark.parametrize("large", [False, True])
def test_faults_name_their_file(data, streaming, large):
    if large:
        streaming()
    command = "train", data / "parts", "--target", "late", "-o", data / "model"
    bad, rows = data / "parts" / "part.4.csv", table()[4:60]
    rows.with_columns(rows["limit"].cast(pl.String).scatter(7, "12x")).write_csv(bad)
    assert f"Row 9 of {bad}, column 'limit': '12x' is not a number" in refusal(*command)
    rows.drop("limit").write_csv(bad)
    assert f"has the column 'limit', and row 2 of {bad} doesn't" in refusal(*command)
    rows.drop("late").write_csv(bad)
    assert f"{bad}: There is no column 'late'" in refusal(*command)
    assert not (data / "model").exists()


def test_refusals_before_any_reading(data):
    options = "--target", "late", "-o"
    (data / "empty").mkdir()
    assert "no file to read" in refusal("train", data / "empty", *options, data / "model")
    assert "No file matches" in refusal("train", data / "*.tsv", *options, data / "model")
    inside = data / "parts" / "part.1.csv"
    assert "would overwrite the input" in refusal("train", data / "parts", *options, inside)


def test_a_spool_that_cannot_be_written_is_explained(data, streaming, monkeypatch):
    streaming()
    monkeypatch.setattr(tempfile, "tempdir", str(data / "absent"))
    assert "TMPDIR" in refusal("train", data / "parts", "--target", "late", "-o", data / "model")


def test_a_cluster_gives_the_model_of_memory(data):
    from clusters import local_cluster

    options = "--weight", "stake", "--text", "remark"
    reference = train(data / "whole.csv", *options)
    with local_cluster() as client:
        options += "--scheduler", client.scheduler.address
        model = train(data / "parts", *options)
        command = "train", data / "parts", "--target", "late", *options, "-o", data / "other"
        assert "need the rows in memory" in refusal(*command, "--model", "svm")
        (data / "parts" / "part.5.csv").write_text("a,b\n1,2\n")
        assert "part.5.csv: There is no column 'late'" in refusal(*command)
    assert model.estimator_.n_bytes_ > 0
    assert_alike(model, reference)


def test_a_scheduler_that_does_not_answer(data, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(training_data, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        options = "--target", "late", "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "No Dask scheduler" in refusal("train", data / "parts", *options, "-o", data / "m")
