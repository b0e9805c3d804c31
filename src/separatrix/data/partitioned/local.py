"""Parts on this machine."""

from collections.abc import Callable, Iterator
from typing import Any

from separatrix.compute.threads import parallel_map, team_size
from separatrix.data.partitioned.base import (
    Key,
    Parts,
    Traffic,
    added,
    after_steps,
    folded,
    total_of,
)
from separatrix.data.partitioned.spool import Spool

_SHARES_PER_THREAD = 4  # more would balance the threads better, but each holds a total


class LocalParts(Parts):
    """`in_memory` is for views of data that is there anyway. Otherwise most parts go to disk."""

    def __init__(self, in_memory: bool = False, traffic: Traffic | None = None) -> None:
        self.traffic = traffic or Traffic()
        self._spool = Spool(in_memory)
        self._loaders: dict[Key, Callable[[], Any]] = {}

    def add(self, key: Key, part: Any) -> None:
        if part is not None:
            self._loaders[key] = self._spool.keep(part)

    def _items(self, keys: list[Key]) -> Iterator[tuple[Key, Any]]:
        return ((key, self._loaders[key]()) for key in keys)

    def stored(self, views: bool = False) -> "LocalParts":
        if views and self._spool.on_disk:  # redoing the steps beats writing everything again
            return self
        result = LocalParts(views, self.traffic)

        def store(key: Key) -> None:
            for item in after_steps(self._items([key]), self.steps):
                result.add(*item)

        parallel_map(store, sorted(self._loaders))
        return result

    def _total(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        self.traffic.count(1)
        keys = sorted(self._loaders)
        count = min(len(keys), _SHARES_PER_THREAD * team_size())
        shares = [self._items(keys[first::count]) for first in range(count)]
        return added(
            parallel_map(lambda items: total_of(items, self.steps, function, arguments), shares)
        )

    def fold(self, function: Callable[..., Any], state: Any, *arguments: Any) -> Any:
        self.traffic.count(1)
        return folded(self._items(sorted(self._loaders)), self.steps, function, arguments, state)
