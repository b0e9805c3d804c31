"""The sweeps of `l1_by_columns`. Each visits some coordinates, and returns twice the decrease."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.memory import LINE
from separatrix.compute.row_access import SparseStorage, row_add, row_dot
from separatrix.compute.threads.spinning import part_of, parts_of, ran_all_parts, split_into
from separatrix.data.blocks import MemoryRows
from separatrix.data.passes.by_column import ColumnStore
from separatrix.data.sampling import shuffle
from separatrix.linear.dual_cd.lockstep import (
    BEST_WORK,
    LEAST_WORK,
    LONGEST_BATCH,
    Exchange,
    next_batch,
)
from separatrix.linear.problem import Evaluation, Problem
from separatrix.problems.penalty import proximal_change

REVISITS = 16

_COORDINATES_A_BATCH = 20  # so many for each in a batch, and like columns seldom meet in one


class Move(NamedTuple):
    """A change of the parameters, with what it does to the rows' scores and slopes. All flat."""

    parameters: np.ndarray
    scores: np.ndarray
    slopes: np.ndarray


class Coordinates(NamedTuple):
    """Flat, like the parameters of the working set's columns and the intercept."""

    values: np.ndarray
    origin: np.ndarray
    gradient: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    gains: np.ndarray  # twice the decrease at the last visit


@inlined(fuse=True)
def _visit(coordinates: Coordinates, index: int, bend: float, curvature: float) -> float:
    """Returns the change. `bend` is what the moves so far have added to the loss's slope."""
    values, origin, gradient, l1, l2, gains = coordinates
    curvature = curvature + l2[index] if curvature + l2[index] > 1e-100 else l1[index] + 1e-100
    slope = gradient[index] + l2[index] * (values[index] - origin[index]) + bend
    change = proximal_change(values[index], slope, curvature, l1[index])
    values[index], gains[index] = values[index] + change, curvature * change * change
    return change


class Sweeps(ABC):
    n_free: int  # the coordinates that sweeps visit come first
    may_batch = has_batched = False

    def __init__(
        self, problem: Problem, here: Evaluation, store: ColumnStore, columns: np.ndarray, room: int
    ) -> None:
        """`room` is how many numbers the subclass's sweeps change, besides the coordinates."""
        assert isinstance(problem.rows, MemoryRows)
        self._block, self._slots = problem.rows.block, np.concatenate([store.hold(columns), [0]])
        matrix, own = self._block.matrix, np.concatenate([columns, [-1]])
        self._scores = matrix.scores(here.parameters) if here.scores is None else here.scores
        origin, gradient = here.parameters[own].ravel(), here.gradient[own].ravel()
        size, n_scores = len(origin), len(origin) // len(own)
        self.moving = np.concatenate([origin, np.zeros(room)])  # all that a sweep changes
        l1, l2, gains = np.zeros((3, size))
        l1[:-n_scores], l2[:-n_scores] = problem.penalty
        self.coordinates = Coordinates(self.moving[:size], origin, gradient, l1, l2, gains)
        starts = store.halves.starts
        lengths = starts[2 * self._slots + 2] - starts[2 * self._slots]
        self.work = (lengths + 20.0).repeat(n_scores)  # of a visit to each coordinate

    @abstractmethod
    def run(self, order: np.ndarray, times: int, seed: int) -> float:
        """Visit the coordinates in `order`, which it shuffles each time."""

    @abstractmethod
    def so_far(self) -> Move: ...


@compiled(allocates=False)
def _scale_columns(
    task: int, halves: SparseStorage, slots: Any, roots: Any, scaled: Any, sums: np.ndarray
) -> None:
    """Multiply by each row's root, and sum curvature × value and curvature × value²."""
    if ran_all_parts(task):
        return
    values, rows, starts = halves
    for side in range(part_of(task), 2, parts_of(task)):
        for index, slot in enumerate(slots):
            mass = square = 0.0
            for position in range(starts[2 * slot + side], starts[2 * slot + side + 1]):
                scaled[position] = value = values[position] * roots[rows[position]]
                mass, square = mass + value * roots[rows[position]], square + value * value
            sums[side, 0, index], sums[side, 1, index] = mass, square


@inlined(fuse=True)
def _step(coordinates: Coordinates, columns: Any, index: int, dot: float, shifts: Any) -> float:
    """Returns the change, and lets the intercept follow it."""
    _, _, masses, curvatures, softness = columns
    change = _visit(coordinates, index, dot + shifts[-1] * masses[index], curvatures[index])
    shifts[-1] -= change * masses[index] * softness
    return change


@compiled
def _sweep_one_by_one(
    coordinates: Coordinates, columns: Any, shifts: Any, order: np.ndarray, times: int, seed: int
) -> float:
    halves, slots, decrease = columns[0], columns[1], 0.0
    for time in range(times):
        shuffle(order, seed * REVISITS + time)
        for index in order:
            early = 2 * slots[index]
            dot = row_dot(halves, early, shifts) + row_dot(halves, early + 1, shifts)
            change = _step(coordinates, columns, index, dot, shifts)
            if change != 0.0:
                row_add(halves, early, change, shifts)
                row_add(halves, early + 1, change, shifts)
                decrease += coordinates.gains[index]
    return decrease


