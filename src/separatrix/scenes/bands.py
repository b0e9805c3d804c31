"""A scene's bands, from files on one grid or from a cube in memory, read window by window."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from separatrix.scenes.grid import TILE, Grid, Window
from separatrix.scenes.names import raster_paths
from separatrix.scenes.rasters import blaming, envi_header, grid_of, open_raster
from separatrix.tables.cells.table import DataError

_WINDOW_BYTES, _WINDOW_PIXELS = 32 << 20, 1 << 18
_LARGEST_PANEL = 1024
# GIS programs mark no data with the type's limit, and headers round it or leave it out.
_FLOAT_LIMIT = np.float32(3.4e38)


class Scene(ABC):
    """Bands count from 0 here, and from 1 for users."""

    name: str
    grid: Grid
    band_names: list[str]  # each is empty if nothing names the band
    dtype: np.dtype
    block: tuple[int, int]  # the rows and columns that are stored together
    bad_bands: tuple[int, ...] = ()  # as a header marks them
    files: tuple[str, ...] = ()
    nodata: float | None = None  # besides any value that the files declare

    @abstractmethod
    def _read(self, window: Window, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values as bands × rows × columns, and the pixels that the source calls absent."""

    def read(self, window: Window, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values as bands × pixels, and which pixels have data in every one of these bands."""
        values, absent = self._read(window, bands)
        if values.dtype.kind == "f":
            absent |= ~((values.min(axis=0) > -_FLOAT_LIMIT) & (values.max(axis=0) < _FLOAT_LIMIT))
        if self.nodata is not None:
            absent |= _equals(values, self.nodata).any(axis=0)
        return values.reshape(len(bands), -1), ~absent.ravel()

    def panels(self) -> list[Window]:
        """Each is whole tiles of the map and whole blocks of the scene, so none is done twice."""
        height, width = (-(-side // TILE) * TILE for side in self.block)
        if self.block[1] >= self.grid.width:
            return list(self.grid.whole.cut(TILE, width))
        height = min(height, _LARGEST_PANEL)
        across = max(1, self._pixels_at_once() // (height * width))
        return list(self.grid.whole.cut(height, across * width))

    def windows(self, panel: Window) -> Iterator[Window]:
        """Runs of the panel's rows that are small enough to read at once."""
        return panel.cut(max(1, self._pixels_at_once() // panel.width), panel.width)

    def _pixels_at_once(self) -> int:
        return min(_WINDOW_PIXELS, _WINDOW_BYTES // (len(self.band_names) * self.dtype.itemsize))


def _equals(values: np.ndarray, mark: float) -> np.ndarray:
    """In the values' own type: a float32 band holds -9999.9 only as rounded."""
    if values.dtype.kind != "f":
        return values == (int(mark) if float(mark).is_integer() else mark)
    with np.errstate(over="ignore"):
        return values == values.dtype.type(mark)


class Cube(Scene):
    def __init__(self, cube: Any) -> None:
        self._cube = cube = np.asanyarray(cube)
        if cube.ndim != 3 or cube.dtype.kind not in "biuf" or not cube.size:
            raise DataError(
                "A cube is an array of numbers, as rows × columns × bands. Got the shape "
                f"{cube.shape} and the type {cube.dtype}."
            )
        self.name, self.grid, self.dtype = "the cube", Grid(*cube.shape[:2]), cube.dtype
        self.band_names, self.block = [""] * cube.shape[2], (1, cube.shape[1])

    def refuse_bands_first(self, labels: Grid) -> None:
        if self._cube.shape[1:] == labels[:2] != self.grid[:2]:
            raise DataError(
                f"The cube's shape, {self._cube.shape}, has the bands first, as rasterio reads "
                "them. Put them last, with numpy.moveaxis(cube, 0, 2)."
            )

    def _read(self, window: Window, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        part = self._cube[window.slices].take(bands, axis=2)
        return np.moveaxis(np.ma.getdata(part), 2, 0), np.asarray(
            np.ma.getmaskarray(part).any(axis=2)
        )


class Files(Scene):
    """The bands of all the files in turn. An alpha band is a mask, and not one of them."""

    def __init__(self, paths: list[str], stack: ExitStack) -> None:
        self._paths, self.datasets = paths, [open_raster(path, stack) for path in paths]
        first = self.datasets[0]
        self.name = paths[0] + (f" and {len(paths) - 1} more" if paths[1:] else "")
        self.grid, self.block = grid_of(first), first.block_shapes[0]
        self.files = (*paths, *(name for dataset in self.datasets for name in dataset.files))
        self.dtype = np.result_type(*(kind for each in self.datasets for kind in each.dtypes))
        self.band_names, self._masks = [], []
        sources: list[tuple[int, int]] = []
        for file, (dataset, stem) in enumerate(zip(self.datasets, _stems(paths), strict=True)):
            self.grid.refuse_other(grid_of(dataset), paths[0], paths[file])
            flags = {flag.name for flag in dataset.mask_flag_enums[0]}
            self._masks.append("per_dataset" in flags)
            numbers = dataset.indexes[:-1] if "alpha" in flags else dataset.indexes
            self.bad_bands += tuple(len(sources) + band for band in _marked_bad(dataset))
            sources += [(file, number) for number in numbers]
            descriptions = dataset.descriptions
            self.band_names += [f"{stem} {descriptions[n - 1] or ''}".strip() for n in numbers]
        self._file_of, self._number_of = np.transpose(sources)

    def _read(self, window: Window, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts, absent = [], np.zeros((window.height, window.width), bool)
        for run in np.split(bands, 1 + np.flatnonzero(np.diff(self._file_of[bands]))):
            file, numbers = self._file_of[run[0]], self._number_of[run].tolist()
            dataset = self.datasets[file]
            with blaming(self._paths[file]):
                parts.append(dataset.read(numbers, window=window.ranges))
                if self._masks[file]:
                    absent |= dataset.read_masks(1, window=window.ranges) == 0
            marks = dataset.nodatavals
            for values, number in zip(parts[-1], numbers, strict=True):
                if marks[number - 1] is not None:
                    absent |= _equals(values, marks[number - 1])
        return np.concatenate(parts) if parts[1:] else parts[0], absent


def _marked_bad(dataset: Any) -> list[int]:
    """By ENVI's bad band list, which has 0 for a bad band and 1 for a good one."""
    marks = re.findall(r"[\d.][\d.e+-]*", envi_header(dataset).get("bbl", ""))
    return [band for band, mark in enumerate(marks[: dataset.count]) if not float(mark)]


def _stems(paths: list[str]) -> list[str]:
    """The words in which the files' names differ, such as B4, which another date's share."""
    words = [re.split(r"[\W_]+", Path(path).stem) for path in paths]
    shared = set.intersection(*map(set, words))
    return [" ".join(word for word in each if word not in shared) for each in words]


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


@contextmanager
def open_scene(source: Any, nodata: float | None) -> Iterator[Scene]:
    """`source` is a path, several paths, or a cube."""
    is_paths = isinstance(source, list | tuple) and source and all(map(is_path, source))
    with ExitStack() as stack:
        scene = Files(raster_paths(source), stack) if is_paths or is_path(source) else Cube(source)
        scene.nodata = nodata
        yield scene
