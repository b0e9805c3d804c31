"""Two of SciPy's routines for compiled loops. A call by name keeps them cacheable."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from separatrix.compute.instructions import INT64, call, intrinsic

_PREFIXES = {types.float32: "s", types.float64: "d"}

for _prefix in _PREFIXES.values():
    for _module, _routine in ("lapack", f"{_prefix}potrf"), ("blas", f"{_prefix}syrk"):
        _address = get_cython_function_address(f"scipy.linalg.cython_{_module}", _routine)
        binding.add_symbol(f"separatrix_{_routine}", _address)


def _call(builder: Any, routine: str, dtype: Any, *arguments: Any) -> None:
    """Fortran takes all by address. It reads the low half of an INT64, or all in a 64-bit build."""
    values = [ir.IntType(8)(ord(each)) if isinstance(each, str) else each for each in arguments]
    addresses = [
        value if value.type.is_pointer else cgutils.alloca_once_value(builder, value)
        for value in values
    ]
    call(builder, f"separatrix_{_PREFIXES[dtype]}{routine}", ir.VoidType(), *addresses)


@intrinsic
def factorise_in_place(typing: Any, matrix: Any) -> Any:
    """Put U, with UᵀU = matrix, in a C-ordered matrix's upper triangle. False if there is none."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        size = builder.extract_value(array.shape, 0)
        failure = cgutils.alloca_once_value(builder, INT64(0))
        _call(builder, "potrf", matrix.dtype, "L", size, array.data, size, failure)
        return builder.icmp_signed("==", builder.load(failure), INT64(0))

    return (types.boolean(matrix), generate) if matrix.layout == "C" else None


@intrinsic
def add_outer_products(typing: Any, rows: Any, count: Any, pitch: Any, matrix: Any) -> Any:
    """Add Σ x xᵀ to a C-ordered matrix's upper triangle, for `count` rows `pitch` apart."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(rows)(context, builder, arguments[0]).data
        target = context.make_array(matrix)(context, builder, arguments[3])
        size, one = builder.extract_value(target.shape, 0), context.get_constant(rows.dtype, 1.0)
        layout = size, arguments[1], one, source, arguments[2], one, target.data, size
        _call(builder, "syrk", rows.dtype, "L", "N", *layout)
        return context.get_dummy_value()

    is_usable = matrix.layout == rows.layout == "C" and matrix.dtype == rows.dtype
    return (types.void(rows, types.int64, types.int64, matrix), generate) if is_usable else None
