"""The few columns that outweigh all the others, as a raw amount does beside words."""

import numpy as np

from separatrix.data.matrix import Matrix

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


def light_share(matrix: Matrix) -> float:
    """Of the rows' squared lengths, that which is left without their dominant columns."""
    squares = matrix.column_squares()
    columns, others = dominant_columns(squares, DOMINANT)
    return others / (others + squares[columns].sum()) if len(columns) else 1.0
