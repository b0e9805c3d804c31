"""A value means the same wherever it comes from, and a cell with two meanings is refused."""

import io
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from commands import refusal, run, write_libsvm

from separatrix import SVC, TableClassifier, load, save
from separatrix.io import readers as data_files
from separatrix.io.readers import delimited
from separatrix.tables.cells.reading import Distinct
from separatrix.tables.columns import compacting

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RENT = np.random.default_rng(0).integers(300, 4000, 200)
Y = np.arange(200) % 2


def fitted(cells, **options):
    return TableClassifier(scale=False, **options).fit({"x": cells}, Y[: len(cells)])


def read(model, cells):
    return model.features({"x": cells})[:, 0].tolist()


def level(model, cell):
    features = sp.csr_matrix(model.features({"x": [cell]}))
    return model.get_feature_names_out()[features.indices].tolist()


def written(folder, separator, name="data.csv", **columns):
    pl.DataFrame(columns).write_csv(folder / name, separator=separator)
    return folder / name


def trained(data, *options):
    run("train", data, "--target", "y", "--no-scale", "--holdout", 0, *options, "-o", f"{data}.m")
    return f"{data}.m"


def test_a_few_cells_are_told_apart_as_many_are():
    cells = pl.Series(["b", None, "é", "", "B", "\U0001f600", "\uff41", "b"])
    few, many = Distinct.of(cells), Distinct.of(pl.concat([cells] * 100))
    assert few.values == many.values and few.codes.tolist() == many.codes[:8].tolist()


def test_per_cents_are_fractions_in_every_source(tmp_path):
    use = np.arange(200) % 99 + 1
    spelt = written(tmp_path, ",", x=[f"{n}%" for n in use], y=use > 50)
    pl.DataFrame({"x": use / 100, "y": use > 50}).write_excel(book := tmp_path / "data.xlsx")
    outputs = {
        run("predict", trained(a), b).out.lower() for a in (spelt, book) for b in (spelt, book)
    }
    assert len(outputs) == 1
    assert read(load(trained(book)), ["85 %", "0.85", "(5%)", "12,5%"]) == [
        0.85,
        0.85,
        -0.05,
        0.125,
    ]
    assert level(fitted(["5%", "10%"] * 20, categorical="x"), 0.1) == ["x=10%"]


def test_a_per_cent_sign_that_comes_or_goes_is_refused():
    with pytest.raises(ValueError, match="Row 1, column 'x': 85 has no % sign"):
        read(fitted([f"{n % 99}%" for n in RENT]), [0, 85])
    with pytest.raises(ValueError, match="'85%' has a % sign, and training had none"):
        read(fitted(RENT % 99), ["85%"])
    with pytest.raises(ValueError, match="'85' has no % sign"):
        fitted(["85", *(f"{n % 99}%" for n in RENT[1:])])


TRUTHS = [[False, True], [0, 1], [0.0, 1.0], ["FALSE", "TRUE"], ["false", "True"], ["0", "1"]]


@pytest.mark.parametrize("training", TRUTHS, ids=str)
def test_true_is_one_in_features_labels_and_scores(training):
    frame = {"x": training * 20, "y": training * 20}
    for options in ({}, {"categorical": "x"}):
        model = TableClassifier(**options, costs={True: 2}).fit(frame, "y")
        for later in TRUTHS:
            assert (model.features({"x": later}) == model.features({"x": training})).all()
            assert model.score({"x": later}, later) == 1


def test_true_and_one_in_the_same_column_are_one_level():
    with pytest.warns(UserWarning, match="'true' counts as '1'"):
        model = TableClassifier().fit(
            {"x": ["True", "0", "1", "false"] * 9}, ["1", "0", "true", "0"] * 9
        )
    assert len(model.classes_) == len(model.get_feature_names_out()) == 2


def grouped(number, mark="."):
    return f"{number:,}".replace(",", mark)


