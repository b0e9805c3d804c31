"""What every kind of column does: parse cells, tally them, learn from the tally, make features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Table

# One entry in every row. For some rows, it gives which of the column's features the entry sets and
# to what, each as an array or as one number for all. So features are made a few rows at a time.
Slot = Callable[[slice], tuple[Any, Any]]
_RUNS_AT_ONCE = 32  # each thread has one


def slots_of(entries: Callable[[slice], list[tuple[Any, Any]]], count: int) -> list[Slot]:
    """Slots that share their work: `entries` gives all of them, once for each run of rows."""
    of_run = lru_cache(_RUNS_AT_ONCE)(lambda start, stop: entries(slice(start, stop)))

    def slot(place: int) -> Slot:
        return lambda rows: of_run(rows.start, rows.stop)[place]

    return list(map(slot, range(count)))


class Term(NamedTuple):
    """An effect in the file's own units: a weighted sum of the column's coefficients."""

    name: str
    weights: dict[int, float]


class Terms(NamedTuple):
    """A column's effects, and what it adds to the intercept when they are measured that way."""

    effects: list[Term]
    baseline: dict[int, float]


class Style(NamedTuple):
    """The choices that shape the features."""

    scale: bool = True
    drop_reference: bool = False  # without a penalty, a full set of indicators is collinear
    lean: bool = False  # whether the estimator is quickest on the form that takes least memory
    unpenalised: frozenset[str] = frozenset()  # columns, which drop their reference in any case
    offsets: frozenset[str] = frozenset()  # columns, which count even if they are constant


@dataclass(frozen=True)
class LeftOut:
    """A column that the model doesn't use, and that scoring doesn't ask for."""

    name: str
    reason: str

    def describe(self, figures: bool = False) -> str:
        return f"left out: {self.reason}"


class Column(Protocol):
    """An immutable record. Before `learnt`, it can only parse and tally."""

    @property
    def name(self) -> str: ...

    def parse(self, table: Table, reading: Reading) -> Any:
        """The cells' values, or a DataError that names a bad one."""

    def tally(self, parsed: Any, weights: np.ndarray | None, copies: np.ndarray | None) -> Any:
        """Statistics of one batch. Those of several batches add up with `+`.

        `copies` are the weights again if they are counts: how many rows each row stands for.
        """

    def learnt(self, tally: Any, reading: Reading, style: Style) -> "Column | LeftOut": ...

    def features(self) -> list[str]: ...

    def encode(self, parsed: Any, reading: Reading) -> list[Slot] | Any:
        """The features, as slots or as a CSR matrix."""

    def terms(self) -> Terms: ...

    def describe(self, figures: bool = False) -> str:
        """What is done to the column. `figures` adds those that differ from column to column."""
