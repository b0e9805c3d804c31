"""Threads that share one compiled loop, at under a microsecond a call.

`parallel_map` wakes a thread and passes the GIL about, which takes longer than a whole pass over
a few thousand rows. These helpers never leave compiled code. They watch the board for a job, and
fall asleep when there has been none for a millisecond or less. A shared loop looks like this:

    @shared
    def double(ticket, values):
        if ran_all_parts(ticket):
            return  # all parts are done, so here their results can be added up
        first, last = stretch(ticket, len(values), 8)
        ...

    double(lead(parts), values)

The number of parts comes from the data alone, and nobody waits for a helper that has not claimed a
part. So results are the same with any number of threads.
"""

import atexit
import os
import threading
import time
from contextlib import suppress
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from separatrix.compute import blas, threads
from separatrix.compute.board import (
    TASK,
    add_one,
    board,
    give_way,
    new_bell,
    pause,
    read,
    ring,
    run_task,
    sleep_on,
    swap,
    write,
)
from separatrix.compute.instructions import INT64, intrinsic
from separatrix.compute.jit import allocating_nothing, pasted, summing

MOST_PARTS = 16

# A ticket has a byte each for its part, the number of parts, and (the lead's alone) the threads.
_BYTE, _PARTS_UNIT, _THREADS_UNIT = 255, 1 << 8, 1 << 16
WHOLE = _PARTS_UNIT  # the ticket that does everything itself

# Places on the board. Those that different threads write are a cache line apart.
_UNCLAIMED, _TASK, _ARGUMENTS, _LEAD_TICKET, _DISMISSED = range(5)
_FINISHED, _TAKEN, _CLOSED = 16, 32, 33
_ASLEEP, _BELLS = 48, 48 + MOST_PARTS  # a place for each helper

_IDLE_SPINS, _SPINS_BETWEEN_YIELDS = 40_000, 256
_LEAST_SHARED_TIME, _TIME_A_NUMBER = 25_000, 16  # nanoseconds: numbers are slow to change cores


def parts_for(nanoseconds: float, numbers_a_part: int = 0) -> int:
    """How many parts to cut a job in, if each has that many numbers of its own to clear and add."""
    parts, worth = 1, _LEAST_SHARED_TIME + _TIME_A_NUMBER * numbers_a_part
    while nanoseconds > worth and parts < MOST_PARTS:
        parts, worth = 2 * parts, 8 * worth
    return parts


def lead(parts: int, helped: bool = True) -> int:
    """The ticket to call a shared loop with, so that the current team runs it in `parts`."""
    if parts == 1:
        return WHOLE
    size = min(threads.team_size(), parts) if helped else 1
    if size - 1 > _helpers.asked_for:
        _helpers.grow(size - 1)
    return size * _THREADS_UNIT + parts * _PARTS_UNIT


@pasted
def part_of(ticket: int) -> int:
    return ticket & _BYTE


@pasted
def parts_of(ticket: int) -> int:
    return ticket // _PARTS_UNIT & _BYTE


