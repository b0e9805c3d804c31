"""A map against labels: its accuracies, each class's area, and small pictures of both."""

from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from separatrix.scenes.accuracy import accuracies
from separatrix.scenes.bands import Scene
from separatrix.scenes.grid import Window
from separatrix.scenes.labels.base import Labels
from separatrix.scenes.mapping import DOUBTFUL, NO_DATA, Piece
from separatrix.scenes.sampling import fingerprints, positions_of
from separatrix.tables.cells import levels
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, counted, listing
from separatrix.tables.columns.labels import match_labels

_PICTURE_SIDE = 800
_SQUARE_METRES_IN_A_HECTARE = 1e4


class Assessment(NamedTuple):
    """The pictures hold places among the classes, and are negative where there is none."""

    results: dict[str, Any]
    notes: list[str]
    left_out: list[str]  # those of the notes that name no file
    map_picture: np.ndarray
    label_picture: np.ndarray


def assess(model: Any, scene: Scene, labels: Labels, pieces: Iterable[Piece]) -> Assessment:
    tally = _Tally(model, scene, labels)
    for piece in pieces:
        tally.add_map(piece.window, piece.codes.reshape(piece.window.height, -1))
        tally.add_labels(piece)
    notes = labels.notes() + tally.notes()
    if not tally.confusion.any():
        known = f"The model's classes are {listing(model.class_names_, 20)}."
        opening = f"{labels.name} labels no pixel of {scene.name} that can be scored."
        raise DataError(" ".join([opening, *notes, known]))
    results = tally.results()
    return Assessment(results, notes + caution(model, results), tally.notes(), *tally.pictures)


def caution(model: Any, results: dict[str, Any]) -> list[str]:
    if not (n_seen := results["pixels_trained_on"]):
        return []
    words = (
        f"The model was trained on {n_seen:,} of these {results['pixels']:,} pixels, so the "
        "figures flatter it."
    )
    if (rest := results["overall_accuracy_without_those"]) is not None:
        words += f" On the others, which may be their neighbours, the accuracy is {rest:.4f}."
    if model.held_out_ is not None:
        words += (
            f" On ground held out in training, it was {model.held_out_['overall_accuracy']:.4f}."
        )
    return [words]


class _Tally:
    def __init__(self, model: Any, scene: Scene, labels: Labels) -> None:
        self._model, self._scene, self._labels = model, scene, labels
        n_classes, (height, width) = len(model.classes_), scene.grid[:2]
        self.confusion = np.zeros((n_classes, n_classes), np.int64)
        self._mapped, self._areas = np.zeros(n_classes, np.int64), np.zeros(n_classes)
        self._pixel_areas = scene.grid.pixel_areas()
        self._n_seen = self._n_seen_right = self._n_absent = self._n_doubtful = self._n_unknown = 0
        self._unknown: dict[Any, None] = {}
        self._step = step = -(-max(height, width) // _PICTURE_SIDE)
        self.pictures = np.full((2, -(-height // step), -(-width // step)), NO_DATA, np.int16)

    def add_map(self, window: Window, codes: np.ndarray) -> None:
        rows, columns = np.nonzero(codes >= 0)
        classes, step = codes[rows, columns], self._step
        self._mapped += np.bincount(classes, minlength=len(self._mapped))
        rows, columns = rows + window.top, columns + window.left
        if self._pixel_areas is not None:
            self._areas += np.bincount(classes, self._pixel_areas[rows], len(self._areas))
        drawn = (rows % step == 0) & (columns % step == 0)
        self.pictures[0, rows[drawn] // step, columns[drawn] // step] = classes[drawn]

    def add_labels(self, piece: Piece) -> None:
        places, keys = self._labels.read(piece.window)
        if not len(places):
            return
        truth, predicted = self._truth(keys), piece.codes[places]
        positions = positions_of(places, piece.window, self._scene)
        rows, columns = np.divmod(positions, self._scene.grid.width)
        self.pictures[1, rows // self._step, columns // self._step] = truth
        self._n_absent += int(np.count_nonzero(predicted == NO_DATA))
        self._n_doubtful += int(np.count_nonzero(predicted == DOUBTFUL))
        self._n_unknown += int(np.count_nonzero((truth < 0) & (predicted >= 0)))
        scored = (truth >= 0) & (predicted >= 0)
        truth, predicted = truth[scored], predicted[scored]
        np.add.at(self.confusion, (truth, predicted), 1)
        known = self._model.fingerprints_  # which are sorted
        prints = fingerprints(positions, piece.values.T[places])[scored]
        is_seen = known.take(known.searchsorted(prints), mode="clip") == prints
        self._n_seen += int(np.count_nonzero(is_seen))
        self._n_seen_right += int(np.count_nonzero(is_seen & (truth == predicted)))

    def _truth(self, keys: np.ndarray) -> np.ndarray:
        """Two rasters may number the same names differently, so shared names come first."""
        keys, inverse = np.unique(keys, return_inverse=True)
        own_names = self._labels.class_names
        places = match_labels(given := self._labels.cells(keys), self._model.classes_, Reading())
        cells = given.to_list()
        places = np.where(places < 0, self._places_by_name(cells), places)
        if (self._places_by_name(own_names.values()) >= 0).any():
            names = [own_names.get(key) for key in keys.tolist()]
            places = np.where(np.array(names, bool), self._places_by_name(names), places)
            cells = [name or cell for name, cell in zip(names, cells, strict=True)]
        self._unknown |= dict.fromkeys(list(compress(cells, places < 0))[:5])
        return places[inverse]

    def _places_by_name(self, names: Iterable[Any]) -> np.ndarray:
        texts = ["" if name is None else str(name) for name in names]
        return np.array(levels.positions(texts, self._model.class_names_), np.intp)

    def _left_out(self) -> dict[str, int]:
        return {
            "pixels_without_data": self._n_absent,
            "pixels_in_doubt": self._n_doubtful,
            "pixels_with_unknown_label": self._n_unknown,
        }

    def notes(self) -> list[str]:
        unknown = f"of a class that the model never saw, such as {listing(list(self._unknown)[:3])}"
        causes = "with no data in some band", "left unclassified", unknown
        return [
            f"Not scored: {counted(count, 'labelled pixel')} {cause}."
            for count, cause in zip(self._left_out().values(), causes, strict=True)
            if count
        ]

    def results(self) -> dict[str, Any]:
        results = accuracies(self.confusion, self._model.classes_, self._model.class_names_)
        has_area = self._pixel_areas is not None
        hectares = self._areas / _SQUARE_METRES_IN_A_HECTARE
        for each, count, area in zip(results["classes"], self._mapped, hectares, strict=True):
            each |= {"mapped_pixels": int(count), "hectares": float(area) if has_area else None}
        n_new, n_right = results["pixels"] - self._n_seen, self.confusion.trace()
        accuracy = float((n_right - self._n_seen_right) / n_new) if n_new else None
        return {
            **results,
            "mapped_pixels": int(self._mapped.sum()),
            "hectares": float(hectares.sum()) if has_area else None,
            "pixels_trained_on": self._n_seen,
            "overall_accuracy_without_those": accuracy,
            **self._left_out(),
        }
