"""From the ways in which files give their position to a `Grid` and the flips that put north at the top."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyvander2d
from numpy.typing import NDArray

from raincast_service.errors import SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.geo.grid import (
    EARTH,
    MAX_PIXEL_KM,
    MIN_PIXEL_KM,
    AxisUnits,
    Bend,
    Floats,
    Grid,
    Polynomial,
)
from raincast_service.geo.projection import LON_LAT, from_lon_lat, metres_per_unit
from raincast_service.ingest.settings import Edges, ReadSettings

TOLERANCE = 0.1  # pixels by which coordinates may stray from an even spacing
_DEGREE = 5
_NOMINAL = 0.15  # a `pixel_km` this near agrees with a grid: users call 0.01 degrees, or 3,000 feet, 1 km


class FileGrid(NamedTuple):
    grid: Grid
    flip_rows: bool = False
    flip_cols: bool = False

    def north_up(self, field: NDArray[Any]) -> NDArray[Any]:
        return field[:: -1 if self.flip_rows else 1, :: -1 if self.flip_cols else 1]


def settle_place(
    shape: tuple[int, int],
    own: Callable[[str | None], FileGrid],
    settings: ReadSettings,
    flips: tuple[bool, bool] = (False, False),
) -> FileGrid:
    """Where the pixels are, by the file and the sender's settings.

    `own(None)` is the placement that the file states, and `own(crs)` is what its coordinates give in another
    projection. It raises `SettingNeeded` where the file leaves a gap. `flips` are for such a file.
    """
    gap, stated, told = "", None, None
    try:
        stated = own(None)
        flips = stated[1:]
    except SettingNeeded as error:
        gap = str(error)
    except UnsupportedFormat, UnreadableFile:
        if not settings.overrules("grid"):
            raise
    on_map = stated if stated and stated.grid.georeferenced and not settings.overrules("grid") else None

    if settings.crs and settings.bounds:
        told = FileGrid(from_bounds(shape, settings.bounds, settings.crs), *flips)
    elif settings.crs:
        try:
            told = own(settings.crs)
        except SettingNeeded as error:
            if not on_map:
                raise SettingNeeded(
                    f"`crs` cannot take effect by itself: {error}; set `bounds` too"
                ) from None
    if on_map and settings.crs and not (told and told.grid.matches(on_map.grid)):
        settings.contradict("grid", f"the file's grid is {on_map.grid.describe()}", "crs", "bounds")

    # Where the two agree, the file's grid is the more exact, but the sender's projection the better known.
    placement = (on_map or told or stated) if settings.bounds else (told or stated)
    size = settings.pixel_km
    if size and placement and not math.isclose(size, placement.grid.pixel_km, rel_tol=_NOMINAL):
        found = f"pixels of {placement.grid.pixel_km:.3g} km"
        if told:
            settings.refuse(f"{settings.named('crs', 'bounds')} give {found}", "pixel_km")
        settings.contradict("grid", f"the file has {found}", "pixel_km")
    if size and not told and (not placement or settings.overrules("grid")):
        placement = FileGrid(Grid.plain(shape, size), *flips)
    if not placement:
        raise SettingNeeded(f"{gap}; set `pixel_km`, or `crs` and `bounds` to put it on the map")
    return placement._replace(flip_rows=settings.first_row == "south") if settings.first_row else placement


def from_bounds(shape: tuple[int, int], bounds: Edges, crs: str, *, metres: float | None = None) -> Grid:
    """`bounds` are the outer edges, west, south, east and north, in units of `metres` or those of `crs`."""
    metres = metres_per_unit(crs) and (metres or metres_per_unit(crs))
    west, south, east, north = (edge * (metres or 1) for edge in bounds)
    dx, dy = (east - west) / shape[1], (north - south) / shape[0]
    return _grid(shape, west + dx / 2, north - dy / 2, dx, dy, "m" if metres else "degrees", crs)


def from_axes(x: Floats, y: Floats, units: AxisUnits, crs: str | None) -> FileGrid | None:
    """From the centres of the columns and rows, as stored. None if they are not evenly spaced."""
    if units == "degrees":
        x = np.unwrap(x, period=360)
    steps = []
    for axis in (x, y):
        even, step = np.linspace(axis[0], axis[-1], len(axis), retstep=True)
        if not np.abs(axis - even).max() < TOLERANCE * abs(step):
            return None
        steps.append(float(step))
    dx, dy = steps
    grid = _grid((len(y), len(x)), float(x.min()), float(y.max()), abs(dx), abs(dy), units, crs)
    return FileGrid(grid, flip_rows=dy > 0, flip_cols=dx < 0)


class Samples(NamedTuple):
    """The latitude and longitude of some pixels, by their stored row and column. All four are 2-D."""

    rows: Floats
    cols: Floats
    lats: Floats
    lons: Floats

    def misfit(self, placement: FileGrid) -> float:
        """The most pixels by which a placement disagrees."""
        rows, cols = placement.grid.rows_cols(self.lats, self.lons)
        height, width = placement.grid.shape
        rows = height - 1 - rows if placement.flip_rows else rows
        cols = width - 1 - cols if placement.flip_cols else cols
        return float(np.nan_to_num(np.hypot(rows - self.rows, cols - self.cols), nan=np.inf).max())


def from_samples(shape: tuple[int, int], samples: Samples) -> FileGrid:
    """For a file that gives each pixel's position but no projection. The samples include the corners.

    Most such grids are even in degrees or in distance from a radar, and get that projection, which GIS
    software can use. Any other smooth grid is followed with polynomials.
    """
    rows, cols, lats, lons = samples
    if not (np.abs(lats).max() <= 90 and np.abs(lons).max() <= 360):
        raise UnreadableFile("the latitudes and longitudes have gaps or impossible values")
    middle = tuple(size // 2 for size in lats.shape)
    local = f"+proj=aeqd +lat_0={lats[middle]:.5f} +lon_0={lons[middle]:.5f} +datum=WGS84"
    east, north = from_lon_lat(local).transform(lons, lats)
    planes: list[tuple[Floats, Floats, AxisUnits, str]] = [
        (np.unwrap(np.unwrap(lons, period=360), period=360, axis=0), lats, "degrees", LON_LAT),
        (east, north, "m", local),
    ]
    for x, y, units, crs in planes:
        across = np.polyval(np.polyfit(cols.ravel(), x.ravel(), 1), np.arange(shape[1]))
        down = np.polyval(np.polyfit(rows.ravel(), y.ravel(), 1), np.arange(shape[0]))
        straight = np.ptp(x, axis=0).max() < np.ptp(x) / 20 and np.ptp(y, axis=1).max() < np.ptp(y) / 20
        placement = from_axes(across, down, units, crs) if straight else None
        if placement and samples.misfit(placement) < TOLERANCE:
            return placement

    flip_rows = bool(north[-1, middle[1]] > north[0, middle[1]])
    flip_cols = bool(east[middle[0], -1] < east[middle[0], 0])
    dy = EARTH.line_length(lons[:, middle[1]], lats[:, middle[1]]) / (shape[0] - 1)
    dx = EARTH.line_length(lons[middle[0]], lats[middle[0]]) / (shape[1] - 1)
    x0, y0 = -dx * (shape[1] - 1) / 2, dy * (shape[0] - 1) / 2
    grid = _grid(shape, x0, y0, dx, dy, "m", local)
    x, y = (x0 + dx * cols) * (-1 if flip_cols else 1), (y0 - dy * rows) * (-1 if flip_rows else 1)
    bend = Bend(
        to_crs=(_fit(x, y, east), _fit(x, y, north)), from_crs=(_fit(east, north, x), _fit(east, north, y))
    )
    placement = FileGrid(grid.model_copy(update={"bend": bend}), flip_rows, flip_cols)
    if samples.misfit(placement) > 0.5:
        raise UnsupportedFormat("the latitudes and longitudes do not form a smooth grid; regrid the field")
    return placement


def _fit(x: Floats, y: Floats, values: Floats) -> Polynomial:
    terms = polyvander2d(x.ravel(), y.ravel(), (_DEGREE, _DEGREE))
    powers = np.add.outer(np.arange(_DEGREE + 1), np.arange(_DEGREE + 1)).ravel()
    norms = np.where(powers <= _DEGREE, np.abs(terms).max(axis=0), np.inf)
    weights = np.linalg.lstsq(terms / norms, values.ravel())[0] / norms
    return tuple(map(tuple, weights.reshape(_DEGREE + 1, -1).tolist()))


def _grid(
    shape: tuple[int, int], x0: float, y0: float, dx: float, dy: float, units: AxisUnits, crs: str | None
) -> Grid:
    if not (np.isfinite((x0, y0, dx, dy)).all() and dx > 0 and dy > 0):
        raise UnreadableFile("the grid's coordinates are missing or out of order")
    grid = Grid(shape=shape, pixel_km=1, x0=x0, y0=y0, dx=dx, dy=dy, units=units, crs=crs).measured()
    if not MIN_PIXEL_KM <= grid.pixel_km <= MAX_PIXEL_KM:
        raise SettingNeeded(
            f"the coordinates give pixels of {grid.pixel_km:.3g} km, not {MIN_PIXEL_KM:g} to "
            f"{MAX_PIXEL_KM:g} km, so the axes or `bounds` may not be in the units of the projection"
        )
    return grid
