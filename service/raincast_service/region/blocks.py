"""A part of a grid, in the form that a region's state holds it."""

import math
import zlib
from base64 import b64decode, b64encode
from functools import lru_cache
from typing import Self

import numpy as np
from pydantic import BaseModel

from raincast.quality import Mask
from raincast.scans import Field


class Blocks(BaseModel, frozen=True):
    side: int  # pixels along a block
    grid: tuple[int, int]
    bits: str  # one for each block, row after row, under zlib and base64

    @classmethod
    def of(cls, mask: Mask, side: int, grid: tuple[int, int]) -> Self:
        return cls(side=side, grid=grid, bits=b64encode(zlib.compress(np.packbits(mask).tobytes())))

    @property
    def mask(self) -> Mask:
        return _unpacked(self)

    def pixels(self, shape: tuple[int, ...], top: int = 0, left: int = 0) -> Mask:
        """For a window of the grid that starts at that pixel."""
        rows, cols = np.arange(top, top + shape[0]), np.arange(left, left + shape[1])
        return self.mask[np.ix_(rows // self.side, cols // self.side)]

    def hide(self, field: Field, top: int = 0, left: int = 0) -> Field:
        """Such a window, with NaN in these blocks."""
        return np.where(self.pixels(field.shape, top, left), np.float32("nan"), field)


@lru_cache(maxsize=16)
def _unpacked(blocks: Blocks) -> Mask:
    bits = np.frombuffer(zlib.decompress(b64decode(blocks.bits)), np.uint8)
    shape = [math.ceil(size / blocks.side) for size in blocks.grid]
    mask = np.unpackbits(bits, count=math.prod(shape)).reshape(shape).view(bool)
    mask.flags.writeable = False
    return mask
