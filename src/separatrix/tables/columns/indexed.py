"""The rows of a LIBSVM file for a model of LIBSVM or LIBLINEAR, which takes them as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, NumberedRows, Rows
from separatrix.tables.columns.numbered import NumberedEncoder


@dataclass(frozen=True)
class IndexedEncoder(NumberedEncoder):
    """Feature j is index j, however high. A row of a precomputed kernel needs `width` values."""

    def transform(self, rows: Rows, reading: Reading) -> Any:
        parsed = self.parse(rows, reading)
        check_kernel_rows(parsed, self.width)
        return parsed.matrix


def check_kernel_rows(rows: NumberedRows, width: int) -> None:
    """Each has the indices 0 to `width`. Otherwise, ordinary features could pass for a kernel's."""
    if not width:
        return
    counts = np.diff(rows.matrix[:, : width + 1].indptr)
    if (is_short := counts <= width).any():
        raise DataError(
            f"Line {rows.row_numbers[is_short.argmax()]}: a row of a precomputed kernel needs a "
            f"serial number at index 0, and then every index from 1 to {width:,}, zeros included."
        )
