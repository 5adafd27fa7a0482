"""Means over a region's places, read from its stored scans, totals and forecasts."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import batched, chain

import numpy as np

from raincast.scans import Field
from raincast_service import tiles
from raincast_service.fields.stack import TILES_PER_READ, read_stack
from raincast_service.fields.zones import ZoneMeans, Zones
from raincast_service.geo.grid import Floats
from raincast_service.region.records import ForecastRecord
from raincast_service.region.state import Region
from raincast_service.store.regions import Store
from raincast_service.tiles import layout
from raincast_service.totals.rules.accumulations import HOUR, Accumulation, Part, TimeSpan
from raincast_service.totals.rules.counting import MAX_STEPS_APART
from raincast_service.totals.sums import Stored, Sums
from raincast_service.warnings.rules.assessment import Outlook
from raincast_service.warnings.rules.place_rain import PERIOD, PlaceRain

STEPS_PER_READ = 24  # bounds the memory that a new place takes, which reads a day of them


class PlaceMeans:
    """It remembers what it has read, so that a job reads only the newest step."""

    def __init__(self, outlines: Sequence[str], zones: Zones) -> None:
        self.outlines, self.zones = outlines, zones
        self._steps: dict[tuple, tuple[Floats, Floats]] = {}  # each place's rate and covered share
        self._last: dict[str, tuple[int, ZoneMeans]] = {}

    def of(self, numbers: Sequence[int]) -> PlaceMeans:
        """Of some of the places."""
        zones = Zones([self.zones.catchments[number] for number in numbers])
        return PlaceMeans([self.outlines[number] for number in numbers], zones)

    async def fallen(self, store: Store, region: Region, since: int, until: int) -> PlaceRain:
        """The rain between two times, in the shortest periods that the region's totals hold."""
        pieces = region.totals.steps(region.scoring.relation, since, until)
        versions = [_version(piece.accumulation, region) for piece in pieces]
        unread = {version: piece.accumulation for version, piece in zip(versions, pieces, strict=True)}
        self._steps = {version: means for version, means in self._steps.items() if unread.pop(version, None)}
        for some in batched(unread.values(), STEPS_PER_READ, strict=False):
            summary = await self._summarise_steps(store, region, some)
            by_step = np.nan_to_num(summary.mean.T).reshape(len(some), 3, -1)
            on_grid = summary.share[:, 0]
            for step, (depth_mm, covered_share, ever_share) in zip(some, by_step, strict=True):
                self._steps[_version(step, region)] = (
                    depth_mm * (HOUR / step.seconds) / np.where(ever_share > 0, ever_share, 1),
                    covered_share * on_grid,
                )

        rates_mm_h, shares = np.zeros((2, len(self.outlines), len(pieces)))
        for number, (accumulation, start, end, share) in enumerate(pieces):
            rates_mm_h[:, number], shares[:, number] = self._steps[versions[number]]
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
        stack = await read_stack(store, region, addresses, self.zones.tile_ids)
        content = region.scale, *chain(*stack.blobs.values())
        return await self._once(purpose, content, len(addresses), stack.at)

    async def _summarise_steps(
        self, store: Store, region: Region, steps: Sequence[Accumulation]
    ) -> ZoneMeans:
        """Of each step: its depth, its covered share, and 1 where a pixel was observed at all."""
        spans = list(map(TimeSpan.of, steps))
        sums = Sums(region.totals, region.scoring.relation, spans, region.grid.shape)
        stored: dict[tiles.TileId, Stored] = {}
        for some in batched(self.zones.tile_ids, TILES_PER_READ, strict=False):
            stored |= dict(zip(some, await sums.read(store, region.name, list(some)), strict=True))

        def read(tile_id: tiles.TileId, pixels: tiles.Pixels) -> Field:
            own = pixels[0] % tiles.SIDE, pixels[1] % tiles.SIDE
            found = [
                (rain.depth_mm[own], rain.covered[own]) for rain in sums.add_up(tile_id, stored[tile_id])
            ]
            return np.concatenate([(depth_mm, covered, covered > 0) for depth_mm, covered in found])

        treatment = [(one.seconds, one.relation, *_version(one, region)[1:]) for one in steps]
        content = *treatment, *chain(*(one.blobs for one in stored.values()))
        return await self._once("steps", content, 3 * len(steps), read)

    async def _once(
        self, purpose: str, content: tuple, layers: int, read: Callable[[tiles.TileId, tiles.Pixels], Field]
    ) -> ZoneMeans:
        """In dry weather each job reads the same bytes as the last, and then gets the last summary again."""
        if purpose not in self._last or self._last[purpose][0] != hash(content):
            self._last[purpose] = hash(content), await asyncio.to_thread(self.zones.summarise, layers, read)
        return self._last[purpose][1]


def _version(step: Accumulation, region: Region) -> tuple:
    """Changes whenever the step's rain does, as it is read."""
    adjustment = region.totals.adjustment
    return step.stack, region.scoring.relation, adjustment and adjustment.between(step.start, step.end)


def _is_coarse(piece: Part, region: Region) -> bool:
    accumulation = piece.accumulation
    return accumulation.kind == "hour" and accumulation.seconds > MAX_STEPS_APART * (region.step or 0)
