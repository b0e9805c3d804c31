"""The few products that solvers need of a matrix of rows.

Rows are *centred*: the matrix subtracts its `centre` from each, without a copy. They also end in
an implied 1 for the intercept. So `parameters` has a row for each column and then the intercept:
it is flat for two classes, and has a column for each class otherwise.
"""

from abc import ABC, abstractmethod
from math import ceil
from typing import Any, Self

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.compute.memory import add_up, own_sums, spares_for
from separatrix.compute.precise import gamma
from separatrix.compute.row_access import (
    LONGEST_TILE,
    row_copy,
    row_entry,
    row_span,
    row_squares,
    tile_add,
    tile_height,
    tile_scores,
)
from separatrix.compute.threads import stop_if_abandoned
from separatrix.compute.threads.spinning import (
    MOST_PARTS,
    part_of,
    parts_for,
    ran_all_parts,
    split_into,
    stretch,
)
from separatrix.data.passes.gram import tiled_grams, tiled_time

_LONGEST_CALL = 4e8  # nanoseconds of one core, as a compiled call ignores Ctrl-C


def filled(shape: int | tuple[int, ...], value: float) -> np.ndarray:
    """Quicker than `np.full` if small, and than `np.zeros` if large, which faults pages twice."""
    out = np.empty(shape)
    out.fill(value)
    return out


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that can't be written. Numba would compile twice if some inputs could be."""
    view = np.asarray(array).view()
    view.setflags(write=False)
    return view


@compiled(allocates=False)
def fill_scores(task: int, storage: Any, parameters: np.ndarray, scores: np.ndarray) -> None:
    if not ran_all_parts(task):
        first, last = stretch(task, len(scores), 8)
        tile_scores(storage, first, parameters, scores[first:last])


@compiled(allocates=False)
def add_combination(
    task: int, storage: Any, factors: np.ndarray, result: np.ndarray, spares: np.ndarray
) -> None:
    if ran_all_parts(task):
        return add_up(result, spares)
    sums, (start, stop) = own_sums(task, result, spares), stretch(task, len(factors), 8)
    height = tile_height(storage)
    for first in range(start, stop, height):
        tile, factor_sum = factors[first : min(first + height, stop)], 0.0
        tile_add(storage, first, tile, sums)
        for factor in tile:
            factor_sum += factor
        sums[-1] += factor_sum


@compiled(allocates=False)
def add_moments(
    task: int, storage: Any, rows: Any, factors: Any, result: np.ndarray, spares: np.ndarray
) -> None:
    """Each column's two sums lie side by side, so a sparse entry touches one cache line."""
    if ran_all_parts(task):
        return add_up(result, spares)
    sums, (first, last) = own_sums(task, result, spares), stretch(task, len(rows), 8)
    for index in range(first, last):
        (start, stop), factor = row_span(storage, rows[index]), factors[index]
        for position in range(start, stop):
            column, value = row_entry(storage, rows[index], position)
            sums[np.uint64(2) * column] += factor * value
            sums[np.uint64(2) * column + np.uint64(1)] += factor * value * value


