"""GeoTIFF, through rasterio."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader, MemoryFile

from raincast_service.errors import SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.ingest.encoding import Encoding, Frame
from raincast_service.ingest.limits import MAX_CHUNK_BYTES, at_most, check_size
from raincast_service.ingest.placement import Placement, from_bounds, from_settings
from raincast_service.ingest.scales import scale_encoding
from raincast_service.ingest.settings import ReadSettings
from raincast_service.ingest.units import ACCEPTED, parse_unit


def read(data: bytes, settings: ReadSettings) -> Frame:
    """TIFF's own date is when the file was made, so the time has to come from the sender."""
    # One driver and no side files: other GDAL formats can name any path or URL.
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", GDAL_PAM_ENABLED=False, GDAL_CACHEMAX=64),
        _every_tag_read(),
        MemoryFile(data) as memory,
        memory.open(driver="GTiff") as file,
    ):
        check_size(*file.shape)
        band = _band(file, settings)
        block_bytes = math.prod(file.block_shapes[0]) * file.count * np.dtype(file.dtypes[0]).itemsize
        at_most(MAX_CHUNK_BYTES, block_bytes, "bytes in one tile")
        encoding, placement = _encoding(file, band, settings), _place(file, settings)
        stored = file.read(band, masked=True)
    dbz = encoding.dbz(placement.north_up(stored.data), settings.period_seconds)
    dbz[placement.north_up(np.ma.getmaskarray(stored))] = np.nan
    return Frame(None, dbz, placement.grid, encoding.unit.quantity, str(band))


@contextmanager
def _every_tag_read() -> Iterator[None]:
    """GDAL only logs that it lost a tag, and the scale and the projection are tags, often at the very end."""
    lost = []

    def note(record: logging.LogRecord) -> bool:
        if "IO error" in record.getMessage():
            lost.append(record)
        return False

    logger = logging.getLogger("rasterio._env")
    level = logger.level
    logger.setLevel(logging.WARNING)
    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
        logger.setLevel(level)
        if lost:
            raise UnreadableFile(
                "the TIFF is cut off or damaged: some of its tags are missing; send it whole"
            )


def _band(file: DatasetReader, settings: ReadSettings) -> int:
    bands = [n for n, use in enumerate(file.colorinterp, 1) if use.name != "alpha"]
    if any(use.name == "red" for use in file.colorinterp):
        raise UnsupportedFormat("the TIFF is a colour picture; send its values, or a PNG with `png.legend`")
    if len(bands) > 1:
        bands = [n for n in bands if settings.variable in (str(n), file.descriptions[n - 1] or str(n))]
    if len(bands) != 1:
        raise SettingNeeded(f"the TIFF has {file.count} bands; set `variable` to the number of one, from 1")
    return bands[0]


def _encoding(file: DatasetReader, band: int, settings: ReadSettings) -> Encoding:
    tags = {name.lower(): value for name, value in (file.tags() | file.tags(band)).items()}
    units = file.units[band - 1] or tags.get("units") or ""
    if not (unit := parse_unit(units)) and units and not settings.units:
        raise SettingNeeded(f"the TIFF is in {units!r}; set `units` if that means one of {ACCEPTED}")
    gain, offset = file.scales[band - 1], file.offsets[band - 1]
    # Integers with no scale are nearly always codes. Taking them for values would be a guess.
    if (gain, offset) == (1, 0) and np.dtype(file.dtypes[band - 1]).kind != "f":
        if unit and not (settings.quantity or settings.units):
            settings = settings.model_copy(update={"units": units})
        encoding = scale_encoding(settings, "the TIFF holds integers but no scale")
        return replace(encoding, unit=unit) if unit else encoding
    return Encoding(unit or settings.unit("the TIFF has no units"), gain, offset)


def _place(file: DatasetReader, settings: ReadSettings) -> Placement:
    transform = file.transform
    crs = file.crs.to_wkt() if file.crs else settings.crs
    if transform.is_identity or not crs:
        return Placement(from_settings(file.shape, settings, "the TIFF is not georeferenced"))
    if transform.b or transform.d:
        raise UnsupportedFormat("the TIFF's grid is rotated; warp it so that its rows run west to east")
    west, east = sorted((transform.c, transform.c + transform.a * file.width))
    south, north = sorted((transform.f, transform.f + transform.e * file.height))
    grid = from_bounds(file.shape, (west, south, east, north), crs)
    return Placement(grid, flip_rows=transform.e > 0, flip_cols=transform.a < 0)
