"""Rain rates as pictures, in one palette for every picture that the product draws."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from raincast.scans import Field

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

_HATCH, _INK = "#a0a0a0", "#000000"
_COLOURS = (DRY, *PALETTE.values(), UNOBSERVED, _HATCH, _INK)
_RGB = [channel for colour in _COLOURS for channel in ImageColor.getrgb(colour)]
_SIDES = (400, 1200)  # a captioned picture is scaled by whole factors towards this range
_BAR = 44


def rain_image(mm_h: Field) -> Image.Image:
    """A palette image, pixel for pixel. Dry is transparent. Unobserved is hatched, unlike any rain."""
    # A rate that went through dBZ can be a hair under the round number that was sent.
    classes = np.digitize(mm_h, np.array(list(PALETTE), np.float32) * (1 - 1e-5)).astype(np.uint8)
    unobserved = np.isnan(mm_h)
    classes[unobserved] = _COLOURS.index(UNOBSERVED)
    rows, cols = (np.arange(size) % 8 for size in mm_h.shape)
    classes[unobserved & (rows[:, None] == cols)] = _COLOURS.index(_HATCH)
    image = Image.fromarray(classes)
    image.putpalette(_RGB)
    image.info["transparency"] = _COLOURS.index(DRY)
    return image


def captioned(mm_h: Field, caption: str) -> Image.Image:
    """An opaque picture of a size to look at, with the caption and the legend under it."""
    shrink = -(-max(mm_h.shape) // _SIDES[1])
    for axis in (0, 1):  # the maximum of each block, so that small cells stay in the picture
        mm_h = np.fmax.reduceat(mm_h, np.arange(0, mm_h.shape[axis], shrink), axis)
    grow = -(-_SIDES[0] // max(mm_h.shape))
    rain = rain_image(mm_h.repeat(grow, 0).repeat(grow, 1))
    picture = Image.new("P", (max(rain.width, _SIDES[0]), rain.height + _BAR))
    picture.putpalette(_RGB)
    picture.paste(rain)
    draw, ink, top = ImageDraw.Draw(picture), _COLOURS.index(_INK), rain.height
    draw.rectangle((0, 0, rain.width - 1, top - 1), outline=_COLOURS.index(_HATCH))
    draw.text((4, top + 2), caption, ink)
    for place, label in enumerate([*(f"{rate:g}" for rate in PALETTE), "no data"]):
        left = 40 + 34 * place
        draw.rectangle((left, top + 18, left + 33, top + 27), place + 1)
        draw.text((left, top + 29), label, ink)
    draw.text((4, top + 29), "mm/h", ink)
    return picture


def write_loop(
    target: Path | str | IO[bytes], frames: Iterable[tuple[str, Field]], *, frame_ms: int = 400
) -> None:
    """An endless GIF of (caption, mm/h) frames."""
    first, *rest = (captioned(mm_h, caption) for caption, mm_h in frames)
    first.save(target, "GIF", save_all=True, append_images=rest, duration=frame_ms, loop=0)
