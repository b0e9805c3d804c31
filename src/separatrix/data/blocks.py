"""Labelled rows in blocks. A solver that sees only sums over blocks runs anywhere they do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from math import ceil, log2, sqrt
from typing import Any, NamedTuple, TypeVar

import numpy as np

from separatrix.caching import cached_property
from separatrix.compute.threads import parallel_map, stop_if_abandoned
from separatrix.data.matrix import Matrix
from separatrix.data.passes.by_column import ColumnStore
from separatrix.data.passes.float32 import PackedRows
from separatrix.data.sampling import draw_rows, spaced_rows

Part = TypeVar("Part")

_CHUNK_WORK = 1 << 18  # entries that stay in cache between a pass's two sweeps
_ROW_WORK = 16  # what a row costs besides its entries
_LEAST_SHARED_WORK = 1_200_000  # dense entries: on less, waking a thread costs more than it saves
_MOST_UNCUT_ROWS, _MOST_UNCUT_WORK = 120_000, 1 << 27
_MOST_BLOCKS = 64
_STAND_INS = 2000
# The copy takes 18 MB and its padding. Many classes gain far more, and may take three times that.
_LEAST_PACKED_WORK, _MOST_PACKED_WORK = 40_000, 4_500_000

LARGEST_VALUE = 1e140


class Block(NamedTuple):
    """Consecutive rows. A row's *id* is `first_id` plus its position in the block."""

    matrix: Matrix
    targets: np.ndarray
    costs: np.ndarray
    first_id: int = 0

    @property
    def work(self) -> int:
        return self.matrix.entries + _ROW_WORK * self.matrix.n_rows

    @property
    def has_classes(self) -> bool:
        return self.targets.dtype.kind == "i"

    def split(self, count: int) -> list["Block"]:
        """Views of about equal length, none of them empty."""
        rows = len(self.targets)
        count = min(count, rows)
        if count <= 1:
            return [self]
        matrix, targets, costs, first_id = self
        blocks = []
        for start, stop in pairwise(rows * index // count for index in range(count + 1)):
            own = matrix.slice(start, stop), targets[start:stop], costs[start:stop]
            blocks.append(Block(*own, first_id + start))
            if not matrix.may_share:
                blocks[-1].matrix.keep_to_one_thread()
        return blocks

    def chunks(self, outputs: int = 1) -> Iterable["Block"]:
        """Pieces that fit the cache, with `outputs` scores a row."""
        count = (self.work + 4 * outputs * len(self.targets)) // _CHUNK_WORK
        if outputs == 1:  # each chunk has sums of its own to clear, and each part a cache
            most = self.matrix.entries // (32 * self.matrix.n_columns + 1)
            count = min(count // 4 if self.matrix.may_share else count, most)
        return (self,) if count <= 1 else self._one_by_one(count)

    def _one_by_one(self, count: int) -> Iterator["Block"]:
        for chunk in self.split(count):
            stop_if_abandoned()
            yield chunk

    def own(self, per_row: np.ndarray) -> np.ndarray:
        """This block's stretch of an array that covers all the rows."""
        return per_row[self.first_id : self.first_id + len(self.targets)]

    def take(self, rows: np.ndarray) -> "Block":
        return Block(self.matrix.take(rows), self.targets[rows], self.costs[rows])

    def one_against_rest(self, label: int) -> "Block":
        return self._replace(targets=(self.targets == label).astype(np.int32))

    def in_units_of(self, unit: float, origin: float) -> "Block":
        return self._replace(targets=(self.targets - origin) / unit)

    @staticmethod
    def stack(blocks: list["Block"]) -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        matrices, targets, costs, _ = zip(*blocks, strict=True)
        matrix = matrices[0].stacked(list(matrices[1:]))
        return Block(matrix, np.concatenate(targets), np.concatenate(costs))


def add_parts(first: Any, second: Any) -> Any:
    """Add two results of a pass: numbers, arrays, lists (joined), or tuples of these."""
    if isinstance(first, tuple):
        return tuple(map(add_parts, first, second))
    return first + second


def _sample(block: Block, chances_per_cost: np.ndarray) -> list[Block]:
    pieces = []
    for chunk in block.split(len(block.targets) >> 16):
        classes = chunk.targets if chunk.has_classes else 0
        rows, chances = draw_rows(chunk.costs * chances_per_cost[classes], 1.0)
        pieces.append(
            Block(chunk.matrix.take(rows), chunk.targets[rows], chunk.costs[rows] / chances)
        )
    return pieces


def _some_targets(block: Block, share: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
    rows = spaced_rows(len(block.targets), ceil(share * len(block.targets)))
    ends = [block.targets.min(), block.targets.max()]
    costs = block.costs[rows] * (block.costs.sum() / block.costs[rows].sum())
    return [np.append(block.targets[rows], ends)], [
        np.append(costs, np.full(2, 1e-9 * costs.min()))
    ]


def _largest(numbers: np.ndarray) -> float:
    """NaN if any is. Quicker than `max` on a few."""
    return numbers.item(numbers.argmax())


def _longest_norms(block: Block) -> list[float]:
    return [_largest(chunk.matrix.squared_norms()) for chunk in block.chunks()]


def _column_squares(block: Block) -> np.ndarray:
    return block.matrix.column_squares()


class Extent(NamedTuple):
    """How large the rows are, from which their sums' rounding errors follow."""

    squares: float  # of all centred values
    longest_row: int
    largest_cost: float
    largest_target: float  # 0 for classes


def _extent(block: Block, n_classes: int) -> list[Extent]:
    matrix = block.matrix
    norm = sqrt(matrix.sum_of_squares())
    if n_classes > 2:
        norm += 2.0 * sqrt(matrix.n_rows) * float(np.linalg.norm(matrix.subtracted_later()))
    target = 0.0 if block.has_classes else _largest(np.abs(block.targets))
    return [Extent(norm * norm, matrix.longest_row(), _largest(block.costs), target)]


class UnusableValuesError(ValueError):
    """Some value is NaN, infinite, or so large that its square overflows."""


class Rows(ABC):
    """All the rows of a fit, wherever they are. No block is empty, and every cost is positive.

    A row with a real target can push its score either way, so it counts as being in both of two
    classes.
    """

    n_rows: int
    n_columns: int
    n_classes: int
    entries: int
    sparse: bool
    centre: np.ndarray
    class_costs: np.ndarray  # the sum of the costs in each class
    has_classes = True
    is_worth_packing = False
    most_gathered: int  # the rows that a sample or a working set may bring together

    @abstractmethod
    def sum(self, function: Callable[..., Part], *arguments: Any, part_size: int = 0) -> Part:
        """One pass: `add_parts` of function(block, *arguments), in the blocks' order.

        `part_size` is roughly how many numbers a block returns, if that is large.
        """

    @abstractmethod
    def fold(self, function: Callable[..., Part], state: Part, *arguments: Any) -> Part:
        """Hand `state` from block to block, as state = function(block, state, *arguments)."""

    @abstractmethod
    def one_against_rest(self, label: int) -> "Rows":
        """The same rows in two classes: 1 for `label`, and 0 for all the others."""

    @abstractmethod
    def in_units_of(self, unit: float, origin: float) -> "Rows":
        """The same rows, with their real targets measured from `origin`, in `unit`."""

    @property
    def n_scores(self) -> int:
        """For each row."""
        return 1 if self.n_classes == 2 else self.n_classes

    def sample(self, count: int) -> "MemoryRows":
        """About `count` rows, with costs that stand for all. Rare classes get extra draws."""
        shares = 0.5 / self.class_costs.sum() + 0.5 / (self.n_classes * self.class_costs)
        shares *= 1 if self.has_classes else 2
        return MemoryRows(Block.stack(self.sum(_sample, count * shares)), self.n_classes)

    @cached_property
    def stand_ins(self) -> tuple[np.ndarray, np.ndarray]:
        """A few targets and their costs, on which a score that all rows share has the same loss.

        For real targets that holds only roughly, but they do include the least and the greatest.
        """
        if self.has_classes:
            return np.arange(self.n_classes, dtype=np.int32), self.class_costs
        targets, costs = self.sum(_some_targets, _STAND_INS / self.n_rows)
        return np.concatenate(targets), np.concatenate(costs)

    @cached_property
    def squared_radius(self) -> float:
        """Of the longest centred row. Asking for it also checks that the values are usable."""
        squared_radius = _largest(np.array(self.sum(_longest_norms)))
        if not squared_radius < LARGEST_VALUE**2:
            raise UnusableValuesError
        return squared_radius

    @cached_property
    def extent(self) -> Extent:
        squares, *others = zip(*self.sum(_extent, self.n_classes), strict=True)
        return Extent(sum(squares), *map(max, others))

    @cached_property
    def column_squares(self) -> np.ndarray:
        """Σ value² for each centred column."""
        return self.sum(_column_squares, part_size=self.n_columns)

    @cached_property
    def known_relations(self) -> dict[Any, Any]:
        """Between the columns, as far as the certificate has had to look for them."""
        return {}

    def check_values(self) -> None:
        """Worth its pass only once something has gone wrong: bad values spoil any other pass."""
        _ = self.squared_radius


class MemoryRows(Rows):
    """Rows in this process. How they are cut depends on the data alone, so results repeat."""

    def __init__(self, block: Block, n_classes: int) -> None:
        self.block = block
        self.n_classes, self.has_classes = n_classes, block.has_classes
        matrix = block.matrix
        self.n_rows, self.n_columns, self.entries = matrix.n_rows, matrix.n_columns, matrix.entries
        self.sparse = hasattr(matrix.storage, "starts")
        self.centre, self.most_gathered = matrix.centre, matrix.n_rows
        self._work = (
            block.work * (2 if self.sparse else 1) * (1 if n_classes == 2 else 1 + n_classes // 3)
        )
        self.is_worth_packing = (
            not self.sparse
            and self.has_classes
            and self._work > _LEAST_PACKED_WORK
            and block.work <= _MOST_PACKED_WORK * min(self.n_scores, 3)
            and self.n_rows >= 256  # fewer would leave a tile mostly padding
            and self.n_columns * n_classes <= 20_000  # each weight takes a register's worth of sums
        )
        self._splits: dict[int, list[Block]] = {}

    @cached_property
    def packed(self) -> PackedRows:
        matrix, targets, costs, _ = self.block
        return PackedRows(matrix, targets, costs, self.n_scores)

    @cached_property
    def by_column(self) -> ColumnStore:
        return ColumnStore(self.block.matrix)

    def fold(self, function: Callable[..., Part], state: Part, *arguments: Any) -> Part:
        return function(self.block, state, *arguments)

    def squared_norms(self, column_weights: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate(self.sum(_squared_norms, column_weights))

    def one_against_rest(self, label: int) -> "MemoryRows":
        return MemoryRows(self.block.one_against_rest(label), 2)

    def in_units_of(self, unit: float, origin: float) -> "MemoryRows":
        return MemoryRows(self.block.in_units_of(unit, origin), 2)

    @cached_property
    def class_costs(self) -> np.ndarray:  # type: ignore[override]
        return self.sum(_class_costs, self.n_classes)

    def _is_cut(self, part_size: int) -> bool:
        """Shared loops do most of a two-class pass, but not what NumPy does for each row."""
        if self.n_classes == 2:
            return self.n_rows > _MOST_UNCUT_ROWS or self._work > _MOST_UNCUT_WORK
        return self._work + part_size * min(self.n_rows, 3000) // 400 >= _LEAST_SHARED_WORK

    def sum(self, function: Callable[..., Part], *arguments: Any, part_size: int = 0) -> Part:
        if not self._is_cut(part_size):
            return function(self.block, *arguments)
        # Blocks grow in number more slowly than the data, and their parts stay small beside it.
        wanted = min(
            (2 * self._work / _LEAST_SHARED_WORK) ** 0.5, self.entries / (16 * part_size + 1)
        )
        count = min(_MOST_BLOCKS, 2 ** int(log2(max(wanted, 2))))
        if count not in self._splits:
            self._splits[count] = self.block.split(count)
            for block in self._splits[count]:
                block.matrix.keep_to_one_thread()
        result, *others = parallel_map(
            lambda block: function(block, *arguments), self._splits[count]
        )
        for part in others:
            result = add_parts(result, part)
        return result


def _squared_norms(block: Block, column_weights: np.ndarray | None) -> list[np.ndarray]:
    return [block.matrix.squared_norms(column_weights)]


def _class_costs(block: Block, n_classes: int) -> np.ndarray:
    if not block.has_classes:
        return np.full(2, block.costs.sum())
    if n_classes > 2 or len(block.targets) < 1000:
        return np.bincount(block.targets, block.costs, n_classes)
    targets = block.targets.astype(np.float64)
    return np.array([block.costs.dot(1.0 - targets), block.costs.dot(targets)])
