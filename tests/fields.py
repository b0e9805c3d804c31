"""A small scene of square fields, and its files."""

import json
from typing import NamedTuple

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.warp import transform_geom

CRS, PIXEL, WEST, NORTH = "EPSG:32616", 20, 500_000, 4_480_000
TRANSFORM = rasterio.Affine(PIXEL, 0, WEST, 0, -PIXEL, NORTH)
NAMES = {1: "corn", 2: "forêt", 3: "water"}


class Fields(NamedTuple):
    cube: np.ndarray
    labels: np.ndarray
    boxes: list  # each field's labelled part, and its class


def fields(rows=4, columns=6, side=8, bands=5, contrast=300, own_look=20, seed=0):
    """Classes differ by `contrast`, fields by `own_look`. A field's rim has no label."""
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.arange(rows * columns) % 3 + 1).reshape(rows, columns)
    looks = contrast * np.eye(4, bands, -1)[classes] + rng.normal(
        2000, own_look, (*classes.shape, bands)
    )
    cube = looks.repeat(side, 0).repeat(side, 1)
    cube = (cube + rng.normal(0, 10, cube.shape)).astype(np.int16)
    labels, boxes = np.zeros(cube.shape[:2], np.uint8), []
    for (row, column), label in np.ndenumerate(classes):
        top, left, size = row * side + 1, column * side + 1, side - 2
        labels[top : top + size, left : left + size] = label
        boxes.append((box(top, left, size), NAMES[label]))
    return Fields(cube, labels, boxes)


def box(top, left, size):
    west, north = WEST + PIXEL * left, NORTH - PIXEL * top
    return shapely.box(west, north - PIXEL * size, west + PIXEL * size, north)


def write_raster(path, array, **options):
    bands = np.moveaxis(np.atleast_3d(array), 2, 0)
    profile = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    profile |= {"driver": "GTiff", "dtype": array.dtype, "crs": CRS, "transform": TRANSFORM}
    with rasterio.open(path, "w", **profile | options) as file:
        file.write(bands)
    return path


def read_raster(path):
    with rasterio.open(path) as file:
        return file.read().squeeze()


def write_geojson(path, shapes, field="class"):
    """In degrees, as the format has it."""
    features = [
        {
            "type": "Feature",
            "geometry": transform_geom(CRS, "EPSG:4326", shape),
            "properties": {"id": number, field: label},
        }
        for number, (shape, label) in enumerate(shapes)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def write_geopackage(path, shapes, field="class", layer="fields", crs="EPSG:3857"):
    moved = [shapely.geometry.shape(transform_geom(CRS, crs, shape)) for shape, _ in shapes]
    labels = np.array([label for _, label in shapes], object)
    options = {"layer": layer, "driver": "GPKG", "geometry_type": "Unknown", "crs": crs}
    pyogrio.raw.write(path, shapely.to_wkb(moved), [labels], [field], **options)
    return path
