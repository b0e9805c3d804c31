"""Pictures of fitted models. Each function draws on `ax`, or on a new figure, and returns the axes.

They need Matplotlib: ``pip install "separatrix[plot]"``.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError('Pictures need Matplotlib: pip install "separatrix[plot]"')

from separatrix.plot.boundary import plot_boundary
from separatrix.plot.curves import plot_convergence, plot_path, plot_tuning
from separatrix.plot.scene import plot_map

__all__ = ["plot_boundary", "plot_convergence", "plot_map", "plot_path", "plot_tuning"]
