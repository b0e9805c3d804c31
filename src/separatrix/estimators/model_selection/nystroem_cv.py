"""The approximate RBF classifier with C and gamma chosen by cross-validation."""

from copy import copy
from functools import partial
from typing import Any, Self

from separatrix.compute.threads import team
from separatrix.control import Control
from separatrix.estimators.kernel import nystroem
from separatrix.estimators.kernel.kernels import resolve_gamma
from separatrix.estimators.kernel.nystroem import NystroemSVC
from separatrix.estimators.linear.fit import DEFAULT_TOLS, Objective
from separatrix.estimators.linear.svc import LinearSVC
from separatrix.estimators.model_selection import tuning
from separatrix.estimators.model_selection.fold_scoring import Scorer
from separatrix.estimators.model_selection.linear_paths import FoldModels, LinearPath
from separatrix.estimators.model_selection.tuner import FitArguments, Trials, Tuner
from separatrix.estimators.model_selection.walk import Walk
from separatrix.estimators.reporting import control_for
from separatrix.estimators.validation.inputs import Targets, as_features, as_targets
from separatrix.estimators.validation.parameters import check_parameters, fixed_seed
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.models.checks import refuse_nonfinite
from separatrix.models.nystroem import nystroem_features

_SHARED = {name: rule for name, rule in nystroem.RULES.items() if name not in ("C", "gamma")}
_RULES = _SHARED | tuning.TUNING_RULES | {"Cs": tuning.GRID, "gammas": tuning.GRID}
_STEP = 4.0


class NystroemSVCCV(Tuner, NystroemSVC):
    """`NystroemSVC` with C and gamma chosen by cross-validation, then fitted on all rows.

    The folds share the landmarks, which are drawn from all rows without regard to their labels.
    So each gamma's features are computed once.

    Parameters
    ----------
    Cs, gammas, cv, scoring, max_time
        As in `SVCCV`. A scorer is shown the features and their linear model.
    n_components, loss, tol, class_weight, verbose, max_iter, random_state, n_jobs
        As in `NystroemSVC`.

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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **metadata: Any
    ) -> Self:
        """Search, then fit. Rows with the same entry in `groups` stay in the same fold.

        `metadata` is for the splitter and the scorer, with scikit-learn's metadata routing on.
        """
        check_parameters(self, _RULES)
        tuning.refuse_hard_margin(self.Cs)
        control = control_for(self, DEFAULT_TOLS[self.loss])
        template = NystroemSVC(**{name: getattr(self, name) for name in _SHARED})
        template.random_state = fixed_seed(self.random_state)
        with all_or_nothing(self):
            self._search(FitArguments(X, y, sample_weight, groups, metadata), template, control)
            self.C_ = self.best_params_["C"]
            template.set_params(**self.best_params_, max_time=self._time_left(control))
            self._adopt(template.fit(X, y, sample_weight))
        return self

    def _search(self, given: FitArguments, template: NystroemSVC, control: Control) -> None:
        X = as_features(self, given.X, reset=True)
        refuse_nonfinite(X, getattr(self, "feature_names_in_", None))
        targets = as_targets(given.y, X.shape[0], given.sample_weight, self.class_weight)
        trials = self._trials(given, targets, control)
        X = X if targets.kept is None else X[targets.kept]
        with team(self.n_jobs):
            gamma = resolve_gamma("scale", X, targets.sample_weights)
            Cs = partial(tuning.geometric_axis, "C", 1.0, _STEP, range(-1, 3))
            gammas = partial(tuning.geometric_axis, "gamma", gamma, _STEP, range(-1, 2))
            axes = [
                tuning.make_axis("C", self.Cs, Cs),
                tuning.make_axis("gamma", self.gammas, gammas, gamma),
            ]
            walk = Walk(trials, ["C", "gamma"], partial(_path_at, template, X, targets, trials))
            self._run_search(axes, walk.evaluate, trials)


def _path_at(
    template: NystroemSVC, X: Any, targets: Targets, trials: Trials, gamma: float
) -> LinearPath:
    def linear_at(C: float) -> LinearSVC:
        return template._linear_model().set_params(C=C)

    plain = copy(template).set_params(gamma=gamma)
    plain._choose_basis(X, targets.sample_weights)
    dtype = plain._feature_type(X.shape[0])
    features = nystroem_features(X, plain.landmarks_, gamma, plain.basis_, dtype)
    scorer = Scorer(trials.scoring, targets, features.__getitem__)
    objective = Objective(plain.loss, 1.0)
    return LinearPath(features, targets, trials, scorer, objective, linear_at, FoldModels(True))
