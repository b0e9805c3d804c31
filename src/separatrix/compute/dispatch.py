"""Compiled functions that depend on the kind of their first argument: a named tuple or a number.

Passing functions or classes to a compiled loop would defeat Numba's cache. This keeps it.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import overload

from separatrix.compute.jit import REORDERING
from separatrix.compute.jit.digests import read_source

_NUMBERS: dict[type, type] = {types.Integer: int, types.Float: float}


def by_kind(
    versions: dict[type, Callable[..., Any]], reordering: bool = False
) -> Callable[..., Any]:
    """For compiled code only. The versions allocate nothing, and are pasted into their callers."""

    def either(first: Any, *arguments: Any) -> Any:
        raise TypeError("only compiled code can call this")

    vars(either).update(versions=versions, reordering=reordering)  # for its callers' digests
    for version in filter(None, versions.values()):
        read_source(version)
    fastmath = set(REORDERING) if reordering else {"contract"}
    options: Any = {
        "forceinline": True,
        "_nrt": False,
        "error_model": "numpy",
        "fastmath": fastmath,
    }

    @overload(either, strict=False, jit_options=options)
    def choose(first: Any, *arguments: Any) -> Callable[..., Any]:
        return versions[getattr(first, "instance_class", None) or _NUMBERS[type(first)]]

    return either
