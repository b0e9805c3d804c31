"""Where a raster's pixels lie on the ground, and the windows in which it is worked through."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from separatrix.tables.cells.table import DataError

TILE = 256  # the side of a map's tiles

_SAME_PLACE = 0.05  # of a pixel. ENVI's headers round their coordinates
_EQUAL_AREA = "EPSG:6933"
_TRUE_TO_SCALE = 0.01


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    @property
    def ranges(self) -> tuple[tuple[int, int], ...]:
        """As rasterio takes a window."""
        return tuple((each.start, each.stop) for each in self.slices)

    def cut(self, height: int, width: int) -> Iterator["Window"]:
        (top, bottom), (left, right) = self.ranges
        for row in range(top, bottom, height):
            for column in range(left, right, width):
                yield Window(row, column, min(height, bottom - row), min(width, right - column))


class Grid(NamedTuple):
    """`transform` is the 3 × 3 matrix from (column, row, 1) to (x, y, 1) in the system `crs`."""

    height: int
    width: int
    transform: np.ndarray | None = None
    crs: Any = None

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.height, self.width)

    def on_ground(self, pixels: np.ndarray) -> np.ndarray:
        """From rows of (column, row) to rows of (x, y)."""
        return pixels if self.transform is None else _moved(pixels, self.transform)

    def in_pixels(self, points: np.ndarray, crs: Any) -> np.ndarray:
        """From rows of (x, y). If either side has no coordinate system, it has the other's."""
        if crs and self.crs and crs != self.crs:
            points = _projected(points, crs, self.crs)
        return points if self.transform is None else _moved(points, np.linalg.inv(self.transform))

    def refuse_other(self, other: "Grid", own_name: str, other_name: str) -> None:
        """A raster that doesn't say where it lies needs only the same size."""
        if (self.height, self.width) != (other.height, other.width):
            found, wanted = (f"{g.height:,} rows of {g.width:,} pixels" for g in (other, self))
        elif self.transform is None or other.transform is None or self._coincides(other):
            return
        else:
            found, wanted = other._place(), self._place()
        are_placed = self.transform is not None and other.transform is not None
        raise DataError(
            f"{other_name} is not on the grid of {own_name}: it has {found}, against {wanted}."
            + " Resample it to that grid first, as with gdalwarp." * are_placed
        )

    def _coincides(self, other: "Grid") -> bool:
        corners = np.array([[0.0, 0.0], [self.width, 0.0], [0.0, self.height]])
        try:
            shifts = self.in_pixels(other.on_ground(corners), other.crs) - corners
        except DataError:
            return False
        return bool(abs(shifts).max() <= _SAME_PLACE)

    def _place(self) -> str:
        assert self.transform is not None
        (across, _, x), (_, down, y) = self.transform[:2]
        system = f" in {self.crs.to_string()[:60]}" if self.crs else ""
        return f"pixels of {across:.8g} by {-down:.8g} from ({x:.10g}, {y:.10g}){system}"

    def pixel_areas(self) -> np.ndarray | None:
        """In square metres, for each row. In degrees or Mercator's metres it varies by latitude."""
        if self.transform is None or not self.crs:
            return None
        corners = np.column_stack([np.full(self.height, self.width // 2), np.arange(self.height)])
        try:
            corner, right, below = (
                _projected(self.on_ground(corners + step), self.crs, _EQUAL_AREA)
                for step in ((0, 0), (1, 0), (0, 1))
            )
        except DataError:  # some rows are off the globe
            return None
        areas = abs(np.linalg.det(np.stack([right - corner, below - corner], axis=1)))
        if self.crs.is_projected:
            (a, b), (c, d) = self.transform[:2, :2]
            nominal = abs(a * d - b * c) * self.crs.linear_units_factor[1] ** 2
            if abs(np.median(areas) / nominal - 1) < _TRUE_TO_SCALE:
                return np.full(self.height, nominal)
        return areas


def _moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def _projected(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    from rasterio._err import CPLE_BaseError  # rasterio raises it, and has no public name for it
    from rasterio.warp import transform

    try:
        return np.column_stack(transform(source, target, *points.T))
    except CPLE_BaseError as error:
        raise DataError(f"Its coordinates are not valid in {source} ({error}).") from None
