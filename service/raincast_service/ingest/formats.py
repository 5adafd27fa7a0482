"""Which format a file is in, by its first bytes, and what to do about those that are not read."""

import bz2
import gzip
import io
import re
from collections.abc import Generator
from importlib import import_module

from raincast_service.errors import UnsupportedFormat
from raincast_service.ingest.limits import MAX_BYTES, at_most
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.settings import ReadSettings

FORMATS = "CF NetCDF, ODIM or KNMI HDF5, GRIB2, RADOLAN, GeoTIFF, PNG, GIF or PGM"

_COMPRESSED = (b"\x1f\x8b", b"BZh")
_BULLETIN = rb"[\x01\r\n -~]{0,100}?"  # the WMO heading that a message may have been sent under
# A file's first bytes, and its module in `readers`. Those are imported on use, so never by the API process.
_READERS = {
    rb"\x89HDF\r\n\x1a\n": "hdf5",
    rb"CDF[\x01\x02\x05]": "netcdf",
    rb"\x89PNG\r\n\x1a\n|GIF8[79]a|P[25]\s": "image",
    rb"II[*+]\x00|MM\x00[*+]": "geotiff",
    _BULLETIN + rb"GRIB...\x02": "grib",
    rb"(?!DX)[A-Z%][A-Z0-9]\d{15}BY": "radolan",
}
_POLAR = {
    rb"AR2V|ARCHIVE2": "NEXRAD Level II",
    _BULLETIN + rb"SDUS\d\d ": "NEXRAD Level III",
    rb"\x1b\x00.\x00": "IRIS/Sigmet",
    rb"<volume ": "Rainbow",
    rb"(....)?UF[\x00-\x1f]": "Universal Format",
    rb"DX\d{15}BY": "DWD DX",
}
_OTHERS = {
    _BULLETIN + rb"BUFR...[\x02-\x04]": "BUFR; decode it with ecCodes and save the grid as CF NetCDF, or ask "
    "the provider for the same product in ODIM HDF5",
    rb"\x00\x00\x02\x00.{512}\x00\x00\x02\x00": "Met Office Nimrod; convert it to CF NetCDF with Iris: "
    "iris.save(iris.load_cube(path), 'scan.nc')",
    _BULLETIN + rb"GRIB...\x01": "GRIB edition 1; convert it with `cdo -f nc4 copy scan.grb scan.nc`",
    rb"\x0e\x03\x13\x01": "HDF4; convert it with `gdal_translate scan.hdf scan.tif`",
    rb"ncols\s|NCOLS\s": "an Esri ASCII grid; convert it with `gdal_translate scan.asc scan.tif`",
    rb"\xff\xd8\xff": "a JPEG, whose compression has changed the values; send a PNG or GIF",
    rb"P[36]\s": "a PPM in colour; save it as a PNG, and set `png.legend`",
    rb"PK\x03\x04|.{257}ustar": "a zip or tar archive; unpack it, and send the files in it",
}


def rasters(data: bytes, settings: ReadSettings) -> Generator[Raster]:
    data = _decompressed(data)
    if reader := _recognise(_READERS, data):
        yield from import_module(f"{__package__}.readers.{reader}").read(data, settings)
    elif name := _recognise(_POLAR, data):
        raise polar(f"the file is {name}")
    elif advice := _recognise(_OTHERS, data):
        raise UnsupportedFormat(f"the file is {advice}")
    else:
        found = f"starts with {data[:8]!r}" if data else "is empty"
        raise UnsupportedFormat(f"the file {found}; send {FORMATS}, plain or in gzip or bzip2")


def is_recognised(head: bytes) -> bool:
    """Whether these first bytes could be a radar file's, even in a format that is refused."""
    return head.startswith(_COMPRESSED) or bool(_recognise(_READERS | _POLAR | _OTHERS, head))


def polar(what: str) -> UnsupportedFormat:
    return UnsupportedFormat(
        f"{what}, which is polar (rays by range); put it on a Cartesian grid with xradar or Py-ART, as "
        'docs/formats.md shows under "Polar volumes"'
    )


def _recognise(table: dict[bytes, str], data: bytes) -> str | None:
    return next((name for start, name in table.items() if re.match(start, data, re.DOTALL)), None)


def _decompressed(data: bytes) -> bytes:
    at_most(MAX_BYTES, len(data), "bytes")
    if data.startswith(_COMPRESSED):
        with (bz2.open if data.startswith(b"BZh") else gzip.open)(io.BytesIO(data)) as file:
            data = file.read(MAX_BYTES + 1)
        at_most(MAX_BYTES, len(data), "or more bytes once decompressed")
    return data
