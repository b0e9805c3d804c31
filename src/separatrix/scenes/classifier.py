"""A classifier of a scene's pixels, exactly as the command line trains and applies it."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.scenes.assessment import Assessment, assess
from separatrix.scenes.bands import Scene, open_scene
from separatrix.scenes.labels import open_labels
from separatrix.scenes.labels.base import Labels
from separatrix.scenes.legend import Legend, class_colours
from separatrix.scenes.map_file import write_map
from separatrix.scenes.mapping import Mapper, Piece, Watcher
from separatrix.scenes.patches import Patches
from separatrix.scenes.sampling import Pixels, fingerprints, gather_pixels
from separatrix.scenes.splitting import Ground
from separatrix.scenes.training import (
    Training,
    band_column,
    fit_table,
    note_on_small_classes,
    try_out,
)
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, counted, listing
from separatrix.tables.columns.labels import Order, learn_labels
from separatrix.tables.training.classifier import TableClassifier
from separatrix.tables.training.fit import is_tuner
from separatrix.tables.training.model import COMMON_RULES

_NUMBER = rules.NONE | rules.number("a number", lambda value: True)
_RULES = {
    "drop_bands": rules.Rule(
        "a list of band numbers",
        lambda bands: isinstance(bands, Iterable) and all(isinstance(b, Integral) for b in bands),
    ),
    "max_pixels": rules.NONE | rules.POSITIVE_COUNT,
    "nodata": _NUMBER,
    "unlabelled": _NUMBER,
    "block": rules.NONE | rules.POSITIVE_COUNT,
    "buffer": rules.NONE | rules.COUNT,
    "holdout": COMMON_RULES["holdout"],
    "random_state": rules.SEED,
}


class SceneClassifier(BaseEstimator):
    """Learns from a scene's labelled pixels, and maps scenes.

    A scene is the path of a GeoTIFF or ENVI file, a list of such paths on one grid, or a cube: an
    array of rows × columns × bands, in which NaN or a mask is no data. Labels are a raster or an
    array of whole numbers on the same grid, or a file of polygons or points.

    Parameters
    ----------
    estimator : classifier, default=LogisticRegression()
        A tuner's folds are whole polygons or blocks, so its `cv` must be a number or None.
    drop_bands : list of int
        Bands to leave out, counted from 1.
    max_pixels : int, optional
        Train on a random draw of at most this many pixels of each class.
    nodata : float, optional
        A value that stands for no data, besides any that a file declares.
    unlabelled : int, optional
        The value in a raster of labels that is no class. By default it is 0, unless the raster
        declares a value for no data or the array has a mask.
    block, buffer : int, optional
        In pixels: the side of the blocks that are held out together, and the gap between those and
        the pixels to fit on. Without `block`, polygons are held out whole.
    holdout : float, default=0
        Hold out parts of this share of the ground in turn, and score trial fits on them. The model
        itself uses all the pixels.
    scale, balance, costs, random_state
        As in `TableClassifier`.

    Attributes
    ----------
    table_ : TableClassifier
        The fitted model, whose columns are "band 1", "band 2" and so on.
    classes_ : ndarray of shape (n_classes,)
    class_names_ : list of str
    class_colours_ : ndarray of shape (n_classes, 3)
    bands_ : ndarray
        The bands that are read, counted from 1.
    held_out_ : dict or None
        The accuracies of the trials, named as in `evaluate`.
    split_ : str
        How the ground is parted for trials and tuning.
    certificate_ : that of the estimator
    notes_ : list of str
        What the user should know about the labels, such as the classes too small to split.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        drop_bands: Any = (),
        max_pixels: int | None = None,
        nodata: float | None = None,
        unlabelled: int | None = None,
        block: int | None = None,
        buffer: int | None = None,
        holdout: float = 0.0,
        scale: bool = True,
        balance: bool = False,
        costs: dict[Any, float] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.drop_bands = drop_bands
        self.max_pixels = max_pixels
        self.nodata = nodata
        self.unlabelled = unlabelled
        self.block = block
        self.buffer = buffer
        self.holdout = holdout
        self.scale = scale
        self.balance = balance
        self.costs = costs
        self.random_state = random_state

    def fit(
        self, scene: Any, labels: Any, *, field: str | None = None, layer: str | None = None
    ) -> Self:
        """`field` holds the polygons' or points' classes, in this `layer` of a GeoPackage."""
        rules.check_parameters(self, _RULES)
        seed = rules.fixed_seed(self.random_state)
        with all_or_nothing(self):
            with (
                open_scene(scene, self.nodata) as source,
                open_labels(labels, source, field, layer, self.unlabelled) as truth,
            ):
                bands, self.notes_ = self._choose_bands(source)
                pixels, patches, notes = gather_pixels(source, truth, bands, self.max_pixels, seed)
            self.notes_ += notes
            self.bands_, self.band_names_, self.field_ = bands + 1, source.band_names, truth.field
            self.fingerprints_ = np.sort(fingerprints(pixels.positions, pixels.values))
            self._fit_pixels(self._training(pixels, patches, source, truth), seed)
            _warn(self.notes_)
        return self

    def _choose_bands(self, scene: Scene) -> tuple[np.ndarray, list[str]]:
        count, notes = len(scene.band_names), []
        if beyond := [int(band) for band in self.drop_bands if not 1 <= band <= count]:
            raise DataError(f"{scene.name} has the bands 1 to {count}, and no band {beyond[0]}.")
        if bad := [band + 1 for band in scene.bad_bands]:
            notes.append(f"Left out {counted(len(bad), 'band')} marked as bad: {listing(bad, 40)}.")
        if not len(bands := np.setdiff1d(np.arange(1, count + 1), [*self.drop_bands, *bad])):
            raise DataError(f"Every band of {scene.name} is left out.")
        return bands - 1, notes

    def _training(self, pixels: Pixels, patches: Patches, scene: Scene, labels: Labels) -> Training:
        if not np.ptp(labels.class_numbers(pixels.keys)):
            remedy = " If 0 is a class, give another value as --unlabelled." * (not labels.field)
            raise DataError(
                f"{labels.name} gives all its pixels with data one class, "
                f"{labels.cells(pixels.keys[:1])[0]!r}. A classifier needs 2 or more.{remedy}"
            )
        classes, codes, notes = learn_labels(labels.cells(pixels.keys), Reading(), Order())
        self.classes_, self.class_colours_ = classes, class_colours(classes, labels.colours)
        self.class_names_ = [labels.class_names.get(each, str(each)) for each in classes.tolist()]
        self.notes_ += notes
        places = np.column_stack(np.divmod(pixels.positions, scene.grid.width))
        columns = zip(map(band_column, self.bands_ - 1), pixels.values.T, strict=True)
        frame = pl.DataFrame({name: values.astype(np.float64) for name, values in columns})
        if (
            labels.has_polygons
            and self.block is None
            and self._has_polygons_to_spare(pixels, codes)
        ):
            ground = Ground.of_polygons(places, pixels.keys, self.buffer)
        else:
            ground = Ground.of_blocks(places, patches, self.block, self.buffer)
        return Training(frame, classes, codes, ground)

    def _has_polygons_to_spare(self, pixels: Pixels, codes: np.ndarray) -> bool:
        n_polygons = np.bincount(codes[np.unique(pixels.keys, return_index=True)[1]])
        if np.count_nonzero(n_polygons > 1) >= len(n_polygons) / 2:
            return True
        if self.holdout or is_tuner(self.estimator):
            self.notes_.append(
                "Most classes have a single polygon, so blocks are held out instead. Those share "
                "their polygon with the pixels fitted on, and flatter the model."
            )
        return False

    def _fit_pixels(self, pixels: Training, seed: int) -> None:
        template = TableClassifier(
            self.estimator,
            numeric=pixels.bands.columns,
            scale=self.scale,
            balance=self.balance,
            costs=self._costs_by_label(),
            random_state=seed,
        )
        self.table_, untuned = fit_table(template, pixels)
        names, self.split_, self.held_out_ = self.class_names_, pixels.ground.in_words(), None
        unscored = []
        if self.holdout:
            self.held_out_ = trial = try_out(template, pixels, self.holdout, names)
            unscored = (
                [k for k, c in enumerate(trial["classes"]) if not c["pixels"]] if trial else []
            )
        if unscored == untuned.tolist():
            self.notes_ += note_on_small_classes(names, unscored, "tuning or held-out figures")
        else:
            self.notes_ += note_on_small_classes(names, untuned, "tuning")
            self.notes_ += note_on_small_classes(names, unscored, "the held-out figures")

    def _costs_by_label(self) -> Any:
        """A raster's class may be given by its name."""
        if not isinstance(self.costs, dict):
            return self.costs
        labels = dict(zip(self.class_names_, self.classes_.tolist(), strict=True))
        return {labels.get(key, key): cost for key, cost in self.costs.items()}

    @contextmanager
    def _mapping(
        self,
        scene: Any,
        probabilities: bool,
        min_probability: float | None,
        progress: Watcher | None = None,
    ) -> Iterator[tuple[Scene, Iterator[Piece]]]:
        check_is_fitted(self)
        with open_scene(scene, self.nodata) as source:
            mapper = Mapper(self, source, probabilities, min_probability)
            with closing(mapper.pieces(progress)) as pieces:
                yield source, pieces
        _warn(mapper.notes(), stacklevel=5)

    def predict(self, scene: Any, *, min_probability: float | None = None) -> np.ma.MaskedArray:
        """Each pixel's class, as rows × columns.

        It is masked where a band has no data, or its probability is below `min_probability`.
        """
        with self._mapping(scene, False, min_probability) as (source, pieces):
            codes = np.empty(source.grid[:2], np.int16)
            for piece in pieces:
                codes[piece.window.slices] = piece.codes.reshape(piece.window.height, -1)
        blank = Legend.of(self).nodata if self.classes_.dtype.kind == "i" else None
        labels = self.classes_[codes]
        labels[codes < 0] = blank  # so that no class shows if the mask is dropped
        return np.ma.masked_array(labels, codes < 0, fill_value=blank)

    def predict_proba(self, scene: Any) -> np.ndarray:
        """Rows × columns × classes in float32, with NaN where a band has no data."""
        with self._mapping(scene, True, None) as (source, pieces):
            chances = np.empty((*source.grid[:2], len(self.classes_)), np.float32)
            for piece in pieces:
                part = chances[piece.window.slices]
                part[:] = np.transpose(piece.probabilities).reshape(part.shape)  # type: ignore[arg-type]
        return chances

    def write_map(
        self,
        scene: Any,
        path: str | os.PathLike[str],
        *,
        probabilities: bool = False,
        min_probability: float | None = None,
        progress: Watcher | None = None,
    ) -> dict[str, int]:
        """Write a GeoTIFF, and count its pixels: "classified", "doubtful" and "no_data".

        `progress` is called now and then with the share that is done.
        """
        with self._mapping(scene, probabilities, min_probability, progress) as (source, pieces):
            return write_map(os.fspath(path), source, pieces, Legend.of(self), probabilities)

    def evaluate(
        self,
        scene: Any,
        labels: Any,
        *,
        field: str | None = None,
        layer: str | None = None,
        min_probability: float | None = None,
    ) -> dict[str, Any]:
        """The accuracies and each class's area, as `separatrix evaluate --json` gives them."""
        assessment = self._assess(scene, labels, field, layer, min_probability)
        _warn(assessment.notes)
        return assessment.results

    def _assess(
        self,
        scene: Any,
        labels: Any,
        field: str | None,
        layer: str | None,
        min_probability: float | None,
        progress: Watcher | None = None,
    ) -> Assessment:
        with (
            self._mapping(scene, False, min_probability, progress) as (source, pieces),
            open_labels(labels, source, field, layer, self.unlabelled, self.field_) as truth,
        ):
            return assess(self, source, truth, pieces)

    @property
    def certificate_(self) -> Any:
        return self.table_.certificate_


def _warn(notes: list[str], stacklevel: int = 3) -> None:
    for note in notes:
        warnings.warn(note, UserWarning, stacklevel=stacklevel)