@compiled
def _sweep_in_batches(
    coordinates: Coordinates,
    columns: Any,
    shifts: np.ndarray,
    order: np.ndarray,
    times: int,
    seed: int,
    exchange: Exchange,
    longest: int,
) -> float:
    halves, (task, moves, dots) = columns[0], exchange
    decrease, slots = 0.0, np.empty(len(order), np.intp)
    for time in range(times):
        shuffle(order, seed * REVISITS + time)
        for place in range(len(order)):
            slots[place] = columns[1][order[place]]
        earlier = first = 0
        while earlier < len(order):
            stop, work = first, 0.0
            while stop < min(first + longest, len(order)) and work < BEST_WORK:
                early, stop = 2 * slots[stop], stop + 1
                work += np.float64(halves.starts[early + 2] - halves.starts[early])
            next_batch(task, halves, shifts, slots, (earlier, first, stop), moves, dots)
            for at in range(stop - first):
                index = order[first + at]
                moves[at] = _step(coordinates, columns, index, dots[0, at] + dots[1, at], shifts)
                decrease += coordinates.gains[index]
            earlier, first = first, stop
    return decrease


class TwoClasses(Sweeps):
    """Rows are multiplied by the roots of their curvatures, which makes the model least squares.

    The intercept follows each move, as if the columns were centred. Its move is the last of the
    shifts, a cache line past those of the rows.
    """

    def __init__(self, problem: Problem, here: Evaluation, store: ColumnStore, columns: np.ndarray):
        super().__init__(problem, here, store, columns, problem.rows.n_rows + LINE)
        stiffness = problem.loss.curvatures(self._scores, self._block.targets, self._block.costs)
        self.n_free, self._roots = len(columns), np.sqrt(stiffness)
        softness = problem.fit_intercept / (stiffness.sum() or self._block.costs.sum())
        self._shifts = self.moving[len(self._slots) :]
        self._shifts[-1] = -softness * self.coordinates.gradient[-1]
        self._task, sums = split_into(2, store.is_halved), np.empty((2, 2, len(columns)))
        scaled = store.halves._replace(values=store.spare_values)
        _scale_columns(self._task, store.halves, self._slots[:-1], self._roots, scaled[0], sums)
        masses, squares = sums[0] + sums[1]
        curvatures = np.maximum(squares - masses * masses * softness, 1e-12 * squares)
        self._columns = scaled, self._slots, masses, curvatures, softness

    def run(self, order: np.ndarray, times: int, seed: int) -> float:
        arguments = self.coordinates, self._columns, self._shifts, order, times, seed
        longest = min(len(order) // _COORDINATES_A_BATCH, LONGEST_BATCH // 4)
        if self.may_batch and longest * self.work[order].sum() > LEAST_WORK * len(order):
            self.has_batched = True
            return _sweep_in_batches(*arguments, Exchange.of(self._task, 1), longest)
        return _sweep_one_by_one(*arguments)

    def so_far(self) -> Move:
        parameters = self.coordinates.values - self.coordinates.origin
        parameters[-1] = lift = self._shifts[-1]
        scores = self._shifts[:-LINE] + lift * self._roots
        return Move(parameters, scores, scores)


@compiled
def _sweep_many_classes(
    coordinates: Coordinates, columns: Any, rows: Any, order: np.ndarray, times: int, seed: int
) -> float:
    (values, owners, starts), slots, curvatures = columns
    probabilities, stiffness, shifts, common = rows
    decrease = 0.0
    for time in range(times):
        shuffle(order, seed * REVISITS + time)
        for index in order:
            place, k = divmod(index, len(shifts))
            span, bend = range(starts[2 * slots[place]], starts[2 * slots[place] + 2]), 0.0
            if curvatures[index] == 0.0:
                for at in span:
                    rest = 1.0 - probabilities[k, owners[at]]
                    curvatures[index] += values[at] * values[at] * stiffness[k, owners[at]] * rest
            for at in span:
                row = owners[at]
                bend += values[at] * stiffness[k, row] * (shifts[k, row] - common[row])
            change = _visit(coordinates, index, bend, curvatures[index])
            if change != 0.0:
                decrease += coordinates.gains[index]
                for at in span:
                    shifts[k, owners[at]] += change * values[at]
                    common[owners[at]] += change * values[at] * probabilities[k, owners[at]]
    return decrease


class ManyClasses(Sweeps):
    """Row i's Hessian is diag(stiffness[:, i]) - stiffness[:, i] probabilities[:, i]ᵀ."""

    def __init__(self, problem: Problem, here: Evaluation, store: ColumnStore, columns: np.ndarray):
        n_rows, n_classes = problem.rows.n_rows, problem.rows.n_classes
        super().__init__(problem, here, store, columns, (n_classes + 1) * n_rows)
        loss: Any = problem.loss
        probabilities = loss.probabilities(self._scores, self._block.targets).T.copy()
        size, self.n_free = len(self.work), (len(columns) + problem.fit_intercept) * n_classes
        # The scores' shifts, and each row's mean shift by its probabilities.
        shifts, common = self.moving[size:-n_rows].reshape(-1, n_rows), self.moving[-n_rows:]
        self._rows = probabilities, probabilities * self._block.costs, shifts, common
        self._columns = store.halves, self._slots, np.zeros(size)

    def run(self, order: np.ndarray, times: int, seed: int) -> float:
        return _sweep_many_classes(self.coordinates, self._columns, self._rows, order, times, seed)

    def so_far(self) -> Move:
        _, stiffness, shifts, common = self._rows
        parameters = self.coordinates.values - self.coordinates.origin
        return Move(parameters, shifts.flatten(), (stiffness * (shifts - common)).ravel())
