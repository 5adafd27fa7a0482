"""What weather cannot do from one scan to the next. Each check returns the blocks that break its rule.

Amounts of rain are in dB km2: `Summary.rain` times area. The limits lie above the fastest real changes in
8,600 pairs of scans from 14 radar networks.
"""

import math
from functools import cached_property

import numpy as np

from raincast.quality.blocks import Floats, near, or_zero, spread, window_sum
from raincast.quality.summary import Mask, Summary

MAX_SPEED_KM_H = 120
MAX_DECAY = 2100  # dB km2 a minute within a storm: 1,000 km2 of 20 dBZ may end in five minutes
STORM_KM = 50  # half the side of the square over which a loss is added up
CLEARED_KM, CLEARED_SHARE = 80, 0.75  # a square that is left with no rain may have lost this share of that
LONE_SHARE = 0.15  # of it, below which a loss is a lone shower
RADAR_KM = 200  # how far an outage may reach from where it was noticed
TRACE = 0.08  # the share of the rain that specks, noise and clutter may leave behind
MAX_JUMP_DB = 8.0  # in ten minutes, of the median intensity where it rains in both scans
MIN_OVERLAP = 0.3  # of two pictures of one storm, once motion is smoothed away
NOISE_DB = 5.0  # between neighbouring pixels, on average over 7x7 blocks
MAX_FLOODED = 0.2  # the share of the grid that flat or very heavy echo may newly cover
HEAVY_DB, CLOUDBURST_DB = 30, 40  # above ECHO_DBZ: about 12 and 50 mm/h
MAX_SURGE_KM2 = 600  # of cloudburst that may come from nothing


