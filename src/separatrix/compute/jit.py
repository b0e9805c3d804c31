"""The decorators that turn a Python loop into machine code, cached on disk."""

import gc
import hashlib
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numba
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from separatrix.compute import clock
from separatrix.forking import keep_free

keep_free(global_compiler_lock, ffi.lib._lock)

# Enough to vectorise sums. Full fastmath would also assume that NaN and infinity never occur.
REORDERING = frozenset({"reassoc", "contract", "nsz"})


@cache
def _fingerprint(module_name: str) -> str:
    """A digest of a module's source, and of every module of ours that it takes a name from."""
    module = sys.modules[module_name]
    homes = {str(getattr(value, "__module__", "")) for value in vars(module).values()}
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    for home in sorted(homes - {module_name}):
        if home.startswith("separatrix."):
            digest.update(_fingerprint(home).encode())
    return digest.hexdigest()[:8]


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


def _compile_safely(compile: Callable[..., Any], signature: Any) -> Any:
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


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # Numba's cache overlooks a change to a callee in another file, so an upgrade could run old
    # code. It names its files after the function, so the name carries the callees' fingerprint.
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"
    jit = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        loop: Any = jit(cache=True)(function)
    except RuntimeError:  # there is no writable folder for the cache
        loop = jit()(function)
    loop.compile = partial(_compile_safely, loop.compile)
    return loop


def compiled(
    function: Callable[..., Any] | None = None,
    *,
    reorder: bool = False,
    allocates: bool = True,
    keep_gil: bool = False,
    from_python: bool = True,
) -> Any:
    """Compile a loop. By default its arithmetic is exactly as written, and it frees the GIL.

    `reorder` lets sums be reordered and fused, so that they run in SIMD lanes. A loop that
    `allocates` nothing is spared atomic reference counts, as one that threads share must be.
    `keep_gil` suits a call of microseconds. One that is not called `from_python` compiles sooner.
    """
    options: Any = {"fastmath": set(REORDERING) if reorder else False, "nogil": not keep_gil}
    decorate = partial(_compile, _nrt=allocates, no_cpython_wrapper=not from_python, **options)
    return decorate(function) if function else decorate


def inlined(function: Callable[..., Any] | None = None, *, fuse: bool = False) -> Any:
    """A helper of compiled loops that allocates nothing. With `fuse`, a product may join a sum."""
    options: Any = {"fastmath": {"contract"} if fuse else False, "forceinline": True, "nogil": True}
    decorate = partial(_compile, _nrt=False, no_cpython_wrapper=True, **options)
    return decorate(function) if function else decorate


def pasted(function: Callable[..., Any]) -> Any:
    """A part of one compiled caller, whose settings it takes. It is not compiled on its own."""
    return numba.njit(inline="always")(function)


def portable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Plain Python that compiled code may call too."""
    return register_jitable(error_model="numpy")(function)
