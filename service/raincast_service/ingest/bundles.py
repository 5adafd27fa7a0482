"""Compressed files, and tar archives."""

import bz2
import io
import tarfile
from collections.abc import Iterator

from isal import igzip

from raincast_service.ingest.limits import MAX_BYTES, MAX_OBJECTS, at_most

COMPRESSED = (b"\x1f\x8b", b"BZh")


def decompressed(data: bytes, room: int = MAX_BYTES) -> bytes:
    """`room` is what is left of the limit, where other files count towards it too."""
    at_most(MAX_BYTES, len(data), "bytes")
    if data.startswith(COMPRESSED):
        with (bz2.open if data.startswith(b"BZh") else igzip.open)(io.BytesIO(data)) as file:
            data = file.read(room + 1)
    at_most(MAX_BYTES, MAX_BYTES - room + len(data), "or more bytes once decompressed")
    return data


def members(archive: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and decompressed content of each plain file in a tar archive. Nothing is written to disk."""
    room = MAX_BYTES
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
        for count, member in enumerate(tar, 1):
            at_most(MAX_OBJECTS, count, "or more members")
            at_most(MAX_BYTES, MAX_BYTES - room + member.size, "or more bytes once unpacked")
            if member.isfile() and (file := tar.extractfile(member)):
                data = decompressed(file.read(), room)
                room -= len(data)
                yield member.name, data
