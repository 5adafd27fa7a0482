"""HDF5: the check that every such file passes before any of its data is read, and which reader it is for."""

import io
import math
from collections.abc import Iterator

import h5py

from raincast_service.errors import UnsupportedFormat
from raincast_service.ingest.formats import volume
from raincast_service.ingest.limits import MAX_CHUNK_BYTES, MAX_OBJECTS, at_most
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers import knmi, netcdf, odim
from raincast_service.ingest.settings import ReadSettings


def read(data: bytes, settings: ReadSettings) -> Iterator[Raster]:
    with h5py.File(io.BytesIO(data)) as file:
        check_self_contained(file)
        if "what" in file and "scan0" in file:
            yield from volume("gamic", data, settings)
            return
        if reader := odim.read if odim.is_odim(file) else knmi.read if knmi.is_knmi(file) else None:
            yield from reader(file, settings)
            return
    yield from netcdf.read(data, settings)


def check_self_contained(file: h5py.File) -> None:
    """Refuse the features by which HDF5 returns the content of other files, even when opened from memory."""
    links: list[tuple[bytes, int]] = []

    def note(name: bytes, info: h5py.h5l.LinkInfo) -> bool | None:
        links.append((name, info.type))
        return len(links) > MAX_OBJECTS or None  # anything but None ends the walk

    file.id.links.visit(note, info=True)
    at_most(MAX_OBJECTS, len(links), "or more groups and datasets")
    for name, kind in links:
        if kind != h5py.h5l.TYPE_HARD:
            raise _refusal(name, "a link")
        item = h5py.h5o.open(file.id, name)
        if isinstance(item, h5py.h5d.DatasetID):
            creation = item.get_create_plist()
            if creation.get_external_count():
                raise _refusal(name, "in external storage")
            if creation.get_layout() == h5py.h5d.VIRTUAL:
                raise _refusal(name, "a virtual dataset")
            if creation.get_layout() == h5py.h5d.CHUNKED:
                size = math.prod(creation.get_chunk()) * item.get_type().get_size()
                at_most(MAX_CHUNK_BYTES, size, "bytes in one chunk")


def _refusal(name: bytes, what: str) -> UnsupportedFormat:
    return UnsupportedFormat(
        f"{name.decode(errors='replace')[:100]!r} is {what}; an HDF5 file must hold all of its data itself"
    )
