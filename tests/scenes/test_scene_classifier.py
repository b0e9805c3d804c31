"""Scenes from Python: cubes, splits by place, and maps that equal the estimator's own answers."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from fields import fields, read_raster, write_geojson, write_raster
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.distance import cdist

from separatrix import SVC, SVCCV, LinearSVC, SceneClassifier, load, save
from separatrix.plot import plot_map
from separatrix.scenes import bands, sampling
from separatrix.scenes.grid import Grid
from separatrix.scenes.patches import patches_of, runs_of
from separatrix.scenes.screening import UNDECIDED, Screen
from separatrix.scenes.splitting import Ground

CUBE, LABELS, BOXES = fields(contrast=30)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def plain_prediction(model, cube):
    columns = {f"band {band}": cube[:, :, band - 1].ravel() for band in model.bands_}
    return model.table_.predict(columns).reshape(cube.shape[:2])


@pytest.mark.parametrize(
    ("estimator", "n_classes", "options"),
    [
        (SVC(C=1000), 3, {}),
        (SVC(), 2, {"scale": False}),
        (SVC(probability=True), 3, {}),
        (SVC(probability=True), 3, {"costs": {2: 9}}),
        (SVC(kernel="poly"), 3, {}),
        (LinearSVC(), 2, {"drop_bands": [2]}),
    ],
)
def test_the_map_is_the_estimator_s_prediction(estimator, n_classes, options):
    cube = np.dstack([np.ones(LABELS.shape), CUBE])  # a band that never varies
    model = SceneClassifier(estimator, **options).fit(cube, LABELS.clip(max=n_classes))
    cube = cube + np.random.default_rng(0).normal(0, 15, cube.shape)
    cube[0, :3, 3] = 1e6, 1e30, 1e100
    assert_array_equal(model.predict(cube), plain_prediction(model, cube))


def test_float32_leaves_the_boundary_to_float64():
    model = SceneClassifier(SVC(C=1000), scale=False).fit(CUBE, LABELS)
    svc, pixels = model.table_.estimator_, CUBE.reshape(-1, 5).astype(float)
    screen, found = Screen(svc.model_, np.zeros(5), np.ones(5)), svc.predict(pixels)
    assert np.mean(screen.classes(pixels.T) == UNDECIDED) < 0.05
    inside, outside = pixels[found == 1][:100], pixels[found != 1][:100]
    for _ in range(30):
        middle = (inside + outside) / 2
        is_inside = (svc.predict(middle) == 1)[:, None]
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    assert (screen.classes(inside.T) == UNDECIDED).all()
    assert_array_equal(model.predict(np.stack([inside, outside])) == 1, [[1] * 100, [0] * 100])


@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 64, "blockysize": 32}])
def test_windows_change_nothing(layout, tmp_path, monkeypatch):
    cube, labels, boxes = fields(rows=3, columns=3, side=90, bands=3, contrast=30)
    cube = np.ma.masked_array(cube, np.random.default_rng(0).random(cube.shape) < 0.01)
    cube[250:, 250:] = np.ma.masked
    whole = SceneClassifier(SVC(), max_pixels=30).fit(cube, labels)
    expected = whole.predict(cube)
    assert_array_equal(expected.mask, cube.mask.any(axis=2))
    monkeypatch.setattr(bands, "_WINDOW_PIXELS", 20_000)
    scene = write_raster(tmp_path / "scene.tif", cube.filled(-1), nodata=-1, **layout)
    polygons = write_geojson(tmp_path / "fields.geojson", boxes)
    model, shares = SceneClassifier(SVC(), max_pixels=30).fit(scene, polygons), []
    model.write_map(scene, tmp_path / "map.tif", progress=shares.append)
    assert_array_equal(read_raster(tmp_path / "map.tif"), expected.filled())
    assert len(shares) > 3 and shares == sorted(shares) and shares[-1] == 1
    results, in_memory = model.evaluate(scene, polygons), whole.evaluate(cube, labels)
    for key in "confusion_matrix", "mapped_pixels", "pixels_trained_on", "pixels_without_data":
        assert results[key] == in_memory[key]


def test_held_out_figures_are_those_of_new_ground(tmp_path):
    """Each field has its own look, and the classes have none: only a leak can beat chance."""
    cube, labels, boxes = fields(rows=6, contrast=0, own_look=100)
    model = SceneClassifier(SVC(C=10, gamma=1), holdout=0.2)
    assert model.fit(cube, labels).held_out_["overall_accuracy"] < 0.55
    scene = write_raster(tmp_path / "scene.tif", cube)
    model.fit(scene, write_geojson(tmp_path / "fields.geojson", boxes))
    assert model.held_out_["overall_accuracy"] < 0.55
    assert model.held_out_["pixels"] == np.count_nonzero(labels)
    assert model.set_params(block=1, buffer=0).fit(cube, labels).held_out_["kappa"] > 0.95
    tuned = SceneClassifier(SVCCV(Cs=[1, 10], gammas=[1])).fit(cube, labels)
    assert tuned.table_.estimator_.best_score_ < 0.55
    save(tuned, tmp_path / "model")
    assert load(tmp_path / "model").table_.estimator_.cv is None


def test_patches_are_those_that_scipy_finds():
    labels = np.random.default_rng(0).choice(3, (30, 20), p=[0.2, 0.55, 0.25])
    positions = np.flatnonzero(labels)
    halves = positions[positions % 20 < 9], positions[positions % 20 >= 9]  # as windows cut runs
    runs = np.hstack([runs_of(half, labels.flat[half], 20) for half in halves])
    expected = np.zeros(labels.shape)
    for label in 1, 2:
        numbers, _ = ndimage.label(labels == label)
        for number, box in enumerate(ndimage.find_objects(numbers), start=1):
            expected[numbers == number] = max(side.stop - side.start for side in box)
    assert_array_equal(patches_of(positions, runs, 20).sides, expected.flat[positions])


def test_no_pixel_to_fit_on_is_within_the_buffer():
    places, positions = np.argwhere(LABELS), np.flatnonzero(LABELS)
    patches = patches_of(positions, runs_of(positions, LABELS[LABELS > 0], 48), 48)
    splits = Ground.of_blocks(places, patches, 10, 3).splits(LABELS[LABELS > 0], 4, 0)
    assert len(splits) == 4
    for train, test in splits:
        assert cdist(places[train], places[test], "chebyshev").min() == 4


def test_a_class_too_small_to_split_is_named_and_kept():
    labels = LABELS.copy()
    labels[1:3, 1:3] = 9
    with pytest.warns(UserWarning, match="not scored in the held-out figures: '9'"):
        model = SceneClassifier(holdout=0.3, costs={9: 2}).fit(CUBE, labels)
    assert model.classes_.tolist() == [1, 2, 3, 9]
    assert model.held_out_["classes"][3]["producers_accuracy"] is None
    with pytest.raises(ValueError, match="nothing can be tuned"):
        model.set_params(estimator=SVCCV(), block=100).fit(CUBE, labels)
    assert model.predict_proba(CUBE).shape == (*LABELS.shape, 4)  # the earlier fit is whole


def test_areas_in_degrees_and_in_mercator_s_metres():
    crs = rasterio.CRS.from_epsg
    globe = Grid(180, 360, np.array([[1, 0, -180], [0, -1, 90], [0, 0, 1.0]]), crs(4326))
    assert_allclose(360 * globe.pixel_areas().sum(), 510_065_622e6, rtol=1e-6)  # WGS 84's surface
    at_60_degrees = Grid(1, 1, np.array([[10, 0, 0], [0, -10, 8_399_738], [0, 0, 1.0]]), crs(3857))
    assert_allclose(at_60_degrees.pixel_areas(), 25, rtol=0.005)


def test_bad_cubes_and_too_many_pixels(monkeypatch):
    with pytest.raises(ValueError, match="has the bands first"):
        SceneClassifier().fit(np.moveaxis(CUBE, 2, 0), LABELS)
    with pytest.raises(ValueError, match=r"32 rows of 48 pixels, against 31 rows of 48 pixels\.$"):
        SceneClassifier().fit(CUBE[1:], LABELS)
    with pytest.raises(ValueError, match="rows × columns × bands"):
        SceneClassifier().fit(CUBE[0], LABELS)
    monkeypatch.setattr(sampling, "_MOST_VALUES", 1000)
    with pytest.raises(ValueError, match="at most 200 pixels"):
        SceneClassifier().fit(CUBE, LABELS)


def test_a_kept_model_maps_and_draws():
    model = load(Path(__file__).parents[1] / "saved_models" / "scene-2.model")
    cube, labels, _ = fields()
    found = np.ma.masked_where(labels == 0, model.predict(cube))
    assert_array_equal(found.filled(), labels)
    image = plot_map(model, found, ax=Figure().subplots()).images[0].get_array()
    assert_array_equal(image, np.vstack([[255] * 3, model.class_colours_])[labels])
