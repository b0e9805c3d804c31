"""Writing a model file of LIBSVM or LIBLINEAR, with every digit of its numbers."""

import io
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from separatrix.io.libsvm_models import KERNEL_PARAMETERS, KERNEL_TYPES
from separatrix.models.libsvm.kernel import LibsvmModel
from separatrix.models.libsvm.linear import LiblinearModel


def libsvm_text(model: LibsvmModel) -> bytes:
    kernel, has_classes = model.kernel, model.task == "classification"
    header = {
        "svm_type": model.kind,
        "kernel_type": KERNEL_TYPES[kernel.name],
        **{name: getattr(kernel, name) for name in KERNEL_PARAMETERS.get(kernel.name, ())},
        "nr_class": len(model.dual_coef) + 1,
        "total_sv": model.vectors.shape[0],
        "rho": model.rho,
        "label": model.labels if has_classes else None,
        "probA": model.prob_a,
        "probB": model.prob_b,
        "nr_sv": model.n_support if has_classes else None,
        "SV": [],
    }
    vectors = model.vectors.sorted_indices()
    pairs = _lines([vectors.indices, vectors.data], vectors.indptr)
    lines = zip(_rows(model.dual_coef.T), pairs, strict=True)
    return _named_lines(header) + b"".join([b"%s%s\n" % parts for parts in lines])


def liblinear_text(model: LiblinearModel) -> bytes:
    has_classes = model.task == "classification"
    header = {
        "solver_type": model.kind,
        "nr_class": len(model.labels) if has_classes else 2,
        "label": model.labels if has_classes else None,
        "nr_feature": model.coef.shape[1],
        "bias": 1,
        "w": [],
    }
    weights = np.vstack([model.coef.T, model.intercept])
    return _named_lines(header) + b"".join([line + b"\n" for line in _rows(weights)])


def _named_lines(header: dict[str, Any]) -> bytes:
    lines = (
        [name, *(str(value).removesuffix(".0") for value in np.ravel(values).tolist())]
        for name, values in header.items()
        if values is not None
    )
    return "".join(" ".join(words) + "\n" for words in lines).encode()


def _rows(table: np.ndarray) -> Iterable[bytes]:
    return _lines([table.ravel()], np.arange(len(table) + 1) * table.shape[1])


def _lines(columns: list[np.ndarray], starts: np.ndarray) -> Iterable[bytes]:
    """An entry is its columns, with a colon between and a space after. `starts` cuts the lines."""
    stream = io.BytesIO()
    frame = pl.DataFrame(columns, orient="col")
    frame.write_csv(stream, include_header=False, separator=":", line_terminator=" ")
    text = stream.getvalue().replace(b".0 ", b" ")
    ends = np.append(0, 1 + np.flatnonzero(np.frombuffer(text, np.uint8) == ord(" ")))
    return (text[start:end] for start, end in pairwise(ends[starts].tolist()))
