"""A file as people save it gives the same result as a clean one, or a message with the cause."""

import bz2
import csv
import gzip
import io
import lzma
import re
import sys
import unicodedata
import zipfile
from importlib import import_module

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from commands import loans, process, refusal, run

from separatrix.io import readers as data_files
from separatrix.io.readers import Source, delimited, limits, training_batches
from separatrix.tables.cells.joining import joined
from separatrix.tables.cells.reading import Reading
from separatrix.tables.columns import compacting

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

FRAME = loans()
CLEAN = FRAME.write_csv()
ROWS = list(csv.reader(io.StringIO(CLEAN)))
HEADER, *LINES = CLEAN.splitlines(keepends=True)


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def edited(changes, **dialect):
    def edit(name, cell):
        return changes[name](cell) if cell and name in changes else cell

    return written([ROWS[0], *(list(map(edit, ROWS[0], row)) for row in ROWS[1:])], **dialect)


def dates(layout):
    return edited({"opened": lambda cell: np.datetime64(cell).item().strftime(layout)})


def continental(cell):
    whole, _, fraction = cell.partition(".")
    sign = "-" * whole.startswith("-")
    return sign + f"{abs(int(whole)):,}".replace(",", ".") + (f",{fraction}" if fraction else "")


def zipped(data):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("loans.csv", data)
    return content.getvalue()


def parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


def workbook(*sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Read me").write(0, 0, "Exported today")
        for name in sheets:
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "Loans")
            for number, row in enumerate([FRAME.columns, *FRAME.rows()], start=2):
                sheet.write_row(number, 1, row)
    return content.getvalue()


