"""A scan reduced to a few figures per block, which is all that quality control looks at."""

import math
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from raincast.scans import Field

Mask = NDArray[np.bool_]

ECHO_DBZ = 10.0  # weaker echoes come and go with the radar's noise
SAMPLES = 4  # along each side of a block
MAX_SAMPLES = 400**2  # in a scan: on larger grids the blocks grow, so that the cost does not
ACROSS, DOWN = np.array([[3, 5, 11, 17], [7, 13, 19, 29]], np.float32)  # a block's weights in its checksum


class Summary(NamedTuple):
    """Each field is (block row, block column)."""

    rain: Field  # mean dB above ECHO_DBZ, without specks; NaN where the block is mostly unobserved
    wet: Field  # the share of the block that this rain covers
    roughness: Field  # mean dB between neighbouring pixels
    checksum: Field  # equal in blocks that have not changed

    def to_bytes(self) -> bytes:
        return np.array(self, "<f2").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes, shape: tuple[int, ...], pixel_km: float) -> Self:
        blocks = [math.ceil(side / block_pixels(shape, pixel_km)) for side in shape]
        return cls(*np.frombuffer(data, "<f2").reshape(-1, *blocks).astype(np.float32))


def block_pixels(shape: tuple[int, ...], pixel_km: float) -> int:
    """The side of a block: about 4 km, but small enough to leave a small grid eight blocks across."""
    per_km = min(round(1 / pixel_km), min(shape) // (8 * SAMPLES))
    return SAMPLES * max(per_km, math.ceil(math.sqrt(math.prod(shape) / MAX_SAMPLES)))


def block_km(shape: tuple[int, ...], pixel_km: float) -> float:
    return block_pixels(shape, pixel_km) * pixel_km


def to_pixels(blocks: Mask, side: int, shape: tuple[int, ...]) -> Mask:
    """A mask of blocks of `side` pixels, on the grid itself."""
    return blocks.repeat(side, 0)[: shape[0]].repeat(side, 1)[:, : shape[1]]


def summarise(dbz: Field, pixel_km: float) -> Summary:
    """Of a (y, x) scan."""
    stride = block_pixels(dbz.shape, pixel_km) // SAMPLES
    apart = max(min(round(1 / pixel_km), stride), 1)  # "neighbouring" is 1 km on finer grids
    rows, cols = (math.ceil(side / stride / SAMPLES) * SAMPLES for side in dbz.shape)

    def sample(down: int, across: int, extra: int = 0) -> Field:
        found = dbz[down::stride, across::stride]
        padded = np.full((rows + extra, cols + extra), np.nan, np.float32)
        found.clip(0, 100, out=padded[: len(found), : found.shape[1]])
        return padded

    if apart == stride:  # the neighbours are samples too
        padded = sample(0, 0, extra=1)
        here, south, east = padded[:-1, :-1], padded[1:, :-1], padded[:-1, 1:]
    else:
        here, south, east = sample(0, 0), sample(apart, 0), sample(0, apart)
    seen, rain, wet, steps, pattern = fields = np.empty((5, rows, cols), np.float32)
    zero = np.zeros(cols, np.float32)  # numpy's fmax is far slower with a scalar
    np.equal(here, here, out=seen)
    # The least of three neighbours: a speck or a thin spoke counts for nothing.
    np.fmax(np.minimum(here, np.fmin(south, east)) - ECHO_DBZ, zero, out=rain)
    np.greater(rain, 0, out=wet)
    np.fmax(np.abs(here - south) + np.abs(here - east), zero, out=steps)
    np.fmax(here, zero, out=pattern)
    pattern *= np.tile(ACROSS, cols // SAMPLES)
    pattern.reshape(-1, SAMPLES, cols)[:] *= DOWN[:, None]

    seen, rain, wet, steps, pattern = _block_means(fields)
    share = np.where(seen > 0.5, seen, np.float32("nan"))
    checksum = (pattern * 256).astype(np.int32) % 2039  # float16 holds these exactly
    values = rain / share, wet / share, steps / (2 * share), checksum
    return Summary(*np.array(values, np.float16).astype(np.float32))


def _block_means(samples: Field) -> NDArray[np.floating]:
    """Of (field, y, x) samples."""
    rows = reduce(np.add, (samples[:, first::SAMPLES] for first in range(SAMPLES)))
    return reduce(np.add, (rows[..., first::SAMPLES] for first in range(SAMPLES))) / SAMPLES**2
