"""A scene's map, in the colours that its GeoTIFF has."""

from typing import Any

import numpy as np
from matplotlib.patches import Patch

from separatrix.plot.style import FAINT, add_legend, axes_for, literal

_MOST_NAMED, _NAMES_IN_A_COLUMN = 40, 20


def plot_map(model: Any, classes: Any, *, ax: Any = None) -> Any:
    """Draw rows × columns of a `SceneClassifier`'s classes, as its `predict` gives them.

    Pixels that are masked, or of no class, stay white.
    """
    codes = np.full(np.shape(classes), -1, np.int16)
    if codes.ndim != 2:
        raise ValueError(f"A map has rows and columns. Got the shape {codes.shape}.")
    for place, label in enumerate(model.classes_):
        codes[np.ma.filled(np.ma.asarray(classes) == label, False)] = place
    return draw_codes(model, codes, axes_for(ax))


def draw_codes(model: Any, codes: np.ndarray, ax: Any) -> Any:
    """`codes` are places among the classes, or negative."""
    palette = np.vstack([model.class_colours_, np.full(3, 255, np.uint8)])
    ax.imshow(palette[codes.clip(min=-1)], interpolation="none")
    ax.set(xticks=[], yticks=[], anchor="W")
    ax.spines[:].set(visible=True, color=FAINT)
    named = list(zip(model.class_names_, palette / 255, strict=False))[:_MOST_NAMED]
    handles = [Patch(color=shade, label=literal(name, 30)) for name, shade in named]
    columns = -(-len(handles) // _NAMES_IN_A_COLUMN)
    add_legend(ax, handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=columns)
    return ax
