"""The fits of a linear model's search: each fold walks up the values of C from its last answer."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from math import ceil, floor, log10
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.threads import parallel_map, team_size
from separatrix.data.blocks import Rows
from separatrix.data.moments import Moments
from separatrix.estimators.linear.fit import LinearFit, Objective, fit_linear, rows_in_memory
from separatrix.estimators.linear.svc import fit_each_against_rest
from separatrix.estimators.model_selection.fold_scoring import Scorer
from separatrix.estimators.model_selection.folds import Fold
from separatrix.estimators.model_selection.tuner import Trials
from separatrix.estimators.model_selection.tuning import Axis, Candidate
from separatrix.estimators.validation.inputs import Targets
from separatrix.models.linear import linear_scores
from separatrix.models.scores import probabilities

_STEPS_A_DECADE = 2
_MOST_DECADES = 8
_LEAST_ENTRIES_FOR_THREADS = 50_000  # smaller fits are mostly Python, and would queue for its lock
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


class _Step(NamedTuple):
    """A fold's model at one C: a row for each score, of the weights and then the intercept."""

    C: float
    model: np.ndarray


def _next_start(trail: list[_Step], C: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Continue the line through the last two models, against log C."""
    if not trail:
        return None
    model = trail[-1].model
    if len(trail) > 1 and trail[-2].C < trail[-1].C < C < np.inf:
        reach = log10(C / trail[-1].C) / log10(trail[-1].C / trail[-2].C)
        model = model + (model != 0) * min(reach, 1.0) * (model - trail[-2].model)
    return model[:, :-1], model[:, -1]


def _run_together(walks: list[Iterator[float]]) -> list[list[float]]:
    """Each walk's scores. The last walks take turns, so that no thread is left with one alone."""
    results: list[list[float]] = [[] for _ in walks]
    waiting, threads = deque(range(len(walks))), min(team_size(), len(walks))

    def work(_: int) -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            for score in walks[index]:
                results[index].append(score)
                if 0 < len(waiting) < threads:  # not sooner: a walk holds a copy of its rows
                    waiting.append(index)
                    break

    parallel_map(work, range(threads))
    return results


class Paths:
    """`evaluate` is for `tuning.search`. A candidate is (C,) or (C, l1_ratio).

    No fold starts from another's model, which has seen its test rows.
    """

    def __init__(
        self,
        X: Any,
        targets: Targets,
        trials: Trials,
        objective: Objective,
        estimator_at: Callable[..., Any],
        keep_models: bool,
    ) -> None:
        self.X, self.targets, self.folds, self.objective = X, targets, trials.folds, objective
        self.control, self.stopped = trials.control, trials.stopped
        self.scorer = Scorer(trials.scoring, targets, X.__getitem__)
        self.estimator_at, self.keep_models = estimator_at, keep_models
        self.iterations: dict[tuple[Candidate, int], int] = {}
        self.models: dict[tuple[Candidate, int], np.ndarray] | None = {}
        self._trails: dict[tuple[Candidate, int], list[_Step]] = {}
        self._n_candidates = 0

    def evaluate(self, candidates: list[Candidate]) -> list[np.ndarray]:
        self._n_candidates += len(candidates)
        n_classes = len(self.targets.classes)
        size = (1 if n_classes == 2 else n_classes) * (self.X.shape[1] + 1) * len(self.folds)
        if size * self._n_candidates > _MOST_KEPT_WEIGHTS and not self.keep_models:
            self.models = None
        ordered = sorted(candidates, key=lambda candidate: candidate[::-1])
        walks = [self._walk(ordered, index) for index in range(len(self.folds))]
        is_small = self.X.size < _LEAST_ENTRIES_FOR_THREADS
        by_fold = list(map(list, walks)) if is_small else _run_together(walks)
        by_fold = [each + [np.nan] * (len(ordered) - len(each)) for each in by_fold]
        scores = dict(zip(ordered, np.transpose(by_fold), strict=True))
        return [scores[candidate] for candidate in candidates]

    def _walk(self, candidates: list[Candidate], index: int) -> Iterator[float]:
        """It ends early when the time is up."""
        if self.control.out_of_time():
            return
        fold, centred = self.folds[index], self.objective.fit_intercept
        codes, weights = fold.targets.codes, fold.targets.weights
        rows = rows_in_memory(self.X[fold.train], codes, weights, len(fold.present), centred)
        held = self.X[fold.test]
        to_probabilities = probabilities if self.objective.loss == "logistic" else None
        for rest, path in groupby(candidates, lambda candidate: candidate[1:]):
            top = self._trails.setdefault((rest, index), [])
            for candidate in path:
                C = candidate[0]
                trail = top if not top or top[-1].C < C else []  # the grid may grow downwards
                model = self._fit(rows, candidate, index, _next_start(trail, C))
                if model is None:
                    return
                trail[:] = [*trail[-1:], _Step(C, model)]
                scores = linear_scores(held, model[:, :-1], model[:, -1])
                fitted = partial(self._fitted, candidate, fold)
                yield self.scorer(fold, scores, fitted, to_probabilities)

    def _fit(self, rows: Rows, candidate: Candidate, index: int, start: Any) -> np.ndarray | None:
        l1_ratio = candidate[1] if len(candidate) > 1 else self.objective.l1_ratio
        objective = self.objective._replace(C=candidate[0], l1_ratio=l1_ratio)
        control, fold = self.control.sibling(of_many=True), self.folds[index]
        fits: list[LinearFit]
        if objective.loss == "logistic":
            fits = [fit_linear(rows, objective, control, start)]
        else:
            fits = fit_each_against_rest(rows, fold.targets, objective, control, start)
        if control.out_of_time():
            return None
        if any(fit.certificate.status == "stopped" for fit in fits):
            self.stopped.append(objective.C)
        self.iterations[candidate, index] = max(fit.iterations for fit in fits)
        model = np.concatenate([np.column_stack([fit.coef, fit.intercept]) for fit in fits])
        if self.models is not None:
            self.models[candidate, index] = self._for_all_classes(model, fold)
        return model

    def _for_all_classes(self, model: np.ndarray, fold: Fold) -> np.ndarray:
        """NaN for a class that the fold's training rows lack."""
        if len(fold.present) == len(self.targets.classes):
            return model
        if len(model) == 1:
            model = np.r_[-model, model] / (2 if self.objective.loss == "logistic" else 1)
        widened = np.full((len(self.targets.classes), model.shape[1]), np.nan)
        widened[fold.present] = model
        return widened

    def _fitted(self, candidate: Candidate, fold: Fold) -> Any:
        """For a scorer that wants more than the held-out scores."""
        estimator = self.estimator_at(*candidate).set_params(verbose=0, n_jobs=1)
        labels = fold.targets.classes[fold.targets.codes]
        return estimator.fit(self.X[fold.train], labels, fold.targets.sample_weights)
