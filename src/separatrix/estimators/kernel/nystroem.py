"""An RBF classifier for more rows than the exact one can take."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from separatrix.certificate import ApproximateCertificate
from separatrix.compute.threads import team
from separatrix.estimators.kernel.kernels import GAMMA, resolve_gamma
from separatrix.estimators.kernel.landmarks import (
    draw_from_parts,
    earliest,
    gamma_of_parts,
    waiting_times,
    with_features,
)
from separatrix.estimators.lazy import DaskScoring, lazy_on_dask
from separatrix.estimators.linear.partitioned import comes_in_parts, forget_traffic, rows_in_parts
from separatrix.estimators.linear.svc import LinearSVC
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.inputs import as_features, as_targets
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.models.checks import refuse_nonfinite
from separatrix.models.nystroem import nystroem_features, nystroem_scores, orthonormal_basis
from separatrix.models.scores import top_class

_MOST_COMPONENTS = 20_000
_MOST_FLOAT64_CELLS = 1 << 24

_PASSED_ON = ("C", "loss", "tol", "class_weight", "verbose", "max_iter", "max_time", "n_jobs")
RULES = {name: rule for name, rule in rules.COMMON_RULES.items() if name != "warm_start"} | {
    "C": rules.POSITIVE,
    "gamma": GAMMA,
    "loss": rules.one_of("hinge", "squared_hinge"),
    "n_components": rules.number(
        f"an integer from 1 to {_MOST_COMPONENTS:,}", lambda n: 0 < n <= _MOST_COMPONENTS, Integral
    ),
}


class NystroemSVC(DaskScoring, BaseEstimator):
    """A linear SVM on Nyström features of the RBF kernel. Time grows linearly with the rows.

    It approximates `SVC`: the model may use only `n_components` landmark rows, drawn at random.
    Its certificate proves the optimum among such models, and says nothing of the exact kernel's.
    Many classes go one against the rest. The features take 4 bytes × rows × `n_components`.

    Parameters
    ----------
    C : float, default=1.0
    gamma : {"scale", "auto"} or float, default="scale"
        As in `SVC`.
    n_components : int, default=500
        The landmarks to draw. More come closer to the exact model.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        "hinge" is the loss of `SVC`, and is slower.
    random_state : int or RandomState, default=None
        Draws the landmarks. None is the same as 0.
    tol, class_weight, verbose, max_iter, max_time, n_jobs
        As in `LinearSVC`. The limits count from when the features are ready.

    Attributes
    ----------
    certificate_ : ApproximateCertificate
        Its `problem` says in words what was solved.
    landmarks_ : ndarray or CSR matrix of shape (n_landmarks, n_features)
        Without those that add nothing to the span of the others.
    basis_ : ndarray of shape (n_landmarks, n_landmarks)
        The features are K(X, landmarks_) @ basis_.
    linear_ : LinearSVC
        The model of those features.
    landmark_coef_ : ndarray of shape (n_landmarks, n_scores)
        The scores are K(X, landmarks_) @ landmark_coef_ + intercept_.
    n_rounds_, n_bytes_ : int
        Only after a fit on Dask, as in `LinearSVC`.
    gamma_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        gamma: float | str = "scale",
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
        self.C = C
        self.gamma = gamma
        self.n_components = n_components
        self.loss = loss
        self.tol = tol
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw the landmarks, map the dense or sparse rows, and fit the linear model."""
        rules.check_parameters(self, RULES)
        with all_or_nothing(self):
            if comes_in_parts(X, sample_weight, self.class_weight):
                self._fit_parts(X, y, sample_weight)
            else:
                self._fit_in_memory(X, y, sample_weight)
        return self

    def _fit_in_memory(self, X: Any, y: Any, sample_weight: Any) -> None:
        forget_traffic(self)
        X = as_features(self, X, reset=True)
        refuse_nonfinite(X, getattr(self, "feature_names_in_", None))
        targets = as_targets(y, X.shape[0], sample_weight, self.class_weight)
        with team(self.n_jobs):
            self._choose_basis(
                X if targets.kept is None else X[targets.kept], targets.sample_weights
            )
            dtype = self._feature_type(X.shape[0])
            features = nystroem_features(X, self.landmarks_, self.gamma_, self.basis_, dtype)
        self._keep(self._linear_model().fit(features, y, sample_weight), dtype)

    def _fit_parts(self, X: Any, y: Any, sample_weight: Any) -> None:
        """The same landmarks as in memory. The features are made where their rows lie."""
        in_parts = rows_in_parts(self, X, y, sample_weight, centred=False)
        with team(self.n_jobs), in_parts as (rows, targets):
            rows.check_values()
            self.gamma_ = gamma_of_parts(self.gamma, rows, targets)
            drawn = draw_from_parts(rows, targets, self._seed(), self.n_components)
            self.landmarks_, self.basis_ = orthonormal_basis(drawn.astype(np.float64), self.gamma_)
            dtype = self._feature_type(targets.given.n_rows)
            mapping = {"landmarks": self.landmarks_, "gamma": self.gamma_, "basis": self.basis_}
            features = partial(nystroem_features, **mapping, dtype=dtype)
            linear = self._linear_model()
            if rows.n_classes == 1:  # one row of each class stands for them all
                classes = targets.given.classes
                blank = np.zeros((len(classes), len(self.basis_)))
                linear.fit(blank, classes, classes == targets.classes[0])
            else:
                linear.fit(with_features(rows, targets, features), None)
                linear._make_room_for(targets.given)
            self._keep(linear, dtype)

    def _feature_type(self, n_rows: int) -> type:
        return np.float32 if n_rows * len(self.basis_) > _MOST_FLOAT64_CELLS else np.float64

    def _seed(self) -> int:
        random = check_random_state(0 if self.random_state is None else self.random_state)
        return int(random.randint(2**31 - 1))

    def _choose_basis(self, X: Any, sample_weights: np.ndarray | None) -> None:
        """From rows that stand for the whole training set."""
        self.gamma_ = resolve_gamma(self.gamma, X, sample_weights)
        weights = np.ones(X.shape[0]) if sample_weights is None else sample_weights
        drawn = earliest(waiting_times(self._seed(), 0, weights), self.n_components)
        self.landmarks_, self.basis_ = orthonormal_basis(X[drawn].astype(np.float64), self.gamma_)

    def _linear_model(self) -> LinearSVC:
        return LinearSVC(**{name: getattr(self, name) for name in _PASSED_ON})

    def _keep(self, linear: LinearSVC, dtype: type) -> None:
        self.linear_ = linear
        self.classes_, self.n_iter_ = linear.classes_, linear.n_iter_
        self.method_ = linear.method_
        self.landmark_coef_, self.intercept_ = self.basis_ @ linear.coef_.T, linear.intercept_
        problem = (
            f"the linear SVM on {len(self.basis_):,} Nyström features in {np.dtype(dtype)}, "
            "not the exact RBF kernel's"
        )
        self.certificate_ = ApproximateCertificate(**vars(linear.certificate_), problem=problem)

    @lazy_on_dask
    def decision_function(self, X: Any) -> np.ndarray:
        """The scores: one a row for two classes, or else one for each class."""
        check_is_fitted(self)
        return nystroem_scores(as_features(self, X, reset=False), vars(self))

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The class with the top score."""
        scores = self.decision_function(X)
        return self.classes_[top_class(scores)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
