"""PNG, GIF and PGM images: grey levels or palette indices through a scale, colours through a legend."""

import io
import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.GifImagePlugin import GifImageFile

from raincast.scans import NO_ECHO
from raincast_service.errors import SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.ingest.encoding import Encoding
from raincast_service.ingest.limits import check_size
from raincast_service.ingest.placement import settle_place
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers import meteoswiss, pgm, png
from raincast_service.ingest.settings import PngSettings, ReadSettings, ScaleSettings
from raincast_service.ingest.settle import Stated, settle_encoding, settle_unit

ReadWindow = Callable[[slice, slice], list[NDArray[Any]]]

_MAX_STRAY = 0.1  # share of the pixels that may be borders, labels and other colours not in the legend
_STRIP_ROWS = 256


def read(data: bytes, settings: ReadSettings) -> Iterator[Raster]:
    settings.refuse("the file is an image", "variable", "level")
    comments: dict[str, str] = {}
    if data.startswith(b"P"):
        pixels, comments = pgm.load(data)
        image = Image.fromarray(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
    else:
        image = _load_gif(data) if data.startswith(b"GIF") else png.load(data)
    told = settings.png or PngSettings()
    stated, period = Stated("the image", np.dtype("u2" if image.mode == "I;16" else "u1")), None
    if settings.scaling().scale == "meteoswiss":
        units, period = meteoswiss.units_and_period(image.info.get("comment", b""), settings)
        stated = replace(stated, units=units, is_mean=True)
    stored, encoding = (
        _through_legend(image, told, settings) if told.legend else _through_scale(image, stated, settings)
    )
    if told.transparent:
        encoding = replace(encoding, masked=NO_ECHO if told.transparent == "dry" else math.nan)
    shape = (image.height, image.width)
    placement = settle_place(shape, lambda crs: pgm.place(comments, shape, crs), settings)
    yield Raster(stored, encoding, placement, pgm.observed_at(comments), period_seconds=period)


def _load_gif(data: bytes) -> Image.Image:
    cols, rows = struct.unpack_from("<HH", data, 6)
    check_size(rows, cols)
    image = GifImageFile(io.BytesIO(data))
    # Pillow fills in whatever the picture leaves of its canvas, which would read as dry.
    if image.tile[0][1] != (0, 0, cols, rows):
        raise UnreadableFile("the GIF's picture does not cover the size that it declares; it is damaged")
    if image.is_animated:
        raise UnsupportedFormat("the GIF is an animation; send one scan in each file")
    image.load()
    return image


def _through_scale(image: Image.Image, stated: Stated, settings: ReadSettings) -> tuple[ReadWindow, Encoding]:
    deep, scale = image.mode == "I;16", settings.scaling().scale
    encoding = settle_encoding(stated, settings)
    if scale and deep != (scale == "nowcastnet"):
        raise SettingNeeded(f"the scale {scale!r} is for another bit depth; set `gain` and `offset`")
    if image.mode not in ("P", "L", "I;16"):
        settings.refuse("the image has no palette", "png.palette")
    # A grey palette is read by brightness unless the sender says otherwise, since optimisers renumber it.
    by_index = image.mode == "P" and (scale == "meteoswiss" or settings.named("png.palette"))

    def stored(rows: slice, cols: slice) -> list[NDArray[Any]]:
        part = image.crop((cols.start, rows.start, cols.stop, rows.stop))
        if image.mode in ("L", "I;16") or (by_index and not image.has_transparency_data):
            numbers, clear = np.asarray(part), image.info.get("transparency")
            return [numbers if clear is None else np.ma.masked_equal(numbers, clear)]
        red, green, blue, alpha = map(np.asarray, part.convert("RGBA").split())
        if not by_index and (((red != green) | (red != blue)) & (alpha > 0)).any():
            index = ", or `png.palette` to `index` if its indices are the stored values" * (image.mode == "P")
            raise SettingNeeded(
                f"the image is in colour; set `png.legend` to the value of each colour{index}"
            )
        return [np.ma.masked_array(np.asarray(part) if by_index else red, alpha == 0)]

    return stored, encoding


def _through_legend(
    image: Image.Image, told: PngSettings, settings: ReadSettings
) -> tuple[ReadWindow, Encoding]:
    settings.refuse("`png.legend` gives the values", *ScaleSettings.model_fields)
    if image.mode == "I;16":
        raise SettingNeeded("the image is 16-bit grey, which has no colours for `png.legend`; set `gain`")
    legend = told.legend or {}
    values = [math.nan if value is None else value for value in legend.values()]
    encoding = Encoding(settle_unit("the legend", "", settings), table=(math.nan, *values))
    # An overlay whose legend has no colour for dry weather leaves that transparent.
    has_dry = (encoding.dbz(np.arange(len(values) + 1)[None], settings.period_seconds) <= 0).any()
    entries = _entries(image, [int(colour[1:], 16) for colour in legend])
    return lambda rows, cols: [entries[rows, cols]], replace(
        encoding, masked=math.nan if has_dry else NO_ECHO
    )


def _entries(image: Image.Image, colours: list[int]) -> NDArray[Any]:
    """Each pixel's place in the legend, from 1, or 0 for another colour. Transparent pixels are masked."""
    entry_of = np.zeros(2**24, np.uint16)
    entry_of[colours] = np.arange(1, len(colours) + 1)
    shape = (image.height, image.width)
    entries, clear, strays, sample = np.empty(shape, np.uint16), np.empty(shape, bool), 0, []
    for top in range(0, image.height, _STRIP_ROWS):
        rows = slice(top, min(top + _STRIP_ROWS, image.height))
        rgba = np.asarray(image.crop((0, top, image.width, rows.stop)).convert("RGBA")).view(">u4")[..., 0]
        rgb = rgba >> 8
        entries[rows], clear[rows] = entry_of[rgb], (rgba & 0xFF) == 0
        stray = rgb[(entries[rows] == 0) & ~clear[rows]]
        strays += stray.size
        sample.append(stray[:: stray.size // 10_000 + 1].copy())
    # The second test catches a wrong legend on an image that is mostly transparent.
    drawn = clear.size - np.count_nonzero(clear)
    if strays > _MAX_STRAY * clear.size or strays > max(drawn / 2, clear.size / 100):
        found, counts = np.unique(np.concatenate(sample), return_counts=True)
        commonest = ", ".join(f"#{colour:06x}" for colour in found[np.argsort(-counts)[:5]])
        raise SettingNeeded(
            f"{strays / clear.size:.0%} of the pixels have colours that `png.legend` lacks, "
            f"mostly {commonest}; add them, with null for not observed"
        )
    return np.ma.masked_array(entries, clear)
