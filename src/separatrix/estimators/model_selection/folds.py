"""Dealing rows into folds. A whole-number weight is a count, so a row's copies may part."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from separatrix.errors import NoFoldsError
from separatrix.estimators.validation.inputs import (
    Targets,
    are_counts,
    refuse_masked,
    weighed_targets,
)
from separatrix.estimators.validation.real_targets import as_real_targets

_DEFAULT_FOLDS = 5
_LEAST_TABLE_COUNT = 10  # the median weight from which rows are taken for a table's cells
_MOST_HYPERGEOMETRIC = 10**9  # NumPy's limit on a population


class Fold(NamedTuple):
    """Rows count among those that have weight, as the entries of the whole `Targets` do."""

    train: np.ndarray
    test: np.ndarray
    targets: Targets  # of the training rows alone: a class may be absent, and "balanced" is redone
    present: np.ndarray  # the position of each of its classes among all the classes
    test_weights: np.ndarray | None


class _Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    train_weights: np.ndarray | None
    test_weights: np.ndarray | None


@dataclass(frozen=True)
class ShuffledSplits:
    """A `cv` of the folds that the number `n_folds` would give if the rows were in a random order.

    `counts` are what the rows stand for, where the sample weights hold other factors too.
    Iterating gives splits of whole rows, which is all that another library's tuner can take.
    """

    n_folds: int | None
    y: np.ndarray
    groups: np.ndarray | None
    seed: Any
    counts: np.ndarray | None = None

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        order = check_random_state(self.seed).permutation(len(self.y))
        groups = None if self.groups is None else self.groups[order]
        for train, test in _stratified(self.n_folds, self.y[order], groups):
            yield np.sort(order[train]), np.sort(order[test])


def make_folds(
    cv: Any, X: Any, y: Any, groups: Any, targets: Targets, class_weight: Any, **metadata: Any
) -> list[Fold]:
    """`X`, `y` and `groups` are the caller's, so that a splitter's indices mean what they say.

    A split with nothing to test on, or only one class to train on, is left out. There are no folds
    if only one class has weight. `metadata` is for the splitter.
    """
    refuse_masked(groups, "groups")
    y = np.asarray(y).ravel()
    if groups is not None and len(groups) != len(y):
        raise ValueError(f"groups has {len(groups)} entries, but y has {len(y)}.")
    is_regression = targets.values is not None
    if len(targets.classes) == 1 and not is_regression:
        return []
    if (splits := _splits_of_copies(cv, groups, targets)) is None:
        y = np.zeros(len(y), int) if is_regression and is_number(cv) else y  # no strata
        splits = _splits_of_rows(_given_splits(cv, X, y, groups, metadata), targets)
    folds = [
        _fold(split, targets, class_weight == "balanced")
        for split in splits
        if len(split.test) and len(split.train)
        if is_regression or np.ptp(targets.codes[split.train])
    ]
    if not folds and is_regression:
        raise NoFoldsError(
            f"No split of the {len(y)} sample(s) has rows to train on and rows to test on, so "
            "nothing can be cross-validated. Give more rows, or another cv."
        )
    if not folds:
        raise NoFoldsError(
            "No split has rows to test on and at least 2 classes to train on, so nothing can be "
            "cross-validated. Give more rows of each class, or another cv."
        )
    return folds


def _fold(split: _Split, whole: Targets, is_balanced: bool) -> Fold:
    if whole.values is not None:
        part = as_real_targets(whole.values[split.train], len(split.train), split.train_weights)
        return Fold(split.train, split.test, part, part.classes, split.test_weights)
    class_weight = "balanced" if is_balanced else dict(enumerate(whole.class_weights))
    present, codes = np.unique(whole.codes[split.train], return_inverse=True)
    part = weighed_targets(present, codes.astype(np.int32), split.train_weights, class_weight)
    part = part._replace(classes=whole.classes[present])
    return Fold(split.train, split.test, part, present, split.test_weights)


def _given_splits(cv: Any, X: Any, y: np.ndarray, groups: Any, metadata: dict[str, Any]) -> Any:
    if is_number(cv):
        return _stratified(cv, y, groups)
    if hasattr(cv, "split"):
        return cv.split(X, y, groups, **metadata)
    splits = list(cv)
    for train, test in splits if groups is not None else ():
        if set(np.asarray(groups)[train].tolist()) & set(np.asarray(groups)[test].tolist()):
            raise ValueError("The splits in cv part the rows of a group. Give only one of the two.")
    return splits


def _splits_of_rows(given: Any, targets: Targets) -> list[_Split]:
    positions, weights = np.arange(targets.given.n_rows), targets.sample_weights
    if targets.kept is not None:
        positions = np.full(len(positions), -1)
        positions[targets.kept] = np.arange(len(targets.kept))
    splits = []
    for split in given:
        train, test = (rows[rows >= 0] for rows in (positions[part] for part in split))
        by_side = (None, None) if weights is None else (weights[train], weights[test])
        splits.append(_Split(train, test, *by_side))
    return splits


def _splits_of_copies(cv: Any, groups: Any, targets: Targets) -> list[_Split] | None:
    """None unless the weights are counts, and the folds are ours to deal row by row."""
    weights = counts = targets.sample_weights
    if weights is None or groups is not None:
        return None
    if is_number(cv):
        n_folds, seed = cv, check_random_state(0) if is_table_of_counts(weights) else None
    elif isinstance(cv, ShuffledSplits) and cv.groups is None:
        n_folds, seed = cv.n_folds, check_random_state(cv.seed)
        if cv.counts is not None:
            counts = cv.counts if targets.kept is None else cv.counts[targets.kept]
    else:
        return None
    if counts is None or not are_counts(counts):
        return None
    splits, per_copy = [], weights / counts
    for held in held_copies(targets.codes, counts, n_folds, seed):
        train, test, rest = np.flatnonzero(held < counts), np.flatnonzero(held), counts - held
        splits.append(_Split(train, test, (per_copy * rest)[train], (per_copy * held)[test]))
    return splits


def is_number(cv: Any) -> bool:
    return cv is None or isinstance(cv, Integral)


def is_table_of_counts(weights: np.ndarray) -> bool:
    """Such a table has no order of observations to keep, and a whole cell can't be held out."""
    return are_counts(weights) and bool(np.median(weights) >= _LEAST_TABLE_COUNT)


