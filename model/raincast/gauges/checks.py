"""Which gauges can be believed. Each hour is judged by that hour and those before it.

A gauge is compared with a range, so that neither the radar's bias nor a shower's edge is held against it. The
range runs from the radar at the gauge to the radar around it, times what the region's gauges and what its own
neighbours catch for each mm of the radar's.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from raincast.gauges.hours import HOUR, Hours
from raincast.gauges.network import Network
from raincast.gauges.readings import Flags, Floats

HALF_LIFE_HOURS = 4
MISFIT_HALF_LIFE_HOURS = 16
WET_MM = 0.5
TIP_MM = 0.1  # the least that a gauge reports
APART = 3  # times more or less than its range
QUORUM = 3  # gauges; of fewer, nobody can say which one is wrong
WITNESSES = 6  # nearest gauges
UNKNOWN_BIAS = 2  # how far out the radar may be, where too few gauges tell
ODD_HOURS = 4  # of the same depth, or of rain that nothing else saw
WELL_HOURS = 3


class Fault(IntEnum):
    NONE = 0
    BLOCKED = 1
    STUCK = 2
    TICKING = 3
    HIGH = 4
    LOW = 5
    ERRATIC = 6


def median(values: Floats, among: Flags) -> Floats:
    """Along the last axis, of the values that are flagged. NaN if they are fewer than a quorum."""
    count = among.sum(-1, keepdims=True)
    if not count.any():
        return np.full(count.shape[:-1], np.nan)
    ordered = np.sort(np.where(among, values, np.inf))
    low, high = (np.take_along_axis(ordered, at, -1) for at in ((count - 1) // 2, count // 2))
    return np.where(count >= QUORUM, (low + high) / 2, np.nan)[..., 0]


def find_faults(network: Network, hours: Hours) -> NDArray[np.int8]:
    """The (hour, gauge) `Fault`s."""
    record, faults = _Record(network), np.zeros(hours.covered.shape, np.int8)
    for hour, length in enumerate(np.diff(hours.edges) / HOUR):
        depths = hours.gauge_mm[hour], hours.radar_mm[hour], hours.around_mm[hour]
        faults[hour] = record.add(length, hours.covered[hour] * length, *depths)
    return faults


class _Record:
    """What each gauge has done lately."""

    def __init__(self, network: Network) -> None:
        km, index = network.neighbours
        self.witnesses, self.in_reach = index[:, :WITNESSES], np.isfinite(km[:, :WITNESSES])
        self.fault = np.zeros(len(network), np.int8)
        # Decaying sums of the gauge, the radar at it, and the lesser and greater of the radar's two depths.
        self.sums = np.zeros((4, len(network)))
        # Decaying sums of how far the gauge's hours lay outside their range, and of the rain in those hours.
        self.misfit, self.expected = np.zeros((2, len(network)))
        # Hours in a row of the same depth, of rain that nothing else saw, and of agreeing while rejected.
        self.same_hours, self.lone_hours, self.well_hours = np.zeros((3, len(network)))
        self.last_mm, self.last_radar_mm = np.zeros((2, len(network)))

    def add(self, length: float, reported: Floats, gauge: Floats, own: Floats, around: Floats) -> NDArray:
        """Take in a period of `length` hours, of which each gauge `reported` some, and give the faults."""
        least, most = np.minimum(own, around), np.maximum(own, around)
        latest = np.stack([gauge, own, least, most])
        self.sums = self.sums * 0.5 ** (length / HALF_LIFE_HOURS) + latest
        wet = (self.sums[1] > WET_MM) & (self.sums[0] > TIP_MM)
        low, high = self._bias(wet)
        least, most = low * least, high * most

        miss = (np.sqrt(gauge) - np.sqrt(gauge.clip(least, most))) ** 2
        decay = 0.5 ** (length / MISFIT_HALF_LIFE_HOURS)
        self.misfit, self.expected = decay * self.misfit + miss, decay * self.expected + most
        self._count_odd_hours(reported, gauge, around)

        # A gauge that has been right for long enough starts afresh.
        well = self._is_well(reported, gauge, least, most)
        self.sums[:, well], self.misfit[well], self.fault[well] = latest[:, well], miss[well], Fault.NONE

        # Time alone clears no gauge, or a blocked one would be believed again after each dry spell.
        found = self._fault(wet, low, high)
        has_news = (reported > 0) & (np.maximum(gauge, least) > TIP_MM)
        changes = np.where(found == Fault.NONE, has_news, has_news | (self.fault == Fault.NONE))
        self.fault = np.where(changes & (reported > 0), found, self.fault).astype(np.int8)
        return self.fault

    def _bias(self, wet: Flags) -> tuple[Floats, Floats]:
        """The least and the most that each gauge should catch for a mm of the radar's."""
        ratio = self.sums[0] / self.sums[1].clip(WET_MM)
        regional = median(ratio, wet)
        local = median(ratio[self.witnesses], self.in_reach & (self.sums[1] > WET_MM)[self.witnesses])
        low, high = (1 / UNKNOWN_BIAS, UNKNOWN_BIAS) if np.isnan(regional) else (regional, regional)
        return np.fmin(low, local), np.fmax(high, local)

    def _count_odd_hours(self, reported: Floats, gauge: Floats, radar: Floats) -> None:
        heard, rains = reported > 0, gauge >= TIP_MM / 2
        # Steady rain can repeat a depth too, so an hour counts only if the radar's depth has changed.
        whole = reported > 0.99
        same = rains & (np.abs(gauge - self.last_mm) < 1e-4)
        changed = np.abs(np.sqrt(radar) - np.sqrt(self.last_radar_mm)) > 0.3
        self.same_hours = np.where(whole, (self.same_hours + changed) * same, self.same_hours)
        self.last_mm = np.where(whole, gauge, self.last_mm)
        self.last_radar_mm = np.where(whole, radar, self.last_radar_mm)

        # Drizzle can lie below the radar's beam, but then the neighbours catch it too.
        asked = self.in_reach & heard[self.witnesses]
        shared = 2 * (asked & rains[self.witnesses]).sum(1) > asked.sum(1)
        lone = rains & (radar < TIP_MM / 10) & ~shared
        self.lone_hours = np.where(heard, (self.lone_hours + reported) * lone, self.lone_hours)

    def _is_well(self, reported: Floats, gauge: Floats, least: Floats, most: Floats) -> Flags:
        """Rejected gauges that have now agreed with their range for some hours."""
        agrees = (gauge <= 2 * most + TIP_MM / 2) & (2 * gauge >= least - TIP_MM) & (self.same_hours == 0)
        # A dry hour shows that false rain has stopped. Any other fault shows only in rain.
        tells = (gauge > WET_MM) | np.isin(self.fault, (Fault.TICKING, Fault.STUCK))
        self.well_hours = (self.well_hours + reported * tells) * (agrees & (self.fault != Fault.NONE))
        return self.well_hours >= WELL_HOURS

    def _fault(self, wet: Flags, low: Floats, high: Floats) -> NDArray[np.int64]:
        gauge, least, most = self.sums[0], low * self.sums[2], high * self.sums[3]
        # The added mm keep light rain, in which ratios mean little, from rejecting a gauge.
        too_high, too_low = gauge + 1 > APART * (most + 1), APART * (gauge + 1) < least + 1
        usual = np.nan_to_num(median(self.misfit, wet))
        ticked = (self.lone_hours > 0) | (self.fault == Fault.TICKING)
        signs = {
            Fault.TICKING: (self.lone_hours >= ODD_HOURS) | (too_high & ticked),
            Fault.STUCK: self.same_hours >= ODD_HOURS - 1,
            Fault.BLOCKED: (gauge < TIP_MM) & (least > 1),
            Fault.HIGH: too_high,
            Fault.LOW: too_low,
            Fault.ERRATIC: self.misfit > 1 + np.maximum(4 * usual, 0.1 * self.expected),
        }
        return np.select(list(signs.values()), [int(fault) for fault in signs])
