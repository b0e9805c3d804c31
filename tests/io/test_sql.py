"""export --format sql, run in three databases against predict."""

import sqlite3
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from commands import PENGUINS, loans, refusal, run, write_libsvm
from databases import in_duckdb, in_sqlite, postgresql
from libsvm_programs import sample
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import separatrix


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql"])
def database(request):
    if request.param == "postgresql":
        with postgresql() as server:
            yield server
    else:
        yield {"sqlite": in_sqlite, "duckdb": in_duckdb}[request.param]


def trained(folder, frame, *options):
    frame.write_csv(folder / "train.csv")
    run("train", folder / "train.csv", *options, "--holdout", 0, "-o", folder / "model")
    return folder / "model"


def assert_agrees(database, model, frame, table="data"):
    frame = frame.with_row_index("row").cast({"row": pl.Int64})
    query = run("export", model, "--format", "sql", "--table", table, "--keep", "row").out
    assert query.startswith("SELECT")
    frame.write_csv(data := model.with_name("new.csv"))
    expected = run("predict", model, data, "--keep", "row").frame()
    found = database(frame, query, table).sort("row")
    assert found.columns == [name.replace('""', '"') for name in expected.columns]
    for ours, theirs in zip(found, expected, strict=True):
        if theirs.dtype.is_float():
            np.testing.assert_allclose(ours.cast(float), theirs, rtol=1e-9, atol=1e-9)
        else:
            assert ours.cast(theirs.dtype).to_list() == theirs.to_list()


@pytest.mark.parametrize(
    "options",
    [
        "--target late",
        "--target late --positive no --cost no=3 -C inf",
        "--target late --model linear-svm --no-scale",
        "--target late --model svm --kernel linear --probability",
        "--target region --cost north=2",
        "--target region --model linear-svm",
        "--target yearly_income --model linear-svr",
        "--model one-class --kernel linear",
    ],
)
def test_every_kind_of_linear_model_and_of_column(database, options, tmp_path):
    frame = loans().with_columns(
        owner=pl.col("limit") % 2 == 0,
        branch=(pl.col("limit") % 4 * 10).replace(30, None),
        code=(pl.col("limit") % 3).cast(str).str.zfill(3),
    )
    frame[0, "code"], frame[1, "opened"] = "077", None
    model = trained(tmp_path, frame, *options.split(), "--categorical", "branch")
    frame = loans(seed=1).with_columns(
        frame["owner"],
        frame["code"],
        frame["branch"].cast(float),
        pl.col("opened").dt.offset_by("1y"),
    )
    for row, cell in enumerate(["unseen", None, "", " NORTH ", "ÎLE, DE FRANCE", "n/a"]):
        frame[row, "region"] = cell
    frame[7, "limit"], frame[8, "change"], frame[9, "opened"] = None, np.nan, None
    frame[10, "change"], frame[11, "change"], frame[12, "code"] = 1e7, -1e7, "099"
    assert_agrees(database, model, frame)


def test_names_and_levels_stay_text(database, tmp_path):
    levels = [
        "it's",
        'a "b"',
        "'; DROP TABLE t; --",
        "back\\",
        "50%_",
        ":x ?",
        "a\nb",
        "/* $1",
        "Aa",
    ]
    names = ['x" FROM t; --', "select", "c0", "it's\\", "Größe (m²)", "s0"]
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.choice([*levels, "aa"], 200) for name in names[:3]})
    frame = frame.with_columns(pl.Series(name, rng.normal(size=200)) for name in names[3:])
    frame = frame.with_columns(y=rng.choice(["o'clock", "a; b", "c\\"], 200))
    model = trained(tmp_path, frame, "--target", "y")
    frame[0, "c0"], frame[1, "c0"] = "aA", "AA"
    assert_agrees(database, model, frame, table='my "table"; --')


