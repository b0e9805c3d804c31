"""Classifying every pixel of a scene, a window at a time."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from separatrix.compute.threads import parallel_map, team
from separatrix.models.scores import probabilities
from separatrix.scenes.bands import Scene
from separatrix.scenes.grid import Window
from separatrix.scenes.screening import UNDECIDED, Screen
from separatrix.scenes.training import band_column
from separatrix.tables.cells.table import DataError, counted, listing
from separatrix.tables.columns.ranges import far_outside

NO_DATA, DOUBTFUL = -1, -2

_VALUES_AT_ONCE = 1 << 21
_PIXELS_FOR_EACH_CHECKED = 97
_STRANGE_SHARE = 0.05

Watcher = Callable[[float], None]


class Piece(NamedTuple):
    """A window's pixels, row after row."""

    panel: Window
    window: Window
    values: np.ndarray  # bands × pixels
    codes: np.ndarray  # places among the classes, or `NO_DATA` or `DOUBTFUL`
    probabilities: np.ndarray | None  # classes × pixels, and NaN where there is no data


class Mapper:
    """A `SceneClassifier` at work on one scene."""

    def __init__(
        self, model: Any, scene: Scene, with_probabilities: bool, min_probability: float | None
    ) -> None:
        self.scene, (self._bands, self._notes) = scene, _matching_bands(model, scene)
        self._predictor = predictor = model.table_._predictor()
        self._min_probability = min_probability
        self._needs_probabilities = with_probabilities or min_probability is not None
        if self._needs_probabilities and not predictor.probabilistic:
            raise ValueError(
                "This model gives scores, not probabilities. For those, train with --model "
                "logistic, or with --model svm --probability."
            )
        if min_probability is not None and not 0 <= min_probability <= 1:
            raise ValueError(f"The least probability is from 0 to 1, not {min_probability}.")
        # The encoder has left out any band that never varied in training.
        names, columns = [band_column(band - 1) for band in model.bands_], predictor.encoder.used
        used = [names.index(column.name) for column in columns]
        self._used = slice(None) if len(used) == len(names) else used
        self._offsets, self._scales, *self._span = np.transpose(
            [(column.offset, column.scale, *column.span) for column in columns]
        )
        self._n_jobs, self._screen = getattr(model.table_.estimator_, "n_jobs", None), None
        is_plain = not self._needs_probabilities and predictor.stakes is None
        if is_plain and Screen.suits(predictor.kernel_model):
            self._screen = Screen(predictor.kernel_model, self._offsets, self._scales)
        self._n_checked = self._n_strange = 0

    def pieces(self, watcher: Watcher | None = None) -> Generator[Piece]:
        """Close it before the scene, since it reads ahead. `watcher` hears the share done."""
        scene, n_done = self.scene, 0
        windows = [(panel, window) for panel in scene.panels() for window in scene.windows(panel)]
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(scene.read, windows[0][1], self._bands)
            for index, (panel, window) in enumerate(windows, start=1):
                values, has_data = coming.result()
                if index < len(windows):
                    coming = reader.submit(scene.read, windows[index][1], self._bands)
                yield Piece(panel, window, values, *self._classify(values, has_data))
                n_done += len(has_data)
                if watcher is not None:
                    watcher(n_done / (scene.grid.height * scene.grid.width))

    def _classify(self, values: np.ndarray, has_data: np.ndarray) -> tuple[np.ndarray, Any]:
        values, codes = values[self._used], np.full(len(has_data), NO_DATA, np.int16)
        n_classes, places, chances = len(self._predictor.classes), np.flatnonzero(has_data), None
        self._check_range(values[:, places[::_PIXELS_FOR_EACH_CHECKED]].T)
        if self._needs_probabilities:
            chances = np.full((n_classes, len(codes)), np.nan, np.float32)
        if (screen := self._screen) is not None and len(places):
            with team(self._n_jobs):
                runs = _runs(places, screen.step)
                found = parallel_map(lambda run: screen.classes(_columns(values, run)), runs)
            codes[places] = np.concatenate(found)
            places = places[codes[places] == UNDECIDED]
        for run in _runs(places, 1 + _VALUES_AT_ONCE // max(len(values), n_classes)):
            features = np.subtract(_columns(values, run).T, self._offsets, order="C")
            features /= self._scales
            scores = self._predictor.scores_of(features)
            codes[run] = best = self._predictor.decide(scores)
            if chances is not None:
                chances[:, run] = (exact := probabilities(scores)).T
                is_doubtful = exact[np.arange(len(run)), best] < (self._min_probability or 0)
                codes[run[is_doubtful]] = DOUBTFUL
        return codes, chances

    def _check_range(self, pixels: np.ndarray) -> None:
        self._n_checked += len(pixels)
        self._n_strange += int(
            np.count_nonzero(far_outside(pixels, *self._span).mean(axis=1) > 0.5)
        )

    def notes(self) -> list[str]:
        if self._n_strange <= _STRANGE_SHARE * self._n_checked:
            return self._notes
        return [
            *self._notes,
            f"About {self._n_strange / self._n_checked:.0%} of the pixels are far outside "
            f"training's range in most bands. Check that {self.scene.name} has the same units, and "
            "give any value that stands for no data as --nodata.",
        ]


def _runs(places: np.ndarray, step: int) -> list[np.ndarray]:
    return [places[start : start + step] for start in range(0, len(places), step)]


def _columns(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    first, last = places[0], places[-1]
    return values[:, first : last + 1] if last - first < len(places) else values[:, places]


def _matching_bands(model: Any, scene: Scene) -> tuple[np.ndarray, list[str]]:
    """The scene's bands that the model reads: by name if it has the same names, else by number."""
    names, known = scene.band_names, model.band_names_
    if len(names) != len(known):
        raise DataError(
            f"{scene.name} has {counted(len(names), 'band')}, and the model was trained on a scene "
            f"with {len(known):,}."
        )
    if set(names) == set(known) and len(set(names)) == len(names):
        return np.array([names.index(known[band - 1]) for band in model.bands_]), []
    if names == known:
        return model.bands_ - 1, []
    now, then = (listing(each, 12) if any(each) else "no names" for each in (names, known))
    return model.bands_ - 1, [
        f"Check that the bands of {scene.name} are in training's order. They have {now}, and "
        f"training's had {then}."
    ]
