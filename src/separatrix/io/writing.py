"""Output that appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose bytes replace the file when the block ends well, and vanish otherwise."""
    is_descriptor = os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))
    if is_descriptor or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path, "ab") as stream:  # a pipe, a device or an open file can't be replaced
            yield stream
        return
    final = Path(os.path.realpath(path))
    draft = final.with_name(f".{final.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb") as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(final, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, final)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
