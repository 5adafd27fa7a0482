"""Counting the rain that has fallen, into the accumulations that a region's past calls for."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from redis.asyncio.client import Pipeline

from raincast_service.region.past import Accumulation, Plan, Window
from raincast_service.region.records import Frame
from raincast_service.region.state import Region
from raincast_service.store import layout, past, tiles
from raincast_service.store.regions import Store, key
from raincast_service.worker.models import Models

if TYPE_CHECKING:
    import torch

Update = Callable[[Callable[[Region, Pipeline], None]], Awaitable[Region]]
Made = dict[Accumulation, tiles.Tiles]


async def count(store: Store, seen: Region, models: Models, update: Update) -> None:
    """Bring the past of `seen` up to its newest scan, there and in the store."""
    while plan := seen.plan_past():
        made: Made = {}
        for step, frames in plan.steps:
            scans = await store.layers(seen, [layout.scan_address(frame) for frame in frames])
            made |= await models.run(_step, seen, step, frames, scans, models.default.device)
        for hour, pieces in plan.hours:
            window = Window(hour.start, hour.end, pieces)
            found = await past.read_blobs(store, seen, [window], _places(seen))
            made |= await models.run(_hour, seen, hour, window, found)
        await update(partial(_record, plan, made))
        seen.past.record(plan, list(made))


def _record(plan: Plan, made: Made, region: Region, writes: Pipeline) -> None:
    for accumulation, packed in made.items():
        writes.hset(key(region.name, accumulation.stack), mapping=packed)
    region.past.record(plan, list(made))


def _step(
    region: Region, step: Accumulation, frames: list[Frame], scans: list[tiles.Layer], device: torch.device
) -> Made:
    from raincast.forecasting.depth import depth_between

    zr, last = region.scoring.zr, frames[-1]
    if step.kind == "total" and last.period_seconds:
        depth_mm = zr.rain_rate(scans[0].field()) * np.float32(last.period_seconds / 3600)
    else:
        earlier, later = tiles.fields(scans)
        if last.restart:  # there, the scan before says nothing about this one
            earlier = last.restart.hide(earlier)
        depth_mm = depth_between(
            earlier, later, minutes=step.seconds / 60, pixel_km=region.grid.pixel_km, zr=zr, device=device
        )
    rain = past.Rain(np.fmax(depth_mm, 0), (~np.isnan(depth_mm)).astype(np.float32))
    windows = (tiles.window_of(place, region.grid.shape) for place in _places(region))
    return _packed(region, step, (past.Rain(rain.depth_mm[part], rain.covered[part]) for part in windows))


def _hour(region: Region, hour: Accumulation, window: Window, found: list[past.Blobs]) -> Made:
    rains = (
        past.add_up([window], blobs, tiles.window_of(place, region.grid.shape))[0]
        for place, blobs in zip(_places(region), found, strict=True)
    )
    return _packed(region, hour, rains)


def _packed(region: Region, accumulation: Accumulation, rains: Iterable[past.Rain]) -> Made:
    """From the rain of each tile."""
    packed: tiles.Tiles = {}
    dry, fine = True, bool(region.frames[-1].period_seconds)
    for place, rain in zip(_places(region), rains, strict=True):
        packed |= past.encode(rain, place, accumulation.seconds, fine=fine)
        dry = dry and not rain.depth_mm.any()
    return {accumulation.model_copy(update={"dry": dry}): packed}


def _places(region: Region) -> list[tiles.Place]:
    return tiles.places(tiles.whole(region.grid.shape))
