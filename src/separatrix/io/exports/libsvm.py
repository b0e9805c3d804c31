"""The model files of LIBSVM and LIBLINEAR, which have no place for preprocessing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.io.exports import Export, ExportError, hyperplanes, notes_on_units
from separatrix.io.libsvm_models import KERNEL_TYPES
from separatrix.io.libsvm_models.writing import liblinear_text, libsvm_text
from separatrix.io.model_file.values import Saved
from separatrix.models.kernel import KernelModel
from separatrix.models.libsvm import NO_LABELS
from separatrix.models.libsvm.conversion import as_libsvm_model, numbered_from_one
from separatrix.models.libsvm.linear import LiblinearModel
from separatrix.problems.kernels import Kernel
from separatrix.tables.cells.table import listing
from separatrix.tables.columns.formula.encoder import FormulaEncoder
from separatrix.tables.columns.numbered import NumberedEncoder
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.columns.quantities import Number

_SVM_TYPES = {"classification": "c_svc", "regression": "epsilon_svr", "one class": "one_class"}
_NU_TYPES = {"NuSVC": "nu_svc", "NuSVR": "nu_svr"}
_LOG_ODDS_ALREADY = np.array([[1.0], [0.0]])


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
    if isinstance(encoder, FormulaEncoder):
        raise ExportError("it has no place for a formula's terms. Use --format onnx")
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


def _labels(predictor: Predictor) -> np.ndarray:
    classes = predictor.classes
    if classes.dtype.kind not in "iubf" or (np.abs(classes.astype(float)) >= 2**31).any():
        raise ExportError(f"its labels are integers, and these are {listing(classes.tolist())}")
    return classes.astype(np.int64)


def _unscaled_line(classifier: Saved, predictor: Predictor) -> tuple[np.ndarray, np.ndarray] | None:
    """The coefficients and intercepts of the decision scores on raw values, if they are linear."""
    if "landmarks_" in classifier.attributes:
        raise ExportError("it has no Nyström features. Use --format onnx")
    if (planes := hyperplanes(predictor)) is None:
        return None
    offsets, scales, _ = _scaling(predictor)
    coef = planes[0] / scales
    intercept = planes[1] - coef @ offsets
    return coef, predictor.decision_scores(intercept if len(coef) == 1 else intercept[None]).ravel()


def as_liblinear(classifier: Saved, predictor: Predictor) -> Export:
    """A one-class model is written as a classifier of -1 and 1, which every release can read."""
    if (line := _unscaled_line(classifier, predictor)) is None:
        raise ExportError("it has no kernels and no votes between pairs. Use --format libsvm")
    (coef, intercept), notes = line, _scaling(predictor).notes
    # LIBLINEAR's probabilities are ours only for two classes and the usual threshold. The other
    # solvers' names make it refuse to give any.
    solver = "L2R_L1LOSS_SVR_DUAL" if predictor.task == "regression" else "MCSVM_CS"
    if len(predictor.classes) == 2:
        solver = "L2R_LR" if predictor.threshold == 0.5 else "L2R_L2LOSS_SVC"
        coef, intercept = -coef, -intercept  # its positive side is the first label's
    if predictor.probabilistic and solver != "L2R_LR":
        notes.append("The file gives the same labels, but no probabilities.")
    return Export(
        liblinear_text(LiblinearModel(solver, _labels(predictor), coef, intercept)), notes
    )


def as_libsvm(classifier: Saved, predictor: Predictor, first_wins_ties: bool) -> Export:
    notes, line = _scaling(predictor).notes, _unscaled_line(classifier, predictor)
    model = _kernel_model(classifier, predictor) if line is None else _one_vector(*line)
    if line is None and classifier.attributes["model_"].needs_more_digits:
        notes.append("LIBSVM's float64 sums will lose digits of the scores. Scale the columns.")
    if len(predictor.classes) > 2 and not first_wins_ties:
        raise ExportError(
            "where classes tie in votes, LIBSVM predicts the first, and this model the one with "
            "the wider leads. Add --first-wins-ties to accept that, or use --format onnx"
        )
    if predictor.threshold == 0.5:  # with a moved one, there are only labels to give
        model = replace(model, calibration=_LOG_ODDS_ALREADY)
    if predictor.task == "one class":  # LIBSVM takes a score of exactly 0 for an outlier's
        model = replace(model, intercept=np.nextafter(model.intercept, np.inf))
    labels = _labels(predictor) if predictor.task == "classification" else NO_LABELS
    kind = _NU_TYPES.get(classifier.kind, _SVM_TYPES[predictor.task])
    return Export(libsvm_text(as_libsvm_model(kind, labels, model)), notes)


def _one_vector(coef: np.ndarray, intercept: np.ndarray) -> KernelModel:
    """A hyperplane is a linear kernel whose one support vector is w."""
    if len(coef) > 1:
        raise ExportError("its classes vote in pairs, and these don't. Use --format liblinear")
    arrays = np.zeros(1), numbered_from_one(coef), np.array([0, 1]), np.ones((1, 1)), intercept
    return KernelModel(Kernel("linear"), *arrays)


def _kernel_model(classifier: Saved, predictor: Predictor) -> KernelModel:
    """With the decision scores for its own, and its columns numbered as in a file."""
    if (name := classifier.attributes["model_"].kernel.name) not in KERNEL_TYPES:
        raise ExportError(f"the kernel is {name}")
    offsets, scales, _ = _scaling(predictor)
    if offsets.any() or (scales != 1).any():
        raise ExportError("it has no place for the columns' scaling. Train with --no-scale")
    if predictor.probabilistic and len(predictor.classes) > 2:
        raise ExportError("it combines many classes' probabilities in another way")
    model, target = classifier.attributes["model_"].calibrated_model, predictor.target_column
    if model.kernel.name == "precomputed":
        vectors = sp.csr_array(1.0 + model.support[:, None])
    else:
        vectors = numbered_from_one(model.support_vectors)
    return replace(
        model,
        support_vectors=vectors,
        dual_coef=target.scale * model.dual_coef,
        intercept=predictor.decision_scores(target.offset + target.scale * model.intercept),
        coef=None if model.coef is None else numbered_from_one(model.coef).toarray(),
    )
