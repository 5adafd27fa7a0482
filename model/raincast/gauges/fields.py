"""The small, smooth fields that an adjustment comes to, and how they apply to any pixels."""

import struct
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raincast.coarse import Coarse
from raincast.scans import Field

Index = slice | ArrayLike  # two slices are a window, and two arrays are single pixels
ALL = slice(None)
_HEAD = struct.Struct("<6I")


@dataclass(frozen=True, eq=False)
class _Layers:
    samples: NDArray[np.float16]  # (layer, y, x), where 0 changes nothing
    spacing: int  # pixels between samples
    shape: tuple[int, int]  # of the radar's grid

    @property
    def changes_nothing(self) -> bool:
        return not self.samples.any()

    def to_bytes(self) -> bytes:
        head = _HEAD.pack(*self.samples.shape, self.spacing, *self.shape)
        return head + zlib.compress(self.samples.astype("<f2").tobytes(), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        *size, spacing, rows, cols = _HEAD.unpack_from(data)
        return cls(
            np.frombuffer(zlib.decompress(data[_HEAD.size :]), "<f2").reshape(size), spacing, (rows, cols)
        )

    def _at(self, rows: Index, cols: Index) -> list[Field]:
        """Each layer, bilinear between the samples."""
        if isinstance(rows, slice) and isinstance(cols, slice):
            down, across = (
                slice(*span.indices(size)) for span, size in zip((rows, cols), self.shape, strict=True)
            )
            part = Coarse.of(self.samples, self.spacing, self.shape).cut(down, across)  # type: ignore[arg-type]
            part = part._replace(samples=part.samples.astype(np.float32))
            return [part.smooth(layer) for layer in range(len(self.samples))]
        (above, below, south), (left, right, east) = self._beside(rows, 1), self._beside(cols, 2)
        upper, lower = (
            self.samples[:, row, left] * (1 - east) + self.samples[:, row, right] * east
            for row in (above, below)
        )
        return list(upper * (1 - south) + lower * south)

    def _beside(self, pixels: Index, axis: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Field]:
        """The samples before and after each pixel, and the weight of the second."""
        last = self.samples.shape[axis] - 1
        place = np.clip((np.asarray(pixels) + 0.5) / self.spacing - 0.5, 0, last)
        before = place.astype(np.intp)
        return before, np.minimum(before + 1, last), (place - before).astype(np.float32)


class Factor(_Layers):
    """What a forecast's rates and depths are multiplied by. Its one layer is the logarithm."""

    def at(self, rows: Index = ALL, cols: Index = ALL) -> Field:
        return np.exp(self._at(rows, cols)[0])


class Correction(_Layers):
    """What turns one hour's radar depth into its adjusted depth. The layers are those of `corrected`."""

    def apply(self, radar_mm: ArrayLike, rows: Index = ALL, cols: Index = ALL) -> Field:
        """The adjusted depth, from the radar's depth over the whole hour at those pixels. NaN stays NaN."""
        gain, offset = self._at(rows, cols)
        return corrected(np.asarray(radar_mm, np.float32), gain, offset)


def corrected(radar_mm: NDArray, gain: NDArray, offset: NDArray) -> NDArray:
    """The root of the depth grows by the share `gain`, and then by `offset`."""
    root = np.maximum((1 + gain) * np.sqrt(radar_mm) + offset, 0)
    return np.where((gain == 0) & (offset == 0), radar_mm, root**2)


def part_of_hour(part_mm: Field, hour_mm: Field, adjusted_mm: Field, time_share: float | Field) -> Field:
    """The adjusted depth of a part of an hour, so that the parts add up to the hour's `adjusted_mm`.

    `part_mm` and `hour_mm` are the radar's. Where it saw no rain, the part gets its share of the time.
    """
    wet = hour_mm > 0
    scaled = part_mm * (adjusted_mm / np.where(wet, hour_mm, 1))
    return scaled + np.where(wet, 0, adjusted_mm * time_share).astype(np.float32)  # NaN stays in `scaled`
