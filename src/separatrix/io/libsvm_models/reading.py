"""Reading a model file of LIBSVM or LIBLINEAR. Each count in its header is held to what follows."""

import io
import os
from codecs import BOM_UTF8
from collections.abc import Collection
from math import isfinite
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.estimators.libsvm.scoring import map_pair_scores
from separatrix.io.libsvm_models import FIRST_LINE, KERNEL_PARAMETERS, KERNEL_TYPES
from separatrix.io.model_file.container import ModelFileError, damaged
from separatrix.io.readers.libsvm import libsvm_batches
from separatrix.models.libsvm import NO_LABELS, IndexedModel, linear
from separatrix.models.libsvm.kernel import TASKS, LibsvmModel
from separatrix.models.libsvm.linear import LiblinearModel
from separatrix.problems.kernels import Kernel
from separatrix.tables.cells.joining import joined
from separatrix.tables.cells.runtime import require_threads
from separatrix.tables.cells.table import DataError

_LIBSVM_LINES = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
}
_LIBLINEAR_LINES = {"solver_type", "nr_class", "label", "nr_feature", "bias", "rho"}
_HIGHEST_DEGREE = 1000


def read_libsvm_model(path: Any) -> IndexedModel:
    """Raises a ValueError that names the file, and the line if one is at fault."""
    with open(path, "rb") as stream:
        start = stream.read(256)
        if not (first := FIRST_LINE.match(start)):
            raise ModelFileError(
                f"{os.fspath(path)} is not a model file of LIBSVM or LIBLINEAR, which starts with "
                "svm_type or solver_type. For one of separatrix's own, use separatrix predict."
            )
        text = (start + stream.read()).removeprefix(BOM_UTF8)
    try:
        if not text.rstrip(b" \t").endswith((b"\n", b"\r")):
            raise DataError(
                "it may be cut short, as it has no last line end. If it is whole, add one"
            )
        return (_libsvm if first[1] == b"svm" else _liblinear)(text.rstrip().splitlines())
    except DataError as error:
        raise damaged(path, str(error).removesuffix(".").replace("Line", "line", 1)) from None


def read_predicting_model(path: Any) -> IndexedModel:
    """One that has scores, which a model of a single class has not."""
    if len((model := read_libsvm_model(path)).labels) == 1:
        raise ModelFileError(
            f"{os.fspath(path)} was trained on only one class, {model.labels[0]}, and gives every "
            "row that label. Only svm-predict runs such a model."
        )
    return model


class _Header:
    """The lines before the one that says `end`. `size` counts that one too."""

    def __init__(self, lines: list[bytes], names: Collection[str], end: str) -> None:
        self._words: dict[str, list[str]] = {}
        for self.size, line in enumerate(lines, start=1):
            name, *words = line.decode(errors="replace").split() or [""]
            if name == end:
                return
            if name and (name not in names or name in self._words):
                raise DataError(f"line {self.size} should not start with {name[:40]!r}")
            self._words[name] = words
        raise DataError(f"it is cut short, before the line {end}")

    def __contains__(self, name: str) -> bool:
        return name in self._words

    def words(self, name: str, count: int) -> list[str]:
        if name not in self:
            raise DataError(f"it has no line {name}")
        if len(words := self._words[name]) != count:
            raise DataError(f"{name} has {len(words):,} values, and should have {count:,}")
        return words

    def choice(self, name: str, allowed: Collection[str]) -> str:
        if (word := self.words(name, 1)[0]) not in allowed:
            raise DataError(f"its {name} is {word[:40]!r}, which is none of {', '.join(allowed)}")
        return word

    def numbers(self, name: str, count: int = 1) -> np.ndarray:
        return np.array([_number(word, name) for word in self.words(name, count)])

    def integers(self, name: str, count: int = 1, least: int = 0) -> np.ndarray:
        values = self.numbers(name, count)
        if (wrong := values[(values % 1 != 0) | (values < least) | (values >= 2**31)]).size:
            raise DataError(f"{name} can't be {wrong[0]:g}")
        return values.astype(np.int64)

    def labels(self) -> np.ndarray:
        labels = self.integers("label", self.integers("nr_class", least=1).item(), -(2**31))
        if len(np.unique(labels)) < len(labels):
            raise DataError("it has a label twice")
        return labels


def _number(word: str | bytes, where: str) -> float:
    try:
        if isfinite(value := float(word)):
            return value
    except ValueError:
        pass
    shown = word if isinstance(word, str) else word.decode(errors="replace")
    raise DataError(f"{where} has {shown[:40]!r} in place of a finite number")


