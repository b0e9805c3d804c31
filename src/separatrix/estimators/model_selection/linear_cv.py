"""What `LogisticRegressionCV` and `LinearSVCCV` share: the search, and the final fit."""

from typing import Any

import numpy as np

from separatrix.compute.threads import team
from separatrix.estimators.linear.base import LinearClassifier
from separatrix.estimators.linear.fit import (
    DEFAULT_TOLS,
    Objective,
    naming_bad_values,
    rows_in_memory,
)
from separatrix.estimators.model_selection import tuning
from separatrix.estimators.model_selection.fold_scoring import Scorer
from separatrix.estimators.model_selection.linear_paths import (
    LEAST_ENTRIES_FOR_THREADS,
    FoldModels,
    LinearPath,
    automatic_axis,
)
from separatrix.estimators.model_selection.tuner import FitArguments, Tuner
from separatrix.estimators.model_selection.tuning import Axis, Search
from separatrix.estimators.model_selection.walk import Walk
from separatrix.estimators.reporting import control_for
from separatrix.estimators.validation.inputs import as_features, as_targets
from separatrix.models.checks import refuse_nonfinite


class TunedLinearClassifier(Tuner, LinearClassifier):
    best_params_: dict[str, float]

    def _estimator_at(self, *candidate: float) -> Any:
        """The plain estimator with these values of C and any other argument that is searched."""
        raise NotImplementedError

    def _shared_parameters(self, plain: Any) -> dict[str, Any]:
        own = self.get_params(deep=False)
        return {name: own[name] for name in plain.get_params() if name in own}

    def _search(
        self,
        given: FitArguments,
        objective: Objective,
        Cs: Any,
        l1_ratios: list[float],
        keep_models: bool = False,
        one_standard_error: bool = False,
    ) -> tuple[Search, LinearPath]:
        control = control_for(self, DEFAULT_TOLS[objective.loss])
        X = as_features(self, given.X, reset=True)
        targets = as_targets(given.y, X.shape[0], given.sample_weight, self.class_weight)
        refuse_nonfinite(X, self._column_names())  # here, while rows have the caller's numbers
        objective = self._constrained(objective, X.shape[1], targets.given)
        trials = self._trials(given, targets, control)
        with team(self.n_jobs), naming_bad_values(X, self._column_names()):
            kept = X if targets.kept is None else X[targets.kept]

            def automatic() -> Axis:
                n_classes = len(targets.classes)
                rows = rows_in_memory(kept, targets.codes, targets.weights, n_classes, True)
                return automatic_axis(rows, objective.loss, l1_ratios)

            axes = [tuning.make_axis("C", Cs, automatic)]
            axes += [Axis("l1_ratio", l1_ratios)] * (len(l1_ratios) > 1)
            scorer = Scorer(trials.scoring, targets, kept.__getitem__)
            models = FoldModels(not keep_models)
            path = LinearPath(kept, targets, trials, scorer, objective, self._estimator_at, models)
            names, is_large = [axis.name for axis in axes], kept.size >= LEAST_ENTRIES_FOR_THREADS
            walk = Walk(trials, names, path.at_l1_ratio, len(l1_ratios), is_large)
            found = self._run_search(axes, walk.evaluate, trials, one_standard_error)
        self.Cs_ = np.array(found.axes[0].values)
        return found, path

    def _refit(self, given: FitArguments, path: LinearPath, **extras: Any) -> None:
        """From a cold start, so that the model is the plain estimator's to the last digit."""
        final = self._estimator_at(*self.best_params_.values())
        final.max_time = self._time_left(path.trials.control)
        self._adopt(final.fit(given.X, given.y, given.sample_weight, **extras))

    def score(self, X: Any, y: Any, sample_weight: Any = None, **metadata: Any) -> float:
        """By `scoring` if one was chosen, as in `GridSearchCV`, and otherwise the accuracy."""
        score = self._score_by_scoring(X, y, sample_weight, metadata)
        return super().score(X, y, sample_weight) if score is None else score
