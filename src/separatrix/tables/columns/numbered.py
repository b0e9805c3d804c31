"""The preprocessing of LIBSVM files, whose columns have numbers in place of names.

Columns are standardised as a table's are, but only those that are mostly filled are centred, so
the entries at most double. In a wide file, such as one of word counts, standardising would blow up
the rare columns, and they are divided by their largest size.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, NumberedRows, Rows, counted
from separatrix.tables.columns.encoder import FileUnits, NoFeaturesError, Tally
from separatrix.tables.columns.kinds import Style
from separatrix.tables.columns.ranges import far_outside, figure

# A model has a weight for every index up to the highest, used or not.
_WIDEST_WITHOUT_DATA = 1 << 24
_WIDEST_TABLE, _RARE_SHARE = 1000, 0.1


@dataclass(frozen=True)
class Extents:
    """The largest size of each index's values, and the range of each measured one's."""

    sizes: np.ndarray
    has_zero: bool  # whether any row has index 0
    lowest: np.ndarray
    highest: np.ndarray

    def __add__(self, other: "Extents") -> "Extents":
        short, long = sorted((self.sizes, other.sizes), key=len)
        sizes = np.concatenate([np.maximum(short, long[: len(short)]), long[len(short) :]])
        span = np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest)
        return Extents(sizes, self.has_zero or other.has_zero, *span)


class _Measured(NamedTuple):
    """The stored entries of the measured columns, which are numbered from 0."""

    columns: np.ndarray
    values: np.ndarray
    starts: np.ndarray


@dataclass(frozen=True)
class NumberedEncoder:
    """Feature j is index `base` + j, less its offset and over its `scales` entry.

    The `measured` indices are standardised, and have `centres` (0 for none) and training's `spans`.
    It has the methods of `Encoder`, and like it starts as a plan.
    """

    base: int = 1
    width: int = 0
    scales: np.ndarray | None = None
    measured: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    centres: np.ndarray = field(default_factory=lambda: np.empty(0))
    spans: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def planned(cls, rows: NumberedRows) -> "NumberedEncoder":
        """Its `centres` are rough ones, about which `tally` loses no digits."""
        matrix = rows.matrix
        if matrix.shape[1] > _WIDEST_WITHOUT_DATA:
            return cls()
        width = max(matrix.shape[1], 1 + _WIDEST_TABLE)
        filled = np.bincount(matrix.indices[matrix.data != 0], minlength=width) / len(rows)
        is_narrow = matrix.shape[1] <= 1 + _WIDEST_TABLE
        is_table = is_narrow or filled.mean() >= _RARE_SHARE
        measured = np.flatnonzero(is_table | (filled > 0.5))
        means = np.bincount(matrix.indices, matrix.data, width)[measured] / len(rows)
        return cls(measured=measured, centres=np.where(filled[measured] > 0.5, means, 0.0))

    def offsets(self) -> np.ndarray:
        offsets = np.zeros(self.width)
        offsets[self.measured - self.base] = self.centres
        return offsets

    def features(self) -> list[str]:
        return [str(index) for index in range(self.base, self.base + self.width)]

    def describe(self, figures: bool = False) -> list[tuple[str, str]]:
        treatment = counted(self.width, "number")
        if self.scales is not None:
            if rare := self.width - len(self.measured):
                treatment += f", {rare:,} of them scaled to [-1, 1] by their largest size"
            if len(self.measured):
                treatment += f", {'the rest ' * bool(rare)}standardised"
            if sparse := np.count_nonzero(self.centres == 0):
                treatment += f"; {sparse:,} that are mostly 0 are not centred"
        return [(f"{self.base} to {self.base + self.width - 1}", treatment)]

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

    def _measured_entries(self, matrix: Any) -> _Measured:
        places = np.full(self.measured.max(initial=0) + 2, -1, np.int32)
        places[self.measured] = np.arange(len(self.measured))
        columns = places.take(matrix.indices, mode="clip")
        if (kept := columns >= 0).all():
            return _Measured(columns, matrix.data, matrix.indptr)
        entries = np.flatnonzero(kept)
        return _Measured(
            columns[entries], matrix.data[entries], entries.searchsorted(matrix.indptr)
        )

    def tally(
        self,
        parsed: NumberedRows,
        n_rows: int,
        weights: np.ndarray | None,
        copies: np.ndarray | None = None,
    ) -> Tally:
        """`Extents`, and the measured columns' sums of powers 0 to 2 about their centres."""
        matrix, count = parsed.matrix, len(self.measured)
        highest = int(matrix.indices.max(initial=0))
        if highest > max(_WIDEST_WITHOUT_DATA, matrix.nnz, self.width):
            raise DataError(
                f"Line {parsed.line_of(int(matrix.indices.argmax()))}: the index {highest:,} is "
                f"too high. The limit is {_WIDEST_WITHOUT_DATA:,}, or the number of values in the "
                "file if that is more. Number the columns consecutively."
            )
        sizes = np.zeros(highest + 1)
        np.maximum.at(sizes, matrix.indices, np.abs(matrix.data))

        columns, values, starts = self._measured_entries(matrix)
        has_gaps = np.bincount(columns, minlength=count) < n_rows
        lowest, top = np.where(has_gaps, 0.0, np.inf), np.where(has_gaps, 0.0, -np.inf)
        np.minimum.at(lowest, columns, values)
        np.maximum.at(top, columns, values)

        total = float(n_rows if weights is None else weights.sum())
        terms = np.ones(len(values)) if weights is None else np.repeat(weights, np.diff(starts))
        in_gaps = has_gaps * (total - np.bincount(columns, terms, count))
        deviations, sums = values - self.centres[columns], [np.full(count, total)]
        with np.errstate(over="ignore", invalid="ignore"):  # `learnt` allows for it
            for power in (1, 2):
                terms *= deviations
                sums.append(np.bincount(columns, terms, count) + in_gaps * (-self.centres) ** power)
        extents = Extents(sizes, bool(matrix.indices.min(initial=1) == 0), lowest, top)
        return Tally([extents, np.array(sums)])

    def learnt(self, tally: Tally, reading: Reading, style: Style) -> "NumberedEncoder":
        extents, sums = tally.parts
        base = 0 if extents.has_zero else self.base
        sizes = extents.sizes[base:]
        if not sizes.any():
            raise NoFeaturesError(
                "There is nothing to learn from: no row has a value other than 0."
            )
        used = (self.measured >= base) & (self.measured < base + len(sizes))
        measured, spans = self.measured[used], np.array([extents.lowest, extents.highest])[:, used]
        plain = NumberedEncoder(base, len(sizes), None, measured, np.zeros(len(measured)), spans)
        if not style.scale:
            return plain
        rough, scales = self.centres[used], np.where(sizes > 0, sizes, 1.0)
        with np.errstate(over="ignore", invalid="ignore"):
            shifts, squares = sums[1:, used] / sums[0, used]
            spreads = np.sqrt(squares - shifts**2)
        varies = (spans[0] < spans[1]) & (spreads > 0) & np.isfinite(spreads)
        scales[measured[varies] - base] = spreads[varies]
        centres = np.where(rough == 0, 0.0, np.where(varies, rough + shifts, spans[0]))
        return replace(plain, scales=scales, centres=centres)

    def transform(self, rows: Rows, reading: Reading) -> Any:
        parsed = self.parse(rows, reading)
        columns, values, starts = self._measured_entries(parsed.matrix)
        lowest, highest = self.spans
        outside = np.flatnonzero((values < lowest[columns]) | (values > highest[columns]))
        far = outside[far_outside(values[outside], *self.spans[:, columns[outside]])]
        examples = [f"{self.measured[columns[each]]}:{figure(values[each])}" for each in far[:3]]
        n_far = len(np.unique(starts.searchsorted(far, "right")))
        reading.count("Values", "one far outside its index's range in training", n_far, examples)
        return self.encode(parsed, len(rows), reading)

    def encode(
        self, parsed: NumberedRows, n_rows: int, reading: Reading, lean: bool = False
    ) -> Any:
        """A CSR matrix, or an array if most columns are centred."""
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
        shape = (n_rows, self.width)
        features = sp.csr_matrix((matrix.data, matrix.indices - self.base, matrix.indptr), shape)
        if self.scales is None:
            return features
        if 2 * np.count_nonzero(self.centres) > self.width:
            features = features.toarray()
            features -= self.offsets()
            features /= self.scales
            return features
        if self.centres.any():
            features -= sp.csr_matrix(np.ones((n_rows, 1))) @ sp.csr_matrix(self.offsets())
            features.sort_indices()
        features.data = features.data / self.scales[features.indices]
        return features

    def file_units(self) -> FileUnits:
        import scipy.sparse as sp

        scales = np.ones(self.width) if self.scales is None else self.scales
        intercept = sp.csr_array(np.append(1.0, -self.offsets() / scales)[None])
        slopes = sp.diags_array(1 / scales, offsets=1, shape=(self.width, 1 + self.width))
        return FileUnits(["(intercept)", *self.features()], sp.vstack([intercept, slopes], "csr"))
