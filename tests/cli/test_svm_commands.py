"""svm-train and svm-predict, beside LIBSVM's own."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest
from commands import ROOT, attempt, refusal, run, write_libsvm
from libsvm_programs import files, real, sample, table_in

CASES = [
    (2, ""),
    (2, "-c 8 -g 0.5 -w7 3 -w-1 0.5 -w7 2 -h 0 -m 1"),
    (2, "-b 1"),
    (2, "-t 0 -b 1"),
    (2, "-t 1 -d 2 -r 1"),
    (2, "-t 3 -g 0.05 -r -1e-1"),
    (2, "-t 4 -b 1"),
    (2, "-s 1 -n 0.6 -b 1"),
    (5, ""),
    (5, "-b 1 -w3 2"),
    (5, "-t 0"),
    (3, "-t 4"),
    (3, "-s 1"),
    (3, "-s 1 -t 0 -n 0.75 -b 1"),
    (1, "-b 1"),
    (2, "-s 2 -n 0.2"),
    (2, "-s 2 -t 4"),
    (0, "-s 3 -p 0.2 -c 3 -b 1"),
    (0, "-s 3 -t 0"),
    (0, "-s 3 -t 4"),
    (0, "-s 4 -n 0.3 -b 1"),
    (0, "-s 4 -t 0"),
]
TIGHT = "-e", 1e-7


def header_of(path):
    lines = path.read_text().split("SV\n")[0].splitlines()
    return {name: values for name, *values in map(str.split, lines)}


def figures_in(text):
    """By name, in order."""
    return [(name, float(value)) for name, value in re.findall(r"(\w+) ?= (-?[\d.e-]+)", text)]


def assert_same_figures(ours, theirs, names, **tolerances):
    ours, theirs = ([f for f in figures_in(text) if f[0] in names] for text in (ours, theirs))
    assert [name for name, _ in ours] == [name for name, _ in theirs]
    np.testing.assert_allclose([v for _, v in ours], [v for _, v in theirs], **tolerances)


def assert_programs_agree(test, model, folder):
    for flags in [["-b", "0"], ["-b", "1"]][: 1 + ("probA" in header_of(model))]:
        said = real("svm-predict", *flags, test, model, folder / "theirs")
        assert run("svm-predict", *flags, test, model, folder / "ours").out == said
        (labels, ours), (expected, theirs) = table_in(folder / "ours"), table_in(folder / "theirs")
        assert labels == expected
        np.testing.assert_allclose(ours, theirs, rtol=2e-5 if labels else 0, atol=1e-10)


@pytest.mark.parametrize(("n_classes", "options"), CASES)
def test_models_go_both_ways(n_classes, options, tmp_path):
    train, test = files(tmp_path, n_classes, options)
    theirs, ours = tmp_path / "theirs.model", tmp_path / "ours.model"
    said = real("svm-train", *options.split(), *TIGHT, train, theirs)
    result = run("svm-train", *options.split(), *TIGHT, train, ours)
    assert not result.err
    assert_programs_agree(test, theirs, tmp_path)
    assert_programs_agree(test, ours, tmp_path)

    found, expected = header_of(ours), header_of(theirs)
    assert list(found) == list(expected)
    for name in found.keys() - {"total_sv", "nr_sv"}:
        if name.endswith("_type"):
            assert found[name] == expected[name]
        else:
            values = (np.array(each[name], float) for each in (found, expected))
            np.testing.assert_allclose(*values, rtol=3e-3, atol=3e-3, err_msg=name)
    if "-b 1" not in options:  # LIBSVM prints the fits on its folds too
        names = {"obj", "rho", "nu", "C", "epsilon"}
        assert_same_figures(result.out, said, names, rtol=1e-3, atol=1e-3)
        assert_same_figures(result.out, said, {"nSV", "nBSV"}, atol=2)


@pytest.mark.parametrize(("n_classes", "options"), CASES)
def test_cross_validation_has_the_same_folds(n_classes, options, tmp_path):
    train, _ = files(tmp_path, n_classes, options)
    words = *options.split(), *TIGHT, "-q", "-v", 4, train
    ours, theirs = run("svm-train", *words).out, real("svm-train", *words)
    if "-s 2" in options or n_classes:
        assert ours == theirs
    else:
        assert re.sub("= .*", "", ours) == re.sub("= .*", "", theirs)
        assert_same_figures(ours, theirs, {"error", "coefficient"}, rtol=1e-3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["test", "train"]


@pytest.mark.parametrize("flags", ["-v 100", "-v 3"])
def test_folds_that_lack_a_class(flags, tmp_path):
    X, y = sample(2, 12)
    y[5] = 9
    words = *flags.split(), "-c", 30, *TIGHT, "-q", write_libsvm(tmp_path / "train", X, y)
    assert run("svm-train", *words).out == real("svm-train", *words)


def test_a_sigmoid_never_reverses_the_ranking(tmp_path):
    """The labels are noise, on which LIBSVM's does."""
    train = write_libsvm(tmp_path / "train", sample(1, 12)[0], np.arange(12) % 2)
    real("svm-train", "-b", 1, train, tmp_path / "theirs")
    run("svm-train", "-b", 1, train, tmp_path / "ours")
    ours, theirs = (float(*header_of(tmp_path / name)["probA"]) for name in ("ours", "theirs"))
    assert ours < 0 < theirs


