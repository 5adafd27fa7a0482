"""Digits that bounce around a square, in the manner of Moving MNIST (Srivastava et al., 2015)."""

import gzip
import io
import zipfile
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from raincast import MARSHALL_PALMER
from raincast.scans import NO_ECHO, Field
from raincast_service.datasets import outputs
from raincast_service.errors import UnreadableFile
from raincast_service.ingest import Grid
from raincast_service.products.netcdf import writers

SIDE, GLYPH = 64, 28
WHITE_DBZ = 70  # what the papers' networks take for 1
FIRST_DAY, STEP = datetime(2000, 1, 1, tzinfo=UTC), timedelta(minutes=5)
IDX_HEADER = 16  # bytes: a magic number and three sizes

Glyphs = NDArray[np.uint8]  # (n, 28, 28), white on black


def draw_glyphs(count: int, rng: np.random.Generator) -> Glyphs:
    """Printed digits of random size, weight and tilt."""
    glyphs, side = [], 4 * GLYPH
    for _ in range(count):
        image, font = Image.new("L", (side, side)), ImageFont.load_default(int(rng.integers(85, 115)))
        middle, digit, stroke = (side / 2, side / 2), str(rng.integers(10)), int(rng.integers(4))
        ImageDraw.Draw(image).text(middle, digit, 255, font, anchor="mm", stroke_width=stroke)
        glyphs.append(np.asarray(image.rotate(rng.uniform(-20, 20)).reduce(4)))
    return np.stack(glyphs)


def read_mnist(path: Path) -> Glyphs:
    """An idx file of images, or the training images of Keras's mnist.npz."""
    data = path.read_bytes()
    try:
        if data.startswith(b"PK"):
            glyphs = np.load(io.BytesIO(data))["x_train"]
        else:
            data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
            shape = np.frombuffer(data, ">u4", 3, offset=4)
            glyphs = np.frombuffer(data, np.uint8, offset=IDX_HEADER).reshape(shape)
        if len(glyphs) and glyphs.shape[1:] == (GLYPH, GLYPH) and glyphs.dtype == np.uint8:
            return glyphs
    except ValueError, KeyError, EOFError, OSError, zlib.error, zipfile.BadZipFile:
        pass
    raise UnreadableFile(f"{path} holds no 28x28 images: give train-images-idx3-ubyte[.gz] or mnist.npz")


def sequence(glyphs: Glyphs, frames: int, rng: np.random.Generator) -> Field:
    """(time, y, x) dBZ. Each glyph starts anywhere, and moves 3 to 5 pixels a frame in any direction."""
    brightness, room = np.zeros((frames, SIDE, SIDE), np.uint8), SIDE - GLYPH
    for glyph in glyphs:
        angle = rng.uniform(0, 2 * np.pi)
        velocity = rng.uniform(3, 5) * np.array([np.sin(angle), np.cos(angle)])
        straight = rng.uniform(0, room, 2) + np.arange(frames)[:, None] * velocity
        corners = np.rint(room - np.abs(straight % (2 * room) - room)).astype(int)  # mirrored at the walls
        for frame, (top, left) in zip(brightness, corners, strict=True):
            place = frame[top : top + GLYPH, left : left + GLYPH]
            np.maximum(place, glyph, out=place)
    return np.where(brightness, brightness * np.float32(WHITE_DBZ / 255), np.float32(NO_ECHO))


def write(folder: Path, sequences: int, frames: int, count: int, mnist: Path | None, seed: int) -> str:
    """One NetCDF file for each sequence of `count` digits. Returns where the digits came from."""
    rng = np.random.default_rng(seed)
    glyphs = read_mnist(mnist) if mnist else draw_glyphs(1000, rng)
    origin = f"digits of {mnist.name}" if mnist else "digits drawn from Pillow's font, not MNIST"
    folder.mkdir(parents=True, exist_ok=True)
    starts = (FIRST_DAY + timedelta(days=number) for number in range(sequences))
    paths = {start: folder / f"digits_{start:%Y%m%d}.nc" for start in starts}
    for path in paths.values():
        outputs.check(path, outputs.DIGITS)
    for start, path in paths.items():
        scans = sequence(rng.choice(glyphs, count), frames, rng)
        with outputs.writing(path) as part:
            writers.write_frames(
                part,
                ((start + step * STEP, dbz) for step, dbz in enumerate(scans)),
                grid=Grid.plain((SIDE, SIDE), 1),
                zr=MARSHALL_PALMER,
                attributes={"comment": f"Not weather: bouncing {origin}"},
            )
    return origin
