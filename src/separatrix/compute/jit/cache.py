"""Machine code on disk: a file for each loop and signature, named by what it was made from.

There is no index, so processes have nothing to disagree about. A file appears whole or not at all,
and carries a checksum. Whatever can't be read is compiled, and whatever can't be written is not.
"""

import os
import pickle
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from separatrix.compute.jit import folders
from separatrix.compute.jit.digests import digest_of
from separatrix.compute.jit.levels import LEVEL, READABLE
from separatrix.compute.jit.notice import announce_compiling

_READ = [folder for level in READABLE for folder in folders.for_reading(level)]
_WRITTEN = folders.for_writing(LEVEL)

# Those of the loops that Python may call, and None if one could not be written.
files_used: set[Path | None] = set()


def _checksum(path: Path, content: bytes) -> bytes:
    """It covers the folder's name, so a file that strays from another level is not run."""
    return zlib.crc32(content, zlib.crc32(os.fsencode(path.parent.name + path.name))).to_bytes(4)


def _read(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        checksum, content = file.read(4), file.read()
        if checksum == _checksum(path, content):
            return content
    return None


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        draft.write_bytes(_checksum(path, content) + content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Cache(NullCache):
    def __init__(self, loop: Any) -> None:
        self._loop = loop

    def _file_name(self, signature: Any) -> str:
        return f"{self._loop.__name__.strip('_<>')}-{digest_of(self._loop, signature)}.nbc"

    def _note(self, path: Path | None) -> None:
        if not self._loop.targetoptions.get("no_cpython_wrapper"):
            files_used.add(path)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._file_name(sig)
        for folder in _READ:
            if content := _read(folder / name):
                self._note(folder / name)
                # Numba's cache would first import all that the compiler knows, which is slow.
                rtsys.initialize(cpu_target.target_context)
                return CompileResult._rebuild(target_context, *pickle.loads(content))
        announce_compiling()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses, which hold only in this process
            return
        # The annotation is a listing for people. It is slow to make, and names the builder's files.
        content = dumps(cres._replace(type_annotation="")._reduce())
        for path in [folder / self._file_name(sig) for folder in _WRITTEN]:
            with suppress(OSError):
                _write(path, content)
                return self._note(path)
        self._note(None)
