"""Labels as a raster or an array of whole numbers, with any class names and colours."""

import os
from contextlib import ExitStack, suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polars as pl

from separatrix.scenes.bands import Cube, Files, Scene, is_path
from separatrix.scenes.grid import Window
from separatrix.scenes.labels.base import Labels
from separatrix.scenes.rasters import require, without_place_warnings
from separatrix.tables.cells.table import DataError


class RasterLabels(Labels):
    """No data is no label. Neither is 0, unless the raster has another way to say so."""

    def __init__(self, source: Any, scene: Scene, unlabelled: float | None, stack: ExitStack):
        self.class_names, self.colours, self._saw_zero = {}, {}, False
        self._raster: Scene
        if is_path(source):
            self._raster = Files([os.fspath(source)], stack)
            [dataset], self.name = self._raster.datasets, self._raster.name
            if (count := len(self._raster.band_names)) != 1:
                raise DataError(f"{self.name} has {count} bands, and a raster of labels has one.")
            has_own_mark = dataset.nodata is not None
            self.class_names = _category_names(dataset)
            with suppress(ValueError):  # it has none
                self.colours = {value: rgba[:3] for value, rgba in dataset.colormap(1).items()}
        else:
            if (array := np.asanyarray(source)).ndim != 2 or array.dtype.kind not in "biuf":
                raise DataError(
                    "An array of labels has a whole number for each row and column. Got the shape "
                    f"{array.shape} and the type {array.dtype}."
                )
            self._raster, self.name = Cube(array[:, :, None]), "The array of labels"
            has_own_mark = np.ma.isMaskedArray(array)
        if isinstance(scene, Cube):
            scene.refuse_bands_first(self._raster.grid)
        scene.grid.refuse_other(self._raster.grid, scene.name, self.name)
        self._raster.nodata = 0 if unlabelled is None and not has_own_mark else unlabelled

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        [values], is_labelled = self._raster.read(window, np.zeros(1, int))
        values = values[places := np.flatnonzero(is_labelled)]
        if values.dtype.kind == "f" and (odd := (values % 1 != 0) | (abs(values) > 2**53)).any():
            row, column = divmod(places[odd.argmax()], window.width)
            raise DataError(
                f"{self.name} has {values[odd.argmax()]:g} in row {window.top + row}, column "
                f"{window.left + column}. A class is a whole number."
            )
        self._saw_zero |= not values.all()
        return places, values.astype(np.int64)

    def cells(self, keys: np.ndarray) -> pl.Series:
        return pl.Series("class", keys)

    def class_numbers(self, keys: np.ndarray) -> np.ndarray:
        return keys

    def notes(self) -> list[str]:
        if not self._saw_zero or self._raster.nodata is not None:
            return []
        return [
            f"{self.name} has its own mark for no data, so 0 is a class. If 0 means no label, give "
            "--unlabelled 0."
        ]


def _category_names(dataset: Any) -> dict[int, str]:
    """GDAL reads them from ENVI's header or a .aux.xml file. rasterio shows them only in a VRT."""
    with require("rasterio").MemoryFile(ext=".vrt") as file, without_place_warnings():
        require("rasterio.shutil").copy(dataset, file.name, driver="VRT")
        names = ElementTree.fromstring(file.read().decode(errors="replace")).iter("Category")
    return {value: name.text for value, name in enumerate(names) if name.text}
