"""The model file's bytes: a preamble, a JSON header, raw arrays and a checksum.

docs/model-file.md states the layout.
"""

import hashlib
import json
import os
import re
import struct
from math import prod
from typing import Any

import numpy as np

from separatrix.io.writing import replacing

VERSION = 2

_MAGIC = b"separatrix model"
_PREAMBLE = struct.Struct("<16sQQ")  # the magic, the version, and the header's length
_ALIGNMENT = 64
_CHECKSUM_BYTES = 32
_PLAIN_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,6}|<[Mm]8\[\w{1,2}\]")


class ModelFileError(ValueError):
    """A file is not a model, is damaged, or comes from a newer release."""


def damaged(path: Any, cause: str) -> ModelFileError:
    return ModelFileError(f"{os.fspath(path)} is damaged: {cause}.")


def too_new(path: Any, cause: str) -> ModelFileError:
    return ModelFileError(
        f"{os.fspath(path)} was saved by a newer version of separatrix ({cause}). "
        "Upgrade separatrix to open it."
    )


def write_container(path: Any, header: dict[str, Any], arrays: list[np.ndarray]) -> None:
    arrays = [np.asarray(array, array.dtype.newbyteorder("<"), order="C") for array in arrays]
    for array in arrays:
        if not _PLAIN_DTYPE.fullmatch(array.dtype.str):
            raise TypeError(f"A model file can't hold an array of {array.dtype}.")
    layout = [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    text = json.dumps(header | {"arrays": layout}, allow_nan=False).encode()
    parts: list[Any] = [_PREAMBLE.pack(_MAGIC, VERSION, len(text)) + text]
    parts += [array.reshape(-1).view(np.uint8) for array in arrays]
    checksum = hashlib.sha256()
    with replacing(path) as stream:
        for part in parts:
            for piece in (part, bytes(-len(part) % _ALIGNMENT)):
                checksum.update(piece)
                stream.write(piece)
        stream.write(checksum.digest())


def read_container(path: Any) -> tuple[dict[str, Any], list[np.ndarray]]:
    """Nothing is allocated on the header's word: the arrays are views of the file's own bytes."""
    with open(path, "rb") as stream:
        start = stream.read(len(_MAGIC))
        if start != _MAGIC:
            raise ModelFileError(f"{os.fspath(path)} is not a separatrix model file.")
        content = bytearray(start)
        while piece := stream.read(1 << 22):
            content += piece
    if len(content) < _PREAMBLE.size + _CHECKSUM_BYTES:
        raise damaged(path, "it is cut short")
    _, version, header_length = _PREAMBLE.unpack_from(content)
    body = memoryview(content)[:-_CHECKSUM_BYTES]
    if hashlib.sha256(body).digest() != content[-_CHECKSUM_BYTES:]:
        raise damaged(path, "its checksum doesn't match, so it was cut short or changed")
    if version > VERSION:
        raise too_new(path, f"its format is {version}, and this one reads up to {VERSION}")
    try:
        end = _PREAMBLE.size + header_length
        header = json.loads(bytes(body[_PREAMBLE.size : end]))
        return header, _arrays(body, end, header["arrays"])
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise damaged(path, str(error)) from None


def _arrays(body: memoryview, end: int, layout: list[dict[str, Any]]) -> list[np.ndarray]:
    arrays = []
    for entry in layout:
        shape = entry["shape"]
        if not _PLAIN_DTYPE.fullmatch(entry["dtype"]):
            raise ValueError(f"it has an array of the type {entry['dtype']!r}")
        if len(shape) > 8 or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError("an array's shape is not a few sizes")
        dtype, start = np.dtype(entry["dtype"]), end + -end % _ALIGNMENT
        end = start + prod(shape) * dtype.itemsize
        if end > len(body):
            raise ValueError(f"it claims an array of shape {shape}, which is larger than the file")
        arrays.append(np.frombuffer(body[start:end], dtype).reshape(shape))
    return arrays
