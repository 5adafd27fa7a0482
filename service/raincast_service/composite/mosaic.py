"""The grid that holds several radars, and the weighted mean of their rain on it."""

import math
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from raincast.georef.projection import from_lon_lat
from raincast.rainfall import ZR
from raincast.scans import Field
from raincast.units import dbz_of_rain
from raincast_service.geo.grid import Grid
from raincast_service.ingest import Beam
from raincast_service.ingest.beam import CEILING_KM, height_km, reach_km, uncapped
from raincast_service.ingest.limits import check_forecastable
from raincast_service.ingest.placement import around_site, from_bounds
from raincast_service.ingest.raster import plan_subgrid
from raincast_service.ingest.settings import Edges

HALVING_KM = 0.7  # a radar's weight halves for each such rise of its beam
FADE_KM = 20  # and it fades out over this distance before the edge of what the radar has observed
SIZE_STEP = 10  # pixels: the grid's edges are rounded outwards, so that small changes leave them as they are


class View(NamedTuple):
    """One radar's scan, on its own grid with the radar in the middle."""

    dbz: Field
    grid: Grid
    beam: Beam


def grid_around(beams: Iterable[Beam], pixel_km: float, crop: Edges | None) -> Grid:
    """The box `crop`, in degrees, or else all that the radars reach."""
    circles = {beam.site: beam.range_km for beam in sorted(beams, key=attrgetter("range_km")) if beam.site}
    if crop:
        west, south, east, north = crop
        box = np.linspace(south, north, 33), np.linspace(west, west + (east - west) % 360, 33)
        (lats, lons), radii = map(np.ravel, np.meshgrid(*box)), np.zeros(1)
    else:
        (lats, lons), radii = np.transpose(list(circles)), np.array(list(circles.values()))
    lons = (lons - lons[0] + 180) % 360 - 180 + lons[0]  # which may lie across 180 degrees
    lat, lon = (round(float(axis.min() + axis.max()) / 2, 1) for axis in (lats, lons))
    crs, step = around_site(lat, (lon + 180) % 360 - 180), pixel_km * SIZE_STEP
    km = np.array(from_lon_lat(crs).transform(lons, lats)) / 1000
    low, high = np.floor((km - radii).min(1) / step) * step, np.ceil((km + radii).max(1) / step) * step
    cols, rows = np.rint((high - low) / pixel_km).astype(int).tolist()
    check_forecastable(rows, cols)
    (west, south), (east, north) = low * 1000, high * 1000
    return plan_subgrid(from_bounds((rows, cols), (west, south, east, north), crs), crop, 1).grid


def join(views: Iterable[View], missing: Iterable[View], grid: Grid, zr: ZR) -> Field:
    """(y, x) dBZ of the mean rain rate. A lower beam counts for more, and what no radar observed is NaN.

    The `missing` radars only say where they would have looked. That ground is not taken for dry from a beam
    that passes high over it.
    """
    dry_dbz, zr = zr.floor_dbz, uncapped(zr)
    total, weights = np.zeros((2, *grid.shape), np.float32)
    seen_low, wanted = np.zeros((2, *grid.shape), bool)
    for view in views:
        observed, (window, places) = ~np.isnan(view.dbz), _places(view.grid, grid)
        rain, seen, fade = (
            ndimage.map_coordinates(field, places, np.float32, order=1, mode="grid-constant")
            for field in (
                np.nan_to_num(zr.rain_rate(view.dbz)),
                observed.astype(np.float32),
                _fade(view, observed),
            )
        )
        height = height_km(_distance_km(view, places), view.beam.elevation)
        weight = fade * (seen >= 0.5) * 0.5 ** ((view.beam.altitude_km + height.clip(0, 20)) / HALVING_KM)
        total[window] += weight * rain / np.maximum(seen, 0.5)
        weights[window] += weight
        seen_low[window] |= (seen >= 0.5) & (height <= CEILING_KM)
    for view in missing:
        window, places = _places(view.grid, grid)
        wanted[window] |= _distance_km(view, places) <= min(
            view.beam.range_km, reach_km(CEILING_KM, view.beam.elevation)
        )
    dbz = dbz_of_rain(total / np.where(weights > 0, weights, 1), zr)
    dbz[(weights == 0) | (wanted & ~seen_low & (dbz < dry_dbz))] = np.nan
    return dbz


def _distance_km(view: View, places: Field) -> Field:
    return np.hypot(*(places - (view.grid.shape[0] - 1) / 2)) * view.grid.pixel_km


def _fade(view: View, observed: NDArray[np.bool_]) -> Field:
    """Near 0 at the edge of what was observed, which so leaves no seam. A small hole hardly lowers it."""
    sigma = FADE_KM / 2 / view.grid.pixel_km
    share = ndimage.gaussian_filter(observed.astype(np.float32), sigma, mode="constant")
    return np.clip(2 * share - 1, 0.01, 1) ** 2  # half of what lies around an edge is observed


@lru_cache(maxsize=256)
def _places(own: Grid, grid: Grid) -> tuple[tuple[slice, ...], Field]:
    """The part of the composite that a radar's grid covers, and those pixels' rows and columns in it."""
    last = own.shape[0] - 1
    rim = np.array(grid.rows_cols(*own.lats_lons(*np.meshgrid(*[np.linspace(0, last, 9)] * 2))))
    window = tuple(
        slice(*np.clip([math.floor(axis.min()), math.ceil(axis.max()) + 1], 0, size))
        for axis, size in zip(np.nan_to_num(rim, posinf=-1, neginf=-1), grid.shape, strict=True)
    )
    return window, np.array(own.rows_cols(*grid.lats_lons(*np.mgrid[window])), np.float32)
