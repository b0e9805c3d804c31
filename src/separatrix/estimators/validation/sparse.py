"""The structure of a sparse input. SciPy's loops and ours trust its indices, and would crash."""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.data.matrix import read_only

_BROKEN, _UNSORTED, _CANONICAL = 0, 1, 2


def is_canonical(X: Any) -> bool:
    """Do a CSR matrix's columns rise within each row? Raises a ValueError if it is unsound.

    SciPy's own flag outlives an edit of the indices.
    """
    return _checked_order(X, X.shape, ("row", "column")) == _CANONICAL


def canonical(X: Any) -> Any:
    if not is_canonical(X):
        X = X.copy()  # the caller's matrix is never changed
        X.has_sorted_indices = X.has_canonical_format = False
        X.sum_duplicates()
    return X


def sound_csr(X: Any) -> Any:
    """A matrix of any format as CSR, once its indices are known to lie within its shape."""
    if X.ndim != 2:
        return X  # for the general checks to refuse
    if X.format == "csc":
        _checked_order(X, X.shape[::-1], ("column", "row"))
    elif X.format == "bsr":
        _checked_order(
            X, np.floor_divide(X.shape, X.blocksize).tolist(), ("block row", "block column")
        )
    elif X.format == "coo":
        for indices, size, name in zip(X.coords, X.shape, ("row", "column"), strict=True):
            _check_range(indices, size, name)
    elif X.format == "lil" and list(map(len, X.rows)) != list(map(len, X.data)):
        raise ValueError("The sparse matrix X has a row whose indices and values differ in number.")
    X = X.tocsr()
    is_canonical(X)
    return X


def _checked_order(X: Any, shape: Any, names: tuple[str, str]) -> int:
    n_lines, width = map(int, shape)
    dtype = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    indices, starts = (read_only(np.ascontiguousarray(at, dtype)) for at in (X.indices, X.indptr))
    if len(starts) == n_lines + 1 and (order := _order_of(indices, starts, len(X.data), width)):
        return order
    _check_range(indices, width, names[1])
    raise ValueError(
        f"The indptr of the sparse matrix X must have an entry for each {names[0]} and one more, "
        "and rise from 0 to the number of stored values."
    )


def _check_range(indices: np.ndarray, size: int, name: str) -> None:
    if len(indices) and not 0 <= indices.min() <= indices.max() < size:
        stray = indices[((indices < 0) | (indices >= size)).argmax()]
        raise ValueError(
            f"The sparse matrix X has the {name} index {stray}, which is out of range: its "
            f"{name}s are numbered from 0 to {size - 1}."
        )


@compiled
def _order_of(indices: np.ndarray, starts: np.ndarray, n_values: int, width: int) -> int:
    count, falls = starts[-1], 0
    for line in range(len(starts) - 1):
        falls += starts[line + 1] < starts[line]
    if falls or starts[0] != 0 or count > n_values or count > len(indices):
        return _BROKEN
    if not count:
        return _CANONICAL
    earlier, later, lowest, highest = indices[: count - 1], indices[1:count], indices[0], indices[0]
    for position in range(len(later)):
        falls += later[position] <= earlier[position]
        lowest, highest = min(lowest, later[position]), max(highest, later[position])
    if lowest < 0 or highest >= width:
        return _BROKEN
    for line in range(1, len(starts) - 1):  # a fall from one line to the next is in order
        if starts[line - 1] < starts[line] < count:
            last = np.uint64(starts[line] - 1)
            falls -= later[last] <= earlier[last]
    return _UNSORTED if falls else _CANONICAL
