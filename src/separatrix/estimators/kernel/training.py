"""Fitting a kernel SVM at one C and gamma, from checked arguments to fitted attributes."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import signature
from math import inf, isinf
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from separatrix.control import Control
from separatrix.errors import NotSeparableError
from separatrix.estimators.kernel import kernels as svc_kernels
from separatrix.estimators.kernel.calibration import calibrations, uncalibrated
from separatrix.estimators.kernel.inputs import TrainingSet, check_hard_margin, not_separable
from separatrix.estimators.kernel.linear import LinearMachine, linear_matrix
from separatrix.estimators.kernel.machines import KernelMachine, Machine
from separatrix.estimators.kernel.one_against_one import Solved, fit_pairs
from separatrix.estimators.kernel.pairs import Pair, Sample, earlier_fit
from separatrix.estimators.validation import parameters as rules
from separatrix.kernel.dual import Solution
from separatrix.kernel.matrix import KernelMatrix
from separatrix.problems.kernels import TERMS, WITH_GAMMA, Kernel

DEFAULT_TOL = 1e-4
CALIBRATED_FITS = 6  # of each pair: the model's own, and five folds

KERNEL_RULES = rules.without(rules.COMMON_RULES, "warm_start") | {
    "kernel": rules.one_of(*TERMS, "linear", "precomputed") | rules.Rule("a callable", callable),
    "degree": rules.COUNT,
    "coef0": rules.number("a finite number", lambda value: abs(value) < inf, Real),
    "probability": rules.or_unset(rules.BOOLEAN),
    "cache_size": rules.POSITIVE,
    "decision_function_shape": rules.one_of("ovr", "ovo"),
}
ONE_FIT_RULES = {  # which a tuner lacks
    "gamma": svc_kernels.GAMMA,
    "shrinking": rules.BOOLEAN,
    "warm_start": rules.BOOLEAN,
}


def is_calibrated(estimator: Any) -> bool:
    return bool(estimator.probability) and estimator.probability != "deprecated"


def refuse_unused(estimator: Any) -> None:
    """A kernel function gets only the rows, even if it has arguments with the names of ours."""
    if not callable(estimator.kernel):
        return
    names = {"gammas"}
    with suppress(ValueError):  # a built-in function may have no signature
        names.update(signature(estimator.kernel).parameters)
    for name, default in {"gammas": "auto", "gamma": "scale", "degree": 3, "coef0": 0}.items():
        value: Any = getattr(estimator, name, default)
        if name in names and (np.ndim(value) or value != default):
            raise ValueError(
                f"{name}={value!r} would have no effect, because the kernel is a function. Bind "
                "its arguments to it, as in functools.partial(kernel, gamma=0.1)."
            )


def uses_gamma(estimator: Any) -> bool:
    return estimator.kernel in WITH_GAMMA


def kernel_of(estimator: Any, gamma: Any, X: Any, sample_weights: np.ndarray | None) -> Kernel:
    """A model takes a kernel function's values as precomputed ones."""
    name = "precomputed" if callable(estimator.kernel) else estimator.kernel
    gamma = (
        svc_kernels.resolve_gamma(gamma, X, sample_weights, name) if uses_gamma(estimator) else 1.0
    )
    return Kernel(name, gamma, int(estimator.degree), float(estimator.coef0))


def machine_for(
    estimator: Any, kernel: Kernel, data: TrainingSet, repeats: int, control: Control
) -> Machine:
    """For fitting every pair about `repeats` times."""
    settings = data.targets.codes, repeats, estimator.cache_size * 2.0**20, control
    nu = getattr(estimator, "nu", None)
    if kernel.name == "linear":
        return LinearMachine(data.X, *settings, nu)
    return KernelMachine(matrix_for(estimator, kernel, data.X), *settings, nu)


def matrix_for(estimator: Any, kernel: Kernel, X: Any) -> KernelMatrix:
    if kernel.name == "linear":
        return linear_matrix(X, X.shape[0])
    function = estimator.kernel if callable(estimator.kernel) else None
    return svc_kernels.training_matrix(kernel, function, X, estimator.cache_size * 2.0**20)


