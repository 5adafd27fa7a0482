"""Loads a PNG, and refuses one that Pillow would change or complete without a word."""

import io
import math
import struct
import zlib
from itertools import accumulate

from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from raincast_service.errors import UnreadableFile, UnsupportedFormat
from raincast_service.ingest.limits import check_size

_GREY, _PALETTE = 0, 3
_CHANNELS = {_GREY: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}  # by the header's colour type
_ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))


def load(data: bytes) -> Image.Image:
    tag, cols, rows, depth, colour_type, interlaced = struct.unpack_from(">4sIIBBxxB", data, 12)
    if tag != b"IHDR":
        raise UnreadableFile("the PNG does not start with its header; it is damaged")
    check_size(rows, cols)
    # Pillow drops the low byte of 16-bit colour, and stretches grey of fewer than 8 bits.
    if not (depth == 8 or colour_type == _PALETTE or (depth, colour_type) == (16, _GREY)):
        kind = "grey" if colour_type == _GREY else "colour or grey with alpha"
        raise UnsupportedFormat(
            f"the PNG is {depth}-bit {kind}; send 8- or 16-bit grey, a palette or 8-bit colour"
        )
    PngImageFile(io.BytesIO(data)).verify()  # loading alone ignores the checksums of the pixels
    image = PngImageFile(io.BytesIO(data))
    if image.size != (cols, rows):
        raise UnreadableFile("the PNG has two headers; it is damaged")
    if image.is_animated:
        raise UnsupportedFormat("the PNG is an animation; send one scan in each file")
    image.load()
    # Pillow leaves rows that the file lacks at zero, which would read as dry.
    if interlaced or not any(image.crop((0, rows - 1, cols, rows)).tobytes()):
        bits = depth * _CHANNELS[colour_type]
        needed = sum(
            len(range(top, rows, down)) * (1 + math.ceil(len(range(left, cols, across)) * bits / 8))
            for top, left, down, across in (_ADAM7 if interlaced else [(0, 0, 1, 1)])
        )
        if not _inflates_to(_pixel_stream(data), needed):
            raise UnreadableFile(f"the PNG holds fewer than the {rows} rows that it declares; send it whole")
    return image


def _inflates_to(stream: bytes, needed: int) -> bool:
    inflater, piece = zlib.decompressobj(), 2**13  # a piece inflates to 8 MB at most
    sizes = (
        len(inflater.decompress(stream[start : start + piece])) for start in range(0, len(stream), piece)
    )
    return any(total >= needed for total in accumulate(sizes))


def _pixel_stream(data: bytes) -> bytes:
    parts, start, tag = [], 8, b""
    while tag != b"IEND":
        size, tag = struct.unpack_from(">I4s", data, start)
        if tag == b"IDAT":
            parts.append(data[start + 8 : start + 8 + size])
        start += size + 12
    return b"".join(parts)
