"""PNG images: grey levels or palette indices through a scale, colours through a legend."""

import io
import math
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from raincast.scans import NO_ECHO, Field
from raincast_service.errors import SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.ingest.encoding import Encoding, Frame
from raincast_service.ingest.limits import check_size
from raincast_service.ingest.placement import from_settings
from raincast_service.ingest.scales import scale_encoding
from raincast_service.ingest.settings import PngSettings, ReadSettings

_GREY, _PALETTE = 0, 3
_CHANNELS = {_GREY: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}  # by the header's colour type
_ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))
_MAX_STRAY = 0.1  # share of the pixels that may be borders, labels and other colours not in the legend


def read(data: bytes, settings: ReadSettings) -> Frame:
    png = settings.png or PngSettings()
    image = _load(data)
    clear: NDArray[np.bool_] | None
    if png.legend:
        encoding = Encoding(settings.unit("a legend does not say what its values measure"))
        values = np.array([[np.nan if value is None else value for value in png.legend.values()]])
        levels = encoding.dbz(values, settings.period_seconds)[0]
        dbz, clear = _through_legend(image, [int(colour[1:], 16) for colour in png.legend], levels)
        # An overlay whose legend has no colour for dry weather leaves that transparent.
        transparent = png.transparent or ("unobserved" if (levels <= 0).any() else "dry")
    else:
        stored, clear = _stored(image, png)
        encoding = scale_encoding(settings, "a PNG does not say what its numbers mean")
        if png.scale and (image.mode == "I;16") != (png.scale == "nowcastnet"):
            raise SettingNeeded(
                f"the scale {png.scale!r} is for another bit depth; set `png.gain` and `png.offset`"
            )
        dbz = encoding.dbz(stored, settings.period_seconds)
        transparent = png.transparent or "unobserved"
    if clear is not None:
        dbz[clear] = NO_ECHO if transparent == "dry" else np.nan
    grid = from_settings((image.height, image.width), settings, "a PNG does not say how large its pixels are")
    return Frame(None, dbz, grid, encoding.unit.quantity, None)


def _load(data: bytes) -> Image.Image:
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
        if len(zlib.decompressobj().decompress(_pixel_stream(data), needed)) < needed:
            raise UnreadableFile(f"the PNG holds fewer than the {rows} rows that it declares; send it whole")
    return image


def _pixel_stream(data: bytes) -> bytes:
    parts, start, tag = [], 8, b""
    while tag != b"IEND":
        size, tag = struct.unpack_from(">I4s", data, start)
        if tag == b"IDAT":
            parts.append(data[start + 8 : start + 8 + size])
        start += size + 12
    return b"".join(parts)


def _stored(image: Image.Image, png: PngSettings) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """The stored numbers, and where the image is transparent."""
    if image.mode in ("L", "I;16"):
        stored = np.asarray(image)
        return stored, stored == image.info["transparency"] if "transparency" in image.info else None
    red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
    if image.mode == "P" and png.palette == "index":
        return np.asarray(image), alpha == 0
    # A grey palette is read by brightness, since optimisers renumber the indices.
    if (((red != green) | (red != blue)) & (alpha > 0)).any():
        index = ", or `png.palette` to `index` if its indices are the stored values" * (image.mode == "P")
        raise SettingNeeded(f"the PNG is in colour; set `png.legend` to the value of each colour{index}")
    return red, alpha == 0


def _through_legend(image: Image.Image, colours: list[int], levels: Field) -> tuple[Field, NDArray[np.bool_]]:
    if image.mode == "I;16":
        raise SettingNeeded("the PNG is 16-bit grey, which has no colours for `png.legend`; set `png.gain`")
    rgba = np.asarray(image.convert("RGBA")).view(">u4")[..., 0]
    rgb, clear = rgba >> 8, (rgba & 0xFF) == 0
    entry_of = np.zeros(2**24, np.uint16)  # 0 is any colour that the legend lacks
    entry_of[colours] = np.arange(1, len(colours) + 1)
    entries = entry_of[rgb]
    stray = (entries == 0) & ~clear
    # A legend that matches nothing drawn is the wrong one, however little is drawn.
    if stray.mean() > _MAX_STRAY or stray.sum() > max((~clear).sum() / 2, stray.size / 100):
        found, counts = np.unique(rgb[stray], return_counts=True)
        commonest = ", ".join(f"#{colour:06x}" for colour in found[np.argsort(-counts)[:5]])
        raise SettingNeeded(
            f"{stray.mean():.0%} of the pixels have colours that `png.legend` lacks, mostly {commonest}; "
            "add them, with null for not observed"
        )
    return np.insert(levels, 0, np.nan)[entries], clear
