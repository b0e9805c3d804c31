"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError

from separatrix.io.readers.header import (
    Header,
    best_header,
    header_not_found,
    likeliest_header,
    refuse_numbers_as_names,
    without_header,
)
from separatrix.tables.cells.frames import as_cells
from separatrix.tables.cells.table import DataError, Table, listing


def read_workbook(
    stream: BinaryIO, wanted: Sequence[str], sheet: str | None, has_header: bool
) -> Table:
    """The one sheet that holds the wanted columns."""
    sheets = _sheets(stream, sheet)
    headers = {name: _header(rows, wanted, has_header) for name, rows in sheets.items() if rows}
    if not headers:
        raise DataError("The workbook is empty.")
    name = max(headers, key=lambda each: headers[each].rank)
    header = headers[name]
    if has_header and wanted and not header.matches:
        raise header_not_found(header, wanted)
    if has_header and not wanted:
        refuse_numbers_as_names(header)
    if len(rivals := [n for n, h in headers.items() if h.rank[:2] == header.rank[:2]]) > 1:
        raise DataError(f"The table could be any of the sheets {listing(rivals)}. Give --sheet.")
    rows = sheets[name][header.row :]
    columns = zip(*rows, strict=True) if rows else [()] * len(header.cells)
    frame = pl.DataFrame(dict(zip(header.names(), map(_column, columns), strict=True)))
    return Table(frame, header.row + 1 + np.arange(len(rows)))


def _header(rows: list[list[Any]], wanted: Sequence[str], has_header: bool) -> Header:
    if not has_header:
        return without_header(rows[0])
    return best_header(rows, wanted) if wanted else likeliest_header(rows)


def _sheets(stream: BinaryIO, sheet: str | None) -> dict[str, list[list[Any]]]:
    try:
        book = CalamineWorkbook.from_filelike(stream)
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"There is no sheet {sheet!r}, only {listing(book.sheet_names, 20)}.")
        return {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            for name in (book.sheet_names if sheet is None else [sheet])
        }
    except CalamineError as error:
        raise DataError(
            f"This office document can't be read as a workbook ({error}). If it is encrypted, "
            "save it without a password."
        ) from None


def _column(cells: Sequence[Any]) -> pl.Series:
    values = list(map(_value, cells))
    if set(map(type, values)) - {type(None)} == {int, float}:
        return pl.Series(values, dtype=pl.Float64)
    return as_cells(values)


def _value(cell: Any) -> Any:
    if type(cell) is float:  # a workbook's only type of number; whole ones read as they are shown
        return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
    return cell.value if type(cell) is CellError else None if cell == "" else cell
