"""What training and assessment ask of any labels."""

from abc import ABC, abstractmethod

import numpy as np
import polars as pl

from separatrix.scenes.grid import Window

Colour = tuple[int, int, int]


class Labels(ABC):
    """Each labelled pixel has a key: its value in a raster, or the place of its feature."""

    name: str
    field: str | None = None
    has_polygons = False
    class_names: dict[int, str]  # these two go by a raster's values, and may be empty
    colours: dict[int, Colour]

    @abstractmethod
    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The places of the labelled pixels among the window's, and their keys."""

    @abstractmethod
    def cells(self, keys: np.ndarray) -> pl.Series:
        """The labels, as a table would have them."""

    @abstractmethod
    def class_numbers(self, keys: np.ndarray) -> np.ndarray:
        """Numbers that the pixels of one class share."""

    @abstractmethod
    def notes(self) -> list[str]:
        """What the user should know, once every window has been read."""
