"""How long a line and a cell may be. Beyond that, a file is refused before it fills the memory."""

import io
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from separatrix.tables.cells.table import DataError, Table

LONGEST_LINE, LONGEST_CELL = 100_000_000, 10_000_000  # bytes
MOST_COLUMNS = 1_000_000


def megabytes(size: int) -> str:
    return f"{size / 1e6:g} MB"


class _BoundedLines(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream, self._line, self._length = stream, 1, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._stream.read(min(len(buffer), LONGEST_LINE))
        ends = [place for end in b"\n\r" if (place := piece.find(end)) >= 0]
        self._length += min(ends, default=len(piece))
        if self._length > LONGEST_LINE:
            raise DataError(
                f"Line {self._line} is longer than the limit of {megabytes(LONGEST_LINE)}. "
                "Is this the right file?"
            )
        if ends:
            self._length = len(piece) - 1 - max(map(piece.rfind, b"\n\r"))
            self._line += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
        buffer[: len(piece)] = piece
        return len(piece)


def with_bounded_lines(stream: BinaryIO) -> BinaryIO:
    """The same bytes, up to a line that is too long."""
    return io.BufferedReader(_BoundedLines(stream), 1 << 20)


def with_bounded_cells(table: Table) -> Table:
    if table.frame.estimated_size() > LONGEST_CELL:
        for cells in table.frame.select(pl.col(pl.String)):
            if len(rows := (cells.str.len_bytes() > LONGEST_CELL).arg_true()):
                problem = f"is longer than the limit of {megabytes(LONGEST_CELL)} for a cell."
                raise table.bad_cell(cells.name, rows[0], problem)
    return table
