"""separatrix predict"""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from separatrix.cli.paths import check_output, column_names, data_paths, source_of, writing
from separatrix.cli.terminal import note
from separatrix.io.model_file.predictors import read_predictor
from separatrix.io.predictions import Extra, write_predictions
from separatrix.io.readers import naming
from separatrix.io.readers.folders import read_files
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Rows
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.predictor import Predictor

_MOST_ROWS, _MOST_SCORES = 1 << 17, 1 << 21


def run(arguments: Namespace) -> None:
    check_output(arguments.output, *data_paths(arguments), arguments.model)
    predictor = read_predictor(arguments.model)
    extra = _extra(predictor, arguments)
    with rows_to_score(predictor, arguments) as (batches, reading):
        first = next(batches)
        keep = column_names(arguments.keep, first)
        with writing(arguments.output) as output:
            rows = chain([first], batches)
            write_predictions(output, predictor, rows, reading, keep, extra, arguments.reasons)


def _extra(predictor: Predictor, arguments: Namespace) -> Extra:
    if predictor.task == "regression":
        if arguments.extra not in (None, "nothing"):
            raise ValueError(f"{arguments.model} is a regression, which has no {arguments.extra}.")
        return "nothing"
    if arguments.extra == "probabilities" and not predictor.probabilistic:
        remedy = " For those, train with --model logistic, or with --model svm --probability."
        raise ValueError(
            f"{arguments.model} gives scores, not probabilities."
            + remedy * (predictor.task == "classification")
        )
    return arguments.extra or ("probabilities" if predictor.probabilistic else "scores")


@contextmanager
def rows_to_score(
    predictor: Predictor, arguments: Namespace, also: Sequence[str] = ()
) -> Iterator[tuple[Iterator[Rows], Reading]]:
    """The DATA argument's batches. Faults name the file, and its oddities are noted at the end."""
    source = source_of(arguments)
    spelling = arguments.decimal, arguments.date_order, arguments.years_from
    reading = predictor.reading(arguments.missing, *spelling)
    wanted = []
    if isinstance(predictor.encoder, Encoder):
        wanted = [*(column.name for column in predictor.encoder.inputs), *also]
    with naming(source):
        yield _in_pieces(read_files(source, wanted, reading), len(predictor.classes)), reading
    for remark in reading.notes():
        note(remark)


def _in_pieces(batches: Iterator[Rows], n_classes: int) -> Iterator[Rows]:
    """Short rows can have many features and scores, so a bound on a batch's bytes is not enough."""
    step = min(_MOST_ROWS, _MOST_SCORES // max(n_classes, 1))
    for rows in batches:
        if len(rows) <= step:
            yield rows
        else:
            yield from (
                rows.take(slice(start, start + step)) for start in range(0, len(rows), step)
            )