@pytest.mark.parametrize(
    ("separator", "cells", "other"),
    [
        (";", [f"{grouped(n)} €" for n in RENT], "a"),
        (",", [grouped(n) for n in RENT], "a"),
        ("\t", [grouped(n) for n in RENT], "0.5"),
        (",", [f"€{grouped(n + 1000)}" for n in RENT], "a"),
        (";", [grouped(n + 1000) for n in RENT], "a"),
    ],
)
@pytest.mark.parametrize("large", [False, True])
def test_points_that_may_be_thousands_need_the_mark(
    separator, cells, other, large, tmp_path, monkeypatch
):
    if large:
        monkeypatch.setattr(compacting, "_CELLS_WORTH_IT", 0)
        monkeypatch.setattr(compacting, "_ROWS_WORTH_IT", 0)
    data = written(tmp_path, separator, x=cells, other=[other] * 200, y=Y)
    error = refusal("train", data, "--target", "y", "-o", tmp_path / "model")
    assert "could be a fraction or thousands" in error and "--decimal" in error
    shown = run("inspect", trained(data, "--decimal", ",")).out
    lowest = RENT.min() + 1000 * all("." in cell for cell in cells)
    assert "decimal comma" in shown and f" {lowest} to" in shown


def test_other_cells_settle_the_mark(tmp_path):
    cells = [grouped(n) for n in RENT]
    model = load(trained(written(tmp_path, ";", x=cells, fee=["1,5 €", "2 €"] * 100, y=Y)))
    assert model.encoder_.used[0].span == (RENT.min(), RENT.max())
    assert read(fitted(["1.250", "3.142", "0"] * 9), ["2.500", "3"]) == [2.5, 3]
    assert read(fitted(["1.250", "950", "0.5"] * 9), ["2.500"]) == [2.5]


def test_a_fraction_among_training_s_whole_numbers_is_refused(tmp_path):
    model = trained(written(tmp_path, ",", x=RENT, z=np.sin(RENT), y=Y))
    for cell, z in ("2.143", "0"), ("2.143", "0.5"), ("2.000", "0.5"):
        later = written(tmp_path, ",", "later.csv", x=["950", cell], z=["0", z])
        error = refusal("predict", model, later)
        assert f"Row 3, column 'x': '{cell}' could be a fraction or thousands" in error
        run("predict", model, later, "--decimal", ".")
    assert read(fitted(RENT), ["2143.0", "950.000"]) == [2143, 950]
    assert read(fitted(RENT, decimal=","), ["2.143"]) == [2143]


@pytest.mark.parametrize(("mark", "own", "other"), [(",", ";", ","), (".", ",", ";")])
def test_a_file_of_the_other_kind_does_not_inherit_the_mark(mark, own, other, tmp_path):
    model = trained(written(tmp_path, own, x=[f"{n}{mark}5" for n in RENT], y=RENT > 1000))
    cell = grouped(1125, "." if mark == "," else ",")
    later = written(tmp_path, other, "later.csv", x=[cell], id=[1])
    assert "or thousands as in training" in refusal("predict", model, later)
    later = written(tmp_path, own, "later.csv", x=[cell], id=[1])
    assert run("predict", model, later).frame()["prediction"].to_list() == [True]


def test_ticked_boxes_are_categories_and_marks_are_numbers():
    assert (
        "categories" in fitted(["1", "2", "3", "1,2", "1,3", "2,3"] * 9).encoder_.describe()[0][1]
    )
    marks = fitted(["1", "1,3", "1,7", "2", "2,3", "3"] * 9)
    assert marks.encoder_.describe() == [("x", "number with a decimal comma")]


BIRTHS = pd.to_datetime("1940-01-01") + pd.to_timedelta(RENT * 5, "D")


def days(moments):
    return ((moments - pd.Timestamp(0)) / pd.Timedelta(1, "D")).tolist()


@pytest.mark.parametrize("layout", ["%m/%d/%y", "%d-%b-%y", "%d.%m.%y", "%d%b%y"])
def test_a_year_of_two_digits_needs_its_century(layout):
    cells = list(BIRTHS.strftime(layout))
    with pytest.raises(ValueError, match=r"year of two digits.*--years-from"):
        fitted(cells)
    assert read(fitted(cells, years_from=1930), cells) == days(BIRTHS)
    assert read(fitted(BIRTHS), cells) == days(BIRTHS)
    with pytest.raises(ValueError, match="either century"):
        read(fitted(BIRTHS), [pd.Timestamp("2020-01-31").strftime(layout)])
    with pytest.warns(UserWarning, match="years of two digits, which were read as from 1970"):
        fitted(list(BIRTHS[BIRTHS.year >= 1970].strftime(layout)))


