"""All of a table's columns together: learning them from tallies, and the feature matrix."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from separatrix.caching import cached_property
from separatrix.compute.threads import map_without_blas
from separatrix.tables.cells.marks import notice_decimal_mark
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, Rows, Table, no_such_columns
from separatrix.tables.columns.kinds import Column, LeftOut, Slot, Style
from separatrix.tables.columns.quantities import Number

_ROWS_WORTH_THREADS = 20_000
_CELLS_IN_CACHE = 1 << 18

# Rows are dense while they are this narrow, or no more than this many times their entries.
_NARROW, _DENSE_RATIO = 64, 4
# Beyond the cache, a pass over the rows takes as long as their bytes do.
_LEAN_FROM_CELLS, _LEAN_RATIO = 1 << 23, 2.5


class NoFeaturesError(DataError):
    """Every column was left out, or the target never varies."""


@dataclass(frozen=True)
class Tally:
    """The statistics of some rows, column by column. Those of several batches add up."""

    parts: list[Any]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally([a + b for a, b in zip(self.parts, other.parts, strict=True)])


class FileUnits(NamedTuple):
    """Effects in the file's own names and units: `matrix` @ [intercept, *coefficients].

    The map is linear, so a covariance V becomes `matrix` @ V @ `matrix`.T.
    """

    names: list[str]
    matrix: Any

    @classmethod
    def of(cls, names: list[str], entries: list[tuple[int, int, float]], width: int) -> "FileUnits":
        """From the matrix's rows, columns and values."""
        import scipy.sparse as sp

        rows, places, values = zip(*entries, strict=True)
        return cls(names, sp.csr_array((values, (rows, places)), (len(names), 1 + width)))

    def in_file_units(self, intercept: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """A row for each name, and a column for each row of `coef`."""
        return self.matrix @ np.column_stack([np.broadcast_to(intercept, len(coef)), coef]).T


def in_threads(function: Callable[[Any], Any], n_rows: int, items: Sequence[Any]) -> list[Any]:
    if n_rows >= _ROWS_WORTH_THREADS:
        with suppress(DataError):  # go again in order, so that the same fault is always named
            return map_without_blas(function, items, pl.thread_pool_size())
    return list(map(function, items))


@dataclass(frozen=True)
class Encoder:
    """A table's preprocessing. It starts as a plan, which can `parse` and `tally`.

    For rows in batches: `plan.learnt(a + b + ...)` of each batch's tally, then `transform` each.
    """

    columns: list[Column | LeftOut]
    missing_words: list[str] = field(default_factory=list)

    @cached_property
    def inputs(self) -> list[Column]:
        """The columns that scoring reads."""
        return [column for column in self.columns if not isinstance(column, LeftOut)]

    @cached_property
    def used(self) -> list[Column]:
        """What makes the features, in their order. Only a formula's are not the `inputs`."""
        return self.inputs

    @cached_property
    def starts(self) -> list[int]:
        """Where each used column's features start, and last, how many there are in all."""
        return np.cumsum([0] + [len(column.features()) for column in self.used]).tolist()

    @property
    def width(self) -> int:
        return self.starts[-1]

    def features(self) -> list[str]:
        return [name for column in self.used for name in column.features()]

    def describe(self, figures: bool = False) -> list[tuple[str, str]]:
        """What became of each column. `figures` adds the numbers' ranges and fills."""
        return [(column.name, column.describe(figures)) for column in self.columns]

    def parse(self, table: Rows, reading: Reading) -> dict[str, Any]:
        if not isinstance(table, Table):
            raise DataError("The model was trained on named columns, and this is a LIBSVM file.")
        if absent := [column.name for column in self.inputs if not table.matches(column.name)]:
            raise no_such_columns(absent, table.frame.columns)
        numbers = [column for column in self.inputs if isinstance(column, Number)]
        # In format 1, a cell with a unit shows the mark of its own column only.
        units = [(each.name, each.unit if each.fractions else "") for each in numbers]
        notice_decimal_mark(table, units, reading)
        parsed = in_threads(lambda column: column.parse(table, reading), len(table), self.inputs)
        return {column.name: cells for column, cells in zip(self.inputs, parsed, strict=True)}

    def tally(
        self,
        parsed: dict[str, Any],
        n_rows: int,
        weights: np.ndarray | None,
        copies: np.ndarray | None = None,
    ) -> Tally:
        parts = in_threads(
            lambda each: each.tally(parsed[each.name], weights, copies), n_rows, self.inputs
        )
        return Tally(parts)

    def learnt(self, tally: Tally, reading: Reading, style: Style) -> Self:
        parts = iter(tally.parts)
        columns = [
            column if isinstance(column, LeftOut) else column.learnt(next(parts), reading, style)
            for column in self.columns
        ]
        encoder = replace(self, columns=columns, missing_words=reading.missing_words[1:])
        if not encoder.inputs:
            reasons = [f"{name!r} was {what}" for name, what in encoder.describe()[:10]]
            raise NoFeaturesError(". ".join(["There is no column to learn from", *reasons]) + ".")
        return encoder

    def transform(self, table: Rows, reading: Reading) -> Any:
        return self.encode(self.parse(table, reading), len(table), reading)

    def blocks(self, parsed: dict[str, Any], n_rows: int, reading: Reading) -> list[Any]:
        """For each of `used`, its features as slots or as a CSR matrix."""
        return in_threads(lambda each: each.encode(parsed[each.name], reading), n_rows, self.inputs)

    def encode(
        self, parsed: dict[str, Any], n_rows: int, reading: Reading, lean: bool = False
    ) -> Any:
        """The features in float64: a C-ordered array, or a CSR matrix if most would be zero."""
        blocks = self.blocks(parsed, n_rows, reading)
        slots = [
            (start, slot)
            for start, block in zip(self.starts, blocks, strict=False)
            if isinstance(block, list)
            for slot in block
        ]
        texts = [
            pair for pair in zip(self.starts, blocks, strict=False) if type(pair[1]) is not list
        ]
        widest = max(_NARROW, _DENSE_RATIO * len(slots))
        if lean and n_rows * self.width >= _LEAN_FROM_CELLS:
            widest = int(_LEAN_RATIO * len(slots))
        if not texts and self.width <= widest:
            return _dense(slots, n_rows, self.width)
        return _sparse(slots, texts, n_rows, self.width)

    def file_units(self) -> FileUnits:
        """Numbers per unit (dates per day), and categories against their first level."""
        names, entries = ["(intercept)"], [(0, 0, 1.0)]
        for start, column in zip(self.starts, self.used, strict=False):
            effects, baseline = column.terms()
            entries += [(0, 1 + start + place, weight) for place, weight in baseline.items()]
            for name, weights in effects:
                entries += [(len(names), 1 + start + place, w) for place, w in weights.items()]
                names.append(name)
        return FileUnits.of(names, entries, self.width)

    def effect_counts(self) -> list[int]:
        """How many of the effects in `file_units` each of `used` has."""
        return [len(column.terms().effects) for column in self.used]

    def effects_by_term(self) -> dict[str, range]:
        """For each of `used`, the places of its effects in `file_units`."""
        starts = np.cumsum([1, *self.effect_counts()]).tolist()
        return {each.name: range(*starts[k : k + 2]) for k, each in enumerate(self.used)}


def _tiles(n_rows: int, width: int) -> list[slice]:
    """Runs of rows that stay in cache while each column is written into them."""
    step = max(1024, _CELLS_IN_CACHE // max(1, width))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def _dense(slots: list[tuple[int, Slot]], n_rows: int, width: int) -> np.ndarray:
    matrix = np.zeros((n_rows, width))

    def fill(rows: slice) -> None:
        tile = matrix[rows]
        row_starts = np.arange(0, tile.size, width)
        for start, slot in slots:
            feature, value = slot(rows)
            if isinstance(feature, int):
                tile[:, start + feature] = value
            else:
                tile.reshape(-1)[start:][row_starts + feature] = value

    in_threads(fill, n_rows, _tiles(n_rows, width))
    return matrix


def _sparse(
    slots: list[tuple[int, Slot]], texts: list[tuple[int, Any]], n_rows: int, width: int
) -> Any:
    import scipy.sparse as sp

    values = np.empty((n_rows, len(slots)))
    features = np.empty((n_rows, len(slots)), np.int32)

    def fill(rows: slice) -> None:
        # Column by column and then one transposition, which is far quicker than strided writes.
        tile_features, tile_values = (np.empty_like(m[rows], order="F") for m in (features, values))
        for place, (start, slot) in enumerate(slots):
            feature, tile_values[:, place] = slot(rows)
            tile_features[:, place] = start + feature
        features[rows], values[rows] = tile_features, tile_values

    in_threads(fill, n_rows, _tiles(n_rows, len(slots)))
    row_starts = np.arange(n_rows + 1) * len(slots)
    matrix = sp.csr_matrix((values.ravel(), features.ravel(), row_starts), (n_rows, width))
    matrix.eliminate_zeros()
    for start, text in texts:
        shifted = sp.csr_matrix((text.data, text.indices + start, text.indptr), (n_rows, width))
        matrix = matrix + shifted if matrix.nnz else shifted
    return matrix
