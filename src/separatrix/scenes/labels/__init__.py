"""Which of a scene's pixels are labelled, by a raster or by polygons and points."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from separatrix.scenes.bands import Scene, is_path
from separatrix.scenes.labels.base import Labels
from separatrix.scenes.labels.raster import RasterLabels
from separatrix.tables.cells.table import DataError

_VECTOR_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp")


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
    if is_path(source) and os.fspath(source).lower().endswith(_VECTOR_SUFFIXES):
        from separatrix.scenes.labels.features import FeatureLabels

        yield FeatureLabels(os.fspath(source), scene, field, layer, usual_field)
        return
    if field is not None or layer is not None:
        raise DataError("A raster of labels has no fields or layers to choose among.")
    with ExitStack() as stack:
        yield RasterLabels(source, scene, unlabelled, stack)
