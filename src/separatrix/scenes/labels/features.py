"""Labels as polygons or points with a class field, burnt into the scene's grid."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from separatrix.scenes.bands import Scene
from separatrix.scenes.grid import Window
from separatrix.scenes.labels.base import Labels
from separatrix.scenes.rasters import require, without_place_warnings
from separatrix.tables.cells.frames import as_cells
from separatrix.tables.cells.levels import group_spellings, missing_cells
from separatrix.tables.cells.reading import Distinct, Reading
from separatrix.tables.cells.table import DataError, counted, fold_name, listing

_NONE = -1


class FeatureLabels(Labels):
    """A polygon labels the pixels whose centres it holds, and a point the pixel that it is in."""

    def __init__(
        self, path: str, scene: Scene, field: str | None, layer: str | None, usual: str | None
    ) -> None:
        shapely = require("shapely")
        self.name, self.class_names, self.colours = path, {}, {}
        system, shapes, columns = _read_layer(path, layer)
        self.field = _class_field(path, list(columns), field, usual)
        self._cells = as_cells(columns[self.field]).alias(self.field)
        self._classes = _class_numbers(self._cells)
        crs = require("rasterio.crs").CRS.from_user_input(system) if system else None
        crs = crs if crs and (crs.is_projected or crs.is_geographic) else None
        try:
            self._shapes = shapely.transform(shapes, lambda xy: scene.grid.in_pixels(xy, crs))
        except DataError as error:
            usual = " GeoJSON is in degrees unless it names its system." * path.endswith("json")
            raise DataError(f"{path}: {error}{usual}") from None
        self._shapes[self._classes == _NONE] = None
        self._index = shapely.STRtree(self._shapes)
        self.has_polygons = bool((shapely.get_dimensions(self._shapes) > 0).any())
        self._is_seen, self._n_disputed = np.zeros(len(shapes), bool), 0

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        (top, bottom), (left, right) = window.ranges
        near = self._index.query(require("shapely").box(left, top, right, bottom))
        if not len(near):
            return near, near
        # The last one burnt wins, so the two orders agree only where a single class lies.
        near = near[np.lexsort((near, self._classes[near]))]
        shapes = [(self._shapes[key].__geo_interface__, key) for key in near.tolist()]
        keys, others = (_burnt(order, window) for order in (shapes, shapes[::-1]))
        places = np.flatnonzero(keys != _NONE)
        keys, others = keys[places], others[places]
        self._is_seen[keys] = self._is_seen[others] = True
        is_agreed = self._classes[keys] == self._classes[others]
        self._n_disputed += int(np.count_nonzero(~is_agreed))
        return places[is_agreed], keys[is_agreed].astype(np.int64)

    def cells(self, keys: np.ndarray) -> pl.Series:
        return self._cells[keys]

    def class_numbers(self, keys: np.ndarray) -> np.ndarray:
        return self._classes[keys]

    def notes(self) -> list[str]:
        has_class = self._classes != _NONE
        has_shape = require("shapely").get_num_coordinates(self._shapes) > 0
        n_idle = int((has_shape & ~self._is_seen).sum())
        causes = [
            (int((~has_class).sum()), "feature", f"with no {self.field!r}"),
            (int((has_class & ~has_shape).sum()), "feature", "with no shape that can be read"),
            (n_idle, "feature", "with no pixel: outside the scene, too small, or under others"),
            (self._n_disputed, "pixel", "where different classes overlap"),
        ]
        return [f"{self.name}: left out {counted(n, of)} {why}." for n, of, why in causes if n]


def _burnt(shapes: list[tuple[Any, int]], window: Window) -> np.ndarray:
    transform = require("rasterio").Affine.translation(window.left, window.top)
    with without_place_warnings():
        image = require("rasterio.features").rasterize(
            shapes, (window.height, window.width), _NONE, transform=transform, dtype="int32"
        )
    return image.ravel()


def _read_layer(path: str, layer: str | None) -> tuple[str | None, np.ndarray, dict[str, Any]]:
    """Its coordinate system, its shapes and its fields."""
    pyogrio, shapely = require("pyogrio"), require("shapely")
    os.stat(path)
    file = Path(path).absolute()
    try:
        layers = [name for name, shape in pyogrio.list_layers(file) if shape is not None]
        if layer not in layers and (layer is not None or len(layers) != 1):
            found = listing(layers, 20) or "none"
            raise DataError(f"{path} has these layers of shapes: {found}. Give one as --layer.")
        about, _, shapes, columns = pyogrio.raw.read(file, layer or layers[0], force_2d=True)
        shapes = shapely.from_wkb(shapes, on_invalid="fix")
    except UnicodeDecodeError:
        raise DataError(f"{path} has text that is not UTF-8. Save it as that.") from None
    except (RuntimeError, shapely.errors.ShapelyError) as error:
        cause = str(error).partition("; It might help")[0]  # advice for pyogrio's own callers
        raise DataError(f"{path} can't be read as polygons or points: {cause}") from None
    if not len(shapes):
        raise DataError(f"{path} has no polygons or points.")
    return about["crs"], shapes, dict(zip(about["fields"], columns, strict=True))


def _class_field(path: str, fields: list[str], asked: str | None, usual: str | None) -> str:
    for wanted in [asked] if asked else [usual or "class", "class"]:
        if alike := [name for name in fields if fold_name(name) == fold_name(wanted)]:
            return wanted if wanted in alike else alike[0]
    if not asked and len(fields) == 1:
        return fields[0]
    problem = f"has no field {asked!r}" if asked else "needs --target, to name its class field"
    raise DataError(f"{path} {problem}. Its fields are: {listing(fields, 20) or 'none'}.")


def _class_numbers(cells: pl.Series) -> np.ndarray:
    """Spellings of one label, such as Water and water, share a number."""
    distinct = Distinct.of(cells)
    counts = dict(zip(distinct.values, distinct.counts().tolist(), strict=True))
    absent = missing_cells(counts, counts, Reading())
    groups = group_spellings({cell: count for cell, count in counts.items() if cell not in absent})
    numbers = {cell: number for number, alike in enumerate(groups.values()) for cell in alike}
    return np.array([numbers.get(cell, _NONE) for cell in distinct.values])[distinct.codes]
