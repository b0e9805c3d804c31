"""One epoch of gradient descent on the log loss, a batch of rows at a time."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.jit import compiled, inlined
from separatrix.compute.lanes import EIGHT, prefetch
from separatrix.compute.row_access import (
    SparseStorage,
    row_add,
    row_add_rescaled,
    row_adds,
    row_dot_ahead,
    row_dots,
    row_entry,
    row_prefetch,
    row_prefetch_span,
    row_span,
)
from separatrix.control import Control
from separatrix.data.blocks import Block
from separatrix.data.sampling import shuffle
from separatrix.problems.losses import sign_of
from separatrix.problems.losses.logistic import error_probability
from separatrix.problems.losses.softmax import fill_slopes

_ENTRIES_BETWEEN_CHECKS = 1 << 24


class Steps(NamedTuple):
    rate: float  # for a row of cost 1
    intercept_share: float  # 1, or 0 without an intercept
    batch_size: int
    column_rates: np.ndarray  # a further factor for each column; empty for none


@inlined(fuse=True)
def _look_ahead(
    storage: Any, targets: np.ndarray, costs: np.ndarray, order: np.ndarray, turn: int
) -> None:
    later = order[min(turn + 8, len(order) - 1)]
    row_prefetch_span(storage, later)
    prefetch(targets, later)
    prefetch(costs, later)


@compiled
def _walk_rows(
    storage: Any,
    targets: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    steps: Steps,
    parameters: np.ndarray,
    moves: np.ndarray,
) -> None:
    for first in range(0, len(order), steps.batch_size):
        size = min(steps.batch_size, len(order) - first)
        rate = steps.rate / size
        for turn in range(size):
            _look_ahead(storage, targets, costs, order, first + turn)
            row, upcoming = order[first + turn], order[min(first + turn + 4, len(order) - 1)]
            sign = sign_of(targets[row])
            margin = sign * (row_dot_ahead(storage, row, parameters, upcoming) + parameters[-1])
            moves[turn] = rate * costs[row] * sign * error_probability(margin)  # rate × (t - p)
        for turn in range(size):
            if len(steps.column_rates):
                row_add_rescaled(
                    storage, order[first + turn], moves[turn], steps.column_rates, parameters
                )
            else:
                row_add(storage, order[first + turn], moves[turn], parameters)
            parameters[-1] += steps.intercept_share * moves[turn]


def _two_class_epoch(
    storage: Any,
    targets: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    steps: Steps,
    parameters: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Runs `_walk_rows` on a copy of the parameters that is laid out for these rows."""
    n_weights = len(parameters) - 1
    if isinstance(storage, SparseStorage) and len(steps.column_rates):
        pairs = np.empty((n_weights + 1, 2))  # each weight shares a cache line with its rate
        pairs[:-1, 1] = steps.column_rates
        own, steps = pairs[:, 0], steps._replace(column_rates=pairs[:-1, 1])
    else:
        own = np.zeros(n_weights + EIGHT + 1)  # so that the last weights fill whole lanes
    own[:n_weights], own[-1] = parameters[:-1], parameters[-1]
    _walk_rows(storage, targets, costs, order, steps, own, moves)
    parameters[:-1], parameters[-1] = own[:n_weights], own[-1]


@compiled
def _many_class_epoch(
    storage: Any,
    targets: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    steps: Steps,
    parameters: np.ndarray,
    moves: np.ndarray,
) -> None:
    n_classes = parameters.shape[1]
    scores, rates, unused = np.empty_like(moves), np.empty(len(moves)), np.empty(len(moves))
    batch_labels = np.empty(len(moves), np.int32)
    for first in range(0, len(order), steps.batch_size):
        size = min(steps.batch_size, len(order) - first)
        for turn in range(size):
            _look_ahead(storage, targets, costs, order, first + turn)
            row_prefetch(storage, order[min(first + turn + 4, len(order) - 1)])
            row = order[first + turn]
            row_dots(storage, row, parameters, scores, turn * n_classes)
            batch_labels[turn], rates[turn] = targets[row], -steps.rate * costs[row] / size
        fill_slopes(scores[:size], batch_labels, rates, moves[:size], unused)
        for turn in range(size):
            row = order[first + turn]
            if len(steps.column_rates):
                start, stop = row_span(storage, row)
                for position in range(start, stop):
                    column, value = row_entry(storage, row, position)
                    for k in range(n_classes):
                        parameters[column, k] += value * steps.column_rates[column] * moves[turn, k]
            else:
                row_adds(storage, row, moves, turn * n_classes, parameters)
            for k in range(n_classes):
                parameters[-1, k] += steps.intercept_share * moves[turn, k]


class Walk(NamedTuple):
    """An epoch under way. A batch that spans blocks moves the parameters only when it is whole."""

    parameters: np.ndarray
    pending: Any = 0.0


def run_epoch(
    block: Block, walk: Walk, steps: Steps, n_rows: int, seed: int | None, control: Control | None
) -> Walk:
    """Visit each of the block's rows: in the order given, or shuffled by `seed`."""
    matrix, targets, costs, first_id = block
    order = np.arange(matrix.n_rows)
    if seed is not None:
        shuffle(order, seed ^ (first_id << 20))
    parameters, pending, size = walk.parameters.copy(), walk.pending, steps.batch_size
    epoch = _two_class_epoch if parameters.ndim == 1 else _many_class_epoch
    moves = np.empty((min(steps.batch_size, len(order)), *parameters.shape[1:]))

    def move_for(rows: np.ndarray, first_of_batch: int) -> np.ndarray:
        """These rows' share of their batch's step."""
        moved, share = parameters.copy(), len(rows) / min(size, n_rows - first_of_batch)
        own_steps = steps._replace(rate=steps.rate * share)
        epoch(matrix.storage, targets, costs, rows, own_steps, moved, moves)
        return moved - parameters

    end = first_id + len(order)
    head = min(-first_id % size, len(order))
    tail = 0 if end == n_rows else (len(order) - head) % size
    if head:
        pending = pending + move_for(order[:head], first_id - first_id % size)
        if (first_id + head) % size == 0 or first_id + head == n_rows:
            parameters, pending = parameters + pending, 0.0
    whole = order[head : len(order) - tail]
    rows_between_checks = _ENTRIES_BETWEEN_CHECKS * len(order) // (block.work * moves[0].size)
    piece = steps.batch_size * max(1, rows_between_checks // steps.batch_size)
    for first in range(0, len(whole), piece):
        epoch(
            matrix.storage, targets, costs, whole[first : first + piece], steps, parameters, moves
        )
        if control is not None and control.out_of_time():
            break
    return Walk(parameters, move_for(order[-tail:], end - tail) if tail else pending)
