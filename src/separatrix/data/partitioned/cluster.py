"""Parts on the workers of a Dask cluster.

The parts that lie on one worker form a few *groups*, and a round is one task for each group. So its
overhead and its traffic grow with the workers, not with the parts. A group is an ordinary Dask
result: when its worker dies, the scheduler computes it again on another.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from math import ceil
from typing import Any
from uuid import uuid4

from distributed import Client, Future, wait

from separatrix.compute.threads import team
from separatrix.data.partitioned.base import (
    Key,
    Parts,
    Step,
    Traffic,
    added,
    after_steps,
    folded,
    total_of,
)
from separatrix.data.partitioned.spool import size_of

_FAN_IN = 16  # the most totals that one process adds
_MEMORY_SHARE = 0.125  # of a worker's, for the groups in use at once: the others can spill
_MEMORY_IF_UNLIMITED = 1 << 33


@dataclass(frozen=True)
class _Group:
    items: list[tuple[Key, Any]]
    size: int

    def __sizeof__(self) -> int:
        """Dask places, moves and spills results by this."""
        return self.size


def _grouped(items: Iterable[tuple[Key, Any]], borrowed: bool = False) -> _Group:
    with team(1):
        items = list(items)
    return _Group(items, 0 if borrowed else sum(map(size_of, items)))


def gather_parts(numbers: list[int], *inputs: list[Any], step: Step, borrowed: bool) -> _Group:
    items = zip(((number,) for number in numbers), zip(*inputs, strict=True), strict=True)
    return _grouped(after_steps(items, [step]), borrowed)


def read_parts(number: int, reader: Callable[[], Iterable[Any]]) -> _Group:
    return _grouped(((number, place), part) for place, part in enumerate(reader()))


def store_parts(group: _Group, lenders: list[Any], request: bytes) -> _Group:
    return _grouped(after_steps(group.items, pickle.loads(request)), bool(lenders))


def sum_parts(group: _Group, lenders: list[Any], request: bytes) -> Any:
    with team(1):
        return total_of(group.items, *pickle.loads(request))


def fold_parts(group: _Group, lenders: list[Any], request: bytes, keys: Any, state: Any) -> Any:
    items = [item for item in group.items if item[0] in keys]
    steps, function, arguments = pickle.loads(request)
    with team(1):
        return folded(items, steps, function, arguments, state)


def list_keys(group: _Group, lenders: list[Any]) -> list[Key]:
    return [key for key, _ in group.items]


def _map(client: Client, task: Callable[..., Any], *columns: Sequence[Any], **shared: Any) -> Any:
    """`Client.map`, but for two of its habits.

    It would name a large shared argument after its keyword, so that the rounds' requests clash. And
    it would count all rounds as one set of tasks, which it places without regard to their rows.
    """
    name = f"{task.__name__}-{uuid4().hex}"
    keys = [(name, number) for number in range(len(columns[0]))]
    return client.map(partial(task, **shared), *columns, key=keys, pure=False)


class ClusterParts(Parts):
    """A group's `lenders` are results that the user keeps, and whose memory the group shares.

    Dask would count that memory twice and spill for nothing. So such a group claims no size, and
    its tasks depend on the lenders too, which holds them on the same worker.
    """

    def __init__(
        self, client: Client, groups: list[Future], lenders: list[Any], traffic: Traffic
    ) -> None:
        self._client, self._groups, self._lenders = client, groups, lenders
        self._order: list[tuple[Key, int]] = []
        self.traffic = traffic

    @classmethod
    def of_blocks(
        cls, client: Client, inputs: Sequence[list[Any]], step: Step, borrowed: bool
    ) -> "ClusterParts":
        """Part i is `step` of each input's block i. It stays where the first input's future is."""
        memberships = _group_by_worker(client, inputs[0])
        members = [[[blocks[n] for n in numbers] for numbers in memberships] for blocks in inputs]
        groups = _map(client, gather_parts, memberships, *members, step=step, borrowed=borrowed)
        return cls(client, groups, [own if borrowed else [] for own in members[0]], Traffic())

    @classmethod
    def of_readers(
        cls, client: Client, readers: Sequence[Callable[[], Iterable[Any]]]
    ) -> "ClusterParts":
        """The parts that each reader yields when a worker calls it."""
        groups = _map(client, read_parts, range(len(readers)), readers)
        return cls(client, groups, [[] for _ in groups], Traffic())

    def _on_groups(
        self, task: Callable[..., Any], lenders: list[Any], request: Any
    ) -> list[Future]:
        message = pickle.dumps(request, 5)
        self.traffic.count(0, len(message) * len(self._groups))
        return _map(self._client, task, self._groups, lenders, request=message)

    def stored(self, views: bool = False) -> "ClusterParts":
        lenders = self._lenders if views else [[] for _ in self._groups]
        groups = self._on_groups(store_parts, lenders, self.steps)
        return ClusterParts(self._client, groups, lenders, self.traffic)

    def _total(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        totals = self._on_groups(sum_parts, self._lenders, (self.steps, function, arguments))
        while len(totals) > _FAN_IN:
            batches = [totals[first : first + _FAN_IN] for first in range(0, len(totals), _FAN_IN)]
            totals = _map(self._client, added, batches)
        replies = self._client.gather(totals)
        # Totals that workers added among themselves are taken to be the size of these.
        self.traffic.count(1, size_of(replies) * len(self._groups) // len(replies))
        return added(replies)

    def fold(self, function: Callable[..., Any], state: Any, *arguments: Any) -> Any:
        """The state goes from worker to worker, and each move counts as a round."""
        if not self._order:
            lists = _map(self._client, list_keys, self._groups, self._lenders)
            by_group = enumerate(self._client.gather(lists))
            self._order += sorted((key, group) for group, keys in by_group for key in keys)
        request = pickle.dumps((self.steps, function, arguments), 5)
        size = len(request) + size_of(state)
        for group, run in groupby(self._order, key=lambda entry: entry[1]):
            own = self._groups[group], self._lenders[group], request, [key for key, _ in run]
            name = f"fold_parts-{uuid4().hex}"
            state = self._client.submit(fold_parts, *own, state, key=(name, 0))
            self.traffic.count(1, size)
        return state.result()


def _group_by_worker(client: Client, blocks: list[Future]) -> list[list[int]]:
    """The blocks' numbers, in a group for each worker's thread, or more if memory is short."""
    with client.as_current():
        wait(blocks)
    homes = client.who_has(blocks)
    sizes = client.nbytes([block.key for block in blocks if homes.get(block.key)], summary=False)
    workers = client.scheduler_info(n_workers=-1)["workers"]
    by_worker: dict[str, list[int]] = defaultdict(list)
    for number, block in enumerate(blocks):
        # A block has no home if it failed, or if its worker has just died.
        home = min(homes.get(block.key) or [""], key=lambda name: len(by_worker[name]))
        by_worker[home].append(number)
    groups = []
    for home, numbers in by_worker.items():
        worker = workers.get(home, {"nthreads": len(numbers), "memory_limit": 0})
        room = _MEMORY_SHARE * (worker["memory_limit"] or _MEMORY_IF_UNLIMITED)
        turns = max(1, ceil(sum(sizes.get(blocks[n].key, 0) for n in numbers) / room))
        count = min(len(numbers), turns * worker["nthreads"])
        groups += [numbers[first::count] for first in range(count)]
    return groups
