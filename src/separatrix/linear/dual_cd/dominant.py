"""Dual descent beside the dominant columns of `data.dominant`.

They would make every row stiff, and all rows alike, so that dual descent crawls. So it works on a
copy in which they are small. Like the intercept, their weights then move slowly within an epoch,
and after it toward where the slopes pull them: a proximal step of an augmented Lagrangian.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.row_access import SparseStorage
from separatrix.compute.threads.spinning import ran_all_parts, split_into, stretch
from separatrix.data.dominant import DOMINANT, dominant_columns
from separatrix.data.matrix import Matrix
from separatrix.data.sampling import spaced_rows
from separatrix.data.sparse import SparseMatrix
from separatrix.linear.problem import Problem, inner

_UNEVEN = 30  # the longest row's square beside the median
_SAMPLED = 100  # rows
_LIGHT = 0.02  # a dominant column's new mean square, beside that of all the others


def light_square(problem: Problem, others: float) -> float:
    """The mean square to give the intercept's column or a dominant one, given the `others`'.

    Its weight must also keep up with the loss's curvature when C is small.
    """
    total_cost = sum(problem.rows.class_costs.tolist())
    keeping_up = min(500.0, 0.5 * problem.rows.n_rows) / total_cost
    return max(_LIGHT * others, keeping_up * problem.penalty.l2)


@compiled(allocates=False)
def _shrink(
    task: int, storage: SparseStorage, places: Any, factors: Any, out: Any, entries: np.ndarray
) -> None:
    if ran_all_parts(task):
        return
    (values, columns, starts), (first, last) = storage, stretch(task, len(entries), 8)
    for row in range(first, last):
        for position in range(starts[row], starts[row + 1]):
            out[position], place = values[position], places[columns[position]]
            if place >= 0:
                out[position] = entries[row, place] = values[position] * factors[place]


class Lightened(NamedTuple):
    matrix: Matrix  # with the dominant columns shrunk
    columns: np.ndarray
    factors: np.ndarray
    entries: np.ndarray  # of those columns, shrunk
    norms: np.ndarray  # the rows' squared lengths

    @staticmethod
    def of(problem: Problem, matrix: Matrix) -> "Lightened":
        """Dominant columns show in a sample of the rows, or else in their uneven lengths."""
        columns, factors, norms = np.empty(0, np.intp), np.empty(0), matrix.squared_norms()
        if isinstance(matrix, SparseMatrix) and norms.max() > problem.penalty.l2:
            some = spaced_rows(matrix.n_rows, _SAMPLED)
            is_uneven = norms.max() > _UNEVEN * np.sort(norms[some])[len(some) // 2]
            if is_uneven or len(dominant_columns(matrix.take(some).column_squares(), DOMINANT)[0]):
                squares = matrix.column_squares() / matrix.n_rows
                columns, others = dominant_columns(squares, DOMINANT, light_square(problem, 0.0))
                factors = np.sqrt(light_square(problem, others) / squares[columns])
        entries = np.zeros((matrix.n_rows, len(columns)))
        if len(columns):
            places = np.full(matrix.n_columns, -1, np.int8)
            values = np.empty_like(matrix.storage.values)
            places[columns] = np.arange(len(columns))
            _shrink(split_into(matrix.parts), matrix.storage, places, factors, values, entries)
            matrix = SparseMatrix(matrix.storage._replace(values=values), matrix.centre)
            norms = matrix.squared_norms()
        return Lightened(matrix, columns, factors, entries, norms)

    def settle(self, parameters: np.ndarray, slopes: np.ndarray, l2: float) -> float:
        """The step after an epoch. Returns what the pulls left unanswered cost the dual."""
        if not len(self.columns):
            return 0.0
        weights = parameters[self.columns]
        unanswered = -self.entries.T @ slopes / l2 - (weights.T * self.factors**2).T
        parameters[self.columns] += unanswered
        return l2 * inner(weights, unanswered)

    def restored(self, parameters: np.ndarray, room: np.ndarray) -> np.ndarray:
        """The same model on the caller's columns, in `room` if it differs."""
        if not len(self.columns):
            return parameters
        np.copyto(room, parameters)
        room[self.columns] = (parameters[self.columns].T * self.factors).T
        return room
