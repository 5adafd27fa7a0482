"""Fields as they lie in Redis: compressed square tiles, so that a point costs the same on any grid.

A stack of (y, x) layers is one hash, with a field "layer/tile row/tile column" for each tile. A tile holds
little-endian values under zstd; whole numbers are first split into byte planes, which packs smooth fields
far better. All of this is part of the stored format.
"""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from typing import Literal, NamedTuple

import numpy as np
import zstandard
from numpy.typing import NDArray

from raincast.scans import Field

SIDE = 128

Shape = tuple[int, int]
Window = tuple[slice, slice]
Tiles = dict[str, bytes]


@dataclass(frozen=True)
class Packing:
    """How values are stored: as they are, or as whole steps with the type's largest number for NaN."""

    dtype: str
    steps_per_unit: int | None = None
    rounding: Literal["nearest", "up", "down"] = "nearest"

    def pack(self, field: Field) -> NDArray:
        if self.steps_per_unit is None:
            return np.asarray(field, self.dtype)
        scaled = field * self.steps_per_unit
        # The allowance keeps a value that is already a whole step, give or take float32, where it is.
        match self.rounding:
            case "up":
                steps = np.ceil(scaled - 0.002, out=scaled)
            case "down":
                steps = np.floor(scaled + 0.002, out=scaled)
            case "nearest":
                steps = np.rint(scaled, out=scaled)
        limits = np.iinfo(self.dtype)
        with np.errstate(invalid="ignore"):
            stored = steps.clip(limits.min, min(limits.max - 1, 2**30), out=steps).astype(self.dtype)
        stored[np.isnan(steps)] = limits.max
        return stored

    def unpack(self, stored: NDArray) -> Field:
        if self.steps_per_unit is None:
            return stored
        field = np.divide(stored, self.steps_per_unit, dtype=np.float32)
        field[stored == np.iinfo(self.dtype).max] = np.nan
        return field

    def rounded(self, field: Field) -> Field:
        return self.unpack(self.pack(field))


EXACT = Packing("<f4")
# Upwards, because rounding to the nearest step would take half of the values on a threshold below it.
FORECAST_DBZ = Packing("<i2", 100, "up")
# A quarter of a dB is 4% of a rate. Outwards, so that a range never claims to be narrower than it is.
LOW_DBZ, HIGH_DBZ = Packing("<i2", 4, "down"), Packing("<i2", 4, "up")
DEPTH_MM = Packing("<i4", 1000)
CHANCE = Packing("u1", 100)
LEVEL = Packing("u1", 1)


class Stack(NamedTuple):
    name: str
    packing: Packing
    layers: int


class _Zstd(threading.local):
    """One for each thread, because setting it up takes longer than unpacking a dry tile."""

    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


def _compress(compressor: zstandard.ZstdCompressor, data: NDArray) -> bytes:
    # Copied, because zstandard's result keeps the memory of the worst case.
    return bytes(memoryview(compressor.compress(np.ascontiguousarray(data).data)))


def encode(layers: Iterable[Field], packing: Packing, first: int = 0) -> Tiles:
    """The tiles of some (y, x) layers, which are numbered from `first`."""
    compressor = zstandard.ZstdCompressor(level=1)
    tiles = {}
    for number, layer in enumerate(layers, first):
        stored = packing.pack(layer)
        for row, col in places(whole(stored.shape)):
            tile = np.ascontiguousarray(stored[row * SIDE :, col * SIDE :][:SIDE, :SIDE])
            if packing.steps_per_unit:
                tile = tile.view(np.uint8).reshape(tile.size, -1).T
            tiles[name(number, row, col)] = _compress(compressor, tile)
    return tiles


