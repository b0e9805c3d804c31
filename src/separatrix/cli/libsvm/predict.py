"""separatrix svm-predict"""

from argparse import Namespace
from typing import Any

import numpy as np

from separatrix.cli.libsvm.figures import laplace_lines, regression_figures
from separatrix.cli.paths import STANDARD_OUTPUT, check_output, writing
from separatrix.io.libsvm_models.reading import read_libsvm_model
from separatrix.io.readers import Source, naming, read_batches
from separatrix.models.libsvm import IndexedModel
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError
from separatrix.tables.columns.indexed import IndexedEncoder


def run(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.data, arguments.model)
    model = read_libsvm_model(arguments.model)
    lines = _remarks(model, arguments)
    predictions, targets = _write_predictions(model, arguments)
    if model.task == "regression":
        figures = regression_figures(predictions, targets)
        lines += [f"{name} = {value:g} (regression)" for name, value in figures.items()]
    else:
        right, count = np.count_nonzero(predictions == targets), len(targets)
        lines.append(f"Accuracy = {right / count * 100:g}% ({right}/{count}) (classification)")
    if not arguments.quiet and arguments.output != STANDARD_OUTPUT:
        print(*lines, sep="\n")


def _remarks(model: IndexedModel, arguments: Namespace) -> list[str]:
    scale = getattr(model, "prob_a", None) if model.task == "regression" else None
    if not model.has_probabilities and scale is None:
        if arguments.probability:
            raise ValueError(
                f"{arguments.model} gives no probabilities. For those of classes or of a "
                "regression's errors, train with -b 1."
            )
        return []
    if not arguments.probability:
        return ["Model supports probability estimates, but disabled in prediction."]
    return [] if scale is None else [laplace_lines(scale.item())]


def _write_predictions(model: IndexedModel, arguments: Namespace) -> tuple[np.ndarray, np.ndarray]:
    """Returns them, and the file's labels."""
    source, reading, parts = Source(arguments.data), Reading(), []
    encoder = IndexedEncoder(width=model.kernel_width)
    with_chances = arguments.probability and model.has_probabilities
    rows: Any
    with writing(arguments.output) as output, naming(source):
        if with_chances:
            output.write(f"labels {' '.join(map(str, model.labels))}\n".encode())
        for rows in read_batches(source, [], reading):
            X = encoder.transform(rows, reading)
            if with_chances:
                predictions, chances = model.predict_with_chances(X)
                form = "%d" + " %g" * len(model.labels)
                values = np.column_stack([predictions, chances])
            else:
                form, values = "%.17g", (predictions := model.predict(X))
            output.write((f"{form}\n" * len(rows) % tuple(values.ravel().tolist())).encode())
            parts.append((predictions, rows.labels))
        predictions, targets = map(np.concatenate, zip(*parts, strict=True))
        if not len(targets):
            raise DataError("The file has no rows.")
    return predictions, targets
