"""From inputs in parts to the solvers' `Rows`. Labels, weights and costs stay with their rows."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from separatrix.data.blocks import Block, MemoryRows, UnusableValuesError
from separatrix.data.intake import as_matrix
from separatrix.data.partitioned.base import Key, Parts
from separatrix.data.partitioned.rows import Form, PartedRows, values_of
from separatrix.errors import NotSeparableError
from separatrix.estimators.linear.fit import check_model_size, naming_bad_values
from separatrix.estimators.validation.inputs import (
    Targets,
    block_features,
    check_class_count,
    classes_in,
    is_dask,
    usable_weights,
    weighed_targets,
)
from separatrix.estimators.validation.memmaps import drops_classes, would_be_copied
from separatrix.estimators.validation.partitioned import (
    Examined,
    dask_features,
    examined_parts,
    renumbered,
)
from separatrix.estimators.validation.real_targets import real_values, unlabelled
from separatrix.models.checks import refuse_nonfinite


def comes_in_parts(X: Any, sample_weight: Any, class_weight: Any) -> bool:
    return type(X) is not np.ndarray and (
        is_dask(X) or isinstance(X, Parts) or would_be_copied(X, sample_weight, class_weight)
    )


def forget_traffic(estimator: Any) -> None:
    """A fit in memory must not show that of an earlier fit in parts."""
    if hasattr(estimator, "n_rounds_"):
        del estimator.n_rounds_, estimator.n_bytes_


class _Summary(NamedTuple):
    classes: np.ndarray  # the part's own
    counts: np.ndarray  # of each one's rows with a weight above zero
    totals: np.ndarray  # of their weights
    form: Form
    n_columns: int
    entries: int


def _summarise(
    centred: bool, may_drop: bool, names: Any, has_classes: bool, X: Any, y: Any, sample_weight: Any
) -> tuple[Any, _Summary]:
    X, n_rows = block_features(X), X.shape[0]
    classes, codes = classes_in(y, n_rows) if has_classes else unlabelled(n_rows)[:2]
    check_class_count(len(classes), n_rows, warn=False)
    weights = None if sample_weight is None else usable_weights(sample_weight, n_rows)
    if len(classes) == 2:  # several times quicker than bincount
        counts = np.array([n_rows - (ones := np.count_nonzero(codes)), ones])
    else:
        counts = np.bincount(codes)
    totals = counts.astype(np.float64) if weights is None else np.bincount(codes, weights)
    if weights is not None and not weights.all():
        counts = np.bincount(codes[weights > 0], minlength=len(classes))
    if may_drop or counts.sum() < n_rows:
        refuse_nonfinite(X, names)  # no pass will see the rows that are left out
    matrix = as_matrix(X, centred=False)
    form = Form.suiting(matrix, centred)
    summary = _Summary(classes, counts, totals, form, matrix.n_columns, matrix.entries)
    return (matrix, codes if has_classes else real_values(y, n_rows), weights), summary


class _Place(NamedTuple):
    """A part in the whole: its classes' codes and weights there, and the rows before it."""

    codes: np.ndarray
    class_weights: np.ndarray
    first_id: int  # counts only the rows that are kept
    first_row: int


class _Placed(NamedTuple):
    block: Block
    first_row: int
    kept: np.ndarray | None


def _place(form: Form, places: dict[Key, _Place], part: Examined, key: Key) -> _Placed | None:
    (matrix, labels, weights), place, kept = part.contents, places[key], None
    costs = np.ones(len(labels)) if weights is None else np.require(weights, requirements="W")
    if labels.dtype.kind == "i" and (place.class_weights != 1).any():
        costs = costs * place.class_weights.take(labels)
    if not np.array_equal(place.codes, np.arange(len(place.codes))):
        labels = place.codes.take(labels)
    block = Block(matrix, labels, costs)
    if (weights is not None or not place.class_weights.all()) and not costs.all():
        if not len(kept := costs.nonzero()[0]):
            return None
        block = block.take(kept)
    block = block._replace(matrix=form.imposed_on(block.matrix), first_id=place.first_id)
    return _Placed(block, place.first_row, kept)


def _block_of(part: _Placed, key: Key) -> Block:
    return part.block


