"""What `LogisticRegressionCV` and `LinearSVCCV` share: the search, and the final fit."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from separatrix.compute.threads import team
from separatrix.estimators import tuning
from separatrix.estimators.folds import make_folds
from separatrix.estimators.inputs import as_features, as_targets
from separatrix.estimators.linear_base import LinearClassifier
from separatrix.estimators.linear_fit import (
    DEFAULT_TOLS,
    Objective,
    naming_bad_values,
    rows_in_memory,
)
from separatrix.estimators.linear_paths import Paths, automatic_axis
from separatrix.estimators.reporting import control_for
from separatrix.estimators.tuning import Axis, Search
from separatrix.models.checks import refuse_nonfinite


class TunedLinearClassifier(LinearClassifier):
    Cs: Any
    cv: Any
    scoring: Any
    verbose: int
    _automatic_scoring = "accuracy"
    best_params_: dict[str, float]

    def _estimator_at(self, *candidate: float) -> Any:
        """The plain estimator with these values of C and any other argument that is searched."""
        raise NotImplementedError

    def _shared_parameters(self, plain: Any) -> dict[str, Any]:
        own = self.get_params(deep=False)
        return {name: own[name] for name in plain.get_params() if name in own}

    def _search(
        self,
        data: tuple[Any, Any, Any, Any],
        objective: Objective,
        l1_ratios: list[float],
        keep_models: bool = False,
    ) -> tuple[Search, Paths]:
        """`data` is X, y, the sample weights and the groups. Sets what `GridSearchCV` would."""
        given, y, sample_weight, groups = data
        self.scoring_ = self._automatic_scoring if self.scoring == "auto" else self.scoring
        X = as_features(self, given, reset=True)
        targets = as_targets(y, X.shape[0], sample_weight, self.class_weight)
        refuse_nonfinite(X, self._column_names())  # here, while rows have the caller's numbers
        folds = make_folds(self.cv, given, y, groups, targets, self.class_weight)
        with team(self.n_jobs), naming_bad_values(X, self._column_names()):
            kept = X if targets.kept is None else X[targets.kept]

            def automatic() -> Axis:
                n_classes = len(targets.classes)
                rows = rows_in_memory(kept, targets.codes, targets.weights, n_classes, True)
                return automatic_axis(rows, objective.loss, l1_ratios)

            axes = [tuning.make_axis("C", self.Cs, automatic)]
            axes += [Axis("l1_ratio", l1_ratios)] * (len(l1_ratios) > 1)
            control = control_for(self, DEFAULT_TOLS[objective.loss])
            settings = objective, control, self.scoring_, self._estimator_at, keep_models
            paths = Paths(kept, targets, folds, *settings)
            found = tuning.search(axes, partial(self._evaluate, paths, axes))
        found.publish(self)
        tuning.warn_of_stopped_fits(paths.stopped)
        self.Cs_ = np.array(found.axes[0].values)
        return found, paths

    def _evaluate(self, paths: Paths, axes: list[Axis], candidates: Any) -> list[np.ndarray]:
        scores = paths.evaluate(candidates)
        if self.verbose:
            for candidate, by_fold in zip(candidates, scores, strict=True):
                params = {axis.name: value for axis, value in zip(axes, candidate, strict=True)}
                print(f"{params}  score {by_fold.mean():.6g}", flush=True)
        return scores

    def _refit(self, X: Any, y: Any, sample_weight: Any) -> None:
        """From a cold start, so that the model is the plain estimator's to the last digit."""
        final = self._estimator_at(*self.best_params_.values()).fit(X, y, sample_weight)
        tuning.adopt(self, final)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring` if one was chosen, as in `GridSearchCV`, and otherwise the accuracy."""
        if self.scoring in (None, "auto"):
            return super().score(X, y, sample_weight)
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        scorer = get_scorer(self.scoring)
        return scorer(self, X, y, **weighted)
