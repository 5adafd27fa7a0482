"""Means over a region's places, read from its stored scans, totals and forecasts."""

import asyncio
from collections.abc import Sequence
from itertools import batched, chain

import numpy as np

from raincast_service import tiles
from raincast_service.fields.stack import read_stack
from raincast_service.fields.zones import ZoneMeans, Zones
from raincast_service.geo.grid import Floats
from raincast_service.region.records import ForecastRecord
from raincast_service.region.state import Region
from raincast_service.store.regions import Store
from raincast_service.tiles import layout
from raincast_service.totals import store as totals_store
from raincast_service.totals.rules.accumulations import Part
from raincast_service.totals.rules.counting import MAX_STEPS_APART
from raincast_service.warnings.rules.assessment import Outlook
from raincast_service.warnings.rules.place_rain import PERIOD, PlaceRain

STEPS_PER_READ = 24  # bounds the memory that a new place takes, which reads a day of them

# 1 where a pixel was observed for any part of an accumulation's time.
_EVER_COVERED = tiles.Derived(tiles.EXACT, lambda blob: (totals_store.COVERED.decode(blob) > 0).astype("f4"))


class PlaceMeans:
    """It remembers what it has read, so that a job reads only the newest step."""

    def __init__(self, outlines: Sequence[str], zones: Zones) -> None:
        self.outlines, self.zones = outlines, zones
        self._steps: dict[str, tuple[Floats, Floats]] = {}  # each place's rate and covered share, by stack
        self._last: dict[str, tuple[int, ZoneMeans]] = {}

    def of(self, numbers: Sequence[int]) -> PlaceMeans:
        """Of some of the places."""
        zones = Zones([self.zones.catchments[number] for number in numbers])
        return PlaceMeans([self.outlines[number] for number in numbers], zones)

    async def fallen(self, store: Store, region: Region, since: int, until: int) -> PlaceRain:
        """The rain between two times, in the shortest periods that the region's totals hold."""
        pieces = region.totals.steps(region.scoring.relation, since, until)
        unread = {piece.accumulation.stack: piece.accumulation for piece in pieces}
        self._steps = {stack: means for stack, means in self._steps.items() if unread.pop(stack, None)}
        for some in batched(unread.values(), STEPS_PER_READ, strict=False):
            rates, covered = zip(*map(totals_store.addresses, some), strict=True)
            ever = [address._replace(codec=_EVER_COVERED) for address in covered]
            summary = await self._summarise(store, region, "steps", [*rates, *covered, *ever])
            by_step = np.nan_to_num(summary.mean.T).reshape(3, len(some), -1).swapaxes(0, 1)
            on_grid = summary.share[:, 0]
            for step, (mm_h, covered_share, ever_share) in zip(some, by_step, strict=True):
                self._steps[step.stack] = (
                    mm_h / np.where(ever_share > 0, ever_share, 1),
                    covered_share * on_grid,
                )

        rates_mm_h, shares = np.zeros((2, len(self.outlines), len(pieces)))
        for number, (accumulation, start, end, share) in enumerate(pieces):
            rates_mm_h[:, number], shares[:, number] = self._steps[accumulation.stack]
            rates_mm_h[:, number] *= (
                share * accumulation.seconds / (end - start)
            )  # a radar's clock may shift its ends
        periods = np.array([(one.start, one.end, _is_coarse(one, region)) for one in pieces], PERIOD)
        return PlaceRain(self.outlines, periods, rates_mm_h, shares)

    async def present(
        self, store: Store, region: Region, record: ForecastRecord | None
    ) -> tuple[Floats, Outlook | None]:
        """Each place's covered share in the newest scan, and what the forecast expects, if there is one."""
        scan = layout.scan_address(region.frames[-1])
        if record is None:
            return (await self._summarise(store, region, "scan", [scan])).share[:, 0], None
        last = len(record.leads) - 1
        depths = [layout.address(record, "accumulation", lead) for lead in (last // 2, last)]
        summary = await self._summarise(store, region, f"{last + 1} leads", [scan, *depths])
        (now, halfway, at_end), expected_mm = summary.share.T, np.nan_to_num(summary.mean[:, -1])
        return now, Outlook(record.step, expected_mm, halfway, at_end)

    async def _summarise(
        self, store: Store, region: Region, purpose: str, addresses: list[tiles.Address]
    ) -> ZoneMeans:
        """In dry weather each job reads the same bytes as the last, and then gets the last summary again."""
        stack = await read_stack(store, region, addresses, self.zones.tile_ids)
        content = hash(tuple(chain(*stack.blobs.values())))
        if purpose not in self._last or self._last[purpose][0] != content:
            self._last[purpose] = (
                content,
                await asyncio.to_thread(self.zones.summarise, len(addresses), stack.at),
            )
        return self._last[purpose][1]


def _is_coarse(piece: Part, region: Region) -> bool:
    accumulation = piece.accumulation
    return accumulation.kind == "hour" and accumulation.seconds > MAX_STEPS_APART * (region.step or 0)
