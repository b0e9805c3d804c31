"""Threads that share one compiled loop, at under a microsecond a call.

`parallel_map` wakes a thread and passes the GIL about, which takes longer than a whole pass over
a few thousand rows. These workers never leave compiled code. They watch the slots for a job, and
fall asleep when there has been none for a millisecond or less. A shared loop looks like this:

    @compiled(allocates=False)
    def double(task, values):
        if ran_all_parts(task):
            return  # all parts are done, so here their results can be added up
        first, last = stretch(task, len(values), 8)
        ...

    double(split_into(parts), values)

The number of parts comes from the data alone, and nobody waits for a worker that has not claimed a
part. So results are the same with any number of threads.

Only `ran_all_parts` and `_as_routine` know Numba's calling convention. If it is not the one that
they expect, or a trial job comes out wrong, every loop runs whole on its caller's thread.
"""

import atexit
import os
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from separatrix.compute import threads
from separatrix.compute.instructions import INT64, intrinsic
from separatrix.compute.jit import compiled, pasted
from separatrix.compute.threads import blas
from separatrix.compute.threads.atomics import (
    ROUTINE,
    add_one,
    give_way,
    new_semaphore,
    pause,
    read,
    run_routine,
    sleep_on,
    slots,
    swap,
    wake,
    write,
)

MOST_PARTS = 64

# A task has a byte each for its part, the number of parts, and (the caller's alone) the threads.
_BYTE, _PARTS_UNIT, _THREADS_UNIT = 255, 1 << 8, 1 << 16
WHOLE = _PARTS_UNIT  # the task that does everything itself

# Places on the slots. Those that different threads write are a cache line apart.
_UNCLAIMED, _ROUTINE, _ARGUMENTS, _CALLER_TASK, _DISMISSED = range(5)
_FINISHED, _TAKEN, _CLOSED = 16, 32, 33
_ASLEEP, _SEMAPHORES = 48, 48 + MOST_PARTS  # a place for each worker

_IDLE_SPINS, _SPINS_BETWEEN_YIELDS = 40_000, 256
_LEAST_SHARED_TIME, _TIME_A_NUMBER = 25_000, 16  # nanoseconds: numbers are slow to change cores


def parts_for(nanoseconds: float, numbers_a_part: int = 0) -> int:
    """How many parts to cut a job in, if each has that many numbers of its own to clear and add."""
    parts, waking, adding = 1, _LEAST_SHARED_TIME, _TIME_A_NUMBER * numbers_a_part
    while nanoseconds > waking + adding and parts < MOST_PARTS:
        parts, waking, adding = 2 * parts, 4 * waking, 8 * adding  # ever smaller shares of the job
    return parts if parts == 1 or can_split() else 1


def split_into(parts: int, helped: bool = True) -> int:
    """The task to call a shared loop with, so that the current team runs it in `parts`."""
    if parts == 1 or not can_split():
        return WHOLE
    size = min(threads.team_size(), parts) if helped else 1
    if size - 1 > _workers.asked_for:
        _workers.grow(size - 1)
    return size * _THREADS_UNIT + parts * _PARTS_UNIT


@pasted
def part_of(task: int) -> int:
    return task & _BYTE


@pasted
def parts_of(task: int) -> int:
    return task // _PARTS_UNIT & _BYTE


