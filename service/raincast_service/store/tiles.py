"""Fields as they lie in Redis: compressed square tiles, so that a point costs the same on any grid.

A stack of (y, x) layers is one hash, with a field "layer/tile row/tile column" for each tile. A tile holds
little-endian values under zstd; whole numbers are first split into byte planes, which packs smooth fields
far better. All of this is part of the stored format.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple, Self

import numpy as np
import zstandard
from numpy.typing import NDArray

from raincast.scans import Field
from raincast_service.region.blocks import Blocks

SIDE = 128
PLAIN_BYTES = 300  # a tile that packs into less may well have a twin

Shape = tuple[int, int]
Place = tuple[int, int]  # a tile's row and column
Window = tuple[slice, slice]
Pixels = tuple[NDArray[np.intp], NDArray[np.intp]]  # the row and the column of each
Tiles = dict[str, bytes]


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


class Address(NamedTuple):
    """Where one layer of a region lies, and how its tiles are read."""

    stack: str
    number: int
    codec: Codec
    shape: Shape | None = None  # unless it is the grid's
    hidden: tuple[Blocks, ...] = ()  # of a scan: what reads as unobserved
    repaired: Shape | None = None  # and the grid's shape, if its clutter is replaced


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


def encode(layers: Iterable[Field], packing: Packing) -> Tiles:
    """The tiles of some (y, x) layers."""
    tiles = {}
    for number, layer in enumerate(layers):
        stored = packing.pack(layer)
        planes = byte_planes(stored) if packing.steps_per_unit else stored[None]
        for row, col in places(whole(stored.shape)):
            tile = planes[:, row * SIDE : (row + 1) * SIDE, col * SIDE : (col + 1) * SIDE]
            tiles[name(number, row, col)] = compress(tile.tobytes())
    return tiles


def name(layer: int, row: int, col: int) -> str:
    return f"{layer}/{row}/{col}"


def whole(shape: tuple[int, ...]) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def places(window: Window) -> list[Place]:
    """Each tile that a window touches."""
    rows, cols = (range(span.start // SIDE, (span.stop - 1) // SIDE + 1) for span in window)
    return list(product(rows, cols))


def by_place(pixels: Iterable[tuple[int, int]], width: int) -> dict[Place, tuple[list[int], list[int]]]:
    """For each tile of a grid that wide: which of the pixels lie on it, and their offsets row by row."""
    found: dict[Place, tuple[list[int], list[int]]] = {}
    for index, (row, col) in enumerate(pixels):
        indices, offsets = found.setdefault((row // SIDE, col // SIDE), ([], []))
        indices.append(index)
        offsets.append(row % SIDE * min(SIDE, width - col // SIDE * SIDE) + col % SIDE)
    return found


def window_of(place: Place, shape: Shape) -> Window:
    rows, cols = (slice(n * SIDE, min((n + 1) * SIDE, size)) for n, size in zip(place, shape, strict=True))
    return rows, cols


def bounds(where: Window | Pixels) -> Window:
    """The smallest window that holds them."""
    rows, cols = (span if isinstance(span, slice) else slice(span.min(), span.max() + 1) for span in where)
    return rows, cols


@dataclass(frozen=True)
class Layer:
    """A window of one layer, still compressed: cheap to hold and to hand to another process."""

    blobs: list[bytes]
    codec: Codec
    shape: Shape
    window: Window

    @classmethod
    def of(cls, scan: Tiles, shape: Shape) -> Self:
        return cls([scan[name(0, *place)] for place in places(whole(shape))], EXACT, shape, whole(shape))

    def field(self) -> Field:
        return next(fields([self]))


def fields(layers: Sequence[Layer]) -> Iterator[Field]:
    """Of layers with one window. They are read tile by tile, which suits those derived from the same."""
    (rows, cols), width = layers[0].window, layers[0].shape[1]
    top, left = rows.start // SIDE * SIDE, cols.start // SIDE * SIDE
    stored = [np.empty((rows.stop - top, cols.stop - left), layer.codec.packing.dtype) for layer in layers]
    done: list[dict[bytes, NDArray]] = [{} for _ in layers]  # dry and unobserved tiles are all alike
    for index, (row, col) in enumerate(places((rows, cols))):
        for layer, values, known in zip(layers, stored, done, strict=True):
            if (tile := known.get(blob := layer.blobs[index])) is None:
                tile = layer.codec.decode(blob)
                if len(blob) < PLAIN_BYTES:
                    known[blob] = tile
            target = values[row * SIDE - top :, col * SIDE - left :][:SIDE, :SIDE]
            target[:] = tile.reshape(-1, min(SIDE, width - col * SIDE))[: len(target), : target.shape[1]]
    for layer, values in zip(layers, stored, strict=True):
        yield layer.codec.packing.unpack(values[rows.start - top :, cols.start - left :])


class Column:
    """One tile's place through several layers, packed anew for reading single pixels.

    Most byte planes hold one value throughout: dry tiles, high bytes, chances of a cloudburst. The others
    are compressed together in short runs of pixels, so that a wet national composite fits in a cache.
    """

    RUN = 64

    def __init__(
        self, codecs: Sequence[Codec], blobs: Sequence[bytes], more: Sequence[tuple[Packing, Field]] = ()
    ) -> None:
        """`more` are further layers that are not stored, each with its values row after row."""
        parts = [byte_planes(codec.decode(blob)) for codec, blob in zip(codecs, blobs, strict=True)]
        parts += [byte_planes(packing.pack(values)) for packing, values in more]
        packings = [codec.packing for codec in codecs] + [packing for packing, _ in more]
        # Each layer gets four bytes, so that one view reads them all. A signed number fills the highest,
        # which keeps its sign and multiplies it by a power of two.
        starts = np.array(
            [4 - len(part) if "i" in one.dtype else 0 for one, part in zip(packings, parts, strict=True)]
        )
        slots = np.concatenate([4 * n + starts[n] + np.arange(len(part)) for n, part in enumerate(parts)])
        factors = 256.0**starts
        self._exact = np.array([not one.steps_per_unit for one in packings])
        self._steps = np.float32([one.steps_per_unit or 1 for one in packings] * factors)
        self._unknown = np.float32(
            [one.unknown if one.steps_per_unit else np.nan for one in packings] * factors
        )
        planes = np.concatenate(parts)
        self._fixed = np.zeros((1, 4 * len(parts)), np.uint8)
        self._fixed[0, slots] = planes[:, 0]
        varies = planes.min(axis=1) != planes.max(axis=1)
        planes, self._varying = planes[varies], slots[varies]
        self._runs = [
            compress(planes[:, start : start + self.RUN].tobytes(), quick=True)
            for start in range(0, planes.shape[1] if planes.size else 0, self.RUN)
        ]
        self.nbytes = sum(map(len, self._runs)) + 10_000

    def at(self, offsets: list[int]) -> Field:
        """(pixel, layer) values. Pixels are counted row by row within the tile."""
        raw, varying = self._fixed.repeat(len(offsets), 0), self._varying
        for pixel, offset in enumerate(offsets if self._runs else ()):
            run = decompress(self._runs[offset // self.RUN])
            raw[pixel][varying] = np.frombuffer(run, np.uint8)[offset % self.RUN :: len(run) // len(varying)]
        values = raw.view("<i4").astype(np.float32)
        np.copyto(values, raw.view("<f4"), where=self._exact)
        values[values == self._unknown] = np.nan
        values /= self._steps
        return values
