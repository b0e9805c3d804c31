"""SciPy's Cholesky factorisation for compiled loops. A call by name keeps them cacheable."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from separatrix.compute.instructions import INT64, call, intrinsic

_ROUTINES = {types.float32: "spotrf", types.float64: "dpotrf"}

for _routine in _ROUTINES.values():
    _address = get_cython_function_address("scipy.linalg.cython_lapack", _routine)
    binding.add_symbol(f"separatrix_{_routine}", _address)


@intrinsic
def factorise_in_place(typing: Any, matrix: Any) -> Any:
    """Put U, with UᵀU = matrix, in a C-ordered matrix's upper triangle. False if there is none."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        # LAPACK reads the low half of each integer, or all of it in a 64-bit build.
        size = cgutils.alloca_once_value(builder, builder.extract_value(array.shape, 0))
        failure = cgutils.alloca_once_value(builder, INT64(0))
        lower = cgutils.alloca_once_value(builder, ir.IntType(8)(ord("L")))
        name = f"separatrix_{_ROUTINES[matrix.dtype]}"
        call(builder, name, ir.VoidType(), lower, size, array.data, size, failure)
        return builder.icmp_signed("==", builder.load(failure), INT64(0))

    return (types.boolean(matrix), generate) if matrix.layout == "C" else None
