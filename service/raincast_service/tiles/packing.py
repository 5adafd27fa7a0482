"""A tile's bytes: little-endian values under zstd. This is part of the stored format.

Whole numbers are first split into byte planes, which packs smooth fields far better.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import zstandard
from numpy.typing import NDArray

from raincast.scans import Field


@dataclass(frozen=True)
class Packing:
    """How values are stored: as they are, or as whole steps with the type's largest number for NaN."""

    dtype: str
    steps_per_unit: int | None = None
    rounding: Literal["nearest", "up", "down"] = "nearest"

    @cached_property
    def unknown(self) -> int:
        return np.iinfo(self.dtype).max

    @cached_property
    def _least(self) -> int:
        return np.iinfo(self.dtype).min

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
        unknown = self.unknown
        with np.errstate(invalid="ignore"):
            stored = steps.clip(self._least, min(unknown - 1, 2**30), out=steps).astype(self.dtype)
        stored[np.isnan(steps)] = unknown
        return stored

    def unpack(self, stored: NDArray) -> Field:
        if self.steps_per_unit is None:
            return stored
        field = np.divide(stored, self.steps_per_unit, dtype=np.float32)
        field[stored == self.unknown] = np.nan
        return field

    def rounded(self, field: Field) -> Field:
        return self.unpack(self.pack(field))

    @property
    def packing(self) -> Packing:
        return self

    def decode(self, blob: bytes) -> NDArray:
        """The stored values of one tile, row after row."""
        data = np.frombuffer(decompress(blob), np.uint8)
        return from_byte_planes(data, self.dtype) if self.steps_per_unit else data.view(self.dtype)

    def at(self, blob: bytes, offsets: slice | NDArray[np.intp]) -> Field:
        """The values of some of a tile's pixels, which are counted row by row."""
        return self.unpack(self.decode(blob)[offsets])


class Derived(NamedTuple):
    """Values that are made from a tile of something else, and then rounded as if they had been stored."""

    packing: Packing
    make: Callable[[bytes], Field]

    def decode(self, blob: bytes) -> NDArray:
        return self.packing.pack(self.make(blob)).ravel()

    def at(self, blob: bytes, offsets: slice | NDArray[np.intp]) -> Field:
        return self.packing.rounded(self.make(blob).ravel()[offsets])


Codec = Packing | Derived


EXACT = Packing("<f4")
# Upwards, because rounding to the nearest step would take half of the values on a threshold below it.
FORECAST_DBZ = Packing("<i2", 100, "up")
# A quarter of a dB is 4% of a rate. Outwards, so that a range never claims to be narrower than it is.
LOW_DBZ, HIGH_DBZ = Packing("<i2", 4, "down"), Packing("<i2", 4, "up")
DEPTH_MM = Packing("<i4", 1000)
CHANCE = Packing("u1", 100)


class _Zstd(threading.local):
    """One for each thread, because setting it up takes longer than unpacking a dry tile."""

    def __init__(self) -> None:
        self.small = zstandard.ZstdCompressor(level=1).compress
        self.quick = zstandard.ZstdCompressor(level=-5).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


def compress(data: bytes, *, quick: bool = False) -> bytes:
    """`quick` is a quarter larger, and unpacks in half the time."""
    # Copied, because zstandard's result keeps the memory of the worst case.
    return bytes(memoryview((_zstd.quick if quick else _zstd.small)(data)))


def decompress(blob: bytes) -> bytes:
    return _zstd.decompress(blob)


def byte_planes(values: NDArray) -> NDArray[np.uint8]:
    """(byte, ...), lowest first. Shifts run on whole vectors, which picking out the bytes does not."""
    whole_numbers = values.view(f"<u{values.itemsize}")
    planes = np.empty((values.itemsize, *values.shape), np.uint8)
    for byte, plane in enumerate(planes):
        plane[...] = whole_numbers >> 8 * byte if byte else whole_numbers
    return planes


def from_byte_planes(planes: NDArray[np.uint8], dtype: str) -> NDArray:
    *lower, highest = planes.reshape(np.dtype(dtype).itemsize, -1)
    values = highest.astype(f"<u{len(lower) + 1}")
    for plane in reversed(lower):
        values <<= 8
        values |= plane
    return values.view(dtype)
