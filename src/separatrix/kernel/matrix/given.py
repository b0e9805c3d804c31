"""Kernels that the user supplies, as a matrix or a function. Neither is taken on trust."""

from collections.abc import Callable
from math import sqrt
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from separatrix.caching import cached_property
from separatrix.compute.jit import compiled
from separatrix.compute.lanes import (
    MOST_LANES,
    fma,
    lane_count,
    largest,
    load,
    maximum,
    spread,
    total,
    transpose_square,
)
from separatrix.compute.threads import parallel_map, stop_if_abandoned
from separatrix.kernel.matrix import KernelMatrix, U
from separatrix.kernel.matrix.dense import Form, Task
from separatrix.kernel.matrix.precise import Precise, of_values
from separatrix.kernel.matrix.stored import stored_tiles, sweep_stored
from separatrix.kernel.matrix.tiles import COPY_COST, Tiles, split_rows

MOST_ROWS_CHECKED = 2000  # for positive semi-definiteness, which takes cubic time

_ROUNDING_ASYMMETRY, _MOST_ASYMMETRY = 1e-14, 1e-4
_CALL_COST = 1000
_CELLS_A_CALL = 1 << 20
_STRIPS = 16  # few, since a function may prepare its rows anew in each call


class NonFiniteKernelError(ValueError):
    """A stored kernel holds NaN or infinity. The caller finds out where."""


class StoredKernel(KernelMatrix):
    """A square matrix of kernel values."""

    def __init__(self, gram: np.ndarray) -> None:
        gram = np.require(gram, np.float64, ["C", "W"])
        parts = split_rows(len(gram), COPY_COST * gram.size)[::-1]  # the longest first
        measures = parallel_map(lambda part: _asymmetry_and_size(gram, *part), parts)
        asymmetry, size = np.max(measures, axis=0)
        if size == np.inf:
            raise NonFiniteKernelError("The kernel's values are beyond the range of float64.")
        if asymmetry > _MOST_ASYMMETRY * size:
            row, column = divmod(int(np.abs(gram - gram.T).argmax()), len(gram))
            raise ValueError(
                f"A kernel must be symmetric, but K[{row}, {column}] is {gram[row, column]:g} and "
                f"K[{column}, {row}] is {gram[column, row]:g}."
            )
        is_checked = len(gram) <= MOST_ROWS_CHECKED
        if asymmetry > (
            0.0 if is_checked else _ROUNDING_ASYMMETRY * size
        ):  # a proof needs it exact
            gram = (gram + gram.T) / 2
        self.exact, lift = stored_tiles(gram), _least_lift(gram) if is_checked else None
        self.positive_semidefinite, self.lift = lift is not None, lift or 0.0
        diagonal = np.abs(np.diagonal(gram))
        self.sizes = np.sqrt(
            diagonal if lift or diagonal.max() >= size else np.full(len(gram), size)
        )

    @cached_property
    def precise(self) -> Precise:
        return of_values(self.exact.data)


class CalledKernel(KernelMatrix):
    """A kernel whose matrix is too large to store. `between` maps two lists of rows to a block."""

    def __init__(self, between: Callable[[np.ndarray, np.ndarray], np.ndarray], size: int) -> None:
        form = stored_tiles(np.empty((0, 0))).form
        self.exact = Tiles(_sweep_called, between, form, _CALL_COST)
        self.positive_semidefinite = False
        sample = np.arange(0, size, 1 + size // 256)
        self.sizes = np.full(size, sqrt(np.abs(between(sample, sample)).max()))


def from_one_triangle(between: Callable[..., np.ndarray], size: int) -> np.ndarray:
    """For little over half of the calls' work. Only the squares on the diagonal show asymmetry."""
    gram, step = np.empty((size, size)), -(-size // _STRIPS)
    for begin in range(0, size, step):
        end = min(begin + step, size)
        gram[:end, begin:end] = strip = between(np.arange(end), np.arange(begin, end))
        for first in range(0, begin, step):  # a square at a time, which stays in cache
            gram[begin:end, first : first + step] = strip[first : first + step].T
    return gram


def _sweep_called(between: Any, form: Form, task: Task, begin: int, end: int) -> None:
    step = MOST_LANES * (1 + _CELLS_A_CALL // (MOST_LANES * (1 + len(task.centres))))
    for at in range(begin, end if len(task.centres) else begin, step):
        stop_if_abandoned()
        stop = min(at + step, end)
        block = np.require(between(task.centres, task.rows[at:stop]), np.float64, ["C", "W"])
        columns = np.clip(np.arange(len(task.rows)) - at, 0, stop - at - 1)
        local = task._replace(rows=columns, centres=np.arange(len(block)))
        sweep_stored(block, form, local, at, stop)


def _least_lift(gram: np.ndarray) -> float | None:
    """The share by which its diagonal must be raised for it to have a Cholesky factor, or None.

    Rounding the entries of a singular matrix moves its eigenvalues by about √n u of the diagonal,
    and by at most n u. The second try allows for entries that were rounded several times.
    """
    for lift in (8 * sqrt(len(gram)) * U, 16 * len(gram) * U):
        lifted = gram.copy()
        diagonal = lifted.reshape(-1)[:: len(gram) + 1]
        diagonal += lift * np.abs(diagonal) + 1e-300
        if dpotrf(lifted.T, lower=True, clean=False, overwrite_a=True)[1] == 0:
            return lift + 2 * U  # the sum is rounded too
    return None


@compiled
def _asymmetry_and_size(gram: np.ndarray, begin: int, end: int) -> tuple[float, float]:
    """Of these rows up to the diagonal, and their mirror images. Infinite for a NaN or infinity."""
    size, width = len(gram), lane_count(gram)
    asymmetry = largest_value = unusable = 0.0
    asymmetries = values = probes = spread(gram, 0.0)
    mirror, starts = np.empty(8 * width), np.empty(8, np.intp)
    whole_rows, whole_columns = begin + (end - begin) // 8 * 8, end // width * width
    for first_column in range(0, whole_columns, width):  # a strip of the mirror, read in runs
        for first_row in range(max(begin, first_column), whole_rows, 8):
            for lane in range(0, width, 8):
                for k in range(8):
                    starts[k] = (first_column + lane + k) * size
                transpose_square(mirror, lane, gram, starts, first_row)
            for k in range(8):
                value = load(gram, (first_row + k) * size + first_column)
                difference = value - load(mirror, k * width)
                asymmetries = maximum(asymmetries, maximum(difference, 0.0 - difference))
                values = maximum(values, maximum(value, 0.0 - value))
                probes = fma(difference, 0.0, probes)
    for row in range(begin, end):
        for column in range(whole_columns if row < whole_rows else 0, row + 1):
            difference = gram[row, column] - gram[column, row]
            asymmetry = max(asymmetry, abs(difference))
            largest_value = max(largest_value, abs(gram[row, column]))
            unusable += 0.0 * difference
    if np.isnan(unusable + total(probes)):
        return np.inf, np.inf
    return max(asymmetry, largest(asymmetries)), max(largest_value, largest(values))
