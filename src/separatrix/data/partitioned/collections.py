"""Dask arrays and data frames as parts, and lazy results with a row for each of theirs."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import isnan, nan
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from separatrix.data.partitioned.base import Parts, Step
from separatrix.data.partitioned.local import LocalParts


def is_frame(collection: Any) -> bool:
    return not isinstance(collection, da.Array)


def by_rows(X: Any) -> Any:
    """A frame, or an array whose every block has all the columns."""
    if len(X.shape if not is_frame(X) else X._meta.shape) != 2:
        raise ValueError(
            "Expected a 2D Dask array or a Dask data frame, with a row for each sample."
        )
    if is_frame(X):
        return X
    if isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _lengths(collection: Any, count: bool = False) -> tuple[int, ...] | None:
    """The rows in each block. Unknown ones are counted if that is asked for."""
    if not is_frame(collection) and not isnan(collection.shape[0]):
        return collection.chunks[0]
    return dask.compute(*map(dask.delayed(_length), _blocks(collection))) if count else None


def _length(block: Any) -> int:
    return block.shape[0]


def _blocks(collection: Any) -> list[Any]:
    # Optimised one by one, X and y would each read a shared source anew, perhaps in another order.
    blocks = collection.to_delayed(optimize_graph=False)
    return list(blocks if is_frame(collection) else blocks.ravel())


def cut_like(X: Any, others: dict[str, Any], recount: bool = False) -> list[Any]:
    """`others`, such as the targets, in blocks as long as those of `X`. None and numbers stay.

    Blocks of unknown length are taken to match if they are equally many, unless `recount`.
    """
    lengths, results = _lengths(X), []
    for name, other in others.items():
        if dask.is_dask_collection(other):
            if not is_frame(other) and other.ndim > 1:
                other = other.rechunk({1: -1})
            own = _lengths(other)
            fits = own == lengths if own and lengths else not recount
            if fits and other.npartitions == X.npartitions:
                results.append(other)
                continue
            other = _with_known_lengths(other)
        elif other is None or np.isscalar(other):
            results.append(other)
            continue
        else:
            other = np.asarray(other)
        lengths = lengths or _lengths(X, count=True) or ()
        if other.shape[:1] != (sum(lengths),):
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {sum(lengths)} rows and {name} has "
                f"the shape {other.shape}."
            )
        chunks = (lengths, *other.shape[1:])
        cut = other.rechunk if isinstance(other, da.Array) else None
        results.append(cut(chunks) if cut else da.from_array(other, chunks, name=False))
    return results


def _with_known_lengths(collection: Any) -> da.Array:
    if is_frame(collection):
        empty = np.asarray(collection._meta)
        return map_partitions(np.asarray, collection, empty, _lengths(collection, count=True))
    return collection.copy().compute_chunk_sizes() if isnan(collection.shape[0]) else collection


def active_client() -> Any:
    """The client on which Dask would compute now, or None."""
    if "distributed" not in sys.modules:  # asking would import it, which takes a second
        return None
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "who_has") else None


@contextmanager
def expecting_wide_models() -> Iterator[None]:
    """A request holds the model, which Dask would mistake for data that ought to be scattered."""
    setting = "distributed.admin.large-graph-warning-threshold"
    # Undoing a setting made before `distributed` is imported would take its defaults away too.
    with dask.config.set({setting: "1 TB"} if "distributed" in sys.modules else {}):
        yield


def parts_of(inputs: Sequence[Any], step: Step) -> Parts:
    """Compute the inputs once. Part i is `step` of a tuple with block i of each."""
    client, X = active_client(), inputs[0]
    if client is None:
        return _local_parts(inputs, step)
    from separatrix.data.partitioned.cluster import ClusterParts

    held = [_futures(each) for each in inputs]
    borrowed = held[0] is not None and not is_frame(X) and X.dtype in (np.float32, np.float64)
    lazy = [_blocks_or_copies(each, X) for each, own in zip(inputs, held, strict=True) if not own]
    waiting = [block for blocks in lazy for block in blocks]
    started = iter(client.compute(waiting, optimize_graph=False))
    futures = [own or [next(started) for _ in range(X.npartitions)] for own in held]
    return ClusterParts.of_blocks(client, futures, step, borrowed)


def _blocks_or_copies(value: Any, X: Any) -> list[Any]:
    return _blocks(value) if dask.is_dask_collection(value) else [value] * X.npartitions


def _futures(value: Any) -> list[Any] | None:
    """The blocks of a collection that was persisted on a cluster."""
    from distributed import futures_of

    if not dask.is_dask_collection(value):
        return None
    by_key = {future.key: future for future in futures_of(value)}
    keys = list(flatten(value.__dask_keys__())) if by_key else []
    return [by_key[key] for key in keys] if keys and by_key.keys() >= set(keys) else None


def _local_parts(inputs: Sequence[Any], step: Step) -> LocalParts:
    X = inputs[0]
    computed = not is_frame(X) and all(hasattr(each, "shape") for each in X.dask.values())
    parts = LocalParts(in_memory=computed)

    @dask.delayed
    def keep_part(number: int, *blocks: Any) -> None:
        parts.add((number,), step(blocks, (number,)))

    columns = [_blocks_or_copies(each, X) for each in inputs]
    tasks = [keep_part(*row) for row in zip(range(X.npartitions), *columns, strict=True)]
    dask.compute(*tasks, scheduler="threads")
    return parts


def map_rows(function: Callable[[Any], np.ndarray], X: Any, empty: np.ndarray) -> da.Array:
    """`function` of each block of `X`, lazily. `empty` is its result for no rows."""
    shared = dask.delayed(function, traverse=False)  # one copy in the graph, not one for each block
    if is_frame(X):
        return X.map_partitions(_apply, shared, empty.shape, empty.dtype.str, meta=empty)
    axes = "ik"[: empty.ndim]
    return da.blockwise(
        *(_apply, axes, X, "ij", shared, None, empty.shape, None, empty.dtype.str, None),
        new_axes=dict(zip(axes[1:], empty.shape[1:], strict=True)),
        concatenate=True,
        meta=empty,
    )


def map_partitions(
    function: Callable[[Any], np.ndarray],
    frame: Any,
    empty: np.ndarray,
    lengths: tuple[int, ...] | None = None,
) -> da.Array:
    """`map_rows` for a result that must stay in step with the frame's other columns.

    Dask's own conversions to an array optimise the frame, which merges and reorders its rows.
    """
    blocks, shared = _blocks(frame), dask.delayed(function, traverse=False)
    name, columns = f"map_partitions-{uuid4().hex}", (0,) * (empty.ndim - 1)
    tasks: dict[Any, Any] = {
        (name, number, *columns): (_apply, block.key, shared.key, empty.shape, empty.dtype.str)
        for number, block in enumerate(blocks)
    }
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[blocks[0], shared])
    chunks = (lengths or (nan,) * len(blocks), *((size,) for size in empty.shape[1:]))
    return da.Array(graph, name, chunks, meta=empty)


def _apply(block: Any, function: Callable[[Any], np.ndarray], shape: Any, dtype: str) -> np.ndarray:
    return function(block) if block.shape[0] else np.empty(shape, dtype)
