"""Gauges and radar side by side, hour by hour, whatever the periods in which each of them reports."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raincast.gauges.readings import Floats, Readings

HOUR = 3600
MIN_OBSERVED = 0.9  # of a reading's period; with less, the radar cannot be compared with it
TRACE_MM_H = 1e-4  # spreads a reading evenly over a period in which the radar saw no rain


class Hours(NamedTuple):
    """(hour, gauge) depths over the time that both gauge and radar observed, and 0 where there was none."""

    edges: Floats  # one more than there are hours
    gauge_mm: Floats
    radar_mm: Floats
    around_mm: Floats  # the radar's mean around the gauge
    covered: Floats  # the share of the hour that those depths stand for


def clock_hours(since: float, until: float) -> Floats:
    """Edges at both times and at each whole hour between them."""
    whole = np.arange(since // HOUR + 1, np.ceil(until / HOUR)) * HOUR
    return np.concatenate([[since], whole, [until]])


def pair(readings: Readings, starts: ArrayLike, ends: ArrayLike, radar: ArrayLike, edges: ArrayLike) -> Hours:
    """Compare readings with the radar, in the periods between `edges`, which are an hour long at most.

    `radar` is (step, 2, gauge) from `Network.sample`. Its steps are in order, and may have gaps between them.
    A reading that spans several hours is shared among them as the radar's rain was.
    """
    edges = np.asarray(edges, float)
    shape = len(edges) - 1, len(readings.ids)
    totals = _RunningTotals(starts, ends, np.reshape(radar, (np.size(ends), 2, shape[1])))
    chosen = np.flatnonzero((readings.end > edges[0]) & (readings.start < edges[-1]))
    gauge, start, end = readings.gauge[chosen], readings.start[chosen], readings.end[chosen]
    whole = totals.between(gauge, start, end)
    observed = whole[2] >= MIN_OBSERVED * (end - start)

    # Each reading is cut into one piece for each hour that it touches.
    first = np.searchsorted(edges, start, side="right").clip(1) - 1
    count = (np.searchsorted(edges, end).clip(max=shape[0]) - first) * observed
    of = np.repeat(np.arange(len(chosen)), count)
    hour = first[of] + np.arange(len(of)) - (count.cumsum() - count)[of]
    since, until = np.maximum(start[of], edges[hour]), np.minimum(end[of], edges[hour + 1])
    piece, is_cut = whole[:, of], (since > start[of]) | (until < end[of])
    piece[:, is_cut] = totals.between(gauge[of[is_cut]], since[is_cut], until[is_cut])
    share = _timing(piece) / _timing(whole)[of]

    cell = hour * shape[1] + gauge[of]
    gauge_mm, radar_mm, around_mm, seconds = (
        np.bincount(cell, values, shape[0] * shape[1]).reshape(shape)
        for values in (readings.depth_mm[chosen][of] * share, *piece)
    )
    # Readings that overlap, such as a gauge's hours and its day, are averaged and not added.
    covered = seconds / np.diff(edges)[:, None]
    times = np.maximum(covered, 1)
    return Hours(edges, gauge_mm / times, radar_mm / times, around_mm / times, covered / times)


def running_depth(readings: Readings, gauge: int) -> tuple[Floats, Floats]:
    """The times at which a gauge's readings start or end, and its mm up to each. No radar is needed.

    Readings that overlap are averaged, and time with no reading adds nothing.
    """
    own = slice(*np.searchsorted(readings.gauge, [gauge, gauge + 1]))
    depth_mm, minutes, end = readings.depth_mm[own], readings.minutes[own].astype(float), readings.end[own]
    possible = depth_mm <= 50 * np.sqrt(minutes)  # the rest is above any rain on record
    times, places = np.unique([end - 60 * minutes, end], return_inverse=True)

    def in_force(values: Floats) -> Floats:
        """Between each two times, the sum over the readings that span them."""
        starting, ending = (
            np.bincount(side, values * possible, len(times)) for side in places.reshape(2, -1)
        )
        return np.cumsum(starting - ending)[:-1]

    mm_per_second = in_force(depth_mm / (60 * minutes)) / in_force(np.ones(len(end))).clip(1)
    return times, np.append(0, np.cumsum(mm_per_second * np.diff(times)))


def _timing(totals: Floats) -> Floats:
    """The weight by which a period gets its share of a reading."""
    return totals[0] + totals[1] + TRACE_MM_H * totals[2] / HOUR


class _RunningTotals:
    """The radar's depth at each gauge, the depth around it and the seconds observed, up to any time."""

    def __init__(self, starts: ArrayLike, ends: ArrayLike, radar: NDArray[np.floating]) -> None:
        # A first step that holds nothing gives earlier times a place.
        self._starts, self._ends = np.append(-1.0, starts), np.append(0.0, ends)
        lengths = self._ends - self._starts
        if (lengths <= 0).any() or (np.diff(self._ends) <= 0).any():
            raise ValueError("the radar's steps must be in order, and each must end after it starts")
        seen = np.isfinite(radar).all(1)
        self._sums = np.zeros((3, len(lengths) + 1, radar.shape[2]))
        self._sums[:2, 2:] = np.where(seen, radar.swapaxes(0, 1), 0)
        self._sums[2, 2:] = seen * lengths[1:, None]
        np.cumsum(self._sums, axis=1, out=self._sums)

    def between(self, gauge: NDArray[np.int32], since: ArrayLike, until: ArrayLike) -> Floats:
        return (self._by(gauge, until) - self._by(gauge, since)).clip(0)

    def _by(self, gauge: NDArray[np.int32], time: ArrayLike) -> Floats:
        step = np.searchsorted(self._ends, np.asarray(time)).clip(max=len(self._ends) - 1)
        done = ((time - self._starts[step]) / (self._ends - self._starts)[step]).clip(0, 1)
        flat, count = self._sums.reshape(3, -1), self._sums.shape[2]
        before, after = flat.take(step * count + gauge, 1), flat.take((step + 1) * count + gauge, 1)
        return before + done * (after - before)
