"""The draw of Nyström landmarks, which is the same in memory and however the rows are cut."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from separatrix.data.blocks import Block
from separatrix.data.partitioned.base import Key, Parts
from separatrix.data.partitioned.rows import PartedRows, values_of
from separatrix.estimators.kernel.kernels import scaled_gamma, variance_of
from separatrix.estimators.validation.inputs import Targets


def waiting_times(seed: int, first_id: int, weights: np.ndarray) -> np.ndarray:
    """Exponential, for consecutive rows. The earliest are a draw in proportion to weight."""
    uniform = np.random.Generator(np.random.PCG64(seed).advance(first_id)).random(len(weights))
    return -np.log1p(-uniform) / weights


def earliest(waits: np.ndarray, count: int) -> np.ndarray:
    count = min(count, len(waits))
    return np.sort(waits.argpartition(count - 1)[:count])


def _sample_weights(block: Block, class_weights: np.ndarray) -> np.ndarray:
    return block.costs / class_weights.take(block.targets)


def _earliest_waits(block: Block, class_weights: np.ndarray, seed: int, count: int) -> list[Any]:
    waits = waiting_times(seed, block.first_id, _sample_weights(block, class_weights))
    rows = earliest(waits, count)
    return [(waits[rows], rows + block.first_id)]


def _rows_with(block: Block, ids: np.ndarray) -> list[Block]:
    own = ids[(ids >= block.first_id) & (ids < block.first_id + len(block.targets))]
    return [block.take(own - block.first_id)] if len(own) else []


def draw_from_parts(rows: PartedRows, targets: Targets, seed: int, count: int) -> Any:
    """The values of the rows that are drawn. Only those rows travel."""
    candidates = rows.parts.sum(_earliest_waits, targets.class_weights, seed, count)
    waits, ids = map(np.concatenate, zip(*candidates, strict=True))
    return values_of(Block.stack(rows.parts.sum(_rows_with, ids[earliest(waits, count)])))


def _spread(block: Block, class_weights: np.ndarray) -> list[tuple[float, float, float]]:
    X, weights = values_of(block), _sample_weights(block, class_weights)
    mean = np.average(X.sum(axis=1, dtype=np.float64), weights=weights) / X.shape[1]
    return [(weights.sum(), mean, variance_of(X, weights))]


def gamma_of_parts(gamma: Any, rows: PartedRows, targets: Targets) -> float:
    if gamma != "scale":
        return scaled_gamma(rows.n_columns, 1.0) if gamma == "auto" else float(gamma)
    totals, means, variances = np.array(rows.parts.sum(_spread, targets.class_weights)).T
    means -= means[0]
    between = (means - np.average(means, weights=totals)) ** 2
    return scaled_gamma(rows.n_columns, float(np.average(variances + between, weights=totals)))


def _as_input(
    features: Callable[[Any], np.ndarray], classes: Any, class_weights: Any, block: Block, key: Key
) -> tuple[Any, ...]:
    labels = classes.take(block.targets)
    return features(values_of(block)), labels, _sample_weights(block, class_weights)


def with_features(rows: PartedRows, targets: Targets, features: Callable[[Any], Any]) -> Parts:
    """An estimator's input in parts: the rows' features, labels and sample weights."""
    return rows.parts.mapped(partial(_as_input, features, targets.classes, targets.class_weights))
