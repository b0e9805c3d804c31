"""The decorators that turn a Python loop into machine code, which is kept on disk."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import config
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from separatrix.compute.jit import target
from separatrix.compute.jit.cache import Cache
from separatrix.compute.jit.digests import read_source
from separatrix.compute.jit.locking import compile_safely

if vars(config)["DISABLE_JIT"]:
    raise ImportError(
        "NUMBA_DISABLE_JIT is set, and separatrix can't fit without compiled code: its loops use "
        "instructions that Python lacks. Unset the variable for this process."
    )

# Enough to vectorise sums. Full fastmath would also assume that NaN and infinity never occur.
REORDERING = frozenset({"reassoc", "contract", "nsz"})


class Loop(CPUDispatcher):
    """What `numba.njit` returns, with our target and our cache. Other Numba code keeps its own."""

    targetdescr = target.PortableTarget("cpu")

    def __init__(self, py_func: Callable[..., Any], *arguments: Any, **settings: Any) -> None:
        super().__init__(py_func, *arguments, **settings)
        read_source(py_func)
        self._cache = Cache(self)

    def compile(self, sig: Any) -> Any:
        return compile_safely(super().compile, sig)

    def _compilation_chain_init_hook(self) -> None:
        """Numba would search all packages for its extensions. It does so again if it compiles."""


def _compile(options: dict[str, Any], function: Callable[..., Any]) -> Any:
    always = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return Loop(function, targetoptions=always | options)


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
    decorate = partial(
        _compile, options | {"_nrt": allocates, "no_cpython_wrapper": not from_python}
    )
    return decorate(function) if function else decorate


def inlined(function: Callable[..., Any] | None = None, *, fuse: bool = False) -> Any:
    """A helper of compiled loops that allocates nothing. With `fuse`, a product may join a sum."""
    options: Any = {"fastmath": {"contract"} if fuse else False, "forceinline": True, "nogil": True}
    decorate = partial(_compile, options | {"_nrt": False, "no_cpython_wrapper": True})
    return decorate(function) if function else decorate


def pasted(function: Callable[..., Any]) -> Any:
    """A part of one compiled caller, whose settings it takes. It is not compiled on its own."""
    return Loop(function, targetoptions={"nopython": True, "inline": "always"})


def portable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Plain Python that compiled code may call too."""
    read_source(function)
    return register_jitable(error_model="numpy")(function)
