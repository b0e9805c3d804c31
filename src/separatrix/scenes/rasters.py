"""Finding and opening raster files. GDAL's faults become errors that name the file."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from separatrix.scenes.grid import Grid
from separatrix.scenes.names import ENVI_SUFFIXES
from separatrix.tables.cells.table import DataError

_CACHE_BYTES = 128 << 20  # GDAL's own limit is a share of the machine's memory


def require(package: str) -> Any:
    try:
        return import_module(package)
    except ModuleNotFoundError:
        raise ImportError(f'This needs {package}: pip install "separatrix[scenes]"') from None


@contextmanager
def blaming(path: str) -> Iterator[None]:
    try:
        yield
    except require("rasterio.errors").RasterioError as error:
        raise DataError(f"{path} can't be read as a raster: {error.__cause__ or error}") from None


def open_raster(path: str, stack: ExitStack) -> Any:
    """A rasterio dataset, which closes with the `stack`."""
    rasterio = require("rasterio")
    os.stat(path)  # a file that is here, and no address for GDAL to fetch
    stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES))
    with blaming(path), without_place_warnings():
        dataset = stack.enter_context(rasterio.open(Path(_data_file(path)).absolute()))
    if not dataset.count or any("complex" in kind for kind in dataset.dtypes):
        raise DataError(f"{path} has no bands of real numbers.")
    if dataset.driver == "ENVI":
        _refuse_cut_short(dataset, path)
    return dataset


def without_place_warnings() -> Any:
    """A scene need not say where it lies."""
    category = require("rasterio.errors").NotGeoreferencedWarning
    return warnings.catch_warnings(action="ignore", category=category)


def _data_file(path: str) -> str:
    stem, suffix = os.path.splitext(path)
    if suffix.lower() != ".hdr":
        return path
    for ending in (*ENVI_SUFFIXES, *map(str.upper, ENVI_SUFFIXES)):
        if os.path.isfile(stem + ending):
            return stem + ending
    raise DataError(f"{path} is a header with no data file beside it, such as {stem}.img.")


def envi_header(dataset: Any) -> dict[str, str]:
    return {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}


def _refuse_cut_short(dataset: Any, path: str) -> None:
    """GDAL would fill the rest of an ENVI file with zeros."""
    header, size = envi_header(dataset), os.path.getsize(dataset.name)
    values = dataset.count * dataset.height * dataset.width
    wanted = int(header.get("header_offset", 0)) + values * np.dtype(dataset.dtypes[0]).itemsize
    if size < wanted and header.get("file_compression", "0") == "0":
        raise DataError(f"{path} is cut short: it has {size:,} of its header's {wanted:,} bytes.")


def grid_of(dataset: Any) -> Grid:
    crs = dataset.crs
    is_on_earth = crs and (crs.is_projected or crs.is_geographic)
    matrix = None if dataset.transform.is_identity else np.reshape(tuple(dataset.transform), (3, 3))
    return Grid(dataset.height, dataset.width, matrix, crs if is_on_earth else None)
