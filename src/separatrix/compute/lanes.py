"""Eight float64 numbers at a time, for loops too short or too strict for the auto-vectoriser.

The order of every sum is spelt out, so no fast-math flag is needed. LLVM maps the lanes to
whatever vector registers the processor has. Positions count entries from the start of a C-ordered
array, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from separatrix.compute.instructions import (
    INT32,
    address_of,
    call,
    fold,
    fused,
    intrinsic,
    pick,
    prefetcher,
    repeat,
)

LANES = 8

prefetch = prefetcher(cache_level=1)

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType()


def _first_lanes(builder: Any, count: Any) -> Any:
    numbers = ir.VectorType(count.type, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", numbers, repeat(builder, count, LANES))


@intrinsic
def load(typing: Any, array: Any, position: Any, count: Any) -> Any:
    """Up to `count` entries of a float array, widened to float64. The other lanes are zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(array.dtype), LANES)
        address = address_of(context, builder, signature, arguments, vector)
        count = arguments[2]
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (whole, part):
            with whole:
                builder.store(builder.load(address, typ=vector, align=1), result)
            with part:
                name = f"llvm.masked.load.v{LANES}f{array.dtype.bitwidth}.p0"
                mask = _first_lanes(builder, count)
                entries = call(builder, name, vector, address, INT32(1), mask, vector(None))
                builder.store(entries, result)
        entries = builder.load(result)
        return entries if vector == _VECTOR else builder.fpext(entries, _VECTOR)

    return _lanes(array, types.intp, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, count: Any, values: Any) -> Any:
    """Write up to `count` lanes to a float array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_data_type(array.dtype), LANES)
        address = address_of(context, builder, signature, arguments, vector)
        count, values = arguments[2:]
        if vector != _VECTOR:
            values = builder.fptrunc(values, vector)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (whole, part):
            with whole:
                builder.store(values, address, align=1)
            with part:
                name = f"llvm.masked.store.v{LANES}f{array.dtype.bitwidth}.p0"
                mask = _first_lanes(builder, count)
                call(builder, name, ir.VoidType(), values, address, INT32(1), mask)

    return types.void(array, types.intp, types.intp, _lanes), generate


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """One number in every lane."""
    return _lanes(types.float64), lambda _, builder, __, args: repeat(builder, args[0], LANES)


@intrinsic
def minus(typing: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, _, values: builder.fsub(*values)


@intrinsic
def times(typing: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, _, values: builder.fmul(*values)


@intrinsic
def larger(typing: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, _, values: pick(builder, ">", *values)


@intrinsic
def smaller(typing: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, _, values: pick(builder, "<", *values)


@intrinsic
def add_product(typing: Any, accumulator: Any, left: Any, right: Any) -> Any:
    """accumulator + left × right."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return fused(builder, values[1], values[2], values[0])

    return _lanes(_lanes, _lanes, _lanes), generate


@intrinsic
def total(typing: Any, values: Any) -> Any:
    """The sum of the lanes."""
    return types.float64(_lanes), lambda context, builder, _, values: fold(builder, *values)
