"""Fields as pictures, in one set of colours for everything that the product draws."""

import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, PngImagePlugin

from raincast.scans import Field
from raincast_service.tiles import Packing

Classes = NDArray[np.uint8]

# Each colour, from its rate in mm/h up. Each is darker than the last, so the order needs no sense of hue.
PALETTE = {
    0.1: "#e3f2a0",
    0.5: "#a8dfa0",
    1.0: "#62c6ae",
    2.0: "#2fa5bd",
    5.0: "#2580bd",
    10.0: "#3b56b0",
    20.0: "#5a2f96",
    30.0: "#5c1060",
    50.0: "#30041f",
}
DRY = "#ffffff"
UNOBSERVED = "#c4c4c4"

_CHANCES = ("#fdf0b0", "#fdd581", "#fbb660", "#f4944d", "#e57247", "#cd534b", "#aa3b52", "#7f2a55", "#511c4c")
_DAY_MM = (0.1, 1, 2, 5, 10, 20, 30, 50, 100)  # a day brings more than a forecast's hour
_GREYS = ("#f0f0f0", "#dcdcdc", "#c8c8c8", "#b0b0b0", "#969696", "#7c7c7c", "#626262", "#484848", "#2e2e2e")
_DOUBTS = (
    "#9aa3af",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
    "#7f5539",
    "#d55e00",
    "#3d405b",
)

STALE = "OUT OF DATE"

_HATCH, _INK, _PAPER = "#8a8a8a", "#000000", "#fefefe"  # the last is a white that is not transparent
_COLOURS = (DRY, *PALETTE.values(), UNOBSERVED, _HATCH, _INK, _PAPER)
_UNOBSERVED = _COLOURS.index(UNOBSERVED)
_ALPHA = bytes([0, *[255] * len(PALETTE), 110, 150])  # a map shows through what was not observed
_SIDES = (400, 1200)  # a captioned picture is scaled by whole factors towards this range
_BAR = 44

DATA_GAIN, DATA_NODATA = 0.01, 65535
_DATA = Packing("<u2", round(1 / DATA_GAIN))


