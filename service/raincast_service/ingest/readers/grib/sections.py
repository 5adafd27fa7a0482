"""The sections of GRIB2 messages. They are read here where GDAL is lax, wrong or wasteful of memory."""

import io
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

from raincast_service.errors import UnreadableFile, UnsupportedFormat
from raincast_service.geo.grid import Grid
from raincast_service.ingest.encoding import as_written
from raincast_service.ingest.limits import MAX_OBJECTS, MAX_SENT_PIXELS, at_most
from raincast_service.ingest.readers import png

Sections = dict[int, memoryview]  # those that hold for one field, by their number
Values = Callable[[slice, slice], list[NDArray[Any]]]  # of some rows and columns
IDENTIFICATION, GRID, PRODUCT, PACKING, BITMAP, DATA = 1, 3, 4, 5, 6, 7

_PNG_PACKING, NO_BITMAP = 41, 255
_FROM_EAST, _FROM_SOUTH = 0x80, 0x40  # bits of the scanning mode
# By grid template: the octet of the first point's latitude and longitude, and that of the scanning mode.
_OCTETS = {0: (47, 72), 10: (39, 60), 20: (39, 65), 30: (39, 65), 31: (39, 65), 140: (39, 64)}


def fields(data: bytes) -> list[Sections]:
    """Each field's sections. It refuses two faults that GDAL lets through: a message that is cut off, which
    GDAL skips, and fields on several grids, which GDAL puts on the grid of the first.
    """
    start, found = 0, []
    while start >= 0:
        end = start + int.from_bytes(data[start + 8 : start + 16])
        if end <= start or data[end - 4 : end] != b"7777":
            raise UnreadableFile("a GRIB message is cut off, or is not of edition 2; send the file whole")
        at, sections = start + 16, {}
        while at < end - 4:
            length, number = struct.unpack_from(">IB", data, at)
            if not 5 <= length <= end - 4 - at:
                raise UnreadableFile("the sections of a GRIB message do not add up; it is damaged")
            sections[number], at = memoryview(data)[at : at + length], at + length
            if number == DATA:
                found.append(dict(sections))
                at_most(MAX_OBJECTS, len(found), "or more GRIB fields")
        start = data.find(b"GRIB", end)
    for field in found:
        # The grid and the packing each say how many values to make room for.
        at_most(MAX_SENT_PIXELS, max(map(int.from_bytes, (field[GRID][6:10], field[PACKING][5:9]))), "pixels")
        if field[GRID] != found[0][GRID]:
            raise UnsupportedFormat("the GRIB fields are on several grids; split them with `grib_copy`")
    return found


def anchored(field: Sections, grid: Grid) -> Grid:
    """The grid, moved so that its first point is where the file says.

    GDAL is out by a whole grid if that point is in the east or, on a projected grid, in the north.
    """
    if not (octets := _OCTETS.get(int.from_bytes(field[GRID][12:14]))):
        return grid
    row, col = grid.rows_cols(
        *(signed(field[GRID][at - 1 : at + 3]) / 1e6 for at in (octets[0], octets[0] + 4))
    )
    mode, (last_row, last_col) = field[GRID][octets[1] - 1], (size - 1 for size in grid.shape)
    if not mode & _FROM_SOUTH and abs(row - last_row) < 1:
        grid = grid.model_copy(update={"y0": grid.y0 - last_row * grid.dy})
    if mode & _FROM_EAST and abs(col) < 1:
        grid = grid.model_copy(update={"x0": grid.x0 - last_col * grid.dx})
    return grid.measured()


def png_values(field: Sections, shape: tuple[int, int]) -> Values | None:
    """The values of a field that is one grey PNG from the north-west, as MRMS is. None for any other.

    Pillow holds 2 bytes for each pixel where GDAL holds 12, however few of them are wanted.
    """
    grid, packing, image = field[GRID], field[PACKING], bytes(field[DATA][5:])
    if int.from_bytes(packing[9:11]) != _PNG_PACKING or not (bits := packing[19]):
        return None
    in_order = int.from_bytes(grid[12:14]) == 0 and grid[71] == 0
    same_layout = struct.unpack_from(">IIBB", image, 16) == (*shape[::-1], bits, 0)
    if not (in_order and same_layout and bits in (8, 16) and field[BITMAP][5] == NO_BITMAP):
        PngImageFile(io.BytesIO(image)).verify()  # GDAL would return values from one that it failed to decode
        return None
    reference = as_written(np.frombuffer(packing[11:15], ">f4")[0])
    values = (reference + np.arange(2**bits) * 2.0 ** signed(packing[15:17])) / 10.0 ** signed(packing[17:19])
    table, codes = values.astype(np.float32), png.load(image)
    return lambda rows, cols: [table[np.asarray(codes.crop((cols.start, rows.start, cols.stop, rows.stop)))]]


def signed(octets: memoryview) -> int:
    """GRIB's first bit is the sign, and the rest are the magnitude."""
    sign, magnitude = divmod(int.from_bytes(octets), 2 ** (8 * len(octets) - 1))
    return -magnitude if sign else magnitude