def _survey(
    examined: dict[Key, Examined], class_weight: Any, has_classes: bool
) -> tuple[Targets, dict[Key, _Place], int]:
    """The targets of a stand-in with a row for each class of each part; places; the rows kept."""
    summaries = [part.summary for part in examined.values()]
    labels = [summary.classes for summary in summaries]
    if len({each.dtype.kind in "US" for each in labels}) > 1:  # NumPy would make text of numbers
        labels = [each.astype(object) for each in labels]
    totals = np.concatenate([summary.totals for summary in summaries])
    classes, codes = classes_in(np.concatenate(labels), len(totals))
    n_given = sum(part.length for part in examined.values())
    check_class_count(len(classes), n_given)
    if not totals.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    if has_classes:
        targets = weighed_targets(classes, codes, totals, class_weight)
    else:
        targets = unlabelled(len(totals), totals)
    kept = slice(None) if targets.kept is None else targets.kept
    codes, class_weights = np.zeros(len(totals), np.int32), np.zeros(len(totals))
    codes[kept], class_weights[kept] = targets.codes, targets.class_weights[targets.codes]
    places, start, first_id, first_row = {}, 0, 0, 0
    alike: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}  # one copy of each goes to the workers
    for key, (length, _, summary, _) in examined.items():
        own = slice(start, start := start + len(summary.classes))
        shared = alike.setdefault(
            codes[own].tobytes() + class_weights[own].tobytes(), (codes[own], class_weights[own])
        )
        places[key] = _Place(*shared, first_id, first_row)
        first_id += int(summary.counts[class_weights[own] > 0].sum())
        first_row += length
    return (
        targets._replace(kept=None, given=targets.given._replace(n_rows=n_given)),
        places,
        first_id,
    )


def _prepare(
    estimator: Any, X: Any, y: Any, weight: Any, centred: bool
) -> tuple[Parts, PartedRows, Targets]:
    has_classes = hasattr(estimator, "class_weight")
    class_weight = estimator.class_weight if has_classes else None
    names = getattr(estimator, "feature_names_in_", None)
    summarise = partial(_summarise, centred, drops_classes(class_weight), names, has_classes)
    parts, examined = examined_parts(X, y, weight, summarise)
    _, _, _, forms, widths, entries = zip(
        *(each.summary for each in examined.values()), strict=True
    )
    width = vars(estimator).setdefault("n_features_in_", widths[0])
    if others := set(widths) - {width}:
        raise ValueError(f"X has {width} columns, but one of its blocks has {others.pop()}.")
    targets, places, n_rows = _survey(examined, class_weight, has_classes)
    check_model_size(width, len(targets.classes))
    form = Form.shared(forms, [part.length for part in examined.values()])
    copies = n_rows < targets.given.n_rows or (form.sparse and len(form.columns))
    parts = parts.mapped(partial(_place, form, places)).stored(views=not copies)
    costs = np.bincount(targets.codes, targets.weights).repeat(1 if has_classes else 2)
    entries_kept = sum(entries) * n_rows // targets.given.n_rows
    rows = PartedRows(parts.mapped(_block_of), form, (n_rows, width), entries_kept, costs)
    rows.has_classes = has_classes
    return parts, rows, targets


@contextmanager
def rows_in_parts(
    estimator: Any, X: Any, y: Any, sample_weight: Any, centred: bool
) -> Iterator[tuple[PartedRows, Targets]]:
    """The rows, and targets of which only the classes count. Sets `n_rounds_` and `n_bytes_`."""
    with ExitStack() as stack:
        if is_dask(X):
            from separatrix.data.partitioned.collections import expecting_wide_models

            stack.enter_context(expecting_wide_models())
            X = dask_features(estimator, X, reset=True)
        else:
            for name in ("n_features_in_", "feature_names_in_"):
                vars(estimator).pop(name, None)
        parts, rows, targets = _prepare(estimator, X, y, sample_weight, centred)
        try:
            yield rows, targets
        except UnusableValuesError:
            names = getattr(estimator, "feature_names_in_", None)
            raise parts.sum(_bad_values, names)[0] from None
        except NotSeparableError as error:
            ids = error.weights.nonzero()[0]
            weights = np.zeros(targets.given.n_rows)
            weights[parts.sum(_given_rows, ids)] = error.weights[ids]
            raise NotSeparableError(weights, error.subject) from None
        estimator.n_rounds_, estimator.n_bytes_ = parts.traffic.rounds, parts.traffic.bytes


def _bad_values(part: _Placed, names: Any) -> list[Exception]:
    try:
        with naming_bad_values(values_of(part.block), names):
            MemoryRows(part.block, 2).check_values()
    except ValueError as fault:
        return [renumbered(fault, part.first_row, part.kept)]
    return []


def _given_rows(part: _Placed, ids: np.ndarray) -> list[int]:
    """The caller's numbers for those of the rows with `ids` that lie in this part."""
    own = ids - part.block.first_id
    own = own[(own >= 0) & (own < len(part.block.targets))]
    return (part.first_row + (own if part.kept is None else part.kept[own])).tolist()
