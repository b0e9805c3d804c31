"""The command line. Each command is imported only when it runs, so that --help is instant."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

from separatrix.cli.arguments import parse
from separatrix.cli.scene_arguments import is_for_scene
from separatrix.cli.terminal import note


def main(argv: Sequence[str] | None = None) -> int:
    _reopen_closed_streams()
    arguments = parse(sys.argv[1:] if argv is None else argv)
    if argv is None:  # the process is ours alone
        _spare_the_collector()
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = partial(_show_warning, set())
            import_module("separatrix.tables")  # checks that this processor can run Polars
            if is_for_scene(arguments):
                getattr(import_module("separatrix.cli.scenes"), arguments.command)(arguments)
            else:
                import_module(f"separatrix.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has all that it wants, as `head` does
        _discard_output()
        return 141
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    except OSError as error:
        if error.filename is None:
            _discard_output()
        return _fail(f"{error.filename or 'The output'}: {error.strerror or error}.")
    except MemoryError:
        return _fail("There is not enough memory for this data.")
    except (ValueError, ImportError) as error:
        return _fail(str(error))
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


def _reopen_closed_streams() -> None:
    """Or notes would go to standard output, and the next file to open would take their number."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _spare_the_collector() -> None:
    """It would walk through all of scikit-learn and Numba many times, for half a second in all."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _terminate(number: int, frame: Any) -> None:
    sys.exit(128 + number)  # by way of an exception, so that a half-written draft is removed


def _show_warning(shown: set[str], message: Warning | str, *details: Any, **more: Any) -> None:
    """Once each, though a search may give the same one for every fold and candidate."""
    if (text := str(message)) not in shown:
        shown.add(text)
        note(text)


def _discard_output() -> None:
    """Or Python would try to flush it again at exit, and print that failure."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, status: int = 1) -> int:
    note(message, "error")
    return status
