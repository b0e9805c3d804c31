"""LIBSVM text: on each line a label, then index:value pairs.

Polars does the parsing. With the label written as the pair -1:label, a block is a CSV file whose
separator is the colon and whose line end is the space.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from math import isfinite
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl

from separatrix.compute.threads import map_without_blas
from separatrix.tables.cells.table import DataError, NumberedRows

_BLOCK = 1 << 21
_BYTES_AT_ONCE = 8 * _BLOCK
_HIGHEST_INDEX = 2**31 - 2

_FIRST_PAIR = re.compile(r"^[ \t]*[^\s#]+[ \t]+(qid|-?\d+):\S", re.MULTILINE)
_FIRST_LABEL = re.compile(r"\ufeff?(\s|#.*\n)*[+-]?[\d.]+([eE][+-]?\d+)?\s", re.ASCII)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class _Block(NamedTuple):
    labels: np.ndarray
    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    lines: np.ndarray  # of each row, counting from 0 in the block
    n_lines: int


def looks_like_libsvm(start: str) -> bool:
    return bool(_FIRST_PAIR.search(start))


def starts_as_libsvm(start: str) -> bool:
    """Stricter, since a table's 2024-01-31 12:30 looks like a label and a pair too."""
    return bool(_FIRST_LABEL.match(start)) and looks_like_libsvm(start)


def libsvm_batches(stream: BinaryIO, first_line: int = 1) -> Iterator[NumberedRows]:
    for text, block in _parsed(_texts(stream)):
        if block is None:
            if first_line == 1 and not looks_like_libsvm(_readable(text[: 1 << 16])):
                raise not_libsvm()
            raise _first_fault(text, first_line)
        yield _as_rows(block, first_line)
        first_line += block.n_lines
    if first_line == 1:
        raise DataError("The file is empty.")


def not_libsvm() -> DataError:
    return DataError(
        "This is not a LIBSVM file. To train on a table, name its label column with "
        "separatrix train --target; to score one, use a model that was trained on named columns."
    )


def _texts(stream: BinaryIO) -> Iterator[bytes]:
    """Blocks of whole lines, each with its line end before it, between a dummy pair and a space."""
    while lines := stream.read(_BLOCK).removeprefix(BOM_UTF8):
        if len(last := stream.readline()) < 2:  # the line end, or a part of it, is in `lines`
            lines, last = b"", lines + last
        yield b"".join([b"0:0\n", lines, last.removesuffix(b"\n").removesuffix(b"\r"), b" "])


def _parsed(texts: Iterator[bytes]) -> Iterator[tuple[bytes, _Block | None]]:
    """Parse a few blocks at once, so that Polars and NumPy keep all cores busy."""
    while True:
        group, size = [], 0
        while size < _BYTES_AT_ONCE and (text := next(texts, None)):
            group.append(text)
            size += len(text)
        if not group:
            return
        yield from zip(group, map_without_blas(_parse, group, pl.thread_pool_size()), strict=True)


def _parse(text: bytes) -> _Block | None:
    text = _with_plain_spacing(text)
    plain = b"#" not in text and b"q" not in text
    return (_parse_plain(text) if plain else None) or _parse_plain(_without_extras(text))


def _with_plain_spacing(text: bytes) -> bytes:
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text.replace(b"\t", b" ") if b"\t" in text else text


def _without_extras(text: bytes) -> bytes:
    """Without comments, query ids and indents."""
    text = re.sub(rb" qid:\d+(?![^ \n])", b"", re.sub(b"#.*", b"", text))
    return re.sub(b"\n +", b"\n", text) + b" "


def _readable(text: bytes) -> str:
    return _without_extras(_with_plain_spacing(text)).decode(errors="replace")


def _parse_plain(data: bytes) -> _Block | None:
    """None if anything is amiss."""
    marked = data.replace(b"\n", b" -1:")
    n_lines = (len(marked) - len(data)) // 3
    try:
        pairs = pl.read_csv(
            marked,
            has_header=False,
            separator=":",
            eol_char=" ",
            quote_char=None,
            schema={"index": pl.Int32, "value": pl.Float64},
        )[1:]
    except pl.exceptions.PolarsError:
        return None
    # Each pair and label has one colon. Any other null comes from a doubled or final space.
    colons = np.count_nonzero(np.frombuffer(marked, np.uint8) == ord(":")) - 1
    if pairs["index"].has_nulls():
        pairs = pairs.filter(pairs["index"].is_not_null())
    indices, values = (pairs[name].to_numpy() for name in ("index", "value"))
    is_pair = indices >= 0
    heads = np.flatnonzero(~is_pair)
    if len(indices) != colons or len(heads) != n_lines or indices.max() > _HIGHEST_INDEX:
        return None
    starts = np.append(heads - np.arange(n_lines), len(indices) - n_lines)
    blank = pairs["value"][heads].is_null().to_numpy() & (np.diff(starts) == 0)
    if np.count_nonzero(np.isfinite(values)) != len(values) - np.count_nonzero(blank):
        return None
    lines = np.flatnonzero(~blank)
    starts = np.append(starts[lines], starts[-1])
    block = _Block(values[heads[lines]], starts, indices[is_pair], values[is_pair], lines, n_lines)
    in_order = np.count_nonzero(indices[1:] <= indices[:-1]) == n_lines - 1  # each label is a fall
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


def _first_fault(text: bytes, first_line: int) -> DataError:
    for number, line in enumerate(_readable(text).split("\n")[1:], start=first_line):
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
