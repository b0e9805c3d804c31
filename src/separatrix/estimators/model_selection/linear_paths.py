"""The fits of a linear model's search, and the values of C that it starts with."""

from collections.abc import Callable, Iterator
from itertools import chain
from math import ceil, floor, log10
from typing import Any, NamedTuple

import numpy as np

from separatrix.data.blocks import Rows
from separatrix.data.moments import Moments
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.estimators.linear.path import Step, fit_path
from separatrix.estimators.model_selection.fold_scoring import Scorer
from separatrix.estimators.model_selection.folds import Fold
from separatrix.estimators.model_selection.tuner import Trials
from separatrix.estimators.model_selection.tuning import Axis, Candidate
from separatrix.estimators.model_selection.walk import FoldFit
from separatrix.estimators.validation.inputs import Targets
from separatrix.models.linear import linear_scores
from separatrix.models.scores import probabilities

_STEPS_A_DECADE = 2
_MOST_DECADES = 8
LEAST_ENTRIES_FOR_THREADS = 50_000  # smaller fits are mostly Python, and would queue for its lock
_MOST_KEPT_WEIGHTS = 1 << 21  # of all folds and candidates: 16 MB in every saved model

# C × a row's squared length, from where the weights are too small to where they seldom gain more.
_SPANS = {"logistic": (0.1, 300.0), "squared_hinge": (0.01, 10.0), "hinge": (0.03, 30.0)}


def automatic_axis(rows: Rows, loss: str, l1_ratios: list[float]) -> Axis:
    """Round values of C that suit the rows' scale.

    The low end suits the longest columns and the high end the median one, so columns in different
    units widen the grid. An L1 penalty counts against lengths, where L2 counts against squares.
    """
    moments = Moments.of(rows)
    variances = moments.variance[moments.variance > 0]
    longest = float(variances.sum()) or 1.0
    typical = min(longest, len(variances) * float(np.median(variances))) if len(variances) else 1.0
    powers = [0.5 if l1_ratio else 1.0 for l1_ratio in l1_ratios]
    low, high = _SPANS[loss]
    # Rounded first, so that the last bits of a variance can't move an end that is on the grid.
    lowest = min(round(log10(low) - power * log10(longest), 6) for power in powers)
    highest = max(round(log10(high) - power * log10(typical), 6) for power in powers)
    first, last = floor(_STEPS_A_DECADE * lowest), ceil(_STEPS_A_DECADE * highest)
    stride = ceil((last - first) / (_STEPS_A_DECADE * _MOST_DECADES))
    values = [10.0 ** (step / _STEPS_A_DECADE) for step in range(first, last + 1, stride)]
    return Axis("C", values, 10.0 ** (1 / _STEPS_A_DECADE))


class FoldModels:
    """What a search keeps of its fits, by candidate and fold."""

    def __init__(self, may_drop: bool) -> None:
        self.iterations: dict[tuple[Candidate, int], int] = {}
        # The columns in use, and for each score their weights and then the intercept.
        self.models: dict[tuple[Candidate, int], tuple[np.ndarray, np.ndarray]] | None = {}
        self.trails: dict[tuple[Candidate, int], list[Step]] = {}
        self._may_drop = may_drop

    def keep(
        self, key: tuple[Candidate, int], columns: np.ndarray, model: np.ndarray, iterations: int
    ) -> None:
        self.iterations[key] = iterations
        if self._may_drop and model.size * len(self.iterations) > _MOST_KEPT_WEIGHTS:
            self.models = None
        if (models := self.models) is not None:
            models[key] = columns, model

    def stacked(self, keys: list[tuple[Candidate, int]]) -> tuple[np.ndarray, np.ndarray]:
        """The columns that any model uses, and these models on them. NaN if one was not fitted."""
        assert self.models
        used = np.unique(np.concatenate([columns for columns, _ in self.models.values()]))
        n_scores = len(next(iter(self.models.values()))[1])
        table = np.full((len(keys), n_scores, len(used) + 1), np.nan)
        for row, key in zip(table, keys, strict=True):
            if key in self.models:
                columns, model = self.models[key]
                row[:] = 0.0 * model[:, -1:]
                row[:, used.searchsorted(columns)], row[:, -1] = model[:, :-1], model[:, -1]
        return used, table


def on_all_columns(used: np.ndarray, models: np.ndarray, n_columns: int) -> np.ndarray:
    """From models on the `used` columns. Anything after their weights stays at the end."""
    if len(used) == n_columns:
        return models
    widened = np.zeros((*models.shape[:-1], n_columns + models.shape[-1] - len(used)))
    widened[..., used], widened[..., n_columns:] = np.split(models, [len(used)], axis=-1)
    widened[np.isnan(models).any(axis=-1)] = np.nan
    return widened


class LinearPath(NamedTuple):
    """A `walk.Path`. `rest` is what its candidates have besides C."""

    X: Any
    targets: Targets
    trials: Trials
    scorer: Scorer
    objective: Objective
    estimator_at: Callable[..., Any]
    kept: FoldModels
    rest: Candidate = ()

    def at_l1_ratio(self, *rest: float) -> "LinearPath":
        l1_ratio = rest[0] if rest else self.objective.l1_ratio
        return self._replace(objective=self.objective._replace(l1_ratio=l1_ratio), rest=rest)

    def fits(self, Cs: list[float], index: int) -> Iterator[FoldFit]:
        fold, centred = self.trials.folds[index], self.objective.fit_intercept
        codes, weights = fold.targets.codes, fold.targets.weights
        rows = rows_in_memory(self.X[fold.train], codes, weights, len(fold.present), centred)
        held, top = self.X[fold.test], self.kept.trails.setdefault((self.rest, index), [])
        to_probabilities = probabilities if self.objective.loss == "logistic" else None
        control = self.trials.control.sibling(of_many=True)
        objective = self.objective
        if objective.constraints is not None:
            objective = objective._replace(constraints=objective.constraints.among(fold.present))
        below = [C for C in Cs if top and top[-1].C >= C]  # the grid may grow downwards
        stretches = chain(
            fit_path(rows, fold.targets, objective, below, control, []),
            fit_path(rows, fold.targets, objective, Cs[len(below) :], control, top),
        )
        remaining = iter(Cs)
        for columns, *points in stretches:
            if control.out_of_time():
                return
            some = held if len(columns) == held.shape[1] else held[:, columns]
            for coef, intercept, certificate, iterations in zip(*points, strict=True):
                model = self._for_all_classes(np.column_stack([coef, intercept]), fold)
                self.kept.keep(((next(remaining), *self.rest), index), columns, model, iterations)
                scores = linear_scores(some, coef, intercept)
                yield FoldFit(scores, certificate.status == "stopped", to_probabilities)

    def _for_all_classes(self, model: np.ndarray, fold: Fold) -> np.ndarray:
        """NaN for a class that the fold's training rows lack."""
        if len(fold.present) == len(self.targets.classes):
            return model
        if len(model) == 1:
            model = np.r_[-model, model] / (2 if self.objective.loss == "logistic" else 1)
        widened = np.full((len(self.targets.classes), model.shape[1]), np.nan)
        widened[fold.present] = model
        return widened

    def fitted(self, C: float, fold: Fold) -> Any:
        estimator = self.estimator_at(C, *self.rest).set_params(verbose=0, n_jobs=1)
        labels = fold.targets.classes[fold.targets.codes]
        return estimator.fit(self.X[fold.train], labels, fold.targets.sample_weights)
