"""Keeps parts in memory up to a budget, and the rest in a temporary file."""

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, BinaryIO

import numpy as np

BUDGET = 1 << 27  # bytes

_ALIGNMENT = 64

# Each mapping keeps a file descriptor open, so neighbouring parts share one. The segments grow with
# the file: a terabyte has under 50.
_SHORTEST_SEGMENT, _SEGMENT_SHARE = 1 << 26, 0.25


def taken_apart(value: Any) -> tuple[bytes, list[memoryview]]:
    """A value's pickle, and its arrays' own memory. Nothing large is copied."""
    buffers: list[pickle.PickleBuffer] = []
    shell = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return shell, [buffer.raw() for buffer in buffers]


def size_of(value: Any) -> int:
    shell, buffers = taken_apart(value)
    return len(shell) + sum(map(len, buffers))


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class Spool:
    """The file has no name, so nobody else can open it, and it goes when the process does."""

    def __init__(self, in_memory: bool = False) -> None:
        self._room = inf if in_memory else BUDGET
        self._file: BinaryIO | None = None
        self._end = 0
        self._segments = [0]  # where each begins
        self._mappings: weakref.WeakValueDictionary[int, mmap.mmap] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    @property
    def on_disk(self) -> bool:
        return self._file is not None

    def keep(self, value: Any) -> Callable[[], Any]:
        """Returns a function that gives the value back. Threads may call both at once."""
        if self._room == inf:
            return lambda: value
        shell, buffers = taken_apart(value)
        pieces = [memoryview(shell), *buffers]
        with self._lock:
            if (size := sum(map(len, pieces))) <= self._room:
                self._room -= size
                return lambda: value
            start, spans = _rounded_up(self._end, mmap.ALLOCATIONGRANULARITY), []
            self._end = start
            if start - self._segments[-1] > max(_SHORTEST_SEGMENT, _SEGMENT_SHARE * start):
                self._segments.append(start)
            for piece in pieces:
                place = _rounded_up(self._end, _ALIGNMENT)
                self._write(place, piece)
                spans.append(slice(place - start, place - start + len(piece)))
                self._end = place + len(piece) if len(piece) else self._end
            return partial(self._load, len(self._segments) - 1, start, self._end - start, spans)

    def _write(self, place: int, piece: memoryview) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="separatrix-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(place)
            self._file.write(piece)
            self._file.flush()
        except OSError as error:
            advice = "Rows that don't stay in memory go there; set TMPDIR to choose another folder"
            raise OSError(
                error.errno, f"{error.strerror}. {advice}", tempfile.gettempdir()
            ) from None

    def _load(self, segment: int, start: int, length: int, spans: list[slice]) -> Any:
        """Its arrays are views of the file, whose pages leave our memory again when they go."""
        offset = start - self._segments[segment]
        mapping = self._mapping(segment, offset + length)
        pages = np.frombuffer(mapping, np.uint8, length, offset)
        if hasattr(mmap, "MADV_DONTNEED"):
            weakref.finalize(pages, mapping.madvise, mmap.MADV_DONTNEED, offset, length)
        view = pages.data
        return pickle.loads(view[spans[0]], buffers=[view[span] for span in spans[1:]])

    def _mapping(self, segment: int, least_length: int) -> mmap.mmap:
        assert self._file is not None
        with self._lock:
            mapping = self._mappings.get(segment)
            if mapping is None or len(mapping) < least_length:
                begin, end = [*self._segments, self._end][segment : segment + 2]
                mapping = mmap.mmap(self._file.fileno(), end - begin, offset=begin)
                self._mappings[segment] = mapping
            return mapping
