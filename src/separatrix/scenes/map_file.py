"""The map as a tiled, compressed GeoTIFF, which appears only when it is whole."""

import errno
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from separatrix.io.writing import replacing
from separatrix.scenes.bands import Files, Scene
from separatrix.scenes.grid import TILE, Window
from separatrix.scenes.legend import Legend
from separatrix.scenes.mapping import DOUBTFUL, Piece
from separatrix.scenes.rasters import require, without_place_warnings

_STALE_SUFFIXES = (".ovr", ".msk")  # GDAL would show an earlier map's overviews or mask


def write_map(
    path: str, scene: Scene, pieces: Iterable[Piece], legend: Legend, with_probabilities: bool
) -> dict[str, int]:
    """Returns how many pixels were classified, were in doubt, and had no data."""
    rasterio = require("rasterio")
    _check_output(path, scene)
    counts = np.zeros(3, np.int64)
    profile = _profile(scene, legend, with_probabilities)
    with replacing(f"{path}.aux.xml") as sidecar, replacing(path) as stream:
        draft, written = Path(stream.name), {}
        try:
            with without_place_warnings(), rasterio.open(draft, "w", **profile) as dataset:
                _describe(dataset, legend)
                for panel, image in _panels(pieces, legend, profile, counts):
                    dataset.write(image, window=panel.ranges)
                    written[panel] = zlib.crc32(image.data)
            # GDAL only logs a write that fails on closing, as on a full disk. So read it all back.
            with without_place_warnings(), rasterio.open(draft) as dataset:
                found = {panel: zlib.crc32(dataset.read(window=panel.ranges)) for panel in written}
        except rasterio.errors.RasterioError:
            found = {}
        if not found or found != written:
            raise OSError(errno.EIO, "The map could not be written whole; the disk may be full")
        sidecar.write(_categories(legend, with_probabilities))
    for suffix in _STALE_SUFFIXES:
        with suppress(FileNotFoundError):
            os.remove(path + suffix)
    n_doubtful, n_absent, n_classified = counts.tolist()
    return {"classified": n_classified, "doubtful": n_doubtful, "no_data": n_absent}


def _check_output(path: str, scene: Scene) -> None:
    if not path.lower().endswith((".tif", ".tiff")):
        raise ValueError("A map is a GeoTIFF, so its name must end in .tif, as in -o map.tif.")
    if os.path.exists(path):
        if not os.path.isfile(path):
            raise ValueError(f"A map needs a plain file, and {path} is not one.")
        if any(os.path.exists(name) and os.path.samefile(path, name) for name in scene.files):
            raise ValueError(f"The map would overwrite the input, {path}. Choose another file.")


def _profile(scene: Scene, legend: Legend, with_probabilities: bool) -> dict[str, Any]:
    """All of a GeoTIFF's bands have one type and one mark for no data."""
    profile: dict[str, Any] = {"count": 1, "dtype": legend.values.dtype, "nodata": legend.nodata}
    if with_probabilities:
        profile = {"count": 1 + len(legend.names), "dtype": np.float32, "nodata": np.nan}
        profile |= {"predictor": 3, "interleave": "band"}
    if isinstance(scene, Files):
        first = scene.datasets[0]
        points, system = first.gcps
        if scene.grid.transform is not None:
            profile |= {"crs": first.crs, "transform": first.transform}
        else:
            profile |= {"crs": system or first.crs, "gcps": points or None, "rpcs": first.rpcs}
    profile |= {"driver": "GTiff", "height": scene.grid.height, "width": scene.grid.width}
    profile |= {"tiled": True, "blockxsize": TILE, "blockysize": TILE}
    return profile | {"compress": "deflate", "bigtiff": "if_safer"}


def _panels(
    pieces: Iterable[Piece], legend: Legend, profile: dict[str, Any], counts: np.ndarray
) -> Iterator[tuple[Window, np.ndarray]]:
    """Whole tiles, since a compressed one that is written twice takes room twice."""
    values = np.append(legend.values, [profile["nodata"]] * 2)  # which negative codes reach
    for panel, parts in groupby(pieces, lambda piece: piece.panel):
        image = np.empty((profile["count"], panel.height * panel.width), profile["dtype"])
        for piece in parts:
            start = (piece.window.top - panel.top) * panel.width
            part = image[:, start : start + len(piece.codes)]
            part[0] = values[piece.codes]
            if len(part) > 1:
                part[1:] = piece.probabilities
            counts += np.bincount(piece.codes.clip(max=0) - DOUBTFUL, minlength=3)
        yield panel, image.reshape(-1, panel.height, panel.width)


def _names(legend: Legend) -> dict[int, str]:
    """Without the control characters, which XML can't hold."""
    names = (re.sub(r"[\x00-\x1f]", " ", name) for name in legend.names)
    return dict(zip(legend.values.tolist(), names, strict=True))


def _palette(legend: Legend) -> dict[int, tuple[int, ...]]:
    colours = zip(legend.values.tolist(), legend.colours.tolist(), strict=True)
    return {value: (*colour, 255) for value, colour in colours}


def _describe(dataset: Any, legend: Legend) -> None:
    names = _names(legend)
    dataset.update_tags(1, **{f"CLASS_{value}": name for value, name in names.items()})
    if dataset.count == 1:
        dataset.descriptions = ("class",)
        dataset.write_colormap(1, _palette(legend) | {legend.nodata: (0, 0, 0, 0)})
    else:
        dataset.descriptions = ("class", *(f"probability of {name}" for name in names.values()))


def _categories(legend: Legend, with_palette: bool) -> bytes:
    """GDAL's .aux.xml. A GeoTIFF has no field for class names, nor a palette with many bands."""
    root, names, palette = Element("PAMDataset"), _names(legend), _palette(legend)
    band, values = SubElement(root, "PAMRasterBand", band="1"), range(max(names) + 1)
    categories = SubElement(band, "CategoryNames")
    for value in values:
        SubElement(categories, "Category").text = names.get(value, "")
    if with_palette:
        SubElement(band, "ColorInterp").text = "Palette"
        table = SubElement(band, "ColorTable")
        for value in values:
            parts = enumerate(palette.get(value, (0, 0, 0, 0)), start=1)
            SubElement(table, "Entry", {f"c{place}": str(part) for place, part in parts})
    return tostring(root, "unicode").encode()