@pytest.mark.parametrize("layout", ["%d%b%Y", "%d%b%Y %H:%M:%S", "%d%b%Y:%H:%M:%S.000"])
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_the_dates_of_stata_and_sas(layout, case):
    moments = BIRTHS + pd.Timedelta(hours=6 * ("H" in layout))
    cells = list(map(case, moments.strftime(layout)))
    assert read(fitted(cells), cells) == days(moments)


def test_times_with_an_offset_of_half_an_hour():
    frame = pd.DataFrame({"x": pd.to_datetime(BIRTHS.strftime("%Y-%m-%dT05:30+05:30"))})
    for each in (frame, pa.table(frame), frame.convert_dtypes(dtype_backend="pyarrow")):
        assert fitted(BIRTHS).features(each)[:, 0].tolist() == days(BIRTHS)


def test_a_date_is_held_at_the_ends_of_its_range():
    ends = pd.to_datetime(["1800-01-01", "2100-01-01"])
    assert read(fitted(BIRTHS), ends) == [min(days(BIRTHS)), max(days(BIRTHS))]
    with pytest.warns(UserWarning, match="'x': 2 rows with a date far outside training's range"):
        fitted(BIRTHS).predict({"x": ends})


@pytest.mark.parametrize("factor", [1000, 1 / 1000, -20])
def test_a_change_of_units_is_reported_and_ordinary_rows_are_not(factor):
    model = fitted(RENT)
    model.predict({"x": [0, 100, 6000]})
    assert read(model, RENT * factor) == (RENT * factor).tolist()
    with pytest.warns(UserWarning, match=f"'x': 200 rows with .* range, {RENT.min()} to"):
        model.predict({"x": RENT * factor})


@pytest.mark.parametrize("options", [{}, {"categorical": "x"}])
def test_codes_stay_apart(options):
    model = fitted(["042", "0042", "117", "3"] * 9, **options)
    assert [level(model, c) for c in ("042", " 0042", "3.0")] == [["x=042"], ["x=0042"], ["x=3"]]
    with pytest.warns(UserWarning, match="never saw, such as '42'"):
        model.predict({"x": [42]})


def test_a_code_that_has_no_twin_matches_its_number_and_a_rare_twin_is_pooled():
    assert level(fitted(["02134", "90210"] * 9), 2134) == ["x=02134"]
    assert level(fitted(["0042"] + ["042", "7"] * 99, categorical="x"), "0042") == ["x=(other)"]


def test_codes_that_come_late_in_a_large_file_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 200)
    monkeypatch.setattr(data_files, "MOST_ROWS_ABOVE", 2)
    monkeypatch.setattr(compacting, "_CELLS_WORTH_IT", 0)
    monkeypatch.setattr(compacting, "_ROWS_WORTH_IT", 0)
    model = load(trained(written(tmp_path, ",", x=["42", "7"] * 75 + ["042"] * 50, y=Y)))
    assert model.encoder_.used[0].levels == ["7", "042", "42"]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["3.1", "3.10", "3", "3.0"], ["3", "3.1", "3.10"]),
        (["+1", "1", "-1", "1.000e+00"], [-1, 1]),
        (["0", "1", ".", "-"], [0, 1]),
        (["a", "b", ".", "b"], [".", "a", "b"]),
        (["none", "1", "2", "1"], ["1", "2", "none"]),
        (["1,000", "1", "2,000", "1"], ["1", "1,000", "2,000"]),
    ],
)
def test_the_classes_of_a_file(cells, classes, tmp_path):
    data = written(tmp_path, ",", x=np.arange(200) % 4, y=cells * 50)
    model = trained(data, "--categorical", "x")
    assert load(model).classes_.tolist() == classes
    result = run("evaluate", model, data)
    assert "1.0000" in result.out and "model never saw" not in result.err


def test_a_model_file_holds_no_trace_of_a_rare_value(tmp_path):
    save(fitted(["Zebedee", *["1", "2", "3", "4+"] * 49]), tmp_path / "model")
    content, digest = (tmp_path / "model").read_bytes(), zlib.crc32(b"zebedee")
    assert b"'4+'" in content
    assert b"ebedee" not in content and digest.to_bytes(4, "little") not in content


