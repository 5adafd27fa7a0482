"""Fields as they lie in Redis: compressed square tiles, so that a point costs the same on any grid.

A stack of (y, x) layers is one hash, with a field "layer/tile row/tile column" for each tile. A tile holds
little-endian values under zstd; whole numbers are first split into byte planes, which packs smooth fields
far better. All of this is part of the stored format.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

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
    upwards: bool = False

    def pack(self, field: Field) -> NDArray:
        if self.steps_per_unit is None:
            return np.asarray(field, self.dtype)
        scaled = field * self.steps_per_unit
        # The allowance keeps a value that is already a whole step, give or take float32, where it is.
        steps = np.ceil(scaled - 0.002) if self.upwards else np.rint(scaled)
        limits = np.iinfo(self.dtype)
        with np.errstate(invalid="ignore"):
            stored = np.clip(steps, limits.min, min(limits.max - 1, 2**30)).astype(self.dtype)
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
FORECAST_DBZ = Packing("<i2", 100, upwards=True)
DEPTH_MM = Packing("<i4", 1000)
CHANCE = Packing("u1", 100)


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
            tiles[name(number, row, col)] = compressor.compress(tile.tobytes())
    return tiles


def decode(blob: bytes, packing: Packing, shape: Shape, col: int) -> NDArray:
    """The stored values of one tile in tile column `col` of a grid of `shape`."""
    data = np.frombuffer(zstandard.decompress(blob), np.uint8)
    if packing.steps_per_unit:
        data = np.stack(np.split(data, np.dtype(packing.dtype).itemsize), axis=1)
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