@pasted
def stretch(ticket: int, length: int, multiple: int) -> tuple[int, int]:
    """This ticket's share of range(length). It starts at a multiple of `multiple`."""
    part, parts, pieces = part_of(ticket), parts_of(ticket), -(-length // multiple)
    first, last = pieces * part // parts, pieces * (part + 1) // parts
    return first * multiple, min(last * multiple, length)


@intrinsic
def ran_all_parts(typing: Any, ticket: Any) -> Any:
    """On the lead's ticket: call the function that asks again, once for each part, and say True.

    `ticket` must be its first argument. The others stay as they are.
    """
    signature = types.void(types.int64, types.int64, types.int64)
    distribute = typing.resolve_value_type(_distribute)
    distribute.get_call_type(typing, signature.args, {})

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        is_lead = builder.icmp_signed(">=", values[0], INT64(_THREADS_UNIT))
        with builder.if_then(is_lead):
            others = context.call_conv.get_arguments(builder.function)[1:]
            kept = cgutils.alloca_once_value(builder, cgutils.pack_struct(builder, others))
            addresses = [builder.ptrtoint(at, INT64) for at in (_as_task(builder, kept), kept)]
            context.get_function(distribute, signature)(builder, [*addresses, values[0]])
        return is_lead

    return types.boolean(types.int64), generate


def _as_task(asker: Any, kept: Any) -> Any:
    """A `TASK` that calls the function being built, on a ticket and the `kept` arguments."""
    function = asker.function
    task = ir.Function(asker.module, TASK, f"{function.name}.task")
    task.linkage = "internal"
    builder = ir.IRBuilder(task.append_basic_block())
    arguments = builder.load(builder.bitcast(task.args[0], kept.type), typ=kept.allocated_type)
    others = cgutils.unpack_tuple(builder, arguments, len(arguments.type))
    # Numba's functions begin with places for their result and for an exception.
    places = function.args[: -1 - len(others)]
    results = [builder.bitcast(builder.alloca(INT64, 2), place.type) for place in places]
    builder.call(function, [*results, task.args[1], *others])
    builder.ret_void()
    return task


@pasted
def _claim(from_front: bool) -> int:
    """A part that nobody has, or -1. The lead keeps to the front, whose rows are in its cache."""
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


@summing
def _distribute(task: int, arguments: int, ticket: int) -> None:
    size, first_ticket, left = ticket // _THREADS_UNIT, ticket % _THREADS_UNIT, parts_of(ticket)
    if size < 2 or read(_CLOSED) or not swap(_TAKEN, 0, 1):  # another fit has the helpers
        for part in range(left):
            run_task(task, arguments, first_ticket + part)
        return
    write(_FINISHED, 0)
    write(_TASK, task)
    write(_ARGUMENTS, arguments)
    write(_LEAD_TICKET, ticket)
    write(_DISMISSED, 0)
    write(_UNCLAIMED, first_ticket)
    for helper in range(size - 1):
        if read(_ASLEEP + helper) and swap(_ASLEEP + helper, 1, 0):
            ring(read(_BELLS + helper))
    for _ in range(left):
        part = _claim(True)
        if part >= 0:
            run_task(task, arguments, first_ticket + part)
            left -= 1
    spins = 0
    while read(_FINISHED) < left:
        spins = _wait(spins)
    write(_TAKEN, 0)


@allocating_nothing
def _serve(helper: int) -> None:
    idle = 0
    while helper >= 0:
        part = -1
        if helper + 1 < read(_LEAD_TICKET) // _THREADS_UNIT:
            part = _claim(False)
        if part >= 0:
            run_task(read(_TASK), read(_ARGUMENTS), read(_LEAD_TICKET) % _THREADS_UNIT + part)
            add_one(_FINISHED)
            idle = 0
        elif idle < _IDLE_SPINS and not read(_DISMISSED):
            idle = _wait(idle)
        else:
            write(_ASLEEP + helper, 1)
            sleep_on(read(_BELLS + helper))
            idle = 0


class _Helpers:
    """The lead does without any that could not be started."""

    def __init__(self) -> None:
        board[:] = 0
        self.asked_for, self._lock = 0, threading.RLock()  # a signal handler may fit too
        self.serving: list[int] = []

    def grow(self, count: int) -> None:
        _serve(-1)  # compiles it here, where an error would be seen
        with self._lock, suppress(RuntimeError):  # the system allows no more threads
            first, self.asked_for = self.asked_for, max(self.asked_for, count)
            for helper in range(first, count):
                board[_BELLS + helper] = new_bell()
                arguments = helper, threading.get_native_id()
                threading.Thread(None, self._run, "separatrix", arguments, daemon=True).start()

    def _run(self, helper: int, starter: int) -> None:
        if threading.get_native_id() != starter:  # a greenlet in a thread's place would never yield
            blas.limit_this_thread()
            self.serving.append(helper)
            _serve(helper)


def _start_afresh() -> None:
    """A forked child needs its own: threads don't survive."""
    global _helpers
    _helpers = _Helpers()


def dismiss() -> None:
    """Send the helpers to sleep, as other threads need their cores."""
    board[_DISMISSED] = 1


@atexit.register
def _await_sleep() -> None:
    """Python is about to free the code that they run."""
    board[_CLOSED], _helpers.asked_for = 1, MOST_PARTS
    deadline = time.monotonic() + 1.0
    while board[_ASLEEP:_BELLS].sum() < len(_helpers.serving) and time.monotonic() < deadline:
        dismiss()
        time.sleep(1e-4)


_helpers: _Helpers
_start_afresh()
threads.before_sharing.append(dismiss)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