def test_a_table_that_holds_only_text(database, tmp_path):
    rng = np.random.default_rng(0)
    times = [datetime(2023, 12, 30) + timedelta(seconds=s) for s in rng.uniform(0, 6e6, 60)]
    forms = ["%F", "%F %R", "%FT%T", "%F %T.%f", "%FT%TZ", "%FT%T+05:30", "%F %T.%f-0800"]
    frame = pl.DataFrame(
        {
            "when": [time.strftime(forms[row % 7]) for row, time in enumerate(times)],
            "price": [f"${value:.2f}" for value in rng.uniform(1, 99, 60)],
            "rate": [f"{value:.1f}%" for value in rng.uniform(1, 99, 60)],
            "size": np.resize(["1.5e3", " -20 ", "", "NA", "-999", "+7", ".5"], 60),
            "y": rng.integers(2, size=60),
        }
    )
    model = trained(tmp_path, frame, "--target", "y", "--missing=-999", "--missing", "NA")
    frame[0, "rate"] = "0.5"
    assert_agrees(database, model, frame)
    assert_agrees(database, model, frame.with_columns(when=pl.Series(times)))

    frame[0, "size"], frame[1, "size"], frame[2, "when"] = "1,250", "12-", "31/01/2024"
    found = database(frame, run("export", model, "--format", "sql").out)
    assert found.null_count().row(0) == (3, 3, 3)


def test_yes_and_no_may_have_been_loaded_as_booleans(tmp_path):
    """As DuckDB's read_csv loads them."""
    model = trained(tmp_path, frame := loans(), "--target", "region")
    query = run("export", model, "--format", "sql").out
    loaded = frame.with_columns(late=pl.col("late") == "yes")
    assert in_duckdb(loaded, query).equals(in_duckdb(frame, query))


def test_a_pipeline_with_more_columns_than_sqlite_can_nest(tmp_path):
    X, y = sample(3, 12, width=1100)
    model = make_pipeline(MinMaxScaler(), separatrix.LinearSVC()).fit(frame := pl.DataFrame(X), y)
    separatrix.save(model, tmp_path / "model")
    found = in_sqlite(frame, run("export", tmp_path / "model", "--format", "sql").out)
    np.testing.assert_allclose(found[:, 1:], model.decision_function(frame), atol=1e-9)


def test_a_column_that_the_table_lacks_is_an_error_in_sqlite_too(tmp_path):
    query = run("export", trained(tmp_path, loans(), "--target", "late"), "--format", "sql").out
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(loans().drop("region"), query)


def test_what_sql_cannot_hold_is_refused(tmp_path):
    def reason(model, *options):
        return refusal("export", model, "--format", "sql", *options)

    penguins = pl.read_csv(PENGUINS)
    assert "no kernels" in reason(trained(tmp_path, penguins, "--target", "sex", "--model", "svm"))
    assert "text of" in reason(trained(tmp_path, loans(), "--target", "late", "--text", "region"))
    model = trained(tmp_path, loans(), "--target", "late")
    assert "two columns named" in reason(model, "--keep", "prediction")
    assert "are for --format sql" in refusal("export", model, "--format", "onnx", "--table", "t")
    run("train", write_libsvm(tmp_path / "data", *sample(2)), "-o", model)
    assert "only numbers" in reason(model)


@pytest.mark.parametrize("options", [[], ["-C", "inf"]])
def test_a_formula(database, options, tmp_path):
    formula = (
        "late ~ region * spline(log(yearly_income), 3) + poly(change, 2):bins(limit, 3) "
        "+ sqrt(limit) * opened + log1p(limit):region"
    )
    model = trained(tmp_path, loans(), "--formula", formula, *options)
    frame = loans(seed=1)
    frame[0, "region"], frame[1, "yearly_income"], frame[2, "yearly_income"] = "unseen", 1.0, 1e6
    assert_agrees(database, model, frame)
    frame[0, "yearly_income"] = -5.0
    found = database(frame[:2], run("export", model, "--format", "sql").out)
    assert found["prediction"].is_null().to_list() == [True, False]
