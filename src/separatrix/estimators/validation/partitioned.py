"""The door for inputs in parts: each is checked where it lies, and only its summary travels."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import validate_data

from separatrix.data.partitioned.base import Key, Parts
from separatrix.estimators.validation.memmaps import parts_of_memmap

# From a part's (X, y, sample_weight): what to keep there, and a summary.
Examiner = Callable[[Any, Any, Any], tuple[Any, Any]]


class Examined(NamedTuple):
    """A fault is returned, not raised: only the caller can tell which row of the whole it names."""

    length: int
    contents: Any = None
    summary: Any = None
    fault: Exception | None = None


class _MisalignedError(ValueError):
    """Blocks of unknown length were paired, and turned out to differ."""


def _examine(examiner: Examiner, blocks: tuple[Any, Any, Any], key: Key) -> Examined | None:
    length = blocks[0].shape[0]
    if any(np.shape(block)[:1] not in ((), (length,)) for block in blocks[1:]):
        return Examined(length, fault=_MisalignedError())
    try:
        return Examined(length, *examiner(*blocks)) if length else None
    except (ValueError, TypeError) as fault:
        return Examined(length, fault=fault)


def _without_contents(part: Examined) -> Examined:
    return part._replace(contents=None)


def examined_parts(
    X: Any, y: Any, sample_weight: Any, examiner: Examiner, recount: bool = False
) -> tuple[Parts, dict[Key, Examined]]:
    """The parts that have rows, each an `Examined`, and their summaries.

    `X` is a Dask collection, a memmap, or `Parts` that each hold an (X, y, sample_weight).
    """
    step = partial(_examine, examiner)
    if isinstance(X, Parts):
        parts = X.mapped(step).stored()
    elif y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    elif isinstance(X, np.ndarray):
        parts = parts_of_memmap(X, y, sample_weight, step)
    else:
        from separatrix.data.partitioned.collections import cut_like, parts_of

        others = cut_like(X, {"y": y, "sample_weight": sample_weight}, recount)
        parts = parts_of([X, *others], step)
    summaries = parts.each(_without_contents)
    if not summaries:
        raise ValueError("Found array with 0 sample(s): every block of X is empty.")
    if not recount and any(isinstance(s.fault, _MisalignedError) for s in summaries.values()):
        del parts
        return examined_parts(X, y, sample_weight, examiner, recount=True)
    first_row = 0
    for length, _, _, fault in summaries.values():
        if fault is not None:
            raise renumbered(fault, first_row)
        first_row += length
    return parts, summaries


def renumbered(fault: Exception, first_row: int, kept: np.ndarray | None = None) -> Exception:
    """A part's fault, with the row's number in the whole input."""

    def in_whole(match: re.Match[str]) -> str:
        row = int(match[1])
        return f"at row {first_row + (row if kept is None else kept[row])},"

    message = re.sub(r"at row (\d+),", in_whole, str(fault), count=1)
    return fault if message == str(fault) else ValueError(message)


def dask_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """`X` in blocks of whole rows. Sets or checks `n_features_in_` and `feature_names_in_`."""
    from separatrix.data.partitioned.collections import by_rows, is_frame

    X = by_rows(X)
    heading = X._meta if is_frame(X) else np.empty((0, X.shape[1]))
    if not heading.shape[1]:
        raise ValueError("Found array with 0 feature(s): X has no columns.")
    validate_data(estimator, heading, reset=reset, skip_check_array=True)
    return X
