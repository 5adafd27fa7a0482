"""From the ways in which files give their position to a `Grid` and the flips that put north at the top."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyvander2d
from numpy.typing import NDArray

from raincast.georef import Axes, GridError, GridNotStated, Samples
from raincast.georef.axes import CLOSE_PIXELS, AxisUnits, Floats
from raincast.georef.projection import metres_per_unit
from raincast_service.errors import SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.geo.grid import MAX_PIXEL_KM, MIN_PIXEL_KM, Bend, Grid, Polynomial
from raincast_service.ingest.settings import Edges, ReadSettings

_DEGREE = 5  # of the polynomials that follow a curved grid
# The share by which `pixel_km` may differ from a grid's own: users call 0.01 degrees, or 3,000 feet, 1 km.
_PIXEL_KM_TOLERANCE = 0.15


class FileGrid(NamedTuple):
    """A north-up grid, and whether the file stores its rows or columns the other way round."""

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
    projection. It raises `SettingNeeded` or `GridNotStated` where the file leaves a gap. `flips` is the
    order of the rows and columns of such a file.
    """
    gap, stated, told = "", None, None
    try:
        stated = own(None)
        flips = stated[1:]
    except (SettingNeeded, GridNotStated) as error:
        gap = str(error)
    except UnsupportedFormat, UnreadableFile, GridError:
        if not settings.overrules("grid"):
            raise
    on_map = stated if stated and stated.grid.georeferenced and not settings.overrules("grid") else None

    if settings.crs and settings.bounds:
        told = FileGrid(from_bounds(shape, settings.bounds, settings.crs), *flips)
    elif settings.crs:
        try:
            told = own(settings.crs)
        except (SettingNeeded, GridNotStated) as error:
            if not on_map:
                raise SettingNeeded(
                    f"`crs` cannot take effect by itself: {error}; set `bounds` too"
                ) from None
    if on_map and settings.crs and not (told and told.grid.matches(on_map.grid)):
        settings.contradict("grid", f"the file's grid is {on_map.grid.describe()}", "crs", "bounds")

    # The two agree by now. The file's grid is more exact than `bounds`, so it is kept where they are set.
    # A `crs` alone is kept instead, since it names the projection as the sender knows it.
    placement = (on_map or told or stated) if settings.bounds else (told or stated)
    size = settings.pixel_km
    if size and placement and not math.isclose(size, placement.grid.pixel_km, rel_tol=_PIXEL_KM_TOLERANCE):
        found = f"pixels of {placement.grid.pixel_km:.3g} km"
        if told:
            settings.refuse(f"{settings.named('crs', 'bounds')} give {found}", "pixel_km")
        settings.contradict("grid", f"the file has {found}", "pixel_km")
    if size and not told and (not placement or settings.overrules("grid")):
        placement = FileGrid(Grid.plain(shape, size), *flips)
    if not placement:
        raise SettingNeeded(f"{gap}; set `pixel_km`, or `crs` and `bounds` to put it on the map")
    return placement._replace(flip_rows=settings.first_row == "south") if settings.first_row else placement


def around_site(lat: float, lon: float) -> str:
    """The projection that keeps distances and directions from this place."""
    return f"+proj=aeqd +lat_0={lat:.5f} +lon_0={lon:.5f} +datum=WGS84"


def from_bounds(shape: tuple[int, int], bounds: Edges, crs: str, *, metres: float | None = None) -> Grid:
    """`bounds` are the outer edges, west, south, east and north, in units of `metres` or those of `crs`."""
    metres = metres_per_unit(crs) and (metres or metres_per_unit(crs))
    west, south, east, north = (edge * (metres or 1) for edge in bounds)
    dx, dy = (east - west) / shape[1], (north - south) / shape[0]
    units: AxisUnits = "m" if metres else "degrees"
    return from_axes(Axes(shape, west + dx / 2, north - dy / 2, dx, dy, units, crs)).grid


def from_axes(axes: Axes) -> FileGrid:
    shape, x0, y0, dx, dy, units, crs, flip_rows, flip_cols = axes
    if not (np.isfinite((x0, y0, dx, dy)).all() and dx > 0 and dy > 0):
        raise UnreadableFile("the grid's coordinates are missing or out of order")
    if not MIN_PIXEL_KM <= (km := axes.pixel_km()) <= MAX_PIXEL_KM:
        raise SettingNeeded(
            f"the coordinates give pixels of {km:.3g} km, not {MIN_PIXEL_KM:g} to "
            f"{MAX_PIXEL_KM:g} km, so the axes or `bounds` may not be in the units of the projection"
        )
    grid = Grid(shape=shape, pixel_km=km, x0=x0, y0=y0, dx=dx, dy=dy, units=units, crs=crs)
    return FileGrid(grid, flip_rows, flip_cols)


def from_samples(samples: Samples) -> FileGrid:
    """For a file that gives each pixel's position. Where no even axes fit, polynomials bend them to."""
    placement = from_axes(axes := samples.axes())
    if samples.misfit(axes) < CLOSE_PIXELS:
        return placement
    x, y = axes.xy(*samples.north_up(axes))
    east, north = axes.project(samples.lats, samples.lons)
    bend = Bend(
        to_crs=(_fit(x, y, east), _fit(x, y, north)), from_crs=(_fit(east, north, x), _fit(east, north, y))
    )
    grid = placement.grid.model_copy(update={"bend": bend})
    if samples.misfit(axes, grid.rows_cols) > 0.5:
        raise UnsupportedFormat("the latitudes and longitudes do not form a smooth grid; regrid the field")
    return placement._replace(grid=grid)


def _fit(x: Floats, y: Floats, values: Floats) -> Polynomial:
    terms = polyvander2d(x.ravel(), y.ravel(), (_DEGREE, _DEGREE))
    powers = np.add.outer(np.arange(_DEGREE + 1), np.arange(_DEGREE + 1)).ravel()
    norms = np.where(powers <= _DEGREE, np.abs(terms).max(axis=0), np.inf)
    weights = np.linalg.lstsq(terms / norms, values.ravel())[0] / norms
    return tuple(map(tuple, weights.reshape(_DEGREE + 1, -1).tolist()))