@pytest.mark.parametrize("density", [1.0, 0.8, 0.2])
def test_a_libsvm_file_gives_the_model_of_a_table(density, tmp_path):
    rng = np.random.default_rng(0)
    X = (1000 + rng.lognormal(size=(200, 6)) * 10.0 ** np.arange(6)) * (
        rng.random((200, 6)) < density
    )
    X[:, 0] = 1e9 + rng.normal(size=200)
    y = (X[:, 0] + rng.normal(size=200) > 1e9).astype(int)
    numbered, path = write_libsvm(tmp_path / "data", X, y), tmp_path / "model"
    run("train", numbered, "--tol", 1e-12, "-o", path)
    model, table = load(path), pl.DataFrame(X)
    expected = TableClassifier(model.estimator).fit(table, y)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(table), atol=1e-5)
    coefficients = [list(each.coefficients().values()) for each in (model, expected)]
    np.testing.assert_allclose(*coefficients, rtol=1e-4)
    if density < 0.5:
        assert model.features(X).nnz == np.count_nonzero(X)
    else:
        run("train", numbered, "--model", "svm", "-o", path)
        expected = TableClassifier(SVC()).fit(table, y).decision_function(table)
        np.testing.assert_allclose(load(path).decision_function(X), expected, atol=1e-2)
    later = write_libsvm(tmp_path / "later", X[:3] * [1000, 1, 1, 1, 1, 1], y[:3])
    assert "3 rows with one far outside" in run("predict", path, later).err


def test_a_wide_sparse_file_keeps_its_rare_columns_small(tmp_path):
    X = sp.random(200, 3000, 0.005, random_state=0).toarray() * 50
    run("train", write_libsvm(tmp_path / "data", X, Y), "-o", tmp_path / "model")
    model = load(tmp_path / "model")
    features = model.features(X[:, : model.n_features_in_])
    assert features.nnz == np.count_nonzero(X) and features.max() == 1


FORKING = """
import multiprocessing, signal, sys
import polars as pl
from separatrix import load
model = load(sys.argv[1])
def work():
    signal.alarm(60)
    try:
        print(model.predict({"x": ["a"]}), flush=True)
    except RuntimeError as error:
        print(error, flush=True)
for before in (lambda: None, lambda: pl.Series(["b", "a"]).unique().sort()):
    before()
    (child := multiprocessing.get_context("fork").Process(target=work)).start()
    child.join()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_answers_or_names_the_remedy(tmp_path):
    save(fitted(["a", "b"] * 9), tmp_path / "model")
    done = subprocess.run([sys.executable, "-c", FORKING, tmp_path / "model"], capture_output=True)
    answer, refused = io.BytesIO(done.stdout)
    assert answer == b"[0]\n" and b"'spawn'" in refused


def test_an_enums_cells_are_told_apart_as_their_text_is():
    levels = ["b", "", "unused", "a"]
    cells = pl.Series(["b", None, "a", ""] * 500, dtype=pl.Enum(levels))
    found, expected = Distinct.of(cells), Distinct.of(cells.cast(pl.String))
    assert found.values == expected.values and (found.codes == expected.codes).all()


@pytest.mark.parametrize(
    ("usual", "late", "dtype"),
    [
        ([0, 10, 9], [254], pl.Int64),
        ([0, 1], [None, -1], pl.Int8),
        ([True], [False, None], pl.Boolean),
        (["b", "a"], [None], pl.Enum(["b", "a"])),
        (["b", ""], [None, "c"], pl.Enum(["unused", "c", "b", ""])),
        ([str(k) for k in range(255)], [None], pl.Enum(list(map(str, range(255))))),
    ],
)
def test_a_long_typed_column_has_the_levels_of_its_text(usual, late, dtype):
    cells = pl.Series(usual * (5000 // len(usual)) + late, dtype=dtype)
    texts = [text or "" for text in cells.cast(pl.String)]
    values, codes = Distinct.of(cells)
    assert values == sorted(set(texts))
    assert [values[code] for code in codes] == texts


def test_only_columns_with_fractions_are_said_to_have_a_decimal_point():
    frame = pl.DataFrame({"size": ["1.5", "2.25"] * 20, "year": ["2007", "2008"] * 20})
    described = dict(TableClassifier().fit(frame, [0, 1] * 20).encoder_.describe(figures=True))
    assert "decimal point" in described["size"]
    assert "decimal point" not in described["year"]