class Change:
    """Two scans, `minutes` apart, on blocks of `block_km`. Only what both observed is compared."""

    def __init__(self, before: Summary, after: Summary, minutes: float, block_km: float) -> None:
        self._before, self._after, self._minutes, self._km = before, after, minutes, block_km
        self._seen = ~np.isnan(before.rain + after.rain)
        self._was, self._now = np.where(self._seen, before.rain, 0), np.where(self._seen, after.rain, 0)
        self._reach = math.ceil(MAX_SPEED_KM_H * minutes / 60 / block_km)  # blocks that rain can travel
        self._limit = MAX_DECAY * max(minutes, 5) / block_km**2  # in dB blocks
        # The least rain that a whole scan is judged by. A small grid holds little, even when it is full.
        self._min_rain = min(self._limit / 4, 0.3 * max(int(np.count_nonzero(self._seen)), 1))

    def reversed(self) -> "Change":
        return Change(self._after, self._before, self._minutes, self._km)

    def emptied(self) -> bool:
        """Whether nearly all of the rain has gone, and too much of it to have ended or left the grid."""
        gone = self._now.sum() <= TRACE * self._was.sum()
        return bool(gone and (self._was * self._inland).sum() > self._min_rain)

    def vanished(self) -> Mask:
        """The blocks whose rain has gone without moving elsewhere."""
        was, now, storm = self._was, self._now, round(STORM_KM / self._km)
        if (was - now).clip(0).sum() < CLEARED_SHARE * self._limit:
            return np.zeros_like(self._seen)
        # The trailing edge of a fast storm is lost too, but there the rain is never far.
        close = max(round(MAX_SPEED_KM_H / 2 * self._minutes / 60 / self._km), 1)
        far_from_rain = was * (window_sum(now - TRACE * was, close) < 0)
        if far_from_rain.sum() <= CLEARED_SHARE * self._limit:
            return np.zeros_like(self._seen)
        loss = window_sum(far_from_rain * self._inland, storm)
        too_fast = np.minimum(loss, window_sum(was - now, storm + self._reach)) > self._limit
        # Less will do if no rain at all is left for a long way around.
        wide = round(CLEARED_KM / self._km)
        loss = window_sum(was * self._inland * self.lost, wide)
        cleared = (loss > CLEARED_SHARE * self._limit) & (window_sum(now, wide) <= TRACE / 2 * loss)
        return self.lost_storms & (too_fast | near(cleared, wide))

    def outage_around(self, vanished: Mask) -> Mask:
        """The echo-free area around `vanished` blocks, as far as the lost rain could have gone by now."""
        if not vanished.any():
            return vanished
        was = self._was
        empty = self._now <= TRACE * np.maximum(window_sum(was, 1) / 9, 5)
        empty &= window_sum(empty, 1) >= 0.6 * window_sum(np.ones_like(was), 1)  # not gaps between cells
        found = spread(vanished, empty, round(RADAR_KM / self._km))
        return near(found, 1) & near(found & self.lost_storms, self._reach + 1)

    @cached_property
    def lost(self) -> Mask:
        """The blocks that had rain, and have none left around them."""
        return (self._was > 1) & (window_sum(self._now, 1) < TRACE * window_sum(self._was, 1))

    @cached_property
    def lost_storms(self) -> Mask:
        """`lost` without the lone showers that end at any time."""
        around = window_sum(self._was * self.lost, round(STORM_KM / 2 / self._km))
        return self.lost & (around > LONE_SHARE * self._limit)

    def garbled(self) -> bool:
        """Whether the whole scan shows something else: another scale, another place, or a flat fill."""
        was, now = self._was, self._now
        wet, jump = self._jumps
        jumped = max(np.count_nonzero(jump > 1), np.count_nonzero(jump < -1)) > np.count_nonzero(wet) / 2
        if jumped and max(was[wet].sum(), now[wet].sum()) > 2 * self._limit:
            return True
        less, more = sorted([float(was.sum()), float(now.sum())])
        if less > max(self._limit, more / 2):
            pair = np.stack([was, now]) * self._inland
            # Rain that overlaps as it lies needs no smoothing to show it.
            if not (_overlaps(pair) or _overlaps(window_sum(pair, self._reach))):
                return True
        return self.filled()

    def filled(self) -> bool:
        """Whether flat or very heavy echo has taken over, also where nothing was observed before."""
        rain, earlier = or_zero(self._after.rain), or_zero(self._before.rain)
        unlike_rain = (rain > 0) & ((self._after.roughness == 0) | (rain > HEAVY_DB))
        if np.count_nonzero(unlike_rain) < MAX_FLOODED * rain.size:
            return False
        sudden = unlike_rain & ~near(earlier > np.median(rain[unlike_rain]) / 2, self._reach)
        return bool(np.count_nonzero(sudden) > MAX_FLOODED * rain.size)

    def surged(self) -> Mask:
        """Where a part of the scan has another scale, or a cloudburst that has come from nothing."""
        (wet, jump), reach = self._jumps, round(STORM_KM / self._km)
        found = np.zeros_like(wet)
        if np.count_nonzero(np.abs(jump) > 1.5) * self._km**2 > MAX_SURGE_KM2:
            blocks = window_sum(wet, reach)
            shifted = np.abs(window_sum(jump, reach)) > 1.5 * blocks
            found = near(shifted & (blocks * self._km**2 > 4 * MAX_SURGE_KM2), reach)
        burst = or_zero(self._after.rain) > CLOUDBURST_DB
        if np.count_nonzero(burst) * self._km**2 > MAX_SURGE_KM2:
            sudden = burst & self._seen & ~near(self._before.rain > CLOUDBURST_DB - 5, self._reach)
            sudden &= window_sum(sudden, reach) * self._km**2 > MAX_SURGE_KM2
            found |= near(near(sudden, reach) & burst, 1)
        return found

    def noisy(self) -> Mask:
        """Where the pixels have suddenly stopped resembling their neighbours."""
        rough = or_zero(self._after.roughness)
        if np.count_nonzero(rough > NOISE_DB) < 0.02 * rough.size:
            return np.zeros_like(self._seen)
        blocks = window_sum(np.ones_like(rough), 3)
        now = window_sum(rough, 3) / blocks
        if now.max() <= NOISE_DB:
            return np.zeros_like(self._seen)
        was = window_sum(or_zero(self._before.roughness), 3) / blocks
        sudden = (now > NOISE_DB) & ~near(was > 0.6 * NOISE_DB, self._reach) | (now > was + 2.5 * NOISE_DB)
        # Noise is rough in every block, and showers only at their edges.
        sudden &= window_sum(rough > NOISE_DB / 2, 3) > 0.9 * blocks
        if np.count_nonzero(sudden) < 0.01 * rough.size:
            return np.zeros_like(self._seen)
        return near(sudden, 4)

    def outweighs_clutter(self) -> bool:
        """Whether the later scan has more echo than clutter usually amounts to."""
        return bool(self._now.sum() > self._min_rain)

    @cached_property
    def _jumps(self) -> tuple[Mask, Floats]:
        """The blocks that are wet in both scans, and how their intensity changed, over MAX_JUMP_DB."""
        wet = (self._before.wet > 0.7) & (self._after.wet > 0.7)
        was, now = (scan.rain / np.fmax(scan.wet, 0.7) for scan in (self._before, self._after))
        return wet, np.where(wet, now - was, 0) / (MAX_JUMP_DB * math.sqrt(max(self._minutes / 10, 1)))

    @cached_property
    def _inland(self) -> Floats:
        """A weight that falls from 1 towards the edge of coverage, across which rain can leave unseen."""
        return (window_sum(self._seen, self._reach) / (2 * self._reach + 1) ** 2) ** 2


def _overlaps(pair: Floats) -> bool:
    return bool(np.minimum(*pair).sum() >= MIN_OVERLAP * np.maximum(*pair).sum())
