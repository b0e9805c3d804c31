"""Rasters by their names. Every command asks, so this imports next to nothing."""

import glob
import os
from typing import Any

ENVI_SUFFIXES: tuple[str, ...] = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin")
ENVI_SUFFIXES += (".envi", ".rfl", ".rad", ".cube", ".hyspex")
_SUFFIXES = (".tif", ".tiff", ".hdr", ".jp2", ".vrt", ".img", ".bsq", ".bil", ".bip")


def is_raster(path: str) -> bool:
    """An ENVI file may have almost any name, and is known by the header beside it."""
    stem, suffix = os.path.splitext(path)
    stems = [path, stem] if suffix.lower() in ENVI_SUFFIXES else [path]
    headers = (each + ending for each in stems for ending in (".hdr", ".HDR"))
    return suffix.lower() in _SUFFIXES or any(map(os.path.isfile, headers))


def raster_paths(given: Any) -> list[str]:
    """Of one path or several. A pattern stands for its files, in sorted order."""
    paths: list[str] = []
    for each in [given] if isinstance(given, str | os.PathLike) else given:
        name = os.fspath(each)
        paths += [name] if os.path.exists(name) else sorted(glob.glob(name)) or [name]
    return paths
