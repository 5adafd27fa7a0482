"""Evenly spaced rows and columns, and the size of their pixels."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyproj import Geod

from raincast.georef.projection import from_lon_lat, metres_per_unit

Floats = NDArray[np.floating[Any]]
AxisUnits = Literal["m", "km", "degrees"]

METRES = {"m": 1.0, "km": 1000.0}
EARTH = Geod(ellps="WGS84")
CLOSE_PIXELS = 0.1  # positions this near to each other are the same
ROUNDED_PIXELS = 0.25  # how far rounding may have moved a coordinate


class Axes(NamedTuple):
    """Row 0 is north and column 0 is west. The flips say where the stored field runs the other way."""

    shape: tuple[int, int]
    x0: float  # of the centre of the north-west pixel
    y0: float
    dx: float  # both are positive
    dy: float
    units: AxisUnits
    crs: str | None
    flip_rows: bool = False
    flip_cols: bool = False

    def xy(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Floats, Floats]:
        x = self.x0 + self.dx * np.asarray(cols, np.float64)
        return x, self.y0 - self.dy * np.asarray(rows, np.float64)

    def indices(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Fractional rows and columns, whole at pixel centres."""
        return (self.y0 - y) / self.dy, (x - self.x0) / self.dx

    def project(self, lats: ArrayLike, lons: ArrayLike) -> tuple[Floats, Floats]:
        """x and y, which are not finite where the projection ends."""
        crs, scale = self._projection()
        x, y = (np.asarray(axis) / scale for axis in from_lon_lat(crs).transform(lons, lats))
        if self.units == "degrees":  # longitudes are brought to within 180 degrees of the grid's centre
            west = self.x0 + self.dx * (self.shape[1] - 1) / 2 - 180
            with np.errstate(invalid="ignore"):
                x = (x - west) % 360 + west
        return x, y

    def unproject(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Latitudes, and longitudes from -180 to 180."""
        crs, scale = self._projection()
        lon, lat = from_lon_lat(crs).transform(x * scale, y * scale, direction="INVERSE")
        with np.errstate(invalid="ignore"):
            return np.asarray(lat), (np.asarray(lon) + 180) % 360 - 180

    def rows_cols(self, lats: ArrayLike, lons: ArrayLike) -> tuple[Floats, Floats]:
        return self.indices(*self.project(lats, lons))

    def spacing_km(
        self, lats_lons: Callable[..., tuple[Floats, Floats]] | None = None
    ) -> tuple[float, float]:
        """The distance between rows, and between columns, on the ground at the centre.

        `lats_lons(rows, cols)` is for a grid whose pixels do not lie exactly on these axes.
        """
        if self.crs is None:
            return self.dy * METRES[self.units] / 1000, self.dx * METRES[self.units] / 1000
        row, col = self.shape[0] / 2, self.shape[1] / 2
        pixels = [row - 1, row, row], [col, col, col - 1]  # north of the centre, the centre, and west of it
        lats, lons = lats_lons(*pixels) if lats_lons else self.unproject(*self.xy(*pixels))
        down, across = EARTH.line_lengths(lons, lats)
        return float(down) / 1000, float(across) / 1000

    def pixel_km(self, lats_lons: Callable[..., tuple[Floats, Floats]] | None = None) -> float:
        """The side of a square that is as large as the pixel at the centre."""
        km = math.sqrt(math.prod(self.spacing_km(lats_lons)))
        if self.units != "degrees":
            # The nominal size is what users know, but Mercator's can be twice the size on the ground.
            nominal = math.sqrt(self.dx * self.dy) * METRES[self.units] / 1000
            km = nominal if math.isclose(nominal, km, rel_tol=0.1) else km
        return float(f"{km:.6g}")

    def _projection(self) -> tuple[str, float]:
        """The CRS, and the factor from the units of these axes to its own."""
        if self.crs is None:
            raise ValueError("this grid is not georeferenced")
        metres = metres_per_unit(self.crs)
        return self.crs, METRES[self.units] / metres if metres else 1.0


def even_step(values: Floats, tolerance: float) -> float | None:
    """From one value to the next. None if any is more than `tolerance` steps from an even spacing."""
    even, step = np.linspace(values[0], values[-1], len(values), retstep=True)
    return float(step) if np.abs(values - even).max() < tolerance * abs(step) else None


def even_axes(
    x: Floats, y: Floats, units: AxisUnits, crs: str | None, tolerance: float = CLOSE_PIXELS
) -> Axes | None:
    """From the centres of the columns and rows, as stored. None if they are not evenly spaced."""
    if units == "degrees":
        x = np.unwrap(x, period=360)
    dx, dy = even_step(x, tolerance), even_step(y, tolerance)
    if not (dx and dy):
        return None
    west, north = float(x.min()), float(y.max())
    return Axes((len(y), len(x)), west, north, abs(dx), abs(dy), units, crs, dy > 0, dx < 0)
