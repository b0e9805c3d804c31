"""CSV, TSV and the tables that R writes, a block at a time, with every cell as text.

Polars reads the regular blocks. Python's csv module, which knows its place in the file, takes
those with blank lines, stray quotes or rows of the wrong length.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TextIO

import numpy as np
import polars as pl

from separatrix.io.readers.header import (
    Header,
    best_header,
    likeliest_header,
    refuse_numbers_as_names,
    without_header,
)
from separatrix.io.readers.limits import LONGEST_CELL, megabytes
from separatrix.tables.cells.table import DataError, Table, counted

SEPARATORS = ",;\t|"

_BLOCK = 1 << 23
_LONGEST_OVERRUN = 1 << 20
_ROWS_TO_JUDGE = 50

csv.field_size_limit(LONGEST_CELL)


class Layout(NamedTuple):
    separator: str
    header: Header


def _records(lines: Sequence[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    """Up to a cell that is too long, as a whole line may be under the wrong separator."""
    with suppress(csv.Error):
        yield from _records(lines, separator)


def first_lines(stream: TextIO, most: int) -> list[str]:
    """Enough to find the header in, and fewer if they are very long."""
    lines: list[str] = []
    size = 0
    while len(lines) < most and size < LONGEST_CELL and (line := stream.readline()):
        lines.append(line)
        size += len(line)
    return lines


def _too_long(row: int) -> DataError:
    return DataError(
        f"Row {row} has a cell that is longer than the limit of {megabytes(LONGEST_CELL)}, or a "
        "quote that is not closed."
    )


def find_layout(head: Sequence[str], wanted: Sequence[str], has_header: bool) -> Layout:
    """The separator is the one under which a row of the first lines holds the wanted names."""
    if has_header and not wanted:
        best = _likeliest_layout(head)
    elif has_header:
        layouts = [Layout(each, best_header(_rows(head, each), wanted)) for each in SEPARATORS]
        best = max(layouts, key=lambda layout: layout.header.rank)
        if not best.header.matches and (spaced := _spaced(head, wanted)):
            return spaced
        best = _with_row_names(head, best)
    else:
        content = [line for line in head if line.strip()]
        layouts = [Layout(s, without_header(next(_rows(content, s), []))) for s in SEPARATORS]
        best = max(layouts, key=lambda layout: len(layout.header.cells))
    if not best.header.cells and head and len(head[-1]) > LONGEST_CELL:
        raise _too_long(len(head))
    return best


def _likeliest_layout(head: Sequence[str]) -> Layout:
    """The separator under which most rows agree with the header, and that comes earliest."""

    def merit(layout: Layout) -> tuple[bool, bool, bool, int, int]:
        header = layout.header
        agree = [len(row) == len(header.cells) for row in _rows_below(head, layout)]
        is_regular = 2 * sum(agree) > len(agree)
        is_table = header.filled > 1 and is_regular
        return is_table, is_regular, layout.separator != " ", -header.row, header.filled

    layouts = (Layout(each, likeliest_header(_rows(head, each))) for each in f"{SEPARATORS} ")
    best = max((_with_row_names(head, layout) for layout in layouts), key=merit)
    refuse_numbers_as_names(best.header)
    return best


def _rows_below(head: Sequence[str], layout: Layout) -> list[list[str]]:
    first = layout.header.row
    return list(filter(any, islice(_rows(head, layout.separator), first, first + _ROWS_TO_JUDGE)))


def _spaced(head: Sequence[str], wanted: Sequence[str]) -> Layout | None:
    """Titles and text have spaces too, so these separate only if the rows agree with the header."""
    layout = _with_row_names(head, Layout(" ", best_header(_rows(head, " "), wanted)))
    widths = {len(row) for row in _rows_below(head, layout)[:2]}
    return layout if layout.header.matches and widths <= {len(layout.header.cells)} else None


def _with_row_names(head: Sequence[str], layout: Layout) -> Layout:
    """R's write.table starts each row with a name of its own, and has none in the header for it."""
    header, rows = layout.header, _rows_below(head, layout)
    if {len(row) for row in rows} != {len(header.cells) + 1} or not any(row[-1] for row in rows):
        return layout
    names = [row[0] for row in rows]
    # With commas, the extra cell could as well come from a number such as 1,5.
    is_plain = layout.separator != "," or head[header.row].startswith('"')
    if len(set(names)) == len(names) and (
        is_plain or names == [str(n + 1) for n in range(len(names))]
    ):
        return layout._replace(header=header._replace(cells=["row.names", *header.cells]))
    return layout


