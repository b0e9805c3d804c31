"""LIBSVM text, against a reader that is slow and plain."""

import io
import re
from math import isfinite

import numpy as np
import pytest
from commands import PENGUINS, refusal, run

import separatrix
from separatrix.io.readers import Source, libsvm, training_batches
from separatrix.tables.cells.joining import joined
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError


def plain_reader(text):
    """(line, label, pairs) for each row, or the number of the first bad line."""
    rows = []
    for number, line in enumerate(text.splitlines(), start=1):
        tokens = re.findall(r"[^ \t]+", line.partition("#")[0])
        if not tokens:
            continue
        try:
            pairs = [t.split(":") for t in tokens[1:] if not re.fullmatch(r"qid:\d+", t)]
            label, values = float(tokens[0]), {int(index): float(value) for index, value in pairs}
        except ValueError:
            return number
        valid = all(map(isfinite, [label, *values.values()])) and len(values) == len(pairs)
        if not valid or not all(0 <= index < 2**31 - 1 for index in values):
            return number
        rows.append((number, label, values))
    return rows


def our_reader(text):
    try:
        rows = joined(libsvm.libsvm_batches(io.BytesIO(text.encode())))
    except DataError as error:
        return int(re.match(r"Line (\d+):", str(error))[1])
    assert rows.matrix.has_canonical_format
    spans = map(slice, rows.matrix.indptr, rows.matrix.indptr[1:])
    pairs = [dict(zip(rows.matrix.indices[s], rows.matrix.data[s], strict=True)) for s in spans]
    return list(zip(rows.row_numbers, rows.labels, pairs, strict=True))


def random_text(rng):
    lines = []
    for _ in range(rng.integers(1, 6)):
        indices = rng.permutation(30)[: rng.integers(5)]
        pairs = [f"{i}:{rng.normal() * 10.0 ** rng.integers(-9, 9):.17g}" for i in indices]
        tokens = [rng.choice(["+1", "-1", "2.0"]), *["qid:3"] * (rng.random() < 0.1), *pairs]
        line = rng.choice([" ", " ", "  ", "\t"]).join(tokens)
        lines.append(line + rng.choice(["", "", " ", " # 1:2", "\n", "\r"]))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("block", [20, 1 << 20])
def test_random_and_mangled_text(block, monkeypatch):
    monkeypatch.setattr(libsvm, "_BLOCK", block)
    rng = np.random.default_rng(block)
    scraps = [*' :\n\t-+.e#q09,"', "", "nan", "inf", " -1:", " 7", "1e999", "99999999999", ": "]
    refused = 0
    for _ in range(400):
        text = random_text(rng)
        for _ in range(rng.integers(3)):
            place = rng.integers(len(text))
            text = text[:place] + rng.choice(scraps) + text[place + rng.integers(2) :]
        text = "1 1:1\n" + text
        expected = plain_reader(text)
        assert our_reader(text) == expected, text
        refused += isinstance(expected, int)
    assert 50 < refused < 350


def trained(folder, text, *options):
    (folder / "train").write_bytes(text)
    run("train", folder / "train", "-o", folder / "model", *options)
    return folder / "model"


def test_base_and_width_come_from_the_training_file(tmp_path):
    model = separatrix.load(trained(tmp_path, b"1 0:1 1:2\r\n0 1:-1 3:4\r\n", "--no-scale"))
    (tmp_path / "test").write_bytes(b"1 1:5\n0 2:7\n")
    features = model.features(
        joined(training_batches(Source(str(tmp_path / "test")), [], Reading()))
    )
    assert features.toarray().tolist() == [[0, 5, 0, 0], [0, 0, 7, 0]]


def test_indices_outside_the_training_files(tmp_path):
    model, test = trained(tmp_path, b"1 1:2\n0 2:3\n"), tmp_path / "test"
    test.write_text("1 1:2 1000000000:5\n0 2:3\n")
    result = run("predict", model, test)
    assert result.frame()["prediction"].to_list() == [1, 0]
    assert "1 row with one above the training file's 2, ignored" in result.err
    test.write_text("1 1:2\n0 0:3\n")
    assert "Line 2 has index 0" in refusal("predict", model, test)


@pytest.mark.parametrize("index", [10**9, 10**12, 10**30])
def test_an_absurd_index_is_refused(index, tmp_path):
    (tmp_path / "train").write_text(f"1 1:2\n0 {index}:3\n")
    error = refusal("train", tmp_path / "train", "-o", tmp_path / "model")
    assert f"Line 2: the index {index:,} is too high" in error


def test_index_zero_may_be_in_the_held_out_rows_alone(tmp_path):
    model = trained(tmp_path, b"1 0:1 1:2\n1 1:3\n0 2:1\n0 2:2\n", "--holdout", 0.5)
    for seed in range(4):
        run("train", tmp_path / "train", "--holdout", 0.5, "--seed", seed, "-o", model)
        assert separatrix.load(model).held_out_["accuracy"] == 1


def test_a_table_and_a_libsvm_file_are_not_mistaken_for_each_other(tmp_path):
    model = trained(tmp_path, b"1 1:2\n0 2:3\n")
    assert "name its label column with separatrix train --target" in refusal(
        "train", PENGUINS, "-o", model
    )
    assert "without --target" in refusal("train", tmp_path / "train", "--target", "y", "-o", model)