def fit_model(
    estimator: Any,
    data: TrainingSet,
    C: float,
    gamma: Any,
    control: Control,
    random_state: Any,
    warm: bool = False,
) -> bool:
    """Solve every pair, and set the fitted attributes. False if calibration ran out of time."""
    targets, Cs = data.targets, [float(C)]
    kernel = kernel_of(estimator, gamma, data.X, targets.sample_weights)
    present, n_classes = targets.given.present, len(targets.given.classes)
    codes = targets.codes if present is None else present[targets.codes]
    sample = Sample(
        np.arange(len(codes)), codes, targets.weights, targets.sample_weights, n_classes
    )
    if isinf(C):
        check_hard_margin(kernel, data)
    repeats = CALIBRATED_FITS if is_calibrated(estimator) else 1
    machine = machine_for(estimator, kernel, data, repeats, control)
    start_for = earlier_fits(estimator, data) if warm else None
    try:
        (solved,) = fit_pairs(machine, kernel, sample, Cs, control, start_for)
    except NotSeparableError as error:
        raise not_separable(data, error.weights) from None
    if not is_calibrated(estimator):
        _publish(estimator, data, solved, None)
        return True
    found = calibrations(
        machine, sample, Cs, [solved.model], rules.fixed_seed(random_state), control
    )
    is_present = np.bincount(codes, minlength=n_classes) > 0
    _publish(estimator, data, solved, found[0] if found else uncalibrated(is_present))
    return found is not None


def warn_of_no_calibration(max_time: float) -> None:
    warnings.warn(
        "The probabilities are not calibrated, because the fit stopped at "
        f"max_time={max_time:g} s. Increase max_time.",
        ConvergenceWarning,
        stacklevel=3,
    )


def _publish(
    estimator: Any, data: TrainingSet, solved: Solved, calibration: np.ndarray | None
) -> None:
    publish(estimator, data, solved._replace(model=replace(solved.model, calibration=calibration)))
    with np.errstate(divide="ignore", over="ignore"):
        margins = 2 / solved.norms
    estimator.margin_ = margins.item() if len(margins) == 1 else margins
    given = data.targets.given
    estimator.classes_, estimator.class_weight_ = given.classes, given.class_weights


def publish(estimator: Any, data: TrainingSet, solved: Solved) -> None:
    """Set the fitted attributes that every kernel SVM has."""
    model, given = solved.model, data.targets.given
    if callable(estimator.kernel):
        vectors = svc_kernels.take_rows(data.X, model.support)
    elif model.kernel.name == "precomputed":
        vectors = np.empty((0, 0))
    else:
        vectors = data.X[model.support].astype(np.float64, copy=False)
    support = data.as_given(model.support).astype(np.int32)
    estimator.model_ = replace(model, support=support, support_vectors=vectors)
    estimator.certificate_, estimator.n_iter_ = solved.certificate, solved.iterations
    estimator.method_ = solved.method
    estimator.fit_status_ = int(solved.certificate.status == "stopped")
    is_square = estimator.kernel == "precomputed"
    columns = (given.n_rows,) if is_square else getattr(data.X, "shape", (0,))[1:]
    estimator.shape_fit_ = (given.n_rows, *columns)
    estimator.gamma_ = model.kernel.gamma


def earlier_fits(estimator: Any, data: TrainingSet) -> Callable[[Pair], Solution] | None:
    """The last fit's multipliers, on the rows that have the same numbers."""
    model, given = getattr(estimator, "model_", None), data.targets.given
    classes = getattr(estimator, "classes_", given.classes)
    if model is None or not np.array_equal(classes, given.classes):
        return None
    positions = np.full(max(given.n_rows, estimator.shape_fit_[0]), -1)
    rows = np.arange(len(data.targets.codes))
    positions[data.as_given(rows)] = rows
    return partial(earlier_fit, model, positions[model.support])
