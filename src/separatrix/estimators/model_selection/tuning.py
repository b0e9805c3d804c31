"""Cross-validated search, for any model: a grid that can grow, and its results.

A `Tuner` describes each argument with an `Axis`, and gives `search` a function that fits
candidates on every fold and asks `fold_scoring` to judge them.
"""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod, sqrt
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics

from separatrix.errors import NoFoldsError
from separatrix.estimators.validation.parameters import NONE, POSITIVE_COUNT, Rule, number, one_of

Candidate = tuple[float, ...]  # a value on each axis

_MOST_GROWTH = 8  # steps past either end of an automatic axis


def _is_grid(values: Any, above: float = 0.0) -> bool:
    is_list = isinstance(values, Sequence | np.ndarray) and np.ndim(values) == 1 and len(values) > 0
    return is_list and all(isinstance(value, Real) and float(value) > above for value in values)


COUNT_OR_LIST = POSITIVE_COUNT | Rule("a list of numbers above 0", _is_grid)
GRID = one_of("auto") | COUNT_OR_LIST
GRID_FROM_ZERO = (
    one_of("auto")
    | POSITIVE_COUNT
    | Rule(
        "a list of finite numbers of at least 0",
        lambda values: _is_grid(values, -np.inf) and 0 <= min(values) <= max(values) < np.inf,
    )
)
TUNING_RULES = {
    "cv": NONE
    | number("an integer of at least 2", lambda value: value >= 2, Integral)
    | Rule("a splitter", lambda value: hasattr(value, "split") and not isinstance(value, str))
    | Rule("splits", lambda value: hasattr(value, "__iter__") and not isinstance(value, str)),
    "scoring": NONE
    | Rule(
        "a scorer's name (such as 'accuracy', 'f1_macro', 'roc_auc' or 'neg_log_loss')",
        lambda value: isinstance(value, str) and value in metrics.get_scorer_names(),
    )
    | Rule("a callable", callable),
}


def refuse_hard_margin(Cs: Any) -> None:
    if not isinstance(Cs, str | Integral) and np.isinf(Cs).any():
        raise ValueError("Cs must be finite. A large C, such as 1e6, is near the hard margin.")


class Axis(NamedTuple):
    """The values of one argument to try. With a `step`, it grows by that factor at either end."""

    name: str
    values: list[float]
    step: float | None = None


def make_axis(name: str, given: Any, automatic: Callable[[], Axis], unit: float = 1.0) -> Axis:
    """From an argument that passes `GRID`. A count spans `unit` × 1e-4 to 1e4."""
    if isinstance(given, str):
        return automatic()
    values = unit * np.logspace(-4, 4, given) if isinstance(given, Integral) else given
    return Axis(name, [float(value) for value in values])


def geometric_axis(name: str, centre: float, step: float, powers: range) -> Axis:
    return Axis(name, [centre * step**power for power in powers], step)


class Search(NamedTuple):
    """Every candidate's scores. Of equally good candidates, the first is the best."""

    axes: list[Axis]
    scores: np.ndarray  # (candidates, folds); the last axis varies fastest, as in `GridSearchCV`
    is_cut_short: bool = False  # then NaN marks the fits that were not made

    @property
    def params(self) -> list[dict[str, float]]:
        names, grid = [axis.name for axis in self.axes], (axis.values for axis in self.axes)
        return [dict(zip(names, candidate, strict=True)) for candidate in product(*grid)]

    @property
    def defined_scores(self) -> np.ndarray:
        """Without the folds on which the score has no value, as ROC AUC has none for one class."""
        counts = (~np.isnan(self.scores)).sum(axis=0)
        if counts.any():  # a search that was cut short goes by the folds that got furthest
            return self.scores[:, counts >= (counts.max() if self.is_cut_short else 1)]
        if not self.is_cut_short:
            raise NoFoldsError("The score is NaN on every fold. Use another scoring or cv.")
        return np.full((len(self.scores), 1), np.nan)

    @property
    def merits(self) -> np.ndarray:
        return np.nan_to_num(self.defined_scores.mean(axis=1), nan=-np.inf)

    def simplest_near(self, best: int) -> int:
        """Of those that differ from it only in C, the smallest within one standard error of it."""
        params, scores = self.params, self.defined_scores[best]
        least = self.merits[best] - scores.std() / sqrt(max(len(scores) - 1, 1))
        near = [
            index
            for index in np.flatnonzero(self.merits >= least).tolist()
            if params[index] | {"C": 0.0} == params[best] | {"C": 0.0}
        ]
        return min(near, key=lambda index: params[index]["C"], default=best)

    def publish(self, estimator: Any, one_standard_error: bool = False) -> None:
        """Set the attributes that `GridSearchCV` has."""
        params, defined, best = self.params, self.defined_scores, int(self.merits.argmax())
        if np.isnan(defined).all():  # the middle of the grid is the best guess
            shape = [len(axis.values) for axis in self.axes]
            best = int(np.ravel_multi_index([size // 2 for size in shape], shape))
        elif one_standard_error:
            best = self.simplest_near(best)
        estimator.cv_results_ = {
            **{f"param_{name}": np.array([each[name] for each in params]) for name in params[0]},
            "params": params,
            **{f"split{k}_test_score": column for k, column in enumerate(self.scores.T)},
            "mean_test_score": defined.mean(axis=1),
            "std_test_score": defined.std(axis=1),
            "rank_test_score": rankdata(-self.merits, method="min").astype(np.int32),
        }
        estimator.best_index_, estimator.best_params_ = best, params[best]
        estimator.best_score_ = float(defined[best].mean())
        estimator.n_splits_ = self.scores.shape[1]


def search(
    axes: list[Axis],
    evaluate: Callable[[list[Candidate]], Any] | None,
    out_of_time: Callable[[], bool] = bool,
) -> Search:
    """Score the grid, and extend it while the best lies on an edge and extending it pays.

    `evaluate` gets the new candidates in ascending order, and returns each one's fold scores.
    It is None where only one class has weight, and there is nothing to choose.
    """
    if evaluate is None:
        return Search(axes, np.empty((prod(len(axis.values) for axis in axes), 0)), True)
    known: dict[Candidate, np.ndarray] = {}
    growth: dict[tuple[int, bool], int] = {}  # steps taken, by axis and end
    edge, best_merit, found = None, -np.inf, None
    while True:
        grid = list(product(*(axis.values for axis in axes)))
        new = sorted(set(grid) - set(known))
        known.update(zip(new, np.asarray(evaluate(new), dtype=np.float64), strict=True))
        scores = np.array([known[candidate] for candidate in grid])
        if out_of_time() and np.isnan([known[candidate] for candidate in new]).any():
            return (found or Search(axes, scores))._replace(is_cut_short=True)
        found = Search(axes, scores)
        merits = found.merits
        if edge is not None and merits.max() <= best_merit:
            growth[edge] = _MOST_GROWTH
        best, best_merit = grid[int(merits.argmax())], merits.max()
        edges = [
            (index, is_top)
            for index, axis in enumerate(axes)
            for is_top in (False, True)
            if axis.step and best[index] == axis.values[-is_top]
            if growth.get((index, is_top), 0) < _MOST_GROWTH
        ]
        if not edges:
            return found
        index, is_top = edge = edges[0]
        growth[edge] = growth.get(edge, 0) + 1
        values, step = axes[index].values, axes[index].step or 1.0
        values = [*values, values[-1] * step] if is_top else [values[0] / step, *values]
        axes = [*axes[:index], axes[index]._replace(values=values), *axes[index + 1 :]]
