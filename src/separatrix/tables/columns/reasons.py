"""A linear model's score of a row, as a baseline plus a contribution from each term.

A number counts from its mean in training, and a level from the mean effect of the levels there. So
the contributions depend neither on the columns' scaling nor on which level is the reference.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from separatrix.caching import cached_property
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Rows
from separatrix.tables.columns.categories import Category
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.formula.encoder import FormulaEncoder
from separatrix.tables.columns.kinds import Column
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.columns.quantities import Quantity


@dataclass(frozen=True)
class Explainer:
    """The predictor's decision scores are `baseline` + the features of `encoder` @ `effects`."""

    predictor: Predictor
    encoder: Any
    effects: np.ndarray  # a row for each term, and a column for each score
    baseline: np.ndarray

    @classmethod
    def of(cls, predictor: Predictor) -> Self:
        if predictor.line is None:
            raise ValueError(
                "Reasons need a linear model of separatrix's, whose scores are sums of terms. "
                "Train one with --model logistic, linear-svm or linear-svr."
            )
        encoder = predictor.encoder
        target = predictor.target_column
        coef, intercept = predictor.line
        effects, baseline = target.scale * coef.T, target.offset + target.scale * intercept
        if isinstance(encoder, FormulaEncoder):
            baseline = baseline + _means(encoder) @ effects
        elif isinstance(encoder, Encoder):
            by_column = np.split(effects, encoder.starts[1:-1])
            columns, parts, means = zip(*map(_centred, encoder.used, by_column), strict=True)
            encoder = replace(encoder, columns=list(columns))
            effects, baseline = np.vstack(parts), baseline + sum(means)
        baseline = predictor.decision_scores(baseline if len(baseline) == 1 else baseline[None])
        return cls(predictor, encoder, effects, baseline.ravel())

    @cached_property
    def terms(self) -> list[str]:
        if isinstance(self.encoder, FormulaEncoder):
            return [term.name for term in self.encoder.products]
        return self.encoder.features()

    def contributions(
        self, rows: Rows, reading: Reading, scores: np.ndarray
    ) -> tuple[Any, np.ndarray]:
        """By term, dense or sparse, and each row's baseline.

        `scores` are the predictor's. With many classes, a row's are to its predicted class's.
        """
        features = self.encoder.transform(rows, deepcopy(reading))  # scoring has noted the oddities
        which = self.predictor.decide(scores) if scores.ndim > 1 else np.zeros(len(rows), np.intp)
        if isinstance(self.encoder, FormulaEncoder):
            return self._by_product(features, which), self.baseline[which]
        if isinstance(features, np.ndarray):
            return features * self.effects.T[which], self.baseline[which]
        of_entries = np.repeat(which, np.diff(features.indptr))
        features.data = features.data * self.effects[features.indices, of_entries]
        return features, self.baseline[which]

    def _by_product(self, features: Any, which: np.ndarray) -> np.ndarray:
        means, rows, parts = _means(self.encoder), np.arange(len(which)), []
        for start, stop in pairwise(self.encoder.starts):
            effects = self.effects[start:stop]
            parts.append(
                (features[:, start:stop] @ effects - means[start:stop] @ effects)[rows, which]
            )
        return np.column_stack(parts)

    def reasons(self, rows: Rows, reading: Reading, scores: np.ndarray, count: int) -> np.ndarray:
        """For each row, the places in `terms` of the largest pushes toward its prediction, or -1.

        A regression's prediction lies in its direction from the baseline.
        """
        parts, baseline = self.contributions(rows, reading, scores)
        signs = np.ones(len(rows))
        if self.predictor.task == "regression":
            signs[scores < baseline] = -1
        elif scores.ndim == 1:
            signs[self.predictor.decide(scores) == 0] = -1
        if isinstance(parts, np.ndarray):
            n_rows, width = parts.shape
            terms, starts = np.tile(np.arange(width), n_rows), width * np.arange(n_rows + 1)
            return _largest((parts * signs[:, None]).ravel(), terms, starts, count)
        pushes = parts.data * np.repeat(signs, np.diff(parts.indptr))
        return _largest(pushes, parts.indices, parts.indptr, count)

    def by_column(self, parts: Any) -> dict[str, np.ndarray]:
        """Contributions, with those of each column's terms added up. A formula's stay by term."""
        if type(self.encoder) is not Encoder:
            dense = parts if isinstance(parts, np.ndarray) else parts.toarray()
            return dict(zip(self.terms, dense.T, strict=True))
        starts = self.encoder.starts
        return {
            column.name: np.asarray(parts[:, start:stop].sum(axis=1)).ravel()
            for column, start, stop in zip(self.encoder.used, starts, starts[1:], strict=False)
        }


def _means(encoder: FormulaEncoder) -> np.ndarray:
    return np.concatenate([term.means for term in encoder.products])


def _centred(column: Column, effects: np.ndarray) -> tuple[Column, np.ndarray, np.ndarray]:
    """The column with features that measure from training's mean, their effects, and the mean's."""
    if isinstance(column, Quantity):
        mean = effects[0] * (column.fill - column.offset) / column.scale
        return replace(column, offset=column.fill), effects, mean
    if not isinstance(column, Category):
        return column, effects, np.zeros(effects.shape[1])
    # Give an indicator to the reference, and to levels that training never saw.
    effects = np.pad(effects, [(int(column.drop_reference), int(not column.rare)), (0, 0)])
    mean = np.average(effects[: len(column.indicators())], axis=0, weights=column.counts or None)
    return replace(column, drop_reference=False, rare=column.rare or 1), effects - mean, mean


def _largest(values: np.ndarray, terms: np.ndarray, starts: np.ndarray, count: int) -> np.ndarray:
    """The terms of each row's largest `values` above 0, which lie as in a CSR matrix."""
    chosen = np.full((len(starts) - 1, count), -1)
    kept = np.flatnonzero(values > 0)
    values, terms, starts = values[kept], terms[kept], kept.searchsorted(starts)
    rows = np.flatnonzero(lengths := np.diff(starts))
    starts, lengths = starts[rows], lengths[rows]
    for rank in range(min(count, lengths.max(initial=0))):
        tops = np.flatnonzero(values == np.repeat(np.maximum.reduceat(values, starts), lengths))
        firsts = tops[tops.searchsorted(starts)]
        chosen[rows, rank] = np.where(lengths > rank, terms[firsts], -1)
        values[firsts] = 0
    return chosen
