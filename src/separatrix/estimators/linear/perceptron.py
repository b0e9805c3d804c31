"""The sigmoid perceptron."""

import warnings
from itertools import islice
from math import inf, log
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from separatrix.compute.threads import team
from separatrix.control import Control
from separatrix.data.blocks import MemoryRows, Rows
from separatrix.data.dense import DenseMatrix
from separatrix.data.moments import Moments
from separatrix.estimators.linear.base import ProbabilisticClassifier
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.estimators.linear.weightless import lags, lone_class_fit, narrowed
from separatrix.estimators.reporting import control_for
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.inputs import Given, as_batch_targets, as_features, is_dask
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.linear import perceptron as descent
from separatrix.linear.problem import Problem
from separatrix.models.checks import refuse_nonfinite

_RULES = rules.COMMON_RULES | {
    "learning_rate": rules.one_of("auto") | rules.POSITIVE,
    "batch_size": rules.NONE | rules.POSITIVE_COUNT,
    "shuffle": rules.one_of("auto") | rules.BOOLEAN,
    "fit_intercept": rules.BOOLEAN,
    "max_iter": rules.COUNT,
}

_PATIENCE = 10  # epochs over which the loss must keep moving
_DIVERGED = 10.0  # times the loss of zero weights
_STEPS_BEFORE_SLOWING = 100


