"""From a scene's files to its map, its figures and its report, on the command line."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import rasterio
import shapely
from commands import PENGUINS, ROOT, process, refusal, run
from fields import (
    CRS,
    NAMES,
    TRANSFORM,
    box,
    fields,
    read_raster,
    write_geojson,
    write_geopackage,
    write_raster,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from separatrix import load

CUBE, LABELS, BOXES = fields()
NOISY = fields(contrast=30)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_raster("scene.tif", CUBE)
    write_raster("truth.tif", LABELS)


def train(*arguments, scene=("scene.tif",), labels="truth.tif"):
    return run("train", *scene, "--labels", labels, "--holdout", 0, "-o", "model", *arguments)


def refused(*arguments, scene=("scene.tif",), labels="truth.tif"):
    return refusal("train", *scene, "--labels", labels, "-o", "model", *arguments)


def weights():
    return load("model").table_.estimator_.coef_


def test_the_manual_s_commands_run():
    write_geopackage("fields.gpkg", BOXES, "crop")
    write_geojson(Path("checked.geojson"), BOXES[:9], "crop")
    for band in range(3):
        write_raster(f"B{band + 2}.tif", CUBE[:, :, band])
    page = (ROOT / "docs" / "scenes.md").read_text("utf-8")
    lines = re.findall(r"^separatrix (.*)", page, re.MULTILINE)
    assert len(lines) > 4
    for line in lines:
        run(*shlex.split(line, comments=True))
    assert_array_equal(read_raster("map.tif")[LABELS > 0], LABELS[LABELS > 0])


def test_the_map_lies_on_the_grid_with_names_and_colours():
    cube = CUBE.copy()
    cube[2:5, 3, 4] = -9999
    write_raster("scene.tif", cube, nodata=-9999)
    assert (
        "3 labelled pixels with no data" in train(labels=write_geojson(Path("a.json"), BOXES)).err
    )
    assert "3 with no data" in run("predict", "model", "scene.tif", "-o", "map.tif").out
    with rasterio.open("map.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (CRS, TRANSFORM, 0)
        assert (file.block_shapes, file.compression.name) == ([(256, 256)], "deflate")
        assert file.tags(1) == {f"CLASS_{value}": name for value, name in NAMES.items()}
        assert len({file.colormap(1)[value] for value in range(4)}) == 4
        found = file.read(1)
    assert_array_equal(found == 0, cube[:, :, 4] == -9999)
    assert_array_equal(found[(found > 0) & (LABELS > 0)], LABELS[(found > 0) & (LABELS > 0)])
    colours = load("model").class_colours_[::-1]
    with rasterio.open("map.tif", "r+") as file:
        file.write_colormap(1, dict(enumerate(map(tuple, colours.tolist()), start=1)))
    train(labels="map.tif")  # GDAL finds the names
    assert load("model").class_names_ == list(NAMES.values())
    assert_array_equal(load("model").class_colours_, colours)


def test_every_form_of_scene_and_labels_gives_one_model():
    train()
    expected = weights()
    write_raster("envi.img", CUBE, driver="ENVI", interleave="bil")
    write_raster("classes.img", LABELS, driver="ENVI")
    write_raster("b1.tif", CUBE[:, :, :2].astype(np.float32))
    write_raster("b2.tif", CUBE[:, :, 2:], tiled=True, blockxsize=16, blockysize=16)
    write_raster("floats.tif", np.where(LABELS, LABELS, np.nan))
    for scene, labels in [
        (["envi.hdr"], "truth.tif"),
        (["envi.img"], write_geojson(Path("fields.geojson"), BOXES)),
        (["b1.tif", "b2.tif"], write_geopackage("fields.gpkg", BOXES, "cover")),
        (["b?.tif"], "classes.hdr"),
        (["scene.tif"], "floats.tif"),
    ]:
        train(scene=scene, labels=labels)
        assert_allclose(weights(), expected, rtol=1e-9)


def test_band_files_are_matched_by_name():
    for day in "may", "june":
        for band in range(3):
            write_raster(f"{day}_B{band}.tif", CUBE[:, :, band])
    train(scene=["may_B*.tif"])
    run("predict", "model", "june_B2.tif", "june_B0.tif", "june_B1.tif", "-o", "map.tif")
    assert_array_equal(read_raster("map.tif")[LABELS > 0], LABELS[LABELS > 0])


def test_bands_that_may_be_in_another_order_get_a_note():
    train()
    for band in range(5):
        write_raster(f"B{band + 8}.tif", CUBE[:, :, band])
    notes = run("predict", "model", "B*.tif", "-o", "map.tif").err
    assert "They have 'B10', 'B11', 'B12', 'B8', 'B9', and training's had no names" in notes
    assert "order" not in run("predict", "model", "scene.tif", "-o", "map.tif").err


@pytest.mark.parametrize(("data", "header"), [("A.DAT", "A.HDR"), ("a.rfl", "a.hdr")])
def test_an_envi_header_in_capitals(data, header):
    train("--drop-bands", 4)
    expected = weights()
    Path(data).write_bytes(bytes(16) + CUBE.astype(">i2").tobytes())
    Path(header).write_text(
        "ENVI\nSAMPLES = 48\nLINES = 32\nBANDS = 5\nHEADER OFFSET = 16\nDATA TYPE = 2\n"
        "INTERLEAVE = BIP\nBYTE ORDER = 1\nBBL = {\n1, 1, 1,\n0, 1}\n"
    )
    for name in data, header:
        train(scene=[name])
        assert_array_equal(weights(), expected)
    os.truncate(data, CUBE.nbytes)
    assert "cut short" in refused(scene=[data])


def test_classes_go_by_their_names_where_rasters_have_them():
    def write_named(stem, labels, names):
        write_raster(f"{stem}.img", labels, driver="ENVI")
        header = Path(f"{stem}.hdr")
        header.write_text(header.read_text() + f"class names = {{Unclassified, {names}}}\n")
        return header

    train("--cost", "2=9")
    expected, labels = weights(), write_named("a", LABELS, "corn, wood, water")
    train("--cost", "wood=9", labels=labels)
    assert_array_equal(weights(), expected)
    assert "overwrite" in refused("-o", "a.img", labels=labels)
    other = write_named("b", np.array([0, 3, 1, 2], np.uint8)[LABELS], "Wood, rice, corn")
    result = run("evaluate", "model", "scene.tif", "--labels", other, "--json")
    assert json.loads(result.out)["confusion_matrix"] == np.diag([288, 288, 0]).tolist()
    assert "288 labelled pixels of a class that the model never saw, such as 'rice'" in result.err


def test_fill_values_that_the_file_rounds_or_leaves_out():
    cube = CUBE.astype(np.float32)
    cube[1] = np.finfo(np.float32).min
    for nodata in -3.40282e38, None:
        write_raster("scene.tif", cube, nodata=nodata)
        assert "36 labelled pixels with no data" in train().err
    cube[1] = -9999
    write_raster("scene.tif", cube)
    assert "of 36 labelled pixels. If that means no data, give --nodata=-9999" in train().err
    assert "every band" not in train("--nodata=-9999.0").err


def test_points_overlaps_and_layers():
    points = [(shape.centroid, name) for shape, name in BOXES]
    points = [(shapely.Point(point.x + 5, point.y + 5), name) for point, name in points]
    train(labels=write_geopackage("labels.gpkg", points, layer="points"))
    assert load("model").table_.class_counts_.tolist() == [8, 8, 8]
    other = next(name for name in NAMES.values() if name != BOXES[0][1])
    odd = [(box(1, 1, 2), other), (box(900, 0, 4), "corn"), (box(0, 0, 1), None)]
    write_geopackage("labels.gpkg", BOXES + odd, layer="polygons")
    assert "'points', 'polygons'" in refused(labels="labels.gpkg")
    notes = train("--layer", "polygons", labels="labels.gpkg").err
    for words in "4 pixels where different", "1 feature with no 'class'", "1 feature with no pixel":
        assert words in notes
    assert load("model").table_.class_counts_.sum() == np.count_nonzero(LABELS) - 4


def test_a_feature_without_a_shape():
    labels = write_geojson(Path("fields.geojson"), BOXES)
    labels.write_text(labels.read_text().replace('"Polygon"', '"Polygons"', 1))
    notes = train(labels=labels).err
    assert "1 feature with no shape" in notes and "no pixel" not in notes


def test_bad_bands_and_a_cap():
    cube = CUBE.copy()
    cube[:, :, 3] = 0
    write_raster("scene.tif", cube, nodata=0)
    assert "these have none: 4. --drop-bands" in refused()
    train("--drop-bands", "4-5", "--max-pixels", 20)
    assert load("model").table_.class_counts_.tolist() == [20, 20, 20]
    expected = weights()
    write_raster("envi.img", cube, driver="ENVI")
    Path("envi.hdr").write_text(Path("envi.hdr").read_text() + "bbl = {1, 1.0, 1, 0, 0}\n")
    assert "2 bands marked as bad" in train("--max-pixels", 20, scene=["envi.hdr"]).err
    assert_array_equal(weights(), expected)
    run("predict", "model", "scene.tif", "-o", "map.tif")
    assert read_raster("map.tif").all()


def test_zero_as_a_class_and_large_values():
    write_raster("truth.tif", np.array([999, 0, 7, 300], np.int16)[LABELS], nodata=999)
    assert "so 0 is a class" in train().err
    run("predict", "model", "scene.tif", "-o", "map.tif")
    with rasterio.open("map.tif") as file:
        assert (np.unique(file.read()).tolist(), file.nodata) == ([0, 7, 300], 65535)
    train("--unlabelled", 0)
    assert load("model").classes_.tolist() == [7, 300]


def test_alpha_and_undeclared_no_data():
    rgba = np.dstack([CUBE[:, :, :3] // 10, np.full(LABELS.shape, 255)]).astype(np.uint8)
    rgba[0, :, 3], rgba[-1, :, 1] = 0, 0
    write_raster("scene.tif", rgba, photometric="rgb", alpha="yes")
    assert "3 of 3" in train("--nodata", 0).out
    run("predict", "model", "scene.tif", "-o", "map.tif")
    assert np.flatnonzero(~read_raster("map.tif").all(axis=1)).tolist() == [0, len(LABELS) - 1]


def test_probability_bands_and_doubtful_pixels():
    write_raster("scene.tif", NOISY.cube)
    train()
    run("predict", "model", "scene.tif", "-o", "a.tif", "--probabilities", "--min-probability", 0.8)
    classes, *chances = read_raster("a.tif")
    frame = pl.DataFrame(NOISY.cube.reshape(-1, 5), [f"band {n}" for n in range(1, 6)])
    expected = load("model").table_.predict_proba(frame).T.reshape(3, *LABELS.shape)
    assert_allclose(chances, expected, atol=1e-6)
    is_sure = expected.max(axis=0) >= 0.8
    assert 0 < is_sure.mean() < 1
    assert_array_equal(classes, np.where(is_sure, 1 + expected.argmax(axis=0), np.nan))
    with rasterio.open("a.tif") as file:
        assert file.descriptions[1] == "probability of 1"
        assert file.colormap(1)[1] == (0, 114, 178, 255)
    frame.write_csv("pixels.csv")
    assert_allclose(
        run("predict", "model", "pixels.csv").frame()[:, 1], expected[0].ravel(), atol=1e-5
    )


def test_evaluate_and_report():
    write_raster("scene.tif", NOISY.cube)
    write_raster("north.tif", np.where(np.indices(LABELS.shape)[0] < 16, LABELS, 0))
    train("--holdout", 0.5, labels="north.tif")
    assert "buffer of 2 pixels" in run("inspect", "model").out
    run("predict", "model", "scene.tif", "-o", "map.tif")
    found = read_raster("map.tif")
    result = run("evaluate", "model", "scene.tif", "--labels", "truth.tif", "--json")
    results, pair = json.loads(result.out), (LABELS[LABELS > 0], found[LABELS > 0])
    by_class = pl.DataFrame(results["classes"])
    assert_allclose(results["overall_accuracy"], metrics.accuracy_score(*pair))
    assert_allclose(results["average_accuracy"], metrics.balanced_accuracy_score(*pair))
    assert_allclose(results["kappa"], metrics.cohen_kappa_score(*pair))
    assert_allclose(by_class["producers_accuracy"], metrics.recall_score(*pair, average=None))
    assert_allclose(by_class["users_accuracy"], metrics.precision_score(*pair, average=None))
    assert_allclose(by_class["hectares"], np.bincount(found.ravel())[1:] * 0.04)
    assert "trained on 432 of these 864 pixels" in result.err
    south = (found == LABELS)[16:][LABELS[16:] > 0]
    assert_allclose(results["overall_accuracy_without_those"], south.mean())
    write_raster("south.tif", np.where(np.indices(LABELS.shape)[0] < 16, 0, LABELS))
    result = run("evaluate", "model", "scene.tif", "--labels", "south.tif")
    assert f"{south.mean():.4f}" in result.out and "trained on" not in result.err


def test_the_report_shows_the_map_and_keeps_names_as_text():
    shapes = [(shape, name.replace("corn", "<b>$x$")) for shape, name in BOXES]
    labels = write_geojson(Path("fields.geojson"), shapes)
    assert "whole polygons" in train("--holdout", 0.5, labels=labels).out
    run("report", "model", "scene.tif", "--labels", labels, "-o", "report.html")
    page = Path("report.html").read_text("utf-8")
    assert 'alt="The map"' in page and "hectares" in page and "flatter" in page
    assert "&lt;b&gt;$x$" in page and "<b>$" not in page
    long = write_geojson(labels, [(shape, name * 10) for shape, name in BOXES])
    train(labels=long)
    run("report", "model", "scene.tif", "--labels", long, "-o", "report.html")
    assert "<th>3</th>" in (page := Path("report.html").read_text("utf-8")) and "3. water" in page


def test_what_does_not_match_is_refused_by_name():
    write_raster("small.tif", LABELS[1:])
    write_raster("moved.tif", LABELS, transform=rasterio.Affine(20, 0, 500_010, 0, -20, 4_480_000))
    write_raster("zone.tif", LABELS, crs="EPSG:32617")
    for name, words in ("small", "31 rows"), ("moved", "(500010, "), ("zone", "EPSG:32617"):
        for message in refused(labels=f"{name}.tif"), refused(scene=["scene.tif", f"{name}.tif"]):
            assert f"{name}.tif is not on the grid of scene.tif" in message and words in message
    assert "scene.tif has 5 bands, and a raster of labels" in refused(labels="scene.tif")
    assert "0.5 in row" in refused(labels=write_raster("halves.tif", LABELS / 2))
    assert "no band 6" in refused("--drop-bands", 6)
    assert "--max-pixels must be" in refused("--max-pixels", 0)
    assert "--group is for a table" in refused("--group", "x")
    assert "--block is for a scene" in refusal("train", PENGUINS, "--block", 0, "-o", "model")
    assert "--labels" in refusal("train", "scene.tif", "-o", "model")
    far = write_geojson(Path("far.geojson"), [(box(900, 0, 4), "corn")], "crop")
    assert "'id', 'crop'" in refused(labels=far)
    assert "labels no pixel of scene.tif" in refused("--target", "crop", labels=far)
    far.write_bytes(far.read_bytes().replace(b"corn", "maïs".encode("cp1252")))
    assert "far.geojson has text that is not UTF-8" in refused("--target", "crop", labels=far)
    Path("points.csv").write_text("x,y,class\n1,2,corn\n")
    assert "must be in a .geojson" in refused(labels="points.csv")
    assert "absent.tif: No such file" in refused(scene=["absent.tif"])
    os.truncate(write_raster("envi.img", CUBE, driver="ENVI"), 5000)
    assert "envi.hdr is cut short" in refused(scene=["envi.hdr"])
    assert not Path("model").exists()
    train("--model", "linear-svm")
    predict = "predict", "model", "scene.tif"
    assert "truth.tif has 1 band, and" in refusal("predict", "model", "truth.tif", "-o", "map.tif")
    assert "not probabilities" in refusal(*predict, "-o", "map.tif", "--min-probability", 0.5)
    assert "-o map.tif" in refusal(*predict)
    assert "overwrite" in refusal(*predict, "-o", "scene.tif")
    write_raster("other.tif", CUBE / 10_000)
    assert "the same units" in run("predict", "model", "other.tif", "-o", "map.tif").err


def test_a_failure_leaves_the_earlier_map():
    resource = pytest.importorskip("resource")
    train()
    Path("map.tif").write_text("earlier")
    os.truncate(write_raster("cut.tif", CUBE), 9000)
    before = sorted(os.listdir())
    assert "cut.tif can't be read" in refusal("predict", "model", "cut.tif", "-o", "map.tif")
    full = process(
        *("predict", "model", "scene.tif", "-o", "map.tif", "--probabilities"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )
    assert full.returncode == 1 and b"map.tif: The map could not be written" in full.stderr
    assert (sorted(os.listdir()), Path("map.tif").read_text()) == (before, "earlier")
