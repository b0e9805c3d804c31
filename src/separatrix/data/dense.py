"""Rows in a C-ordered float32 or float64 array. Arithmetic is in float64 for both."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.compute.jit import compiled
from separatrix.compute.lanes import EIGHT, eight, fma, load_eight, prefetch, total
from separatrix.compute.row_access import DenseStorage
from separatrix.compute.threads import parallel_map, stop_if_abandoned
from separatrix.compute.threads.spinning import parts_for, ran_all_parts, split_into, stretch
from separatrix.data.matrix import Matrix, read_only


@compiled(allocates=False)
def _fill_norms(
    task: int, storage: DenseStorage, column_weights: np.ndarray, norms: np.ndarray
) -> None:
    if ran_all_parts(task):
        return
    values, centre = storage
    width, (first, last) = len(centre), stretch(task, len(norms), 8)
    for row in range(first, last):
        sums = eight(0.0)
        for column in range(0, width, EIGHT):
            left = width - column
            entries = load_eight(values, row * width + column, left)
            centred = entries - load_eight(centre, column, left)
            sums = fma(centred, centred * load_eight(column_weights, column, left), sums)
        norms[row] = total(sums)


@compiled(allocates=False)
def _gather(task: int, source: Any, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    if ran_all_parts(task):
        return
    first, last = stretch(task, len(rows), 8)
    for index in range(first, last):
        row, upcoming = source[rows[index]], rows[min(index + 2, last - 1)] * source.shape[1]
        for place, column in enumerate(columns):
            prefetch(source, upcoming + column)
            out[index, place] = row[np.uint64(column)]


class DenseMatrix(Matrix):
    """`near_origin` says that the centre is small enough to subtract after a product."""

    rows_at_once = 8

    def __init__(self, values: np.ndarray, centre: np.ndarray, near_origin: bool = False) -> None:
        self.values = read_only(values) if values.flags.writeable else values
        self.centre = centre
        self.near_origin = near_origin and values.dtype == np.float64
        self.storage = DenseStorage(self.values, centre)
        self.n_rows, self.n_columns = values.shape
        self.entries = values.size
        self.pass_time = 0.35 * self.entries + 6 * self.n_rows
        self.parts = parts_for(self.pass_time, self.n_columns)

    @classmethod
    def uncentred(cls, values: np.ndarray) -> "DenseMatrix":
        return cls(np.ascontiguousarray(values), np.zeros(values.shape[1]), near_origin=True)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray, bool]]:
        return DenseMatrix, (self.values, self.centre, self.near_origin)

    def _class_scores(self, parameters: np.ndarray) -> np.ndarray:
        weights, intercepts = parameters[:-1], parameters[-1]
        if self.near_origin:
            scores, intercepts = np.dot(self.values, weights), intercepts - self.centre @ weights
        else:
            scores = np.dot(self.values - self.centre, weights)
        scores += intercepts
        return scores

    def _add_class_combinations(self, factors: np.ndarray, out: np.ndarray) -> None:
        sums = np.ones(self.n_rows) @ factors
        if self.near_origin:
            out[:-1] += np.dot(self.values.T, factors) - np.multiply.outer(self.centre, sums)
        else:
            out[:-1] += np.dot((self.values - self.centre).T, factors)
        out[-1] += sums

    def combinations(self, factors: np.ndarray) -> np.ndarray:
        def fill(start: int) -> None:
            own = slice(start, min(start + width, self.n_columns))
            strip = (
                self.values[:, own] if self.near_origin else self.values[:, own] - self.centre[own]
            )
            np.matmul(factors, strip, out=out[:, own])

        out = np.empty((len(factors), self.n_columns + 1))
        width = max((1 << 18) // self.n_rows, 512)
        parallel_map(fill, range(0, self.n_columns, width))
        out[:, -1] = factors.sum(axis=1)
        return out

    def subtracted_later(self) -> np.ndarray:
        return self.centre * self.near_origin

    def as_given(self) -> "DenseMatrix":
        return DenseMatrix.uncentred(self.values)

    def squared_norms(self, column_weights: np.ndarray | None = None) -> np.ndarray:
        norms = np.empty(self.n_rows)
        weights = np.ones(self.n_columns) if column_weights is None else column_weights
        _fill_norms(split_into(self.parts), self.storage, weights, norms)
        return norms

    def inner_products(self) -> np.ndarray:
        def of_columns(starts: range) -> np.ndarray:
            products = np.zeros((self.n_rows, self.n_rows))
            for start in starts:
                stop_if_abandoned()
                strip = self.values[:, start : start + width]
                if not self.near_origin:
                    strip = strip - self.centre[start : start + width]
                products += strip @ strip.T
            return products

        width = max(512, min(self.n_rows, 2048))
        starts = range(0, self.n_columns, width)
        products = np.add(*parallel_map(of_columns, [starts[::2], starts[1::2]]))
        if self.near_origin and self.centre.any():
            overlaps = self.scores(np.append(self.centre, 0.5 * self.centre @ self.centre))
            products -= overlaps + overlaps[:, None]
        return products

    def to_scipy(self) -> Any:
        return sp.csr_array(self.values - self.centre)

    def transformed(self, function: np.ufunc) -> "DenseMatrix":
        centred = self.values - self.centre
        return DenseMatrix.uncentred(function(centred, out=centred))

    def slice(self, start: int, stop: int) -> "DenseMatrix":
        return DenseMatrix(self.values[start:stop], self.centre, self.near_origin)

    def take(self, rows: np.ndarray) -> "DenseMatrix":
        return DenseMatrix(self.values.take(rows, axis=0), self.centre, self.near_origin)

    def take_columns(self, columns: np.ndarray, rows: np.ndarray | None = None) -> "DenseMatrix":
        rows = np.arange(self.n_rows) if rows is None else rows
        values = np.empty((len(rows), len(columns)), self.values.dtype)
        _gather(split_into(parts_for(2 * values.size)), self.values, rows, columns, values)
        return DenseMatrix(values, self.centre[columns], self.near_origin)

    def stacked(self, others: list["DenseMatrix"]) -> "DenseMatrix":
        if all(np.array_equal(other.centre, self.centre) for other in others):
            values = np.concatenate([matrix.values for matrix in [self, *others]])
            return DenseMatrix(values, self.centre, self.near_origin)
        values, start = np.concatenate([each.values for each in [self, *others]], dtype=float), 0
        for each in [self, *others]:
            values[start : start + each.n_rows] -= each.centre
            start += each.n_rows
        return self.like(values)

    def like(self, centred_rows: np.ndarray) -> "DenseMatrix":
        return DenseMatrix.uncentred(centred_rows)
