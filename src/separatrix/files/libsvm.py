"""LIBSVM text: on each line a label, then index:value pairs.

Polars does the parsing. With the label written as the pair -1:label, a block is a CSV file whose
separator is the colon and whose line end is the space.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from math import isfinite
from typing import NamedTuple, TextIO

import numpy as np
import polars as pl

from separatrix.columns.table import DataError, NumberedRows

_BLOCK = 1 << 22
_LABEL = -1
_HIGHEST_INDEX = 2**31 - 2

_FIRST_PAIR = re.compile(r"^[ \t]*[^\s#]+[ \t]+(qid|-?\d+):\S", re.MULTILINE)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class _Block(NamedTuple):
    labels: np.ndarray
    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    lines: np.ndarray  # of each row, counting from 0 in the block
    n_lines: int


def looks_like_libsvm(head: Iterable[str]) -> bool:
    return any(map(_FIRST_PAIR.match, head))


def libsvm_batches(head: list[str], stream: TextIO) -> Iterator[NumberedRows]:
    first_line = 1
    for text, block in _parsed_ahead(_texts(head, stream)):
        if block is None:
            raise _first_fault(text, first_line)
        yield _as_rows(block, first_line)
        first_line += block.n_lines


def _texts(head: list[str], stream: TextIO) -> Iterator[str]:
    """Blocks of whole lines, each with its line end before it."""
    while text := "".join([*head, stream.read(_BLOCK), stream.readline()]):
        yield "\n" + text.removesuffix("\n")
        head = []


def _parsed_ahead(texts: Iterator[str]) -> Iterator[tuple[str, _Block | None]]:
    """Parse a few blocks at once, so that Polars and NumPy keep all cores busy."""
    depth = min(pl.thread_pool_size(), 8)
    waiting: deque[tuple[str, Future[_Block | None]]] = deque()
    with ThreadPoolExecutor(depth) as pool:
        while (text := next(texts, None)) is not None or waiting:
            if text is not None:
                waiting.append((text, pool.submit(_parse, text)))
            if text is None or len(waiting) > depth:
                oldest, parsing = waiting.popleft()
                yield oldest, parsing.result()


def _parse(text: str) -> _Block | None:
    plain = not any(character in text for character in "#q\t")
    return (_parse_plain(text.encode()) if plain else None) or _parse_plain(_tidied(text).encode())


def _tidied(text: str) -> str:
    text = re.sub("#.*", "", text).replace("\t", " ")
    return re.sub(r"\n +", "\n", re.sub(r" qid:\d+(?!\S)", "", text))


def _parse_plain(data: bytes) -> _Block | None:
    """None if anything is amiss."""
    marked = data.replace(b"\n", b" -1:")
    n_lines = (len(marked) - len(data)) // 3
    try:
        pairs = pl.read_csv(
            b"0:0" + marked + b" ",
            has_header=False,
            separator=":",
            eol_char=" ",
            quote_char=None,
            schema={"index": pl.Int32, "value": pl.Float64},
        )[1:]
    except pl.exceptions.PolarsError:
        return None
    # Each pair and label has one colon. Any other null comes from a doubled or final space.
    colons = np.count_nonzero(np.frombuffer(marked, np.uint8) == ord(":"))
    if pairs["index"].has_nulls():
        pairs = pairs.filter(pairs["index"].is_not_null())
    indices, values = (pairs[name].to_numpy() for name in ("index", "value"))
    heads = np.flatnonzero(indices < 0)
    if len(indices) != colons or len(heads) != n_lines or indices.max() > _HIGHEST_INDEX:
        return None
    is_pair = indices >= 0
    starts = np.append(heads - np.arange(n_lines), len(indices) - n_lines)
    blank = pairs["value"][heads].is_null().to_numpy() & (np.diff(starts) == 0)
    if np.count_nonzero(np.isfinite(values)) != len(values) - np.count_nonzero(blank):
        return None
    lines = np.flatnonzero(~blank)
    starts = np.append(starts[lines], starts[-1])
    block = _Block(values[heads[lines]], starts, indices[is_pair], values[is_pair], lines, n_lines)
    in_order = ((indices[1:] > indices[:-1]) | ~is_pair[1:]).all()
    return block if in_order else _sorted(block)


def _sorted(block: _Block) -> _Block | None:
    """With each row's indices in order, or None if a row has one twice."""
    rows = np.repeat(np.arange(len(block.labels)), np.diff(block.starts))
    keys = rows << 32 | block.indices
    order = np.argsort(keys, kind="stable")
    if not np.diff(keys[order]).all():
        return None
    return block._replace(indices=block.indices[order], values=block.values[order])


def _as_rows(block: _Block, first_line: int) -> NumberedRows:
    import scipy.sparse as sp

    shape = (len(block.labels), int(block.indices.max(initial=0)) + 1)
    matrix = sp.csr_matrix((block.values, block.indices, block.starts), shape)
    return NumberedRows(matrix, block.labels, first_line + block.lines)


def joined_rows(parts: Sequence[NumberedRows]) -> NumberedRows:
    import scipy.sparse as sp

    width = max(part.matrix.shape[1] for part in parts)
    for part in parts:
        part.matrix.resize(len(part), width)
    return NumberedRows(
        sp.vstack([part.matrix for part in parts], format="csr"),
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.row_numbers for part in parts]),
    )


def _first_fault(text: str, first_line: int) -> DataError:
    for number, line in enumerate(_tidied(text)[1:].split("\n"), start=first_line):
        if (tokens := list(filter(None, line.split(" ")))) and (fault := _fault(*tokens)):
            return DataError(f"Line {number}: {fault}.")
    return DataError(f"The lines from {first_line} on are not LIBSVM text.")


def _fault(label: str, *pairs: str) -> str | None:
    if not _is_number(label):
        return f"it should start with one label, a number, and has {label[:40]!r}"
    seen = set()
    for pair in pairs:
        index, _, value = pair.partition(":")
        if not re.fullmatch(r"\+?[0-9]{1,100}", index) or not _is_number(value):
            return f"{pair[:40]!r} is not index:value, with a whole number and a finite number"
        if int(index) > _HIGHEST_INDEX:
            return f"the index {int(index):,} is too high. Number the columns consecutively"
        if int(index) in seen:
            return f"the index {index} occurs twice"
        seen.add(int(index))
    return None


def _is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and isfinite(float(text))
