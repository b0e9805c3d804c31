"""The options that go with a scene, and whether a command was given one."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from separatrix.scenes.names import is_raster

_MOST_BANDS = 65535  # as in a GeoTIFF
_FOR_TABLES = (
    *("sheet", "no_header", "missing", "decimal", "date_order", "years_from", "keep", "reasons"),
    *("drop", "categorical", "numeric", "text", "weight", "group", "time", "formula"),
    *("positive", "increasing", "decreasing", "unpenalised", "scheduler"),
)


def _bands(text: str) -> list[int]:
    bands: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d{1,5})(?:-(\d{1,5}))?\s*", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= first <= last <= _MOST_BANDS:
            raise ArgumentTypeError(f"count bands from 1, as in 104-108,220, not {text!r}")
        bands += range(first, last + 1)
    return bands


_LABELLED, _MAPPING = ("train", "evaluate", "report"), ("predict", "evaluate", "report")
_OPTIONS: dict[str, tuple[tuple[str, ...], Any, str, str]] = {
    "labels": (_LABELLED, str, "FILE", "a raster, or polygons or points; --target is their field"),
    "layer": (_LABELLED, str, "NAME", "of a GeoPackage of labels (its only one)"),
    "unlabelled": (_LABELLED, int, "VALUE", "no class in a raster of labels (its no-data, or 0)"),
    "nodata": (("train", *_MAPPING), float, "VALUE", "no data, if the scene doesn't declare it"),
    "drop_bands": (("train",), _bands, "BANDS", "leave them out, as in 104-108,220"),
    "max_pixels": (("train",), int, "N", "train on at most this many of each class (all)"),
    "block": (("train",), int, "PIXELS", "hold out blocks of this side (polygons, or automatic)"),
    "buffer": (("train",), int, "PIXELS", "the gap round held-out ground (a sixth of a block)"),
    "min_probability": (_MAPPING, float, "P", "leave a pixel unclassified below it"),
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_scene_options(command: str, sub: ArgumentParser) -> None:
    group = sub.add_argument_group("scenes", "DATA may be GeoTIFF or ENVI files on one grid.")
    for name, (commands, kind, value, purpose) in _OPTIONS.items():
        if command in commands:
            many: dict[str, Any] = {"action": "extend", "default": []} if kind is _bands else {}
            group.add_argument(_flag(name), type=kind, metavar=value, help=purpose, **many)


def is_for_scene(arguments: Namespace) -> bool:
    """An option for the other kind of data is refused, as it would do nothing."""
    if not hasattr(arguments, "nodata"):
        return False
    given = {name for name, value in vars(arguments).items() if value}
    given |= {name for name in _OPTIONS if getattr(arguments, name, None) == 0}
    is_scene = is_raster(arguments.data) or (
        "labels" in given and not os.path.exists(arguments.data)
    )
    if misplaced := [name for name in (_FOR_TABLES if is_scene else _OPTIONS) if name in given]:
        flag, data = _flag(misplaced[0]), arguments.data
        if is_scene:
            raise ValueError(f"{flag} is for a table, and {data} is a scene.")
        raise ValueError(
            f"{flag} is for a scene, and {data} is not named as one. Give .tif files, or an ENVI "
            "file such as scene.img with its scene.hdr."
        )
    return is_scene
