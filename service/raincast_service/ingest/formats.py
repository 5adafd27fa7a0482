"""Which format a file is in, by its first bytes, and what to do about those that are not read."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from importlib import import_module
from typing import Any

from raincast_service.errors import NoObservation, UnsupportedFormat
from raincast_service.ingest.bundles import COMPRESSED, decompressed, members
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.settings import ReadSettings

FORMATS = "CF NetCDF, ODIM or KNMI HDF5, GRIB, RADOLAN, GeoTIFF, PNG, GIF, PGM or a radar's polar volume"

_BULLETIN = rb"[\x01\r\n -~]{0,100}?"  # the WMO heading that a message may have been sent under
# A file's first bytes, and its module in `readers`. Those are imported on use, so never by the API process.
_READERS = {
    rb"\x89HDF\r\n\x1a\n": "hdf5",
    rb"CDF[\x01\x02\x05]": "netcdf",
    rb"\x89PNG\r\n\x1a\n|GIF8[79]a|P[25]\s": "image",
    rb"II[*+]\x00|MM\x00[*+]": "geotiff",
    _BULLETIN + rb"GRIB...[\x01\x02]": "grib",
    rb"(?!DX)[A-Z%][A-Z0-9]\d{15}BY": "radolan",
}
# The volumes that are neither HDF5 nor NetCDF.
_VOLUMES = {
    rb"AR2V|ARCHIVE2": "nexrad",
    rb"\x1b\x00.\x00": "iris",
    rb"\s*<volume[ >]": "rainbow",
    rb"UF[\x00-\x1f]|(\x00\x00..|..\x00\x00)UF": "uf",  # the length of a record may come first
    rb"\x50\x00[\x03\x67]\x00|\x9c\x00\x0a\x00": "furuno",
}
_TAR = {rb".{257}ustar": "tar"}
_POLAR = {_BULLETIN + rb"SDUS\d\d ": "NEXRAD Level III", rb"DX\d{15}BY": "DWD DX"}
_OTHERS = {
    _BULLETIN + rb"BUFR...[\x02-\x04]": "BUFR; decode it with ecCodes and save the grid as CF NetCDF, or ask "
    "the provider for the same product in ODIM HDF5",
    rb"\x00\x00\x02\x00.{512}\x00\x00\x02\x00": "Met Office Nimrod; convert it to CF NetCDF with Iris: "
    "iris.save(iris.load_cube(path), 'scan.nc')",
    rb"\x0e\x03\x13\x01": "HDF4; convert it with `gdal_translate scan.hdf scan.tif`",
    rb"ncols\s|NCOLS\s": "an Esri ASCII grid; convert it with `gdal_translate scan.asc scan.tif`",
    rb"\xff\xd8\xff": "a JPEG, whose compression has changed the values; send a PNG or GIF",
    rb"P[36]\s": "a PPM in colour; save it as a PNG, and set `png.legend`",
    rb"PK\x03\x04": "a zip archive; unpack it, and send the files in it",
}


def rasters(data: bytes, settings: ReadSettings) -> Generator[Raster]:
    data = decompressed(data)
    yield from (_in_tar if _recognise(_TAR, data) else _in_file)(data, settings)


def _in_tar(data: bytes, settings: ReadSettings) -> Generator[Raster]:
    """Those of the one member that is an observation. DWD puts the forecasts from it in the same archive."""
    files, observed = list(members(data)), []
    if any(name.removeprefix("./") == "navigation.txt" for name, _ in files):
        yield from volume("datamet", data, settings)
        return
    for _, content in files:
        if _recognise(_READERS | _VOLUMES, content):
            with suppress(NoObservation), closing(_in_file(content, settings)) as found:
                observed += [content] * bool(next(found, None))
        if len(observed) > 1:
            raise UnsupportedFormat("the tar archive holds several observations; unpack it, and send each")
    if not observed:
        raise NoObservation(f"none of the tar archive's {len(files)} files is an observation in {FORMATS}")
    yield from _in_file(observed[0], settings)


def _in_file(data: bytes, settings: ReadSettings) -> Generator[Raster]:
    if reader := _recognise(_READERS, data):
        yield from import_module(f"{__package__}.readers.{reader}").read(data, settings)
    elif kind := _recognise(_VOLUMES, data):
        yield from volume(kind, data, settings)
    elif name := _recognise(_POLAR, data):
        raise polar(f"the file is {name}")
    elif advice := _recognise(_OTHERS, data):
        raise UnsupportedFormat(f"the file is {advice}")
    else:
        found = f"starts with {data[:8]!r}" if data else "is empty"
        raise UnsupportedFormat(f"the file {found}; send {FORMATS}, plain or in gzip or bzip2")


def is_recognised(head: bytes) -> bool:
    """Whether these first bytes could be a radar file's, even in a format that is refused."""
    return head.startswith(COMPRESSED) or bool(
        _recognise(_READERS | _VOLUMES | _TAR | _POLAR | _OTHERS, head)
    )


def volume(kind: str, source: Any, settings: ReadSettings) -> Iterator[Raster]:
    """The scan of a polar volume. Only a process that meets one takes the time to import its reader."""
    return import_module(f"{__package__}.readers.polar").read(kind, source, settings)


def polar(what: str) -> UnsupportedFormat:
    return UnsupportedFormat(
        f"{what}, which is polar (rays by range) in a form that xradar does not read; convert it to ODIM "
        "HDF5 or CfRadial with Py-ART or wradlib"
    )


def _recognise(table: dict[bytes, str], data: bytes) -> str | None:
    return next((name for start, name in table.items() if re.match(start, data, re.DOTALL)), None)
