"""What the ODIM and KNMI readers both ask of HDF5 groups."""

import re
from datetime import datetime
from typing import Any

import h5py
import numpy as np

from raincast_service.errors import UnsupportedFormat
from raincast_service.ingest.encoding import Encoding
from raincast_service.ingest.limits import check_size
from raincast_service.ingest.placement import FileGrid
from raincast_service.ingest.raster import Raster


def attribute(group: h5py.Group | None, name: str) -> Any:
    """A number or a `str`, whether it is stored as bytes or in an array of one. None if it is absent."""
    if group is None or name not in group.attrs:
        return None
    value = np.ravel(group.attrs[name])[0]
    return value.decode(errors="replace").strip("\0 ") if isinstance(value, bytes) else value


def numbered(group: h5py.Group, prefix: str) -> list[str]:
    names = [name for name in group if re.fullmatch(rf"{prefix}\d+", name)]
    return sorted(names, key=lambda name: int(name.removeprefix(prefix)))


def check_image(data: h5py.Dataset, scans: int = 1) -> None:
    if data.ndim != 2 or data.dtype.kind not in "iuf":
        raise UnsupportedFormat(f"{data.name} holds {data.shape} of {data.dtype}; 2-D numbers are needed")
    check_size(*data.shape, scans=scans)


def raster_of(
    data: h5py.Dataset, encoding: Encoding, placement: FileGrid, time: datetime | None, period: float | None
) -> Raster:
    chunk_rows = data.chunks[0] if data.chunks else 1
    return Raster(
        lambda rows, cols: [data[rows, cols]], encoding, placement, time, data.name, period, chunk_rows
    )
