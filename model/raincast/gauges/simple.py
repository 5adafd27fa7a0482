"""Adjusting a stack of radar depths in one call."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from raincast.gauges.adjustment import Adjustment, Errors, Report
from raincast.gauges.fields import part_of_hour
from raincast.gauges.hours import HOUR, pair
from raincast.gauges.network import Network
from raincast.gauges.readings import Readings
from raincast.scans import Field


class Adjusted(NamedTuple):
    depth_mm: Field  # (time, y, x), like the radar's
    factor: Field  # (y, x), to multiply the rates and depths of a forecast from the last time
    gauges: list[Report]
    errors: Errors


def adjust(
    depth_mm: ArrayLike,
    readings: Readings,
    *,
    ends: Sequence[datetime] | ArrayLike,
    minutes: float,
    rows: ArrayLike,
    cols: ArrayLike,
    pixel_km: float,
) -> Adjusted:
    """Adjust (time, y, x) radar depths, each over the `minutes` before one of `ends`. NaN is not observed.

    `ends` are datetimes with a zone, or datetime64 in UTC, oldest first. `rows` and `cols` are where
    `readings.lat` and `readings.lon` lie on the grid, and are whole at pixel centres.
    """
    depths, times = np.ma.filled(np.ma.asarray(depth_mm, np.float32), np.nan), _seconds(ends)
    if depths.ndim != 3 or len(depths) != len(times) or not len(times):
        raise ValueError(f"depth_mm is {depths.shape}, but must be (time, y, x) for {len(times)} ends")
    if (depths < 0).any():
        raise ValueError("depth_mm has negative values; use NaN where the radar observed nothing")
    if not 0 < minutes <= 60 or (np.diff(times) < 0.75 * 60 * minutes).any():
        raise ValueError("minutes must be at most 60, and ends must be that far apart, oldest first")
    network = Network(rows, cols, depths.shape[1:], pixel_km)
    if len(network) != len(readings.ids):
        raise ValueError(f"there are {len(readings.ids)} gauges, but {len(network)} rows and cols")

    # The hours count back from the last time, and each is a whole number of the radar's steps.
    length = HOUR // (60 * minutes) * 60 * minutes
    back = ((times[-1] - times + 30 * minutes) // length).astype(int)
    edges = times[-1] - length * np.arange(back[0] + 1, -1, -1)
    adjustment = Adjustment(
        network, pair(readings, times - 60 * minutes, times, network.sample(depths), edges)
    )

    adjusted = np.empty_like(depths)
    for age in np.unique(back):
        steps = depths[back == age]
        total, observed = np.nansum(steps, 0), np.isfinite(steps).sum(0).clip(1).astype(np.float32)
        whole = adjustment.correction(-1 - age).apply(total)
        adjusted[back == age] = part_of_hour(steps, total, whole, 1 / observed)
    return Adjusted(adjusted, adjustment.factor().at(), adjustment.reports(readings), adjustment.errors())


def _seconds(ends: Sequence[datetime] | ArrayLike) -> np.ndarray:
    times = np.asarray(ends)
    if times.dtype.kind == "M":
        return times.astype("datetime64[s]").astype(float)
    if not all(isinstance(time, datetime) and time.utcoffset() is not None for time in times):
        raise ValueError("ends must be datetimes with a zone, or datetime64 in UTC")
    return np.array([time.timestamp() for time in times])
