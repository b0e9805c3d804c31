"""separatrix svm-train"""

import os
from argparse import Namespace
from functools import partial
from math import floor
from typing import Any

import numpy as np

from separatrix.cli.libsvm.figures import laplace_lines, regression_figures
from separatrix.cli.libsvm.log import lines_about
from separatrix.cli.paths import STANDARD_OUTPUT, check_output, writing
from separatrix.cli.terminal import note
from separatrix.compute.threads import team
from separatrix.estimators.libsvm.training import Fit, Settings, Trainer
from separatrix.io.libsvm_models.writing import libsvm_text
from separatrix.io.readers import STANDARD_INPUT, Source, naming, read_batches
from separatrix.models.libsvm.kernel import KERNELS, TASKS
from separatrix.problems.kernels import Kernel
from separatrix.tables.cells.joining import joined
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, NumberedRows
from separatrix.tables.columns.indexed import check_kernel_rows
from separatrix.tables.columns.labels import MOST_CLASSES

_GAP_PER_TOLERANCE = 0.01  # at which cross-validation gives LIBSVM's figures
_LARGEST_TARGET = 1e100
_REMEDIES = {
    "nu_svc": "If the classes overlap, a small nu leaves no margin at all. Raise -n",
    "one_class": "If the rows surround the origin, the best w is zero. Use -t 2",
}


def run(arguments: Namespace) -> None:
    kind, source = list(TASKS)[arguments.type], Source(arguments.data)
    if kind == "one_class" and arguments.probability:
        raise ValueError("A one-class model gives no probabilities. Leave out -b 1.")
    if not arguments.folds:
        check_output(output := _model_path(arguments), arguments.data)
        arguments.quiet |= output == STANDARD_OUTPUT
    with naming(source):
        rows: Any = joined(read_batches(source, [], Reading()))
        settings = _settings(kind, arguments, rows)
        _check(rows, settings, needs_folds=bool(arguments.folds or arguments.probability))
    n_folds = min(arguments.folds or 1, len(rows))
    if n_folds < (arguments.folds or 1):
        note(f"There are only {len(rows):,} rows, so each is a fold of its own.")
    with team(None):
        listener = partial(_report, settings, rows.labels, arguments.quiet)
        trainer = _trainer_for(kind)(rows.matrix, rows.labels, settings, n_folds, listener)
        if arguments.folds:
            return _say_validation(kind, trainer.cross_validate(n_folds), rows.labels)
        model = trainer.train(np.arange(len(rows)))
    with writing(output) as stream:
        stream.write(libsvm_text(model))
    if model.task == "regression" and model.prob_a is not None and not arguments.quiet:
        print(laplace_lines(model.prob_a.item(), " "))


def _model_path(arguments: Namespace) -> str:
    if arguments.model is None and arguments.data == STANDARD_INPUT:
        raise ValueError("Standard input has no name to give the model. Name its file after the -.")
    return arguments.model or f"{os.path.basename(arguments.data)}.model"


def _settings(kind: str, arguments: Namespace, rows: NumberedRows) -> Settings:
    gamma = arguments.gamma or 1 / max(rows.matrix.shape[1] - 1, 1)
    kernel = Kernel(KERNELS[arguments.kernel], gamma, arguments.degree, float(arguments.coef0))
    weights: dict[int, float] = {}
    for label, weight in arguments.weights if kind == "c_svc" else ():
        weights[label] = weights.get(label, 1.0) * weight
        if label not in rows.labels:
            note(f"-w{label} has no effect, as no row has that label.")
    costs = float(arguments.cost), arguments.nu, arguments.epsilon, weights
    limits = _GAP_PER_TOLERANCE * arguments.tolerance, arguments.megabytes * 2.0**20
    return Settings(kind, kernel, *costs, bool(arguments.probability), *limits)


def _check(rows: NumberedRows, settings: Settings, needs_folds: bool) -> None:
    if len(rows) < 1 + needs_folds:
        raise DataError("-v and -b 1 need two rows." if len(rows) else "The file has no rows.")
    if settings.kernel.name == "precomputed":
        check_kernel_rows(rows, width := max(rows.matrix.shape[1] - 1, 1))
        serials = rows.matrix[:, :1].toarray().ravel()
        is_wrong = (serials % 1 != 0) | (serials < 1) | (serials > width)
        _refuse(rows, is_wrong, f"the serial number at index 0 must be from 1 to {width:,}")
    if TASKS[settings.kind] == "regression":
        _refuse(rows, abs(rows.labels) >= _LARGEST_TARGET, "its target is too large")
    if TASKS[settings.kind] != "classification":
        return
    is_wrong = (rows.labels % 1 != 0) | (abs(rows.labels) >= 2**31)
    _refuse(rows, is_wrong, "a class is a whole number of 32 bits. For a regression, give -s 3")
    labels, counts = np.unique(rows.labels, return_counts=True)
    if len(labels) > MOST_CLASSES:
        raise DataError(
            f"It has {len(labels):,} classes, and the limit is {MOST_CLASSES:,}. For a regression, "
            "give -s 3."
        )
    few, many = counts.argmin(), counts.argmax()
    if settings.kind == "nu_svc" and settings.nu * counts[[few, many]].mean() > counts[few]:
        most = floor(1e6 * counts[few] / counts[[few, many]].mean()) / 1e6
        raise DataError(
            f"The specified nu is infeasible: the classes {labels[few]:.0f} and {labels[many]:.0f} "
            f"allow -n {most:g} at most."
        )


def _refuse(rows: NumberedRows, is_wrong: np.ndarray, problem: str) -> None:
    if is_wrong.any():
        raise DataError(f"Line {rows.row_numbers[is_wrong.argmax()]}: {problem}.")


def _trainer_for(kind: str) -> type[Trainer]:
    """Each imports solvers that the other has no use for."""
    if TASKS[kind] == "classification":
        from separatrix.estimators.libsvm.classification import Classification

        return Classification
    from separatrix.estimators.libsvm.expansion import Expansion

    return Expansion


def _report(settings: Settings, targets: np.ndarray, is_quiet: bool, fit: Fit) -> None:
    if not is_quiet:
        print(*lines_about(fit, settings, targets), sep="\n")
    if (certificate := fit.solved.certificate).status == "stopped":
        remedy = _REMEDIES.get(settings.kind, "Raise -e, lower -c or scale the data")
        note(
            f"The fit failed to converge: its relative gap is {certificate.relative_gap:.2g}, at "
            f"the limit of float64. {remedy}."
        )


def _say_validation(kind: str, predictions: np.ndarray, targets: np.ndarray) -> None:
    if TASKS[kind] != "regression":
        right = np.count_nonzero(predictions == targets)
        print(f"Cross Validation Accuracy = {100 * right / len(targets):g}%")
        return
    for name, value in regression_figures(predictions, targets).items():
        print(f"Cross Validation {name} = {value:g}")
