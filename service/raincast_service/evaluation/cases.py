"""Which forecasts the service would have issued from a feed, and which scans would have checked them."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from raincast_service.evaluation.spool import Spooled
from raincast_service.ingest import Grid
from raincast_service.store import cadence
from raincast_service.store.records import Basis
from raincast_service.store.region import Feed, Region
from raincast_service.store.settings import RegionSettings

DRY_SHARE = 0.001  # of the grid: less than this is mostly clutter


class Case(NamedTuple):
    """One issue time."""

    time: int
    step: int
    inputs: list[Spooled | None]  # evenly spaced, oldest first
    truths: dict[int, Spooled]  # by lead number, from 0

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
        inputs = [scan and scan.frame.digest for scan in self.inputs]
        return self.step, inputs, {lead: scan.frame.digest for lead, scan in self.truths.items()}


class Replay:
    """Sends a feed's scans to a region one by one, oldest first, so that the region's own rules decide."""

    def __init__(self, feed: Feed, scans: Sequence[Spooled], settings: RegionSettings) -> None:
        # Of two stamps for one scan, the later replaces the earlier.
        self.scans = {
            scan.frame.time: scan
            for scan, after in zip_longest(scans, scans[1:])
            if not (after and cadence.same_scan(scan.frame.time, after.frame.time))
        }
        region = Region(name="replay", settings=settings)
        issues: dict[int, tuple[int, list[Spooled | None]]] = {}
        for time, scan in self.scans.items():
            region.admit(feed, [scan.frame], [time])
            if (step := region.step) and not region.lacks():
                inputs = [self.scans[frame.time] if frame else None for frame in region.inputs(step)]
                issues[max(used.frame.time for used in inputs if used)] = step, inputs
        self.grid: Grid = feed.grid
        self.basis: Basis = region.basis
        # Only now is it settled which scans are missing: a blank one is judged by the next as well.
        self.usable = [time for time, scan in self.scans.items() if not scan.frame.missing]
        self.cases = [
            Case(time, step, inputs, truths)
            for time, (step, inputs) in issues.items()
            if (truths := dict(self._truths(time, step, settings.leads)))
        ]

    @property
    def name(self) -> str:
        """That of the first file, which tells a reader more than the grid does."""
        return next(iter(self.scans.values())).path.name

    def _truths(self, issued: int, step: int, leads: int) -> Iterator[tuple[int, Spooled]]:
        for lead in range(leads):
            valid = issued + (lead + 1) * step
            place = bisect_left(self.usable, valid)
            if (time := cadence.nearest(self.usable[max(place - 1, 0) : place + 1], valid, step)) is not None:
                yield lead, self.scans[time]


def thin(cases: Iterable[Case], seconds: float) -> list[Case]:
    """One case in each period of the clock: the first of those with the most scans around them."""
    periods = groupby(cases, lambda case: (case.time + cadence.tolerance(case.step)) // seconds)
    return [max(group, key=lambda case: case.fullness) for _, group in periods]
