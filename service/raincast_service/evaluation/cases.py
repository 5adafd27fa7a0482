"""Which forecasts the service would have issued from a feed, and which scans would have checked them."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from raincast import cadence
from raincast.quality import ClutterMap
from raincast.scans import HISTORY
from raincast_service.datasets.cache import ExactScan
from raincast_service.region.feed import Conflict
from raincast_service.region.settings import RegionSettings
from raincast_service.region.state import MAX_FRAMES, Region
from raincast_service.tiles.scans import with_repairs

DRY_SHARE = 0.001  # of the grid: less than this is mostly clutter


class Case(NamedTuple):
    """One issue time."""

    time: int
    step: int
    inputs: list[ExactScan | None]  # evenly spaced, oldest first
    truths: dict[int, ExactScan]  # by lead number, from 0

    @property
    def wet_shares(self) -> list[float]:
        """Of the newest scan and those that check the forecast."""
        return [scan.wet_share for scan in (self.inputs[-1], *self.truths.values()) if scan]

    @property
    def fullness(self) -> int:
        """Lower at the ends of a run, where a forecast lacks history or scans to check it."""
        return sum(map(bool, self.inputs)) * len(self.truths)

    @property
    def dry(self) -> bool:
        return max(self.wet_shares) < DRY_SHARE

    @property
    def weather(self) -> object:
        """Equal for cases that must score the same, as those of an echo-free spell do."""
        inputs = [scan and scan.frame.version for scan in self.inputs]
        return self.step, inputs, {lead: scan.frame.version for lead, scan in self.truths.items()}


class Replay:
    """Sends a feed's scans to a region one by one, oldest first, so that the region's own rules decide."""

    def __init__(self, scans: Sequence[ExactScan], settings: RegionSettings) -> None:
        region = Region(name="replay", settings=settings)
        sent = {scan.frame.stack: scan for scan in scans}
        summary = lru_cache(MAX_FRAMES)(lambda stack: sent[stack].summary())
        issued: dict[int, tuple[int, list[ExactScan | None]]] = {}
        self.scans: dict[int, ExactScan] = {}  # by time, with the region's last verdict on each
        self.refused = 0  # as not belonging to this feed
        clutter = ClutterMap.blank(scans[0].feed.grid.shape, scans[0].feed.grid.pixel_km)
        for scan in scans:
            if clutter.learns_at(scan.time / 60) or clutter.clutter.any():  # or it need not be unpacked
                clutter, repairs = region.clean(clutter, scan.pixels(), scan.time, scan.feed.grid)
                frame = with_repairs(scan.frame, repairs, scan.feed.grid)
                scan = sent[frame.stack] = replace(scan, frame=frame, repairs=repairs)
            buffer = {frame.time for frame in region.frames[1 - HISTORY :]}
            try:
                region.admit(scan.feed, [scan.frame], [scan.time], lambda frame: summary(frame.stack))
            except Conflict:
                self.refused += 1
            for time in buffer - {frame.time for frame in region.frames}:  # stamped again, a little later
                del self.scans[time]
                issued.pop(time, None)
            self.scans |= {frame.time: replace(sent[frame.stack], frame=frame) for frame in region.frames}
            if (step := region.step) and not region.lacks():
                inputs = [
                    replace(sent[frame.stack], frame=frame) if frame else None
                    for frame in region.inputs(step)
                ]
                issued[max(used.time for used in inputs if used)] = step, inputs
        self.grid = scans[0].feed.grid
        self.region, self.scoring = region, region.scoring
        self.usable = [time for time, scan in self.scans.items() if not scan.frame.missing]
        self.cases = [
            Case(time, step, inputs, truths)
            for time, (step, inputs) in issued.items()
            if (truths := dict(self._truths(time, step, settings.leads)))
        ]

    @property
    def name(self) -> str:
        """That of the first file, which tells a reader more than the grid does."""
        return next(iter(self.scans.values())).source.name

    def _truths(self, issued: int, step: int, leads: int) -> Iterator[tuple[int, ExactScan]]:
        for lead in range(leads):
            valid = issued + (lead + 1) * step
            place = bisect_left(self.usable, valid)
            if (time := cadence.nearest(self.usable[max(place - 1, 0) : place + 1], valid, step)) is not None:
                yield lead, self.scans[time]


def thin(cases: Iterable[Case], seconds: float) -> list[Case]:
    """One case in each period of the clock: the first of those with the most scans around them."""
    periods = groupby(cases, lambda case: (case.time + cadence.tolerance(case.step)) // seconds)
    return [max(group, key=lambda case: case.fullness) for _, group in periods]