def _table(rows: list[list[bytes]], width: int, lines_before: int) -> np.ndarray:
    """Of lines that must have `width` numbers each."""
    try:
        if np.isfinite(values := np.array(rows, np.float64).reshape(len(rows), width)).all():
            return values
    except ValueError:
        pass
    for number, row in enumerate(rows, start=lines_before + 1):
        if len([_number(word, f"line {number}") for word in row]) != width:
            raise DataError(f"line {number} has {len(row):,} numbers, and should have {width:,}")
    raise DataError("its numbers can't be read")


def _expect_lines(lines: list[bytes], count: int, content: str) -> None:
    if len(lines) != count:
        verdict = ", so it is cut short" if len(lines) < count else ""
        raise DataError(f"it should have {count:,} {content} and has {len(lines):,}{verdict}")


def _liblinear(lines: list[bytes]) -> LiblinearModel:
    header = _Header(lines, _LIBLINEAR_LINES, "w")
    kinds = *linear.CLASSIFIERS, *linear.REGRESSIONS, linear.ONE_CLASS
    kind, body = header.choice("solver_type", kinds), lines[header.size :]
    labels = header.labels() if kind in linear.CLASSIFIERS else NO_LABELS
    width, bias = header.integers("nr_feature").item(), header.numbers("bias").item()
    _expect_lines(body, width + (bias >= 0), "lines of weights")
    n_values = len(labels) if len(labels) > 2 or kind == linear.CRAMMER_SINGER else 1
    weights = _table([line.split() for line in body], n_values, header.size).T
    intercept = weights[:, -1] * bias if bias >= 0 else np.zeros(n_values)
    if kind == linear.ONE_CLASS:
        intercept -= header.numbers("rho")
    return LiblinearModel(kind, labels, weights[:, :width], intercept)


def _libsvm(lines: list[bytes]) -> LibsvmModel:
    header = _Header(lines, _LIBSVM_LINES, "SV")
    kind, kernel, body = header.choice("svm_type", TASKS), _kernel(header), lines[header.size :]
    _expect_lines(body, header.integers("total_sv").item(), "support vectors")
    labels = n_support = NO_LABELS
    n_classes, sigmoids = 2, {"regression": ["probA"], "one class": []}.get(TASKS[kind])
    if sigmoids is None:
        labels, sigmoids = header.labels(), ["probA", "probB"]
        n_support = header.integers("nr_sv", n_classes := len(labels))
        if n_support.sum() != len(body):
            raise DataError("nr_sv does not add up to total_sv")
    n_pairs = n_classes * (n_classes - 1) // 2
    rho = header.numbers("rho", n_pairs)
    has_sigmoids = any(name in header for name in sigmoids)
    chances = {name: header.numbers(name, n_pairs) for name in sigmoids if has_sigmoids}
    dual_coef, vectors = _support(body, n_classes - 1, header.size)
    if kernel.name == "precomputed":
        _check_serials(vectors, header.size)
    arrays = vectors, n_support, dual_coef, rho, chances.get("probA"), chances.get("probB")
    return LibsvmModel(kind, labels, kernel, *arrays, engine=map_pair_scores)


def _kernel(header: _Header) -> Kernel:
    names = {spelling: name for name, spelling in KERNEL_TYPES.items()}
    name = names[header.choice("kernel_type", names)]
    read = {"degree": header.integers, "gamma": header.numbers, "coef0": header.numbers}
    kernel = Kernel(name, **{key: read[key](key).item() for key in KERNEL_PARAMETERS.get(name, ())})
    if kernel.gamma < 0 or kernel.degree > _HIGHEST_DEGREE:
        raise DataError(f"its gamma is negative, or its degree is over {_HIGHEST_DEGREE:,}")
    return kernel


def _support(body: list[bytes], n_coefs: int, lines_before: int) -> tuple[np.ndarray, Any]:
    """Once its coefficients are taken off and a label is put on, each line is a row of data."""
    if not body:
        return np.empty((n_coefs, 0)), sp.csr_array((0, 1))
    parts = [line.split(None, n_coefs) for line in body]
    dual_coef = _table([words[:n_coefs] for words in parts], n_coefs, lines_before).T
    rows = b"".join([b"0 %s\n" % b"".join(words[n_coefs:]) for words in parts])
    require_threads()
    vectors: Any = joined(libsvm_batches(io.BytesIO(rows), first_line=lines_before + 1))
    return np.ascontiguousarray(dual_coef), vectors.matrix


def _check_serials(vectors: Any, lines_before: int) -> None:
    serials = vectors[:, :1].toarray().ravel()
    if (wrong := (serials < 1) | (serials % 1 != 0) | (serials >= 2**31)).any():
        raise DataError(f"line {lines_before + 1 + wrong.argmax()} has no serial number at index 0")
