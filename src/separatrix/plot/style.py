"""What all the pictures share."""

from typing import Any

from matplotlib import colormaps

from separatrix.models.summary import printable

# The first six are Okabe and Ito's, which stay apart for colour-blind readers.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
_COLOURS += list(colormaps["tab20b"](range(0, 20, 2))) + list(colormaps["tab20b"](range(1, 20, 2)))

INK, FAINT = "#222222", "#999999"


def colour(index: int) -> Any:
    return _COLOURS[index % len(_COLOURS)]


def axes_for(ax: Any) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="compressed")[1]


def literal(name: Any, most: int = 40) -> str:
    """A user's name or label, short enough to fit, and never read as mathematics."""
    text = printable(str(name))
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def add_legend(ax: Any, handles: list[Any], *, beside: bool = False, **options: Any) -> None:
    """With the labels spelt out, or Matplotlib would drop one that starts with an underscore."""
    labels = [handle.get_label() for handle in handles]
    if beside:
        options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    legend = ax.legend(handles, labels, **{"fontsize": "small", "framealpha": 0.9} | options)
    if beside and ax.figure.get_layout_engine() is None:  # nothing else will make room for it
        left, bottom, width, height = ax.get_position().bounds
        needed = legend.get_window_extent().width / ax.figure.bbox.width
        ax.set_position((left, bottom, max(width - needed, width / 3), height))


def innermost(model: Any) -> Any:
    """The classifier inside a `TableClassifier` or a pipeline, or else the model itself."""
    if hasattr(model, "steps"):
        return innermost(model[-1])
    return model.estimator_ if hasattr(model, "encoder_") else model
