"""The one walk through the folds. Each fold goes up the values of C from its own last answer.

No fold starts from another's model, which has seen its test rows.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np

from separatrix.compute.threads import parallel_map, team_size
from separatrix.estimators.model_selection.fold_scoring import Scorer
from separatrix.estimators.model_selection.folds import Fold
from separatrix.estimators.model_selection.tuner import Trials
from separatrix.estimators.model_selection.tuning import Candidate


class FoldFit(NamedTuple):
    scores: np.ndarray  # the decision function on the fold's test rows
    is_stopped: bool
    to_probabilities: Callable[[np.ndarray], np.ndarray] | None = None


class Path(Protocol):
    """The candidates that differ only in C, and what their fits share in every fold."""

    @property
    def scorer(self) -> Scorer: ...

    def fits(self, Cs: list[float], index: int) -> Iterator[FoldFit]:
        """On the fold at `index`, with C ascending. They end early when the time is up."""

    def fitted(self, C: float, fold: Fold) -> Any:
        """The plain estimator, for a scorer that wants more than the held-out scores."""


class Walk(NamedTuple):
    """`evaluate` is for `tuning.search`. A candidate is C, and then the arguments of `path_at`."""

    trials: Trials
    names: list[str]  # of a candidate's values
    path_at: Callable[..., Path]
    paths_at_once: int = 1  # in memory
    suits_threads: bool = True

    def evaluate(self, candidates: list[Candidate]) -> list[np.ndarray]:
        """Each candidate's score on each fold, or NaN if the time ran out."""
        scores = {each: np.full(len(self.trials.folds), np.nan) for each in candidates}
        ordered = sorted(scores, key=lambda candidate: candidate[::-1])
        groups = [list(group) for _, group in groupby(ordered, lambda candidate: candidate[1:])]
        for first in range(0, len(groups), self.paths_at_once):
            if self.trials.control.out_of_time():
                break
            self._score_groups(groups[first : first + self.paths_at_once], scores)
        return [scores[candidate] for candidate in candidates]

    def _score_groups(
        self, groups: list[list[Candidate]], scores: dict[Candidate, np.ndarray]
    ) -> None:
        paths, folds = [self.path_at(*group[0][1:]) for group in groups], self.trials.folds
        walks = [
            self._score_fold(path, group, index, scores)
            for path, group in zip(paths, groups, strict=True)
            for index in range(len(folds))
        ]
        _run_together(walks, min(team_size(), len(walks)) if self.suits_threads else 1)
        for group in groups if self.trials.is_verbose else ():
            for candidate in group:
                params = dict(zip(self.names, candidate, strict=True))
                print(f"{params}  score {scores[candidate].mean():.6g}", flush=True)

    def _score_fold(
        self, path: Path, group: list[Candidate], index: int, scores: dict[Candidate, np.ndarray]
    ) -> Iterator[None]:
        """It pauses after each candidate."""
        if self.trials.control.out_of_time():
            return
        fold, Cs = self.trials.folds[index], [candidate[0] for candidate in group]
        for fit, candidate in zip(path.fits(Cs, index), group, strict=False):
            if fit.is_stopped:
                self.trials.stopped.append(candidate[0])
            fitted = partial(path.fitted, candidate[0], fold)
            scores[candidate][index] = path.scorer(fold, fit.scores, fitted, fit.to_probabilities)
            yield


def _run_together(walks: list[Iterator[None]], threads: int) -> None:
    """The last walks take turns, so that no thread is left with one alone."""
    waiting = deque(walks)

    def work(_: int) -> None:
        while True:
            try:
                walk = waiting.popleft()
            except IndexError:
                return
            for _step in walk:
                if 0 < len(waiting) < threads:  # not sooner: a walk holds a copy of its rows
                    waiting.append(walk)
                    break

    parallel_map(work, range(threads))
