"""Where train's rows are held: in memory, spooled to disk, or on the workers of a cluster."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from separatrix.cli.paths import source_of
from separatrix.cli.terminal import note
from separatrix.io.readers import STANDARD_INPUT, training_batches
from separatrix.io.readers.folders import File, files_of
from separatrix.tables.cells.joining import joined
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Rows, Table
from separatrix.tables.columns.formula.parsing import parse_formula

# Training in memory takes several times the table's size, and more if its rows are very short.
MOST_BYTES_IN_MEMORY, _LEAST_ROW_BYTES = 1 << 28, 128

_IN_PARTS = ("LogisticRegression", "LinearSVC", "LinearSVR", "SigmoidPerceptron", "NystroemSVC")
_MOST_REMARKS = 10
_SECONDS_TO_CONNECT = 10


@contextmanager
def training_data(arguments: Namespace, estimator: Callable[[], Any]) -> Iterator[tuple[Any, Rows]]:
    """What to give to a table model's `fit`, and some rows that show its columns."""
    as_text = [*arguments.categorical, *arguments.text, *filter(None, [arguments.group])]
    as_text += ",".join(as_text).split(",")
    wanted = [arguments.target] if arguments.target else []
    if arguments.formula is not None:
        formula = parse_formula(arguments.formula)
        wanted += formula.left
        as_text += [atom.column for atom in formula.atoms if atom.function == "C"]
    read = partial(_read, wanted=wanted, as_text=as_text, decimal=arguments.decimal)
    files = files_of(source_of(arguments)._replace(needs_no_target=arguments.model == "one-class"))

    def takes_parts() -> bool:
        return type(estimator()).__name__ in _IN_PARTS and not (arguments.group or arguments.time)

    if arguments.scheduler:
        if not takes_parts():
            raise ValueError(
                "--scheduler trains the linear models and --model nystroem-svm, at a given C. "
                "An exact kernel, groups, times and tuning need the rows in memory."
            )
        with _on_cluster(arguments.scheduler, files, read) as held:
            yield held
        return
    remarks: list[str] = []
    batches = _without_remarks((item for file in files for item in read(file)), remarks)
    first = _until_full(batches)
    if (more := next(batches, None)) is not None and takes_parts():
        with _on_disk(_drained([*_drained(first), more], batches), arguments.n_jobs) as held:
            _say(remarks)
            yield held
        return
    rows = joined(_drained(first if more is None else [*_drained(first), more], batches))
    _say(remarks)
    yield rows, rows


def _read(file: File, wanted: list[str], as_text: list[str], decimal: str | None) -> Iterator[Any]:
    """The file's batches, and last its remarks, each a string."""
    reading = Reading(decimal=decimal)
    yield from file.batches(lambda own: training_batches(own, wanted, reading, as_text))
    yield from (f"{file.name}: {remark}" if file.name else remark for remark in reading.notes())


def _without_remarks(items: Iterator[Any], remarks: list[str]) -> Iterator[Rows]:
    for item in items:
        if isinstance(item, str):
            remarks.append(item)
        else:
            yield item


def _say(remarks: list[str]) -> None:
    for remark in remarks[:_MOST_REMARKS]:
        note(remark)
    if len(remarks) > _MOST_REMARKS:
        note(f"There are {len(remarks) - _MOST_REMARKS:,} more remarks like these.")


def _until_full(batches: Iterator[Rows]) -> list[Rows]:
    taken, size = [], 0.0
    while size <= MOST_BYTES_IN_MEMORY and (rows := next(batches, None)) is not None:
        taken.append(rows)
        if isinstance(rows, Table):  # every cell may become a float64
            own = max(rows.frame.estimated_size(), 8 * len(rows) * rows.frame.width)
        else:
            own = 12 * rows.matrix.nnz
        size += max(own, _LEAST_ROW_BYTES * len(rows))
    return taken


def _drained(first: list[Rows], rest: Iterator[Rows] | tuple[()] = ()) -> Iterator[Rows]:
    """Empties the list as it goes, so that each batch can be freed."""
    while first:
        yield first.pop(0)
    yield from rest


def _heading(rows: Rows) -> Rows:
    return rows.take(slice(0, 0))


@contextmanager
def _on_disk(batches: Iterator[Rows], n_jobs: int | None) -> Iterator[tuple[Any, Rows]]:
    from separatrix.compute.threads import team
    from separatrix.data.partitioned.local import LocalParts

    parts = LocalParts()
    for place, rows in enumerate(batches):
        parts.add((place,), rows)
    with team(n_jobs):
        yield parts, _heading(rows)


def _rows_only(item: Any, key: Any) -> Rows | None:
    return None if isinstance(item, str) else item


def _remarks_and_heading(item: Any) -> Any:
    return item if isinstance(item, str) else _heading(item)


@contextmanager
def _on_cluster(address: str, files: list[File], read: Any) -> Iterator[tuple[Any, Rows]]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError('--scheduler needs Dask: pip install "separatrix[dask]"') from None
    from separatrix.data.partitioned.cluster import ClusterParts
    from separatrix.data.partitioned.collections import expecting_wide_models

    if files[0].source.path == STANDARD_INPUT:
        raise ValueError("A cluster's workers read the files, so they can't take standard input.")
    for file in files:
        os.stat(file.source.path)
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"No Dask scheduler answers at {address}. {error}") from None
    with client, expecting_wide_models():
        if not client.nthreads():
            note(f"The cluster at {address} has no workers yet. Waiting for one.")
        readers = [partial(read, _as_workers_see(file)) for file in files]
        parts = ClusterParts.of_readers(client, readers)
        try:
            items = list(parts.each(_remarks_and_heading).values())
            remarks: list[str] = []
            heading, *_ = _without_remarks(iter(items), remarks)
            _say(remarks)
            yield parts.mapped(_rows_only), heading
        except KilledWorker:
            raise ValueError(
                "Workers keep dying on this data, most likely for lack of memory. Each file must "
                "fit in one worker's memory a few times over, so split large files."
            ) from None


def _as_workers_see(file: File) -> File:
    return file._replace(source=file.source._replace(path=os.path.abspath(file.source.path)))
