"""The few products that solvers need of a matrix of rows.

Rows are *centred*: the matrix subtracts its `centre` from each, without a copy. They also end in
an implied 1 for the intercept. So `parameters` has a row for each column and then the intercept:
it is flat for two classes, and has a column for each class otherwise.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.row_access import row_copy, tile_add, tile_scores
from separatrix.rows.gram import tiled_grams


def accumulator(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros to add to. `np.zeros` would fault each fresh page twice, to read and then to write."""
    out = np.empty(shape)
    out.fill(0.0)
    return out


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that can't be written. Numba would compile twice if some inputs could be."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


@compiled
def fill_scores(storage: Any, parameters: np.ndarray, scores: np.ndarray) -> None:
    tile_scores(storage, 0, parameters, scores)


@compiled
def add_combination(storage: Any, factors: np.ndarray, out: np.ndarray) -> None:
    for first in range(0, len(factors), 32):
        tile, factor_sum = factors[first : first + 32], 0.0
        tile_add(storage, first, tile, out)
        for factor in tile:
            factor_sum += factor
        out[-1] += factor_sum


@compiled
def _copy_rows(storage: Any, out: np.ndarray) -> None:
    for row in range(len(out)):
        row_copy(storage, row, 1.0, out[row])


class Matrix(ABC):
    storage: Any  # for `compute.row_access`
    centre: np.ndarray
    n_rows: int
    n_columns: int
    entries: int  # the values stored

    def scores(self, parameters: np.ndarray) -> np.ndarray:
        """X w + b."""
        if parameters.ndim == 2:
            return self._class_scores(parameters)
        scores = np.empty(self.n_rows)
        fill_scores(self.storage, parameters, scores)
        return scores

    @abstractmethod
    def _class_scores(self, parameters: np.ndarray) -> np.ndarray: ...

    def add_combination(self, factors: np.ndarray, out: np.ndarray) -> None:
        """out += Σ factor × row, which has the shape of the parameters."""
        if factors.ndim == 2:
            self._add_class_combinations(factors, out)
        else:
            add_combination(self.storage, factors, out)

    @abstractmethod
    def _add_class_combinations(self, factors: np.ndarray, out: np.ndarray) -> None: ...

    def add_moments(self, factors: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
        """`add_combination` of the rows, and of their squares."""
        self.add_combination(factors, first)
        self.transformed(np.square).add_combination(factors, second)

    def row_lengths(self) -> np.ndarray | int:
        """The entries that each row stores."""
        return self.n_columns

    @abstractmethod
    def squared_norms(self, column_weights: np.ndarray | None = None) -> np.ndarray:
        """Σ column weight × value², for each row, without its implied 1."""

    def grams(
        self, rows: np.ndarray, weights: np.ndarray, bounds: np.ndarray, dtype: type
    ) -> np.ndarray:
        """Σ weight × x xᵀ over each run of `rows` between neighbouring `bounds`.

        `dtype` is the least precision that will do.
        """
        return tiled_grams(self.storage, self.n_columns + 1, rows, weights, bounds, dtype)

    def to_array(self) -> np.ndarray:
        """The centred rows in float64, with the implied 1 written out."""
        out = np.empty((self.n_rows, self.n_columns + 1))
        _copy_rows(self.storage, out)
        return out

    @abstractmethod
    def inner_products(self) -> np.ndarray:
        """X Xᵀ, without the implied 1."""

    @abstractmethod
    def to_scipy(self) -> Any:
        """The centred values as a CSR array."""

    @abstractmethod
    def transformed(self, function: np.ufunc) -> Self:
        """A copy with `function` applied to each centred value. It must map zero to zero."""

    @abstractmethod
    def slice(self, start: int, stop: int) -> Self:
        """A view of consecutive rows."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """A copy of some rows."""

    @abstractmethod
    def take_columns(self, columns: np.ndarray) -> Self:
        """A copy of some columns, given in rising order."""

    @abstractmethod
    def stacked(self, others: list[Self]) -> Self:
        """These rows followed by the others', which have the same centre."""

    @abstractmethod
    def like(self, centred_rows: np.ndarray) -> Self:
        """A matrix of this kind that holds the given rows, centred already."""

    def gram(self, rows: np.ndarray, weights: np.ndarray, dtype: type) -> np.ndarray:
        return self.grams(rows, weights, np.array((0, len(rows))), dtype)[0]
