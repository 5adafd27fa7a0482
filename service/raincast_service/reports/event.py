"""Gathers what the report of an event shows."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast_service.geo.grid import Floats
from raincast_service.region.state import Region
from raincast_service.reports.depths import Greatest, Series, edges_of
from raincast_service.reports.stretch import Stretch, read_series
from raincast_service.reports.tally import Tally
from raincast_service.store.regions import Store
from raincast_service.warnings.rules.assessment import MIN_COVERED_SHARE
from raincast_service.warnings.rules.places import RANKS, Level, Place
from raincast_service.warnings.rules.warning import RainWarning

MAX_BARS = 150  # of a hyetograph
BAR_STEPS = (1, 2, 3, 6, 12, 24, 36, 72, 144, 288, 720, 1440)  # the steps that one bar may hold
USUAL_MINUTES = (15, 60, 180, 360, 1440)  # of the greatest depths, beside those of a place's rules
USUAL_STEP = 300  # while a feed's own is not known


@dataclass
class PlaceEvent:
    name: str
    warnings: list[RainWarning]
    total_mm: float  # NaN if it was never observed
    covered_share: float
    bars_mm: Floats
    bars_unobserved: NDArray[np.bool_]
    greatest: dict[int, Greatest]  # by minutes

    @property
    def gravity(self) -> tuple[float, float]:
        """Sorts by the highest level that was reached, and then by the rain."""
        ranks = [RANKS[one.rule.level] for one in self.warnings if one.reached_at]
        return min(ranks, default=len(RANKS)), -np.nan_to_num(self.total_mm)


class Blindness(NamedTuple):
    since: int
    until: int
    places: int  # the most that were unobserved at once


class Trial(NamedTuple):
    """The warnings of one level, had each of its rules had another chance."""

    level: Level
    chance: float | None  # None for the rules as they are
    tally: Tally


@dataclass
class Event:
    title: str
    stretch: Stretch
    edges: Floats  # of the bars
    places: list[PlaceEvent]
    warnings: Sequence[RainWarning]  # also of places that have been removed since
    blind: list[Blindness]
    notes: list[str] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)

    @property
    def levels(self) -> dict[Level, Tally]:
        return {level: Tally.of(one for one in self.warnings if one.rule.level == level) for level in RANKS}

    @property
    def overall(self) -> Tally:
        return Tally.of(self.warnings)


async def gather(
    store: Store,
    region: Region,
    places: Mapping[str, Place],
    warnings: Sequence[RainWarning],
    stretch: Stretch,
) -> Event:
    step, (since, until) = region.step or USUAL_STEP, stretch
    steps = next((count for count in BAR_STEPS if until - since <= MAX_BARS * count * step), BAR_STEPS[-1])
    edges, fine = edges_of(since, until, steps * step), edges_of(since, until, step)
    by_place, unobserved = defaultdict(list), np.zeros(len(fine) - 1, int)
    for warning in sorted(warnings, key=lambda one: (one.since, RANKS[one.rule.level])):
        by_place[warning.place].append(warning)

    def describe(name: str, series: Series) -> PlaceEvent:
        unobserved[series.covered(fine) < MIN_COVERED_SHARE] += 1
        lengths = {one for one in USUAL_MINUTES if 60 * one >= step} | {
            one.minutes for one in places[name].rules
        }
        greatest = {minutes: series.greatest(60 * minutes, *stretch) for minutes in sorted(lengths)}
        return PlaceEvent(
            name,
            by_place[name],
            float(series.depths(np.array(stretch))[0]),
            float(series.covered(np.array(stretch))[0]),
            series.depths(edges),
            series.covered(edges) < MIN_COVERED_SHARE,
            {minutes: found for minutes, found in greatest.items() if found},
        )

    def describe_all(some: dict[str, Series]) -> list[PlaceEvent]:
        return [describe(name, series) for name, series in some.items()]

    described: list[PlaceEvent] = []
    async for some in read_series(store, region.name, places, stretch):
        described += await asyncio.to_thread(describe_all, some)
    described.sort(key=lambda place: place.gravity)
    event = Event(region.name, stretch, edges, described, warnings, _spells(fine, unobserved))
    if gone := sorted(by_place.keys() - places.keys()):
        event.notes.append(
            f"The counts include warnings for places that have been removed: {', '.join(gone)}."
        )
    return event


def _spells(edges: Floats, unobserved: Floats) -> list[Blindness]:
    spells = []
    for is_blind, run in groupby(range(len(unobserved)), lambda number: unobserved[number] > 0):
        if is_blind:
            steps = list(run)
            spells.append(
                Blindness(int(edges[steps[0]]), int(edges[steps[-1] + 1]), int(unobserved[steps].max()))
            )
    return spells
