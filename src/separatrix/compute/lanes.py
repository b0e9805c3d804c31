"""Explicit SIMD for compiled loops: a value that holds a fixed number of floats.

The auto-vectoriser cannot keep a tile of sums in registers or find an argmax, and it vectorises a
sum only where it may reorder it. Here the order is spelt out, so no fast-math flag is needed. LLVM
maps a value to whatever registers the machine has. Offsets are flat positions in a C-ordered array,
and nothing is bounds-checked.

`load` and `spread` make values as wide as suits the machine, in an array's own precision.
`load_eight` and `eight` make eight float64s everywhere, for sums whose rounding is accounted for.
"""

import operator
from collections.abc import Callable
from math import factorial, log
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from separatrix.compute.instructions import (
    INT32,
    INT64,
    address_of,
    call,
    fold,
    fused,
    intrinsic,
    pick,
    prefetcher,
    repeat,
    shuffle,
)
from separatrix.compute.jit import compiled
from separatrix.compute.jit.target import HAS_AVX2, HAS_AVX512

# Six values and one more must fit in the registers together.
_BITS = 2048 if HAS_AVX512 else 512
HAS_PAIR_PRODUCTS = HAS_AVX2  # at twice the rate of float32's

MOST_LANES = 64  # a multiple of the lane count for every machine and precision

EIGHT = 8

prefetch, prefetch_far = prefetcher(cache_level=1), prefetcher(cache_level=2)


class _Lanes(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype, self.count = dtype, count or _BITS // dtype.bitwidth
        single = dtype.bitwidth == 32
        self.floats = ir.VectorType(ir.FloatType() if single else ir.DoubleType(), self.count)
        self.integers = ir.VectorType(ir.IntType(dtype.bitwidth), self.count)
        super().__init__(f"Lanes({self.count} x {dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, lanes.floats)


_EIGHT = _Lanes(types.float64, EIGHT)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: _Lanes) -> Any:
    if isinstance(kind, _Lanes):
        return value
    return repeat(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The typing and code of an operation on lanes, where a scalar stands for every lane."""
    lanes = next(kind for kind in kinds if isinstance(kind, _Lanes))

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pairs = zip(arguments, kinds, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair, lanes) for pair in pairs))

    return lanes(*kinds), generate


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return pick(builder, ">", a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return pick(builder, "<", a, b)


def _define_operator(python_operator: Any, emit: Callable[..., Any]) -> None:
    @type_callable(python_operator)
    def result_type(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Lanes) else b if isinstance(b, _Lanes) else None

    @lower_builtin(python_operator, _Lanes, _Lanes)
    @lower_builtin(python_operator, _Lanes, types.Number)
    @lower_builtin(python_operator, types.Number, _Lanes)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _lanewise(emit, *signature.args)[1](context, builder, signature, arguments)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


def _by_level(definition: Callable[..., Any]) -> Any:
    """An intrinsic whose width follows the level. A loop that uses one is compiled for each."""
    made = intrinsic(definition)
    made.vector_bits = _BITS  # for its callers' digests
    return made


def lanes_of(dtype: Any) -> int:
    """`lane_count` for Python."""
    return _BITS // (8 * np.dtype(dtype).itemsize)


@_by_level
def lane_count(_: Any, array: Any) -> Any:
    """How many of this array's elements one value holds."""
    return types.int64(array), lambda *_: INT64(_Lanes(array.dtype).count)


@_by_level
def spread(_: Any, array: Any, scalar: Any) -> Any:
    """`scalar` in every lane, at the precision of `array`."""
    lanes = _Lanes(array.dtype)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[1], scalar, lanes)

    return lanes(array, scalar), generate


@_by_level
def load(_: Any, array: Any, offset: Any) -> Any:
    lanes = _Lanes(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments, lanes.floats)
        return builder.load(address, align=4)

    return lanes(array, offset), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, lanes.floats)
        builder.store(arguments[2], address, align=4)

    return (types.void(array, offset, lanes), generate) if array.dtype == lanes.dtype else None


@intrinsic
def eight(_: Any, scalar: Any) -> Any:
    """`scalar` in eight float64 lanes."""
    return _EIGHT(types.float64), lambda _, builder, __, values: repeat(builder, values[0], EIGHT)


def _first_lanes(builder: Any, count: Any) -> Any:
    numbers = ir.VectorType(count.type, EIGHT)(list(range(EIGHT)))
    return builder.icmp_signed("<", numbers, repeat(builder, count, EIGHT))


