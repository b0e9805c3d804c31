"""Working memory for compiled loops, laid out so that no load or thread trips over another."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed

from separatrix.compute.instructions import INT64, intrinsic
from separatrix.compute.jit import compiled, pasted
from separatrix.compute.threads.spinning import part_of

LINE = 16  # entries that fill a cache line, at least


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, like: Any, size: Any) -> Any:
    """An uninitialised array of a constant size. It must not outlive the function that asks."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(like.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(like.dtype)
        data = cgutils.alloca_once(builder, element, size.literal_value)
        data.align, itemsize = 64, INT64(context.get_abi_sizeof(element))
        array = context.make_array(kind)(context, builder)
        layout = {"shape": [INT64(size.literal_value)], "strides": [itemsize], "itemsize": itemsize}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return kind(like, size), generate


@intrinsic
def cleared(typing: Any, array: Any) -> Any:
    """The same contiguous array, filled with zeros."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = context.make_array(array)(context, builder, arguments[0])
        cgutils.memset(builder, own.data, builder.mul(own.nitems, own.itemsize), 0)
        return impl_ret_borrowed(context, builder, array, arguments[0])

    return (array(array), generate) if array.layout == "C" else None


@pasted
def on_cache_line(spare: np.ndarray) -> np.ndarray:
    """All but `LINE` entries of a flat array, from a cache line on, so no load straddles two."""
    skip = (64 - np.int64(spare.ctypes.data) % 64) % 64 // spare.itemsize
    return spare[skip : skip + len(spare) - LINE]


@compiled(keep_gil=True)
def aligned(size: int, like: np.ndarray) -> np.ndarray:
    """An uninitialised flat array that starts on a cache line."""
    return on_cache_line(np.empty(size + LINE, like.dtype))


def room_for(size: int, dtype: Any) -> np.ndarray:
    """`aligned` for Python. NumPy asks for huge pages for a large array, which spares faults."""
    return on_cache_line.py_func(np.empty(size + LINE, dtype))


def spares_for(parts: int, size: int, dtype: type = np.float64) -> np.ndarray:
    """Room for the parts of a shared loop to add into, if their result has `size` numbers.

    The last part adds straight to a long result. A short one shares its lines with other arrays.
    """
    return np.empty((0 if parts == 1 else parts - (size > 1000), size + 2 * LINE), dtype)


@pasted
def own_sums(task: int, result: np.ndarray, spares: np.ndarray) -> np.ndarray:
    """Where this part adds its share of `result`."""
    part = part_of(task)
    return cleared(spares[part, LINE:-LINE]) if part < len(spares) else result


@compiled(reorder=True, allocates=False, from_python=False)
def add_up(result: np.ndarray, spares: np.ndarray) -> None:
    """For the lead, once all parts are done."""
    for part in range(len(spares)):
        for index in range(len(result)):
            result[index] += spares[part, index + LINE]
