"""Model files that LIBSVM and LIBLINEAR wrote, through load, predict and evaluate."""

import json
import pickle

import numpy as np
import pytest
from commands import refusal, run
from libsvm_programs import files, real, table_in
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import get_scorer, log_loss

import separatrix

CASES = [
    ("svm", 2, ""),
    ("svm", 2, "-b 1 -t 1"),
    ("svm", 5, "-c 10"),
    ("svm", 5, "-s 1 -b 1"),
    ("svm", 3, "-t 4"),
    ("svm", 2, "-s 2"),
    ("svm", 0, "-s 4 -b 1"),
    *(("liblinear", n, f"-s {solver}") for n in (2, 3) for solver in (0, 1, 4, 6)),
    ("liblinear", 2, "-s 7 -B 2"),
    ("liblinear", 5, "-s 3 -B 0.5"),
    ("liblinear", 0, "-s 11 -B 1"),
]


def trained(folder, program, n_classes, options):
    train, test = files(folder, n_classes, options)
    real(f"{program}-train", *options.split(), train, folder / "model")
    return folder / "model", test


@pytest.mark.parametrize(("program", "n_classes", "options"), CASES)
def test_they_predict_as_their_own_program_does(program, n_classes, options, tmp_path):
    model, test = trained(tmp_path, program, n_classes, options)
    loaded = pickle.loads(pickle.dumps(separatrix.load(model)))
    flags = "-b", int(hasattr(loaded, "predict_proba"))
    assert flags[1] == bool(n_classes and ("-b 1" in options or "_LR" in model.read_text()))
    real(f"{program}-predict", *flags, test, model, tmp_path / "theirs")
    labels, theirs = table_in(tmp_path / "theirs")
    run("svm-predict", *flags, test, model, tmp_path / "ours")
    np.testing.assert_allclose(table_in(tmp_path / "ours")[1], theirs, rtol=2e-5, atol=1e-10)

    X, y = load_svmlight_file(test)
    X = X[:, 1:].toarray() if "-t 4" in options else X
    written = run("predict", model, test).frame()
    for predictions in (loaded.predict(X), written["prediction"]):
        np.testing.assert_allclose(predictions, theirs[:, 0], rtol=0, atol=1e-10)
    if labels:
        chances = theirs[:, 1:][:, np.argsort(labels)]
        assert written.columns[1:] == [f"probability_{label}" for label in loaded.classes_]
        np.testing.assert_allclose(written[:, 1:], chances, rtol=2e-5)
        np.testing.assert_allclose(loaded.predict_proba(X), chances, rtol=2e-5)
        expected = log_loss(y, chances / chances.sum(axis=1, keepdims=True))
        assert get_scorer("neg_log_loss")(loaded, X, y) == pytest.approx(-expected, 1e-4)
    if program == "svm" and "-s 2" in options:
        return
    results = json.loads(run("evaluate", model, test, "--json").out)
    if n_classes:
        assert results["accuracy"] == pytest.approx(np.mean(theirs[:, 0] == y))
        assert results["roc_auc"] > 0.6
    else:
        assert results["mae"] == pytest.approx(np.abs(theirs[:, 0] - y).mean())


@pytest.mark.parametrize(("program", "options"), [("svm", "-b 1"), ("liblinear", "-B 1")])
def test_a_file_cut_anywhere_is_refused(program, options, tmp_path):
    model, _ = trained(tmp_path, program, 3, options)
    text = model.read_bytes()
    line_ends = [place + 1 for place, byte in enumerate(text[:-1]) if byte == ord("\n")]
    for size in {*range(min(len(text), 400)), *line_ends, *range(len(text) - 80, len(text))}:
        model.write_bytes(text[:size])
        with pytest.raises(ValueError, match=r"model is (damaged.*cut short|not a separatrix)"):
            separatrix.load(model)


SMALL = (
    "svm_type c_svc\nkernel_type rbf\ngamma 0.5\nnr_class 2\ntotal_sv 2\nrho 0.25\nlabel 1 -1\n"
    "nr_sv 1 1\nSV\n1 1:1 \n-1 2:1 \n"
)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("c_svc", "svdd", "its svm_type is 'svdd'"),
        ("gamma 0.5\n", "", "no line gamma"),
        ("gamma 0.5", "gamma 0,5", "gamma has '0,5' in place of a finite number"),
        ("rho 0.25", "rho nan", "rho has 'nan'"),
        ("rho 0.25", "rho 0.25\nrho 1", "line 7 should not start with 'rho'"),
        ("nr_class 2", "nr_class 2000000000", "label has 2 values"),
        ("label 1 -1", "label 1 1", "a label twice"),
        ("nr_sv 1 1", "nr_sv 1 2", "does not add up"),
        ("nr_sv 1 1", "probA 1\nnr_sv 1 1", "no line probB"),
        ("total_sv 2", "total_sv 1", "should have 1 support vectors and has 2"),
        ("-1 2:1", "2:1", "line 11 has '2:1'"),
        ("2:1", "2:1 3", "line 11: '3' is not index:value"),
        ("rbf", "precomputed", "line 10 has no serial number"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(old, new, reason, tmp_path):
    (model := tmp_path / "model").write_text(SMALL.replace(old, new))
    with pytest.raises(ValueError, match=f"model is damaged: .*{reason}"):
        separatrix.load(model)


def test_a_file_from_windows_and_rows_of_any_width(tmp_path):
    (model := tmp_path / "model").write_bytes(f"\ufeff{SMALL}\n".replace("\n", "\r\n").encode())
    loaded = separatrix.load(model)
    for row in ([2.0], [2.0, 0.0], [2.0, 0.0, 3.0]):
        squares = sum(value**2 for value in row)
        expected = np.exp(-(squares - 3) / 2) - np.exp(-(squares + 1) / 2) - 0.25
        assert loaded.decision_function([row]) == pytest.approx([expected])
    with pytest.raises(ValueError, match="NaN at row 0, column 2"):
        loaded.predict([[1, 1, np.nan]])


def test_liblinears_one_class_model_has_an_offset(tmp_path):
    text = "solver_type ONECLASS_SVM\nnr_class 2\nnr_feature 2\nbias -1\nrho 2\nw\n1 \n3 \n"
    (model := tmp_path / "model").write_text(text)
    assert separatrix.load(model).predict([[1, 0], [2, 0], [0, 1]]).tolist() == [-1, -1, 1]


def test_other_commands_say_which_ones_open_it(tmp_path):
    (model := tmp_path / "model").write_text(SMALL)
    for command in (["inspect"], ["export", "--format", "libsvm", "-o", "-"]):
        assert "predict, evaluate and svm-predict" in refusal(*command, model)
