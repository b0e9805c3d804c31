"""Says why a fit is slow to start, once in a process."""

import os
import sys
from contextlib import suppress

from separatrix.compute.jit import folders
from separatrix.compute.jit.levels import LEVEL

_is_due = True


def keep_quiet() -> None:
    global _is_due
    _is_due = False


def _unsuitable_code() -> str | None:
    """What the wheel's machine code was built for, if it has any and none of it serves here."""
    if not os.path.isdir(folders.SHIPPED) or folders.is_compiled(LEVEL):
        return None
    return " and ".join(sorted(os.listdir(folders.SHIPPED)))


def announce_compiling() -> None:
    """An install that never had machine code is told only on a terminal, and not in every log."""
    if not _is_due:
        return
    keep_quiet()
    with suppress(OSError, ValueError, AttributeError):  # there may be no standard error
        if built_for := _unsuitable_code():
            cause = f" Its machine code is for {built_for}, and this is {folders.name_for(LEVEL)}."
        elif sys.stderr.isatty():
            cause = ""
        else:
            return
        sys.stderr.write(
            "separatrix: note: compiling, which takes some seconds for each new kind of fit."
            f"{cause} Run `separatrix compile` to do it all now, once.\n"
        )