class SigmoidPerceptron(ProbabilisticClassifier):
    """One sigmoid unit, trained by gradient descent on the mean log loss from zero weights.

    A step is ``w += rate × (t - p) x`` and ``b += rate × (t - p)``, averaged over the batch, where
    ``p = σ(w·x + b)`` and t is 0 or 1. Three or more classes use softmax. There is no penalty and
    no certificate: `LogisticRegression` gives the proven optimum of the same model.

    Parameters
    ----------
    learning_rate : float or "auto", default="auto"
        A number takes exactly those steps, on the data as given. "auto" takes them as if the
        columns were standardised, at a rate that adapts so that the loss never rises.
    batch_size : int, optional
        Rows in each step: by default all, and 1 for stochastic descent.
    max_iter : int, default=1000
        The most epochs.
    tol : float, optional
        Stop once the loss moves less than this in an epoch, over ten epochs. The default is 1e-5
        with "auto". A numeric rate runs all `max_iter` epochs unless `tol` is given.
    shuffle : bool or "auto", default="auto"
        Whether each epoch's batches come in a new order. "auto" does so with the automatic rate.
    random_state : int or RandomState, optional
        Seeds the shuffling. None is the same as 0, so fits repeat.
    fit_intercept, class_weight, max_time, verbose, warm_start, n_jobs
        As in `LogisticRegression`.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    loss_curve_ : list of float
        The mean log loss after each epoch.
    n_iter_ : int
        The epochs run.
    n_rounds_, n_bytes_ : int
        Only after a fit on Dask: the passes over the rows, and the bytes that they exchanged.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a data frame.
    """

    def __init__(
        self,
        learning_rate: float | str = "auto",
        *,
        batch_size: int | None = None,
        max_iter: int = 1000,
        tol: float | None = None,
        shuffle: bool | str = "auto",
        random_state: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        max_time: float | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_time = max_time
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @property
    def _automatic(self) -> bool:
        return self.learning_rate == "auto"

    def _may_centre(self) -> bool:
        return bool(self.fit_intercept) and self._automatic

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from the rows of `X`. Raises a ValueError if a numeric rate diverges."""
        rules.check_parameters(self, _RULES)
        control = control_for(self, 1e-5 if self._automatic else 0.0)
        with all_or_nothing(self):
            inputs = self._checked(X, y, sample_weight)
            with self._training_rows(inputs) as (rows, targets), np.errstate(all="ignore"):
                settled = self._fit_rows(rows, targets.given, control)
        if self._automatic and control.tol and not settled:
            limit = "max_time" if control.out_of_time() else "max_iter"
            message = f"The loss was still falling when the fit reached {limit}. Increase {limit}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _fit_rows(self, rows: Rows, given: Given, control: Control) -> bool:
        """Returns whether the loss has settled."""
        total = float(rows.class_costs.sum())
        moments = Moments.of(rows) if self._automatic else None
        if rows.n_classes == 1:
            model, losses, settled = lone_class_fit(rows)[:2], [0.0], True
        else:
            problem = self._problem(rows)
            start = self._warm_start(rows, given)
            parameters = np.zeros(problem.shape) if start is None else problem.start_from(*start)
            batching = self._batching(self._seed(), total / rows.n_rows)
            epochs = self._epochs(problem, parameters, moments, batching, control)
            parameters, losses, settled = self._follow(epochs, parameters, control)
            self._check_for_divergence(losses, rows.n_classes, parameters)
            model = problem.model_of(parameters)
        self._set_model(*model, given)
        self.loss_curve_, self.n_iter_ = losses, len(losses)
        self._rows_seen, self._cost_seen = rows.n_rows, total
        self._moments = None if moments is None else list(moments)
        return settled

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows. The first call needs `classes`, unless `y` has them all."""
        rules.check_parameters(self, _RULES)
        if is_dask(X):
            raise TypeError(
                "partial_fit takes one batch in memory. For Dask input, call fit; with "
                "warm_start=True and max_iter=1, each call runs one more epoch."
            )
        with all_or_nothing(self):
            loss = self._run_epoch(X, y, classes, sample_weight)
            self.n_iter_ = len(self.loss_curve_) + 1
            self.loss_curve_.append(loss)  # in place, and so last
        return self

    def _run_epoch(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> float:
        first = not hasattr(self, "coef_")
        X = as_features(self, X, reset=first)
        refuse_nonfinite(X, self._column_names())
        known = None if first else self.classes_
        targets = as_batch_targets(y, X.shape[0], sample_weight, self.class_weight, classes, known)
        n_classes, control = len(targets.classes), Control(tol=0.0)
        X = X if targets.kept is None else X[targets.kept]
        if first:
            coef = np.zeros((1 if n_classes == 2 else n_classes, X.shape[1]))
            start, curve, rows_seen, cost_seen = (coef, np.zeros(len(coef))), [], 0, 0.0
        else:
            start = self._dense_coef(), self.intercept_ + lags(self._present, n_classes)
            curve, rows_seen, cost_seen = self.loss_curve_, self._rows_seen, self._cost_seen
        present = targets.given.present if first else self._present
        if present is not None:  # a class stays out until some batch gives it weight
            present = np.union1d(present, targets.codes)
            present = None if len(present) == n_classes else present
        start = start[0], start[1] - lags(present, n_classes) * bool(self.fit_intercept)
        with team(self.n_jobs), np.errstate(all="ignore"):
            rows = rows_in_memory(X, targets.codes, targets.weights, n_classes, self._may_centre())
            moments, stretch = None, 1.0
            if self._automatic:
                rows, moments, stretch = self._restandardised(
                    rows, None if first else self._moments
                )
            problem = self._problem(rows)
            parameters = problem.start_from(*start)
            parameters[:-1] = (stretch * parameters[:-1].T).T
            rows_seen, cost_seen = rows_seen + rows.n_rows, cost_seen + targets.weights.sum()
            batching = self._batching(self._seed(len(curve)), cost_seen / rows_seen)
            if moments is None:
                epochs = self._epochs(problem, parameters, None, batching, control)
            else:
                steps = rows_seen / min(self.batch_size or inf, rows.n_rows)
                slowdown = (1.0 + steps / _STEPS_BEFORE_SLOWING) ** -0.5
                epochs = descent.adaptive_epochs(
                    problem, parameters, moments, slowdown, batching, control
                )
            # An automatic epoch that would raise the loss is undone, and tried at a lower rate.
            for moved, loss in islice(epochs, 20):  # noqa: B007
                if moved is not parameters:
                    break
            parameters = moved
        self._check_for_divergence([loss], n_classes, parameters)
        given = targets.given._replace(present=present)
        coef, intercept = (
            narrowed(each, given, self._score_share) for each in problem.model_of(parameters)
        )
        if present is not None and len(present) == 1:
            coef, intercept = np.zeros_like(coef), np.zeros_like(intercept)
        self._set_model(coef, intercept, given)
        self.loss_curve_, self._rows_seen, self._cost_seen = curve, rows_seen, float(cost_seen)
        self._moments = None if moments is None else list(moments)
        return float(loss)

    def _restandardised(
        self, rows: MemoryRows, earlier: list[Any] | None
    ) -> tuple[MemoryRows, Moments, Any]:
        """The rows about the running mean, the running moments, and a factor for each weight.

        The factor keeps each weight's size in standard units. Without it, a spread that the first
        few rows understated would leave a huge weight behind.
        """
        moments, stretch = Moments.of(rows), np.ones(rows.n_columns)
        if earlier is not None:
            before = Moments(*earlier)
            moments = before.merged(moments)
            ratios = before.variance / np.maximum(moments.variance, 1e-300)
            stretch = np.sqrt(np.where(before.variance > 0, np.minimum(ratios, 1.0), 1.0))
        matrix = rows.block.matrix
        if isinstance(matrix, DenseMatrix) and self.fit_intercept:
            block = rows.block._replace(matrix=DenseMatrix(matrix.values, moments.mean))
            rows = MemoryRows(block, rows.n_classes)
        return rows, moments, stretch

    def _problem(self, rows: Rows) -> Problem:
        return Objective("logistic", inf, fit_intercept=bool(self.fit_intercept)).on(rows)

    def _seed(self, calls: int = 0) -> Any:
        if isinstance(self.random_state, np.random.RandomState):
            return self.random_state
        return (int(self.random_state or 0) + calls) % 2**32

    def _batching(self, seed: Any, mean_cost: float) -> descent.Batching:
        shuffle = self._automatic if self.shuffle == "auto" else self.shuffle
        shuffler = check_random_state(seed) if shuffle and self.batch_size else None
        return descent.Batching(
            self.batch_size and int(self.batch_size), shuffler, float(mean_cost)
        )

    def _epochs(
        self,
        problem: Problem,
        parameters: np.ndarray,
        moments: Moments | None,
        batching: descent.Batching,
        control: Control,
    ) -> descent.Epochs:
        if moments is None:
            rate = float(self.learning_rate)
            return descent.textbook_epochs(problem, parameters, rate, batching, control)
        if batching.size is None:
            return descent.standardised_epochs(problem, parameters, moments, control)
        return descent.adaptive_epochs(problem, parameters, moments, 1.0, batching, control)

    def _follow(
        self, epochs: descent.Epochs, parameters: np.ndarray, control: Control
    ) -> tuple[np.ndarray, list[float], bool]:
        """The last parameters, each epoch's loss, and whether the loss had settled."""
        losses: list[float] = []
        for parameters, loss in islice(epochs, self.max_iter):
            losses.append(float(loss))
            control.record(loss, np.nan)
            recent = losses[-_PATIENCE - 1 :]
            if len(recent) > _PATIENCE and max(recent) - min(recent) < _PATIENCE * control.tol:
                return parameters, losses, True
            if not loss < inf or control.out_of_time():
                break
        return parameters, losses, not control.exhausted()

    def _check_for_divergence(
        self, losses: list[float], n_classes: int, parameters: np.ndarray
    ) -> None:
        if self._automatic or not losses:
            return
        if not (losses[-1] <= _DIVERGED * log(n_classes) and np.isfinite(parameters).all()):
            raise ValueError(
                f"Gradient descent diverged: learning_rate={self.learning_rate:g} took the mean "
                f"loss to {losses[-1]:.3g}, where zero weights have {log(n_classes):.3g}. Lower "
                'the rate, scale the columns, or use learning_rate="auto".'
            )
