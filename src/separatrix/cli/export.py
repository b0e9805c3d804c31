"""separatrix export"""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from separatrix.cli.paths import STANDARD_OUTPUT, check_output, writing
from separatrix.cli.terminal import note
from separatrix.io.exports import Export, ExportError
from separatrix.io.exports.libsvm import as_liblinear, as_libsvm
from separatrix.io.exports.sql import as_sql
from separatrix.io.model_file.predictors import classifier_of, predictor_of
from separatrix.io.model_file.saving import read_saved


def run(arguments: Namespace) -> None:
    if arguments.format == "sql":
        arguments.output = arguments.output or STANDARD_OUTPUT
    elif arguments.table or arguments.schema or arguments.keep:
        raise ValueError("--table, --schema and --keep are for --format sql.")
    elif not arguments.output:
        raise ValueError("Name the file to write, with -o.")
    check_output(arguments.output, arguments.model)
    saved = read_saved(arguments.model)
    try:
        content, notes = _exporter(arguments)(classifier_of(saved), predictor_of(saved))
    except ExportError as reason:
        refusal = f"The {arguments.format} format can't hold {arguments.model} exactly: {reason}."
        raise ValueError(refusal) from None
    with writing(arguments.output) as output:
        output.write(content)
    for remark in notes:
        note(remark)


def _exporter(arguments: Namespace) -> Callable[..., Export]:
    if arguments.format == "libsvm":
        return partial(as_libsvm, first_wins_ties=arguments.first_wins_ties)
    if arguments.format == "liblinear":
        return as_liblinear
    if arguments.format == "sql":
        table = [*filter(None, [arguments.schema]), arguments.table or "data"]
        return partial(as_sql, table=table, keep=arguments.keep)
    if not find_spec("onnx"):
        raise ValueError('This needs the onnx package: pip install "separatrix[onnx]"')
    from separatrix.io.exports.onnx import as_onnx

    return as_onnx