def test_tied_votes_go_to_the_first_label_in_the_file(tmp_path):
    """Each class beats one other, and at the origin every value is exactly 0."""
    (model := tmp_path / "model").write_text(
        "svm_type c_svc\nkernel_type linear\nnr_class 3\ntotal_sv 3\nrho 0 0 0\nlabel 5 9 2\n"
        "nr_sv 1 1 1\nSV\n1 -1 1:1\n0 1 1:1\n0 0 1:1\n"
    )
    (test := tmp_path / "test").write_text("5 1:1\n5 1:-1\n5\n")
    assert_programs_agree(test, model, tmp_path)
    assert (tmp_path / "ours").read_text() == "5\n5\n2\n"


@pytest.mark.parametrize(
    ("labels", "order"),
    [((-1, 1), "1 -1"), ((0, 1), "0 1"), ((2, 1), "2 1"), ((-1, 1, 0), "-1 1 0")],
)
def test_the_default_model_file_and_its_label_order(labels, order, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    train = write_libsvm(tmp_path / "data" / "a.txt", sample(2, 12)[0], np.resize(labels, 12))
    assert run("svm-train", "-q", train).out == ""
    assert header_of(tmp_path / "a.txt.model")["label"] == order.split()


@pytest.mark.parametrize(("kernel", "status"), [(0, "optimal"), (2, "optimal"), (3, "stationary")])
def test_a_constant_target_is_proved_only_for_a_convex_problem(kernel, status, tmp_path):
    train = write_libsvm(tmp_path / "a.txt", sample(2, 12)[0], np.ones(12))
    printed = run("svm-train", "-s", 3, "-t", kernel, train, tmp_path / "model").out
    assert f"certificate: {status}" in printed


def test_a_precomputed_file_may_hold_some_of_its_rows_in_any_order(tmp_path):
    train, test = files(tmp_path, 3, "-t 4")
    train.write_text("".join(train.read_text().splitlines(keepends=True)[70:10:-1]))
    said = real("svm-train", "-t", 4, *TIGHT, train, tmp_path / "model")
    ours = run("svm-train", "-t", 4, *TIGHT, train, tmp_path / "model").out
    assert_same_figures(ours, said, {"obj", "rho"}, rtol=1e-3, atol=1e-3)
    assert_programs_agree(test, tmp_path / "model", tmp_path)
    ordinary = files(tmp_path, 3)[1]
    assert "Line 1: a row of a" in refusal("svm-predict", ordinary, tmp_path / "model", "-")


def test_index_0_and_a_huge_index_are_features_like_any_other(tmp_path):
    (data := tmp_path / "data").write_text("1 0:1 2000000000:1\n2 0:-1 5:1\n1 0:2\n2 7:1\n")
    run("svm-train", "-g", 1, data, tmp_path / "model")
    assert_programs_agree(data, tmp_path / "model", tmp_path)


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [
        ("", "1 1:1\n2.5 1:2\n", "train: Line 2: a class is a whole number"),
        ("", "1 1:1\n2 1:x\n", "Line 2: '1:x' is not index:value"),
        ("", "# nothing\n", "no rows"),
        ("-s 1 -n 0.9", "1 1:1\n2 1:2\n2 1:3\n", "allow -n 0.666666 at most"),
        ("-s 2 -b 1", "1 1:1\n", "no probabilities"),
        ("-s 3 -b 1", "1 1:1\n", "need two rows"),
        ("-t 4", "1 1:1 2:0\n2 1:0 2:1\n", "Line 1: a row of a precomputed kernel"),
        ("-t 4", "1 0:1 1:1 2:0\n2 0:3 1:0 2:1\n", "Line 2: the serial number"),
    ],
)
def test_bad_data_is_refused_and_the_old_model_is_kept(options, text, reason, tmp_path):
    (train := tmp_path / "train").write_text(text)
    (model := tmp_path / "model").write_text("old")
    assert reason in refusal("svm-train", *options.split(), train, model)
    assert model.read_text() == "old"


