"""A scan whose pixels are still in its file, and the decoding of as much of it as is wanted."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast.rainfall import AS_SENT, ZR
from raincast.scans import MIN_SIDE, NO_ECHO, Field
from raincast.units import dbz_of_rain
from raincast_service.errors import SettingNeeded
from raincast_service.geo.grid import MAX_PIXEL_KM, Grid
from raincast_service.ingest.beam import Beam
from raincast_service.ingest.encoding import Encoding
from raincast_service.ingest.placement import FileGrid
from raincast_service.ingest.settings import Edges, ReadSettings

_STRIP_PIXELS = 2**20  # decoded at a time, so that memory follows what is kept and not what is sent


@dataclass(frozen=True)
class Raster:
    """What a reader yields. Decode it before asking for the next, which may close the file."""

    # The (y, x) numbers of some rows and columns, as the file orders them: one array for each height.
    stored: Callable[[slice, slice], Iterable[NDArray[Any]]]
    encoding: Encoding
    placement: FileGrid
    time: datetime | None = None
    variable: str | None = None
    period_seconds: float | None = None  # where the file states one
    chunk_rows: int = 1  # rows that are compressed together
    archived: bool = False  # it is from the service's archive, so the settings have been applied already
    beam: Beam | None = None  # if it was made from a polar volume


class Subgrid(NamedTuple):
    """The part of a grid that `crop` and `coarsen` keep."""

    rows: slice  # of the north-up grid as sent; both hold whole blocks
    cols: slice
    factor: int
    grid: Grid  # of what is left


@lru_cache(maxsize=64)
def plan_subgrid(grid: Grid, crop: Edges | None, factor: int) -> Subgrid:
    """Blocks start at the north-west corner of the whole grid, so a crop does not change their values."""
    window = (slice(0, grid.shape[0]), slice(0, grid.shape[1]))
    if not crop and factor == 1:
        return Subgrid(*window, factor, grid)
    if crop:
        if not grid.georeferenced:
            raise SettingNeeded(
                "`crop` is in degrees, but the grid is not on the map; set `crs` and `bounds`, or a "
                "volume's `site`"
            )
        window = grid.window(crop)
        if not window[0].stop:
            raise SettingNeeded(
                f"`crop` (west, south, east, north) lies outside the grid, which is {grid.describe()}"
            )
    rows, cols = (
        slice(part.start // factor * factor, min(math.ceil(part.stop / factor), size // factor) * factor)
        for part, size in zip(window, grid.shape, strict=True)
    )
    left = grid.cut(rows, cols).coarsened(factor)
    if min(left.shape) < MIN_SIDE or (left := left.measured()).pixel_km > MAX_PIXEL_KM:
        raise SettingNeeded(
            f"`crop` and `coarsen` leave {left.shape[0]}x{left.shape[1]} pixels of {left.pixel_km:.3g} km; "
            f"at least {MIN_SIDE}x{MIN_SIDE} of at most {MAX_PIXEL_KM:g} km are needed"
        )
    return Subgrid(rows, cols, factor, left)


def decode(raster: Raster, subgrid: Subgrid, period_seconds: float | None, settings: ReadSettings) -> Field:
    """(y, x) dBZ on the subgrid, a strip of rows at a time."""
    grid, flip_rows, flip_cols = raster.placement
    rows, cols = (
        _as_stored(subgrid.rows, grid.shape[0], flip_rows),
        _as_stored(subgrid.cols, grid.shape[1], flip_cols),
    )
    chunks = math.ceil(_STRIP_PIXELS / (cols.stop - cols.start) / raster.chunk_rows)
    height = math.ceil(chunks * raster.chunk_rows / subgrid.factor) * subgrid.factor
    is_rain = (raster.encoding.sent_as or raster.encoding.unit.quantity) != "reflectivity"
    zr = AS_SENT if is_rain else settings.relation()

    dbz = np.empty(subgrid.grid.shape, np.float32)
    out = raster.placement.north_up(dbz)
    for top in range(rows.start, rows.stop, height):
        strip = slice(top, min(top + height, rows.stop))
        levels = (raster.encoding.dbz(stored, period_seconds) for stored in raster.stored(strip, cols))
        part = reduce(np.fmax, levels)
        if settings.missing_means_dry and (settings.coverage_km or not raster.encoding.missing_is_dry):
            part[np.isnan(part) & _covered(grid, strip, cols, settings.coverage_km)] = NO_ECHO
        part = _coarsen(part, subgrid.factor, zr) if subgrid.factor > 1 else part
        out[(top - rows.start) // subgrid.factor :][: len(part)] = part
    return dbz


def _as_stored(span: slice, size: int, flipped: bool) -> slice:
    return slice(size - span.stop, size - span.start) if flipped else span


def _covered(grid: Grid, rows: slice, cols: slice, coverage_km: float | None) -> NDArray[np.bool_] | bool:
    if not coverage_km:
        return True
    down, across = (
        ((np.arange(size, dtype=np.float32)[span] - (size - 1) / 2) * km) ** 2
        for size, span, km in zip(grid.shape, (rows, cols), grid.spacing_km(), strict=True)
    )
    return down[:, None] + across <= coverage_km**2


def _coarsen(dbz: Field, factor: int, zr: ZR) -> Field:
    """The dBZ of each block's mean rain rate. A block is observed if at least half of its pixels are."""
    zr = replace(zr, floor_dbz=AS_SENT.floor_dbz)  # weak echoes add up; the region's floor comes later

    def sums(values: NDArray[Any], dtype: type) -> NDArray[Any]:
        down = values.reshape(-1, factor, values.shape[1]).sum(axis=1, dtype=dtype)
        return reduce(np.add, (down[:, first::factor] for first in range(factor)))

    observed = sums((dbz == dbz).view(np.uint8), np.uint8 if factor < 16 else np.uint16)  # not NaN
    wet = dbz > NO_ECHO
    rain = np.zeros(dbz.shape, np.float32)
    rain[wet] = zr.rain_rate(dbz[wet])
    mean = dbz_of_rain(sums(rain, np.float32) / np.maximum(observed, 1), zr)
    return np.where(observed >= factor**2 / 2, mean, np.float32("nan"))
