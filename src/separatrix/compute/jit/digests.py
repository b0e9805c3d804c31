"""A digest of everything that decides a loop's machine code, to name it in the cache.

Numba's own key overlooks a change to a callee or a constant in another file, and is upset by any
edit to the loop's own. This one follows the names that the loop uses. It reads source and not
bytecode, which may differ between two builds of one Python.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np
from numba import config, types
from numba.core.dispatcher import Dispatcher
from numba.core.sigutils import normalize_signature

_COMPUTE = Path(__file__).parents[1]
_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "OPT")  # of Numba's, that change the code


def _digest(*parts: Any) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def _lines(module: str) -> list[str]:
    return Path(str(sys.modules[module].__file__)).read_text("utf-8").split("\n")


def read_source(function: Callable[..., Any]) -> None:
    """Now, because the file may be edited or upgraded before the function is first called."""
    _lines(function.__module__)


def _foundation() -> str:
    """Intrinsics and operators are Python that writes instructions, so all their files count."""
    files = {path.relative_to(_COMPUTE).as_posix(): path for path in _COMPUTE.rglob("*.py")}
    names = sorted(name for name in files if not name.startswith("jit/") or "target" in name)
    settings = [repr(vars(config)[name]) for name in _SETTINGS]
    return _digest(settings, [files[name].read_text("utf-8") for name in names])


_FOUNDATION = _foundation()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(function: FunctionType) -> list[str]:
    """From its first line to the next statement that is not indented."""
    lines, code = _lines(function.__globals__["__name__"]), function.__code__
    end = max(line or 0 for each in _nested(code) for *_, line in each.co_lines())
    while end < len(lines) and lines[end][:1] in ("", " ", ")"):
        end += 1
    return lines[code.co_firstlineno - 1 : end]


def _names(function: FunctionType) -> list[str]:
    """Those of the globals and attributes that it uses."""
    return sorted({name for code in _nested(function.__code__) for name in code.co_names})


def _is_ours(module: str) -> bool:
    return module.startswith("separatrix.")


_of_functions: dict[FunctionType, str] = {}


def _of_function(function: FunctionType) -> str:
    if function not in _of_functions:
        _of_functions[function] = function.__qualname__  # in case it calls itself
        try:
            _of_functions[function] = _digest(_source(function), _describe(_uses(function)))
        except BaseException:
            _of_functions.clear()
            raise
    return _of_functions[function]


def _uses(function: FunctionType) -> list[Any]:
    names = _names(function)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for module in [value for value in used.values() if isinstance(value, ModuleType)]:
        if _is_ours(module.__name__):
            used[module.__name__] = [vars(module).get(name) for name in names]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__module__, used, enclosed, function.__defaults__, vars(function)]


def _describe(value: Any) -> Any:
    """Nested lists of text and numbers, the same in every process."""
    match value:
        case Dispatcher():
            return _of_function(value.py_func), _describe(value.targetoptions)
        case FunctionType() if _is_ours(value.__module__):
            return _of_function(value)
        case types.BaseTuple():
            return _describe([getattr(value, "instance_class", None), *cast(Any, value).types])
        case None | int() | float() | str() | np.generic() | np.dtype() | types.Type():
            return str(value), type(value).__name__
        case np.ndarray():
            return str(value.dtype), value.shape, value.tobytes()
        case dict():
            return _describe(list(value.items()))
        case tuple() | list():
            return [getattr(value, "_fields", None), *map(_describe, value)]
        case set() | frozenset():
            return sorted(map(repr, map(_describe, value)))
        case type() if issubclass(value, tuple) and hasattr(value, "_fields"):
            defaults = _describe(vars(value).get("_field_defaults"))
            return value.__module__, value.__name__, value._fields, defaults
    home = str(getattr(value, "__module__", ""))
    name, vector_bits = getattr(value, "__name__", None), getattr(value, "vector_bits", None)
    return name, _is_ours(home) and home, vector_bits


def digest_of(loop: Dispatcher, signature: Any) -> str:
    return _digest(_FOUNDATION, _describe(loop), _describe(normalize_signature(signature)))
