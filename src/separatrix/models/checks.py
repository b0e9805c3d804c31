"""Checks of a feature matrix that training and scoring share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from separatrix.problems.kernels import FOR_COUNTS

_CELLS_AT_ONCE = 1 << 20


def refuse_nonfinite(X: Any, column_names: Sequence[str] | None = None) -> None:
    """Raise a ValueError that names the first NaN or infinity of an array or CSR matrix."""
    if found := _first_failure(X, np.isfinite, column_names):
        raise ValueError(
            f"Input X contains {'NaN' if np.isnan(found[0]) else 'infinity'} {found[1]}. "
            "Fill in or remove such values first."
        )


def refuse_negative(kernel: Any, X: Any, column_names: Sequence[str] | None = None) -> None:
    """The same for a negative value, if `kernel` is the name of one that takes none."""
    if kernel in FOR_COUNTS and (found := _first_failure(X, lambda x: ~(x < 0), column_names)):
        raise ValueError(
            f"Negative values in data: X has {found[0]:g} {found[1]}. The {kernel} kernel is for "
            'counts and histograms, so leave them uncentred, or use the "laplacian" kernel.'
        )


def _first_failure(
    X: Any, test: Callable[[np.ndarray], np.ndarray], names: Sequence[str] | None
) -> tuple[float, str] | None:
    """The first value that fails the test, and its place in words."""
    if isinstance(X, np.ndarray):
        step = max(1, _CELLS_AT_ONCE // max(1, X.shape[1]))
        for start in range(0, len(X), step):
            if not (passed := test(X[start : start + step])).all():
                row, column = divmod(int(passed.argmin()), X.shape[1])
                return X[start + row, column], _place(start + row, column, names)
    elif not (passed := test(X.data)).all():
        entry = int(passed.argmin())
        row = int(np.searchsorted(X.indptr, entry, side="right")) - 1
        return X.data[entry], _place(row, int(X.indices[entry]), names)
    return None


def _place(row: int, column: int, names: Sequence[str] | None) -> str:
    name = "" if names is None else f" ({str(names[column])!r})"
    return f"at row {row}, column {column}{name}, counting from 0"