@pytest.mark.parametrize("flags", ["-c 0", "-c x", "-s 5", "-v 1", "-n 2", "-g -1", "-w 2", "-z 1"])
def test_a_bad_flag_is_named(flags, capsys):
    from separatrix.cli import main

    with pytest.raises(SystemExit, match="2"):
        main(["svm-train", *flags.split(), "data"])
    assert flags[:2] in capsys.readouterr().err.splitlines()[-1]


def test_svm_predict_loses_nothing(tmp_path):
    train, test = files(tmp_path, 2)
    assert "no row has that label" in attempt("svm-train", "-w5", 2, train, tmp_path / "m").err
    (out := tmp_path / "out").write_text("old")
    assert "gives no probabilities" in refusal("svm-predict", "-b", 1, test, tmp_path / "m", out)
    assert "not a model file" in refusal("svm-predict", test, train, out)
    assert "would overwrite" in refusal("svm-predict", test, tmp_path / "m", tmp_path / "m")
    assert "would overwrite" in refusal("svm-train", train, train)
    test.write_text(test.read_text() + "1 3\n")
    assert "Line 201" in refusal("svm-predict", test, tmp_path / "m", out)
    assert out.read_text() == "old"


def install(name, path):
    """As pip does."""
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    module, function = scripts[f"separatrix-{name}"].split(":")
    path.write_text(
        f"#!{sys.executable}\nimport sys\nfrom {module} import {function}\nsys.exit({function}())\n"
    )
    path.chmod(0o755)


def test_easy_py_and_grid_py_find_what_they_do_with_libsvm(tmp_path):
    if not all(map(shutil.which, ["svm-easy", "svm-grid", "svm-scale", "/usr/bin/gnuplot"])):
        pytest.skip("LIBSVM's scripts or gnuplot are not installed")
    train, test = files(tmp_path, 3)
    outputs = []
    for side in ("ours", "theirs"):
        (tools := tmp_path / side / "tools").mkdir(parents=True)
        for name in ("svm-scale", "svm-train", "svm-predict"):
            if side == "ours" and name != "svm-scale":
                install(name, tools.parent / name)
            else:
                (tools.parent / name).symlink_to(shutil.which(name))
        grid = f'"{sys.executable}" "{shutil.which("svm-grid")}" -log2c -3,3,6 -log2g -2,-2,1'
        (tools / "grid.py").write_text(f'#!/bin/sh\nexec {grid} "$@"\n')
        (tools / "grid.py").chmod(0o755)
        command = [sys.executable, shutil.which("svm-easy"), train, test]
        headless = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
        said = subprocess.run(command, cwd=tools, env=headless, capture_output=True, check=True)
        outputs.append((sorted(said.stdout.splitlines()), (tools / "test.predict").read_text()))
    assert outputs[0] == outputs[1] and b"CV rate" in said.stdout


def test_the_commands_start_without_what_they_do_not_need(tmp_path):
    train, test = files(tmp_path, 2)
    program = f"""
import sys
from separatrix.cli import main
assert not main(["svm-predict", "-q", {str(test)!r}, "model", "out"]) and "numba" not in sys.modules
for flags in "-s 0", "-t 0", "-s 3":
    assert not main(["svm-train", "-q", *flags.split(), {str(train)!r}])
assert "sklearn" not in sys.modules
"""
    run("svm-train", train, tmp_path / "model")
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
