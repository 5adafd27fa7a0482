"""What GeoTIFF and GRIB share, since rasterio reads both."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rasterio
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader, MemoryFile

from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.geo.grid import Grid
from raincast_service.ingest.placement import FileGrid, from_bounds, settle_place
from raincast_service.ingest.settings import ReadSettings


@contextmanager
def opened(data: bytes, driver: str) -> Iterator[DatasetReader]:
    """Only the given driver may open the file, since some of GDAL's formats can refer to any path or URL."""
    with MemoryFile(data) as memory:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning), _options():
            file = memory.open(driver=driver)
        with file:
            yield file


def window(file: DatasetReader, band: int, rows: slice, cols: slice, **how: Any) -> list[NDArray[Any]]:
    with _options():
        return [file.read(band, window=((rows.start, rows.stop), (cols.start, cols.stop)), **how)]


def _options() -> rasterio.Env:
    """GDAL must not look for files beside this one. Its cache is small, since each block is read once."""
    return rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", GDAL_PAM_ENABLED=False, GDAL_CACHEMAX=64)


def place(
    file: DatasetReader, settings: ReadSettings, correct: Callable[[Grid], Grid] = lambda grid: grid
) -> FileGrid:
    transform = file.transform
    flips = (False, False) if transform.is_identity else (transform.e > 0, transform.a < 0)

    def own(crs: str | None) -> FileGrid:
        if transform.is_identity or not (crs := crs or (file.crs and file.crs.to_wkt())):
            raise SettingNeeded("the file is not georeferenced")
        if transform.b or transform.d:
            raise UnsupportedFormat("the grid is rotated; warp it so that its rows run west to east")
        west, east = sorted((transform.c, transform.c + transform.a * file.width))
        south, north = sorted((transform.f, transform.f + transform.e * file.height))
        return FileGrid(correct(from_bounds(file.shape, (west, south, east, north), crs)), *flips)

    return settle_place(file.shape, own, settings, flips)


def grib_units(tags: dict[str, str]) -> str:
    """The units of a GRIB field, which GDAL also copies to a GeoTIFF. Empty where its tables have none."""
    units = tags.get("GRIB_UNIT", "").strip("[]-")
    return "dBZ" if units == "dB" and re.search("(?i)reflectivity", tags["GRIB_COMMENT"]) else units