def decode(blob: bytes, packing: Packing, shape: Shape, col: int) -> NDArray:
    """The stored values of one tile in tile column `col` of a grid of `shape`."""
    data: NDArray = np.frombuffer(_zstd.decompress(blob), np.uint8)
    if packing.steps_per_unit and (width := np.dtype(packing.dtype).itemsize) > 1:
        # Shifts run on whole vectors, which interleaving the bytes does not.
        *lower, highest = data.reshape(width, -1)
        data = highest.astype(f"<u{width}")
        for plane in reversed(lower):
            data <<= 8
            data |= plane
    return data.view(packing.dtype).reshape(-1, min(SIDE, shape[1] - col * SIDE))


def name(layer: int, row: int, col: int) -> str:
    return f"{layer}/{row}/{col}"


def whole(shape: tuple[int, ...]) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def places(window: Window) -> list[tuple[int, int]]:
    """Row and column of each tile that a window touches."""
    rows, cols = (range(span.start // SIDE, (span.stop - 1) // SIDE + 1) for span in window)
    return list(product(rows, cols))


@dataclass(frozen=True)
class Layer:
    """A window of one layer, still compressed: cheap to hold and to hand to another process."""

    blobs: list[bytes]
    packing: Packing
    shape: Shape
    window: Window

    def field(self) -> Field:
        rows, cols = self.window
        top, left = rows.start // SIDE * SIDE, cols.start // SIDE * SIDE
        stored = np.empty((rows.stop - top, cols.stop - left), self.packing.dtype)
        for (row, col), blob in zip(places(self.window), self.blobs, strict=True):
            target = stored[row * SIDE - top :, col * SIDE - left :][:SIDE, :SIDE]
            target[:] = decode(blob, self.packing, self.shape, col)[: target.shape[0], : target.shape[1]]
        return self.packing.unpack(stored[rows.start - top :, cols.start - left :])


class Column:
    """One tile's place through every layer of several stacks, packed anew for reading single pixels.

    Most byte planes hold one value throughout: dry tiles, high bytes, chances of a cloudburst. The others
    are compressed together in short runs of pixels, so that a wet national composite fits in a cache.
    """

    RUN = 128

    def __init__(self, stacks: Sequence[Stack], blobs: Sequence[list[bytes]]) -> None:
        parts = []
        for stack, layers in zip(stacks, blobs, strict=True):
            data = np.frombuffer(b"".join(map(_zstd.decompress, layers)), np.uint8)
            width = np.dtype(stack.packing.dtype).itemsize
            if not stack.packing.steps_per_unit:
                data = np.ascontiguousarray(data.reshape(stack.layers, -1, width).swapaxes(1, 2))
            parts.append(data.reshape(stack.layers * width, -1))
        varies = [part.min(axis=1) != part.max(axis=1) for part in parts]
        self._spans: list[tuple[Packing, int, int]] = []  # of planes; neighbours that are alike share one
        for packing, alike in groupby(zip(stacks, parts, strict=True), lambda pair: pair[0].packing):
            start = self._spans[-1][2] if self._spans else 0
            self._spans.append((packing, start, start + sum(len(part) for _, part in alike)))
        self._fixed = np.concatenate([part[:, 0] for part in parts])
        self._varying = np.flatnonzero(np.concatenate(varies))
        planes = np.concatenate([part[rows] for part, rows in zip(parts, varies, strict=True)])
        compressor = zstandard.ZstdCompressor(level=1)
        self._runs = [
            _compress(compressor, planes[:, start : start + self.RUN])
            for start in range(0, planes.shape[1] if planes.size else 0, self.RUN)
        ]
        self.nbytes = sum(map(len, self._runs)) + 10_000

    def at(self, offsets: list[int]) -> Field:
        """(pixel, layer) values, stack after stack. Pixels are counted row by row within the tile."""
        raw = self._fixed[None].repeat(len(offsets), 0)
        for pixel, offset in zip(raw, offsets if self._runs else (), strict=False):
            run = np.frombuffer(_zstd.decompress(self._runs[offset // self.RUN]), np.uint8)
            pixel[self._varying] = run.reshape(len(self._varying), -1)[:, offset % self.RUN]
        return np.concatenate(
            [packing.unpack(raw[:, start:end].view(packing.dtype)) for packing, start, end in self._spans], 1
        )
