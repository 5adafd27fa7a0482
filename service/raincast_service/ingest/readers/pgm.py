"""PGM images, and what FMI writes in their comments. Pillow would stretch any maximum but 255 and 65535."""

import re
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raincast.georef.projection import from_lon_lat
from raincast_service.errors import SettingNeeded, UnreadableFile
from raincast_service.ingest.limits import check_size
from raincast_service.ingest.placement import FileGrid, from_bounds

_HEADER = re.compile(rb"P([25])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,9})" * 3 + rb"\s")
_FMI_EARTH = "+R=6371288"  # FMI's files do not state their sphere


def load(data: bytes) -> tuple[NDArray[Any], dict[str, str]]:
    """The (y, x) numbers, and the comments of the form `# name value`."""
    if not (header := _HEADER.match(data, 0, 2**16)):
        raise UnreadableFile("the PGM header is cut off or damaged; send the file whole")
    kind, cols, rows, maximum = map(int, header.groups())
    check_size(rows, cols)
    dtype, body = np.dtype("u1" if maximum < 256 else ">u2"), memoryview(data)[header.end() :]
    size = rows * cols * dtype.itemsize
    if kind == 2:
        pixels = np.fromstring(bytes(body), np.int32, sep=" ")
    else:  # a line end may follow the pixels
        pixels = np.frombuffer(body[:size] if body[size:] in (b"\n", b"\r\n") else body, dtype)
    if pixels.size != rows * cols or not 0 <= pixels.min() <= pixels.max() <= maximum < 65536:
        raise UnreadableFile(
            f"the PGM does not hold the {rows}x{cols} values up to {maximum} that it declares; send it whole"
        )
    comments = re.findall(r"# *(\w+)[ \t]+([^\r\n]*\S)", header[0].decode("latin-1"))
    return pixels.astype(dtype, copy=False).reshape(rows, cols), dict(comments)


def observed_at(comments: dict[str, str]) -> datetime | None:
    if "obstime" not in comments:
        return None
    return datetime.strptime(comments["obstime"].ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=UTC)


def place(comments: dict[str, str], shape: tuple[int, int], crs: str | None) -> FileGrid:
    """`bottomleft` and `topright` are the outer corners, as longitude and latitude."""
    if not crs and comments.get("type") == "stereographic":
        lon, lat, true = (float(comments[n]) for n in ("centrallongitude", "centrallatitude", "truelatitude"))
        crs = f"+proj=stere +lon_0={lon} +lat_0={lat} +lat_ts={true} {_FMI_EARTH}"
    if not (crs and {"bottomleft", "topright"} <= comments.keys()):
        raise SettingNeeded("the image does not say where its pixels are")
    lons, lats = np.array([comments[name].split() for name in ("bottomleft", "topright")], float).T
    (west, east), (south, north) = from_lon_lat(crs).transform(lons, lats)
    return FileGrid(from_bounds(shape, (west, south, east, north), crs))
