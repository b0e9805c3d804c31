"""Any data file, or standard input, as batches of rows. Its first bytes tell its format."""

import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from separatrix.io.readers import parquet
from separatrix.io.readers.delimited import delimited_batches, find_layout, first_lines
from separatrix.io.readers.foreign import FIRST_BYTES, only_member, refuse_foreign_format
from separatrix.io.readers.header import MOST_ROWS_ABOVE, header_not_found
from separatrix.io.readers.libsvm import (
    libsvm_batches,
    looks_like_libsvm,
    not_libsvm,
    starts_as_libsvm,
)
from separatrix.io.readers.limits import with_bounded_cells, with_bounded_lines
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.runtime import require_threads
from separatrix.tables.cells.table import DataError, Rows, Table, fold_name
from separatrix.tables.columns.compacting import compacted

STANDARD_INPUT = "-"

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    **{b"BZh%d1AY" % level: "bz2" for level in range(1, 10)},
    b"\xfd7zXZ\0": "lzma",
    b"\x28\xb5\x2f\xfd": _ZSTD,
    b"\x50\x2a\x4d\x18": _ZSTD,  # as pzstd writes it
}
_ZIP, _OLD_EXCEL = (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0"
_TOTALS = ("total", "totals", "grand total", "total:", "sum")


class Source(NamedTuple):
    """A file, and what the user has said about its form."""

    path: str
    encoding: str = "utf-8"
    sheet: str | None = None
    has_header: bool = True
    more: tuple[str, ...] = ()  # further paths, as a shell makes of a pattern
    supplied: tuple[str, ...] = ()  # the columns that its folders' names give
    needs_no_target: bool = False  # then it may be a table though no column is wanted

    def __str__(self) -> str:
        if self.more:
            return f"{self.path} and {len(self.more):,} more"
        return "standard input" if self.path == STANDARD_INPUT else self.path


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Put the file's name on any fault that is found in its data."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{source}: {error}") from None
    except pl.exceptions.PanicException as error:  # as at a date beyond the year 262,000
        raise DataError(f"{source}: Polars failed on this data ({error}).") from None


def training_batches(
    source: Source, wanted: Sequence[str], reading: Reading, as_text: Sequence[str] = ()
) -> Iterator[Rows]:
    """Compact ones. The `wanted` and `as_text` columns keep their spelling, if they have one."""
    batches: Iterator[Any] = read_batches(source, wanted, reading)
    return compacted(batches, [*wanted, *as_text]) if wanted and reading.decimal != "," else batches


def read_batches(source: Source, wanted: Sequence[str], reading: Reading) -> Iterator[Rows]:
    """At least one batch, of bounded size.

    A table's header is the row with the `wanted` names. If none are wanted, it is LIBSVM text.
    """
    require_threads()
    with ExitStack() as stack:
        stream = (
            sys.stdin.buffer
            if source.path == STANDARD_INPUT
            else stack.enter_context(open(source.path, "rb"))
        )
        try:
            for rows in _batches(stream, source, wanted, reading):
                yield with_bounded_cells(rows) if isinstance(rows, Table) else rows
        except UnicodeError:
            raise DataError(
                f"The file is not {source.encoding} text. Give its encoding, such as "
                "--encoding cp1252 or --encoding utf-16."
            ) from None
        except _faults_of_damage() as error:
            raise DataError(f"The file is damaged or cut short ({error}).") from None


def _faults_of_damage() -> tuple[type[BaseException], ...]:
    zstd = [sys.modules[_ZSTD].ZstdError] if _ZSTD in sys.modules else []
    return EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, *zstd


def _batches(
    stream: Any, source: Source, wanted: Sequence[str], reading: Reading
) -> Iterator[Rows]:
    start = stream.peek(FIRST_BYTES)
    for magic, module in _COMPRESSIONS.items():
        if start.startswith(magic):
            stream = io.BufferedReader(import_module(module).open(stream, "rb"))
            start = stream.peek(FIRST_BYTES)
    refuse_foreign_format(start)
    is_parquet = start.startswith(parquet.MAGIC) and b"\0" in start  # PAR1 is a gene, too
    is_supplied = set(map(fold_name, wanted)) <= set(map(fold_name, source.supplied))
    if is_parquet or start.startswith((*_ZIP, _OLD_EXCEL)):
        if not (isinstance(stream.raw, io.FileIO) and stream.seekable()):
            stream = io.BytesIO(stream.read())  # these formats keep their index at the end
        if start.startswith(_ZIP) and (member := only_member(stream)):
            return _batches(io.BufferedReader(member), source, wanted, reading)
        if not (wanted or source.needs_no_target):
            raise not_libsvm()
        if is_parquet:
            return parquet.parquet_batches(stream)
        from separatrix.io.readers.workbook import read_workbook

        stream.seek(0)
        table = read_workbook(
            stream, [] if is_supplied else wanted, source.sheet, source.has_header
        )
        return _without_decoration(iter([table]), reading)
    stream = with_bounded_lines(stream)
    may_be_table = source.needs_no_target and not starts_as_libsvm(start.decode(errors="replace"))
    if not (wanted or may_be_table):
        return libsvm_batches(stream)
    encoding = "utf-8-sig" if source.encoding == "utf-8" else source.encoding
    text = io.TextIOWrapper(stream, encoding)
    head = first_lines(text, 2 * MOST_ROWS_ABOVE)
    layout = find_layout(head, wanted, source.has_header)
    if not (layout.header.matches or is_supplied) and looks_like_libsvm("".join(head[:5])):
        raise DataError(
            "This is a LIBSVM file, which has no named columns. Train on it without --target, "
            "and score it with a model that was trained so."
        )
    if not (
        layout.header.matches if source.has_header and not is_supplied else layout.header.cells
    ):
        raise header_not_found(layout.header, wanted)
    return _without_decoration(delimited_batches(head, text, layout), reading)


def _without_decoration(tables: Iterator[Table], reading: Reading) -> Iterator[Table]:
    """Leave out empty rows, a first row of dashes and a last row of totals, and say so."""
    table = next(tables)
    if len(table) and table.row_numbers[0] > 2:
        reading.count("Skipped", "a title or remarks, above the header", table.row_numbers[0] - 2)
    if len(table) and {str(cell).strip() for cell in table.frame.row(0) if cell is not None} - {
        ""
    } == {"-"}:
        reading.count("Skipped", "dashes for units, below the header", 1)
        table = table.take(slice(1, None))
    table = _without_empty_rows(table, reading)
    for following in tables:
        if len(following := _without_empty_rows(following, reading)):
            yield table
            table = following
    if len(table) > 2:
        first = next(cells for cells in table.frame if cells[-1] is not None)
        word = str(first[-1]).strip()
        if word.casefold() in _TOTALS and (first == first[-1]).sum() == 1:
            reading.count("Skipped", "totals, at the end", 1, [word])
            table = table.take(np.arange(len(table) - 1))
    yield table


def _without_empty_rows(table: Table, reading: Reading) -> Table:
    empty = np.arange(len(table))
    for cells in table.frame:
        if not len(empty):
            break
        cells = cells if len(empty) == len(table) else cells[empty]
        blank = cells.str.strip_chars() == "" if cells.dtype == pl.String else cells.is_null()
        empty = empty[blank.fill_null(True).to_numpy()]
    if not len(empty):
        return table
    reading.count("Skipped", "nothing in any cell", len(empty))
    return table.take(np.delete(np.arange(len(table)), empty))
