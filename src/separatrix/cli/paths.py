"""The files and column names that the user gives."""

import errno
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO

from separatrix.io.readers import STANDARD_INPUT, Source
from separatrix.io.readers.folders import files_of
from separatrix.io.writing import replacing
from separatrix.tables.cells.table import Rows, Table

STANDARD_OUTPUT = "-"


def source_of(arguments: Namespace) -> Source:
    form = arguments.encoding, arguments.sheet, not arguments.no_header
    return Source(arguments.data, *form, tuple(arguments.more_data))


def data_paths(arguments: Namespace) -> list[str]:
    return [file.source.path for file in files_of(source_of(arguments))]


def writing(output: str) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdout.buffer) if output == STANDARD_OUTPUT else replacing(output)


def check_output(output: str, *inputs: str) -> None:
    """Before any work is done: the output is writable and is no input."""
    written = _identity(sys.stdout if output == STANDARD_OUTPUT else output)
    for path in inputs:
        if written and written == _identity(sys.stdin if path == STANDARD_INPUT else path):
            raise ValueError(f"The output would overwrite the input, {path}. Choose another file.")
    if output != STANDARD_OUTPUT and (code := _obstacle(output)):
        raise OSError(code, os.strerror(code), output)


def _obstacle(output: str) -> int | None:
    if os.path.exists(output):
        return errno.EISDIR if os.path.isdir(output) else None
    folder = os.path.dirname(os.path.abspath(output))
    if not os.path.isdir(folder):
        return errno.ENOENT
    return None if os.access(folder, os.W_OK) else errno.EACCES


def _identity(file: object) -> tuple[int, int] | None:
    """The same for every name of one regular file, links included."""
    try:
        path = file if isinstance(file, str) else file.fileno()  # type: ignore[attr-defined]
        status = os.stat(path)
        return (status.st_dev, status.st_ino) if os.path.isfile(path) else None
    except (OSError, ValueError):
        return None


def column_names(given: Iterable[str], rows: Rows) -> list[str]:
    """Split each value at its commas, unless it is a column's name as it stands."""
    return [
        name
        for value in given
        for name in (
            [value] if isinstance(rows, Table) and rows.matches(value) else value.split(",")
        )
    ]
