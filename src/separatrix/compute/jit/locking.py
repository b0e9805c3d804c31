"""One thread compiles or loads at a time, and never where a signal handler could start another."""

import gc
import signal
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

from separatrix.compute import clock
from separatrix.forking import keep_free

keep_free(global_compiler_lock, ffi.lib._lock)


def _compile_quickly(compile: Callable[..., Any], signature: Any) -> Any:
    """Numba makes so many objects that looking for garbage would take a tenth of its time."""
    with global_compiler_lock:
        was_collecting = gc.isenabled()
        try:
            gc.disable()
            return clock.off_the_clock(compile, signature)
        finally:
            if was_collecting:
                gc.enable()


# CPython maps and unmaps memory each time a call crosses the end of a 16 KB chunk of frames, and
# that can add a third to Numba's deep recursions. A large frame gets a chunk with room for them.
_compile_quickly.__code__ = _compile_quickly.__code__.replace(co_stacksize=1 << 16)


def _may_run_handlers() -> bool:
    handlers = set(map(id, filter(callable, map(signal.getsignal, signal.valid_signals()))))
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and bool(handlers - {id(signal.default_int_handler)})


def compile_safely(compile: Callable[..., Any], signature: Any) -> Any:
    """Off the thread that runs signal handlers: one that fits would enter LLVM twice, and abort."""
    if global_compiler_lock.is_locked():  # by this thread, for a caller of this function
        return compile(signature)
    if not _may_run_handlers():
        return _compile_quickly(compile, signature)
    outcome: SimpleQueue[Any] = SimpleQueue()

    def work() -> None:
        try:
            outcome.put(_compile_quickly(compile, signature))
        except BaseException as error:
            outcome.put(error)

    try:
        threading.Thread(target=work, name="separatrix").start()
    except RuntimeError:  # the system allows no more threads
        work()
    if isinstance(result := outcome.get(), BaseException):
        raise result
    return result
