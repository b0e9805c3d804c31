"""Eight float64 numbers at a time, for loops too short or too strict for the auto-vectoriser.

The order of every sum is spelt out, so no fast-math flag is needed. LLVM maps the lanes to
whatever vector registers the processor has. Positions count entries from the start of a C-ordered
array, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 8

intrinsic: Any = extending.intrinsic  # its callers leave out the first argument

_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType()


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, LANES)(order))


def _repeat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT32(0))
    return _shuffle(builder, first, [0] * LANES)


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    return builder.bitcast(builder.gep(data, [position]), vector.as_pointer()), vector


def _first_lanes(builder: Any, count: Any) -> Any:
    numbers = ir.VectorType(count.type, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", numbers, _repeat(builder, count))


@intrinsic
def load(typing: Any, array: Any, position: Any, count: Any) -> Any:
    """Up to `count` entries of a float array, widened to float64. The other lanes are zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, vector = _address(context, builder, array, *arguments[:2])
        count = arguments[2]
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (whole, part):
            with whole:
                builder.store(builder.load(address, typ=vector, align=1), result)
            with part:
                name = f"llvm.masked.load.v{LANES}f{array.dtype.bitwidth}.p0"
                mask = _first_lanes(builder, count)
                entries = _call(builder, name, vector, address, _INT32(1), mask, vector(None))
                builder.store(entries, result)
        entries = builder.load(result)
        return entries if vector == _VECTOR else builder.fpext(entries, _VECTOR)

    return _lanes(array, types.intp, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, count: Any, values: Any) -> Any:
    """Write up to `count` lanes to a float array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, vector = _address(context, builder, array, *arguments[:2])
        count, values = arguments[2:]
        if vector != _VECTOR:
            values = builder.fptrunc(values, vector)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (whole, part):
            with whole:
                builder.store(values, address, align=1)
            with part:
                name = f"llvm.masked.store.v{LANES}f{array.dtype.bitwidth}.p0"
                mask = _first_lanes(builder, count)
                _call(builder, name, ir.VoidType(), values, address, _INT32(1), mask)

    return types.void(array, types.intp, types.intp, _lanes), generate


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Ask for an entry's cache line ahead of its use. Any position is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, _ = _address(context, builder, array, *arguments)
        address = builder.bitcast(address, cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(_INT32, (0, 3, 1)))

    return types.void(array, types.intp), generate


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """One number in every lane."""
    return _lanes(types.float64), lambda context, builder, _, values: _repeat(builder, *values)


@intrinsic
def minus(typing: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, _, values: builder.fsub(*values)


@intrinsic
def times(typing: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, _, values: builder.fmul(*values)


@intrinsic
def add_product(typing: Any, accumulator: Any, left: Any, right: Any) -> Any:
    """accumulator + left × right."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{LANES}f64", _VECTOR, *values[1:], values[0])

    return _lanes(_lanes, _lanes, _lanes), generate


@intrinsic
def total(typing: Any, values: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,) = arguments
        for distance in (4, 2, 1):
            partners = _shuffle(builder, vector, [lane ^ distance for lane in range(LANES)])
            vector = builder.fadd(vector, partners)
        return builder.extract_element(vector, _INT32(0))

    return types.float64(_lanes), generate
