"""Where the parts of a place's chart go, in the units of its SVG."""

import math
from datetime import datetime, tzinfo
from typing import NamedTuple

import numpy as np

from raincast_service.geo.grid import Floats
from raincast_service.reports.event import PlaceEvent
from raincast_service.warnings.rules.places import RANKS, Level

LEFT, WIDTH, TOP, HEIGHT = 44, 640, 8, 80
LANE = 7  # the height of one level's row of warnings, under the bars
MAX_TICKS = 8
TICK_MINUTES = (5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 5760)


class Band(NamedTuple):
    """The time for which a warning was in force, and the moment at which its depth was reached."""

    level: Level
    x: float
    y: float
    width: float
    reached_x: float | None


class Chart(NamedTuple):
    top_mm: float
    bars: str  # a path
    unobserved: str  # another
    bands: list[Band]


class TimeAxis:
    """It is the same for all places."""

    def __init__(self, edges: Floats, zone: tzinfo) -> None:
        self._since, self._until = since, until = int(edges[0]), int(edges[-1])
        self._xs = [self._x(edge) for edge in edges.tolist()]
        apart = 60 * next(minutes for minutes in TICK_MINUTES if until - since <= MAX_TICKS * 60 * minutes)
        offset = datetime.fromtimestamp(since, zone).utcoffset()
        first = since + -(since + int(offset.total_seconds() if offset else 0)) % apart
        moments = (datetime.fromtimestamp(time, zone) for time in range(first, until + 1, apart))
        self.ticks = [
            (self._x(one.timestamp()), f"{one:%H:%M}" if one.hour or one.minute else f"{one:%d %b}")
            for one in moments
        ]

    def chart(self, place: PlaceEvent) -> Chart:
        depths = np.nan_to_num(place.bars_mm)
        top_mm = _rounded_up(max(float(depths.max()), 1))
        bands = []
        for one in place.warnings:
            start = self._x(one.since.timestamp())
            end = self._x(one.issued_at.timestamp() if one.ended_at else self._until)
            reached = self._x(one.reached_at.timestamp()) if one.reached_at else None
            y = TOP + HEIGHT + 3 + LANE * RANKS[one.rule.level]
            bands.append(Band(one.rule.level, start, y, round(max(end - start, 1), 1), reached))
        return Chart(top_mm, self._path(depths / top_mm), self._path(place.bars_unobserved * 1.0), bands)

    def _x(self, time: float) -> float:
        share = (time - self._since) / (self._until - self._since)
        return round(LEFT + WIDTH * min(max(share, 0), 1), 1)

    def _path(self, shares: Floats) -> str:
        """Bars that reach so far up."""
        return "".join(
            f"M{left} {TOP + HEIGHT}v{-HEIGHT * share:.1f}H{right}V{TOP + HEIGHT}z"
            for left, right, share in zip(self._xs[:-1], self._xs[1:], shares.tolist(), strict=True)
            if share
        )


def _rounded_up(value: float) -> float:
    power = 10 ** math.floor(math.log10(value))
    return next(power * factor for factor in (1, 2, 3, 5, 10) if power * factor >= value)
