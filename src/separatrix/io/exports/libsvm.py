"""The model files of LIBSVM and LIBLINEAR, which have no place for preprocessing."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.io.exports import Export, ExportError, notes_on_units
from separatrix.io.model_file.predictors import linear_parts
from separatrix.io.model_file.values import Saved
from separatrix.tables.cells.table import listing
from separatrix.tables.columns.numbered import NumberedEncoder
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.columns.quantities import Number

_KERNEL_NAMES = {"linear": "linear", "poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid"}


class _Scaling(NamedTuple):
    offsets: np.ndarray
    scales: np.ndarray
    notes: list[str]


def _scaling(predictor: Predictor) -> _Scaling:
    encoder = predictor.encoder
    if isinstance(encoder, NumberedEncoder):
        if encoder.base == 0:
            raise ExportError("its indices start at 1, and the training file's start at 0")
        scales = np.ones(encoder.width) if encoder.scales is None else encoder.scales
        return _Scaling(encoder.offsets(), scales, [])
    numbers = [each for each in encoder.used if isinstance(each, Number) and not each.missing]
    if len(numbers) < len(encoder.used):
        plain = {number.name for number in numbers}
        others = listing(each.name for each in encoder.used if each.name not in plain)
        raise ExportError(
            f"it has no place for categories, dates, text or missing values, as in {others}. "
            "ONNX has one for all but text"
        )
    names = listing((number.name for number in numbers), 100)
    offsets, scales = np.array([(number.offset, number.scale) for number in numbers]).T
    notes = [f"The indices 1, 2, ... stand for {names}.", *notes_on_units(numbers)]
    return _Scaling(offsets, scales, notes)


def _labels(predictor: Predictor) -> str:
    classes = predictor.classes
    if classes.dtype.kind not in "iubf" or (np.abs(classes.astype(float)) >= 2**31).any():
        raise ExportError(f"its labels are integers, and these are {listing(classes.tolist())}")
    return " ".join(str(int(label)) for label in classes)


def _numbers(values: Iterable[Any]) -> str:
    return " ".join(repr(float(value)) for value in values)


def _text(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _in_target_units(predictor: Predictor, coef: Any, intercept: Any) -> tuple[Any, Any]:
    target = predictor.target_column
    return coef * target.scale, intercept * target.scale + target.offset


def _unscaled_line(classifier: Saved, predictor: Predictor) -> tuple[np.ndarray, np.ndarray] | None:
    """The coefficients and intercepts of the decision scores on raw values, if they are linear."""
    if (linear := linear_parts(classifier)) is None:
        if "landmarks_" in classifier.attributes:
            raise ExportError("it has no Nyström features. Use --format onnx")
        model = classifier.attributes["model_"]
        if model.coef is None or len(model.coef) > 1:
            return None
        slope, offset = (1.0, 0.0) if model.calibration is None else model.calibration
        linear = model.coef * slope, model.intercept * slope + offset
    offsets, scales, _ = _scaling(predictor)
    coef = linear[0] / scales
    coef, intercept = _in_target_units(predictor, coef, linear[1] - coef @ offsets)
    return coef, predictor.decision_scores(intercept if len(coef) == 1 else intercept[None]).ravel()


def as_liblinear(classifier: Saved, predictor: Predictor) -> Export:
    if (line := _unscaled_line(classifier, predictor)) is None:
        raise ExportError("it has no kernels and no votes between pairs. Use --format libsvm")
    weights, notes = np.column_stack(line).T, _scaling(predictor).notes
    # LIBLINEAR's probabilities are ours only for two classes and the usual threshold. The other
    # solvers' names make it refuse to give any.
    solver, n_classes = "MCSVM_CS", len(predictor.classes)
    if predictor.task == "regression":
        solver = "L2R_L1LOSS_SVR_DUAL"
    elif n_classes == 2:
        solver = "L2R_LR" if predictor.threshold == 0.5 else "L2R_L2LOSS_SVC"
        weights = -weights  # its positive side is the first label's
    if predictor.probabilistic and solver != "L2R_LR":
        notes.append("The file gives the same labels, but no probabilities.")
    header = [
        f"solver_type {solver}",
        f"nr_class {max(n_classes, 2)}",
        *([f"label {_labels(predictor)}"] if n_classes else []),
        f"nr_feature {len(weights) - 1}",
        "bias 1",
        "w",
    ]
    return Export(_text([*header, *map(_numbers, weights)]), notes)


def as_libsvm(classifier: Saved, predictor: Predictor, first_wins_ties: bool) -> Export:
    n_classes = len(predictor.classes)
    offsets, scales, notes = _scaling(predictor)
    if (line := _unscaled_line(classifier, predictor)) is not None:
        if n_classes > 2:
            raise ExportError("its classes vote in pairs, and these don't. Use --format liblinear")
        # A hyperplane is a linear kernel whose one support vector is w.
        kernel, vectors, n_support = ["kernel_type linear"], line[0], [0, 1]
        dual_coef, intercept = np.ones((1, 1)), line[1]
    else:
        model = classifier.attributes["model_"]
        kernel, vectors, n_support = _kernel(model.kernel), model.support_vectors, model.n_support
        dual_coef, intercept = _in_target_units(predictor, model.dual_coef, model.intercept)
        if offsets.any() or (scales != 1).any():
            raise ExportError("it has no place for the columns' scaling. Train with --no-scale")
        if model.calibration is not None:
            if n_classes > 2:
                raise ExportError("it combines many classes' probabilities in another way")
            dual_coef = dual_coef * model.calibration[0]
            intercept = predictor.decision_scores(model.calibrated(intercept))
    if predictor.task != "classification":
        kind = "epsilon_svr" if predictor.task == "regression" else "one_class"
        sizes = ["nr_class 2", f"total_sv {vectors.shape[0]}", f"rho {_numbers(-intercept)}"]
        header = [f"svm_type {kind}", *kernel, *sizes, "SV"]
        return Export(_text([*header, *_support_lines(dual_coef, vectors)]), notes)
    if n_classes == 2:
        dual_coef, intercept = -dual_coef, -intercept  # its positive side is the first label's
    elif not first_wins_ties:
        raise ExportError(
            "where classes tie in votes, LIBSVM predicts the first, and this model the one with "
            "the wider leads. Add --first-wins-ties to accept that, or use --format onnx"
        )
    header = [
        "svm_type c_svc",
        *kernel,
        f"nr_class {n_classes}",
        f"total_sv {vectors.shape[0]}",
        f"rho {_numbers(-intercept)}",
        f"label {_labels(predictor)}",
        *_sigmoid(predictor),
        f"nr_sv {' '.join(map(str, n_support))}",
        "SV",
    ]
    return Export(_text([*header, *_support_lines(dual_coef, vectors)]), notes)


def _kernel(kernel: Any) -> list[str]:
    if kernel.name not in _KERNEL_NAMES:
        raise ExportError(f"the kernel is {kernel.name}")
    return [
        f"kernel_type {_KERNEL_NAMES[kernel.name]}",
        f"degree {kernel.degree}",
        f"gamma {_numbers([kernel.gamma])}",
        f"coef0 {_numbers([kernel.coef0])}",
    ]


def _sigmoid(predictor: Predictor) -> list[str]:
    """The scores are log odds already. With a moved threshold, there are only labels to give."""
    return ["probA -1", "probB 0"] if predictor.threshold == 0.5 else []


def _support_lines(dual_coef: np.ndarray, vectors: Any) -> Iterator[str]:
    rows = sp.csr_array(vectors).sorted_indices()
    for coefficients, start, end in zip(dual_coef.T, rows.indptr, rows.indptr[1:], strict=False):
        pairs = zip(rows.indices[start:end].tolist(), rows.data[start:end].tolist(), strict=True)
        yield " ".join([_numbers(coefficients), *(f"{i + 1}:{value!r}" for i, value in pairs)])
