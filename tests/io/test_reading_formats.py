"""What R, Spark and pandas write is read rightly, and what can't be is refused by name."""

import gzip
import io
import pickle
import sqlite3
import tarfile
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import refusal, run

from separatrix import TableClassifier, load

X = np.round(np.random.default_rng(0).normal(size=12), 2)
FRAME = pd.DataFrame({"x": X, "kind": ["a b", "c"] * 6, "y": np.where(X > 0, "p", "q")})
CSV = FRAME.to_csv(index=False).encode()
EXPECTED = TableClassifier().fit(FRAME, "y")


def trained(data):
    run("train", data, "--target", "y", "--holdout", 0, "-o", path := data.parent / "model")
    return path


def assert_reads_as_the_frame(data):
    model = trained(data)
    assert load(model).coefficients() == pytest.approx(EXPECTED.coefficients(), rel=1e-4)
    assert "Rows scored:       12" in run("evaluate", model, data).out


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("names", ["numbers", "words", "none"])
def test_write_table(separator, names, tmp_path):
    first = {"numbers": '"{}"' + separator, "words": '"car {}"' + separator, "none": ""}[names]
    lines = [separator.join(f'"{name}"' for name in FRAME)]
    for row, (x, kind, y) in enumerate(FRAME.itertuples(index=False), start=1):
        lines.append(first.format(row) + separator.join([str(x), f'"{kind}"', f'"{y}"']))
    (tmp_path / "data").write_text("\n".join(lines) + "\n")
    assert_reads_as_the_frame(tmp_path / "data")


def test_unquoted_decimal_commas_are_not_row_names(tmp_path):
    (data := tmp_path / "data").write_text("x,y\n17,5,a\n23,1,b\n")
    assert "Row 2 has 3 cells" in refusal("train", data, "--target", "y", "-o", tmp_path / "m")


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_folders_that_are_partitioned_by_the_label(form, tmp_path):
    for label, rows in FRAME.groupby("y"):
        (folder := tmp_path / "parts" / f"y={label}").mkdir(parents=True)
        write = rows[["x", "kind"]].to_csv if form == "csv" else rows[["x", "kind"]].to_excel
        write(folder / f"part.{form}", index=False)
    assert_reads_as_the_frame(tmp_path / "parts")


def test_parquet_times(tmp_path):
    ends = [datetime(9999, 12, 31), datetime(1, 1, 1), *[datetime(2020, 1, 1, 3, 4, 5)] * 10]
    spark = pa.table(FRAME).append_column("t", pa.array(ends))
    path = tmp_path / "data"
    pq.write_table(spark, path, use_deprecated_int96_timestamps=True, store_schema=False)
    kept = run("predict", trained(path), path, "--keep", "t").out.splitlines()
    assert [line[:19] for line in kept[1:]] == [end.isoformat() for end in ends]
    FRAME.assign(t=pd.date_range("2020-01-01T00:00+05:30", periods=12)).to_parquet(path)
    assert "\n2019-12-31T18:30:00" in run("predict", trained(path), path, "--keep", "t").out


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([time(1), time(2)]),
        pa.array([timedelta(1), timedelta(2)]),
        pa.array([Decimal("1.50"), Decimal("2.25")]),
        pa.array([date(1, 1, 1), date(9999, 1, 1)], pa.date64()),
        pa.array(np.float16([1, 2])),
        pa.array([2**64 - 1, 1], pa.uint64()),
        pa.array([None, None]),
        pa.array([b"ab", b"\xff\0"], pa.binary(2)),
        pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        pa.array([{"a": [1]}, None]),
        pa.array([1, 2]).dictionary_encode(),
    ],
    ids=lambda cells: str(cells.type),
)
def test_no_type_of_column_stops_a_parquet_file(cells, tmp_path):
    pq.write_table(pa.table(FRAME).append_column("c", cells.take([0, 1] * 6)), tmp_path / "data")
    model = trained(tmp_path / "data")
    assert len(run("predict", model, tmp_path / "data", "--keep", "c").frame()) == 12


def made(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def zipped(names, field=0, value=0):
    """With one byte of the member's entry in the directory set."""

    def write(content):
        with zipfile.ZipFile(content, "w") as archive:
            for name in names:
                archive.writestr(name, CSV)

    content = bytearray(made(write))
    if field:
        content[content.index(b"PK\x01\x02") + field] = value
    return bytes(content)


def tarred(content):
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        (member := tarfile.TarInfo("data.csv")).size = len(CSV)
        archive.addfile(member, io.BytesIO(CSV))


def database():
    FRAME.to_sql("data", connection := sqlite3.connect(":memory:"))
    content = connection.serialize()
    connection.close()
    return content


FOREIGN = [
    ("zip archive is encrypted", zipped(["a.csv"], 8, 1)),
    ("Deflate64", zipped(["a.csv"], 10, 9)),
    ("zip file version", zipped(["a.csv"], 6, 99)),
    ("holds none", zipped([])),
    ("can't be read as a workbook", zipped(["[Content_Types].xml", "word/document.xml"])),
    ("without a password", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(2000)),
    ("an encrypted Parquet file", b"PARE" + made(FRAME.to_parquet)[4:-4] + b"PARE"),
    (
        "precision must be",
        made(partial(pq.write_table, pa.table({"y": pa.array([1], pa.decimal256(50))}))),
    ),
    ("Feather", made(FRAME.to_feather)),
    ("ORC", made(FRAME.to_orc)),
    ("Stata", made(FRAME.to_stata)),
    ("Stata", made(lambda content: FRAME.to_stata(content, version=118))),
    ("an R data file", gzip.compress(b"X\n\0\0\0\x03\0\x04\x03\x01")),
    ("NumPy", made(lambda content: np.save(content, X))),
    ("pickle", pickle.dumps(FRAME)),
    ("a database", database()),
    ("JSON", FRAME.to_json(orient="records", lines=True).encode()),
    ("HTML", FRAME.to_html().encode()),
    ("a tar archive", made(tarred)),
    ("compressed twice", gzip.compress(gzip.compress(CSV))),
]


@pytest.mark.parametrize(("name", "content"), FOREIGN, ids=[name for name, _ in FOREIGN])
def test_another_format_is_refused_by_name(name, content, tmp_path):
    (data := tmp_path / "data").write_bytes(content)
    error = refusal("train", data, "--target", "y", "-o", tmp_path / "model")
    assert name in error.partition("data: ")[2] and "damaged" not in error.partition("data: ")[2]


@pytest.mark.parametrize("first", ["ORCID", "PAR1", "PARENT", "FEA1", "X"])
def test_a_column_may_be_named_like_a_format(first, tmp_path):
    FRAME.rename(columns={"x": first}).to_csv(tmp_path / "data", index=False)
    assert first in load(trained(tmp_path / "data")).coefficients()


@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/a"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_a_table_with_a_log_of_its_versions_is_refused(name, marker, tmp_path):
    (part := tmp_path / "lake" / "year=2024").mkdir(parents=True)
    FRAME.to_parquet(part / "0.parquet")
    (log := part.parent / marker).parent.mkdir()
    log.write_text("{}")
    for data in (part.parent, part, tmp_path / "**" / "*.parquet"):
        assert f"{name} table" in refusal("train", data, "--target", "y", "-o", tmp_path / "m")
