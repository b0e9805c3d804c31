"""The few columns that outweigh all the others, as a raw amount does beside words."""

from typing import Any

import numpy as np

from separatrix.compute.row_access import SparseStorage
from separatrix.data.matrix import Matrix, read_only

DOMINANT = 0.5  # a column's squares beside those of all the lighter ones, from which it is dominant
_MOST_DOMINANT = 32


def dominant_columns(
    squares: np.ndarray, ratio: float, least: float = 0.0
) -> tuple[np.ndarray, float]:
    """Those whose `squares` exceed `least`, and `ratio` × the others' sum; and that sum."""
    top = (squares > least).nonzero()[0]
    if not len(top) or not squares[top].max() < np.inf:
        return top[:0], np.nan
    top = top[np.argsort(-squares[top])[: min(_MOST_DOMINANT, len(squares) // 8)]]
    sizes, rest = squares[top], squares.copy()
    rest[top] = 0.0
    lighter = rest.sum() + np.concatenate([sizes[:0:-1].cumsum()[::-1], [0.0]])
    stands_out = ((sizes > ratio * lighter) & (lighter > 0)).nonzero()[0]
    return (
        (top[: stands_out[-1] + 1], lighter[stands_out[-1]])
        if len(stands_out)
        else (top[:0], np.nan)
    )


def without_dominant(matrix: Matrix) -> tuple[Any, np.ndarray]:
    """The storage and the rows' squared lengths, less any dominant columns of sparse rows."""
    storage = matrix.storage
    if isinstance(storage, SparseStorage):
        columns = dominant_columns(matrix.column_squares(), DOMINANT)[0]
        if len(columns):
            kept = np.ones(matrix.n_columns)
            kept[columns] = 0.0
            values = (storage.values * kept[storage.columns]).astype(storage.values.dtype)
            return storage._replace(values=read_only(values)), matrix.squared_norms(kept)
    return storage, matrix.squared_norms()