def _stratified(n_folds: int | None, y: np.ndarray, groups: Any) -> list[Any]:
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if groups is None:
        by_fold = held_copies(codes, np.ones(len(y)), n_folds, None)
        return [(np.flatnonzero(held == 0), np.flatnonzero(held)) for held in by_fold]
    from sklearn.model_selection import StratifiedGroupKFold

    if (n_groups := len(np.unique(groups))) < 2:
        raise NoFoldsError("Cross-validation by groups needs at least 2 groups, but got 1.")
    if (n_folds := min(int(n_folds or _DEFAULT_FOLDS), sizes.max(), n_groups)) < 2:
        return []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # which we allow for
        return list(StratifiedGroupKFold(n_folds).split(codes, codes, groups))


def held_copies(
    codes: np.ndarray, counts: np.ndarray, n_folds: int | None, random: np.random.RandomState | None
) -> Iterator[np.ndarray]:
    """For each stratified fold, how many copies of each row it holds out.

    Without `random`, these are the folds of `StratifiedKFold` on the rows after `np.repeat`.
    """
    counts, totals = counts.astype(np.int64), np.bincount(codes, counts).astype(np.int64)
    n_folds = min(int(n_folds or _DEFAULT_FOLDS), int(totals.max()))
    if random is not None and counts.max() == 1:  # far quicker than the general draw
        folds = np.empty(len(codes), np.intp)
        folds[np.lexsort((random.random(len(codes)), codes))] = np.arange(len(codes)) % n_folds
        return ((folds == fold) * counts for fold in range(n_folds))
    by_class, sizes = codes.argsort(kind="stable"), np.bincount(codes)
    # The classes queue up in the order in which they first appear, and the folds take turns.
    queue = by_class[sizes.cumsum() - sizes].argsort()
    ends = np.empty_like(totals)
    ends[queue] = totals[queue].cumsum()
    turns = np.arange(n_folds)[:, None]
    quotas = (turns - ends + totals) // n_folds - (turns - ends) // n_folds
    if random is None:
        return _in_order(codes, counts, by_class, quotas)
    generator = np.random.default_rng(random.randint(2**31 - 1))
    return _at_random(counts, np.split(by_class, sizes.cumsum()[:-1]), quotas, generator)


def _in_order(
    codes: np.ndarray, counts: np.ndarray, by_class: np.ndarray, quotas: np.ndarray
) -> Iterator[np.ndarray]:
    """With all copies in a line, class by class, each fold takes the next stretch of each class."""
    after, totals = np.empty_like(counts), quotas.sum(axis=0)
    after[by_class] = counts[by_class].cumsum()
    end = totals.cumsum() - totals
    for quota in quotas:
        start, end = end, end + quota
        overlap = np.minimum(after, end[codes]) - np.maximum(after - counts, start[codes])
        yield np.maximum(overlap, 0)


def _at_random(
    counts: np.ndarray, members: list[np.ndarray], quotas: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    for fold, quota in enumerate(quotas):
        if quotas.sum() >= _MOST_HYPERGEOMETRIC:  # chance alone then stratifies the folds
            held = random.binomial(counts, 1 / (len(quotas) - fold))
        else:
            held = np.empty_like(counts)
            for rows, size in zip(members, quota, strict=True):
                held[rows] = random.multivariate_hypergeometric(counts[rows], size)
        counts = counts - held
        yield held
