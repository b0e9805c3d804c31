"""The LLVM vector instructions that `lanes` is built from, at any width."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its callers leave out the first argument

INT32, INT64 = ir.IntType(32), ir.IntType(64)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: Any, vector: Any, positions: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(positions))(positions))


def repeat(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, first, [0] * count)


def address_of(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """The vector that starts at the array and offset that are the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""
    name = f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    return call(builder, name, a.type, a, b, c)


def pick(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    """In each lane, a if the comparison holds, or else b."""
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def fold(builder: Any, vector: Any, combine: Callable[..., Any] = ir.IRBuilder.fadd) -> Any:
    """Combine the two halves until one lane is left. By default that is the sum."""
    while (half := vector.type.count // 2) > 0:
        halves = (shuffle(builder, vector, list(range(at, at + half))) for at in (0, half))
        vector = combine(builder, *halves)
    return builder.extract_element(vector, INT32(0))


def prefetcher(cache_level: int) -> Any:
    """Makes `prefetch(array, offset)`, which fetches to this level. Any offset is harmless."""

    @intrinsic
    def prefetch(_: Any, array: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            address = address_of(context, builder, signature, arguments, ir.IntType(8))
            to_read, locality, as_data = INT32(0), INT32(4 - cache_level), INT32(1)
            call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, locality, as_data)

        return types.void(array, offset), generate

    return prefetch
