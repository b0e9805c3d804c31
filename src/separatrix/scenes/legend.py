"""Each class's value, name and colour in a map."""

from colorsys import hsv_to_rgb
from typing import Any, NamedTuple

import numpy as np

from separatrix.scenes.labels.base import Colour

# Okabe and Ito's come first, as they stay apart for colour-blind readers.
_COLOURS = ["0072B2", "D55E00", "009E73", "CC79A7", "E69F00", "56B4E9", "F0E442", "5D3A9B"]
_COLOURS += ["8C510A", "A6D96A", "B2182B", "1B4D2E", "FBC4D4", "17255A", "7FE3D0", "7F7F00"]
_GOLDEN_TURN = 0.381966


class Legend(NamedTuple):
    values: np.ndarray  # in the map's own type
    nodata: int
    names: list[str]
    colours: np.ndarray

    @classmethod
    def of(cls, model: Any) -> "Legend":
        """Classes that are whole numbers keep them. Others are numbered from 1."""
        values = model.classes_
        if values.dtype.kind != "i" or values.min() < 0 or values.max() >= 65535:
            values = np.arange(1, len(values) + 1)
        values = values.astype(np.uint8 if values.max() < 255 else np.uint16)
        nodata = 0 if values.all() else np.iinfo(values.dtype).max
        return cls(values, nodata, model.class_names_, model.class_colours_)


def class_colours(classes: np.ndarray, given: dict[int, Colour]) -> np.ndarray:
    """Red, green and blue for each class: the label raster's, if it tells them all apart."""
    colours = [given[label] for label in classes.tolist() if label in given]
    if len(set(colours)) < len(classes):
        colours = [_colour(place) for place in range(len(classes))]
    return np.array(colours, np.uint8)


def _colour(place: int) -> Any:
    if place < len(_COLOURS):
        return tuple(bytes.fromhex(_COLOURS[place]))
    shade = hsv_to_rgb(place * _GOLDEN_TURN % 1, 0.45 + 0.4 * (place % 2), 0.95 - 0.2 * (place % 3))
    return tuple(round(255 * part) for part in shade)
