"""DWD's RADOLAN composites: a line of text, then the pixels from the south-west corner."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raincast.georef.projection import from_lon_lat, metres_per_unit
from raincast_service.errors import NoObservation, SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.ingest.limits import check_size
from raincast_service.ingest.placement import FileGrid, from_bounds, settle_place
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.settings import IMAGE_ONLY, ReadSettings
from raincast_service.ingest.settle import Stated, settle_encoding

_BYTE_ECHOES, _ECHOES = ("RX", "WX", "EX"), ("RX", "WX", "EX", "WN")
_DEPTHS = re.compile("R[YZWHBLUVQ]|E[YZWHB]|YW|S[QHF]")
_CLUTTER_BYTE, _NO_DATA_BYTE = 249, 250
# A 16-bit pixel is 12 bits of value, then flags: filled in from gauges, no data, negative, and clutter.
_VALUE, _UNOBSERVED_FLAGS, _UNOBSERVED = 0x0FFF, 0xE000, 0xFFFF

_PROJECTION = "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10"
_ANCHOR = (9, 51)  # longitude and latitude
# By rows and columns of 1 km: the km from the anchor to the south edge and to the west edge.
_GRIDS = {(900, 900): (450, 450), (1100, 900): (550, 370), (1200, 1100): (600, 470), (1500, 1400): (800, 600)}


def read(data: bytes, settings: ReadSettings) -> Iterator[Raster]:
    settings.refuse("the file is RADOLAN", "variable", "level", *IMAGE_ONLY)
    product = data[:2].decode()
    if product not in _ECHOES and not _DEPTHS.fullmatch(product):
        raise UnsupportedFormat(
            f"the RADOLAN product {product} is not read; send reflectivity ({', '.join(_ECHOES)}) or a depth "
            "of rain (such as RY, RW, YW or RV)"
        )
    if (end := data.find(b"\x03", 0, 4096)) < 0:
        raise UnreadableFile("the RADOLAN header is cut off; send the file whole")
    header = data[:end].decode("latin-1")

    def number(token: str, default: int | None = None) -> int:
        # After MS come the names of the radars.
        if match := re.search(rf"{token} *([-+]?\d+)", header[17:].partition("MS")[0]):
            return int(match[1])
        if default is None:
            raise UnreadableFile(f"the RADOLAN header lacks {token.split()[0]}; it is damaged")
        return default

    if lead := number("VV", 0):
        raise NoObservation(f"the file is a forecast, {lead} minutes ahead; send observations")
    shape = number("GP"), number(r"GP *\d+x")
    check_size(*shape)
    dtype = np.dtype("u1" if product in _BYTE_ECHOES else "<u2")
    if len(body := memoryview(data)[end + 1 : number("BY")]) != shape[0] * shape[1] * dtype.itemsize:
        raise UnreadableFile(f"the file does not hold the {shape[0]}x{shape[1]} pixels that it declares")
    pixels = np.frombuffer(body, dtype).reshape(shape)

    def stored(rows: slice, cols: slice) -> list[NDArray[Any]]:
        part = pixels[rows, cols]
        return [
            part if dtype.itemsize == 1 else np.where(part & _UNOBSERVED_FLAGS, _UNOBSERVED, part & _VALUE)
        ]

    precision = 10.0 ** number("PR *E")
    units, scale = ("dBZ", (precision / 2, -32.5)) if product in _ECHOES else ("mm", (precision, 0.0))
    codes = (_CLUTTER_BYTE, _NO_DATA_BYTE) if dtype.itemsize == 1 else (_UNOBSERVED,)
    earth = "+ellps=WGS84" if number("VS", 0) >= 5 else "+R=6370040"
    yield Raster(
        stored,
        settle_encoding(Stated(product, dtype, units, scale, codes), settings),
        settle_place(
            shape, lambda crs: _place(shape, crs or f"{_PROJECTION} {earth}"), settings, (True, False)
        ),
        datetime.strptime(header[2:8] + header[13:17], "%d%H%M%m%y").replace(tzinfo=UTC),
        product,
        number("INT") * (86400 if number(r"(?<![A-Z])U", 0) == 1 else 60),
    )


def _place(shape: tuple[int, int], crs: str) -> FileGrid:
    if shape not in _GRIDS:
        raise SettingNeeded(f"{shape[0]}x{shape[1]} is not one of RADOLAN's grids")
    x, y = np.multiply(from_lon_lat(crs).transform(*_ANCHOR), metres_per_unit(crs) or 1)
    south, west = y - 1000 * _GRIDS[shape][0], x - 1000 * _GRIDS[shape][1]
    bounds = (west, south, west + 1000 * shape[1], south + 1000 * shape[0])
    return FileGrid(from_bounds(shape, bounds, crs, metres=1), flip_rows=True)
