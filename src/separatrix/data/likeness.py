"""How alike rows are, which decides how much each one's step disturbs the others."""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.row_access import row_add, row_dot
from separatrix.data.sampling import spaced_rows

_NEIGHBOURS, _MOST_ROWS = 4, 64


@compiled
def _mean_over_pairs(storage: Any, rows: Any, norms: Any, common: Any, zeros: np.ndarray) -> float:
    total = 0.0
    for index in range(len(rows) - _NEIGHBOURS):
        row = rows[index]
        row_add(storage, row, 1.0, zeros)
        for other in rows[index + 1 : index + 1 + _NEIGHBOURS]:
            product = row_dot(storage, other, zeros) - common[row] * common[other]
            lengths = (norms[row] - common[row] ** 2) * (norms[other] - common[other] ** 2)
            total += min(product * product / (abs(lengths) + 1e-300), 1.0)
        row_add(storage, row, -1.0, zeros)
    return total / (_NEIGHBOURS * max(len(rows) - _NEIGHBOURS, 1))


def mean_squared_cosine(
    storage: Any, norms: np.ndarray, n_columns: int, common: np.ndarray | None = None
) -> float:
    """From a few pairs. `norms` are squared, and each row's `common` length is left out."""
    common = np.zeros(len(norms)) if common is None else common
    rows = spaced_rows(len(norms), _MOST_ROWS)
    return _mean_over_pairs(storage, rows, norms, common, np.zeros(n_columns + 1))