@dataclass(frozen=True)
class Scale:
    """Up to nine colours, each from its value up. Below the first is transparent."""

    units: str
    colours: dict[float, str]

    def classes(self, values: Field) -> Classes:
        classes = np.isnan(values) * np.uint8(_UNOBSERVED)
        for edge in self.colours:
            # A rate that went through dBZ can be a hair under the round number that was sent.
            classes += values >= edge * (1 - 1e-5)
        return classes

    def image(self, classes: Classes, *, stale: bool = False) -> Image.Image:
        """A palette image, pixel for pixel. Dry is transparent. Unobserved is hatched, unlike any rain.

        A stale one has a label in its corner, because whoever looks at a map sees no header.
        """
        rows, cols = classes.shape
        stripes = _stripes(cols)
        hatch = (classes == _UNOBSERVED) & np.tile(stripes, (-(-rows // len(stripes)), 1))[:rows]
        image = Image.fromarray(classes + hatch)
        image.putpalette(self.rgb)
        image.info["transparency"] = _ALPHA
        if stale:
            image.paste(_stale_label())
        return image

    @cached_property
    def rgb(self) -> bytes:
        colours = (DRY, *self.colours.values(), *_COLOURS[len(self.colours) + 1 :])
        return bytes(channel for colour in colours for channel in ImageColor.getrgb(colour))


RATE = Scale("mm/h", PALETTE)
SCALES = {
    "rain_rate": RATE,
    "accumulation": Scale("mm", PALETTE),
    "probability": Scale("1", {tenths / 10: colour for tenths, colour in enumerate(_CHANCES, 1)}),
    "past": Scale("mm", dict(zip(_DAY_MM, PALETTE.values(), strict=True))),
    "covered": Scale("1", {tenths / 10: colour for tenths, colour in enumerate(_GREYS, 1)}),
    "doubts": Scale("1", dict(enumerate(_DOUBTS, 1))),
}


@lru_cache(maxsize=16)
def _stripes(cols: int) -> NDArray[np.bool_]:
    return np.arange(8)[:, None] == np.arange(cols) % 8


@cache
def _stale_label() -> Image.Image:
    label = Image.new("P", (76, 14), _COLOURS.index(_INK))
    ImageDraw.Draw(label).text((38, 7), STALE, _COLOURS.index(_PAPER), anchor="mm")
    return label


def rain_image(mm_h: Field) -> Image.Image:
    return RATE.image(RATE.classes(mm_h))


def png(image: Image.Image, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1, **options)
    return file.getvalue()


def image_png(values: Field, scale: Scale, stale: bool) -> bytes:
    return png(scale.image(scale.classes(values), stale=stale))


def data_png(values: Field, scale: Scale, stale: bool = False) -> bytes:
    """16-bit grey, with its scale in text chunks, and one more if it is stale."""
    chunks = PngImagePlugin.PngInfo()
    for name, value in {"units": scale.units, "gain": DATA_GAIN, "offset": 0, "nodata": DATA_NODATA}.items():
        chunks.add_text(name, str(value))
    if stale:
        chunks.add_text("stale", "true")
    return png(Image.fromarray(_DATA.pack(values)), pnginfo=chunks)


def caption(time: int, issued: int | None = None) -> str:
    kind = "observed" if issued is None else f"forecast +{(time - issued) / 60:g} min"
    return f"{datetime.fromtimestamp(time, UTC):%F %H:%M} UTC, {kind}"


def captioned(mm_h: Field, caption: str, *, stale: bool = False) -> Image.Image:
    """An opaque picture of a size to look at, with the caption and the legend under it."""
    shrink = -(-max(mm_h.shape) // _SIDES[1])
    mm_h = _maxima(_maxima(mm_h, shrink).T, shrink).T  # so that small cells stay in the picture
    grow = -(-_SIDES[0] // max(mm_h.shape))
    rain = rain_image(mm_h.repeat(grow, 0).repeat(grow, 1))
    picture = Image.new("P", (max(rain.width, _SIDES[0]), rain.height + _BAR))
    picture.putpalette(RATE.rgb)
    picture.paste(rain)
    draw, ink, top = ImageDraw.Draw(picture), _COLOURS.index(_INK), rain.height
    draw.rectangle((0, 0, rain.width - 1, top - 1), outline=_COLOURS.index(_HATCH))
    draw.text((4, top + 2), caption, ink)
    if stale:
        picture.paste(_stale_label(), (_SIDES[0] - 80, top + 2))
    for place, label in enumerate([*(f"{rate:g}" for rate in PALETTE), "no data"]):
        left = 40 + 34 * place
        draw.rectangle((left, top + 18, left + 33, top + 27), place + 1)
        draw.text((left, top + 29), label, ink)
    draw.text((4, top + 29), "mm/h", ink)
    return picture


def _maxima(values: Field, rows: int) -> Field:
    """Of each so many rows, and NaN only where all are."""
    maxima = values[::rows].copy(order="K")
    for first in range(1, rows):
        others = values[first::rows]
        np.fmax(maxima[: len(others)], others, out=maxima[: len(others)])
    return maxima


def is_captioned(file: bytes) -> bool:
    """Whether a PNG or GIF that starts so is one of `captioned` pictures: opaque, and in their colours."""
    with suppress(OSError, ValueError, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(file), formats=("PNG", "GIF"))  # which decodes no pixel
        if image.palette and "transparency" not in image.info:
            rgb = bytes(image.palette.palette)
            colours = {f"#{rgb[start : start + 3].hex()}" for start in range(0, len(rgb), 3)}
            return colours >= {*PALETTE.values(), UNOBSERVED, _HATCH}
    return False


def write_loop(target: Path | str | IO[bytes], pictures: Iterable[Image.Image]) -> None:
    """An endless GIF of `captioned` pictures."""
    first, *rest = pictures
    first.save(target, "GIF", save_all=True, append_images=rest, duration=400, loop=0)