@intrinsic
def load_eight(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to `count` entries of a float array, widened to float64. The other lanes are zero."""
    vector = _Lanes(array.dtype, EIGHT).floats

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count = address_of(context, builder, signature, arguments, vector), arguments[2]
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(EIGHT))) as (whole, part):
            with whole:
                builder.store(builder.load(address, typ=vector, align=1), result)
            with part:
                name = f"llvm.masked.load.v{EIGHT}f{array.dtype.bitwidth}.p0"
                mask = _first_lanes(builder, count)
                entries = call(builder, name, vector, address, INT32(1), mask, vector(None))
                builder.store(entries, result)
        return builder.fpext(builder.load(result), _EIGHT.floats)

    return _EIGHT(array, types.intp, types.intp), generate


@intrinsic
def store_eight(_: Any, array: Any, offset: Any, count: Any, lanes: Any) -> Any:
    """Write up to `count` lanes to a float array."""
    vector = _Lanes(array.dtype, EIGHT).floats

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, count = address_of(context, builder, signature, arguments, vector), arguments[2]
        values = builder.fptrunc(arguments[3], vector)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(EIGHT))) as (whole, part):
            with whole:
                builder.store(values, address, align=1)
            with part:
                name = f"llvm.masked.store.v{EIGHT}f{array.dtype.bitwidth}.p0"
                mask = _first_lanes(builder, count)
                call(builder, name, ir.VoidType(), values, address, INT32(1), mask)

    return types.void(array, types.intp, types.intp, _EIGHT), generate


@intrinsic
def add_into(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Add lanes of either precision to a float64 array."""
    doubles = ir.VectorType(ir.DoubleType(), lanes.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, doubles)
        wide = builder.fpext(arguments[2], doubles)
        builder.store(builder.fadd(builder.load(address, align=8), wide), address, align=8)

    return (types.void(array, offset, lanes), generate) if array.dtype == types.float64 else None


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""
    return _lanewise(fused, a, b, c)


@intrinsic
def add_products(_: Any, lanes: Any, entry: Any, sums: Any) -> Any:
    """`fma` with one entry of an array.

    An int32 entry holds two 16-bit integers, and so does each lane. Then both products are added,
    and the sums' bits are integers until `as_floats`.
    """
    if entry != types.int32:
        return _lanewise(fused, lanes, entry, sums)
    halves, wide = (ir.VectorType(ir.IntType(bits), 2 * lanes.count) for bits in (16, 32))

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        words = arguments[0], repeat(builder, arguments[1], lanes.count)
        products = builder.mul(*(builder.sext(builder.bitcast(w, halves), wide) for w in words))
        pairs = (shuffle(builder, products, list(range(at, wide.count, 2))) for at in (0, 1))
        total = builder.add(builder.bitcast(arguments[2], lanes.integers), builder.add(*pairs))
        return builder.bitcast(total, lanes.floats)

    return lanes(lanes, entry, sums), generate


@intrinsic
def as_floats(_: Any, array: Any, sums: Any) -> Any:
    """Of `add_products` with this array's entries."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if array.dtype != types.int32:
            return arguments[1]
        return builder.sitofp(builder.bitcast(arguments[1], sums.integers), sums.floats)

    return sums(array, sums), generate


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(_larger, a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(_smaller, a, b)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    return lanes.dtype(lanes), lambda _, builder, __, values: fold(builder, values[0], _larger)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    return lanes.dtype(lanes), lambda _, builder, __, values: fold(builder, values[0])


@intrinsic
def exp2(_: Any, lanes: Any) -> Any:
    """2^x for x ≤ 0, within 4 ulp. It levels off at 2^-60 in float32 and at 2^-200 in float64."""
    mantissa, floor, degree = (23, -60.0, 6) if lanes.dtype.bitwidth == 32 else (52, -200.0, 12)

    def emit(builder: Any, x: Any) -> Any:
        x = _larger(builder, x, lanes.floats(floor))
        rounder = lanes.floats(1.5 * 2.0**mantissa)
        whole = builder.fadd(x, rounder)  # the nearest integer lands in the lowest bits
        fraction = builder.fsub(x, builder.fsub(whole, rounder))
        series, *terms = (lanes.floats(log(2) ** k / factorial(k)) for k in range(degree, -1, -1))
        for term in terms:
            series = fused(builder, series, fraction, term)
        power = builder.shl(builder.bitcast(whole, lanes.integers), lanes.integers(mantissa))
        bits = builder.add(builder.bitcast(series, lanes.integers), power)
        return builder.bitcast(bits, lanes.floats)

    return _lanewise(emit, lanes)


@intrinsic
def tagged(_: Any, lanes: Any, offset: Any, mask: Any) -> Any:
    """Each lane with its position in place of the bits of `mask`, so a maximum finds an argmax."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, low_bits = (
            repeat(builder, builder.trunc(value, lanes.integers.element), lanes.count)
            for value in arguments[1:]
        )
        positions = builder.or_(first, lanes.integers(list(range(lanes.count))))
        kept = builder.and_(builder.bitcast(arguments[0], lanes.integers), builder.not_(low_bits))
        return builder.bitcast(builder.or_(kept, positions), lanes.floats)

    return lanes(lanes, types.int64, types.int64), generate


@intrinsic
def tag_of_largest(_: Any, lanes: Any, mask: Any) -> Any:
    """The position that `tagged` wrote into the largest lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(fold(builder, arguments[0], _larger), lanes.integers.element)
        return builder.and_(builder.zext(bits, INT64), arguments[1])

    return types.int64(lanes, types.int64), generate


@_by_level
def transpose_square(
    _: Any, target: Any, offset: Any, source: Any, starts: Any, column: Any
) -> Any:
    """Lay source[starts[i] + column + k] at target[offset + k × lanes + i], for i and k below 8."""
    lanes = _Lanes(target.dtype)
    eight = ir.VectorType(lanes.floats.element, 8)
    zips = [ir.VectorType(INT32, 8)([at + k // 2 + k % 2 * 8 for k in range(8)]) for at in (0, 4)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, data, firsts = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data
            for k in (0, 2, 3)
        )

        def square_row(base: Any, *offsets: Any) -> Any:
            return builder.bitcast(builder.gep(base, [builder.add(*offsets)]), eight.as_pointer())

        rows = [builder.load(builder.gep(firsts, [INT64(i)])) for i in range(8)]
        rows = [builder.load(square_row(data, row, arguments[4]), align=4) for row in rows]
        for _ in range(3):  # three perfect shuffles of 64 cards
            rows = [builder.shuffle_vector(rows[i], rows[i + 4], z) for i in range(4) for z in zips]
        for k, row in enumerate(rows):
            builder.store(row, square_row(to, arguments[1], INT64(k * lanes.count)), align=4)

    return types.void(target, types.int64, source, starts, types.int64), generate


@compiled(keep_gil=True)
def padded(count: int) -> int:
    """The next length that whole lanes fill."""
    return -(-count // MOST_LANES) * MOST_LANES
