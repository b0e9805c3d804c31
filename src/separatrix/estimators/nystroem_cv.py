"""The approximate RBF classifier with C and gamma chosen by cross-validation."""

from functools import partial
from itertools import groupby
from typing import Any, Self

import numpy as np

from separatrix.compute.threads import team
from separatrix.estimators import nystroem, tuning
from separatrix.estimators.folds import Fold, make_folds
from separatrix.estimators.inputs import Targets, as_features, as_targets
from separatrix.estimators.linear_fit import DEFAULT_TOLS, Objective
from separatrix.estimators.linear_paths import Paths
from separatrix.estimators.linear_svc import LinearSVC
from separatrix.estimators.nystroem import NystroemSVC
from separatrix.estimators.parameters import check_parameters
from separatrix.estimators.reporting import control_for
from separatrix.estimators.svc_kernels import resolve_gamma
from separatrix.estimators.tuning import Candidate
from separatrix.models.checks import refuse_nonfinite
from separatrix.models.nystroem import nystroem_features

_SHARED = {name: rule for name, rule in nystroem.RULES.items() if name not in ("C", "gamma")}
_RULES = _SHARED | tuning.TUNING_RULES | {"Cs": tuning.GRID, "gammas": tuning.GRID}
_STEP = 4.0


class NystroemSVCCV(NystroemSVC):
    """`NystroemSVC` with C and gamma chosen by cross-validation, then fitted on all rows.

    The folds share the landmarks, which are drawn from all rows without regard to their labels.
    So each gamma's features are computed once.

    Parameters
    ----------
    Cs, gammas, cv, scoring
        As in `SVCCV`. A scorer is shown the features and their linear model.
    n_components, loss, tol, class_weight, verbose, max_iter, max_time, random_state, n_jobs
        As in `NystroemSVC`. The limits are those of each single fit.

    Attributes
    ----------
    C_, gamma_, cv_results_, best_params_, best_score_, best_index_, n_splits_
        As in `SVCCV`.
    certificate_, landmarks_, ...
        Those of `NystroemSVC`, for the final fit.
    """

    best_params_: dict[str, float]

    def __init__(
        self,
        *,
        Cs: Any = "auto",
        gammas: Any = "auto",
        cv: Any = None,
        scoring: Any = None,
        n_components: int = 500,
        loss: str = "squared_hinge",
        tol: float | None = None,
        class_weight: Any = None,
        verbose: int = 0,
        max_iter: int | None = 10_000,
        max_time: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.n_components = n_components
        self.loss = loss
        self.tol = tol
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then fit. Rows with the same entry in `groups` stay in the same fold."""
        check_parameters(self, _RULES)
        tuning.refuse_hard_margin(self.Cs)
        rows = as_features(self, X, reset=True)
        refuse_nonfinite(rows, getattr(self, "feature_names_in_", None))
        targets = as_targets(y, rows.shape[0], sample_weight, self.class_weight)
        folds = make_folds(self.cv, X, y, groups, targets, self.class_weight)
        rows = rows if targets.kept is None else rows[targets.kept]
        stopped: list[float] = []
        with team(self.n_jobs):
            gamma = resolve_gamma("scale", rows, targets.sample_weights)
            Cs = partial(tuning.geometric_axis, "C", 1.0, _STEP, range(-1, 3))
            gammas = partial(tuning.geometric_axis, "gamma", gamma, _STEP, range(-1, 2))
            axes = [
                tuning.make_axis("C", self.Cs, Cs),
                tuning.make_axis("gamma", self.gammas, gammas, gamma),
            ]
            tuning.search(axes, partial(self._evaluate, rows, targets, folds, stopped)).publish(
                self
            )
        tuning.warn_of_stopped_fits(stopped)
        self.C_ = self.best_params_["C"]
        tuning.adopt(self, self._plain(**self.best_params_).fit(X, y, sample_weight))
        return self

    def _plain(self, **chosen: float) -> NystroemSVC:
        return NystroemSVC(**{name: getattr(self, name) for name in _SHARED}).set_params(**chosen)

    def _evaluate(
        self,
        X: Any,
        targets: Targets,
        folds: list[Fold],
        stopped: list[float],
        candidates: list[Candidate],
    ) -> list[np.ndarray]:
        def linear_at(C: float) -> LinearSVC:
            return self._plain(C=C)._linear_model()

        settings = Objective(self.loss, 1.0), control_for(self, DEFAULT_TOLS[self.loss])
        scores: dict[Candidate, np.ndarray] = {}
        for gamma, group in groupby(sorted(candidates, key=lambda c: c[::-1]), lambda c: c[1]):
            path, plain = list(group), self._plain(gamma=gamma)
            plain._choose_basis(X, targets.sample_weights)
            dtype = plain._feature_type(X.shape[0])
            features = nystroem_features(X, plain.landmarks_, gamma, plain.basis_, dtype)
            paths = Paths(features, targets, folds, *settings, self.scoring, linear_at, False)
            scores.update(zip(path, paths.evaluate([each[:1] for each in path]), strict=True))
            stopped += paths.stopped
        return [scores[candidate] for candidate in candidates]
