"""Fitting a kernel SVM at one C and gamma, from checked arguments to fitted attributes."""

from dataclasses import replace
from math import inf, isinf
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from separatrix.certificate import Certificate
from separatrix.errors import NotSeparableError
from separatrix.estimators import parameters as rules
from separatrix.estimators import svc_kernels
from separatrix.estimators.svc_calibration import calibrate
from separatrix.estimators.svc_inputs import TrainingSet, check_hard_margin, not_separable
from separatrix.estimators.svc_linear import LinearMachine
from separatrix.estimators.svc_machines import Costs, KernelMachine, Machine
from separatrix.estimators.svc_pairs import Pair, PairFit, earlier_fits, make_pairs, models_of
from separatrix.problems.kernels import Kernel
from separatrix.solvers.control import Control

DEFAULT_TOL = 1e-4

KERNEL_RULES = {name: rule for name, rule in rules.COMMON_RULES.items() if name != "warm_start"} | {
    "kernel": rules.one_of("rbf", "poly", "sigmoid", "linear", "precomputed")
    | rules.Rule("a callable", callable),
    "degree": rules.COUNT,
    "coef0": rules.number("a finite number", lambda value: abs(value) < inf, Real),
    "probability": rules.BOOLEAN,
    "cache_size": rules.POSITIVE,
    "decision_function_shape": rules.one_of("ovr", "ovo"),
}


def uses_gamma(estimator: Any) -> bool:
    return estimator.kernel in ("rbf", "poly", "sigmoid")


def kernel_of(estimator: Any, gamma: Any, X: Any, sample_weights: np.ndarray | None) -> Kernel:
    """A model takes a kernel function's values as precomputed ones."""
    name = "precomputed" if callable(estimator.kernel) else estimator.kernel
    gamma = svc_kernels.resolve_gamma(gamma, X, sample_weights) if uses_gamma(estimator) else 1.0
    return Kernel(name, gamma, int(estimator.degree), float(estimator.coef0))


def machine_for(estimator: Any, kernel: Kernel, data: TrainingSet, repeats: int) -> Machine:
    """For fitting every pair about `repeats` times."""
    cache_bytes = estimator.cache_size * 2.0**20
    if kernel.name == "linear":
        return LinearMachine(data.X, data.targets.codes, repeats, cache_bytes)
    function = estimator.kernel if callable(estimator.kernel) else None
    matrix = svc_kernels.training_matrix(kernel, function, data.X, cache_bytes)
    return KernelMachine(matrix, data.targets.codes, repeats, cache_bytes)


def fit_model(
    estimator: Any, data: TrainingSet, C: float, gamma: Any, control: Control, warm: bool = False
) -> None:
    """Solve every pair, and set the estimator's fitted attributes."""
    targets = data.targets
    kernel = kernel_of(estimator, gamma, data.X, targets.sample_weights)
    pairs, costs = make_pairs(targets.codes, len(targets.classes)), Costs(float(C), targets.weights)
    if isinf(C):
        check_hard_margin(kernel, data)
    machine = machine_for(estimator, kernel, data, 6 if estimator.probability else 1)
    starts = _starts(estimator, data, pairs) if warm else None
    try:
        paths = machine.fit_paths(pairs, costs.weights, [costs.C], control, starts)
    except NotSeparableError as error:
        raise not_separable(data, error.weights) from None
    fits, calibration = [path[0] for path in paths], None
    if estimator.probability:
        random = check_random_state(estimator.random_state or 0)
        priorities = random.random(len(targets.codes))
        calibration = calibrate(
            machine, pairs, fits, costs, targets.sample_weights, priorities, control
        )
    _publish(estimator, data, kernel, pairs, fits, calibration)


def _publish(
    estimator: Any,
    data: TrainingSet,
    kernel: Kernel,
    pairs: list[Pair],
    fits: list[PairFit],
    calibration: np.ndarray | None,
) -> None:
    (model,) = models_of(kernel, pairs, [[fit] for fit in fits], data.targets.codes)
    support = model.support
    if callable(estimator.kernel):
        vectors = svc_kernels.take_rows(data.X, support)
    elif kernel.name == "precomputed":
        vectors = np.empty((0, 0))
    else:
        vectors = data.X[support].astype(np.float64, copy=False)
    support = data.as_given(support).astype(np.int32)
    model = replace(model, support=support, support_vectors=vectors, calibration=calibration)
    estimator.model_ = model
    margins = [2 / fit.norm if fit.norm else inf for fit in fits]
    estimator.margin_ = margins[0] if len(fits) == 1 else np.array(margins)
    estimator.classes_, estimator.class_weight_ = data.targets.classes, data.targets.class_weights
    estimator.certificate_ = Certificate.total(fit.certificate for fit in fits)
    estimator.n_iter_ = np.array([fit.iterations for fit in fits], dtype=np.int32)
    estimator.fit_status_ = int(estimator.certificate_.status == "stopped")
    is_square = estimator.kernel == "precomputed"
    columns = (data.n_given,) if is_square else getattr(data.X, "shape", (0,))[1:]
    estimator.shape_fit_ = (data.n_given, *columns)
    estimator.gamma_ = kernel.gamma


def _starts(estimator: Any, data: TrainingSet, pairs: list[Pair]) -> list[PairFit] | None:
    """The last fit's multipliers, on the rows that have the same numbers."""
    model = getattr(estimator, "model_", None)
    if model is None or not np.array_equal(estimator.classes_, data.targets.classes):
        return None
    positions = np.full(max(data.n_given, estimator.shape_fit_[0]), -1)
    rows = np.arange(len(data.targets.codes))
    positions[data.as_given(rows)] = rows
    return earlier_fits(model, pairs, positions[model.support])
