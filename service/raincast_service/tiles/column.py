"""Tiles in the form in which single pixels are quickest to read."""

from collections.abc import Sequence

import numpy as np

from raincast.scans import Field
from raincast_service.tiles.packing import Codec, Packing, byte_planes, compress, decompress


class Column:
    """One tile through several layers, packed anew for reading single pixels.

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