@pasted
def stretch(task: int, length: int, multiple: int) -> tuple[int, int]:
    """This task's share of range(length). It starts at a multiple of `multiple`."""
    part, parts, pieces = part_of(task), parts_of(task), -(-length // multiple)
    first, last = pieces * part // parts, pieces * (part + 1) // parts
    return first * multiple, min(last * multiple, length)


@intrinsic
def ran_all_parts(typing: Any, task: Any) -> Any:
    """On the caller's task: call the function that asks again, once for each part, and say True.

    `task` must be its first argument. The others stay as they are.
    """
    signature = types.void(types.int64, types.int64, types.int64)
    distribute = typing.resolve_value_type(_distribute)
    distribute.get_call_type(typing, signature.args, {})

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if not _has_known_convention(builder.function):
            return cgutils.false_bit
        is_caller = builder.icmp_signed(">=", values[0], INT64(_THREADS_UNIT))
        with builder.if_then(is_caller):
            others = builder.function.args[3:]
            kept = cgutils.alloca_once_value(builder, cgutils.pack_struct(builder, others))
            addresses = [builder.ptrtoint(at, INT64) for at in (_as_routine(builder, kept), kept)]
            context.get_function(distribute, signature)(builder, [*addresses, values[0]])
        return is_caller

    return types.boolean(types.int64), generate


def _has_known_convention(function: Any) -> bool:
    """Places for the result and for an exception come first, and then the task."""
    kinds = function.ftype.args
    return kinds[2:3] == (INT64,) and all(kind.is_pointer for kind in kinds[:2])


def _as_routine(asker: Any, kept: Any) -> Any:
    """A `ROUTINE` that calls the function being built, on a task and the `kept` arguments."""
    function = asker.function
    routine = ir.Function(asker.module, ROUTINE, f"{function.name}.routine")
    routine.linkage = "internal"
    builder = ir.IRBuilder(routine.append_basic_block())
    arguments = builder.load(builder.bitcast(routine.args[0], kept.type), typ=kept.allocated_type)
    others = cgutils.unpack_tuple(builder, arguments, len(arguments.type))
    results = [builder.bitcast(builder.alloca(INT64, 2), at.type) for at in function.args[:2]]
    builder.call(function, [*results, routine.args[1], *others])
    builder.ret_void()
    return routine


@pasted
def _claim(from_front: bool) -> int:
    """A part that nobody has, or -1. The caller keeps to the front, whose rows are in its cache."""
    part, left = -1, read(_UNCLAIMED)
    while part < 0 and left & _BYTE < left // _PARTS_UNIT:  # the first part, and the last plus one
        if swap(_UNCLAIMED, left, left + (1 if from_front else -_PARTS_UNIT)):
            part = left & _BYTE if from_front else left // _PARTS_UNIT - 1
        left = read(_UNCLAIMED)
    return part


@pasted
def _wait(spins: int) -> int:
    pause()
    if (spins + 1) % _SPINS_BETWEEN_YIELDS == 0:  # the thread that we wait for may share this core
        give_way()
    return spins + 1


@compiled(reorder=True, allocates=False, from_python=False)
def _distribute(routine: int, arguments: int, task: int) -> None:
    size, first_task, left = task // _THREADS_UNIT, task % _THREADS_UNIT, parts_of(task)
    if size < 2 or read(_CLOSED) or not swap(_TAKEN, 0, 1):  # another fit has the workers
        for part in range(left):
            run_routine(routine, arguments, first_task + part)
        return
    write(_FINISHED, 0)
    write(_ROUTINE, routine)
    write(_ARGUMENTS, arguments)
    write(_CALLER_TASK, task)
    write(_DISMISSED, 0)
    write(_UNCLAIMED, first_task)
    for worker in range(size - 1):
        if read(_ASLEEP + worker) and swap(_ASLEEP + worker, 1, 0):
            wake(read(_SEMAPHORES + worker))
    for _ in range(left):
        part = _claim(True)
        if part >= 0:
            run_routine(routine, arguments, first_task + part)
            left -= 1
    spins = 0
    while read(_FINISHED) < left:
        spins = _wait(spins)
    write(_TAKEN, 0)


@compiled(allocates=False)
def _serve(worker: int) -> None:
    idle = 0
    while worker >= 0:
        part = -1
        if worker + 1 < read(_CALLER_TASK) // _THREADS_UNIT:
            part = _claim(False)
        if part >= 0:
            run_routine(read(_ROUTINE), read(_ARGUMENTS), read(_CALLER_TASK) % _THREADS_UNIT + part)
            add_one(_FINISHED)
            idle = 0
        elif idle < _IDLE_SPINS and not read(_DISMISSED):
            idle = _wait(idle)
        else:
            write(_ASLEEP + worker, 1)
            sleep_on(read(_SEMAPHORES + worker))
            idle = 0


@compiled(allocates=False)
def _trial_job(task: int, pair: tuple[float, np.ndarray], out: np.ndarray) -> None:
    if not ran_all_parts(task):
        out[part_of(task)] = pair[0] * pair[1][part_of(task)]


@cache
def can_split() -> bool:
    """Whether each part of a job gets its arguments. No worker is started before this holds."""
    out = np.zeros(2)
    _trial_job(_THREADS_UNIT + 2 * _PARTS_UNIT, (0.5, np.array([6.0, 10.0])), out)
    return out.tolist() == [3.0, 5.0]


class _Workers:
    """The caller does without any that could not be started."""

    def __init__(self) -> None:
        slots[:] = 0
        self.asked_for, self._lock = 0, threading.RLock()  # a signal handler may fit too
        self.serving: list[int] = []

    def grow(self, count: int) -> None:
        _serve(-1)  # compiles it here, where an error would be seen
        with self._lock, suppress(RuntimeError):  # the system allows no more threads
            first, self.asked_for = self.asked_for, max(self.asked_for, count)
            for worker in range(first, count):
                slots[_SEMAPHORES + worker] = new_semaphore()
                arguments = worker, threading.get_native_id()
                threading.Thread(None, self._run, "separatrix", arguments, daemon=True).start()

    def _run(self, worker: int, starter: int) -> None:
        if threading.get_native_id() != starter:  # a greenlet in a thread's place would never yield
            blas.limit_this_thread()
            self.serving.append(worker)
            _serve(worker)


def _start_afresh() -> None:
    """A forked child needs its own: threads don't survive."""
    global _workers
    _workers = _Workers()


def dismiss() -> None:
    """Send the workers to sleep, as other threads need their cores."""
    slots[_DISMISSED] = 1


@atexit.register
def _await_sleep() -> None:
    """Python is about to free the code that they run."""
    slots[_CLOSED], _workers.asked_for = 1, MOST_PARTS
    deadline = time.monotonic() + 1.0
    while slots[_ASLEEP:_SEMAPHORES].sum() < len(_workers.serving) and time.monotonic() < deadline:
        dismiss()
        time.sleep(1e-4)


_workers: _Workers
_start_afresh()
threads.before_sharing.append(dismiss)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
