"""A large memmap that can't be used as it lies is converted a part at a time, into a spool."""

from typing import Any

import numpy as np

from separatrix.data.partitioned import spool
from separatrix.data.partitioned.base import Parts, Step
from separatrix.data.partitioned.local import LocalParts
from separatrix.estimators.validation.inputs import refuse_masked

_PARTS_IN_THE_BUDGET = 8


def _is_usable(X: np.ndarray) -> bool:
    return X.dtype in (np.float32, np.float64) and X.flags.c_contiguous and X.flags.aligned


def would_be_copied(X: Any, sample_weight: Any, class_weight: Any) -> bool:
    """To change its type or order, or to leave out the rows without weight."""
    if not (isinstance(X, np.memmap) and X.ndim == 2 and 8 * X.size > spool.BUDGET):
        return False
    drops_rows = sample_weight is not None and not np.all(sample_weight)
    return not _is_usable(X) or drops_rows or drops_classes(class_weight)


def drops_classes(class_weight: Any) -> bool:
    return isinstance(class_weight, dict) and not all(class_weight.values())


def parts_of_memmap(X: np.ndarray, y: Any, sample_weight: Any, step: Step) -> Parts:
    refuse_masked(y, "y")
    refuse_masked(sample_weight, "sample_weight")
    y, weights = np.asarray(y), np.asarray(1.0 if sample_weight is None else sample_weight)
    for name, shape in (("y", y.shape), ("sample_weight", weights.shape or X.shape)):
        if shape[:1] != (len(X),):
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {len(X)} rows and {name} has the "
                f"shape {shape}."
            )
    slices = LocalParts(in_memory=True)
    length = 1 + spool.BUDGET // (_PARTS_IN_THE_BUDGET * 8 * X.shape[1])
    for start in range(0, len(X), length):
        own = slice(start, start + length)
        slices.add((start,), (X[own], y[own], weights[own] if weights.ndim else sample_weight))
    return slices.mapped(step).stored(views=_is_usable(X))
