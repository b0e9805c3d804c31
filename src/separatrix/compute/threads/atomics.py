"""One array of integers that all threads' compiled code can see, and what may be done with it."""

import ctypes
import platform
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from separatrix.compute.instructions import INT32, INT64, call, intrinsic

_spare = np.zeros(264, np.int64)
slots = _spare[-_spare.ctypes.data % 64 // 8 :][:256]  # on a cache line
binding.add_symbol("separatrix_slots", slots.ctypes.data)  # by name, so that code is cacheable

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("separatrix_yield", ctypes.cast(_yield, ctypes.c_void_p).value)

ADDRESS = ir.IntType(8).as_pointer()
ROUTINE = ir.FunctionType(ir.VoidType(), [ADDRESS, INT64])

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def _slot(builder: Any, place: Any) -> Any:
    module, name = builder.module, "separatrix_slots"
    return builder.gep(module.globals.get(name) or ir.GlobalVariable(module, INT64, name), [place])


@intrinsic
def read(typing: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_slot(builder, values[0]), "acquire", 8)

    return types.int64(types.int64), generate


@intrinsic
def write(typing: Any, place: Any, value: Any) -> Any:
    """Whoever reads this value also sees all that was written before it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[1], _slot(builder, values[0]), "release", 8)

    return types.void(types.int64, types.int64), generate


@intrinsic
def add_one(typing: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.atomic_rmw("add", _slot(builder, values[0]), INT64(1), "seq_cst")

    return types.void(types.int64), generate


@intrinsic
def swap(typing: Any, place: Any, expected: Any, value: Any) -> Any:
    """Write `value` if `expected` is there, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        outcome = builder.cmpxchg(_slot(builder, values[0]), *values[1:], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(types.int64, types.int64, types.int64), generate


@intrinsic
def pause(typing: Any) -> Any:
    """Tell the processor that this loop only waits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if _IS_X86:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), generate


@intrinsic
def give_way(typing: Any) -> Any:
    """Let another thread have this core, if one is waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        call(builder, "separatrix_yield", INT32)

    return types.void(), generate


@intrinsic
def run_routine(typing: Any, routine: Any, arguments: Any, task: Any) -> Any:
    """Call the `ROUTINE` at an address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        routine = builder.inttoptr(values[0], ROUTINE.as_pointer())
        builder.call(routine, [builder.inttoptr(values[1], ADDRESS), values[2]])

    return types.void(types.int64, types.int64, types.int64), generate


def new_semaphore() -> int:
    """One of Python's own locks, held. They work on every platform, and without the GIL."""
    lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    hold = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
    hold(("PyThread_acquire_lock", ctypes.pythonapi))(lock, 0)
    return int(lock)


@intrinsic
def sleep_on(typing: Any, semaphore: Any) -> Any:
    """Until it is woken."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        call(
            builder, "PyThread_acquire_lock", INT32, builder.inttoptr(values[0], ADDRESS), INT32(1)
        )

    return types.void(types.int64), generate


@intrinsic
def wake(typing: Any, semaphore: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        call(builder, "PyThread_release_lock", ir.VoidType(), builder.inttoptr(values[0], ADDRESS))

    return types.void(types.int64), generate