@compiled(allocates=False)
def _fill_squares(task: int, storage: Any, n_rows: int, squares: np.ndarray) -> None:
    if not ran_all_parts(task):
        first, last = stretch(task, n_rows, 8)
        squares[part_of(task)] = row_squares(storage, first, last)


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
    pass_time: float  # roughly, in nanoseconds
    parts: int  # for a shared loop over all rows
    may_share = True
    rows_at_once = 1  # that `tile_add` sums before it adds them to the rest

    def keep_to_one_thread(self) -> None:
        """For one block of many, which have a thread each."""
        self.parts, self.may_share = 1, False

    def scores(self, parameters: np.ndarray) -> np.ndarray:
        """X w + b."""
        if parameters.ndim == 2:
            return self._class_scores(parameters)
        scores = np.empty(self.n_rows)
        fill_scores(split_into(self.parts), self.storage, parameters, scores)
        return scores

    @abstractmethod
    def _class_scores(self, parameters: np.ndarray) -> np.ndarray: ...

    def add_combination(self, factors: np.ndarray, out: np.ndarray) -> None:
        """out += Σ factor × row, which has the shape of the parameters."""
        if factors.ndim == 2:
            self._add_class_combinations(factors, out)
        else:
            spares = spares_for(self.parts, len(out))
            add_combination(split_into(self.parts), self.storage, factors, out, spares)

    @abstractmethod
    def _add_class_combinations(self, factors: np.ndarray, out: np.ndarray) -> None: ...

    def combinations(self, factors: np.ndarray) -> np.ndarray:
        """Σ factor × row for each row of `factors`, without `subtracted_later` taken off."""
        out = filled((len(factors), self.n_columns + 1), 0.0)
        for own, sums in zip(factors, out, strict=True):
            self.add_combination(own, sums)
        return out

    def add_moments(self, factors: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
        """`add_combination` of the rows, and of their squares."""
        if factors.ndim == 2:
            self.add_combination(factors, first)
            self.transformed(np.square).add_combination(factors, second)
            return
        for moment, of_columns in zip((first, second), self._moments(factors), strict=True):
            moment[:-1] += of_columns
            moment[-1] += factors.sum()

    def column_squares(self, factors: np.ndarray | None = None) -> np.ndarray:
        """Σ value² for each column, or Σ factor × value²."""
        return self._moments(np.ones(self.n_rows) if factors is None else factors)[1]

    def _moments(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = filled(2 * self.n_columns, 0.0)
        spares, rows = spares_for(self.parts, len(sums)), np.arange(self.n_rows)
        add_moments(split_into(self.parts), self.storage, rows, factors, sums, spares)
        return sums[::2], sums[1::2]

    def sum_of_squares(self) -> float:
        squares = np.empty(self.parts)
        _fill_squares(split_into(self.parts), self.storage, self.n_rows, squares)
        return sum(squares.tolist())

    def depth(self) -> int:
        """The most additions that a row's term goes through in a two-class pass."""
        in_tiles = min(self.n_rows, LONGEST_TILE) + MOST_PARTS
        return in_tiles + (self.n_rows // self.parts + 16) // self.rows_at_once

    def longest_row(self) -> int:
        return self.n_columns

    def score_errors(self, parameters: np.ndarray) -> np.ndarray:
        """The most by which each of `scores` can be off."""
        sizes = self.transformed(np.absolute).scores(np.abs(parameters))
        if parameters.ndim == 2:
            sizes += 2.0 * np.abs(self.subtracted_later()) @ np.abs(parameters[:-1])
        return gamma(self.longest_row() + 6) * sizes

    def subtracted_later(self) -> np.ndarray:
        """The centre, if products for many classes use the values as they are. Otherwise zeros."""
        return np.zeros(self.n_columns)

    @abstractmethod
    def as_given(self) -> Self:
        """With the caller's own values, exactly: not centred."""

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
        nanoseconds, n_runs = len(rows) * self.draw_time(dtype), len(bounds) - 1
        parts = min(n_runs, parts_for(nanoseconds))
        pieces = min(ceil(nanoseconds / _LONGEST_CALL), len(rows) // n_runs)
        if pieces <= 1:
            return self._grams(rows, weights, bounds, dtype, parts)
        sums: Any = 0.0
        for piece in range(pieces):  # each takes a share of every run
            stop_if_abandoned()
            own = rows[piece::pieces].copy(), weights[piece::pieces].copy()
            sums += self._grams(*own, (bounds + pieces - 1 - piece) // pieces, dtype, parts)
        return sums

    def _grams(
        self, rows: np.ndarray, weights: np.ndarray, bounds: np.ndarray, dtype: type, parts: int
    ) -> np.ndarray:
        return tiled_grams(self.storage, self.n_columns + 1, rows, weights, bounds, dtype, parts)

    def draw_time(self, dtype: type) -> float:
        """The nanoseconds that each row adds to `grams`, roughly."""
        return tiled_time(self.n_columns + 1, dtype)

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
    def take_columns(self, columns: np.ndarray, rows: np.ndarray | None = None) -> Self:
        """A copy of some columns, given in rising order, of all rows or of some."""

    @abstractmethod
    def stacked(self, others: list[Self]) -> Self:
        """These rows followed by the others', which have the same centre."""

    @abstractmethod
    def like(self, centred_rows: np.ndarray) -> Self:
        """A matrix of this kind that holds the given rows, centred already."""

    def gram(self, rows: np.ndarray, weights: np.ndarray, dtype: type) -> np.ndarray:
        """One of `grams`, over all of `rows`."""
        count, size = len(rows), (self.n_columns + 1) ** 2
        most = max(2, self.entries // (32 * size)) if self.may_share else 1  # to bound the memory
        parts = min(parts_for(count * self.draw_time(dtype), size // 3), most)
        bounds = np.array([count * part // parts for part in range(parts + 1)])
        grams = self.grams(rows, weights, bounds, dtype)
        gram = grams[0]
        for part in range(1, parts):
            gram = gram + grams[part]
        return gram