def delimited_batches(head: list[str], stream: TextIO, layout: Layout) -> Iterator[Table]:
    """The rows below the header. `head` is the lines that were already taken from the stream."""
    above = _records(head, layout.separator)
    for _ in range(layout.header.row):
        next(above)
    names, first_row = layout.header.names(), layout.header.row + 1
    block = "".join([*head[above.line_num :], stream.read(_BLOCK)])
    while True:
        data = _completed(block, stream)
        frame = _regular(data, layout.separator, names)
        if frame is None:
            frame = _irregular(data.decode(), stream, layout, first_row)
        numbers = np.arange(first_row, first_row + frame.height)
        yield Table(frame, numbers, semicolons=layout.separator == ";")
        first_row += frame.height
        if not (block := stream.read(_BLOCK)):
            return


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _completed(block: str, stream: TextIO) -> bytes:
    """The block, read on to a line end that is outside quotes."""
    data = (block + stream.readline()).encode()
    quotes, more, overrun = _count(data, '"') if b'"' in data else 0, [], 0
    while quotes % 2 and overrun < _LONGEST_OVERRUN and (line := stream.readline()):
        more.append(line)
        quotes += line.count('"')
        overrun += len(line)
    return data + "".join(more).encode()


def _regular(data: bytes, separator: str, names: list[str]) -> pl.DataFrame | None:
    if not data or data.isspace() or (b'"' in data and f'{separator} "'.encode() in data):
        return None
    if separator == " " and (b"  " in data or b"\n " in data or data.startswith(b" ")):
        return None
    schema = dict.fromkeys(names, pl.String)
    try:
        frame = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
    except (pl.exceptions.PolarsError, OSError):  # it unpacks text that starts as zlib data does
        return None
    if frame[names[-1]].has_nulls():  # which is also how Polars pads a row that is too short
        in_cells = pl.sum_horizontal(pl.all().str.count_matches(separator, literal=True).sum())
        between_cells = _count(data, separator) - frame.select(in_cells).item()
        if between_cells != (len(names) - 1) * frame.height:
            return None
    return frame


def _irregular(block: str, stream: TextIO, layout: Layout, first_row: int) -> pl.DataFrame:
    separator, names = layout.separator, layout.header.names()
    lines = list(io.StringIO(re.sub(rf'" +(?=[{separator.strip()}\n])', '"', block)))
    rows, failure = _split(lines, stream, separator, csv.QUOTE_MINIMAL)
    if failure and separator == "\t":  # in most TSV, a quote is a character like any other
        rows, failure = _split(lines, stream, separator, csv.QUOTE_NONE)
    if "limit" in failure:
        raise _too_long(first_row + len(rows))
    if failure:
        raise DataError(
            f"Row {first_row + len(rows)} has a quote that is not closed at the end of its cell. "
            'Inside a quoted cell, write a quote as "".'
        )
    width = len(names)
    named = max((n for n, cell in enumerate(layout.header.cells, 1) if cell), default=width)
    for place, row in enumerate(rows):
        if len(row) != width:
            if "".join(row[width:] if len(row) >= named else row).strip():
                raise DataError(
                    f"Row {first_row + place} has {counted(len(row), 'cell')}, and the table has "
                    f"{counted(named, 'column')}: {separator.join(row)[:80]!r}."
                )
            rows[place] = (row + [""] * width)[:width]
    frame = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
    return frame.select(pl.all().replace("", None))


def _split(
    lines: list[str], stream: TextIO, separator: str, quoting: Any
) -> tuple[list[list[str]], str]:
    """The lines' rows, and the fault that ended them, if any. The last row may add to `lines`."""
    end = len(lines)

    def supply() -> Iterator[str]:
        yield from lines[:end]
        for line in stream:
            lines.append(line)
            yield line

    reader = csv.reader(
        supply(), delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting
    )
    rows = []
    try:
        while reader.line_num < end:
            rows.append(next(reader))
    except csv.Error as error:
        return rows, str(error)
    return rows, ""
