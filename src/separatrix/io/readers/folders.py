"""Several files as one table: those in a folder, or those that a pattern matches."""

import errno
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from separatrix.io.readers import STANDARD_INPUT, Source, naming, read_batches
from separatrix.io.readers.foreign import refuse_versioned_tables
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import ROWS_IN_A_FILE, DataError, Rows, RowsOfFiles, Table

_DATA_NAME = re.compile(r"\.(csv|tsv|parquet|parq|pq|xlsx)(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"

Reader = Callable[[Source], Iterator[Rows]]


class File(NamedTuple):
    """`name` is how messages call it. It is None for a file that was given alone."""

    source: Source
    place: int = 0
    name: str | None = None
    partition: tuple[tuple[str, str], ...] = ()  # from folders named like year=2024

    def batches(self, read: Reader) -> Iterator[Rows]:
        named = self.source._replace(path=self.name or "")
        with nullcontext() if self.name is None else naming(named):
            for rows in read(self.source._replace(supplied=tuple(dict(self.partition)))):
                yield rows if self.name is None else self._marked(rows, self.name)

    def _marked(self, rows: Any, name: str) -> Rows:
        numbers = RowsOfFiles(self.place * ROWS_IN_A_FILE + rows.row_numbers, {self.place: name})
        if not isinstance(rows, Table):
            return replace(rows, row_numbers=numbers)
        added = (
            pl.lit(None if value == _NO_PARTITION else value, pl.String).alias(column)
            for column, value in self.partition
            if not rows.matches(column)
        )
        return replace(rows, frame=rows.frame.with_columns(added), row_numbers=numbers)


def files_of(source: Source) -> list[File]:
    """In the order given, and by name within a folder or pattern. None is taken twice."""
    found: dict[str, tuple[str, str]] = {}
    for given in (source.path, *source.more):
        for path, folder in _expanded(given):
            found.setdefault(os.path.realpath(path), (path, folder))
    paths = [path for path, _ in found.values()]
    if paths == [source.path]:
        return [File(source._replace(more=()))]
    if STANDARD_INPUT in paths:
        raise ValueError("Standard input can't be read together with other files.")
    refuse_versioned_tables(paths)
    return [
        File(source._replace(path=path, more=()), place, path, _partition(path, folder))
        for place, (path, folder) in enumerate(found.values())
    ]


def _expanded(given: str) -> Iterator[tuple[str, str]]:
    """Each file, with the folder from which it was found."""
    if os.path.isdir(given):
        if not (paths := _data_in(given)):
            raise DataError(f"There is no file to read in the folder {given}.")
        yield from ((path, given) for path in paths)
    elif os.path.exists(given) or not re.search(r"[*?[]", given):
        yield given, os.path.dirname(given)
    else:
        matches = [path for path in glob.glob(given, recursive=True) if _is_visible(path)]
        if not matches:
            raise OSError(errno.ENOENT, "No file matches this pattern", given)
        folder = os.path.dirname(re.split(r"[*?[]", given)[0])
        for match in _in_order(matches):
            paths = _data_in(match) if os.path.isdir(match) else [match]
            yield from ((path, folder) for path in paths)


def _data_in(folder: str) -> list[str]:
    """The files named like tables. If there are none, as with part-0, then all that are visible."""

    def fail(error: OSError) -> None:
        raise error

    paths = []
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = filter(_is_visible, folders)
        paths += [os.path.join(parent, name) for name in filter(_is_visible, names)]
    paths = list(filter(os.path.getsize, paths))
    return _in_order(list(filter(_DATA_NAME.search, paths)) or paths)


def _is_visible(path: str) -> bool:
    """Not hidden, a writer's marker such as _SUCCESS, or a spreadsheet's lock."""
    name = os.path.basename(path)
    return "=" in name[1:] or not name.startswith((".", "_", "~$"))


def _in_order(paths: Iterable[str]) -> list[str]:
    """With part.2 before part.10."""
    return sorted(paths, key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(30), path), path))


def _partition(path: str, folder: str) -> tuple[tuple[str, str], ...]:
    names = Path(os.path.relpath(path, folder or ".")).parts[:-1]
    pairs = (name.partition("=") for name in names)
    return tuple((unquote(key), unquote(value)) for key, equals, value in pairs if key and equals)


def read_files(source: Source, wanted: Sequence[str], reading: Reading) -> Iterator[Rows]:
    """`read_batches` for each of the source's files."""
    for file in files_of(source):
        yield from file.batches(lambda own: read_batches(own, wanted, reading))
