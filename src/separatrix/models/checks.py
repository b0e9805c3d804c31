"""Checks of a feature matrix that training and scoring share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_CELLS_AT_ONCE = 1 << 20


def refuse_nonfinite(X: Any, column_names: Sequence[str] | None = None) -> None:
    """Raise a ValueError that names the first NaN or infinity of an array or CSR matrix."""
    if isinstance(X, np.ndarray):
        step = max(1, _CELLS_AT_ONCE // max(1, X.shape[1]))
        for start in range(0, len(X), step):
            finite = np.isfinite(X[start : start + step])
            if not finite.all():
                row, column = divmod(int(finite.argmin()), X.shape[1])
                raise _nonfinite(X[start + row, column], start + row, column, column_names)
    elif not (finite := np.isfinite(X.data)).all():
        entry = int(finite.argmin())
        row = int(np.searchsorted(X.indptr, entry, side="right")) - 1
        raise _nonfinite(X.data[entry], row, int(X.indices[entry]), column_names)


def _nonfinite(value: float, row: int, column: int, names: Sequence[str] | None) -> ValueError:
    name = "" if names is None else f" ({str(names[column])!r})"
    return ValueError(
        f"Input X contains {'NaN' if np.isnan(value) else 'infinity'} at row {row}, column "
        f"{column}{name}, counting from 0. Fill in or remove such values first."
    )
