"""GeoTIFF, through rasterio."""

import math
import struct
from collections.abc import Iterator
from functools import partial

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader

from raincast_service.errors import SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.ingest.limits import MAX_CHUNK_BYTES, MAX_OBJECTS, at_most, check_size
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers import gdal
from raincast_service.ingest.settings import IMAGE_ONLY, ReadSettings
from raincast_service.ingest.settle import Stated, settle_encoding

# The bytes in one value of a tag, by the tag's type. Other types have one byte.
_TYPE_BYTES = {3: 2, 8: 2, 4: 4, 9: 4, 11: 4, 13: 4, 5: 8, 10: 8, 12: 8, 16: 8, 17: 8, 18: 8}


def read(data: bytes, settings: ReadSettings) -> Iterator[Raster]:
    """TIFF's own date is when the file was made, so the time has to come from the sender."""
    settings.refuse("the file is a GeoTIFF", "level", *IMAGE_ONLY)
    _check_tags(data)
    with gdal.opened(data, "GTiff") as file:
        check_size(*file.shape)
        band = _band(file, settings)
        block = file.block_shapes[0]
        block_bytes = math.prod(block) * file.count * np.dtype(file.dtypes[0]).itemsize
        at_most(MAX_CHUNK_BYTES, block_bytes, "bytes in one tile")
        # The no-data value is a code like any other, which the sender may give another meaning.
        masked = MaskFlags.per_dataset in file.mask_flag_enums[band - 1]
        stored = partial(gdal.window, file, band, masked=masked)
        encoding = settle_encoding(_stated(file, band), settings)
        yield Raster(stored, encoding, gdal.place(file, settings), variable=str(band), chunk_rows=block[0])


def _check_tags(data: bytes) -> None:
    """Refuse a file whose tags are cut off. GDAL would skip them, and so lose the scale or the projection."""
    order, big = "<" if data.startswith(b"II") else ">", b"+" in data[2:4]
    offset, count = struct.Struct(order + "IQ"[big]), struct.Struct(order + "HQ"[big])
    entry = struct.Struct(f"{order}2xH2{'IQ'[big]}")
    [start] = offset.unpack_from(data, offset.size)
    for _ in range(MAX_OBJECTS):  # overviews and masks have directories of their own
        first = start + count.size
        end = first + count.unpack_from(data, start)[0] * entry.size
        for kind, length, where in entry.iter_unpack(data[first:end]):
            if (size := length * _TYPE_BYTES.get(kind, 1)) > offset.size and where + size > len(data):
                raise UnreadableFile(
                    "the TIFF is cut off or damaged: some of its tags are missing; send it whole"
                )
        if not (start := offset.unpack_from(data, end)[0]):
            return
    raise UnreadableFile("the TIFF's list of images does not end; it is damaged")


def _band(file: DatasetReader, settings: ReadSettings) -> int:
    if any(use.name == "red" for use in file.colorinterp):
        raise UnsupportedFormat("the TIFF is a colour picture; send its values, or a PNG with `png.legend`")
    bands = [n for n, use in enumerate(file.colorinterp, 1) if use.name != "alpha"]
    if settings.variable:
        bands = [n for n in bands if settings.variable in (str(n), file.descriptions[n - 1])]
    if len(bands) != 1:
        raise SettingNeeded(
            f"set `variable` to the number of one of the TIFF's bands, from 1 to {file.count}"
        )
    return bands[0]


def _stated(file: DatasetReader, band: int) -> Stated:
    tags = file.tags() | file.tags(band)
    lowered = {name.lower(): value for name, value in tags.items()}
    scale, nodata = (file.scales[band - 1], file.offsets[band - 1]), file.nodatavals[band - 1]
    return Stated(
        "the TIFF",
        np.dtype(file.dtypes[band - 1]),
        file.units[band - 1] or lowered.get("units") or gdal.grib_units(tags),
        None if scale == (1, 0) else scale,
        () if nodata is None else (nodata,),
    )
