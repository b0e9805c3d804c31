"""Gathering a scene's labelled pixels, with no more of each class than were asked for."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.scenes.bands import Scene
from separatrix.scenes.grid import Window
from separatrix.scenes.labels.base import Labels
from separatrix.scenes.patches import Patches, patches_of, runs_of
from separatrix.tables.cells.table import DataError, counted, listing

_MOST_VALUES = 1 << 28  # as features, they take 2 GB
_BANDS_TO_TELL_FILL = 3


class Pixels(NamedTuple):
    positions: np.ndarray  # row × the scene's width + column
    keys: np.ndarray  # of the labels
    values: np.ndarray  # pixels × bands

    def take(self, rows: Any) -> "Pixels":
        return Pixels(*(part[rows] for part in self))


def positions_of(places: np.ndarray, window: Window, scene: Scene) -> np.ndarray:
    rows, columns = np.divmod(places, window.width)
    return (window.top + rows) * scene.grid.width + window.left + columns


def fingerprints(positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A number by which to know each pixel again, from its place and a few of its bands."""
    mixed = _mixed(positions.astype(np.uint64))
    for band in values.T[:: 1 + values.shape[1] // 8]:
        mixed = _mixed(mixed ^ band.astype(np.float64).view(np.uint64))
    return mixed


def _mixed(numbers: np.ndarray) -> np.ndarray:
    for _ in range(3):  # multiply and shift, as hashes do
        numbers = (numbers ^ (numbers >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return numbers


def gather_pixels(
    scene: Scene, labels: Labels, bands: np.ndarray, cap: int | None, seed: int
) -> tuple[Pixels, Patches, list[str]]:
    """In the order of the scene's rows, with notes. The draw doesn't depend on the file's tiles."""
    parts: list[Pixels] = []
    n_labelled = n_with_data = n_held = n_after_thinning = 0
    gap, runs, width = None, [], scene.grid.width
    for panel in scene.panels():
        for window in scene.windows(panel):
            places, keys = labels.read(window)
            if not len(places):
                continue
            values, has_data = scene.read(window, bands)
            runs.append(
                runs_of(positions_of(places, window, scene), labels.class_numbers(keys), width)
            )
            n_labelled, gap = n_labelled + len(places), (window, places[0])
            places, keys = places[has_data[places]], keys[has_data[places]]
            parts.append(Pixels(positions_of(places, window, scene), keys, values.T[places]))
            n_with_data, n_held = n_with_data + len(places), n_held + len(places)
            if cap is not None and n_held > 2 * n_after_thinning:
                parts = [_thinned(parts, labels, cap, seed)]
                n_held = n_after_thinning = len(parts[0].keys)
            if (n_held if cap is None else n_after_thinning) * len(bands) > _MOST_VALUES:
                raise DataError(
                    f"Training takes at most {_MOST_VALUES // len(bands):,} pixels of "
                    f"{counted(len(bands), 'band')}. Cap each class, as in --max-pixels 5000."
                )
    if gap is None:
        is_lost = labels.field and not scene.grid.crs
        cause = ", which has no coordinate system" if is_lost else ""
        raise DataError(
            " ".join([f"{labels.name} labels no pixel of {scene.name}{cause}.", *labels.notes()])
        )
    if not n_with_data:
        raise _no_data(scene, bands, *gap)
    pixels, notes = _thinned(parts, labels, cap, seed), labels.notes()
    if n_absent := n_labelled - n_with_data:
        notes.append(f"Left out {counted(n_absent, 'labelled pixel')} with no data in some band.")
    if (n_kept := len(pixels.keys)) < n_with_data:
        notes.append(f"Drew {n_kept:,} of {n_with_data:,} pixels: at most {cap:,} of each class.")
    notes += _note_on_fill(pixels.values, scene)
    pixels = pixels.take(pixels.positions.argsort())
    return pixels, patches_of(pixels.positions, np.hstack(runs), width), notes


def _thinned(parts: list[Pixels], labels: Labels, cap: int | None, seed: int) -> Pixels:
    """Each pixel draws a lot, and the lowest of each class stay."""
    pixels = Pixels(*map(np.concatenate, zip(*parts, strict=True)))
    if cap is None:
        return pixels
    lots = _mixed(pixels.positions.astype(np.uint64) ^ _mixed(np.array([seed + 1], np.uint64)))
    classes = labels.class_numbers(pixels.keys)
    order = np.lexsort((lots, classes))
    ranks = np.arange(len(order)) - classes[order].searchsorted(classes[order])
    return pixels.take(order[ranks < cap])


def _note_on_fill(values: np.ndarray, scene: Scene) -> list[str]:
    """Real ground is seldom at the scene's extreme in every band. An undeclared fill value is."""
    if values.shape[1] < _BANDS_TO_TELL_FILL or values.dtype.kind == "b":
        return []
    lows, highs = values.min(axis=1), values.max(axis=1)
    return [
        f"{scene.name} has {fill} in every band of {counted(count, 'labelled pixel')}. If that "
        f"means no data, give --nodata={fill}."
        for fill in np.unique([lows.min(), highs.max()])
        if (count := int(np.count_nonzero((lows == fill) & (highs == fill))))
    ]


def _no_data(scene: Scene, bands: np.ndarray, window: Window, place: int) -> DataError:
    row, column = divmod(int(place), window.width)
    pixel = Window(window.top + row, window.left + column, 1, 1)
    empty = [int(band) + 1 for band in bands if not scene.read(pixel, np.array([band]))[1].any()]
    return DataError(
        f"No labelled pixel of {scene.name} has data in every band. In row {pixel.top}, column "
        f"{pixel.left}, these have none: {listing(empty, 20)}. --drop-bands leaves bands out."
    )
