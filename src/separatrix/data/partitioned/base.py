"""What can be done with data in parts, wherever they are."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from separatrix.data.blocks import add_parts
from separatrix.data.partitioned.totals import as_term, settled

Key = tuple[int, ...]  # a part's place in the order of the rows
Step = Callable[[Any, Key], Any]  # makes a new part from a part, or None to leave it out


@dataclass
class Traffic:
    """The passes made over the parts, and the bytes of their requests and replies."""

    rounds: int = 0
    bytes: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False)

    def count(self, rounds: int, size: int = 0) -> None:
        with self._lock:
            self.rounds += rounds
            self.bytes += size


class Parts(ABC):
    """An ordered collection that is never brought together. Functions must be picklable."""

    steps: tuple[Step, ...] = ()
    traffic: Traffic

    def mapped(self, step: Step) -> Self:
        """These parts after `step`, which is redone at each use until they are `stored`."""
        mapped = copy(self)
        mapped.steps = (*self.steps, step)
        return mapped

    @abstractmethod
    def stored(self, views: bool = False) -> "Parts":
        """The same parts with their steps done. `views` says that those copy next to nothing."""

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """One round: `add_parts` of function(part, *arguments). Lists keep the parts' order."""
        return settled(self._total(function, arguments))

    def each(self, function: Callable[..., Any], *arguments: Any) -> dict[Key, Any]:
        """One round: function(part, *arguments) for each part, in order."""
        return dict(self.mapped(_with_key).sum(_listed, function, arguments) or ())

    @abstractmethod
    def _total(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """`total_of` all the parts."""

    @abstractmethod
    def fold(self, function: Callable[..., Any], state: Any, *arguments: Any) -> Any:
        """Hand `state` from part to part, as state = function(part, state, *arguments)."""


def _with_key(part: Any, key: Key) -> tuple[Key, Any]:
    return key, part


def _listed(keyed: tuple[Key, Any], function: Callable[..., Any], arguments: Any) -> list[Any]:
    return [(keyed[0], function(keyed[1], *arguments))]


def after_steps(items: Iterable[tuple[Key, Any]], steps: Iterable[Step]) -> Iterator[Any]:
    """The keys and parts that are left after the steps."""
    for key, part in items:
        for step in steps:
            part = None if part is None else step(part, key)
        if part is not None:
            yield key, part


def total_of(
    items: Iterable[tuple[Key, Any]],
    steps: Iterable[Step],
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> Any:
    """The sum over some parts, still to be `settled`. None if there are no parts."""
    with np.errstate(all="ignore"):  # as in the solvers, whose setting other threads don't see
        return added(
            as_term(function(part, *arguments), key) for key, part in after_steps(items, steps)
        )


def added(totals: Iterable[Any]) -> Any:
    result = None
    for total in totals:
        if total is not None:
            result = total if result is None else add_parts(result, total)
    return result


def folded(
    items: Iterable[tuple[Key, Any]],
    steps: Iterable[Step],
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    state: Any,
) -> Any:
    with np.errstate(all="ignore"):
        for _, part in after_steps(items, steps):
            state = function(part, state, *arguments)
    return state
