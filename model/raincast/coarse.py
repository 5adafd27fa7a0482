"""Smooth fields that are held at fewer places than there are pixels. Nothing here needs torch."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast.scans import Field

WHOLE = 1000  # shares are in thousandths, so that they keep their precision when they are stored like depths


class Axis(NamedTuple):
    """How the samples lie along the rows or the columns: one in the middle of each `spacing` pixels."""

    pixels: int
    spacing: float
    start: float = 0  # pixels from the edge of the first sample's block to the first pixel

    def cut(self, span: slice) -> tuple["Axis", slice]:
        """The axis of some pixels, and the samples that they read."""
        start, pixels = self.start + span.start, min(span.stop, self.pixels) - span.start
        first = max(math.floor((start + 0.5) / self.spacing - 0.5), 0)
        last = math.ceil((start + pixels - 0.5) / self.spacing - 0.5)
        return Axis(pixels, self.spacing, start - first * self.spacing), slice(first, last + 1)


@lru_cache(maxsize=256)
def _neighbours(axis: Axis, samples: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Field]:
    """For each pixel, the samples before and after it, and the weight of the second."""
    places = ((axis.start + np.arange(axis.pixels) + 0.5) / axis.spacing - 0.5).clip(0, samples - 1)
    before = places.astype(np.intp)
    return before, np.minimum(before + 1, samples - 1), (places - before).astype(np.float32)


def _between(rows: Field, axis: Axis) -> Field:
    before, after, weight = _neighbours(axis, len(rows))
    near, far = rows.take(before, 0), rows.take(after, 0)
    near *= 1 - weight[:, None]
    far *= weight[:, None]
    near += far
    return near


class Coarse(NamedTuple):
    samples: Field  # (layer, y, x)
    down: Axis
    across: Axis

    @classmethod
    def of(cls, samples: Field, spacing: float, shape: Sequence[int]) -> "Coarse":
        return cls(samples, Axis(shape[0], spacing), Axis(shape[1], spacing))

    def cut(self, rows: slice, cols: slice) -> "Coarse":
        (down, north_south), (across, west_east) = self.down.cut(rows), self.across.cut(cols)
        return Coarse(self.samples[:, north_south, west_east], down, across)

    def smooth(self, layer: int) -> Field:
        """(y, x) pixels, bilinear between the samples."""
        field = self.samples[layer]
        if self.down.spacing == 1:
            return field[: self.down.pixels, : self.across.pixels]
        return _between(_between(np.ascontiguousarray(field.T), self.across).T.copy(), self.down)

    def blocks(self, layer: int) -> Field:
        """(y, x) pixels, each with the value of its block."""
        field = self.samples[layer]
        for index, axis in ((1, self.across), (0, self.down)):
            before, after, weight = _neighbours(axis, field.shape[index])
            field = field.take(np.where(weight < 0.5, before, after), index)
        return field


def depth(parts: Sequence[Coarse], lead: int) -> Field:
    """The (y, x) mm by a lead, from 0, out of `ProbabilisticForecast.depths`."""
    standing = parts[0].down.spacing == 1  # such a part comes first only where narrow rain stands still
    known, *stretches = parts[2:] if standing else parts
    unknown = np.where(known.blocks(0) > lead, np.float32(0), np.float32("nan"))
    total, ahead = unknown.copy(), lead
    for stretch in stretches:
        if ahead >= 0:
            total += stretch.smooth(min(ahead, len(stretch.samples) - 1))
        ahead -= len(stretch.samples)
    if standing and parts[1].samples[-1].any():
        by_last_lead, shares = parts[:2]
        exact = by_last_lead.smooth(0) * shares.blocks(lead) / WHOLE + unknown
        np.copyto(total, exact, where=shares.blocks(-1) > 0)
    return total