SAME = {
    "semicolons": written(ROWS, delimiter=";"),
    "tabs": written(ROWS, delimiter="\t"),
    "bars": written(ROWS, delimiter="|"),
    "all quoted": written(ROWS, quoting=csv.QUOTE_ALL),
    "spaces around quotes": "".join('"' + '" , "'.join(row) + '"\n' for row in ROWS),
    "crlf and bom": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "title": "late\nLoans,,,,,\n\n# Source: a, b\n" + CLEAN,
    "empty rows": HEADER + "\n   \n".join(LINES) + ",,,,,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "".join(LINES).replace("\n", ",\n"),
    "totals": CLEAN + "Total,1,2,,,\n",
    "names as words": HEADER.title().replace("_", " ").replace(",", " ,") + "".join(LINES),
    "column order": written([row[::-1] for row in ROWS]),
    "constant extra column": written([[*row, "x" if n else "extra"] for n, row in enumerate(ROWS)]),
    "spaces and accents": edited({"region": lambda c: f" {unicodedata.normalize('NFD', c)}\xa0"}),
    "letter case": CLEAN.replace("north", "NORTH", 3).replace("yes", "Yes", 1),
    "full stop": CLEAN.replace("north", "north.", 1),
    "row of dashes": HEADER + ",-,-,,,-\n" + "".join(LINES),
    "missing words": CLEAN.replace(",,", ",NA,", 1).replace(",,", ", ?,"),
    "continental": edited(dict.fromkeys(ROWS[0][:3], continental), delimiter=";"),
    "thousands": edited(dict.fromkeys(ROWS[0][:3], lambda c: f"{float(c):,}".removesuffix(".0"))),
    "accountant": edited({"change": lambda c: re.sub("-(.*)", r"(\1)", c)}),
    "minus sign": edited({"change": lambda c: c.replace("-", "−")}),
    "day first": dates("%d/%m/%Y"),
    "month first": dates("%m/%d/%y"),
    "dotted": dates("%d.%m.%Y"),
    "month names": dates("%B %d, %Y"),
    "short month names": dates("%d-%b-%y"),
    "offset": dates("%Y-%m-%dT05:30:00+05:30"),
    "utc": dates("%Y/%m/%d 00:00Z"),
    "midnight": dates("%d %b %Y 12:00 AM"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "parquet": parquet(FRAME),
    "xlsx": workbook("Loans"),
}


def saved(folder, content, name="data [1].txt"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    data = saved(folder, CLEAN)
    run("train", data, "--target", "late", "-o", folder / "model")
    return data, folder / "model", run("predict", folder / "model", data).frame()


def assert_same(result, expected):
    assert result["prediction"].equals(expected["prediction"])
    np.testing.assert_allclose(result["probability_yes"], expected["probability_yes"], atol=1e-6)


@pytest.mark.parametrize("form", SAME)
def test_another_form_trains_and_scores_the_same(form, clean, tmp_path):
    clean_data, model, expected = clean
    data = saved(tmp_path, SAME[form])
    assert_same(run("predict", model, data).frame(), expected)
    run("train", data, "--target", "late", "--holdout", 0, "-o", tmp_path / "model")
    assert_same(run("predict", tmp_path / "model", clean_data).frame(), expected)


def with_cell(row, column, cell):
    rows = [list(each) for each in ROWS]
    rows[row - 1][ROWS[0].index(column)] = cell
    return written(rows)


REFUSED = {
    "Row 9, column 'limit': 'about 5' is not a number": with_cell(9, "limit", "about 5"),
    "Row 9, column 'limit': 'inf' is infinite": with_cell(9, "limit", "inf"),
    "Row 9, column 'opened': '2021-02-30' is not a date": with_cell(9, "opened", "2021-02-30"),
    "Row 2, column 'opened': '01/02/2024' could be read two ways": dates("01/02/%Y").replace(
        "01/02/" + ROWS[1][4][:4], "01/02/2024"
    ),
    "Row 4 has 2 cells, and the table has 6": HEADER + "".join([*LINES[:2], "1,2\n", *LINES[2:]]),
    "Row 202 has 7 cells": CLEAN + "1,2,3,north,2020-01-01,no,4\n",
    "Row 202 has a quote that is not closed": CLEAN + '1,2,3,north,2020-01-01,"no\n',
    "More than one column is named 'limit'": CLEAN.replace("change", "limit"),
    "--encoding cp1252": CLEAN.encode("cp1252"),
    "damaged or cut short": gzip.compress(CLEAN.encode())[:-30],
    "cut short": zstd.compress(CLEAN.encode())[:-30],
    "is damaged": parquet(FRAME)[:-30],
    "The file is empty": "",
    "any of the sheets 'A', 'B'. Give --sheet": workbook("A", "B"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_fault_is_named_and_nothing_is_written(message, clean, tmp_path):
    data = saved(tmp_path, REFUSED[message])
    for command in (["train", data, "--target", "late"], ["predict", clean[1], data]):
        error = refusal(*command, "-o", tmp_path / "output")
        assert message in error and data.name in error
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (workbook("A", "B"), ["--sheet", "B"]),
        (CLEAN.replace(",,", ",unknown,"), ["--missing", "unknown"]),
        (CLEAN.replace(",,", ",-999,"), ["--missing=-999"]),
    ],
    ids=["encoding", "sheet", "word", "code"],
)
def test_options_settle_the_form(content, options, clean, tmp_path):
    assert_same(run("predict", clean[1], saved(tmp_path, content), *options).frame(), clean[2])


def test_a_lone_comma_is_ambiguous_until_the_mark_is_given(tmp_path):
    data = saved(tmp_path, "x;y\n1,500;a\n2,250;b\n")
    train = ["train", data, "--target", "y", "-o", tmp_path / "model"]
    assert "'1,500' could have a thousands comma or a decimal comma" in refusal(*train)
    run(*train, "--decimal", ",")
    run("predict", tmp_path / "model", data)  # the model remembers
    later = saved(tmp_path, "x\n1.6\n2.2\n")
    assert run("predict", tmp_path / "model", later).frame()["prediction"].to_list() == ["a", "b"]


def test_a_value_is_not_taken_for_the_header(clean, tmp_path):
    error = refusal("train", clean[0], "--target", "north", "-o", tmp_path / "model")
    assert "There is no column 'north'. The columns are 'yearly_income'," in error


def test_a_file_without_a_header(clean, tmp_path):
    data, model = saved(tmp_path, "".join(LINES)), tmp_path / "model"
    run("train", data, "--no-header", "--target", "column 6", "-o", model)
    assert_same(run("predict", model, data, "--no-header").frame(), clean[2])


@pytest.mark.parametrize("form", ["gzip", "parquet", "xlsx"])
def test_standard_input(form, clean):
    result = process("predict", clean[1], "-", input=SAME[form])
    assert_same(pl.read_csv(result.stdout), clean[2])


@pytest.mark.parametrize("block", [1, 64, 1000])
def test_blocks_may_end_anywhere(block, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    monkeypatch.setattr(delimited, "_LONGEST_OVERRUN", 40)
    forms = {'"a\nb,\n""c"""': 'a\nb,\n"c"', '5" disk': '5" disk', "": None, "plain": "plain"}
    cells = np.random.default_rng(block).choice(list(forms), (400, 2)).tolist()
    data = saved(tmp_path, "n,a,b\n" + "".join(f"{n},{a},{b}\n" for n, (a, b) in enumerate(cells)))
    table = joined(training_batches(Source(str(data)), ["n"], Reading()))
    assert table.frame.rows() == [(str(n), forms[a], forms[b]) for n, (a, b) in enumerate(cells)]
    assert table.row_numbers.tolist() == list(range(2, 402))


def test_quotes_in_tsv_can_be_plain_characters(tmp_path):
    data = saved(tmp_path, 'label\ttext\na\t"Hi" she said\nb\t"open\n')
    table = joined(training_batches(Source(str(data)), ["label"], Reading()))
    assert table.frame["text"].to_list() == ['"Hi" she said', '"open']


@pytest.mark.parametrize("form", ["semicolons", "continental", "thousands", "missing words"])
def test_a_large_file_trains_the_same(form, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 500)
    monkeypatch.setattr(data_files, "MOST_ROWS_ABOVE", 2)
    monkeypatch.setattr(compacting, "_CELLS_WORTH_IT", 0)
    monkeypatch.setattr(compacting, "_ROWS_WORTH_IT", 0)
    run("train", saved(tmp_path, SAME[form]), "--target", "late", "-o", tmp_path / "model")
    assert_same(run("predict", tmp_path / "model", clean[0]).frame(), clean[2])
    late_fault = saved(tmp_path, with_cell(190, "limit", "x"))
    error = refusal("train", late_fault, "--target", "late", "-o", tmp_path / "model")
    assert "Row 190, column 'limit': 'x' is not a number" in error


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_workbook_is_read_without_deprecated_calls(tmp_path):
    FRAME.write_excel(path := tmp_path / "a.xlsx")
    assert len(joined(training_batches(Source(str(path)), ["late"], Reading()))) == len(FRAME)


def test_a_first_cell_that_starts_like_compressed_data(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("a,y\nxک,1\nb,0\n".encode())
    table = joined(training_batches(Source(str(path)), ["y"], Reading()))
    assert table.frame.rows() == [("xک", "1"), ("b", "0")]


def test_an_arrow_extension_column_is_left_out_and_can_be_kept(tmp_path):
    frame = FRAME.to_pandas()
    frame["month"] = frame["opened"].dt.to_period("M")
    frame.to_parquet(path := tmp_path / "a.parquet")
    run("train", path, "--target", "late", "--holdout", 0, "-o", model := tmp_path / "model")
    assert "month" in run("predict", model, path, "--keep", "month").frame().columns


def test_an_endless_line_is_refused_before_it_is_read(clean, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_LINE", 2_000_000)
    zeros = gzip.compress(bytes(1 << 20)) * 4096
    data = saved(tmp_path, gzip.compress(CLEAN.encode()) + zeros)
    assert "Line 202 is longer than the limit of 2 MB" in refusal("predict", clean[1], data)
    assert "Line 1 is longer" in refusal("train", saved(tmp_path, zeros), "-o", tmp_path / "model")


@pytest.mark.parametrize("form", ["csv", "quoted lines", "parquet"])
def test_a_cell_past_the_limit_is_refused(form, clean, tmp_path):
    cell = ("a" * 999 + ("\n" if form == "quoted lines" else " ")) * 10_001
    frame = FRAME.with_columns(FRAME["region"].scatter(7, cell))
    data = saved(tmp_path, parquet(frame) if form == "parquet" else frame.write_csv())
    error = refusal("predict", clean[1], data)
    assert re.search(
        rf"Row {8 if form == 'parquet' else 9}\b.* longer than the limit of 10 MB", error
    )
