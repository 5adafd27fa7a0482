"""Echoes that are not weather: hills, towers, wind farms and spokes. They stay in place for many hours."""

import io
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from raincast.quality.blocks import Floats, window_sum
from raincast.quality.summary import ECHO_DBZ, Mask, block_pixels, to_pixels
from raincast.scans import NO_ECHO, Field

# A pixel's tally rises while it has a steady echo amid dry ground, and falls while it has none.
CLUTTER_MINUTES = 360  # a storm can stall for half of this, and bring drizzle before and after
MAX_MINUTES = 480
FORGETTING = 0.25  # minutes lost for each without an echo, so an echo that comes and goes can be learned
SAMPLE_MINUTES, MAX_SAMPLE_MINUTES = 10, 60  # from one scan that is learned from to the next
STEADY_DB = 10  # from the pixel's usual echo. Much stronger echoes are rain over the clutter
AROUND_KM, MAX_WET_SHARE = 40, 0.3  # where more of the ground around has an echo, it is raining
# Rain that hills keep in place fades outwards over many km. Clutter ends sharply.
FRINGE_KM, FRINGE_MINUTES, MAX_FRINGE_RATIO, STRAY_PIXELS = 16, 120, 0.25, 8
FILL_KM = 2  # a gap is filled from this far around, and is unobserved where that reaches nothing

Pixels = NDArray[np.intp]  # counted row by row


class Repairs(NamedTuple):
    """What takes the place of a scan's clutter."""

    pixels: Pixels
    dbz: Field
    learned: Mask | None = None  # the blocks with clutter that this scan is the first to lose

    def apply(self, dbz: Field, top: int = 0) -> Field:
        """To whole rows of a scan, from row `top` on."""
        pixels, repaired = self.pixels - top * dbz.shape[1], dbz.copy()
        inside = (pixels >= 0) & (pixels < dbz.size)
        repaired.put(pixels[inside], self.dbz[inside])
        return repaired


@dataclass(frozen=True)
class ClutterMap:
    """What a feed has taught about its clutter. Arrays are (y, x)."""

    pixel_km: float
    time: float  # minutes, of the last scan that was learned from
    minutes: NDArray[np.int16]
    usual_dbz: NDArray[np.int8]
    clutter: Mask

    @classmethod
    def blank(cls, shape: tuple[int, ...], pixel_km: float) -> Self:
        arrays = np.zeros(shape, np.int16), np.zeros(shape, np.int8), np.zeros(shape, bool)
        return cls(pixel_km, -math.inf, *arrays)

    def learns_at(self, minute: float) -> bool:
        return minute - self.time >= SAMPLE_MINUTES - 0.5  # stamps may jitter

    def clean(self, dbz: Field, minute: float, doubted: Mask | None = None) -> tuple[Self, Repairs | None]:
        """The map once it has learned from a scan, and that scan's repairs.

        Nothing is learned in the `doubted` blocks, or a frozen storm would turn into clutter.
        """
        if not self.learns_at(minute):
            return self, self.repairs(dbz)
        believed = dbz if doubted is None else np.where(self._pixels(doubted), np.float32("nan"), dbz)
        taught = self._learn(believed, minute)
        if (repairs := taught.repairs(dbz)) and (new := taught.clutter & ~self.clutter).any():
            repairs = repairs._replace(learned=self._around(new, 0) > 0)
        return taught, repairs

    def _learn(self, dbz: Field, minute: float) -> Self:
        passed = round(minute - self.time) if minute - self.time <= MAX_SAMPLE_MINUTES else SAMPLE_MINUTES
        echo, dry = dbz >= ECHO_DBZ, dbz < ECHO_DBZ
        minutes, usual = self.minutes - dry * np.int16(round(FORGETTING * passed)), self.usual_dbz.copy()
        minutes.clip(min=0, out=minutes)

        alone = self._around(echo, AROUND_KM) <= MAX_WET_SHARE * self._around(echo | dry, AROUND_KM)
        pixels = np.flatnonzero(echo & self._pixels(alone))
        tally, level = minutes.take(pixels), dbz.take(pixels).clip(max=100)
        before = np.where(tally > 0, usual.take(pixels), level)
        minutes.put(pixels, (tally + passed * (abs(level - before) <= STEADY_DB)).clip(max=MAX_MINUTES))
        # The longer an echo has stayed, the less one scan changes what is usual.
        usual.put(pixels, np.rint(before + (level - before) / (2 + tally / 60)))
        usual *= minutes > 0

        clutter = minutes >= CLUTTER_MINUTES
        if (clutter & ~self.clutter).any():
            fringe = self._around((minutes >= FRINGE_MINUTES) & ~clutter, FRINGE_KM)
            sharp = fringe <= MAX_FRINGE_RATIO * self._around(clutter, FRINGE_KM) + STRAY_PIXELS
            clutter &= self.clutter | self._pixels(sharp)
        return replace(self, time=minute, minutes=minutes, usual_dbz=usual, clutter=clutter)

    def repairs(self, dbz: Field) -> Repairs | None:
        """Small gaps get the mean rain around them, and large ones are unobserved. A dry pixel stays dry."""
        pixels = self._gaps[dbz.take(self._gaps) > 0]
        if not len(pixels):
            return None
        (height, width), (rows, cols) = dbz.shape, np.divmod(pixels, dbz.shape[1])
        total, count, everything = np.zeros((3, len(pixels)), np.float32)
        reach = max(round(FILL_KM / self.pixel_km), 2)
        for down, across in _RING * reach // 2:
            around = (rows + down).clip(0, height - 1), (cols + across).clip(0, width - 1)
            # The pixels beside clutter often have some of it, which has yet to be learned.
            known = (self.minutes[around] < FRINGE_MINUTES / 2) | (dbz[around] <= 0)
            known &= ~np.isnan(dbz[around]) & ~self.clutter[around]
            total += np.where(known, dbz[around].clip(0, 100), 0)
            count += known
            everything += np.fmax(dbz[around], 0)
        mean, sent = total / np.fmax(count, 1), dbz.take(pixels)
        stronger = everything / len(_RING) > self.usual_dbz.take(pixels) + STEADY_DB
        filled = np.where(mean < ECHO_DBZ / 2, NO_ECHO, np.minimum(mean, sent))
        wide = count < len(_RING) / 4
        changed = ~(wide & stronger)
        values = np.where(wide, np.nan, filled).astype(np.float32)
        return Repairs(pixels[changed], values[changed]) if changed.any() else None

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **{name: getattr(self, name) for name in self.__dataclass_fields__})
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        held = np.load(io.BytesIO(data))
        return cls(**{name: value if value.ndim else value.item() for name, value in held.items()})

    @cached_property
    def _gaps(self) -> Pixels:
        return np.flatnonzero(self.clutter)

    @cached_property
    def _side(self) -> int:
        return block_pixels(self.clutter.shape, self.pixel_km)

    def _around(self, pixels: Mask, km: float) -> Floats:
        """For each block, how many of these pixels lie within so many km, or in the blocks beside it."""
        counts = pixels.view(np.uint8)
        for axis in (0, 1):
            counts = np.add.reduceat(counts, range(0, counts.shape[axis], self._side), axis, np.uint32)
        return window_sum(counts.astype(np.float32), max(round(km / self._side / self.pixel_km), 1))

    def _pixels(self, blocks: Mask) -> Mask:
        return to_pixels(blocks, self._side, self.clutter.shape)


_RING = np.argwhere(np.ones((5, 5))) - 2
