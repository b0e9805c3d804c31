"""The preprocessing of LIBSVM files, whose columns have numbers in place of names."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.columns.encoder import FileUnits, NoFeaturesError
from separatrix.columns.kinds import Style
from separatrix.columns.reading import Reading
from separatrix.columns.table import DataError, NumberedRows, Rows, counted

# A model has a weight for every index up to the highest, used or not.
_WIDEST_WITHOUT_DATA = 1 << 24


@dataclass(frozen=True)
class Extents:
    """The largest size of each index's values, and whether any row has index 0."""

    sizes: np.ndarray
    has_zero: bool

    def __add__(self, other: "Extents") -> "Extents":
        short, long = sorted((self.sizes, other.sizes), key=len)
        sizes = np.concatenate([np.maximum(short, long[: len(short)]), long[len(short) :]])
        return Extents(sizes, self.has_zero or other.has_zero)


@dataclass(frozen=True)
class NumberedEncoder:
    """Feature j is index `base` + j over its `scales` entry. Nothing is centred: zeros stay zero.

    It has the methods of `Encoder`, and like it starts as a plan.
    """

    base: int = 1
    width: int = 0
    scales: np.ndarray | None = None

    def features(self) -> list[str]:
        return [str(index) for index in range(self.base, self.base + self.width)]

    def describe(self) -> list[tuple[str, str]]:
        scaled = "" if self.scales is None else ", each scaled to [-1, 1] by its largest size"
        span = f"{self.base} to {self.base + self.width - 1}"
        return [(span, counted(self.width, "number") + scaled)]

    def rows_of(self, X: Any) -> NumberedRows:
        """Unlabelled rows from an array or sparse matrix whose first column is index `base`."""
        import scipy.sparse as sp

        X = sp.csr_matrix(X)
        shape = (X.shape[0], X.shape[1] + self.base)
        matrix = sp.csr_matrix((X.data, X.indices + self.base, X.indptr), shape)
        return NumberedRows(matrix, np.full(shape[0], np.nan), np.arange(shape[0]))

    def parse(self, rows: Rows, reading: Reading) -> NumberedRows:
        if not isinstance(rows, NumberedRows):
            raise DataError("The model was trained on a LIBSVM file, and this is a table.")
        return rows

    def tally(self, parsed: NumberedRows, n_rows: int, weights: np.ndarray | None) -> Extents:
        matrix = parsed.matrix
        highest = int(matrix.indices.max(initial=0))
        if highest > max(_WIDEST_WITHOUT_DATA, matrix.nnz, self.width):
            raise DataError(
                f"Line {parsed.line_of(int(matrix.indices.argmax()))}: the index {highest:,} is "
                f"too high. The limit is {_WIDEST_WITHOUT_DATA:,}, or the number of values in the "
                "file if that is more. Number the columns consecutively."
            )
        sizes = np.zeros(highest + 1)
        np.maximum.at(sizes, matrix.indices, np.abs(matrix.data))
        return Extents(sizes, bool(matrix.indices.min(initial=1) == 0))

    def learnt(self, tally: Extents, reading: Reading, style: Style) -> "NumberedEncoder":
        base = 0 if tally.has_zero else self.base
        sizes = tally.sizes[base:]
        if not sizes.any():
            raise NoFeaturesError(
                "There is nothing to learn from: no row has a value other than 0."
            )
        scales = np.where(sizes > 0, sizes, 1.0)
        scaled = style.scale and bool((scales != 1).any())
        return replace(self, base=base, width=len(sizes), scales=scales if scaled else None)

    def transform(self, rows: Rows, reading: Reading) -> Any:
        return self.encode(self.parse(rows, reading), len(rows), reading)

    def encode(self, parsed: NumberedRows, n_rows: int, reading: Reading) -> Any:
        import scipy.sparse as sp

        matrix, end = parsed.matrix, self.base + self.width
        if matrix.indices.min(initial=self.base) < self.base:
            raise DataError(
                f"Line {parsed.line_of(int(matrix.indices.argmin()))} has index 0, and the "
                "training file's indices start at 1. Are this file's columns shifted by one?"
            )
        if matrix.indices.max(initial=0) >= end:
            within = matrix[:, :end]
            rows = np.count_nonzero(np.diff(within.indptr) != np.diff(matrix.indptr))
            reading.count("Indices", f"one above the training file's {end - 1}, ignored", int(rows))
            matrix = within
        features = matrix.indices - self.base
        values = matrix.data if self.scales is None else matrix.data / self.scales[features]
        return sp.csr_matrix((values, features, matrix.indptr), (n_rows, self.width))

    def file_units(self) -> FileUnits:
        import scipy.sparse as sp

        scales = np.ones(self.width) if self.scales is None else self.scales
        diagonal = sp.diags_array(np.append(1.0, 1 / scales), format="csr")
        return FileUnits(["(intercept)", *self.features()], diagonal)
