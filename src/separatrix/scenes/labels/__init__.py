"""Which of a scene's pixels are labelled, by a raster or by polygons and points."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from separatrix.scenes.bands import Scene, is_path, open_scene
from separatrix.scenes.labels.base import Labels
from separatrix.scenes.labels.raster import RasterLabels
from separatrix.scenes.names import is_raster
from separatrix.tables.cells.table import DataError

_VECTOR_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".fgb")
_SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg")
_FORMS = "Polygons and points must be in a .geojson, .gpkg, .shp or .fgb file."


@contextmanager
def open_labels(
    source: Any,
    scene: Scene,
    field: str | None,
    layer: str | None,
    unlabelled: float | None,
    usual_field: str | None = None,
) -> Iterator[Labels]:
    """`source` is a path or an array. `usual_field` is taken if the file has it."""
    if is_path(source) and _is_vector(source):
        from separatrix.scenes.labels.features import FeatureLabels

        yield FeatureLabels(os.fspath(source), scene, field, layer, usual_field)
        return
    if field is not None or layer is not None:
        raise DataError(f"A raster of labels has no fields or layers to choose among. {_FORMS}")
    with ExitStack() as stack:
        try:
            labels = RasterLabels(source, scene, unlabelled, stack)
        except DataError as error:
            if is_path(source) and not is_raster(os.fspath(source)):
                raise DataError(f"{str(error).rstrip('.')}. {_FORMS}") from None
            raise
        yield labels


def label_files(path: str) -> tuple[str, ...]:
    """Those that the labels are read from: an ENVI raster or a shapefile is several."""
    stem, suffix = os.path.splitext(path)
    if _is_vector(path):
        return (path, *(stem + part for part in _SHAPEFILE_PARTS if suffix.lower() == ".shp"))
    if not is_raster(path):
        return (path,)
    with open_scene(path, None) as raster:
        return raster.files


def _is_vector(path: Any) -> bool:
    return os.fspath(path).lower().endswith(_VECTOR_SUFFIXES)
