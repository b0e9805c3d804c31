"""`Rows` whose blocks are parts, and the one form and centre that those blocks must share."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.data.blocks import Block, MemoryRows, Part, Rows
from separatrix.data.dense import DenseMatrix
from separatrix.data.intake import as_matrix, find_centre, is_close, sparse_matrix
from separatrix.data.matrix import Matrix
from separatrix.data.partitioned.base import Key, Parts
from separatrix.data.sparse import SparseMatrix

_MOST_ENTRIES_GATHERED = 1 << 23


class Form(NamedTuple):
    """How rows are held. A sparse centre is nearly all zeros, so only the rest is listed."""

    sparse: bool
    columns: np.ndarray
    middles: np.ndarray
    near_origin: bool
    steady: np.ndarray  # the columns that never stray far from their middles, so centring is exact

    @classmethod
    def suiting(cls, matrix: Any, centred: bool) -> "Form":
        """What an uncentred matrix would choose if it were alone."""
        if not centred:
            centre, near_origin = matrix.centre, True
        elif isinstance(matrix, DenseMatrix):
            centre, near_origin = find_centre(matrix.values)
        else:
            centre, near_origin = as_matrix(matrix.to_scipy(), centred).centre, False
        columns = centre.nonzero()[0]
        if not isinstance(matrix, DenseMatrix):
            return cls(True, columns, centre[columns], near_origin, columns)
        far = columns[:0] if near_origin else columns[np.abs(centre[columns]) != 1]
        far = far[is_close(matrix.values[:33, far], centre[far]).all(axis=0)]
        steady = far[is_close(matrix.values[:, far], centre[far]).all(axis=0)]
        return cls(False, columns, centre[columns], near_origin, steady)

    @classmethod
    def shared(cls, forms: Sequence["Form"], lengths: Sequence[int]) -> "Form":
        """That of the longest block, of the kind that holds most rows."""
        sparse = np.array([form.sparse for form in forms])
        usual = sparse == (2 * np.dot(sparse, lengths) >= sum(lengths))
        form = forms[int(np.argmax(usual * lengths))]
        kept = np.ones(len(form.columns), bool)
        for other in forms if form.sparse else ():
            # A column can be centred only if every block has it close to much the same centre.
            middles = other.centre(1 + max([0, *form.columns, *other.columns]))[form.columns]
            kept &= np.abs(middles - form.middles) < 0.1 * np.abs(form.middles)
            kept &= np.isin(form.columns, other.steady)
        return form._replace(
            columns=form.columns[kept], middles=form.middles[kept], steady=form.steady[:0]
        )

    def centre(self, n_columns: int) -> np.ndarray:
        centre = np.zeros(n_columns)
        centre[self.columns] = self.middles
        return centre

    def imposed_on(self, matrix: Any) -> Matrix:
        """An uncentred matrix in this form. It is copied only where that can't be avoided."""
        centre = self.centre(matrix.n_columns) if len(self.columns) else matrix.centre
        if isinstance(matrix, DenseMatrix):
            if self.sparse:
                return SparseMatrix.from_scipy(sp.csr_array(matrix.values - centre), centre)
            return DenseMatrix(matrix.values, centre, self.near_origin)
        if not self.sparse:
            return DenseMatrix(matrix.to_scipy().toarray(), centre, self.near_origin)
        return sparse_matrix(matrix.to_scipy(), centre) if len(self.columns) else matrix


def values_of(block: Block) -> Any:
    """As an array or a CSR matrix: the caller's own, unless a sparse matrix has been centred."""
    matrix: Any = block.matrix
    return matrix.values if isinstance(matrix, DenseMatrix) else matrix.to_scipy()


def _sum_block(
    block: Block, n_classes: int, part_size: int, function: Callable[..., Part], *arguments: Any
) -> Part:
    return MemoryRows(block, n_classes).sum(function, *arguments, part_size=part_size)


def _one_against_rest(label: int, block: Block, key: Key) -> Block:
    return block.one_against_rest(label)


def _in_units_of(unit: float, origin: float, block: Block, key: Key) -> Block:
    return block.in_units_of(unit, origin)


class PartedRows(Rows):
    """Each part is a `Block` in `form`, whose `first_id` counts the rows before it."""

    def __init__(
        self, parts: Parts, form: Form, shape: tuple[int, int], entries: int, costs: np.ndarray
    ) -> None:
        self.parts = parts
        self.n_rows, self.n_columns = shape
        self.sparse, self.centre = form.sparse, form.centre(self.n_columns)
        self.entries = entries if form.sparse else self.n_rows * self.n_columns
        self.class_costs, self.n_classes = costs, len(costs)
        self.most_gathered = _MOST_ENTRIES_GATHERED * self.n_rows // (self.entries + self.n_rows)

    def sum(self, function: Callable[..., Part], *arguments: Any, part_size: int = 0) -> Part:
        return self.parts.sum(_sum_block, self.n_classes, part_size, function, *arguments)

    def fold(self, function: Callable[..., Part], state: Part, *arguments: Any) -> Part:
        return self.parts.fold(function, state, *arguments)

    def one_against_rest(self, label: int) -> "PartedRows":
        rows = copy(self)
        rows.parts = self.parts.mapped(partial(_one_against_rest, label))
        rest = np.delete(self.class_costs, label).sum()
        rows.class_costs, rows.n_classes = np.array([rest, self.class_costs[label]]), 2
        return rows

    def in_units_of(self, unit: float, origin: float) -> "PartedRows":
        rows = copy(self)
        rows.parts = self.parts.mapped(partial(_in_units_of, unit, origin))
        for name in ("stand_ins", "extent"):  # which were cached for the old targets
            vars(rows).pop(name, None)
        return rows
