"""What GDAL does not know of Japan's GRIB2: its parameters, its product templates and run-length packing."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raincast_service.errors import UnreadableFile, UnsupportedFormat
from raincast_service.ingest.readers.grib.sections import (
    BITMAP,
    DATA,
    GRID,
    IDENTIFICATION,
    NO_BITMAP,
    PACKING,
    PRODUCT,
    Sections,
    signed,
)

_TOKYO, _RUN_LENGTH = 34, 200
# These start as template 4.8 does, and go on to say which radars were working.
_INTERVALS = (50008, 50009, 50011)
REPRESENTATIVE = 196  # its own statistic: a rate that stands for the interval
# By category and number.
_PARAMETERS = {
    (1, 200): ("precipitation_1h", "mm"),
    (1, 201): ("precipitation_intensity_10min", "mm/h"),
    (1, 202): ("precipitation_10min", "mm"),
    (1, 203): ("precipitation_intensity", "mm/h"),
}


def is_jma(field: Sections) -> bool:
    return int.from_bytes(field[IDENTIFICATION][5:7]) == _TOKYO


def is_run_length(field: Sections) -> bool:
    return int.from_bytes(field[PACKING][9:11]) == _RUN_LENGTH


def standard(field: Sections) -> Sections:
    """The field with the WMO's product template in place of a local one."""
    product = field[PRODUCT]
    if not (is_jma(field) and int.from_bytes(product[7:9]) in _INTERVALS):
        return field
    return field | {PRODUCT: memoryview(struct.pack(">IBHH", 58, PRODUCT, 0, 8) + product[9:58])}


def stand_in(field: Sections) -> bytes:
    """A message from which GDAL can tell the field's grid and name. A run-length field in it is all zeros."""
    if is_run_length(field):
        packing = struct.pack(">IB4sH10x", 21, PACKING, bytes(field[PACKING][5:9]), 0)
        field = field | {PACKING: memoryview(packing), DATA: memoryview(struct.pack(">IB", 5, DATA))}
    body = b"".join(field[number] for number in sorted(field))
    return b"GRIB" + struct.pack(">3xBQ", 2, len(body) + 20) + body + b"7777"


def tags(field: Sections) -> dict[str, str]:
    """In place of GDAL's, for a local parameter."""
    if not is_jma(field) or not (known := _PARAMETERS.get((field[PRODUCT][9], field[PRODUCT][10]))):
        return {}
    return {"GRIB_ELEMENT": known[0], "GRIB_COMMENT": "", "GRIB_UNIT": f"[{known[1]}]"}


def run_length_values(field: Sections, shape: tuple[int, int]) -> NDArray[Any]:
    """(y, x) values by template 5.200. Each run is a level, and then the digits of how often it repeats."""
    grid, packing = field[GRID], field[PACKING]
    bits, top, count = struct.unpack_from(">BHH", packing, 11)
    if bits != 8 or int.from_bytes(grid[12:14]) or grid[71] or field[BITMAP][5] != NO_BITMAP:
        raise UnsupportedFormat(
            "run-length packing is read as JMA writes it: in 8 bits and with no bitmap, on a grid of "
            "latitude and longitude that starts in the north-west"
        )
    values = np.frombuffer(packing, ">u2", count, 17) / 10.0 ** signed(packing[16:17])
    table = np.append(np.nan, values).astype(np.float32)  # level 0 is not observed

    codes = np.frombuffer(field[DATA][5:], np.uint8)
    is_level = codes <= top
    starts, digits = np.flatnonzero(is_level), np.flatnonzero(~is_level)
    runs = np.searchsorted(starts, digits) - 1
    with np.errstate(over="ignore", invalid="ignore"):  # the least significant digit comes first
        repeats = (codes[digits] - (top + 1.0)) * (255.0 - top) ** (digits - starts[runs] - 1)
    lengths = 1 + np.bincount(runs, repeats, len(starts))
    if lengths.sum() != shape[0] * shape[1] or top > count:
        raise UnreadableFile("the runs of the GRIB field do not fill its grid; it is damaged")
    return np.repeat(table[codes[starts]], lengths.astype(np.intp)).reshape(shape)
