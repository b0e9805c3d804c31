"""Where machine code is kept. Each folder serves one Numba, one Python and one level."""

import os
import sysconfig
from contextlib import suppress
from pathlib import Path

import numba
from numba.misc.appdirs import user_cache_dir

from separatrix import __version__

_PACKAGE = Path(__file__).parents[2]

SHIPPED = _PACKAGE / "machine_code"  # only a wheel has it
COMPLETE = f"complete-{__version__}"  # a file that marks a folder as having every loop

_USERS = Path(user_cache_dir("separatrix", False))  # still starts with ~ if there is no home
_USUAL = [_PACKAGE / "__pycache__" / "machine_code", *[_USERS] * _USERS.is_absolute()]
_CHOSEN = [Path(given, "separatrix")] if (given := vars(numba.config)["CACHE_DIR"]) else []


def name_for(level: str) -> str:
    system = sysconfig.get_config_var("EXT_SUFFIX").split(".")[1]  # cpython-311-x86_64-linux-gnu
    return f"numba-{numba.__version__}-{system}-{level}"


def _complete(level: str) -> list[Path]:
    folders = [home / name_for(level) for home in (SHIPPED, *_CHOSEN, *_USUAL)]
    return [folder for folder in folders if os.path.exists(folder / COMPLETE)]


def mark_complete(folder: Path) -> None:
    with suppress(OSError):  # it is read-only, and was filled by somebody who could mark it
        (folder / COMPLETE).touch()


def is_compiled(level: str) -> bool:
    return bool(_complete(level))


def for_writing(level: str) -> list[Path]:
    """In order of preference."""
    return [home / name_for(level) for home in _CHOSEN or _USUAL]


def for_reading(level: str) -> list[Path]:
    return list(dict.fromkeys(_complete(level) + for_writing(level)))
