"""Grids that are known only by the latitude and longitude of their pixels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from raincast.georef.axes import CLOSE_PIXELS, EARTH, Axes, AxisUnits, Floats, even_axes
from raincast.georef.errors import GridError
from raincast.georef.projection import LON_LAT, from_lon_lat


class Samples(NamedTuple):
    """The latitude and longitude of some pixels, corners included, by their stored row and column.

    All four arrays are 2-D.
    """

    shape: tuple[int, int]  # of the whole grid
    rows: Floats
    cols: Floats
    lats: Floats
    lons: Floats

    def north_up(self, axes: Axes) -> tuple[Floats, Floats]:
        """The rows and columns of the samples, counted from the north-west."""
        rows = self.shape[0] - 1 - self.rows if axes.flip_rows else self.rows
        return rows, self.shape[1] - 1 - self.cols if axes.flip_cols else self.cols

    def misfit(self, axes: Axes, rows_cols: Callable[..., tuple[Floats, Floats]] | None = None) -> float:
        """The most pixels by which the axes, or a `rows_cols(lats, lons)` that refines them, are out."""
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.subtract((rows_cols or axes.rows_cols)(self.lats, self.lons), self.north_up(axes))
        return float(np.nan_to_num(np.hypot(*errors), nan=np.inf).max())

    def axes(self) -> Axes:
        """Most such grids are even in degrees or in distance from a radar, and get that projection.

        Any other gets axes with its mean spacing and its direction, which fit it only roughly.
        """
        shape, rows, cols, lats, lons = self
        if not (np.abs(lats).max() <= 90 and np.abs(lons).max() <= 360):
            raise GridError("the latitudes and longitudes have gaps or impossible values")
        row, col = (size // 2 for size in lats.shape)
        local = f"+proj=aeqd +lat_0={lats[row, col]:.5f} +lon_0={lons[row, col]:.5f} +datum=WGS84"
        east, north = from_lon_lat(local).transform(lons, lats)
        planes: list[tuple[Floats, Floats, AxisUnits, str]] = [
            (np.unwrap(np.unwrap(lons, period=360), period=360, axis=0), lats, "degrees", LON_LAT),
            (east, north, "m", local),
        ]
        for x, y, units, crs in planes:
            across = np.polyval(np.polyfit(cols.ravel(), x.ravel(), 1), np.arange(shape[1]))
            down = np.polyval(np.polyfit(rows.ravel(), y.ravel(), 1), np.arange(shape[0]))
            straight = np.ptp(x, axis=0).max() < np.ptp(x) / 20 and np.ptp(y, axis=1).max() < np.ptp(y) / 20
            axes = even_axes(across, down, units, crs) if straight else None
            if axes and self.misfit(axes) < CLOSE_PIXELS:
                return axes

        dy = EARTH.line_length(lons[:, col], lats[:, col]) / (shape[0] - 1)
        dx = EARTH.line_length(lons[row], lats[row]) / (shape[1] - 1)
        flips = bool(north[-1, col] > north[0, col]), bool(east[row, -1] < east[row, 0])
        return Axes(shape, -dx * (shape[1] - 1) / 2, dy * (shape[0] - 1) / 2, dx, dy, "m", local, *flips)
