"""What every tuner does around its search: routing metadata, dealing folds and sharing out time."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from separatrix.compute.clock import seconds_since
from separatrix.control import Control
from separatrix.estimators.model_selection.fold_scoring import Scoring
from separatrix.estimators.model_selection.folds import Fold, make_folds
from separatrix.estimators.model_selection.tuning import Axis, Candidate, Search, search
from separatrix.estimators.validation.inputs import Targets

_SEARCH_SHARE = 0.75  # of `max_time`; the final fit gets the rest


class FitArguments(NamedTuple):
    """As the caller gave them."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    metadata: dict[str, Any]


class Trials(NamedTuple):
    """How each candidate is tried. `stopped` gathers the C of each fit that fell short."""

    folds: list[Fold]
    scoring: Scoring
    control: Control
    stopped: list[float]
    is_verbose: bool


def _is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def _makes_requests(consumer: Any) -> bool:
    return hasattr(consumer, "get_metadata_routing")


class Tuner:
    """A scorer's name or a number of folds can't ask for metadata, and gets it without asking."""

    __metadata_request__fit: ClassVar = {"groups": True}
    _automatic_scoring = "accuracy"

    cv: Any
    scoring: Any
    class_weight: Any
    max_time: float | None
    verbose: int

    def get_metadata_routing(self) -> MetadataRouter:
        """The tuner's own requests, and those of its splitter and its scorer."""
        to_splitter = MethodMapping().add(caller="fit", callee="split")
        to_scorer = MethodMapping().add(caller="fit", callee="score")
        to_scorer.add(caller="score", callee="score")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=to_splitter)
        return router.add(scorer=self.scoring, method_mapping=to_scorer)

    def _routed(self, method: str, metadata: dict[str, Any], **usual: Any) -> Any:
        """None if routing is off."""
        if _is_routing():
            given = {name: value for name, value in usual.items() if value is not None}
            return process_routing(self, method, **metadata, **given)
        if metadata:
            raise ValueError(
                f"{type(self).__name__}.{method} got {sorted(metadata)}, which is only supported "
                "if enable_metadata_routing=True. Set that with sklearn.set_config."
            )
        return None

    def _trials(self, given: FitArguments, targets: Targets, control: Control) -> Trials:
        """`control` holds the limits of the whole fit."""
        X, y, sample_weight, groups, metadata = given
        routed = self._routed("fit", metadata, sample_weight=sample_weight, groups=groups)
        is_automatic = self.scoring in ("auto", "warn")
        self.scoring_ = self._automatic_scoring if is_automatic else self.scoring
        scoring, to_splitter = Scoring(self.scoring_), {}
        if routed is not None and _makes_requests(self.scoring):
            scoring = Scoring(self.scoring, dict(routed["scorer"]["score"]), sample_weight)
        if routed is not None and _makes_requests(self.cv):
            to_splitter = dict(routed["splitter"]["split"])
            groups = to_splitter.pop("groups", None)
        folds = make_folds(self.cv, X, y, groups, targets, self.class_weight, **to_splitter)
        limits = replace(control, listener=None, max_time=_SEARCH_SHARE * control.max_time)
        return Trials(folds, scoring, limits, [], bool(self.verbose))

    def _run_search(
        self,
        axes: list[Axis],
        evaluate: Callable[[list[Candidate]], Any],
        trials: Trials,
        one_standard_error: bool = False,
    ) -> Search:
        """Sets what `GridSearchCV` would."""
        found = search(axes, evaluate if trials.folds else None, trials.control.out_of_time)
        found.publish(self, one_standard_error)
        if found.is_cut_short and trials.folds:
            _warn(
                f"The search was cut short at {_SEARCH_SHARE:.0%} of max_time={self.max_time:g} s, "
                "so its choice may be poor. Increase max_time."
            )
        if trials.stopped:
            _warn(
                f"{len(trials.stopped)} fits of the search failed to converge, and were scored as "
                f"they stood. The first had C={min(trials.stopped):g}."
            )
        return found

    def _time_left(self, control: Control) -> float | None:
        """For the final fit."""
        if self.max_time is None:
            return None
        left = self.max_time - seconds_since(control.started)
        return max(left, (1 - _SEARCH_SHARE) * self.max_time)

    def _adopt(self, final: Any) -> None:
        """Make the fitted attributes of the plain estimator `final` the tuner's own."""
        parameters = final.get_params(deep=False)
        vars(self).update({k: value for k, value in vars(final).items() if k not in parameters})

    def _score_by_scoring(
        self, X: Any, y: Any, sample_weight: Any, metadata: dict[str, Any]
    ) -> float | None:
        """None where no scoring was chosen."""
        routed = self._routed("score", metadata, sample_weight=sample_weight)
        if self.scoring in (None, "auto", "warn"):
            return None
        extras = {} if sample_weight is None else {"sample_weight": sample_weight}
        if routed is not None and _makes_requests(self.scoring):
            extras = routed["scorer"]["score"]
        return get_scorer(self.scoring)(self, X, y, **extras)


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
